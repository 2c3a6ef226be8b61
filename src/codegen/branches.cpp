// Turns branches into choices between values, which no processor can mispredict.
#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "codegen/passes.h"
#include "codegen/signatures.h"
#include "core/one_of.h"

namespace rp::codegen {
namespace {

constexpr std::size_t longest_side = 160;
// A misprediction takes as long as some forty instructions, and comes at most every other time.
constexpr int most_extra_work = 12;
// In cycles. A processor gains more by guessing a slower condition, if the next trip may load what is chosen.
constexpr int slow_condition = 40;

using Code = std::span<const Instruction>;

// The straight code from a branch to where other paths join it.
struct Side {
  std::vector<Instruction> code;
  std::vector<Label> blocks;  // Those that it is all of.
  Label join = Label::None;
};

// True if it costs little, and does no harm, on the side that is not taken. Floats might raise flags there.
bool may_guess(const Instruction& instruction) {
  using enum Op;
  return instruction.target == Label::None && !is_float(instruction.source) && !is_float(instruction.dtype) &&
         is_one_of(instruction.op, Add, Subtract, Multiply, And, Or, Xor, MultiplyHigh, ShiftLeft, ShiftRight,
                   ShiftRightUnsigned, Convert, Compare, Choose, Locate);
}

class BranchRemover {
 public:
  explicit BranchRemover(Routine& routine)
      : routine_(routine),
        ways_in_(routine.blocks.size()),
        assignments_(routine.banks.size()),
        cycles_(routine.banks.size()) {
    ++ways_in_[0];
    for (const Block& block : routine.blocks) {
      count(block.instructions, 1);
      for (const Instruction& instruction : block.instructions) note_cycles(instruction);
    }
  }

  // The sides of a branch come after it, and may have branches of their own.
  bool run() {
    bool has_changed = false;
    for (auto block = routine_.blocks.rbegin(); block != routine_.blocks.rend(); ++block) {
      for (std::size_t position = block->instructions.size(); position-- > 0;) {
        if (block->instructions[position].op == Op::Branch) has_changed |= try_remove(*block, position);
      }
    }
    if (!has_changed) return false;
    for (Block& block : routine_.blocks) {
      for (Instruction& instruction : block.instructions) instruction = renamed(instruction);
    }
    return true;
  }

 private:
  // What is known while two sides are merged. The first is where the branch goes.
  struct Merger {
    Instruction branch;
    std::vector<Instruction> code;
    std::unordered_map<Value, Value> twins;  // From the second side's results to the same ones of the first.
    // By side, results that equal another value when it is the other side's turn.
    std::array<std::unordered_map<Value, Value>, 2> idle;
    std::size_t moves_begin = 0;  // Only Moves come after it.
    int extra_work = 0;
  };

  Block& block_at(Label label) { return routine_.blocks[static_cast<std::size_t>(label)]; }
  int& ways_into(Label label) { return ways_in_[static_cast<std::size_t>(label)]; }

  void count(Code code, int change) {
    for (const Instruction& instruction : code) {
      if (instruction.target != Label::None) ways_into(instruction.target) += change;
      if (instruction.op == Op::Move) assignments_[number_of(instruction.output)] += change;
    }
  }

  int cycles_until(Value value) const {
    return is_register(value) && number_of(value) < cycles_.size() ? cycles_[number_of(value)] : 0;
  }

  void note_cycles(const Instruction& instruction) {
    if (instruction.output == Value::None) return;
    const bool calls = instruction.op == Op::Call || instruction.op == Op::CallReal;
    const int own = calls ? slow_condition : instruction.op == Op::Float ? 4 : 0;
    int before = 0;
    for (const Value input : instruction.inputs) before = std::max(before, cycles_until(input));
    cycles_[number_of(instruction.output)] = instruction.op == Op::Load ? 0 : std::min(before + own, slow_condition);
  }

  Instruction renamed(Instruction instruction) const {
    for (Value& input : instruction.inputs) {
      for (auto found = names_.find(input); found != names_.end(); found = names_.find(input)) input = found->second;
    }
    return instruction;
  }

  bool leads_out(Label label) {
    const Instruction& last = block_at(label).instructions.back();
    return last.op == Op::Return || block_at(last.target).instructions.back().op == Op::Return;
  }

  std::optional<Side> side_from(Code code) {
    Side side;
    while (code.back().op == Op::Jump && side.code.size() + code.size() <= longest_side) {
      for (const Instruction& instruction : code.first(code.size() - 1)) side.code.push_back(renamed(instruction));
      side.join = code.back().target;
      if (ways_into(side.join) > 1) return side;
      side.blocks.push_back(side.join);
      code = block_at(side.join).instructions;
    }
    return std::nullopt;
  }

  bool try_remove(Block& block, std::size_t position) {
    const Instruction branch = renamed(block.instructions[position]);
    if (leads_out(branch.target) || block_at(branch.target).frequency < block.frequency / 100) return false;
    const Instruction jump{.op = Op::Jump, .target = branch.target};
    const std::optional<Side> taken = side_from({&jump, 1});
    const std::optional<Side> other = taken ? side_from(Code(block.instructions).subspan(position + 1)) : std::nullopt;
    if (!other || other->join != taken->join) return false;
    merger_ = {branch};
    if (!merge({taken->code, other->code})) return false;
    names_.merge(merger_.twins);
    merger_.code.push_back({.op = Op::Jump, .target = taken->join});
    count(merger_.code, 1);
    ways_into(taken->join) -= 2;
    for (const Side* side : {&*taken, &*other}) {
      count(side->code, -1);
      for (const Label label : side->blocks) block_at(label).instructions = {merger_.code.back()};
    }
    block.instructions.resize(position);
    block.instructions.insert(block.instructions.end(), merger_.code.begin(), merger_.code.end());
    return true;
  }

  // Instructions that are alike run once, on chosen operands. The others are guessed, or made harmless.
  bool merge(std::array<Code, 2> rest) {
    while (!rest[0].empty() || !rest[1].empty()) {
      if (merger_.extra_work > most_extra_work) return false;
      std::array<std::optional<Instruction>, 2> next;
      if (!rest[0].empty()) next[0] = rest[0].front();
      if (!rest[1].empty()) next[1] = with_twins(rest[1].front());
      const auto pass = [&](int side) { rest[side] = rest[side].subspan(1); };
      if (next[0] && may_guess(*next[0])) {
        ++merger_.extra_work;
        add(*next[0]);
        pass(0);
      } else if (next[1] && may_guess(*next[1])) {
        guess_unless_done(*next[1]);
        pass(1);
      } else if (const int side = next[0] && next[1] ? side_that_goes_alone(rest, *next[0], *next[1])
                                  : next[0]          ? 0
                                                     : 1;
                 side >= 0) {
        if (!add_alone(*next[side], side)) return false;
        pass(side);
      } else {
        if (!add_for_both(*next[0], *next[1])) return false;
        pass(0);
        pass(1);
      }
    }
    return merger_.extra_work <= most_extra_work;
  }

  Instruction with_twins(Instruction instruction) const {
    for (Value& input : instruction.inputs) {
      if (const auto twin = merger_.twins.find(input); twin != merger_.twins.end()) input = twin->second;
    }
    return instruction;
  }

  void add(const Instruction& instruction) {
    merger_.code.push_back(instruction);
    if (instruction.op != Op::Move) merger_.moves_begin = merger_.code.size();
  }

  void guess_unless_done(const Instruction& instruction) {
    for (auto done = merger_.code.rbegin(); done != merger_.code.rend(); ++done) {
      if (done->op == Op::Move && std::ranges::count(instruction.inputs, done->output) > 0) break;
      if (done->inputs != instruction.inputs || !done->is_like(instruction) || !may_guess(*done)) continue;
      merger_.twins[instruction.output] = done->output;
      --merger_.extra_work;
      return;
    }
    ++merger_.extra_work;
    add(instruction);
  }

  // Negative if they go together.
  int side_that_goes_alone(const std::array<Code, 2>& rest, const Instruction& a, const Instruction& b) {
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

  bool can_tame(const Instruction& instruction) {
    return is_one_of(instruction.op, Op::Add, Op::Subtract, Op::Multiply, Op::Branch) &&
           !is_float(instruction.source) && instruction.target != Label::None && leads_out(instruction.target);
  }

  bool add_alone(Instruction instruction, int side) {
    const auto unless_taken = [&](Value value, Value otherwise) {
      return side == 0 ? choice(value, otherwise, DType::Int64) : choice(otherwise, value, DType::Int64);
    };
    Value* chosen = instruction.inputs.data();
    if (instruction.op == Op::Move) {
      // A float is mostly chosen as a running extreme is, which is easy to predict.
      const bool is_variable = assignments_[number_of(instruction.output)] > 1;
      if (is_variable && routine_.bank(instruction.output) != Bank::Integer) return false;
      if (is_variable) *chosen = unless_taken(*chosen, instruction.output);
    } else if (!can_tame(instruction)) {
      return false;
    } else if (instruction.op == Op::Branch) {
      Instruction test = instruction;
      test.op = Op::Compare;
      test.target = Label::None;
      test.output = routine_.add_register(Bank::Integer);
      add(test);
      instruction = {.op = Op::Branch,
                     .test = Test::NotEqual,
                     .target = instruction.target,
                     .inputs = {unless_taken(test.output, constant(0)), constant(0)}};
      merger_.extra_work += 2;
    } else {
      ++chosen;
      *chosen = unless_taken(*chosen, constant(instruction.op == Op::Multiply ? 1 : 0));
      merger_.idle[side][instruction.output] = when_idle(instruction.inputs[0], side);
      ++merger_.extra_work;
    }
    if (*chosen == Value::None) return false;
    add_with_effect(instruction);
    return true;
  }

  bool add_for_both(Instruction a, const Instruction& b) {
    const bool is_slow =
        std::max(cycles_until(merger_.branch.inputs[0]), cycles_until(merger_.branch.inputs[1])) == slow_condition;
    for (std::size_t i = 0; i < a.inputs.size(); ++i) {
      if (a.inputs[i] == b.inputs[i]) continue;
      const Holds holds = signature(a.op).inputs[i];
      const bool is_real =
          holds == Holds::AsOutput ? routine_.bank(a.output) != Bank::Integer : is_float(dtype_of(holds, a));
      const bool is_vector = a.lanes > 0 || routine_.is_vector(a.output) || holds == Holds::Vector;
      const bool needs_constant = a.op == Op::Float && is_one_of(a.float_op, FloatOp::ShiftLeft, FloatOp::ShiftRight);
      if (is_vector || needs_constant || a.inputs[i] == Value::None || b.inputs[i] == Value::None) return false;
      a.inputs[i] = choice(a.inputs[i], b.inputs[i], is_real ? DType::Float64 : DType::Int64);
      if (a.inputs[i] == Value::None) return false;
    }
    if (is_slow && a.op == Op::Store && merger_.extra_work > 0) return false;
    if (a.output != b.output) merger_.twins[b.output] = a.output;
    add_with_effect(a);
    return true;
  }

  void add_with_effect(const Instruction& instruction) {
    add(instruction);
    if (instruction.op != Op::Move) return;
    for (auto& idle : merger_.idle)
      std::erase_if(idle, [&](const auto& entry) { return entry.second == instruction.output; });
  }

  Value when_idle(Value value, int side) const {
    const auto found = merger_.idle[side].find(value);
    return found != merger_.idle[side].end() ? found->second : value;
  }

  Value constant(Word bits) {
    auto found = std::ranges::find(routine_.constants, bits);
    if (found == routine_.constants.end()) found = routine_.constants.insert(found, bits);
    return static_cast<Value>(-1 - (found - routine_.constants.begin()));
  }

  // It goes in front of the last Moves, which may overwrite what the branch compares. None if that is not enough.
  // All the bits of a float are chosen, so a Float32 may be taken for a Float64.
  Value choice(Value taken, Value other, DType dtype) {
    if (when_idle(taken, 0) == other) return taken;
    if (when_idle(other, 1) == taken) return other;
    Instruction by = merger_.branch;
    std::vector<Instruction>& code = merger_.code;
    for (std::size_t i = 0; i < code.size(); ++i) {
      const bool is_passed = i >= merger_.moves_begin;
      if (code[i].op == Op::Move && (is_passed ? is_one_of(code[i].output, taken, other)
                                               : is_one_of(code[i].output, by.inputs[0], by.inputs[1]))) {
        return Value::None;
      }
    }
    const auto insert = [&](Instruction instruction, Bank bank) {
      instruction.target = Label::None;
      instruction.output = routine_.add_register(bank);
      code.insert(code.begin() + static_cast<std::ptrdiff_t>(merger_.moves_begin++), instruction);
      ++merger_.extra_work;
      return instruction.output;
    };
    if (is_float(dtype) && is_float(by.source)) {
      by.op = Op::Compare;
      by = {.test = Test::NotEqual, .inputs = {insert(by, Bank::Integer), constant(0)}};
    }
    by.op = Op::Choose;
    by.dtype = dtype;
    by.inputs[2] = taken;
    by.inputs[3] = other;
    return insert(by, is_float(dtype) ? Bank::Real : Bank::Integer);
  }

  Routine& routine_;
  std::vector<int> ways_in_;      // By block.
  std::vector<int> assignments_;  // By register, the Moves to it.
  std::vector<int> cycles_;       // By register: about how long after its loads it is known, up to `slow_condition`.
  std::unordered_map<Value, Value> names_;  // The twins of all the mergers so far.
  Merger merger_;
};

}  // namespace

bool remove_branches(Routine& routine) { return BranchRemover(routine).run(); }

}  // namespace rp::codegen
