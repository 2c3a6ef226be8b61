// Gathers in one array the numbers that a flow logs under a gradient, which would otherwise be a result each.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/flow.h"

namespace rp::flow {

// Each row of the `chosen` logs is one Float64 array of no axes. Its element goes to the next place of a vector
// instead, and the row becomes that place. The entry gains the vector, and then an Int64 array with the count of its
// places in use. A Poll fails once it is nearly full.
void gather_logged_numbers(Flow& flow, const std::vector<bool>& chosen, std::int64_t capacity);

}  // namespace rp::flow
