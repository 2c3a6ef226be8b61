// Reads through concatenations. A stencil written with `roll` would copy its whole array for each neighbour. Instead
// the expression is cut into boxes, in each of which every concatenation is a view of one of its pieces.
#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "graph/passes/passes.h"
#include "graph/passes/rewrites.h"
#include "graph/views.h"

namespace rp::graph {
namespace {

constexpr std::int64_t min_cut_elements = 4096;
constexpr std::int64_t min_box_elements = 512;  // On average.
constexpr std::int64_t max_boxes = 32;
constexpr std::int64_t max_added_nodes = 2048;  // To a graph, so that it stays quick to compile.
constexpr std::size_t max_expression_nodes = 64;

View box_of(View view, const Shape& corner, const Shape& shape) {
  for (int axis = 0; axis < shape.size(); ++axis) view.offset += corner[axis] * view.strides[axis];
  view.shape = shape;
  return normalised(view);
}

class PieceReader {
 public:
  explicit PieceReader(Graph& graph) : graph_(graph), usage_(find_usage(graph)), writers_(graph.buffers.size()) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      if (is_check(graph.nodes[index])) continue;
      const BufferId target = graph.nodes[index].output.buffer;
      (graph.buffers[target].alias_sets != 0 ? aliased_writers_ : writers_[target]).push_back(index);
    }
  }

  void run() {
    std::vector<bool> is_taken(graph_.nodes.size());
    std::map<int, std::vector<Node>> replacements;
    for (int root = static_cast<int>(graph_.nodes.size()) - 1; root >= 0 && added_ < max_added_nodes; --root) {
      if (is_taken[root] || !defines_large_value(graph_.nodes[root])) continue;
      const Expression expression = expression_at(root);
      for (const int node : expression.nodes) is_taken[node] = true;
      if (std::vector<Node> boxes = cut(expression); !boxes.empty()) replacements[root] = std::move(boxes);
    }
    if (replacements.empty()) return;
    Insertions insertions;
    for (auto& [root, boxes] : replacements) {
      graph_.nodes[root] = std::move(boxes.back());
      boxes.pop_back();
      for (Node& node : boxes) insertions.emplace_back(root, std::move(node));
    }
    insert_nodes(graph_, std::move(insertions));
    remove_dead_nodes(graph_);
  }

 private:
  // By where they start along the axis.
  struct Concatenation {
    int axis = 0;
    std::map<std::int64_t, View> pieces;
  };
  // Elementwise nodes of one shape. Nothing else reads the values of any but the last.
  struct Expression {
    std::set<int> nodes;
    std::map<BufferId, Concatenation> concatenations;
  };

  bool defines_large_value(const Node& node) const {
    return !is_check(node) && is_elementwise(node.kernel) && element_count(node.output.shape) >= min_cut_elements &&
           !can_fail(graph_, node) && usage_[node.output.buffer].writes == 1 &&
           covers(node.output, graph_.buffers[node.output.buffer]);
  }

  // Whether what the node at `from` reads is still there at `to`.
  bool inputs_last(int from, int to) const {
    return std::ranges::all_of(graph_.nodes[from].inputs, [&](const View& input) {
      const std::vector<int>& writers =
          graph_.buffers[input.buffer].alias_sets != 0 ? aliased_writers_ : writers_[input.buffer];
      const auto next = std::ranges::lower_bound(writers, from);
      return next == writers.end() || *next > to;
    });
  }

  std::optional<Concatenation> concatenation_of(const View& view, int root) const {
    if (view != dense_view(view.buffer, view.shape) || std::ssize(writers_[view.buffer]) > max_boxes) return {};
    const Shape& first = graph_.nodes[writers_[view.buffer][0]].output.shape;
    if (first.size() != view.shape.size() || first == view.shape) return {};
    Concatenation found{static_cast<int>(std::ranges::mismatch(first, view.shape).in1 - first.begin())};
    Shape corner = Shape::filled(first.size(), 0);
    Shape shape = view.shape;
    for (const int writer : writers_[view.buffer]) {
      const Node& copy = graph_.nodes[writer];
      if (copy.kernel != Kernel::Copy || copy.output.shape.size() != shape.size()) return {};
      shape[found.axis] = copy.output.shape[found.axis];
      if (copy.output != box_of(view, corner, shape) || graph_.dtype(copy.inputs[0]) != graph_.dtype(view)) return {};
      if (!inputs_last(writer, root)) return {};
      found.pieces[corner[found.axis]] = copy.inputs[0];
      corner[found.axis] += shape[found.axis];
    }
    return corner[found.axis] == view.shape[found.axis] ? std::optional(found) : std::nullopt;
  }

  Expression expression_at(int root) const {
    Expression expression{{root}};
    for (std::vector<int> open{root}; !open.empty();) {
      const int reader = open.back();
      open.pop_back();
      const std::vector<View>& inputs = graph_.nodes[reader].inputs;
      for (const View& input : inputs) {
        const Usage& use = usage_[input.buffer];
        const auto differs = [&](const View& other) { return other.buffer == input.buffer && other != input; };
        if (graph_.buffers[input.buffer].role != Role::Temporary || use.writes == 0 || use.last_write >= reader ||
            std::ranges::any_of(inputs, differs)) {
          continue;
        }
        const Node& writer = graph_.nodes[use.last_write];
        if (use.writes > 1) {
          if (const auto found = concatenation_of(input, root)) expression.concatenations[input.buffer] = *found;
        } else if (use.readers == 1 && defines_large_value(writer) && writer.output == input &&
                   inputs_last(use.last_write, root) && expression.nodes.size() < max_expression_nodes) {
          if (expression.nodes.insert(use.last_write).second) open.push_back(use.last_write);
        }
      }
    }
    return expression;
  }

  // Nothing if it would not pay. The value no longer fuses with its readers, which costs as much as one copy.
  std::vector<Node> cut(const Expression& expression) {
    if (expression.concatenations.size() < 2) return {};
    const Shape whole = graph_.nodes[*expression.nodes.rbegin()].output.shape;
    std::vector<std::set<std::int64_t>> starts(whole.size(), {0});
    for (const auto& [buffer, concatenation] : expression.concatenations) {
      for (const auto& [start, piece] : concatenation.pieces) starts[concatenation.axis].insert(start);
    }
    std::int64_t boxes = 1;
    for (const auto& along : starts) boxes = std::min(boxes * std::ssize(along), max_boxes + 1);
    if (boxes > max_boxes || boxes * min_box_elements > element_count(whole)) return {};
    std::vector<Node> nodes;
    for (std::int64_t box = 0; box < boxes; ++box) {
      Shape corner = whole;
      Shape shape = whole;
      for (std::int64_t axis = 0, rest = box; axis < whole.size(); rest /= std::ssize(starts[axis++])) {
        auto start = std::next(starts[axis].begin(), rest % std::ssize(starts[axis]));
        corner[axis] = *start++;
        shape[axis] = (start != starts[axis].end() ? *start : whole[axis]) - corner[axis];
      }
      add_box(expression, corner, shape, nodes);
    }
    added_ += std::ssize(nodes);
    return nodes;
  }

  void add_box(const Expression& expression, const Shape& corner, const Shape& shape, std::vector<Node>& nodes) {
    std::map<BufferId, View> values;
    const auto read = [&](const View& input) {
      if (const auto value = values.find(input.buffer); value != values.end()) return value->second;
      const auto found = expression.concatenations.find(input.buffer);
      if (found == expression.concatenations.end() || input != dense_view(input.buffer, input.shape)) {
        return box_of(input, corner, shape);
      }
      const auto& [axis, pieces] = found->second;
      const auto& [start, piece] = *std::prev(pieces.upper_bound(corner[axis]));
      Shape inside = corner;
      inside[axis] -= start;
      return box_of(piece, inside, shape);
    };
    for (const int index : expression.nodes) {
      Node node = graph_.nodes[index];
      for (View& input : node.inputs) input = read(input);
      if (index == *expression.nodes.rbegin()) {
        node.output = box_of(node.output, corner, shape);
      } else {
        const BufferId own = add_temporary(graph_, graph_.dtype(node.output), element_count(shape));
        node.output = values[node.output.buffer] = dense_view(own, shape);
      }
      nodes.push_back(std::move(node));
    }
  }

  Graph& graph_;
  const std::vector<Usage> usage_;
  std::vector<std::vector<int>> writers_;  // By buffer, but for the Inputs that may share memory.
  std::vector<int> aliased_writers_;
  std::int64_t added_ = 0;
};

}  // namespace

void read_through_concatenations(Graph& graph) {
  const auto is_large_piece = [&](const Node& node) {
    if (node.kernel != Kernel::Copy) return false;
    const Buffer& target = graph.buffers[node.output.buffer];
    return target.role == Role::Temporary && target.size >= min_cut_elements && !covers(node.output, target);
  };
  if (std::ranges::any_of(graph.nodes, is_large_piece)) PieceReader(graph).run();
}

}  // namespace rp::graph
