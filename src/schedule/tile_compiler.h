// Turns a group of nodes into a tile program.
#pragma once

#include <utility>
#include <vector>

#include "cpu/tile/tile_program.h"
#include "graph/graph.h"
#include "schedule/chain.h"
#include "schedule/dependencies.h"
#include "schedule/fusion.h"
#include "schedule/tile_code.h"

namespace rp::schedule {

struct CompiledGroup {
  TileCode code;
  cpu::TileProgram program;  // The bases of its addresses are buffer ids.
  // Reductions to run afterwards, of partial totals in new temporaries, each with the node behind it.
  std::vector<std::pair<graph::Node, int>> finishers;
  std::vector<int> origins;  // The node behind each instruction, until they are chained.
};

// A buffer marked in `stays_in_registers` is a temporary that no other group uses. `native` may be null.
CompiledGroup compile_group(graph::Graph& graph, const Dependencies& dependencies, const Group& group,
                            const std::vector<bool>& stays_in_registers, ChainCode* native);

}  // namespace rp::schedule
