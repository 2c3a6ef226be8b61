#include "ode/jumps.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <utility>

namespace rp::ode {
namespace {

constexpr int chebyshev_degree = 8;

struct ChebyshevNode {
  double place;                   // Between 0 and 1.
  std::array<double, 2> weights;  // In the last two coefficients.
};

const auto chebyshev_nodes = [] {
  std::array<ChebyshevNode, chebyshev_degree + 1> nodes{};
  for (int k = 0; k <= chebyshev_degree; ++k) {
    const double angle = std::numbers::pi * k / chebyshev_degree;
    const double weight = (k % chebyshev_degree == 0 ? 0.5 : 1) / chebyshev_degree;
    nodes[k] = {(1 - std::cos(angle)) / 2,
                {weight * std::cos(angle * (chebyshev_degree - 1)), weight * std::cos(angle * chebyshev_degree)}};
  }
  return nodes;
}();

// A NaN does.
bool exceeds(const Vector& values, const Vector& limits) {
  return !std::ranges::equal(values, limits, std::less_equal());
}

}  // namespace

JumpSearch::JumpSearch(VariedSlope& slope, Vector shifts, Vector floors)
    : slope_(slope),
      shifts_(std::move(shifts)),
      floors_(std::move(floors)),
      state_(floors_.size() * (1 + shifts_.size())),
      rates_(state_.size()) {}

const Vector& JumpSearch::slope_at(double share, bool is_shifted) {
  const double time = start_ + share * (solver_->t - start_);
  const std::size_t size = floors_.size();
  solver_->interpolate(time, state_.data());
  for (std::size_t k = 0; is_shifted && k < shifts_.size(); ++k) {
    for (std::size_t i = 0; i < size; ++i) state_[i] += shifts_[k] * state_[(k + 1) * size + i];
  }
  slope_.at(time, state_.data(), rates_.data());
  return rates_;
}

Vector JumpSearch::roughness(double left, double right, bool is_shifted) {
  Vector first(floors_.size());
  Vector second(floors_.size());
  for (const auto& [place, weights] : chebyshev_nodes) {
    const Vector& rates = slope_at(left * (1 - place) + right * place, is_shifted);
    for (std::size_t i = 0; i < first.size(); ++i) {
      first[i] += weights[0] * rates[i];
      second[i] += weights[1] * rates[i];
    }
  }
  for (std::size_t i = 0; i < first.size(); ++i) first[i] = std::abs(first[i]) + std::abs(second[i]);
  return first;
}

// A wider interval tells a jump from a kink, whose roughness grows with it.
bool JumpSearch::moves(double left, double right, const Vector& own, const Vector& allowed) {
  const double margin = 50 * (right - left);
  const Vector wider = roughness(std::max(left - margin, 0.0), std::min(right + margin, 1.0));
  slope_.shift_parameters(shifts_);
  const Vector shifted = roughness(left, right, true);
  slope_.shift_parameters(Vector(shifts_.size()));
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (!(own[i] <= allowed[i]) && !(wider[i] >= 3 * own[i]) && !(shifted[i] >= 0.1 * own[i])) return true;
  }
  return false;
}

bool JumpSearch::finds_moving_jump(Solver& solver, double start) {
  constexpr double negligible = 1e-8;
  constexpr double split = 0.4871;  // At a half, a point at a round number would hide at the end of both parts.
  constexpr int most_intervals = 20'000;
  solver_ = &solver;
  start_ = start;
  Vector allowed = floors_;
  const Vector& rates = slope_at(0);
  for (std::size_t i = 0; i < allowed.size(); ++i) allowed[i] = negligible * (std::abs(rates[i]) + floors_[i]);
  if (!exceeds(roughness(0, 1), allowed)) return false;

  // The roughness that it has everywhere is rounding.
  const Vector early = roughness(0.31, 0.311);
  const Vector late = roughness(0.73, 0.731);
  for (std::size_t i = 0; i < allowed.size(); ++i) allowed[i] += 30 * std::min(early[i], late[i]);
  const double reach = std::max(std::abs(solver.t - solver.problem.start), 1e-5 * std::abs(solver.t));
  const double narrow = 1e-10 * reach / std::abs(solver.t - start);
  Vector pending{1, split};  // The right ends of the intervals that are yet to be done.
  double left = 0;
  for (int count = 0; !pending.empty(); ++count) {
    require(count < most_intervals);
    const double right = pending.back();
    const Vector own = roughness(left, right);
    const bool is_rough = exceeds(own, allowed);
    if (is_rough && right - left >= narrow) {
      pending.push_back(left + split * (right - left));
      continue;
    }
    if (is_rough && moves(left, right, own, allowed)) return true;
    left = right;
    pending.pop_back();
  }
  return false;
}

}  // namespace rp::ode
