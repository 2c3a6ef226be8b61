// The elementwise loops of the special functions, and of others that are one library call for each element.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>
#include <unsupported/Eigen/SpecialFunctions>
#include <utility>

#include "cpu/loops/draws.h"
#include "cpu/loops/simple_loops.h"

namespace rp::cpu {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// Factorials are products, which are exact as far as a double can hold them.
double gamma(double x) {
  if (!(x >= 1 && x <= 33) || x != std::floor(x)) return std::tgamma(x);
  double product = 1;
  for (int factor = static_cast<int>(x) - 1; factor > 1; --factor) product *= factor;
  return product;
}

double library_log_gamma(double x) {
  int sign = 0;  // `lgamma` would keep it in a global.
  return std::isinf(x) ? x : lgamma_r(x, &sign);
}

// The likelihood of counts takes it of small whole numbers, again and again.
const auto log_factorials = [] {
  std::array<double, 256> table{};
  for (int count = 0; double& entry : table) entry = library_log_gamma(++count);
  return table;
}();

double log_gamma(double x) {
  const int whole = std::isgreaterequal(x, 1) && std::islessequal(x, log_factorials.size()) ? static_cast<int>(x) : 0;
  return whole > 0 && whole == x ? log_factorials[whole - 1] : library_log_gamma(x);
}

// For a positive number. The steps up to where the asymptotic series holds are added as one fraction.
template <class Real>
Real positive_digamma(Real x) {
  Real numerator = 0;
  Real denominator = 1;
  for (; x < 12; ++x) {
    numerator = numerator * x + denominator;
    denominator *= x;
  }
  // Each Bernoulli number over its index, from the 16th down.
  constexpr std::array<Real, 8> terms{Real{-3617} / 8160, Real{1} / 12,  Real{-691} / 32760, Real{1} / 132,
                                      Real{-1} / 240,     Real{1} / 252, Real{-1} / 120,     Real{1} / 12};
  const Real inverse = 1 / x;
  Real series = 0;
  for (const Real term : terms) series = (series + term) * (inverse * inverse);
  return std::log(x) - (inverse / 2 + series) - numerator / denominator;
}

// Around each root the terms cancel, which calls for extended precision.
double digamma(double x) {
  if (x > 3 || (x > 1e-300 && x < 0.5)) return positive_digamma(x);
  const long double wide = x;
  if (!(x <= 0)) return static_cast<double>(positive_digamma(wide));
  if (x == std::floor(x)) return x == 0 ? -1 / x : nan;
  constexpr long double pi = std::numbers::pi_v<long double>;
  return static_cast<double>(positive_digamma(1 - wide) - pi / std::tan(pi * (wide - std::rint(wide))));
}

double polygamma(double order, double x) {
  if (order == 0) return digamma(x);
  if (!(order > 0) || order != std::floor(order) || std::isnan(x)) return nan;
  const double factor = (std::fmod(order, 2) == 1 ? 1 : -1) * gamma(order + 1);
  if (x <= 0 && x == std::floor(x)) return factor * std::numeric_limits<double>::infinity();  // As from the right.
  if (x > 1e8) return factor * (1 / order + 1 / (2 * x)) * std::pow(x, -order);
  // The series takes a step for each unit below zero, and its period is 1 but for a vanishing tail.
  constexpr double far = -1e7;
  return factor * Eigen::numext::zeta(order + 1, x < far ? far + std::fmod(x, 1) : x);
}

// Far to the right, where erfc underflows, an asymptotic series has all the digits.
double scaled_erfc(double x) {
  if (x > 25) {
    double series = 1;
    for (int odd = 15; odd > 0 && x < 1e9; odd -= 2) series = 1 - odd / (2 * x * x) * series;
    return std::numbers::inv_sqrtpi / x * series;
  }
  const double square = x * x;
  const double lost = x > -27 ? std::fma(x, x, -square) : 0;  // The exponential would magnify it.
  return std::exp(square) * ((1 + lost) * std::erfc(x));
}

double normal_quantile(double p) { return p >= 0 && p <= 1 ? Eigen::numext::ndtri(p) : nan; }

template <double (*function)(double)>
struct Named {};

template <Kernel kernel>
void add_library_loops(LoopTable& table) {
  static constexpr KernelInfo::Library library = info(kernel).library;
  // Under UBSan, comparing a function's address with null is no constant expression.
  if constexpr (!std::is_same_v<Named<library.wide>, Named<nullptr>>) {
    simple::add_unary<double>(table, kernel, [](double x) { return library.wide(x); });
    simple::add_unary<float>(table, kernel, [](float x) -> float {
      return library.narrow != nullptr ? library.narrow(x) : static_cast<float>(library.wide(x));
    });
  }
}

}  // namespace

void add_special_loops(LoopTable& table) {
  using enum Kernel;
  [&]<std::size_t... rows>(std::index_sequence<rows...>) { (add_library_loops<static_cast<Kernel>(rows)>(table), ...); }
  (std::make_index_sequence<kernel_count>());
  Floats::each([&]<class T>() {
    using simple::add_binary;
    using simple::add_unary;
    add_unary<T>(table, Erfcx, [](T x) -> T { return scaled_erfc(x); });
    add_unary<T>(table, Gamma, [](T x) -> T { return gamma(x); });
    add_unary<T>(table, LogGamma, [](T x) -> T { return log_gamma(x); });
    add_unary<T>(table, NormalQuantile, [](T x) -> T { return normal_quantile(x); });
    add_binary<T>(table, Fmod, [](T a, T b) { return std::fmod(a, b); });
    add_binary<T>(table, NextAfter, [](T a, T b) { return std::nextafter(a, b); });
    add_binary<T>(table, Polygamma, [](T order, T x) -> T { return polygamma(order, x); });
    add_binary<T>(table, GammaSlope,
                  [](T shape, T x) -> T { return Eigen::numext::gamma_sample_der_alpha<double>(shape, x); });
  });
  const auto gamma_draw = [](std::int64_t key, double shape) { return draw_gamma(key, shape); };
  const auto poisson = [](std::int64_t key, double rate) { return draw_poisson(key, rate); };
  const auto binomial = [](std::int64_t key, double trials, double chance) {
    return draw_binomial(key, trials, chance);
  };
  table.loops(GammaDraw, DType::Float64)[0] = simple::binary<decltype(gamma_draw), std::int64_t, double>;
  table.loops(PoissonDraw, DType::Float64)[0] = simple::binary<decltype(poisson), std::int64_t, double>;
  table.loops(BinomialDraw, DType::Float64)[0] = simple::ternary<decltype(binomial), std::int64_t, double>;
}

}  // namespace rp::cpu
