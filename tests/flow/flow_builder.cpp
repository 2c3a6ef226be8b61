#include "flow/flow_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <stdexcept>

#include "ops/helpers.h"
#include "reprise/reprise.h"
#include "tensor/recorder.h"

namespace rp::testing {
namespace {

using Kind = FlowBuilder::Subscript::Kind;

struct Slice {
  std::int64_t start;
  std::int64_t length;
};

Slice resolve(std::optional<std::int64_t> start, std::optional<std::int64_t> stop, std::int64_t step,
              std::int64_t extent) {
  const auto clamped = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + extent : bound, step < 0 ? -1 : 0,
                                    step < 0 ? extent - 1 : extent);
  };
  Slice slice{start ? clamped(*start) : step < 0 ? extent - 1 : 0, 0};
  const std::int64_t end = stop ? clamped(*stop) : step < 0 ? -1 : extent;
  slice.length = std::max<std::int64_t>((end - slice.start + step + (step < 0 ? 1 : -1)) / step, 0);
  return slice;
}

std::int64_t integer_of(const flow::Bits& bits) { return std::bit_cast<std::array<std::int64_t, 2>>(bits)[0]; }

flow::Bits first_element(const Tensor& x) {
  flow::Bits bits{};
  std::memcpy(bits.data(), ops::address_of(x), static_cast<std::size_t>(item_size(x.dtype())));
  return bits;
}

}  // namespace

void expect_true(const Tensor& condition) {
  const bool holds = condition.item<bool>();
  if (ops::Recorder* recorder = ops::this_thread.recorder) {
    recorder->graph.expectations.back().bytes = {std::byte{1}};
  } else if (!holds) {
    throw ValueError("it does not hold");
  }
}

ScalarId FlowBuilder::scalar(DType dtype) {
  flow.scalars.push_back({dtype});
  return static_cast<ScalarId>(flow.scalars.size() - 1);
}

ScalarId FlowBuilder::constant(DType dtype, flow::Bits value) {
  const ScalarId id = scalar(dtype);
  flow.scalars.back() = {dtype, true, value};
  return id;
}

ArrayId FlowBuilder::array(flow::Array described) {
  flow.arrays.push_back(std::move(described));
  return static_cast<ArrayId>(flow.arrays.size() - 1);
}

ScalarId FlowBuilder::input(DType dtype, flow::Bits value) {
  entry.emplace_back(value);
  return std::get<ScalarId>(flow.entry.emplace_back(scalar(dtype)));
}

ArrayId FlowBuilder::input(const Tensor& x) {
  entry.emplace_back(x);
  return std::get<ArrayId>(flow.entry.emplace_back(array({x.dtype(), x.shape(), x.strides()})));
}

BlockId FlowBuilder::block() {
  flow.blocks.emplace_back();
  return static_cast<BlockId>(flow.blocks.size() - 1);
}

void FlowBuilder::add(decltype(flow::Instruction::operation) operation) {
  flow[present].instructions.push_back({std::move(operation), failure});
}

ScalarId FlowBuilder::compute(Kernel kernel, std::vector<ScalarId> inputs, bool checked) {
  flow::Compute operation{kernel, checked, scalar(output_type(kernel, flow[inputs.back()].dtype))};
  std::ranges::copy(inputs, operation.inputs.begin());
  add(operation);
  return operation.output;
}

ScalarId FlowBuilder::convert(ScalarId input, DType dtype, bool checked) {
  const ScalarId output = scalar(dtype);
  add(flow::Compute{Kernel::Copy, checked, output, {input, ScalarId::None, ScalarId::None}});
  return output;
}

ArrayId FlowBuilder::select(ArrayId source, std::vector<Subscript> subscripts) {
  const flow::Array from = flow[source];
  flow::Array to{from.dtype};
  for (int axis = 0; const Subscript& subscript : subscripts) {
    if (subscript.kind == Kind::Slice) {
      bool varies = !from.extents.empty() && from.extents[axis] != ScalarId::None;
      const auto bound = [&](ScalarId id) -> std::optional<std::int64_t> {
        if (id == ScalarId::None) return std::nullopt;
        varies |= !flow[id].is_constant;
        return integer_of(flow[id].value);
      };
      const Slice slice = resolve(bound(subscript.start), bound(subscript.stop), subscript.step, from.shape[axis]);
      to.shape.push_back(varies ? resolve({}, {}, subscript.step, from.shape[axis]).length : slice.length);
      to.strides.push_back(from.strides[axis] * subscript.step);
      to.extents.push_back(varies ? scalar(DType::Int64) : ScalarId::None);
    }
    ++axis;
  }
  if (std::ranges::count(to.extents, ScalarId::None) == std::ssize(to.extents)) to.extents.clear();
  const ArrayId output = array(std::move(to));
  add(flow::Select{output, source, std::move(subscripts)});
  return output;
}

std::vector<Variable> FlowBuilder::run(const std::vector<Variable>& inputs, const Code& code, std::int64_t extent) {
  flow::Run run{.elastic = true};
  ops::Recorder recorder;
  Tensors arguments;
  std::int64_t most = 0;
  for (const Variable input : inputs) {
    const auto* id = std::get_if<ArrayId>(&input);
    const flow::Array array = id != nullptr ? flow[*id] : flow::Array{flow[std::get<ScalarId>(input)].dtype};
    ops::Layout layout{array.shape, array.strides};
    for (int axis = 0; axis < std::ssize(array.extents); ++axis) {
      if (array.extents[axis] != ScalarId::None) most = std::max(most, std::exchange(layout.shape[axis], extent));
    }
    const ops::Span span = ops::span_of(layout);
    layout.offset = -span.low;
    arguments.push_back(ops::alias(ones({span.high - span.low}, array.dtype), layout));
    run.bindings.push_back({recorder.inputs[recorder.add_input(arguments.back())].buffer, input, layout.shape});
  }
  const ops::Override recording(ops::this_thread.recorder, &recorder);
  std::vector<Variable> results;
  for (const Tensor& x : code(arguments)) {
    flow::Array described{x.dtype(), x.shape(), x.strides()};
    if (x.shape() == Shape{extent}) described = {x.dtype(), {most}, {1}, {scalar(DType::Int64)}};
    results.push_back(x.ndim() == 0 && !is_float(x.dtype()) ? Variable(scalar(x.dtype())) : array(described));
    const graph::BufferId buffer = recorder.view_of(x).buffer;
    recorder.graph.buffers[buffer].role = graph::Role::Result;
    run.bindings.push_back({buffer, results.back(), x.shape()});
  }
  run.graph = recorder.graph;
  run.applications = recorder.applications;
  codes_[{present, flow[present].instructions.size()}] = code;
  add(std::move(run));
  return results;
}

void FlowBuilder::jump(BlockId target, std::vector<flow::Jump::Assignment> assignments) {
  flow[present].end = flow::Jump{target, std::move(assignments)};
}

BlockId FlowBuilder::exit(std::vector<Variable> variables) {
  const BlockId id = block();
  flow[id].end = flow::Exit{std::move(variables)};
  return id;
}

void FlowBuilder::loop(ScalarId count, const std::vector<Variable>& carried,
                       const std::function<std::vector<Variable>(ScalarId)>& body) {
  const ScalarId counter = scalar(DType::Int64);
  const BlockId head = block();
  const BlockId after = block();
  jump(head, {{counter, constant(0)}});
  present = head;
  add(flow::Poll{});
  const ScalarId goes_on = compute(Kernel::Less, {counter, count});
  flow[present].instructions.push_back({flow::Check{goes_on}, after});
  const std::vector<Variable> next = body(counter);
  std::vector<flow::Jump::Assignment> assignments{{counter, compute(Kernel::Add, {counter, constant(1)})}};
  for (std::size_t i = 0; i < carried.size(); ++i) assignments.push_back({carried[i], next[i]});
  jump(head, std::move(assignments));
  present = after;
}

// It takes every Compute to be unchecked, and every Poll to pass.
class FlowBuilder::Evaluator {
 public:
  explicit Evaluator(const FlowBuilder& builder) : builder_(builder), flow_(builder.flow) {}

  FlowOutcome run(const std::vector<FlowValue>& entry) {
    for (std::size_t i = 0; i < entry.size(); ++i) values_[flow_.entry[i]] = entry[i];
    for (block_ = BlockId{0};;) {
      const std::vector<flow::Instruction>& code = flow_[block_].instructions;
      const auto step = [&](const auto& operation) { return this->step(operation); };
      for (position_ = 0; position_ < code.size() && std::visit(step, code[position_].operation);) ++position_;
      if (position_ < code.size()) {
        block_ = code[position_].fails_to;
      } else if (const auto* jump = std::get_if<flow::Jump>(&flow_[block_].end)) {
        std::vector<FlowValue> sources;
        for (const auto& [target, source] : jump->assignments) sources.push_back(value(source));
        for (std::size_t i = 0; i < sources.size(); ++i) values_[jump->assignments[i].target] = sources[i];
        block_ = jump->target;
      } else {
        outcome_.exit = block_;
        for (const Variable variable : std::get<flow::Exit>(flow_[block_].end).variables) {
          outcome_.values.push_back(value(variable));
        }
        return std::move(outcome_);
      }
    }
  }

 private:
  FlowValue value(Variable variable) const {
    const auto* id = std::get_if<ScalarId>(&variable);
    return id != nullptr && flow_[*id].is_constant ? flow_[*id].value : values_.at(variable);
  }
  Tensor tensor(Variable variable) const {
    const auto* id = std::get_if<ScalarId>(&variable);
    const FlowValue held = value(variable);
    return id != nullptr ? tensor_of(std::get<flow::Bits>(held), flow_[*id].dtype) : std::get<Tensor>(held);
  }
  std::optional<std::int64_t> bound(ScalarId id) const {
    return id == ScalarId::None ? std::nullopt : std::optional(integer_of(std::get<flow::Bits>(value(id))));
  }

  bool step(const flow::Compute& compute) {
    ops::OperandList inputs(3 - static_cast<std::size_t>(std::ranges::count(compute.inputs, ScalarId::None)));
    for (std::size_t i = 0; i < ops::Operands(inputs).size(); ++i) inputs.hold(i, tensor(compute.inputs[i]));
    const Tensor output = ops::empty({}, flow_[compute.output].dtype);
    try {
      ops::launch_broadcast(compute.kernel, inputs, output);
    } catch (const Error&) {
      return false;
    }
    values_[compute.output] = first_element(output);
    return true;
  }

  bool step(const flow::Check& check) { return tensor(check.condition).item<bool>() == check.expected; }

  bool step(const flow::Select& select) {
    const Tensor source = tensor(select.source);
    ops::Layout layout{{}, flow_[select.output].strides, ops::layout_of(source).offset};
    for (int axis = 0; const Subscript& subscript : select.subscripts) {
      const std::int64_t extent = source.shape()[axis];
      Slice slice{bound(subscript.start).value_or(0), 1};
      if (subscript.kind == Kind::Slice) {
        slice = resolve(bound(subscript.start), bound(subscript.stop), subscript.step, extent);
        layout.shape.push_back(slice.length);
      } else if (slice.start < -extent || slice.start >= extent) {
        return false;
      }
      if (slice.length > 0) layout.offset += (slice.start + extent) % extent * source.strides()[axis];
      ++axis;
    }
    values_[select.output] = ops::alias(source, layout);
    return true;
  }

  bool step(const flow::Review& review) {
    const Tensor source = tensor(review.source);
    const flow::Array& to = flow_[review.output];
    values_[review.output] = ops::alias(source, {to.shape, to.strides, ops::layout_of(source).offset + review.offset});
    return true;
  }

  bool step(const flow::Load& load) {
    values_[load.output] = first_element(tensor(load.source));
    return true;
  }

  // The Runs of these tests need all the extents that vary to agree.
  bool extents_agree(const flow::Run& run, const Tensors& inputs) const {
    std::vector<std::int64_t> extents;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto* id = std::get_if<ArrayId>(&run.bindings[i].variable);
      for (int axis = 0; id != nullptr && axis < std::ssize(flow_[*id].extents); ++axis) {
        if (flow_[*id].extents[axis] != ScalarId::None) extents.push_back(inputs[i].shape()[axis]);
      }
    }
    return std::ranges::adjacent_find(extents, std::not_equal_to()) == extents.end();
  }

  bool step(const flow::Run& run) {
    Tensors inputs;
    for (const flow::Run::Binding& binding : run.bindings) {
      if (run.graph.buffers[binding.buffer].role == graph::Role::Input) inputs.push_back(tensor(binding.variable));
    }
    if (!extents_agree(run, inputs)) return false;
    Tensors backups;
    for (const Tensor& input : inputs) backups.push_back(copy(input));
    try {
      for (std::size_t i = inputs.size(); const Tensor& result : builder_.codes_.at({block_, position_})(inputs)) {
        const Variable variable = run.bindings[i++].variable;
        values_[variable] = std::holds_alternative<ArrayId>(variable) ? FlowValue(result) : first_element(result);
      }
    } catch (const Error&) {
      for (std::size_t i = 0; i < inputs.size(); ++i) ops::write(ops::assign_op, inputs[i], backups[i]);
      return false;
    }
    return true;
  }

  bool step(const flow::Log& log) {
    outcome_.rows.push_back({log.log, false, outcome_.logged.size()});
    for (const Variable variable : log.row) outcome_.logged.push_back(value(variable));
    return true;
  }

  static bool step(const flow::Poll& /*poll*/) { return true; }

  // Only the linker writes these.
  static bool step(const flow::Peek& /*peek*/) { throw std::logic_error("a built flow has no Peek"); }
  static bool step(const flow::Invoke& /*invoke*/) { throw std::logic_error("a built flow has no Invoke"); }

  const FlowBuilder& builder_;
  const flow::Flow& flow_;
  std::map<Variable, FlowValue> values_;
  FlowOutcome outcome_;
  BlockId block_ = BlockId::None;
  std::size_t position_ = 0;
};

FlowOutcome FlowBuilder::evaluate(const std::vector<FlowValue>& values) const { return Evaluator(*this).run(values); }

std::unique_ptr<flow::FlowReplay> compile(const flow::Flow& flow, const std::vector<FlowValue>& entry, bool native) {
  if (!native) setenv("REPRISE_NATIVE", "0", 1);
  flow::FlowReplay::Result result = flow::FlowReplay::compile(flow, entry);
  if (!native) unsetenv("REPRISE_NATIVE");
  if (result.replay == nullptr) throw std::runtime_error(result.refusal.text());
  return std::move(result.replay);
}

FlowOutcome run_to_end(const flow::FlowReplay& replay, const std::vector<FlowValue>& entry) {
  FlowOutcome outcome;
  if (!replay.run(entry, std::chrono::hours(1), outcome)) throw std::runtime_error("the entry was refused");
  return outcome;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  const auto part = static_cast<std::size_t>(item_size(real_type(a.dtype())));
  std::vector<std::byte> first(static_cast<std::size_t>(a.size() * item_size(a.dtype())));
  std::vector<std::byte> second = first;
  ops::copy_out(a, first.data(), a.dtype());
  ops::copy_out(b, second.data(), b.dtype());
  const auto is_nan = [&](const std::byte& at) {
    if (!is_inexact(a.dtype())) return false;
    return part == 4 ? std::isnan(reinterpret_cast<const float&>(at)) : std::isnan(reinterpret_cast<const double&>(at));
  };
  for (std::size_t at = 0; at < first.size(); at += part) {
    if (std::memcmp(&first[at], &second[at], part) != 0 && !(is_nan(first[at]) && is_nan(second[at]))) return false;
  }
  return true;
}

Tensor tensor_of(const flow::Bits& bits, DType dtype) { return Tensor::from_bytes(bits.data(), {}, dtype); }

}  // namespace rp::testing
