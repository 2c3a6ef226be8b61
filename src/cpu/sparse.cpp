// The kernels on sparse matrices that are lists of entries.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <complex>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/small_array.h"
#include "core/thread_pool.h"
#include "cpu/families.h"
#include "cpu/linalg/sparse_factors.h"
#include "cpu/loops/complex_ops.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/walk.h"
#include "cpu/stencils.h"

namespace rp::cpu {
namespace {

// The last axis of an array, with no gaps: itself, or a copy.
template <class T>
class Adjacent {
 public:
  Adjacent(const Array& array, std::int64_t offset)
      : items_(as<T>(array.data + offset), static_cast<std::size_t>(array.shape[array.rank - 1])) {
    const std::int64_t stride = array.strides[array.rank - 1];
    if (stride == 1) return;
    for (std::int64_t i = 0; i < std::ssize(items_); ++i) copy_.push_back(items_.data()[i * stride]);
    items_ = copy_;
  }

  std::span<const T> items() const { return items_; }

 private:
  std::span<const T> items_;
  std::vector<T> copy_;
};

// The last two axes of an array.
template <class T>
struct Grid {
  Grid(const Array& array, std::int64_t offset)
      : data(as<T>(array.data + offset)),
        rows(array.shape[array.rank - 2]),
        columns(array.shape[array.rank - 1]),
        row_stride(array.strides[array.rank - 2]),
        column_stride(array.strides[array.rank - 1]) {}

  T& operator()(std::int64_t row, std::int64_t column) const { return data[row * row_stride + column * column_stride]; }

  template <class Visit>
  void each(const Visit& visit) const {
    const Grid own = *this;  // A copy, which no store can change.
    for (std::int64_t column = 0; column < own.columns; ++column) {
#pragma GCC unroll 4
      for (std::int64_t row = 0; row < own.rows; ++row) visit(own(row, column));
    }
  }

  T* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

using Places = std::span<const std::int32_t>;

[[noreturn, gnu::noinline]] void refuse_place(std::int64_t place, std::int64_t extent) {
  fail<IndexError>("a sparse matrix has the index ", place, " on an axis of size ", extent);
}

std::int64_t checked_place(std::int64_t place, std::int64_t extent) {
  if (static_cast<std::uint64_t>(place) >= static_cast<std::uint64_t>(extent)) refuse_place(place, extent);
  return place;
}

template <class T>
bool is_minus_zero(T x) {
  return x == T(0) && std::signbit(std::real(x)) && (std::is_arithmetic_v<T> || std::signbit(std::imag(x)));
}

constexpr std::int64_t entries_per_nanosecond = 2;

template <class T>
void fill_grid(const Grid<T> y, T value) {
  constexpr std::int64_t group_size = 8;  // A loop of fixed length becomes vector instructions.
  if (y.columns > 1 || y.row_stride != 1) return y.each([value](T& sum) { sum = value; });
  std::int64_t row = 0;
  for (; row + group_size <= y.rows; row += group_size) std::fill_n(y.data + row, group_size, value);
  std::fill(y.data + row, y.data + y.rows, value);
}

template <class T>
bool has_zero(const Grid<T>& x) {
  if constexpr (std::is_same_v<T, double>) {
    if (x.columns == 1 && x.row_stride == 1) return has_zero_among({x.data, static_cast<std::size_t>(x.rows)});
  }
  bool found = false;
  x.each([&](T factor) { found |= factor == T(0); });
  return found;
}

// Some of the entries, with the rows that they may lie in.
template <class T>
struct Band {
  Places rows, columns;
  std::span<const T> values;
  std::int64_t first_row, end_row;
};

// The operands are copies, which no store can change. It returns how many entries it took: it stops at one that is
// outside the band or the matrix.
template <class T, class Term>
[[gnu::noinline]] std::size_t add_entries(const Band<T> band, std::size_t first, std::size_t end,
                                          const std::span<const T> factors, T* const sums, Term term) {
  const auto height = static_cast<std::uint64_t>(band.end_row - band.first_row);
#pragma GCC unroll 4
  for (std::size_t i = first; i < end; ++i) {
    const std::int64_t row = band.rows[i];
    const auto column = static_cast<std::uint64_t>(band.columns[i]);
    if (static_cast<std::uint64_t>(row - band.first_row) >= height || column >= factors.size()) return i - first;
    sums[row] = scalar::add(sums[row], term(band.values[i], factors[column]));
  }
  return end - first;
}

// Takes none unless they are all inside.
template <class Term>
std::size_t add_stencil(const Band<double>& band, std::size_t first, std::span<const double> factors, double* sums,
                        Term term) {
  const std::int32_t* rows = &band.rows[first];
  const std::int32_t* columns = &band.columns[first];
  const Stencil stencil = stencil_at(rows, columns, band.values.size() - first);
  const auto length = static_cast<std::int64_t>(stencil.repeats);
  for (std::size_t k = 0; k < stencil.period; ++k) {
    if (rows[k] < band.first_row || rows[k] + length > band.end_row || columns[k] < 0 ||
        columns[k] + length > std::ssize(factors)) {
      return 0;
    }
  }
  const auto order = diagonals_of(stencil, rows);
  for (const std::size_t k : std::span(order).first(stencil.period))
    add_diagonal(stencil, &band.values[first + k], &factors[columns[k]], sums + rows[k], term);
  return stencil.size();
}

// Returns how many entries it took. It looks for stencils ever more rarely while it finds none.
template <class T, class Term>
std::size_t add_band(const Band<T>& band, std::span<const T> factors, T* sums, Term term) {
  constexpr bool has_stencils = std::is_same_v<T, double>;
  constexpr std::size_t first_stretch = 4;
  constexpr std::size_t longest_stretch = 1024;
  const std::size_t count = band.values.size();
  std::size_t done = 0;
  for (std::size_t stretch = has_stencils ? first_stretch : count; done < count;) {
    const std::size_t end = std::min(done + stretch, count);
    done += add_entries(band, done, end, factors, sums, term);
    if (done < end || done == count) break;
    if constexpr (has_stencils) {
      const std::size_t taken = add_stencil(band, done, factors, sums, term);
      done += taken;
      stretch = taken > 0 ? first_stretch : std::min(2 * stretch, longest_stretch);
    }
  }
  return done;
}

// Each thread takes some rows. Returns false, having spoilt the sums, if the entries turn out not to be in their order.
template <class T, class Term>
bool add_by_threads(const Band<T>& all, std::span<const T> factors, T* sums, Term term) {
  constexpr std::size_t bands = 8;
  const std::size_t count = all.values.size();
  std::array<std::size_t, bands + 1> starts{};
  std::array<std::int64_t, bands + 1> rows{};
  for (std::size_t k = 1; k <= bands; ++k) {
    std::size_t& start = starts[k] = std::max(count * k / bands, starts[k - 1]);
    while (start < count && all.rows[start] == all.rows[start - 1]) ++start;
    rows[k] = start < count ? all.rows[start] : all.end_row;
    if (rows[k] < rows[k - 1] || rows[k] > all.end_row || (start < count && all.rows[start - 1] > rows[k]))
      return false;
  }
  std::atomic<bool> fits = true;
  parallel_for(bands, static_cast<std::int64_t>(count) / entries_per_nanosecond, [&](std::int64_t k) {
    const std::size_t size = starts[k + 1] - starts[k];
    const Band<T> band{all.rows.subspan(starts[k], size), all.columns.subspan(starts[k], size),
                       all.values.subspan(starts[k], size), rows[k], rows[k + 1]};
    if (!fits || add_band(band, factors, sums, term) < size) fits = false;
  });
  return fits;
}

// The terms of a row are added in the order of the entries.
template <class T, class Term>
void add_terms(Places rows, Places columns, std::span<const T> values, const Grid<T> x, const Grid<T> y, T zero,
               Term term) {
  std::size_t done = 0;
  if (y.columns == 1 && x.row_stride == 1 && y.row_stride == 1) {
    const Band<T> all{rows, columns, values, 0, y.rows};
    const std::span<const T> factors(x.data, static_cast<std::size_t>(x.rows));
    if (is_worth_sharing(std::ssize(values) / entries_per_nanosecond)) {
      fill_grid(y, zero);
      if (add_by_threads(all, factors, y.data, term)) return;
    }
    fill_grid(y, zero);
    done = add_band(all, factors, y.data, term);
  } else {
    fill_grid(y, zero);
  }
  for (std::size_t i = done; i < values.size(); ++i) {
    const std::int64_t to = checked_place(rows[i], y.rows);
    const std::int64_t from = checked_place(columns[i], x.rows);
    const T value = values[i];
    for (std::int64_t j = 0; j < y.columns; ++j) y(to, j) = scalar::add(y(to, j), term(value, x(from, j)));
  }
}

// Each takes numbers, or vectors of doubles.
template <class T>
T plain_term(T a, T b) {
  if constexpr (requires { a[0]; }) {
    return a * b;
  } else {
    return scalar::multiply(a, b);
  }
}
template <class T>
T gated_term(T a, T b) {
  if constexpr (requires { a[0]; }) {
    using Bits = decltype(b == 0);
    const auto signed_one = std::bit_cast<T>(std::bit_cast<Bits>(b) | std::bit_cast<Bits>(T{1, 1}));  // For a zero.
    const Bits is_strong = (b == 0) & (signed_one == -1);
    return std::bit_cast<T>((std::bit_cast<Bits>(a * b + 0.0) & ~is_strong) | (std::bit_cast<Bits>(b) & is_strong));
  } else {
    return is_minus_zero(b) ? b : scalar::multiply(a, b) + T(0);
  }
}

template <class T>
void multiply_sparse(Kernel kernel, Places rows, Places columns, std::span<const T> values, const Grid<T>& x,
                     const Grid<T>& y) {
  if constexpr (!std::is_integral_v<T>) {
    if (kernel == Kernel::StrongSparseProduct) {
      const T zero = -T(0);
      if (has_zero(x))
        return add_terms(rows, columns, values, x, y, zero, [](auto a, auto b) { return gated_term(a, b); });
      return add_terms(rows, columns, values, x, y, zero,
                       [](auto a, auto b) { return plain_term(a, b) + decltype(a){}; });
    }
  }
  add_terms(rows, columns, values, x, y, T(0), [](auto a, auto b) { return plain_term(a, b); });
}

void divide_sparse(const linalg::Entries& matrix, const Grid<double>& sides, const Grid<double>& solution) {
  for (const Places places : {matrix.rows, matrix.columns}) {
    for (const std::int32_t place : places) checked_place(place, matrix.size);
  }
  SmallArray<double, 64> room(static_cast<std::size_t>(sides.rows * sides.columns));
  for (std::int64_t j = 0; j < sides.columns; ++j) {
    for (std::int64_t i = 0; i < sides.rows; ++i) room[i + j * sides.rows] = sides(i, j);
  }
  linalg::solve_sparse(matrix, {room.data(), room.size()});
  for (std::int64_t j = 0; j < sides.columns; ++j) {
    for (std::int64_t i = 0; i < sides.rows; ++i) solution(i, j) = room[i + j * sides.rows];
  }
}

}  // namespace

void run_sparse(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  if (element_count(output) == 0) return;
  const Adjacent<std::int32_t> rows(inputs[0], 0);
  const Adjacent<std::int32_t> columns(inputs[1], 0);
  const Array& values = inputs[2];
  const Array& dense = inputs[3];
  Walk stack;
  for (int axis = output.rank - 3; axis >= 0; --axis) {
    stack.add({output.shape[axis], {byte_step(values, axis), byte_step(dense, axis), byte_step(output, axis)}});
  }
  for (std::int64_t index = 0, count = stack.count(); index < count; ++index) {
    const Steps at = stack.offsets(index);
    if (kernel == Kernel::SparseSolve) {
      divide_sparse(
          {output.shape[output.rank - 2], rows.items(), columns.items(), Adjacent<double>(values, at[0]).items()},
          {dense, at[1]}, {output, at[2]});
      continue;
    }
    with_type(output.dtype, [&]<class T>() {
      multiply_sparse<T>(kernel, rows.items(), columns.items(), Adjacent<T>(values, at[0]).items(), {dense, at[1]},
                         {output, at[2]});
    });
  }
}

}  // namespace rp::cpu
