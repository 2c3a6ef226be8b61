// A Python type whose instances each hold one C++ value.
#pragma once

#include <Python.h>

#include <new>
#include <span>
#include <utility>

#include "bridge/call.h"
#include "core/fail.h"

namespace rp::bridge {

template <class Value>
class Box {
 public:
  using Constructor = Ref (*)(std::span<PyObject* const> arguments);

  static inline PyTypeObject* type = nullptr;

  // Python cannot construct the type.
  static void define(PyObject* module, const char* name, const char* doc) {
    type = define_type(module, name, sizeof(Object), {doc_slot(doc), slot(Py_tp_dealloc, deallocate)});
  }

  // Python constructs it from exactly `count` positional arguments.
  template <std::size_t count, Constructor construct>
  static void define(PyObject* module, const char* name, const char* doc) {
    type = define_type(module, name, sizeof(Object),
                       {doc_slot(doc), slot(Py_tp_dealloc, deallocate), slot(Py_tp_new, create<count, construct>)});
  }

  template <class... Parts>
  static Ref make(Parts&&... parts) {
    Object* object = PyObject_New(Object, type);
    if (object == nullptr) throw PythonError{};
    try {
      new (object->storage) Value(std::forward<Parts>(parts)...);
    } catch (...) {
      free_instance(&object->base);
      throw;
    }
    return Ref::steal(&object->base);
  }

  static Value& of(PyObject* object) {
    if (Py_TYPE(object) != type) fail<TypeError>("expected ", type->tp_name, ", not ", type_name(object));
    return *std::launder(reinterpret_cast<Value*>(reinterpret_cast<Object*>(object)->storage));
  }

 private:
  struct Object {
    PyObject base;
    alignas(Value) std::byte storage[sizeof(Value)];
  };

  template <std::size_t count, Constructor construct>
  static PyObject* create(PyTypeObject* /*type*/, PyObject* arguments, PyObject* keywords) {
    return guarded([&] {
      if (PyTuple_GET_SIZE(arguments) != count || (keywords != nullptr && PyDict_GET_SIZE(keywords) != 0)) {
        fail<TypeError>(type->tp_name, " takes ", count, " positional arguments");
      }
      return construct({PySequence_Fast_ITEMS(arguments), count});
    });
  }

  static void deallocate(PyObject* self) {
    of(self).~Value();
    free_instance(self);
  }
};

}  // namespace rp::bridge
