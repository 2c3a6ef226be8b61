// One matrix product, and the vector routines that compute it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernel.h"

namespace rp::cpu {

inline constexpr std::int64_t max_plain_multiplications = 64;  // A larger product goes to a vector routine.

struct Matrix {
  std::byte* data;
  std::int64_t row_stride;  // Elements.
  std::int64_t column_stride;

  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// c (m, n) = a (m, k) by b (k, n). Only k may be zero.
struct Product {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;

  Product transposed() const { return {n, m, k, b.transposed(), a.transposed(), c.transposed()}; }
};

// True if each element of such a float product gets the same bits in any layout, and among any number of other rows.
constexpr bool rounds_alike_in_any_layout(std::int64_t m, std::int64_t n, std::int64_t k) {
  return m > 1 && n > 1 && m * n * k > max_plain_multiplications;
}

// Computes a whole product on the calling thread.
using Multiply = void (*)(const Product& product);

// The float routines. `general` takes any product; the others need m == 1 and adjacent elements in a and c.
struct VectorProducts {
  Multiply general;
  Multiply row_by_rows;     // The rows of b have adjacent elements.
  Multiply row_by_columns;  // The columns of b have adjacent elements.
};
VectorProducts vector_products(DType dtype);

}  // namespace rp::cpu
