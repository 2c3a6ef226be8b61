// Elementary functions on whole vectors, within 4 ULP, for targets with fused multiply-add. No lane affects another.
// Highway includes this once per target, hence the toggling guard.
#if defined(REPRISE_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_CPU_VECTOR_MATH_INL_H
#undef REPRISE_CPU_VECTOR_MATH_INL_H
#else
#define REPRISE_CPU_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct VectorMath {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using IntegerTag = hn::RebindToSigned<D>;
  using Integers = hn::Vec<IntegerTag>;

  static constexpr bool single = sizeof(T) == 4;
  static constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
  static constexpr T ln2_high = std::numbers::ln2_v<T>;
  static constexpr T ln2_low = single ? -0x1.05c61p-29 : 0x1.abc9e3b39803fp-56;
  static constexpr T overflow_bound = single ? 89 : 710;
  // Adding this rounds to a whole number and leaves it in the low bits.
  static constexpr T rounder = single ? 0x1.8p23 : 0x1.8p52;

  static HWY_INLINE V all(T value) { return hn::Set(D(), value); }
  static HWY_INLINE Integers bits(V x) { return hn::BitCast(IntegerTag(), x); }
  static HWY_INLINE V from_bits(Integers x) { return hn::BitCast(D(), x); }

  // Both keep a NaN in `x`.
  static HWY_INLINE V at_most(V x, T bound) {
    return HWY_ARCH_X86 ? hn::Min(all(bound), x) : hn::IfThenElse(hn::Gt(x, all(bound)), all(bound), x);
  }
  static HWY_INLINE V at_least(V x, T bound) {
    return HWY_ARCH_X86 ? hn::Max(all(bound), x) : hn::IfThenElse(hn::Lt(x, all(bound)), all(bound), x);
  }

  static constexpr double inverse_factorial(int n) { return n < 2 ? 1 : inverse_factorial(n - 1) / n; }
  static constexpr double expm1_term(int n) { return inverse_factorial(n + 2); }
  static constexpr double sin_term(int n) { return (n % 2 == 0 ? 1 : -1) * inverse_factorial(2 * n + 1); }
  static constexpr double cos_term(int n) { return (n % 2 == 0 ? 1 : -1) * inverse_factorial(2 * n); }
  static constexpr double log_term(int n) { return 2.0 / (2 * n + 3); }

  // The sum of term(n) * x^n. Even and odd terms form two chains, which halves the latency.
  template <double (*term)(int), int terms>
  static HWY_INLINE V series(V x) {
    const V square = hn::Mul(x, x);
    return hn::MulAdd(every_other<term, 1, terms>(square), x, every_other<term, 0, terms>(square));
  }
  template <double (*term)(int), int first, int terms>
  static HWY_INLINE V every_other(V square) {
    constexpr auto coefficient = static_cast<T>(term(first));
    if constexpr (first + 2 >= terms) {
      return all(coefficient);
    } else {
      return hn::MulAdd(every_other<term, first + 2, terms>(square), square, all(coefficient));
    }
  }

  // Recomputes with the C library the lanes that are not `usual`.
  static HWY_INLINE V mend(V result, hn::Mask<D> usual, V x, T (*exact)(T)) {
    return HWY_LIKELY(hn::AllTrue(D(), usual)) ? result : hn::IfThenElse(usual, result, each_lane(x, exact));
  }
  static HWY_NOINLINE V each_lane(V x, T (*function)(T)) {
    std::array<T, hn::MaxLanes(D())> lanes;
    hn::StoreU(x, D(), lanes.data());
    for (T& lane : lanes) lane = function(lane);
    return hn::LoadU(D(), lanes.data());
  }

  // e^x = 2^n * (1 + fraction). `n` is right in its low bits, which are all that `two_to` uses.
  struct Exponential {
    Integers n;
    V fraction;
  };
  static HWY_INLINE Exponential split_exponential(V x) {
    const V shifted = hn::MulAdd(x, all(std::numbers::log2e_v<T>), all(rounder));
    const V n = hn::Sub(shifted, all(rounder));
    const V rest = hn::NegMulAdd(n, all(ln2_low), hn::NegMulAdd(n, all(ln2_high), x));
    return {bits(shifted), hn::MulAdd(hn::Mul(rest, rest), series < expm1_term, single ? 6 : 12 > (rest), rest)};
  }
  static HWY_INLINE V two_to(Integers n, T times = 1) {
    return from_bits(hn::Add(hn::ShiftLeft<mantissa_bits>(n), bits(all(times))));
  }

  static HWY_INLINE V exp(V x) {
    const auto [n, fraction] = split_exponential(at_least(at_most(x, overflow_bound), single ? -104 : -746));
    // Two factors, since 2^n itself may be out of range.
    const Integers half = hn::BitCast(IntegerTag(), hn::ShiftRight<1>(hn::BitCast(hn::RebindToUnsigned<D>(), n)));
    const V factor = two_to(half);
    return hn::Mul(hn::MulAdd(fraction, factor, factor), two_to(hn::Sub(n, half)));
  }

  static HWY_INLINE V expm1(V x) {
    const auto [n, fraction] = split_exponential(at_least(at_most(x, overflow_bound), -50));
    const V half_scale = two_to(n, 0.5);
    const V half = hn::MulAdd(half_scale, fraction, hn::Sub(half_scale, all(0.5)));
    return hn::IfThenElse(hn::Lt(hn::Abs(x), all(0x1p-60)), x, hn::Add(half, half));
  }

  static HWY_INLINE V tanh(V x) {
    const V size = at_most(hn::Abs(x), 20);
    const auto [n, fraction] = split_exponential(hn::Add(size, size));
    const V scale = two_to(n);
    const V grown = hn::MulAdd(scale, fraction, hn::Sub(scale, all(1)));
    return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, all(2))), x);
  }

  static HWY_INLINE hn::Mask<D> is_positive_normal(V x) {
    return hn::And(hn::Ge(x, all(std::numeric_limits<T>::min())), hn::Le(x, all(std::numeric_limits<T>::max())));
  }

  // log(x) + extra, from x = 2^n * (1 + f) and log(1 + f) = 2 atanh(s) with s = f / (2 + f).
  static HWY_INLINE V log_of_normal(V x, V extra) {
    const Integers n = hn::ShiftRight<mantissa_bits>(hn::Sub(bits(x), bits(all(std::numbers::sqrt2_v<T> / 2))));
    const V f = hn::Sub(from_bits(hn::Sub(bits(x), hn::ShiftLeft<mantissa_bits>(n))), all(1));
    const V exponent = hn::Sub(from_bits(hn::Add(n, bits(all(rounder)))), all(rounder));
    const V s = hn::Div(f, hn::Add(f, all(2)));
    const V square = hn::Mul(s, s);
    const V shortfall = hn::NegMulAdd(square, series < log_term, single ? 4 : 10 > (square), f);
    const V small = hn::NegMulAdd(s, shortfall, hn::MulAdd(exponent, all(ln2_low), extra));
    return hn::MulAdd(exponent, all(ln2_high), hn::Add(f, small));
  }

  static HWY_INLINE V log(V x) { return mend(log_of_normal(x, all(0)), is_positive_normal(x), x, std::log); }

  static HWY_INLINE V log1p(V x) {
    const V sum = hn::Add(x, all(1));
    const V lost = hn::Sub(x, hn::Sub(sum, all(1)));
    const V result = hn::IfThenElse(hn::Eq(sum, all(1)), x, log_of_normal(sum, hn::Div(lost, sum)));
    return mend(result, is_positive_normal(sum), x, std::log1p);
  }

  // sin(size + turns * pi / 2), where `is_reducible(size)`.
  static HWY_INLINE V sine(V size, int turns) {
    const V shifted = hn::MulAdd(size, all(2 * std::numbers::inv_pi_v<T>), all(rounder));
    const V n = hn::Sub(shifted, all(rounder));
    V rest = hn::NegMulAdd(n, all(std::numbers::pi_v<T> / 2), size);
    rest = hn::NegMulAdd(n, all(single ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54), rest);
    rest = hn::NegMulAdd(n, all(single ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110), rest);
    const V square = hn::Mul(rest, rest);
    const Integers quadrant = hn::Add(bits(shifted), hn::Set(IntegerTag(), turns));
    const auto odd = hn::RebindMask(D(), hn::TestBit(quadrant, hn::Set(IntegerTag(), 1)));
    const V value = hn::IfThenElse(odd, series < cos_term, single ? 6 : 9 > (square),
                                   hn::Mul(rest, series < sin_term, single ? 5 : 9 > (square)));
    return hn::Xor(value, hn::And(from_bits(hn::ShiftLeft<8 * sizeof(T) - 2>(quadrant)), hn::SignBit(D())));
  }
  static HWY_INLINE hn::Mask<D> is_reducible(V x) { return hn::Lt(hn::Abs(x), all(single ? 0x1p16 : 0x1p23)); }

  static HWY_INLINE V sin(V x) {
    return mend(hn::Xor(sine(hn::Abs(x), 0), hn::And(x, hn::SignBit(D()))), is_reducible(x), x, std::sin);
  }
  static HWY_INLINE V cos(V x) { return mend(sine(hn::Abs(x), 1), is_reducible(x), x, std::cos); }
};

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
