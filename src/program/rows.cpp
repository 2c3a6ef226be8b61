// Memory that holds rows has a *step*: the element at an offset belongs to row `offset / step % rows`. An operation may
// merge the axis of the rows with its neighbours, and the step still follows them.
#include "program/rows.h"

#include <algorithm>
#include <optional>
#include <set>

#include "graph/passes/stretch.h"

namespace rp::program {
namespace {

using graph::View;

// Besides a step, memory may be one of these.
constexpr std::int64_t rowless = 0;
constexpr std::int64_t unwritten = -1;
constexpr std::int64_t unknown = -2;
constexpr std::int64_t verdict = -3;  // On all rows, which is expected to be what it is for each.

class RowTracker {
 public:
  RowTracker(const Case& recording, std::int64_t rows)
      : case_(recording), rows_(rows), steps_(recording.flow.arrays.size()) {}

  void hold_rows(const flow::Variable& input) { step_of(input) = element_count(array_of(input).shape) / rows_; }

  // The flow must have one path to a result, with no cycle.
  bool follow() {
    const flow::Block* block = case_.flow.blocks.data();
    for (std::size_t count = 0; count < case_.flow.blocks.size(); ++count) {
      for (const auto& [operation, fails_to] : block->instructions) {
        if (fails_to != flow::BlockId::None && std::ranges::count(case_.failures, fails_to, &Failure::exit) == 0)
          return false;
        if (!std::visit([&](const auto& each) { return follow(each); }, operation)) return false;
      }
      const auto* jump = std::get_if<flow::Jump>(&block->end);
      if (jump == nullptr) {
        const std::vector<flow::Variable>& results = std::get<flow::Exit>(block->end).variables;
        return !results.empty() &&
               std::ranges::all_of(results, [&](const auto& result) { return starts_with_rows(result); });
      }
      const std::vector<std::int64_t> before = steps_;
      for (const auto& [target, source] : jump->assignments) {
        if (const auto* id = std::get_if<flow::ArrayId>(&source))
          step_of(target) = before[static_cast<std::size_t>(*id)];
      }
      block = &case_.flow[jump->target];
    }
    return false;
  }

 private:
  const flow::Array& array_of(const flow::Variable& array) const { return case_.flow[std::get<flow::ArrayId>(array)]; }
  std::int64_t& step_of(const flow::Variable& array) {
    return steps_[static_cast<std::size_t>(std::get<flow::ArrayId>(array))];
  }
  bool holds_rows(std::int64_t extent) const { return extent % rows_ == 0; }

  bool starts_with_rows(const flow::Variable& result) {
    if (std::holds_alternative<flow::ScalarId>(result)) return false;
    const Shape& shape = array_of(result).shape;
    return step_of(result) > 0 && !shape.empty() && holds_rows(shape[0]) &&
           step_of(result) * rows_ == element_count(shape);
  }

  bool follow(const flow::Select& x) {
    step_of(x.output) = step_of(x.source) == rowless ? rowless : unknown;
    return true;
  }
  bool follow(const flow::Review& x) {
    const std::int64_t step = step_of(x.source);
    step_of(x.output) = step <= 0 || x.offset % (step * rows_) == 0 ? step : unknown;
    return true;
  }
  bool follow(const flow::Load& x) { return step_of(x.source) == rowless; }
  static bool follow(const auto& /*scalar_work*/) { return true; }

  bool follow(const flow::Run& run) {
    const graph::Graph& graph = run.graph;
    std::vector<std::int64_t> steps;
    for (const graph::Buffer& buffer : graph.buffers)
      steps.push_back(buffer.role == graph::Role::Temporary || buffer.role == graph::Role::Result ? unwritten
                                                                                                  : rowless);
    for (const flow::Run::Binding& binding : run.bindings) {
      if (steps[binding.buffer] == rowless && std::holds_alternative<flow::ArrayId>(binding.variable))
        steps[binding.buffer] = step_of(binding.variable);
    }
    for (const graph::Node& node : graph.nodes) {
      if (is_verdict(graph, node, steps)) {
        steps[node.output.buffer] = verdict;
      } else if (!follow(node, steps)) {
        return false;
      }
    }
    for (const flow::Run::Binding& binding : run.bindings) {
      if (std::holds_alternative<flow::ArrayId>(binding.variable)) {
        step_of(binding.variable) = steps[binding.buffer] == unwritten ? unknown : steps[binding.buffer];
      } else if (steps[binding.buffer] != rowless) {
        return false;
      }
    }
    const auto suits_pieces = [&](const auto& x) { return is_one_of(steps[x.view.buffer], rowless, verdict); };
    return std::ranges::all_of(graph.expectations, suits_pieces);
  }

  // As the check that all indices are in range is.
  bool is_verdict(const graph::Graph& graph, const graph::Node& node, std::span<const std::int64_t> steps) const {
    const graph::Buffer& result = graph.buffers[node.output.buffer];
    if (!is_one_of(node.kernel, Kernel::Min, Kernel::Max) || result.dtype != DType::Bool || result.size != 1 ||
        result.role != graph::Role::Temporary || steps[node.inputs[0].buffer] <= 0)
      return false;
    const View& rows = node.inputs[0];
    const auto is_for_each = [&](const graph::Expectation& x) {
      return x.view.buffer != node.output.buffer || (x.bytes.at(0) != std::byte{0}) == (node.kernel == Kernel::Min);
    };
    return !rows.shape.empty() && holds_rows(rows.shape[0]) && crosses_rows(rows, 0, steps[rows.buffer]) &&
           std::ranges::all_of(graph.expectations, is_for_each);
  }

  // True if this axis of the view passes through every row in order, and no other axis leaves a row.
  bool crosses_rows(const View& view, int axis, std::int64_t step) const {
    const std::int64_t stride = view.strides[axis];
    const std::int64_t period = step * rows_;
    if (stride <= 0 || step % stride != 0 || view.shape[axis] * stride % period != 0 || view.offset < 0) return false;
    std::int64_t low = view.offset % period;
    std::int64_t high = low + step - stride;
    for (int other = 0; other < view.shape.size(); ++other) {
      if (other == axis || view.strides[other] % period == 0) continue;
      (view.strides[other] < 0 ? low : high) += (view.shape[other] - 1) * view.strides[other];
    }
    return low >= 0 && high < step;
  }

  // The rows must lie along one axis of the node, which the output has too, and which the kernel only maps over.
  bool follow(const graph::Node& node, std::vector<std::int64_t>& steps) const {
    const View& output = node.output;
    const auto* along = std::ranges::find_if(output.shape, [&](std::int64_t extent) { return holds_rows(extent); });
    const auto output_axis = static_cast<int>(along - output.shape.begin());
    const bool has_rows = along != output.shape.end();
    const int label = has_rows ? graph::label_of(node, node.inputs.size(), output_axis) : graph::no_label;
    const bool walks_rows =
        is_one_of(family(node.kernel), Family::Scan, Family::Sort) && output_axis == output.shape.size() - 1;
    if (has_rows && (label == graph::no_label || walks_rows || *along == 0)) return false;

    std::optional<std::int64_t> per_row;  // Steps along that axis.
    for (std::size_t operand = 0; operand <= node.inputs.size(); ++operand) {
      const View& view = operand < node.inputs.size() ? node.inputs[operand] : output;
      int axis = -1;
      for (int each = 0; each < view.shape.size(); ++each) {
        if (!holds_rows(view.shape[each])) continue;
        if (!has_rows || graph::label_of(node, operand, each) != label) return false;
        axis = each;
      }
      std::int64_t& step = steps[view.buffer];
      if (&view == &output && step == unwritten)
        step = has_rows ? per_row.value_or(*along / rows_) * view.strides[axis] : rowless;
      if (step == rowless && (axis < 0 || (view.strides[axis] == 0 && &view != &output))) continue;
      if (step <= 0 || axis < 0 || !crosses_rows(view, axis, step)) return false;
      if (per_row.value_or(step / view.strides[axis]) != step / view.strides[axis]) return false;
      per_row = step / view.strides[axis];
    }
    return true;
  }

  const Case& case_;
  const std::int64_t rows_;
  std::vector<std::int64_t> steps_;  // By array.
};

bool is_prime(std::int64_t number) {
  for (std::int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

}  // namespace

std::int64_t telling_length(const Source& source, std::int64_t least) {
  std::set<std::int64_t> extents;
  const auto note = [&](const Shape& shape) { extents.insert(shape.begin(), shape.end()); };
  for (const Case& recording : source.cases) {
    for (const flow::Array& array : recording.flow.arrays) note(array.shape);
    for (const flow::Block& block : recording.flow.blocks) {
      for (const flow::Instruction& instruction : block.instructions) {
        const auto* run = std::get_if<flow::Run>(&instruction.operation);
        if (run == nullptr) continue;
        for (const graph::Node& node : run->graph.nodes) {
          note(node.output.shape);
          for (const View& input : node.inputs) note(input.shape);
        }
      }
    }
  }
  const auto is_multiple = [&](std::int64_t extent) { return extent > 0 && extent % least == 0; };
  while (!is_prime(least) || std::ranges::any_of(extents, is_multiple)) ++least;
  return least;
}

bool keeps_rows_apart(const Source& source, int axis) {
  const Case& recording = source.cases.at(0);
  RowTracker tracker(recording, recording.lengths.at(axis));
  for (std::size_t i = 0; i < source.inputs.size(); ++i) {
    const std::vector<int>& axes = source.inputs[i].axes;
    if (std::ranges::count(axes, axis) == 0) continue;
    if (axes[0] != axis || std::ranges::count(axes, axis) > 1 || bytes_at(source.inputs[i], recording.lengths) == 0)
      return false;
    tracker.hold_rows(recording.flow.entry[i]);
  }
  return source.updated.empty() && tracker.follow();
}

}  // namespace rp::program
