#include "ode/sensitivities.h"

#include <algorithm>

#include "ode/implicit.h"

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

// What a change of a parameter is measured against. One that is tiny may be so by chance.
double unit_of(double parameter) { return std::abs(parameter) < 1e-3 ? 1 : std::abs(parameter); }

class Integration {
 public:
  Integration(const Problem& problem, const Solution& solution, const Variation& variation, VariedSlope& slope)
      : problem_(problem),
        solution_(solution),
        variation_(variation),
        slope_(slope),
        size_(problem.block),
        largest_(size_) {
    for (std::size_t part = 0; part < solution.parts.size(); ++part) {
      const auto& [times, rows] = solution.parts[part];
      derivatives.emplace_back(rows.size() * variation.count());
      for (std::size_t k = 0; k < times.size(); ++k) {
        stops_.push_back({times[k], part, k * size_});
        for (std::size_t i = 0; i < size_; ++i) largest_[i] = std::max(largest_[i], std::abs(rows[k * size_ + i]));
      }
    }
    if (solution.parts.size() > 1)
      std::ranges::sort(stops_, {}, [&](const Stop& stop) { return problem.direction() * stop.time; });
  }

  // Takes so many steps at least. Returns whether the two solutions agree.
  bool run(const Tableau& tableau, double steps) {
    const Problem whole = with_derivatives(steps);
    Switching method(whole, slope_, tableau);
    std::optional<JumpSearch> search;
    if (variation_.may_jump) search.emplace(search_for(whole));
    Vector state(whole.initial.size());
    bool agrees = true;
    for (const Stop& stop : stops_) {
      while (!method.solver().has_reached(stop.time)) {
        const double start = method.solver().t;
        method.step();
        require(!search || !search->finds_moving_jump(method.solver(), start));
      }
      if (stop.time == method.solver().t) {
        state = method.solver().y;
      } else {
        method.solver().interpolate(stop.time, state.data());
      }
      agrees = keep(stop, state) && agrees;
    }
    return agrees;
  }

  std::vector<Vector> derivatives;

 private:
  struct Stop {
    double time;
    std::size_t part;
    std::size_t first;  // Among that part's rows.
  };

  // A derivative's absolute tolerance is the solution's, for a change of its parameter by one unit.
  Problem with_derivatives(double steps) const {
    constexpr double rounding = 1e-14;
    Problem whole = problem_;
    whole.end = stops_.back().time;
    require(whole.end != whole.start);
    whole.max_step = std::min(problem_.max_step, std::abs(whole.end - whole.start) / steps);
    whole.first_step = 0;
    whole.jacobian = nullptr;
    whole.rtol = std::clamp(problem_.rtol, tightest_for_derivative, loosest_for_derivative);
    for (double& atol : whole.atol) atol = std::max(atol * std::sqrt(whole.rtol / problem_.rtol), 1e-100);
    whole.initial.insert(whole.initial.end(), variation_.initial.begin(), variation_.initial.end());
    for (const double parameter : variation_.parameters) {
      for (std::size_t i = 0; i < size_; ++i)
        whole.atol.push_back((whole.atol[i] + rounding * largest_[i]) / unit_of(parameter));
    }
    return whole;
  }

  // Each parameter moves by a share of its own, and towards zero unless it is tiny, which keeps it in most domains.
  JumpSearch search_for(const Problem& whole) const {
    Vector shifts;
    for (const double parameter : variation_.parameters) {
      const double share = 1e-5 * (1 - std::fmod(0.6180339887498949 * static_cast<double>(shifts.size()), 1) / 2);
      shifts.push_back(share * (unit_of(parameter) == std::abs(parameter) ? -parameter : std::copysign(1, parameter)));
    }
    Vector floors(size_);
    for (std::size_t i = 0; i < size_; ++i)
      floors[i] = (largest_[i] + whole.atol[i] / whole.rtol) / std::abs(whole.end - whole.start);
    return {slope_, std::move(shifts), std::move(floors)};
  }

  bool keep(const Stop& stop, const Vector& state) {
    const std::size_t count = variation_.count();
    const double* expected = &solution_.parts[stop.part].rows[stop.first];
    double* row = &derivatives[stop.part][stop.first * count];
    if (variation_.by_time) {
      rates_.resize(state.size());
      slope_.at(stop.time, state.data(), rates_.data());
    }
    bool agrees = true;
    for (std::size_t i = 0; i < size_; ++i, row += count) {
      agrees = agrees && std::abs(state[i] - expected[i]) <= 0.05 * largest_[i] + 100 * problem_.atol[i];
      for (std::size_t k = 0; k < variation_.parameters.size(); ++k) row[k] = state[(k + 1) * size_ + i];
      if (variation_.by_time) row[count - 1] = rates_[i];
    }
    return agrees;
  }

  const Problem& problem_;
  const Solution& solution_;
  const Variation& variation_;
  VariedSlope& slope_;
  const std::size_t size_;
  Vector largest_;  // By unknown.
  Vector rates_;
  std::vector<Stop> stops_;
};

}  // namespace

std::vector<Vector> sensitivities(const Problem& problem, const Solution& solution, const Variation& variation,
                                  VariedSlope& slope, const Tableau& tableau) {
  constexpr double fewest_steps = 16;
  constexpr double steps_if_in_doubt = 1024;  // The first try may have stepped over a pulse.
  Integration integration(problem, solution, variation, slope);
  require(integration.run(tableau, fewest_steps) || integration.run(tableau, steps_if_in_doubt) ||
          problem.rtol > trusted_tolerance);
  for (const Vector& part : integration.derivatives)
    require(std::ranges::all_of(part, [](double derivative) { return std::isfinite(derivative); }));
  return std::move(integration.derivatives);
}

}  // namespace rp::ode
