"""Optimisers that keep a running mean around another: of its gradients, or of its parameters."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from reprise import _core, tree
from reprise.optim._optimizer import Optimizer, require_optimizers
from reprise.optim._rules import require_fraction, require_state
from reprise.optim._schedules import require_positive


def _init_accumulate(optimizer: Optimizer, params: Any) -> dict[str, Any]:
    total = tree.map(_core.zeros_like, params)
    return {"count": _core.zeros((), _core.int64), "total": total, "inner": optimizer.init(params)}


def _add_gradient(total: Any, gradient: Any) -> Any:
    if not _core.is_float(total):  # A leaf that `masked` leaves out.
        return total
    gradient = _core.asarray(gradient, total.dtype)
    if gradient.shape != total.shape:
        raise ValueError(f"accumulate: a parameter has shape {total.shape}, but its gradient has {gradient.shape}")
    return total + gradient


def _update_accumulate(
    optimizer: Optimizer, steps: int, grads: Any, state: dict[str, Any], params: Any = None
) -> tuple[Any, dict[str, Any]]:
    require_state("accumulate", state, "total", "inner")
    count = state["count"] + 1
    is_due = count % steps == 0  # It selects, and does not branch, so that a step stays one region.
    total = tree.map(_add_gradient, state["total"], grads)
    updates, inner = optimizer.update(tree.map(lambda sum_: sum_ / steps, total), state["inner"], params)
    return tree.map(lambda update: _core.where(is_due, update, _core.zeros_like(update)), updates), {
        "count": count,
        "total": tree.map(lambda sum_: _core.where(is_due, _core.zeros_like(sum_), sum_), total),
        "inner": tree.map(lambda new, old: _core.where(is_due, new, old), inner, state["inner"]),
    }


def accumulate(optimizer: Optimizer, steps: int) -> Optimizer:
    """Give `optimizer` the mean gradient of each `steps` steps. In between, the parameters and its state stay."""
    require_optimizers("accumulate", optimizer)
    require_positive("accumulate", "steps", operator.index(steps))
    return Optimizer(partial(_init_accumulate, optimizer), partial(_update_accumulate, optimizer, steps))


def _init_averaged(optimizer: Optimizer, params: Any) -> dict[str, Any]:
    average = tree.map(_core.array, params)
    return {"count": _core.zeros((), _core.int64), "average": average, "inner": optimizer.init(params)}


def _update_averaged(
    optimizer: Optimizer, decay: float | None, grads: Any, state: dict[str, Any], params: Any
) -> tuple[Any, dict[str, Any]]:
    require_state("averaged", state, "average", "inner")
    updates, inner = optimizer.update(grads, state["inner"], params)
    count = state["count"] + 1
    share = 1 / count if decay is None else (1 - decay) / (1 - decay**count)

    def moved(average: Any, parameter: Any, update: Any) -> Any:
        if not _core.is_float(average):
            return _core.array(parameter)
        return (average + share.astype(average.dtype) * (parameter + update - average)).astype(average.dtype)

    return updates, {"count": count, "average": tree.map(moved, state["average"], params, updates), "inner": inner}


def averaged(optimizer: Optimizer, decay: float | None = 0.999) -> Optimizer:
    """Take the steps of `optimizer`, and keep a mean of the parameters after each in `state["average"]`.

    Each step weighs `decay` times as much as the next, and the initial values weigh nothing. With None, all steps weigh
    the same. In a `chain` it goes last.
    """
    require_optimizers("averaged", optimizer)
    require_fraction("averaged", "decay", decay)
    return Optimizer(partial(_init_averaged, optimizer), partial(_update_averaged, optimizer, decay))
