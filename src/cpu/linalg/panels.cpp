// Panels on Highway, with vectors along the rows.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/linalg/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linalg/panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace {

using linalg::Grid;
using linalg::panel_size;

template <bool is_complex>
struct VectorPanels {
  using N = Numbers<is_complex>;

  // A lower triangle with reciprocals on its diagonal. Each element's two parts are adjacent.
  using Triangle = std::array<std::array<double, 2 * panel_size>, panel_size>;

  template <int vectors>
  static HWY_INLINE void substitute_columns(const Triangle& lower, const Grid sides, std::int64_t column) {
    double* const top = sides.data + column;
    for (std::int64_t row = 0; row < sides.rows; ++row) {
      double* const target = top + row * sides.row_stride;
      std::array<N, vectors> totals;
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) totals[i] = N::load(target + i * double_lanes, sides.gap);
      for (std::int64_t known = 0; known < row; ++known) {
        const N factor = N::repeat(&lower[row][2 * known], 1);
        const double* source = top + known * sides.row_stride;
#pragma GCC unroll 4
        for (int i = 0; i < vectors; ++i) {
          totals[i] = totals[i].minus_product(factor, N::load(source + i * double_lanes, sides.gap));
        }
      }
      const N inverse = N::repeat(&lower[row][2 * row], 1);
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) (totals[i] * inverse).store(target + i * double_lanes, sides.gap);
    }
  }

  static void substitute(const Grid& given, const Grid& sides, bool is_unit) {
    Triangle lower;
    for (std::int64_t row = 0; row < given.rows; ++row) {
      for (std::int64_t column = 0; column <= row; ++column) {
        const double* element = given.at(row, column);
        lower[row][2 * column] = *element;
        if (is_complex) lower[row][2 * column + 1] = given.is_conjugate ? -element[given.gap] : element[given.gap];
      }
      const N inverse = is_unit ? N::real(repeated(1)) : N::repeat(&lower[row][2 * row], 1).reciprocal();
      lower[row][2 * row] = hn::GetLane(inverse.re);
      lower[row][2 * row + 1] = hn::GetLane(inverse.im);
    }
    std::int64_t column = 0;
    for (; column + 4 * double_lanes <= sides.columns; column += 4 * double_lanes) {
      substitute_columns<4>(lower, sides, column);
    }
    for (; column + 2 * double_lanes <= sides.columns; column += 2 * double_lanes) {
      substitute_columns<2>(lower, sides, column);
    }
    if (column < sides.columns) substitute_columns<1>(lower, sides, column);
  }

  // The row with the greatest element of this column, from the diagonal down. -1 if they are all zero.
  static HWY_INLINE std::int64_t find_pivot(const Grid& all, std::int64_t step) {
    const auto size_in = [&](std::int64_t row) {
      const double* element = all.data + row * all.row_stride + step;
      return std::abs(*element) + (is_complex ? std::abs(element[all.gap]) : 0);
    };
    std::int64_t best = step;
    double greatest = size_in(step);
    for (std::int64_t row = step + 1; row < all.rows; ++row) {
      const double size = size_in(row);
      best = size > greatest ? row : best;
      greatest = size > greatest ? size : greatest;
    }
    return greatest == 0 ? -1 : best;
  }

  static HWY_INLINE void swap_rows(const Grid& all, double* a, double* b) {
    for (std::int64_t column = 0; column < all.columns; column += double_lanes) {
      const N held = N::load(a + column, all.gap);
      N::load(b + column, all.gap).store(a + column, all.gap);
      held.store(b + column, all.gap);
    }
  }

  static std::int64_t eliminate(const Grid& given, std::int64_t first) {
    const Grid all = given;  // A copy, which no store can change.
    std::int64_t swaps = 0;
    for (std::int64_t step = first; step < std::min(first + panel_size, all.rows); ++step) {
      const std::int64_t best = find_pivot(all, step);
      if (best < 0) continue;
      if (best != step) swap_rows(all, all.at(step, 0), all.at(best, 0));
      swaps += best != step ? 1 : 0;
      const N pivot = N::repeat(all.at(step, step), all.gap);
      const N inverse = pivot.reciprocal();
      // The vector that holds this column gets the factor there, and keeps the earlier ones.
      const std::int64_t lane = step % double_lanes;
      const DoubleMask is_done = hn::FirstN(DoubleTag(), static_cast<std::size_t>(lane + 1));
      const DoubleMask is_here = hn::AndNot(hn::FirstN(DoubleTag(), static_cast<std::size_t>(lane)), is_done);
      const double* const top = all.at(step, step - lane);
      const N beside = N::load(top, all.gap).unless(is_done, N::real(repeated(0)));
      const std::int64_t width = first + panel_size - (step - lane);
      for (std::int64_t row = step + 1; row < all.rows; ++row) {
        double* const line = all.data + row * all.row_stride + step - lane;
        const N factor = N::repeat(line + lane, all.gap).over(pivot, inverse);
        N::load(line, all.gap).minus_product(factor, beside).unless(is_here, factor).store(line, all.gap);
        for (std::int64_t i = double_lanes; i < width; i += double_lanes) {
          N::load(line + i, all.gap).minus_product(factor, N::load(top + i, all.gap)).store(line + i, all.gap);
        }
      }
    }
    return swaps;
  }

  static double total_size(const Grid& grid) {
    Doubles total = repeated(0);
    for (std::int64_t row = 0; row < grid.rows; ++row) {
      Doubles line = repeated(0);
      for (std::int64_t column = 0; column < grid.columns; column += double_lanes) {
        line = hn::Add(line, N::load(grid.at(row, 0) + column, grid.gap).size());
      }
      total = hn::Add(total, line);
    }
    return hn::GetLane(hn::SumOfLanes(DoubleTag(), total));
  }

  static constexpr linalg::Panels routines{substitute, eliminate, total_size};
};

}  // namespace

const linalg::Panels& vector_panels(bool is_complex) {
  return is_complex ? VectorPanels<true>::routines : VectorPanels<false>::routines;
}

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

const linalg::Panels& linalg::panels_for(bool is_complex) { return REPRISE_FOR_THIS_CPU(vector_panels)(is_complex); }

}  // namespace rp::cpu
#endif
