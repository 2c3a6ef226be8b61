"""`Program`: its files, its calls, its C function pointers and the command line's view of it.

Run this file to write the kept programs of a new format version. Never write those of a released one again.
"""

import math
import pathlib
import pickle
import signal
import struct
import zlib

import numpy as np
import pytest
import scipy.integrate
import scipy.ndimage

import reprise as rp
from reprise._command import main

FILES = pathlib.Path(__file__).with_name("files")
MIXER = np.array([[0.5, -0.25], [0.125, 0.75]])


def control(state, steps):
    """A loop, a branch, a gradient, a constant, a write to an input and a path that raises."""
    if steps < 0:
        raise ValueError("steps must not be negative")
    x = state["x"]
    for _ in range(steps):
        x = rp.tanh(x @ MIXER + 0.5)
    force = rp.grad(lambda x: (x**3).sum())(x)
    state["calls"] += 1
    return {"force": force if force[0] < 1 else -force, "x": x}


def start(calls=0):
    return {"x": rp.asarray([1.0, -2.0]), "calls": rp.asarray(calls, rp.int32)}


def kernels(x, key):
    """Something of each family of kernels."""
    square = rp.reshape(x[:4], (2, 2)) + 3 * rp.eye(2)
    order = rp.argsort(x)
    spread = rp.zeros(6)
    spread[order] = rp.cumsum(x)
    return [
        spread + x[order] * rp.random.normal(key, (6,)),
        rp.searchsorted(rp.sort(x), x).astype(rp.uint8) + rp.argmax(x).astype(rp.uint8),
        rp.abs(rp.fft.rfft(x)),
        rp.linalg.solve(square, square.T) @ rp.linalg.cholesky(square @ square.T),
        rp.linalg.svdvals(square) + rp.linalg.eigvalsh(square) + rp.linalg.det(square),
    ]


def windows(a, k, n):
    total = 0.0
    for i in range(n):
        total += np.dot(a[i, k:], a[0, k:]) + a[i, i]
    return total


def mixed(x):
    return rp.tanh(x @ MIXER)


def centred(x):
    return x[x > 0] - x.mean()


AXES = {"version2-pieces": rp.Axis("batch", 20), "version2-stretched": rp.Axis("n", 100)}
KEPT = {
    "version1": (control, lambda: (start(), 3)),
    "version1-kernels": (kernels, lambda: (rp.sin(rp.arange(6.0)), rp.random.key(1))),
    "version1-slices": (windows, lambda: (np.arange(16.0).reshape(4, 4), 1, 3)),
    "version2-pieces": (mixed, lambda: (rp.reshape(rp.sin(rp.arange(14.0)), (7, 2)),)),
    "version2-stretched": (centred, lambda: (np.sin(np.arange(40.0)),)),
}


def exported(name):
    f, arguments = KEPT[name]
    return rp.export(f, *(AXES[name].of(arguments()) if name in AXES else arguments()))


@pytest.fixture(scope="module")
def program():
    return rp.Program.load(FILES / "version1.program")


@pytest.mark.parametrize("name", KEPT)
@pytest.mark.parametrize("source", ["kept", "fresh"])
def test_programs_of_every_version_stay_readable(name, source):
    f, arguments = KEPT[name]
    loaded = rp.Program.load(FILES / f"{name}.program") if source == "kept" else exported(name)
    rp.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), loaded(*arguments()), f(*arguments()))


def test_a_program_survives_saving_and_pickling(program, tmp_path):
    program.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (FILES / "version1.program").read_bytes()
    state = start(4)
    assert pickle.loads(pickle.dumps(program))(state, 0)["force"].tolist() == [-3, -12]
    assert state["calls"] == 5
    with pytest.raises(FileNotFoundError):
        program.save(tmp_path / "missing" / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def resealed(body):
    return b"\x89REPRISE\r\n\x1a\n" + struct.pack("<IQ", 1, len(body)) + body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: b"", "cut short"),
        (lambda good: good[:-1], "cut short: it should have 1 bytes more"),
        (lambda good: good + b"\0", "1 stray bytes"),
        (lambda good: b"text" + good, "not a program"),
        (lambda good: good[:12] + b"\3" + good[13:], "version 3.*Upgrade"),
        (lambda good: good[:99] + bytes([good[99] ^ 1]) + good[100:], "checksum"),
        (lambda good: resealed(good[24:-4].replace(b"tanh", b"zeta")), "kernel 'zeta'.*Upgrade"),
        (lambda good: resealed(good[24:-4].replace(b"tanh", b"less")), "less cannot turn"),
        (lambda good: resealed(b"\0\xfe\xff\xff\xff\x0f"), "claims 2147483647 items"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(damage, message, tmp_path):
    (tmp_path / "bad").write_bytes(damage((FILES / "version1.program").read_bytes()))
    with pytest.raises(ValueError, match=f"cannot load '.*bad': .*{message}"):
        rp.Program.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda program: program(start()), TypeError, "missing: '1'"),
        (lambda program: program(start() | {"y": 1}, 1), TypeError, "extra: '0/y'"),
        (lambda program: program(start(), 1.5), TypeError, "'1' must hold int64, not float64"),
        (lambda program: program(start() | {"x": np.ones(2, "float32")}, 1), TypeError, "must hold float64"),
        (lambda program: program(start() | {"x": np.ones(3)}, 1), ValueError, r"shape \(2,\), not \(3,\)"),
        (lambda program: program(start() | {"calls": 1}, 1), TypeError, "writes to the input '0/calls'"),
        (lambda program: program(start(), -1), RuntimeError, "raises ValueError at test_program.py"),
        (lambda program: rp.grad(lambda x: program(start() | {"x": x}, 1)["x"][0])(rp.ones(2)), TypeError, "transform"),
    ],
)
def test_a_wrong_call_is_named(program, call, error, message):
    with pytest.raises(error, match=message):
        call(program)


def test_a_signal_stops_a_long_loop(program):
    def stop(number, frame):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(TimeoutError):
            program(start(), 10**15)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_scipy_calls_function_pointers():
    def bump(x, width):
        return math.exp(-x / width) if x > 0 else 0.0

    pointer = scipy.LowLevelCallable(rp.export(bump, 1.0, 1.0).function_pointer())
    assert scipy.integrate.quad(pointer, -1, 50, args=(2.0,), points=[0])[0] == pytest.approx(2)
    with pytest.warns(Warning) as warned:
        assert math.isnan(scipy.integrate.quad(pointer, 0, 1, limit=1)[0])
    assert "takes 2 numbers, but was given 1" in str(warned[0].message)

    slope = rp.export(rp.grad(rp.sin), rp.zeros(())).function_pointer("double (double, void *)")
    assert scipy.integrate.quad(scipy.LowLevelCallable(slope), 0, 1)[0] == pytest.approx(math.sin(1))

    spread = rp.export(lambda w: w.max() - w.min(), np.zeros(3))
    window = scipy.LowLevelCallable(spread.function_pointer("int (double *, intptr_t, double *, void *)"))
    assert scipy.ndimage.generic_filter(np.arange(5.0) ** 2, window, size=3).tolist() == [1, 4, 8, 12, 7]
    with pytest.raises(RuntimeError, match="takes 3 numbers"):
        scipy.ndimage.generic_filter(np.arange(5.0), window, size=2)


def test_a_function_pointer_needs_floats_and_a_known_signature(program):
    with pytest.raises(TypeError, match="'0/calls' is not float64"):
        program.function_pointer()
    with pytest.raises(ValueError, match="the signature must be"):
        program.function_pointer("void (void)")


def test_inspect_lists_and_draws_a_program(tmp_path, capsys):
    assert main(["inspect", str(FILES / "version1.program"), "--graph", str(tmp_path / "program.svg")]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["0/x", "float64", "(2,)"] in rows and ["updated/0/calls", "int32", "()"] in rows
    assert "tanh" in (tmp_path / "program.svg").read_text()


def test_inspect_keeps_a_checkpoints_text_as_text(tmp_path, capsys):
    rp.save(tmp_path / "run", {'w"];\x1b[2J': rp.ones((2, 3)), "step": 7})
    assert main(["inspect", str(tmp_path / "run"), "--graph", str(tmp_path / "run.svg")]) == 0
    listing = capsys.readouterr().out
    assert "1 array with 6 elements" in listing and "\\x1b[2J" in listing and "\x1b" not in listing
    assert main(["inspect", str(tmp_path / "run"), "--graph"]) == 0
    assert capsys.readouterr().out.startswith("digraph {")


@pytest.mark.parametrize("content", [None, b"", b"some text, long enough", b"\x89REPRISE"])
def test_inspect_names_a_bad_file(content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    assert main(["inspect", str(tmp_path / "bad")]) == 1
    assert str(tmp_path / "bad") in capsys.readouterr().err


def test_info_gives_the_version_and_the_threads(capsys):
    assert main(["info"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Version", rp.__version__] in rows and ["Threads", str(rp.get_num_threads())] in rows


if __name__ == "__main__":
    for name in KEPT:
        if not (FILES / f"{name}.program").exists():
            exported(name).save(FILES / f"{name}.program")
