// More of the passes that `optimise` runs. All but the first need fixed extents.
#pragma once

#include "graph/graph.h"

namespace rp::graph {

// Leaves out each gate whose value is only scaled and gated again.
void drop_inner_gates(Graph& graph);

// Computes apart the few components along the last axis of a large table, such as the differences of all pairs of
// points.
void split_components(Graph& graph);

// Lets a large elementwise expression read the pieces of its concatenated operands where they lie.
void read_through_concatenations(Graph& graph);

// Where an array is converted to a wider dtype and then read only in parts, as by a stencil, converts each part for its
// reader, with which that fuses. If it finds any, it returns true and leaves repeats for `simplify`.
bool widen_at_each_use(Graph& graph);

// Lets an elementwise node write straight to where the next node would copy its result, as in `a -= 1`.
void retarget_elementwise(Graph& graph);

}  // namespace rp::graph
