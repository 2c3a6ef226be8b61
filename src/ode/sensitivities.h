// The derivatives of the true solution of an initial value problem, from its equations of variation.
#pragma once

#include "ode/jumps.h"
#include "ode/runge_kutta.h"
#include "ode/solve.h"

namespace rp::ode {

struct Variation {
  Vector initial;  // By parameter: the derivative of the initial state.
  Vector parameters;
  bool by_time = false;   // The derivative by the time follows those by the parameters.
  bool may_jump = false;  // As the state or a parameter moves.

  std::size_t count() const { return parameters.size() + (by_time ? 1 : 0); }
};

// For each part of the solution, the derivatives by time, unknown and parameter. The solver controls the error of them
// all. It is DOP853, with this tableau, and Radau once the problem has turned stiff. It gives up if a jump moves, or if
// it finds another solution.
std::vector<Vector> sensitivities(const Problem& problem, const Solution& solution, const Variation& variation,
                                  VariedSlope& slope, const Tableau& tableau);

}  // namespace rp::ode
