#include "replay/watched_nodes.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "core/one_of.h"
#include "graph/passes/passes.h"
#include "graph/views.h"

namespace rp::replay {
namespace {

using graph::View;

// Adds nodes that read all of a value, and an expectation that always holds: no number is less than itself, and no pass
// knows that of a float.
void keep(ops::Recorder& recorder, const View& value) {
  const Shape ones = Shape::filled(value.shape.size(), 1);
  const auto add = [&](Kernel kernel, std::vector<View> inputs, DType dtype) {
    const Tensor fresh = ops::allocate(ops::dense_layout(ones), dtype, 1);
    recorder.add_temporary(fresh);
    recorder.graph.nodes.push_back(
        {.kernel = kernel, .inputs = std::move(inputs), .output = recorder.view_of(fresh), .detached = true});
    return recorder.graph.nodes.back().output;
  };
  const DType dtype = recorder.graph.buffers[value.buffer].dtype;
  View one = value.shape == ones ? value : add(Kernel::Sum, {value}, dtype);
  if (!is_float(dtype)) one = add(Kernel::Copy, {one}, DType::Float64);
  const View never = add(Kernel::Less, {one, one}, DType::Bool);
  recorder.graph.expectations.push_back({recorder.graph.nodes.size(), never, {std::byte{0}}});
}

// By node: whether it only finds a call's tangent. NumPy would not warn of that.
std::vector<bool> find_tangents(const graph::Graph& graph, std::span<const NodeRange> ranges) {
  std::vector<bool> is_tangent(graph.nodes.size());
  for (const auto& [first, end] : ranges) {
    std::set<graph::BufferId> gated;
    for (std::size_t position = first; position < end; ++position) {
      const graph::Node& node = graph.nodes[position];
      const bool gates =
          is_one_of(node.kernel, Kernel::Gate, Kernel::StrongMatmul, Kernel::BothStrongMatmul, Kernel::StrongSum);
      is_tangent[position] =
          gates || std::ranges::any_of(node.inputs, [&](const View& input) { return gated.contains(input.buffer); });
      if (is_tangent[position]) gated.insert(node.output.buffer);
    }
    for (std::size_t position = end; !gated.empty() && position-- > first;) {
      const graph::Node& node = graph.nodes[position];
      if (node.kernel == Kernel::Gate) gated.insert(node.inputs[1].buffer);
      if (gated.contains(node.output.buffer)) is_tangent[position] = true;
    }
  }
  return is_tangent;
}

// By node: whether it is watched and finds no tangent, and nothing reads what it writes before that is replaced. The
// expectations are in order.
std::vector<bool> find_unused(const ops::Recorder& recorder, const Tensors& outputs,
                              std::span<const NodeRange> ranges) {
  const graph::Graph& graph = recorder.graph;
  const std::vector<bool> is_tangent = find_tangents(graph, ranges);
  std::vector<bool> is_used(graph.buffers.size());
  for (const Tensor& output : outputs) {
    if (const auto& tag = ops::memory_of(output).tag; tag.recording == recorder.id) is_used[tag.buffer] = true;
  }
  std::vector<bool> is_unused(graph.nodes.size());
  auto expectation = graph.expectations.rbegin();
  for (std::size_t position = graph.nodes.size(); position-- > 0;) {
    for (; expectation != graph.expectations.rend() && expectation->after > position; ++expectation) {
      is_used[expectation->view.buffer] = true;
    }
    const graph::Node& node = graph.nodes[position];
    const graph::Buffer& target = graph.buffers[node.output.buffer];
    if (target.role == graph::Role::Temporary) {
      const bool is_read = is_used[node.output.buffer];
      if (!is_read && (node.watched < 0 || is_tangent[position])) continue;
      is_unused[position] = !is_read;
      if (!graph::is_scatter(node) && graph::covers(node.output, target)) is_used[node.output.buffer] = false;
    }
    for (const View& input : node.inputs) is_used[input.buffer] = true;
  }
  return is_unused;
}

void keep_unused(ops::Recorder& recorder, const Tensors& outputs, std::span<const NodeRange> ranges) {
  graph::Graph& graph = recorder.graph;
  const std::vector<bool> is_unused = find_unused(recorder, outputs, ranges);
  if (std::ranges::count(is_unused, true) == 0) return;
  std::vector<graph::Node> nodes = std::exchange(graph.nodes, {});
  std::vector<graph::Expectation> expectations = std::exchange(graph.expectations, {});
  std::vector<std::uint32_t> moved_to;
  auto expectation = expectations.begin();
  for (std::size_t position = 0; position <= nodes.size(); ++position) {
    for (; expectation != expectations.end() && expectation->after == position; ++expectation) {
      graph.expectations.emplace_back(std::move(*expectation)).after = graph.nodes.size();
    }
    if (position == nodes.size()) break;
    moved_to.push_back(static_cast<std::uint32_t>(graph.nodes.size()));
    const View value = graph.nodes.emplace_back(std::move(nodes[position])).output;
    if (is_unused[position]) keep(recorder, value);
  }
  for (graph::Application& application : recorder.applications) {
    application.first_node = moved_to[application.first_node];
    application.end_node = moved_to[application.end_node - 1] + 1;
  }
}

}  // namespace

FloatFlags flags_of_varying(const graph::Graph& graph, NodeRange range) {
  std::vector<bool> varies(graph.buffers.size());
  const auto is_varying = [&](const View& view) {
    return varies[view.buffer] || graph.buffers[view.buffer].role == graph::Role::Input;
  };
  FloatFlags flags = 0;
  for (std::size_t position = 0; position < range.end; ++position) {
    const graph::Node& node = graph.nodes[position];
    if (std::ranges::none_of(node.inputs, is_varying)) continue;
    varies[node.output.buffer] = true;
    if (position >= range.first) flags |= graph::flags_of(graph, node);
  }
  return flags;
}

FloatFlags watch_nodes(ops::Recorder& recorder, const Tensors& outputs, std::span<const NodeRange> ranges) {
  FloatFlags all = 0;
  for (const auto& [first, end] : ranges) {
    for (std::size_t position = first; position < end; ++position) {
      graph::Node& node = recorder.graph.nodes[position];
      const FloatFlags flags = graph::flags_of(recorder.graph, node);
      if (flags != 0) node.watched = static_cast<std::int32_t>(position);
      all |= flags;
    }
  }
  keep_unused(recorder, outputs, ranges);
  return all;
}

}  // namespace rp::replay
