#include "flow/lower/checked.h"

#include <bit>
#include <cmath>
#include <limits>

#include "core/float_state.h"
#include "cpu/loops/scalar_ops.h"

namespace rp::flow {
namespace {

using Binary = double(double, double);

constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr DType real = DType::Float64;

// Whether `pow` is known to be within 0.518 units in the last place, for results between 1e-60 and 1e60.
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 28)
constexpr bool has_sharp_pow = true;
#else
constexpr bool has_sharp_pow = false;
#endif

constexpr double most_multiplied = 16;

// `lowest` if it does not fit.
std::int64_t exact_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return lowest;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return lowest;
  }
  return result;
}

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) { return cpu::scalar::power(base, exponent); }

bool divides(Kernel kernel) {
  return kernel == Kernel::Divide || kernel == Kernel::FloorDivide || kernel == Kernel::Remainder ||
         kernel == Kernel::Fmod;
}

class CheckedArithmetic {
 public:
  CheckedArithmetic(Emitter& emitter, const Operation& operation, const Elements& inputs, Label failure)
      : emitter_(emitter),
        operation_(operation),
        inputs_(inputs),
        a_(inputs[0].value),
        b_(inputs[1].value),
        zero_(emitter.real(0, real)),
        failure_(failure) {}

  Element run() {
    const Kernel kernel = operation_.kernel;
    const DType dtype = operation_.last_input();
    if (kernel == Kernel::Copy) return convert(dtype, operation_.output);
    if (divides(kernel)) {
      Value is_zero = emitter_.compare(Test::Equal, real_type(dtype), b_, zero_);
      if (is_complex(dtype)) {
        is_zero = emitter_.whole(Op::And, is_zero,
                                 emitter_.compare(Test::Equal, real_type(dtype), inputs_[1].imaginary, zero_));
      }
      emitter_.branch(is_zero, failure_);
    }
    if (dtype == DType::Int64) return {compute_whole()};
    if (dtype == DType::UInt64) return {compute_unsigned()};
    if (dtype == DType::Complex128 && kernel == Kernel::Abs) {
      const Value size = emitter_.call_real(static_cast<Binary*>(std::hypot), {a_, inputs_[0].imaginary});
      require_finite(size, real);
      return {size};
    }
    const bool is_elementary = info(kernel).library.wide != nullptr ||
                               is_one_of(kernel, Kernel::Sqrt, Kernel::Power, Kernel::Atan2, Kernel::Fmod) ||
                               (kernel == Kernel::Abs && is_complex(dtype));
    if (!is_inexact(dtype) || !is_elementary) return unchecked();
    if (dtype == real && kernel == Kernel::Power && has_sharp_pow && FloatState().mode() == 0) {
      const auto exponent = std::bit_cast<double>(emitter_.known(b_).value_or(0));
      if (exponent == 0.5 || (exponent >= 2 && exponent <= most_multiplied && exponent == std::floor(exponent)))
        return {plain_power(exponent)};
    }
    const Element result = dtype == real ? Element{compute_elementary()} : unchecked();
    for (const Value part : {result.value, result.imaginary}) {
      if (part != Value::None) require_finite(part, real_type(dtype));
    }
    return result;
  }

 private:
  Element unchecked() { return compute(emitter_, operation_, inputs_); }
  void fail_if(Test test, Value a, std::int64_t b) { emitter_.branch(emitter_.compare(test, a, b), failure_); }

  void require_finite(Value x, DType dtype) {
    const Value infinity = emitter_.real(std::numeric_limits<double>::infinity(), dtype);
    emitter_.require(emitter_.compare(Test::Less, dtype, emitter_.apply(Kernel::Abs, dtype, x), infinity), failure_);
  }

  Element convert(DType from, DType to) {
    if (is_float(from) && is_integer(to)) return {narrow(truncated(from), to)};
    if (is_integer(from) && is_integer(to)) {
      if ((from == DType::UInt64) != (to == DType::UInt64)) fail_if(Test::Less, a_, 0);
      return {narrow(a_, to)};
    }
    const Element result = unchecked();
    if (is_integer(from) && is_inexact(to)) {
      if (cpu::scalar::casts_saturate) fail_if(Test::Equal, a_, ~lowest);  // It is rounded up, and would come back.
      const Value back = emitter_.convert(real_type(to), DType::Int64, result.value);
      emitter_.require(emitter_.compare(Test::Equal, back, a_), failure_);
    }
    return result;
  }

  Value truncated(DType from) {
    if (cpu::scalar::casts_saturate) {
      const Value size = emitter_.apply(Kernel::Abs, from, a_);
      emitter_.require(emitter_.compare(Test::Less, from, size, emitter_.real(0x1p63, from)), failure_);
    }
    const Value whole = emitter_.convert(from, DType::Int64, a_);
    if (!cpu::scalar::casts_saturate) fail_if(Test::Equal, whole, lowest);
    return whole;
  }

  Value narrow(Value whole, DType to) {
    emitter_.require(emitter_.compare(Test::Equal, emitter_.convert(DType::Int64, to, whole), whole), failure_);
    return whole;
  }

  Value compute_elementary() {
    const Kernel kernel = operation_.kernel;
    const auto call = [&] { return emitter_.call_real(info(kernel).library.wide, {a_}); };
    if (kernel == Kernel::Exp) return emitter_.exponentials.of(emitter_, a_, Exponentials::Library::C, call);
    if (info(kernel).library.wide != nullptr) return call();
    if (kernel == Kernel::Atan2) return emitter_.call_real(static_cast<Binary*>(std::atan2), {a_, b_});
    if (kernel != Kernel::Power) return unchecked().value;
    return emitter_.call_real(static_cast<Binary*>(std::pow), {a_, b_});
  }

  // It stands for `rounded` less `excess`.
  struct Precise {
    Value rounded;
    Value excess = Value::None;
  };

  Value work(FloatOp op, Value a, Value b = Value::None, Value c = Value::None) {
    return emitter_.compute(op, real, a, b, c);
  }

  Precise times(const Precise& a, const Precise& b) {
    const Value product = work(FloatOp::Multiply, a.rounded, b.rounded);
    Value excess = work(FloatOp::NegMulAdd, a.rounded, b.rounded, product);
    if (a.excess != Value::None) excess = work(FloatOp::MulAdd, a.excess, b.rounded, excess);
    if (b.excess != Value::None) excess = work(FloatOp::MulAdd, a.rounded, b.excess, excess);
    return {product, excess};
  }

  Precise whole_power(unsigned exponent) {
    Precise power{a_};
    for (unsigned bit = std::bit_floor(exponent) / 2; bit > 0; bit /= 2) {
      power = times(power, power);
      if ((exponent & bit) != 0) power = times(power, {a_});
    }
    if (exponent == 2) return power;
    const Value nearest = work(FloatOp::Subtract, power.rounded, power.excess);
    return {nearest, work(FloatOp::Add, work(FloatOp::Subtract, nearest, power.rounded), power.excess)};
  }

  Precise root() {
    const Value nearest = work(FloatOp::Sqrt, a_);
    const Value shortfall = work(FloatOp::NegMulAdd, nearest, nearest, a_);
    return {nearest, work(FloatOp::Divide, shortfall, work(FloatOp::Multiply, nearest, emitter_.real(-2, real)))};
  }

  // `pow` gives the nearest float unless the power lies nearly halfway between two, so only then is it called.
  Value plain_power(double exponent) {
    constexpr double margin = 1.04;  // A power then passes if it is within 0.481 units.
    const auto number = [&](double value) { return emitter_.real(value, real); };
    const Label exact = emitter_.label();
    const Label after = emitter_.label();
    const float usual = emitter_.frequency();
    const Value result = emitter_.variable(real);
    const Value size = exponent < 1 ? a_ : emitter_.apply(Kernel::Abs, real, a_);
    emitter_.require(emitter_.compare(Test::Less, real, number(std::pow(1e-60, 1 / exponent)), size), exact);
    emitter_.require(emitter_.compare(Test::Less, real, size, number(std::pow(1e60, 1 / exponent))), exact);
    const auto [nearest, excess] = exponent < 1 ? root() : whole_power(static_cast<unsigned>(exponent));
    const Value nudged = work(FloatOp::NegMulAdd, excess, number(margin), nearest);
    emitter_.require(emitter_.compare(Test::Equal, real, nudged, nearest), exact);
    emitter_.assign(result, nearest);
    emitter_.jump(after);
    emitter_.begin(exact, usual * codegen::seldom, true);
    emitter_.assign(result, compute_elementary());
    require_finite(result, real);
    emitter_.jump(after);
    emitter_.begin(after, usual);
    return result;
  }

  Value compute_whole() {
    switch (operation_.kernel) {
      case Kernel::Add:
        return emitter_.checked(Op::Add, a_, b_, failure_);
      case Kernel::Subtract:
        return emitter_.checked(Op::Subtract, a_, b_, failure_);
      case Kernel::Multiply:
        return emitter_.checked(Op::Multiply, a_, b_, failure_);
      case Kernel::Power:
        return power();
      case Kernel::FloorDivide:
        if (emitter_.known(b_).value_or(-1) == -1) fail_if(Test::Equal, a_, lowest);
        break;
      case Kernel::Negative:
      case Kernel::Abs:
        fail_if(Test::Equal, a_, lowest);
        break;
      case Kernel::Gcd:
        fail_if(Test::Equal, emitter_.least(a_, b_), lowest);
        break;
      case Kernel::ShiftRight:
        fail_if(Test::Less, b_, 0);
        break;
      case Kernel::ShiftLeft: {
        emitter_.require(emitter_.compare(Test::Less, DType::UInt64, b_, emitter_.constant(64)), failure_);
        const Value result = emitter_.whole(Op::ShiftLeft, a_, b_);
        emitter_.require(emitter_.compare(Test::Equal, emitter_.whole(Op::ShiftRight, result, b_), a_), failure_);
        return result;
      }
      default:
        break;
    }
    return unchecked().value;
  }

  Value compute_unsigned() {
    const Kernel kernel = operation_.kernel;
    const Value result = unchecked().value;
    if (kernel == Kernel::Add) emitter_.branch(emitter_.compare(Test::Less, DType::UInt64, result, a_), failure_);
    if (kernel == Kernel::Subtract) emitter_.branch(emitter_.compare(Test::Less, DType::UInt64, a_, b_), failure_);
    if (kernel == Kernel::Multiply) fail_if(Test::NotEqual, emitter_.whole(Op::MultiplyHigh, a_, b_), 0);
    return result;
  }

  Value power() {
    if (emitter_.known(b_) == 2) return emitter_.checked(Op::Multiply, a_, a_, failure_);
    fail_if(Test::Less, b_, 0);
    const Value result = emitter_.call(exact_power, {a_, b_});
    fail_if(Test::Equal, result, lowest);
    return result;
  }

  Emitter& emitter_;
  const Operation& operation_;
  const Elements& inputs_;
  const Value a_;
  const Value b_;
  const Value zero_;  // Of any dtype.
  const Label failure_;
};

}  // namespace

Element compute_checked(Emitter& emitter, const Operation& operation, const Elements& inputs, Label failure) {
  return CheckedArithmetic(emitter, operation, inputs, failure).run();
}

Element compute_whole_power(Emitter& emitter, DType dtype, const Elements& inputs, Label failure) {
  const Value exponent = inputs[1].value;
  if (!is_unsigned(dtype)) emitter.branch(emitter.compare(Test::Less, exponent, 0), failure);
  return {emitter.convert(DType::Int64, dtype, emitter.call(wrapping_power, {inputs[0].value, exponent}))};
}

}  // namespace rp::flow
