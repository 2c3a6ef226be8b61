// How a long vector of floats is added up, for code that must give the kernel's bits without calling it.
#pragma once

#include <cstdint>

#include "cpu/loops/loops.h"

namespace rp::cpu {

// Each leaf of so many adjacent elements is summed as a row. Their sums, which lie apart, are then summed.
inline constexpr std::int64_t sum_leaf = 512;

// For a sum to one number, of an array with one axis that is longer than 1.
constexpr bool adds_by_leaves(Kernel kernel, DType dtype, std::int64_t length, std::int64_t stride) {
  return is_sum(kernel) && is_float(dtype) && stride == 1 && length > max_row_leaf && length <= max_unshared_row;
}

}  // namespace rp::cpu
