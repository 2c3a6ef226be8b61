#include "flow/adjoint/shortcuts.h"

#include <algorithm>

#include "graph/passes/rewrites.h"

namespace rp::flow {
namespace {

bool accumulates(const Node& node) {
  return node.kernel == Kernel::ScatterAdd || (node.kernel == Kernel::Add && node.inputs[0] == node.output);
}

bool only_copies(const Graph& graph, const Node& node) {
  return node.kernel == Kernel::Copy && node.call == nullptr && graph.dtype(node.inputs[0]) == graph.dtype(node.output);
}

// For the elementwise readers of a temporary that is a copy of another.
void read_through_copies(Graph& graph) {
  const std::vector<graph::Usage> usage = find_usage(graph);
  const auto is_final = [&](const View& view) {
    return graph.buffers[view.buffer].role == Role::Temporary && usage[view.buffer].writes == 1;
  };
  std::vector<const Node*> copies(graph.buffers.size());
  for (Node& node : graph.nodes) {
    if (node.call != nullptr || !is_elementwise(node.kernel)) continue;
    for (View& input : node.inputs) {
      const Node* copy = copies[input.buffer];
      if (copy != nullptr && without_repeats(input) == copy->output)
        input = spread(graph::normalised(copy->inputs[0]), input);
    }
    if (only_copies(graph, node) && is_final(node.inputs[0]) && is_final(node.output))
      copies[node.output.buffer] = &node;
  }
}

// The position of the node that adds back what was set aside just before `clearing`, if nothing looks at it until then.
// Otherwise 0.
std::size_t find_return(const Graph& graph, std::size_t clearing) {
  const Node& aside = graph.nodes[clearing - 1];
  const View& adjoint = graph.nodes[clearing].output;
  const auto meets = [&](const View& view) { return may_share_memory(graph, view.buffer, adjoint.buffer); };
  for (std::size_t position = clearing + 1; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    if (node.kernel == Kernel::Add && node.output == adjoint && node.inputs == std::vector{adjoint, aside.output})
      return position;
    const auto read = std::span(node.inputs).subspan(node.kernel == Kernel::Add && accumulates(node) ? 1 : 0);
    if (std::ranges::any_of(read, meets) || (meets(node.output) && !accumulates(node)) ||
        node.output.buffer == aside.output.buffer)
      break;
  }
  return 0;
}

}  // namespace

void take_shortcuts(Graph& backward) {
  read_through_copies(backward);
  remove_dead_nodes(backward);
  graph::drop_inner_gates(backward);
  std::vector<Node>& nodes = backward.nodes;
  for (std::size_t position = 1; position < nodes.size(); ++position) {
    const Node& aside = nodes[position - 1];
    const Node& clear = nodes[position];
    // Only clearing copies a constant over what has just been set aside.
    if (!only_copies(backward, aside) || !only_copies(backward, clear) || aside.inputs[0] != clear.output ||
        backward.buffers[clear.inputs[0].buffer].role != Role::Constant)
      continue;
    if (const std::size_t back = find_return(backward, position)) {
      nodes.erase(nodes.begin() + static_cast<std::ptrdiff_t>(back));
      nodes.erase(nodes.begin() + static_cast<std::ptrdiff_t>(position--));
    }
  }
  remove_dead_nodes(backward);
}

void skip_additions_to_zero(Graph& backward, BitSet zeros) {
  for (Node& node : backward.nodes) {
    if (!zeros.contains(node.output.buffer)) continue;
    zeros.erase(node.output.buffer);
    if (node.kernel == Kernel::Add && accumulates(node)) node = {Kernel::Copy, {node.inputs[1]}, node.output};
  }
}

}  // namespace rp::flow
