#include "flow/lower/graph_emitter.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "core/stages.h"
#include "cpu/loops/loops.h"
#include "flow/lower/batch_loop.h"
#include "flow/lower/calls.h"
#include "flow/lower/dots.h"
#include "flow/lower/draws.h"
#include "flow/lower/fused_loop.h"
#include "flow/lower/powers.h"
#include "flow/lower/short_loops.h"
#include "flow/lower/unrolled.h"
#include "graph/text.h"
#include "graph/verify.h"

namespace rp::flow {
namespace {

// A Schedule takes longer to make and to enter, but it has threads and it plans its memory.
constexpr std::int64_t min_scheduled_elements = 4096;
constexpr std::int64_t min_scheduled_steps = 64;
// Less work than this is within what a Poll assumes.
constexpr std::int64_t min_counted_nanoseconds = 32;

bool suits_schedule(const Graph& graph, std::int64_t limit) {
  const auto calls = [](const Node& step) { return step.call != nullptr; };
  if (graph.symbol_count > 0 || std::ranges::any_of(graph.nodes, calls)) return false;
  std::int64_t large_steps = 0;
  for (const Node& step : graph.nodes) {
    if (is_elementwise(step.kernel) && element_count(step.output.shape) >= min_scheduled_elements) return true;
    large_steps += can_unroll(graph, step, limit) ? 0 : 1;
  }
  return large_steps >= min_scheduled_steps && !has_draws(graph);
}

void spend_time(GraphMemory& memory) {
  Emitter& emitter = memory.emitter;
  Value total = emitter.constant(std::int64_t{0});  // In 1024ths of a nanosecond.
  std::int64_t fixed = 0;
  for (const Node& step : memory.graph.nodes) {
    const bool follows_output = step.inputs.empty() || step.kernel == Kernel::Gather || is_matmul(step.kernel);
    const View& view = follows_output ? step.output : step.inputs[0];
    Value work = emitter.whole(Op::Multiply, memory.count(view),
                               nanoseconds_per_thousand(step.kernel, memory.graph.dtype(view)));
    if (is_matmul(step.kernel) || is_matrix_routine(step.kernel)) {
      work = emitter.whole(Op::Multiply, work, memory.extent(step.inputs[0], step.inputs[0].shape.size() - 1));
    }
    fixed += emitter.known(work).value_or(1024);
    if (!emitter.known(work)) total = emitter.whole(Op::Add, total, work);
  }
  total = emitter.whole(Op::ShiftRightUnsigned, emitter.whole(Op::Add, total, fixed), 10);
  if (emitter.known(total).value_or(min_counted_nanoseconds) >= min_counted_nanoseconds) emitter.spend(total);
}

// Saves what a node writes to an Input, if a later one can fail. Gives, by position, the node that takes a write back.
std::map<std::size_t, Node> save_overwritten_inputs(Graph& graph) {
  std::size_t fallible_count = graph.nodes.size();
  while (fallible_count > 0 && !can_fail(graph, graph.nodes[fallible_count - 1])) --fallible_count;
  std::map<std::size_t, Node> restores;
  graph::Insertions saves;
  for (std::size_t i = 0; i + 1 < fallible_count; ++i) {
    if (!writes_input(graph, graph.nodes[i])) continue;
    graph::Undo undo = plan_undo(graph, graph.nodes[i]);
    for (Node& save : undo.saves) saves.emplace_back(i, std::move(save));
    restores[i + saves.size()] = std::move(undo.restore);
  }
  insert_nodes(graph, std::move(saves));
  return restores;
}

class NodeEmitter {
 public:
  NodeEmitter(Graph& graph, GraphMemory& memory, std::int64_t limit, const std::optional<BatchLoop>& batch,
              Label failure)
      : graph_(graph), memory_(memory), emitter_(memory.emitter), limit_(limit), batch_(batch), failure_(failure) {}

  void emit_all() {
    join_draws(graph_);
    if (emitter_.is_native) spell_out_powers(graph_);
    separate_inputs_from_outputs(graph_);
    std::map<std::size_t, Node> restores;
    if (failure_ != emitter_.nowhere()) restores = save_overwritten_inputs(graph_);
    after_stage("emit", graph_);
    memory_.allocate_large_temporaries(failure_);
    for (const Node& node : graph_.nodes) count_reads(node);
    for (const auto& [position, restore] : restores) count_reads(restore);
    for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
      const auto restore = restores.find(i);
      has_written_ = has_written_ || (restore == restores.end() && writes_input(graph_, graph_.nodes[i]));
      emit(std::move(graph_.nodes[i]));
      if (restore != restores.end()) undo_with(std::move(restore->second));
    }
    end_loop();
  }

  void emit_undoing() {
    if (undoing_.empty()) return;
    const float frequency = emitter_.frequency();
    const Label after = emitter_.label();
    emitter_.jump(after);
    for (Undo& undo : undoing_) {
      emitter_.begin(undo.label, frequency * codegen::seldom, true);
      memory_.forget();
      undo.emit();
      emitter_.jump(undo.next);
    }
    emitter_.begin(after, frequency);
  }

 private:
  // A failure goes to the last of these, and from each to the one before.
  struct Undo {
    std::function<void()> emit;
    Label label;
    Label next;
  };

  void count_reads(const Node& node) {
    reads_.resize(graph_.buffers.size());
    for (const View& input : node.inputs) ++reads_[input.buffer];
  }

  void undo_with(Node restore) {
    end_loop();
    for (const View& input : restore.inputs) memory_.for_reading(input);
    on_failure([this, step = std::move(restore)] { call_kernel(memory_, step, emitter_.nowhere()); });
  }

  void on_failure(std::function<void()> emit_undo) {
    const Label label = emitter_.label();
    undoing_.push_back({std::move(emit_undo), label, std::exchange(failure_, label)});
  }

  // A check that is not unrolled compares bytes.
  void make_dense(Node& check) {
    if (check.inputs[0] == graph::dense_view(check.inputs[0].buffer, check.inputs[0].shape)) return;
    const View seen = add_buffer(graph_, Role::Temporary, graph_.dtype(check.inputs[0]), check.inputs[0]);
    Node copy{Kernel::Copy, {std::exchange(check.inputs[0], seen)}, seen};
    count_reads(check);
    emit(std::move(copy));
  }

  // Within a loop, a node may use the very elements that another does.
  bool clashes(const View& written, const View& other, bool in_loop) const {
    return !(in_loop && written == other && graph::is_injective(written)) && graph::may_overlap(graph_, written, other);
  }

  bool clashes_with_loop(const Node& step, bool in_loop) const {
    return std::ranges::any_of(loop_, [&](const Node& member) {
      const auto is_overwritten = [&](const View& view) { return clashes(step.output, view, in_loop); };
      const auto is_unready = [&](const View& view) { return clashes(member.output, view, in_loop); };
      return is_overwritten(member.output) || std::ranges::any_of(member.inputs, is_overwritten) ||
             std::ranges::any_of(step.inputs, is_unready);
    });
  }

  // A node that does not join the open loop goes before it if it can.
  void emit(Node step) {
    if (batch_ && batch_->takes(step)) {
      if (!is_batch_loop_ || !batch_->can_follow(loop_, step)) end_loop();
      is_batch_loop_ = true;
      return loop_.push_back(std::move(step));
    }
    const bool is_unrolled = can_unroll(graph_, step, limit_);
    const bool is_elementwise = rp::is_elementwise(step.kernel) && !is_check(step) && step.call == nullptr;
    if (is_check(step) && !is_unrolled) make_dense(step);
    if (emitter_.is_native && !is_unrolled && is_elementwise && is_inline(operation_of(graph_, step))) {
      const bool is_alike = !loop_.empty() && !is_batch_loop_ && loop_[0].output.shape == step.output.shape &&
                            loop_[0].output.symbols == step.output.symbols;
      if (!is_alike || clashes_with_loop(step, true)) end_loop();
      loop_.push_back(std::move(step));
      return;
    }
    if (graph::can_fail(graph_, step) || clashes_with_loop(step, false)) end_loop();
    if (is_unrolled) return unroll(memory_, step, failure_);
    if (try_emit_dot(memory_, step)) return;
    if (is_joined_draw(step)) {
      std::function<void()> emit_undo = emit_draw(memory_, step, failure_);
      if (failure_ != emitter_.nowhere()) on_failure(std::move(emit_undo));
      return;
    }
    if (try_emit_short_loop(memory_, step, failure_)) return;
    // Any kernel may run out of memory. That fails the graph only while nothing is left to undo.
    const bool may_fail =
        graph::can_fail(graph_, step) || (!has_written_ && undoing_.empty() && !graph::writes_input(graph_, step));
    call_kernel(memory_, step, may_fail ? failure_ : emitter_.nowhere());
  }

  void end_loop() {
    if (batch_ && std::exchange(is_batch_loop_, false)) {
      batch_->emit(memory_, loop_, reads_);
    } else if (!loop_.empty()) {
      emit_fused_loop(memory_, loop_, reads_);
    }
    loop_.clear();
  }

  Graph& graph_;
  GraphMemory& memory_;
  Emitter& emitter_;
  const std::int64_t limit_;
  const std::optional<BatchLoop>& batch_;
  Label failure_;
  bool has_written_ = false;  // To an input, with no way back.
  std::vector<int> reads_;    // By buffer.
  std::vector<Node> loop_;    // Not yet written.
  bool is_batch_loop_ = false;
  std::vector<Undo> undoing_;
};

}  // namespace

void emit_graph(Emitter& emitter, Graph graph, std::span<Place> places, std::span<const Value> extents, Label failure) {
  GraphMemory memory(emitter, graph, places, extents);
  spend_time(memory);
  std::int64_t examples = 1;
  for (const Place& place : places) examples = std::max(examples, place.lanes.examples);
  const std::int64_t limit = unrolling_limit(graph, examples);
  const std::optional<BatchLoop> batch = BatchLoop::plan(graph, places, limit);
  memory.prefers_vectors = emitter.is_native && suits_vectors(graph, places, limit);
  NodeEmitter nodes(graph, memory, limit, batch, failure);
  !batch&& suits_schedule(graph, limit) ? call_schedule(memory, failure) : nodes.emit_all();
  for (BufferId buffer = 0; buffer < std::ssize(places); ++buffer) {
    Place& place = places[buffer];
    const bool is_in_registers = graph.buffers[buffer].role == Role::Result && place.address.base == Value::None;
    if (is_in_registers && place.slot != Value::None) {
      place.held = memory.hold(buffer);
    } else if (is_in_registers || place.element.value != Value::None) {
      place.element = memory.read(buffer, 0);
    }
  }
  nodes.emit_undoing();
  emitter.release_scratch();
}

}  // namespace rp::flow
