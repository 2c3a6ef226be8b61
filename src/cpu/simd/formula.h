// Elementwise kernels spelt out as operations on floats. The precompiled loops and native code are both made from
// these, so they give the same bits.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <optional>
#include <span>
#include <type_traits>

#include "cpu/simd/coefficients.h"
#include "cpu/simd/float_op.h"
#include "kernels/kernel.h"

namespace rp::cpu {

// Each term is made from earlier ones, and the last is the result.
struct Formula {
  struct Term {
    FloatOp op = FloatOp::Input;
    std::array<int, 3> inputs{-1, -1, -1};
    std::uint64_t number = 0;  // An input's position or a constant's bits.
  };
  struct Domain {
    double lowest;
    double highest;
  };

  std::array<Term, 160> terms;
  int size = 0;
  int cost = 0;                  // The terms that are computed.
  bool is_elementary = false;    // It is long, and has the kernel's bits only where the kernel's loop is made from it.
  std::optional<Domain> domain;  // If it has one, the kernel sends other arguments to the C library.
};

// Null if there is none. `operands` are the dtypes of the output and then the inputs: each must be `dtype`, or else a
// Bool that is held as a mask of that width.
const Formula* find_formula(Kernel kernel, DType dtype, std::span<const DType> operands = {});

template <class T>
class FormulaBuilder {
 public:
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

  // A term's position, or a constant that has yet to become a term.
  struct Operand {
    // NOLINTNEXTLINE(google-explicit-constructor)
    constexpr Operand(double value) : bits(std::bit_cast<Bits>(static_cast<T>(value))) {}
    int term = -1;
    Bits bits;
  };

  static constexpr Operand from_bits(Bits bits) {
    Operand operand = 0;
    operand.bits = bits;
    return operand;
  }
  constexpr Operand input(unsigned position) { return append({FloatOp::Input, {-1, -1, -1}, position}); }
  template <class... Inputs>
  constexpr Operand operator()(FloatOp op, Inputs... inputs) {
    Formula::Term term{op};
    int position = 0;
    ((term.inputs[position++] = place(inputs)), ...);
    ++formula_.cost;
    return append(term);
  }
  constexpr Operand abs(Operand x) { return (*this)(FloatOp::And, x, from_bits(~Bits{0} >> 1U)); }

  // The coefficients start with the lowest power. Only every `step`th counts, from `first` on.
  constexpr Operand polynomial(std::span<const double> coefficients, Operand x, std::size_t first = 0,
                               std::size_t step = 1) {
    if (first + step >= coefficients.size()) return coefficients[first];
    return (*this)(FloatOp::MulAdd, polynomial(coefficients, x, first + step, step), x, coefficients[first]);
  }

  // Odd and even terms apart take half the latency.
  constexpr Operand halved_polynomial(std::span<const double> coefficients, Operand x) {
    const Operand square = (*this)(FloatOp::Multiply, x, x);
    const Operand odd = polynomial(coefficients, square, 1, 2);
    return (*this)(FloatOp::MulAdd, odd, x, polynomial(coefficients, square, 0, 2));
  }

  constexpr Formula finish(Operand /*result*/) const { return formula_; }
  constexpr Formula finish_elementary(Operand /*result*/, std::optional<Formula::Domain> domain = {}) const {
    return {formula_.terms, formula_.size, formula_.cost, true, domain};
  }

 private:
  constexpr Operand append(const Formula::Term& term) {
    Operand operand = 0;
    operand.term = formula_.size++;
    formula_.terms[operand.term] = term;
    return operand;
  }
  constexpr int place(Operand operand) {
    return operand.term >= 0 ? operand.term : append({FloatOp::Constant, {-1, -1, -1}, operand.bits}).term;
  }

  Formula formula_;
};

template <class T>
struct FloatFormat {
  static constexpr bool single = sizeof(T) == 4;
  static constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T ln2_high = std::numbers::ln2_v<T>;
  static constexpr T ln2_low = single ? -0x1.05c61p-29 : 0x1.abc9e3b39803fp-56;
  static constexpr double short_ln2 = 0x1.62e42fefa38p-1;  // Any exponent times this is exact in a double.
  static constexpr double rest_of_ln2 = 0x1.ef35793c7673p-45;
  static constexpr T overflow_bound = single ? 89 : 710;  // Of the exponential.
  // Adding this rounds to a whole number and leaves it in the low bits.
  static constexpr T rounder = single ? 0x1.8p23 : 0x1.8p52;
};

// Within 4 ULP for every argument.
template <class T>
class Exponentials {
  using enum FloatOp;
  using Format = FloatFormat<T>;
  using Builder = FormulaBuilder<T>;
  using Operand = typename Builder::Operand;

  // e^x = 2^n * (1 + fraction). The low bits of `exponent` hold n plus a bias of the caller's choice.
  struct Split {
    Operand exponent;
    Operand fraction;
  };
  // Unless it is `precise`, the error grows with n.
  static constexpr Split split(Builder& f, Operand x, int bias, bool precise) {
    const Operand shifted = f(MulAdd, x, std::numbers::log2e, Format::rounder + bias);
    const Operand n = f(Subtract, shifted, Format::rounder + bias);
    Operand rest = f(NegMulAdd, n, Format::ln2_high, x);
    if (precise) rest = f(NegMulAdd, n, Format::ln2_low, rest);
    return {shifted, f(MulAdd, f(Multiply, f.polynomial(Coefficients<T>::expm1, rest), rest), rest, rest)};
  }
  static constexpr Operand power_of_two(Builder& f, Operand biased) {
    return f(ShiftLeft, biased, f.from_bits(Format::mantissa_bits));
  }
  static constexpr Operand clamped(Builder& f, Operand x, double lowest) {
    return f(Greater, lowest, f(Lesser, Format::overflow_bound, x));
  }

 public:
  // Scales by two factors, since 2^n itself may be out of range.
  static constexpr Formula exp() {
    Builder f;
    const Operand x = clamped(f, f.input(0), Format::single ? -104 : -746);
    const auto [exponent, fraction] = split(f, x, 2 * Format::exponent_bias, true);
    const Operand half = f(ShiftRight, exponent, f.from_bits(1));
    const Operand other_half = f(SubtractBits, exponent, half);
    const Operand factor = power_of_two(f, half);
    const Operand scaled = f(MulAdd, fraction, factor, factor);
    return f.finish_elementary(f(Multiply, scaled, power_of_two(f, other_half)));
  }

  static constexpr Formula expm1() {
    Builder f;
    const Operand x = f.input(0);
    const auto [exponent, fraction] = split(f, clamped(f, x, -50), Format::exponent_bias - 1, true);
    const Operand half_scale = power_of_two(f, exponent);
    const Operand half = f(MulAdd, half_scale, fraction, f(Subtract, half_scale, 0.5));
    const Operand whole = f(Add, half, half);
    return f.finish_elementary(f(Select, f(Less, f.abs(x), 0x1p-60), x, whole));
  }

  // With g = e^(2x) - 1, it is g / (g + 2), which hardly depends on g when that is large.
  static constexpr Formula tanh() {
    Builder f;
    const Operand x = f.input(0);
    const Operand size = f(Lesser, 20, f.abs(x));
    const auto [exponent, fraction] = split(f, f(Add, size, size), Format::exponent_bias, false);
    const Operand scale = power_of_two(f, exponent);
    const Operand grown = f(MulAdd, scale, fraction, f(Subtract, scale, 1));
    const Operand ratio = f(Divide, grown, f(Add, grown, 2));
    return f.finish_elementary(f(Or, ratio, f(And, x, -0.0)));
  }

  // With t = (2 e^-|x|)^2, it is t / (1 + t / 4)^2.
  static constexpr Formula tanh_slope() {
    Builder f;
    const Operand x = f(Greater, Format::single ? -60 : -380, f(Or, f.input(0), -0.0));
    const auto [exponent, fraction] = split(f, x, Format::exponent_bias + 1, true);
    const Operand scale = power_of_two(f, exponent);
    const Operand root = f(MulAdd, scale, fraction, scale);
    const Operand t = f(Multiply, root, root);
    const Operand sum = f(MulAdd, t, 0.25, 1);
    return f.finish_elementary(f(Divide, t, f(Multiply, sum, sum)));
  }
};

// Within 4 ULP on their domains.
template <class T>
class Logarithms {
  using enum FloatOp;
  using Format = FloatFormat<T>;
  using Limits = std::numeric_limits<T>;
  using Builder = FormulaBuilder<T>;
  using Operand = typename Builder::Operand;

  // x = 2^exponent * (1 + fraction), and log(1 + fraction) = 2 atanh(s) = 2 s + s^3 * series.
  struct Split {
    Operand exponent;
    Operand fraction;
    Operand s;
    Operand square;
    Operand series;
  };
  static constexpr Split split(Builder& f, Operand x) {
    const auto [exponent, fraction] = reduce(f, x);
    const Operand s = f(Divide, fraction, f(Add, fraction, 2));
    const Operand square = f(Multiply, s, s);
    return {exponent, fraction, s, square, f.halved_polynomial(Coefficients<T>::log, square)};
  }

  // log(x) + extra.
  static constexpr Operand quick_log(Builder& f, Operand x, Operand extra) {
    const auto [exponent, fraction, s, square, series] = split(f, x);
    const Operand shortfall = f(NegMulAdd, square, series, fraction);
    const Operand small = f(NegMulAdd, s, shortfall, f(MulAdd, exponent, Format::ln2_low, extra));
    return f(MulAdd, exponent, Format::ln2_high, f(Add, fraction, small));
  }

  // Programs take the floor of a quotient of logarithms, so a double's is nearly always rounded correctly, as the C
  // library's is.
  static constexpr Operand rounded_log(Builder& f, Operand x) {
    const auto [exponent, fraction, s, square, series] = split(f, x);
    const Operand half = f(Multiply, fraction, 0.5);
    const Operand parabola = f(NegMulAdd, half, fraction, fraction);
    const Operand parabola_error = f(NegMulAdd, half, fraction, f(Subtract, fraction, parabola));
    const Operand tail = f(Multiply, s, f(MulAdd, half, fraction, f(Multiply, square, series)));
    const Operand whole = f(Multiply, exponent, Format::short_ln2);
    const Operand high = f(Add, whole, parabola);
    const Operand errors = f(Add, f(Add, f(Subtract, whole, high), parabola), parabola_error);
    return f(Add, high, f(Add, f(MulAdd, exponent, Format::rest_of_ln2, errors), tail));
  }

 public:
  // The exponent and the fraction of a `Split`.
  static constexpr std::array<Operand, 2> reduce(Builder& f, Operand x) {
    const Operand lowest = std::numbers::sqrt2_v<T> / 2;  // Of 1 + fraction.
    const Operand carried = f(AddBits, x, f.from_bits(Operand(1).bits - lowest.bits));
    const Operand mantissa = f(And, carried, f.from_bits(Operand(Limits::min()).bits - 1));
    const Operand fraction = f(Subtract, f(AddBits, mantissa, lowest), 1);
    const Operand biased = f(Or, f(ShiftRight, carried, f.from_bits(Format::mantissa_bits)), Format::rounder);
    return {f(Subtract, biased, Format::rounder + Format::exponent_bias), fraction};
  }

  static constexpr Formula log() {
    Builder f;
    const Operand x = f.input(0);
    return f.finish_elementary(Format::single ? quick_log(f, x, 0) : rounded_log(f, x),
                               Formula::Domain{Limits::min(), Limits::max()});
  }

  static constexpr Formula log1p() {
    Builder f;
    const Operand x = f.input(0);
    const Operand sum = f(Add, x, 1);
    const Operand lost = f(Subtract, x, f(Subtract, sum, 1));
    const Operand result = quick_log(f, sum, f(Divide, lost, sum));
    return f.finish_elementary(f(Select, f(Equal, sum, 1), x, result),
                               Formula::Domain{Limits::epsilon() / 2 - 1, Limits::max()});
  }
};

template <class T>
inline constexpr Formula log_formula = Logarithms<T>::log();
template <class T>
inline constexpr Formula log1p_formula = Logarithms<T>::log1p();
template <class T>
inline constexpr Formula exp_formula = Exponentials<T>::exp();
template <class T>
inline constexpr Formula expm1_formula = Exponentials<T>::expm1();
template <class T>
inline constexpr Formula tanh_formula = Exponentials<T>::tanh();
template <class T>
inline constexpr Formula tanh_slope_formula = Exponentials<T>::tanh_slope();

}  // namespace rp::cpu
