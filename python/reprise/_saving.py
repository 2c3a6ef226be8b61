"""Checkpoints: trees in safetensors files. docs/formats.md specifies the format, which must stay readable."""

from __future__ import annotations

import json
import os
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from reprise import _core, _training, tree
from reprise._core import Tensor
from reprise.tree._nodes import keys_of, open_node
from reprise.tree._structure import Keys, Structure, leaf_keys

Path = str | os.PathLike[str]

_VERSIONS = ("1", "2")  # The second only for complex128, so that older releases read all other files.
_VERSION_KEY = "reprise.version"
_TREE_KEY = "reprise.tree"

_DTYPES = [value for value in vars(_core).values() if isinstance(value, np.dtype)]
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple}
_MAPPINGS: dict[str, type] = {"dict": dict, "ordered_dict": OrderedDict}
_STORED_LEAVES: dict[str, Callable[[Tensor], Any]] = {
    "tensor": lambda tensor: tensor,
    "ndarray": np.array,
    "numpy_scalar": lambda tensor: np.array(tensor)[()],
    "number": lambda tensor: tensor.item(),
}


def leaf_names(structure: Structure) -> dict[Keys, str]:
    """Each leaf's name in a file: its path, with a tilde added for as long as that is taken."""
    names, taken = {}, {"__metadata__"}
    for keys in leaf_keys(structure):
        name = _path_of(keys).encode("utf-8", "backslashreplace").decode()
        while name in taken:
            name += "~"
        names[keys] = name
        taken.add(name)
    return names


def _kind_of(leaf: Any) -> str | None:
    if isinstance(leaf, Tensor):
        return "tensor"
    if type(leaf) is np.ndarray or isinstance(leaf, np.generic):
        return None if leaf.dtype not in _DTYPES else "ndarray" if type(leaf) is np.ndarray else "numpy_scalar"
    if type(leaf) in (bool, float, complex) or (type(leaf) is int and -(2**63) <= leaf < 2**63):
        return "number"
    return "value" if type(leaf) in (int, str) else None


def _encode_key(key: Any) -> Any:
    if type(key) is tuple:
        return [_encode_key(part) for part in key]
    if isinstance(key, np.generic) and key.dtype.kind in "biuf":
        key = key.item()
    return key if type(key) in (str, int, bool, NoneType) or (type(key) is float and np.isfinite(key)) else str(key)


def _decode_key(key: Any) -> Any:
    return tuple([_decode_key(part) for part in key]) if type(key) is list else key


def _encode_keys(keys: Iterable[Any]) -> list[Any]:
    stored: dict[Any, Any] = {}
    for key in keys:
        loaded = _decode_key(_encode_key(key))
        if loaded in stored:
            raise ValueError(
                f"save: the keys {stored[loaded]!r} and {key!r} of one dict would both be stored as {loaded!r}. "
                "Rename one"
            )
        stored[loaded] = key
    return list(stored)


def encode(root: Any) -> tuple[list[list[Any]], dict[str, Tensor]]:
    """A record for each node, parents first, and the tensors that the records name."""
    names = leaf_names(tree.structure(root))
    records: list[list[Any]] = []
    tensors = {}
    waiting: list[tuple[Keys, Any]] = [((), root)]
    while waiting:
        keys, node = waiting.pop()
        opened = open_node(node)
        if opened is None:
            kind = _kind_of(node)
            if kind is None:
                found = f"{type(node).__name__} of {node.dtype}" if hasattr(node, "dtype") else type(node).__name__
                raise TypeError(
                    f"save: the leaf at {names[keys]!r} has the type {found}. A leaf must be a tensor, a NumPy array "
                    "of a tensor's dtype, a number or a string"
                )
            records.append([kind, names[keys], node] if kind == "value" else [kind, names[keys]])
            if kind != "value":
                tensors[names[keys]] = _core.asarray(node)
            continue
        outline, _, values = opened
        children = node if type(node) in (dict, defaultdict) else dict(zip(keys_of(outline), values, strict=True))
        if node is None:
            records.append(["none"])
        elif isinstance(outline[1], int):
            records.append(["tuple" if type(node) is tuple else "list", len(children)])
        else:
            records.append(["ordered_dict" if type(node) is OrderedDict else "dict", _encode_keys(children)])
        waiting.extend([((*keys, key), child) for key, child in reversed(children.items())])
    return records, tensors


def _decode(records: Any, tensors: Mapping[str, Any], make_leaf: Callable[[str, Any], Any]) -> Any:
    """The tree. The records are read backwards, so children are ready before their parent."""
    built: list[Any] = []
    leaves: dict[str, Any] = {}

    def take(count: int) -> list[Any]:
        if not 0 <= count <= len(built):
            raise ValueError(f"a node claims {count} children")
        return [built.pop() for _ in range(count)]

    for record in reversed(records):
        node: Any
        match record:
            case ["none"]:
                node = None
            case [str(kind), int(count)] if kind in _SEQUENCES:
                node = _SEQUENCES[kind](take(count))
            case [str(kind), list(keys)] if kind in _MAPPINGS:
                node = _MAPPINGS[kind](zip(map(_decode_key, keys), take(len(keys)), strict=True))
                if len(node) != len(keys):
                    raise ValueError("a dict repeats a key")
            case [str(kind), str(name)] if kind in _STORED_LEAVES and name in tensors and name not in leaves:
                node = leaves[name] = make_leaf(kind, tensors[name])
            case ["value", str(name), int() | str() as value] if name not in tensors and name not in leaves:
                node = leaves[name] = value
            case _:
                raise ValueError(f"it cannot use the record {str(record)[:100]}")
        built.append(node)
    if len(built) != 1:
        raise ValueError(f"it has {len(built)} roots")
    if unplaced := sorted(tensors.keys() - leaves.keys()):
        raise ValueError(f"it has no place for the tensor {unplaced[0]!r}")
    return built[0]


class Template:
    """The tree that some records describe, to be filled many times with tensors in the order of `names`."""

    def __init__(self, records: Any, names: Sequence[str]) -> None:
        def reader(kind: str, position: int) -> Callable[[Sequence[Tensor]], Any]:
            convert = _STORED_LEAVES[kind]
            return lambda tensors: convert(tensors[position])

        root = _decode(records, {name: position for position, name in enumerate(names)}, reader)
        self._leaves, self._structure = tree.flatten(root)

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        return tree.unflatten(self._structure, [leaf(tensors) if callable(leaf) else leaf for leaf in self._leaves])


def _read(path: Path) -> Any:
    tensors, metadata = _training.read_safetensors(path)
    version = metadata.get(_VERSION_KEY)
    if version is None:
        return tensors
    if version not in _VERSIONS:
        raise ValueError(
            f"cannot load {os.fspath(path)!r}: its format has version {version!r}, and this release of Reprise reads "
            f"up to version {_VERSIONS[-1]}. Upgrade Reprise"
        )
    try:
        return _decode(json.loads(metadata.get(_TREE_KEY, "[]")), tensors, lambda kind, x: _STORED_LEAVES[kind](x))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: its tree is malformed: {error}") from None


def _form(leaf: Any) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    if _kind_of(leaf) == "number":
        leaf = np.asarray(leaf)
    return (tuple(leaf.shape), np.dtype(leaf.dtype)) if hasattr(leaf, "shape") and hasattr(leaf, "dtype") else None


def _describe(leaf: Any) -> str:
    form = _form(leaf)
    return f"a {type(leaf).__name__}" if form is None else f"shape {form[0]}, {form[1]}"


def _converted(stored: Any, model: Any) -> Any:
    """`stored` as the same kind of leaf as `model`, or None if it does not fit."""
    if type(stored) is type(model) and type(model) in (int, str):
        return stored
    have, want = _form(stored), _form(model)
    if have is None or want is None or have[0] != want[0] or want[1] not in _DTYPES:
        return None
    kinds = {have[1].kind, want[1].kind}
    if kinds not in ({"f"}, {"c"}, {"b"}) and not (kinds <= {"i", "u"} and np.can_cast(have[1], want[1])):
        return None
    return _STORED_LEAVES[_kind_of(model) or "tensor"](_core.asarray(stored, want[1]))


def _path_of(keys: Keys) -> str:
    return "/".join([str(key) for key in keys])


def shared_paths(all_keys: list[Keys]) -> list[str]:
    """The paths that stand for several leaves, as "a/b" does in `{"a/b": 1, "a": {"b": 2}}`."""
    return [path for path, count in Counter(map(_path_of, all_keys)).items() if count > 1]


def _rebuilt(path: Path, root: Any, like: Any) -> Any:
    """A leaf is found by its path or, where several have that path, by its keys."""
    models, structure = tree.flatten(like)
    values, stored_structure = tree.flatten(root)
    ours = [_decode_key(_encode_key(keys)) for keys in leaf_keys(structure)]
    theirs = leaf_keys(stored_structure)
    shared = {*shared_paths(ours), *shared_paths(theirs)}

    def name_of(keys: Keys) -> str:
        name = _path_of(keys)
        return f"{name!r} with the keys {keys}" if name in shared else repr(name)

    stored = dict(zip(map(name_of, theirs), values, strict=True))
    leaves, problems = [], []
    for name, model in zip(map(name_of, ours), models, strict=True):
        if name not in stored:
            problems.append(f"missing from the file: {name}")
            continue
        value = stored.pop(name)
        leaves.append(_converted(value, model))
        if leaves[-1] is None:
            problems.append(f"misshapen: {name} has {_describe(value)}, but `like` has {_describe(model)}")
    problems += sorted([f"extra in the file: {name}" for name in stored])
    if problems:
        raise ValueError("\n  ".join([f"{os.fspath(path)!r} does not match `like`:", *problems]))
    return tree.unflatten(structure, leaves)


def save(path: Path, tree: Any) -> None:
    """Write a tree to a safetensors file, with each leaf under its path.

    Leaves may be tensors, NumPy arrays, numbers and strings. Whatever happens, the file at `path` is either the old one
    or the whole new one.
    """
    records, tensors = encode(tree)
    version = _VERSIONS[any(tensor.dtype == _core.complex128 for tensor in tensors.values())]
    metadata = {_VERSION_KEY: version, _TREE_KEY: json.dumps(records, separators=(",", ":"))}
    _training.write_safetensors(path, tensors, metadata)


def load(path: Path, like: Any = None) -> Any:
    """Read a tree from a safetensors file. No code from the file runs.

    Lists, tuples and dicts come back as they were, other nodes as dicts or lists, and another program's file as one
    flat dict. With `like`, the result has that tree's structure and dtypes, and a ValueError names every path that is
    missing, extra or misshapen. A leaf of `like` needs only a shape and a dtype.
    """
    root = _read(path)
    return root if like is None else _rebuilt(path, root, like)
