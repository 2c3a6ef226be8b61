// What one jitted function has learnt from its earlier recordings.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "capture/cpython.h"
#include "capture/reason.h"

namespace rp::capture {

struct Experience {
  struct Sighting {
    Ref atom;
    bool changes = false;
  };

  // By a hash of the reads that lead to it, each number or string seen so far.
  std::unordered_map<std::uint64_t, Sighting> atoms;

  // By site, the instructions in front of which a region must end.
  std::unordered_map<std::uint64_t, Reason> boundaries;
};

}  // namespace rp::capture
