// The algorithms by which a `RandomState` draws, where they differ from a `Generator`'s. NumPy never changes their
// streams, and does not export them.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>

#include "cpu/samplers.h"

namespace rp::cpu::legacy {

// By the polar method, which gives two.
double normal(SpareNormal& spare, const auto& uniform) {
  if (std::exchange(spare.is_there, 0) != 0) return std::exchange(spare.value, 0);
  for (;;) {
    const double x = 2 * uniform() - 1;
    const double y = 2 * uniform() - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double factor = std::sqrt(-2 * std::log(square) / square);
    spare.is_there = 1;
    spare.value = factor * x;
    return factor * y;
  }
}

double normal(DrawRequest& from);
double exponential(DrawRequest& from);
double gamma(DrawRequest& from, double shape);
double beta(DrawRequest& from, double a, double b);
std::int64_t binomial(DrawRequest& from, std::int64_t trials, double p);
std::int64_t geometric(DrawRequest& from, double p);

}  // namespace rp::cpu::legacy
