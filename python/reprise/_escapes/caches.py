"""Finds a cache that a differentiated value has just hit.

A cache is a place that the code both searches by such a value and writes to: a table, or earlier points that the value
is compared with. What that code works out from the value and keeps may then be a result that it does not compute again.
"""

from __future__ import annotations

import functools
import gc
import itertools
import opcode
import re
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from reprise._capture.sources import is_users
from reprise._capture.support import MISSING, look_up
from reprise._core import capture as _native
from reprise._escapes.dataflow import Dataflow, Path, Step, Value, dataflow_of
from reprise._escapes.frames import Frame, innermost, is_librarys, library_frames, own_attributes, variables_of
from reprise._escapes.leaves import constants_in, elements_of, followed_in, is_leaf, leaves_in, numbers_in, strangers_in
from reprise._escapes.quantities import (
    are_alike,
    evaluate,
    is_rounded,
    keeps_digits,
    note_key,
    point_behind,
    quantity_in,
    recipe_of,
    recipes_in,
)
from reprise._escapes.ties import DISTANCE, Reuse, reuses_of
from reprise._escapes.tracing import ANY, ancestors, kept_by, origins

# The cached values, the followed ones that found them, and the line.
Hit = tuple[list[Any], list[Any], str]
Place = tuple[int, Any]  # The id of a holder, and a name in it.

_TEST = re.compile("equal|equiv|close|same|match|dist")
_SEARCHES = frozenset(("get", "index", "query", "query_ball_point"))  # Methods of what is searched.
# Functions without a derivative, whose results still tell points apart.
_KEY_MAKERS = frozenset(("ceil", "floor", "hash", "int", "round", "stop_gradient", "trunc"))
# Those, and the other calls that may turn a value into an integer or a name.
_CONVERSION = re.compile(
    "|".join((*_KEY_MAKERS, r"astype|\w*digest|format|hex|u?int(\d+|[_cp])?|u?long|repr|str|tobytes"))
)
# Calls that only make containers, or take items out of them.
_TAKERS = frozenset("""
    copy Counter defaultdict deque dict enumerate get heappop heappushpop heapreplace items iter keys len list max min
    next pop popitem popleft range reversed set sorted tuple values zip
""".split())  # noqa: SIM905  # fmt: skip
_COMPARISONS = opcode.opmap["COMPARE_OP"], opcode.opmap["CONTAINS_OP"]
_NEAREST = 3  # Of the running calls that write to anything, the ones that may fill a cache.
_NONE: Path = (("constant", None),)  # Storing it discards a result, which other code may fill in.
_ROUNDING = 1e-15  # By which two ways to one number may differ.
_MOST_BINS = 1 << 12
_RTOL, _ATOL = 1e-5, 1e-8  # Those of `isclose`.


def _ends_in_a_test(flow: Dataflow, offset: int) -> bool:
    kinds = {flow.steps[user].kind for user in flow.downstream(offset)}
    return not kinds.isdisjoint(("discrete", "equality")) and "store" not in kinds


def _is_scan(flow: Dataflow, call: Step) -> bool:
    """Whether a call is that of a comprehension which compares its items with something, or subtracts them from it."""
    names = (operand.path for at in flow.upstream(call.operands[:1]) for operand in flow.steps[at].operands)
    codes = (path[0][1] for path in names if path and type(path[0][1]) is CodeType)
    steps = (step for code in codes for step in dataflow_of(code).steps.values())
    return any(step.kind in ("difference", "equality") or _TEST.search(str(step.name)) for step in steps)


def _compared_by(flow: Dataflow, offset: int) -> tuple[Value, ...]:
    """The two operands of a step that tells if they are equal, or if the second has the first. Otherwise nothing."""
    step = flow.steps[offset]
    if step.kind == "call":
        if step.method in _SEARCHES and len(step.operands) > 1:
            return step.operands[1], step.holder
        if step.name is None and _is_scan(flow, step):
            return step.operands[:2]
        is_asked = any(flow.steps[user].kind in ("branch", "discrete") for user in flow.users.get(offset, ()))
        return step.operands[1:3] if _TEST.search(str(step.name)) or (is_asked and step.passes_on) else ()
    if step.kind == "difference":
        return step.operands if _ends_in_a_test(flow, offset) else ()
    if step.kind == "lookup" and "KeyError" in flow.code.co_names:
        return step.operands[::-1]
    return step.operands if step.kind in ("equality", "membership") else ()


@functools.lru_cache(1024)
def _tests(flow: Dataflow) -> dict[int, frozenset[int]]:
    """The steps that compare two variables, each with those that lead to it or take its result."""
    tests = {}
    for offset in flow.steps:
        sides = _compared_by(flow, offset)
        if len(sides) == 2 and all(side.sources for side in sides):
            tests[offset] = frozenset((offset, *flow.downstream(offset), *flow.upstream(sides)))
    return tests


def reuses_at(flow: Dataflow, offset: int) -> list[Reuse]:
    step = flow.steps[offset]
    is_test = (
        step.kind in ("call", "difference", "equality") and step.method not in _SEARCHES and offset in _tests(flow)
    )
    return reuses_of(flow, offset, _compared_by(flow, offset)) if is_test else []


def _may_compare(code: CodeType) -> bool:
    """This spares most code the cost of its dataflow."""
    names = (*code.co_names, *code.co_freevars)
    is_searching = not _SEARCHES.isdisjoint(names) or "KeyError" in names or any(map(_TEST.search, names))
    return is_searching or any(map(code.co_code[::2].count, _COMPARISONS))


def places_of_tests(code: CodeType, variables: dict[str, Any]) -> tuple[list[int], list[int]]:
    """The offsets of the instructions that may test a cache, and of those that lead to one or take its result too."""
    if not _may_compare(code):
        return [], []
    if not is_users(code, variables):
        return [], list(range(0, len(code.co_code) * is_librarys(code, variables), 2))
    flow = dataflow_of(code)
    tests = _tests(flow)
    around = frozenset[int]().union(*tests.values())
    running = {position: flow.running(position) for position in range(0, len(code.co_code) * bool(tests), 2)}
    return [at for at in running if running[at] in tests], [at for at in running if running[at] in around]


class _Store(NamedTuple):
    frame: Frame
    offset: int
    path: Path
    operands: tuple[Value, ...]

    @property
    def place(self) -> Place:
        return id(self.frame.holder_of(self.path)), self.path[-1][1]

    @property
    def held(self) -> Any:
        return self.frame.value_of(self.path)


def _is_cached_property(frame: Frame, path: Path) -> bool:
    return len(path) > 1 and type(look_up(type(frame.value_of(path[:-1])), path[-1][1])) is functools.cached_property


def _stores(frame: Frame, seen: set[int]) -> Iterator[_Store]:
    """The places outside its variables that a call writes to, itself or by its callees."""
    seen.add(id(frame.code))
    for offset, step in frame.flow.steps.items():
        paths, operands = [step.path] * (step.kind == "store"), step.operands[:1]
        callee = frame.callee(step) if step.kind in ("call", "load") else None
        if callee is not None and id(callee.code) not in seen and callee.code.co_name != "__init__":
            yield from _stores(callee, seen)
        elif callee is None and step.kind == "call" and step.passes_on:
            paths, operands = kept_by(frame, offset, lambda value: value is not step.operands[1]), step.operands[1:]  # noqa: B023
        elif step.kind == "load" and _is_cached_property(frame, step.path):
            paths, operands = [step.path], (Value(path=_NONE),)
        for path in paths:
            while path and (path[-1] == ANY or type(frame.value_of(path[:-1])) in (list, np.ndarray)):
                path = path[:-1]
            if path and (frame.holder_of(path) is not MISSING or type(frame.value_of(path)) in (deque, dict, list)):
                yield _Store(frame, offset, path, operands)


def _is_training_loop(frame: Frame) -> bool:
    """It is to `backward` what the caller of a transform is to that: its state is no cache of the loss."""
    return _native.epoch_of_leaves() is not None and (
        frame.code.co_name == "<module>" or "backward" in frame.code.co_names
    )


def _callers_in_loss(inner: Frame) -> Iterator[Frame]:
    """A frame and its callers. For `backward`, an installed package that runs the user's code is outside the loss."""
    stops = _native.epoch_of_leaves() is not None and "-packages" not in inner.code.co_filename
    return itertools.takewhile(lambda each: not stops or "-packages" not in each.code.co_filename, inner.outwards())


def _stores_around(frame: Frame) -> list[_Store]:
    """Those of a frame and of its nearest callers, which may be the ones to fill the cache."""
    seen, frames = set[int](), itertools.takewhile(lambda each: not _is_training_loop(each), _callers_in_loss(frame))
    found = filter(None, (list(_stores(each, seen)) for each in frames))
    return [store for stores in itertools.islice(found, _NEAREST) for store in stores]


def _places_along(frame: Frame, path: Path) -> set[Place]:
    holders = [(frame.holder_of(path[: end + 1]), name) for end, (_, name) in enumerate(path)]
    return {(id(holder), name) for holder, name in holders if holder is not MISSING}


def _dependent(stores: list[_Store], keys: set[Place]) -> list[_Store]:
    """The stores of what may be worked out from a followed value, or from the copy of one that is kept at `keys`."""
    reads: list[tuple[_Store, set[Place]]] = []
    places = set(keys)
    for store in stores:
        named = list(origins(store.frame, store.operands))
        is_reset = any(operand.path == _NONE for operand in store.operands)
        if is_reset or any(
            followed_in(frame.value_of(path)) or (path[0][0] == "local" and path in frame.flow.changed_variables)
            for frame, path in named
        ):
            places.add(store.place)
        reads.append((store, set[Place]().union(*(_places_along(*each) for each in named))))
    while more := {store.place for store, read in reads if read & places} - places:
        places |= more
    return [store for store in stores if store.place in places]


def _takes_followed(store: _Store) -> bool:
    return any(followed_in(frame.value_of(path)) for frame, path in origins(store.frame, store.operands))


def _points_in(kept: Any, depth: int = 2) -> Iterator[list[Any]]:
    """The leaves of what is kept, and then of each of its items, since it may hold many points."""
    yield list(leaves_in(kept))
    for item in kept if depth > 0 and type(kept) in (deque, list, tuple) else ():
        yield from _points_in(item, depth - 1) if type(kept) is not list or type(item) is not float else [[item]]


def _is_equal(kept: Any, followed: list[Any], is_exact: bool, slack: float = 0.0) -> bool:
    rows = [row for row in map(elements_of, followed) if row.size > 0]
    rows += [np.concatenate(rows)] if len(rows) > 1 else []
    for point in _points_in(kept) if rows else ():
        known = [row for row in map(elements_of, point) if row.size > 0]
        rtol, atol = (slack, 0.0) if is_exact and not any(isinstance(leaf, str) for leaf in point) else (_RTOL, _ATOL)
        if known and all(row.size == 1 for row in known):
            pairs = [(np.concatenate(known)[:, None], rows[-1])]
            is_found = np.any
        else:
            pairs = [(a.reshape(-1, b.size), b) for a in known for b in rows if a.size % b.size == 0]
            is_found = np.all
        with np.errstate(all="ignore"):
            matches = [is_found(abs(a - b) <= atol + rtol * abs(b), axis=1) for a, b in pairs]
        if any(match.all() if is_found is np.any else match.any() for match in matches):
            return True
    return False


def _is_tie(frame: Frame, offset: int, kept: Any, followed: list[Any]) -> bool:
    sides = _compared_by(frame.flow, offset)
    first, second = (frame.value_of(side.path) for side in sides)
    if frame.offset == offset and type(first) is type(second) and type(first) in (int, str, bytes):
        return bool(first == second)
    if not numbers_in(kept):  # Only the test itself can tell a hash or a rounded number.
        return type(kept) in (int, str, tuple)
    has_round = any("round" in str(frame.flow.steps[each].name) for each in frame.flow.upstream(sides))
    return _is_equal(kept, followed, frame.flow.steps[offset].kind == "equality" and not has_round)


def _entries_found(frame: Frame, offset: int, table: dict[Any, Any]) -> list[Any]:
    """Those that a key may find. Plain floats are told by value, as they are looked up."""
    key = frame.value_of(_compared_by(frame.flow, offset)[0].path)
    parts = key if type(key) is tuple else (key,)
    first = next(iter(dict.keys(table)), None)
    if frame.offset == offset and all(issubclass(type(part), (int, np.integer)) for part in parts):
        entries = [dict.get(table, key)]
    elif issubclass(type(first), (bytes, float, np.inexact, str, tuple)) and numbers_in(first):
        entries = []
    else:
        entries = list(dict.values(table))
    return entries


def _is_bin(key: Any) -> bool:
    """Small integers number the steps of a step function, where larger ones may stand for the value itself."""
    parts = key if type(key) is tuple else (key,)
    return all(issubclass(type(part), (int, np.integer)) and abs(part) < _MOST_BINS for part in parts)


def _is_whole(key: Any) -> bool:
    """Whether it is an integer or a name, or a tuple of them."""
    parts = key if type(key) is tuple else (key,)
    return all(
        issubclass(type(part), (int, np.integer)) or (type(part) is str and not numbers_in(part)) for part in parts
    )


def _steps_behind(frame: Frame, values: tuple[Value, ...]) -> Iterator[tuple[Frame, Step]]:
    for owner, value in ancestors(frame, values):
        sources = (source[0] if isinstance(source, tuple) else source for source in value.sources)
        yield from ((owner, owner.flow.steps[source]) for source in sources if isinstance(source, int))


def _may_convert(step: Step) -> bool:
    """A comprehension or a lambda is judged by the names in it."""
    codes = [each.path[0][1] for each in step.operands if each.path and type(each.path[0][1]) is CodeType]
    names = [step.name, *(name for code in codes for name in code.co_names)]
    return step.kind == "text" or step.parses or any(_CONVERSION.fullmatch(str(name)) for name in names)


def _seeks_label(frame: Frame, offset: int, stores: list[_Store]) -> bool:
    """Whether a test is for an integer or a name that comes out of containers, where none is made of a value."""
    compared = _compared_by(frame.flow, offset)
    if frame.offset != offset or not _is_whole(evaluate(frame, compared[0])):
        return False
    for owner, step in _steps_behind(frame, compared):
        is_foreign = step.kind == "call" and step.name not in _TAKERS and owner.callee(step) is None
        if is_foreign or any(map(_may_convert, [step] if owner is frame else owner.flow.steps.values())):
            return False
    return not any(_may_convert(step) for store in stores for _, step in _steps_behind(store.frame, store.operands))


class _Test:
    """A comparison of a value with what its code has stored."""

    def __init__(
        self, frame: Frame, offset: int, side: Value, followed: list[Any], far: tuple[Frame, Path], is_iterated: bool
    ) -> None:
        self.frame, self.offset, self.side = frame, offset, side
        self.followed = followed
        self.kept = far[0].value_of(far[1])
        self.keys = _places_along(*far)
        self.is_iterated = is_iterated  # The value is worked out from what is kept, as in a test of convergence.

    def results(self, stores: list[_Store], has_values: bool) -> list[Any] | None:
        """What the code may take from its cache. Without `has_values`, it is None only if there is nothing to fear."""
        if not self.followed or self.kept is MISSING or self.kept is None:
            return None
        if issubclass(type(self.kept), dict) and self.frame.flow.steps[self.offset].kind != "equality":
            own = [store for store in stores if store.held is self.kept]
            entries = _entries_found(self.frame, self.offset, self.kept) if has_values else []
            found = constants_in([entry for entry in entries if not followed_in(entry)])
            found += [] if _is_bin(next(iter(dict.keys(self.kept)), 0)) else strangers_in(entries, self.followed[0])
            found += self._entry_of_another_variable() if has_values else []
            return found if (found or not has_values) and _dependent(own, set()) else None
        is_followed = bool(followed_in(self.kept))
        is_mixed_up = self._may_be_of_another_variable(has_values)
        if is_followed and not is_mixed_up and not strangers_in(self.kept, self.followed[0]):
            return None
        if has_values and not _is_tie(self.frame, self.offset, self.kept, self.followed):
            return None
        held = [store.held for store in _dependent(stores, self.keys) if self._may_stay(store, stores)]
        held += [gc.get_referents(*each.__closure__ or ()) for each in held if type(each) is FunctionType]
        held = [each for each in held if not is_followed or each is not self.kept or type(each) in (deque, list)]
        stale = followed_in(held) if is_mixed_up else strangers_in(held, self.followed[0])
        return stale + constants_in(held) * (not is_followed) if held else None

    def _entry_of_another_variable(self) -> list[Any]:
        key = self.frame.value_of(self.side.path)
        key = key if self.frame.offset == self.offset else MISSING
        if not _note_lookup(self.frame, self.side, key) or _is_bin(next(iter(dict.keys(self.kept)), 0)):
            return []
        return followed_in(self.kept if key is MISSING else dict.get(self.kept, key))

    def _may_stay(self, store: _Store, stores: list[_Store]) -> bool:
        """False for state that the function goes on to replace whatever the test finds, such as a warm start."""
        steps = self.frame.flow.steps
        own = [each for each in stores if each.frame is self.frame and each.place == store.place]
        replacing = {
            each.offset for each in own if steps[each.offset].kind == "store" and steps[each.offset].path == each.path
        }
        return self.frame.flow.may_return_without(self.offset, replacing)

    def _may_be_of_another_variable(self, has_values: bool) -> bool:
        """Whether what is kept has the very value that it is compared with, and is not known to be that quantity."""
        if issubclass(type(self.kept), dict) or self.kept is self.followed[0] or self.is_iterated:
            return False
        if not has_values:
            return True
        recipe, point = recipe_of(self.frame, self.side), self.followed[0]
        if not numbers_in(self.kept):  # A hash or a digest.
            return bool(_note_lookup(self.frame, self.side, MISSING))
        if len(numbers := numbers_in(self.kept)) < np.size(
            point
        ):  # The code has no name for the part that it compares.
            return bool(np.isin(elements_of(point), numbers).sum() > len(numbers))
        is_mixed_up = note_key(point, recipe, point)
        if is_mixed_up is False or not _is_equal(self.kept, [point], True, _ROUNDING):
            return False
        value = evaluate(self.frame, self.side)
        is_alike = are_alike(quantity_in(self.kept), quantity_in(value))
        if is_alike is not None and not is_rounded(self.frame, self.side):
            return not is_alike
        return is_mixed_up or (not is_leaf(value) and self._is_stored_by_another(recipe))

    def _is_stored_by_another(self, recipe: Any) -> bool:
        """For a point that was kept without a test, as the first one is: what the earlier calls in the code pass."""
        frame, stores = self.frame, list[_Store]()
        while frame.caller is not None and not frame.is_transformed:
            frame = frame.caller
            calls = [step for at, step in frame.flow.steps.items() if at < frame.offset and step.kind == "call"]
            unknown = (step for step in calls if len(step.operands) > 1 and frame.value_of(step.path) is MISSING)
            if any(not hasattr(np.ndarray, str(step.method)) for step in unknown):
                return True
            stores += [store for callee in map(frame.callee, calls) if callee for store in _stores(callee, set())]
        stores = [store for store in stores if store.place in self.keys and _takes_followed(store)]
        kept = [store for store in stores if store.held is self.kept] or stores
        recipes = [
            set[Any]().union(*(recipes_in(recipe_of(store.frame, each)) for each in store.operands)) for store in kept
        ]
        arguments = [Value(frozenset([name]), (("local", name),)) for name in frame.flow.parameters]
        return any(recipe not in each for each in recipes or [{recipe_of(frame, each) for each in arguments}])


def _asks_if_equal(frame: Frame, offset: int, depth: int = 16) -> bool:
    """False for a call of the user's that tells which is the better, or anything else."""
    step = frame.flow.steps[offset]
    callee = frame.callee(step) if step.kind == "call" and depth > 0 else None
    if callee is None:
        return step.kind != "call" or bool(_TEST.search(str(step.name))) or step.name is None
    tests = (at for at in callee.flow.steps if len(_compared_by(callee.flow, at)) == 2)
    returned = callee.flow.upstream(each.operands[0] for each in callee.flow.steps.values() if each.kind == "return")
    calls = (at for at in returned if callee.flow.steps[at].kind == "call")
    has_distance = any(DISTANCE.search(name) for name in callee.code.co_names)
    asked = (at for at in (*tests, *calls) if has_distance or callee.flow.steps[at].kind != "difference")
    return any(_asks_if_equal(callee, at, depth - 1) for at in asked)


def _reused(frame: Frame, offset: int, reuse: Reuse, is_stored: bool, has_values: bool) -> Hit | None:
    """The results that a branch is about to take for those of another quantity. `_Test` sees to what `is_stored`."""
    tolerance = frame.value_of(reuse.tolerance.path) if reuse.tolerance else 0.0
    if issubclass(type(tolerance), (float, int)) and tolerance > _RTOL:  # A dead band, which is no cache.
        return None
    far, near = sorted(_compared_by(frame.flow, offset), key=lambda side: side != reuse.kept)
    named = origins(frame, [near, far], _KEY_MAKERS)
    followed = [leaf for owner, path in named for leaf in followed_in(owner.value_of(path))]
    paths = [path for path in reuse.results if not is_stored or path == (("local", path[0][1]),)]
    if not followed or not paths or not _asks_if_equal(frame, offset):
        return None
    if not has_values:
        return [], followed, frame.place
    kept, point = frame.value_of(far.path) if reuse.kept else evaluate(frame, far), quantity_in(evaluate(frame, near))
    if point is None:
        return None
    has_digits = any(keeps_digits(frame, each) for each in frame.flow.upstream([near]))
    other = None if has_digits and reuse.kept else quantity_in(kept)
    was_noted = note_key(point, recipe_of(frame, near), point, "tie", point) if other is None and reuse.kept else False
    if not _is_equal(kept, [point], not has_digits, 1e-12 * (frame.flow.steps[offset].kind != "equality")):
        return None
    is_mixed_up = was_noted is not False if other is None else not are_alike(other, point)
    held = [
        frame.value_of(path)
        for path in paths
        if any(followed_in(owner.value_of(name)) for owner, name in origins(frame, reuse.results[path]))
    ]
    results = followed_in(held) * is_mixed_up + constants_in(held) * (other is None and reuse.kept is not None)
    return (results, followed, frame.place) if results else None


@functools.lru_cache(1024)
def _live_tests(flow: Dataflow) -> set[int]:
    """Those once found to look at a place that is written to. They are asked about each time that they run."""
    return set()


def _may_hit(frame: Frame, offset: int) -> bool:
    """This spares a test of constants the search for stores."""
    compared = _compared_by(frame.flow, offset)
    if all(_native.is_swept(frame.value_of(side.path)) for side in compared):  # As the losses of earlier steps are.
        return False
    named = origins(frame, compared, _KEY_MAKERS)
    return offset not in _live_tests(frame.flow) or any(followed_in(owner.value_of(path)) for owner, path in named)


def _hits(frame: Frame, offsets: list[int], has_values: bool) -> Iterator[Hit | None]:
    """An item for each test of a place that the code writes to, which is None if that is no hit."""
    if offsets and not any(_may_hit(frame, offset) for offset in offsets):
        yield None
        return
    for hit in _hits_among_stores(frame, offsets, has_values):
        _live_tests(frame.flow).update(offsets)
        yield hit


def _hits_among_stores(frame: Frame, offsets: list[int], has_values: bool) -> Iterator[Hit | None]:
    stores = _stores_around(frame) if offsets else []
    filled = {store.place for store in stores if store.frame.holder_of(store.path) is not MISSING}
    containers = [store.held for store in stores if type(store.held) in (deque, dict, list)]
    for offset in offsets:
        if stores and _seeks_label(frame, offset, stores):
            yield None
            continue
        compared, is_stored = _compared_by(frame.flow, offset), False
        sides = [list(origins(frame, [side], _KEY_MAKERS)) if stores else [] for side in compared]
        for side, near, far in zip(compared, sides, sides[::-1], strict=True):
            kept = [
                (owner, path)
                for owner, path in dict.fromkeys(far)
                if filled & _places_along(owner, path) or any(owner.value_of(path) is each for each in containers)
            ]
            followed = [leaf for owner, path in near for leaf in followed_in(owner.value_of(path))] if kept else []
            for place in kept:
                results = _Test(frame, offset, side, followed, place, place in near).results(stores, has_values)
                is_stored = True
                yield None if results is None else (results, followed, frame.place)
        for reuse in reuses_at(frame.flow, offset):
            yield _reused(frame, offset, reuse, is_stored, has_values)


def _joined(hits: Iterator[Hit | None]) -> Hit | bool:
    """All of them as one, or else whether there were any tests."""
    tested = list(hits)
    if found := [hit for hit in tested if hit is not None]:
        results = {id(each): each for hit in found for each in hit[0]}
        return [*results.values()], [each for hit in found for each in hit[1]], found[0][2]
    return bool(tested)


def _askers(inner: Frame | None) -> Iterator[Frame]:
    """The running calls that may test what the innermost finds: the nearest, and those that it is returned to."""
    for depth, frame in enumerate(_callers_in_loss(inner) if inner else ()):
        yield frame
        is_returned = any(frame.flow.steps[at].kind == "return" for at in frame.flow.downstream(frame.offset))
        if _is_training_loop(frame) or (depth >= _NEAREST and not is_returned):
            return


def hit_of_test(frames: list[Any], has_values: bool) -> Hit | bool:
    """The hit that the running step finds, or else whether it might find one another time.

    Without `has_values` it tells only whether the step could be a hit.
    """
    inner = innermost(frames)
    testing = (frame for frame in _askers(inner) if frame.offset in _tests(frame.flow))
    return _joined(hit for frame in testing for hit in _hits(frame, [frame.offset], has_values))


def _hits_in_library(frames: list[Any]) -> Iterator[Hit | None]:
    """A library's function that compares is taken for a cache if its object or closure has a copy of an operand."""
    for call in library_frames(frames):
        variables, user = dict(variables_of(call)), innermost(frames)
        holders = [variables.pop(name) for name in ("self", *call.f_code.co_freevars) if name in variables]
        if holders and (followed := followed_in([*variables.values()])):
            parts = [own_attributes(each) if type(each) is FunctionType else each for each in holders]
            kept = [each for each in constants_in(parts) + followed_in(parts) if all(each is not x for x in followed)]
            is_hit = any(_is_equal(each, [x], False) for x in followed for each in kept if np.size(each) == np.size(x))
            place = user.place if user else f"{call.f_code.co_filename}:{call.f_lineno}"
            owners = [each for each in holders if own_attributes(each)]
            yield (kept + owners, followed, place) if is_hit else None


def hit_near(frames: list[Any]) -> Hit | bool:
    """The same for a step that leads to a test or takes its result, in its own function or in a caller."""
    inner = innermost(frames)
    near = (
        _hits(frame, [at for at, around in _tests(frame.flow).items() if frame.offset in around], True)
        for frame in _askers(inner)
    )
    return _joined(itertools.chain(_hits_in_library(frames), *near))


def hit_in(callee: Frame) -> list[Any]:
    """The results that a call which is still to be made would take from a cache."""
    hit = _joined(_hits(callee, list(_tests(callee.flow)), True))
    return [] if isinstance(hit, bool) else hit[0]


def _note_lookup(frame: Frame, value: Value, key: Any) -> bool | None:
    """`note_key` for a key that shows its numbers, and for any other by the followed value that it is made of."""
    if (found := point_behind(frame, value, _KEY_MAKERS)) is None:
        return None
    point, recipe = found
    if numbers_in(key) or (key is MISSING and recipe_of(frame, value) == recipe):
        quantity = None if is_rounded(frame, value) else quantity_in(key)
        return note_key(point if key is MISSING else key, recipe_of(frame, value), point, quantity=quantity)
    picks = (at for at in sorted(frame.flow.upstream([value])) if frame.flow.steps[at].kind == "lookup")
    return note_key(point, (recipe, *(recipe_of(frame, Value(frozenset([at]))) for at in picks)), point, "source")


def _found_by(frame: Frame, table: dict[Any, Any], key: Any) -> list[Any]:
    """What in an entry lacks the derivative by this key."""
    is_mixed_up = _note_lookup(frame, frame.flow.steps[frame.offset].operands[1], key)
    if not dict.__contains__(table, key):
        return []
    entry = dict.__getitem__(table, key)
    stored = next(
        other for other in reversed(dict.keys(table)) if other is key or (hash(other) == hash(key) and other == key)
    )
    if stored is key:
        return []
    if followed_in(entry) and is_mixed_up is not False:
        return followed_in(entry)
    return [] if followed_in(stored) else constants_in(entry)


def hit_of_lookup(frames: list[Any], table: dict[Any, Any], key: Any, has_values: bool) -> Hit | None:
    """The same for a step that looks a key up in a dict."""
    frame = innermost(frames)
    step = frame.flow.steps.get(frame.offset) if frame else None
    if frame is None or step is None or len(step.operands) < 2:
        return None
    named = origins(frame, step.operands[1:2], ["hash"])
    followed = followed_in(key) or [leaf for owner, path in named for leaf in followed_in(owner.value_of(path))]
    if not followed:
        return None
    results = _found_by(frame, table, key) if has_values else []
    if has_values and not results:
        return None
    is_filled = hasattr(type(table), "__missing__") or bool(followed_in(next(iter(dict.keys(table)), None)))
    is_filled = is_filled or any(store.held is table for store in _stores_around(frame))
    return (results, followed, frame.place) if is_filled else None
