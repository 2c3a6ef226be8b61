// Bounds on the integers of a chain. They tell which results can wrap around, and which short instructions will do.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "kernels/kernel.h"

namespace rp::schedule {

struct Range {
  __extension__ using Bound = __int128;

  Bound low = 0;
  Bound high = 0;

  bool is_constant() const { return low == high; }
  bool is_within(const Range& other) const { return other.low <= low && high <= other.high; }
  friend auto operator<=>(const Range&, const Range&) = default;
};

// All that an integer dtype holds. A bool counts as 0 or 1, and any other dtype as the Int32 that it converts through.
Range range_of(DType dtype);
// That of one element.
Range range_of(DType dtype, const std::byte* element);

// The results before they wrap around. A shift or a division has a constant second operand.
Range unwrapped_range(Kernel kernel, const std::array<Range, 3>& inputs);

inline Range wrapped(const Range& range, DType dtype) {
  return range.is_within(range_of(dtype)) ? range : range_of(dtype);
}

}  // namespace rp::schedule
