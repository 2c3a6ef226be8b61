// Finds where functions of the state change sign within a solver's steps, as `solve_ivp` does.
#pragma once

#include <optional>

#include "ode/solver.h"

namespace rp::ode {

// States at some times.
struct Samples {
  Vector times;
  Vector rows;  // One for each time.

  void add(double time, const Vector& row) {
    times.push_back(time);
    rows.insert(rows.end(), row.begin(), row.end());
  }
};

class Events {
 public:
  // `heights` gives the value of each event. One counts if it rises or falls as the sign of its direction says, and
  // ends the integration once it has counted its `limit` of times.
  Events(const Problem& problem, Slope& heights, Vector directions, Vector limits);

  // Notes those of the solver's last step, which began at `start`. Gives the time of one that ends the integration.
  std::optional<double> follow(Solver& solver, double start);

  std::vector<Samples> found;  // By event.

 private:
  double root_of(std::size_t event, Solver& solver, double start);

  Slope& heights_;
  const Vector directions_, limits_;
  Vector before_, after_, tried_, state_;
};

}  // namespace rp::ode
