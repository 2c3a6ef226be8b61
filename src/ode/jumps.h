// Finds a jump of a right-hand side that moves with a parameter, which the equations of variation know nothing of.
#pragma once

#include "ode/solver.h"

namespace rp::ode {

// It takes and gives a block for the solution, and one for its derivative by each parameter.
class VariedSlope : public Slope {
 public:
  // Until the next call of this, each parameter is so far from its value.
  virtual void shift_parameters(const Vector& shifts) = 0;

 protected:
  ~VariedSlope() = default;
};

// On a short interval the last Chebyshev coefficients of a smooth function vanish, and those of a jump keep their size.
// Bisection follows them to the point, and a slight shift of the parameters shows whether that moves.
class JumpSearch {
 public:
  // `floors` are the slopes that are too small to matter, by unknown.
  JumpSearch(VariedSlope& slope, Vector shifts, Vector floors);

  // Looks along the solver's last step, which began at `start`.
  bool finds_moving_jump(Solver& solver, double start);

 private:
  // The slope at a share of the step.
  const Vector& slope_at(double share, bool is_shifted = false);
  Vector roughness(double left, double right, bool is_shifted = false);
  bool moves(double left, double right, const Vector& own, const Vector& allowed);

  VariedSlope& slope_;
  const Vector shifts_, floors_;
  Vector state_, rates_;
  Solver* solver_ = nullptr;
  double start_ = 0;
};

}  // namespace rp::ode
