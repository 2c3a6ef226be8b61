#include "flow/lower/held.h"

#include <algorithm>
#include <utility>

#include "flow/lower/unrolled.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

bool is_dense_and_fixed(const Array& array) {
  const ops::Span span = ops::span_of({array.shape, array.strides});
  return array.extents.empty() && span.low == 0 && span.high == element_count(array.shape) && span.high > 0 &&
         graph::is_injective({.shape = array.shape, .strides = array.strides});
}

// The buffers that a step needs the address of.
BitSet find_addressed_buffers(const Flow& flow, const Run& run, const Emitter& emitter) {
  std::int64_t examples = 1;
  bool varies = false;
  for (const Run::Binding& binding : run.bindings) {
    const auto* array = std::get_if<ArrayId>(&binding.variable);
    if (array == nullptr) continue;
    examples = std::max(examples, lane_axis_of(emitter, flow[*array]).examples);
    varies = varies || !flow[*array].extents.empty();
  }
  const std::int64_t limit = unrolling_limit(run.graph, examples);
  BitSet addressed(run.graph.buffers.size());
  for (const Node& node : run.graph.nodes) {
    const bool is_straight = can_unroll(run.graph, node, limit) && node.kernel != Kernel::Gather && !is_scatter(node);
    const auto note = [&](const View& view) {
      if ((!is_straight || varies) && element_count(without_repeats(view).shape) > 1) addressed.insert(view.buffer);
    };
    std::ranges::for_each(node.inputs, note);
    note(node.output);
  }
  return addressed;
}

// Calls `visit` with the target and the source of each assignment of an array that is used afterwards.
template <class Visit>
void each_live_assignment(const Flow& flow, const Control& control, const Visit& visit) {
  for (const BlockId block : control.order) {
    const auto* jump = std::get_if<Jump>(&flow[block].end);
    if (jump == nullptr) continue;
    for (const auto& [target, source] : jump->assignments) {
      const auto* array = std::get_if<ArrayId>(&target);
      if (array != nullptr && control[jump->target].live.contains(number_of(flow, target)))
        visit(*array, std::get<ArrayId>(source));
    }
  }
}

}  // namespace

HeldArrays::HeldArrays(const Flow& flow, const Control& control, const Sources& sources, Emitter& emitter, bool enabled)
    : flow_(flow),
      sources_(sources),
      emitter_(emitter),
      held_(flow.arrays.size()),
      unsaved_(sources.all.size()),
      doubled_(sources.all.size()) {
  if (!enabled) return;
  const BitSet in_memory = find_those_in_memory(control);
  for (std::size_t source = 0; source < sources.all.size(); ++source) {
    const ArrayId array = sources.all[source].array;
    const bool is_result = source >= sources.entry_count;
    // Any other array of the entry is as quick to read where it is.
    if (in_memory.contains(number_of(array)) || (!is_result && lane_axis_of(emitter, flow[array]).extent == 0))
      continue;
    held_.insert(number_of(array));
    if (is_result) unsaved_.insert(source);
  }
  each_live_assignment(flow, control, [&](ArrayId target, ArrayId /*source*/) {
    if (!in_memory.contains(number_of(target)) && sources.viewed_by(target).meets(unsaved_))
      held_.insert(number_of(target));
  });
  for (const BlockId block : control.order) {
    if (const auto* exit = std::get_if<Exit>(&flow[block].end)) note_stored_together(exit->variables);
    if (!control[block].heads_loop) continue;
    std::vector<Variable> live;
    control[block].live.each([&](std::size_t number) {
      if (number >= flow.scalars.size()) live.emplace_back(static_cast<ArrayId>(number - flow.scalars.size()));
    });
    note_stored_together(live);
  }
}

void HeldArrays::note_stored_together(std::span<const Variable> variables) {
  BitSet seen(sources_.all.size());
  for (const Variable variable : variables) {
    const auto* array = std::get_if<ArrayId>(&variable);
    if (array == nullptr) continue;
    sources_.viewed_by(*array).each(
        [&](std::size_t source) { (seen.contains(source) ? doubled_ : seen).insert(source); });
  }
}

// The variables whose memory must always be up to date.
BitSet HeldArrays::find_those_in_memory(const Control& control) const {
  BitSet in_memory(flow_.arrays.size());
  for (std::size_t number = 0; number < flow_.arrays.size(); ++number) {
    const Array& array = flow_.arrays[number];
    const BitSet& viewed = sources_.viewed[number];
    const bool is_small = element_count(array.shape) <= max_unrolled * lane_axis_of(emitter_, array).examples;
    if (!is_small || !is_dense_and_fixed(array) || is_complex(array.dtype) || viewed.meets(sources_.written) ||
        viewed.meets(sources_.logged))
      in_memory.insert(number);
  }
  each_operation<Run>(flow_, control, [&](const Run& run) {
    const BitSet addressed = find_addressed_buffers(flow_, run, emitter_);
    for (const Run::Binding& binding : run.bindings) {
      const auto* array = std::get_if<ArrayId>(&binding.variable);
      if (array == nullptr) continue;
      const bool has_gaps =
          is_result(run, binding) && run.graph.buffers[binding.buffer].size != element_count(flow_[*array].shape);
      if (has_gaps || addressed.contains(binding.buffer)) in_memory.insert(number_of(*array));
    }
  });
  each_operation<Select>(flow_, control, [&](const Select& view) { in_memory.insert(number_of(view.source)); });
  each_operation<Review>(flow_, control, [&](const Review& view) { in_memory.insert(number_of(view.source)); });
  for (bool grew = true; std::exchange(grew, false);) {
    each_live_assignment(flow_, control, [&](ArrayId target, ArrayId source) {
      const bool differs = lane_axis_of(emitter_, flow_[target]) != lane_axis_of(emitter_, flow_[source]);
      if (in_memory.contains(number_of(source)) || !(differs || in_memory.contains(number_of(target)))) return;
      in_memory.insert(number_of(source));
      grew = true;
    });
  }
  return in_memory;
}

bool HeldArrays::needs_one_slot(ArrayId result) const {
  return holds(result) && !doubled_.contains(sources_.defined_by[number_of(result)]);
}

void HeldArrays::load(ArrayId array, Place& place) const {
  if (!holds(array)) return place.held.clear();
  if (!place.held.empty()) return;
  const Array& described = flow_[array];
  const LaneAxis axis = lane_axis_of(emitter_, described);
  for (const LaneAxis::Span& span : spans_of(axis, element_count(described.shape))) {
    place.held.push_back(axis.extent > 0
                             ? load_span(emitter_, place.address, axis, span)
                             : emitter_.load(place.address + span.first * item_size(described.dtype), described.dtype));
  }
}

Element HeldArrays::first_element(ArrayId array, const Place& place) const {
  const DType dtype = flow_[array].dtype;
  if (place.held.empty()) return load_element(emitter_, place.address, dtype);
  return {emitter_.is_vector(place.held[0]) ? emitter_.extract(dtype, place.held[0], 0) : place.held[0]};
}

void HeldArrays::store(ArrayId array, const Place& place) const {
  if (!holds(array) || !sources_.viewed_by(array).meets(unsaved_)) return;
  const Array& described = flow_[array];
  const LaneAxis axis = lane_axis_of(emitter_, described);
  const Label after = emitter_.label();
  const float frequency = emitter_.frequency();
  emitter_.branch(emitter_.compare(Test::Less, place.slot, static_cast<std::int64_t>(sources_.entry_count)), after);
  for (std::size_t i = 0; const LaneAxis::Span& span : spans_of(axis, element_count(described.shape))) {
    const Value value = place.held[i++];
    const auto count = static_cast<std::size_t>(std::max(span.form.count, 1));
    const std::vector<Value> elements =
        emitter_.is_vector(value) ? emitter_.unpack(described.dtype, value, count) : std::vector(count, value);
    for (std::int64_t lane = 0; const Value element : elements) {
      emitter_.store(place.address + (span.first + lane++ * axis.stride) * item_size(described.dtype), element,
                     described.dtype);
    }
  }
  emitter_.jump(after);
  emitter_.begin(after, frequency, true);
}

}  // namespace rp::flow
