// Small operations on stacks of matrices, which the rules of linear algebra are written in.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/helpers.h"
#include "ops/lines.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"

namespace rp::linalg {

// `x` in a dtype that has derivatives. These throw LinAlgError for any other shape.
Tensor checked_matrices(std::string_view operation, const Tensor& x);
Tensor checked_squares(std::string_view operation, const Tensor& x);

inline std::int64_t row_count(const Tensor& x) { return x.shape()[x.ndim() - 2]; }
inline std::int64_t column_count(const Tensor& x) { return x.shape().back(); }
// The shape of a stack like `x` of matrices of another size.
Shape stack_shape(const Tensor& x, std::int64_t rows, std::int64_t columns);

Tensor some_rows(const Tensor& x, std::int64_t first, std::int64_t count);
Tensor some_columns(const Tensor& x, std::int64_t first, std::int64_t count);
inline Tensor as_row(const Tensor& vectors) { return expand_dims(vectors, -2); }
inline Tensor as_column(const Tensor& vectors) { return expand_dims(vectors, -1); }

inline Tensor adjoint(const Tensor& x) { return ops::conjugated(matrix_transpose(x)); }
inline Tensor diagonal_of(const Tensor& x) { return diagonal(x, 0, -2, -1); }
Tensor on_diagonal(std::int64_t size);  // A mask.
inline Tensor diagonal_matrix(const Tensor& vectors) {
  return where(on_diagonal(vectors.shape().back()), as_row(vectors), 0);
}

// The Hermitian matrix that has the lower triangle of `x`, and the gradient of that operation.
Tensor hermitian_from_lower(const Tensor& x);
Tensor fold_to_lower(const Tensor& g);

// The part of `x` that lies outside the span of orthonormal columns.
inline Tensor outside(const Tensor& basis, const Tensor& x) { return x - matmul(basis, matmul(adjoint(basis), x)); }

// `b` times the inverse of the lower triangle of `a`.
Tensor divide_by_lower(const Tensor& b, const Tensor& a);
// NaN for each matrix that is singular, which may be one that no derivative reaches.
Tensor inverse_or_nan(const Tensor& a, const Tensor& is_singular);

double epsilon_of(const Tensor& x);
// The greatest of no sizes is zero.
Tensor greatest(const Tensor& sizes, const Axes& axes, bool keepdims);
// `x`, and every derivative of it, is NaN where the condition holds.
Tensor nan_where(const Tensor& condition, const Tensor& x);

// These keep the strong zeros of a gradient or a tangent: see `ops/strong_zeros.h`.
Tensor is_reached(const Tensor& g, const ops::Call& call);  // For each element.
Tensor only_in_lower(const Tensor& g);
Tensor only_in_upper(const Tensor& g);
// `result`, with strong zeros in just those matrices, or columns, in which `g` has nothing else.
Tensor gate_matrices(const Tensor& g, const Tensor& result);
Tensor gate_columns(const Tensor& g, const Tensor& result);

}  // namespace rp::linalg
