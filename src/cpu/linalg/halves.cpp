// Factorises a matrix by halving it down to panels. It is staged row by row, the imaginary parts after the real ones.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/small_array.h"
#include "core/thread_pool.h"
#include "cpu/linalg/panels.h"
#include "cpu/linalg/triangles.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/elementwise.h"
#include "cpu/matmul/matmul.h"

namespace rp::cpu::linalg {
namespace {

using Complex = std::complex<double>;

constexpr std::int64_t shared_columns = 96;  // Threads share the right sides by these.

std::int64_t round_up(std::int64_t count, std::int64_t unit) { return divide_up(count, unit) * unit; }
std::int64_t first_half(std::int64_t size) { return round_up(size / 2, panel_size); }
const Panels& panels(const Grid& grid) { return panels_for(grid.gap != 0); }

Complex element(const Grid& grid, std::int64_t row, std::int64_t column) {
  const double* at = grid.at(row, column);
  return {*at, grid.gap != 0 ? at[grid.gap] : 0};
}

// c -= a b. With `only_upper`, what lies below the diagonal of c does not matter.
void subtract_product(const Grid& c, const Grid& a, const Grid& b, bool only_upper = false) {
  if (a.row_stride < 0) return subtract_product(c.upside_down(), a.upside_down(), b);
  const auto plane = [](const Grid& x, bool is_imaginary) {
    return Matrix{reinterpret_cast<std::byte*>(x.data + (is_imaginary ? x.gap : 0)), x.row_stride, x.column_stride};
  };
  for (int term = 0; term < (c.gap != 0 ? 4 : 1); ++term) {
    const bool left = term >= 2;
    const bool right = term % 2 == 1;
    const bool adds = left && right != a.is_conjugate;
    const Product product{c.rows, c.columns, a.columns, plane(a, left), plane(b, right), plane(c, left != right)};
    (only_upper ? update_upper : update)(product, adds ? Update::Add : Update::Subtract);
  }
}

void substitute_alone(const Grid& lower, const Grid& sides, bool is_unit) {
  if (lower.rows <= panel_size) return panels(sides).substitute(lower, sides, is_unit);
  const std::int64_t top = first_half(lower.rows);
  const std::int64_t bottom = lower.rows - top;
  substitute_alone(lower.part(0, top, 0, top), sides.some_rows(0, top), is_unit);
  subtract_product(sides.some_rows(top, bottom), lower.part(top, bottom, 0, top), sides.some_rows(0, top));
  substitute_alone(lower.part(top, bottom, top, bottom), sides.some_rows(top, bottom), is_unit);
}

void substitute(const Grid& lower, const Grid& sides, bool is_unit = false) {
  const std::int64_t blocks = divide_up(sides.columns, shared_columns);
  const std::int64_t width = round_up(divide_up(sides.columns, blocks + (blocks > 1 ? blocks % 2 : 0)), panel_size);
  parallel_for(divide_up(sides.columns, width), lower.rows * lower.rows * sides.columns / 32, [&](std::int64_t block) {
    const std::int64_t first = block * width;
    substitute_alone(lower, sides.part(0, sides.rows, first, std::min(width, sides.columns - first)), is_unit);
  });
}

// LU with partial pivoting, of these columns. Returns the number of swaps.
std::int64_t eliminate(const Grid& all, std::int64_t first, std::int64_t count) {
  if (count <= panel_size) return panels(all).eliminate(all, first);
  const std::int64_t left = first_half(count);
  const std::int64_t middle = first + left;
  const std::int64_t swaps = eliminate(all, first, left);
  const Grid upper = all.part(first, left, middle, count - left);
  substitute(all.part(first, left, first, left), upper, true);
  const Grid below = all.some_rows(middle, all.rows - middle);
  subtract_product(below.part(0, below.rows, middle, upper.columns), below.part(0, below.rows, first, left), upper);
  return swaps + eliminate(all, middle, count - left);
}

template <class T>
bool find_small_root(const Grid& a) {
  std::array<std::array<T, panel_size>, panel_size> root;
  for (std::int64_t row = 0; row < a.rows; ++row) {
    double inverse = 0;
    for (std::int64_t column = row; column < a.rows; ++column) {
      T total = *a.at(row, column);
      if constexpr (std::is_same_v<T, Complex>) total = element(a, row, column);
      for (std::int64_t known = 0; known < row; ++known) {
        if constexpr (std::is_same_v<T, Complex>) total -= std::conj(root[known][row]) * root[known][column];
        if constexpr (std::is_same_v<T, double>) total -= root[known][row] * root[known][column];
      }
      if (column == row && std::real(total) <= 0) return false;
      root[row][column] = column == row ? T{std::sqrt(std::real(total))} : total * inverse;
      if (column == row) inverse = 1 / std::real(root[row][row]);
      a.at(row, column)[a.gap] = std::imag(root[row][column]);
      *a.at(row, column) = std::real(root[row][column]);
    }
  }
  return true;
}

// Replaces the upper triangle of a Hermitian matrix by its upper Cholesky factor. False if it has none.
bool find_root(const Grid& a) {
  if (a.rows <= panel_size) return a.gap != 0 ? find_small_root<Complex>(a) : find_small_root<double>(a);
  const std::int64_t top = first_half(a.rows);
  const Grid corner = a.part(0, top, 0, top);
  const Grid beside = a.part(0, top, top, a.columns - top);
  const Grid rest = a.part(top, a.rows - top, top, beside.columns);
  if (!find_root(corner)) return false;
  substitute(corner.adjoint(), beside);
  subtract_product(rest, beside.part(0, top, 0, rest.rows).adjoint(), beside, true);
  return find_root(rest);
}

// Copies between a grid and the matrix at this offset in a stack, in any inexact dtype.
void copy_planes(const Array& stack, std::int64_t offset, const Grid& grid, bool inwards) {
  const std::int64_t parts = grid.gap != 0 ? 2 : 1;
  const std::array shape{grid.rows, grid.columns};
  const std::array outer{stack.strides[stack.rank - 2] * parts, stack.strides[stack.rank - 1] * parts};
  const std::array inner{grid.row_stride, grid.column_stride};
  const DType dtype = real_type(stack.dtype);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Array given{stack.data + offset + part * item_size(dtype), dtype, 2, shape.data(), outer.data()};
    const Array staged{reinterpret_cast<std::byte*>(grid.data + part * grid.gap), DType::Float64, 2, shape.data(),
                       inner.data()};
    run_elementwise(Kernel::Copy, {inwards ? &given : &staged, 1}, inwards ? staged : given);
  }
}

// Each row holds that of the matrix, padded to whole panels, and then those of the right sides and the probes.
class Staging {
 public:
  explicit Staging(const Systems& systems)
      : systems_(systems),
        size_(systems.size()),
        is_in_place_(systems.kernel == Kernel::SolveLower && real_type(systems.matrices.dtype) == DType::Float64),
        probes_(systems.kernel == Kernel::SolveLower ? 0 : probe_count),
        left_(is_in_place_ ? 0 : round_up(size_, panel_size)),
        width_(left_ + round_up(systems.side_count() + probes_, column_unit)),
        gap_(is_complex(systems.matrices.dtype) ? round_up(width_, panel_size) : 0),
        // An odd number of cache lines, so that a column spreads over the whole cache.
        stride_((divide_up(gap_ + width_, panel_size) | 1) * panel_size),
        room_(static_cast<std::size_t>(size_ * stride_ + panel_size)) {
    const auto misfit = reinterpret_cast<std::uintptr_t>(room_.data()) % cache_line / sizeof(double);
    all_ = {room_.data() + (panel_size - misfit), size_, width_, stride_, 1, gap_};
  }

  Verdict run(std::int64_t index) const {
    const Steps offsets = systems_.stack.offsets(index);
    const Grid solution = sides().part(0, size_, 0, systems_.side_count());
    if (!is_in_place_) clear(size_, left_);
    clear(left_ + solution.columns, width_);
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t i = 0; i < probes_; ++i) *sides().at(row, solution.columns + i) = probe(row, i);
    }
    if (systems_.kernel == Kernel::Cholesky) return find_cholesky(offsets);
    if (!is_in_place_) copy_planes(systems_.matrices, offsets[0], square(), true);
    if (systems_.solves()) copy_planes(systems_.sides, offsets[1], solution, true);
    const Verdict verdict = systems_.kernel == Kernel::SolveLower ? solve_lower(offsets[0]) : solve_square(index);
    if (systems_.solves()) copy_planes(systems_.output, offsets[2], solution, false);
    return verdict;
  }

 private:
  Grid square() const { return all_.part(0, size_, 0, size_); }
  Grid padded() const { return all_.part(0, size_, 0, left_); }
  Grid sides() const { return all_.part(0, size_, left_, width_ - left_); }

  void clear(std::int64_t begin, std::int64_t end) const {
    for (std::int64_t column = begin; column < end; ++column) {
      for (std::int64_t row = 0; row < size_; ++row) *all_.at(row, column) = all_.at(row, column)[gap_] = 0;
    }
  }

  static bool has_zero_pivot(const Grid& triangle) {
    for (std::int64_t i = 0; i < triangle.rows; ++i) {
      if (element(triangle, i, i) == 0.0) return true;
    }
    return false;
  }

  // The sum over the probes' responses of `measure`.
  template <class Measure>
  double responses(const Measure& measure) const {
    double total = 0;
    for (std::int64_t row = 0; row < size_; ++row) {
      for (std::int64_t i = 0; i < probes_; ++i) total += measure(element(sides(), row, systems_.side_count() + i));
    }
    return total;
  }

  Verdict solve_lower(std::int64_t offset) const {
    const Array& given = systems_.matrices;
    const std::int64_t parts = gap_ != 0 ? 2 : 1;
    const Grid lower =
        !is_in_place_
            ? square()
            : Grid{as<double>(given.data + offset),       size_,    size_, given.strides[given.rank - 2] * parts,
                   given.strides[given.rank - 1] * parts, parts - 1};
    if (has_zero_pivot(lower)) return Verdict::Refused;
    substitute(lower, sides());
    return Verdict::Clear;
  }

  Verdict solve_square(std::int64_t index) const {
    const double mean_row = panels(all_).total_size(padded()) / static_cast<double>(size_);
    const std::int64_t swaps = eliminate(all_, 0, left_);
    bool is_in_range = true;
    if (!systems_.solves()) {
      SmallArray<Complex, 64> pivots(static_cast<std::size_t>(size_));
      for (std::int64_t i = 0; i < size_; ++i) pivots[i] = element(all_, i, i);
      is_in_range = systems_.write_determinant(index, pivots, swaps % 2 == 0 ? 1 : -1);
    }
    if (has_zero_pivot(square())) return Verdict::Refused;
    substitute(square(), sides(), true);
    substitute(square().reversed(), sides().upside_down());
    const double condition = mean_row * responses([](Complex x) { return std::abs(x.real()) + std::abs(x.imag()); });
    const bool is_finite = std::isfinite(panels(all_).total_size(sides()));
    return is_in_range && is_finite && condition < worst_clear_condition ? Verdict::Clear : Verdict::Doubtful;
  }

  // The transpose of the lower factor is the upper factor of the transpose.
  Verdict find_cholesky(const Steps& offsets) const {
    const Grid transposed = square().adjoint();
    copy_planes(systems_.matrices, offsets[0], transposed, true);
    double mean_diagonal = 0;
    for (std::int64_t i = 0; i < size_; ++i) mean_diagonal += *all_.at(i, i) / static_cast<double>(size_);
    if (!find_root(padded())) return Verdict::Refused;
    for (std::int64_t row = 0; row < size_; ++row) {
      std::fill_n(all_.at(row, 0), row, 0.0);
      if (gap_ != 0) std::fill_n(all_.at(row, 0) + gap_, row, 0.0);
    }
    copy_planes(systems_.output, offsets[2], transposed, false);
    substitute(transposed, sides());
    const double condition = mean_diagonal * responses([](Complex x) { return std::norm(x); });
    return condition < worst_clear_condition ? Verdict::Clear : Verdict::Doubtful;
  }

  const Systems& systems_;
  const std::int64_t size_;
  const bool is_in_place_;  // The matrix is read where it lies.
  const std::int64_t probes_;
  const std::int64_t left_;
  const std::int64_t width_;
  const std::int64_t gap_;
  const std::int64_t stride_;
  SmallArray<double, 512> room_;
  Grid all_{};
};

}  // namespace

void solve_by_halves(const Systems& systems, std::int64_t first, std::span<Verdict> verdicts) {
  const Staging staging(systems);
  for (Verdict& verdict : verdicts) verdict = staging.run(first++);
}

}  // namespace rp::cpu::linalg
