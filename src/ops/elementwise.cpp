#include "ops/elementwise.h"

#include <cmath>
#include <limits>
#include <optional>

#include "core/fail.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/scalar_ops.h"
#include "ops/helpers.h"
#include "ops/roots.h"
#include "ops/strong_zeros.h"
#include "reprise/reduction.h"
#include "tensor/storage.h"

namespace rp::ops {
namespace {

// A number has no size and no sign: an int yields to any integer, and a complex takes the precision of a float.
DType yield_to(DType strong, DType weak) {
  if (info(weak).kind <= info(strong).kind || (is_integer(weak) && is_integer(strong))) return strong;
  return is_float(strong) ? complex_type(strong) : promote_types(strong, weak);
}

DType common_type(const Tensor& a, const Tensor& b) {
  if (a.handle().weak == b.handle().weak) return promote_types(a.dtype(), b.dtype());
  return a.handle().weak ? yield_to(b.dtype(), a.dtype()) : yield_to(a.dtype(), b.dtype());
}

DType computing_type(const Elementwise& primitive, DType common) {
  const Computes rule = primitive.computes;
  if (is_inexact(common)) {
    if (rule == Computes::Bits || rule == Computes::Shifts) {
      fail<TypeError>(primitive.name, ": takes integers or booleans, not ", common);
    }
    if (is_complex(common) && (rule == Computes::Reals || !cpu::takes(primitive.kernel, common))) {
      fail<TypeError>(primitive.name, ": does not take complex numbers");
    }
    return common;
  }
  if (rule == Computes::Floats || rule == Computes::Reals) return float_type(common);
  if (rule == Computes::Quotient) return DType::Float64;
  if (common != DType::Bool) return common;
  if (rule == Computes::Numbers) {
    fail<TypeError>(primitive.name, ": does not take bool. Use a logical operation, or `astype` first");
  }
  return rule == Computes::Widened || rule == Computes::Shifts ? DType::Int8 : common;
}

// No dtype holds both a signed integer and a uint64. A negative one decides the outcome alone.
Tensor compare_across_signs(const Elementwise& primitive, const Tensor& a, const Tensor& b) {
  const bool first_signed = !is_unsigned(a.dtype());
  return where((first_signed ? a : b) < 0, first_signed ? map(primitive, -1, 0) : map(primitive, 0, -1),
               map(primitive, astype(a, DType::UInt64), astype(b, DType::UInt64)));
}

// The parameter is the result's dtype.
Tensor convert(const Primitive& /*self*/, Operands operands, const Shape& parameters) {
  Tensor result = empty(operands[0]->shape(), static_cast<DType>(parameters[0]));
  launch_broadcast(Kernel::Copy, operands, result);
  return result;
}

Tensor unchanged(const Tensor& g, const Call& /*call*/, std::size_t /*operand*/) { return g; }

constexpr Primitive conversion(std::string_view name, Primitive::Derivative partial) {
  return {name, Kernel::Copy, broadcast_shape, convert, map_batch, partial, map_jvp, {}, Zeros::Kept};
}
constexpr Primitive astype_op = conversion("astype", unchanged);
constexpr Primitive promote_op = conversion("", unchanged);
constexpr Primitive copy_op = conversion("copy", unchanged);
constexpr Primitive stop_gradient_op = conversion("stop_gradient", nullptr);

Tensor where_partial(const Tensor& g, const Call& call, std::size_t operand) {
  return operand == 1 ? only_where(call.a(), g) : except_where(call.a(), g);
}

constexpr Elementwise where_op =
    elementwise("where", Kernel::Where, Computes::Same, {Nothing, First}, where_partial, Zeros::Made);

Tensor convert_with(const Primitive& primitive, const Tensor& x, DType dtype) {
  Tensor result = apply(primitive, {&x}, {static_cast<std::int64_t>(dtype)});
  return may_be_root(x) && primitive.vjp != nullptr ? copy_of_root(result, x) : std::move(result);
}

}  // namespace

DType float_type(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return item_size(dtype) <= 2 ? DType::Float32 : DType::Float64;
}

Tensor inexact(const Tensor& x) { return is_inexact(x.dtype()) ? x : cast(x, DType::Float64); }

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.handle().literal) return literal_as(x, dtype);
  Tensor result = astype(x, dtype);
  if (x.handle().weak && is_integer(dtype)) {
    const Tensor whole = is_float(x.dtype()) ? trunc(x) : x;
    Tensor fits = equal(result, whole);
    // The greatest integer of eight bytes equals the next one as a float.
    if (cpu::scalar::casts_saturate && is_float(x.dtype()))
      fits = fits & (whole < (is_unsigned(dtype) ? 0x1p64 : 0x1p63));
    // Only the outcome is read, so a recording holds for every number that fits.
    if (!fits.item<bool>()) {
      fail<OverflowError>("the number ", x.item<double>(), " is out of bounds for ", dtype);
    }
  }
  return result;
}

Tensor promoted(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.handle().literal) return literal_as(x, dtype);
  const Override unobserved(this_thread.observer, nullptr);
  Tensor result = x.handle().weak ? cast(x, dtype) : convert_with(promote_op, x, dtype);
  notes_of(result).promoted = x;
  return result;
}

Tensor constant_copy(const Tensor& x) {
  // A recording takes its node to be under `no_grad`.
  const Override hidden(this_thread.hidden_below, std::numeric_limits<std::uint64_t>::max());
  return convert_with(stop_gradient_op, x, x.dtype());
}

Shape broadcast_shape(const Primitive& self, Operands operands, const Shape& /*parameters*/) {
  Shape shape = operands[0]->shape();
  for (const Tensor* operand : operands.subspan(1)) {
    if (operand->ndim() == 0 || operand->shape() == shape || broadcast_into(shape, operand->shape())) continue;
    std::string shapes;
    for (const Tensor* each : operands) shapes += concat_text(" ", each->shape());
    fail<ValueError>(self.name, ": operands could not be broadcast together with shapes", shapes);
  }
  return shape;
}

Tensor map_kernel(const Primitive& self, Operands operands, const Shape& parameters) {
  Tensor result =
      empty(broadcast_shape(self, operands, parameters), output_type(self.kernel, operands.back()->dtype()));
  launch_broadcast(self.kernel, operands, result);
  return result;
}

Tensor map_batch(const Primitive& self, const Batched& batch, const Shape& parameters) {
  int rank = 0;
  for (const Tensor* example : batch.examples) rank = std::max(rank, example->ndim());
  OperandList operands(batch.operands);
  for (std::size_t i = 0; i < batch.operands.size(); ++i) {
    if (batch.is_batched(i) && batch.examples[i]->ndim() < rank) operands.hold(i, batch.aligned(i, rank));
  }
  return apply(self, operands, parameters);
}

Tensor map_jvp(const Primitive& self, Operands tangents, const Call& call) {
  Tensor total;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i]->defined()) continue;
    Tensor term = self.vjp(*tangents[i], call, i);
    if (!term.defined()) continue;
    if (self.zeros == Zeros::ByElement && !term.is(*tangents[i])) term = gate(*tangents[i], term);
    term = strong_cast(term, call.y.dtype());
    total = total.defined() ? total + term : term;
  }
  return total;
}

Tensor flat(const Tensor& /*g*/, const Call& /*call*/, std::size_t /*operand*/) { return {}; }

Tensor map(const Elementwise& primitive, const Tensor& x) {
  const DType dtype = computing_type(primitive, x.dtype());
  if (x.dtype() == dtype) return apply(primitive, {&x});
  const Tensor converted = promoted(x, dtype);
  return apply(primitive, {&converted});
}

Tensor map(const Elementwise& primitive, const Tensor& a, const Tensor& b) {
  DType dtype = computing_type(primitive, common_type(a, b));
  if (a.dtype() == dtype && b.dtype() == dtype) return apply(primitive, {&a, &b});
  if (primitive.computes == Computes::Ordering && !is_inexact(a.dtype()) && !is_inexact(b.dtype())) {
    dtype = promote_types(a.dtype(), b.dtype());
    if (is_float(dtype)) return compare_across_signs(primitive, a, b);
  }
  const bool takes_any_float = primitive.computes == Computes::Floats || primitive.computes == Computes::Reals;
  if (takes_any_float && !a.handle().weak && !b.handle().weak)
    dtype = promote_types(float_type(a.dtype()), float_type(b.dtype()));
  const Tensor first = promoted(a, dtype);
  const Tensor second = promoted(b, dtype);
  return apply(primitive, {&first, &second});
}

}  // namespace rp::ops

namespace rp {

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (info(a).kind == info(b).kind) return item_size(a) > item_size(b) ? a : b;
  if (info(a).kind > info(b).kind) std::swap(a, b);
  if (a == DType::Bool) return b;
  if (is_inexact(b)) return promote_types(is_complex(b) ? complex_type(a) : ops::float_type(a), b);
  return a == DType::UInt64 ? DType::Float64 : promote_types(dtype_with(DTypeKind::Signed, 2 * item_size(a)), b);
}

DType complex_type(DType dtype) {
  return real_type(ops::float_type(dtype)) == DType::Float32 ? DType::Complex64 : DType::Complex128;
}

DType result_type(std::span<const Tensor> operands) {
  if (operands.empty()) fail<ValueError>("result_type: at least one operand is needed");
  std::optional<DType> strong;
  DType weak = DType::Bool;
  for (const Tensor& operand : operands) {
    if (operand.handle().weak) {
      weak = promote_types(weak, operand.dtype());
    } else {
      strong = promote_types(strong.value_or(DType::Bool), operand.dtype());
    }
  }
  return strong ? ops::yield_to(*strong, weak) : weak;
}

Tensor astype(const Tensor& x, DType dtype) { return ops::convert_with(ops::astype_op, x, dtype); }
Tensor copy(const Tensor& x) { return ops::convert_with(ops::copy_op, x, x.dtype()); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  const DType dtype = ops::common_type(a, b);
  const Tensor mask = ops::promoted(condition, DType::Bool);
  const Tensor first = ops::promoted(a, dtype);
  const Tensor second = ops::promoted(b, dtype);
  return ops::apply(ops::where_op, {&mask, &first, &second});
}

Tensor clip(const Tensor& x, const Tensor& low, const Tensor& high) {
  // A number beyond all that an integer dtype holds limits nothing.
  const auto limits = [&](const Tensor& bound, double side) {
    if (!bound.defined() || !bound.handle().literal || !is_integer(x.dtype()) || !is_integer(bound.dtype()))
      return bound.defined();
    const double reach = std::ldexp(1, 8 * info(x.dtype()).size - (is_unsigned(x.dtype()) ? 0 : 1));
    return side * ops::literal_value(bound) < (side < 0 && is_unsigned(x.dtype()) ? 0 : reach);
  };
  if (!limits(high, 1)) return limits(low, -1) ? maximum(x, low) : copy(x);
  return minimum(limits(low, -1) ? maximum(x, low) : x, high);
}

}  // namespace rp
