// Sorts the linker's states, so that those which differ only in their numbers and arrays share one version of the code.
#pragma once

#include <cstdint>
#include <vector>

#include "capture/link/writer.h"

namespace rp::capture {

struct Signature {
  std::vector<std::intptr_t> words;  // The same for states of one sort, within a pass.
  std::uint64_t sort = 0;            // A hash of what stays the same from one pass to the next.
};

// The state is compact.
Signature signature_of(Writer& writer, State& state);

bool is_same_constant(const Hoister& hoister, const Term& a, const Term& b);

}  // namespace rp::capture
