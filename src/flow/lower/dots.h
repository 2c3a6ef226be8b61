// Inner products of two vectors, which take less time than a kernel does to choose its routine.
#pragma once

#include "flow/lower/memory.h"

namespace rp::flow {

// Gives false, having written nothing, for any other step.
bool try_emit_dot(GraphMemory& memory, const Node& step);

}  // namespace rp::flow
