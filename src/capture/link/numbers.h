// Python's numbers and NumPy's scalars, unboxed.
#pragma once

#include <cstring>
#include <optional>

#include "capture/cpython.h"
#include "graph/flow.h"

namespace rp::capture {

// The dtype that holds a number of exactly this type, if it is one.
std::optional<DType> dtype_of_number(PyTypeObject* type);
PyTypeObject* python_number_type(DType dtype);
inline bool is_python_number(PyTypeObject* type) {
  return type == &PyFloat_Type || type == &PyLong_Type || type == &PyBool_Type || type == &PyComplex_Type;
}

// Nothing for an int that is too large, and for what is not a number.
std::optional<flow::Bits> unbox(PyObject* number);
// The same, but nothing for a number that a gradient follows.
std::optional<flow::Bits> unbox_untracked(PyObject* number);
Ref box(const flow::Bits& bits, PyTypeObject* type);

// A list or tuple of numbers of one type, as a tensor.
PyObject* table_of(PyObject* sequence, PyObject* type, PyObject* /*unused*/);
// Replaces the items of such a list that differ from its tensor's.
void write_back(PyObject* list, PyObject* table, PyTypeObject* type);

template <class Element>
flow::Bits bits_of(Element element) {
  flow::Bits bits{};
  std::memcpy(bits.data(), &element, sizeof element);
  return bits;
}
template <class Element>
Element element_in(const flow::Bits& bits) {
  Element element;
  std::memcpy(&element, bits.data(), sizeof element);
  return element;
}

}  // namespace rp::capture
