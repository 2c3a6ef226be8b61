"""Masks, which choose the parameters that an optimiser acts on."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from reprise import _core, _training, tree
from reprise.optim._optimizer import Optimizer, no_state, require_optimizers
from reprise.tree._structure import leaves_like, spread_prefix

Mask = Any  # A tree of bools, each for a leaf or a whole subtree; or a function from the parameters to such a tree.


def path_mask(params: Any, *patterns: str, invert: bool = False) -> Any:
    """Return a tree of bools like `params`, true where the path fits a shell pattern such as "*/bias".

    `*` also crosses slashes. A pattern that fits no path is a ValueError. `invert` chooses the other leaves.
    """
    paths, structure = tree.flatten(tree.paths(params))
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"path_mask: each pattern must be a string, not a {type(pattern).__name__}")
        if not any([_training.matches_path(pattern, path) for path in paths]):
            raise ValueError(f"path_mask: {pattern!r} fits no path. The first paths are: {', '.join(paths[:8])}")
    fits = [any([_training.matches_path(pattern, path) for pattern in patterns]) for path in paths]
    return tree.unflatten(structure, [fit != bool(invert) for fit in fits])


def flags_of(mask: Mask, params: Any, structure: tree.Structure) -> list[bool]:
    """One bool for each leaf of `params`, which has this structure."""
    choices = mask(params) if callable(mask) else mask
    flags = spread_prefix(choices, structure, "the mask and the parameters")
    for flag in flags:
        if not isinstance(flag, (bool, np.bool_)):
            raise TypeError(f"a mask holds bools, not {flag!r}. Make one from patterns with optim.path_mask")
    return flags


def _update_frozen(grads: Any, state: Any, params: Any) -> tuple[Any, Any]:
    return tree.map(_core.zeros_like, params), state


def _divide(values: Any, structure: tree.Structure, flags: list[bool]) -> list[Any]:
    leaves = leaves_like(structure, values, "masked: the parameters and their gradients")
    sides = [[leaf if flags[at] == side else None for at, leaf in enumerate(leaves)] for side in (True, False)]
    return [tree.unflatten(structure, side) for side in sides]


def _init_masked(optimizer: Optimizer, others: Optimizer, mask: Mask, params: Any) -> tuple[Any, Any]:
    structure = tree.structure(params)
    chosen, rest = _divide(params, structure, flags_of(mask, params, structure))
    return optimizer.init(chosen), others.init(rest)


def _update_masked(
    optimizer: Optimizer, others: Optimizer, mask: Mask, grads: Any, state: tuple[Any, Any], params: Any
) -> tuple[Any, tuple[Any, Any]]:
    structure = tree.structure(params)
    flags = flags_of(mask, params, structure)
    gradients, parameters = _divide(grads, structure, flags), _divide(params, structure, flags)
    chosen, chosen_state = optimizer.update(gradients[0], state[0], parameters[0])
    rest, rest_state = others.update(gradients[1], state[1], parameters[1])
    sources = {True: iter(tree.leaves(chosen)), False: iter(tree.leaves(rest))}
    return tree.unflatten(structure, [next(sources[bool(flag)]) for flag in flags]), (chosen_state, rest_state)


def masked(optimizer: Optimizer, mask: Mask, otherwise: Optimizer | None = None) -> Optimizer:
    """Use `optimizer` for the parameters that `mask` chooses, and `otherwise` for the rest.

    By default the rest stay fixed. Each of the two optimisers sees None in place of the other's leaves.
    """
    others = Optimizer(no_state, _update_frozen) if otherwise is None else otherwise
    require_optimizers("masked", optimizer, others)
    return Optimizer(partial(_init_masked, optimizer, others, mask), partial(_update_masked, optimizer, others, mask))
