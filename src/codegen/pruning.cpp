// Removes from a routine what has no effect.
#include <utility>
#include <vector>

#include "codegen/passes.h"

namespace rp::codegen {
namespace {

std::size_t number_of(Label label) { return static_cast<std::size_t>(label); }

bool has_effect(const Instruction& instruction) {
  const Op op = instruction.op;
  return instruction.is_kept || instruction.target != Label::None || op == Op::Store || op == Op::Prefetch ||
         op == Op::Call || op == Op::Return;
}

void drop_unused_instructions(Routine& routine, std::span<const Label> order) {
  std::vector<char> used(routine.banks.size());
  const auto is_needed = [&](const Instruction& instruction) {
    return has_effect(instruction) || used[number_of(instruction.output)] != 0;
  };
  for (bool grew = true; std::exchange(grew, false);) {
    for (auto label = order.rbegin(); label != order.rend(); ++label) {
      const std::vector<Instruction>& code = routine.blocks[number_of(*label)].instructions;
      for (auto instruction = code.rbegin(); instruction != code.rend(); ++instruction) {
        if (!is_needed(*instruction)) continue;
        for (const Value input : instruction->inputs) {
          if (is_register(input) && std::exchange(used[number_of(input)], 1) == 0) grew = true;
        }
      }
    }
  }
  for (Block& block : routine.blocks) {
    std::erase_if(block.instructions, [&](const Instruction& instruction) { return !is_needed(instruction); });
  }
}

// Looks through blocks that only jump. They may form a ring.
Label destination(const Routine& routine, Label label) {
  for (int hops = 0; hops < 8; ++hops) {
    const Instruction& first = routine.blocks[number_of(label)].instructions.front();
    if (first.op != Op::Jump) break;
    label = first.target;
  }
  return label;
}

}  // namespace

void prune(Routine& routine, std::span<const Label> order) {
  drop_unused_instructions(routine, order);
  std::vector<Label> renamed(routine.blocks.size(), Label::None);
  std::vector<Label> pending{order.front()};
  renamed[number_of(order.front())] = order.front();
  while (!pending.empty()) {
    Block& block = routine.blocks[number_of(pending.back())];
    pending.pop_back();
    for (Instruction& instruction : block.instructions) {
      Label& target = instruction.target;
      if (target == Label::None) continue;
      target = destination(routine, target);
      if (std::exchange(renamed[number_of(target)], target) == Label::None) pending.push_back(target);
    }
  }
  std::vector<Block> kept;
  for (const Label label : order) {
    if (renamed[number_of(label)] == Label::None) continue;
    renamed[number_of(label)] = static_cast<Label>(kept.size());
    kept.push_back(std::move(routine.blocks[number_of(label)]));
  }
  for (Block& block : kept) {
    for (Instruction& instruction : block.instructions) {
      if (instruction.target != Label::None) instruction.target = renamed[number_of(instruction.target)];
    }
  }
  routine.blocks = std::move(kept);
}

}  // namespace rp::codegen
