// The functions by which a flow uses a key of a dict or a set. `object_run.h` has the conventions.
#pragma once

#include "capture/link/object_run.h"

namespace rp::capture::at_run_time {

// The key is the address of an object in `a`, or else an integer or a tuple of them in `a`, `b` and `c`.
struct KeyedCalls {
  using Function = Word (*)(PyObject* container, Word a, Word b, Word c) noexcept;

  Function item;  // Or null.
  Function contains;
  Function cell;  // To store in. It adds the key if need be.
};

inline constexpr std::size_t most_integers_in_key = 3;
// For a key of so many integers, or for any object if there are none.
const KeyedCalls& keyed_calls(std::size_t integers);

}  // namespace rp::capture::at_run_time
