// What must hold of a nest's addresses for its loads to come early and its stores late.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/loops/nest.h"

namespace rp::codegen {

struct Overlaps {
  // The bytes that an access touches in the first trip, and how far they move in each.
  struct Stretch {
    Sum start;
    std::int64_t bytes;
    std::int64_t growth;
  };
  // A distance that must not be from `least` to `most`.
  struct Window {
    Sum distance;
    std::int64_t least;
    std::int64_t most;
  };
  struct Pair {
    Stretch cell;
    Stretch other;
  };

  // For so many trips at once. Gives nothing if they are known to depend on each other, or if that cannot be checked.
  static std::optional<Overlaps> of(const Nest& nest, int trips);

  std::vector<Window> windows;
  std::vector<Pair> pairs;  // These must not meet in the whole run of trips.
};

}  // namespace rp::codegen
