#include "capture/callback/continuity.h"

#include <algorithm>

#include "core/bit_set.h"
#include "flow/lower/sources.h"

namespace rp::capture {
namespace {

using flow::Variable;

// Wherever its result is finite, and a float. A branch cut of a complex function is a jump.
bool is_continuous(Kernel kernel, DType output) {
  using enum Kernel;
  if (!is_float(output)) return false;
  if (is_one_of(family(kernel), Family::Reduction, Family::Matmul, Family::Scan, Family::Sort, Family::Recurrence,
                Family::Indexing, Family::Sparse)) {
    return true;
  }
  return is_one_of(kernel, Copy, Negative, Abs, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh,
                   Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Exp2, Log2, Log10, Cbrt, Erfc, Erfcx, Gamma, LogGamma,
                   NormalQuantile, TanhSlope, Add, Subtract, Multiply, Maximum, Minimum, Power, Divide, Polygamma, Gate,
                   Where, Solve, SolveLower, Cholesky, Determinant, Expm);
}

// Marks what depends on the variables, whatever the order of the instructions. Only floats are ever marked, since it
// stops at the first step.
class Dependence {
 public:
  Dependence(const flow::Flow& flow, std::span<const Variable> variables)
      : flow_(flow),
        control_(flow),
        sources_(flow, control_, {}),
        scalars_(flow.scalars.size()),
        memory_(sources_.all.size()) {
    for (const Variable variable : variables) mark(variable);
  }

  bool finds_step() {
    while (std::exchange(has_grown_, false) && !has_step_) {
      for (const flow::BlockId id : control_.order) {
        for (const flow::Instruction& instruction : flow_[id].instructions)
          std::visit([&](const auto& operation) { follow(operation); }, instruction.operation);
        const auto* jump = std::get_if<flow::Jump>(&flow_[id].end);
        for (std::size_t i = 0; jump != nullptr && i < jump->assignments.size(); ++i) {
          const auto& [target, source] = jump->assignments[i];
          if (std::holds_alternative<flow::ScalarId>(target) && is_marked(source)) mark(target);
        }
      }
    }
    return has_step_;
  }

 private:
  bool is_marked(Variable variable) const {
    if (const auto* array = std::get_if<flow::ArrayId>(&variable)) return memory_.meets(sources_.viewed_by(*array));
    const auto scalar = std::get<flow::ScalarId>(variable);
    return scalar != flow::ScalarId::None && scalars_.contains(flow::number_of(scalar));
  }

  void mark(Variable variable) {
    if (const auto* array = std::get_if<flow::ArrayId>(&variable)) {
      has_grown_ = memory_.merge(sources_.viewed_by(*array)) || has_grown_;
    } else if (!is_marked(variable)) {
      scalars_.insert(flow::number_of(std::get<flow::ScalarId>(variable)));
      has_grown_ = true;
    }
  }

  void follow(const flow::Compute& compute) {
    if (std::ranges::none_of(compute.inputs, [&](flow::ScalarId input) { return is_marked(input); })) return;
    has_step_ = has_step_ || !is_continuous(compute.kernel, flow_[compute.output].dtype);
    mark(compute.output);
  }

  void follow(const flow::Load& load) {
    if (is_marked(load.source)) mark(load.output);
  }

  void follow(const flow::Run& run) {
    const graph::Graph& graph = run.graph;
    BitSet buffers(graph.buffers.size());
    for (const flow::Run::Binding& binding : run.bindings) {
      if (is_marked(binding.variable)) buffers.insert(binding.buffer);
    }
    const auto shows = [&](const graph::View& view) { return buffers.contains(view.buffer); };
    for (const graph::Node& node : graph.nodes) {
      if (std::ranges::none_of(node.inputs, shows)) continue;
      has_step_ = has_step_ || node.call != nullptr || !is_continuous(node.kernel, graph.dtype(node.output));
      buffers.insert(node.output.buffer);
    }
    has_step_ = has_step_ || std::ranges::any_of(graph.expectations, shows, &graph::Expectation::view);
    for (const flow::Run::Binding& binding : run.bindings) {
      if (buffers.contains(binding.buffer)) mark(binding.variable);
    }
  }

  // The others take only integers and bools, or make views.
  void follow(const auto& /*operation*/) {}

  const flow::Flow& flow_;
  const flow::Control control_;
  const flow::Sources sources_;
  BitSet scalars_;
  BitSet memory_;  // By source.
  bool has_grown_ = false;
  bool has_step_ = false;
};

}  // namespace

bool is_continuous_in(const flow::Flow& flow, std::span<const Variable> variables) {
  return !Dependence(flow, variables).finds_step();
}

}  // namespace rp::capture
