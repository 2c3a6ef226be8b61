// Makes a graph that was recorded at one set of extents serve others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/flow.h"

namespace rp::graph {

struct VaryingArray {
  BufferId buffer;
  const flow::Array* array;
  Shape recorded;
};

// What an extent must be for a graph to apply. It defines the extent of a result.
struct Requirement {
  flow::ScalarId extent = flow::ScalarId::None;
  flow::ScalarId same_as = flow::ScalarId::None;  // If None, the bounds count.
  std::int64_t least = 0;
  std::int64_t most = 0;
};

struct Extents {
  std::vector<flow::ScalarId> scalars;  // That of each symbol, in order.
  std::vector<Requirement> requirements;
};

// What the nodes alone do not show.
struct Reliance {
  std::span<const BufferId> rigid;  // The recorded code used the lengths of these.
  // An axis that follows no operand's, as that of a gradient which is spread over a sum's terms, may have been made
  // from a length. If so, one that is as long as an axis that varies holds that axis to its recorded extent.
  bool copies_lengths = false;
  // It is known that every axis which is as long as one that varies has come from that one. So all those vary together.
  bool has_sole_lengths = false;
};

inline constexpr int no_label = -1;

// Axes of one node that have one label have one extent. The operand after the inputs is the output.
int label_of(const Node& step, std::size_t operand, int axis);

// Gives a symbol to each axis that follows one of the arrays', Inputs first, and requires the extents that meet to
// agree. It requires the recorded extent of an axis that a node sees only part of, or at whose other extents a node has
// no meaning; and of all, if the graph is not `elastic`.
Extents stretch(Graph& graph, std::span<const VaryingArray> arrays, bool elastic, const Reliance& reliance = {});

}  // namespace rp::graph
