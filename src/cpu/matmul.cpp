// Chooses the routine for a batch of matrix products and shares the work among threads.
#include "cpu/matmul.h"

#include <algorithm>

#include "core/thread_pool.h"
#include "cpu/element_types.h"
#include "cpu/families.h"
#include "cpu/scalar_ops.h"
#include "cpu/walk.h"
#include "reprise/threads.h"

namespace rp::cpu {
namespace {

template <class T>
void multiply_plainly(const Product& product) {
  const auto at = [](const Matrix& matrix, std::int64_t row, std::int64_t column) -> T& {
    return as<T>(matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
  };
  for (std::int64_t row = 0; row < product.m; ++row) {
    for (std::int64_t column = 0; column < product.n; ++column) {
      T total = 0;
      for (std::int64_t inner = 0; inner < product.k; ++inner) {
        total = scalar::add(total, scalar::multiply(at(product.a, row, inner), at(product.b, inner, column)));
      }
      at(product.c, row, column) = product.accumulate ? scalar::add(at(product.c, row, column), total) : total;
    }
  }
}

Multiply choose_routine(const Product& product, DType dtype) {
  Multiply plain = nullptr;
  AllTypes::each([&]<class T>() { plain = dtype == dtype_of<T> ? multiply_plainly<T> : plain; });
  if (!is_float(dtype) || product.k == 0 || product.m * product.n * product.k <= 32) return plain;
  static const std::array<VectorProducts, 2> both{vector_products(DType::Float32), vector_products(DType::Float64)};
  const VectorProducts& routines = both[dtype == DType::Float32 ? 0 : 1];
  if (product.m == 1 && (product.n == 1 || product.c.column_stride == 1)) {
    if (product.b.row_stride == 1 && product.a.column_stride == 1 && product.k >= 8) return routines.row_by_columns;
    if (product.b.column_stride == 1 && product.n >= 8) return routines.row_by_rows;
    if (product.n < 4) return plain;
  }
  return routines.general;
}

Matrix last_two_axes(const Array& array) {
  return {array.data, array.strides[array.rank - 2], array.strides[array.rank - 1]};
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
  Walk batches;
  for (int axis = rank - 3; axis >= 0; --axis) {
    const bool more_rows = batches.rank() == 0 && b.strides[axis] == 0 &&
                           a.strides[axis] == product.m * product.a.row_stride &&
                           output.strides[axis] == product.m * product.c.row_stride;
    if (more_rows) {
      product.m *= output.shape[axis];
    } else {
      batches.add({output.shape[axis], {byte_step(a, axis), byte_step(b, axis), byte_step(output, axis)}});
    }
  }
  const bool transposed = product.m > 1 && (product.n == 1 || product.c.row_stride == 1);
  if (transposed) product = product.transposed();
  const Multiply multiply = choose_routine(product, output.dtype);
  const std::int64_t item = item_size(output.dtype);
  const std::int64_t count = batches.count();
  const std::int64_t nanoseconds = count * std::max<std::int64_t>(product.m, 4) * product.n * product.k * item / 160;
  std::int64_t parts = 1;
  if (nanoseconds >= min_shared_nanoseconds) {
    parts = std::min(divide_up(num_threads(), count), divide_up(std::max(product.m, product.n), 32));
  }
  parallel_for(count * parts, nanoseconds, [&](std::int64_t task) {
    Product piece = parts == 1 ? product : slice(product, task % parts, parts, item);
    const Steps offsets = batches.offsets(task / parts);
    piece.a.data += offsets[transposed ? 1 : 0];
    piece.b.data += offsets[transposed ? 0 : 1];
    piece.c.data += offsets[2];
    multiply(piece);
  });
}

}  // namespace rp::cpu
