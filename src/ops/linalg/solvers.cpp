// The primitives that rest on triangular factors. A gradient is the transpose of a derivative, with no conjugate, so a
// rule that is simpler with adjoints conjugates what it takes and what it gives.
#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/structured.h"
#include "ops/refusal.h"
#include "ops/strong_zeros.h"
#include "reprise/indexing.h"
#include "reprise/linalg.h"
#include "tensor/storage.h"

namespace rp::linalg {
namespace {

using namespace ops;

Tensor evaluate_solver(const Primitive& self, Operands operands, const Shape& parameters) {
  return run_kernel(self.kernel, operands, self.shape(self, operands, parameters), operands[0]->dtype());
}

// An upper triangle is a lower one, read from the other end.
Tensor evaluate_upper(const Primitive& self, Operands operands, const Shape& /*parameters*/) {
  Tensor result = empty(operands[1]->shape(), operands[0]->dtype());
  const std::array turned{flip(*operands[0], {-2, -1}), flip(*operands[1], -2), flip(result, -2)};
  launch(self.kernel, std::array<Window, 2>{turned[0], turned[1]}, turned[2]);
  return result;
}

// Many right sides for one matrix become its columns, so that it is factorised once.
Tensor solve_stacks(const Primitive& primitive, const Tensor& a, const Tensor& b) {
  if (a.ndim() == 2 && b.ndim() > 2) {
    const Tensor sides = moveaxis(b, {-2}, {0});
    const Shape flat{row_count(b), element_count(slice_of(sides.shape(), 1, b.ndim()))};
    return copy(moveaxis(reshape(solve_stacks(primitive, a, reshape(sides, flat)), sides.shape()), {0}, {-2}));
  }
  const Shape stack = common_stack(primitive.name, a, b, 2);
  const Tensor matrices = stacked_over(a, stack, 2);
  const Tensor sides = stacked_over(b, stack, 2);
  return apply(primitive, {&matrices, &sides});
}

Shape solution_shape(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  return operands[1]->shape();
}

Tensor batch_solve(const Primitive& self, const Batched& batch, const Shape& /*parameters*/) {
  return solve_stacks(self, *batch.operands[0], *batch.operands[1]);
}

// What a solver reads of its matrix.
enum class Part : std::uint8_t { Whole, Lower, Upper };

Tensor only_in(Part part, const Tensor& g) {
  return part == Part::Whole ? g : part == Part::Lower ? only_in_lower(g) : only_in_upper(g);
}

// Each right side is solved by itself, so one that nothing reaches adds nothing.
template <Part part>
Tensor solve_jvp(const Primitive& self, Operands tangents, const Call& call) {
  Tensor change = *tangents[1];
  if (tangents[0]->defined()) {
    const Tensor shift = strong_matmul(only_in(part, *tangents[0]), -call.y, Strong::Left);
    change = change.defined() ? change + shift : shift;
  }
  return gate_columns(change, solve_stacks(self, call.a(), change));
}

template <Part part>
Tensor solve_vjp(const Tensor& g, const Call& call, std::size_t operand) {
  const Tensor turned = matrix_transpose(call.a());
  Tensor by_sides = part == Part::Whole ? solve(turned, g) : solve_triangular(turned, g, part == Part::Lower);
  if (call.is_strong) by_sides = gate_columns(g, by_sides);
  if (operand == 1) return by_sides;
  const Tensor solution = -matrix_transpose(call.y);
  if (column_count(g) == 1) return only_in(part, gate(call, by_sides, by_sides * solution));  // It fuses.
  return only_in(part, strong_matmul(by_sides, solution, call.is_strong ? Strong::Left : Strong::Neither));
}

template <Part part>
constexpr Primitive solver{part == Part::Whole ? "solve" : "solve_triangular",
                           part == Part::Whole ? Kernel::Solve : Kernel::SolveLower,
                           solution_shape,
                           part == Part::Upper ? evaluate_upper : evaluate_solver,
                           batch_solve,
                           solve_vjp<part>,
                           solve_jvp<part>,
                           {First | Result, First},
                           part == Part::Whole ? Zeros::Kept : Zeros::Made};

Tensor solve_with(const Primitive& primitive, const Tensor& a, const Tensor& b) {
  const Tensor matrices = checked_squares(primitive.name, a);
  if (b.ndim() == 1) return squeeze(solve_with(primitive, matrices, as_column(b)), -1);
  if (b.ndim() == 0 || row_count(b) != row_count(a)) {
    fail<ValueError>(primitive.name, ": a right side of shape ", b.shape(), " does not match shape ", a.shape());
  }
  const Tensor sides = inexact(b);
  const DType dtype = promote_types(matrices.dtype(), sides.dtype());
  return solve_stacks(primitive, cast(matrices, dtype), cast(sides, dtype));
}

Tensor evaluate_inverse(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  return solve(*operands[0], eye(row_count(*operands[0]), {}, 0, operands[0]->dtype()));
}

Tensor inverse_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const Tensor turned = matrix_transpose(call.y);
  return -matmul(turned, matmul(g, turned));
}
Tensor inverse_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  return -matmul(call.y, matmul(*tangents[0], call.y));
}

constexpr Primitive inverse_op{"inv",          Kernel::Solve, first_shape, evaluate_inverse,
                               batch_in_front, inverse_vjp,   inverse_jvp, {Result}};

// The lower triangle, with half of the diagonal.
Tensor lower_half(const Tensor& x) { return where(on_diagonal(column_count(x)), x / 2, tril(x)); }

Tensor cholesky_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  const Tensor half_solved = solve_triangular(call.y, hermitian_from_lower(*tangents[0]), false);
  const Tensor change = matmul(call.y, lower_half(solve_triangular(call.y, adjoint(half_solved), false)));
  return only_in_lower(gate_matrices(only_in_lower(*tangents[0]), change));
}

// The Hermitian `z` for which a change `d` of the matrix moves the result by the real part of trace(z d) / 2, given the
// lower triangle of the factor's gradient, conjugated. By halves it takes a fifth of the arithmetic.
Tensor hermitian_gradient(const Tensor& lower, const Tensor& g) {
  constexpr std::int64_t most_unhalved = 64;
  const std::int64_t size = row_count(lower);
  if (size <= most_unhalved) {
    const Tensor upper = adjoint(lower);
    const Tensor half = divide_by_lower(solve_triangular(upper, lower_half(matmul(upper, tril(g))), true), lower);
    return half + adjoint(half);
  }
  const std::int64_t top = (size + 8) / 16 * 8;
  const auto block = [&](const Tensor& x, bool is_low, bool is_right) {
    const Tensor rows = some_rows(x, is_low ? top : 0, is_low ? size - top : top);
    return some_columns(rows, is_right ? top : 0, is_right ? size - top : top);
  };
  const Tensor corner = block(lower, false, false);
  const Tensor below = block(lower, true, false);
  const Tensor last = hermitian_gradient(block(lower, true, true), block(g, true, true));
  const Tensor side = divide_by_lower(block(g, true, false) - matmul(last, below), corner);
  const Tensor first = hermitian_gradient(corner, block(g, false, false) - matmul(adjoint(side), below));
  return concatenate({concatenate({first, adjoint(side)}, -1), concatenate({side, last}, -1)}, -2);
}

Tensor cholesky_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const Tensor z = conjugated(hermitian_gradient(call.y, conjugated(g)));
  return only_in_lower(gate_matrices(only_in_lower(g), where(on_diagonal(column_count(z)), real_part(z) / 2, z)));
}

constexpr Primitive cholesky_op{"cholesky",   Kernel::Cholesky, first_shape, evaluate_solver, batch_in_front,
                                cholesky_vjp, cholesky_jvp,     {Result},    Zeros::Made};

Shape determinant_shape(const Primitive& self, Operands operands, const Shape& /*parameters*/) {
  return stack_shape(*operands[0], 1, self.kernel == Kernel::Determinant ? 1 : 2);
}

Tensor total(const Tensor& x) { return sum(x, {-2, -1}, true); }

Tensor signed_minors(const Tensor& a) {
  const std::int64_t size = row_count(a);
  const Tensor left_out = iota({size, 1});
  const Tensor kept = iota({size - 1}) + (iota({size - 1}) >= left_out);
  const Tensor minors = det(index(a, {Ellipsis{}, expand_dims(kept, {1, 3}), expand_dims(kept, 1)}));
  return where((left_out + iota({size})) % 2 == 0, minors, -minors);
}

// These have no derivative of their own.
Tensor cofactors_by_singular_vectors(const Tensor& a) {
  const Tensor is_spoilt = any(~isfinite(a), {-2, -1}, true);
  const auto [u, s, vh] = svd(where(is_spoilt, 0, constant_copy(a)));
  const Tensor others = prod(where(on_diagonal(s.shape().back()), 1, as_row(s)), -1);
  const Tensor sign = expand_dims(slogdet(u).sign * slogdet(vh).sign, {-2, -1});
  return nan_where(is_spoilt, sign * conjugated(matmul(u * as_row(others), vh)));
}

// A determinant that vanishes or overflows cannot be multiplied by the inverse, but singular vectors give the cofactors
// too. Neither way keeps their own derivatives at or near a singular matrix. Minors do, at a cost that only a small one
// can bear.
Tensor cofactors(const Call& call) {
  constexpr std::int64_t most_rows = 32;
  const Tensor& a = call.a();
  const bool is_small = row_count(a) <= most_rows;
  const bool has_derivative = a.requires_grad() && a.size() > 0;
  const Tensor size = abs(constant_copy(call.y));
  const double least =
      size.dtype() == DType::Float32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  if (!holds_anywhere((size < least) | isinf(size))) {
    const Tensor relative = matrix_transpose(inv(a));
    const double worst_condition = std::pow(epsilon_of(a), is_small ? -0.4 : -0.7);
    if (!has_derivative || !holds_anywhere(total(abs(constant_copy(a * relative))) > worst_condition))
      return call.y * relative;
  }
  if (!has_derivative) return cofactors_by_singular_vectors(a);
  if (is_small) return signed_minors(a);
  return refusing(cofactors_by_singular_vectors(a), {a},
                  concat_text("det: a matrix of more than ", most_rows, " rows has no second derivative here if it is ",
                              "nearly singular, or its determinant is out of range. Use `slogdet` on a regular one"));
}

Tensor det_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) { return g * cofactors(call); }
Tensor det_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  return total(*tangents[0] * cofactors(call));
}

Tensor relative_cofactors(const Call& call) {
  return matrix_transpose(inverse_or_nan(call.a(), some_columns(call.y, 0, 1) == 0));
}

// The relative change of a determinant moves its logarithm by its real part, and turns its sign by the other.
Tensor slogdet_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  const Tensor change = total(*tangents[0] * relative_cofactors(call));
  return concatenate({(change - real_part(change)) * some_columns(call.y, 0, 1), real_part(change)}, -1);
}

Tensor slogdet_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  Tensor weight = some_columns(g, 1, 1);
  if (is_complex(g.dtype())) weight = make_complex(real(weight), imag(some_columns(g * call.y, 0, 1)));
  return weight * relative_cofactors(call);
}

constexpr Primitive det_op{"det",   Kernel::Determinant, determinant_shape, evaluate_solver, batch_in_front, det_vjp,
                           det_jvp, {First | Result}};
constexpr Primitive slogdet_op{"slogdet",       Kernel::LogDeterminant, determinant_shape,
                               evaluate_solver, batch_in_front,         slogdet_vjp,
                               slogdet_jvp,     {First | Result}};

constexpr Primitive swaps_op{"lu_solve", Kernel::Swaps, first_shape, evaluate_solver, batch_in_front};

Tensor apply_to_squares(const Primitive& primitive, const Tensor& a) {
  const Tensor matrices = checked_squares(primitive.name, a);
  return apply(primitive, {&matrices});
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) { return solve_with(solver<Part::Whole>, a, b); }

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper) {
  return solve_with(upper ? solver<Part::Upper> : solver<Part::Lower>, a, b);
}

Tensor order_of_swaps(const Tensor& pivots) {
  if (pivots.ndim() == 0 || !is_integer(pivots.dtype())) fail<TypeError>("the pivots must be a vector of integers");
  const Tensor partners = cast(pivots, DType::Int64);
  return apply(swaps_op, {&partners});
}

Tensor inv(const Tensor& a) { return apply_to_squares(inverse_op, a); }

Tensor matrix_power(const Tensor& a, std::int64_t exponent) {
  checked_squares("matrix_power", a);
  if (exponent == 0) return full(a.shape(), on_diagonal(row_count(a)), a.dtype());
  Tensor base = exponent < 0 ? inv(a) : a;
  Tensor result;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result = result.defined() ? matmul(result, base) : base;
    if (exponent / 2 != 0) base = matmul(base, base);
  }
  return result.is(a) ? copy(a) : result;
}

Tensor cholesky(const Tensor& a, bool upper) {
  if (upper && a.ndim() >= 2) return copy(matrix_transpose(cholesky(matrix_transpose(a))));
  return apply_to_squares(cholesky_op, a);
}

Tensor det(const Tensor& a) { return squeeze(apply_to_squares(det_op, a), {-2, -1}); }

SignedLogarithm slogdet(const Tensor& a) {
  const Tensors parts = unstack(squeeze(apply_to_squares(slogdet_op, a), -2), -1);
  return {copy(parts[0]), real(parts[1])};
}

}  // namespace rp::linalg
