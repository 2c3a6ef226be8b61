"""The stubs of the native modules say what those hold."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

import reprise as rp

STUBS = sorted(Path(rp.__file__).parent.glob("*.pyi"))


def declared(body):
    for node in body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, node
            case ast.ImportFrom(names=names):
                yield from ((alias.asname, node) for alias in names if alias.asname == alias.name)
            case ast.Assign(targets=targets):
                yield from ((target.id, node) for target in targets)


def public(names):
    return {name for name in names if not name.startswith("_")}


def parameters(function):
    arguments = function.args
    listed = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [argument.arg for argument in listed if argument is not None]


def compare(body, holder, inherited=()):
    stub = dict(declared(body))
    held = {name for name, value in vars(holder).items() if not inspect.ismodule(value) or name in stub}
    assert public(stub) | set(inherited) == public(held), holder
    for name in public(stub):
        node, value = stub[name], getattr(holder, name)
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            assert parameters(node) == list(inspect.signature(value).parameters), value
        elif isinstance(node, ast.ClassDef):
            compare(node.body, value, ["close"] if "_Scope" in map(ast.unparse, node.bases) else [])
    if "__all__" in stub:
        assert sorted(ast.literal_eval(stub["__all__"].value)) == sorted(holder.__all__)


@pytest.mark.parametrize("path", STUBS, ids=lambda path: path.stem)
def test_a_stub_has_the_names_and_parameters_of_its_module(path):
    compare(ast.parse(path.read_text()).body, importlib.import_module(f"reprise.{path.stem}"))
