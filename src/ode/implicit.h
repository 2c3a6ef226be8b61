// What BDF and Radau share: a Jacobian by differences, and the test of whether Newton's iterations converge.
#pragma once

#include <memory>
#include <optional>

#include "ode/solver.h"

namespace rp::ode {

// Unless the problem has its own, each column adapts the width of its difference to the rounding that it has met.
class Jacobian {
 public:
  Jacobian(const Problem& problem, Slope& slope);

  void update(double t, const Vector& y);
  double operator()(std::size_t row, std::size_t column) const { return entries_[row * size_ + column]; }

 private:
  struct Difference {
    double width;
    double largest;  // Of the changes in the slope.
    double scale;    // The size of the slope that changed most.
  };

  // Leaves the changes in `changes_`.
  Difference differ(double t, std::size_t column, double width);

  const Problem& problem_;
  Slope& slope_;
  const std::size_t size_;
  Vector entries_, shares_, point_, rates_, changes_;
};

class Iterations {
 public:
  enum class State : std::uint8_t { Running, Converged, Diverged };

  Iterations(const Problem& problem, int most);

  // Takes the size of a correction, which is to be made unless they have diverged.
  State judge(double correction);

  // By how much to shorten the next step, the more so the more iterations this one took.
  double safety() const { return 0.9 * (2 * most_ + 1) / (2 * most_ + count); }

  int count = 0;
  double rate = 0;

 private:
  int most_;
  double tolerance_;
  double last_ = 0;
};

std::unique_ptr<Solver> make_bdf(const Problem& problem, Slope& slope);
std::unique_ptr<Solver> make_radau(const Problem& problem, Slope& slope);

}  // namespace rp::ode
