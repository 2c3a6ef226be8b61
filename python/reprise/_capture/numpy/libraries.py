"""The entries for `numpy.fft` and `numpy.polynomial`."""

from __future__ import annotations

from typing import Any

from reprise import _core
from reprise._capture.numpy.entries import alike, functions

rp: Any = _core


def _polyval(x: Any, c: Any, tensor: bool = True) -> Any:
    x, c = rp.asarray(x), rp.atleast_1d(c) + 0.0
    if c.ndim == 1:
        return rp.polyval(c[::-1], x)
    c = c.reshape(c.shape + (1,) * x.ndim) if tensor else c
    total = c[-1] + x * 0
    for coefficient in c[-2::-1] if len(c) > 1 else ():
        total = coefficient + total * x
    return total


def install_polynomial(polynomial: Any) -> None:
    functions("polyval", _polyval, roles="operand operand setting", module=polynomial)


def install_fft(fft: Any) -> None:
    for names, parameters in (
        ("fft ifft rfft irfft hfft ihfft", "a n axis norm"),
        ("fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn", "a s axes norm"),
    ):
        for name in names.split():
            functions(name, getattr(rp.fft, name), parameters, module=fft)
    alike("fftshift ifftshift", "x axes", module=fft, source=rp.fft)
    functions("fftfreq rfftfreq", None, roles="setting", traits="constant", module=fft)
