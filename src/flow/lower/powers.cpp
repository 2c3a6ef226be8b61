#include "flow/lower/powers.h"

#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "cpu/loops/scalar_ops.h"
#include "graph/passes/passes.h"

namespace rp::flow {
namespace {

template <class T>
class PowerSpeller {
  using View = graph::View;

 public:
  PowerSpeller(graph::Graph& graph, const graph::Node& power, std::vector<graph::Node>& steps)
      : graph_(graph), power_(power), x_(power.inputs[0]), steps_(steps) {}

  bool try_spell() {
    const View& given = power_.inputs[1];
    T exponent{};
    std::memcpy(&exponent, graph_.buffers[given.buffer].bytes.data() + given.offset * sizeof(T), sizeof(T));
    const std::optional<View> result = raise_to(exponent);
    if (!result) return false;
    graph_.buffers.pop_back();
    steps_.back().output = power_.output;
    return true;
  }

 private:
  std::optional<View> raise_to(T exponent) {
    using enum Kernel;
    if (exponent == 2) return step(Multiply, {x_, x_});
    if (exponent == 3) return step(Multiply, {step(Multiply, {x_, x_}), x_});
    if (exponent == 4) {
      const View square = step(Multiply, {x_, x_});
      return step(Multiply, {square, square});
    }
    if (exponent == -1) return step(Divide, {number(1), x_});
    if (exponent == -2) return inverse_product(x_, x_);
    if (exponent == 0.5) return root();
    if (exponent == -0.5) return step(Divide, {number(1), root()});
    if (exponent != 1.5 && exponent != -1.5 && exponent != -2.5) return std::nullopt;
    const View size = step(Abs, {x_});
    if (exponent == 1.5) return step(Multiply, {root(), size});
    const View inverse = inverse_product(root(), size);
    return exponent == -1.5 ? inverse : step(Divide, {inverse, size});
  }

  View root() {
    constexpr T infinity = std::numeric_limits<T>::infinity();
    const View size = step(Kernel::Abs, {step(Kernel::Sqrt, {x_})});
    return step(Kernel::Where, {step(Kernel::Equal, {x_, number(-infinity)}), number(infinity), size});
  }

  View inverse_product(const View& a, const View& b) {
    constexpr T large = cpu::scalar::large_factor<T>;
    const View is_large = step(Kernel::Less, {number(large), step(Kernel::Abs, {b})});
    const View scale = step(Kernel::Where, {is_large, number(1 / large), number(1)});
    return step(Kernel::Divide, {scale, step(Kernel::Multiply, {a, step(Kernel::Multiply, {b, scale})})});
  }

  View number(T value) {
    View view = power_.inputs[1];
    view.buffer = add_constant(graph_, graph_.dtype(x_), &value).buffer;
    view.offset = 0;
    return view;
  }

  View step(Kernel kernel, std::vector<View> inputs) {
    const DType dtype = is_comparison(kernel) ? DType::Bool : graph_.dtype(x_);
    const View output = add_buffer(graph_, graph::Role::Temporary, dtype, power_.output);
    steps_.push_back({kernel, std::move(inputs), output, power_.watched});
    return output;
  }

  graph::Graph& graph_;
  const graph::Node& power_;
  const View& x_;
  std::vector<graph::Node>& steps_;
};

bool has_constant_exponent(const graph::Graph& graph, const graph::Node& node) {
  if (node.kernel != Kernel::Power || !is_float(graph.dtype(node.output))) return false;
  const graph::View& exponent = node.inputs[1];
  const Shape shape = without_repeats(exponent).shape;
  return graph.buffers[exponent.buffer].role == graph::Role::Constant && element_count(shape) == 1;
}

}  // namespace

void spell_out_powers(graph::Graph& graph) {
  if (std::ranges::count(graph.nodes, Kernel::Power, &graph::Node::kernel) == 0) return;
  std::vector<graph::Node> steps;
  for (graph::Node& node : graph.nodes) {
    const bool is_spelt =
        has_constant_exponent(graph, node) &&
        (graph.dtype(node.output) == DType::Float32 ? PowerSpeller<float>(graph, node, steps).try_spell()
                                                    : PowerSpeller<double>(graph, node, steps).try_spell());
    if (!is_spelt) steps.push_back(std::move(node));
  }
  graph.nodes = std::move(steps);
}

}  // namespace rp::flow
