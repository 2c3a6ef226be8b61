#include "reprise/special.h"

#include <array>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/helpers.h"
#include "ops/lines.h"
#include "reprise/creation.h"

namespace rp {
namespace {

using namespace ops;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

constexpr double log_root_two_pi = 0.918938533204672741780;

// Away from zero, the distance from 1 is exact. Near it, one step of Newton's method mends what that distance lost.
Tensor inverse_erf(const Tensor& x) {
  const Tensor size = abs(x);
  const Tensor guess = abs(ndtri((1 - size) / 2)) / sqrt2;
  const Tensor better = guess - (erf(guess) - size) * exp(guess * guess) / (2 * inv_sqrtpi);
  return copysign(where(size < 0.5, better, guess), x) + 0.0;
}

// To the left of this `ndtr` is about to underflow. It is the density over -x, times 1 plus an asymptotic series.
constexpr double far_left = -30;

Tensor tail_series(const Tensor& x) {
  const Tensor small = square(1 / x);
  double coefficient = -13.0 * 11 * 9 * 7 * 5 * 3;
  Tensor series = coefficient * small;
  for (int odd = 13; odd > 1; odd -= 2) series = (series + (coefficient /= -odd)) * small;
  return series;
}

// Each logarithm gets only arguments that it is defined for, since a floating-point flag slows a replay down.
Tensor log_normal_distribution(const Tensor& given) {
  const Tensor x = cast(given, DType::Float64);
  const Tensor tail = ndtr(-abs(x));
  const Tensor is_far = x < far_left;
  const Tensor is_right = x > 0;
  const Tensor far = where(is_far, x, far_left);
  const Tensor whole = log(where(is_far, -far, where(is_right, 1, tail)));
  const Tensor near_one = log1p(where(is_right, -tail, tail_series(far)));
  const Tensor far_value = -far * far / 2 - whole - log_root_two_pi + near_one;
  return cast(where(is_right, near_one, where(is_far, far_value, whole)), given.dtype());
}

// The slope of that logarithm, whose value is `y`. Far to the left, the exponent's two large terms would cancel.
Tensor inverse_mills_ratio(const Tensor& x, const Tensor& y) {
  if (x.dtype() != DType::Float64) {
    const Tensor wide = cast(x, DType::Float64);
    return cast(inverse_mills_ratio(wide, log_ndtr(wide)), x.dtype());
  }
  const Tensor is_far = x < far_left;
  const Tensor far = where(is_far, x, far_left);
  return where(is_far, -far / (1 + tail_series(far)), exp(where(is_far, 0, -x * x / 2 - log_root_two_pi - y)));
}

Tensor erfcx(const Tensor& x);

// Far to the right, the two terms of this slope would cancel.
Tensor erfcx_slope(const Tensor& x, const Tensor& y) {
  if (x.dtype() != DType::Float64) {
    const Tensor wide = cast(x, DType::Float64);
    return cast(erfcx_slope(wide, erfcx(wide)), x.dtype());
  }
  const Tensor is_far = x > -far_left / sqrt2;
  const Tensor series = tail_series(where(is_far, x, far_left) * sqrt2);
  return 2 * where(is_far, inv_sqrtpi * series, where(is_far, 0, x) * y - inv_sqrtpi);
}

// The odds of the likelier outcome, less 1, are scaled down where they would overflow.
Tensor log_odds(const Tensor& p) {
  const Tensor lead = 2 * p - 1;
  const Tensor rarer = minimum(p, 1 - p) + 0.0;
  const Tensor is_tiny = abs(rarer) < 0x1p-120;
  const Tensor size = log1p(abs(lead) / where(is_tiny, rarer * 0x1p64, rarer));
  return copysign(where(is_tiny, size + 64 * std::numbers::ln2, size), lead);
}

// clang-format off
#define SLOPE(expression)                                                      \
  [](const Tensor& g, const Call& call, std::size_t) {                         \
    [[maybe_unused]] const Tensor& x = call.a();                               \
    [[maybe_unused]] const Tensor& y = call.y;                                 \
    return expression;                                                         \
  }
#define VALUE(expression) [](const Tensor& x) { return expression; }

constexpr Computes reals = Computes::Reals;

constexpr auto erfc_op    = elementwise("erfc", Kernel::Erfc, reals, {First}, SLOPE(g * (-2 * inv_sqrtpi) * exp(-(x * x))));
constexpr auto erfcx_op   = elementwise("erfcx", Kernel::Erfcx, reals, {First | Result}, SLOPE(g * erfcx_slope(x, y)));
constexpr auto gamma_op   = elementwise("gamma", Kernel::Gamma, reals, {First | Result}, SLOPE(g * y * digamma(x)));
constexpr auto gammaln_op = elementwise("gammaln", Kernel::LogGamma, reals, {First}, SLOPE(g * digamma(x)));
constexpr auto ndtri_op   = elementwise("ndtri", Kernel::NormalQuantile, reals, {Result},
                                        SLOPE(g * exp(y * y / 2 + log_root_two_pi)));
constexpr auto erfinv_op  = formula<inverse_erf>("erfinv", reals, {Result}, SLOPE(g * exp(y * y) / (2 * inv_sqrtpi)));
constexpr auto logit_op   = formula<log_odds>("logit", reals, {First}, SLOPE(g / (x * (1 - x))));
constexpr auto expit_op   = formula<VALUE(1 / (1 + exp(-x)))>("expit", reals, {First | Result}, SLOPE(g * y * expit(-x)));
constexpr auto log_expit_op = formula<VALUE(minimum(x, -0.0) - log1p(exp(-abs(x))))>("log_expit", reals, {First},
                                                                                  SLOPE(g * expit(-x)));
constexpr auto log_ndtr_op  = formula<log_normal_distribution>("log_ndtr", reals, {First | Result},
                                                               SLOPE(g * inverse_mills_ratio(x, y)));

#undef SLOPE
#undef VALUE
// clang-format on

Tensor erfcx(const Tensor& x) { return map(erfcx_op, inexact(x)); }

// The order is an integer, so it has no derivative.
constexpr auto polygamma_op = elementwise("polygamma", Kernel::Polygamma, reals, {Nothing, First | Second},
                                          [](const Tensor& g, const Call& call, std::size_t operand) -> Tensor {
                                            return operand == 0 ? Tensor() : g * polygamma(call.a() + 1, call.b());
                                          });

// Zero, with an infinite slope by `x` where `is_steep`.
Tensor cusp(const Tensor& is_steep, const Tensor& x) {
  return where(is_steep, sqrt(where(is_steep, x - constant_copy(x), 1)), 0);
}

// Zero where `factor` is, unless `logarithm` is of NaN. The argument is kept safe there, for the derivative's sake.
Tensor times_logarithm(const Tensor& given, const Tensor& argument, UnaryFunction logarithm, double edge) {
  const DType dtype = result_type(std::array<Tensor, 3>{given, argument, 1.0});
  const Tensor factor = cast(given, dtype);
  const Tensor is_void = (factor == 0) & ((argument <= edge) | isinf(argument));
  const Tensor product = factor * logarithm(where(is_void, edge + 1, cast(argument, dtype)));
  const Tensor value = product + where(factor == 0, zeros({}, dtype), -0.0);  // Only that zero loses its sign.
  if (!may_be_differentiated(factor)) return value;
  const Tensor steep = cusp(is_void, factor);
  return value - where(is_void & (argument > edge), -steep, steep);
}

// For arguments that are not poles.
Tensor log_beta(const Tensor& a, const Tensor& b) {
  const Tensor swaps = abs(a) > abs(b);
  const Tensor small = where(swaps, b, a);
  const Tensor large = where(swaps, a, b);
  // Where the two large terms would cancel altogether, their difference has an asymptotic series.
  const Tensor is_lopsided = large / 1e6 > maximum(abs(small), 1);
  const Tensor far = where(is_lopsided, large, 1);
  const Tensor ratio = small / far * (1 - small);
  const Tensor series = ratio / 2 + ratio * (1 - 2 * small - ratio) / (12 * far) - small * log(far);
  return gammaln(small) + where(is_lopsided, series, gammaln(large) - gammaln(a + b));
}

Tensor is_pole(const Tensor& x) { return (x <= 0) & (x == floor(x)); }

constexpr Operation<UnaryFunction> special_unary_table[] = {
    {"erfc", "", erfc, "1 - erf(x), accurate for large x."},
    {"erfcx", "", erfcx, "exp(x * x) * erfc(x), without overflow or underflow for large x."},
    {"erfinv", "", erfinv, "The inverse of the error function."},
    {"ndtr", "", ndtr, "The standard normal distribution function."},
    {"log_ndtr", "", log_ndtr, "log(ndtr(x)), without underflow."},
    {"ndtri", "", ndtri, "The quantile of the standard normal distribution."},
    {"gamma", "", gamma, "The gamma function."},
    {"gammaln", "", gammaln, "The logarithm of the gamma function's magnitude."},
    {"digamma", "psi", digamma, "The derivative of gammaln."},
    {"expit", "", expit, "1 / (1 + exp(-x))."},
    {"log_expit", "", log_expit, "log(expit(x)), without underflow."},
    {"logit", "", logit, "log(x / (1 - x)), the inverse of expit."},
};

constexpr Operation<BinaryFunction> special_binary_table[] = {
    {"betaln", "", betaln, "The logarithm of the beta function's magnitude."},
    {"xlogy", "", xlogy, "a * log(b), and 0 where a is."},
    {"xlog1py", "", xlog1py, "a * log1p(b), and 0 where a is."},
};

}  // namespace

std::span<const Operation<UnaryFunction>> special_unary_operations() { return special_unary_table; }
std::span<const Operation<BinaryFunction>> special_binary_operations() { return special_binary_table; }

Tensor erfc(const Tensor& x) { return map(erfc_op, inexact(x)); }
Tensor erfinv(const Tensor& x) { return map(erfinv_op, inexact(x)); }
Tensor ndtr(const Tensor& x) { return erfc(inexact(x) * (-sqrt2 / 2)) / 2; }
Tensor log_ndtr(const Tensor& x) { return map(log_ndtr_op, inexact(x)); }
Tensor ndtri(const Tensor& p) { return map(ndtri_op, inexact(p)); }
Tensor gamma(const Tensor& x) { return map(gamma_op, inexact(x)); }
Tensor gammaln(const Tensor& x) { return map(gammaln_op, inexact(x)); }
Tensor digamma(const Tensor& x) { return polygamma(0, x); }
Tensor expit(const Tensor& x) { return map(expit_op, inexact(x)); }
Tensor log_expit(const Tensor& x) { return map(log_expit_op, inexact(x)); }
Tensor logit(const Tensor& p) { return map(logit_op, inexact(p)); }
Tensor xlogy(const Tensor& x, const Tensor& y) { return times_logarithm(x, y, log, 0); }
Tensor xlog1py(const Tensor& x, const Tensor& y) { return times_logarithm(x, y, log1p, -1); }

Tensor polygamma(const Tensor& order, const Tensor& x) {
  const Tensor values = inexact(x);
  return map(polygamma_op, promoted(order, values.dtype()), values);
}

Tensor betaln(const Tensor& a, const Tensor& b) {
  const DType dtype = result_type(std::array<Tensor, 3>{a, b, 1.0});
  const Tensor first = cast(a, promote_types(dtype, DType::Float64));  // The terms cancel.
  const Tensor second = cast(b, first.dtype());
  const Tensor low = where(second < first, second, first);
  const Tensor high = where(second < first, first, second);
  // The poles of two gamma functions may cancel, and reflection then gives the limit.
  const Tensor cancels = is_pole(low) & (low >= -0x1p31) & (high > 0) & is_pole(low + high) & (high == floor(high));
  const Tensor is_infinite = (is_pole(low) | is_pole(high)) & ~cancels;
  Tensor value = log_beta(where(cancels, 1 - low - high, low), high);
  if (may_be_differentiated(high)) value = value + cusp(cancels, high);
  // Unlike a constant, the logarithm of zero has no finite slope.
  const Tensor pole = where(is_pole(low), low, high);
  const Tensor distance = where(is_infinite, where(isinf(pole), 0, pole - constant_copy(pole)), 1);
  return cast(where(is_infinite, -log(distance), value), dtype);
}

}  // namespace rp

#undef SLOPE
#undef VALUE
