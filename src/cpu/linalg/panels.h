// The thin pieces of a triangular factorisation, which are not matrix products.
#pragma once

#include <cstdint>

namespace rp::cpu::linalg {

inline constexpr std::int64_t panel_size = 8;
inline constexpr std::int64_t column_unit = 4;  // Whole vectors, on every target.

// Part of a matrix of doubles.
struct Grid {
  double* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::int64_t gap;           // From a real part to its imaginary part. Zero for a real matrix.
  bool is_conjugate = false;  // The imaginary parts count with the other sign.

  double* at(std::int64_t row, std::int64_t column) const { return data + row * row_stride + column * column_stride; }
  Grid part(std::int64_t row, std::int64_t row_count, std::int64_t column, std::int64_t column_count) const {
    return {at(row, column), row_count, column_count, row_stride, column_stride, gap, is_conjugate};
  }
  Grid some_rows(std::int64_t row, std::int64_t count) const { return part(row, count, 0, columns); }
  Grid adjoint() const { return {data, columns, rows, column_stride, row_stride, gap, !is_conjugate}; }
  Grid upside_down() const { return {at(rows - 1, 0), rows, columns, -row_stride, column_stride, gap, is_conjugate}; }
  // An upper triangle becomes a lower one.
  Grid reversed() const { return upside_down().adjoint().upside_down().adjoint(); }
};

// A grid that is written to has adjacent columns, in whole units.
struct Panels {
  // Solves in place by a lower triangle of at most a panel's size. With `is_unit` its diagonal counts as ones.
  void (*substitute)(const Grid& lower, const Grid& sides, bool is_unit);
  // Eliminates below the diagonal in the panel that starts at this column, swapping whole rows. Returns how many swaps.
  std::int64_t (*eliminate)(const Grid& all, std::int64_t first);
  // The sum of the magnitudes of all parts.
  double (*total_size)(const Grid& grid);
};
const Panels& panels_for(bool is_complex);

}  // namespace rp::cpu::linalg
