#include "cpu/legacy_variates.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rp::cpu::legacy {
namespace {

double uniform(DrawRequest& from) { return from.bits.next_double(from.bits.state); }

double gamma_below_one(DrawRequest& from, double shape) {
  for (;;) {
    const double u = uniform(from);
    const double bound = exponential(from);
    const bool is_tail = u > 1 - shape;
    const double excess = is_tail ? -std::log((1 - u) / shape) : 0;
    const double x = std::pow(is_tail ? 1 - shape + shape * excess : u, 1 / shape);
    if (x <= bound + excess) return x;
  }
}

// The method of Marsaglia and Tsang.
double gamma_above_one(DrawRequest& from, double shape) {
  const double centre = shape - 1.0 / 3;
  const double spread = 1 / std::sqrt(9 * centre);
  for (;;) {
    const double z = normal(from);
    const double root = 1 + spread * z;
    if (root <= 0) continue;
    const double cube = root * root * root;
    const double u = uniform(from);
    if (u < 1 - 0.0331 * (z * z) * (z * z) || std::log(u) < 0.5 * z * z + centre * (1 - cube + std::log(cube)))
      return centre * cube;
  }
}

std::int64_t binomial_by_inversion(DrawRequest& from, std::int64_t trials, double p) {
  const auto n = static_cast<double>(trials);
  const double q = 1 - p;
  const double chance_of_none = std::exp(n * std::log(q));
  const auto most = static_cast<std::int64_t>(std::min(n, n * p + 10 * std::sqrt(n * p * q + 1)));
  for (;;) {
    double rest = uniform(from);
    double chance = chance_of_none;
    for (std::int64_t k = 0; k <= most; ++k) {
      if (rest <= chance) return k;
      rest -= chance;
      chance = static_cast<double>(trials - k) * p * chance / (static_cast<double>(k + 1) * q);
    }
  }
}

// The method BTPE of Kachitvichyanukul and Schmeiser: a triangle, two parallelograms and two exponential tails.
class BinomialEnvelope {
 public:
  BinomialEnvelope(std::int64_t trials, double p) : n_(static_cast<double>(trials)), p_(p) {}

  std::int64_t draw(DrawRequest& from) const {
    for (;;) {
      const double area = uniform(from) * total_;
      double height = uniform(from);
      if (area <= triangle_) return static_cast<std::int64_t>(std::floor(middle_ - triangle_ * height + area));
      double x = 0;
      if (area <= body_) {
        x = left_ + (area - triangle_) / thickness_;
        height = height * thickness_ + 1 - std::abs(mode_ - x + 0.5) / triangle_;
        if (height > 1) continue;
      } else if (height == 0) {
        continue;
      } else if (area <= with_left_tail_) {
        x = left_ + std::log(height) / left_rate_;
        height = height * (area - body_) * left_rate_;
      } else {
        x = right_ - std::log(height) / right_rate_;
        height = height * (area - with_left_tail_) * right_rate_;
      }
      x = std::floor(x);
      if (x >= 0 && x <= n_ && accepts(x, height)) return static_cast<std::int64_t>(x);
    }
  }

 private:
  static double rate_for(double a) { return a * (1 + a / 2); }

  // Stirling's series has 13860, and two of its four uses a minus. The stream is that of these slips.
  static double correction(double x) {
    const double square = x * x;
    return (13680 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320;
  }

  double chance_beside_the_modes(double count) const {
    const double odds = p_ / q_;
    double ratio = 1;
    const auto last = static_cast<std::int64_t>(std::max(count, mode_));
    for (auto i = static_cast<std::int64_t>(std::min(count, mode_)) + 1; i <= last; ++i) {
      const double step = odds * (n_ + 1) / static_cast<double>(i) - odds;
      ratio = count > mode_ ? ratio * step : ratio / step;
    }
    return ratio;
  }

  bool accepts(double count, double height) const {
    const double k = std::abs(count - mode_);
    if (k <= 20 || k >= variance_ / 2 - 1) return height <= chance_beside_the_modes(count);
    const double margin = k / variance_ * ((k * (k / 3 + 0.625) + 1.0 / 6) / variance_ + 0.5);
    const double estimate = -k * k / (2 * variance_);
    const double level = std::log(height);
    if (level < estimate - margin) return true;
    if (level > estimate + margin) return false;
    const double mode_rest = n_ + 1 - mode_;
    const double rest = n_ - count + 1;
    return !(level > middle_ * std::log((mode_ + 1) / (count + 1)) + (n_ - mode_ + 0.5) * std::log(mode_rest / rest) +
                         (count - mode_) * std::log(rest * p_ / ((count + 1) * q_)) + correction(mode_ + 1) +
                         correction(mode_rest) + correction(count + 1) + correction(rest));
  }

  const double n_;
  const double p_;
  const double q_ = 1 - p_;
  const double variance_ = n_ * p_ * q_;
  const double peak_ = n_ * p_ + p_;
  const double mode_ = std::floor(peak_);
  const double middle_ = mode_ + 0.5;
  const double triangle_ = std::floor(2.195 * std::sqrt(variance_) - 4.6 * q_) + 0.5;  // Its area, and half its base.
  const double left_ = middle_ - triangle_;
  const double right_ = middle_ + triangle_;
  const double thickness_ = 0.134 + 20.5 / (15.3 + mode_);
  const double left_rate_ = rate_for((peak_ - left_) / (peak_ - left_ * p_));
  const double right_rate_ = rate_for((right_ - peak_) / (right_ * q_));
  const double body_ = triangle_ * (1 + 2 * thickness_);
  const double with_left_tail_ = body_ + thickness_ / left_rate_;
  const double total_ = with_left_tail_ + thickness_ / right_rate_;
};

}  // namespace

// The polar method.
double normal(DrawRequest& from) {
  return normal(*from.spare, [&] { return uniform(from); });
}

double exponential(DrawRequest& from) { return -std::log(1 - uniform(from)); }

double gamma(DrawRequest& from, double shape) {
  if (shape == 0) return 0;
  if (shape == 1) return exponential(from);
  return shape < 1 ? gamma_below_one(from, shape) : gamma_above_one(from, shape);
}

// By Johnk's method if both shapes are small.
double beta(DrawRequest& from, double a, double b) {
  if (a > 1 || b > 1) {
    const double x = gamma(from, a);
    return x / (x + gamma(from, b));
  }
  for (;;) {
    const double u = uniform(from);
    const double v = uniform(from);
    const double x = std::pow(u, 1 / a);
    const double total = x + std::pow(v, 1 / b);
    if (total > 1) continue;
    if (total > 0) return x / total;
    const double log_x = std::log(u) / a;
    const double log_y = std::log(v) / b;
    const double top = std::max(log_x, log_y);
    return std::exp((log_x - top) - std::log(std::exp(log_x - top) + std::exp(log_y - top)));
  }
}

std::int64_t binomial(DrawRequest& from, std::int64_t trials, double p) {
  const double rarer = p <= 0.5 ? p : 1 - p;
  const std::int64_t count = rarer * static_cast<double>(trials) <= 30 ? binomial_by_inversion(from, trials, rarer)
                                                                       : BinomialEnvelope(trials, rarer).draw(from);
  return p <= 0.5 ? count : trials - count;
}

std::int64_t geometric(DrawRequest& from, double p) {
  const double u = uniform(from);
  if (p < 1.0 / 3) return static_cast<std::int64_t>(std::ceil(std::log1p(-u) / std::log(1 - p)));
  std::int64_t trials = 1;
  for (double chance = p, total = p; u > total; ++trials) {
    chance *= 1 - p;
    total += chance;
  }
  return trials;
}

}  // namespace rp::cpu::legacy
