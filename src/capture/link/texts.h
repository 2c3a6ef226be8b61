// The commonest calls on strs that vary, with no call of CPython's own functions for them.
#pragma once

#include <optional>
#include <span>

#include "capture/link/pointers.h"

namespace rp::capture {

// Nothing unless it compares two strs, joins a few, or takes a character, the length, the truth or the plain format
// of one.
std::optional<Term> compute_on_texts(Writer& writer, State& state, Pointers& pointers, PyObject* callable,
                                     std::span<const Term> arguments);

}  // namespace rp::capture
