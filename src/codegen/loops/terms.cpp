#include "codegen/loops/terms.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace rp::codegen {
namespace {

constexpr std::int64_t most_offset = std::int64_t{1} << 30;  // It leaves room for the lanes.

}  // namespace

Terms::Terms(const Trip& trip, const Routine& routine, Builder& builder)
    : trip_(&trip),
      routine_(&routine),
      builder_(&builder),
      first_(static_cast<Value>(routine.banks.size())),
      by_node_(trip.nodes.size()) {
  add({.kind = Term::Kind::Count, .node = Trip::head});
}

Value Terms::add(Term term) {
  const auto value = static_cast<Value>(number_of(first_) + all_.size());
  by_node_[term.node].push_back(value);
  all_.push_back(std::move(term));
  return value;
}

Value Terms::share(Term term) {
  const Instruction& work = term.instruction;
  auto hash = static_cast<Word>(work.op) + (static_cast<Word>(work.offset) << 8U);
  for (const Value input : work.inputs) hash = (hash + static_cast<Word>(input)) * 0x9E3779B97F4A7C15U;
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    const Term& other = (*this)[entry->second];
    if (other.kind == term.kind && other.is_guard() == term.is_guard() && other.instruction.inputs == work.inputs &&
        other.instruction.is_like(work) && trip_->leads_to(other.node, term.node)) {
      return entry->second;
    }
  }
  return by_hash_.emplace(hash, add(std::move(term)))->second;
}

Value Terms::compute(const Instruction& instruction, Bank bank) {
  Term term{.bank = bank, .instruction = instruction};
  term.instruction.output = Value::Frame;  // It has one.
  for (const Value input : instruction.inputs) term.node = std::max(term.node, node_of(input));
  return share(std::move(term));
}

Value Terms::seen_from(Value value, int node) {
  if (trip_->leads_to((*trip_)[node_of(value)].loop, node)) return value;
  return share({.kind = Term::Kind::Kept, .bank = bank_of(value), .node = node, .instruction = {.inputs = {value}}});
}

Sum Terms::sum_of(Value value) const {
  if (value == Value::None) return {};
  if (const std::optional<std::int64_t> number = builder_->known(value)) return {{}, *number};
  return is_term(value) ? (*this)[value].sum.value_or(Sum{{{value, 1}}}) : Sum{{{value, 1}}};
}

// Parts are added in the order in which they become known, so that each partial sum stays out of the later loops.
Sum::Part Terms::latest(const Sum& sum) const {
  return std::ranges::max(sum.parts, {},
                          [&](const Sum::Part& part) { return std::pair(node_of(part.value), part.value); });
}

Value Terms::value_of(const Sum& sum) {
  if (sum.parts.empty()) return builder_->constant(sum.constant);
  const auto [value, factor] = latest(sum);
  const bool is_alone = sum.parts.size() == 1;
  if (is_alone && sum.constant == 0 && factor == 1) return value;
  const Sum last{{{value, factor}}};
  Instruction instruction{.op = Op::Add};
  if (sum.constant != 0 && (!is_alone || factor != -1)) {
    instruction.inputs = {value_of({sum.parts}), builder_->constant(sum.constant)};
  } else if (factor == -1) {
    instruction = {.op = Op::Subtract, .inputs = {value_of(sum.minus(last)), value}};
  } else if (!is_alone) {
    instruction.inputs = {value_of(sum.minus(last)), value_of(last)};
  } else if (const auto bits = static_cast<Word>(factor); std::has_single_bit(bits)) {
    instruction = {.op = Op::ShiftLeft, .inputs = {value, builder_->constant(std::int64_t{std::countr_zero(bits)})}};
  } else {
    instruction = {.op = Op::Multiply, .inputs = {value, builder_->constant(factor)}};
  }
  const Value result = compute(instruction);
  (*this)[result].sum = sum;
  return result;
}

void Terms::locate(Instruction& instruction, Sum address) {
  const bool is_near = address.constant > -most_offset && address.constant < most_offset;
  instruction.offset = is_near ? std::exchange(address.constant, 0) : 0;
  instruction.scale = 1;
  instruction.inputs[1] = Value::None;
  if (address.parts.size() > (is_near ? 1U : 0U) && !is_fixed(latest(address).value)) {
    const auto [value, factor] = latest(address);
    const Sum last{{{value, factor}}};
    const bool scales = factor > 0 && factor <= 8 && std::has_single_bit(static_cast<Word>(factor));
    instruction.scale = scales ? static_cast<std::uint8_t>(factor) : 1;
    instruction.inputs[1] = scales ? value : value_of(last);
    address = address.minus(last);
  }
  instruction.inputs[0] = value_of(address);
}

std::optional<std::int64_t> Terms::growth(const Sum& sum) const {
  const auto is_steady = [&](const Sum::Part& part) { return part.value == count() || is_fixed(part.value); };
  return std::ranges::all_of(sum.parts, is_steady) ? std::optional(sum.factor_of(count())) : std::nullopt;
}

void Terms::need(Value value) {
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!is_term(next) || std::exchange((*this)[next].is_needed, true)) continue;
    (*this)[next].each_input([&](Value input) {
      if (is_term(input)) pending.push_back(input);
    });
  }
}

}  // namespace rp::codegen
