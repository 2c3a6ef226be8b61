// The order of the passes, and what they share.
#include "graph/passes/passes.h"

#include <utility>

#include "core/stages.h"
#include "cpu/matmul/matmul.h"
#include "graph/passes/rewrites.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "graph/views.h"

namespace rp::graph {

void optimise(Graph& graph) {
  const auto run = [&](std::string_view stage, void (*pass)(Graph&)) {
    pass(graph);
    after_stage(stage, graph);
  };
  after_stage("record", graph);
  run("prepare", prepare);
  run("rename", rename_replaced_buffers);
  run("separate", separate_inputs_from_outputs);
  run("prune", remove_dead_nodes);
  run("simplify", simplify);
  run("prune", remove_dead_nodes);
  const auto run_and_simplify = [&](std::string_view stage, bool (*pass)(Graph&)) {
    if (!pass(graph)) return false;
    after_stage(stage, graph);
    run("simplify", simplify);
    run("prune", remove_dead_nodes);
    return true;
  };
  if (run_and_simplify("lanes", split_sparse_lanes)) run_and_simplify("lanes", split_sparse_lanes);  // For a Hessian.
  run_and_simplify("widen", widen_at_each_use);
  run_and_simplify("merge", merge_products);
  run("gates", drop_inner_gates);
  run("retarget", retarget_products);
  run("transpose", transpose_shared_factors);
  run("components", split_components);
  run("recompute", recompute_cheap_values);
  run("pieces", read_through_concatenations);
  run("retarget", retarget_elementwise);
}

bool can_fail(const Graph& graph, const Node& node) {
  return is_check(node) || may_refuse(node.kernel, graph.buffers[node.output.buffer].dtype);
}

FloatFlags flags_of(const Graph& graph, const Node& node) {
  const DType dtype = graph.buffers[node.output.buffer].dtype;
  const DType from = node.inputs.empty() ? dtype : graph.buffers[node.inputs.back().buffer].dtype;
  return possible_flags(node.kernel, from, dtype);
}

bool rounding_depends_on_layout(const Graph& graph, const Node& node) {
  if (is_check(node) || !is_inexact(graph.buffers[node.output.buffer].dtype)) return false;
  if (!is_matmul(node.kernel)) return is_reduction(node.kernel);
  if (is_complex(graph.buffers[node.output.buffer].dtype)) return true;
  const Shape& shape = node.output.shape;
  return !cpu::rounds_alike_in_any_layout(shape[shape.size() - 2], shape.back(), node.inputs[0].shape.back());
}

BufferId add_temporary(Graph& graph, DType dtype, std::int64_t size) {
  graph.buffers.push_back({Role::Temporary, dtype, size});
  return static_cast<BufferId>(graph.buffers.size() - 1);
}

View add_buffer(Graph& graph, Role role, DType dtype, const View& like) {
  View view = spread(dense_view(add_temporary(graph, dtype, element_count(like.shape)), like.shape), like);
  graph.buffers.back().role = role;
  if (!view.is_fixed()) graph.buffers.back().part = std::make_shared<View>(view);
  return view;
}

View add_constant(Graph& graph, DType dtype, const void* element) {
  View view = add_buffer(graph, Role::Constant, dtype, {});
  const auto* bytes = static_cast<const std::byte*>(element);
  graph.buffers.back().bytes.assign(bytes, bytes + item_size(dtype));
  return view;
}

Node copy_aside(Graph& graph, View& input) {
  const View source = without_repeats(input);
  const View copy = add_buffer(graph, Role::Temporary, graph.dtype(input), source);
  input = spread(copy, input);
  return {Kernel::Copy, {source}, copy};
}

Undo plan_undo(Graph& graph, const Node& write) {
  const bool scatters = is_scatter(write) && element_count(write.inputs[0].shape) < element_count(write.output.shape);
  const View& chosen = scatters ? write.inputs[0] : write.output;
  const View saved = add_buffer(graph, Role::Temporary, graph.dtype(write.output), chosen);
  Undo undo{{}, {scatters ? Kernel::Scatter : Kernel::Copy, {saved}, write.output}};
  for (std::size_t i = 1; scatters && i < write.inputs.size(); ++i) {
    undo.saves.push_back(copy_aside(graph, undo.restore.inputs.emplace_back(write.inputs[i])));
  }
  undo.saves.push_back({scatters ? Kernel::Gather : Kernel::Copy, undo.restore.inputs, saved});
  undo.saves.back().inputs[0] = write.output;
  return undo;
}

void insert_nodes(Graph& graph, Insertions insertions) {
  if (insertions.empty()) return;
  for (Expectation& expectation : graph.expectations) {
    expectation.after += std::ranges::upper_bound(insertions, expectation.after, {}, &Insertions::value_type::first) -
                         insertions.begin();
  }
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
    if (graph.buffers[node.output.buffer].alias_sets != 0) last_aliased_write = index;
  }
  for (std::size_t buffer = 0; last_aliased_write >= 0 && buffer < usage.size(); ++buffer) {
    if (graph.buffers[buffer].alias_sets != 0) usage[buffer].last_write = last_aliased_write;
  }
  return usage;
}

}  // namespace rp::graph
