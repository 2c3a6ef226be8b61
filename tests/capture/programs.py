"""Writes random programs over the definitions in world.py, and random ways to call them."""

import functools
import random
import re
import textwrap

# In a template, <kind> is a generated expression and <kind!> is a variable or other place that can be assigned.
PLACES = {
    "num": ["n", "m", "G0", "G1", "free", "box.a", "BOX.a", "box.double", "box.noted", "CELL.v", "table['a']", "GD['b']",
            "items[0]", "GL[-1]", "GO['a']", "GDD[<key>]", "GC[<key>]", "point.x"],
    "ten": ["x", "y", "GT", "held"],
    "list": ["items", "made", "GL", "box.items", "point.tags"],
    "dict": ["table", "found", "GD"],
    "set": ["seen", "GSET"],
    "str": ["text", "GS"],
    "box": ["box", "BOX"],
    "func": ["action"],
}  # fmt: skip
ATOMS = {
    "num": ["0", "1", "2", "-3", "0.5", "1.25", "True", "Base.shared"],
    "small": ["0", "1", "2", "3", "k"],
    "bool": ["True", "False", "flag"],
    "key": ["'a'", "'b'", "'c'"],
    "str": ["'a'", "'bc'", "''"],
    "func": ["abs", "affine", "PARTIAL", "CELL", "BUMP", "box.scale", "Base.twice", "NESTED", "operator.neg"],
    "iter": ["range(<small>)", "(1, 2)", "GQ", "Pair(n, m)"],
}
EXPRESSIONS = {
    "num": """
        (<num> + <num>) | (<num> - <num>) | (<num> * <small>) | (<num> / 2) | (<num> // <num>) | (<num> % 3) | (-<num>)
        abs(<num>) | min(<num>, <num>) | max(<list>, default=0) | sum(<iter>) | len(<list>) | len(<dict>) | len(<set>)
        len(<str>) | (<num> if <bool> else <num>) | (<num> or <num>) | math.floor(<num>) | math.sqrt(abs(<num>))
        <func>(<num>) | affine(<num>, *<list>[:2], shift=<num>) | affine(<num>, **<dict>) | <box>.scale(<num>)
        <dict>.get(<key>, <num>) | <dict>.pop(<key>, 0) | <dict>.setdefault(<key>, <num>) | <dict>[<key>]
        <list>[<small>] | <list>.count(<num>) | getattr(<box>, 'extra', <num>) | depth(<small>) | int(<bool>)
        (Number(<num>) + CELL).v | (<num> + -CELL * 2).v | sum([CELL, Number(<num>)]).v | Pair(<num>, 1)._replace(right=<num>)[1]
        Point(<num>, y=<num>).y | mode.value | Mode(3).value | next(iter(<iter>), <num>) | next(source, -1) | (m := <num>)
        functools.reduce(operator.add, <iter>, 0) | operator.attrgetter('a')(<box>) | divmod(<num>, 2)[1] | round(<num>)
        float(<ten>.sum()) | <ten>[1].item() | int(rp.argmax(<ten>)) | max(<iter>, key=<func>, default=1)
        sorted([Number(<num>), CELL, Number(1)])[0].v | dataclasses.replace(point, y=<num>).y | HIDDEN(<num>)
    """,
    "bool": """
        (<num> < <num>) | (<num> == <num>) | (0 <= <num> < 3) | (not <list>) | (<bool> and <bool>) | (<key> in <dict>)
        (<num> in <list>) | (<small> in <set>) | (<list> is <list>) | (<dict> is GD) | (<box> is BOX) | (<list> == <list>)
        isinstance(<num>, float) | isinstance(<box>, Derived) | hasattr(<box>, 'extra') | bool(CELL) | (mode is Mode.LOW)
        any(v > 1 for v in <iter>) | all(<iter>) | bool(<ten>.sum() > <num>) | (Number(<num>) >= CELL) | (<str> == 'ab')
        (<dict> != <dict>) | (<set> <= <set>) | (<ten> is <ten>) | (Point(<num>) == point) | (<num> in CELL)
    """,
    "ten": """
        (<ten> + <ten>) | (<ten> * <num>) | (<num> - <ten>) | rp.maximum(<ten>, <num>) | <ten>[::-1] | rp.full(3, <num>, float)
        rp.where(<ten> > 0, <ten>, <num>) | (<ten> + <ten>[<small> % 3]) | <func>(<ten>) | sum(<ten> * v for v in <iter>) + x
        rp.grad(lambda w: (w * w * <num> + <ten>).sum())(<ten>) | rp.vmap(lambda e: e * <num>)(<ten>)
        rp.tree.map(lambda a, b: a - b, {'p': <ten>}, {'p': <ten>})['p'] | rp.stack([row + 1 for row in <ten>])
    """,
    "list": """
        [<num>, <num>] | list(<iter>) | [v + <num> for v in <iter> if <bool>] | (<list>[:3] + <list>[-2:]) | <list>[1:]
        sorted(<iter>, reverse=<bool>) | sorted(<iter>, key=<func>) | [*<iter>, <num>] | <list>.copy()
        [g() for g in [lambda: v for v in <iter>]] | [a * b for a, b in zip(<iter>, <iter>)]
    """,
    "dict": """
        {'a': <num>, <key>: <num>} | {**<dict>, 'c': <num>} | dict(<dict>, b=<num>) | dict(zip('ab', <iter>))
        {key: v + 1 for key, v in <dict>.items()} | dict(GO) | <dict>.copy()
    """,
    "set": "{<small>, 9} | set(<iter>) | <set>.union(<iter>) | (<set> - {<small>}) | {v % 4 for v in <iter>}",
    "str": """
        f'{<num>}:{<num>:.2f}' | (<str>[:4] + <str>[-2:]) | str(<list>) | ('%s' % <num>) | <str>.upper() | f'{CELL}'
        ','.join(<dict>) | mode.name | '{}'.format(<bool>) | repr(<dict>)
    """,
    "iter": """
        <list>[:4] | <dict>.values() | sorted(<set>) | reversed(<list>[:3]) | map(<func>, <iter>) | filter(None, <iter>)
        (v * 2 for v in <iter>) | running(<num>) | chained(<list>) | CELL | (i + v for i, v in enumerate(<iter>, 1))
        range(<small>, 4) | tuple(<set>)
    """,
    "box": "Base(<num>) | Derived(<num>) | <box>.make(<num>)",
    "func": """
        (lambda v: v + <num>) | (lambda v, by=<num>: v * by) | functools.partial(affine, scale=<num>) | logged(affine)
        counter() | <box>.scale
    """,
    "any": "<num> | <ten> | <list> | <dict> | <set> | <str> | <box> | <func> | (<num>, <ten>) | Point(<num>) | running(<num>)",
}
STATEMENTS = """
    <num!> = <num> | <num!> += <num> | <ten!> = <ten> | <ten!> += <ten> | <ten>[<small> % 3] = <num> | <ten>[1:] *= 2
    <ten>[int(n) % 3] += 1 | <ten>[: int(G0) % 3] = <num>
    <list!> = <list> | <list!> += <list>[:2] | <dict!> = <dict> | <set!> = <set> | <str!> = <str> | <box!> = <box>
    <func!> = <func> | n, m = <num>, <num> | n, *made = <iter> | <list>.append(<num>) | <list>.extend(<list>[:2])
    <list>.insert(<small>, <num>) | <list>.pop() | <list>.sort() | <list>.reverse() | <list>[:1] = <iter> | del <list>[1:2]
    <dict>[<key>] = <num> | <dict>.update(<dict>) | del <dict>[<key>] | <set>.add(<small>) | <set>.discard(<small>)
    <set>.update(<iter>) | GQ.append(<num>) | GQ.rotate(1) | m = GQ.popleft() | GO.move_to_end(<key>) | GC.update('ab')
    GO[<key>] = <num> | LOG.append(<any>) | kept.append(<any>) | box.other = <any> | Base.shared = <num> | print(<num>, <str>)
    NOTE(<ten>, <num>) | source = running(<num>) | source.close() | m = next(source, 0) and source.send(<num>)
    m = next(source, 0) and source.throw(Failure(1))
    assert <bool>, <str> | del box.noted | kept.append(kept) | point.tags = <list> | from math import pi as m
"""
RARE = "raise Failure(<num>) | raise KeyError(<key>) from None | return <any> | del m | del free | raise"
# BODY is a block, LOOP one that may break, SAME one that may if the block around it may.
# Each line of a template is a line of the program.
BLOCKS = [
    "if <bool>:\n BODY",
    "if <bool>:\n BODY\nelse:\n BODY",
    "if <ten>.max() > <num>:\n BODY",
    "for m in <iter>:\n LOOP",
    "for m in <iter>:\n LOOP\nelse:\n BODY",
    "for text, m in <dict>.items():\n LOOP",
    "for _ in range(rp.asarray(<small>)):\n LOOP",
    "fuel = [2]\nwhile fuel and fuel.pop() and <bool>:\n BODY",
    "try:\n BODY\nexcept (LookupError, Failure) as error:\n kept.append(error)\n BODY",
    "try:\n BODY\nexcept Exception as error:\n LOG.append(str(error))\nelse:\n BODY",
    "try:\n BODY\nfinally:\n BODY",
    "with Guard(<bool>) as m:\n BODY",
    "with raised_by(<num>), contextlib.suppress(KeyError, IndexError):\n BODY",
    "def inner(v, w=<num>):\n DECLARE\n BODY\n return v + w\nn = inner(<num>)\nkept.append(inner)",
    "def steps():\n DECLARE\n yield <num>\n BODY\n yield <num>\nsource = steps()",
    "def loss(w):\n DECLARE\n z = w * <num>\n BODY\n return (z * w).sum()\ny = rp.grad(loss)(<ten> + 0)",
    "match <any>:\n case [first, *_] if first:\n  BODY\n case {'a': m}:\n  BODY\n case int(m) | Point(m) | Base(a=m):\n  BODY",
]
RARE_BLOCKS = ["class Local(Base):\n shared = <num>\nbox = Local(<num>)"]
CHANGES = """
    G0 = <value> | G1 = <value> | GS = 'xyz' | GT = GT + 1 | GT[0] = <value> | GL.append(<value>) | GL[:] = [<value>, 2]
    GD['a'] = <value> | GD['b'] = GD.pop('b', 1) | GSET.add(3) | BOX.a = <value> | CELL.v = <value> | Base.shared = <value>
    BOX = Derived(2) | Base.scale = lambda self, v: v - 1 | affine.__defaults__ = (<value>,) | PARTIAL.keywords['shift'] = 9
    affine.__kwdefaults__['shift'] = <value> | set_free(<value>) | n = <value> | k = 2 | flag = not flag | items = GL
    table = GD | box = BOX | x = GT | x = x * 2 | mode = Mode.HIGH | items = [<value>, 1, 2] | BUMP = counter() | abs = float
"""
VALUES = ["0", "1", "4", "-2", "0.25", "1.0", "-0.0", "False", "2**70"]
OWN = "x, y, n, m, items, made, table, found, seen, text, box, action, source, free, held"
GLOBAL = "global G0, G1, GS, GT, GL, GD, GSET, BOX"

FRAME = """
def make():
    free, held = 1.5, rp.ones(3)

    def set_free(value):
        nonlocal free
        free = value

    def f(x, n, items, table, box, k=1, *, flag=True, mode=Mode.LOW):
        {globals}
        nonlocal free, held
        y, m, made, found, seen, text = x * 2, 3, [n, 1], {{'a': 2}}, {{1}}, 'q'
        action, source, point, kept = abs, running(1), Point(n), []
{body}
        return {result}, y, made, found, kept

    return f, set_free


f, set_free = make()
x, n, items, table, box = rp.asarray([0.5, -1.0, 2.0]), 2, [4, 1, 0.5], {{'a': 3, 'c': 1}}, Derived(1)
k, flag, mode = 1, True, Mode.LOW
"""
RESET = "GL[:], items[:] = [1, 2.5, 3], [4, 1, 0.5]; GD.update(a=1, b=2.0); table.update(a=3); GQ.extend([1, 2, 1, 2])"


@functools.cache
def _choices(text):
    return [choice.strip() for line in text.strip().splitlines() for choice in line.split(" | ")]


class Writer:
    """A subclass with other tables writes another kind of program."""

    frame, reset, changes_between_calls = FRAME, RESET, CHANGES
    places, atoms, expressions, statements, rare, blocks = PLACES, ATOMS, EXPRESSIONS, STATEMENTS, RARE, BLOCKS
    block_share = 0.35

    def __init__(self, seed):
        self.random = random.Random(seed)

    def expression(self, kind, depth):
        leaves = self.places.get(kind, []) + self.atoms.get(kind, [])
        if kind == "value":
            return self.random.choice(VALUES)
        if kind in self.expressions and (not leaves or (depth > 0 and self.random.random() < 0.6)):
            return self.fill(self.random.choice(_choices(self.expressions[kind])), depth - 1)
        return self.fill(self.random.choice(leaves), 0)

    def fill(self, template, depth=2):
        def replace(match):
            if match[2]:
                return self.fill(self.random.choice(self.places[match[1]]), 0)
            return self.expression(match[1], depth)

        return re.sub(r"<([a-z]+)(!?)>", replace, template)

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth > 0 and roll <= self.block_share:
            is_rare = roll < 0.003 and self.blocks is BLOCKS
            return self.compound(self.random.choice(RARE_BLOCKS if is_rare else self.blocks), depth, in_loop)
        if in_loop and roll > 0.9:
            return [self.fill("if <bool>:"), "    " + self.random.choice(["break", "continue"])]
        return [self.fill(self.random.choice(_choices(self.rare if self.random.random() < 0.04 else self.statements)))]

    def compound(self, template, depth, in_loop):
        lines = []
        for line in template.replace("fuel", f"fuel{depth}").split("\n"):  # A loop must not refuel the one around it.
            word = line.lstrip()
            if word in ("BODY", "LOOP", "SAME"):
                may_break = word == "LOOP" or (word == "SAME" and in_loop)
                inner = self.block(depth - 1, may_break, self.random.randint(1, 2))
            else:
                inner = [GLOBAL, f"nonlocal {OWN}"] if word == "DECLARE" else [self.fill(word)]
            lines += ["    " * (len(line) - len(word)) + text for text in inner]
        return lines

    def block(self, depth, in_loop, count):
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def body(self):
        return self.block(2, False, self.random.randint(1, 5))

    def program(self):
        """Source that defines `f` and its arguments."""
        while True:
            body = textwrap.indent("\n".join(self.body()), " " * 8)
            source = self.frame.format(globals=GLOBAL, body=body, result=self.fill("<any>"))
            try:
                compile(source, "<program>", "exec")
            except SyntaxError:  # An assignment expression where none may be, for one.
                continue
            return source

    def changes(self, calls):
        """What to run before each call."""
        resets = self.random.random() < 0.7
        choices = _choices(self.changes_between_calls)
        steps = []
        for _ in range(calls):
            change = self.fill(self.random.choice(choices)) if self.random.random() < 0.25 else "pass"
            steps.append(f"{self.reset}; {change}" if resets else change)
        return steps
