"""The entries for `numpy.linalg`, `numpy.fft` and `scipy.special`."""

from __future__ import annotations

from typing import Any

import numpy as np

from reprise import _core
from reprise._capture.numpy.elementwise import add_ufunc
from reprise._capture.numpy.entries import add, alike, functions

rp: Any = _core


def install_linalg() -> None:
    if not hasattr(rp, "linalg"):
        return
    for names, parameters, roles in (
        ("inv det slogdet svdvals", "a", "o"), ("solve", "a b", "o"), ("cholesky", "a * upper", "o."),
        ("eigh eigvalsh", "a UPLO", "o."), ("svd", "a full_matrices compute_uv", "o."), ("qr", "a mode", "o."),
        ("lstsq", "a b rcond", "oo."), ("pinv", "a rcond", "o."), ("matrix_power", "a n", "o."),
        ("matrix_rank", "A", "o"), ("cond", "x p", "o."), ("multi_dot", "arrays", "o"),
        ("matmul outer cross vecdot", "x1 x2", "o"), ("trace", "x * offset", "o."),
        ("matrix_norm", "x * keepdims ord", "o."), ("vector_norm", "x * axis keepdims ord", "o."),
    ):  # fmt: skip
        alike(names, parameters, roles, module=np.linalg, source=rp.linalg)
    alike("norm", "x ord axis keepdims", traits="elastic", module=np.linalg, source=rp.linalg)
    functions("diagonal matrix_transpose", None, module=np.linalg)


def install_fft(fft: Any) -> None:
    alike("fft ifft rfft irfft hfft ihfft", "a n axis norm", module=fft, source=rp.fft)
    alike("fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn", "a s axes norm", module=fft, source=rp.fft)
    alike("fftshift ifftshift", "x axes", module=fft, source=rp.fft)
    functions("fftfreq rfftfreq", None, roles=".", traits="constant", module=fft)


def _logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return rp.logsumexp(a, axis, keepdims=keepdims)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return x - rp.logsumexp(x, axis, keepdims=True)


def install_special(special: Any) -> None:
    names = "erf erfc erfinv gamma gammaln digamma expit logit log_expit ndtr ndtri xlogy xlog1py betaln expm1 log1p"
    for name in names.split():
        function = getattr(special, name)
        if isinstance(function, np.ufunc):
            add_ufunc(f"scipy.special.{name}", function, getattr(rp, name))
        else:  # SciPy wraps them if it is asked to support the Array API.
            add(f"scipy.special.{name}", function, getattr(rp, name), "x y", "o")
    functions("logsumexp", _logsumexp, module=special)
    functions("log_softmax", _log_softmax, module=special)
    functions("softmax", lambda x, axis=None: rp.exp(_log_softmax(x, axis)), module=special)
    alike("polygamma", "n x", ".o", module=special)
