// The passes that put a graph in order, and what all passes share.
#include "schedule/passes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/matmul.h"
#include "graph/views.h"

namespace rp::schedule {

using cpu::Kernel;
using graph::Buffer;
using graph::BufferId;
using graph::Graph;
using graph::Node;
using graph::Role;
using graph::View;

namespace {

Node make_check(Graph& graph, graph::Expectation& expectation) {
  const Shape& shape = expectation.view.shape;
  const BufferId expected = add_temporary(graph, graph.buffers[expectation.view.buffer].dtype, element_count(shape));
  graph.buffers[expected].role = Role::Constant;
  graph.buffers[expected].bytes = std::move(expectation.bytes);
  graph::normalise(expectation.view);
  return {Kernel::Equal, {expectation.view, graph::dense_view(expected, shape)}, {}};
}

void insert_checks(Graph& graph) {
  std::ranges::stable_sort(graph.expectations, {}, &graph::Expectation::after);
  Insertions checks;
  for (graph::Expectation& expectation : graph.expectations) {
    if (element_count(expectation.view.shape) > 0)
      checks.emplace_back(expectation.after, make_check(graph, expectation));
  }
  insert_nodes(graph, std::move(checks));
  graph.expectations.clear();
}

// Gives what a buffer held before it was wholly replaced a temporary of its own.
void rename_replaced_buffers(Graph& graph) {
  std::vector<Usage> usage = find_usage(graph);
  std::vector<BufferId> names(graph.buffers.size());
  std::iota(names.begin(), names.end(), 0);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_check(*node)) {
      const BufferId buffer = std::exchange(node->output.buffer, names[node->output.buffer]);
      if (--usage[buffer].writes > 0 && !is_scatter(*node) && graph::covers(node->output, graph.buffers[buffer])) {
        names[buffer] = add_temporary(graph, graph.buffers[buffer].dtype, graph.buffers[buffer].size);
      }
    }
    for (View& input : node->inputs) input.buffer = names[input.buffer];
  }
}

bool clashes_with_output(const Graph& graph, const Node& node, const View& input) {
  if (is_check(node)) return false;
  if (input.buffer != node.output.buffer) {
    return graph.buffers[input.buffer].aliased && graph.buffers[node.output.buffer].aliased;
  }
  if (cpu::is_elementwise(node.kernel) && input == node.output && graph::is_injective(input)) return false;
  return graph::may_overlap(input, node.output);
}

void separate_inputs_from_outputs(Graph& graph) {
  Insertions copies;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (View& input : graph.nodes[index].inputs) {
      if (clashes_with_output(graph, graph.nodes[index], input) && element_count(input.shape) > 0) {
        copies.emplace_back(index, copy_aside(graph, input));
      }
    }
  }
  insert_nodes(graph, std::move(copies));
}

}  // namespace

bool can_fail(const Graph& graph, const Node& node) {
  return is_check(node) || cpu::may_refuse(node.kernel, graph.buffers[node.output.buffer].dtype);
}

bool rounding_depends_on_layout(const Graph& graph, const Node& node) {
  if (is_check(node) || !is_inexact(graph.buffers[node.output.buffer].dtype)) return false;
  if (node.kernel != Kernel::Matmul) return cpu::is_reduction(node.kernel);
  const Shape& shape = node.output.shape;
  return !cpu::rounds_alike_in_any_layout(shape[shape.size() - 2], shape.back(), node.inputs[0].shape.back());
}

BufferId add_temporary(Graph& graph, DType dtype, std::int64_t size) {
  graph.buffers.push_back({Role::Temporary, dtype, size});
  return static_cast<BufferId>(graph.buffers.size() - 1);
}

Node copy_aside(Graph& graph, View& input) {
  const View source = graph::without_repeats(input);
  const BufferId buffer = add_temporary(graph, graph.buffers[input.buffer].dtype, element_count(source.shape));
  const View copy = graph::dense_view(buffer, source.shape);
  input = {buffer, 0, input.shape, copy.strides};
  return {Kernel::Copy, {source}, copy};
}

void insert_nodes(Graph& graph, Insertions insertions) {
  if (insertions.empty()) return;
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size() + insertions.size());
  auto next = insertions.begin();
  for (std::size_t index = 0; index <= graph.nodes.size(); ++index) {
    for (; next != insertions.end() && next->first == index; ++next) nodes.push_back(std::move(next->second));
    if (index < graph.nodes.size()) nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

std::vector<Usage> find_usage(const Graph& graph) {
  std::vector<Usage> usage(graph.buffers.size());
  int last_aliased_write = -1;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const View& input : node.inputs) {
      if (std::exchange(usage[input.buffer].last_read, index) != index) ++usage[input.buffer].readers;
    }
    if (is_check(node)) continue;
    ++usage[node.output.buffer].writes;
    usage[node.output.buffer].last_write = index;
    if (graph.buffers[node.output.buffer].aliased) last_aliased_write = index;
  }
  for (std::size_t buffer = 0; last_aliased_write >= 0 && buffer < usage.size(); ++buffer) {
    if (graph.buffers[buffer].aliased) usage[buffer].last_write = last_aliased_write;
  }
  return usage;
}

void prepare(Graph& graph) {
  for (Node& node : graph.nodes) {
    graph::normalise(node.output);
    for (View& input : node.inputs) graph::normalise(input);
  }
  insert_checks(graph);
  std::erase_if(graph.nodes,
                [&](const Node& node) { return element_count(node.output.shape) == 0 && !can_fail(graph, node); });
  rename_replaced_buffers(graph);
  separate_inputs_from_outputs(graph);
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> read_later(graph.buffers.size());
  auto kept = graph.nodes.rbegin();
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const BufferId target = node->output.buffer;
    if (!can_fail(graph, *node) && graph.buffers[target].role == Role::Temporary && !read_later[target]) continue;
    for (const View& input : node->inputs) read_later[input.buffer] = true;
    if (kept != node) *kept = std::move(*node);
    ++kept;
  }
  graph.nodes.erase(graph.nodes.begin(), kept.base());
}

}  // namespace rp::schedule
