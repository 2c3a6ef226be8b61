// Writes the code of a whole flow.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "flow/lower/emitter.h"
#include "flow/lower/frame.h"
#include "flow/lower/sources.h"
#include "flow/shared_loop.h"

namespace rp::flow {

class Taping;

struct Slot {
  std::size_t source = 0;
  bool is_lent = false;     // The host provides its memory.
  std::int64_t offset = 0;  // Otherwise, where a result is in the frame, or 0 if the slot is never used.
};

// The code returns the number of the block at which the run ends. If it is self-contained, no slot is lent.
// `taping` is null unless the run is to be differentiated.
std::vector<Slot> lower(const Flow& flow, const Control& control, const Sources& sources, const FrameLayout& layout,
                        Emitter& emitter, Taping* taping, std::list<SharedLoop>& shared_loops);

}  // namespace rp::flow
