// The passes that spare elementwise work a trip through memory. Both need fixed extents.
#pragma once

#include "graph/graph.h"

namespace rp::graph {

// Where an array is converted to a wider dtype and then read only in parts, as by a stencil, converts each part for its
// reader, with which that fuses. If it finds any, it returns true and leaves repeats for `simplify`.
bool widen_at_each_use(Graph& graph);

// Lets an elementwise node write straight to where the next node would copy its result, as in `a -= 1`.
void retarget_elementwise(Graph& graph);

}  // namespace rp::graph
