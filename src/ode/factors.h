// The LU factors of a square matrix, for the Newton iterations of an implicit method.
#pragma once

#include <algorithm>
#include <complex>
#include <utility>

#include "ode/solver.h"

namespace rp::ode {

// It skips the zeros of a matrix that is banded or has few entries, as that of the method of lines does.
template <class T>
class Factors {
 public:
  // Gives up on a matrix that is singular, not finite, or so large and full that LAPACK would be far quicker.
  template <class Entry>
  void factorise(std::size_t size, const Entry& entry) {
    constexpr std::size_t most_products = 4'000'000;
    size_ = size;
    entries_.resize(size * size);
    columns_.resize(size);
    for (std::size_t j = 0; j < size; ++j) {
      for (std::size_t i = 0; i < size; ++i) column(j)[i] = entry(i, j);
    }
    std::size_t products = 0;
    for (std::size_t k = 0; k < size; ++k) {
      products += eliminate(k);
      require(products <= most_products);
    }
  }

  // Replaces each block of the right side by its solution.
  void solve(std::vector<T>& sides) const {
    for (T* x = sides.data(); x != sides.data() + sides.size(); x += size_) {
      for (std::size_t k = 0; k < size_; ++k) {
        std::swap(x[k], x[columns_[k].pivot]);
        subtract(x, &entries_[k * size_], x[k], k + 1, columns_[k].end);
      }
      for (std::size_t k = size_; k-- > 0;) {
        x[k] = product(x[k], columns_[k].inverse);
        subtract(x, &entries_[k * size_], x[k], columns_[k].first, k);
      }
    }
  }

 private:
  struct Column {
    std::size_t pivot;
    std::size_t first, end;  // The rows outside are zero.
    T inverse;               // Of the diagonal.
  };

  static double product(double a, double b) { return a * b; }
  static std::complex<double> product(std::complex<double> a, std::complex<double> b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }
  static double magnitude(T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); }

  static void subtract(T* __restrict target, const T* __restrict source, T factor, std::size_t first, std::size_t end) {
    for (; first + 1 < end; first += 2) {
      target[first] -= product(source[first], factor);
      target[first + 1] -= product(source[first + 1], factor);
    }
    if (first < end) target[first] -= product(source[first], factor);
  }

  T* column(std::size_t j) { return &entries_[j * size_]; }

  // Returns how many products it took.
  std::size_t eliminate(std::size_t k) {
    T* own = column(k);
    auto& [pivot, first, end, inverse] = columns_[k] = {k, 0, size_};
    while (first < k && own[first] == T(0)) ++first;
    while (end > k + 1 && own[end - 1] == T(0)) --end;
    double total = 0;
    for (std::size_t i = first; i < end; ++i) {
      total += magnitude(own[i]);
      if (i > k && magnitude(own[i]) > magnitude(own[pivot])) pivot = i;
    }
    require(std::isfinite(total) && own[pivot] != T(0));
    std::swap(own[k], own[pivot]);
    inverse = T(1) / own[k];
    for (std::size_t i = k + 1; i < end; ++i) own[i] = product(own[i], inverse);
    std::size_t products = 0;
    for (std::size_t j = k + 1; j < size_; ++j) {
      T* other = column(j);
      std::swap(other[k], other[pivot]);
      if (other[k] == T(0)) continue;
      subtract(other, own, other[k], k + 1, end);
      products += end - k;
    }
    return products;
  }

  std::size_t size_ = 0;
  std::vector<T> entries_;  // By columns.
  std::vector<Column> columns_;
};

// A Jacobian of more unknowns than this is left to SciPy.
inline constexpr std::size_t largest_jacobian = 2048;

}  // namespace rp::ode
