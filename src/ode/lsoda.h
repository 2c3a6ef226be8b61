// Petzold's and Hindmarsh's LSODA: Adams's method while a problem is not stiff, and backward differences while it is.
#pragma once

#include <optional>
#include <span>

#include "ode/factors.h"
#include "ode/multistep.h"
#include "ode/solver.h"

namespace rp::ode {

class Lsoda final : public Solver {
 public:
  // With a `first_output` it behaves as in `odeint`, and steps past the problem's end. Otherwise it stops there.
  Lsoda(const Problem& problem, Slope& slope, std::optional<double> first_output);

  void step() override;
  void interpolate(double time, double* solution) override;

 private:
  const Formula& formula() const { return (is_stiff_ ? backward_formulas : adams_formulas)[order_]; }
  int most_order() const { return is_stiff_ ? most_backward_order : Formula::most_order; }
  double* row(int index) { return &history_[static_cast<std::size_t>(index) * size]; }
  double largest(const double* values) const;  // In units of the tolerance.
  void update_weights();

  void set_order(int order);
  void rescale(double factor);
  void shift_history(double sign);
  void advance();
  void start_again();

  Vector multiple_of_jacobian(double factor);
  void update_jacobian();
  // Gives the size of the whole correction, or nothing if the iterations diverge.
  std::optional<double> correct(double scale);
  double iterate();

  double stable_factor(double factor, double lipschitz) const;
  // These two return whether they have changed the step.
  bool changes_method(double error, double scale);
  bool choose_step(double error, int failures);

  const bool stops_;
  Factors<double> factors_;
  Vector history_;  // Row k holds the k-th derivative times h^k / k!.
  Vector weights_, rates_, correction_, spare_;
  double h_ = 0;
  double last_h_ = 0;
  int order_ = 1;
  int last_order_ = 1;
  bool is_stiff_ = false;
  std::int64_t steps_ = 0;
  int steps_to_choice_ = 2;
  int steps_to_switch_ = 20;
  double most_growth_ = 1e4;

  double leading_weight_ = 1;
  double drift_ = 0;  // The present multiple of the Jacobian, over the one that was factorised.
  std::int64_t factorised_at_ = 0;
  bool needs_jacobian_ = false;
  bool has_new_jacobian_ = false;
  double jacobian_norm_ = 0;
  double rate_ = 0.7;  // Of convergence.

  double lipschitz_ = 0;  // The iterations' estimate since the step was last chosen.
  double last_lipschitz_ = 0;
  bool is_held_by_stability_ = false;
};

}  // namespace rp::ode
