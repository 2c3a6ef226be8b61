// Powers, roots and logarithms to other bases, on vectors of doubles. They carry twice the digits on the way, so a
// result that a double can hold comes out exactly, as in 10 ** 3 and log2(8).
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
#include <limits>
#include <numbers>

#include "cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA

class ExtendedMath {
  using M = VectorMath<double>;
  using D = M::D;
  using V = M::V;
  using Limits = std::numeric_limits<double>;

 public:
  static HWY_INLINE M::Mask is_positive(V x) { return M::is_between(x, Limits::min(), Limits::max()); }
  static HWY_INLINE M::Mask is_normal(V x) { return is_positive(hn::Abs(x)); }
  static HWY_INLINE M::Mask is_moderate(V x) { return hn::Lt(hn::Abs(x), M::all(0x1p900)); }

  // These two hold where `is_positive`.
  static HWY_NOINLINE V log2(V x) { return rounded(times(log(x), std::numbers::log2e, 0x1.777d0ffda0d24p-56)); }
  static HWY_NOINLINE V log10(V x) { return rounded(times(log(x), std::numbers::log10e, 0x1.95355baaafad3p-57)); }
  // Where `is_moderate`.
  static HWY_NOINLINE V exp2(V x) { return exp(times({M::all(Format::ln2_high), M::all(Format::ln2_low)}, x)); }
  // Where `is_normal`.
  static HWY_NOINLINE V cbrt(V x) {
    return hn::CopySignToAbs(exp(times(log(hn::Abs(x)), 1.0 / 3, 0x1.5555555555555p-56)), x);
  }

  // A negative base needs a whole exponent, and zero a positive one.
  static HWY_INLINE M::Mask has_plain_power(V x, V y) {
    const V zero = hn::Zero(D());
    const auto has_size = hn::Or(is_normal(x), hn::And(hn::Eq(x, zero), hn::Gt(y, zero)));
    return hn::And(hn::And(has_size, is_moderate(y)), hn::Or(hn::Ge(x, zero), is_whole(y)));
  }
  static HWY_NOINLINE V pow(V x, V y) {
    const auto is_zero = hn::Eq(x, hn::Zero(D()));
    const V size = exp(times(log(hn::IfThenElse(is_zero, M::all(1), hn::Abs(x))), y));
    const auto is_odd = hn::AndNot(is_whole(hn::Mul(y, M::all(0.5))), is_whole(y));
    return M::flip_sign(hn::IfThenZeroElse(is_zero, size), hn::IfThenElseZero(is_odd, x));
  }

 private:
  using Format = FloatFormat<double>;

  // Their sum.
  struct Pair {
    V high;
    V low;
  };

  static constexpr double short_ln2 = 0x1.62e42fefa38p-1;  // Any exponent times this is exact.
  static constexpr double rest_of_ln2 = 0x1.ef35793c7673p-45;
  // (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, in s^2.
  static constexpr std::array series{2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13,
                                     2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23};

  static HWY_INLINE M::Mask is_whole(V x) { return hn::Eq(hn::Trunc(x), x); }
  static HWY_INLINE V rounded(const Pair& x) { return hn::Add(x.high, x.low); }

  // `a` is zero, or no smaller than `b`.
  static HWY_INLINE Pair sum(V a, V b) {
    const V high = hn::Add(a, b);
    return {high, hn::Add(hn::Sub(a, high), b)};
  }
  static HWY_INLINE Pair times(const Pair& a, V b) {
    const V high = hn::Mul(a.high, b);
    return {high, hn::MulAdd(a.low, b, hn::MulSub(a.high, b, high))};
  }
  static HWY_INLINE Pair times(const Pair& a, const Pair& b) {
    const Pair most = times(a, b.high);
    return {most.high, hn::MulAdd(a.high, b.low, most.low)};
  }
  static HWY_INLINE Pair times(const Pair& a, double high, double low) { return times(a, {M::all(high), M::all(low)}); }

  // To about 64 bits. With x = 2^exponent * (1 + fraction), it takes log(1 + fraction) as 2 atanh(s).
  static HWY_INLINE Pair log(V x) {
    constexpr hn::RebindToUnsigned<D> words;
    constexpr auto lowest = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
    const auto carried = hn::Add(hn::BitCast(words, x), hn::Set(words, std::bit_cast<std::uint64_t>(1.0) - lowest));
    const auto mantissa = hn::And(carried, hn::Set(words, std::bit_cast<std::uint64_t>(Limits::min()) - 1));
    const V fraction = hn::Sub(hn::BitCast(D(), hn::Add(mantissa, hn::Set(words, lowest))), M::all(1));
    const V biased = hn::Or(hn::BitCast(D(), hn::ShiftRight<Format::mantissa_bits>(carried)), M::all(Format::rounder));
    const V exponent = hn::Sub(biased, M::all(Format::rounder + Format::exponent_bias));

    const Pair divisor = sum(M::all(2), fraction);
    const V inverse = hn::Div(M::all(1), divisor.high);
    const V s = hn::Mul(fraction, inverse);
    const V s_low = hn::Mul(hn::NegMulAdd(s, divisor.low, hn::NegMulAdd(s, divisor.high, fraction)), inverse);
    const V square = hn::Mul(s, s);
    const Pair factor = sum(M::all(2.0 / 3), hn::Mul(square, M::polynomial<series>(square)));
    const Pair tail = times(times({square, hn::MulSub(s, s, square)}, s),
                            {factor.high, hn::Add(factor.low, M::all(0x1.5555555555555p-55))});
    const V slope = hn::MulAdd(hn::MulAdd(square, square, square), M::all(2), M::all(2));

    const Pair head = sum(hn::Mul(exponent, M::all(short_ln2)), hn::Add(s, s));
    const Pair whole = sum(head.high, tail.high);
    const V small = hn::MulAdd(exponent, M::all(rest_of_ln2), hn::MulAdd(s_low, slope, tail.low));
    return {whole.high, hn::Add(hn::Add(head.low, whole.low), small)};
  }

  // Scales by two factors, since the power of two itself may be out of range.
  static HWY_INLINE V exp(const Pair& x) {
    constexpr hn::RebindToUnsigned<D> words;
    constexpr double offset = Format::rounder + 2 * Format::exponent_bias;
    const V high = hn::Max(M::all(-746), hn::Min(M::all(Format::overflow_bound), x.high));
    const V shifted = hn::MulAdd(high, M::all(std::numbers::log2e), M::all(offset));
    const V n = hn::Sub(shifted, M::all(offset));
    const V rest = hn::NegMulAdd(n, M::all(Format::ln2_high), high);
    const V low = hn::NegMulAdd(n, M::all(Format::ln2_low), hn::IfThenElseZero(hn::Eq(high, x.high), x.low));
    const Pair line = sum(M::all(1), rest);
    const V curve = hn::MulAdd(hn::Mul(rest, rest), M::polynomial<M::Fit::expm1>(rest), line.low);
    const V value = hn::Add(line.high, hn::MulAdd(low, hn::Add(line.high, curve), curve));
    const auto half = hn::ShiftRight<1>(hn::BitCast(words, shifted));
    const auto other_half = hn::Sub(hn::BitCast(words, shifted), half);
    return hn::Mul(hn::Mul(value, hn::BitCast(D(), hn::ShiftLeft<Format::mantissa_bits>(half))),
                   hn::BitCast(D(), hn::ShiftLeft<Format::mantissa_bits>(other_half)));
  }
};

#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
