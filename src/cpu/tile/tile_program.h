// A fused step: a list of precompiled loops, run on one cache-sized tile of rows and columns after another.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/loops/loops.h"
#include "cpu/loops/walk.h"
#include "reprise/shape.h"

namespace rp::cpu {

// The start of each block of memory in one run.
using Bases = std::byte* const*;

struct Address {
  std::int32_t base = 0;
  std::int64_t offset = 0;  // Bytes.

  std::byte* resolve(Bases bases) const { return bases[base] + offset; }
};

// Slot 0 is the scratch memory that holds the registers. Slot s + 1 is the present tile's corner of stream s.
struct Operand {
  std::int32_t slot = 0;
  std::int32_t offset = 0;
};

// The frame of a chain's routine. The slots follow it.
struct ChainFrame {
  std::int64_t rows;
  std::int64_t columns;
};
using ChainFunction = std::int64_t (*)(ChainFrame* frame);

struct TileInstruction {
  enum class Form : std::uint8_t {
    Whole,        // `loop`, once over the tile.
    RowValues,    // `loop`, once over values that there is one of per row.
    Native,       // The ChainFunction at offset `detail` in the program's native code.
    EachRow,      // `loop`, once per row.
    Move,         // A copy of `moved` elements, over the tile.
    MoveRows,     // The same, over values that there is one of per row.
    FoldRows,     // `fold`, of each row.
    FoldColumns,  // `fold`, of each column, into the task's totals by way of operand 2.
    FoldAll,      // `fold`, of the tile.
    Accumulate,   // Joins one element with the task's total. For the first tile `loop` copies it.
  };

  Form form = Form::Whole;
  std::int32_t detail = 0;  // From EachRow on, a position in `TileProgram::details`.
  union {
    Loop loop = nullptr;
    DType moved;
    Fold fold;
  };
  std::array<Operand, 4> operands;  // The output, then the inputs.
};

struct TileDetail {
  Steps row_steps;  // By operand.
  Steps column_steps;
  Loop combine;
};

// How a loop nest is cut up. A band is a tile's rows at one outer position; a block is a tile's columns. A task, which
// one thread runs, is a run of bands by a run of blocks. None of it depends on the number of threads.
struct Tiling {
  std::int64_t columns = 1;
  std::int64_t rows = 1;
  Shape outer;  // From the innermost out.
  std::int64_t tile_columns = 1;
  std::int64_t tile_rows = 1;
  std::int64_t blocks_per_task = 1;
  std::int64_t bands_per_task = 1;

  std::int64_t blocks() const { return divide_up(columns, tile_columns); }
  std::int64_t bands() const { return divide_up(rows, tile_rows) * element_count(outer); }
  std::int64_t tasks_across() const { return divide_up(blocks(), blocks_per_task); }
  std::int64_t tasks_down() const { return divide_up(bands(), bands_per_task); }
  bool is_one_tile() const { return tile_columns == columns && tile_rows == rows && outer.empty(); }

  // A tile's coordinates are its task's place across and down, then its column, its row and its outer position.
  static constexpr int task_coordinates = 2;
  int coordinates() const { return task_coordinates + 2 + outer.size(); }
};

struct TileProgram {
  Tiling tiling;
  std::vector<Address> streams;            // The arrays that it reads or writes.
  std::vector<std::int64_t> stream_steps;  // Bytes, by stream and coordinate.
  std::vector<TileInstruction> instructions;
  std::vector<TileDetail> details;
  std::shared_ptr<const std::byte> native_code;
  std::int64_t register_bytes = 0;  // The registers, then what its chains spill. The ChainFrame comes next.
  std::int64_t nanoseconds = 0;     // An estimate for the whole.

  std::int64_t scratch_bytes() const {
    return register_bytes + std::int64_t{sizeof(ChainFrame)} + (std::ssize(streams) + 1) * 8;
  }
};

// `scratch` is aligned to a cache line. Other threads that help bring their own.
void run(const TileProgram& program, Bases bases, std::byte* scratch);
// Runs one task of a program that has a single row. Any threads may do so at once, unless they work alone.
void run_one_task(const TileProgram& program, Bases bases, std::byte* scratch, std::int64_t task);
// As `run`, but the floating-point flags that each instruction raises go to its place in `flags`.
void run(const TileProgram& program, Bases bases, std::byte* scratch, std::uint8_t* flags);

}  // namespace rp::cpu
