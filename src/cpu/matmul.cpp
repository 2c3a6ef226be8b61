// Chooses the routine for a batch of matrix products and shares the work among threads.
#include "cpu/matmul.h"

#include <algorithm>

#include "core/thread_pool.h"
#include "cpu/complex_ops.h"
#include "cpu/element_types.h"
#include "cpu/families.h"
#include "cpu/walk.h"
#include "reprise/threads.h"

namespace rp::cpu {
namespace {

constexpr int max_unrolled_depth = 4;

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

template <class T>
Multiply choose_float_routine(const Product& product) {
  constexpr std::array<Multiply, max_unrolled_depth + 1> unrolled{multiply_plainly<T>, multiply_plainly<T, 1>,
                                                                  multiply_plainly<T, 2>, multiply_plainly<T, 3>,
                                                                  multiply_plainly<T, 4>};
  const bool shallow = product.k <= max_unrolled_depth;
  const Multiply plain = unrolled[shallow ? product.k : 0];
  if (product.k == 0 || product.m * product.n * product.k <= max_plain_multiplications / (shallow ? 1 : 2))
    return plain;
  static const VectorProducts routines = vector_products(dtype_of<T>);
  if (product.m == 1 && (product.n == 1 || product.c.column_stride == 1)) {
    if (product.b.row_stride == 1 && product.a.column_stride == 1 && product.k >= 8) return routines.row_by_columns;
    if (product.b.column_stride == 1 && product.n >= 8) return routines.row_by_rows;
    if (product.n < 4 || shallow) return plain;
  }
  return routines.general;
}

Multiply choose_routine(const Product& product, DType dtype) {
  if (dtype == DType::Float32) return choose_float_routine<float>(product);
  if (dtype == DType::Float64) return choose_float_routine<double>(product);
  Multiply plain = nullptr;
  with_type(dtype, [&]<class T>() { plain = multiply_plainly<T>; });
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

// A thin product waits for memory.
std::int64_t estimate_nanoseconds(const Product& product, std::int64_t item) {
  const auto [shorter, longer] = std::minmax(product.m, product.n);
  return 10 + std::max<std::int64_t>(shorter, 4) * longer * product.k * item / 160;
}

// One of `parts` slices, cut across the longer side of c at multiples of the routines' block sizes.
Product slice(Product product, std::int64_t part, std::int64_t parts, std::int64_t item) {
  const bool by_rows = product.m >= product.n;
  if (!by_rows) product = product.transposed();
  const std::int64_t unit = by_rows ? 2 : 16;
  const std::int64_t units = product.m / unit;
  const std::int64_t first = units * part / parts * unit;
  product.m = (part + 1 == parts ? product.m : units * (part + 1) / parts * unit) - first;
  product.a.data += first * product.a.row_stride * item;
  product.c.data += first * product.c.row_stride * item;
  return by_rows ? product : product.transposed();
}

}  // namespace

void run_matmul(const Array& a, const Array& b, const Array& output) {
  if (element_count(output) == 0) return;
  const int rank = output.rank;
  Product product{output.shape[rank - 2], output.shape[rank - 1], a.shape[rank - 1],
                  last_two_axes(a),       last_two_axes(b),       last_two_axes(output)};
  const std::int64_t item = item_size(output.dtype);
  if (rank == 2 && !is_worth_sharing(estimate_nanoseconds(product, item))) {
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
  const std::int64_t nanoseconds = count * estimate_nanoseconds(product, item);
  std::int64_t parts = 1;
  if (is_worth_sharing(nanoseconds)) {
    parts = std::min(divide_up(num_threads(), count), divide_up(std::max(product.m, product.n), 32));
  }
  const auto run_piece = [&](Product piece, std::int64_t batch) {
    const Steps offsets = batches.offsets(batch);
    piece.a.data += offsets[transposed ? 1 : 0];
    piece.b.data += offsets[transposed ? 0 : 1];
    piece.c.data += offsets[2];
    multiply(piece);
  };
  if (parts > 1) {
    parallel_for(count * parts, nanoseconds,
                 [&](std::int64_t task) { run_piece(slice(product, task % parts, parts, item), task / parts); });
    return;
  }
  const std::int64_t per_task = count / 64 + 1;
  parallel_for(divide_up(count, per_task), nanoseconds, [&](std::int64_t task) {
    for (std::int64_t batch = task * per_task; batch < std::min(count, (task + 1) * per_task); ++batch)
      run_piece(product, batch);
  });
}

}  // namespace rp::cpu
