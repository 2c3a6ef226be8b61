// The elementary functions are within 4 ULP of the C library's long double ones, and exact on special values.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/arrays.h"
#include "cpu/run.h"

namespace rp::testing {
namespace {

using Exact = long double;

struct Function {
  Kernel kernel;
  Exact (*exact)(Exact);
  int most_ulp = 4;
};

const std::vector<Function> functions{
    {Kernel::Exp, expl},     {Kernel::Expm1, expm1l},
    {Kernel::Log, logl},     {Kernel::Log1p, log1pl},
    {Kernel::Sin, sinl},     {Kernel::Cos, cosl},
    {Kernel::Tan, tanl},     {Kernel::Asin, asinl},
    {Kernel::Acos, acosl},   {Kernel::Atan, atanl},
    {Kernel::Sinh, sinhl},   {Kernel::Cosh, coshl},
    {Kernel::Tanh, tanhl},   {Kernel::Asinh, asinhl},
    {Kernel::Acosh, acoshl}, {Kernel::Atanh, atanhl},
    {Kernel::Erf, erfl},     {Kernel::Erfc, erfcl},
    {Kernel::Exp2, exp2l},   {Kernel::Log2, log2l},
    {Kernel::Log10, log10l}, {Kernel::Cbrt, cbrtl},
    {Kernel::Sqrt, sqrtl},   {Kernel::Floor, floorl},
    {Kernel::Ceil, ceill},   {Kernel::Trunc, truncl},
    {Kernel::Rint, rintl},   {Kernel::TanhSlope, [](Exact x) { return 1 / coshl(x) / coshl(x); }, 8},
};

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::quiet_NaN()};
  for (const T value : {T{0}, T{0.5}, T{1}, T{2}, T{3}, Limits::denorm_min(), Limits::min(), Limits::epsilon(),
                        Limits::max(), Limits::infinity(), std::log(Limits::max()), std::log(Limits::denorm_min())}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Every magnitude, the usual range more densely, and the neighbourhoods of 1 and of the multiples of pi / 2.
template <class T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = special_values<T>();
  std::mt19937_64 engine(1);
  const auto between = [&](double low, double high) { return std::uniform_real_distribution(low, high)(engine); };
  for (int sample = 0; sample < 3000; ++sample) {
    const double sign = sample % 2 == 0 ? 1 : -1;
    values.push_back(sign * std::exp2(between(Limits::min_exponent - Limits::digits, Limits::max_exponent)));
    values.push_back(sign * std::exp2(between(-12, 24)));
    values.push_back(between(-1.2, 1.2) * Limits::max_exponent * std::numbers::ln2);
    values.push_back(between(-10, 10));
    values.push_back(between(-1, 1));
    values.push_back(sign * (1 + between(-1e-3, 1e-3)));
    values.push_back(sample * (sample % 3 == 0 ? 13 : 1) * std::numbers::pi / 2);
  }
  return values;
}

template <class T>
::testing::AssertionResult is_close(T got, Exact exact, int most_ulp = 4) {
  const auto rounded = static_cast<T>(exact);
  bool close = std::isnan(got) && std::isnan(rounded);
  if (std::isinf(rounded) || exact == 0) {
    close = got == rounded && std::signbit(got) == std::signbit(rounded);
  } else if (!std::isnan(rounded)) {
    const T size = std::abs(rounded);
    const T ulp = std::max(size - std::nextafter(size, T{0}), std::numeric_limits<T>::denorm_min());
    close = std::abs(got - exact) <= most_ulp * static_cast<Exact>(ulp) && std::signbit(got) == std::signbit(rounded);
  }
  return close ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << got << " is not " << exact;
}

template <class T>
class VectorMath : public ::testing::Test {};
using FloatTypes = ::testing::Types<float, double>;
TYPED_TEST_SUITE(VectorMath, FloatTypes);

TYPED_TEST(VectorMath, IsWithinFourUlp) {
  const std::vector<TypeParam> x = arguments<TypeParam>();
  for (const Function& function : functions) {
    const std::vector<TypeParam> y = map<TypeParam>(function.kernel, x);
    for (std::size_t index = 0; index < x.size(); ++index) {
      ASSERT_TRUE(is_close(y[index], function.exact(x[index]), function.most_ulp))
          << rp::name(function.kernel) << " of " << x[index];
    }
  }
}

TYPED_TEST(VectorMath, GivesAnElementTheSameValueWhereverItStands) {
  std::vector<TypeParam> x = arguments<TypeParam>();
  x.resize(203);
  for (const Function& function : functions) {
    const std::vector<TypeParam> together = map<TypeParam>(function.kernel, x);
    for (std::size_t index = 0; index < x.size(); ++index) {
      const TypeParam alone = map<TypeParam>(function.kernel, std::vector{x[index]})[0];
      ASSERT_TRUE(alone == together[index] || (std::isnan(alone) && std::isnan(together[index])))
          << rp::name(function.kernel) << " of " << x[index];
    }
  }
}

TYPED_TEST(VectorMath, PowerIsWithinFourUlp) {
  OwnedArray<TypeParam> x = OwnedArray<TypeParam>::of(arguments<TypeParam>());
  x.shape[0] = 3000;
  std::vector<TypeParam> exponents = special_values<TypeParam>();
  exponents.insert(exponents.end(), {4, 1.5, -1.5, -2.5, 0.1, -7.25, 37});
  for (const TypeParam exponent : exponents) {
    OwnedArray<TypeParam> spread = OwnedArray<TypeParam>::of(std::vector(x.shape[0], exponent));
    for (const std::int64_t stride : {0, 1}) {
      spread.strides[0] = stride;
      OwnedArray<TypeParam> y(x.shape);
      run(Kernel::Power, {x.view(), spread.view()}, y.view());
      for (std::size_t index = 0; index < y.data.size(); ++index) {
        ASSERT_TRUE(is_close(y.data[index], powl(x.data[index], exponent))) << x.data[index] << " to " << exponent;
      }
    }
  }
}

}  // namespace
}  // namespace rp::testing
