// One matrix product, and the vector routines that compute it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/loops/array.h"

namespace rp::cpu {

inline constexpr std::int64_t max_plain_multiplications = 64;  // A larger product goes to a vector routine.
inline constexpr std::int64_t max_shallow_depth = 4;

// True if each element of such a float product is the sum of its terms in order, with every term rounded.
constexpr bool adds_in_order(std::int64_t outputs, std::int64_t depth) {
  return outputs * depth <= max_plain_multiplications / (depth <= max_shallow_depth ? 1 : 2);
}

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

// Computes a whole product.
using Multiply = void (*)(const Product& product);

// A general product is cut into blocks of b, each of which is packed once and then meets all the rows of a.
inline constexpr std::int64_t max_block_depth = 384;         // A strip of a stays in the first cache.
inline constexpr std::int64_t max_block_bytes = 256 * 1024;  // A block stays in the second.
inline constexpr std::int64_t band_rows = 24;                // Threads share the rows by these.

// What a product does to what c holds.
enum class Update : std::uint8_t { Replace, Add, Subtract };

struct BlockUse {
  Update update;
  std::int64_t all_rows;  // That will meet this block.
  std::uint64_t name;     // Unless it is zero, a thread that has just packed the block of this name does not again.
};

// The float routines. `block` takes any layout; the others need m == 1 and adjacent elements in a and c.
struct VectorProducts {
  void (*block)(const Product& product, const BlockUse& use);
  Multiply row_by_rows;     // The rows of b have adjacent elements.
  Multiply add_rows;        // The same, but it adds to what c holds.
  Multiply row_by_columns;  // The columns of b have adjacent elements.
};
VectorProducts vector_products(DType dtype);

void run_matmul(const Array& a, const Array& b, const Array& output);

// For doubles, where k is not zero. Each element gets the same bits in any layout, and among any others.
void update(const Product& product, Update how);
// The same, but it may leave out what lies below the diagonal of c.
void update_upper(const Product& product, Update how);

}  // namespace rp::cpu
