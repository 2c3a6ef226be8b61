// Refuses to recurse once a thread's C stack is nearly used up. Before 3.14, CPython only counts calls, and its limit
// may have been raised or the thread's stack made small.
#pragma once

#include <cstdint>

namespace rp::bridge {

// The lowest addresses of a thread's stack. Until it is measured, it holds every address.
struct StackReserve {
  std::uintptr_t low = 0;
  std::uintptr_t size = UINTPTR_MAX;

  bool holds(const void* address) const { return reinterpret_cast<std::uintptr_t>(address) - low < size; }
};
inline thread_local StackReserve stack_reserve;

void measure_stack_or_refuse(const void* frame);

// Throws a RecursionError.
inline void require_stack_room() {
  const void* frame = __builtin_frame_address(0);
  if (stack_reserve.holds(frame)) measure_stack_or_refuse(frame);
}

}  // namespace rp::bridge
