// The LU factors of a square matrix, by the routines that SciPy's solvers use, so that they have the same bits.
#pragma once

#include <algorithm>
#include <complex>
#include <type_traits>

#include "core/float_state.h"
#include "ode/solver.h"

namespace rp::ode {

// LAPACK's `getrf` and `getrs`. Its integers may have 32 bits or 64, and on a little-endian machine these serve both.
struct Lapack {
  struct Routines {
    using Integer = std::int64_t;
    void (*factorise)(Integer* rows, Integer* columns, void* matrix, Integer* stride, Integer* pivots, Integer* status);
    void (*solve)(const char* form, Integer* size, Integer* count, void* matrix, Integer* stride, Integer* pivots,
                  void* sides, Integer* side_stride, Integer* status);
  };

  Routines real, complex;
};

template <class T>
class Factors {
 public:
  explicit Factors(const Problem& problem)
      : routines_(std::is_same_v<T, double> ? problem.lapack->real : problem.lapack->complex),
        size_(static_cast<std::int64_t>(problem.block)) {}

  // Gives up on a matrix that is singular or not finite.
  template <class Entry>
  void factorise(const Entry& entry) {
    const auto size = static_cast<std::size_t>(size_);
    entries_.resize(size * size);
    pivots_.resize(size);
    bool is_finite = true;
    for (std::size_t j = 0; j < size; ++j) {
      for (std::size_t i = 0; i < size; ++i)
        is_finite &= std::isfinite(std::real(entries_[i + j * size] = entry(i, j)));
    }
    require(is_finite);
    std::int64_t status = 0;
    const FloatFlags flags = FloatState().flags();
    routines_.factorise(&size_, &size_, entries_.data(), &size_, pivots_.data(), &status);
    FloatState().set_flags(flags);
    require(status == 0);
  }

  // Replaces each block of the right side by its solution.
  void solve(std::vector<T>& sides) {
    std::int64_t count = std::ssize(sides) / size_;
    std::int64_t status = 0;
    routines_.solve("N", &size_, &count, entries_.data(), &size_, pivots_.data(), sides.data(), &size_, &status);
  }

 private:
  const Lapack::Routines& routines_;
  std::int64_t size_;
  std::vector<T> entries_;  // By columns.
  std::vector<std::int64_t> pivots_;
};

}  // namespace rp::ode
