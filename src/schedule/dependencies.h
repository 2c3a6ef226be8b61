// How each node sweeps over memory, and which nodes must come before which.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/loops/loops.h"
#include "graph/graph.h"

namespace rp::schedule {

// The order in which a node visits a view's elements: axes from the innermost out, joined wherever they can be.
struct Path {
  Shape extents;
  Strides strides;

  friend bool operator==(const Path&, const Path&) = default;
};
using PathId = int;

// What a tile program can do with a node.
enum class SweepKind : std::uint8_t {
  None,     // Nothing: the node is a step of its own.
  Map,      // Elementwise.
  Rows,     // Reduces each run of `columns` elements to one.
  Columns,  // Reduces all runs of `columns` elements to one such run.
  Total,    // Reduces everything to one element.
  Leaves,   // The same for a vector of floats, which tiles must cut as `cpu/long_sums.h` says.
};

struct Sweep {
  SweepKind kind = SweepKind::None;
  std::int64_t count = 0;  // Of the elements visited.
  std::int64_t columns = 0;
  PathId output = -1;
  std::array<PathId, 3> inputs{-1, -1, -1};
};

// Rows no longer than this stay in the cache between a reduction and its consumers.
inline constexpr std::int64_t max_row_length = cpu::max_unshared_row;

// What it takes for two nodes, of which one must come first, to share a tile program.
struct Bond {
  bool fusable = true;
  std::int64_t row_length = 0;  // If not zero, the later node repeats each of the earlier's elements this many times.

  void add(const Bond& other) {
    fusable = fusable && other.fusable && (row_length == 0 || other.row_length == 0 || row_length == other.row_length);
    if (row_length == 0) row_length = other.row_length;
  }
};

struct Edge {
  int earlier;
  Bond bond;
};

// Any order that respects the edges keeps the graph's meaning. Nodes joined only by fusable edges may run tile by tile.
struct Dependencies {
  std::vector<Path> paths;
  std::vector<Sweep> sweeps;  // By node.
  std::vector<Edge> edges;
  std::vector<int> first_edge;  // By node, and one more.

  std::span<const Edge> edges_into(int node) const {
    return {edges.data() + first_edge[node], edges.data() + first_edge[node + 1]};
  }
};

Dependencies find_dependencies(const graph::Graph& graph);

}  // namespace rp::schedule
