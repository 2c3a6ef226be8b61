// Which strong products of matrices are computed term by term, for code that must give their bits.
#pragma once

#include <cstdint>

#include "cpu/matmul/matmul.h"

namespace rp::cpu {

// True if each element of such a float product is the sum of its gated terms in order. The tangents of small matrices
// make many rows of one product.
constexpr bool gates_in_order(std::int64_t rows, std::int64_t columns, std::int64_t depth) {
  const bool is_narrow = rows <= max_shallow_depth || columns <= max_shallow_depth;
  return depth > 0 && depth <= max_shallow_depth && rows * columns <= (is_narrow ? 1024 : 64);
}

}  // namespace rp::cpu
