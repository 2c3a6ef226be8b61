// The product of a vector and a sparse matrix that is laid out by diagonals.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rp::cpu {

// Adjacent rows whose entries lie at the same distances from the main diagonal, in the same order.
struct Strip {
  std::int64_t first_row = 0;
  std::int64_t height = 0;
  std::vector<std::int64_t> first_columns;  // By diagonal.
  std::vector<double> values;               // One diagonal after another.
  bool is_even = false;                     // The elements of each diagonal are the same, and so it has only one value.
};

// `is_strong` as for StrongSparseProduct.
void multiply_strips(std::span<const Strip> strips, bool is_strong, const double* x, double* y);

}  // namespace rp::cpu
