// Makes and compares tensors in tests.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "reprise/reprise.h"

namespace rp::testing {

using Values = std::vector<double>;

inline Values values(const Tensor& x) { return x.to_vector<double>(); }
inline Tensor vector(const Values& elements) { return Tensor::of(elements); }
inline Tensor scalar(double value) { return copy(value); }
Tensor leaf(const Values& elements);
// Uniform between 0.2 and 0.9, where every function is smooth.
Tensor sample(const Shape& shape, std::int64_t seed);

// Equal shapes and dtypes, and values that agree to within `tolerance`, absolutely or relatively.
::testing::AssertionResult close(const Tree& actual, const Tree& expected, double tolerance = 1e-12);

using Map = std::function<Tree(const Tree&)>;
Tree copies(const Tree& tree);
// The central difference of `f` at `x` in a direction.
Tree slope(const Map& f, const Tree& x, const Tree& direction);
Tensor inner_product(const Tree& a, const Tree& b);

// The message of the `Exception` that `action` throws; empty if it throws none.
template <class Exception>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "";
}

::testing::AssertionResult mentions(const std::string& message, const std::vector<std::string>& parts);

}  // namespace rp::testing

#define EXPECT_ERROR(Exception, statement, ...) \
  EXPECT_TRUE(rp::testing::mentions(rp::testing::message_of<Exception>([&] { statement; }), {__VA_ARGS__}))
