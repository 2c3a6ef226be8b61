#include "capture/frames/native_call.h"

#include <algorithm>
#include <array>

#include "bridge/port.h"
#include "capture/frames/rule_table.h"
#include "capture/frames/stand_ins.h"
#include "capture/frames/trampoline.h"
#include "capture/helpers.h"
#include "capture/values.h"
#include "core/small_array.h"

namespace rp::capture {
namespace {

bool is_quiet(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  return type == &PyLong_Type || type == &PyFloat_Type || type == &PyBool_Type || type == &PyUnicode_Type ||
         type == &PyList_Type || type == &PyTuple_Type || type == &PyDict_Type || type == &PyRange_Type ||
         type == &PySet_Type || type == &PySlice_Type || type == &PyComplex_Type || object == Py_None ||
         type == types().deque || type == &PyODict_Type || bridge::is_tensor(object);
}

// Reading or writing it calls no property and no hook.
bool is_plain_attribute(PyObject* object, PyObject* name) {
  PyTypeObject* type = Py_TYPE(object);
  if (type->tp_getattro != PyObject_GenericGetAttr || type->tp_setattro != PyObject_GenericSetAttr ||
      !PyUnicode_CheckExact(name)) {
    return false;
  }
  PyObject* found = _PyType_Lookup(type, name);
  return found == nullptr || PyFunction_Check(found) || Py_IS_TYPE(found, &PyMemberDescr_Type) ||
         Py_IS_TYPE(found, &PyMethodDescr_Type) || Py_TYPE(found)->tp_descr_get == nullptr;
}

// `callable` is what an instruction applies, or a bound method.
bool is_quiet_call(PyObject* callable, std::span<PyObject* const> arguments) {
  static PyObject* const get_attribute = helper("getattr");
  static PyObject* const set_attribute = helper("setattr");
  static PyObject* const set_item = helper("setitem");
  static PyObject* const append = helper("list_append");
  static PyObject* const is_same = helper("is_");
  if (callable == get_attribute || callable == set_attribute) return is_plain_attribute(arguments[0], arguments[1]);
  if (callable == append || callable == is_same) return true;
  if (!PyCFunction_Check(callable)) return false;
  if (as<PyCFunctionObject>(callable)->m_ml == as<PyMethodDescrObject>(append)->d_method) return true;
  return std::ranges::all_of(callable == set_item ? arguments.first(2) : arguments, is_quiet);
}

// Stand-in frames cost more than most operations, so they are left out where nothing can look for them.
bool needs_frames(const Call& call) {
  if (bridge::nature_of(call.callable) == bridge::Nature::Operation) return false;
  return call.callable.get() == object_of(&PyType_Type) || !is_fixed(call.callable) ||
         find_rule(call.callable) == nullptr ||
         !std::all_of(call.arguments.begin(), call.arguments.end(), [](const Value& v) { return is_quiet(v.object); });
}

Ref call_as_it_is(const Stack& stack, const Call& call) {
  SmallArray<PyObject*, 8> arguments(call.arguments.size());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) arguments[i] = call.arguments[i].object;
  const auto job = [&] { return vectorcall(call.callable, arguments.data(), call.positional(), call.keywords); };
  return needs_frames(call) ? under_frames(stack.frames, stack.slots, job) : checked(job());
}

}  // namespace

Ref call_in_place(Stack& stack, PyObject* callable, int count) {
  static PyObject* const truth = helper("truth");
  static PyObject* const unpack = helper("unpack");
  std::array<PyObject*, 3> room{};
  if (count > std::ssize(room)) return {};
  const std::span<PyObject*> arguments = std::span(room).first(count);
  for (int i = 0; i < count; ++i) arguments[i] = stack.top(count - i).object;
  if (callable == truth && PyBool_Check(room[0])) return Ref::borrow(room[0]);
  if (callable == unpack && PyTuple_CheckExact(room[0]) && Py_SIZE(room[0]) == PyLong_AsSsize_t(room[1]))
    return Ref::borrow(room[0]);
  return is_quiet_call(callable, arguments) ? checked(vectorcall(callable, room.data(), count, nullptr)) : Ref();
}

bool is_method_of_plain_data(PyObject* callable) {
  if (callable == nullptr || !PyCFunction_Check(callable)) return false;
  PyObject* self = as<PyCFunctionObject>(callable)->m_self;
  return self != nullptr && !bridge::is_tensor(self) && is_quiet(self);
}

Ref call_natively(const Stack& stack, const Call& call) {
  const bool may_look_at_class = call.callable.get() == object_of(&PyType_Type) ||
                                 Py_IS_TYPE(call.callable.get(), &PyWrapperDescr_Type) ||
                                 Py_IS_TYPE(call.callable.get(), &PyMethodDescr_Type);
  if (!may_look_at_class || call.positional() == 0 || !is_stand_in(call.arguments[0].object))
    return call_as_it_is(stack, call);
  Call disguised = call;
  disguise_stand_in(stack, disguised);
  return call_as_it_is(stack, disguised);
}

Ref call_spread_natively(const Stack& stack, const Call& call) {
  static PyObject* const collect = helper("starred_arguments");
  PyObject* starred = call.arguments[0].object;
  PyObject* named = call.arguments[1].object;
  return under_frames(stack.frames, stack.slots, [&]() -> PyObject* {
    const Ref positional =
        PyTuple_CheckExact(starred)
            ? Ref::borrow(starred)
            : Ref::steal(PyObject_CallFunctionObjArgs(collect, call.callable.get(), starred, nullptr));
    return positional ? PyObject_Call(call.callable, positional, named != Py_None ? named : nullptr) : nullptr;
  });
}

Ref next_natively(const Stack& stack, PyObject* iterator) {
  PyObject* done = done_marker();
  if (PyIter_Check(iterator) == 0) {
    PyErr_Format(PyExc_TypeError, "'%.200s' object is not an iterator", Py_TYPE(iterator)->tp_name);
    throw PythonError{};
  }
  const auto job = [&] {
    PyObject* item = or_stop([&] { return PyIter_Next(iterator); });
    return item != nullptr || PyErr_Occurred() != nullptr ? item : Py_NewRef(done);
  };
  const bool is_foreign = PyGen_Check(iterator) || is_generator(iterator) || !is_immutable(Py_TYPE(iterator));
  return is_foreign ? under_frames(stack.frames, stack.slots, job) : checked(job());
}

}  // namespace rp::capture
