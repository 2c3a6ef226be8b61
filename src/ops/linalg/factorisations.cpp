// The primitives that rest on orthogonal transformations. Each packs its results into one tensor, as its kernel does.
// A gradient is the transpose of a derivative, so the rules, which use adjoints, conjugate what they take and give.
#include <algorithm>

#include "ops/linalg/matrices.h"
#include "reprise/linalg.h"

namespace rp::linalg {
namespace {

using namespace ops;
using cpu::Kernel;

// The parameters are the rows and the columns of one packed result.
Shape packed_shape(const Primitive& /*self*/, Operands operands, const Shape& parameters) {
  return stack_shape(*operands[0], parameters[0], parameters[1]);
}

Tensor evaluate(const Primitive& self, Operands operands, const Shape& parameters) {
  const DType dtype = operands[0]->dtype();
  return run_kernel(self.kernel, operands, packed_shape(self, operands, parameters),
                    self.kernel == Kernel::Eig ? complex_type(dtype) : dtype);
}

constexpr Primitive factorisation(std::string_view name, Kernel kernel, Primitive::Derivative vjp,
                                  decltype(Primitive::jvp) jvp, Needs needs) {
  return {name, kernel, packed_shape, evaluate, batch_in_front, vjp, jvp, {needs}};
}

// Where both are zero, so is the quotient: a vector that is not used may be ill defined.
Tensor quotient(const Tensor& dividend, const Tensor& divisor) {
  return dividend / where((divisor == 0) & (dividend == 0), 1, divisor);
}

// x[i, j] / (values[j] - values[i]), and zero on the diagonal.
Tensor over_gaps(const Tensor& x, const Tensor& values) {
  return quotient(where(on_diagonal(column_count(x)), 0, x), as_row(values) - as_column(values));
}

Tensor imaginary_diagonal(const Tensor& x) { return diagonal_of(x) - real_part(diagonal_of(x)); }

// The part of `x` that lies outside the span of orthonormal columns.
Tensor outside(const Tensor& basis, const Tensor& x) { return x - matmul(basis, matmul(adjoint(basis), x)); }

Eigenpairs unpack_pairs(const Tensor& packed) {
  return {squeeze(some_rows(packed, 0, 1), -2), matrix_transpose(some_rows(packed, 1, row_count(packed) - 1))};
}

// A call that gave only the values needs the vectors for its derivative.
bool has_vectors(const Call& call) { return call.parameters[0] > 1; }
Eigenpairs pairs_of(const Call& call, bool hermitian) {
  return has_vectors(call) ? unpack_pairs(call.y) : hermitian ? eigh(call.a()) : eig(call.a());
}

// Takes from a change of unit vectors what would alter their lengths.
Tensor keeping_lengths(const Tensor& vectors, const Tensor& change) {
  return change - vectors * real_part(sum(conjugated(vectors) * change, -2, true));
}

Tensor eig_jvp(const Primitive& self, Operands tangents, const Call& call) {
  const bool hermitian = self.kernel == Kernel::Eigh;
  const auto [w, v] = pairs_of(call, hermitian);
  const Tensor mixing =
      hermitian ? matmul(adjoint(v), matmul(hermitian_from_lower(*tangents[0]), v)) : solve(v, matmul(*tangents[0], v));
  const Tensor values = as_row(hermitian ? real_part(diagonal_of(mixing)) : diagonal_of(mixing));
  if (!has_vectors(call)) return values;
  const Tensor vectors = matmul(v, over_gaps(mixing, w));
  return concatenate({values, matrix_transpose(hermitian ? vectors : keeping_lengths(v, vectors))}, -2);
}

template <bool hermitian>
Tensor eig_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const auto [w, v] = pairs_of(call, hermitian);
  const auto [by_values, by_vectors] = unpack_pairs(conjugated(g));
  Tensor mixing = diagonal_matrix(hermitian ? real_part(by_values) : by_values);
  if (has_vectors(call)) {
    mixing =
        mixing + over_gaps(matmul(adjoint(v), hermitian ? by_vectors : keeping_lengths(v, by_vectors)), conjugated(w));
  }
  const Tensor right = matmul(mixing, adjoint(v));
  return conjugated(hermitian ? fold_to_lower(matmul(v, right)) : solve(adjoint(v), right));
}

constexpr Primitive eigh_op = factorisation("eigh", Kernel::Eigh, eig_vjp<true>, eig_jvp, First | Result);
constexpr Primitive eig_op = factorisation("eig", Kernel::Eig, eig_vjp<false>, eig_jvp, First | Result);

Eigenpairs find_pairs(const Primitive& primitive, const Tensor& a, bool upper, bool with_vectors) {
  const Tensor given = checked_squares(primitive.name, a);
  const Tensor matrices = upper ? adjoint(given) : given;
  const std::int64_t size = row_count(a);
  const auto [values, vectors] = unpack_pairs(apply(primitive, {&matrices}, {with_vectors ? size + 1 : 1, size}));
  return {&primitive == &eigh_op ? real(values) : copy(values), with_vectors ? copy(vectors) : Tensor()};
}

// The primitive takes no wide matrix.
Qr unpack_qr(const Tensor& packed, std::int64_t rows) {
  return {matrix_transpose(some_columns(packed, 0, rows)), some_columns(packed, rows, column_count(packed) - rows)};
}

Tensor qr_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  const auto [q, r] = unpack_qr(call.y, row_count(*tangents[0]));
  const Tensor change = matrix_transpose(solve_triangular(matrix_transpose(r), matrix_transpose(*tangents[0]), false));
  const Tensor mixing = matmul(adjoint(q), change);
  const Tensor upper = adjoint(fold_to_lower(mixing));  // What is left of it without a turn of Q.
  return concatenate({matrix_transpose(change - matmul(q, upper)), matmul(upper, r)}, -1);
}

Tensor qr_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const std::int64_t rows = call.shapes[0]->end()[-2];
  const auto [q, r] = unpack_qr(call.y, rows);
  const auto [by_q, by_r] = unpack_qr(conjugated(g), rows);
  const Tensor mixing = hermitian_from_lower(matmul(r, adjoint(triu(by_r))) - matmul(adjoint(by_q), q));
  return conjugated(divide_by_lower(by_q + matmul(q, mixing), adjoint(r)));
}

constexpr Primitive qr_op = factorisation("qr", Kernel::Qr, qr_vjp, qr_jvp, Result);

// Orthonormal columns, with more beside them to make a square. The new ones are arbitrary, so their derivative only
// keeps them orthonormal, to the third order.
Tensor completed(const Tensor& basis) {
  const std::int64_t size = row_count(basis);
  const std::int64_t rank = column_count(basis);
  if (rank == size) return copy(basis);
  if (rank == 0) return full(stack_shape(basis, size, size), on_diagonal(size), basis.dtype());
  const Tensor fixed = constant_copy(basis);
  Tensor rest = some_columns(unpack_qr(apply(qr_op, {&fixed}, {size, size + rank}), size).q, rank, size - rank);
  if (may_be_differentiated(basis)) {
    rest = outside(basis, rest);
    rest = (3 * rest - matmul(rest, matmul(adjoint(rest), rest))) / 2;
  }
  return concatenate({basis, rest}, -1);
}

Svd unpack_svd(const Tensor& packed, std::int64_t rows) {
  const Tensor values = real_part(squeeze(some_columns(packed, 0, 1), -1));
  if (column_count(packed) == 1) return {{}, values, {}};
  return {matrix_transpose(some_columns(packed, 1, rows)), values,
          some_columns(packed, 1 + rows, column_count(packed) - 1 - rows)};
}

Svd factors_of(const Call& call) {
  return call.parameters[1] > 1 ? unpack_svd(call.y, row_count(call.a())) : svd(call.a(), false);
}

Tensor svd_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  const auto [u, s, vh] = factors_of(call);
  const Tensor v = adjoint(vh);
  const Tensor moved = matmul(*tangents[0], v);
  const Tensor mixing = matmul(adjoint(u), moved);
  const Tensor values = as_column(real_part(diagonal_of(mixing)));
  if (call.parameters[1] == 1) return values;
  const auto turn = [squares = s * s](const Tensor& x) { return over_gaps(x + adjoint(x), squares); };
  Tensor left = turn(mixing * as_row(s));
  if (is_complex(u.dtype())) left = left + diagonal_matrix(quotient(imaginary_diagonal(mixing), s));
  left = matmul(u, left);
  Tensor right = matmul(v, turn(as_column(s) * mixing));
  if (row_count(u) > column_count(u)) left = left + quotient(outside(u, moved), as_row(s));
  if (row_count(v) > column_count(v)) right = right + quotient(outside(v, matmul(adjoint(*tangents[0]), u)), as_row(s));
  return concatenate({values, matrix_transpose(left), adjoint(right)}, -1);
}

Tensor svd_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const auto [u, s, vh] = factors_of(call);
  const auto [by_u, by_s, by_vh] = unpack_svd(conjugated(g), row_count(u));
  if (!by_u.defined()) return conjugated(matmul(u * as_row(by_s), vh));
  const Tensor v = adjoint(vh);
  const auto turn = [squares = s * s](const Tensor& x) { return over_gaps(x - adjoint(x), squares); };
  const Tensor left = matmul(adjoint(u), by_u);
  Tensor mixing = turn(left) * as_row(s) + as_column(s) * turn(matmul(vh, adjoint(by_vh))) + diagonal_matrix(by_s);
  if (is_complex(u.dtype())) mixing = mixing + diagonal_matrix(quotient(imaginary_diagonal(left), s));
  Tensor result = matmul(u, mixing);
  if (row_count(u) > column_count(u)) result = result + quotient(outside(u, by_u), as_row(s));
  result = matmul(result, vh);
  if (row_count(v) > column_count(v))
    result = result + matmul(u, adjoint(quotient(outside(v, adjoint(by_vh)), as_row(s))));
  return conjugated(result);
}

constexpr Primitive svd_op = factorisation("svd", Kernel::Svd, svd_vjp, svd_jvp, First | Result);

Svd find_singular(const Tensor& a, bool with_vectors) {
  const Tensor matrices = checked_matrices("svd", a);
  const std::int64_t rows = row_count(a);
  const std::int64_t columns = column_count(a);
  if (rows + columns == 0)
    return {copy(matrices), zeros(slice_of(a.shape(), 0, a.ndim() - 1), real_type(matrices.dtype())), copy(matrices)};
  return unpack_svd(apply(svd_op, {&matrices}, {std::min(rows, columns), with_vectors ? 1 + rows + columns : 1}), rows);
}

}  // namespace

Eigenpairs eigh(const Tensor& a, bool upper) { return find_pairs(eigh_op, a, upper, true); }
Tensor eigvalsh(const Tensor& a, bool upper) { return find_pairs(eigh_op, a, upper, false).values; }
Eigenpairs eig(const Tensor& a) { return find_pairs(eig_op, a, false, true); }
Tensor eigvals(const Tensor& a) { return find_pairs(eig_op, a, false, false).values; }

Qr qr(const Tensor& a, bool complete) {
  const Tensor matrices = checked_matrices("qr", a);
  const std::int64_t rows = row_count(a);
  const std::int64_t rank = std::min(rows, column_count(a));
  const Tensor front = some_columns(matrices, 0, rank);
  const auto [q, r] = unpack_qr(apply(qr_op, {&front}, {rank, rows + rank}), rows);
  const Tensor all = concatenate({r, matmul(adjoint(q), some_columns(matrices, rank, column_count(a) - rank))}, -1);
  return complete ? Qr{completed(q), zero_padded(all, a.ndim() - 2, 0, rows - rank)} : Qr{copy(q), all};
}

Svd svd(const Tensor& a, bool full_matrices) {
  const auto [u, s, vh] = find_singular(a, true);
  if (!full_matrices) return {copy(u), copy(s), copy(vh)};
  return {completed(u), copy(s), copy(matrix_transpose(completed(matrix_transpose(vh))))};
}

Tensor svdvals(const Tensor& a) { return find_singular(a, false).s; }

}  // namespace rp::linalg
