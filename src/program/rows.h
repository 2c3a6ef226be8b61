// Finds whether a recording treats the rows of an axis one by one, as a model does the examples of a batch.
#pragma once

#include <cstdint>

#include "program/source.h"

namespace rp::program {

// The first prime from `least` on that divides no extent in the program's arrays. If rows are recorded at that length,
// then an extent is a multiple of it only if it holds them.
std::int64_t telling_length(const Source& source, std::int64_t least);

// For a program with one case, which has such a length on this axis. True only if each row of every output comes from
// the same row of the inputs alone, and all by the same steps.
bool keeps_rows_apart(const Source& source, int axis);

}  // namespace rp::program
