"""What C code reads, keeps or calls on the quiet, and which a recording therefore has to account for."""

import abc
import collections
import contextvars
import dataclasses
import functools
import inspect
import math
import operator
import threading
import types

import numpy as np
from harness import captured, outcome, repeat, vector, with_breaks

import reprise as rp


@captured
def test_each_conversion_of_a_numpy_value_is_a_tensor_of_its_own(jit):
    @jit
    def f(k, array):
        a = rp.asarray(k)
        a += 1
        return a, vector() * k, rp.asarray(array) is rp.asarray(array)

    return [f(np.float64(k), np.ones(2)) for k in range(5)]


@captured
def test_a_changing_index_obeys_no_grad(jit):
    @jit
    def f(data, i):
        with rp.no_grad():
            return data[i]

    leaf = rp.ones((5, 2))
    leaf.requires_grad = True
    return [f(data, i).requires_grad for data in (rp.ones((5, 2)), leaf) for i in range(4)]


@captured
def test_a_deques_limit(jit):
    f = jit(lambda q: (q.popleft(), q.append(3), q.append(4), len(q), q[0]))
    return [f(collections.deque([1, 2], limit)) for limit in (2, 2, 5, 5)]


@captured
def test_a_copied_defaultdict_shares_its_factory(jit):
    class Ids:
        last = 0

        def next(self):
            self.last += 1
            return self.last

    f = jit(lambda table: table.copy()["new"])
    return [repeat(f, collections.defaultdict(factory)) for factory in (int, list, Ids().next)]


@captured
def test_native_objects_hold_the_very_container_that_was_built(jit):
    unset = contextvars.ContextVar("unset")

    @jit
    def f():
        table, items, target = {}, [1], []
        proxy = types.MappingProxyType(table)
        table["a"] = 1
        unset.get(items).append(2)
        operator.methodcaller("append", items)(target)
        items.append(3)
        return dict(proxy), target

    return repeat(f)


@with_breaks
def test_format_strings_reach_into_classes_and_defaultdicts(jit):
    class Config:
        rate = 1

    def f(table):
        Config.rate += 1
        return "{c.rate}".format(c=Config), "{a}".format_map(table), table  # noqa: UP032

    f = jit(f)
    return [f(collections.defaultdict(list)) for _ in range(4)]


@captured
def test_subclasses_of_list(jit):
    class Items(list):
        def __len__(self):
            return 2

        def __add__(self, other):
            return "added"

    @jit
    def f():
        items = Items([1, 2])
        items.extend(items)
        items += [3]
        return items

    return repeat(f)


@captured
def test_a_set_is_updated_as_the_items_come(jit):
    @jit
    def f():
        seen = set()
        seen.update(x + 1 for x in [1, 2, 3, 4] if x not in seen)
        return seen

    return repeat(f)


@captured
def test_methods_that_cpython_passes_over(jit):
    class Odd(dict):
        def __getitem__(self, key):
            return "overridden"

    class Count(int):
        def __index__(self):
            return 0

    count = Count(1)
    return repeat(jit(lambda: (dict(**Odd(a=1)), [5, 6][count])))


@captured
def test_numpy_scalars_obey_errstate(jit):
    f = jit(lambda a, b: a / b)
    with np.errstate(divide="ignore"):
        results = repeat(f, np.float64(1), np.float64(0))
    with np.errstate(divide="raise"):
        return results, outcome(f, np.float64(1), np.float64(0))


@captured
def test_an_attribute_error_names_its_attribute(jit):
    class Empty:
        def __getattr__(self, name):
            raise AttributeError("none") if name == "wanted" else AttributeError(name)

    return [error.name for error in repeat(jit(lambda: Empty().wanted))]


@captured
def test_inspect_knows_the_state_of_a_generator(jit):
    generator = repeat(jit(lambda: (n for n in [1])))[-1]
    return [(inspect.getgeneratorstate(generator), next(generator, None)) for _ in range(3)]


@with_breaks
def test_a_dict_whose_key_has_changed_its_hash(jit):
    @dataclasses.dataclass(unsafe_hash=True)
    class Key:
        value: int

    key = Key(1)
    tables = {key: 1}, collections.OrderedDict({Key(2): 3})
    key.value = 2
    return repeat(jit(lambda: [sum(table.values()) for table in tables]))


@captured
def test_iterators_are_not_taken_for_mappings(jit):
    return repeat(jit(lambda table: (dict(reversed(table.items())), dict(iter(table.items())))), {"a": 1, "b": 2})


@with_breaks
def test_a_class_made_by_type_gets_the_users_module(jit):
    return [cls.__module__ for cls in repeat(jit(lambda: type("Made", (), {})))]


@captured
def test_subclasses_of_ordered_dict_and_tuple(jit):
    class Recent(collections.OrderedDict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            self.move_to_end(key)

    pair = collections.namedtuple("Pair", "a b")(1, 2)
    return repeat(jit(lambda: (Recent([("a", 1), ("b", 2), ("a", 3)]), repr(pair), math.prod([vector(), 2]))))


@captured
def test_a_class_made_abstract_between_calls(jit):
    class Shape(abc.ABC):
        pass

    f = jit(lambda: Shape())
    seen = repeat(f)
    for methods in ({"area"}, {"area", "name"}, set()):
        Shape.__abstractmethods__ = frozenset(methods)
        seen += repeat(f)
    return seen


@with_breaks
def test_hashing_patched_onto_the_class_of_a_key(jit):
    class Key:
        pass

    class Pair(tuple):
        __slots__ = ()

    keys = Key(), Key()
    f = jit(lambda: (len({*keys}), len({Key(): 1, Key(): 2}), Pair([1]) in {(1,)}))
    seen = repeat(f)
    Pair.__hash__ = lambda self: 5
    seen += repeat(f)
    Key.__hash__, Key.__eq__ = lambda self: 1, lambda self, other: True
    return seen + repeat(f)


@captured
def test_iteration_patched_onto_a_subclass_of_list(jit):
    class Row(list):
        pass

    f, row = jit(lambda row: (tuple(row), list(Row([3])))), Row([1, 2])
    seen = repeat(f, row)
    Row.__iter__ = lambda self: iter("ab")
    return seen + repeat(f, row)


@captured
def test_print_options_changed_between_calls(jit):
    f = jit(lambda x: (repr(x), f"{[x, np.int8(3)]}"))
    seen = repeat(f, np.float64(1.5))
    with np.printoptions(legacy="1.25"):
        return seen + repeat(f, np.float64(1.5))


@captured
def test_a_thread_local_is_initialised_in_order(jit):
    class Local(threading.local):
        def __init__(self):
            self.seen = len(log)
            log.append("initialised")

    def f():
        log.append("before")
        local.more = 1
        return local.seen

    log, seen = [], []
    local, g = Local(), jit(f)
    seen += repeat(g)
    for _ in range(3):
        thread = threading.Thread(target=lambda: seen.extend(repeat(g)))
        thread.start()
        thread.join()
    return seen, log


@captured
def test_native_fields_that_a_subclass_hides(jit):
    def hiding(base, *names):
        return type("Hiding", (base,), dict.fromkeys(names, property(lambda self: "hidden")))

    add = hiding(functools.partial, "func", "args", "keywords")(operator.add, 1)
    negate = hiding(staticmethod, "__func__")(operator.neg)
    table = hiding(collections.defaultdict, "default_factory")(int)
    error = hiding(ImportError, "msg")("shown")
    return repeat(jit(lambda: (add(2), negate(3), table[len(table)], str(error))))


@captured
def test_an_error_keeps_its_count_of_characters(jit):
    errors = repeat(jit(lambda: (BlockingIOError(11, "busy", 7), OSError(11, "busy"))))
    return [[getattr(error, "characters_written", None) for error in pair] for pair in errors]


@captured
def test_iterators_know_how_much_is_left(jit):
    class Indexed:
        def __getitem__(self, index):
            return "abc"[index]

    class Sized(Indexed):
        def __len__(self):
            return 3

    def f():
        sources = [1, 2, 3], (1, 2), "abc", range(9, 0, -4), {1: 2, 3: 4}.items(), collections.deque("ab"), Sized()
        return [*map(iter, (*sources, {1, 2}, Indexed())), *map(reversed, sources), zip([1]), enumerate([1])]

    iterators = repeat(jit(f))[-1]
    return [[(operator.length_hint(each, -1), next(each, None)) for _ in range(5)] for each in iterators]
