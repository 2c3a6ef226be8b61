// Arguments and results that many of the array functions have in common.
#pragma once

#include <Python.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "bridge/call.h"
#include "bridge/convert.h"
#include "reprise/elementwise.h"

namespace rp::python {

// For all of these, None is the same as an argument that was left out.
Tensor operand_or(const bridge::Arguments& a, int index, const Tensor& fallback = {});
Tensor optional_array(const bridge::Arguments& a, int index);
double real_or(const bridge::Arguments& a, int index, double fallback);
std::optional<Shape> optional_shape(const bridge::Arguments& a, int index);
DType dtype_or(const bridge::Arguments& a, int index, DType fallback = DType::Float64);
void require_cpu(const bridge::Arguments& a, int device);
// The position of a string among those allowed.
int choice_or(const bridge::Arguments& a, int index, std::initializer_list<std::string_view> choices, int fallback = 0);
// What a `*parameter` collected.
Tensors rest_arrays(const bridge::Arguments& a);

// Here None means every axis.
std::optional<std::int64_t> axis_or(const bridge::Arguments& a, int index, std::int64_t fallback);
// An argument that is written to.
const Tensor& target_of(const bridge::Arguments& a, int index);

// Returns the result, or writes it to the argument `out` and returns that.
bridge::Ref deliver(const bridge::Arguments& a, int out, Tensor result);

// Runs `accumulate` on the first argument in the dtype that the argument `dtype` asks for, if any.
template <class Accumulate>
Tensor in_dtype(const bridge::Arguments& a, int dtype, const Accumulate& accumulate) {
  const std::optional<DType> wanted = bridge::to_optional_dtype(a[dtype]);
  Tensor result = accumulate(bridge::to_array(a[0], wanted));
  return wanted && result.dtype() != *wanted ? astype(result, *wanted) : result;
}

// The named tuples that functions return, as in NumPy.
enum class Result : std::uint8_t { Eig, Eigh, Qr, Slogdet, Svd, UniqueAll, UniqueCounts, UniqueInverse };
void define_result_types(PyObject* module);
bridge::Ref wrap_result(Result kind, Tensors fields);

}  // namespace rp::python
