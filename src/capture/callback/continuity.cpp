#include "capture/callback/continuity.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "flow/lower/sources.h"

namespace rp::capture {
namespace {

using flow::Variable;

// Beside its `Dependence`, what a value may have at points that move. A quotient of smooth functions has no jump, but a
// pole may become one by a kink, as in `v / abs(v)`, or in a function that levels off, as in `arctan(1 / x)`.
constexpr unsigned has_kink = 4;
constexpr unsigned has_pole = 8;

enum class Smoothness : std::uint8_t { Linear, Polynomial, Quotient, Smooth, Continuous, None };

// `exponent` is that of a power, or negative if it is not known. A branch cut of a complex function is a jump.
Smoothness smoothness_of(Kernel kernel, DType output, double exponent) {
  using enum Kernel;
  if (!is_float(output)) return Smoothness::None;
  if (kernel == Power && exponent >= 0)
    return exponent == std::floor(exponent) ? Smoothness::Polynomial : Smoothness::Continuous;
  if (is_one_of(kernel, Copy, Negative, Add, Subtract, Sum, CumSum, Where) || family(kernel) == Family::Indexing)
    return Smoothness::Linear;
  if (is_one_of(kernel, Multiply, Product, CumProduct, Matmul, SparseProduct)) return Smoothness::Polynomial;
  if (kernel == Divide) return Smoothness::Quotient;
  if (is_one_of(kernel, Exp, Expm1, Exp2, Sin, Cos, Atan, Sinh, Cosh, Tanh, Asinh, Erf, Erfc))
    return Smoothness::Smooth;
  return is_one_of(kernel, Abs, Sqrt, Cbrt, Maximum, Minimum, Max, Min) ? Smoothness::Continuous : Smoothness::None;
}

double exponent_in(DType dtype, std::span<const std::byte> bytes) {
  double exponent = -1;
  if (dtype == DType::Float64 && bytes.size() >= sizeof exponent) std::memcpy(&exponent, bytes.data(), sizeof exponent);
  return exponent;
}

bool moves(unsigned marks) { return (marks & OnBoth) == OnBoth; }

// Spreads the marks until they stop growing, whatever the order of the instructions. A branch hands on none: what
// it chooses stays the same between fixed times.
class JumpAnalysis {
 public:
  explicit JumpAnalysis(const flow::Flow& flow)
      : flow_(flow),
        control_(flow),
        sources_(flow, control_, {}),
        scalars_(flow.scalars.size()),
        memory_(sources_.all.size()) {}

  void mark(Variable variable, unsigned marks) {
    const auto add = [&](unsigned& held) {
      has_grown_ = has_grown_ || (marks & ~held) != 0;
      held |= marks;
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
    unsigned marks = 0;
    if (const auto* array = std::get_if<flow::ArrayId>(&variable)) {
      sources_.viewed_by(*array).each([&](std::size_t source) { marks |= memory_[source]; });
    } else if (const auto scalar = std::get<flow::ScalarId>(variable); scalar != flow::ScalarId::None) {
      marks = scalars_[flow::number_of(scalar)];
    }
    return marks;
  }

  // The marks of a result, from those of all its inputs and of the last.
  unsigned judge(Smoothness smoothness, unsigned all, unsigned last) {
    if (!moves(all) || smoothness == Smoothness::Linear) return all;
    if (smoothness == Smoothness::Quotient && moves(last)) all |= has_pole;
    const bool keeps_poles =
        is_one_of(smoothness, Smoothness::Polynomial, Smoothness::Quotient) && (all & has_kink) == 0;
    may_jump_ = may_jump_ || smoothness == Smoothness::None || ((all & has_pole) != 0 && !keeps_poles);
    return smoothness == Smoothness::Continuous ? all | has_kink : all;
  }

  void follow(const flow::Compute& compute) {
    const auto [first, second, third] = compute.inputs;
    const bool is_known = second != flow::ScalarId::None && flow_[second].is_constant;
    const double exponent = is_known ? exponent_in(flow_[second].dtype, flow_[second].value) : -1;
    const Smoothness smoothness = smoothness_of(compute.kernel, flow_[compute.output].dtype, exponent);
    mark(compute.output, judge(smoothness, of(first) | of(second) | of(third), of(second)));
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
      const double exponent = last.size == 1 ? exponent_in(last.dtype, last.bytes) : -1;
      const Smoothness smoothness =
          node.call != nullptr ? Smoothness::None : smoothness_of(node.kernel, graph.dtype(node.output), exponent);
      buffers[node.output.buffer] |= judge(smoothness, all, buffers[node.inputs.back().buffer]);
    }
    for (const graph::Expectation& expectation : graph.expectations)
      may_jump_ = may_jump_ || moves(buffers[expectation.view.buffer]);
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
