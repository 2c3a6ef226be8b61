#include "ode/solve.h"

#include <algorithm>

#include "ode/lsoda.h"

namespace rp::ode {

Solution solve_to_end(Solver& solver, std::span<const double> times, Events* events) {
  Samples samples;
  Vector state(solver.size);
  const auto keep = [&](double time) {
    solver.interpolate(time, state.data());
    samples.add(time, state);
  };
  const bool keeps_steps = times.empty();
  if (keeps_steps) samples.add(solver.t, solver.y);
  std::optional<double> stop;
  while (!stop && !solver.has_reached(solver.problem.end)) {
    const double start = solver.t;
    solver.step();
    if (events != nullptr) stop = events->follow(solver, start);
    if (keeps_steps) stop ? keep(*stop) : samples.add(solver.t, solver.y);
    for (; !times.empty() && solver.direction * (stop.value_or(solver.t) - times[0]) >= 0; times = times.subspan(1))
      keep(times[0]);
  }
  require(!samples.times.empty());
  Solution solution{{}, solver.counts, stop.has_value()};
  solution.parts.push_back(std::move(samples));
  if (events != nullptr) std::ranges::move(events->found, std::back_inserter(solution.parts));
  return solution;
}

Solution solve_by_lsoda(const Problem& problem, Slope& slope, std::span<const double> times, std::int64_t most_steps) {
  const std::size_t size = problem.initial.size();
  Solution solution;
  Vector& rows = solution.parts.emplace_back(Samples{{times.begin(), times.end()}, Vector(times.size() * size)}).rows;
  std::size_t next = 0;
  for (; times[next] == problem.start; ++next) std::ranges::copy(problem.initial, &rows[next * size]);
  Lsoda solver(problem, slope, times[next]);
  for (; next < times.size(); ++next) {
    for (std::int64_t steps = 0; !solver.has_reached(times[next]); ++steps) {
      require(steps < most_steps);
      solver.step();
    }
    solver.interpolate(times[next], &rows[next * size]);
  }
  return solution;
}

}  // namespace rp::ode
