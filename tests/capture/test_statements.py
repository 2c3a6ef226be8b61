"""Statements, scopes, classes, generators and exceptions under `jit`, against CPython."""

import collections
import contextlib
import contextvars
import dataclasses
import functools
import heapq
import itertools
import logging
import sys
import threading
import traceback
import typing
import warnings

import pytest
from harness import captured, outcome, repeat, same_as_python, vector, with_breaks

import reprise as rp


@captured
def test_built_objects_keep_their_sharing_and_cycles(jit):
    class Node:
        pass

    @jit
    def f(x):
        node, shared = Node(), [x * 2]
        node.me, node.pair, node.method = node, (shared, shared), shared.append
        shared.append({"node": node, "view": node.__dict__})
        return node, collections.deque([shared], 3), collections.OrderedDict(a=shared)

    results = repeat(f, vector())
    results[2][0].method(1)
    return results


@captured
def test_a_set_keeps_its_order_and_history(jit):
    @jit
    def f():
        items = set(range(0, 400, 8))
        items -= set(range(0, 360, 8))
        return items

    results = repeat(f)
    for items in results:
        items.update([3, 64, 128])
    return results


@captured
def test_a_value_that_changes_never_leaks_as_a_copy(jit):
    @jit
    def f(n, log):
        log.append([n - 1])
        return {"n": (n - 1,)}

    log, one = [], 1
    results = [f(n, log) for n in (5, 2, 2, 2)]
    return [result["n"][0] is one for result in results], [entry[0] is one for entry in log]


@captured
def test_a_constant_that_is_also_an_argument(jit):
    f = jit(lambda pair: (pair, (1, 2), pair[0]))
    constant = next(c for c in getattr(f, "__wrapped__", f).__code__.co_consts if c == (1, 2))
    return [f(pair) for pair in (constant, constant, (3, 4), (3, 4))]


@captured
def test_nan_is_found_by_identity(jit):
    f = jit(lambda a, b: a in [b])
    nan, other = float("nan"), float("nan")
    return [f(nan, nan), f(nan, nan), f(nan, other), f(nan, nan)]


@captured
def test_annotated_inner_functions(jit):
    @jit
    def f(x):
        def inner(y: typing.Optional[rp.Tensor], z: list[int] | None = None) -> tuple[float, ...]:  # noqa: UP045
            return y * 2

        return inner(x)

    return repeat(f, vector())


@captured
def test_metaclasses_and_construction(jit):
    log = []

    class Meta(type):
        def __call__(cls, *args):
            log.append("meta")
            return super().__call__(*args)

        def __instancecheck__(cls, value):
            return value == 1

    class Made(metaclass=Meta):
        def __new__(cls, n):
            return super().__new__(cls) if n else "other"

        def __init__(self, n):
            self.n = n

        def __setattr__(self, name, value):
            log.append(name)
            super().__setattr__(name, value)

    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        a: int

    f = jit(lambda n: (Made(n), isinstance(n, Made), Frozen(n)))
    return [f(n) for n in (1, 1, 0, 0, 1)], log


@captured
def test_class_attributes_written_inside(jit):
    class Counter:
        count = 0

    @jit
    def f(x):
        Counter.count += 1
        return x * Counter.count

    return repeat(f, vector()), Counter.count


@captured
def test_code_bases_and_class_replaced_between_calls(jit):
    class A:
        def get(self):
            return 1

    class B:
        def get(self):
            return 2

    class C(A):
        pass

    def helper():
        return 10

    value = C()
    f = jit(lambda: (value.get() + helper(), isinstance(value, A)))
    results = repeat(f)
    C.__bases__, helper.__code__ = (B,), (lambda: 20).__code__
    results += repeat(f)
    value.__class__ = A
    return results + repeat(f)


@captured
def test_thread_locals_and_context_variables(jit):
    local, variable = threading.local(), contextvars.ContextVar("variable", default=1)
    f = jit(lambda: (getattr(local, "scale", 0), variable.get(), setattr(local, "seen", True)))
    results = repeat(f)
    local.scale = 3
    variable.set(4)
    thread = threading.Thread(target=lambda: results.extend(repeat(f)))
    thread.start()
    thread.join()
    return results + repeat(f), local.seen


@captured
def test_imports_inside(jit):
    @jit
    def f(x):
        import os.path
        from math import pi

        try:
            from math import nothing
        except ImportError as error:
            nothing = error.name
        return x * pi, os.sep, nothing

    return repeat(f, vector())


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_lazy_imports_are_resolved():
    scope = {"__name__": "lazily"}
    exec("lazy from math import tau\ndef f(n): return tau * n", scope)
    f = rp.jit(scope["f"], strict=True)
    assert repeat(f, 0.5) == [3.141592653589793] * 4 and f.stats.replays > 0


@captured
def test_heap_entries_that_change_after_they_are_pushed(jit):
    @jit
    def f(heap):
        entry = [0]
        heapq.heappush(heap, entry)
        entry[0] = 9

    heaps = [[[1], [2]] for _ in range(4)]
    return [f(heap) for heap in heaps], heaps


@captured
def test_generators_that_escape_keep_the_whole_protocol(jit):
    log = []

    def inner():
        try:
            log.append((yield 1))
            yield 2
        except KeyError:
            return "caught"
        finally:
            log.append("inner closed")

    def outer(x):
        log.append((yield from inner()))
        yield x

    @jit
    def f(x):
        generator = outer(x * 2)
        next(generator)
        return generator

    a, b, c, d = repeat(f, vector())
    return a.send("sent"), list(a), b.throw(KeyError()), c.close(), str(outcome(d.throw, ValueError(1))), log


@captured
def test_the_context_of_a_generators_end(jit):
    def returning(value):
        return value
        yield

    @jit
    def f():
        try:
            raise KeyError("caller")
        except KeyError:
            return [outcome(next, returning(value)) for value in (None, 3, (1, 2))]

    return repeat(f)


@captured
def test_the_context_of_what_is_thrown_through_yield_from(jit):
    def inner():
        yield 1

    def plain(receiver):
        yield from receiver

    def handling(receiver):
        try:
            raise KeyError("generator")
        except KeyError:
            yield from receiver

    @jit
    def f():
        contexts = []
        for outer in (plain, handling):
            for kind in (ValueError, GeneratorExit):
                for receiver in (inner(), iter([1])):
                    generator = outer(receiver)
                    next(generator)
                    try:
                        raise IndexError("caller")
                    except IndexError:
                        try:
                            generator.throw(kind())
                        except BaseException as error:
                            contexts.append(repr(error.__context__))
        return contexts

    return repeat(f)


@captured
def test_a_generator_tells_what_it_delegates_to(jit):
    def outer(receiver):
        yield 0
        yield from receiver

    f, receiver = jit(lambda receiver: outer(receiver)), (n for n in (1, 2))
    generator = repeat(f, receiver)[-1]
    return generator.gi_yieldfrom, [generator.gi_yieldfrom is receiver for _ in generator], generator.gi_yieldfrom


@captured
def test_a_generator_left_in_a_loop_is_closed_at_once(jit):
    log = []

    def numbers():
        try:
            yield from range(5)
        finally:
            log.append("closed")

    @jit
    def f(x):
        for n in numbers():
            if x.sum() < n:
                break
        log.append("after")

    return repeat(f, vector(0, 0, 1)), log


@captured
def test_stop_iteration_inside_a_generator(jit):
    f = jit(lambda: list(next(iter(())) for _ in range(2)))
    return repeat(f)


@captured
def test_exception_chains_and_the_handled_exception(jit):
    def current():
        return sys.exc_info()[0]

    @jit
    def f(table):
        try:
            try:
                table["missing"]
            except KeyError:
                table["seen"] = current()
                raise ValueError("second")
        except ValueError as error:
            raise TypeError("third") from error.__context__
        finally:
            table["last"] = current()

    table = {}
    results = repeat(f, table)
    try:
        raise OSError(2, "outer")
    except OSError:
        results += repeat(f, table)
    return results, table


@captured
def test_an_exception_made_outside_is_raised_as_itself(jit):
    error = ValueError("kept")

    @jit
    def f():
        raise error

    return repeat(f)


@captured
def test_exit_stack(jit):
    log = []

    @jit
    def f(x):
        with contextlib.ExitStack() as stack:
            stack.callback(log.append, "last")
            stack.enter_context(contextlib.suppress(ZeroDivisionError))
            return x / (1 // 0)

    return repeat(f, vector()), log


@captured
def test_patterns(jit):
    @dataclasses.dataclass
    class Circle:
        radius: float

    @jit
    def f(subject):
        match subject:
            case Circle(0):
                return "point"
            case Circle(radius=r) | [r, *_] | {"s": 1, **r}:
                return r
            case str(text):
                return text
            case Circle(1, 2):
                pass

    return [repeat(f, subject) for subject in (Circle(0), Circle(2), (3, 4), {"r": 5, "s": 1}, "text", 7)]


@captured
def test_unpacking_errors(jit):
    @jit
    def f(value, starred):
        if starred:
            first, *middle, last = value
            return first, middle, last
        first, last = value
        return first, last

    return [repeat(f, value, starred) for value in ([1], (1, 2, 3), "ab", 5) for starred in (False, True)]


@captured
def test_callables_of_every_kind(jit):
    class Scaler:
        def __call__(self, x):
            return x * 2

        @jit
        def method(self, x):
            return x + 1

        @classmethod
        @jit
        def of_class(cls, x):
            return x + 2

    scaler = Scaler()
    functions = [jit(scaler), jit(scaler.__call__), jit(functools.partial(rp.add, 1.0)), jit(rp.tanh), scaler.method]
    return [repeat(function, vector()) for function in (*functions, Scaler.of_class)]


def test_class_bodies_see_the_cells_around_them():
    def f(x, scale):
        class Local:
            factor = scale * 2

            def get(self):
                return x * self.factor + scale

        scale += 1
        return Local().get()

    (function,) = same_as_python(lambda jit: repeat(jit(f), vector(), 1), strict=False)
    assert function.stats.breaks == 4


@with_breaks
def test_iterators_and_generators_made_outside(jit):
    source, counter = (n * n for n in range(99)), itertools.count()
    f = jit(lambda x: [x * n + k for _, n, k in zip(range(2), source, counter)])
    return repeat(f, vector()), next(source)


@with_breaks
def test_functions_that_need_a_real_frame(jit):
    def peek(a):
        b = a + 1
        return sorted(locals()), eval("b")

    async def later(value):
        return value

    def group():
        try:
            raise ExceptionGroup("all", [ValueError(1)])
        except* ValueError as caught:
            found = len(caught.exceptions)
        return found

    f = jit(lambda n: (peek(n), outcome(later(n).send, None).value, group(), globals()["__name__"]))
    return repeat(f, 1)


@with_breaks
def test_finalizers_run_on_every_call(jit):
    log = []

    class Noisy:
        def __del__(self):
            log.append("deleted")

    return repeat(jit(lambda x: Noisy() and x + 1), vector()), log


@with_breaks
def test_warnings_point_at_the_users_line(jit):
    def deprecated():
        warnings.warn("old", DeprecationWarning, stacklevel=2)

    f = jit(lambda: deprecated())
    with warnings.catch_warnings(record=True, action="always") as caught:
        repeat(f)
    return [(warning.filename, warning.lineno) for warning in caught]


@with_breaks
def test_log_records_name_the_users_function(jit):
    records = []
    logger = logging.Logger("capture")
    logger.addHandler(logging.Handler())
    logger.handlers[0].emit = records.append

    @jit
    def step(n):
        try:
            1 / n
        except ZeroDivisionError:
            logger.exception("failed on %s", n)

    repeat(step, 0)
    return [(record.funcName, record.lineno, record.getMessage(), record.exc_info[0]) for record in records]


@with_breaks
def test_a_break_may_change_what_is_read_after_it(jit):
    state = {"scale": 1.0}
    bump = rp.opaque(lambda items: (state.update(scale=state["scale"] * 2), items.append(len(items))))

    @jit
    def f(x):
        items = [state["scale"]]
        bump(items)
        return x * state["scale"], items

    return repeat(f, vector())


def test_a_traceback_has_the_columns_and_safe_frames():
    scale = 0

    def divide(n):
        return 1 + n / scale

    f = rp.jit(lambda n: divide(n))
    errors = [outcome(divide, 1), *repeat(f, 1)]
    places = {traceback.extract_tb(error.__traceback__)[-1].colno for error in errors}
    assert places == {19} and f.stats.replays > 0
    for error in errors:
        assert "n / scale" in "".join(traceback.TracebackException.from_exception(error, capture_locals=True).format())


def test_runaway_recursion_is_a_recursion_error():
    def down(n):
        return 0 if n == 0 else 1 + down(n - 1)

    f = rp.jit(down)
    assert repeat(f, 300) == [300] * 4 and f.stats.replays == 3
    with pytest.raises(RecursionError):
        f(-1)
    first, second = [], []
    first.append(first)
    second.append(second)
    with pytest.raises(RecursionError):
        rp.jit(lambda: first == second)()


def test_recursion_through_the_jitted_name():
    def scenario(jit):
        @jit
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        return repeat(fibonacci, 12)

    (function,) = same_as_python(scenario)
    assert function.stats == (4, 1, 3, 0)
