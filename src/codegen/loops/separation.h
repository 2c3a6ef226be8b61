// Takes apart two loops that share a head.
#pragma once

#include "codegen/builder.h"

namespace rp::codegen {

// An outer loop that is entered in the middle of its first trip has no head of its own: it comes round to that of the
// inner one, which then has no steady counter. This gives it one, a block that only jumps.
void separate_loops(Builder& builder, Routine& routine, Value fuel);

}  // namespace rp::codegen
