#include "schedule/integer_lanes.h"

#include <algorithm>
#include <bit>

namespace rp::schedule {
namespace {

using codegen::FloatOp;

bool is_short(const Range& range) { return range.is_within(range_of(DType::Int32)); }

// The exponent of a constant power of two, or -1.
int exponent_of(const Range& range) {
  const auto word = static_cast<std::uint64_t>(range.low);
  return range.is_constant() && range.low > 0 && std::has_single_bit(word) ? std::countr_zero(word) : -1;
}

}  // namespace

bool IntegerLanes::can_compute(Kernel kernel, DType dtype, const Range& a, const Range& b) {
  using enum Kernel;
  if (is_one_of(kernel, Invert, Add, Multiply, Maximum, Minimum, And, Or, Xor, Equal, NotEqual)) return true;
  if (dtype == DType::Bool) return false;
  if (kernel == ShiftLeft || kernel == ShiftRight) return b.is_constant() && b.is_within({0, 8 * item_size(dtype) - 1});
  if (kernel == FloorDivide || kernel == Remainder) {
    return exponent_of(b) >= 0 || (b.is_constant() && b.low > 0 && is_short(a) && is_short(b));
  }
  return is_one_of(kernel, Negative, Abs, Sign, Subtract, Less, LessEqual);
}

codegen::Value IntegerLanes::compute(Kernel kernel, DType dtype, const Operand& a, const Operand& b) {
  using enum FloatOp;
  if (dtype == DType::Bool) return compute_bools(kernel, a.value, b.value);
  const auto result = [&](Value value) { return wrap({value, unwrapped_range(kernel, {a.range, b.range})}, dtype); };
  const Range::Bound constant = b.range.low;
  // clang-format off
  switch (kernel) {
    case Kernel::Negative:    return result(bits(SubtractBits, number(0), a.value));
    case Kernel::Invert:      return result(bits(Xor, a.value, number(-1)));
    case Kernel::Abs:         return result(bits(SubtractBits, bits(Xor, a.value, sign_mask(a)), sign_mask(a)));
    case Kernel::Sign:        return bits(SubtractBits, sign_mask(a), less({number(0), {}}, a));
    case Kernel::Add:         return result(bits(AddBits, a.value, b.value));
    case Kernel::Subtract:    return result(bits(SubtractBits, a.value, b.value));
    case Kernel::Multiply:    return result(multiply(a, b));
    case Kernel::Maximum:     return extreme(true, a, b);
    case Kernel::Minimum:     return extreme(false, a, b);
    case Kernel::And:         return bits(And, a.value, b.value);
    case Kernel::Or:          return bits(Or, a.value, b.value);
    case Kernel::Xor:         return bits(Xor, a.value, b.value);
    case Kernel::ShiftLeft:   return result(bits(ShiftLeft, a.value, number(constant)));
    case Kernel::ShiftRight:  return shift_right(a, static_cast<int>(constant));
    case Kernel::FloorDivide: return floor_divide(a, constant);
    case Kernel::Equal:       return bits(EqualBits, a.value, b.value);
    case Kernel::NotEqual:    return is_zero(bits(EqualBits, a.value, b.value));
    case Kernel::Less:        return less(a, b);
    case Kernel::LessEqual:   return is_zero(less(b, a));
    default:                  break;
  }
  // clang-format on
  if (exponent_of(b.range) >= 0) return bits(And, a.value, number(constant - 1));
  const Operand quotient{floor_divide(a, constant), unwrapped_range(Kernel::FloorDivide, {a.range, b.range})};
  return bits(SubtractBits, a.value, multiply(quotient, b));
}

codegen::Value IntegerLanes::compute_bools(Kernel kernel, Value a, Value b) {
  using enum Kernel;
  if (kernel == Invert) return is_zero(a);
  if (is_one_of(kernel, Add, Maximum, Or)) return bits(FloatOp::Or, a, b);
  if (is_one_of(kernel, Multiply, Minimum, And)) return bits(FloatOp::And, a, b);
  return bits(kernel == Equal ? FloatOp::EqualBits : FloatOp::Xor, a, b);
}

codegen::Value IntegerLanes::wrap(const Operand& x, DType dtype) {
  const Range all = range_of(dtype);
  if (item_size(dtype) == item_size(lane_) || x.range.is_within(all)) return x.value;
  const Value kept = bits(FloatOp::And, x.value, number(all.high - all.low));
  if (is_unsigned(dtype)) return kept;
  return bits(FloatOp::SubtractBits, bits(FloatOp::Xor, kept, number(-all.low)), number(-all.low));
}

codegen::Value IntegerLanes::is_zero(Value x) { return bits(FloatOp::EqualBits, x, number(0)); }

codegen::Value IntegerLanes::number(Range::Bound value) {
  return builder_.constant(static_cast<std::int64_t>(value & ((Range::Bound{1} << width()) - 1)));
}

// The instruction takes the top bit for a sign.
codegen::Value IntegerLanes::less(const Operand& a, const Operand& b) {
  const Range::Bound top = Range::Bound{1} << (width() - 1);
  if (std::max(a.range.high, b.range.high) < top) return bits(FloatOp::LessBits, a.value, b.value);
  return bits(FloatOp::LessBits, bits(FloatOp::Xor, a.value, number(top)), bits(FloatOp::Xor, b.value, number(top)));
}

codegen::Value IntegerLanes::extreme(bool greatest, const Operand& a, const Operand& b) {
  if (is_short(a.range) && is_short(b.range))
    return bits(greatest ? FloatOp::GreaterBits : FloatOp::LesserBits, a.value, b.value);
  return builder_.compute(FloatOp::Select, lane_, greatest ? less(a, b) : less(b, a), b.value, a.value);
}

// The instruction takes the low 32 bits of each factor with their sign, so the high part allows for that.
codegen::Value IntegerLanes::multiply(const Operand& a, const Operand& b) {
  using enum FloatOp;
  if (a.range.is_constant() && !b.range.is_constant()) return multiply(b, a);
  if (exponent_of(b.range) >= 0) return bits(ShiftLeft, a.value, number(exponent_of(b.range)));
  Value product = bits(MultiplyBits, a.value, b.value);
  for (const auto& [x, other] : {std::pair(a, b.value), std::pair(b, a.value)}) {
    if (width() == 32 || is_short(x.range)) continue;
    const Value high = bits(ShiftRight, bits(AddBits, x.value, number(Range::Bound{1} << 31)), number(32));
    product = bits(AddBits, product, bits(ShiftLeft, bits(MultiplyBits, high, other), number(32)));
  }
  return product;
}

codegen::Value IntegerLanes::shift_right(const Operand& x, int count) {
  using enum FloatOp;
  if (x.range.low >= 0) return bits(ShiftRight, x.value, number(count));
  if (is_short(x.range)) return bits(ShiftRightSigned, x.value, number(std::min(count, 31)));
  return bits(Xor, bits(ShiftRight, bits(Xor, x.value, sign_mask(x)), number(count)), sign_mask(x));
}

// The quotient of a negative number is that of its complement, complemented.
codegen::Value IntegerLanes::floor_divide(const Operand& x, Range::Bound divisor) {
  if (const int exponent = exponent_of({divisor, divisor}); exponent >= 0) return shift_right(x, exponent);
  if (x.range.low >= 0) return divide_size(x, divisor);
  const Operand size{bits(FloatOp::Xor, x.value, sign_mask(x)), {0, std::max(~x.range.low, x.range.high)}};
  return bits(FloatOp::Xor, divide_size(size, divisor), sign_mask(x));
}

// By the shortest reciprocal that is exact over the range. Where the products need 64 bits, narrower lanes go in pairs.
codegen::Value IntegerLanes::divide_size(const Operand& size, Range::Bound divisor) {
  using enum FloatOp;
  int shift = 0;
  const auto reciprocal = [&] { return (Range::Bound{1} << shift) / divisor + 1; };
  while ((reciprocal() * divisor - (Range::Bound{1} << shift)) * size.range.high >= Range::Bound{1} << shift) ++shift;
  const auto quotient = [&](IntegerLanes& lanes, Value x) {
    const Operand factor{lanes.number(reciprocal()), {reciprocal(), reciprocal()}};
    return lanes.bits(ShiftRight, lanes.multiply({x, {0, size.range.high}}, factor), lanes.number(shift));
  };
  if (reciprocal() * size.range.high >> width() == 0 && shift < width()) return quotient(*this, size.value);
  IntegerLanes pairs(builder_, DType::Float64);
  const Value even = quotient(pairs, pairs.bits(And, size.value, pairs.number(0xFFFFFFFF)));
  const Value odd = quotient(pairs, pairs.bits(ShiftRight, size.value, pairs.number(32)));
  return pairs.bits(Or, even, pairs.bits(ShiftLeft, odd, pairs.number(32)));
}

}  // namespace rp::schedule
