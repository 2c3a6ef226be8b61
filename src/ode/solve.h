// Whole solutions of an initial value problem.
#pragma once

#include <span>

#include "ode/events.h"
#include "ode/solver.h"

namespace rp::ode {

struct Solution {
  std::vector<Samples> parts;  // The solution itself, then the states at each event.
  Counts counts;
  bool was_stopped = false;  // By an event.
};

// As `solve_ivp`: the solution at the times, or at each step if there are none. `events` may be null.
Solution solve_to_end(Solver& solver, std::span<const double> times, Events* events);
// As `odeint`, whose first time is the start. It gives up after so many steps from one time to the next.
Solution solve_by_lsoda(const Problem& problem, Slope& slope, std::span<const double> times, std::int64_t most_steps);

}  // namespace rp::ode
