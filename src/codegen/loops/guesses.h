// Finds the branches of a trip that nearly always go one way. A copy that leaves out the other is much quicker.
#pragma once

#include <span>
#include <vector>

#include "codegen/loops/nest.h"

namespace rp::codegen {

// Those that tell the edges of an array from its inside, as `if j > 0` and `if i != j` do. The nest must have no inner
// loop. `variables` are the registers that loops assign.
std::vector<Trip::Guess> guess_inside(const Nest& nest, std::span<const Value> variables);

// A search that starts from `best = -inf` has a loop of its own until the first find, which changes the type of `best`.
// That loop ends in its first trip.
std::vector<Trip::Guess> guess_first_finds(const Trip& trip);

}  // namespace rp::codegen
