// Finds where one pass over a large matrix can serve both `A @ x` and `A.T @ y`, and the elementwise work between them.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"
#include "graph/passes/passes.h"
#include "schedule/fusion.h"

namespace rp::schedule {

// A product of a matrix and a vector, with each as one with the fewest axes.
struct VectorProduct {
  graph::View matrix;  // With adjacent columns.
  graph::View vector;
  graph::View result;
};

struct TwoWay {
  VectorProduct by_column;
  const Group* between;  // May be null. It has an element for each row of the matrix.
  VectorProduct by_row;
  const graph::Node* by_row_node;
};

// From the first two or three of these groups.
std::optional<TwoWay> find_two_way(const graph::Graph& graph, std::span<const graph::Usage> usage,
                                   std::span<const Group> groups);

}  // namespace rp::schedule
