#include "ode/implicit.h"

#include <algorithm>

namespace rp::ode {

Jacobian::Jacobian(const Problem& problem, Slope& slope)
    : problem_(problem),
      slope_(slope),
      size_(problem.block),
      entries_(size_ * size_),
      shares_(size_, std::sqrt(epsilon)),
      rates_(problem.initial.size()),
      changes_(problem.initial.size()) {}

Jacobian::Difference Jacobian::differ(double t, std::size_t column, double width) {
  const double kept = point_[column];
  point_[column] += width;
  slope_.at(t, point_.data(), changes_.data());
  point_[column] = kept;
  Difference difference{width, -1, 0};
  for (std::size_t i = 0; i < size_; ++i) {
    const double moved = changes_[i];
    changes_[i] -= rates_[i];
    if (std::abs(changes_[i]) > difference.largest)
      difference = {width, std::abs(changes_[i]), std::max(std::abs(rates_[i]), std::abs(moved))};
  }
  return difference;
}

void Jacobian::update(double t, const Vector& y) {
  if (problem_.jacobian != nullptr) return problem_.jacobian->at(t, y.data(), entries_.data());
  static const double lost = std::pow(epsilon, 0.875);
  static const double small = std::pow(epsilon, 0.75);
  static const double large = std::pow(epsilon, 0.25);
  point_ = y;
  slope_.at(t, y.data(), rates_.data());
  for (std::size_t j = 0; j < size_; ++j) {
    double& share = shares_[j];
    const double unit = (rates_[j] >= 0 ? 1 : -1) * std::max(problem_.atol[j], std::abs(y[j]));
    require(unit != 0 && std::isfinite(unit));
    const auto width_for = [&](double tried) { return (y[j] + tried * unit) - y[j]; };
    while (width_for(share) == 0) share *= 10;
    Difference chosen{};
    const auto choose = [&](const Difference& difference) {
      chosen = difference;
      for (std::size_t i = 0; i < size_; ++i) entries_[i * size_ + j] = changes_[i] / chosen.width;
    };
    choose(differ(t, j, width_for(share)));
    if (chosen.largest < lost * chosen.scale) {
      const Difference wider = differ(t, j, width_for(10 * share));
      if (chosen.largest * wider.scale < wider.largest * chosen.scale) {
        share *= 10;
        choose(wider);
      }
    }
    if (chosen.largest < small * chosen.scale) share *= 10;
    if (chosen.largest > large * chosen.scale) share *= 0.1;
    share = std::max(share, 1e3 * epsilon);
  }
}

Iterations::Iterations(const Problem& problem, int most)
    : most_(most), tolerance_(std::max(10 * epsilon / problem.rtol, std::min(0.03, std::sqrt(problem.rtol)))) {}

Iterations::State Iterations::judge(double correction) {
  require(std::isfinite(correction));
  if (++count > 1) {
    rate = correction / last_;
    double remaining = rate;  // What would be left of the error after all the iterations.
    for (int left = most_ - count; left > 0; --left) remaining *= rate;
    if (rate >= 1 || remaining / (1 - rate) * correction > tolerance_) return State::Diverged;
    if (rate / (1 - rate) * correction < tolerance_) return State::Converged;
  }
  last_ = correction;
  return correction == 0 ? State::Converged : count < most_ ? State::Running : State::Diverged;
}

}  // namespace rp::ode
