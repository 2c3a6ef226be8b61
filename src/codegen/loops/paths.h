// Writes the code that takes some neighbouring trips of a nest from its head back to its head.
#pragma once

#include <span>

#include "codegen/loops/values.h"

namespace rp::codegen {

struct TripGroup {
  const Nest& nest;
  const Lanes& lanes;
  int copies;                      // Of each vector.
  Value count;                     // Of the trips before.
  std::span<const Value> carried;  // The variables for the nest's.
  Value fuel;                      // What inner loops count down, if anything.
  Label failure;                   // Nothing has changed there but the fuel.
};

// An inner loop cannot stop for the clock, so it fails once it has overdrawn the fuel by this much.
inline constexpr std::int64_t most_overdrawn = std::int64_t{1} << 30;

void write_trips(Builder& builder, FixedValues& fixed, const TripGroup& group);

}  // namespace rp::codegen
