// Sorts Python objects by how a recording may hold them.
#pragma once

#include "capture/cpython.h"

namespace rp::capture {

// Types that the C API does not name.
struct KnownTypes {
  PyTypeObject* deque;
  PyTypeObject* default_dict;
  PyTypeObject* partial;
  PyTypeObject* simple_namespace;
  PyTypeObject* thread_local_data;
  PyTypeObject* tuple_getter;
  PyTypeObject* method_wrapper;
  PyTypeObject* ndarray;
  PyTypeObject* numpy_number;
  PyTypeObject* numpy_floating;
  PyTypeObject* numpy_integer;
  PyTypeObject* numpy_bool;
};
const KnownTypes& types();

inline bool is_immutable(PyTypeObject* type) { return PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) != 0; }

// The nearest base that is written in C, and so decides the layout.
PyTypeObject* native_base(PyTypeObject* type);

// An immutable value whose identity means nothing: a number, string or range. Guarded by type and bits.
bool is_atom(PyObject* object);
bool same_atom(PyObject* a, PyObject* b);
// An equal atom that is no other object, or null if there can be none.
Ref unshared_copy(PyObject* atom);

// An object that cannot change and that keeps nothing of the user's alive: None, a bool, a code object, a built-in
// type or function, a dtype. Guarded by identity.
bool is_fixed(PyObject* object);

// A function, class, module or fixed object. Reprise's own code is taken never to rebind a global that holds one.
bool is_definition(PyObject* object);
// One of Reprise's dicts in which the entry for a built-in type never changes.
bool is_registry(PyObject* object);

// The globals of a module, or of code that `exec` has run.
bool is_module_namespace(PyObject* object);

// What a `lazy import` leaves in a module until the name is first used.
bool is_lazy_import(PyObject* object);

bool is_dict_view(PyObject* object);
// A list, tuple, dict, set or deque, or an instance of a subclass.
bool is_container(PyObject* object);
// A container or dict view that C code can walk and copy without calling any Python.
bool is_tame(PyObject* object);

}  // namespace rp::capture
