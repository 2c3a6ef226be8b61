"""How each known C callable is recorded. A call of any other is a break.

A rule names a treatment in `src/capture/model`, the roles of the arguments (`Rule::Role`, in lower case), and perhaps
a body to interpret when the treatment does not apply.
"""

from __future__ import annotations

import abc
import bisect
import builtins
import cmath
import collections
import contextlib
import contextvars
import copy
import functools
import heapq
import math
import operator
import sys
import threading
import types
import typing
import weakref
from _abc import _abc_instancecheck  # type: ignore[import-not-found]
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from reprise import _function, _layers
from reprise._capture import (
    backward_rules,
    containers,
    copying,
    cursors,
    functions,
    iterators,
    objects,
    operators,
    statements,
    support,
)
from reprise._capture.numpy import ADAPTERS, bodies, flat, lengths
from reprise._core import Tensor, float64
from reprise._core import capture as _native
from reprise._libraries import recurrent_layers
from reprise.tree._plain import TWINS, _Level
from reprise.tree._structure import Structure

_COMPARISONS = " ".join(f"__{name}__" for name in operators.COMPARISONS)
_ARITHMETIC = " ".join(f"__{side}{name}__" for name in (*operators.SYMBOLS, "divmod") for side in ("", "r"))
_IN_PLACE = " ".join(f"__i{name}__" for name in operators.SYMBOLS)
_UNARY = "__neg__ __pos__ __abs__ __invert__"


def rule(
    function: Any,
    treatment: str = "",
    roles: str = "",
    body: Any = None,
    *,
    keywords: str = "",
    subclasses: str = "tame",
    method: str = "",
    arity: int = 0,
) -> None:
    """`roles` names one for each position, and the last repeats. `frames/rule_table.h` describes the rest."""
    _native.install_rule(function, treatment, roles, body, keywords, subclasses, method, arity)


def _rules(owner: Any, names: str, treatment: str = "", roles: str = "", body: Any = None, **more: Any) -> None:
    """One rule for each of these names that a class or module itself defines on this version."""
    for name in names.split():
        if name in vars(owner):
            rule(vars(owner)[name], treatment, roles, body, **more)


def _install_intrinsics() -> None:
    for name in ("call_static", "call_opaque", "call_unknown", "call_outside", "call_failing", "look_up", "bind"):
        rule(getattr(_native, name), name)
    _rules(_native, "is_subtype is_sequence has_flag type_name", "read_unless_fixed", "reachable")
    rule(support.read, "read", "reachable")
    rule(support.settle, "read", "data_or_array")
    rule(support.postpone, "postpone")
    rule(support.draft_of, "draft_of")
    rule(_native.deque_state, "deque_state")
    rule(_native.view_source, "view_source")
    rule(_native.resume, "resume", arity=3)
    rule(_native.Compiled.__call__, "call_jitted", body=objects.call_wrapped)
    rule(_native.follow, body=functions.call)
    rule(_native.is_following, "direct")
    rule(_native.to_tensor, "to_tensor")
    rule(_native.to_numpy, "to_numpy")
    rule(lengths.regrouped, "regroup")
    rule(_native.refuse_kept_examples, "refuse_kept_examples")
    rule(_function.may_link, "begin_function")
    rule(_function.offer_backward, body=backward_rules.offer_backward)
    rule(backward_rules.holds_function, "holds_function")
    rule(backward_rules.end_function, "end_function")
    _rules(backward_rules, "names_in is_pure is_library", "direct", "passed")
    generator = _native.generator
    rule(generator.__iter__, "first_argument")
    rule(generator.__next__, "resume", arity=1)
    rule(generator.send, "resume", arity=2)
    rule(generator.throw, body=statements.generator_throw)
    rule(generator.close, body=statements.generator_close)
    rule(statements.unpack, "unpack", body=_copy_of(statements.unpack))
    for native, twin in TWINS.items():
        rule(native, body=twin)
    for cls in (Structure, _Level):
        _native.seal(cls)


def _copy_of(function: Any) -> Any:
    """The same function as an object without a rule, to be the body of its own."""
    return types.FunctionType(function.__code__, function.__globals__)


def _install_operators() -> None:
    for name, symbol in operators.SYMBOLS.items():
        rule(getattr(operator, f"__{name}__"), "operator", body=operators.binary(name, symbol))
        rule(getattr(operator, f"__i{name}__"), "in_place_operator", body=operators.binary(name, symbol, in_place=True))
    for name in operators.COMPARISONS:
        rule(getattr(operator, name), "operator", body=operators.comparison(name))
    rule(divmod, "operator", body=operators.binary("divmod", "divmod()"))
    rule(pow, "pure", "atom", operators.power, keywords="atom")
    for name in ("neg", "pos", "abs", "invert", "inv"):
        function = getattr(operator, name)
        method = "__invert__" if name == "inv" else f"__{name}__"
        rule(function, "special_method", method=method, body=support.failing(function))
    rule(abs, "special_method", method="__abs__", body=support.failing(abs))
    rule(operator.is_, "is")
    rule(operator.is_not, "is_not")
    for function in (operator.truth, bool):
        rule(function, "truth", body=operators.truth)
    rule(operator.not_, body=operators.not_)
    for name, body in operators.SPELLED_OUT.items():
        if hasattr(operator, name):
            rule(getattr(operator, name), body=body)
    rule(operator.call, body=functions.call)
    rule(operator.contains, "native_special_method", method="__contains__", body=operators.contains)
    rule(operator.getitem, "special_method", method="__getitem__", body=operators.getitem)
    for function, name in ((operator.setitem, "__setitem__"), (operator.delitem, "__delitem__")):
        rule(function, "native_special_method", method=name, body=operators.assigning(function, name))
    for cls in (object, types.NoneType):
        _rules(cls, "__lt__ __le__ __gt__ __ge__", body=support.not_implemented)
        _rules(cls, "__eq__", body=operators.object_equal)
        _rules(cls, "__ne__", body=operators.object_not_equal)


def _install_functions() -> None:
    function: Any
    rule(len, "native_special_method", method="__len__", body=functions.converting(len, "__len__", int))
    for function, name, wanted in (
        (int, "__int__", int),
        (float, "__float__", float),
        (operator.index, "__index__", int),
    ):
        rule(function, "pure", "data_or_array data", functions.converting(function, name, wanted), keywords="data")
    for function, name in ((str, "__str__"), (repr, "__repr__"), (format, "__format__")):
        rule(function, "pure", "data", functions.converting(function, name, str), keywords="data")
    _rules(builtins, "ascii bin bytes chr complex hex oct ord", "pure", "data", keywords="data")
    rule(hash, "pure", "data_or_class", functions.hash_)
    rule(round, "pure", "data", functions.round_, keywords="data")
    rule(range, "pure", "data_or_array", functions.range_)
    rule(slice, "direct", "passed")
    rule(sum, "summarise", body=functions.sum_)
    rule(functions.sum_numbers, "pure", "data")
    rule(min, "extreme", "atom", functions.extreme(min, operator.lt))
    rule(max, "extreme", "atom", functions.extreme(max, operator.gt))
    rule(any, body=functions.any_)
    rule(all, body=functions.all_)
    _rules(contextlib, "_lookup_special", body=functions.lookup_special)
    rule(functools.cmp_to_key, body=functions.cmp_to_key)
    if sys.version_info < (3, 12):
        rule(functools.cached_property.__get__, body=functions.cached_property_get)
    # What `singledispatch` remembers.
    rule(abc.get_cache_token, "read")
    rule(weakref.WeakKeyDictionary.__getitem__, "read", "reachable")
    _rules(weakref.WeakKeyDictionary, "__setitem__ clear", "outside_state")
    rule(functools.reduce, body=functions.reduce)
    rule(copy.copy, body=copying.shallow_copy)
    rule(copy.deepcopy, body=copying.deep_copy)
    rule(sys.exception, "handled_exception")
    rule(sys.exc_info, body=functions.exc_info)
    for module in (math, cmath):
        names = " ".join(name for name in dir(module) if callable(vars(module)[name]) and name[0] != "_")
        _rules(module, names, "pure", "data_or_array", keywords="data_or_array")
    for name in ("floor", "ceil", "trunc"):
        _rules(math, name, "pure", "data_or_array", functions.rounding(getattr(math, name), f"__{name}__"))
    rule(math.dist, body=functions.distance)
    rule(math.fsum, body=functions.fsum)
    rule(functions.sum_exactly, "pure", "data")
    rule(math.prod, body=functions.product)
    for side in ("left", "right"):
        _rules(bisect, f"bisect_{side}", f"bisect_{side}", "data")
        _rules(bisect, f"insort_{side}", f"insort_{side}", "reordered data")
    for name, function in vars(heapq).items():
        if isinstance(function, types.BuiltinFunctionType) and "heap" in name:
            has_treatment = name in ("heapify", "heappop", "heappush", "heapreplace")
            rule(function, name if has_treatment else "direct", "reordered data")
    rule(heapq.heappushpop, body=containers.heap_push_pop)


def _install_atoms() -> None:
    for cls in (int, bool, float, complex, str, bytes, range, slice):
        methods = [name for name, value in vars(cls).items() if isinstance(value, types.MethodDescriptorType)]
        public = " ".join(name for name in methods if name[0] != "_")
        _rules(cls, public, "pure", "data_or_subclass data", keywords="data")
        conversions = "__bool__ __int__ __float__ __index__ __len__ __hash__ __repr__ __str__"
        _rules(cls, f"{_UNARY} {conversions}", "pure", "data_or_subclass")
        _rules(cls, "__format__ __round__ __floor__ __ceil__ __trunc__", "pure", "data")
        body = None if cls is slice else support.not_implemented
        _rules(cls, f"{_ARITHMETIC} {_COMPARISONS}", "pure", "data_or_subclass", body)
        _rules(cls, "real imag numerator denominator", "getter")
    for cls in (str, bytes, range):
        _rules(cls, "__add__ __mul__ __rmul__ __mod__ __contains__", "pure", "data_or_subclass data")
        _rules(cls, "__getitem__", "pure", "data_or_subclass data", containers.with_index(cls.__getitem__))
    rule(str.__mod__, "pure", "data_or_subclass data", functions.interpolate)
    rule(str.join, "pure", "data_or_subclass data", containers.from_items(str.join, 1))
    for function in (str.maketrans, float.fromhex, int.from_bytes, bytes.fromhex):
        rule(function, "pure", "data", keywords="data")
    _rules(types.NoneType, "__bool__ __repr__ __hash__", "pure", "data")


def _install_iteration() -> None:
    cls: Any
    rule(iter, "native_special_method", method="__iter__", body=cursors.iter_, arity=1)
    rule(next, body=cursors.next_)
    rule(reversed, body=cursors.reversed_)
    rule(enumerate, body=cursors.enumerate_)
    rule(zip, body=cursors.zip_)
    rule(map, body=cursors.map_)
    rule(filter, body=cursors.filter_)
    rule(cursors.simple_keys_of, "simple_keys", "read passed", cursors.no_keys, subclasses="any")
    rule(cursors.surely_has_keys, "surely_has_keys")
    for function, body in iterators.BODIES.items():
        rule(function, body=body)
    for cls in (list, tuple, str, bytes):
        _rules(cls, "__iter__", body=cursors.forwards(cls))
        _rules(cls, "__reversed__", body=cursors.backwards(cls))
    rule(range.__iter__, body=cursors.range_forwards)
    rule(range.__reversed__, body=cursors.range_backwards)
    rule(deque.__iter__, body=cursors.along_deque(1))
    rule(deque.__reversed__, body=cursors.along_deque(-1))
    for cls in (dict, OrderedDict, set, frozenset):
        _rules(cls, "__iter__", body=cursors.snapshot(cls))
        _rules(cls, "__reversed__", body=cursors.snapshot(cls, reverse=True))
    for cls in (dict, OrderedDict):
        _rules(cls, "keys values items", "direct", "passed")
        for part, view in enumerate(type(view) for view in (cls().keys(), cls().values(), cls().items())):
            _rules(view, "__iter__", body=cursors.snapshot(cls, part, of_view=True))
            _rules(view, "__reversed__", body=cursors.snapshot(cls, part, reverse=True, of_view=True))
            _rules(view, "__len__", body=containers.view_length)
            _rules(view, "__contains__", body=containers.view_contains(part))
            _rules(view, f"{_ARITHMETIC} {_COMPARISONS} isdisjoint", "pure", "data")


def _install_sequences() -> None:
    rule(list, "direct", "iterated", containers.new_list)
    rule(tuple, "direct", "iterated", containers.from_items(tuple, 0))
    rule(tuple.__new__, "allocate", "passed iterated", containers.from_items(tuple.__new__, 1))
    for cls in (list, tuple, deque):
        _rules(cls, "__len__", "length")
        _rules(cls, "__add__", "direct", "read iterated", containers.concatenation(cls))
        _rules(cls, "__mul__ __rmul__", "direct", "read atom")
        _rules(cls, "copy __copy__", "direct", "read")
        _rules(cls, "clear", "clear_items", "updated")
        _rules(cls, "reverse", "direct", "updated")
        _rules(cls, "__imul__", "direct", "updated atom")
        _rules(cls, "__repr__ __hash__", "pure", "data")
        for name, body in containers.searches(cls).items():
            _rules(cls, name, {"remove": "", "count": "pure"}.get(name, "search_items"), "data", body)
        for name in operators.COMPARISONS:
            _rules(cls, f"__{name}__", "pure", "data", containers.sequence_comparison(cls, name))
        treatment, roles = ("deque_item", "read atom") if cls is deque else ("sequence_item", "")
        _rules(cls, "__getitem__", treatment, roles, containers.with_index(cls.__getitem__))
    for cls in (list, deque):
        rule(cls.extend, "direct", "written iterated", containers.one_by_one(cls.append))
        rule(cls.__iadd__, body=containers.extending(cls))
        treatment = "change_anywhere" if cls is list else "direct"  # A deque may be full.
        rule(cls.insert, treatment, "updated atom passed", containers.with_index(cls.insert))
        rule(cls.__delitem__, "change_item", "updated data", containers.with_index(cls.__delitem__))
    rule(list.__init__, "direct", "built iterated", containers.from_items(list.__init__, 1))
    rule(list.__setitem__, "list_store", body=containers.with_index(list.__setitem__))
    rule(containers.find_item, "find_item", body=_copy_of(containers.find_item))
    rule(list.append, "list_append")
    rule(list.pop, "take_last", "updated atom", containers.with_index(list.pop))
    rule(list.sort, body=containers.list_sort)
    rule(sorted, body=containers.sorted_)
    rule(containers.order_of, "pure", "data", containers.order_by_comparing)
    rule(containers.sort_as_far_as_known, "direct", "data")
    rule(deque.__init__, "direct", "built iterated data", containers.deque_init, keywords="data")
    rule(deque.__setitem__, "change_item", "updated atom passed", containers.with_index(deque.__setitem__))
    rule(deque.rotate, "change_anywhere", "updated atom", containers.with_index(deque.rotate))
    rule(deque.extendleft, "direct", "updated iterated", containers.one_by_one(deque.appendleft))
    _rules(deque, "append appendleft", "direct", "written passed")
    rule(deque.pop, "take_last", "updated")
    rule(deque.popleft, "take_first", "updated")
    _rules(deque, "maxlen", "getter")


def _install_mappings() -> None:
    rule(dict, "direct", "copied", containers.new_dict, keywords="passed")
    rule(dict.fromkeys, body=containers.dict_from_keys)
    rule(dict.__len__, "length")
    rule(dict.__getitem__, "dict_item", body=containers.dict_missing)
    rule(dict.__setitem__, "dict_store")
    rule(dict.__delitem__, "dict_delete")
    rule(dict.__contains__, "contains_key")
    rule(dict.get, "dict_get")
    rule(dict.pop, body=containers.dict_pop)
    rule(dict.setdefault, body=containers.dict_setdefault)
    rule(dict.__eq__, "pure", "data", containers.dict_equal)
    rule(dict.__ne__, "pure", "data", containers.dict_not_equal)
    rule(containers.raise_key_error, "direct", "key")
    _rules(
        dict, "update __init__", "direct", "updated copied", containers.updating(dict.__setitem__), keywords="passed"
    )
    for cls in (dict, OrderedDict, defaultdict):
        _rules(cls, "__lt__ __le__ __gt__ __ge__", body=support.not_implemented)
        _rules(cls, "clear popitem", "direct", "updated data", keywords="data")
        _rules(cls, "copy", "direct", "read", subclasses="none")
        _rules(cls, "__ior__", "direct", "updated copied")
        for name in ("__or__", "__ror__"):
            body = containers.unless_foreign(getattr(cls, name), dict)
            _rules(cls, name, "direct", "read copied", body, subclasses="none")
    rule(dict.copy, "direct", "read")
    rule(dict.clear, "clear_items", "updated")
    _rules(OrderedDict, "update __init__", body=containers.updating(operator.setitem))
    _rules(OrderedDict, "__setitem__ __delitem__", "direct", "updated key passed", subclasses="any")
    _rules(OrderedDict, "pop setdefault", "direct", "updated key passed")
    _rules(OrderedDict, "move_to_end", "direct", "updated key data", keywords="data", subclasses="any")
    rule(OrderedDict.fromkeys, body=containers.ordered_dict_from_keys)
    _rules(OrderedDict, "__eq__ __ne__", "pure", "data")
    rule(types.MappingProxyType, "read", "reachable")
    for name, body in containers.THROUGH_PROXY.items():
        _rules(types.MappingProxyType, name, body=body)
    rule(defaultdict.__init__, body=containers.default_dict_init)
    rule(defaultdict.__missing__, body=containers.default_missing)
    _rules(collections, "_count_elements", body=containers.count_elements)


def _install_sets() -> None:
    for cls in (set, frozenset):
        rule(cls, "direct", "hashed", containers.from_items(cls, 0))
        rule(cls.__len__, "length")
        rule(cls.__contains__, "contains_key")
        _rules(cls, "copy", "direct", "read", subclasses="none")
        for name in ("union", "difference", "symmetric_difference"):
            _rules(cls, name, "direct", "read hashed", containers.from_items(getattr(cls, name), 1), subclasses="none")
        # These may stop early.
        _rules(cls, "intersection issubset issuperset isdisjoint", "direct", "read hashed", subclasses="none")
        for name in vars(cls).keys() & {*_ARITHMETIC.split(), *_COMPARISONS.split(), *_IN_PLACE.split()}:
            roles, subclasses = ("updated hashed", "tame") if name in _IN_PLACE.split() else ("read hashed", "none")
            body = containers.unless_foreign(getattr(cls, name), set, frozenset)
            _rules(cls, name, "direct", roles, body, subclasses=subclasses)
    rule(set.update, "direct", "updated hashed", containers.set_update)
    rule(set.__init__, "direct", "updated hashed", containers.from_items(set.__init__, 1))
    _rules(set, "intersection_update difference_update symmetric_difference_update", "direct", "updated hashed")
    rule(set.add, "change_member", "written key")
    rule(set.discard, "change_member", "updated key")
    rule(set.remove, "remove_member", "updated key")
    rule(set.clear, "clear_items", "updated")
    rule(set.pop, "direct", "built")  # Which item it takes depends on more than the items.


def _install_objects() -> None:
    cls: Any
    rule(type, "exact_type")
    rule(type.__call__, "construct", body=objects.construct)
    for cls in (object, list, dict, set, OrderedDict, defaultdict, deque, types.SimpleNamespace):
        _rules(cls, "__new__", "allocate", "passed", keywords="passed")
    rule(object.__init__, "direct", "passed", keywords="passed")
    rule(types.SimpleNamespace.__init__, "direct", "built copied", keywords="passed")
    rule(object.__str__, body=functions.object_str)
    rule(object.__format__, body=functions.object_format)
    rule(types.MethodType, "direct", "passed")
    rule(super, "direct", "passed")
    rule(getattr, "get_attribute", body=objects.getattr_or_default)
    rule(hasattr, body=objects.hasattr_)
    rule(setattr, "change_attribute", method="__setattr__")
    rule(delattr, "change_attribute", method="__delattr__")
    rule(vars, body=objects.vars_)
    rule(callable, body=objects.callable_)
    for cls, treatment in (
        (types.MethodType, "method_get"), (types.ModuleType, "module_get"), (type, "class_get"), (super, "super_get"),
        (threading.local, "thread_local_get"), (object, "generic_get"),
    ):  # fmt: skip
        _rules(cls, "__getattribute__", treatment)
    for cls in (threading.local, object):
        _rules(cls, "__setattr__", "generic_set", arity=3)
        _rules(cls, "__delattr__", "generic_set", arity=2)
    _rules(type, "__setattr__ __delattr__", "outside_state")
    _rules(type, "__repr__", "read", "reachable")
    for cls in (
        types.FunctionType, property, classmethod, staticmethod, types.MemberDescriptorType, types.GetSetDescriptorType,
        types.MethodDescriptorType, types.WrapperDescriptorType,
    ):  # fmt: skip
        _rules(cls, "__get__", "bind_natively")
        _rules(cls, "__set__", "store", arity=3)
        _rules(cls, "__delete__", "store", arity=2)
    _rules(staticmethod, "__call__", body=objects.call_wrapped_function)
    annotations = (
        "__annotate__" if sys.version_info >= (3, 14) else "__annotations__"
    )  # Later, reading those runs code.
    _rules(
        types.FunctionType,
        f"__name__ __qualname__ __code__ __defaults__ __kwdefaults__ __type_params__ __doc__ __module__ {annotations}",
        "getter",
    )
    _rules(type, "__name__ __qualname__ __module__ __doc__ __mro__ __bases__ __dict__", "getter")
    for cls in (types.BuiltinFunctionType, types.MethodType, types.MethodDescriptorType, _native.generator, np.ufunc):
        _rules(cls, "__name__ __qualname__ __doc__", "getter")
    _rules(types.BuiltinFunctionType, "__eq__ __ne__", "read", "reachable")
    _rules(contextvars.ContextVar, "get", "read", "reachable")
    _rules(contextvars.ContextVar, "set reset", "outside_state")


def _install_classes() -> None:
    cls: Any
    rule(isinstance, "is_instance", body=objects.isinstance_)
    rule(issubclass, body=objects.issubclass_)
    _rules(type, "__instancecheck__", body=objects.type_instancecheck)
    _rules(type, "__subclasscheck__", body=objects.type_subclasscheck)
    if "__instancecheck__" in vars(type(np.dtype)):
        _rules(type(np.dtype), "__instancecheck__", body=objects.dtype_instancecheck)
    rule(_abc_instancecheck, body=objects.abc_instancecheck)
    rule(objects.abc_subclasscheck, "read", "reachable")
    for cls in (types.UnionType, types.GenericAlias):
        rule(cls.__getattribute__, "read", "reachable")
    rule(operators.subscript_class, "read", "reachable")  # Annotations are evaluated where a function is defined.
    for cls in (type, types.UnionType, types.GenericAlias, *(v for v in vars(typing).values() if type(v) is type)):
        if cls.__module__ in ("builtins", "types", "typing") and cls is not str:
            _rules(cls, "__or__ __ror__" + " __getitem__" * (cls.__module__ == "typing"), "read", "reachable")


def _install_callables() -> None:
    rule(functools.partial, body=objects.partial)
    rule(objects.new_partial, "direct", "passed", keywords="passed")
    rule(functools.partial.__call__, body=objects.call_partial)
    for cls, body in (
        (operator.itemgetter, objects.call_itemgetter),
        (operator.attrgetter, objects.call_attrgetter),
        (operator.methodcaller, objects.call_methodcaller),
    ):
        rule(cls, "read", "reachable", keywords="reachable")
        _rules(cls, "__reduce__", "read", "reachable")
        _rules(cls, "__call__", body=body)


def _install_exceptions() -> None:
    for cls in vars(builtins).values():
        if isinstance(cls, type) and issubclass(cls, BaseException):
            role, keywords = ("data", "") if issubclass(cls, (OSError, SyntaxError)) else ("passed", "passed")
            _rules(cls, "__new__", "allocate", f"passed {role}", keywords=keywords)
            _rules(cls, "__init__", "direct", f"built {role}", keywords=keywords)
    _rules(BaseException, "args __traceback__ __context__ __cause__", "getter")
    _rules(types.TracebackType, "tb_lineno", "getter")
    rule(BaseException.with_traceback, "direct", "built passed")
    for cls in (BaseException, AttributeError, NameError, ImportError):
        _rules(cls, "__str__", body=functions.import_error_str if cls is ImportError else functions.exception_str)
    rule(KeyError.__str__, body=functions.key_error_str)
    rule(BaseException.__repr__, body=functions.exception_repr)


def _install_tensors() -> None:
    _rules(Tensor, f"{_ARITHMETIC} {_IN_PLACE} {_COMPARISONS}", "tensor_operator")
    _rules(Tensor, _UNARY, "operation")
    rule(Tensor.__len__, "tensor_length")
    _rules(Tensor, "__getitem__ __setitem__", "tensor_item")
    _rules(Tensor, "__bool__ __float__ __int__ __index__ __contains__", "read_value")
    rule(Tensor.__iter__, body=cursors.tensor_rows)
    rule(_layers.lstm, "recurrent_layer", body=recurrent_layers.lstm)
    rule(_layers.gru, "recurrent_layer", body=recurrent_layers.gru)


def _install_numpy() -> None:
    """What the NumPy table leaves: values that Python reads, and the arrays and scalars that tensors cannot hold."""
    for value in vars(np).values():
        if isinstance(value, np.ufunc):
            rule(value, "read", "atom")
    _rules(np, "dtype finfo iinfo", "read", "data", keywords="data")
    for cls in {np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]}:
        rule(cls, "pure", "atom")
        _rules(
            cls, f"{_UNARY} __bool__ __int__ __float__ __index__ __hash__ __round__ __repr__ __str__", "pure", "data"
        )
    _rules(np.generic, "item tolist __format__", "pure", "data")
    _rules(np.ndarray, "item tolist __bool__ __int__ __float__ __index__", "read_value")
    _rules(np.generic, "dtype ndim shape size", "getter")
    _rules(np.ndarray, "dtype ndim shape size", "getter")
    _rules(np.ndarray, "__len__", "read", "reachable")
    for cls in (float, np.float32, np.float64):
        rule(ratio := support.alias(cls.as_integer_ratio), "pure", "data_or_subclass")
        rule(cls.as_integer_ratio, body=bodies.integer_ratio(ratio))
    rule(np.ndarray.__iter__, body=cursors.tensor_rows)
    rule(vars(np.ndarray)["flat"], body=flat.flat)
    ADAPTERS[flat.FLAT] = flat.adapt
    rule(np.ndarray.__contains__, body=bodies.contains)
    rule(type(np.r_).__getitem__, body=bodies.index_trick)
    rule(type(np.mgrid).__getitem__, body=bodies.grid)
    for name in (
        "allclose", "array_equal", "ndindex", "apply_along_axis", "fromiter", "diag_indices_from", "triu_indices_from",
        "tril_indices_from", "ndenumerate",
    ):  # fmt: skip
        rule(getattr(np, name), body=getattr(bodies, name))
    rule(np.errstate, "outside_state")
    _rules(np.errstate, "__enter__ __exit__", "outside_state")
    _rules(np.dtype, "name char hasobject type", "getter")
    for cls in (np.dtype, type(float64)):
        _rules(cls, "__eq__ __ne__", "pure", "data")
    _rules(type(float64), "__getattribute__", body=objects.float64_attribute)


def install() -> None:
    _install_intrinsics()
    _install_operators()
    _install_functions()
    _install_atoms()
    _install_iteration()
    _install_sequences()
    _install_mappings()
    _install_sets()
    _install_objects()
    _install_classes()
    _install_callables()
    _install_exceptions()
    _install_tensors()
    _install_numpy()
