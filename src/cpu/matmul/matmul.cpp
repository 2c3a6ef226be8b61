// Chooses the routine for a batch of matrix products and shares the work among threads.
#include "cpu/matmul/matmul.h"

#include <algorithm>
#include <atomic>

#include "core/thread_pool.h"
#include "cpu/loops/block_copy.h"
#include "cpu/loops/complex_ops.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/walk.h"
#include "cpu/matmul/bands.h"
#include "cpu/matmul/integer_products.h"
#include "cpu/matmul/lent_products.h"
#include "reprise/threads.h"

namespace rp::cpu {
namespace {

constexpr std::int64_t max_unhalved_rows = 64;
constexpr std::int64_t min_halved_depth = 32;  // A shallower product takes no longer than a copy.

std::atomic<std::uint64_t> next_block_name{1};

// `depth` is k, or zero for any k.
template <class T, int depth = 0>
void multiply_plainly(const Product& given) {
  const Product product = given;  // A copy, which no store to c can change.
  const auto at = [](const Matrix& matrix, std::int64_t row, std::int64_t column) -> T& {
    return as<T>(matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
  };
  for (std::int64_t row = 0; row < product.m; ++row) {
    for (std::int64_t column = 0; column < product.n; ++column) {
      T total = 0;
#pragma GCC unroll 4
      for (std::int64_t inner = 0; inner < (depth > 0 ? depth : product.k); ++inner) {
        total = scalar::add(total, scalar::multiply(at(product.a, row, inner), at(product.b, inner, column)));
      }
      at(product.c, row, column) = total;
    }
  }
}

// A thin product waits for memory.
std::int64_t estimate_nanoseconds(const Product& product, std::int64_t item) {
  const auto [shorter, longer] = std::minmax(product.m, product.n);
  return 10 + std::max<std::int64_t>(shorter, 4) * longer * product.k * item / 160;
}

template <class T>
Matrix corner(const Matrix& matrix, std::int64_t row, std::int64_t column) {
  return {matrix.data + (row * matrix.row_stride + column * matrix.column_stride) * size_of<T>, matrix.row_stride,
          matrix.column_stride};
}

// What gives one rectangle of c.
template <class T>
Product piece(const Product& product, std::int64_t row, std::int64_t rows, std::int64_t column, std::int64_t columns) {
  return {rows,
          columns,
          product.k,
          corner<T>(product.a, row, 0),
          corner<T>(product.b, 0, column),
          corner<T>(product.c, row, column)};
}

// The size of equal pieces that are no larger than `most`.
std::int64_t even_piece(std::int64_t extent, std::int64_t most) { return divide_up(extent, divide_up(extent, most)); }

template <class T>
const VectorProducts& routines() {
  static const VectorProducts chosen = vector_products(dtype_of<T>);
  return chosen;
}

// Tasks are small, so that a slow thread holds up no other. Each starts on its own blocks of b, if there are enough.
template <class T>
void multiply_by_blocks(const Product& product, Update how, bool shared) {
  constexpr std::int64_t item = size_of<T>;
  constexpr std::int64_t unit = 64 / item;  // Whole panels, on every target.
  const std::int64_t units = divide_up(product.n, unit);
  if (!shared && product.k <= max_block_depth && units * unit * item * product.k <= max_block_bytes) {
    return routines<T>().block(product, {how, product.m, 0});
  }
  const std::int64_t depth = even_piece(product.k, max_block_depth);
  const std::int64_t height = shared ? band_rows : product.m;
  const std::int64_t bands = std::max<std::int64_t>((product.m + height / 2) / height, 1);
  std::int64_t blocks = divide_up(units, max_block_bytes / (depth * unit * item));
  if (shared) {
    const std::int64_t wanted = product.n > product.m ? std::max<std::int64_t>(4 * num_threads() / bands, 2) : 1;
    blocks = std::max(blocks, std::min(wanted, units / 2));
  }
  for (std::int64_t inner = 0; inner < product.k; inner += depth) {
    const Product pass{product.m,
                       product.n,
                       std::min(depth, product.k - inner),
                       corner<T>(product.a, 0, inner),
                       corner<T>(product.b, inner, 0),
                       product.c};
    if (inner > 0 && how == Update::Replace) how = Update::Add;
    const std::uint64_t first_name = shared ? next_block_name.fetch_add(blocks, std::memory_order_relaxed) : 0;
    parallel_for(blocks * bands, shared ? min_shared_nanoseconds : 0, [&](std::int64_t task) {
      const std::int64_t block = task / bands;
      const std::int64_t row = task % bands * height;
      const std::int64_t column = units * block / blocks * unit;
      const std::int64_t end = std::min(units * (block + 1) / blocks * unit, product.n);
      const Product part =
          piece<T>(pass, row, (task + 1) % bands == 0 ? product.m - row : height, column, end - column);
      routines<T>().block(part, {how, product.m, shared ? first_name + block : 0});
    });
  }
}

template <class T>
void update_in_general(const Product& product, Update how) {
  const std::int64_t nanoseconds = estimate_nanoseconds(product, size_of<T>);
  const bool shared = is_worth_sharing(nanoseconds) && num_threads() > 1;
  const std::int64_t passes = divide_up(product.k, max_block_depth);
  if (!shared || passes == 1 || nanoseconds / passes >= 4 * min_shared_nanoseconds) {
    return multiply_by_blocks<T>(product, how, shared);
  }
  // Threads would spend too long meeting after each short pass along k, so each takes one piece all the way.
  const bool by_rows = 2 * product.m >= product.n;
  const std::int64_t extent = by_rows ? product.m : product.n;
  const std::int64_t unit = by_rows ? 4 : 16;
  const std::int64_t units = divide_up(extent, unit);
  const std::int64_t parts = std::min<std::int64_t>(units, num_threads());
  parallel_for(parts, nanoseconds, [&](std::int64_t part) {
    const std::int64_t first = units * part / parts * unit;
    const std::int64_t count = std::min(units * (part + 1) / parts * unit, extent) - first;
    multiply_by_blocks<T>(
        by_rows ? piece<T>(product, first, count, 0, product.n) : piece<T>(product, 0, product.m, first, count), how,
        false);
  });
}

// Halves c along its diagonal, and leaves out the blocks below that. `after` is called with each block above it.
template <class T, class After>
void update_above(const Product& product, Update how, const After& after) {
  if (product.m <= max_unhalved_rows) return update_in_general<T>(product, how);
  const std::int64_t top = divide_up(product.m, 2 * band_rows) * band_rows;
  update_above<T>(piece<T>(product, 0, top, 0, top), how, after);
  const Product beside = piece<T>(product, 0, top, top, product.n - top);
  update_in_general<T>(beside, how);
  after(beside, corner<T>(product.c, top, 0));
  update_above<T>(piece<T>(product, top, product.m - top, top, product.n - top), how, after);
}

// The product of a matrix with its own transpose is symmetric to the bit, so half of it is copied.
template <class T>
void multiply_in_general(const Product& product) {
  const Matrix& a = product.a;
  const Matrix& b = product.b;
  const bool is_symmetric =
      product.m == product.n && a.data == b.data && a.row_stride == b.column_stride && a.column_stride == b.row_stride;
  if (!is_symmetric || product.k < min_halved_depth) return update_in_general<T>(product, Update::Replace);
  update_above<T>(product, Update::Replace, [](const Product& beside, const Matrix& below) {
    const std::int64_t down = below.row_stride * size_of<T>;
    const std::int64_t across = below.column_stride * size_of<T>;
    copy_block(dtype_of<T>, below.data, beside.c.data, {beside.n, {down, across}}, {beside.m, {across, down}});
  });
}

// Shares the columns of a product that has one row.
template <class T, Multiply VectorProducts::*routine>
void multiply_row(const Product& product) {
  constexpr std::int64_t unit = 32;
  const std::int64_t nanoseconds = estimate_nanoseconds(product, size_of<T>);
  const std::int64_t units = product.n / unit;
  if (units < 2 || !is_worth_sharing(nanoseconds)) return (routines<T>().*routine)(product);
  const std::int64_t parts = std::min<std::int64_t>(units, num_threads() * (product.b.row_stride == 1 ? 8 : 1));
  parallel_for(parts, nanoseconds, [&](std::int64_t part) {
    const std::int64_t column = units * part / parts * unit;
    const std::int64_t end = part + 1 == parts ? product.n : units * (part + 1) / parts * unit;
    (routines<T>().*routine)(piece<T>(product, 0, 1, column, end - column));
  });
}

template <class T>
void multiply_rows_plainly(const Product& product) {
  const std::int64_t nanoseconds = product.m * product.n * product.k;
  const auto multiply = [](const Product& part) {
    if (is_inexact(dtype_of<T>) || !try_integer_product(part, dtype_of<T>)) multiply_plainly<T>(part);
  };
  if (!is_worth_sharing(nanoseconds)) return multiply(product);
  parallel_for(product.m, nanoseconds, [&](std::int64_t row) { multiply(piece<T>(product, row, 1, 0, product.n)); });
}

template <class T>
Multiply choose_float_routine(const Product& product) {
  constexpr std::array<Multiply, max_shallow_depth + 1> unrolled{multiply_plainly<T>, multiply_plainly<T, 1>,
                                                                 multiply_plainly<T, 2>, multiply_plainly<T, 3>,
                                                                 multiply_plainly<T, 4>};
  const bool shallow = product.k <= max_shallow_depth;
  const Multiply plain = unrolled[shallow ? product.k : 0];
  if (adds_in_order(product.m * product.n, product.k)) return plain;
  if (product.m == 1 && (product.n == 1 || product.c.column_stride == 1)) {
    // The windows of a filter have adjacent elements both ways, and vectors go best along the longer.
    const bool by_rows = product.b.column_stride == 1 && product.n >= 8;
    if (product.b.row_stride == 1 && product.a.column_stride == 1 && product.k >= 8 &&
        !(by_rows && product.n > product.k)) {
      return multiply_row<T, &VectorProducts::row_by_columns>;
    }
    if (by_rows && bands_for(product.k, product.n, product.b.row_stride, dtype_of<T>)) {
      return [](const Product& large) { multiply_by_bands(large, dtype_of<T>); };
    }
    if (by_rows) return multiply_row<T, &VectorProducts::row_by_rows>;
    if (product.n < 4 || product.k < 8) return plain;
  }
  return multiply_in_general<T>;
}

Multiply choose_routine(const Product& product, DType dtype) {
  if (dtype == DType::Float32) return choose_float_routine<float>(product);
  if (dtype == DType::Float64) return choose_float_routine<double>(product);
  const Multiply lent = dtype == DType::Complex64 ? lent_products.complex64 : lent_products.complex128;
  const bool is_worth_a_call = product.k > 1 && product.m * product.n * product.k > 2 * max_plain_multiplications;
  const bool runs_forwards = product.c.row_stride >= 0 && product.c.column_stride >= 0;
  if (is_complex(dtype) && lent != nullptr && !works_alone && is_worth_a_call && runs_forwards) return lent;
  Multiply plain = nullptr;
  with_type(dtype, [&]<class T>() { plain = multiply_rows_plainly<T>; });
  return plain;
}

// The stride of an axis of extent 1 means nothing, so it must not sway the choice of routine.
Matrix last_two_axes(const Array& array) {
  const auto stride = [&](int axis) { return array.shape[axis] == 1 ? 0 : array.strides[axis]; };
  return {array.data, stride(array.rank - 2), stride(array.rank - 1)};
}

bool is_better_transposed(const Product& product) {
  return product.m > 1 && (product.n == 1 || product.c.row_stride == 1);
}

}  // namespace

void update(const Product& product, Update how) { update_in_general<double>(product, how); }

void update_upper(const Product& product, Update how) {
  update_above<double>(product, how, [](const Product& /*beside*/, const Matrix& /*below*/) {});
}

void run_matmul(const Array& a, const Array& b, const Array& output) {
  if (element_count(output) == 0) return;
  const int rank = output.rank;
  Product product{output.shape[rank - 2], output.shape[rank - 1], a.shape[rank - 1],
                  last_two_axes(a),       last_two_axes(b),       last_two_axes(output)};
  if (rank == 2) {
    if (is_better_transposed(product)) product = product.transposed();
    return choose_routine(product, output.dtype)(product);
  }
  Walk batches;
  for (int axis = rank - 3; axis >= 0; --axis) {
    if (output.shape[axis] == 1) continue;
    if (product.m == 1) {
      product.a.row_stride = a.strides[axis];
      product.c.row_stride = output.strides[axis];
    }
    const bool more_rows = batches.rank() == 0 && b.strides[axis] == 0 &&
                           a.strides[axis] == product.m * product.a.row_stride &&
                           output.strides[axis] == product.m * product.c.row_stride;
    if (more_rows) {
      product.m *= output.shape[axis];
    } else {
      batches.add({output.shape[axis], {byte_step(a, axis), byte_step(b, axis), byte_step(output, axis)}});
    }
  }
  const bool transposed = is_better_transposed(product);
  if (transposed) product = product.transposed();
  const Multiply multiply = choose_routine(product, output.dtype);
  const std::int64_t count = batches.count();
  const std::int64_t each = estimate_nanoseconds(product, item_size(output.dtype));
  // A few large products are each shared, one after another.
  const bool one_by_one = is_worth_sharing(each) && count < 4 * num_threads();
  const std::int64_t per_task = count / 64 + 1;
  parallel_for(divide_up(count, per_task), one_by_one ? 0 : count * each, [&](std::int64_t task) {
    for (std::int64_t batch = task * per_task; batch < std::min(count, (task + 1) * per_task); ++batch) {
      const Steps offsets = batches.offsets(batch);
      Product one = product;
      one.a.data += offsets[transposed ? 1 : 0];
      one.b.data += offsets[transposed ? 0 : 1];
      one.c.data += offsets[2];
      multiply(one);
    }
  });
}

}  // namespace rp::cpu
