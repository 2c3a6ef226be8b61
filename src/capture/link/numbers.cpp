#include "capture/link/numbers.h"

#include <array>

#include "bridge/ndarray.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"

namespace rp::capture {
namespace {

// All but an int and a Python bool are a header followed by plain bits.
std::byte* payload_of(PyObject* number) { return reinterpret_cast<std::byte*>(number) + sizeof(PyObject); }

}  // namespace

PyTypeObject* numpy_number_type(DType dtype) {
  static const auto by_dtype = [] {
    std::array<PyTypeObject*, dtype_table.size()> found{};
    for (std::size_t i = 0; i < found.size(); ++i) {
      found[i] = as<PyTypeObject>(checked(PyObject_GetAttrString(bridge::dtype_object(dtype_table[i].dtype), "type")));
    }
    return found;
  }();
  return by_dtype[static_cast<std::size_t>(dtype)];
}

PyTypeObject* python_number_type(DType dtype) {
  if (is_inexact(dtype)) return is_float(dtype) ? &PyFloat_Type : &PyComplex_Type;
  return dtype == DType::Bool ? &PyBool_Type : &PyLong_Type;
}

std::optional<DType> dtype_of_number(PyTypeObject* type) {
  if (type == &PyLong_Type) return DType::Int64;
  if (type == &PyFloat_Type) return DType::Float64;
  if (type == &PyBool_Type) return DType::Bool;
  if (type == &PyComplex_Type) return DType::Complex128;
  for (const DTypeInfo& row : dtype_table) {
    if (numpy_number_type(row.dtype) == type) return row.dtype;
  }
  return std::nullopt;
}

std::optional<flow::Bits> unbox(PyObject* number) {
  const std::optional<DType> dtype = number != nullptr ? dtype_of_number(Py_TYPE(number)) : std::nullopt;
  if (!dtype) return std::nullopt;
  if (PyBool_Check(number)) return bits_of(number == Py_True);
  if (PyLong_CheckExact(number)) {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    return overflow == 0 ? std::optional(bits_of(value)) : std::nullopt;
  }
  flow::Bits bits{};
  std::memcpy(bits.data(), payload_of(number), item_size(*dtype));
  return bits;
}

std::optional<flow::Bits> unbox_untracked(PyObject* number) {
  return number != nullptr && numpy::is_followed(number) ? std::nullopt : unbox(number);
}

Ref box(const flow::Bits& bits, PyTypeObject* type) {
  if (type == &PyLong_Type) return checked(PyLong_FromLongLong(element_in<std::int64_t>(bits)));
  if (type == &PyFloat_Type) return checked(PyFloat_FromDouble(element_in<double>(bits)));
  if (type == &PyBool_Type) return boolean(element_in<bool>(bits));
  if (type == &PyComplex_Type) return checked(PyComplex_FromCComplex(element_in<Py_complex>(bits)));
  return numpy::new_scalar(dtype_of_number(type).value_or(DType::Bool), bits.data());
}

}  // namespace rp::capture
