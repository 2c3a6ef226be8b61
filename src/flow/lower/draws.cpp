#include "flow/lower/draws.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "cpu/engines.h"
#include "cpu/streams.h"
#include "graph/call.h"

namespace rp::flow {
namespace {

using DrawFrame = cpu::DrawInPlace::Frame;

constexpr std::string_view joined_draw = "draw in place";

std::optional<std::int64_t> loop_of(const Graph& graph, const Node& step) {
  if (step.kernel != Kernel::Borrowed || graph.buffers[step.inputs[0].buffer].role != Role::Constant)
    return std::nullopt;
  std::int64_t number = 0;
  std::memcpy(&number, graph.buffers[step.inputs[0].buffer].bytes.data() + step.inputs[0].offset * sizeof number,
              sizeof number);
  return number;
}

const cpu::Draw* draw_of(const Graph& graph, const Node& step) {
  const std::optional<std::int64_t> number = loop_of(graph, step);
  return number ? cpu::draw_numbered(*number) : nullptr;
}

// Whether the draw's output goes back to its states and then to its values, in the next nodes and nowhere else.
bool is_whole_draw(const Graph& graph, std::span<const Node> nodes, std::size_t states, std::size_t reads) {
  if (nodes.size() < states + 2 || reads != states + 1) return false;
  const BufferId packed = nodes[0].output.buffer;
  for (std::size_t i = 1; i <= states; ++i) {
    const bool copies = nodes[i].kernel == Kernel::Copy && nodes[i].call == nullptr;
    if (!copies || nodes[i].inputs[0].buffer != packed || nodes[i].output != nodes[0].inputs[i]) return false;
  }
  const Node& last = nodes[states + 1];
  return loop_of(graph, last) == cpu::unpacking_loop() && last.inputs[1].buffer == packed && last.output.is_fixed() &&
         std::ranges::all_of(nodes[0].inputs, &View::is_fixed);
}

// 53 random bits, and the code that takes them back.
struct Fraction {
  Value bits;
  std::function<void()> emit_undo;
};

Fraction step_pcg(Emitter& emitter, const cpu::StreamEngine& engine, const Address& state) {
  constexpr std::int64_t word = sizeof(std::int64_t);
  constexpr auto low_factor = static_cast<std::int64_t>(cpu::Pcg64::low_factor);
  constexpr auto high_factor = static_cast<std::int64_t>(cpu::Pcg64::high_factor);
  const auto whole = [&](Op op, Value a, auto b) { return emitter.whole(op, a, b); };
  const Address counter = state + cpu::Pcg64::counter_in(engine);
  const Value old_low = emitter.load(counter);
  const Value old_high = emitter.load(counter + word);
  const Value increment = emitter.load(counter + 2 * word);
  const Value low = whole(Op::Add, whole(Op::Multiply, old_low, low_factor), increment);
  Value high = whole(Op::Add, whole(Op::Multiply, old_low, high_factor), emitter.load(counter + 3 * word));
  high = whole(Op::Add, high, whole(Op::Multiply, old_high, low_factor));
  high = whole(Op::Add, high, whole(Op::MultiplyHigh, old_low, low_factor));
  high = whole(Op::Add, high, emitter.compare(Test::Less, DType::UInt64, low, increment));
  emitter.store(counter, low);
  emitter.store(counter + word, high);
  const Value folded = whole(Op::Xor, low, high);
  const Value turn = whole(Op::ShiftRightUnsigned, high, 58);
  const Value back = whole(Op::And, whole(Op::Subtract, emitter.constant(64), turn), 63);
  const Value turned = whole(Op::Or, whole(Op::ShiftRightUnsigned, folded, turn), whole(Op::ShiftLeft, folded, back));
  return {whole(Op::ShiftRightUnsigned, turned, 11), [&emitter, counter, old_low, old_high] {
            emitter.store(counter, old_low);
            emitter.store(counter + word, old_high);
          }};
}

// The two words that are left, or that a new table begins with, as they lie in a table.
std::uint64_t pair_at_table_end(const cpu::StreamEngine* engine, DrawFrame* frame, std::int64_t* state) noexcept {
  frame->state = state;
  cpu::Twister twister(*engine, *frame);
  const std::uint64_t first = twister.next_untempered();
  return first | std::uint64_t{twister.next_untempered()} << 32;
}

// It tempers two words of the table at once.
Fraction step_twister(Emitter& emitter, const cpu::Draw& draw, const Address& state) {
  const auto whole = [&](Op op, Value a, auto b) { return emitter.whole(op, a, b); };
  const cpu::DrawInPlace* site = emitter.keep(cpu::DrawInPlace{draw});
  const Address frame = emitter.scratch(sizeof(DrawFrame));
  const Address counter = state + cpu::Twister::position_in(draw.engine);
  const Label at_end = emitter.label();
  const Label after = emitter.label();
  const float usual = emitter.frequency();
  const Value pair = emitter.variable(DType::Int64);
  const Value position = emitter.load(counter, DType::UInt32);
  emitter.require(emitter.compare(Test::Less, position, cpu::Twister::table_length - 1), at_end);
  emitter.assign(pair, emitter.load(emitter.advance(state + cpu::Twister::table_in(draw.engine), position, 4)));
  emitter.store(counter, whole(Op::Add, position, 2), DType::UInt32);
  emitter.jump(after);
  emitter.begin(at_end, usual * codegen::seldom, true);
  emitter.assign(pair, emitter.call(pair_at_table_end,
                                    {emitter.constant(&draw.engine), emitter.pointer(frame), emitter.pointer(state)}));
  emitter.jump(after);
  emitter.begin(after, usual);
  Value words = pair;
  const auto temper = [&](Op shift, int distance, std::uint64_t mask) {
    const auto masks = static_cast<std::int64_t>(mask << 32 | mask);
    words = whole(Op::Xor, words, whole(Op::And, whole(shift, words, distance), masks));
  };
  temper(Op::ShiftRightUnsigned, 11, UINT32_MAX >> 11);
  temper(Op::ShiftLeft, 7, cpu::Twister::second_mask);
  temper(Op::ShiftLeft, 15, cpu::Twister::third_mask);
  temper(Op::ShiftRightUnsigned, 18, UINT32_MAX >> 18);
  const Value high = whole(Op::ShiftLeft, whole(Op::And, words, UINT32_MAX >> 5 << 5), 21);
  return {whole(Op::Or, high, whole(Op::ShiftRightUnsigned, words, 38)), [&emitter, site, frame, counter, position] {
            emitter.store(counter, position, DType::UInt32);
            emitter.rarely(emitter.compare(Test::NotLess, position, cpu::Twister::table_length - 1), [&] {
              emitter.call(cpu::undo_draw, {emitter.constant(site), emitter.pointer(frame)});
            });
          }};
}

// One uniform number is the commonest draw, and takes less time than a call.
std::function<void()> emit_uniform(GraphMemory& memory, const Node& step, const cpu::Draw& draw, Label failure) {
  constexpr DType real = DType::Float64;
  Emitter& emitter = memory.emitter;
  Value low = Value::None;
  Value range = Value::None;
  if (!draw.sampler.domains.empty()) {
    low = memory.read(step.inputs[2].buffer, step.inputs[2].offset).value;
    range = emitter.apply(Kernel::Subtract, real, memory.read(step.inputs[3].buffer, step.inputs[3].offset).value, low);
    const Value sign = emitter.apply(Kernel::CopySign, real, emitter.real(1, real), range);
    const Value infinity = emitter.real(std::numeric_limits<double>::infinity(), real);
    emitter.require(emitter.compare(Test::Less, real, emitter.real(0, real), sign), failure);
    emitter.require(emitter.compare(Test::Less, real, range, infinity), failure);
  }
  const Address state = memory.for_writing(step.inputs[1]);
  auto [bits, emit_undo] = draw.engine.kind == cpu::StreamEngine::Kind::Pcg64 ? step_pcg(emitter, draw.engine, state)
                                                                              : step_twister(emitter, draw, state);
  Value value =
      emitter.apply(Kernel::Multiply, real, emitter.convert(DType::Int64, real, bits), emitter.real(0x1p-53, real));
  if (low != Value::None)
    value = emitter.apply(Kernel::Add, real, low, emitter.apply(Kernel::Multiply, real, range, value));
  memory.write_all(step.output, {Item{{value}}});
  return std::move(emit_undo);
}

}  // namespace

bool has_draws(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& step) { return draw_of(graph, step) != nullptr; });
}

void join_draws(Graph& graph) {
  if (!has_draws(graph)) return;
  std::vector<std::size_t> reads(graph.buffers.size());
  for (const Node& step : graph.nodes) {
    for (const View& input : step.inputs) ++reads[input.buffer];
  }
  std::vector<Node> nodes;
  for (std::span<const Node> rest = graph.nodes; !rest.empty(); rest = rest.subspan(1)) {
    Node& step = nodes.emplace_back(rest[0]);
    const cpu::Draw* draw = draw_of(graph, step);
    if (draw == nullptr || !is_whole_draw(graph, rest, draw->state_count(), reads[step.output.buffer])) continue;
    rest = rest.subspan(draw->state_count() + 1);
    step.output = rest[0].output;
    step.call = std::make_shared<graph::Call>(graph::Call{.name = joined_draw});
  }
  graph.nodes = std::move(nodes);
}

bool is_joined_draw(const Node& step) { return step.call != nullptr && step.call->name == joined_draw; }

std::function<void()> emit_draw(GraphMemory& memory, const Node& step, Label failure) {
  constexpr std::int64_t word_bytes = sizeof(std::int64_t);
  Emitter& emitter = memory.emitter;
  cpu::DrawInPlace site{*draw_of(memory.graph, step), element_count(step.output.shape)};
  const bool is_uniform = site.draw.sampler.name == "random" || site.draw.sampler.name == "uniform";
  if (is_uniform && site.count == 1 && emitter.is_native && site.draw.engine.kind != cpu::StreamEngine::Kind::Lent)
    return emit_uniform(memory, step, site.draw, failure);
  const Address frame = emitter.scratch(sizeof(DrawFrame));
  const auto pass = [&](std::int64_t field, const Address& address) {
    emitter.store(frame + field, emitter.pointer(address));
  };
  const std::span parameters = std::span(step.inputs).subspan(1 + site.draw.state_count());
  for (std::int64_t i = 0; const View& parameter : parameters) {
    site.parameters[i] = {nullptr, parameter.shape[0] > 1 ? parameter.strides[0] * word_bytes : 0, parameter.shape[0]};
    pass(std::int64_t{offsetof(DrawFrame, parameters)} + word_bytes * i++, memory.for_reading(parameter));
  }
  pass(offsetof(DrawFrame, state), memory.for_writing(step.inputs[1]));
  if (site.draw.sampler.uses_spare) pass(offsetof(DrawFrame, spare), memory.for_writing(step.inputs[2]));
  pass(offsetof(DrawFrame, values), memory.for_writing(step.output));
  const cpu::DrawInPlace* kept = emitter.keep(site);
  emitter.require(emitter.call(cpu::runner_of(site), {emitter.constant(kept), emitter.pointer(frame)}), failure);
  return [&emitter, kept, frame] { emitter.call(cpu::undo_draw, {emitter.constant(kept), emitter.pointer(frame)}); };
}

}  // namespace rp::flow
