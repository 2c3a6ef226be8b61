// What a compiled schedule runs.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "cpu/loops/array.h"
#include "cpu/tile/tile_program.h"
#include "kernels/kernel.h"

namespace rp::schedule {

// A `cpu::Array` whose memory is known only during a run.
struct PlacedArray {
  cpu::Address start;
  DType dtype;
  Shape shape;
  Strides strides;

  cpu::Array resolve(cpu::Bases bases) const {
    return {start.resolve(bases), dtype, shape.size(), shape.data(), strides.data()};
  }
};

struct KernelStep {
  Kernel kernel;
  std::vector<PlacedArray> inputs;
  PlacedArray output;
};

struct CheckStep {
  PlacedArray value;
  cpu::Address expected;  // Dense.
};

// A matrix times a column, a tile program on the results, and a row times that matrix, in one pass over its rows.
struct TwoWayStep {
  cpu::Address column;
  cpu::Address results;
  std::optional<cpu::TileProgram> between;  // It has a task for each band.
  KernelStep by_row;
};

using Step = std::variant<cpu::TileProgram, KernelStep, CheckStep, TwoWayStep>;

// Null if it has none.
inline cpu::TileProgram* tile_program_of(Step& step) {
  auto* both = std::get_if<TwoWayStep>(&step);
  return both != nullptr && both->between ? &*both->between : std::get_if<cpu::TileProgram>(&step);
}

// Puts back part of an Input, if the run fails after `saved_by` has copied it.
struct Undo {
  std::size_t saved_by;
  Step restore;
};

template <class Visit>
void for_each_address(Step& step, const Visit& visit) {
  if (cpu::TileProgram* program = tile_program_of(step)) {
    for (cpu::Address& stream : program->streams) visit(stream);
  }
  auto* both = std::get_if<TwoWayStep>(&step);
  if (both != nullptr) {
    visit(both->column);
    visit(both->results);
  }
  if (KernelStep* call = both != nullptr ? &both->by_row : std::get_if<KernelStep>(&step)) {
    for (PlacedArray& input : call->inputs) visit(input.start);
    visit(call->output.start);
  } else if (auto* check = std::get_if<CheckStep>(&step)) {
    visit(check->value.start);
    visit(check->expected);
  }
}

struct StepList {
  std::vector<Step> steps;
  std::vector<Undo> undo_log;
  std::size_t last_failure = 0;  // No later step can fail.
  // If native code was not allowed: the node, or -1, behind each instruction of a tile program and each other step.
  std::vector<int> origins;
};

// Returns false if a check fails or a kernel refuses its values; then the step has changed no Input.
bool run_step(const Step& step, cpu::Bases bases, std::byte* scratch);
// The same. It writes the floating-point flags that each of the step's origins raised, and advances `flags` past them.
bool run_step(const Step& step, cpu::Bases bases, std::byte* scratch, std::uint8_t*& flags);

}  // namespace rp::schedule
