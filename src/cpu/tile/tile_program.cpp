// The interpreter of tile programs.
#include "cpu/tile/tile_program.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

#include "core/float_state.h"
#include "core/thread_pool.h"
#include "core/workspace.h"
#include "cpu/loops/block_copy.h"
#include "cpu/loops/element_types.h"

namespace rp::cpu {
namespace {

using Form = TileInstruction::Form;
using Pointers = std::array<std::byte*, 4>;

struct Tile {
  std::int64_t rows;
  std::int64_t columns;
  bool first_band;  // Of its task.
  bool first_block;
};

void run_detailed(const TileInstruction& instruction, const TileDetail& detail, const Pointers& at, const Tile& tile) {
  const Steps& down = detail.row_steps;
  const Steps& across = detail.column_steps;
  if (instruction.form == Form::EachRow) {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      instruction.loop(at[0] + row * down[0], at[1] + row * down[1], at[2] + row * down[2], at[3] + row * down[3],
                       tile.columns);
    }
  } else if (instruction.form == Form::FoldRows) {
    instruction.fold(at[0], at[1], tile.rows, down[1], tile.columns, across[1]);
  } else if (instruction.form == Form::FoldColumns) {
    instruction.fold(at[tile.first_band ? 0 : 2], at[1], tile.columns, across[1], tile.rows, down[1]);
    if (!tile.first_band) detail.combine(at[0], at[0], at[2], nullptr, tile.columns);
  } else if (instruction.form == Form::FoldAll) {
    instruction.fold(at[0], at[1], 1, 0, tile.rows * tile.columns, across[1]);
  } else if (instruction.form == Form::Accumulate) {
    (tile.first_band && tile.first_block ? instruction.loop : detail.combine)(at[0], at[1], at[0], nullptr, 1);
  } else {
    copy_block(instruction.moved, at[0], at[1], {tile.rows, down},
               {instruction.form == Form::Move ? tile.columns : 1, across});
  }
}

// `after` is called after each instruction.
template <class After>
void run_tile(const TileProgram& program, std::byte** slots, const Tile& tile, After after) {
  const std::int64_t count = tile.rows * tile.columns;
  for (const TileInstruction& instruction : program.instructions) {
    const auto at = [&](int index) {
      return slots[instruction.operands[index].slot] + instruction.operands[index].offset;
    };
    if (instruction.form == Form::Whole || instruction.form == Form::RowValues) [[likely]] {
      instruction.loop(at(0), at(1), at(2), at(3), instruction.form == Form::Whole ? count : tile.rows);
    } else if (instruction.form == Form::Native) {
      auto* frame = new (reinterpret_cast<ChainFrame*>(slots) - 1) ChainFrame{tile.rows, tile.columns};
      std::bit_cast<ChainFunction>(program.native_code.get() + instruction.detail)(frame);
    } else {
      run_detailed(instruction, program.details[instruction.detail], {at(0), at(1), at(2), at(3)}, tile);
    }
    after(instruction);
  }
}

Workspace& own_workspace() {
  thread_local Workspace own;
  return own;
}

std::byte** start_slots(const TileProgram& program, std::byte* scratch) {
  auto** slots = as<std::byte*>(scratch + program.register_bytes + sizeof(ChainFrame));
  slots[0] = scratch;
  return slots;
}

template <class After>
void run_task(const TileProgram& program, Bases bases, std::byte* scratch, std::int64_t across, std::int64_t down,
              After after) {
  const Tiling& tiling = program.tiling;
  std::byte** slots = start_slots(program, scratch);
  const int coordinates = tiling.coordinates();
  std::array<std::int64_t, Tiling::task_coordinates + 64> place;
  place[0] = across;
  place[1] = down;
  std::int64_t& column = place[2];
  std::int64_t& row = place[3];
  const std::int64_t bands_per_position = divide_up(tiling.rows, tiling.tile_rows);
  const std::int64_t first_band = down * tiling.bands_per_task;
  const std::int64_t bands = std::min(tiling.bands_per_task, tiling.bands() - first_band);
  const std::int64_t first_column = across * tiling.blocks_per_task * tiling.tile_columns;
  const std::int64_t end_column = std::min(first_column + tiling.blocks_per_task * tiling.tile_columns, tiling.columns);
  std::int64_t position = first_band / bands_per_position;
  row = first_band % bands_per_position * tiling.tile_rows;
  for (std::int64_t band = 0; band < bands; ++band, row += tiling.tile_rows) {
    if (row >= tiling.rows) {
      row = 0;
      ++position;
    }
    std::int64_t rest = position;
    for (int axis = 0; axis < tiling.outer.size(); rest /= tiling.outer[axis++]) {
      place[4 + axis] = rest % tiling.outer[axis];
    }
    for (column = first_column; column < end_column; column += tiling.tile_columns) {
      const std::int64_t* steps = program.stream_steps.data();
      std::byte** slot = slots + 1;
      for (const Address& stream : program.streams) {
        std::int64_t offset = 0;
        for (int coordinate = 0; coordinate < coordinates; ++coordinate) offset += place[coordinate] * *steps++;
        *slot++ = stream.resolve(bases) + offset;
      }
      run_tile(program, slots,
               {std::min(tiling.tile_rows, tiling.rows - row), std::min(tiling.tile_columns, end_column - column),
                band == 0, column == first_column},
               after);
    }
  }
}

template <class After>
void run_tasks(const TileProgram& program, Bases bases, std::byte* scratch, After after) {
  const Tiling& tiling = program.tiling;
  if (tiling.is_one_tile()) {
    std::byte** slots = start_slots(program, scratch);
    std::ranges::transform(program.streams, slots + 1, [&](const Address& stream) { return stream.resolve(bases); });
    run_tile(program, slots, {tiling.rows, tiling.columns, true, true}, after);
    return;
  }
  const std::int64_t across = tiling.tasks_across();
  const bool shared = is_worth_sharing(program.nanoseconds);
  parallel_for(across * tiling.tasks_down(), program.nanoseconds, [&](std::int64_t task) {
    run_task(program, bases, shared ? own_workspace().reserve(program.scratch_bytes()) : scratch, task % across,
             task / across, after);
  });
}

}  // namespace

void run(const TileProgram& program, Bases bases, std::byte* scratch) {
  run_tasks(program, bases, scratch, [](const TileInstruction& /*instruction*/) {});
}

void run_one_task(const TileProgram& program, Bases bases, std::byte* scratch, std::int64_t task) {
  run_task(program, bases, works_alone ? scratch : own_workspace().reserve(program.scratch_bytes()), task, 0,
           [](const TileInstruction& /*instruction*/) {});
}

void run(const TileProgram& program, Bases bases, std::byte* scratch, std::uint8_t* flags) {
  run_tasks(program, bases, scratch, [&program, flags](const TileInstruction& instruction) {
    const auto raised = static_cast<std::uint8_t>(take_float_flags());
    if (raised == 0) return;
    const std::atomic_ref noted(flags[&instruction - program.instructions.data()]);
    if ((raised & ~noted.load(std::memory_order_relaxed)) != 0) noted.fetch_or(raised, std::memory_order_relaxed);
  });
}

}  // namespace rp::cpu
