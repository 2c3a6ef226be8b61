#include "flow/lower/short_loops.h"

#include <exception>
#include <functional>

#include "cpu/loops/loops.h"
#include "cpu/reduction_order.h"
#include "cpu/run.h"

namespace rp::flow {
namespace {

// Beyond these the kernels are quicker, with their vectors and threads.
constexpr std::int64_t most_positions = 1024;
constexpr std::int64_t most_joined_terms = 8;

struct Cursor {
  const View* view;
  Address address;
};
using Cursors = std::vector<Cursor>;

// In row-major order. The cursors move by their own views' strides.
void each_position(GraphMemory& memory, const View& extents, const Cursors& cursors,
                   const std::function<void(const Cursors&)>& visit, int axis = 0) {
  Emitter& emitter = memory.emitter;
  if (axis == extents.shape.size()) return visit(cursors);
  const Value extent = memory.extent(extents, axis);
  Cursors starts = cursors;
  for (Cursor& start : starts) {
    if (start.address.index != Value::None) start.address = {emitter.pointer(start.address)};
  }
  emitter.repeat(emitter.constant(std::int64_t{0}), extent, 1, emitter.guess_passes(extent), 1, [&](Value position) {
    Cursors moved = starts;
    for (auto& [view, address] : moved)
      address = emitter.advance(address, position, view->strides[axis] * item_size(memory.graph.dtype(*view)));
    each_position(memory, extents, moved, visit, axis + 1);
  });
}

bool try_indexing(GraphMemory& memory, const Node& step, Label failure) {
  Emitter& emitter = memory.emitter;
  const bool gathers = step.kernel == Kernel::Gather;
  const View& table = gathers ? step.inputs[0] : step.output;
  const View& list = gathers ? step.output : step.inputs[0];
  const int rank = table.shape.size();
  if (rank + 1 != std::ssize(step.inputs) || (list.is_fixed() && element_count(list.shape) > most_positions))
    return false;
  Cursors cursors;
  for (int axis = 0; axis < rank; ++axis)
    cursors.push_back({&step.inputs[axis + 1], memory.for_reading(step.inputs[axis + 1])});
  const Address from = memory.for_reading(step.inputs[0]);
  const Address to = memory.for_writing(step.output);
  cursors.push_back({&list, gathers ? to : from});
  const DType dtype = memory.graph.dtype(table);
  const Value start = emitter.pointer(gathers ? from : to);
  const auto chosen = [&](const Cursors& at) {
    Address entry{start};
    for (int axis = 0; axis < rank; ++axis) {
      const Value position = emitter.index(emitter.load(at[axis].address), memory.extent(table, axis), failure);
      entry = emitter.advance(entry, position, table.strides[axis] * item_size(dtype));
    }
    return entry;
  };
  if (failure != emitter.nowhere() && writes_input(memory.graph, step)) each_position(memory, list, cursors, chosen);
  each_position(memory, list, cursors, [&](const Cursors& at) {
    const Address entry = chosen(at);
    Element value = load_element(emitter, gathers ? entry : at.back().address, dtype);
    if (step.kernel == Kernel::ScatterAdd)
      value = compute(emitter, {Kernel::Add, 2, {dtype, dtype}, dtype}, {load_element(emitter, entry, dtype), value});
    store_element(emitter, gathers ? at.back().address : entry, value, dtype);
  });
  return true;
}

// Many sums of a few terms each, as of the coordinates of particles.
bool try_short_sums(GraphMemory& memory, const Node& step) {
  Emitter& emitter = memory.emitter;
  const View& input = step.inputs[0];
  const DType dtype = memory.graph.dtype(input);
  const std::int64_t count = element_count(step.output.shape);
  const std::int64_t terms = count > 0 ? element_count(input.shape) / count : 0;
  if (!is_float(dtype) || !input.is_fixed() || count > most_positions || terms < 2 || terms > most_joined_terms)
    return false;
  const auto layout = [&](const View& view) {
    return cpu::Array{nullptr, dtype, view.shape.size(), view.shape.data(), view.strides.data()};
  };
  const cpu::ReductionOrder order = cpu::reduction_order(step.kernel, layout(input), layout(step.output));
  const Cursors cursors{{&input, memory.for_reading(input)}, {&step.output, memory.for_writing(step.output)}};
  each_position(memory, step.output, cursors, [&](const Cursors& at) {
    std::vector<Value> stack;
    for (const std::optional<std::int64_t> term : order) {
      if (term) {
        stack.push_back(emitter.load(at[0].address + *term * item_size(dtype), dtype));
        continue;
      }
      stack.end()[-2] = emitter.apply(Kernel::Add, dtype, stack.end()[-2], stack.back());
      stack.pop_back();
    }
    // A Sum is never -0.
    const Value total =
        step.kernel == Kernel::Sum ? emitter.apply(Kernel::Add, dtype, stack[0], emitter.real(0, dtype)) : stack[0];
    emitter.store(at[1].address, total, dtype);
  });
  return true;
}

struct RowReduction {
  Kernel kernel;
  DType dtype;
  cpu::Fold fold;
};

// Gives 0 if memory runs out.
std::int64_t reduce_row(const RowReduction* reduction, std::byte* total, std::byte* row, std::int64_t length) noexcept {
  const auto& [kernel, dtype, fold] = *reduction;
  if (length > 1 && length <= cpu::max_row_leaf) {
    fold(total, row, 1, 0, length, item_size(dtype));
    return 1;
  }
  try {
    constexpr std::int64_t one = 1;
    const cpu::Array input{row, dtype, 1, &length, &one};
    cpu::run(kernel, {&input, 1}, {total, dtype, 1, &one, &one});
    return 1;
  } catch (const std::exception&) {
    return 0;
  }
}

bool try_sum_of_row(GraphMemory& memory, const Node& step) {
  Emitter& emitter = memory.emitter;
  const View& row = step.inputs[0];
  const DType dtype = memory.graph.dtype(row);
  if (!is_float(dtype) || row.shape.size() != 1 || row.strides[0] != 1 || step.output.shape[0] != 1) return false;
  const RowReduction* reduction = emitter.keep(RowReduction{step.kernel, dtype, cpu::find_fold(step.kernel, dtype)});
  const Value first = emitter.pointer(memory.for_reading(row));
  const Value total = emitter.pointer(memory.for_writing(step.output));
  emitter.require_memory(emitter.call(reduce_row, {emitter.constant(reduction), total, first, memory.extent(row, 0)}),
                         emitter.nowhere());
  return true;
}

}  // namespace

bool try_emit_short_loop(GraphMemory& memory, const Node& step, Label failure) {
  if (!memory.emitter.is_native || step.call != nullptr || is_check(step)) return false;
  if (step.kernel == Kernel::Gather || is_scatter(step)) return try_indexing(memory, step, failure);
  return is_sum(step.kernel) && (try_short_sums(memory, step) || try_sum_of_row(memory, step));
}

}  // namespace rp::flow
