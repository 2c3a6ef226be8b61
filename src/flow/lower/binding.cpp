#include "flow/lower/binding.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "graph/call.h"
#include "graph/passes/passes.h"
#include "graph/views.h"
#include "ops/elementwise.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

using graph::BufferId;
using graph::Role;

// Copies, sums, products of matrices, indexing and a single extreme are reversed node by node, at any extents.
bool needs_its_rule(const graph::Graph& graph, const graph::Application& application) {
  if (application.primitive == nullptr) return true;
  const std::span nodes(graph.nodes.begin() + application.first_node, graph.nodes.begin() + application.end_node);
  const auto is_reversible = [&](const graph::Node& node) {
    if (node.kernel != application.primitive->kernel && node.kernel != Kernel::Copy) return false;
    if (node.kernel == Kernel::Max || node.kernel == Kernel::Min) return nodes.size() == 1;
    const auto is_injective = [](const graph::View& view) { return graph::is_injective(graph::without_repeats(view)); };
    if (is_matmul(node.kernel)) return std::ranges::all_of(node.inputs, is_injective);
    return node.kernel == Kernel::Copy || node.kernel == Kernel::Gather || is_sum(node.kernel);
  };
  return application.primitive->vjp == nullptr || !std::ranges::all_of(nodes, is_reversible);
}

graph::Node node_for(const graph::Application& application) {
  const ops::Primitive* primitive = application.primitive;
  const bool maps = primitive != nullptr && primitive->batch == ops::map_batch;
  graph::Node node{Kernel::Copy, application.operands, application.result};
  node.call = std::make_shared<graph::Call>(
      graph::Call{primitive != nullptr ? primitive->name : "function", maps, {}, &application});
  for (graph::View& operand : node.inputs) {
    graph::normalise(operand);
    while (maps && operand.strides.size() < node.output.shape.size()) operand.strides.insert(0, 0);
    if (maps) operand.shape = node.output.shape;
  }
  return node;
}

void mark_applications(graph::Graph& graph, std::span<const graph::Application> applications) {
  graph::Insertions marks;
  for (const graph::Application& application : applications) {
    if (!needs_its_rule(graph, application)) continue;
    for (auto node = application.first_node; node < application.end_node; ++node) graph.nodes[node].detached = true;
    if (application.primitive == nullptr || application.primitive->vjp != nullptr)
      marks.emplace_back(application.end_node, node_for(application));
  }
  insert_nodes(graph, std::move(marks));
}

// Inputs with one variable become one buffer.
void bind_buffers(BoundGraph& bound, const Flow& flow, const Run& run, const Sources& sources, const BitSet& live) {
  graph::Graph& graph = bound.graph;
  std::vector<BufferId> names(graph.buffers.size());
  std::iota(names.begin(), names.end(), 0);
  for (const Run::Binding& binding : run.bindings) {
    graph::Buffer& buffer = graph.buffers[binding.buffer];
    const auto* array = std::get_if<ArrayId>(&binding.variable);
    const auto first = std::ranges::find(run.bindings, binding.variable, &Run::Binding::variable);
    const bool varies = array != nullptr && !flow[*array].extents.empty();
    const bool is_unused = buffer.role == Role::Result && !varies && !live.contains(number_of(flow, binding.variable));
    if (is_unused || (&*first != &binding && first->recorded == binding.recorded)) {
      names[binding.buffer] = first->buffer;
      buffer.role = Role::Temporary;
      continue;
    }
    bound.variables[binding.buffer] = binding.variable;
    if (array != nullptr && buffer.role == Role::Input) buffer.alias_sets = sources.marks(*array);
  }
  for_each_view(graph, [&](graph::View& view) { view.buffer = names[view.buffer]; });
}

// A result that the flow never uses is still computed if it may warn. No number is less than itself, and no pass knows
// that of a float.
void keep_unused_results(graph::Graph& graph) {
  std::vector<bool> is_used(graph.buffers.size());
  for (const graph::Expectation& expectation : graph.expectations) is_used[expectation.view.buffer] = true;
  std::vector<graph::View> unused;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const BufferId target = node->output.buffer;
    if (graph.buffers[target].role == Role::Temporary && !is_used[target]) {
      if (node->watched < 0 || !is_float(graph.buffers[target].dtype)) continue;
      unused.push_back(node->output);
      is_used[target] = true;
    }
    for (const graph::View& input : node->inputs) is_used[input.buffer] = true;
  }
  for (const graph::View& value : unused) {
    const Shape ones = Shape::filled(value.shape.size(), 1);
    const auto add = [&](Kernel kernel, std::vector<graph::View> inputs, DType dtype) {
      const graph::View output = graph::normalised(graph::dense_view(add_temporary(graph, dtype, 1), ones));
      graph.nodes.push_back({.kernel = kernel, .inputs = std::move(inputs), .output = output, .detached = true});
      return output;
    };
    const graph::View one = value.shape == ones ? value : add(Kernel::Sum, {value}, graph.dtype(value));
    const graph::View never = add(Kernel::Less, {one, one}, DType::Bool);
    graph.expectations.push_back({graph.nodes.size(), never, {std::byte{0}}});
  }
}

// A result whose extents vary was recorded with no gaps, which its variable has. Gives the buffer with the gaps.
BufferId spread_varying_result(BoundGraph& bound, const Array& array, const Run::Binding& binding) {
  graph::Graph& graph = bound.graph;
  graph::View recorded{binding.buffer, 0, binding.recorded, binding.recorded};
  const Shape axes = ops::axes_by_stride({array.shape, array.strides});
  for (std::int64_t step = 1, position = axes.size(); position-- > 0;) {
    const auto axis = static_cast<int>(axes[static_cast<int>(position)]);
    recorded.strides[axis] = std::exchange(step, step * recorded.shape[axis]);
  }
  graph.buffers[binding.buffer].role = Role::Temporary;
  const BufferId result = add_temporary(graph, array.dtype, ops::span_of({array.shape, array.strides}).high);
  const graph::View part = graph::normalised({result, 0, binding.recorded, array.strides});
  graph.buffers[result].role = Role::Result;
  graph.buffers[result].part = std::make_shared<graph::View>(part);
  graph.nodes.push_back({Kernel::Copy, {recorded}, part});
  bound.variables.resize(graph.buffers.size());
  bound.variables[result] = std::exchange(bound.variables[binding.buffer], std::nullopt);
  return result;
}

}  // namespace

BoundGraph bind(const Flow& flow, const Run& run, const Sources& sources, const BitSet& live, bool for_gradient) {
  BoundGraph bound{run.graph, std::vector<std::optional<Variable>>(run.graph.buffers.size())};
  for (graph::Buffer& buffer : bound.graph.buffers) buffer.alias_sets = 0;
  if (for_gradient) mark_applications(bound.graph, run.applications);
  bind_buffers(bound, flow, run, sources, live);
  keep_unused_results(bound.graph);
  for (const bool results : {false, true}) {
    for (const Run::Binding& binding : run.bindings) {
      const auto* id = std::get_if<ArrayId>(&binding.variable);
      if (is_result(run, binding) != results || id == nullptr || flow[*id].extents.empty()) continue;
      if (!bound.variables[binding.buffer]) continue;
      const BufferId buffer = results ? spread_varying_result(bound, flow[*id], binding) : binding.buffer;
      bound.varying.push_back({buffer, &flow[*id], binding.recorded});
    }
  }
  return bound;
}

}  // namespace rp::flow
