"""Invocation contexts: each thread's stack of them, and the pure calls that run in one.

A replay checks again each attribute that it read from a module or from a class that can change. So the classes here are
sealed, and helpers on the path of a call are functions and not methods of `Module`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from reprise import _layers, random, tree
from reprise._core import Tensor, capture
from reprise.nn import _outputs
from reprise.nn._outputs import OutputCollection, OutputConflictError

if TYPE_CHECKING:
    from reprise.nn._module import Module

_OVERRIDABLE = ("module", "state", "is_training", "prng_key", "output_collection")


@capture.seal
class _Stack(threading.local):
    """Only the top is here. Whoever enters a context remembers the one below."""

    top: InvocationContext | None = None


_stack = _Stack()
_stack.top = None  # As every call leaves it, so that the first recording holds for the second call.


def current_context() -> InvocationContext | None:
    """Return the innermost context of this thread, or None."""
    return _stack.top


def required_context(user: str) -> InvocationContext:
    context = _stack.top
    if context is None:
        raise ValueError(
            f"{user} needs an invocation context, and there is none. Call the module through rp.nn.functional or "
            "rp.nn.infer, or mark a method that needs no state with @rp.nn.nowrap"
        )
    return context


def context_of(module: Module, attribute: str) -> InvocationContext:
    context = _stack.top or required_context(f"{module.path()}.{attribute}")
    if context.module is not module:
        raise ValueError(
            f"{module.path()}.{attribute} was used in the context of {context.module.path()}. "
            "Use it inside one of the module's own methods"
        )
    return context


def run_in(context: InvocationContext, function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
    below = _stack.top
    _stack.top = context
    try:
        return function(*args, **kwargs)
    finally:
        _stack.top = below


def route_between(ancestor: Module, descendant: Module) -> list[Module] | None:
    """The modules below `ancestor` on the way to `descendant`, which is the last. None if it is not below."""
    route = []
    module: Module | None = descendant
    while module is not ancestor:
        if module is None:
            return None
        route.append(module)
        module = module._parent
    return route[::-1]


def _root_of(module: Module) -> Module:
    return module if module._parent is None else _root_of(module._parent)


def substate(state: Any, route: list[Module]) -> Any:
    """The part of a state that belongs to the last module of a route. One without parameters need not have any."""
    for module in route:
        if state is None:
            break
        state = state.get(module._name, {})
    return state


@capture.seal
class _Repeats:
    """How often each child has been called after its first time. As a tree it has no leaves, and is copied."""

    def __init__(self, counts: Any = ()) -> None:
        self.counts: dict[str, int] = dict(counts)


tree.register_node(_Repeats, lambda node: ((), tuple(node.counts.items())), lambda counts, _: _Repeats(counts))


@capture.seal
class InvocationContext(tree.Node):
    """All that one call of a module reads and writes, besides its arguments and its result."""

    name: str = tree.field(static=True)
    parent: InvocationContext | None = tree.field(repr=False)
    module: Module = tree.field(static=True, repr=False)
    state: Any
    is_training: bool = tree.field(static=True)
    prng_key: Tensor | None
    output_collection: OutputCollection
    _repeats: _Repeats = tree.field(default_factory=_Repeats, repr=False, compare=False)

    def add_summary(self, name: str, value: Any) -> None:
        """Record a value for logging, in place of any earlier one of that name."""
        self._require_no_child(name)
        self.output_collection.summaries[name] = value

    def add_state_update(self, name: str, value: Any) -> None:
        """Ask the caller to replace a part of the state. The state of this call does not change."""
        self._require_no_child(name)
        self.output_collection.state_updates[name] = value

    def add_module_output(self, name: str, value: Any) -> None:
        """Record a value for the modules above. Each name can be used once."""
        self._require_no_child(name)
        if name in self.output_collection.module_outputs:
            raise OutputConflictError(f"{self.module.path()} already has a module output called {name!r}")
        self.output_collection.module_outputs[name] = value

    def functional(
        self, method: Callable[..., Any], require_parent: bool = False, copy_args_tree: bool = True
    ) -> Callable[..., tuple[Any, OutputCollection]]:
        """Return a pure callable that runs `method` in a copy of this context and gives `(result, outputs)`.

        It is a tree node whose only child is this context. With `require_parent`, this context's parent must be the
        current one at each call. With `copy_args_tree`, `method` gets copies of the arguments' containers.
        """
        return _PureCall(self, method, _Parent(self.parent) if require_parent else None, copy_args_tree)

    def _require_no_child(self, name: str) -> None:
        if name in self.module._children or _outputs.has_child(self.output_collection, name):
            raise OutputConflictError(f"{self.module.path()} cannot call an output {name!r}: a child has that name")

    def _key_for(self, name: str) -> Tensor | None:
        return None if self.prng_key is None else _layers.derive_key(self.prng_key, name)

    def _shares(self) -> list[tuple[str, Module, Any]]:
        """The name, module and state of all that this context and those above it share, the nearest first."""
        found = []
        context: InvocationContext | None = self
        while context is not None:
            for name, route in context.module._shared_routes.items():
                found.append((name, route[-1] if route else context.module, substate(context.state, route)))
            context = context.parent
        return found

    def _share_of(self, module: Module) -> tuple[str, Module, Any]:
        for share in self._shares():
            if share[1] is module:
                return share
        if _root_of(module) is _root_of(self.module):
            remedy = "An ancestor of both can offer it with self.share(module, name)"
        elif module._parent is None:
            remedy = "It has no parent: assign it, or the list that holds it, to an attribute"
        else:
            remedy = "It belongs to another model: build a second one for this, or use copy.deepcopy on that model"
        raise ValueError(
            f"{self.module.path()} cannot call {module.path()}, which is neither its descendant nor shared with it. "
            + remedy
        )


def run_below(
    context: InvocationContext, module: Module, function: Callable[..., Any], args: Sequence[Any], kwargs: Any
) -> Any:
    """Run a method of `module` from `context`, in one child context for each level between them.

    A later call of a child differs from the one before only by a count, so that a loop of them links.
    """
    if context.module is module:
        return run_in(context, function, args, kwargs)
    route = route_between(context.module, module)
    if route is None:
        name, child, state = context._share_of(module)
    else:
        name, child, state = route[0]._name, route[0], substate(context.state, route[:1])
    mode, key, collection = context.is_training, context.prng_key, context.output_collection
    if not _outputs.has_child(collection, name):
        outputs = _outputs.add_child(collection, name)
        first = InvocationContext(name, context, child, state, mode, context._key_for(name), outputs)
        return run_below(first, module, function, args, kwargs)
    counts = context._repeats.counts
    count = counts[name] = counts.get(name, 0) + 1
    if key is not None:  # Not from the first call's key, which the child may fold numbers into itself.
        key = random.fold_in(_layers.derive_key(key, name + "#"), count)
    outputs = OutputCollection({}, {}, {})
    result = run_below(
        InvocationContext(name, context, child, state, mode, key, outputs), module, function, args, kwargs
    )
    _outputs.add_repeat(collection, name, count, outputs)
    return result


def updated_value(module: Module, name: str) -> Any:
    """A value of the module's state, as the state updates of its earlier calls will leave it."""
    context = own = context_of(module, "state")
    path = [name]
    while context.parent is not None:
        path.insert(0, context.name)
        is_repeat = context.name in context.parent._repeats.counts
        context = context.parent
        found = _outputs.latest_update(context.output_collection.state_updates, path) if is_repeat else None
        if found is not None:
            return found
    return own.state[name]


@capture.seal
class child_context:
    """Enters a context below the current one, as `with child_context(name, **overrides) as context:`.

    By default its `module` is the child of that name, its `state` is that module's, `is_training` stays, `prng_key` is
    derived from the current key and `name`, and its `output_collection` is nested under `name`.
    """

    def __init__(self, name: str, **overrides: Any) -> None:
        if "parent" in overrides:
            raise ValueError("child_context: parent cannot be overridden. It is always the current context")
        for field in overrides:
            if field not in _OVERRIDABLE:
                raise TypeError(f"child_context: cannot override {field!r}, only {', '.join(_OVERRIDABLE)}")
        self._name = name
        self._overrides = overrides

    def __enter__(self) -> InvocationContext:
        self._parent = parent = required_context("child_context")
        name, fields = self._name, dict(self._overrides)
        if "module" not in fields:
            if name not in parent.module._children:
                raise ValueError(f"child_context: {parent.module.path()} has no child {name!r}. Pass module=...")
            fields["module"] = parent.module._children[name]
        if "state" not in fields:
            route = route_between(parent.module, fields["module"])
            fields["state"] = parent._share_of(fields["module"])[2] if route is None else substate(parent.state, route)
        if "prng_key" not in fields:
            fields["prng_key"] = parent._key_for(name)
        if "output_collection" not in fields:
            fields["output_collection"] = _outputs.add_child(parent.output_collection, name)
        fields.setdefault("is_training", parent.is_training)
        _stack.top = context = InvocationContext(name=name, parent=parent, **fields)
        return context

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _stack.top = self._parent


@capture.seal
class _Call(NamedTuple):
    context: InvocationContext
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@capture.seal
class _Parent:
    """One very context, as static data. A transform makes copies of the contexts that are nodes of its arguments."""

    def __init__(self, context: InvocationContext | None) -> None:
        self.context = context

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Parent) and other.context is self.context

    def __hash__(self) -> int:
        return 0


@capture.seal
class _PureCall(tree.Node):
    context: InvocationContext
    method: Callable[..., Any] = tree.field(static=True)
    required_parent: _Parent | None = tree.field(static=True)
    copy_args_tree: bool = tree.field(static=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Any, OutputCollection]:
        original = self.context
        leaves, structure = tree.flatten(_Call(original, args, kwargs))  # This is the check for cycles too.
        if self.required_parent is not None and self.required_parent.context is not _stack.top:
            current = "none" if _stack.top is None else f"that of {_stack.top.module.path()}"
            raise ValueError(
                f"the parent of the context {original.name!r} is not the current context, which is {current}. "
                "rp.nn.functional cannot nest: inside a module, use child_context or context.functional"
            )
        copy = tree.unflatten(structure, leaves)
        if self.copy_args_tree:
            args, kwargs = copy.args, copy.kwargs
        state, outputs, repeats = copy.context.state, copy.context.output_collection, copy.context._repeats
        mode, key = original.is_training, original.prng_key
        context = InvocationContext(original.name, original.parent, original.module, state, mode, key, outputs, repeats)
        return run_in(context, self.method, args, kwargs), outputs


def functional(
    module: Module,
    prng_key: Tensor | None,
    state: Any,
    inputs: Sequence[Any] | Mapping[str, Any],
    *,
    method: str = "forward",
    is_training: bool,
    drop_output_collections: Sequence[str] = ("module_outputs",),
    copy_args_tree: bool = True,
) -> tuple[Any, OutputCollection]:
    """Call a module's method as a pure function of its key, state and inputs. Return `(result, outputs)`.

    `inputs` are keywords if they are a dict, and otherwise positional. Dropped collections come back as `{}`.
    """
    for name in drop_output_collections:
        if name not in OutputCollection._fields:
            raise ValueError(f"functional: cannot drop {name!r}, only {', '.join(OutputCollection._fields)}")
    context = InvocationContext("root", None, module, state, is_training, prng_key, OutputCollection({}, {}, {}))
    call = context.functional(getattr(module, method), True, copy_args_tree)
    if isinstance(inputs, (tuple, list)):
        result, outputs = call(*inputs)
    elif isinstance(inputs, (dict, Mapping)):
        result, outputs = call(**inputs)
    else:
        raise TypeError(
            f"functional: inputs must be a tuple, list or dict of arguments, not a {type(inputs).__name__}. "
            "Pass a single argument as (x,)"
        )
    kept: list[Any] = [
        {} if name in drop_output_collections else getattr(outputs, name) for name in OutputCollection._fields
    ]
    return result, OutputCollection(*kept)


def infer(module: Any, state: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Return `module(*args, **kwargs)` for this state, in evaluation mode and with no key.

    `module` may also be one of a module's methods. Its outputs are dropped.
    """
    owner = getattr(module, "__self__", module)
    if not hasattr(owner, "_shared_routes"):
        raise TypeError(f"infer: expected a module or one of its methods, not a {type(module).__name__}")
    if state is not None and not isinstance(state, (dict, Mapping)):
        raise TypeError(f"infer: the state from init comes before the inputs, and got a {type(state).__name__}")
    context = InvocationContext("root", None, owner, state, False, None, OutputCollection({}, {}, {}))
    return run_in(context, module, args, kwargs)
