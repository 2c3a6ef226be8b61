#include "codegen/merging.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "codegen/signatures.h"
#include "core/one_of.h"

namespace rp::codegen {
namespace {

// A misprediction takes as long as some forty instructions, and comes at most every other time.
constexpr int most_extra_work = 12;
// In cycles. If a condition takes longer to follow from the float that it chooses, the processor had better guess it.
constexpr int slow_condition = 40;

using Code = std::span<const Instruction>;

// True if it costs little, and does no harm, on the side that is not taken. Floats might raise flags there.
bool may_guess(const Instruction& instruction) {
  using enum Op;
  return instruction.target == Label::None && !is_float(instruction.source) && !is_float(instruction.dtype) &&
         is_one_of(instruction.op, Add, Subtract, Multiply, And, Or, Xor, MultiplyHigh, ShiftLeft, ShiftRight,
                   ShiftRightUnsigned, Convert, Compare, Choose, Locate);
}

class SideMerger {
 public:
  SideMerger(Routine& routine, const RegisterFacts& facts, const Instruction& branch)
      : routine_(routine), facts_(facts), branch_(branch) {}

  // Instructions that are alike run once, on chosen operands. The others are guessed, or made harmless.
  std::optional<MergedSides> run(std::array<Code, 2> rest) {
    while (extra_work_ <= most_extra_work) {
      if (rest[0].empty() && rest[1].empty()) return std::move(merged_);
      if (!step(rest)) break;
    }
    return std::nullopt;
  }

 private:
  bool step(std::array<Code, 2>& rest) {
    const auto take = [&](int side) { return with_twins(std::exchange(rest[side], rest[side].subspan(1)).front()); };
    if (!rest[0].empty() && may_guess(rest[0].front())) {
      guess(take(0));
      return true;
    }
    if (!rest[1].empty() && may_guess(rest[1].front())) {
      guess_unless_done(take(1));
      return true;
    }
    const int side = rest[0].empty() ? 1 : rest[1].empty() ? 0 : side_that_goes_alone(rest);
    return side >= 0 ? add_alone(take(side), side) : add_for_both(take(0), take(1));
  }

  Instruction with_twins(Instruction instruction) const {
    for (Value& input : instruction.inputs) {
      if (const auto twin = merged_.twins.find(input); twin != merged_.twins.end()) input = twin->second;
    }
    return instruction;
  }

  void add(const Instruction& instruction) {
    merged_.code.push_back(instruction);
    if (instruction.op != Op::Move) moves_begin_ = merged_.code.size();
  }

  void guess(const Instruction& instruction) {
    ++extra_work_;
    add(instruction);
  }

  void guess_unless_done(const Instruction& instruction) {
    for (auto done = merged_.code.rbegin(); done != merged_.code.rend(); ++done) {
      if (done->op == Op::Move && std::ranges::count(instruction.inputs, done->output) > 0) break;
      if (done->inputs != instruction.inputs || !done->is_like(instruction) || !may_guess(*done)) continue;
      merged_.twins[instruction.output] = done->output;
      --extra_work_;
      return;
    }
    guess(instruction);
  }

  // Negative if they go together.
  int side_that_goes_alone(const std::array<Code, 2>& rest) const {
    const Instruction& a = rest[0].front();
    const Instruction b = with_twins(rest[1].front());
    const auto is_assigned_by = [&](Value variable, int side) {
      return std::ranges::count(rest[side], variable, &Instruction::output) > 0;
    };
    const auto checks_in = [&](int side) {
      return std::ranges::count_if(rest[side], [&](const Instruction& x) { return can_tame(x); });
    };
    if (a.op == Op::Move && b.op == Op::Move) return a.output == b.output ? -1 : is_assigned_by(a.output, 1) ? 1 : 0;
    if (a.op == Op::Move || b.op == Op::Move) return a.op == Op::Move ? (can_tame(b) ? 1 : 0) : can_tame(a) ? 0 : 1;
    const bool are_alike = a.is_like(b) && a.target == b.target;
    if (are_alike && (a.inputs == b.inputs || !can_tame(a) || checks_in(0) == checks_in(1))) return -1;
    return can_tame(a) && (!can_tame(b) || checks_in(0) >= checks_in(1)) ? 0 : 1;
  }

  bool can_tame(const Instruction& instruction) const {
    if (instruction.op == Op::Float) return is_one_of(instruction.float_op, FloatOp::Add, FloatOp::Subtract);
    return is_one_of(instruction.op, Op::Add, Op::Subtract, Op::Multiply, Op::Branch) &&
           !is_float(instruction.source) && instruction.target != Label::None &&
           leads_out(routine_, instruction.target);
  }

  bool add_alone(Instruction instruction, int side) {
    const auto choose = [&](Value& operand, Value otherwise, DType dtype) {
      operand = side == 0 ? choice(operand, otherwise, dtype) : choice(otherwise, operand, dtype);
      return operand != Value::None;
    };
    auto& [a, b, c, d, e, f] = instruction.inputs;
    if (routine_.is_vector(instruction.output)) return false;
    if (instruction.op == Op::Move) {
      if (facts_.is_variable(instruction.output) && !choose(a, instruction.output, facts_.dtype_in(instruction.output)))
        return false;
    } else if (!can_tame(instruction)) {
      return false;
    } else if (instruction.op == Op::Float) {  // Adding zero raises no flag.
      if (!choose(facts_.is_variable(b) ? a : b, constant(0), instruction.dtype)) return false;
      extra_work_ += 4;
    } else if (instruction.op == Op::Branch) {
      Instruction test = instruction;
      test.op = Op::Compare;
      test.target = Label::None;
      test.output = routine_.add_register(Bank::Integer);
      add(test);
      instruction = {
          .op = Op::Branch, .test = Test::NotEqual, .target = instruction.target, .inputs = {test.output, constant(0)}};
      if (!choose(a, b, DType::Int64)) return false;
      extra_work_ += 2;
    } else {
      if (!choose(b, constant(instruction.op == Op::Multiply ? 1 : 0), DType::Int64)) return false;
      idle_[side][instruction.output] = when_idle(a, side);
      ++extra_work_;
    }
    add_with_effect(instruction);
    return true;
  }

  bool add_for_both(Instruction a, const Instruction& b) {
    for (std::size_t i = 0; i < a.inputs.size(); ++i) {
      if (a.inputs[i] == b.inputs[i]) continue;
      const Holds holds = signature(a.op).inputs[i];
      const DType dtype = a.op == Op::Move ? facts_.dtype_in(a.output) : dtype_of(holds, a);
      const bool is_vector = a.lanes > 0 || routine_.is_vector(a.output) || holds == Holds::Vector;
      const bool needs_constant = a.op == Op::Float && is_one_of(a.float_op, FloatOp::ShiftLeft, FloatOp::ShiftRight);
      // Later passes gain more from addresses that move steadily.
      const bool is_place = a.op == Op::Index || (is_one_of(a.op, Op::Load, Op::Store, Op::Prefetch) && i < 2);
      if (is_vector || needs_constant || is_place || is_one_of(Value::None, a.inputs[i], b.inputs[i])) return false;
      a.inputs[i] = choice(a.inputs[i], b.inputs[i], dtype);
      if (a.inputs[i] == Value::None) return false;
    }
    if (a.output != b.output) merged_.twins[b.output] = a.output;
    add_with_effect(a);
    return true;
  }

  void add_with_effect(const Instruction& instruction) {
    add(instruction);
    if (instruction.op != Op::Move) return;
    for (auto& idle : idle_) std::erase_if(idle, [&](const auto& entry) { return entry.second == instruction.output; });
  }

  Value when_idle(Value value, int side) const {
    const auto found = idle_[side].find(value);
    return found != idle_[side].end() ? found->second : value;
  }

  Value constant(Word bits) {
    auto found = std::ranges::find(routine_.constants, bits);
    if (found == routine_.constants.end()) found = routine_.constants.insert(found, bits);
    return static_cast<Value>(-1 - (found - routine_.constants.begin()));
  }

  // It goes in front of the last Moves, which may overwrite what the branch compares. None if that is not enough.
  Value choice(Value taken, Value other, DType dtype) {
    const Bank bank = is_float(dtype) ? Bank::Real : Bank::Integer;
    if (when_idle(taken, 0) == other) return taken;
    if (when_idle(other, 1) == taken) return other;
    Instruction by = branch_;
    if (bank == Bank::Real && facts_.waits_long(by)) return Value::None;
    std::vector<Instruction>& code = merged_.code;
    for (std::size_t i = 0; i < code.size(); ++i) {
      const bool is_passed = i >= moves_begin_;
      if (code[i].op == Op::Move && (is_passed ? is_one_of(code[i].output, taken, other)
                                               : is_one_of(code[i].output, by.inputs[0], by.inputs[1]))) {
        return Value::None;
      }
    }
    if (bank == Bank::Real && by.source == dtype) {
      const Test relation = traits(by.test).relation;
      if (by.test != relation) std::swap(taken, other);
      const FloatOp op = relation == Test::Equal  ? FloatOp::Equal
                         : relation == Test::Less ? FloatOp::Less
                                                  : FloatOp::LessEqual;
      if (mask_ == Value::None)
        mask_ = insert({.op = Op::Float, .dtype = by.source, .float_op = op, .inputs = by.inputs}, bank);
      return insert({.op = Op::Float, .dtype = by.source, .float_op = FloatOp::Select, .inputs = {mask_, taken, other}},
                    bank);
    }
    if (bank == Bank::Real && is_float(by.source)) {
      by.op = Op::Compare;
      by = {.test = Test::NotEqual, .inputs = {insert(by, Bank::Integer), constant(0)}};
    }
    by.op = Op::Choose;
    by.dtype = bank == Bank::Real ? dtype : DType::Int64;
    by.inputs[2] = taken;
    by.inputs[3] = other;
    return insert(by, bank);
  }

  Value insert(Instruction instruction, Bank bank) {
    instruction.target = Label::None;
    instruction.output = routine_.add_register(bank);
    merged_.code.insert(merged_.code.begin() + static_cast<std::ptrdiff_t>(moves_begin_++), instruction);
    ++extra_work_;
    return instruction.output;
  }

  Routine& routine_;
  const RegisterFacts& facts_;
  const Instruction branch_;
  MergedSides merged_;
  // By side, results that equal another value when it is the other side's turn.
  std::array<std::unordered_map<Value, Value>, 2> idle_;
  std::size_t moves_begin_ = 0;  // Only Moves come after it.
  Value mask_ = Value::None;     // Of the relation that the branch tests or denies.
  int extra_work_ = 0;
};

}  // namespace

RegisterFacts::RegisterFacts(const Routine& routine)
    : routine_(routine), assignments_(routine.banks.size()), cycles_(routine.banks.size()) {
  for (const Block& block : routine.blocks) count_moves(block.instructions, 1);
  for (const Block& block : routine.blocks) {
    for (const Instruction& instruction : block.instructions) {
      note_cycles(instruction);
      note_singles(instruction);
    }
  }
}

void RegisterFacts::count_moves(Code code, int change) {
  for (const Instruction& instruction : code) {
    if (instruction.op == Op::Move) assignments_[number_of(instruction.output)] += change;
  }
}

bool RegisterFacts::waits_long(const Instruction& instruction) const {
  return cycles_until(instruction) == slow_condition;
}

DType RegisterFacts::dtype_in(Value variable) const {
  if (routine_.bank(variable) == Bank::Integer) return DType::Int64;
  return singles_.contains(variable) ? DType::Float32 : DType::Float64;
}

void RegisterFacts::note_singles(const Instruction& instruction) {
  if (instruction.dtype != DType::Float32 && instruction.source != DType::Float32) return;
  for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
    if (dtype_of(signature(instruction.op).inputs[i], instruction) == DType::Float32)
      singles_.insert(instruction.inputs[i]);
  }
}

bool RegisterFacts::is_variable(Value value) const {
  return is_register(value) && number_of(value) < assignments_.size() && assignments_[number_of(value)] > 1;
}

int RegisterFacts::cycles_until(const Instruction& instruction) const {
  int cycles = 0;
  for (const Value input : instruction.inputs) {
    if (is_register(input) && number_of(input) < cycles_.size()) cycles = std::max(cycles, cycles_[number_of(input)]);
    if (is_variable(input) && routine_.bank(input) == Bank::Real) cycles = std::max(cycles, 1);
  }
  return cycles;
}

void RegisterFacts::note_cycles(const Instruction& instruction) {
  const int before = cycles_until(instruction);
  if (before == 0 || instruction.output == Value::None) return;
  const bool is_long = is_one_of(instruction.float_op, FloatOp::Divide, FloatOp::Sqrt);
  const int own = instruction.op == Op::CallReal ? slow_condition : instruction.op != Op::Float ? 0 : is_long ? 15 : 3;
  cycles_[number_of(instruction.output)] = std::min(before + own, slow_condition);
}

bool leads_out(const Routine& routine, Label label) {
  const auto end_of = [&](Label block) { return routine.blocks[static_cast<std::size_t>(block)].instructions.back(); };
  return end_of(label).op == Op::Return || end_of(end_of(label).target).op == Op::Return;
}

std::optional<MergedSides> merge_sides(Routine& routine, const RegisterFacts& facts, const Instruction& branch,
                                       std::array<Code, 2> sides) {
  return SideMerger(routine, facts, branch).run(sides);
}

}  // namespace rp::codegen
