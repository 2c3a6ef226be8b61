#include "ode/solver.h"

#include <algorithm>

namespace rp::ode {

Solver::Solver(const Problem& problem, Slope& slope)
    : problem(problem),
      size(problem.initial.size()),
      direction(problem.direction()),
      t(problem.start),
      y(problem.initial),
      slope_(slope),
      root_of_size_(std::sqrt(static_cast<double>(size))) {}

// Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I, section II.4.
double Solver::first_length(const double* slope, int order) {
  if (problem.first_step > 0) return problem.first_step;
  const auto scaled = [&](const auto& term) {
    return norm_of([&](std::size_t i) { return term(i) / tolerance(i, std::abs(y[i])); });
  };
  const double span = std::abs(problem.end - t);
  const double height = scaled([&](std::size_t i) { return y[i]; });
  const double speed = scaled([&](std::size_t i) { return slope[i]; });
  const double trial = std::min(height < 1e-5 || speed < 1e-5 ? 1e-6 : 0.01 * height / speed, span);
  require(trial > 0);
  Vector point(size);
  Vector later(size);
  for (std::size_t i = 0; i < size; ++i) point[i] = y[i] + trial * direction * slope[i];
  evaluate(t + trial * direction, point.data(), later.data());
  const double bend = scaled([&](std::size_t i) { return later[i] - slope[i]; }) / trial;
  require(std::isfinite(speed + bend));
  const double steepest = std::max(speed, bend);
  const double length = steepest <= 1e-15 ? std::max(1e-6, trial * 1e-3) : std::pow(0.01 / steepest, 1.0 / (order + 1));
  return std::min({100 * trial, length, span, problem.max_step});
}

}  // namespace rp::ode
