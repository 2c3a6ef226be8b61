// Grows each chain until an instruction does not fit. A chain is just a tile program on tiles of one vector, so it is
// right wherever the instructions were.
#include "schedule/chaining.h"

#include <algorithm>
#include <utility>

namespace rp::schedule {
namespace {

using cpu::Chain;
using Form = cpu::Instruction::Form;

constexpr std::int64_t min_prefetched_elements = 16 * 1024;

class ChainFinder {
 public:
  ChainFinder(const TileCode& code, const cpu::TileProgram& program)
      : code_(code), program_(program), last_use_(find_last_uses(code)), position_(code.values.size(), -1) {}

  // The longest chain that starts at this instruction; it may be empty.
  const Chain& find(std::size_t first) {
    chain_.operations.clear();
    chain_.values.clear();
    chain_.dtype = code_.values[code_.operations[first].operands[0]].dtype;
    chain_.by_rows = false;
    pointers_.clear();
    std::size_t end = first;
    for (; end < code_.operations.size() && end - first < Chain::max_operations && admit(end); ++end) add(end);
    for (const ValueId id : members_) {
      chain_.values[std::exchange(position_[id], -1)].outlives_chain =
          code_.values[id].stream >= 0 || last_use_[id] >= end;
    }
    members_.clear();
    const cpu::Tiling& tiling = program_.tiling;
    const auto is_ragged = [&](std::int64_t rows, std::int64_t columns) {
      return (chain_.by_rows ? 1 : rows) * columns * item_size(chain_.dtype) % cpu::chain_vector_bytes != 0;
    };
    chain_.ragged = is_ragged(tiling.tile_rows, tiling.tile_columns) || is_ragged(tiling.rows, tiling.tile_columns) ||
                    is_ragged(tiling.tile_rows, tiling.columns) || is_ragged(tiling.rows, tiling.columns);
    chain_.prefetches = tiling.rows * tiling.columns * element_count(tiling.outer) >= min_prefetched_elements;
    return chain_;
  }

 private:
  bool repeats(const TileValue& value) const { return value.column_step == 0 && program_.tiling.columns > 1; }

  // Reserves the pointers that the instruction needs.
  bool admit(std::size_t index) {
    const TileOperation& operation = code_.operations[index];
    const Form form = operation.instruction.form;
    if (!is_float(chain_.dtype) || !Chain::supports(operation.kernel) ||
        (form != Form::Whole && form != Form::EachRow)) {
      return false;
    }
    for (const ValueId id : operation.operands) {
      if (id < 0) continue;
      const TileValue& value = code_.values[id];
      if (value.dtype != chain_.dtype) return false;
      const std::pair pointer{value.stream, value.row_step};
      if (!repeats(value) && std::ranges::find(pointers_, pointer) == pointers_.end()) pointers_.push_back(pointer);
    }
    return pointers_.size() <= Chain::max_pointers;
  }

  void add(std::size_t index) {
    const TileOperation& operation = code_.operations[index];
    const auto member = [&](int operand) {
      const ValueId id = operation.operands[operand];
      if (id < 0) return -1;
      if (position_[id] < 0) {
        position_[id] = static_cast<int>(chain_.values.size());
        members_.push_back(id);
        const TileValue& value = code_.values[id];
        chain_.values.push_back({program_.instructions[index].operands[operand], value.row_step, repeats(value)});
      }
      return position_[id];
    };
    chain_.operations.push_back({operation.kernel, member(0), member(1), member(2)});
    chain_.by_rows = chain_.by_rows || operation.instruction.form == Form::EachRow;
  }

  const TileCode& code_;
  const cpu::TileProgram& program_;
  std::vector<std::size_t> last_use_;
  std::vector<int> position_;  // By value: where it is in the chain.
  std::vector<ValueId> members_;
  std::vector<std::pair<int, std::int64_t>> pointers_;
  Chain chain_;
};

}  // namespace

void chain_instructions(const TileCode& code, cpu::TileProgram& program, cpu::NativeCodeWriter& writer) {
  ChainFinder finder(code, program);
  std::vector<cpu::Instruction> instructions;
  for (std::size_t index = 0; index < code.operations.size();) {
    const Chain& chain = finder.find(index);
    if (chain.operations.size() > 1 || chain.by_rows) {
      instructions.push_back({Form::Native, writer.add(chain)});
      index += chain.operations.size();
    } else {
      instructions.push_back(program.instructions[index++]);
    }
  }
  program.instructions = std::move(instructions);
}

}  // namespace rp::schedule
