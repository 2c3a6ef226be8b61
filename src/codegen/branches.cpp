// Finds the branches whose sides soon meet again, and puts merged code in their place.
#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/merging.h"
#include "codegen/passes.h"

namespace rp::codegen {
namespace {

constexpr std::size_t longest_side = 160;

using Code = std::span<const Instruction>;

// The straight code from a branch to where other paths join it.
struct Side {
  std::vector<Instruction> code;
  std::vector<Label> blocks;  // Those that it is all of.
  Label join = Label::None;
};

class BranchRemover {
 public:
  explicit BranchRemover(Routine& routine) : routine_(routine), facts_(routine), ways_in_(routine.blocks.size()) {
    ++ways_in_[0];
    for (const Block& block : routine.blocks) count_ways(block.instructions, 1);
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
  Block& block_at(Label label) { return routine_.blocks[static_cast<std::size_t>(label)]; }
  int& ways_into(Label label) { return ways_in_[static_cast<std::size_t>(label)]; }

  void count_ways(Code code, int change) {
    for (const Instruction& instruction : code) {
      if (instruction.target != Label::None) ways_into(instruction.target) += change;
    }
  }

  void count(Code code, int change) {
    count_ways(code, change);
    facts_.count_moves(code, change);
  }

  Instruction renamed(Instruction instruction) const {
    for (Value& input : instruction.inputs) {
      for (auto found = names_.find(input); found != names_.end(); found = names_.find(input)) input = found->second;
    }
    return instruction;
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
    if (leads_out(routine_, branch.target) || block_at(branch.target).frequency < block.frequency / 100) return false;
    const Instruction jump{.op = Op::Jump, .target = branch.target};
    const std::optional<Side> taken = side_from({&jump, 1});
    const std::optional<Side> other = taken ? side_from(Code(block.instructions).subspan(position + 1)) : std::nullopt;
    if (!other || other->join != taken->join) return false;
    std::optional<MergedSides> merged = merge_sides(routine_, facts_, branch, {taken->code, other->code});
    // With nothing to choose, the condition would not be computed, and its floating-point flags would be lost.
    const auto chooses = [&](const Instruction& each) {
      return each.inputs[0] == branch.inputs[0] && each.inputs[1] == branch.inputs[1];
    };
    if (!merged || std::ranges::none_of(merged->code, chooses)) return false;
    names_.merge(merged->twins);
    merged->code.push_back({.op = Op::Jump, .target = taken->join});
    count(merged->code, 1);
    ways_into(taken->join) -= 2;
    for (const Side* side : {&*taken, &*other}) {
      count(side->code, -1);
      for (const Label label : side->blocks) block_at(label).instructions = {merged->code.back()};
    }
    block.instructions.resize(position);
    block.instructions.insert(block.instructions.end(), merged->code.begin(), merged->code.end());
    return true;
  }

  Routine& routine_;
  RegisterFacts facts_;
  std::vector<int> ways_in_;                // By block.
  std::unordered_map<Value, Value> names_;  // The twins of all the mergers so far.
};

}  // namespace

bool remove_branches(Routine& routine) { return BranchRemover(routine).run(); }

}  // namespace rp::codegen
