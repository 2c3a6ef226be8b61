#include "capture/record/escape.h"

#include <frameobject.h>
#include <structmember.h>

#include <algorithm>
#include <array>

#include "capture/contents.h"
#include "capture/frames/trampoline.h"
#include "capture/helpers.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

constexpr int max_immutable_depth = 2000;
constexpr Py_ssize_t max_items = 200'000;

PyObject* new_frame(PyObject* code, PyObject* globals, PyObject* line) {
  return frame_at(as<PyCodeObject>(code), globals, nullptr, static_cast<int>(PyLong_AsLong(line))).release();
}

PyObject* set_characters_written(PyObject* error, PyObject* count, PyObject* /*c*/) {
  as<PyOSErrorObject>(error)->written = PyLong_AsSsize_t(count);
  return nullptr;
}

PyObject* suppress_context(PyObject* exception, PyObject* /*b*/, PyObject* /*c*/) {
  as<PyBaseExceptionObject>(exception)->suppress_context = 1;
  return nullptr;
}

// A function of the same definition as a bound built-in method, with no `self` to keep alive.
Ref unbound_example(PyObject* method) {
  return checked(PyCMethod_New(as<PyCFunctionObject>(method)->m_ml, nullptr, nullptr, PyCFunction_GET_CLASS(method)));
}

const char* view_method(PyObject* view) {
  return PyDictKeys_Check(view) ? "keys" : PyDictValues_Check(view) ? "values" : "items";
}

bool is_plain_exception(PyTypeObject* base) {
  return PyType_FastSubclass(base, Py_TPFLAGS_BASE_EXC_SUBCLASS) != 0 &&
         PyType_IsSubtype(base, as<PyTypeObject>(PyExc_BaseExceptionGroup)) == 0 &&
         PyType_IsSubtype(base, as<PyTypeObject>(PyExc_UnicodeError)) == 0 &&
         PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE) == 0;
}

}  // namespace

bool can_rebuild(PyTypeObject* base) {
  const KnownTypes& known = types();
  const std::array bases{&PyBaseObject_Type, &PyTuple_Type,      &PyList_Type, &PyDict_Type,  &PySet_Type,
                         &PyODict_Type,      known.default_dict, known.deque,  known.partial, known.simple_namespace};
  return std::find(bases.begin(), bases.end(), base) != bases.end() || is_plain_exception(base);
}

Register Escape::emit(Action action, std::span<const Register> operands) {
  ledger_.set_operands(action, operands);
  if (!action.changes_a()) action.out = ledger_.allocate();
  region_.epilogue.push_back(action);
  return action.out;
}

Register Escape::apply(Builtin builtin, Register a, Register b, Register c) {
  return emit({.kind = Kind::Apply, .a = a, .b = b, .c = c, .builtin = builtin});
}

Register Escape::call(PyObject* callable, std::span<const Register> arguments) {
  return emit({.kind = Kind::Call, .a = ledger_.constant(callable)}, arguments);
}

Register Escape::refuse(PyObject* object) {
  met_scope_ = met_scope_ || bridge::is_scope(object);
  obstacle_ = std::string(is_container(object) ? "a very large " : "a ") + Py_TYPE(object)->tp_name;
  return null_register;
}

Register Escape::of(PyObject* object) {
  if (object == nullptr) return null_register;
  if (!obstacle_.empty() && is_atom(object)) return null_register;
  if (!tensors_.is_output(object)) {
    if (const Known* known = ledger_.find(object); known != nullptr && known->batched) return known->where;
    if (const Register where = ledger_.try_register(object); where != null_register) return where;
  }
  if (const auto found = made_.find(object); found != made_.end()) return found->second;
  if (depth_ == max_immutable_depth) return refuse(object);
  ++depth_;
  const Register where = make(object);
  --depth_;
  held_.push_back(Ref::borrow(object));
  return made_[object] = where;
}

Register Escape::of_slot(Value& slot) {
  const Register where = slot.source != Value::no_source ? slot.source : of(slot.object);
  slot = {Ref::borrow(ledger_.original_of(slot.object))};
  return where;
}

Register Escape::of_field(PyObject* object, std::ptrdiff_t offset) {
  PyObject*& field = field_at(object, offset);
  const Register where = of(field);
  if (field != nullptr) swap_in(field, ledger_.original_of(field));
  return where;
}

std::vector<Register> Escape::of_contents(PyObject* container) {
  const Ref contents = contents_of(container);
  if (Py_SIZE(contents.get()) > max_items) refuse(container);
  std::vector<Register> registers;
  for (PyObject* item : items_of(contents)) registers.push_back(of(item));
  restore_atoms(ledger_, container);
  return registers;
}

Register Escape::make_tuple(PyObject* tuple) {
  const std::vector<Register> items = of_contents(tuple);
  if (PyTuple_CheckExact(tuple) && std::all_of(items.begin(), items.end(), [](Register item) { return item < 0; })) {
    return ledger_.constant(tuple);
  }
  return emit({.kind = Kind::Tuple}, items);
}

Register Escape::make_set(PyObject* set) {
  const auto* source = as<PySetObject>(set);
  const Ref hashes = checked(PyList_New(0));
  Action action{.kind = Kind::Set, .a = ledger_.constant(hashes), .b = ledger_.constant(type_of(set))};
  action.number = static_cast<std::int32_t>(source->finger);
  std::vector<Register> keys;
  for (const setentry& entry : std::span(source->table, source->mask + 1)) {
    check(PyList_Append(hashes, integer(entry.hash)));
    if (entry.hash == -1) action.word = reinterpret_cast<std::intptr_t>(entry.key);
    keys.push_back(entry.hash == -1 ? null_register : of(entry.key));
  }
  return emit(action, keys);
}

// Copying a dict that has the keys already is quicker than growing one. An instance's goes on sharing its keys.
Register Escape::make_dict(PyObject* dict) {
  const Ref blank = checked(as<PyDictObject>(dict)->ma_values != nullptr ? PyDict_Copy(dict) : PyDict_New());
  PyObject* key = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, nullptr) != 0 && is_atom(key);) {
    check(PyDict_SetItem(blank, key, Py_None));
  }
  return apply(copy_dict, ledger_.constant(blank));
}

// Null if it is not one of the native types whose parts are fixed when it is made.
Register Escape::make_immutable(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (type == &PyTuple_Type) return make_tuple(object);
  if (type == &PySet_Type || type == &PyFrozenSet_Type) return make_set(object);
  if (type == &PyMethod_Type) {
    return apply(new_method, of_field(object, offsetof(PyMethodObject, im_func)),
                 of_field(object, offsetof(PyMethodObject, im_self)));
  }
  if (type == &PySlice_Type) {
    return apply(PySlice_New, of_field(object, offsetof(PySliceObject, start)),
                 of_field(object, offsetof(PySliceObject, stop)), of_field(object, offsetof(PySliceObject, step)));
  }
  if (PyCFunction_Check(object)) {
    return apply(bind_like, ledger_.constant(unbound_example(object)),
                 of_field(object, offsetof(PyCFunctionObject, m_self)));
  }
  if (type == types().method_wrapper) {
    return apply(fetch, of_field(object, offsets::wrapper_descriptor), of_field(object, offsets::wrapper_self));
  }
  if (is_dict_view(object)) {
    PyTypeObject* owner = type->tp_base == &PyBaseObject_Type ? &PyDict_Type : &PyODict_Type;
    return call(checked(PyObject_GetAttrString(object_of(owner), view_method(object))),
                std::array{of_field(object, offsets::view_source)});
  }
  if (type == &PySuper_Type) {
    return call(object_of(type), std::array{of(checked(PyObject_GetAttrString(object, "__thisclass__"))),
                                            of(checked(PyObject_GetAttrString(object, "__self__")))});
  }
  if (type == &PyFrame_Type) {
    const Ref code = Ref::steal(object_of(PyFrame_GetCode(as<PyFrameObject>(object))));
    const Ref globals = checked(PyFrame_GetGlobals(as<PyFrameObject>(object)));
    // A frame that has not run lacks the cells that CPython expects of such code.
    const bool is_stand_in = ledger_.find(globals) != nullptr && as<PyCodeObject>(code)->co_nfreevars == 0;
    const Ref line = integer(PyFrame_GetLineNumber(as<PyFrameObject>(object)));
    return is_stand_in ? apply(new_frame, of(code), of(globals), of(line)) : refuse(object);
  }
  if (type == &PyTraceBack_Type) {
    const auto* entry = as<PyTracebackObject>(object);
    return call(object_of(type), std::array{of(entry->tb_next != nullptr ? object_of(entry->tb_next) : Py_None),
                                            of(object_of(entry->tb_frame)), of(integer(entry->tb_lasti)),
                                            of(checked(PyObject_GetAttrString(object, "tb_lineno")))});
  }
  return null_register;
}

Register Escape::make_shell(PyObject* object, PyTypeObject* base) {
  const Register type = of(type_of(object));
  if (base == &PyBaseObject_Type) return apply(new_instance, type);
  Register arguments = ledger_.constant(checked(PyTuple_New(0)));
  if (base == &PyTuple_Type) {
    arguments = emit({.kind = Kind::Tuple}, std::array{make_tuple(object)});
  } else if (base == types().partial) {
    arguments = emit({.kind = Kind::Tuple}, std::array{of(checked(PyObject_GetAttrString(object, "func")))});
  } else if (PyExceptionInstance_Check(object) && PyErr_GivenExceptionMatches(object, PyExc_OSError) == 0) {
    base = as<PyTypeObject>(PyExc_BaseException);
  }
  return apply(new_derived, ledger_.constant(object_of(base)), type, arguments);
}

Register Escape::make(PyObject* object) {
  if (tensors_.is_output(object)) return tensors_.output(object, of(tensors_.base_of(object)));
  Register where = make_immutable(object);
  if (where != null_register) return where;
  if (PyList_CheckExact(object)) {
    where = emit({.kind = Kind::List});
  } else if (PyDict_CheckExact(object)) {
    where = make_dict(object);
  } else if (PyCell_Check(object)) {
    where = apply(new_cell, null_register);
  } else if (PyFunction_Check(object)) {
    where = apply(new_function, of(PyFunction_GET_CODE(object)), of(PyFunction_GET_GLOBALS(object)));
  } else if (is_generator(object)) {
    where = apply(blank_generator, ledger_.constant(as<Generator>(object)->owner));
  } else if (PyTypeObject* base = native_base(Py_TYPE(object)); can_rebuild(base)) {
    where = make_shell(object, base);
  } else {
    return refuse(object);
  }
  unfilled_.emplace_back(object, where);
  return where;
}

void Escape::fill_field(PyObject* object, Register where, std::ptrdiff_t offset) {
  if (field_at(object, offset) == nullptr) return;
  emit(
      {.kind = Kind::SetField, .a = where, .b = of_field(object, offset), .number = static_cast<std::int32_t>(offset)});
}

void Escape::fill_items(PyObject* object, Register where) {
  const auto call_method = [&](PyTypeObject* type, const char* name, std::initializer_list<Register> arguments) {
    call(checked(PyObject_GetAttrString(object_of(type), name)), arguments);
  };
  const std::vector<Register> items = of_contents(object);
  if (PyList_Check(object)) {
    emit({.kind = Kind::Append, .a = where}, items);
  } else if (PyODict_Check(object)) {
    for (std::size_t i = 0; i < items.size(); i += 2) {
      call_method(&PyODict_Type, "__setitem__", {where, items[i], items[i + 1]});
    }
  } else if (PyDict_Check(object)) {
    emit({.kind = Kind::Update, .a = where}, items);
  } else if (PySet_Check(object)) {
    call_method(&PySet_Type, "update", {where, emit({.kind = Kind::Tuple}, items)});
  } else {
    const Ref descriptor = checked(PyObject_GetAttrString(object_of(types().deque), "maxlen"));
    const Register limit = of(checked(fetch(descriptor, object, nullptr)));
    call_method(types().deque, "__init__", {where, emit({.kind = Kind::Tuple}, items), limit});
  }
}

void Escape::fill_members(PyObject* object, Register where) {
  for (PyTypeObject* type = Py_TYPE(object); type != nullptr; type = type->tp_base) {
    for (const PyMemberDef* member = type->tp_members; member != nullptr && member->name != nullptr; ++member) {
      const bool holds_object = member->type == T_OBJECT || member->type == T_OBJECT_EX;
      if (holds_object && member->offset != type->tp_dictoffset) fill_field(object, where, member->offset);
    }
  }
  if (!PyExceptionInstance_Check(object)) return;
  for (const std::size_t offset : {offsetof(PyBaseExceptionObject, args), offsetof(PyBaseExceptionObject, traceback),
                                   offsetof(PyBaseExceptionObject, context), offsetof(PyBaseExceptionObject, cause)}) {
    fill_field(object, where, static_cast<std::ptrdiff_t>(offset));
  }
  if (as<PyBaseExceptionObject>(object)->suppress_context != 0) apply(suppress_context, where);
  if (PyErr_GivenExceptionMatches(object, PyExc_OSError) != 0 && as<PyOSErrorObject>(object)->written != -1) {
    apply(set_characters_written, where, of(integer(as<PyOSErrorObject>(object)->written)));
  }
}

Action Escape::generator_state(Generator& generator, Register where) {
  std::vector<Register> slots;
  for (Value& slot : generator.slots) slots.push_back(of_slot(slot));
  Action action{
      .kind = Kind::SetGenerator, .a = where, .number = static_cast<int>(generator.state), .word = generator.pc};
  ledger_.set_operands(action, slots);
  return action;
}

void Escape::fill(PyObject* object, Register where) {
  if (PyCell_Check(object)) return fill_field(object, where, offsets::cell_contents);
  if (is_generator(object)) return region_.epilogue.push_back(generator_state(*as<Generator>(object), where));
  if (is_container(object) && !PyTuple_Check(object)) fill_items(object, where);
  if (PyFunction_Check(object)) {
    // `FunctionType` finds its builtins by its globals, unseen by the ledger, and so does `new_function`.
    const bool has_own_builtins = ledger_.find(as<PyFunctionObject>(object)->func_builtins) != nullptr;
    for (const std::ptrdiff_t offset : offsets::function_fields()) {
      if (has_own_builtins || offset != offsetof(PyFunctionObject, func_builtins)) fill_field(object, where, offset);
    }
  } else {
    fill_members(object, where);
  }
  if (Py_TYPE(object)->tp_dictoffset == 0) return;
  const Ref dict = checked(PyObject_GenericGetDict(object, nullptr));
  const bool is_shared = Py_REFCNT(dict.get()) > 2;
  if (PyDict_GET_SIZE(dict.get()) > 0 || is_shared) apply(set_dict, where, of(dict));
}

void Escape::fill_all() {
  while (!unfilled_.empty()) {
    const auto [object, where] = unfilled_.back();
    unfilled_.pop_back();
    fill(object, where);
  }
}

}  // namespace rp::capture
