#include "capture/link/varying.h"

#include <algorithm>
#include <deque>

#include "capture/decode/control_flow.h"
#include "graph/passes/passes.h"
#include "graph/passes/stretch.h"
#include "graph/views.h"

namespace rp::capture {
namespace {

bool is_read_again(const Region& region, Register where) {
  const auto uses = [&](const Action& action) {
    return action.a == where || action.b == where || action.c == where ||
           std::ranges::count(std::span(region.operands).subspan(action.first, action.count), where) > 0;
  };
  if (region.exit != Region::Exit::Continue || std::ranges::any_of(region.epilogue, uses)) return true;
  auto holders = std::ranges::count(region.state, where);
  for (const Frame& frame : region.frames) {
    for (int local = 0; local < frame.code->local_count; ++local) {
      if (region.state[frame.base + Frame::first_local + local] == where && !is_live(*frame.code, frame.pc, local))
        --holders;
    }
  }
  return holders > 0;
}

// The axis of an output that varies, or -1 unless a variable can stand for it. Its strides must be the same at every
// length, so that axis has to be the outermost.
int varying_axis_of(const graph::View& output, const graph::View& part, std::int64_t recorded_size) {
  const int outermost = graph::outermost_axis(part);
  for (int axis = 0; axis < part.shape.size(); ++axis) {
    if ((part.symbols[axis] != graph::fixed) != (axis == outermost)) return -1;
  }
  const graph::View view = graph::normalised(output);
  if (!graph::covers(view, {.size = recorded_size}) || view.offset != 0) return -1;
  const int axis = graph::outermost_axis(view);
  return view.strides[axis] == part.strides[outermost] ? axis : -1;
}

class StretchPlanner {
 public:
  StretchPlanner(const Writer& writer, const Region& region, std::span<const Term> inputs)
      : writer_(writer), region_(region), fragment_(*region.fragment), rigid_(region.lengths.rigid_buffers) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].kind == Term::Kind::Array) add_input(fragment_.inputs[i], inputs[i].array());
    }
    const LengthUses& uses = region.lengths;
    for (std::size_t i = 0; !arrays_.empty() && i < region.inputs.size(); ++i) {
      // Code for one length is quicker, so it is kept for what has not been seen to vary.
      const bool may_vary = uses.stretches || std::ranges::count(uses.slices, region.inputs[i]) > 0;
      if (!may_vary || std::ranges::count(uses.rigid_inputs, region.inputs[i]) > 0)
        rigid_.push_back(fragment_.inputs[fragment_.arguments[i]].view.buffer);
    }
    if (uses.stretches_transforms) pin_ambiguous_lengths(inputs);
  }

  StretchPlan run() {
    StretchPlan plan{.is_dropped = std::vector<bool>(fragment_.outputs.size())};
    while (!arrays_.empty() && !attempt(plan)) {
    }
    return plan;
  }

 private:
  // An axis can be taken to follow a length by its extent alone only if no fixed axis has that extent too.
  void pin_ambiguous_lengths(std::span<const Term> inputs) {
    std::vector<std::int64_t> fixed = region_.lengths.own_extents;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = fragment_.inputs[i].view.shape;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (!writer_.flow[inputs[i].array()].varies(axis)) fixed.push_back(shape[axis]);
      }
    }
    for (const auto& [buffer, array, recorded] : arrays_) {
      for (int axis = 0; axis < recorded.size(); ++axis) {
        if (array->varies(axis) && std::ranges::count(fixed, recorded[axis]) > 0) rigid_.push_back(buffer);
      }
    }
  }

  // All its parts get the same extents, so that what pins one pins all.
  void add_input(const replay::Fragment::Input& input, flow::ArrayId id) {
    const flow::Array& whole = writer_.flow[id];
    if (whole.extents.empty()) return;
    for (std::size_t i = 0; const flow::Variable variable : writer_.parts_of(id)) {
      flow::Array& part = parts_.emplace_back(writer_.flow[std::get<flow::ArrayId>(variable)]);
      std::copy_backward(whole.extents.begin(), whole.extents.end(), part.extents.end());
      const Shape batch = ops::slice_of(part.shape, 0, part.shape.size() - whole.shape.size());
      arrays_.push_back({input.buffers[i++], &part, ops::joined(batch, input.view.shape)});
    }
  }

  // False if an output has to keep its recorded shape, which may pin more.
  bool attempt(StretchPlan& plan) {
    graph::Graph graph = fragment_.graph;
    graph::prepare(graph);
    const bool copies_lengths = !writer_.is_for_export || writer_.lengths != nullptr || !region_.lengths.scopes.empty();
    const graph::Extents extents =
        graph::stretch(graph, arrays_, true, {rigid_, copies_lengths, region_.lengths.stretches_transforms});
    plan.pinned.clear();
    plan.varying_results.clear();
    for (const auto& [extent, same_as, least, most] : extents.requirements) {
      if (same_as == flow::ScalarId::None && least == most) plan.pinned.push_back(extent);
    }
    const std::size_t rigid_count = rigid_.size();
    for (std::size_t i = 0; i < fragment_.outputs.size(); ++i) {
      const replay::Fragment::Output& output = fragment_.outputs[i];
      const auto varies = [&](graph::BufferId buffer) { return graph.buffers[buffer].part != nullptr; };
      const bool is_varying = std::ranges::any_of(output.buffers, varies);
      plan.is_dropped[i] = is_varying && !is_read_again(region_, region_.outputs[i]);
      if (is_varying && !plan.is_dropped[i] && !add_result(graph, output, plan))
        rigid_.insert(rigid_.end(), output.buffers.begin(), output.buffers.end());
    }
    return rigid_.size() == rigid_count;
  }

  bool add_result(const graph::Graph& graph, const replay::Fragment::Output& output, StretchPlan& plan) const {
    const graph::BufferId first = output.view.buffer;
    if (!region_.lengths.stretches || output.wrapping.is_batched() || plan.varying_results.contains(first))
      return false;
    std::pair<int, std::int64_t> result{-1, 0};
    for (const graph::BufferId id : output.buffers) {
      const graph::Buffer& buffer = graph.buffers[id];
      if (buffer.role != graph::Role::Temporary || buffer.part == nullptr) return false;
      const int axis = varying_axis_of(output.view, *buffer.part, fragment_.graph.buffers[id].size);
      if (axis < 0) return false;
      result = {axis, buffer.part->shape[graph::outermost_axis(*buffer.part)]};
    }
    plan.varying_results[first] = result;
    return true;
  }

  const Writer& writer_;
  const Region& region_;
  const replay::Fragment& fragment_;
  std::vector<graph::BufferId> rigid_;
  std::deque<flow::Array> parts_;
  std::vector<graph::VaryingArray> arrays_;
};

}  // namespace

StretchPlan plan_stretch(const Writer& writer, const Region& region, std::span<const Term> inputs) {
  return StretchPlanner(writer, region, inputs).run();
}

}  // namespace rp::capture
