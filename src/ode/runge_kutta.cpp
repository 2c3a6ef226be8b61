#include "ode/runge_kutta.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace rp::ode {
namespace {

constexpr std::size_t hermite_terms = 3;  // They come before DOP853's own rows.

// Every processor has vectors of two.
using Pair [[gnu::vector_size(2 * sizeof(double))]] = double;

Pair pair_at(const double* first) { return Pair{first[0], first[1]}; }
void put(double* first, Pair pair) { std::memcpy(first, &pair, sizeof pair); }

}  // namespace

RungeKutta::RungeKutta(const Problem& problem, Slope& slope, const Tableau& tableau)
    : Solver(problem, slope),
      tableau_(tableau),
      stride_((size + group - 1) / group * group),
      slopes_((tableau.shares.size() + 1) * stride_),
      zeros_(stride_),
      start_(stride_),
      point_(stride_),
      end_(stride_),
      spare_(tableau.errors.size() * stride_),
      coefficients_((tableau.interpolant.size() + hermite_terms) * stride_) {
  std::ranges::copy(y, end_.begin());
  double* first = row(slopes_, tableau.stage_count);
  evaluate(t, y.data(), first);
  length_ = first_length(first, tableau.error_order);
}

void RungeKutta::combine(const Tableau::Row& terms, const double* base, double scale, double* result) const {
  const auto take = [&]<std::size_t count>(std::size_t first) {
    std::array<Pair, count / 2> sums{};
    for (const auto [slope, weight] : terms) {
      const double* values = &slopes_[slope * stride_ + first];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count; i += 2) sums[i / 2] += weight * pair_at(values + i);
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < count; i += 2) put(result + first + i, pair_at(base + first + i) + sums[i / 2] * scale);
  };
  std::size_t first = 0;
  for (; first + 16 <= stride_; first += 16) take.operator()<16>(first);
  if (stride_ - first == 12) return take.operator()<12>(first);
  if (stride_ - first == 8) return take.operator()<8>(first);
  if (stride_ - first == 4) return take.operator()<4>(first);
}

void RungeKutta::take_stage(std::size_t stage, double* point) {
  combine(tableau_.points[stage], start_.data(), h_, point);
  evaluate(start_time_ + tableau_.shares[stage] * h_, point, row(slopes_, stage + 1));
}

// In units of the tolerance.
double RungeKutta::error() {
  std::array<double, 2> norms{};
  for (std::size_t k = 0; k < tableau_.errors.size(); ++k) {
    double* errors = row(spare_, k);
    combine(tableau_.errors[k], zeros_.data(), h_, errors);
    norms[k] = norm_of(
        [&](std::size_t i) { return errors[i] / tolerance(i, std::max(std::abs(start_[i]), std::abs(end_[i]))); });
  }
  if (tableau_.errors.size() == 1 || norms[0] == 0) return norms[0];
  return norms[0] * norms[0] / std::sqrt(norms[0] * norms[0] + 0.01 * norms[1] * norms[1]);
}

void RungeKutta::step() {
  constexpr double safety = 0.9;
  constexpr double least_factor = 0.2;
  const double least = least_length();
  const std::size_t last = tableau_.stage_count - 1;
  start_.swap(end_);
  start_time_ = t;
  has_interpolant_ = false;
  std::copy_n(row(slopes_, last + 1), size, slopes_.begin());
  length_ = length_ > problem.max_step ? problem.max_step : std::max(length_, least);
  for (double most_factor = 10;; most_factor = 1) {
    require(length_ >= least);
    const double end_time = end_of_step(length_);
    h_ = end_time - t;
    for (std::size_t stage = 0; stage < last; ++stage) take_stage(stage, point_.data());
    take_stage(last, end_.data());
    const double estimate = error();
    const double factor = safety * inverse_power(estimate, 1.0 / (tableau_.error_order + 1));
    if (estimate < 1) {
      length_ = std::abs(h_) * std::min(most_factor, factor);
      t = end_time;
      std::copy_n(end_.begin(), size, y.begin());
      return;
    }
    length_ = std::abs(h_) * std::max(least_factor, factor);
  }
}

double RungeKutta::stiffness() const {
  const double* last = &slopes_[tableau_.stage_count * stride_];
  const double* before = last - stride_;
  const auto scaled = [&](const double* a, const double* b) {
    return norm_of([&](std::size_t i) { return (a[i] - b[i]) / tolerance(i, std::abs(y[i])); });
  };
  const double distance = scaled(end_.data(), point_.data());
  return distance > 0 ? std::abs(h_) * scaled(last, before) / distance : 0;
}

void RungeKutta::make_interpolant() {
  has_interpolant_ = true;
  std::size_t next = 0;
  if (tableau_.errors.size() > 1) {
    for (std::size_t stage = tableau_.stage_count; stage < tableau_.shares.size(); ++stage)
      take_stage(stage, spare_.data());
    const double* last = row(slopes_, tableau_.stage_count);
    for (std::size_t i = 0; i < size; ++i) {
      const double rise = row(coefficients_, 0)[i] = end_[i] - start_[i];
      row(coefficients_, 1)[i] = h_ * slopes_[i] - rise;
      row(coefficients_, 2)[i] = 2 * rise - h_ * (last[i] + slopes_[i]);
    }
    next = hermite_terms;
  }
  for (const Tableau::Row& terms : tableau_.interpolant) combine(terms, zeros_.data(), h_, row(coefficients_, next++));
}

void RungeKutta::interpolate(double time, double* solution) {
  if (!has_interpolant_) make_interpolant();
  const bool alternates = tableau_.errors.size() > 1;
  const double share = (time - start_time_) / (t - start_time_);
  const std::array factors{share, alternates ? 1 - share : share};
  const std::size_t count = tableau_.interpolant.size() + (alternates ? hermite_terms : 0);
  for (std::size_t first = 0; first < size; first += group) {
    Pair low{};
    Pair high{};
    for (std::size_t k = count; k-- > 0;) {
      const double* values = row(coefficients_, k) + first;
      low = (low + pair_at(values)) * factors[k % 2];
      high = (high + pair_at(values + 2)) * factors[k % 2];
    }
    put(&spare_[first], low + pair_at(&start_[first]));
    put(&spare_[first + 2], high + pair_at(&start_[first + 2]));
  }
  std::copy_n(spare_.begin(), size, solution);
}

}  // namespace rp::ode
