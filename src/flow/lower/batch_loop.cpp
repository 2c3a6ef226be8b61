#include "flow/lower/batch_loop.h"

#include <algorithm>
#include <map>
#include <utility>

#include "flow/lower/unrolled.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

constexpr std::int64_t least_batch = 8;
constexpr std::int64_t most_elements_in_pass = 4096;  // For one example.
constexpr std::int64_t shortest_quick_row = 8;
constexpr float guessed_chunks = 8;

// The examples lie along it, perhaps with what a reshape has joined to them. The rank if there is none.
int first_long_axis(const Node& step) {
  const Shape& shape = step.output.shape;
  return static_cast<int>(std::ranges::find_if(shape, [](std::int64_t extent) { return extent > 1; }) - shape.begin());
}

// False for the right factor of a product whose rows are the examples.
bool has_examples(const Node& step, const View& view) {
  return !is_matmul(step.kernel) || &view != &step.inputs[1] || first_long_axis(step) < view.shape.size() - 2;
}

template <class Visit>
void each_view(const Node& step, const Visit& visit) {
  std::ranges::for_each(step.inputs, visit);
  visit(step.output);
}

// A fused loop would take it one element at a time, or it would be a call.
bool is_awkward(const Node& step) {
  if (!is_elementwise(step.kernel)) return true;
  bool is_flat = true;
  bool has_rows = step.output.shape.back() >= shortest_quick_row;
  each_view(step, [&](const View& view) {
    is_flat =
        is_flat && (ops::is_row_major({view.shape, view.strides}) || element_count(without_repeats(view).shape) == 1);
    has_rows = has_rows && (view.strides.back() == 0 || view.strides.back() == 1);
  });
  return !is_flat && !has_rows;
}

}  // namespace

std::optional<BatchLoop> BatchLoop::plan(const Graph& graph, std::span<const Place> places, std::int64_t limit) {
  const auto widest = std::ranges::max_element(places, {}, [](const Place& place) { return place.lanes.examples; });
  if (widest == places.end()) return std::nullopt;
  const LaneAxis& lanes = widest->lanes;
  if (lanes.extent < least_batch || limit >= max_unrolled * lanes.examples) return std::nullopt;
  const BatchLoop loop(graph, lanes.extent, max_unrolled * lanes.examples / lanes.extent);
  std::int64_t awkward = 0;
  std::int64_t left_out = 0;
  for (const Node& step : graph.nodes) {
    const std::int64_t count = element_count(step.output.shape);
    if (loop.takes(step)) {
      awkward += is_awkward(step) ? count : 0;
    } else if (is_elementwise(step.kernel)) {
      left_out += count;
    }
  }
  return awkward > left_out + lanes.extent ? std::optional(loop) : std::nullopt;
}

bool BatchLoop::takes(const Node& step) const {
  const int axis = first_long_axis(step);
  if (can_fail(graph_, step) || axis == step.output.shape.size() || step.output.shape[axis] % size_ != 0) return false;
  const bool maps = is_elementwise(step.kernel) || is_reduction(step.kernel) ||
                    (is_matmul(step.kernel) && axis < step.output.shape.size() - 1);
  return maps && can_unroll(graph_, step, size_ * limit_) && keeps_to_its_example(step, step.output);
}

std::int64_t BatchLoop::stride_of(const Node& step, const View& view) const {
  const int axis = first_long_axis(step);
  return has_examples(step, view) ? view.shape[axis] / size_ * view.strides[axis] : 0;
}

View BatchLoop::part_of(const Node& step, const View& view, std::int64_t examples) const {
  View part = view;
  const int axis = first_long_axis(step);
  if (has_examples(step, view)) part.shape[axis] = view.shape[axis] / size_ * examples;
  return part;
}

bool BatchLoop::keeps_to_its_example(const Node& step, const View& view) const {
  const graph::Interval reach = footprint(part_of(step, view, 1));
  return reach.first >= 0 && reach.last < stride_of(step, view);
}

bool BatchLoop::can_follow(std::span<const Node> steps, const Node& step) const {
  bool can = true;
  const auto compare = [&](const Node& writer, const Node& user) {
    each_view(user, [&](const View& view) {
      if (!can || !graph::may_share_memory(graph_, view.buffer, writer.output.buffer)) return;
      can = view.buffer == writer.output.buffer && stride_of(user, view) == stride_of(writer, writer.output) &&
            keeps_to_its_example(user, view);
    });
  };
  std::int64_t elements = 0;
  for (const Node& earlier : steps) {
    compare(earlier, step);
    compare(step, earlier);
    elements += element_count(earlier.output.shape) / size_;
  }
  return can && elements < most_elements_in_pass;
}

// Each pass is a graph of its own. It has a buffer for each stride at which the steps use one.
void BatchLoop::emit(GraphMemory& memory, std::span<const Node> steps, std::span<const int> reads) const {
  struct Stream {
    std::int64_t stride;
    BufferId buffer;
    bool has_lanes = true;
    bool is_written = false;
    int reads = 0;
    Address start;  // None if it lives only within a pass.
  };
  Emitter& emitter = memory.emitter;
  std::vector<Stream> streams;
  std::map<std::pair<BufferId, std::int64_t>, BufferId> numbers;
  const auto number_of = [&](const Node& step, const View& view) {
    const auto [found, is_new] = numbers.try_emplace({view.buffer, stride_of(step, view)}, std::ssize(streams));
    if (is_new) streams.push_back({found->first.second, view.buffer});
    return found->second;
  };
  int copies = 1;
  std::int64_t lanes = 1;
  for (const Node& step : steps) {
    each_view(step, [&](const View& view) {
      const BufferId number = number_of(step, view);
      Stream& stream = streams[number];
      stream.has_lanes = stream.has_lanes && keeps_to_its_example(step, view);
      &view == &step.output ? static_cast<void>(stream.is_written = true) : static_cast<void>(++stream.reads);
      if (is_float(graph_.dtype(view))) lanes = std::max<std::int64_t>(lanes, emitter.lanes(graph_.dtype(view)));
    });
    if (!is_elementwise(step.kernel)) continue;
    const Operation operation = operation_of(graph_, step);
    if (has_elementary_formula(operation) || !is_inline(operation)) copies = codegen::max_copies;
  }
  for (Stream& stream : streams) {
    const Role role = graph_.buffers[stream.buffer].role;
    const bool is_private = role == Role::Temporary && stream.is_written && stream.reads == reads[stream.buffer] &&
                            memory.is_unused(stream.buffer);
    if (is_private || (role == Role::Constant && stream.stride == 0)) continue;
    stream.start = {
        emitter.pointer(stream.is_written ? memory.for_writing({stream.buffer}) : memory.for_reading({stream.buffer}))};
  }
  const auto emit_pass = [&](Value first, std::int64_t examples) {
    Graph graph;
    std::vector<Place> places;
    for (const Stream& stream : streams) {
      const Buffer& whole = graph_.buffers[stream.buffer];
      Place& place = places.emplace_back();
      if (stream.start.base == Value::None) {
        graph.buffers.push_back(
            whole.role == Role::Constant ? whole : Buffer{whole.role, whole.dtype, stream.stride * examples});
        continue;
      }
      graph.buffers.push_back({Role::Input, whole.dtype});
      place.address = emitter.advance(stream.start, first, stream.stride * item_size(whole.dtype));
      if (stream.has_lanes) place.lanes = lane_axis_of(emitter, {whole.dtype, {examples}, {stream.stride}, {}, {0}});
    }
    GraphMemory part(emitter, graph, places, {});
    for (const Node& step : steps) {
      const auto renamed = [&](const View& view) {
        View few = part_of(step, view, examples);
        few.buffer = number_of(step, view);
        return few;
      };
      Node node{step.kernel, {}, renamed(step.output)};
      for (const View& input : step.inputs) node.inputs.push_back(renamed(input));
      unroll(part, node, emitter.nowhere());
    }
  };
  const std::int64_t chunk = lanes * copies;
  const std::int64_t rest = size_ % chunk;
  emitter.repeat(emitter.constant(std::int64_t{0}), emitter.constant(size_ - rest), chunk, guessed_chunks, 1,
                 [&](Value first) { emit_pass(first, chunk); });
  if (rest > 0) emit_pass(emitter.constant(size_ - rest), rest);
}

}  // namespace rp::flow
