// The matrix exponential and its derivative, by scaling, a Pade approximant and squaring.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "core/small_array.h"
#include "cpu/linalg/blocks.h"
#include "cpu/linalg/routines.h"

namespace rp::cpu::linalg {
namespace {

// Up to this norm, the approximant of this degree and its derivative are exact to rounding.
struct Approximant {
  int degree;
  double reach;
};
constexpr std::array<Approximant, 5> approximants{{{3, 0.0108}, {5, 0.2}, {7, 0.783}, {9, 1.78}, {13, 4.25}}};
constexpr int max_degree = 13;

using Coefficients = std::array<double, max_degree + 1>;

constexpr Coefficients coefficients_for(int degree) {
  Coefficients c{1};
  for (int j = 0; j < degree; ++j) c[j + 1] = c[j] * (degree - j) / ((j + 1) * (2 * degree - j));
  return c;
}

// Each value here is a square matrix, perhaps followed by its derivative. All choices depend on the matrix alone.
template <class T>
class Exponential {
 public:
  explicit Exponential(const Dense& a)
      : size_(a.rows),
        count_(a.rows * a.columns),
        has_derivative_(a.columns > a.rows),
        a_(as<T>(a.data)),
        room_(static_cast<std::size_t>(slot_count * count_)) {}

  void run(T* out) {
    const double norm = norm_of(a_);
    if (!std::isfinite(norm)) {
      std::fill_n(out, count_, T(std::numeric_limits<double>::quiet_NaN()));
      return;
    }
    const auto* fit = std::ranges::find_if(approximants, [&](const Approximant& x) { return norm <= x.reach; });
    const int squarings = fit != approximants.end() ? 0 : count_squarings(norm);
    if (squarings > 0) scale(a_, std::ldexp(1, -squarings));
    T* result = squarings % 2 == 0 ? out : slot(Square);
    T* other = squarings % 2 == 0 ? slot(Square) : out;
    approximate(fit != approximants.end() ? fit->degree : max_degree, slot(Even));
    std::copy_n(slot(Even), count_, result);
    // Squaring would spoil the diagonal of a stiff triangle, which is known exactly.
    const bool is_triangle = squarings > 0 && is_triangular();
    for (int done = 0; done <= squarings; ++done) {
      for (std::int64_t i = 0; is_triangle && i < size_; ++i) {
        matrix(result)(i, i) = std::exp(matrix(a_)(i, i) * std::ldexp(1, done));
      }
      if (done < squarings) times(result, result, other);
      std::swap(result, other);
    }
  }

 private:
  enum Slot : std::uint8_t { Square, Fourth, Sixth, Even, Odd, Work, Spare, slot_count };
  static constexpr std::int64_t most_plain_rows = 4;
  static constexpr std::int64_t most_eliminated_rows = 16;

  T* slot(Slot which) { return room_.data() + which * count_; }
  Block<T> matrix(T* x) const { return {x, size_, size_, size_}; }
  T* derivative(T* x) const { return x + size_ * size_; }

  void scale(T* x, double factor) const {
    for (std::int64_t i = 0; i < count_; ++i) x[i] *= factor;
  }

  double norm_of(T* x) const {
    double norm = 0;
    for (std::int64_t column = 0; column < size_; ++column) {
      double sum = 0;
      for (std::int64_t row = 0; row < size_; ++row) sum += std::abs(matrix(x)(row, column));
      if (std::isnan(sum)) return sum;
      norm = std::max(norm, sum);
    }
    return norm;
  }

  bool is_triangular() const {
    std::array<bool, 2> is_used{};
    for (std::int64_t column = 0; column < size_; ++column) {
      for (std::int64_t row = 0; row < size_; ++row) {
        if (row != column && matrix(a_)(row, column) != 0.0) is_used[row < column ? 0 : 1] = true;
      }
    }
    return !is_used[0] || !is_used[1];
  }

  template <std::int64_t size>
  static void small_product(const T* x, const T* y, T* out) {
    for (std::int64_t column = 0; column < size; ++column) {
#pragma GCC unroll 4
      for (std::int64_t row = 0; row < size; ++row) {
        T sum = x[row] * y[column * size];
#pragma GCC unroll 4
        for (std::int64_t k = 1; k < size; ++k) sum += x[row + k * size] * y[k + column * size];
        out[row + column * size] = sum;
      }
    }
  }

  void product(T* x, T* y, T* out) const {
    if (size_ > most_plain_rows) return multiply(matrix(x), matrix(y), matrix(out));
    constexpr std::array routines{small_product<1>, small_product<2>, small_product<3>, small_product<4>};
    routines[size_ - 1](x, y, out);
  }

  void times(T* x, T* y, T* out) {
    product(x, y, out);
    if (!has_derivative_) return;
    product(x, derivative(y), derivative(out));
    product(derivative(x), y, slot(Spare));
    for (std::int64_t i = 0; i < size_ * size_; ++i) derivative(out)[i] += slot(Spare)[i];
  }

  // The norms of powers can be far below the powers of the norm, and each needless squaring loses digits. But the first
  // term that the approximant leaves out must also be small without cancellation.
  int count_squarings(double norm) {
    const double reach = approximants.back().reach;
    const int most = static_cast<int>(std::ceil(std::log2(norm / reach)));
    T* const scaled = slot(Work);
    std::copy_n(a_, count_, scaled);
    scale(scaled, std::ldexp(1, -most));
    product(scaled, scaled, slot(Square));
    product(slot(Square), slot(Square), slot(Fourth));
    product(slot(Fourth), slot(Square), slot(Sixth));
    const double radius = std::max(std::pow(norm_of(slot(Fourth)), 0.25), std::pow(norm_of(slot(Sixth)), 1.0 / 6));
    if (radius > reach / 2) return most;
    constexpr double first_term = 8.83e-36;  // (13!)^2 / (26! 27!)
    const double error = first_term * norm_of_high_power(scaled) / norm_of(scaled) * 0x1p53;
    const double spared = std::min(std::log2(reach / radius), -std::log2(error) / (2 * max_degree));
    constexpr double most_spared = 30;  // Beyond this, the powers above may have underflowed.
    return most - static_cast<int>(std::clamp(spared, 0.0, std::min<double>(most, most_spared)));
  }

  // Of the magnitudes, to the power 27.
  double norm_of_high_power(T* x) const {
    SmallArray<double, 32> room(static_cast<std::size_t>(2 * size_));
    double* sums = room.data();
    double* next = sums + size_;
    std::fill_n(sums, size_, 1);
    for (int power = 0; power <= 2 * max_degree; ++power, std::swap(sums, next)) {
      for (std::int64_t column = 0; column < size_; ++column) {
        next[column] = 0;
        for (std::int64_t row = 0; row < size_; ++row) next[column] += sums[row] * std::abs(matrix(x)(row, column));
      }
    }
    return *std::max_element(sums, sums + size_);
  }

  // c[0] + c[2] A^2 + ... + c[last] A^last, where `last` is even.
  void sum_even_powers(const double* c, int last, T* out) {
    const auto add_terms = [&](const double* weights, int highest, T* sum) {
      for (int power = 2; power <= highest; power += 2) {
        const T* const term = slot(static_cast<Slot>(Square + power / 2 - 1));
        for (std::int64_t i = 0; i < count_; ++i) sum[i] += weights[power] * term[i];
      }
    };
    std::fill_n(last > 6 ? slot(Work) : out, count_, T(0));
    if (last > 6) {
      add_terms(c + 6, last - 6, slot(Work));
      times(slot(Sixth), slot(Work), out);
    }
    add_terms(c, std::min(last, 6), out);
    for (std::int64_t i = 0; i < size_; ++i) matrix(out)(i, i) += c[0];
  }

  void approximate(int degree, T* out) {
    const Coefficients c = coefficients_for(degree);
    times(a_, a_, slot(Square));
    if (degree > 3) times(slot(Square), slot(Square), slot(Fourth));
    if (degree > 5) times(slot(Fourth), slot(Square), slot(Sixth));
    sum_even_powers(&c[1], degree - 1, out);
    times(a_, out, slot(Odd));
    sum_even_powers(c.data(), degree - 1, out);
    T* const denominator = slot(Work);
    for (std::int64_t i = 0; i < count_; ++i) {
      denominator[i] = out[i] - slot(Odd)[i];
      out[i] += slot(Odd)[i];
    }
    divide(denominator, out);
    if (!has_derivative_) return;
    product(derivative(denominator), out, slot(Spare));
    for (std::int64_t i = 0; i < size_ * size_; ++i) derivative(out)[i] -= slot(Spare)[i];
    divide(denominator, derivative(out));
  }

  void divide(T* denominator, T* sides) {
    const bool is_small = size_ <= most_eliminated_rows;
    std::copy_n(is_small ? denominator : sides, size_ * size_, slot(Spare));
    if (is_small) return eliminate(matrix(slot(Spare)), matrix(sides));
    const std::array<std::int64_t, 4> layout{size_, size_, 1, size_};
    const auto array_of = [&](T* x) {
      return Array{reinterpret_cast<std::byte*>(x), dtype_of<T>, 2, layout.data(), &layout[2]};
    };
    run_matrix_routine(Kernel::Solve, std::array{array_of(denominator), array_of(slot(Spare))}, array_of(sides));
  }

  // For a small matrix, a library takes longer to start than this does to finish.
  void eliminate(const Block<T>& a, const Block<T>& sides) const {
    for (std::int64_t k = 0; k < size_; ++k) {
      const T* const pivot =
          std::max_element(&a(k, k), &a(size_, k), [](T x, T y) { return std::abs(x) < std::abs(y); });
      const std::int64_t chosen = pivot - &a(0, k);
      const T reciprocal = 1.0 / *pivot;
      std::swap(a(k, k), a(chosen, k));
      const auto reduce = [&](T* column) {
        std::swap(column[k], column[chosen]);
        const T factor = column[k] *= reciprocal;
        for (std::int64_t row = 0; row < k; ++row) column[row] -= factor * a(row, k);
        for (std::int64_t row = k + 1; row < size_; ++row) column[row] -= factor * a(row, k);
      };
      for (std::int64_t column = k + 1; column < size_; ++column) reduce(&a(0, column));
      for (std::int64_t column = 0; column < size_; ++column) reduce(&sides(0, column));
    }
  }

  std::int64_t size_;
  std::int64_t count_;
  bool has_derivative_;
  T* a_;
  SmallArray<T, 256> room_;
};

}  // namespace

void exponentiate(const Dense& a, const Dense& out) {
  if (a.is_complex) return Exponential<std::complex<double>>(a).run(as<std::complex<double>>(out.data));
  Exponential<double>(a).run(as<double>(out.data));
}

}  // namespace rp::cpu::linalg
