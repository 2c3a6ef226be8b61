// The innermost piece of a float product: a few rows of a by successive panels of b, into whole vectors of c.
#pragma once

#include <cstdint>

#include "core/workspace.h"

namespace rp::cpu {

inline constexpr int strip_rows = 6;
inline constexpr std::int64_t min_prefetching_depth = 96;  // Enough work to hide a wait for memory behind.

template <class T>
struct StridedMatrix {
  T* data;
  std::int64_t row_stride;
  std::int64_t column_stride;

  StridedMatrix from(std::int64_t row, std::int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

template <class T>
struct ProductStrip {
  StridedMatrix<T> a;
  const T* b;
  std::int64_t b_stride;
  std::int64_t panel_step;
  T* c;
  std::int64_t c_stride;
  std::int64_t depth;
  std::int64_t panels;
  T weight;           // 1 or -1 to add so much of the product to c, or 0 to replace it.
  const T* upcoming;  // The next strip of a, if it is worth prefetching: one row for each panel.
  std::int64_t upcoming_stride;

  [[gnu::always_inline]] void prefetch_upcoming(std::int64_t panel) const {
    if (upcoming == nullptr || panel >= strip_rows) return;
    const T* row = upcoming + panel * upcoming_stride;
    for (std::int64_t inner = 0; inner < depth; inner += cache_line / sizeof(T)) __builtin_prefetch(row + inner, 0, 2);
  }
};

// Hides `pointer` from the compiler, which would otherwise keep the address of every row of c on the stack.
template <class T>
[[gnu::always_inline]] inline T* opaque_pointer(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Multiplies a strip whose panels are 64 bytes wide with AVX-512, to the same bits as with AVX2. It does nothing and
// returns false on a CPU without it.
template <class T>
bool multiply_wide_strip(const ProductStrip<T>& strip, std::int64_t rows);

}  // namespace rp::cpu
