// The numerical differentiation formulas of Shampine and Reichelt, of orders 1 to 5, in backward differences.
#include <algorithm>
#include <array>
#include <utility>

#include "ode/factors.h"
#include "ode/implicit.h"

namespace rp::ode {
namespace {

class Bdf final : public Solver {
 public:
  Bdf(const Problem& problem, Slope& slope)
      : Solver(problem, slope),
        jacobian_(problem, slope),
        factors_(problem),
        rates_(size),
        predicted_(size),
        history_(size),
        change_(size),
        correction_(size) {
    differences_.fill(Vector(size));
    evaluate(t, y.data(), rates_.data());
    length_ = first_length(rates_.data(), 1);
    differences_[0] = y;
    for (std::size_t i = 0; i < size; ++i) differences_[1][i] = rates_[i] * length_ * direction;
    update_jacobian(t, y);
  }

  void step() override {
    const double least = least_length();
    if (const double allowed = length_ > problem.max_step ? problem.max_step : std::max(length_, least);
        allowed != length_) {
      rescale(allowed / length_);
      length_ = allowed;
    }
    for (bool has_new_jacobian = false;;) {
      require(length_ >= least);
      const double end_time = end_of_step(length_);
      if (end_time != t + length_ * direction) {
        rescale(std::abs(end_time - t) / length_);
        is_factorised_ = false;
      }
      length_ = std::abs(end_time - t);
      predict();
      std::optional<Iterations> iterations = correct(end_time);
      if (!iterations && !std::exchange(has_new_jacobian, true)) {
        update_jacobian(end_time, predicted_);
        iterations = correct(end_time);
      }
      if (!iterations) {
        rescale(0.5);
        is_factorised_ = false;
        continue;
      }
      const double error = error_of(change_, order_);
      if (error <= 1) return accept(end_time, error, iterations->safety());
      rescale(std::max(0.2, iterations->safety() * inverse_power(error, 1.0 / (order_ + 1))));
    }
  }

  void interpolate(double time, double* solution) override {
    const double h = length_ * direction;
    std::fill_n(solution, size, 0);
    double weight = 1;
    for (int k = 0; k < order_; ++k) {
      weight *= (time - (t - h * k)) / (h * (k + 1));
      for (std::size_t i = 0; i < size; ++i) solution[i] += weight * differences_[k + 1][i];
    }
    for (std::size_t i = 0; i < size; ++i) solution[i] += differences_[0][i];
  }

 private:
  static constexpr int most_order = 5;
  using Row = std::array<double, most_order + 1>;
  using Matrix = std::array<Row, most_order + 1>;

  static constexpr Row kappa{0, -0.185, -1.0 / 9, -0.0823, -0.0415, 0};
  static constexpr Row gamma = [] {  // The harmonic numbers.
    Row sums{};
    for (int k = 1; k <= most_order; ++k) sums[k] = sums[k - 1] + 1.0 / k;
    return sums;
  }();

  static Matrix shift_by(double factor) {
    Matrix shift{};
    shift[0].fill(1);
    for (int i = 1; i <= most_order; ++i) {
      for (int j = 1; j <= most_order; ++j) shift[i][j] = shift[i - 1][j] * ((i - 1 - factor * j) / i);
    }
    return shift;
  }

  double alpha() const { return (1 - kappa[order_]) * gamma[order_]; }

  void update_jacobian(double time, const Vector& point) {
    ++counts.jacobians;
    jacobian_.update(time, point);
    is_factorised_ = false;
  }

  // Makes the differences those of steps that are longer by a factor.
  void rescale(double factor) {
    static const Matrix back = shift_by(1);
    const Matrix forth = shift_by(factor);
    Matrix weights{};
    for (int i = 1; i <= order_; ++i) {
      for (int k = 1; k <= order_; ++k) {
        for (int j = 1; j <= order_; ++j) weights[j][i] += forth[i][k] * back[k][j];
      }
    }
    for (std::size_t i = 0; i < size; ++i) {
      Row sums{};
      for (int j = 1; j <= order_; ++j) {
        for (int k = 1; k <= order_; ++k) sums[j] += weights[j][k] * differences_[k][i];
      }
      for (int j = 1; j <= order_; ++j) differences_[j][i] = sums[j];
    }
    length_ *= factor;
    equal_steps_ = 0;
  }

  void predict() {
    predicted_ = differences_[0];
    std::ranges::fill(history_, 0);
    for (int k = 1; k <= order_; ++k) {
      for (std::size_t i = 0; i < size; ++i) {
        predicted_[i] += differences_[k][i];
        history_[i] += gamma[k] * differences_[k][i];
      }
    }
    for (double& each : history_) each /= alpha();
  }

  // Leaves the solution in `y`, and its distance from the prediction in `change_`. Gives nothing if it diverges.
  std::optional<Iterations> correct(double time) {
    const double weight = length_ * direction / alpha();
    if (!std::exchange(is_factorised_, true)) {
      ++counts.factorisations;
      factors_.factorise([&](std::size_t i, std::size_t j) { return (i == j ? 1 : 0) - weight * jacobian_(i, j); });
    }
    y = predicted_;
    std::ranges::fill(change_, 0);
    for (Iterations iterations(problem, 4);;) {
      evaluate(time, y.data(), rates_.data());
      for (std::size_t i = 0; i < size; ++i) correction_[i] = weight * rates_[i] - history_[i] - change_[i];
      factors_.solve(correction_);
      const Iterations::State state = iterations.judge(
          norm_of([&](std::size_t i) { return correction_[i] / tolerance(i, std::abs(predicted_[i])); }));
      if (state == Iterations::State::Diverged) return std::nullopt;
      for (std::size_t i = 0; i < size; ++i) {
        y[i] += correction_[i];
        change_[i] += correction_[i];
      }
      if (state == Iterations::State::Converged) return iterations;
    }
  }

  double error_of(const Vector& difference, int order) const {
    const double weight = kappa[order] * gamma[order] + 1.0 / (order + 1);
    return norm_of([&](std::size_t i) { return weight * difference[i] / tolerance(i, std::abs(y[i])); });
  }

  void accept(double time, double error, double safety) {
    t = time;
    for (std::size_t i = 0; i < size; ++i) differences_[order_ + 2][i] = change_[i] - differences_[order_ + 1][i];
    differences_[order_ + 1] = change_;
    for (int k = order_; k >= 0; --k) {
      for (std::size_t i = 0; i < size; ++i) differences_[k][i] += differences_[k + 1][i];
    }
    if (++equal_steps_ <= order_) return;
    const std::array factors{
        order_ > 1 ? inverse_power(error_of(differences_[order_], order_ - 1), 1.0 / order_) : 0,
        inverse_power(error, 1.0 / (order_ + 1)),
        order_ < most_order ? inverse_power(error_of(differences_[order_ + 2], order_ + 1), 1.0 / (order_ + 2)) : 0};
    const auto* best = std::ranges::max_element(factors);
    order_ += static_cast<int>(best - factors.begin()) - 1;
    rescale(std::min(10.0, safety * *best));
    is_factorised_ = false;
  }

  Jacobian jacobian_;
  Factors<double> factors_;
  std::array<Vector, most_order + 3> differences_;
  Vector rates_, predicted_, history_, change_, correction_;
  double length_ = 0;
  int order_ = 1;
  int equal_steps_ = 0;
  bool is_factorised_ = false;
};

}  // namespace

std::unique_ptr<Solver> make_bdf(const Problem& problem, Slope& slope) { return std::make_unique<Bdf>(problem, slope); }

}  // namespace rp::ode
