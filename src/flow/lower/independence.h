// Finds the counted loops of a flow whose trips can run in any order.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "flow/lower/control.h"
#include "flow/lower/sources.h"

namespace rp::flow {

struct IndependentLoop {
  // An array from outside, of which a trip uses only the row `counter + offset` along an axis.
  struct Rows {
    ArrayId array;
    int axis;
    std::int64_t offset;
    friend auto operator<=>(const Rows&, const Rows&) = default;
  };

  // Gives nothing unless the block heads such a loop.
  static std::optional<IndependentLoop> at(BlockId head, const Flow& flow, const Control& control,
                                           const Sources& sources);

  BlockId head;
  ScalarId counter;  // It rises by one until `stop`.
  ScalarId stop;
  std::vector<ScalarId> tallies;  // Nothing else is carried from trip to trip, and these are only added to.
  std::vector<Variable> inputs;   // All that the trips take from before the loop.
  std::vector<Rows> written;
  std::vector<Overlap> suspects;  // A written array and another, which must turn out to share no memory.
  double most_work = 0;           // A generous guess at the nanoseconds of all the trips.
};

}  // namespace rp::flow
