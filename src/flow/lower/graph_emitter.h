// Chooses how each node of a graph is run, and writes its code.
#pragma once

#include <span>

#include "flow/lower/memory.h"

namespace rp::flow {

// `places` are by buffer, and get the last values of the scalars and of the Results that are held. `extents` are the
// values of the graph's symbols. If a node fails, the code goes to `failure`, and unless that is nowhere, it first puts
// every Input back as it was.
void emit_graph(Emitter& emitter, Graph graph, std::span<Place> places, std::span<const Value> extents, Label failure);

}  // namespace rp::flow
