// Loops for indexing and for short reductions, whose kernels take longer to call than to run.
#pragma once

#include "flow/lower/memory.h"

namespace rp::flow {

// Gives the bits of the kernel. Returns false, having written nothing, if the step is of no such kind. An index that is
// out of range goes to `failure` with every Input as it was.
bool try_emit_short_loop(GraphMemory& memory, const Node& step, Label failure);

}  // namespace rp::flow
