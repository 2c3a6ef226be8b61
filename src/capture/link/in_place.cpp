#include "capture/link/in_place.h"

#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "core/one_of.h"

namespace rp::capture {

// A module's variables are read too often.
bool can_be_in_place(PyObject* object) {
  if (object == nullptr || !PyType_IS_GC(Py_TYPE(object))) return false;
  if (PyDict_CheckExact(object)) return !is_module_namespace(object);
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) return PyList_CheckExact(object) || Py_SIZE(object) > 0;
  if (is_container(object)) return !is_fixed(object);
  return is_one_of(native_base(Py_TYPE(object)), &PyBaseObject_Type, types().simple_namespace);
}

bool InPlace::add(PyObject* object) {
  constexpr std::size_t most = 1'000'000;  // A run checks each object that it meets, so none has to be found here.
  if (!objects.insert(object)) return false;
  std::vector<PyObject*> pending{object};
  std::vector<PyObject*> parts;
  const bool is_following = numpy::is_following();
  const auto note = [](PyObject* part, void* list) {
    static_cast<std::vector<PyObject*>*>(list)->push_back(part);
    return 0;
  };
  while (!pending.empty() && objects.size() < most) {
    PyObject* next = pending.back();
    pending.pop_back();
    parts.clear();
    if (traverseproc traverse = Py_TYPE(next)->tp_traverse) traverse(next, note, &parts);
    for (PyObject* part : parts) {
      if (can_be_in_place(part)) {
        if (objects.insert(part)) pending.push_back(part);
      } else if (is_following && PyFloat_Check(part) && numpy::is_followed(part)) {
        followed.push_back(part);
      }
    }
  }
  return true;
}

}  // namespace rp::capture
