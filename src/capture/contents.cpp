#include "capture/contents.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "bridge/port.h"
#include "capture/helpers.h"
#include "capture/reason.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

constexpr int max_key_depth = 64;

bool hashes_like(PyTypeObject* type, PyTypeObject* base) {
  return type->tp_hash == base->tp_hash && type->tp_richcompare == base->tp_richcompare;
}

bool is_enum_member(PyTypeObject* type) {
  static PyObject* const hash_name = intern("__hash__");
  static PyObject* const equal_name = intern("__eq__");
  static PyObject* const enum_hash = helper("enum_hash");
  return _PyType_Lookup(type, hash_name) == enum_hash &&
         Py_IS_TYPE(_PyType_Lookup(type, equal_name), &PyWrapperDescr_Type);
}

bool is_simple_key_at(PyObject* key, int depth) {
  if (PyFloat_Check(key) && std::isnan(PyFloat_AS_DOUBLE(key))) return false;  // It is found only by its identity.
  if (is_atom(key) || is_fixed(key)) return true;
  if (is_compound_key(key)) {
    const Ref contents = contents_of(key);
    const std::span<PyObject*> items = items_of(contents);
    return depth < max_key_depth &&
           std::all_of(items.begin(), items.end(), [&](PyObject* item) { return is_simple_key_at(item, depth + 1); });
  }
  PyTypeObject* type = Py_TYPE(key);
  return hashes_like(type, &PyBaseObject_Type) || hashes_like(type, &PyLong_Type) ||
         hashes_like(type, &PyUnicode_Type) || is_enum_member(type);
}

// Only a dict's own table gives its entries without hashing a key again.
Ref entries_of(PyObject* dict) {
  Ref list = checked(PyList_New(0));
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
    check(PyList_Append(list, key));
    check(PyList_Append(list, value));
  }
  return list;
}

// An OrderedDict finds its order by hashing. No recording holds one with keys for which that runs the user's code.
Ref ordered_entries_of(PyObject* dict) {
  Ref entries = entries_of(dict);
  for (Py_ssize_t i = 0; i < Py_SIZE(entries.get()); i += 2) {
    if (!is_simple_key(items_of(entries)[i])) return entries;
  }
  Ref list = checked(PyList_New(0));
  const Ref keys = checked(PySequence_List(checked(PyODict_Type.tp_iter(dict))));
  for (PyObject* key : items_of(keys)) {
    PyObject* value = PyDict_GetItemWithError(dict, key);
    if (value == nullptr) return entries;
    check(PyList_Append(list, key));
    check(PyList_Append(list, value));
  }
  return list;
}

}  // namespace

Py_ssize_t size_of(PyObject* container) {
  if (PyDict_Check(container)) return PyDict_GET_SIZE(container);
  return PyAnySet_Check(container) ? PySet_GET_SIZE(container) : Py_SIZE(container);
}

Ref contents_of(PyObject* container) {
  if (PyDict_Check(container)) return PyODict_Check(container) ? ordered_entries_of(container) : entries_of(container);
  return checked(PySequence_List(checked(native_base(Py_TYPE(container))->tp_iter(container))));
}

namespace {

// The first of a sample of the object, and of all that it holds, that is no part of a record.
PyObject* odd_part_of(PyObject* object) {
  constexpr std::size_t most_objects = 64;
  constexpr std::size_t most_items = 4;
  struct Sample {
    std::vector<PyObject*> objects;
    std::size_t limit = 0;
  } sample{{object}};
  const auto take = [](PyObject* part, void* address) {
    auto& [objects, limit] = *static_cast<Sample*>(address);
    objects.push_back(part);
    return objects.size() >= limit ? 1 : 0;
  };
  for (std::size_t i = 0; i < std::min(sample.objects.size(), most_objects); ++i) {
    PyObject* next = sample.objects[i];
    if (is_atom(next) || is_fixed(next) || (i > 0 && PyType_Check(next))) continue;
    PyTypeObject* type = Py_TYPE(next);
    if (!PyType_IS_GC(type) || !(is_container(next) || native_base(type) == &PyBaseObject_Type)) return next;
    sample.limit = sample.objects.size() + (is_container(next) && size_of(next) > 16 ? most_items : most_objects);
    type->tp_traverse(next, take, &sample);
  }
  return nullptr;
}

}  // namespace

bool is_record(PyObject* object) { return odd_part_of(object) == nullptr; }

bool holds_arrays(PyObject* object) {
  PyObject* part = odd_part_of(object);
  return part != nullptr && (PyObject_TypeCheck(part, types().ndarray) || bridge::is_tensor(part));
}

bool is_simple_key(PyObject* key) { return is_simple_key_at(key, 0); }

bool is_compound_key(PyObject* key) {
  return (PyTuple_Check(key) && hashes_like(Py_TYPE(key), &PyTuple_Type)) || PyFrozenSet_CheckExact(key);
}

void require_simple_key(PyObject* key) {
  if (!is_simple_key(key))
    throw Interruption{Reason::UnknownOperand, std::string("a key of type ") + Py_TYPE(key)->tp_name};
}

}  // namespace rp::capture
