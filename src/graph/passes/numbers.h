// Moves the numbers that a transform follows, which a flow has as arrays of no axes, into scalars.
#pragma once

#include <span>
#include <vector>

#include "graph/flow.h"

namespace rp::flow {

// That is done for a result, and for one of `numbers` that Jumps assign, if only Runs and Exits read it. `numbers`
// never change and have no identity, so a copy serves as well. Each Exit gets new arrays: gives what each stands for.
std::vector<ArrayId> hold_numbers_in_scalars(Flow& flow, std::span<const ArrayId> numbers);

}  // namespace rp::flow
