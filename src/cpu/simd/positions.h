// Finds the true elements of a mask, many at a time.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/loops/element_types.h"

namespace rp::cpu {

struct Finds {
  std::int64_t searched = 0;  // The elements that have been looked at.
  std::int64_t count = 0;
};

// Stops short of the end of the mask or of the room, or does nothing if this CPU has no vectors. It may write to all
// of the room.
Finds find_most_positions(std::span<const Bool> mask, std::span<std::int64_t> room);

}  // namespace rp::cpu
