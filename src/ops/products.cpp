#include "reprise/products.h"

#include <algorithm>

#include "core/fail.h"
#include "ops/helpers.h"
#include "ops/lines.h"
#include "reprise/arrange.h"

namespace rp {
namespace {

using namespace ops;

// A tensor as a matrix whose columns run over the chosen axes, and the shape that its rows stand for.
struct Folded {
  Tensor matrix;
  Shape rest;
};

Folded fold(const Tensor& x, const Shape& axes) {
  Shape last;
  for (int i = axes.size(); i > 0; --i) last.push_back(-i);
  const Tensor moved = moveaxis(x, axes, last);
  const int kept = x.ndim() - axes.size();
  const Shape rest = slice_of(moved.shape(), 0, kept);
  return {reshape(moved, {element_count(rest), element_count(slice_of(moved.shape(), kept, x.ndim()))}), rest};
}

Tensor with_axis_last(std::string_view operation, const Tensor& x, std::int64_t axis) {
  if (x.ndim() == 0) fail<ValueError>(operation, ": an operand has no dimensions");
  return moveaxis(x, {checked_axis(operation, axis, x.ndim())}, {-1});
}

}  // namespace

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    fail<ValueError>("tensordot: cannot sum over ", count, " axes of shapes ", a.shape(), " and ", b.shape());
  }
  Shape a_axes;
  Shape b_axes;
  for (std::int64_t axis = 0; axis < count; ++axis) {
    a_axes.push_back(axis - count);
    b_axes.push_back(axis);
  }
  return tensordot(a, b, a_axes, b_axes);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes) {
  bool fits = a_axes.size() == b_axes.size();
  for (int i = 0; fits && i < a_axes.size(); ++i) {
    fits = a.shape()[checked_axis("tensordot", a_axes[i], a.ndim())] ==
           b.shape()[checked_axis("tensordot", b_axes[i], b.ndim())];
  }
  if (!fits) {
    fail<ValueError>("tensordot: axes ", a_axes, " of shape ", a.shape(), " do not match axes ", b_axes, " of shape ",
                     b.shape());
  }
  const Folded left = fold(a, a_axes);
  const Folded right = fold(b, b_axes);
  return reshape(matmul(left.matrix, transpose(right.matrix)), joined(left.rest, right.rest));
}

Tensor inner(const Tensor& a, const Tensor& b) {
  return a.ndim() == 0 || b.ndim() == 0 ? dot(a, b) : tensordot(a, b, {-1}, {-1});
}

Tensor vdot(const Tensor& a, const Tensor& b) { return dot(conjugated(flattened(a)), flattened(b)); }

Tensor vecdot(const Tensor& a, const Tensor& b, std::int64_t axis) {
  const Tensor left = with_axis_last("vecdot", a, axis);
  const Tensor right = with_axis_last("vecdot", b, axis);
  if (left.shape().back() != right.shape().back()) {
    fail<ValueError>("vecdot: shapes ", a.shape(), " and ", b.shape(), " differ on axis ", axis);
  }
  const bool stays = a.ndim() == b.ndim();  // The product then follows the operands' memory.
  const Tensor terms = stays ? conjugated(a) * b : conjugated(left) * right;
  return cast(sum(terms, stays ? axis : -1), terms.dtype());
}

Tensor kron(const Tensor& a, const Tensor& b) {
  const int rank = std::max(a.ndim(), b.ndim());
  const Shape outer = joined(Shape::filled(rank - a.ndim(), 1), a.shape());
  const Shape block = joined(Shape::filled(rank - b.ndim(), 1), b.shape());
  Shape left;
  Shape right;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    left = joined(left, {outer[axis], 1});
    right = joined(right, {1, block[axis]});
    check_shape("kron", {outer[axis], block[axis]});
    shape.push_back(outer[axis] * block[axis]);
  }
  return reshape(reshape(a, left) * reshape(b, right), shape);
}

Tensor cross(const Tensor& a, const Tensor& b, std::int64_t axis) {
  const Tensors u = unstack(with_axis_last("cross", a, axis), -1);
  const Tensors v = unstack(with_axis_last("cross", b, axis), -1);
  if (u.size() != 3 || v.size() != 3) {
    fail<ValueError>("cross: shapes ", a.shape(), " and ", b.shape(), " must both have size 3 on axis ", axis);
  }
  return stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]}, axis);
}

}  // namespace rp
