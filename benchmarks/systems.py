"""One adapter per system under test. Each imports its library only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

Function = Callable[..., Any]


def python_loop(body: Function, state: Any, xs: Any) -> Any:
    for t in range(xs.shape[0]):
        state = body(state, xs[t])
    return state


def identity(x: Any) -> Any:
    return x


def no_gradients(f: Function) -> Function:
    raise NotImplementedError("this system has no gradients")


def no_convolutions(x: Any, kernel: Any, stride: int) -> Any:
    raise NotImplementedError("this system has no convolutions")


@dataclass(frozen=True)
class System:
    xp: Any
    array: Function
    max: Function
    value_and_grad: Function
    jit: Function
    loop: Function = python_loop
    independent_range: Function = range  # for a loop whose trips may run on any core
    wait: Function = identity  # blocks until an asynchronous result is computed
    convolve: Function = no_convolutions  # channels last, padded by one


def reprise() -> System:
    import reprise as rp
    from reprise import _layers

    def convolve(x: Any, kernel: Any, stride: int) -> Any:
        return _layers.convolve(x, kernel, None, stride, 1, 1, 1)  # What `nn.Conv` calls.

    return System(rp, rp.asarray, rp.max, rp.value_and_grad, rp.jit, convolve=convolve)


def reprise_eager() -> System:
    return replace(reprise(), jit=identity)


def reprise_numpy() -> System:
    """Plain NumPy code and arrays under `rp.jit`."""
    import numpy as np

    import reprise as rp

    return System(np, np.asarray, np.max, rp.value_and_grad, rp.jit)


def reprise_gradient() -> System:
    """The same code's squared first result, with its gradient by the first argument."""
    import reprise as rp

    def jit(f: Function) -> Function:
        def loss(*args: Any) -> Any:
            result = f(*args)
            return ((result[0] if isinstance(result, tuple) else result) ** 2).sum()

        return rp.jit(rp.value_and_grad(loss))

    return replace(reprise_numpy(), jit=jit)


def jax() -> System:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # its fastest setting for short calls

    def wait(result: Any) -> None:
        first = result[0] if isinstance(result, tuple) else result
        (next(iter(first.values())) if isinstance(first, dict) else first).block_until_ready()

    def convolve(x: Any, kernel: Any, stride: int) -> Any:
        axes = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), ((1, 1), (1, 1)), dimension_numbers=axes)

    return System(jnp, jnp.asarray, jnp.max, jax.value_and_grad, jax.jit, wait=wait, convolve=convolve)


def jax_scan() -> System:
    """JAX with the loops rewritten by hand as `lax.scan`, as an expert would."""
    from jax import lax

    return replace(jax(), loop=lambda body, state, xs: lax.scan(lambda c, x: (body(c, x), None), state, xs)[0])


def torch_compile() -> System:
    import torch

    def value_and_grad(f: Function) -> Function:
        both = torch.func.grad_and_value(f)
        return lambda *args: both(*args)[::-1]

    return replace(torch_eager(), value_and_grad=value_and_grad, jit=lambda f: torch.compile(f, fullgraph=True))


def torch_eager() -> System:
    import torch

    def value_and_grad(f: Function) -> Function:
        def both(params: Any, *rest: Any) -> Any:
            if not isinstance(params, dict):
                value = f(leaf := params.detach().requires_grad_(), *rest)
                return value.detach(), torch.autograd.grad(value, leaf)[0]
            leaves = {k: p.detach().requires_grad_() for k, p in params.items()}
            value = f(leaves, *rest)
            return value.detach(), dict(zip(leaves, torch.autograd.grad(value, list(leaves.values())), strict=True))

        return both

    def convolve(x: Any, kernel: Any, stride: int) -> Any:
        return torch.conv2d(x.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), None, stride, 1).permute(0, 2, 3, 1)

    return System(torch, torch.from_numpy, torch.amax, value_and_grad, identity, convolve=convolve)


def autograd() -> System:
    """NumPy itself, with HIPS autograd where a gradient is needed."""
    import autograd
    import autograd.numpy as anp
    import numpy as np

    return System(anp, np.asarray, anp.max, autograd.value_and_grad, identity)


def numpy() -> System:
    import numpy as np

    return System(np, np.asarray, np.max, no_gradients, identity)


def numba() -> System:
    import numba

    def jit(f: Function) -> Function:
        return numba.njit(f, parallel=any(cell.cell_contents is numba.prange for cell in f.__closure__ or ()))

    return replace(numpy(), jit=jit, independent_range=numba.prange)


_OURS = (reprise, reprise_eager, reprise_numpy, reprise_gradient)
_PEERS = (jax, jax_scan, torch_compile, torch_eager, autograd, numpy, numba)
SYSTEMS = {s.__name__: s for s in _OURS + _PEERS}
