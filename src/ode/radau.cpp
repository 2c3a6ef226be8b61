// Radau IIA of order 5, as in Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.8.
#include <algorithm>
#include <array>
#include <complex>
#include <utility>

#include "ode/factors.h"
#include "ode/implicit.h"

namespace rp::ode {
namespace {

class Radau final : public Solver {
 public:
  Radau(const Problem& problem, Slope& slope)
      : Solver(problem, slope),
        jacobian_(problem, slope),
        real_factors_(problem),
        complex_factors_(problem),
        rates_(size),
        start_(size),
        point_(size),
        real_side_(size),
        complex_side_(size) {
    for (Stages* stages : {&stages_, &transformed_, &slopes_, &coefficients_}) stages->fill(Vector(size));
    evaluate(t, y.data(), rates_.data());
    length_ = first_length(rates_.data(), 3);
    update_jacobian();
  }

  void step() override {
    const double least = least_length();
    double length = length_ > problem.max_step ? problem.max_step : std::max(length_, least);
    const bool remembers = has_stepped_ && length == length_;
    for (bool was_rejected = false;;) {
      require(length >= least);
      const double end_time = end_of_step(length);
      const double h = end_time - t;
      length = std::abs(h);
      std::optional<Iterations> iterations = collocate(h);
      if (!iterations && !has_new_jacobian_) {
        update_jacobian();
        iterations = collocate(h);
      }
      if (!iterations) {
        length *= 0.5;
        is_factorised_ = false;
        continue;
      }
      double error = error_from(rates_, h);
      if (was_rejected && error > 1) {
        for (std::size_t i = 0; i < size; ++i) point_[i] = y[i] + real_side_[i];
        evaluate(t, point_.data(), slopes_[0].data());
        error = error_from(slopes_[0], h);
      }
      require(std::isfinite(error));
      const double trend = remembers && error != 0 ? length / last_length_ * std::pow(last_error_ / error, 0.25) : 1;
      const double factor = iterations->safety() * (std::min(1.0, trend) * inverse_power(error, 0.25));
      if (error <= 1) return accept(end_time, error, std::min(10.0, factor), *iterations);
      length *= std::max(0.2, factor);
      is_factorised_ = false;
      was_rejected = true;
    }
  }

  void interpolate(double time, double* solution) override {
    const double x = (time - start_time_) / (t - start_time_);
    for (std::size_t i = 0; i < size; ++i) solution[i] = mixed({x, x * x, x * x * x}, coefficients_, i) + start_[i];
  }

 private:
  using Complex = std::complex<double>;
  using Row = std::array<double, 3>;
  using Matrix = std::array<Row, 3>;
  using Stages = std::array<Vector, 3>;

  static constexpr double root_of_six = 2.449489742783178;
  static constexpr Row shares{(4 - root_of_six) / 10, (4 + root_of_six) / 10, 1};
  static constexpr Row error_weights{(-13 - 7 * root_of_six) / 3, (-13 + 7 * root_of_six) / 3, -1.0 / 3};
  // The eigenvalues of the inverse of the method's matrix, and the basis in which that falls apart.
  static constexpr double real_eigenvalue = 3.637834252744496;
  static constexpr Complex complex_eigenvalue{2.6810828736277523, -3.050430199247411};
  static constexpr Matrix from_basis{{{0.09443876248897524, -0.1412552950209542, 0.03002919410514742},
                                      {0.2502131229653333, 0.20412935229379994, -0.3829421127572619},
                                      {1, 1, 0}}};
  static constexpr Matrix to_basis{{{4.178718591551904, 0.32768282076106237, 0.5233764454994495},
                                    {-4.178718591551904, -0.32768282076106237, 0.47662355450055044},
                                    {0.5028726349457868, -2.571926949855605, 0.5960392048282249}}};
  static constexpr Matrix to_powers{{{13.0 / 3 + 7 * root_of_six / 3, 13.0 / 3 - 7 * root_of_six / 3, 1.0 / 3},
                                     {-23.0 / 3 - 22 * root_of_six / 3, -23.0 / 3 + 22 * root_of_six / 3, -8.0 / 3},
                                     {10.0 / 3 + 5 * root_of_six, 10.0 / 3 - 5 * root_of_six, 10.0 / 3}}};

  static double mixed(const Row& weights, const Stages& stages, std::size_t i) {
    return weights[0] * stages[0][i] + weights[1] * stages[1][i] + weights[2] * stages[2][i];
  }
  void transform(const Matrix& matrix, const Stages& stages, Stages& result) const {
    for (std::size_t k = 0; k < 3; ++k) {
      for (std::size_t i = 0; i < size; ++i) result[k][i] = mixed(matrix[k], stages, i);
    }
  }

  void update_jacobian() {
    ++counts.jacobians;
    jacobian_.update(t, y);
    has_new_jacobian_ = true;
    is_factorised_ = false;
  }

  // It starts from the last step's polynomial.
  void guess_stages(double h) {
    for (std::size_t k = 0; k < 3 && has_stepped_; ++k) {
      interpolate(t + h * shares[k], stages_[k].data());
      for (std::size_t i = 0; i < size; ++i) stages_[k][i] -= y[i];
    }
    if (!has_stepped_) stages_.fill(Vector(size));
    transform(to_basis, stages_, transformed_);
  }

  // Leaves in `stages_` how far each is from `y`. Gives nothing if the iterations diverge.
  std::optional<Iterations> collocate(double h) {
    const double real_shift = real_eigenvalue / h;
    const Complex complex_shift = complex_eigenvalue / h;
    if (!std::exchange(is_factorised_, true)) {
      counts.factorisations += 2;
      const auto shifted_by = [&](auto shift) {
        return [this, shift](std::size_t i, std::size_t j) { return (i == j ? shift : 0.0) - jacobian_(i, j); };
      };
      real_factors_.factorise(shifted_by(real_shift));
      complex_factors_.factorise(shifted_by(complex_shift));
    }
    guess_stages(h);
    for (Iterations iterations(problem, 6);;) {
      for (std::size_t k = 0; k < 3; ++k) {
        for (std::size_t i = 0; i < size; ++i) point_[i] = y[i] + stages_[k][i];
        evaluate(t + h * shares[k], point_.data(), slopes_[k].data());
      }
      for (std::size_t i = 0; i < size; ++i) {
        real_side_[i] = mixed(to_basis[0], slopes_, i) - real_shift * transformed_[0][i];
        complex_side_[i] = Complex(mixed(to_basis[1], slopes_, i), mixed(to_basis[2], slopes_, i)) -
                           complex_shift * Complex(transformed_[1][i], transformed_[2][i]);
      }
      real_factors_.solve(real_side_);
      complex_factors_.solve(complex_side_);
      const Iterations::State state = iterations.judge(norm_of([&](std::size_t i) {
        const double square = real_side_[i] * real_side_[i] + std::norm(complex_side_[i]);
        return std::sqrt(square / 3) / tolerance(i, std::abs(y[i]));
      }));
      if (state == Iterations::State::Diverged) return std::nullopt;
      for (std::size_t i = 0; i < size; ++i) {
        transformed_[0][i] += real_side_[i];
        transformed_[1][i] += complex_side_[i].real();
        transformed_[2][i] += complex_side_[i].imag();
      }
      transform(from_basis, transformed_, stages_);
      if (state == Iterations::State::Converged) return iterations;
    }
  }

  // Leaves the estimate in `real_side_`, and gives its size.
  double error_from(const Vector& slope, double h) {
    for (std::size_t i = 0; i < size; ++i) real_side_[i] = slope[i] + mixed(error_weights, stages_, i) / h;
    real_factors_.solve(real_side_);
    return norm_of([&](std::size_t i) {
      return real_side_[i] / tolerance(i, std::max(std::abs(y[i]), std::abs(y[i] + stages_[2][i])));
    });
  }

  void accept(double time, double error, double factor, const Iterations& iterations) {
    const bool is_slow = iterations.count > 2 && iterations.rate > 1e-3;
    is_factorised_ = !is_slow && factor < 1.2;
    last_length_ = std::exchange(length_, std::abs(time - t) * (is_factorised_ ? 1 : factor));
    last_error_ = error;
    start_time_ = std::exchange(t, time);
    start_ = y;
    for (std::size_t i = 0; i < size; ++i) y[i] += stages_[2][i];
    transform(to_powers, stages_, coefficients_);
    evaluate(t, y.data(), rates_.data());
    has_stepped_ = true;
    has_new_jacobian_ = false;
    if (is_slow) update_jacobian();
  }

  Jacobian jacobian_;
  Factors<double> real_factors_;
  Factors<Complex> complex_factors_;
  Stages stages_, transformed_, slopes_, coefficients_;
  Vector rates_, start_, point_, real_side_;
  std::vector<Complex> complex_side_;
  double length_ = 0;
  double start_time_ = 0;
  double last_length_ = 0;
  double last_error_ = 0;
  bool has_stepped_ = false;
  bool has_new_jacobian_ = false;
  bool is_factorised_ = false;
};

}  // namespace

std::unique_ptr<Solver> make_radau(const Problem& problem, Slope& slope) {
  return std::make_unique<Radau>(problem, slope);
}

}  // namespace rp::ode
