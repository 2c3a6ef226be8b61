#include "capture/numpy/prelude_calls.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/numpy/watch.h"

namespace rp::capture {

PyObject* select_view(PyObject* array, PyObject* key, PyObject* /*unused*/) {
  const std::span<PyObject*> parts = PyTuple_CheckExact(key) ? items_of(key) : std::span(&key, 1);
  if (std::ranges::find(parts, Py_Ellipsis) != parts.end()) return PyObject_GetItem(array, key);
  const Ref whole = checked(PyTuple_New(std::ssize(parts) + 1));
  std::ranges::transform(parts, items_of(whole).begin(), [](PyObject* part) { return Py_NewRef(part); });
  items_of(whole).back() = Py_NewRef(Py_Ellipsis);
  return PyObject_GetItem(array, whole);
}

PyObject* extent_along(PyObject* array, PyObject* axis, PyObject* /*unused*/) {
  const auto along = [index = PyLong_AsSsize_t(axis)](const auto& shape) {
    return index < std::ssize(shape) ? PyLong_FromSsize_t(shape.begin()[index]) : nullptr;
  };
  return bridge::is_tensor(array) ? along(bridge::tensor_of(array).shape()) : along(numpy::shape_of(array));
}

PyObject* has_shadow(PyObject* scalar, PyObject* /*unused*/, PyObject* /*unused*/) {
  if (scalar == nullptr || !numpy::is_followed(scalar)) return boolean(false).release();
  return Py_NewRef(numpy::followed_tensor(scalar).is_batched() ? Py_Ellipsis : Py_True);
}

PyObject* table_is_on(PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) {
  return boolean(numpy::errors_are_quiet()).release();
}

PyObject* special_table_is_on(PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) {
  return boolean(numpy::special_errors_are_quiet()).release();
}

PyObject* is_heeded(PyObject* flags, PyObject* /*unused*/, PyObject* /*unused*/) {
  const auto wanted = static_cast<FloatFlags>(PyLong_AsLong(flags));
  const bool passes_errstate = wanted == 0 || (numpy::heeded_flags() & wanted) != 0;
  return boolean(passes_errstate && numpy::present_filters().loudness != numpy::Loudness::Ignored).release();
}

PyObject* is_settled(PyObject* address, PyObject* /*unused*/, PyObject* /*unused*/) {
  return boolean(static_cast<const numpy::Watch*>(PyLong_AsVoidPtr(address))->is_settled()).release();
}

}  // namespace rp::capture
