// What the solvers of initial value problems share. Each takes the steps of its namesake in `scipy.integrate`.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace rp::ode {

using Vector = std::vector<double>;

inline constexpr double epsilon = std::numeric_limits<double>::epsilon();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

// Thrown wherever SciPy would fail or warn. A slope has no effects, so the caller may start again there.
struct GivenUp {};

inline void require(bool holds) {
  if (!holds) throw GivenUp{};
}

// The right-hand side of an equation, or another function of the time and the state.
class Slope {
 public:
  virtual void at(double t, const double* y, double* slope) = 0;

 protected:
  ~Slope() = default;
};

struct Lapack;

struct Problem {
  double start = 0;
  double end = 0;
  Vector initial;
  double rtol = 0;
  Vector atol;
  double max_step = infinity;
  double first_step = 0;  // If it is 0, the solver chooses.
  // The unknowns come in blocks of this size: a solution, then its derivatives. Implicit methods take the Jacobian of
  // the first for that of each.
  std::size_t block = 0;
  Slope* jacobian = nullptr;  // It gives the rows. Without it, implicit methods take differences.
  const Lapack* lapack = nullptr;

  double direction() const { return end > start ? 1 : -1; }
};

// SciPy's `nfev`, `njev` and `nlu`.
struct Counts {
  std::int64_t slopes = 0;
  std::int64_t jacobians = 0;
  std::int64_t factorisations = 0;
};

class Solver {
 public:
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver() = default;

  virtual void step() = 0;
  // The solution at a time within the last step.
  virtual void interpolate(double time, double* solution) = 0;

  bool has_reached(double time) const { return direction * (t - time) >= 0; }

  const Problem& problem;
  const std::size_t size;
  const double direction;
  double t;
  Vector y;
  Counts counts;

 protected:
  Solver(const Problem& problem, Slope& slope);

  void evaluate(double time, const double* point, double* slope) {
    ++counts.slopes;
    slope_.at(time, point, slope);
  }

  // The root mean square of `term(i)` over the unknowns.
  template <class Term>
  double norm_of(const Term& term) const {
    double sum = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const double value = term(i);
      sum += value * value;
    }
    return std::sqrt(sum) / root_of_size_;
  }
  double tolerance(std::size_t i, double magnitude) const { return problem.atol[i] + problem.rtol * magnitude; }

  // The length of the first step, for an estimate of the error that has this order.
  double first_length(const double* slope, int order);
  double least_length() const { return 10 * std::abs(std::nextafter(t, direction * infinity) - t); }
  // Where a step of at most this length ends.
  double end_of_step(double length) const {
    const double end = t + length * direction;
    return direction * (end - problem.end) > 0 ? problem.end : end;
  }

 private:
  Slope& slope_;
  const double root_of_size_;
};

// `base ** -exponent` for a base that is not negative, with no floating-point flag at zero.
inline double inverse_power(double base, double exponent) { return base == 0 ? infinity : std::pow(base, -exponent); }

}  // namespace rp::ode
