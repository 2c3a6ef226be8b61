#include "ode/lsoda.h"

#include <algorithm>
#include <utility>

namespace rp::ode {
namespace {

// By how much a step may grow for an error of this size, which is a power of the step.
double growth_for(double error, int power, double caution = 1.2, double least = 1.2e-6) {
  return 1 / (caution * std::pow(error, 1.0 / power) + least);
}

// Their ratio turns an error of one method into that of the other.
double error_constant(const Formulas& formulas, int order) {
  return formulas[order].own * formulas[order].weights[order];
}

}  // namespace

Lsoda::Lsoda(const Problem& problem, Slope& slope, std::optional<double> first_output)
    : Solver(problem, slope),
      stops_(!first_output),
      factors_(problem),
      history_((Formula::most_order + 1) * size),
      weights_(size),
      rates_(size),
      correction_(size),
      spare_(size) {
  std::ranges::copy(y, row(0));
  evaluate(t, y.data(), row(1));
  update_weights();
  double length = problem.first_step;
  if (length == 0) {
    const double goal = first_output.value_or(problem.end);
    const double distance = std::abs(goal - t);
    const double reach = std::max(std::abs(t), std::abs(goal));
    require(distance >= 2 * epsilon * reach);
    const double share = std::clamp(problem.rtol, 100 * epsilon, 1e-3);
    const double speed = largest(row(1));
    length = std::min(1 / std::sqrt(1 / (share * reach * reach) + share * speed * speed), distance);
  }
  h_ = direction * length / std::max(1.0, length * (1 / problem.max_step));
  for (std::size_t i = 0; i < size; ++i) row(1)[i] *= h_;
}

double Lsoda::largest(const double* values) const {
  double most = 0;
  double sum = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const double each = std::abs(values[i]) * weights_[i];
    most = std::max(most, each);
    sum += each;
  }
  require(std::isfinite(sum));
  return most;
}

void Lsoda::update_weights() {
  for (std::size_t i = 0; i < size; ++i) weights_[i] = 1 / tolerance(i, std::abs(history_[i]));
  require(epsilon * largest(row(0)) <= 0.01);
}

void Lsoda::set_order(int order) {
  order_ = order;
  drift_ = drift_ * formula().weights[0] / leading_weight_;
  leading_weight_ = formula().weights[0];
}

void Lsoda::rescale(double factor) {
  factor = std::min(factor, most_growth_);
  factor /= std::max(1.0, std::abs(h_) * (1 / problem.max_step) * factor);
  if (!is_stiff_) {
    const double load = std::max(std::abs(h_) * last_lipschitz_, 1e-6);
    is_held_by_stability_ = factor * load * 1.00001 >= adams_stability[order_];
    if (is_held_by_stability_) factor = adams_stability[order_] / load;
  }
  double power = 1;
  for (int k = 1; k <= order_; ++k) {
    power *= factor;
    for (double& each : std::span(row(k), size)) each *= power;
  }
  h_ *= factor;
  drift_ *= factor;
  steps_to_choice_ = order_ + 1;
}

// Multiplies it by Pascal's triangle, which predicts the next step, or takes that back.
void Lsoda::shift_history(double sign) {
  double* const end = row(order_);
  for (int k = order_ - 1; k >= 0; --k) {
    for (double* each = row(k); each != end; ++each) *each += sign * each[size];
  }
}

// The Jacobian times a factor, by rows.
Vector Lsoda::multiple_of_jacobian(double factor) {
  Vector matrix(size * size);
  if (problem.jacobian != nullptr) {
    problem.jacobian->at(t, y.data(), matrix.data());
    for (double& entry : matrix) entry *= factor;
    return matrix;
  }
  double least = 1000 * std::abs(h_) * epsilon * static_cast<double>(size) * largest(rates_.data());
  if (least == 0) least = 1;
  for (std::size_t j = 0; j < size; ++j) {
    const double kept = y[j];
    const double width = std::max(std::sqrt(epsilon) * std::abs(kept), least / weights_[j]);
    y[j] += width;
    evaluate(t, y.data(), spare_.data());
    y[j] = kept;
    for (std::size_t i = 0; i < size; ++i) matrix[i * size + j] = (spare_[i] - rates_[i]) * (factor / width);
  }
  return matrix;
}

void Lsoda::update_jacobian() {
  ++counts.jacobians;
  ++counts.factorisations;
  const double factor = -h_ * leading_weight_;
  const Vector matrix = multiple_of_jacobian(factor);
  for (std::size_t i = 0; i < size; ++i) {
    spare_[i] = 0;
    for (std::size_t j = 0; j < size; ++j) spare_[i] += std::abs(matrix[i * size + j]) / weights_[j];
  }
  jacobian_norm_ = largest(spare_.data()) / std::abs(factor);
  factors_.factorise([&](std::size_t i, std::size_t j) { return matrix[i * size + j] + (i == j ? 1 : 0); });
  needs_jacobian_ = false;
  has_new_jacobian_ = true;
  drift_ = 1;
  factorised_at_ = steps_;
  rate_ = 0.7;
}

// Improves `correction_` and `y` from the slope there, and gives the size of the change.
double Lsoda::iterate() {
  const double* predicted = row(1);
  if (is_stiff_) {
    for (std::size_t i = 0; i < size; ++i) spare_[i] = h_ * rates_[i] - (predicted[i] + correction_[i]);
    factors_.solve(spare_);
    for (std::size_t i = 0; i < size; ++i) correction_[i] += spare_[i];
  } else {
    for (std::size_t i = 0; i < size; ++i) {
      const double whole = h_ * rates_[i] - predicted[i];
      spare_[i] = whole - std::exchange(correction_[i], whole);
    }
  }
  for (std::size_t i = 0; i < size; ++i) y[i] = history_[i] + leading_weight_ * correction_[i];
  return largest(spare_.data());
}

std::optional<double> Lsoda::correct(double scale) {
  constexpr int most_iterations = 3;
  std::copy_n(row(0), size, y.begin());
  evaluate(t, y.data(), rates_.data());
  if (is_stiff_ && needs_jacobian_) update_jacobian();
  std::ranges::fill(correction_, 0);
  double slowest = 0;
  double before = 0;
  for (int count = 0;; ++count) {
    const double change = iterate();
    const auto whole = [&] { return count == 0 ? change : largest(correction_.data()); };
    if (change <= 100 * scale * epsilon) return whole();
    if (count > 0) {
      const double ratio = change <= 1024 * before ? change / before : 1024;
      slowest = std::max(slowest, ratio);
      rate_ = std::max(0.2 * rate_, ratio);
    }
    if ((count > 0 || is_stiff_) && change * std::min(1.0, 1.5 * rate_) / (formula().own * (0.5 / (order_ + 2))) <= 1) {
      lipschitz_ = std::max(lipschitz_, slowest / std::abs(h_ * leading_weight_));
      if (lipschitz_ != 0) last_lipschitz_ = lipschitz_;
      return whole();
    }
    if (count + 1 == most_iterations || (count > 0 && change > 2 * before)) return std::nullopt;
    before = change;
    evaluate(t, y.data(), rates_.data());
  }
}

// A factor for Adams's method, held to what is stable.
double Lsoda::stable_factor(double factor, double lipschitz) const {
  const double load = lipschitz * std::abs(h_);
  return load * factor > 1e-5 ? std::min(factor, adams_stability[order_] / load) : factor;
}

// Backward differences take over if they allow steps five times as long, and Adams's method if it allows any as long.
bool Lsoda::changes_method(double error, double scale) {
  if (--steps_to_switch_ >= 0 || order_ > most_backward_order) return false;
  const int power = order_ + 1;
  const double adams = error_constant(adams_formulas, order_);
  const double backward = error_constant(backward_formulas, order_);
  double factor = 2;
  if (is_stiff_) {
    const double other_error = error * (backward / adams);
    factor = stable_factor(growth_for(other_error, power), jacobian_norm_);
    if (factor * 5 < 5 * growth_for(error, power)) return false;
    if (std::pow(std::max(0.001, factor), 1.0 / power) * other_error <= 1000 * epsilon * scale) return false;
  } else if (error > 100 * scale * epsilon && lipschitz_ != 0) {
    factor = growth_for(error * (adams / backward), power);
    if (factor < 5 * stable_factor(growth_for(error, power), last_lipschitz_)) return false;
  } else if (!is_held_by_stability_) {
    return false;
  }
  is_stiff_ = !is_stiff_;
  needs_jacobian_ = true;
  steps_to_switch_ = 20;
  last_lipschitz_ = 0;
  rescale(factor);
  set_order(order_);
  return true;
}

bool Lsoda::choose_step(double error, int failures) {
  double higher = 0;
  if (failures == 0 && order_ < most_order()) {
    for (std::size_t i = 0; i < size; ++i) spare_[i] = correction_[i] - row(most_order())[i];
    higher = growth_for(largest(spare_.data()) / formula().above, order_ + 2, 1.4, 1.4e-6);
  }
  double same = growth_for(error, order_ + 1);
  double lower = order_ > 1 ? growth_for(largest(row(order_)) / formula().below, order_, 1.3, 1.3e-6) : 0;
  const double load = std::max(std::abs(h_) * last_lipschitz_, 1e-6);
  if (!is_stiff_) {
    if (order_ < most_order()) higher = std::min(higher, adams_stability[order_ + 1] / load);
    same = std::min(same, adams_stability[order_] / load);
    lower = std::min(lower, adams_stability[order_ - 1] / load);
    lipschitz_ = 0;
  }
  const int order = same < higher && higher > lower ? order_ + 1 : same < lower ? order_ - 1 : order_;
  double factor = order > order_ ? higher : order == order_ ? same : failures > 0 ? std::min(lower, 1.0) : lower;
  const bool is_unstable = !is_stiff_ && order <= order_ && factor * load * 1.00001 >= adams_stability[order];
  if (failures == 0 && factor < 1.1 && !is_unstable) {
    steps_to_choice_ = 3;
    return false;
  }
  if (order > order_) {
    const double weight = formula().weights[order_] / order;
    for (std::size_t i = 0; i < size; ++i) row(order)[i] = correction_[i] * weight;
  }
  if (failures >= 2) factor = std::min(factor, 0.2);
  if (order != order_) set_order(order);
  rescale(factor);
  return true;
}

// After three failures the history is not to be trusted.
void Lsoda::start_again() {
  h_ *= 0.1;
  evaluate(t, row(0), rates_.data());
  for (std::size_t i = 0; i < size; ++i) row(1)[i] = h_ * rates_[i];
  needs_jacobian_ = true;
  steps_to_choice_ = 5;
  if (order_ > 1) set_order(1);
}

void Lsoda::advance() {
  constexpr int most_failures = 10;
  const double start_time = t;
  has_new_jacobian_ = false;
  for (int failures = 0, divergences = 0;;) {
    needs_jacobian_ = needs_jacobian_ || std::abs(drift_ - 1) > 0.3 || steps_ >= factorised_at_ + 20;
    t += h_;
    shift_history(1);
    const double scale = largest(row(0));
    std::optional<double> correction = correct(scale);
    if (!correction && is_stiff_ && !has_new_jacobian_) {
      needs_jacobian_ = true;
      correction = correct(scale);
    }
    const double error = correction.value_or(infinity) / formula().own;
    if (correction) has_new_jacobian_ = false;
    if (error <= 1) {
      ++steps_;
      last_h_ = h_;
      last_order_ = order_;
      for (int k = 0; k <= order_; ++k) {
        const double weight = formula().weights[k];
        for (std::size_t i = 0; i < size; ++i) row(k)[i] += weight * correction_[i];
      }
      if (changes_method(error, scale) || (--steps_to_choice_ == 0 && choose_step(error, 0))) {
        most_growth_ = 10;
      } else if (steps_to_choice_ == 1 && order_ < most_order()) {
        std::ranges::copy(correction_, row(most_order()));
      }
      return;
    }
    t = start_time;
    shift_history(-1);
    most_growth_ = 2;
    require(++(correction ? failures : divergences) < most_failures);
    if (!correction) {
      needs_jacobian_ = true;
      rescale(0.25);
    } else if (failures < 3) {
      choose_step(error, failures);
    } else {
      start_again();
    }
  }
}

void Lsoda::step() {
  if (steps_ > 0) update_weights();
  if (stops_ && direction * (t + h_ * (1 + 4 * epsilon) - problem.end) > 0) {
    const double factor = (problem.end - t) * (1 - 4 * epsilon) / h_;
    const int steps_to_choice = steps_to_choice_;
    rescale(factor);
    if (steps_ == 0) steps_to_choice_ = steps_to_choice;
  }
  require(t + h_ != t);
  advance();
  std::copy_n(row(0), size, y.begin());
  if (stops_ && std::abs(t - problem.end) <= 100 * epsilon * (std::abs(t) + std::abs(h_))) t = problem.end;
}

// `solve_ivp` takes the order of the last step, and `odeint` that of the next.
void Lsoda::interpolate(double time, double* solution) {
  const int order = stops_ ? last_order_ : order_;
  const double top_scale = order > order_ ? std::pow(h_ / last_h_, order) : 1;
  const double x = (time - t) / h_;
  for (std::size_t i = 0; i < size; ++i) {
    double sum = top_scale * row(order)[i];
    for (int k = order - 1; k >= 0; --k) sum = row(k)[i] + x * sum;
    solution[i] = sum;
  }
}

}  // namespace rp::ode
