// Cube roots, powers of two and logarithms to other bases, of doubles. They carry twice the digits on the way, so a
// result that a double can hold comes out exactly, as in cbrt(27) and log2(8).
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "cpu/simd/formula.h"

namespace rp::cpu {

class ExtendedFormulas {
  using enum FloatOp;
  using Format = FloatFormat<double>;
  using Limits = std::numeric_limits<double>;
  using Builder = FormulaBuilder<double>;
  using Operand = Builder::Operand;

  // It stands for `high` less `excess`.
  struct Pair {
    Operand high;
    Operand excess;
  };

  // `a` is zero, or no smaller than `b`.
  static constexpr Pair sum(Builder& f, Operand a, Operand b) {
    const Operand high = f(Add, a, b);
    return {high, f(Subtract, f(Subtract, high, a), b)};
  }
  static constexpr Pair times(Builder& f, const Pair& a, Operand b) {
    const Operand high = f(Multiply, a.high, b);
    return {high, f(MulAdd, a.excess, b, f(NegMulAdd, a.high, b, high))};
  }
  static constexpr Pair times(Builder& f, const Pair& a, const Pair& b) {
    const Pair most = times(f, a, b.high);
    return {most.high, f(MulAdd, a.high, b.excess, most.excess)};
  }

  // To about 64 bits. With x = 2^exponent * (1 + fraction), it takes log(1 + fraction) as 2 atanh(s).
  static constexpr Pair log(Builder& f, Operand x) {
    // (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, in s^2.
    constexpr std::array series{2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13,
                                2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23};
    const auto [exponent, fraction] = Logarithms<double>::reduce(f, x);
    const Pair divisor = sum(f, 2, fraction);
    const Operand inverse = f(Divide, 1, divisor.high);
    const Operand s = f(Multiply, fraction, inverse);
    const Operand lost = f(Multiply, f(MulAdd, s, divisor.excess, f(NegMulAdd, s, divisor.high, fraction)), inverse);
    const Operand square = f(Multiply, s, s);
    const Pair factor = sum(f, 2.0 / 3, f(Multiply, square, f.halved_polynomial(series, square)));
    const Pair cube = times(f, {square, f(NegMulAdd, s, s, square)}, s);
    const Pair tail = times(f, cube, {factor.high, f(Subtract, factor.excess, 0x1.5555555555555p-55)});
    const Operand slope = f(MulAdd, f(MulAdd, square, square, square), 2, 2);

    const Pair head = sum(f, f(Multiply, exponent, Format::short_ln2), f(Add, s, s));
    const Pair whole = sum(f, head.high, tail.high);
    const Operand small = f(NegMulAdd, exponent, Format::rest_of_ln2, f(NegMulAdd, lost, slope, tail.excess));
    return {whole.high, f(Add, f(Add, head.excess, whole.excess), small)};
  }

  // Scales by two factors, since the power of two itself may be out of range.
  static constexpr Operand exp(Builder& f, const Pair& x) {
    constexpr double offset = Format::rounder + 2 * Format::exponent_bias;
    const Operand high = f(Greater, -746, f(Lesser, Format::overflow_bound, x.high));
    const Operand shifted = f(MulAdd, high, std::numbers::log2e, offset);
    const Operand n = f(Subtract, shifted, offset);
    const Operand rest = f(NegMulAdd, n, Format::ln2_high, high);
    const Operand excess = f(MulAdd, n, Format::ln2_low, f(And, f(Equal, high, x.high), x.excess));
    const Pair line = sum(f, 1, rest);
    const Operand curve = f.halved_polynomial(Coefficients<double>::expm1, rest);
    const Operand dip = f(NegMulAdd, f(Multiply, rest, rest), curve, line.excess);
    const Operand value = f(Subtract, line.high, f(MulAdd, excess, f(Subtract, line.high, dip), dip));
    const Operand half = f(ShiftRight, shifted, f.from_bits(1));
    const auto power_of_two = [&](Operand biased) { return f(ShiftLeft, biased, f.from_bits(Format::mantissa_bits)); };
    return f(Multiply, f(Multiply, value, power_of_two(half)), power_of_two(f(SubtractBits, shifted, half)));
  }

  static constexpr Formula scaled_log(const Pair& scale) {
    Builder f;
    const Pair product = times(f, log(f, f.input(0)), scale);
    return f.finish_elementary(f(Subtract, product.high, product.excess),
                               Formula::Domain{Limits::min(), Limits::max()});
  }

 public:
  static constexpr double largest_exponent = 0x1p900;

  static constexpr Formula log2() { return scaled_log({std::numbers::log2e, -0x1.777d0ffda0d24p-56}); }
  static constexpr Formula log10() { return scaled_log({std::numbers::log10e, -0x1.95355baaafad3p-57}); }

  static constexpr Formula exp2() {
    Builder f;
    const Operand x = f.input(0);
    return f.finish_elementary(exp(f, times(f, {Format::ln2_high, -Format::ln2_low}, x)),
                               Formula::Domain{-largest_exponent, largest_exponent});
  }

  // For a normal number of either sign.
  static constexpr Formula cbrt() {
    Builder f;
    const Operand x = f.input(0);
    const Operand size = exp(f, times(f, log(f, f.abs(x)), {1.0 / 3, -0x1.5555555555555p-56}));
    return f.finish_elementary(f(Or, size, f(And, x, -0.0)));
  }
};

inline constexpr Formula log2_formula = ExtendedFormulas::log2();
inline constexpr Formula log10_formula = ExtendedFormulas::log10();
inline constexpr Formula exp2_formula = ExtendedFormulas::exp2();
inline constexpr Formula cbrt_formula = ExtendedFormulas::cbrt();

}  // namespace rp::cpu
