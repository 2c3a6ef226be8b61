// The loops of a directed graph whose entry is vertex 0.
#pragma once

#include <vector>

namespace rp::codegen {

using Edges = std::vector<std::vector<int>>;  // By vertex.

struct Cycles {
  static constexpr int none = -1;

  explicit Cycles(const Edges& successors);

  bool is_head(int vertex) const { return !members[vertex].empty(); }
  bool contains(int head, int vertex) const;

  // The vertices that the entry reaches. Each comes after its predecessors, but for the edges that close loops.
  std::vector<int> order;
  // By vertex.
  std::vector<int> rank;       // In `order`, or none.
  std::vector<int> innermost;  // The head of the innermost loop that holds it, or none.
  Edges predecessors;
  // By head.
  Edges members;  // The head is the first.
  std::vector<int> outer;
  std::vector<bool> has_side_entry;
};

}  // namespace rp::codegen
