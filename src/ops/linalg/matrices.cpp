#include "ops/linalg/matrices.h"

#include <limits>

#include "core/fail.h"
#include "ops/strong_zeros.h"
#include "reprise/linalg.h"

namespace rp::linalg {

using namespace ops;

Tensor checked_matrices(std::string_view operation, const Tensor& x) {
  if (x.ndim() < 2) fail<LinAlgError>(operation, ": needs at least 2 dimensions, not shape ", x.shape());
  return inexact(x);
}

Tensor checked_squares(std::string_view operation, const Tensor& x) {
  if (x.ndim() >= 2 && row_count(x) != column_count(x)) {
    fail<LinAlgError>(operation, ": the last 2 dimensions of shape ", x.shape(), " must be square");
  }
  return checked_matrices(operation, x);
}

Shape stack_shape(const Tensor& x, std::int64_t rows, std::int64_t columns) {
  return joined(slice_of(x.shape(), 0, x.ndim() - 2), {rows, columns});
}

Tensor some_rows(const Tensor& x, std::int64_t first, std::int64_t count) {
  return narrow(x, x.ndim() - 2, first, count);
}
Tensor some_columns(const Tensor& x, std::int64_t first, std::int64_t count) {
  return narrow(x, x.ndim() - 1, first, count);
}

Tensor on_diagonal(std::int64_t size) { return eye(size, size, 0, DType::Bool); }

Tensor hermitian_from_lower(const Tensor& x) {
  return where(on_diagonal(column_count(x)), real_part(x), tril(x) + triu(adjoint(x)));
}

Tensor fold_to_lower(const Tensor& g) {
  return where(on_diagonal(column_count(g)), real_part(g), tril(g + adjoint(g)));
}

Tensor divide_by_lower(const Tensor& b, const Tensor& a) {
  return matrix_transpose(solve_triangular(matrix_transpose(a), matrix_transpose(b), true));
}

Tensor inverse_or_nan(const Tensor& a, const Tensor& is_singular) { return inv(nan_where(is_singular, a)); }

double epsilon_of(const Tensor& x) {
  return real_type(x.dtype()) == DType::Float32 ? std::numeric_limits<float>::epsilon()
                                                : std::numeric_limits<double>::epsilon();
}

Tensor greatest(const Tensor& sizes, const Axes& axes, bool keepdims) {
  return sizes.size() == 0 ? sum(sizes, axes, keepdims) : max(sizes, axes, keepdims);
}

Tensor nan_where(const Tensor& condition, const Tensor& x) {
  return x * where(condition, std::numeric_limits<double>::quiet_NaN(), cast(1.0, real_type(x.dtype())));
}

Tensor is_reached(const Tensor& g, const Call& call) {
  return call.is_strong ? ~is_strong_zero(constant_copy(g)) : ones(g.shape(), DType::Bool);
}

Tensor only_in_lower(const Tensor& g) { return only_where(iota({row_count(g), 1}) >= iota({column_count(g)}), g); }
Tensor only_in_upper(const Tensor& g) { return only_where(iota({row_count(g), 1}) <= iota({column_count(g)}), g); }

Tensor gate_matrices(const Tensor& g, const Tensor& result) {
  return gate_by_sum(summarise({}, g, g.ndim() - 2), result);
}

Tensor gate_columns(const Tensor& g, const Tensor& result) {
  return matrix_transpose(gate_by_sum(summarise({}, matrix_transpose(g), g.ndim() - 1), matrix_transpose(result)));
}

}  // namespace rp::linalg
