// Gives each value of a tile program its place.
#include "schedule/tile_code.h"

#include <map>
#include <utility>

#include "core/workspace.h"

namespace rp::schedule {
namespace {

using Form = cpu::TileInstruction::Form;

class Registers {
 public:
  explicit Registers(const TileCode& code) : values_(code.values), offsets_(code.values.size(), -1) {}

  cpu::Operand place(ValueId id) {
    const TileValue& value = values_[id];
    if (value.stream >= 0) return {value.stream + 1, value.offset};
    if (offsets_[id] < 0) {
      std::vector<std::int32_t>& spare = spare_like(value);
      if (spare.empty()) {
        if (!std::in_range<std::int32_t>(bytes_)) throw std::bad_alloc();
        spare.push_back(static_cast<std::int32_t>(bytes_));
        bytes_ += divide_up(value.register_bytes, cache_line) * cache_line;
      }
      offsets_[id] = spare.back();
      spare.pop_back();
    }
    return {0, offsets_[id]};
  }

  void release(ValueId id) {
    if (offsets_[id] >= 0) spare_like(values_[id]).push_back(std::exchange(offsets_[id], -1));
  }

  std::int64_t bytes() const { return bytes_; }

 private:
  // An output may take over an input's register, which is safe between values of one layout.
  std::vector<std::int32_t>& spare_like(const TileValue& value) {
    return spare_[{value.register_bytes, value.column_step}];
  }

  const std::vector<TileValue>& values_;
  std::vector<std::int32_t> offsets_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::vector<std::int32_t>> spare_;
  std::int64_t bytes_ = 0;
};

cpu::TileDetail describe(const TileCode& code, const TileOperation& operation) {
  cpu::TileDetail detail{};
  for (std::size_t operand = 0; operand < operation.operands.size(); ++operand) {
    if (operation.operands[operand] < 0) continue;
    detail.row_steps[operand] = code.values[operation.operands[operand]].row_step;
    detail.column_steps[operand] = code.values[operation.operands[operand]].column_step;
  }
  if (operation.instruction.form == Form::FoldColumns || operation.instruction.form == Form::Accumulate) {
    const DType dtype = code.values[operation.operands[0]].dtype;
    detail.combine = cpu::find_loop(combiner(operation.kernel), dtype, dtype, 0);
  }
  return detail;
}

}  // namespace

std::vector<std::size_t> find_last_uses(const TileCode& code) {
  std::vector<std::size_t> last_use(code.values.size());
  for (std::size_t index = 0; index < code.operations.size(); ++index) {
    for (const ValueId value : code.operations[index].operands) {
      if (value >= 0) last_use[value] = index;
    }
  }
  return last_use;
}

void assemble(const TileCode& code, cpu::TileProgram& program) {
  const std::vector<std::size_t> last_use = find_last_uses(code);
  Registers registers(code);
  program.instructions.reserve(code.operations.size());
  for (const TileOperation& operation : code.operations) {
    cpu::TileInstruction& instruction = program.instructions.emplace_back(operation.instruction);
    const auto release_if_dead = [&](ValueId value) {
      if (value >= 0 && last_use[value] + 1 == program.instructions.size()) registers.release(value);
    };
    for (int input = 1; input < 4; ++input) {
      if (operation.operands[input] >= 0) instruction.operands[input] = registers.place(operation.operands[input]);
    }
    for (int input = 1; input < 4; ++input) release_if_dead(operation.operands[input]);
    instruction.operands[0] = registers.place(operation.operands[0]);
    release_if_dead(operation.operands[0]);
    if (is_one_of(instruction.form, Form::Whole, Form::RowValues)) continue;
    instruction.detail = static_cast<std::int32_t>(program.details.size());
    program.details.push_back(describe(code, operation));
  }
  program.register_bytes = registers.bytes();
}

}  // namespace rp::schedule
