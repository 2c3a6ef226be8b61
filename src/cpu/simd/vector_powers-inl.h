// `pow` of doubles, for vectors of any width, so that one element alone gets the bits that it has among others. Tables
// keep the polynomials short, since a loop often waits for one power before it can begin the next. The error is a
// little over half an ULP, so a result that a double can hold comes out exactly.
// Highway includes this once per target, hence the toggling guard.
#if defined(REPRISE_CPU_VECTOR_POWERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_CPU_VECTOR_POWERS_INL_H
#undef REPRISE_CPU_VECTOR_POWERS_INL_H
#else
#define REPRISE_CPU_VECTOR_POWERS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

#include "cpu/simd/formula.h"
#include "cpu/simd/power_tables.h"

#if HWY_NATIVE_FMA
HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class D>
class VectorPowers {
  using V = hn::Vec<D>;
  using BitsTag = hn::RebindToUnsigned<D>;
  using Bits = hn::Vec<BitsTag>;
  using Format = FloatFormat<double>;
  static constexpr int mantissa_bits = Format::mantissa_bits;

  struct Pair {
    V first;
    V second;
  };

  static HWY_INLINE V all(double value) { return hn::Set(D(), value); }
  static HWY_INLINE Bits all_bits(std::uint64_t value) { return hn::Set(BitsTag(), value); }
  static HWY_INLINE V line(V x, double slope, double start) { return hn::MulAdd(x, all(slope), all(start)); }
  static HWY_INLINE V power_of_two(Bits biased) { return hn::BitCast(D(), hn::ShiftLeft<mantissa_bits>(biased)); }

  // Two adjacent columns of a table, in the row that the low bits of each lane name. Gathers would be slower.
  template <class Row>
  static HWY_INLINE Pair look_up(const std::array<Row, power_tables::size>& table, double Row::*column, Bits rows) {
    constexpr std::size_t lanes = hn::MaxLanes(D());
    const auto at = [&](std::uint64_t row) { return &(table[row % power_tables::size].*column); };
    if constexpr (lanes == 1) {
      return {all(at(hn::GetLane(rows))[0]), all(at(hn::GetLane(rows))[1])};
    } else {
      std::array<std::uint64_t, lanes> each;
      hn::StoreU(rows, BitsTag(), each.data());
      const auto load = [&](std::size_t lane) HWY_ATTR {
        if constexpr (lanes == 2) {
          return hn::LoadU(D(), at(each[lane]));
        } else {
          constexpr hn::Half<D> half;
          return hn::Combine(D(), hn::LoadU(half, at(each[lane + 2])), hn::LoadU(half, at(each[lane])));
        }
      };
      const V even = load(0);
      const V odd = load(1);
      return {hn::InterleaveLower(D(), even, odd), hn::InterleaveUpper(D(), even, odd)};
    }
  }

  // The rounded sum, and what that has lost. `a` is zero, or no smaller than `b`.
  static HWY_INLINE Pair sum(V a, V b) {
    const V rounded = hn::Add(a, b);
    return {rounded, hn::Add(hn::Sub(a, rounded), b)};
  }

  // As a sum of two, to about 68 bits. x = 2^exponent * (1 + r) / inverse, with |r| under 0.006.
  static HWY_INLINE Pair log(V x) {
    using power_tables::Logarithm;
    constexpr std::uint64_t carry = std::bit_cast<std::uint64_t>(1.0) - power_tables::lowest_bits;
    const Bits carried = hn::Add(hn::BitCast(BitsTag(), x), all_bits(carry));
    const Bits row = hn::ShiftRight<mantissa_bits - power_tables::index_bits>(carried);
    const Bits mantissa = hn::And(carried, all_bits((std::uint64_t{1} << mantissa_bits) - 1));
    const V reduced = hn::BitCast(D(), hn::Add(mantissa, all_bits(power_tables::lowest_bits)));
    const V biased = hn::Or(hn::BitCast(D(), hn::ShiftRight<mantissa_bits>(carried)), all(Format::rounder));
    const V exponent = hn::Sub(biased, all(Format::rounder + Format::exponent_bias));
    const auto [inverse, high] = look_up(power_tables::logarithms, &Logarithm::inverse, row);
    const V low = look_up(power_tables::logarithms, &Logarithm::low, row).first;

    const V r = hn::MulSub(reduced, inverse, all(1));
    const V half = hn::Mul(r, all(-0.5));
    const V parabola = hn::Mul(half, r);
    const Pair linear = sum(hn::MulAdd(exponent, all(Format::short_ln2), high), r);
    const Pair quadratic = sum(linear.first, parabola);
    const V square = hn::Mul(r, r);
    const V early = hn::MulAdd(line(r, -1.0 / 6, 1.0 / 5), square, line(r, -1.0 / 4, 1.0 / 3));
    const V late = hn::MulAdd(square, all(1.0 / 9), line(r, -1.0 / 8, 1.0 / 7));
    const V series = hn::MulAdd(late, hn::Mul(square, square), early);
    const V small = hn::Add(hn::MulAdd(exponent, all(Format::rest_of_ln2), low), hn::MulSub(half, r, parabola));
    const V lost = hn::Add(hn::Add(small, linear.second), quadratic.second);
    return sum(quadratic.first, hn::MulAdd(hn::Mul(square, r), series, lost));
  }

  // Of x + rest. It scales by two factors, since the power of two itself may be out of range.
  static HWY_INLINE V exp(V x, V rest) {
    constexpr double rows = power_tables::size;
    constexpr double offset = Format::rounder + 2 * Format::exponent_bias * rows;
    const V shifted = line(x, rows * std::numbers::log2e, offset);
    const V n = hn::Sub(shifted, all(offset));
    const V r =
        hn::Add(hn::NegMulAdd(n, all(Format::ln2_high / rows), x), hn::NegMulAdd(n, all(Format::ln2_low / rows), rest));
    const Bits row = hn::BitCast(BitsTag(), shifted);
    const auto [high, share] = look_up(power_tables::powers, &power_tables::Power::high, row);
    const Bits exponent = hn::ShiftRight<power_tables::index_bits>(row);
    const Bits half = hn::ShiftRight<1>(exponent);
    const V scale = hn::Mul(high, power_of_two(half));
    const V square = hn::Mul(r, r);
    const V curve = hn::MulAdd(line(r, 1.0 / 120, 1.0 / 24), square, line(r, 1.0 / 6, 0.5));
    const V growth = hn::MulAdd(square, curve, hn::Add(r, share));
    return hn::Mul(hn::MulAdd(scale, growth, scale), power_of_two(hn::Sub(exponent, half)));
  }

 public:
  static constexpr double largest_exponent = 0x1p900;

  // For a normal base above zero.
  static HWY_INLINE V of_positive(V x, V y) {
    const auto [high, low] = log(x);
    const V product = hn::Mul(y, high);
    const V rest = hn::MulAdd(y, low, hn::MulSub(y, high, product));
    constexpr double underflow_bound = -746;
    if (HWY_LIKELY(hn::AllTrue(D(), hn::Lt(hn::Abs(product), all(Format::overflow_bound))))) return exp(product, rest);
    const V clamped = hn::Max(hn::Min(product, all(Format::overflow_bound)), all(underflow_bound));
    return exp(clamped, hn::IfThenElseZero(hn::Eq(clamped, product), rest));
  }

  // For a base that is normal or zero. A negative one needs a whole exponent, and zero a positive one.
  static HWY_INLINE V of(V x, V y) {
    const auto is_zero = hn::Eq(x, all(0));
    const V size = hn::IfThenZeroElse(is_zero, of_positive(hn::IfThenElse(is_zero, all(1), hn::Abs(x)), y));
    const V half = hn::Mul(y, all(0.5));
    const auto is_odd = hn::Eq(hn::Sub(half, hn::Floor(half)), all(0.5));
    return hn::Or(size, hn::IfThenElseZero(is_odd, hn::And(x, all(-0.0))));
  }
};

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
