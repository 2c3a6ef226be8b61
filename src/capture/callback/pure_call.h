// Records the regions of a call that must have no effects, and gives the call up in front of the first one.
#pragma once

#include <cstdint>
#include <span>

#include "capture/jit/cache.h"

namespace rp::capture {

// Makes the call that starts at `entry` with these slots, and keeps a region for each part of its path. Returns false
// if it meets a break, a change to an object from before the call, a warning or an exception. Nothing then shows that
// it was begun.
bool record_pure_call(Cache& cache, Position& entry, std::span<PyObject* const> slots);

}  // namespace rp::capture
