// Finds the same work on many single numbers, as an unrolled loop leaves it, and makes it steps on vectors.
#pragma once

#include "graph/graph.h"

namespace rp::flow {

// Those steps go to the front of the graph. It is left as it is unless that pays.
void align_alike_scalars(graph::Graph& graph);

}  // namespace rp::flow
