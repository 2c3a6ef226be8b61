// Gives each innermost loop a faster copy.
#include <algorithm>
#include <cstddef>
#include <unordered_map>
#include <utility>

#include "codegen/passes.h"
#include "core/one_of.h"

namespace rp::codegen {
namespace {

constexpr std::size_t most_blocks = 8;
constexpr std::size_t most_instructions = 300;
constexpr std::size_t least_hoisted = 3;
constexpr int most_compared_depth = 6;

bool writes_memory(const Instruction& instruction) { return instruction.op == Op::Store || instruction.op == Op::Call; }

// True if it gives a result that follows from its inputs alone, or only leaves.
bool only_computes(const Instruction& instruction) {
  const Op op = instruction.op;
  return !is_one_of(op, Op::Move, Op::Load, Op::Spread, Op::Prefetch, Op::CallReal) && !writes_memory(instruction);
}

// The blocks that lead by Jumps alone from where `last` jumps to, back to `last`. Empty unless they are a short loop
// with no other inside it.
std::vector<std::size_t> loop_ending_at(const Routine& routine, std::size_t last) {
  const auto next = [&](std::size_t block) {
    return static_cast<std::size_t>(routine.blocks[block].instructions.back().target);
  };
  if (next(last) > last || routine.blocks[last].has_copy) return {};
  std::vector<std::size_t> blocks{next(last)};
  while (blocks.back() != last) {
    if (blocks.size() == most_blocks || next(blocks.back()) > last) return {};
    blocks.push_back(next(blocks.back()));
  }
  std::size_t length = 0;
  for (const std::size_t block : blocks) {
    for (const Instruction& instruction : routine.blocks[block].instructions) {
      const auto target = static_cast<std::size_t>(instruction.target);
      const bool stays =
          instruction.op != Op::Jump && std::find(blocks.begin() + 1, blocks.end(), target) != blocks.end();
      if (stays || ++length > most_instructions) return {};
    }
  }
  return blocks;
}

// The copy assigns the same registers as the original, so a run may leave either for the same place. Only Moves assign
// a register that is assigned elsewhere.
class Peeler {
 public:
  Peeler(Routine& routine, std::vector<std::size_t> blocks) : routine_(routine), blocks_(std::move(blocks)) {
    for (const std::size_t block : blocks_) {
      const std::vector<Instruction>& code = routine.blocks[block].instructions;
      last_block_start_ = pass_.size();
      pass_.insert(pass_.end(), code.begin(), code.end() - 1);
    }
    for (std::size_t position = 0; position < pass_.size(); ++position) {
      if (pass_[position].output != Value::None) definitions_[pass_[position].output] = position;
      if (writes_memory(pass_[position])) last_write_ = position;
    }
  }

  // Adds two blocks, and returns true, if that pays.
  bool run() {
    const auto head = static_cast<Label>(blocks_.front());
    const auto entry = static_cast<Label>(routine_.blocks.size());
    const Instruction again{.op = Op::Jump, .target = static_cast<Label>(routine_.blocks.size() + 1)};
    const float frequency = routine_.blocks[blocks_.front()].frequency;
    Block before{{}, frequency / 8};
    Block copy{{}, 2 * frequency};
    Value carried = Value::None;
    bool has_written = false;
    for (std::size_t position = 0; position < pass_.size(); ++position) {
      Instruction instruction = pass_[position];
      if (is_invariant(instruction)) {
        definitions_.erase(instruction.output);
        if (instruction.target != Label::None) instruction.target = head;
        before.instructions.push_back(instruction);
        continue;
      }
      if (!has_written && loads_what_was_stored(instruction)) {
        if (carried == Value::None) carried = routine_.add_register(routine_.bank(instruction.output));
        instruction = {.op = Op::Move, .output = instruction.output, .inputs = {carried}};
      }
      has_written |= writes_memory(instruction);
      copy.instructions.push_back(instruction);
      if (position == last_write_ && carried != Value::None) copy.instructions.push_back(carrying(carried));
    }
    if (carried == Value::None && before.instructions.size() < least_hoisted) return false;
    std::vector<Instruction>& last = routine_.blocks[blocks_.back()].instructions;
    if (carried != Value::None) {
      last.insert(last.begin() + static_cast<std::ptrdiff_t>(last_write_ - last_block_start_), carrying(carried));
    }
    last.back().target = entry;
    for (const std::size_t block : blocks_) routine_.blocks[block].frequency /= 2;
    for (Block* block : {&before, &copy}) {
      block->instructions.push_back(again);
      routine_.blocks.push_back(std::move(*block));
    }
    return true;
  }

 private:
  static constexpr auto none = static_cast<std::size_t>(-1);

  // A value as another plus a constant.
  struct Sum {
    Value root;
    Word constant = 0;
  };

  Instruction carrying(Value carried) const {
    return {.op = Op::Move, .output = carried, .inputs = {pass_[last_write_].inputs[2]}};
  }

  // Null for what is the same on each pass.
  const Instruction* definition(Value value) const {
    const auto found = definitions_.find(value);
    return found != definitions_.end() ? &pass_[found->second] : nullptr;
  }

  bool is_invariant(const Instruction& instruction) const {
    return only_computes(instruction) &&
           std::ranges::none_of(instruction.inputs, [&](Value input) { return definition(input) != nullptr; });
  }

  Sum split(Sum sum) const {
    while (const Instruction* made = definition(sum.root)) {
      if ((made->op != Op::Add && made->op != Op::Subtract) || !is_constant(made->inputs[1])) break;
      const Word term = routine_.constants[number_of(made->inputs[1])];
      sum = {made->inputs[0], made->op == Op::Add ? sum.constant + term : sum.constant - term};
    }
    return sum;
  }

  // True only if `later` will be on the next pass what `earlier` is at the last write of this one.
  bool recurs(Value later, Value earlier, int depth) const {
    const Sum a = split({later});
    const Sum b = split({earlier});
    const Instruction* first = definition(a.root);
    const Instruction* second = definition(b.root);
    if (first == nullptr) return a.root == b.root && a.constant == b.constant;
    if (first->op == Op::Move) {
      const Sum next = split({first->inputs[0], a.constant});
      return definitions_.at(a.root) > last_write_ && next.root == b.root && next.constant == b.constant;
    }
    return only_computes(*first) && second != nullptr && a.constant == b.constant && first->is_like(*second) &&
           operands_recur(*first, *second, first->inputs.size(), depth + 1);
  }

  bool operands_recur(const Instruction& later, const Instruction& earlier, std::size_t count, int depth) const {
    const auto operand_recurs = [&](Value a, Value b) { return recurs(a, b, depth); };
    return depth <= most_compared_depth && later.dtype == earlier.dtype && later.scale == earlier.scale &&
           later.offset == earlier.offset &&
           std::equal(later.inputs.begin(), later.inputs.begin() + count, earlier.inputs.begin(), operand_recurs);
  }

  // Only a Store in the last block is sure to have run when the copy is entered.
  bool loads_what_was_stored(const Instruction& instruction) const {
    return instruction.op == Op::Load && last_write_ != none && last_write_ >= last_block_start_ &&
           pass_[last_write_].op == Op::Store && instruction.lanes == 0 && pass_[last_write_].lanes == 0 &&
           operands_recur(instruction, pass_[last_write_], 2, 0);
  }

  Routine& routine_;
  const std::vector<std::size_t> blocks_;
  std::vector<Instruction> pass_;
  std::unordered_map<Value, std::size_t> definitions_;  // By register, its last in `pass_`.
  std::size_t last_block_start_ = 0;
  std::size_t last_write_ = none;
};

}  // namespace

std::vector<Label> peel_loops(Routine& routine) {
  const std::size_t count = routine.blocks.size();
  std::vector<Label> order;
  for (std::size_t block = 0; block < count; ++block) {
    order.push_back(static_cast<Label>(block));
    std::vector<std::size_t> loop = loop_ending_at(routine, block);
    if (loop.empty() || !Peeler(routine, std::move(loop)).run()) continue;
    order.push_back(static_cast<Label>(routine.blocks.size() - 2));
    order.push_back(static_cast<Label>(routine.blocks.size() - 1));
  }
  if (routine.blocks.size() == count) order.clear();
  return order;
}

}  // namespace rp::codegen
