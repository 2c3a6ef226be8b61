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

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

#include "cpu/simd/coefficients.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/vector_order-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops a vector's attributes.

// Works out a formula of one input for `count` vectors in turns, so that their latencies overlap.
template <class T, const Formula& formula, int count>
struct Evaluation {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using BitsTag = hn::RebindToUnsigned<D>;

  // `number` is a constant's bits, or a shift's length.
  template <FloatOp op, std::uint64_t number>
  static HWY_INLINE V compute(V a, V b, V c) {
    using enum FloatOp;
    constexpr BitsTag bits;
    if constexpr (op == Constant) return hn::BitCast(D(), hn::Set(bits, number));
    if constexpr (op == ShiftLeft) return hn::BitCast(D(), hn::ShiftLeft<number>(hn::BitCast(bits, a)));
    if constexpr (op == ShiftRight) return hn::BitCast(D(), hn::ShiftRight<number>(hn::BitCast(bits, a)));
    if constexpr (op == AddBits) return hn::BitCast(D(), hn::Add(hn::BitCast(bits, a), hn::BitCast(bits, b)));
    if constexpr (op == SubtractBits) return hn::BitCast(D(), hn::Sub(hn::BitCast(bits, a), hn::BitCast(bits, b)));
    if constexpr (op == Add) return hn::Add(a, b);
    if constexpr (op == Subtract) return hn::Sub(a, b);
    if constexpr (op == Multiply) return hn::Mul(a, b);
    if constexpr (op == Divide) return hn::Div(a, b);
    if constexpr (op == And) return hn::And(a, b);
    if constexpr (op == Or) return hn::Or(a, b);
    if constexpr (op == Equal) return hn::VecFromMask(D(), hn::Eq(a, b));
    if constexpr (op == Less) return hn::VecFromMask(D(), quiet::Lt(a, b));
    if constexpr (op == Lesser) return HWY_ARCH_X86 ? hn::Min(a, b) : hn::IfThenElse(hn::Lt(a, b), a, b);
    if constexpr (op == Greater) return HWY_ARCH_X86 ? hn::Max(a, b) : hn::IfThenElse(hn::Gt(a, b), a, b);
    if constexpr (op == MulAdd) return hn::MulAdd(a, b, c);
    if constexpr (op == NegMulAdd) return hn::NegMulAdd(a, b, c);
    if constexpr (op == Select) return hn::IfThenElse(hn::MaskFromVec(a), b, c);
  }

  template <int index>
  static HWY_INLINE void from(V (&terms)[formula.size][count]) {
    constexpr Formula::Term term = formula.terms[index];
    constexpr int a = std::max(term.inputs[0], 0);
    constexpr int b = std::max(term.inputs[1], 0);
    constexpr int c = std::max(term.inputs[2], 0);
    constexpr std::uint64_t number = term.op == FloatOp::Constant ? term.number : formula.terms[b].number;
#pragma GCC unroll 4
    for (int copy = 0; copy < count; ++copy) {
      terms[index][copy] = compute<term.op, number>(terms[a][copy], terms[b][copy], terms[c][copy]);
    }
    if constexpr (index + 1 < formula.size) from<index + 1>(terms);
  }

  // The input is the formula's first term. The results take its place.
  static HWY_INLINE void in_place(V* x) {
    V terms[formula.size][count];
#pragma GCC unroll 4
    for (int copy = 0; copy < count; ++copy) terms[0][copy] = x[copy];
    from<1>(terms);
#pragma GCC unroll 4
    for (int copy = 0; copy < count; ++copy) x[copy] = terms[formula.size - 1][copy];
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

template <class T>
struct VectorMath {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using IntegerTag = hn::RebindToSigned<D>;
  using Integers = hn::Vec<IntegerTag>;
  using Mask = hn::Mask<D>;
  using Fit = Coefficients<T>;

  using Format = FloatFormat<T>;
  static constexpr bool single = Format::single;
  static constexpr T rounder = Format::rounder;

  static HWY_INLINE V all(T value) { return hn::Set(D(), value); }
  static HWY_INLINE Integers bits(V x) { return hn::BitCast(IntegerTag(), x); }
  static HWY_INLINE V from_bits(Integers x) { return hn::BitCast(D(), x); }

  // It keeps a NaN in `x`.
  static HWY_INLINE V at_most(V x, T bound) {
    return HWY_ARCH_X86 ? hn::Min(all(bound), x) : hn::IfThenElse(hn::Gt(x, all(bound)), all(bound), x);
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

  template <const Formula& formula>
  static HWY_INLINE V evaluate(V x) {
    Evaluation<T, formula, 1>::in_place(&x);
    return x;
  }
  static HWY_INLINE Mask is_between(V x, T lowest, T highest) {
    return hn::And(quiet::Ge(x, all(lowest)), quiet::Le(x, all(highest)));
  }
  static HWY_INLINE Mask is_normal(V x) {
    return is_between(hn::Abs(x), std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  }
  template <const Formula& formula>
  static HWY_INLINE Mask is_in_domain(V x) {
    return is_between(x, formula.domain->lowest, formula.domain->highest);
  }
  static HWY_INLINE V exp(V x) { return evaluate<exp_formula<T>>(x); }
  static HWY_INLINE V expm1(V x) { return evaluate<expm1_formula<T>>(x); }
  static HWY_INLINE V log1p(V x) { return evaluate<log1p_formula<T>>(x); }

  static HWY_INLINE Mask is_far_from_overflow(V x) { return quiet::Lt(hn::Abs(x), all(Format::overflow_bound - 2)); }
  static HWY_INLINE V sinh(V x) {
    const V grown = expm1(hn::Abs(x));
    return hn::CopySignToAbs(hn::Mul(all(0.5), hn::Add(grown, hn::Div(grown, hn::Add(grown, all(1))))), x);
  }
  static HWY_INLINE V cosh(V x) {
    const V grown = exp(hn::Abs(x));
    return hn::MulAdd(all(0.5), grown, hn::Div(all(0.5), grown));
  }

  static constexpr T largest_squared = single ? 0x1p60 : 0x1p500;
  static HWY_INLINE Mask has_square(V x) { return quiet::Le(hn::Abs(x), all(largest_squared)); }
  static HWY_INLINE V asinh(V x) {
    const V excess = hn::Div(hn::Mul(x, x), hn::Add(all(1), hn::Sqrt(hn::MulAdd(x, x, all(1)))));
    return hn::CopySignToAbs(log1p(hn::Add(hn::Abs(x), excess)), x);
  }
  static HWY_INLINE Mask has_acosh(V x) { return is_between(x, 1, largest_squared); }
  static HWY_INLINE V acosh(V x) { return log1p(hn::Add(hn::Sub(x, all(1)), hn::Sqrt(hn::MulSub(x, x, all(1))))); }
  static HWY_INLINE Mask has_atanh(V x) { return quiet::Lt(hn::Abs(x), all(1)); }
  static HWY_INLINE V atanh(V x) {
    const V twice = hn::Add(hn::Abs(x), hn::Abs(x));
    return hn::CopySignToAbs(hn::Mul(all(0.5), log1p(hn::Div(twice, hn::Sub(all(1), hn::Abs(x))))), x);
  }

  // |x| = quadrant * pi / 2 + rest, with the sine and cosine of the rest. `quadrant` is right in its low bits.
  struct Angle {
    Integers quadrant;
    V sine;
    V cosine;
  };
  static HWY_INLINE Mask is_reducible(V x) { return quiet::Lt(hn::Abs(x), all(single ? 0x1p16 : 0x1p23)); }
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

  // For a slope from 0 to 1.
  static HWY_INLINE V low_angle(V slope) {
    const V square = hn::Mul(slope, slope);
    return hn::IfThenElse(hn::Eq(slope, all(1)), all(std::numbers::pi_v<T> / 4),
                          hn::MulAdd(hn::Mul(slope, square), polynomial<Fit::atan>(square), slope));
  }
  static HWY_INLINE V atan(V x) {
    const Mask steep = quiet::Gt(hn::Abs(x), all(1));
    const V angle = low_angle(hn::IfThenElse(steep, hn::Div(all(1), hn::Abs(x)), hn::Abs(x)));
    return hn::CopySignToAbs(hn::IfThenElse(steep, hn::Sub(all(std::numbers::pi_v<T> / 2), angle), angle), x);
  }

  static HWY_INLINE Mask has_direction(V y, V x) {
    const Mask is_origin = hn::And(hn::Eq(x, all(0)), hn::Eq(y, all(0)));
    return hn::AndNot(is_origin, hn::And(hn::IsFinite(x), hn::IsFinite(y)));
  }
  // It is measured from the nearest axis.
  static HWY_INLINE V atan2(V y, V x) {
    const Mask steep = quiet::Gt(hn::Abs(y), hn::Abs(x));
    const V angle = low_angle(hn::Div(hn::Min(hn::Abs(x), hn::Abs(y)), hn::Max(hn::Abs(x), hn::Abs(y))));
    const V axis = hn::IfThenElse(steep, all(std::numbers::pi_v<T> / 2),
                                  hn::IfThenElseZero(quiet::Lt(x, all(0)), all(std::numbers::pi_v<T>)));
    return hn::CopySign(hn::Add(axis, flip_sign(angle, hn::IfThenElse(steep, hn::Neg(x), x))), y);
  }
  // These two hold where `is_sine`.
  static HWY_INLINE Mask is_sine(V x) { return quiet::Le(hn::Abs(x), all(1)); }
  static HWY_INLINE V asin(V x) { return atan2(x, hn::Sqrt(hn::NegMulAdd(x, x, all(1)))); }
  static HWY_INLINE V acos(V x) { return atan2(hn::Abs(hn::Sqrt(hn::NegMulAdd(x, x, all(1)))), x); }

  // |a| = quotient * |b| + rest, exactly.
  struct Division {
    V quotient;
    V rest;
  };
  static HWY_INLINE Mask has_short_quotient(V a, V b) {
    constexpr T longest = rounder / 12;  // NumPy's own steps are exact below this.
    const V size = hn::IfThenElseZero(is_between(hn::Abs(b), 1 / largest_squared, largest_squared), hn::Abs(b));
    return quiet::Lt(hn::Abs(a), hn::Mul(size, all(longest)));
  }
  static HWY_INLINE Division divide(V a, V b) {
    const V guess = hn::Trunc(hn::Div(hn::Abs(a), hn::Abs(b)));
    const V quotient =
        hn::Sub(guess, hn::IfThenElseZero(quiet::Lt(hn::NegMulAdd(guess, hn::Abs(b), hn::Abs(a)), all(0)), all(1)));
    return {hn::Abs(quotient), hn::Abs(hn::NegMulAdd(quotient, hn::Abs(b), hn::Abs(a)))};
  }
  static HWY_INLINE Mask borrows(V a, V b, const Division& division) {
    return hn::And(quiet::Gt(division.rest, all(0)), hn::Xor(quiet::Lt(a, all(0)), quiet::Lt(b, all(0))));
  }
  // These three hold where `has_short_quotient`, and have the bits of the plain loops.
  static HWY_INLINE V fmod(V a, V b) { return hn::CopySignToAbs(divide(a, b).rest, a); }
  static HWY_INLINE V remainder(V a, V b) {
    const Division division = divide(a, b);
    const V rest = hn::CopySignToAbs(division.rest, a);
    return hn::CopySign(hn::Add(rest, hn::IfThenElseZero(borrows(a, b, division), b)), b);
  }
  static HWY_INLINE V floor_divide(V a, V b) {
    const Division division = divide(a, b);
    const V size = hn::Add(division.quotient, hn::IfThenElseZero(borrows(a, b, division), all(1)));
    return hn::CopySignToAbs(size, hn::Xor(a, b));
  }

  static HWY_INLINE V erf(V x) {
    const V size = at_most(hn::Abs(x), single ? 4 : 6);  // Beyond this it rounds to 1.
    const V square = hn::Mul(size, size);
    const V near = hn::MulAdd(size, polynomial<Fit::erf>(square), size);
    const V tail = polynomial<Fit::scaled_erfc>(hn::Div(hn::Sub(size, all(2)), hn::Add(size, all(2))));
    const V far = hn::NegMulAdd(exp(hn::Neg(square)), tail, all(1));
    return hn::CopySign(hn::IfThenElse(quiet::Lt(size, all(1)), near, far), x);
  }

  // For doubles only. The exponential would magnify what rounding takes from the square.
  static HWY_INLINE Mask has_normal_erfc(V x) { return quiet::Lt(hn::Abs(x), all(26.5)); }
  static HWY_INLINE V erfc(V x) {
    const V size = hn::Abs(x);
    const V square = hn::Mul(x, x);
    const V curve = polynomial<Fit::whole_erfc>(hn::Div(hn::Sub(size, all(4)), hn::Add(size, all(4))));
    const V excess = hn::MulAdd(hn::NegMulAdd(x, x, square), hn::Add(curve, all(1)), curve);
    const V twice = hn::Add(size, size);
    const V inverse = hn::Div(all(1), hn::Add(twice, all(1)));
    const V quotient = hn::MulAdd(excess, inverse, inverse);
    const V rest = hn::Add(hn::Sub(hn::NegMulAdd(quotient, twice, all(1)), quotient), excess);
    const V tail = hn::Mul(exp(hn::Neg(square)), hn::MulAdd(rest, inverse, quotient));
    // Differences of values near 1 are common, so those are rounded only once.
    return hn::IfThenElse(quiet::Lt(size, all(0.5)), hn::Sub(all(1), hn::MulAdd(x, polynomial<Fit::erf>(square), x)),
                          hn::IfThenElse(quiet::Lt(x, all(0)), hn::Sub(all(2), tail), tail));
  }
};

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
