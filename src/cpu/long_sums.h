// How long runs of floats are added up, for code that must give the kernel's bits without calling it.
#pragma once

#include <cstdint>

#include "cpu/loops/loops.h"
#include "cpu/reduction_order.h"

namespace rp::cpu {

// Each leaf of so many adjacent elements is summed as a row. Their sums, which lie apart, are then summed.
inline constexpr std::int64_t sum_leaf = 512;

// For a sum to one number, of an array with one axis that is longer than 1.
constexpr bool adds_by_leaves(Kernel kernel, DType dtype, std::int64_t length, std::int64_t stride) {
  return is_sum(kernel) && is_float(dtype) && stride == 1 && length > max_row_leaf && length <= max_unshared_row;
}

// A few interleaved rows, such as the coordinates of points, are each summed as if it lay by itself.
inline constexpr std::int64_t max_interleaved = 7;
constexpr bool adds_as_rows(std::int64_t rows, std::int64_t length) {
  return rows <= max_interleaved && length > max_ordered_terms && length <= max_unshared_row;
}

}  // namespace rp::cpu
