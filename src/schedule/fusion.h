// Decides which nodes run together, and in what order.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "schedule/dependencies.h"

namespace rp::schedule {

// The positions that a tile program visits. Nodes of any shapes can share it, if one loop nest can follow all their
// paths. A node visits either every position or, if `whole_rows` is set, one position per row.
struct Domain {
  std::int64_t count = 0;    // Zero for a node that no tile program can run.
  Shape cuts;                // The positions inside each loop but the outermost, rising; each divides the next.
  std::int64_t columns = 0;  // If not zero, what the innermost extent has to be.
  bool whole_rows = false;
  bool accumulates = false;  // Something is reduced across tiles.
  bool by_leaves = false;    // It is one row, and each tile is a leaf of a sum.
  bool by_bands = false;     // Besides, each task is one tile: a band of a matrix's rows.
};

// One node with no sweep, or the nodes of one tile program.
struct Group {
  Domain domain;
  std::vector<int> nodes;  // Rising.

  bool is_tiled() const { return domain.count > 0; }
};

// The groups in the order in which they run. Those that can fail, and what they need, come first.
std::vector<Group> fuse(const graph::Graph& graph, const Dependencies& dependencies);

}  // namespace rp::schedule
