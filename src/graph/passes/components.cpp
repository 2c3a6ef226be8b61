// Gives each coordinate of a table of pairs its own steps. In `x[:, None] - x`, for points in a few dimensions, the
// last axis is too short for a vector. Apart, the coordinates fuse with their sum and with all that follows from it.
#include <algorithm>
#include <map>

#include "cpu/long_sums.h"
#include "cpu/reduction_order.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrites.h"
#include "graph/views.h"

namespace rp::graph {
namespace {

constexpr std::int64_t min_component_elements = 1024;
constexpr std::int64_t max_compared_components = 3;  // The extreme of more may be found by vectors, in another order.
constexpr std::size_t max_component_nodes = 4096;    // Added to a graph, so that it stays quick to compile.

// It keeps the last axis, with an extent of 1.
View component_of(View view, std::int64_t index) {
  const int last = view.shape.size() - 1;
  view.offset += index * view.strides[last];
  view.shape[last] = 1;
  return normalised(view);
}

bool has_components(const Graph& graph, const Node& node) {
  const Shape& shape = node.output.shape;
  if (is_check(node) || shape.size() < 3 || !is_elementwise(node.kernel) || can_fail(graph, node)) return false;
  return shape.back() > 1 && shape.back() <= cpu::max_interleaved && shape[shape.size() - 2] >= 8 &&
         element_count(shape) >= min_component_elements * shape.back() &&
         covers(node.output, graph.buffers[node.output.buffer]);
}

View with_axes_of(View view, const Shape& axes) {
  const View given = view;
  for (int axis = 0; axis < axes.size(); ++axis) {
    view.shape[axis] = given.shape[static_cast<int>(axes[axis])];
    view.strides[axis] = given.strides[static_cast<int>(axes[axis])];
  }
  return view;
}

class ComponentSplitter {
 public:
  explicit ComponentSplitter(Graph& graph) : graph_(graph), usage_(find_usage(graph)) {}

  void run() {
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
      const bool has_room = nodes_.size() < index + max_component_nodes;
      const Node& node = graph_.nodes[index];
      if (!(has_room && split_map(in_order_of_splits(node))) && !split_reduction(node)) nodes_.push_back(node);
    }
    graph_.nodes = std::move(nodes_);
    remove_dead_nodes(graph_);
  }

 private:
  struct Split {
    View whole;
    std::vector<View> components;
  };

  const std::vector<View>* components_of(const View& view) const {
    const auto found = splits_.find(view.buffer);
    return found != splits_.end() && found->second.whole == view ? &found->second.components : nullptr;
  }

  // An elementwise node may take its axes in any order, so it follows an operand that has been split.
  Node in_order_of_splits(Node node) const {
    if (is_check(node) || !is_elementwise(node.kernel)) return node;
    for (const View& input : node.inputs) {
      const auto found = splits_.find(input.buffer);
      if (found == splits_.end() || found->second.whole.shape.size() != input.shape.size()) continue;
      Shape axes;
      for (const std::int64_t stride : found->second.whole.strides) {
        const auto axis = std::ranges::find(input.strides, stride) - input.strides.begin();
        if (axis < input.shape.size() && std::ranges::count(axes, axis) == 0) axes.push_back(axis);
      }
      if (axes.size() != input.shape.size()) continue;
      for (View& view : node.inputs) view = with_axes_of(view, axes);
      node.output = with_axes_of(node.output, axes);
      break;
    }
    return node;
  }

  View add_value(Node node, const View& like) {
    node.output = add_buffer(graph_, Role::Temporary, graph_.dtype(like), like);
    return nodes_.emplace_back(std::move(node)).output;
  }

  // The components are also put together, for any reader that cannot take them apart.
  bool split_map(const Node& node) {
    if (!has_components(graph_, node) || usage_[node.output.buffer].writes != 1) return false;
    const auto is_cheap = [&](const View& input) {
      return components_of(input) != nullptr || input.strides.back() == 0 ||
             8 * element_count(without_repeats(input).shape) <= element_count(input.shape);
    };
    if (!std::ranges::all_of(node.inputs, is_cheap)) return false;
    Split split{node.output};
    for (std::int64_t index = 0; index < node.output.shape.back(); ++index) {
      Node part = node;
      for (View& input : part.inputs) {
        const std::vector<View>* known = components_of(input);
        const bool is_scattered = known == nullptr && input.strides.back() != 0;
        input = known != nullptr ? (*known)[index] : component_of(input, index);
        if (is_scattered) nodes_.push_back(copy_aside(graph_, input));
      }
      const View place = component_of(node.output, index);
      split.components.push_back(add_value(std::move(part), place));
      nodes_.push_back({Kernel::Copy, {split.components.back()}, place});
    }
    splits_[node.output.buffer] = std::move(split);
    return true;
  }

  // Each element's terms meet in the same order as before.
  bool split_reduction(const Node& node) {
    const bool adds = is_sum(node.kernel);
    if (!(adds || is_one_of(node.kernel, Kernel::Max, Kernel::Min)) || !is_float(graph_.dtype(node.output)))
      return false;
    const std::vector<View>* terms = components_of(node.inputs[0]);
    const Shape& shape = node.inputs[0].shape;
    if (terms == nullptr || node.inputs[0] != dense_view(node.inputs[0].buffer, shape)) return false;
    const auto axis = static_cast<int>(std::ranges::mismatch(shape, node.output.shape).in1 - shape.begin());
    if (axis == shape.size() || element_count(node.output.shape) * shape[axis] != element_count(shape)) return false;
    if (!adds && (axis != shape.size() - 1 || shape.back() > max_compared_components)) return false;
    if (axis == shape.size() - 1) {
      add_components(node, *terms);
      return true;
    }
    const bool is_by_rows = axis == shape.size() - 2;
    if (is_by_rows &&
        (!cpu::adds_as_rows(shape.back(), shape[axis]) || element_count(node.output.shape) == shape.back())) {
      return false;
    }
    for (std::int64_t index = 0; index < shape.back(); ++index) {
      const View place = component_of(node.output, index);
      const View total = add_value({node.kernel, {(*terms)[index]}, {}, node.watched}, place);
      nodes_.push_back({Kernel::Copy, {total}, place});
    }
    return true;
  }

  void add_components(const Node& node, const std::vector<View>& terms) {
    const DType dtype = graph_.dtype(node.output);
    const auto layout_of = [&](const View& view) {
      return cpu::Array{nullptr, dtype, view.shape.size(), view.shape.data(), view.strides.data()};
    };
    std::vector<View> stack;
    for (const auto term : cpu::reduction_order(node.kernel, layout_of(node.inputs[0]), layout_of(node.output))) {
      if (term) {
        stack.push_back(terms[*term]);
        continue;
      }
      const View last = stack.back();
      stack.pop_back();
      stack.back() = add_value({combiner(node.kernel), {stack.back(), last}, {}, node.watched}, last);
    }
    constexpr double zero = 0;  // As a float too.
    if (node.kernel == Kernel::Sum) stack.push_back(spread(add_constant(graph_, dtype, &zero), node.output));
    nodes_.push_back({node.kernel == Kernel::Sum ? Kernel::Add : Kernel::Copy, stack, node.output});
  }

  Graph& graph_;
  const std::vector<Usage> usage_;
  std::vector<Node> nodes_;
  std::map<BufferId, Split> splits_;
};

}  // namespace

void split_components(Graph& graph) {
  const auto suits = [&](const Node& node) { return has_components(graph, node); };
  if (std::ranges::any_of(graph.nodes, suits)) ComponentSplitter(graph).run();
}

}  // namespace rp::graph
