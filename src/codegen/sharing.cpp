// Shares work between a block and those that only it leads to. Within one block the Builder has done that.
#include <algorithm>
#include <cstddef>
#include <vector>

#include "codegen/passes.h"
#include "core/one_of.h"

namespace rp::codegen {
namespace {

// In instructions. A result from further back would hold a register for too long.
constexpr std::size_t sharing_reach = 64;

class WorkSharer {
 public:
  explicit WorkSharer(Routine& routine)
      : routine_(routine), ways_(routine.blocks.size()), names_(routine.banks.size()) {
    ways_[0].count = 2;
    for (std::size_t block = 0; block < routine.blocks.size(); ++block) {
      for (std::size_t position = 0; const Instruction& instruction : routine.blocks[block].instructions) {
        if (instruction.target != Label::None) {
          Way& way = ways_[static_cast<std::size_t>(instruction.target)];
          way = {way.count + 1, block, position};
        }
        ++position;
      }
    }
  }

  bool run() {
    bool has_changed = false;
    for (std::size_t block = 0; block < routine_.blocks.size(); ++block) {
      Block& own = routine_.blocks[block];
      const Way& way = ways_[block];
      if (way.count != 1 || own.frequency < routine_.blocks[way.block].frequency / 4) continue;
      for (std::size_t position = 0; position < std::min(own.instructions.size(), sharing_reach); ++position) {
        Instruction& instruction = own.instructions[position];
        rename(instruction);
        const Value earlier = find_earlier(instruction, block, position);
        if (earlier == Value::None) continue;
        names_[number_of(instruction.output)] = earlier;
        instruction = {.op = Op::Move, .output = instruction.output, .inputs = {earlier}};
        has_changed = true;
      }
    }
    if (!has_changed) return false;
    for (Block& block : routine_.blocks) {
      for (Instruction& instruction : block.instructions) rename(instruction);
    }
    return true;
  }

 private:
  // How many lead to a block, and where the last is.
  struct Way {
    int count = 0;
    std::size_t block = 0;
    std::size_t position = 0;
  };

  void rename(Instruction& instruction) const {
    for (Value& input : instruction.inputs) {
      while (is_register(input) && names_[number_of(input)] != Value::None) input = names_[number_of(input)];
    }
  }

  Value find_earlier(const Instruction& later, std::size_t block, std::size_t position) const {
    if (later.output == Value::None || is_one_of(later.op, Op::Move, Op::Call, Op::CallReal) ||
        std::ranges::none_of(later.inputs, is_register)) {
      return Value::None;
    }
    for (std::size_t steps = 0; steps < sharing_reach; ++steps) {
      if (position == 0) {
        if (ways_[block].count != 1) break;
        position = ways_[block].position;
        block = ways_[block].block;
        continue;
      }
      const Instruction& earlier = routine_.blocks[block].instructions[--position];
      if (earlier.op == Op::Move && std::ranges::count(later.inputs, earlier.output) > 0) break;
      if (is_one_of(later.op, Op::Load, Op::Spread) && is_one_of(earlier.op, Op::Store, Op::Call)) break;
      if (is_one_of(earlier.op, Op::Call, Op::CallReal) && routine_.bank(later.output) != Bank::Integer) break;
      if (does_work_of(earlier, later) && routine_.bank(earlier.output) == routine_.bank(later.output))
        return earlier.output;
    }
    return Value::None;
  }

  Routine& routine_;
  std::vector<Way> ways_;     // By block.
  std::vector<Value> names_;  // By register: the one that has taken its place, if any.
};

}  // namespace

bool share_across_blocks(Routine& routine) { return WorkSharer(routine).run(); }

}  // namespace rp::codegen
