#include "flow/lower/fused_loop.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "flow/lower/calls.h"
#include "graph/views.h"

namespace rp::flow {
namespace {

constexpr std::int64_t max_unrolled_passes = 6;
constexpr std::int64_t fewest_called_elements = 1024;

class FusedLoop {
 public:
  FusedLoop(GraphMemory& memory, std::span<const Node> steps, std::span<const int> reads)
      : memory_(memory), emitter_(memory.emitter) {
    for (const Node& step : steps) add(step);
    for (Stream& stream : streams_) {
      const BufferId buffer = stream.view->buffer;
      const bool is_private = memory.graph.buffers[buffer].role == Role::Temporary && stream.forwarded == reads[buffer];
      stream.is_stored = stream.is_written && !is_private;
    }
    choose_axes(steps.back().output);
  }

  // How many elements a vector holds, or 1 if the innermost loop cannot use vectors.
  int lanes() const {
    const auto suits = [&](const Work& work) { return vector_formula(work.operation, dtype()) != nullptr; };
    const auto is_adjacent = [&](const Stream& stream) {
      if (!stream.is_loaded && !stream.is_stored) return true;
      const std::int64_t step = step_of(stream, axes_[0].number);
      return stream.dtype == dtype() && (std::abs(step) == item_size(dtype()) || (step == 0 && !stream.is_written));
    };
    const int lanes = emitter_.lanes(dtype());
    const bool can = std::ranges::all_of(work_, suits) && std::ranges::all_of(streams_, is_adjacent);
    return can && emitter_.known(axes_[0].extent).value_or(lanes) >= lanes ? lanes : 1;
  }

  void emit() {
    std::vector<Address> starts;
    for (const Stream& stream : streams_) {
      starts.push_back(stream.is_stored   ? memory_.for_writing(*stream.view)
                       : stream.is_loaded ? memory_.for_reading(*stream.view)
                                          : Address());
    }
    emit_axis(axes_.size() - 1, starts);
  }

 private:
  // The elements of one view.
  struct Stream {
    const View* view;
    DType dtype;
    bool is_loaded;  // It is read before it is written.
    bool is_written = false;
    bool is_stored = false;
    int forwarded = 0;  // How often it is read after it is written.
  };
  struct Work {
    Operation operation;
    std::array<std::size_t, 3> inputs;
    std::size_t output;
  };
  struct Axis {
    int number;  // In the views, or -1 if they have none.
    Value extent;
  };

  DType dtype() const { return work_.front().operation.last_input(); }

  std::size_t stream_of(const View& view, bool is_read) {
    const auto found = std::ranges::find_if(streams_, [&](const Stream& stream) { return *stream.view == view; });
    if (found != streams_.end()) return static_cast<std::size_t>(found - streams_.begin());
    streams_.push_back({&view, memory_.graph.dtype(view), is_read});
    return streams_.size() - 1;
  }

  void add(const Node& step) {
    Work& work = work_.emplace_back(Work{operation_of(memory_.graph, step)});
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      work.inputs[i] = stream_of(step.inputs[i], true);
      if (streams_[work.inputs[i]].is_written) ++streams_[work.inputs[i]].forwarded;
    }
    work.output = stream_of(step.output, false);
    streams_[work.output].is_written = true;
  }

  // In bytes. Zero for a stream that is not in memory.
  std::int64_t step_of(const Stream& stream, int axis) const {
    return axis >= 0 && (stream.is_loaded || stream.is_stored) ? stream.view->strides[axis] * item_size(stream.dtype)
                                                               : 0;
  }

  // Innermost first, following the memory of `leader`.
  void choose_axes(const View& leader) {
    for (const std::int64_t number : graph::axes_by_stride(leader)) {
      const Axis axis{static_cast<int>(number), memory_.extent(leader, static_cast<int>(number))};
      const std::int64_t inner = axes_.empty() ? 0 : emitter_.known(axes_.back().extent).value_or(0);
      const auto continues = [&](const Stream& stream) {
        return step_of(stream, axis.number) == inner * step_of(stream, axes_.back().number);
      };
      if (inner > 0 && std::ranges::all_of(streams_, continues)) {
        axes_.back().extent = emitter_.whole(Op::Multiply, axis.extent, inner);
      } else {
        axes_.push_back(axis);
      }
    }
    if (axes_.empty()) axes_.push_back({-1, emitter_.constant(1)});
  }

  void emit_axis(std::size_t depth, std::vector<Address> starts) {
    const Axis& axis = axes_[depth];
    const Value zero = emitter_.constant(std::int64_t{0});
    std::vector<Element> repeated(streams_.size());
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      Address& start = starts[i];
      if (start.index != Value::None) start = {emitter_.pointer(start)};
      if (depth == 0 && streams_[i].is_loaded && !streams_[i].is_written && step_of(streams_[i], axis.number) == 0) {
        const View& view = *streams_[i].view;
        const bool is_one = element_count(without_repeats(view).shape) == 1 &&
                            memory_.graph.buffers[view.buffer].role == Role::Constant;
        repeated[i] =
            is_one ? memory_.read(view.buffer, view.offset) : load_element(emitter_, start, streams_[i].dtype);
      }
    }
    const auto at = [&](Value position) {
      std::vector<Address> places = starts;
      for (std::size_t i = 0; i < streams_.size(); ++i) {
        places[i] = emitter_.advance(starts[i], position, step_of(streams_[i], axis.number));
      }
      return places;
    };
    if (depth > 0) {
      return emitter_.repeat(zero, axis.extent, 1, emitter_.guess_passes(axis.extent), 0,
                             [&](Value row) { emit_axis(depth - 1, at(row)); });
    }
    const int width = lanes();
    Value done = zero;
    if (width > 1) {
      std::vector<Copies> vectors(streams_.size());
      for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (repeated[i].value != Value::None) vectors[i].fill(emitter_.broadcast(dtype(), repeated[i].value));
      }
      const auto sweep = [&](int copies) {
        const int step = copies * width;
        const Value end = emitter_.whole(Op::And, axis.extent, -step);
        emitter_.repeat(std::exchange(done, end), end, step, emitter_.guess_passes(axis.extent), 1,
                        [&](Value column) { emit_vector_pass(at(column), vectors, copies); });
      };
      const auto is_long = [](const Work& work) { return has_elementary_formula(work.operation); };
      if (std::ranges::any_of(work_, is_long)) sweep(codegen::max_copies);
      sweep(1);
    }
    emitter_.repeat(done, axis.extent, 1, width > 1 ? 2 : emitter_.guess_passes(axis.extent), max_unrolled_passes,
                    [&](Value column) { emit_pass(at(column), repeated); });
  }

  void emit_pass(const std::vector<Address>& places, std::vector<Element> values) {
    for (const Work& work : work_) {
      Elements inputs;
      for (std::size_t i = 0; i < work.operation.count; ++i) {
        const std::size_t stream = work.inputs[i];
        if (values[stream].value == Value::None) {
          values[stream] = load_element(emitter_, places[stream], streams_[stream].dtype);
        }
        inputs[i] = values[stream];
      }
      values[work.output] = compute(emitter_, work.operation, inputs);
      if (streams_[work.output].is_stored) {
        store_element(emitter_, places[work.output], values[work.output], work.operation.output);
      }
    }
  }

  void emit_vector_pass(const std::vector<Address>& places, std::vector<Copies> values, int copies) {
    const int width = emitter_.lanes(dtype());
    // The lanes of a stream whose addresses fall are turned round.
    const auto falls = [&](std::size_t stream) { return step_of(streams_[stream], axes_[0].number) < 0; };
    const auto address = [&](std::size_t stream, std::int64_t copy) {
      return places[stream] + (falls(stream) ? 1 - (copy + 1) * width : copy * width) * item_size(dtype());
    };
    const auto turned = [&](std::size_t stream, Value vector) {
      for (int distance = width / 2; distance > 0 && falls(stream); distance /= 2)
        vector = emitter_.swap(dtype(), vector, distance);
      return vector;
    };
    for (const Work& work : work_) {
      std::array<Copies, 3> inputs{};
      for (std::size_t i = 0; i < work.operation.count; ++i) {
        Copies& held = values[work.inputs[i]];
        for (int copy = 0; copy < copies && held[copy] == Value::None; ++copy) {
          held[copy] = turned(work.inputs[i], emitter_.load(address(work.inputs[i], copy), dtype(), width));
        }
        inputs[i] = held;
      }
      values[work.output] = compute_in_turns(emitter_, work.operation, dtype(), inputs, copies);
      for (int copy = 0; copy < copies && streams_[work.output].is_stored; ++copy) {
        emitter_.store(address(work.output, copy), turned(work.output, values[work.output][copy]), dtype(), width);
      }
    }
  }

  GraphMemory& memory_;
  Emitter& emitter_;
  std::vector<Stream> streams_;
  std::vector<Work> work_;
  std::vector<Axis> axes_;
};

}  // namespace

void emit_fused_loop(GraphMemory& memory, std::span<const Node> steps, std::span<const int> reads) {
  if (steps.empty()) return;
  // A loop here would make a mask one element at a time, where the kernels use vectors.
  const auto makes_long_mask = [&](const Node& step) {
    return memory.graph.dtype(step.output) == DType::Bool && element_count(step.output.shape) >= fewest_called_elements;
  };
  if (std::ranges::all_of(steps, makes_long_mask)) {
    for (const Node& step : steps) call_kernel(memory, step, memory.emitter.nowhere());
    return;
  }
  FusedLoop loop(memory, steps, reads);
  const auto is_long = [&](const Node& step) { return has_elementary_formula(operation_of(memory.graph, step)); };
  const auto function = std::ranges::find_if(steps, is_long);
  if (function == steps.end() || loop.lanes() > 1) return loop.emit();
  // A long formula would be slow one element at a time, so it gets a loop of its own, or else its kernel's.
  if (steps.size() == 1) return call_kernel(memory, steps[0], memory.emitter.nowhere());
  emit_fused_loop(memory, {steps.begin(), function}, reads);
  emit_fused_loop(memory, {function, function + 1}, reads);
  emit_fused_loop(memory, {function + 1, steps.end()}, reads);
}

}  // namespace rp::flow
