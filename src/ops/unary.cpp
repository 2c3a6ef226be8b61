// The elementwise primitives of one operand.
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/helpers.h"
#include "ops/lines.h"
#include "ops/roots.h"
#include "reprise/creation.h"

namespace rp {
namespace {

using namespace ops;
using std::numbers::ln10;
using std::numbers::ln2;

constexpr double infinity = std::numeric_limits<double>::infinity();

using Slope = Tensor (*)(const Tensor& g, const Tensor& x, const Tensor& y);
template <Slope Rule>
Tensor partial(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  return Rule(g, call.a(), call.y);
}

// `Rule` gives `g` times the derivative at `x`, where the value is `y`.
template <Slope Rule>
constexpr Elementwise smooth(std::string_view name, Kernel kernel, Needs needs, Computes computes = Computes::Floats) {
  return elementwise(name, kernel, computes, {needs}, partial<Rule>);
}

constexpr double degree = std::numbers::pi / 180;

// `test` of a real tensor, or of both parts of a complex one.
Tensor test_parts(const Tensor& x, UnaryFunction test, BinaryFunction join) {
  return is_complex(x.dtype()) ? join(test(real(x)), test(imag(x))) : test(x);
}
Tensor is_infinite(const Tensor& x) { return abs(x) == infinity; }
Tensor is_bounded(const Tensor& x) { return abs(x) < infinity; }

Tensor round_with(const Elementwise& primitive, const Tensor& x) {
  return is_inexact(x.dtype()) ? map(primitive, x) : copy(x);
}

// g / (1 + x^2), where the square may overflow.
Tensor over_one_plus_square(const Tensor& g, const Tensor& x) {
  const Tensor is_large = abs(x) > 0x1p30;
  return g / where(is_large, x, 1 + square(where(is_large, 0, x))) / where(is_large, x, 1);
}

// clang-format off
#define SLOPE(expression) \
  [](const Tensor& g, [[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y) { return expression; }
#define VALUE(expression) [](const Tensor& x) { return expression; }

constexpr auto tanh_slope_op = smooth<SLOPE(g * y * (-2 * tanh(x)))>("tanh_slope", Kernel::TanhSlope, First | Result);

constexpr auto negative_op = smooth<SLOPE(-g)>("negative", Kernel::Negative, Nothing, Computes::Numbers);
constexpr auto positive_op = smooth<SLOPE(g)>("positive", Kernel::Copy, Nothing, Computes::Numbers);
constexpr auto abs_op      = smooth<SLOPE(g * conjugated(sign(x)))>("abs", Kernel::Abs, First, Computes::Numbers);
constexpr auto sqrt_op     = smooth<SLOPE(g * 0.5 / y)>("sqrt", Kernel::Sqrt, Result);
constexpr auto cbrt_op     = smooth<SLOPE(g / (3 * y * y))>("cbrt", Kernel::Cbrt, Result);
constexpr auto exp_op      = smooth<SLOPE(g * y)>("exp", Kernel::Exp, Result);
constexpr auto expm1_op    = smooth<SLOPE(g * exp(x))>("expm1", Kernel::Expm1, First);
constexpr auto log_op      = smooth<SLOPE(g / x)>("log", Kernel::Log, First);
constexpr auto exp2_op     = smooth<SLOPE(g * y * ln2)>("exp2", Kernel::Exp2, Result);
constexpr auto log2_op     = smooth<SLOPE(g / (x * ln2))>("log2", Kernel::Log2, First);
constexpr auto log10_op    = smooth<SLOPE(g / (x * ln10))>("log10", Kernel::Log10, First);
constexpr auto log1p_op    = smooth<SLOPE(g / (x + 1))>("log1p", Kernel::Log1p, First);
constexpr auto sin_op      = smooth<SLOPE(g * cos(x))>("sin", Kernel::Sin, First);
constexpr auto cos_op      = smooth<SLOPE(-g * sin(x))>("cos", Kernel::Cos, First);
constexpr auto tan_op      = smooth<SLOPE(g * (1 + y * y))>("tan", Kernel::Tan, Result);
constexpr auto asin_op     = smooth<SLOPE(g / sqrt((1 - x) * (1 + x)))>("asin", Kernel::Asin, First);
constexpr auto acos_op     = smooth<SLOPE(-g / sqrt((1 - x) * (1 + x)))>("acos", Kernel::Acos, First);
constexpr auto atan_op     = smooth<SLOPE(over_one_plus_square(g, x))>("atan", Kernel::Atan, First);
constexpr auto sinh_op     = smooth<SLOPE(g * cosh(x))>("sinh", Kernel::Sinh, First);
constexpr auto cosh_op     = smooth<SLOPE(g * sinh(x))>("cosh", Kernel::Cosh, First);
constexpr auto tanh_op     = smooth<SLOPE(g * map(tanh_slope_op, x))>("tanh", Kernel::Tanh, First);
constexpr auto asinh_op    = smooth<SLOPE(g / cosh(y))>("asinh", Kernel::Asinh, Result);
constexpr auto acosh_op    = smooth<SLOPE(g / sinh(y))>("acosh", Kernel::Acosh, Result);
constexpr auto atanh_op    = smooth<SLOPE(g / ((1 - x) * (1 + x)))>("atanh", Kernel::Atanh, First);
constexpr auto erf_op      = smooth<SLOPE(g * (2 * std::numbers::inv_sqrtpi) * exp(-(x * x)))>("erf", Kernel::Erf, First,
                                                                                         Computes::Quotient);

constexpr auto square_op     = formula<VALUE(x * x)>("square", Computes::Widened, {First}, partial<SLOPE(g * (x + x))>);
constexpr auto reciprocal_op = formula<VALUE(cast(1 / x, x.dtype()))>("reciprocal", Computes::Widened, {Result},
                                                                      partial<SLOPE(-g * y * y)>);
constexpr auto deg2rad_op = formula<VALUE(x * degree)>("deg2rad", Computes::Reals, {}, partial<SLOPE(g * degree)>);
constexpr auto rad2deg_op = formula<VALUE(x * (1 / degree))>("rad2deg", Computes::Reals, {}, partial<SLOPE(g / degree)>);

// A real result takes the real part of its tangent, and a real operand that of its gradient.
constexpr auto conj_op = smooth<SLOPE(conj(g))>("conj", Kernel::Conjugate, Nothing);
constexpr auto imag_op = smooth<SLOPE(make_complex(imag(g), -real_part(g)))>("imag", Kernel::Imag, Nothing);

constexpr auto sign_op   = elementwise("sign", Kernel::Sign, Computes::Numbers, {}, flat);
constexpr auto floor_op  = elementwise("floor", Kernel::Floor, Computes::Floats, {}, flat);
constexpr auto ceil_op   = elementwise("ceil", Kernel::Ceil, Computes::Floats, {}, flat);
constexpr auto trunc_op  = elementwise("trunc", Kernel::Trunc, Computes::Floats, {}, flat);
constexpr auto rint_op   = elementwise("rint", Kernel::Rint, Computes::Floats, {}, flat);
constexpr auto invert_op = elementwise("bitwise_invert", Kernel::Invert, Computes::Bits);

constexpr auto isnan_op    = formula<VALUE(x != x)>("isnan", Computes::Same);  // NOLINT(misc-redundant-expression)
constexpr auto isinf_op    = formula<VALUE(test_parts(x, is_infinite, bitwise_or))>("isinf", Computes::Floats);
constexpr auto isfinite_op = formula<VALUE(test_parts(x, is_bounded, bitwise_and))>("isfinite", Computes::Floats);
constexpr auto isposinf_op = formula<VALUE(x == infinity)>("isposinf", Computes::Reals);
constexpr auto isneginf_op = formula<VALUE(x == -infinity)>("isneginf", Computes::Reals);
constexpr auto signbit_op  = formula<VALUE(copysign(1, x) < 0)>("signbit", Computes::Reals);
constexpr auto not_op      = formula<VALUE(~cast(x, DType::Bool))>("logical_not", Computes::Same);

#undef SLOPE
#undef VALUE
// clang-format on

constexpr Operation<UnaryFunction> unary_table[] = {
    {"negative", "", negative, "The negation of each element."},
    {"positive", "", positive, "A copy of each number."},
    {"abs", "absolute", abs, "The absolute value of each element."},
    {"fabs", "", fabs, "The absolute value of each element, as a float."},
    {"sign", "", sign, "-1, 0 or 1, by the sign of each element."},
    {"square", "", square, "The square of each element."},
    {"reciprocal", "", reciprocal, "One divided by each element."},
    {"floor", "", floor, "Each element rounded down."},
    {"ceil", "", ceil, "Each element rounded up."},
    {"trunc", "fix", trunc, "Each element rounded towards zero."},
    {"rint", "", rint, "Each element rounded to the nearest integer, halves to even."},
    {"sqrt", "", sqrt, "The square root of each element."},
    {"cbrt", "", cbrt, "The cube root of each element."},
    {"exp", "", exp, "e to the power of each element."},
    {"exp2", "", exp2, "2 to the power of each element."},
    {"expm1", "", expm1, "exp(x) - 1, accurate near zero."},
    {"log", "", log, "The natural logarithm of each element."},
    {"log2", "", log2, "The base-2 logarithm of each element."},
    {"log10", "", log10, "The base-10 logarithm of each element."},
    {"log1p", "", log1p, "log(1 + x), accurate near zero."},
    {"sin", "", sin, "The sine of each element, in radians."},
    {"cos", "", cos, "The cosine of each element, in radians."},
    {"tan", "", tan, "The tangent of each element, in radians."},
    {"asin", "arcsin", asin, "The inverse sine of each element."},
    {"acos", "arccos", acos, "The inverse cosine of each element."},
    {"atan", "arctan", atan, "The inverse tangent of each element."},
    {"sinh", "", sinh, "The hyperbolic sine of each element."},
    {"cosh", "", cosh, "The hyperbolic cosine of each element."},
    {"tanh", "", tanh, "The hyperbolic tangent of each element."},
    {"asinh", "arcsinh", asinh, "The inverse hyperbolic sine of each element."},
    {"acosh", "arccosh", acosh, "The inverse hyperbolic cosine of each element."},
    {"atanh", "arctanh", atanh, "The inverse hyperbolic tangent of each element."},
    {"deg2rad", "radians", deg2rad, "Degrees as radians."},
    {"rad2deg", "degrees", rad2deg, "Radians as degrees."},
    {"sinc", "", sinc, "sin(pi * x) / (pi * x), and 1 at zero."},
    {"conj", "conjugate", conj, "The complex conjugate of each element."},
    {"erf", "", erf, "The error function of each element."},
    {"isnan", "", isnan, "True where an element is NaN."},
    {"isinf", "", isinf, "True where an element is infinite."},
    {"isposinf", "", isposinf, "True where an element is positive infinity."},
    {"isneginf", "", isneginf, "True where an element is negative infinity."},
    {"isfinite", "", isfinite, "True where an element is neither infinite nor NaN."},
    {"signbit", "", signbit, "True where an element's sign bit is set."},
    {"logical_not", "", logical_not, "True where an element is zero."},
    {"bitwise_invert", "invert", bitwise_invert, "Each element with its bits flipped."},
};

}  // namespace

std::span<const Operation<UnaryFunction>> unary_operations() { return unary_table; }

Tensor abs(const Tensor& x) { return x.dtype() == DType::Bool ? copy(x) : as_magnitude(map(abs_op, x), x); }
Tensor floor(const Tensor& x) { return round_with(floor_op, x); }
Tensor ceil(const Tensor& x) { return round_with(ceil_op, x); }
Tensor trunc(const Tensor& x) { return round_with(trunc_op, x); }
Tensor logical_not(const Tensor& x) { return map(not_op, x); }
Tensor bitwise_invert(const Tensor& x) { return map(invert_op, x); }
Tensor negative(const Tensor& x) { return map(negative_op, x); }
Tensor positive(const Tensor& x) { return map(positive_op, x); }
Tensor cbrt(const Tensor& x) { return map(cbrt_op, x); }
Tensor deg2rad(const Tensor& x) { return map(deg2rad_op, x); }
Tensor rad2deg(const Tensor& x) { return map(rad2deg_op, x); }
Tensor isposinf(const Tensor& x) { return is_inexact(x.dtype()) ? map(isposinf_op, x) : isnan(x); }
Tensor isneginf(const Tensor& x) { return is_inexact(x.dtype()) ? map(isneginf_op, x) : isnan(x); }
Tensor fabs(const Tensor& x) { return as_magnitude(copysign(cast(x, float_type(x.dtype())), 1), x); }
Tensor real(const Tensor& x) { return astype(x, real_type(x.dtype())); }
Tensor imag(const Tensor& x) { return is_complex(x.dtype()) ? map(imag_op, x) : zeros_like(x); }
Tensor angle(const Tensor& x) { return is_complex(x.dtype()) ? atan2(imag(x), real(x)) : atan2(0, x); }
Tensor conj(const Tensor& x) {
  return is_complex(x.dtype()) ? map(conj_op, x) : astype(x, x.dtype() == DType::Bool ? DType::Int8 : x.dtype());
}
Tensor square(const Tensor& x) { return may_be_root(x) ? power_of_root(map(square_op, x), x, 2) : map(square_op, x); }
Tensor reciprocal(const Tensor& x) { return map(reciprocal_op, x); }
Tensor rint(const Tensor& x) { return map(rint_op, x); }
Tensor sqrt(const Tensor& x) { return map(sqrt_op, x); }
Tensor exp(const Tensor& x) { return map(exp_op, x); }
Tensor exp2(const Tensor& x) { return map(exp2_op, x); }
Tensor expm1(const Tensor& x) { return map(expm1_op, x); }
Tensor log(const Tensor& x) { return map(log_op, x); }
Tensor log2(const Tensor& x) { return map(log2_op, x); }
Tensor log10(const Tensor& x) { return map(log10_op, x); }
Tensor log1p(const Tensor& x) { return map(log1p_op, x); }
Tensor sin(const Tensor& x) { return map(sin_op, x); }
Tensor cos(const Tensor& x) { return map(cos_op, x); }
Tensor tan(const Tensor& x) { return map(tan_op, x); }
Tensor asin(const Tensor& x) { return map(asin_op, x); }
Tensor acos(const Tensor& x) { return map(acos_op, x); }
Tensor atan(const Tensor& x) { return map(atan_op, x); }
Tensor sinh(const Tensor& x) { return map(sinh_op, x); }
Tensor cosh(const Tensor& x) { return map(cosh_op, x); }
Tensor tanh(const Tensor& x) { return map(tanh_op, x); }
Tensor asinh(const Tensor& x) { return map(asinh_op, x); }
Tensor acosh(const Tensor& x) { return map(acosh_op, x); }
Tensor atanh(const Tensor& x) { return map(atanh_op, x); }
Tensor erf(const Tensor& x) { return map(erf_op, x); }
Tensor isnan(const Tensor& x) { return map(isnan_op, x); }
Tensor isinf(const Tensor& x) { return is_inexact(x.dtype()) ? map(isinf_op, x) : isnan(x); }
Tensor isfinite(const Tensor& x) { return is_inexact(x.dtype()) ? map(isfinite_op, x) : ~isnan(x); }
Tensor signbit(const Tensor& x) { return is_inexact(x.dtype()) ? map(signbit_op, x) : x < 0; }

Tensor sign(const Tensor& x) {
  if (!is_complex(x.dtype()) || !may_be_differentiated(x)) return map(sign_op, x);
  const Tensor size = abs(x);  // A complex sign turns with its operand, so it has a derivative.
  return x / where(size == 0, infinity, size);
}

Tensor sinc(const Tensor& x) {
  const Tensor turn = std::numbers::pi * x;
  const Tensor is_small = abs(turn) < 0.25;  // There the series is exact, and the quotient's derivatives would cancel.
  const Tensor squared = square(where(is_small, turn, 0));
  Tensor series = 1 - squared / 110;
  for (int even = 8; even > 0; even -= 2) series = 1 - squared / (even * (even + 1)) * series;
  const Tensor safe = where(is_small, 1, turn);
  return where(is_small, series, sin(safe) / safe);
}

Tensor nan_to_num(const Tensor& x, const Tensor& nan, const Tensor& posinf, const Tensor& neginf) {
  if (is_complex(x.dtype())) {
    return make_complex(nan_to_num(real(x), nan, posinf, neginf), nan_to_num(imag(x), nan, posinf, neginf));
  }
  if (!is_float(x.dtype())) return copy(x);
  const double largest =
      x.dtype() == DType::Float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const auto replace = [&](const Tensor& chosen, const Tensor& value, const Tensor& rest) {
    return where(chosen, cast(value, x.dtype()), rest);
  };
  return replace(isnan(x), nan,
                 replace(x == infinity, posinf.defined() ? posinf : largest,
                         replace(x == -infinity, neginf.defined() ? neginf : -largest, x)));
}

Tensor round(const Tensor& x, int decimals) {
  if (is_complex(x.dtype())) return make_complex(round(real(x), decimals), round(imag(x), decimals));
  if (decimals == 0 && x.dtype() == DType::Bool) return rint(x);
  if (decimals == 0 || (decimals > 0 && !is_inexact(x.dtype()))) return round_with(rint_op, x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? rint(x * scale) / scale : cast(rint(x / scale) * scale, x.dtype());
}

}  // namespace rp

#undef SLOPE
#undef VALUE
