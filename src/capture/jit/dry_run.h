// Runs NumPy code under a transform when nothing is to be recorded. CPython cannot: it would not follow the shadows.
#pragma once

#include <cstdint>
#include <span>

#include "capture/frames/stack.h"
#include "capture/record/profile.h"

namespace rp::capture {

// Runs instructions through a model that keeps nothing, for a moment or until no frame is left. Returns how many.
// If it is given `loops`, it also stops at the head of a closed one.
std::int64_t dry_run(Stack& stack, const Profile* loops = nullptr);

// Runs the one instruction in front of which a region ended.
void step_following(Stack& stack, const Interruption& recorded);

// Makes a whole call. The named arguments are last.
Ref call_following(PyObject* callable, std::span<PyObject* const> arguments, PyObject* keywords);

}  // namespace rp::capture
