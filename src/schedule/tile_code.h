// A tile program before its registers are laid out: operations on values that are each written once.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/tile/tile_program.h"
#include "schedule/ranges.h"

namespace rp::schedule {

using ValueId = int;

// A tile's share of an array: a register, or else a stream's memory.
struct TileValue {
  DType dtype;
  int stream = -1;
  std::int64_t row_step = 0;  // Bytes.
  std::int64_t column_step = 0;
  std::int64_t register_bytes = 0;
  std::int32_t offset = 0;                       // From the stream's start.
  std::optional<Range> constant = std::nullopt;  // If it is one number, always.
};

struct TileOperation {
  cpu::TileInstruction instruction;  // All but its operands and its detail.
  Kernel kernel;
  std::array<ValueId, 4> operands{-1, -1, -1, -1};
};

struct TileCode {
  std::vector<TileValue> values;
  std::vector<TileOperation> operations;
};

// By value, the last operation that reads or writes it.
std::vector<std::size_t> find_last_uses(const TileCode& code);

// Fills in the program's instructions, details and register size. A register is reused once its value is dead.
void assemble(const TileCode& code, cpu::TileProgram& program);

}  // namespace rp::schedule
