#include "flow/adjoint/recovery.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/signatures.h"

namespace rp::flow {
namespace {

// Costs are in additions of floats. A push is a store, a load, and a trip through the caches for each.
constexpr float push_cost = 8;
constexpr float never = std::numeric_limits<float>::infinity();
// An index often serves several addresses, so it is pushed even if one of those would be a little cheaper.
constexpr float integer_allowance = 2;
constexpr int most_visits = 48;

float cost_of(const codegen::Instruction& instruction) {
  switch (instruction.op) {
    case Op::Add:
    case Op::Subtract:
    case Op::Multiply:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::ShiftLeft:
    case Op::ShiftRight:
    case Op::ShiftRightUnsigned:
    case Op::MultiplyHigh:
    case Op::Index:
      return 0.25F;
    case Op::Compare:
    case Op::Choose:
      return is_float(instruction.source) || is_float(instruction.dtype) ? 1 : 0.25F;
    case Op::Convert:
    case Op::Load:
    case Op::Modulo:
      return 1;
    case Op::Float:
      return instruction.float_op == FloatOp::Sqrt ? 7 : instruction.float_op == FloatOp::Divide ? 5 : 1;
    default:
      return never;
  }
}

}  // namespace

Recovery::Recovery(const Emitter& forward, Trail& trail, std::vector<Reading> readings)
    : forward_(forward),
      trail_(trail),
      readings_(std::move(readings)),
      definitions_(forward.register_count(), {-1, 0}),
      repeated_(trail.points.size()) {
  for (std::int32_t label = 0; const codegen::Block& block : forward.routine().blocks) {
    for (std::int32_t position = 0; const codegen::Instruction& instruction : block.instructions) {
      if (instruction.op != Op::Move && instruction.output != Value::None)
        definitions_[codegen::number_of(instruction.output)] = {label, position};
      ++position;
    }
    ++label;
  }
  // A variable is taken for the first constant that it gets, until a move shows otherwise.
  std::unordered_set<Value> variables;
  for (const Trail::Way& way : trail.ways) {
    for (const Trail::Move& move : way.moves) variables.insert(move.to);
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Trail::Way& way : trail.ways) {
      for (const Trail::Move& move : way.moves) {
        if (variables.contains(move.from) && !constants_.contains(move.from)) continue;
        const Value given = is_constant(settled(move.from)) ? settled(move.from) : Value::None;
        const auto [entry, is_new] = constants_.try_emplace(move.to, given);
        changed |= is_new || (entry->second != given && std::exchange(entry->second, Value::None) != Value::None);
      }
    }
  }
  for (const Trail::Point& point : trail.points) {
    for (const std::size_t way : point.ways_in) {
      for (Trail::Move& move : trail.ways[way].moves) {
        find_step(move, point);
        if (move.step != Value::None) counted_.insert(move.to);
      }
    }
  }
}

const codegen::Instruction* Recovery::definition(Value value) const {
  if (!is_register(value)) return nullptr;
  const auto [block, position] = definitions_[codegen::number_of(value)];
  return block >= 0 ? &forward_.routine().blocks[block].instructions[position] : nullptr;
}

const Reading* Recovery::reading_of(const codegen::Instruction& load) const {
  const std::size_t number = codegen::number_of(load.output);
  auto reading = std::ranges::upper_bound(readings_, number, {}, &Reading::end_register);
  for (; reading != readings_.end() && reading->first_register <= number; ++reading) {
    const Address& start = reading->place.address;
    if (start.base == load.inputs[0] && start.index == load.inputs[1] && start.scale == load.scale) return &*reading;
  }
  return nullptr;
}

bool Recovery::is_from_counters(Value value, int& visits) const {
  const codegen::Instruction* made = definition(value);
  if (made == nullptr || (made->op == Op::Load && made->inputs[0] == Value::Frame)) return true;
  return ++visits <= most_visits && made->op != Op::Load && !is_float(made->source) && cost_of(*made) != never &&
         std::ranges::all_of(made->inputs, [&](Value input) { return is_from_counters(input, visits); });
}

bool Recovery::tests_counters(Value condition) const {
  int visits = 0;
  return is_constant(condition) || (definition(condition) != nullptr && is_from_counters(condition, visits));
}

Value Recovery::settled(Value value) const {
  const auto found = constants_.find(value);
  return found != constants_.end() && found->second != Value::None ? found->second : value;
}

void Recovery::find_step(Trail::Move& move, const Trail::Point& head) const {
  const codegen::Instruction* sum = definition(move.from);
  if (sum == nullptr || (sum->op != Op::Add && sum->op != Op::Subtract)) return;
  Value moved = sum->inputs[0];
  Value step = sum->inputs[1];
  if (sum->op == Op::Add && step == move.to) std::swap(moved, step);
  step = settled(step);
  if (moved != move.to || (!is_constant(step) && codegen::number_of(step) >= head.first_register)) return;
  move.step = step;
  move.undoing = sum->op == Op::Add ? Op::Subtract : Op::Add;
}

std::vector<Recovery::Operand> Recovery::operands(const codegen::Instruction& instruction) const {
  if (instruction.op == Op::Load) {
    const Place& place = reading_of(instruction)->place;
    return {{place.slot, DType::Int64}, {place.offset, DType::Int64}};
  }
  std::vector<Operand> list;
  for (std::size_t i = 0; i < instruction.inputs.size() && instruction.inputs[i] != Value::None; ++i)
    list.push_back(
        {instruction.inputs[i], codegen::dtype_of(codegen::signature(instruction.op).inputs[i], instruction)});
  return list;
}

bool Recovery::is_at_hand(std::size_t point, Value value) const {
  return is_constant(settled(value)) || repeated_[point].contains(value) || trail_.position_of(value) != Trail::none;
}

float Recovery::cost_of_push(std::size_t point, Value value) const {
  if (counted_.contains(value)) return 0;
  return push_cost * std::min(1.0F, trail_.maker_of(value).frequency / trail_.points[point].frequency);
}

float Recovery::cost_of_repeat(std::size_t point, Value value, int& visits) const {
  const codegen::Instruction* made = definition(value);
  if (made == nullptr || ++visits > most_visits || (made->op == Op::Load && reading_of(*made) == nullptr)) return never;
  float cost = cost_of(*made);
  if (cost == never || std::ranges::count(made->inputs, Value::Frame) > 0) return never;
  for (const Operand& operand : operands(*made)) {
    if (is_at_hand(point, operand.value)) continue;
    cost += std::min(cost_of_push(point, operand.value), cost_of_repeat(point, operand.value, visits));
  }
  return cost;
}

void Recovery::need(std::size_t point, Value value, DType dtype) {
  if (value == Value::None || is_constant(settled(value)) || repeated_[point].contains(value)) return;
  int visits = 0;
  const float limit = cost_of_push(point, value) + (is_float(dtype) ? 0 : integer_allowance);
  if (trail_.position_of(value) != Trail::none || cost_of_repeat(point, value, visits) > limit) {
    trail_.hold(point, value, dtype);
    return;
  }
  repeated_[point].insert(value);
  for (const Operand& operand : operands(*definition(value))) need(point, operand.value, operand.dtype);
}

Recovery::Values::Values(const Recovery& recovery, std::size_t point, Emitter& back, std::span<const Value> held,
                         StartOf start_of)
    : recovery_(recovery),
      repeated_(recovery.repeated_[point]),
      back_(back),
      held_(held),
      start_of_(std::move(start_of)) {}

Value Recovery::Values::operator[](Value value) {
  if (value == Value::None) return value;
  if (const auto bits = recovery_.forward_.known(recovery_.settled(value))) return back_.constant(*bits);
  if (!repeated_.contains(value)) return held_[recovery_.trail_.position_of(value)];
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const Value result = compute(*recovery_.definition(value));
  return known_[value] = result;
}

Value Recovery::Values::compute(const codegen::Instruction& instruction) {
  if (instruction.op == Op::Load) {
    const Reading& reading = *recovery_.reading_of(instruction);
    const Address first = address_of(reading.array, reading.place);
    return back_.load(first + (instruction.offset - reading.place.address.offset), instruction.dtype);
  }
  std::array<Value, 4> inputs{};
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = (*this)[instruction.inputs[i]];
  const auto [a, b, c, d] = inputs;
  switch (instruction.op) {
    case Op::Float:
      return back_.compute(instruction.float_op, instruction.dtype, a, b, c);
    case Op::Convert:
      return back_.convert(instruction.source, instruction.dtype, a);
    case Op::Compare:
      return back_.compare(instruction.test, instruction.source, a, b);
    case Op::Choose:
      return back_.choose(back_.compare(instruction.test, instruction.source, a, b), instruction.dtype, c, d);
    case Op::Index:
      return back_.index(a, b, back_.nowhere());
    default:
      return back_.whole(instruction.op, a, b);
  }
}

// Takes the offset apart again, so that the address has the form that it had in the forward pass.
Address Recovery::Values::advance(Address start, Value offset) {
  if (repeated_.contains(offset)) {
    const codegen::Instruction& made = *recovery_.definition(offset);
    const std::optional<std::int64_t> factor = recovery_.forward_.known(made.inputs[1]);
    if (made.op == Op::Add) return advance(advance(start, made.inputs[0]), made.inputs[1]);
    if (factor && (made.op == Op::Multiply || made.op == Op::ShiftLeft))
      return back_.advance(start, (*this)[made.inputs[0]],
                           made.op == Op::Multiply ? *factor : std::int64_t{1} << *factor);
  }
  return back_.advance(start, (*this)[offset], 1);
}

}  // namespace rp::flow
