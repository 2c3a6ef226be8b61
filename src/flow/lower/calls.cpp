#include "flow/lower/calls.h"

#include <algorithm>
#include <any>
#include <cstring>
#include <exception>
#include <utility>

#include "core/small_array.h"
#include "core/workspace.h"
#include "cpu/diagonals.h"
#include "cpu/loops/walk.h"
#include "cpu/run.h"
#include "graph/call.h"
#include "schedule/schedule.h"

namespace rp::flow {
namespace {

constexpr std::int64_t word = 8;

// Its operands are in the frame: for each, the output last, an address and then the extents.
struct KernelCall {
  struct Operand {
    DType dtype;
    Shape shape;
    Strides strides;
    bool varies;
  };

  Kernel kernel;
  std::vector<Operand> operands;
  decltype(graph::Call::function) function;  // If it calls no kernel.
};

cpu::RepeatedProduct& product_in(std::any& memo) {
  return memo.has_value() ? std::any_cast<cpu::RepeatedProduct&>(memo) : memo.emplace<cpu::RepeatedProduct>();
}

// Only the product with a sparse matrix that stays the same has a memo.
std::int64_t run_kernel(const KernelCall* call, const std::int64_t* words, std::any* memo) noexcept {
  try {
    SmallArray<cpu::Array, 8> arrays(call->operands.size());
    for (std::size_t i = 0; const KernelCall::Operand& operand : call->operands) {
      auto* data = reinterpret_cast<std::byte*>(*words++);
      const std::int64_t* shape =
          operand.varies ? std::exchange(words, words + operand.shape.size()) : operand.shape.data();
      arrays[i++] = {data, operand.dtype, operand.shape.size(), shape, operand.strides.data()};
    }
    const cpu::Array& output = arrays[arrays.size() - 1];
    if (cpu::element_count(output) == 0 && info(call->kernel).fails != KernelInfo::Fails::OnSomeValues) return 1;
    const std::span<const cpu::Array> inputs(arrays.data(), arrays.size() - 1);
    if (memo != nullptr && product_in(*memo).try_run(call->kernel, inputs, output)) return 1;
    call->function ? call->function(inputs, output) : cpu::run(call->kernel, inputs, output);
    return 1;
  } catch (const std::exception&) {
    return 0;
  }
}

std::int64_t same_bytes(const void* a, const void* b, std::size_t count) noexcept {
  return std::memcmp(a, b, count) == 0 ? 1 : 0;
}

enum Outcome : std::int64_t { Threw, Refused, Ran };

std::int64_t run_schedule(const schedule::Schedule* schedule, std::byte* const* memory, std::size_t count,
                          std::byte* workspace) noexcept {
  try {
    return (workspace != nullptr ? schedule->run({memory, count}, workspace) : schedule->run({memory, count}))
               ? Ran
               : Refused;
  } catch (const std::exception&) {
    return Threw;
  }
}

// What cannot refuse its values can only run out of memory.
void check_outcome(Emitter& emitter, Value succeeded, bool can_fail, Label failure) {
  can_fail ? emitter.require(succeeded, failure) : emitter.require_memory(succeeded, failure);
}

bool repeats_sparse_matrix(GraphMemory& memory, const Node& step) {
  const auto is_steady = [&](const View& view) { return memory.is_steady(view.buffer); };
  return is_one_of(step.kernel, Kernel::SparseProduct, Kernel::StrongSparseProduct) &&
         !memory.emitter.is_self_contained && step.output.is_fixed() &&
         std::ranges::all_of(step.inputs, &View::is_fixed) &&
         std::ranges::all_of(std::span(step.inputs).first(3), is_steady);
}

// A schedule takes all the Inputs in any set to overlap, so only the sets that matter are left.
Graph with_fewest_aliases(Graph graph) {
  std::uint64_t written = 0;
  for (const Node& node : graph.nodes) written |= is_check(node) ? 0 : graph.buffers[node.output.buffer].alias_sets;
  std::uint64_t seen = 0;
  std::uint64_t shared = 0;
  for (const Buffer& buffer : graph.buffers)
    shared |= std::exchange(seen, seen | buffer.alias_sets) & buffer.alias_sets;
  for (Buffer& buffer : graph.buffers) buffer.alias_sets &= shared & written;
  return graph;
}

}  // namespace

void call_kernel(GraphMemory& memory, const Node& step, Label failure) {
  Emitter& emitter = memory.emitter;
  if (is_check(step)) {
    const View& seen = step.inputs[0];
    const Value bytes = emitter.constant(element_count(seen.shape) * item_size(memory.graph.dtype(seen)));
    const Value a = emitter.pointer(memory.for_reading(seen));
    const Value b = emitter.pointer(memory.for_reading(step.inputs[1]));
    return emitter.require(emitter.call(same_bytes, {a, b, bytes}), failure);
  }
  KernelCall call{step.kernel, {}, step.call != nullptr ? step.call->function : nullptr};
  std::vector<Value> words;
  const auto add = [&](const View& view, const Address& address) {
    call.operands.push_back({memory.graph.dtype(view), view.shape, view.strides, !view.is_fixed()});
    words.push_back(emitter.pointer(address));
    for (int axis = 0; !view.is_fixed() && axis < view.shape.size(); ++axis) words.push_back(memory.extent(view, axis));
  };
  for (const View& input : step.inputs) add(input, memory.for_reading(input));
  add(step.output, memory.for_writing(step.output));
  const Address room = emitter.scratch(word * std::ssize(words));
  for (std::int64_t i = 0; const Value value : words) emitter.store(room + word * i++, value);
  const Value memo = repeats_sparse_matrix(memory, step) ? emitter.memo() : emitter.constant(nullptr);
  const Value described = emitter.constant(emitter.keep(std::move(call)));
  check_outcome(emitter, emitter.call(run_kernel, {described, emitter.pointer(room), memo}),
                graph::can_fail(memory.graph, step) || step.call != nullptr, failure);
}

void call_schedule(GraphMemory& memory, Label failure) {
  Emitter& emitter = memory.emitter;
  const Graph& graph = memory.graph;
  const Address table = emitter.scratch(word * std::ssize(graph.buffers));
  std::int64_t count = 0;
  for (BufferId buffer = 0; buffer < std::ssize(graph.buffers); ++buffer) {
    const Role role = graph.buffers[buffer].role;
    if (role != Role::Input && role != Role::Result) continue;
    emitter.store(table + word * count++, emitter.pointer(memory.for_writing({buffer})));
  }
  const schedule::Schedule* schedule = emitter.keep(schedule::Schedule(with_fewest_aliases(graph)));
  const Value workspace = emitter.is_self_contained
                              ? emitter.pointer(emitter.scratch(std::max(schedule->workspace_bytes(), cache_line)))
                              : emitter.constant(nullptr);
  const Value outcome = emitter.call(
      run_schedule, {emitter.constant(schedule), emitter.pointer(table), emitter.constant(count), workspace});
  const bool writes =
      std::ranges::any_of(graph.nodes, [&](const Node& step) { return graph::writes_input(graph, step); });
  emitter.require_memory(outcome, writes ? emitter.nowhere() : failure);
  check_outcome(emitter, emitter.compare(Test::Equal, outcome, Ran),
                std::ranges::any_of(graph.nodes, [&](const Node& step) { return graph::can_fail(graph, step); }),
                failure);
}

}  // namespace rp::flow
