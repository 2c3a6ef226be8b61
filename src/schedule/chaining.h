// Replaces runs of a tile program's instructions by native code.
#pragma once

#include "cpu/native_code.h"
#include "cpu/tile_program.h"
#include "schedule/tile_code.h"

namespace rp::schedule {

// `program` was assembled from `code`. It cannot run until its `native_code` is set to what the writer finishes with.
void chain_instructions(const TileCode& code, cpu::TileProgram& program, cpu::NativeCodeWriter& writer);

}  // namespace rp::schedule
