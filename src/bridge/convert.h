// Turns Python arguments into the engine's values, and its results into Python objects.
#pragma once

#include <Python.h>

#include <cstdint>
#include <optional>

#include "bridge/port.h"
#include "reprise/indexing.h"
#include "reprise/reduction.h"
#include "reprise/tensor.h"

namespace rp::bridge {

// True for a Python bool, int or float. NumPy's float64 is a float, but it is not one of these.
bool is_number(PyObject* object);
// True for what an operator accepts: a tensor, a number, a list or tuple, or a NumPy array or scalar.
bool is_operand(PyObject* object);

// `rp.asarray`: shares memory with a tensor or an ndarray that has the dtype already.
Tensor to_array(PyObject* object, std::optional<DType> dtype = {});
// Like `to_array`, except that a Python number stays weakly typed.
Tensor to_operand(PyObject* object);

// An argument as an operand. It costs no reference count when the argument is a tensor already.
class Operand {
 public:
  explicit Operand(PyObject* object) : tensor_(is_tensor(object) ? &tensor_of(object) : &converted_) {
    if (tensor_ == &converted_) converted_ = to_operand(object);
  }
  // An int too large for int64 is fine beside floats, so it matters what the other operand is.
  Operand(PyObject* object, PyObject* other) : tensor_(is_tensor(object) ? &tensor_of(object) : &converted_) {
    if (tensor_ == &converted_) converted_ = convert_beside(object, other);
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

  operator const Tensor&() const { return *tensor_; }  // NOLINT(google-explicit-constructor): stands for the tensor.

 private:
  static Tensor convert_beside(PyObject* object, PyObject* other);

  Tensor converted_;
  const Tensor* tensor_;
};

// A sequence of arrays. With `allow_none`, None gives an undefined tensor.
Tensors to_arrays(PyObject* sequence, bool allow_none = false);

// For all of these, a null `object` is an argument that was left out.
std::int64_t to_integer(PyObject* object, std::int64_t fallback = 0);
std::optional<std::int64_t> to_optional_integer(PyObject* object);
std::optional<DType> to_optional_dtype(PyObject* object);
Shape to_shape(PyObject* object);  // One integer or a sequence of them.
Axes to_axes(PyObject* object);

Indices to_indices(PyObject* key);

Ref wrap_or_none(Tensor tensor);
Ref wrap_list(Tensors tensors);  // An undefined tensor becomes None.
Ref wrap_tuple(Tensors tensors);

// The only element as a Python number.
Ref to_python_number(const Tensor& tensor);

}  // namespace rp::bridge
