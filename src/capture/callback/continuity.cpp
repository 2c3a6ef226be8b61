#include "capture/callback/continuity.h"

#include <algorithm>
#include <cstring>

#include "flow/lower/sources.h"

namespace rp::capture {
namespace {

using flow::Variable;

// A branch cut of a complex function is a jump. A pole may become one, as in `v / abs(v)` or `arctan(1 / x)`.
bool is_continuous(Kernel kernel, DType output) {
  using enum Kernel;
  using enum Family;
  if (!is_float(output)) return false;
  return is_one_of(family(kernel), Reduction, Family::Matmul, Scan, Family::Sort, Family::Recurrence, Indexing) ||
         is_one_of(kernel, Copy, Negative, Abs, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Asin, Acos, Atan, Sinh, Cosh, Tanh,
                   Asinh, Acosh, Erf, Exp2, Log2, Log10, Cbrt, Erfc, Erfcx, Add, Subtract, Multiply, Maximum, Minimum,
                   Where, SparseProduct, Determinant, Expm);
}

bool is_natural_exponent(DType dtype, std::span<const std::byte> bytes) {
  double exponent = -1;
  if (dtype == DType::Float64 && bytes.size() >= sizeof exponent) std::memcpy(&exponent, bytes.data(), sizeof exponent);
  return exponent >= 0;
}

// Spreads the dependences until they stop growing, whatever the order of the instructions. A branch hands on none: what
// it chooses stays the same between fixed times.
class JumpAnalysis {
 public:
  explicit JumpAnalysis(const flow::Flow& flow)
      : flow_(flow), control_(flow), sources_(flow, control_, {}), scalars_(flow.scalars.size()), memory_(sources_.all.size()) {}

  void mark(Variable variable, unsigned dependence) {
    const auto add = [&](unsigned& held) {
      has_grown_ = has_grown_ || (dependence & ~held) != 0;
      held |= dependence;
    };
    if (const auto* array = std::get_if<flow::ArrayId>(&variable)) {
      sources_.viewed_by(*array).each([&](std::size_t source) { add(memory_[source]); });
    } else {
      add(scalars_[flow::number_of(std::get<flow::ScalarId>(variable))]);
    }
  }

  bool finds_jump() {
    while (std::exchange(has_grown_, false) && !may_jump_) {
      for (const flow::BlockId id : control_.order) {
        for (const flow::Instruction& instruction : flow_[id].instructions)
          std::visit([&](const auto& operation) { follow(operation); }, instruction.operation);
        const auto* jump = std::get_if<flow::Jump>(&flow_[id].end);
        for (std::size_t i = 0; jump != nullptr && i < jump->assignments.size(); ++i) {
          const auto& [target, source] = jump->assignments[i];
          if (std::holds_alternative<flow::ScalarId>(target)) mark(target, of(source));
        }
      }
    }
    return may_jump_;
  }

 private:
  unsigned of(Variable variable) const {
    unsigned dependence = 0;
    if (const auto* array = std::get_if<flow::ArrayId>(&variable)) {
      sources_.viewed_by(*array).each([&](std::size_t source) { dependence |= memory_[source]; });
    } else if (const auto scalar = std::get<flow::ScalarId>(variable); scalar != flow::ScalarId::None) {
      dependence = scalars_[flow::number_of(scalar)];
    }
    return dependence;
  }

  // Takes the dependences of all the inputs, and of the last.
  void judge(Kernel kernel, DType output, unsigned all, unsigned last, bool has_natural_exponent) {
    if (is_float(output) && kernel == Kernel::Power && has_natural_exponent) return;
    const unsigned dependence = is_float(output) && kernel == Kernel::Divide ? last : all;
    may_jump_ = may_jump_ || (dependence == OnBoth && !is_continuous(kernel, output));
  }

  void follow(const flow::Compute& compute) {
    const auto [first, second, third] = compute.inputs;
    const unsigned all = of(first) | of(second) | of(third);
    const bool is_natural = second != flow::ScalarId::None && flow_[second].is_constant &&
                            is_natural_exponent(flow_[second].dtype, flow_[second].value);
    judge(compute.kernel, flow_[compute.output].dtype, all, of(second), is_natural);
    mark(compute.output, all);
  }

  void follow(const flow::Load& load) { mark(load.output, of(load.source)); }

  void follow(const flow::Run& run) {
    const graph::Graph& graph = run.graph;
    std::vector<unsigned> buffers(graph.buffers.size());
    for (const flow::Run::Binding& binding : run.bindings) buffers[binding.buffer] = of(binding.variable);
    for (const graph::Node& node : graph.nodes) {
      if (node.inputs.empty()) continue;
      unsigned all = 0;
      for (const graph::View& input : node.inputs) all |= buffers[input.buffer];
      const graph::Buffer& last = graph.buffers[node.inputs.back().buffer];
      judge(node.call != nullptr ? Kernel::Borrowed : node.kernel, graph.dtype(node.output), all,
            buffers[node.inputs.back().buffer], last.size == 1 && is_natural_exponent(last.dtype, last.bytes));
      buffers[node.output.buffer] |= all;
    }
    for (const graph::Expectation& expectation : graph.expectations)
      may_jump_ = may_jump_ || buffers[expectation.view.buffer] == OnBoth;
    for (const flow::Run::Binding& binding : run.bindings) mark(binding.variable, buffers[binding.buffer]);
  }

  // The others take only integers and bools, or make views.
  void follow(const auto& /*operation*/) {}

  const flow::Flow& flow_;
  const flow::Control control_;
  const flow::Sources sources_;
  std::vector<unsigned> scalars_;
  std::vector<unsigned> memory_;  // By source.
  bool has_grown_ = false;
  bool may_jump_ = false;
};

}  // namespace

bool may_have_moving_jump(const flow::Flow& flow, std::span<const std::pair<Variable, Dependence>> inputs) {
  JumpAnalysis analysis(flow);
  for (const auto& [variable, dependence] : inputs) analysis.mark(variable, dependence);
  return analysis.finds_jump();
}

}  // namespace rp::capture
