// Whole solutions of an initial value problem, and their derivatives by its parameters.
#pragma once

#include <span>

#include "ode/runge_kutta.h"
#include "ode/solver.h"

namespace rp::ode {

struct Solution {
  Vector times;
  Vector rows;  // One for each time.
  Counts counts;
};

// As `solve_ivp`: the solution at the times, or at each step if there are none.
Solution solve_to_end(Solver& solver, std::span<const double> times);
// As `odeint`, whose first time is the start. It gives up after so many steps from one time to the next.
Solution solve_by_lsoda(const Problem& problem, Slope& slope, std::span<const double> times, std::int64_t most_steps);

struct Variation {
  Vector initial;  // By parameter: the derivative of the initial state.
  Vector parameters;
};

// The derivatives of the true solution at the times of `solution`, by time, unknown and parameter. `varied` takes and
// gives a block for the solution and one for each parameter. The solver controls the error of them all. It is DOP853,
// with this tableau, and Radau once the problem has turned stiff.
Vector sensitivities(const Problem& problem, const Solution& solution, const Variation& variation, Slope& varied,
                     const Tableau& tableau);

}  // namespace rp::ode
