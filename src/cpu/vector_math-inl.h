// Elementary functions on whole vectors, within 4 ULP, for targets with fused multiply-add. No lane affects another.
// Some hold only where a stated test of the argument does; the caller sends other arguments to the C library.
// Highway includes this once per target, hence the toggling guard.
#if defined(REPRISE_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_CPU_VECTOR_MATH_INL_H
#undef REPRISE_CPU_VECTOR_MATH_INL_H
#else
#define REPRISE_CPU_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <limits>
#include <numbers>

#include "cpu/coefficients.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct VectorMath {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using IntegerTag = hn::RebindToSigned<D>;
  using Integers = hn::Vec<IntegerTag>;
  using Mask = hn::Mask<D>;
  using Fit = Coefficients<T>;

  static constexpr bool single = sizeof(T) == 4;
  static constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;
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

  // The polynomial with these coefficients. Even and odd terms form two chains, which halves the latency.
  template <const auto& coefficients>
  static HWY_INLINE V polynomial(V x) {
    const V square = hn::Mul(x, x);
    return hn::MulAdd(every_other<coefficients, 1>(square), x, every_other<coefficients, 0>(square));
  }
  template <const auto& coefficients, std::size_t first>
  static HWY_INLINE V every_other(V square) {
    constexpr auto coefficient = static_cast<T>(coefficients[first]);
    if constexpr (first + 2 >= coefficients.size()) {
      return all(coefficient);
    } else {
      return hn::MulAdd(every_other<coefficients, first + 2>(square), square, all(coefficient));
    }
  }

  // e^x = 2^n * (1 + fraction). The low bits of `exponent` hold n plus a bias of the caller's choice.
  struct Exponential {
    Integers exponent;
    V fraction;
  };
  template <bool precise = true>  // Otherwise the error grows with n.
  static HWY_INLINE Exponential split_exponential(V x, int bias) {
    const V shifted = hn::MulAdd(x, all(std::numbers::log2e_v<T>), all(rounder + bias));
    const V n = hn::Sub(shifted, all(rounder + bias));
    V rest = hn::NegMulAdd(n, all(ln2_high), x);
    if constexpr (precise) rest = hn::NegMulAdd(n, all(ln2_low), rest);
    return {bits(shifted), hn::MulAdd(hn::Mul(rest, rest), polynomial<Fit::expm1>(rest), rest)};
  }
  static HWY_INLINE V with_exponent(Integers biased) { return from_bits(hn::ShiftLeft<mantissa_bits>(biased)); }

  static HWY_INLINE V exp(V x) {
    // Two factors, since 2^n itself may be out of range.
    const auto [exponent, fraction] =
        split_exponential(at_least(at_most(x, overflow_bound), single ? -104 : -746), 2 * exponent_bias);
    const Integers half =
        hn::BitCast(IntegerTag(), hn::ShiftRight<1>(hn::BitCast(hn::RebindToUnsigned<D>(), exponent)));
    const V factor = with_exponent(half);
    return hn::Mul(hn::MulAdd(fraction, factor, factor), with_exponent(hn::Sub(exponent, half)));
  }

  static HWY_INLINE V expm1(V x) {
    const auto [exponent, fraction] = split_exponential(at_least(at_most(x, overflow_bound), -50), exponent_bias - 1);
    const V half_scale = with_exponent(exponent);
    const V half = hn::MulAdd(half_scale, fraction, hn::Sub(half_scale, all(0.5)));
    return hn::IfThenElse(hn::Lt(hn::Abs(x), all(0x1p-60)), x, hn::Add(half, half));
  }

  // With g = e^(2x) - 1, it is g / (g + 2), which hardly depends on g when that is large.
  static HWY_INLINE V tanh(V x) {
    const V size = at_most(hn::Abs(x), 20);
    const auto [exponent, fraction] = split_exponential<false>(hn::Add(size, size), exponent_bias);
    const V scale = with_exponent(exponent);
    const V grown = hn::MulAdd(scale, fraction, hn::Sub(scale, all(1)));
    return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, all(2))), x);
  }

  static HWY_INLINE Mask is_positive_normal(V x) {
    return hn::And(hn::Ge(x, all(std::numeric_limits<T>::min())), hn::Le(x, all(std::numeric_limits<T>::max())));
  }

  // log(x) + extra, from x = 2^n * (1 + f) and log(1 + f) = 2 atanh(s) with s = f / (2 + f).
  static HWY_INLINE V log_of_normal(V x, V extra) {
    const Integers n = hn::ShiftRight<mantissa_bits>(hn::Sub(bits(x), bits(all(std::numbers::sqrt2_v<T> / 2))));
    const V f = hn::Sub(from_bits(hn::Sub(bits(x), hn::ShiftLeft<mantissa_bits>(n))), all(1));
    const V exponent = hn::Sub(from_bits(hn::Add(n, bits(all(rounder)))), all(rounder));
    const V s = hn::Div(f, hn::Add(f, all(2)));
    const V square = hn::Mul(s, s);
    const V shortfall = hn::NegMulAdd(square, polynomial<Fit::log>(square), f);
    const V small = hn::NegMulAdd(s, shortfall, hn::MulAdd(exponent, all(ln2_low), extra));
    return hn::MulAdd(exponent, all(ln2_high), hn::Add(f, small));
  }

  // Where `is_positive_normal`.
  static HWY_INLINE V log(V x) { return log_of_normal(x, all(0)); }

  static HWY_INLINE Mask is_finite_above_minus_one(V x) { return is_positive_normal(hn::Add(x, all(1))); }
  static HWY_INLINE V log1p(V x) {
    const V sum = hn::Add(x, all(1));
    const V lost = hn::Sub(x, hn::Sub(sum, all(1)));
    return hn::IfThenElse(hn::Eq(sum, all(1)), x, log_of_normal(sum, hn::Div(lost, sum)));
  }

  static HWY_INLINE Mask is_far_from_overflow(V x) { return hn::Lt(hn::Abs(x), all(overflow_bound - 2)); }
  static HWY_INLINE V sinh(V x) {
    const V grown = expm1(hn::Abs(x));
    return hn::CopySignToAbs(hn::Mul(all(0.5), hn::Add(grown, hn::Div(grown, hn::Add(grown, all(1))))), x);
  }
  static HWY_INLINE V cosh(V x) {
    const V grown = exp(hn::Abs(x));
    return hn::MulAdd(all(0.5), grown, hn::Div(all(0.5), grown));
  }

  // |x| = quadrant * pi / 2 + rest, with the sine and cosine of the rest. `quadrant` is right in its low bits.
  struct Angle {
    Integers quadrant;
    V sine;
    V cosine;
  };
  static HWY_INLINE Mask is_reducible(V x) { return hn::Lt(hn::Abs(x), all(single ? 0x1p16 : 0x1p23)); }
  static HWY_INLINE Angle reduce_angle(V x) {
    const V shifted = hn::MulAdd(hn::Abs(x), all(2 * std::numbers::inv_pi_v<T>), all(rounder));
    const V n = hn::Sub(shifted, all(rounder));
    V rest = hn::NegMulAdd(n, all(std::numbers::pi_v<T> / 2), hn::Abs(x));
    rest = hn::NegMulAdd(n, all(single ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54), rest);
    rest = hn::NegMulAdd(n, all(single ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110), rest);
    const V square = hn::Mul(rest, rest);
    return {bits(shifted), hn::MulAdd(hn::Mul(rest, square), polynomial<Fit::sin>(square), rest),
            hn::MulAdd(square, polynomial<Fit::cos>(square), all(1))};
  }
  static HWY_INLINE V flip_sign(V x, V sign) { return hn::Xor(x, hn::And(sign, hn::SignBit(D()))); }
  // The sine of `angle` plus `turns` right angles.
  static HWY_INLINE V sine(const Angle& angle, int turns) {
    const Integers quadrant = hn::Add(angle.quadrant, hn::Set(IntegerTag(), turns));
    const Mask odd = hn::RebindMask(D(), hn::TestBit(quadrant, hn::Set(IntegerTag(), 1)));
    return flip_sign(hn::IfThenElse(odd, angle.cosine, angle.sine),
                     from_bits(hn::ShiftLeft<8 * sizeof(T) - 2>(quadrant)));
  }

  // These three hold where `is_reducible`.
  static HWY_INLINE V sin(V x) { return flip_sign(sine(reduce_angle(x), 0), x); }
  static HWY_INLINE V cos(V x) { return sine(reduce_angle(x), 1); }
  static HWY_INLINE V tan(V x) {
    const Angle angle = reduce_angle(x);
    return flip_sign(hn::Div(sine(angle, 0), sine(angle, 1)), x);
  }

  static HWY_INLINE V atan(V x) {
    const Mask steep = hn::Gt(hn::Abs(x), all(1));
    const V slope = hn::IfThenElse(steep, hn::Div(all(1), hn::Abs(x)), hn::Abs(x));
    const V square = hn::Mul(slope, slope);
    const V angle = hn::MulAdd(hn::Mul(slope, square), polynomial<Fit::atan>(square), slope);
    return hn::CopySignToAbs(hn::IfThenElse(steep, hn::Sub(all(std::numbers::pi_v<T> / 2), angle), angle), x);
  }

  static HWY_INLINE V erf(V x) {
    const V size = at_most(hn::Abs(x), single ? 4 : 6);  // Beyond this it rounds to 1.
    const V square = hn::Mul(size, size);
    const V near = hn::MulAdd(size, polynomial<Fit::erf>(square), size);
    const V tail = polynomial<Fit::scaled_erfc>(hn::Div(hn::Sub(size, all(2)), hn::Add(size, all(2))));
    const V far = hn::NegMulAdd(exp(hn::Neg(square)), tail, all(1));
    return hn::CopySign(hn::IfThenElse(hn::Lt(size, all(1)), near, far), x);
  }
};

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
