// Explicit Runge-Kutta methods with an embedded estimate of the error: RK23, RK45 and DOP853.
#pragma once

#include "ode/solver.h"

namespace rp::ode {

struct Tableau {
  struct Term {
    std::size_t slope;
    double weight;
  };
  using Row = std::vector<Term>;  // A weighted sum of the slopes, without its zeros.

  // Each stage but the first has a share of the step and a row for its point. The last of `stage_count` is at the
  // step's end, and any further ones serve the interpolant.
  Vector shares;
  std::vector<Row> points;
  std::size_t stage_count = 0;
  // With one row of errors, the interpolant's rows are the coefficients of powers. With two, both are as in DOP853.
  std::vector<Row> errors;
  std::vector<Row> interpolant;
  int error_order = 0;
};

class RungeKutta final : public Solver {
 public:
  RungeKutta(const Problem& problem, Slope& slope, const Tableau& tableau);

  void step() override;
  void interpolate(double time, double* solution) override;

  // The last step's length times the largest eigenvalue of the Jacobian, roughly. The last two stages must be at one
  // time.
  double stiffness() const;
  double last_length() const { return std::abs(h_); }

 private:
  // Rows are padded with zeros to whole groups of so many.
  static constexpr std::size_t group = 4;

  double* row(Vector& table, std::size_t index) const { return &table[index * stride_]; }
  // Gives `base + scale * sum`.
  void combine(const Tableau::Row& terms, const double* base, double scale, double* result) const;
  void take_stage(std::size_t stage, double* point);
  double error();
  void make_interpolant();

  const Tableau& tableau_;
  const std::size_t stride_;
  Vector slopes_;
  Vector zeros_, start_, point_, end_;  // `point_` is that of the last stage before the end.
  Vector spare_;
  Vector coefficients_;
  double length_ = 0;  // Of the next step.
  double h_ = 0;
  double start_time_ = 0;
  bool has_interpolant_ = false;
};

}  // namespace rp::ode
