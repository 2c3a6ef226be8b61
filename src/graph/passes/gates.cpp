// A masked derivative is gated after each of its factors. One gate, after the last, gives the same bits: a product is
// zero or NaN wherever the first gate closes, and elsewhere only the signs of zeros differ until it is gated.
#include <algorithm>

#include "graph/passes/passes.h"
#include "graph/passes/rewrites.h"
#include "graph/views.h"

namespace rp::graph {
namespace {

constexpr int max_scalings = 4;

class GateDropper {
 public:
  explicit GateDropper(Graph& graph) : graph_(graph), usage_(find_usage(graph)), readers_(graph.buffers.size()) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      for (const View& input : graph.nodes[index].inputs) {
        const int writer = usage_[input.buffer].last_write;
        if (writer >= 0 && graph.nodes[writer].kernel == Kernel::Gate) readers_[input.buffer].push_back(index);
      }
    }
  }

  void run() {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& gate = graph_.nodes[index];
      if (gate.kernel != Kernel::Gate || !is_float(graph_.dtype(gate.output)) || !is_private(gate.output)) continue;
      const std::vector<int>& readers = readers_[gate.output.buffer];
      const auto is_final = [&](const View& input) { return usage_[input.buffer].last_write < index; };
      const auto can_do_without = [&](int reader) {
        const Node& node = graph_.nodes[reader];
        return reader > index && (is_gated_by(node, gate.output) || scales(node, gate.output, gate.output));
      };
      if (!std::ranges::all_of(gate.inputs, is_final) || !std::ranges::all_of(readers, can_do_without)) continue;
      for (const int reader : readers) {
        Node& node = graph_.nodes[reader];
        std::ranges::replace(node.inputs, gate.output, gate.inputs[node.kernel == Kernel::Gate ? 0 : 1]);
      }
    }
  }

 private:
  bool is_private(const View& view) const {
    return graph_.buffers[view.buffer].role == Role::Temporary && usage_[view.buffer].writes == 1;
  }

  static bool is_gated_by(const Node& node, const View& witness) {
    return node.kernel == Kernel::Gate && node.inputs[0] == witness && node.inputs[1].buffer != witness.buffer;
  }

  // Whether the node multiplies `value` by something else, for nothing but more such steps and then a gate by
  // `witness`.
  bool scales(const Node& node, const View& value, const View& witness, int steps = max_scalings) const {
    if (steps == 0 || !is_one_of(node.kernel, Kernel::Multiply, Kernel::Divide, Kernel::Negative)) return false;
    const View& factor = node.kernel == Kernel::Multiply && node.inputs[1] == value ? node.inputs[1] : node.inputs[0];
    if (factor != value || std::ranges::count(node.inputs, value.buffer, &View::buffer) != 1) return false;
    const Usage& use = usage_[node.output.buffer];
    if (!is_private(node.output) || use.readers != 1) return false;
    const Node& next = graph_.nodes[use.last_read];
    if (is_gated_by(next, witness)) return next.inputs[1] == node.output;
    return scales(next, node.output, witness, steps - 1);
  }

  Graph& graph_;
  const std::vector<Usage> usage_;
  std::vector<std::vector<int>> readers_;  // By buffer, of those that gates write.
};

}  // namespace

void drop_inner_gates(Graph& graph) {
  if (std::ranges::count(graph.nodes, Kernel::Gate, &Node::kernel) < 2) return;
  GateDropper(graph).run();
  remove_dead_nodes(graph);
}

}  // namespace rp::graph
