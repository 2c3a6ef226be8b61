// Factorises several small matrices at once, one in each lane. A lane's bits do not depend on its neighbours.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>

#include "cpu/linalg/triangles.h"
#include "cpu/loops/element_types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linalg/abreast.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace {

using linalg::Verdict;

// Each row holds that of the matrices, then those of the probes and the right sides.
template <bool is_complex>
class Abreast {
  using N = Numbers<is_complex>;
  static constexpr std::int64_t parts = is_complex ? 2 : 1;
  static constexpr std::int64_t row_room = linalg::max_abreast_size + linalg::probe_count + linalg::max_abreast_sides;

 public:
  explicit Abreast(const linalg::Systems& systems)
      : systems_(systems),
        size_(systems.size()),
        first_side_(size_ + (systems.kernel == Kernel::SolveLower ? 0 : linalg::probe_count)),
        width_(first_side_ + systems.side_count()) {
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t column = 0; column < first_side_ - size_; ++column) {
        probes_[row][column] = linalg::probe(row, column);
      }
    }
  }

  void run(std::int64_t first, std::span<Verdict> verdicts) {
    load(first, std::ssize(verdicts));
    const Kernel kernel = systems_.kernel;
    refused_ = hn::FirstN(DoubleTag(), 0);
    Doubles condition = repeated(0);
    if (kernel == Kernel::SolveLower) {
      substitute_downwards();
    } else {
      condition = kernel == Kernel::Cholesky ? find_cholesky() : eliminate();
    }
    if (kernel == Kernel::Cholesky) move_all<false>(systems_.output, 2, 0, size_);
    if (systems_.solves()) move_all<false>(systems_.output, 2, first_side_, width_);
    std::array<double, double_lanes> conditions{};
    hn::StoreU(hn::IfThenElse(refused_, repeated(-1), condition), DoubleTag(), conditions.data());
    const bool gives_determinant = kernel != Kernel::Cholesky && !systems_.solves();
    for (std::int64_t lane = 0; lane < std::ssize(verdicts); ++lane) {
      const bool is_in_range = !gives_determinant || write_determinant(first, lane);
      verdicts[lane] = conditions[lane] < 0                                              ? Verdict::Refused
                       : is_in_range && conditions[lane] < linalg::worst_clear_condition ? Verdict::Clear
                                                                                         : Verdict::Doubtful;
    }
  }

 private:
  double* at(std::int64_t row, std::int64_t column) {
    return &values_[(row * row_room + column) * parts * double_lanes];
  }
  HWY_INLINE N get(std::int64_t row, std::int64_t column) { return N::load(at(row, column)); }

  // Spare lanes repeat the last matrix.
  void load(std::int64_t first, std::int64_t count) {
    for (std::int64_t lane = 0; lane < double_lanes; ++lane) {
      offsets_[lane] = systems_.stack.offsets(first + std::min(lane, count - 1));
    }
    move_all<true>(systems_.matrices, 0, 0, size_);
    if (systems_.solves()) move_all<true>(systems_.sides, 1, first_side_, width_);
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t column = size_; column < first_side_; ++column) {
        N::real(repeated(probes_[row][column - size_])).store(at(row, column));
      }
    }
  }

  template <bool inwards, class T>
  void move_as(const Array& array, int operand, std::int64_t begin, std::int64_t end) {
    std::array<T*, double_lanes> corners{};
    for (std::int64_t lane = 0; lane < double_lanes; ++lane) {
      corners[lane] = as<T>(array.data + offsets_[lane][operand]);
    }
    const std::int64_t down = array.strides[array.rank - 2] * parts;
    const std::int64_t across = array.strides[array.rank - 1] * parts;
    for (std::int64_t row = 0; row < size_; ++row) {
      double* values = at(row, begin);
      for (std::int64_t column = begin, offset = row * down; column < end; ++column, offset += across) {
#pragma GCC unroll 8
        for (std::int64_t i = 0; i < parts * double_lanes; ++i, ++values) {
          T& element = corners[i % double_lanes][offset + i / double_lanes];
          if constexpr (inwards) *values = element;
          if constexpr (!inwards) element = static_cast<T>(*values);
        }
      }
    }
  }
  template <bool inwards>
  void move_all(const Array& array, int operand, std::int64_t begin, std::int64_t end) {
    real_type(array.dtype) == DType::Float32 ? move_as<inwards, float>(array, operand, begin, end)
                                             : move_as<inwards, double>(array, operand, begin, end);
  }

  HWY_INLINE Doubles total_size(std::int64_t begin, std::int64_t end) {
    Doubles total = repeated(0);
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t column = begin; column < end; ++column) total = hn::Add(total, get(row, column).size());
    }
    return total;
  }

  // With 1 in the place of a zero.
  HWY_INLINE N usable_pivot(std::int64_t row) {
    const DoubleMask is_zero = hn::Eq(get(row, row).size(), repeated(0));
    refused_ = hn::Or(refused_, is_zero);
    return get(row, row).unless(is_zero, N::real(repeated(1)));
  }

  // Solves for one row of the probes and sides, given the rows from `begin` to `end`.
  HWY_INLINE void substitute(std::int64_t row, std::int64_t begin, std::int64_t end) {
    const N pivot = usable_pivot(row);
    const N inverse = pivot.reciprocal();
    for (std::int64_t column = size_; column < width_; ++column) {
      N total = get(row, column);
      for (std::int64_t known = begin; known < end; ++known) {
        total = total.minus_product(get(row, known), get(known, column));
      }
      total.over(pivot, inverse).store(at(row, column));
    }
  }

  void substitute_downwards() {
    for (std::int64_t row = 0; row < size_; ++row) substitute(row, 0, row);
  }

  // This and the next give the condition number, or NaN if a result is not finite.
  HWY_INLINE Doubles eliminate() {
    const Doubles mean_row = hn::Div(total_size(0, size_), repeated(static_cast<double>(size_)));
    Doubles sign = repeated(1);
    for (std::int64_t step = 0; step < size_; ++step) {
      for (std::int64_t row = step + 1; row < size_; ++row) {
        const DoubleMask swaps = hn::Gt(get(row, step).size(), get(step, step).size());
        sign = hn::IfThenElse(swaps, hn::Neg(sign), sign);
        for (std::int64_t column = step; column < width_; ++column) {
          const N upper = get(step, column);
          const N lower = get(row, column);
          upper.unless(swaps, lower).store(at(step, column));
          lower.unless(swaps, upper).store(at(row, column));
        }
      }
      const N pivot = usable_pivot(step);
      const N inverse = pivot.reciprocal();
      for (std::int64_t row = step + 1; row < size_; ++row) {
        const N factor = get(row, step).over(pivot, inverse);
        for (std::int64_t column = step + 1; column < width_; ++column) {
          get(row, column).minus_product(factor, get(step, column)).store(at(row, column));
        }
      }
    }
    hn::StoreU(sign, DoubleTag(), signs_.data());
    for (std::int64_t row = size_ - 1; row >= 0; --row) substitute(row, row + 1, size_);
    return hn::MulAdd(total_size(first_side_, width_), repeated(0), hn::Mul(mean_row, total_size(size_, first_side_)));
  }

  HWY_INLINE Doubles find_cholesky() {
    Doubles trace = repeated(0);
    for (std::int64_t column = 0; column < size_; ++column) {
      trace = hn::Add(trace, get(column, column).re);
      Doubles inverse = repeated(0);
      for (std::int64_t row = column; row < size_; ++row) {
        N total = get(row, column);
        for (std::int64_t known = 0; known < column; ++known) {
          total = total.minus_product(get(row, known), get(column, known).conjugate());
        }
        N::real(repeated(0)).store(at(column, row));
        if (row == column) {
          refused_ = hn::Or(refused_, hn::Le(total.re, repeated(0)));
          total = N::real(hn::Sqrt(total.re));
          inverse = hn::Div(repeated(1), total.re);
        }
        (row == column ? total : total * inverse).store(at(row, column));
      }
    }
    substitute_downwards();
    const Doubles response = total_size(size_, first_side_);
    return hn::Mul(hn::Mul(hn::Div(trace, repeated(static_cast<double>(size_))), response), response);
  }

  bool write_determinant(std::int64_t first, std::int64_t lane) {
    for (std::int64_t row = 0; row < size_; ++row) {
      pivots_[row] = {at(row, row)[lane], is_complex ? at(row, row)[double_lanes + lane] : 0};
    }
    return systems_.write_determinant(first + lane, std::span(pivots_).first(size_), signs_[lane]);
  }

  const linalg::Systems& systems_;
  const std::int64_t size_;
  const std::int64_t first_side_;
  const std::int64_t width_;
  DoubleMask refused_;
  std::array<Steps, double_lanes> offsets_;
  std::array<double, double_lanes> signs_;
  std::array<std::complex<double>, linalg::max_abreast_size> pivots_;
  std::array<std::array<double, linalg::probe_count>, linalg::max_abreast_size> probes_;
  alignas(cache_line) std::array<double, linalg::max_abreast_size * row_room * parts * double_lanes> values_;
};

template <bool is_complex>
void solve_groups(const linalg::Systems& systems, std::int64_t first, std::span<Verdict> verdicts) {
  Abreast<is_complex> group(systems);
  for (std::int64_t done = 0; done < std::ssize(verdicts); done += double_lanes) {
    group.run(first + done, verdicts.subspan(done, std::min(double_lanes, std::ssize(verdicts) - done)));
  }
}

}  // namespace

void solve_in_lanes(const linalg::Systems& systems, std::int64_t first, std::span<linalg::Verdict> verdicts) {
  (is_complex(systems.output.dtype) ? solve_groups<true> : solve_groups<false>)(systems, first, verdicts);
}

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void linalg::solve_abreast(const Systems& systems, std::int64_t first, std::span<Verdict> verdicts) {
  REPRISE_FOR_THIS_CPU(solve_in_lanes)(systems, first, verdicts);
}

}  // namespace rp::cpu
#endif
