// Norms and ranks, and the least squares that depend on a rank.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "ops/linalg/matrices.h"
#include "reprise/linalg.h"

namespace rp::linalg {
namespace {

using namespace ops;

// A norm that is the greatest of nothing is zero.
Tensor greatest(const Tensor& sizes, const Axes& axes, bool keepdims) {
  return sizes.size() == 0 ? sum(sizes, axes, keepdims) : max(sizes, axes, keepdims);
}

// The root has no slope at zero, where a norm has its least value.
Tensor root(const Tensor& total, double order) {
  const auto plain = [order](const Tensor& x) { return order == 2 ? sqrt(x) : pow(x, 1 / order); };
  if (order < 1 || !may_be_differentiated(total)) return plain(total);
  return where(total == 0, 0, plain(where(total == 0, 1, total)));
}

Tensor tolerance(const Tensor& matrices, const Tensor& rtol) {
  const DType dtype = real_type(matrices.dtype());
  if (rtol.defined()) return cast(rtol, dtype);
  const double epsilon =
      dtype == DType::Float32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  return cast(epsilon * static_cast<double>(std::max(row_count(matrices), column_count(matrices))), dtype);
}

Tensor are_significant(const Tensor& values, const Tensor& rtol) {
  return values > as_column(rtol) * greatest(values, -1, true);
}

// Singular vectors have no derivative where their values tie, but the pseudo-inverse has: so it is a primitive.
Shape pinv_shape(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  return stack_shape(*operands[0], column_count(*operands[0]), row_count(*operands[0]));
}

Tensor evaluate_pinv(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  const auto [u, s, vh] = svd(*operands[0], false);
  return matmul(adjoint(vh) * as_row(where(are_significant(s, *operands[1]), 1 / s, 0)), adjoint(u));
}

// The change of the pseudo-inverse `p` of `a`, by Golub and Pereyra.
Tensor pinv_change(const Tensor& a, const Tensor& p, const Tensor& change) {
  const Tensor before = matmul(matmul(p, adjoint(p)), adjoint(change));
  const Tensor after = matmul(matmul(adjoint(change), adjoint(p)), p);
  return before + after - matmul(matmul(p, change) + matmul(before, a), p) - matmul(matmul(p, a), after);
}

// These keep every intermediate as small as the matrix, whichever side is the longer.
Tensor oriented_change(const Tensor& a, const Tensor& p, const Tensor& change) {
  if (row_count(a) >= column_count(a)) return pinv_change(a, p, change);
  return matrix_transpose(pinv_change(matrix_transpose(a), matrix_transpose(p), matrix_transpose(change)));
}

Tensor pinv_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  return oriented_change(call.a(), call.y, *tangents[0]);
}

Tensor pinv_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  return oriented_change(matrix_transpose(call.a()), matrix_transpose(call.y), g);
}

constexpr Primitive pinv_op{"pinv",         cpu::Kernel::Svd, pinv_shape, evaluate_pinv,
                            batch_in_front, pinv_vjp,         pinv_jvp,   {First | Result}};

}  // namespace

Tensor pinv(const Tensor& a, const Tensor& rtol) {
  const Tensor matrices = checked_matrices("pinv", a);
  const Tensor cutoff = broadcast_to(constant_copy(tolerance(matrices, rtol)), slice_of(a.shape(), 0, a.ndim() - 2));
  return apply(pinv_op, {&matrices, &cutoff});
}

Tensor matrix_rank(const Tensor& a, const Tensor& rtol) {
  if (a.ndim() < 2) return astype(any(a), DType::Int64);
  const Tensor matrices = constant_copy(inexact(a));
  return count_nonzero(are_significant(svdvals(matrices), tolerance(matrices, rtol)), -1);
}

LeastSquares lstsq(const Tensor& a, const Tensor& b, const Tensor& rtol) {
  if (a.ndim() != 2 || b.ndim() < 1 || b.ndim() > 2 || b.shape()[0] != row_count(a)) {
    fail<LinAlgError>("lstsq: takes a matrix, and a vector or a matrix with as many rows, not shapes ", a.shape(),
                      " and ", b.shape());
  }
  const Tensor sides = inexact(b);
  const Tensor matrix = cast(inexact(a), promote_types(inexact(a).dtype(), sides.dtype()));
  const Tensor solution = matmul(pinv(matrix, rtol), sides);
  const Tensor values = svdvals(matrix);
  const Tensor rank = count_nonzero(are_significant(values, tolerance(matrix, rtol)));
  const bool has_residuals = row_count(a) > column_count(a) && !holds_anywhere(rank < column_count(a));
  const Tensor residuals = has_residuals ? flattened(sum(squared_magnitude(sides - matmul(matrix, solution)), 0))
                                         : zeros({0}, values.dtype());
  return {solution, residuals, astype(rank, DType::Int32), values};
}

Tensor vector_norm(const Tensor& x, const Axes& axes, bool keepdims, double order) {
  const Tensor values = inexact(x);
  if (order == 2) return root(sum(squared_magnitude(values), axes, keepdims), order);
  const Tensor sizes = abs(values);
  if (std::isinf(order)) return order > 0 ? greatest(sizes, axes, keepdims) : min(sizes, axes, keepdims);
  if (order == 0) return cast(count_nonzero(sizes, axes, keepdims), sizes.dtype());
  return order == 1 ? sum(sizes, axes, keepdims) : root(sum(pow(sizes, order), axes, keepdims), order);
}

Tensor matrix_norm(const Tensor& a, MatrixNorm norm, bool keepdims) {
  using enum MatrixNorm;
  if (a.ndim() < 2) fail<AxisError>("matrix_norm: needs at least 2 dimensions, not shape ", a.shape());
  if (norm == Frobenius) return vector_norm(a, {-2, -1}, keepdims);
  const bool is_spectral = norm == Nuclear || norm == MaxSingular || norm == MinSingular;
  const Tensor sizes =
      is_spectral ? svdvals(a) : sum(abs(inexact(a)), norm == MaxColumn || norm == MinColumn ? -2 : -1);
  const bool is_least = norm == MinColumn || norm == MinRow || norm == MinSingular;
  const Tensor result = norm == Nuclear ? sum(sizes, -1) : is_least ? min(sizes, -1) : greatest(sizes, -1, false);
  return keepdims ? expand_dims(result, {-2, -1}) : result;
}

}  // namespace rp::linalg
