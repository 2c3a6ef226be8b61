// What follows from the jumps in decoded code: where its loops are, and which locals it may still read.
#pragma once

#include <cstdint>
#include <vector>

#include "capture/decode/code.h"

namespace rp::capture {

// Fills `code.loops`, and marks the instructions at their heads.
void find_loops(Code& code);

// False if no path from this instruction reads the local before it writes it.
bool is_live(const Code& code, int pc, int local);

}  // namespace rp::capture
