// Operations that combine elements along axes: reductions and products of matrices.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "reprise/elementwise.h"
#include "reprise/tensor.h"

namespace rp {

// One axis, several, or by default all of them. Negative axes count from the end.
struct Axes {
  Axes() = default;
  Axes(std::int64_t axis) : chosen(Shape{axis}) {}  // NOLINT(google-explicit-constructor)
  Axes(std::initializer_list<std::int64_t> axes) : chosen(Shape(axes)) {}
  Axes(Shape axes) : chosen(std::move(axes)) {}  // NOLINT(google-explicit-constructor)

  std::optional<Shape> chosen;
};

Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
// One axis, or by default the position in the flattened tensor.
Tensor argmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

using ReductionFunction = Tensor (*)(const Tensor&, const Axes&, bool keepdims);
std::span<const Operation<ReductionFunction>> reduction_operations();  // All of the above.

// The sum of squared deviations is divided by the count less `correction`, NumPy's `ddof`.
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

// Running totals along an axis, or by default of the flattened tensor.
Tensor cumsum(const Tensor& x, std::optional<std::int64_t> axis = {});
Tensor cumprod(const Tensor& x, std::optional<std::int64_t> axis = {});
Tensor cummax(const Tensor& x, std::optional<std::int64_t> axis = {});
Tensor cummin(const Tensor& x, std::optional<std::int64_t> axis = {});

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor dot(const Tensor& a, const Tensor& b);
Tensor outer(const Tensor& a, const Tensor& b);

}  // namespace rp
