// The elementwise loops of complex numbers.
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "cpu/loops/complex_ops.h"
#include "cpu/loops/simple_loops.h"

namespace rp::cpu {
namespace {

using simple::add_binary;
using simple::add_conversion;
using simple::add_unary;

template <class T>
std::complex<T> sign(std::complex<T> z) {
  const T size = std::abs(z);
  if (!std::isinf(size)) return size == 0 ? std::complex<T>{} : z / size;
  if (std::isinf(z.real()) && std::isinf(z.imag())) return z * T{0};
  if (std::isinf(z.real())) return {std::copysign(T{1}, z.real()), 0};
  return std::isinf(z.imag()) ? std::complex<T>{0, std::copysign(T{1}, z.imag())} : sign(z / T{2});
}

template <class T>
std::complex<T> expm1(std::complex<T> z) {
  const T half = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half * half, std::exp(z.real()) * std::sin(z.imag())};
}

template <class T>
std::complex<T> log1p(std::complex<T> z) {
  const bool is_small = std::isless(std::fabs(z.real()), T{0.4}) && std::isless(std::fabs(z.imag()), T{0.4});
  const T size = is_small ? std::log1p(z.real() * (2 + z.real()) + z.imag() * z.imag()) / 2
                          : std::log(std::hypot(z.real() + 1, z.imag()));
  return {size, std::atan2(z.imag(), z.real() + 1)};
}

// Small whole powers are products, as in NumPy.
template <class T>
std::complex<T> power(std::complex<T> base, std::complex<T> exponent) {
  constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  if (exponent == T{0}) return 1;
  if (base == T{0}) return exponent.real() > 0 ? std::complex<T>{} : std::complex<T>{nan, nan};
  const T whole = std::fabs(exponent.real());
  if (exponent.imag() != 0 || whole >= 100 || whole != std::trunc(whole)) return std::pow(base, exponent);
  const bool is_small = exponent.real() > 0 && whole <= 3;  // Otherwise a factor of 1 makes NaN of an infinity.
  std::complex<T> result = is_small ? base : 1;
  for (int rest = static_cast<int>(whole) - (is_small ? 1 : 0); rest > 0;
       rest /= 2, base = scalar::multiply(base, base)) {
    if (rest % 2 == 1) result = scalar::multiply(result, base);
  }
  return exponent.real() < 0 ? scalar::divide<T>(1, result) : result;
}

template <class T>
void add_conversions(LoopTable& table) {
  using Z = std::complex<T>;
  const auto add_both_ways = [&]<class Other>() {
    add_conversion<Other, Z>(table, [](Other x) { return Z(scalar::convert<T>(x)); });
    add_conversion<Z, Other>(table, [](Z z) { return scalar::convert<Other>(z.real()); });
  };
  CommonTypes::each(add_both_ways);
  RareIntegers::each(add_both_ways);
  add_conversion<Z, Bool>(table, [](Z z) { return z != T{0}; });
  Complexes::each([&]<class Other>() { add_conversion<Z, Other>(table, [](Z z) { return Other(z); }); });
}

template <class T>
void add_functions(LoopTable& table) {
  using enum Kernel;
  using Z = std::complex<T>;
  add_unary<Z>(table, Negative, [](Z z) { return -z; });
  add_unary<Z>(table, Sign, [](Z z) { return sign(z); });
  add_unary<Z>(table, Abs, [](Z z) { return std::abs(z); });
  add_unary<Z>(table, Imag, [](Z z) { return z.imag(); });
  add_unary<Z>(table, Conjugate, [](Z z) { return std::conj(z); });
  add_unary<Z>(table, Rint, [](Z z) { return Z(std::rint(z.real()), std::rint(z.imag())); });
  add_unary<Z>(table, Sqrt, [](Z z) { return std::sqrt(z); });
  add_unary<Z>(table, Exp, [](Z z) { return std::exp(z); });
  add_unary<Z>(table, Exp2, [](Z z) { return std::exp(z * std::numbers::ln2_v<T>); });
  add_unary<Z>(table, Expm1, [](Z z) { return expm1(z); });
  add_unary<Z>(table, TanhSlope, [](Z z) {
    const Z decay = std::exp(z.real() < 0 ? z + z : -(z + z));
    return Z{4} * decay / ((Z{1} + decay) * (Z{1} + decay));
  });
  add_unary<Z>(table, Log, [](Z z) { return std::log(z); });
  add_unary<Z>(table, Log1p, [](Z z) { return log1p(z); });
  add_unary<Z>(table, Log2, [](Z z) { return std::log(z) * std::numbers::log2e_v<T>; });
  add_unary<Z>(table, Log10, [](Z z) { return std::log(z) * std::numbers::log10e_v<T>; });
  add_unary<Z>(table, Sin, [](Z z) { return std::sin(z); });
  add_unary<Z>(table, Cos, [](Z z) { return std::cos(z); });
  add_unary<Z>(table, Tan, [](Z z) { return std::tan(z); });
  add_unary<Z>(table, Asin, [](Z z) { return std::asin(z); });
  add_unary<Z>(table, Acos, [](Z z) { return std::acos(z); });
  add_unary<Z>(table, Atan, [](Z z) { return std::atan(z); });
  add_unary<Z>(table, Sinh, [](Z z) { return std::sinh(z); });
  add_unary<Z>(table, Cosh, [](Z z) { return std::cosh(z); });
  add_unary<Z>(table, Tanh, [](Z z) { return std::tanh(z); });
  add_unary<Z>(table, Asinh, [](Z z) { return std::asinh(z); });
  add_unary<Z>(table, Acosh, [](Z z) { return std::acosh(z); });
  add_unary<Z>(table, Atanh, [](Z z) { return std::atanh(z); });
}

template <class T>
void add_arithmetic(LoopTable& table) {
  using enum Kernel;
  using Z = std::complex<T>;
  add_binary<T>(table, Complex, [](T real, T imaginary) { return Z(real, imaginary); });
  add_binary<Z>(table, Add, [](Z a, Z b) { return a + b; });
  add_binary<Z>(table, Subtract, [](Z a, Z b) { return a - b; });
  add_binary<Z>(table, Multiply, [](Z a, Z b) { return scalar::multiply(a, b); });
  add_binary<Z>(table, Divide, [](Z a, Z b) { return scalar::divide(a, b); });
  add_binary<Z>(table, Power, [](Z a, Z b) { return power(a, b); });
  add_binary<Z>(table, Maximum, [](Z a, Z b) { return scalar::maximum(a, b); });
  add_binary<Z>(table, Minimum, [](Z a, Z b) { return scalar::minimum(a, b); });
  add_binary<Z>(table, Equal, [](Z a, Z b) { return a == b; });
  add_binary<Z>(table, NotEqual, [](Z a, Z b) { return a != b; });
  add_binary<Z>(table, Less, [](Z a, Z b) { return scalar::less(a, b); });
  add_binary<Z>(table, LessEqual, [](Z a, Z b) { return a == b || scalar::less(a, b); });
}

}  // namespace

void add_complex_loops(LoopTable& table) {
  Floats::each([&]<class T>() {
    simple::add_moves<std::complex<T>>(table);
    add_conversions<T>(table);
    add_functions<T>(table);
    add_arithmetic<T>(table);
  });
}

}  // namespace rp::cpu
