// Takes out of a backward graph the work that reversing one node at a time leaves in it.
#pragma once

#include "core/bit_set.h"
#include "flow/lower/memory.h"

namespace rp::flow {

// The adjoint of `x[i] += y` stays where it is, and is not cleared and then added back.
void take_shortcuts(Graph& backward);

// Where one of these buffers, which hold strong zeros, is first added to, it gets a copy instead.
void skip_additions_to_zero(Graph& backward, BitSet zeros);

}  // namespace rp::flow
