#include "ode/events.h"

#include <algorithm>
#include <utility>

namespace rp::ode {

Events::Events(const Problem& problem, Slope& heights, Vector directions, Vector limits)
    : found(directions.size()),
      heights_(heights),
      directions_(std::move(directions)),
      limits_(std::move(limits)),
      before_(found.size()),
      after_(found.size()),
      tried_(found.size()),
      state_(problem.initial.size()) {
  heights_.at(problem.start, problem.initial.data(), after_.data());
}

// Brent's method. Of several roots in one step it must find the one that SciPy does.
double Events::root_of(std::size_t event, Solver& solver, double start) {
  struct Point {
    double x, y;
  };
  const auto point_at = [&](double time) {
    solver.interpolate(time, state_.data());
    heights_.at(time, state_.data(), tried_.data());
    require(std::isfinite(tried_[event]));
    return Point{time, tried_[event]};
  };
  Point last = point_at(start);
  Point best = point_at(solver.t);
  if (last.y == 0) return last.x;
  require(best.y == 0 || (last.y < 0) != (best.y < 0));
  Point other = last;  // The root lies between it and the best.
  double step = best.x - last.x;
  double step_before = step;
  for (int trips = 0; trips < 100; ++trips) {
    if (std::abs(other.y) < std::abs(best.y)) other = last = std::exchange(best, other);
    const double tolerance = 2 * epsilon * (1 + std::abs(best.x));
    const double half = (other.x - best.x) / 2;
    if (best.y == 0 || std::abs(half) < tolerance) return best.x;
    double trial = infinity;
    if (std::abs(step_before) > tolerance && std::abs(best.y) < std::abs(last.y)) {
      const double to_last = (last.y - best.y) / (last.x - best.x);
      const double to_other = (other.y - best.y) / (other.x - best.x);
      trial = last.x == other.x
                  ? -best.y / to_last
                  : -best.y * (other.y * to_other - last.y * to_last) / (to_other * to_last * (other.y - last.y));
    }
    const bool is_good = 2 * std::abs(trial) < std::min(std::abs(step_before), 3 * std::abs(half) - tolerance);
    step_before = is_good ? step : half;
    step = is_good ? trial : half;
    last = std::exchange(best, point_at(best.x + (std::abs(step) > tolerance ? step : std::copysign(tolerance, half))));
    if (best.y != 0 && (best.y < 0) != (last.y < 0)) {
      other = last;
      step_before = step = best.x - last.x;
    }
  }
  throw GivenUp{};
}

std::optional<double> Events::follow(Solver& solver, double start) {
  before_.swap(after_);
  heights_.at(solver.t, solver.y.data(), after_.data());
  std::vector<std::pair<double, std::size_t>> roots;  // Each time is multiplied by the direction.
  for (std::size_t k = 0; k < found.size(); ++k) {
    const bool rises = before_[k] <= 0 && after_[k] >= 0 && directions_[k] >= 0;
    const bool falls = before_[k] >= 0 && after_[k] <= 0 && directions_[k] <= 0;
    if (rises || falls) roots.emplace_back(solver.direction * root_of(k, solver, start), k);
  }
  std::ranges::sort(roots);
  for (const auto& [ordered, event] : roots) {
    const double time = solver.direction * ordered;
    solver.interpolate(time, state_.data());
    found[event].add(time, state_);
    if (static_cast<double>(found[event].times.size()) >= limits_[event]) return time;
  }
  return std::nullopt;
}

}  // namespace rp::ode
