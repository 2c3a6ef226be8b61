"""What every optimiser is, and how several run in a row."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from reprise import _core, _training, tree
from reprise.tree._plain import describe_path
from reprise.tree._structure import leaf_keys, leaves_like


@_core.capture.seal
@dataclasses.dataclass(frozen=True)
class Optimizer:
    """Two pure functions: `init(params)` gives a state, and `update(grads, state, params)` gives `(updates, state)`.

    An update is what to add to a parameter. The built-in states are plain containers of tensors. An optimiser
    pickles if its functions do, so the built-in ones are partials and not closures.
    """

    init: Callable[[Any], Any]
    update: Callable[[Any, Any, Any], tuple[Any, Any]]

    def step(self, params: Any, grads: Any, state: Any) -> tuple[Any, Any]:
        """Return the new parameters and the new state. Nothing is changed in place."""
        leaves, structure = tree.flatten(params)
        updates, state = self.update(grads, state, params)
        changes = leaves_like(structure, updates, "step: the parameters and their updates")
        for position, leaf in enumerate(leaves):
            ours, theirs = _core.asarray(leaf).shape, _core.asarray(changes[position]).shape
            if ours != theirs:
                path = describe_path(leaf_keys(structure)[position])
                raise ValueError(f"step: the parameter at {path} has shape {ours}, but its update has {theirs}")
        return tree.unflatten(structure, _training.apply_updates(leaves, changes)), state


def require_optimizers(user: str, *optimizers: Any) -> None:
    for given in optimizers:
        if not (hasattr(given, "init") and hasattr(given, "update")):
            raise TypeError(f"{user}: expected an optimiser, such as adam(0.01), not a {type(given).__name__}")


def no_state(params: Any) -> tuple[()]:
    return ()


def _init_chain(optimizers: tuple[Optimizer, ...], params: Any) -> tuple[Any, ...]:
    return tuple([optimizer.init(params) for optimizer in optimizers])


def _update_chain(
    optimizers: tuple[Optimizer, ...], grads: Any, state: tuple[Any, ...], params: Any
) -> tuple[Any, tuple[Any, ...]]:
    states = []
    for optimizer, own in zip(optimizers, state, strict=True):
        grads, own = optimizer.update(grads, own, params)
        states.append(own)
    return grads, tuple(states)


def chain(*optimizers: Optimizer) -> Optimizer:
    """Return an optimiser in which each of these gets the updates of the one before as its gradients."""
    require_optimizers("chain", *optimizers)
    return Optimizer(partial(_init_chain, optimizers), partial(_update_chain, optimizers))
