#include "ode/solve.h"

#include <algorithm>

#include "ode/implicit.h"
#include "ode/lsoda.h"

namespace rp::ode {
namespace {

constexpr double loosest_for_derivative = 1e-6;
constexpr double tightest_for_derivative = 1e-9;
constexpr double trusted_tolerance = 1e-5;  // At a looser one, a solution may well be far from the true one.

// Changes to Radau once stability, and not accuracy, has bounded some steps and many more are to come.
class Switching {
 public:
  Switching(const Problem& problem, Slope& slope, const Tableau& tableau)
      : slope_(slope), explicit_(problem, slope, tableau) {}

  Solver& solver() { return implicit_ ? *implicit_ : explicit_; }

  void step() {
    constexpr std::int64_t most_steps = 1 << 20;
    require(++steps_ < most_steps);
    if (!implicit_ && has_turned_stiff()) {
      rest_ = explicit_.problem;
      rest_.start = explicit_.t;
      rest_.initial = explicit_.y;
      rest_.first_step = explicit_.last_length();
      implicit_ = make_radau(rest_, slope_);
    }
    solver().step();
  }

 private:
  bool has_turned_stiff() {
    constexpr int steps_at_limit = 15;
    constexpr double most_implicit_unknowns = 1000;  // Dense factors of more cost more than the steps that they save.
    const auto unknowns = static_cast<double>(explicit_.problem.block);
    const double worth_a_change = std::min(500 + unknowns * unknowns, 25'000.0);  // In steps that are still to come.
    if (steps_ == 1 || unknowns > most_implicit_unknowns ||
        worth_a_change * explicit_.last_length() > std::abs(explicit_.problem.end - explicit_.t))
      return false;
    at_limit_ = explicit_.stiffness() > 3 ? at_limit_ + 1 : std::max(at_limit_ - 1, 0);
    return at_limit_ > steps_at_limit;
  }

  Slope& slope_;
  RungeKutta explicit_;
  Problem rest_;
  std::unique_ptr<Solver> implicit_;
  std::int64_t steps_ = 0;
  int at_limit_ = 0;
};

Vector largest_of_each_unknown(const Solution& solution, std::size_t size) {
  Vector largest(size);
  for (std::size_t first = 0; first < solution.rows.size(); first += size) {
    for (std::size_t i = 0; i < size; ++i) largest[i] = std::max(largest[i], std::abs(solution.rows[first + i]));
  }
  return largest;
}

// A derivative's absolute tolerance is the solution's, for a change of the parameter by its own size. A parameter that
// is tiny may be so by chance, and is taken to have size 1.
Problem with_derivatives(const Problem& problem, const Variation& variation, const Vector& largest) {
  constexpr double tiny = 1e-3;
  constexpr double rounding = 1e-14;
  Problem whole = problem;
  whole.first_step = 0;
  whole.rtol = std::clamp(problem.rtol, tightest_for_derivative, loosest_for_derivative);
  for (double& atol : whole.atol) atol = std::max(atol * std::sqrt(whole.rtol / problem.rtol), 1e-100);
  whole.initial.insert(whole.initial.end(), variation.initial.begin(), variation.initial.end());
  for (const double parameter : variation.parameters) {
    const double unit = std::abs(parameter) < tiny ? 1 : std::abs(parameter);
    for (std::size_t i = 0; i < problem.block; ++i)
      whole.atol.push_back((whole.atol[i] + rounding * largest[i]) / unit);
  }
  return whole;
}

}  // namespace

Solution solve_to_end(Solver& solver, std::span<const double> times) {
  Solution solution{{times.begin(), times.end()}, Vector(times.size() * solver.size)};
  const auto keep_state = [&] {
    solution.times.push_back(solver.t);
    solution.rows.insert(solution.rows.end(), solver.y.begin(), solver.y.end());
  };
  if (times.empty()) keep_state();
  for (std::size_t next = 0; !solver.has_reached(solver.problem.end);) {
    solver.step();
    if (times.empty()) keep_state();
    for (; next < times.size() && solver.has_reached(times[next]); ++next)
      solver.interpolate(times[next], &solution.rows[next * solver.size]);
  }
  solution.counts = solver.counts;
  return solution;
}

Solution solve_by_lsoda(const Problem& problem, Slope& slope, std::span<const double> times, std::int64_t most_steps) {
  const std::size_t size = problem.initial.size();
  Solution solution{{times.begin(), times.end()}, Vector(times.size() * size)};
  std::size_t next = 0;
  for (; times[next] == problem.start; ++next) std::ranges::copy(problem.initial, &solution.rows[next * size]);
  Lsoda solver(problem, slope, times[next]);
  for (; next < times.size(); ++next) {
    for (std::int64_t steps = 0; !solver.has_reached(times[next]); ++steps) {
      require(steps < most_steps);
      solver.step();
    }
    solver.interpolate(times[next], &solution.rows[next * size]);
  }
  solution.counts = solver.counts;
  return solution;
}

Vector sensitivities(const Problem& problem, const Solution& solution, const Variation& variation, Slope& varied,
                     const Tableau& tableau) {
  constexpr double fewest_steps = 16;
  constexpr double steps_if_in_doubt = 1024;
  const std::size_t size = problem.block;
  const std::size_t count = variation.parameters.size();
  const Vector largest = largest_of_each_unknown(solution, size);
  Problem whole = with_derivatives(problem, variation, largest);
  whole.end = solution.times.back();
  require(whole.end != whole.start);
  Vector derivatives(solution.rows.size() * count);

  // Returns whether the two solutions agree.
  const auto integrate = [&](double steps) {
    whole.max_step = std::min(problem.max_step, std::abs(whole.end - whole.start) / steps);
    Switching method(whole, varied, tableau);
    Vector row(whole.initial.size());
    bool agrees = true;
    for (std::size_t first = 0; const double time : solution.times) {
      while (!method.solver().has_reached(time)) method.step();
      if (time == method.solver().t) {
        row = method.solver().y;
      } else {
        method.solver().interpolate(time, row.data());
      }
      for (std::size_t i = 0; i < size; ++i, ++first) {
        agrees = agrees && std::abs(row[i] - solution.rows[first]) <= 0.05 * largest[i] + 100 * problem.atol[i];
        for (std::size_t k = 0; k < count; ++k) derivatives[first * count + k] = row[(k + 1) * size + i];
      }
    }
    return agrees;
  };
  // The first try may step over a pulse.
  require(integrate(fewest_steps) || integrate(steps_if_in_doubt) || problem.rtol > trusted_tolerance);
  require(std::ranges::all_of(derivatives, [](double derivative) { return std::isfinite(derivative); }));
  return derivatives;
}

}  // namespace rp::ode
