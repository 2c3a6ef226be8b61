"""The rules for `scipy.fft`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.fft

from reprise._capture.numpy import entries
from reprise._capture.numpy.entries import Body, cast, prefer_numpy, require
from reprise._define import listed
from reprise._libraries.scipy.sliding import extended
from reprise._libraries.scipy.tensors import constant, cover, inexact, rp

_LONGEST_BY_MATRIX = 256
_MOST_COSINES = 4096  # Beyond this, SciPy's cosine and sine transforms are faster by more than a region costs.

# A cosine or sine transform sums x[n] times the function of pi (n + a) (k + b) / (N + c). These are a, b and c by type.
_SHIFTS = {
    "c": {1: (0, 0, -1), 2: (0.5, 0, 0), 3: (0, 0.5, 0), 4: (0.5, 0.5, 0)},
    "s": {1: (1, 1, 1), 2: (0.5, 1, 0), 3: (1, 0.5, 0), 4: (0.5, 0.5, 0)},
}


def _over_one(function: Body) -> Body:
    def body(x: Any, n: Any = None, axis: int = -1, norm: Any = None, *, workers: Any = None) -> Any:
        return function(inexact(x), n, axis, norm or "backward")

    return body


def _over_several(function: Body, usual_axes: Any) -> Body:
    def body(x: Any, s: Any = None, axes: Any = usual_axes, norm: Any = None, *, workers: Any = None) -> Any:
        return function(inexact(x), s, axes, norm or "backward")

    return body


def _real_transform(x: Any, kind: str, type: int, norm: Any, orthogonalize: bool) -> Any:
    """Along the last axis."""
    if x.dtype.kind == "c":
        real, imaginary = (_real_transform(part, kind, type, norm, orthogonalize) for part in (x.real, x.imag))
        return real + 1j * imaginary
    a, b, c = _SHIFTS[kind][type]
    steps = np.arange(x.shape[-1])
    period = len(steps) + c
    # A sample on an axis of symmetry has no mirror image.
    is_single, is_single_result = ((steps + shift) % period == 0 for shift in (a, b))
    before = np.where(is_single, math.sqrt(0.5) if orthogonalize else 0.5, 1)
    after = np.where(is_single_result & orthogonalize, math.sqrt(2), 2)
    after = after * (2 * period) ** {None: 0.0, "backward": 0.0, "ortho": -0.5, "forward": -1.0}[norm]
    if len(steps) <= _LONGEST_BY_MATRIX:
        angles = np.outer(steps + a, steps + b) % (2 * period) * (np.pi / period)
        return x @ constant(before[:, None] * (np.cos(angles) if kind == "c" else np.sin(angles)) * after, x.dtype)
    turned = x * constant(before * np.exp(-1j * np.pi * steps * b / period))
    sums = rp.fft.fft(turned, 2 * period)[..., : len(steps)]
    sums = sums * constant(after * np.exp(-1j * np.pi * a * (steps + b) / period))
    return cast(sums.real if kind == "c" else -sums.imag, x.dtype)


def _trigonometric(kind: str, is_inverse: bool) -> tuple[Body, Body]:
    """The bodies for one axis and for several."""

    def over_one(
        x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, *,
        workers: Any = None, orthogonalize: Any = None,
    ) -> Any:  # fmt: skip
        lines = rp.moveaxis(inexact(x), axis, -1)
        prefer_numpy(lines.size > _MOST_COSINES, lines)
        if n is not None:
            require(n > 0)
            lines = extended(lines[..., :n], [(0, max(n - lines.shape[-1], 0))])
        is_orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
        if is_inverse:
            type = {2: 3, 3: 2}.get(type, type)
            norm = {"ortho": "ortho", "forward": "backward"}.get(norm, "forward")
        return rp.moveaxis(_real_transform(lines, kind, type, norm, is_orthogonal), -1, axis)

    def over_several(
        x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: Any = None, *,
        workers: Any = None, orthogonalize: Any = None,
    ) -> Any:  # fmt: skip
        x = inexact(x)
        lengths = None if s is None else np.atleast_1d(s).tolist()
        axes = range(-len(lengths or x.shape), 0) if axes is None else np.atleast_1d(axes).tolist()
        for axis, n in zip(axes, lengths or [-1] * len(axes), strict=True):
            x = over_one(x, type, None if n == -1 else n, axis, norm, orthogonalize=orthogonalize)
        return x

    return over_one, over_several


def install() -> None:
    module = scipy.fft
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        cover(module, name, _over_one(getattr(rp.fft, name)))
    for name in ("fft", "ifft", "rfft", "irfft"):
        cover(module, f"{name}2", _over_several(getattr(rp.fft, f"{name}n"), (-2, -1)))
        cover(module, f"{name}n", _over_several(getattr(rp.fft, f"{name}n"), None))
    for name in ("dct", "idct", "dst", "idst"):
        over_one, over_several = _trigonometric(name[-2], name[0] == "i")
        cover(module, name, over_one)
        cover(module, f"{name}n", over_several)
    for name in ("fftshift", "ifftshift"):
        cover(module, name, getattr(rp.fft, name), "x axes")
    for name in ("fftfreq", "rfftfreq", "next_fast_len"):
        entries.add("", getattr(module, name), None, roles="setting")
        listed(f"scipy.fft.{name}")
