#include "ops/strong_zeros.h"

#include <complex>

#include "ops/elementwise.h"
#include "ops/helpers.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "tensor/storage.h"

namespace rp::ops {
namespace {

// A real tensor with the strong zeros of `g`.
Tensor real_witness(const Tensor& g) { return is_complex(g.dtype()) ? real(g) + imag(g) : g; }

// Which zeros are strong does not change from one point to the next, so this is a choice like any other.
Tensor gate_partial(const Tensor& g, const Call& call, std::size_t operand) {
  return operand == 1 ? except_where(is_strong_zero(call.a()), g) : Tensor();
}

constexpr Elementwise gate_op =
    elementwise("", Kernel::Gate, Computes::Same, {Nothing, First}, gate_partial, Zeros::Made);

// The leading axes of a call along which nothing mixes.
int stack_rank(const Primitive& primitive, const Call& call) {
  return is_matrix_routine(primitive.kernel) ? call.shapes[0]->size() - 2 : 0;
}

bool is_differentiated(const Tensor& x) {
  for (const Trace* trace = trace_of(x); trace != nullptr; trace = trace->inner->trace.get()) {
    if (trace->level->differentiates() && trace->level->is_open()) return true;
  }
  return false;
}

}  // namespace

Tensor Gradient::strong() const { return is_strong ? value : weakened(value); }
Tensor Gradient::weak() const { return weakened(value); }

Gradient pull_back(const Primitive& primitive, const Gradient& g, Call call, std::size_t operand, DType dtype) {
  const Shape& shape = *call.shapes[operand];
  const bool makes_zeros = primitive.zeros == Zeros::Made;
  call.is_strong = g.is_strong || makes_zeros;
  Tensor result = primitive.vjp(makes_zeros ? g.strong() : g.value, call, operand);
  if (!result.defined()) return {full(shape, strong_zero(dtype)), true};
  if (g.is_strong && !result.is(g.value)) {
    if (primitive.zeros == Zeros::ByElement) result = gate(g.value, result);
    if (primitive.zeros == Zeros::ByMatrix) {
      result = gate_by_sum(summarise({}, g.value, stack_rank(primitive, call)), result);
    }
  }
  return fitted({std::move(result), call.is_strong}, shape, dtype);
}

Tensor push_forward(const Primitive& primitive, Operands tangents, const Call& call) {
  const Tensor result = primitive.jvp(primitive, tangents, call);
  if (!result.defined()) return full(call.y.shape(), strong_zero(call.y.dtype()));
  if (primitive.zeros != Zeros::ByMatrix) return strong_cast(result, call.y.dtype());
  Tensor summary;
  for (const Tensor* tangent : tangents) {
    if (tangent->defined()) summary = summarise(summary, *tangent, stack_rank(primitive, call));
  }
  return gate_by_sum(summary, cast(result, call.y.dtype()));
}

Gradient seed_of(const Tensor& given, DType dtype) {
  const Tensor value = given.handle().weak ? astype(given, dtype) : cast(given, dtype);
  if ((given.handle().literal && literal_value(given) != 0) || is_differentiated(given)) return {value, false};
  return {is_complex(dtype) ? except_where(value == 0, weakened(value)) : -(0 - value), true};
}

Gradient fitted(const Gradient& g, const Shape& shape, DType dtype) {
  const Tensor total = sum_to(g.value, shape, g.is_strong);
  return {g.is_strong ? strong_cast(total, dtype) : cast(total, dtype), g.is_strong};
}

Tensor strong_cast(const Tensor& derivative, DType dtype) {
  const Tensor converted = cast(derivative, dtype);
  const DType given = derivative.dtype();
  // A small negative number would vanish into a strong zero.
  if (item_size(real_type(dtype)) < item_size(real_type(given)))
    return except_where(is_strong_zero(derivative), weakened(converted));
  return is_complex(dtype) && !is_complex(given) ? gate(derivative, converted) : converted;
}

Tensor strong_zero(DType dtype) {
  return cast(is_complex(dtype) ? Tensor(-std::complex<double>()) : Tensor(-0.0), dtype);
}

Tensor is_strong_zero(const Tensor& g) {
  const Tensor witness = real_witness(g);
  return gate(witness, cast(1.0, witness.dtype())) == 0;
}

Tensor weakened(const Tensor& x) { return x + 0.0; }

Tensor gate(const Tensor& g, const Tensor& product) {
  const DType dtype = product.dtype();
  if (g.dtype() == dtype) return apply(gate_op, {&g, &product});
  const Tensor witness = strong_cast(real_witness(g), real_type(dtype));
  return gate(is_complex(dtype) ? make_complex(witness, witness) : witness, product);
}

Tensor only_where(const Tensor& condition, const Tensor& g) { return where(condition, g, strong_zero(g.dtype())); }
Tensor except_where(const Tensor& condition, const Tensor& g) { return where(condition, strong_zero(g.dtype()), g); }

Tensor gate_by_sum(const Tensor& summary, const Tensor& result) {
  const Shape shape = joined(summary.shape(), Shape::filled(result.ndim() - summary.ndim(), 1));
  return except_where(reshape(is_strong_zero(summary), shape), weakened(result));
}

Tensor summarise(const Tensor& summary, const Tensor& g, int kept) {
  AxisSet axes = 0;
  for (int axis = kept; axis < g.ndim(); ++axis) axes |= AxisSet{1} << axis;
  const Tensor sums = real_witness(strong_sum(g, axes, false));
  return summary.defined() ? summary + sums : sums;
}

}  // namespace rp::ops
