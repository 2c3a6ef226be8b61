"""Function hooks."""

import io
import threading

import numpy as np
import pytest

import reprise as rp


class Log(rp.FunctionHook):
    def __init__(self, events, tag=""):
        self.events, self.tag = events, tag

    def note(self, moment, fn, tensors):
        self.events.append((self.tag + moment, fn.label, [float(t * 1) for t in tensors]))

    def before_forward(self, fn, inputs):
        self.note("before_forward", fn, inputs)

    def after_forward(self, fn, outputs):
        self.note("after_forward", fn, outputs)

    def before_backward(self, fn, output_grads):
        self.note("before_backward", fn, output_grads)

    def after_backward(self, fn, input_grads):
        self.note("after_backward", fn, input_grads)


class Twice(rp.Function):
    def forward(self, x):
        return x + x

    def backward(self, g):
        return g + g


def leaf(value):
    tensor = rp.asarray(value)
    tensor.requires_grad = True
    return tensor


def test_an_operation_calls_all_four_and_operations_in_callbacks_call_none():
    events, x, seed = [], leaf(2.0), rp.asarray(5.0)
    with Log(events):
        (-x).backward(seed)
    assert events[:3] == [
        ("before_forward", "negative", [2]),
        ("after_forward", "negative", [-2]),
        ("before_backward", "negative", [5]),
    ]
    assert ("after_backward", "negative", [-5]) in events
    assert not any(label == "multiply" for _, label, _ in events)


def test_a_custom_function_calls_all_four():
    events, x = [], leaf(2.0)
    with Log(events):
        Twice()(x).backward()
    assert [(moment, values) for moment, label, values in events if label == "Twice"] == [
        ("before_forward", [2]),
        ("after_forward", [4]),
        ("before_backward", [1]),
        ("after_backward", [2]),
    ]


def test_hooks_run_in_entry_order():
    events, x = [], rp.asarray(1.0)
    with Log(events, "1 "), Log(events, "2 "):
        rp.exp(x)
    assert [event[0] for event in events] == [
        "1 before_forward",
        "2 before_forward",
        "1 after_forward",
        "2 after_forward",
    ]


def test_a_hook_ends_with_its_block_and_can_be_entered_again():
    events, x = [], rp.asarray(1.0)
    hook = Log(events)
    with pytest.raises(ZeroDivisionError), hook as entered:
        with pytest.raises(ValueError, match="already"), hook:
            pass
        raise ZeroDivisionError
    rp.exp(x)
    assert (entered, events) == (hook, [])
    with hook:
        rp.exp(x)
    assert len(events) == 2


def test_a_hook_sees_only_its_own_thread():
    events, x = [], rp.asarray(1.0)
    with Log(events):
        thread = threading.Thread(target=rp.exp, args=(x,))
        thread.start()
        thread.join()
    assert events == []


def test_an_exception_in_a_callback_reaches_the_caller():
    class Failing(rp.FunctionHook):
        def after_forward(self, fn, outputs):
            raise KeyError(fn.label)

    x = rp.asarray(0.0)
    with Failing():
        for _ in range(2):
            with pytest.raises(KeyError, match="exp"):
                rp.exp(x)
    assert rp.exp(x) == 1


def test_a_callback_may_look_at_differentiated_tensors_with_numpy():
    class FindNaN(rp.FunctionHook):
        def after_forward(self, fn, outputs):
            if np.isnan(np.asarray(outputs[0])).any():
                raise FloatingPointError(fn.label)

    with FindNaN(), pytest.raises(FloatingPointError, match="log"):
        rp.grad(lambda x: rp.log(-rp.exp(x)))(1.0)


def test_timer_hook_counts_nested_calls_once():
    x = rp.ones(3)
    with rp.TimerHook() as timer:
        rp.exp(Twice()(x))
        rp.exp(x)
    assert [label for label, _ in timer.history] == ["add", "Twice", "exp", "exp"]
    seconds = [seconds for _, seconds in timer.history]
    assert timer.total_time() == pytest.approx(sum(seconds[1:]))
    assert timer.summary() == {"add": (seconds[0], 1), "Twice": (seconds[1], 1), "exp": (seconds[2] + seconds[3], 2)}


def test_timer_hook_survives_a_failed_call():
    class Failing(rp.Function):
        def forward(self, x):
            raise KeyError

    x = rp.ones(3)
    with rp.TimerHook() as timer:
        with pytest.raises(KeyError):
            Failing()(x)
        rp.exp(x)
    assert timer.total_time() == timer.summary()["exp"][0]


def test_print_hook_writes_a_line_before_each_call(capsys):
    file, x, seed = io.StringIO(), leaf([1.0, 2.0]), rp.ones(2)
    with rp.PrintHook(file), rp.PrintHook():
        rp.exp(x).backward(seed)
    assert file.getvalue().splitlines()[:2] == ["forward exp: (2,), float64", "backward exp: (2,), float64"]
    assert capsys.readouterr().out == file.getvalue()
