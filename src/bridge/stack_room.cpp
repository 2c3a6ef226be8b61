#include "bridge/stack_room.h"

#include <Python.h>
#include <pthread.h>

#include <algorithm>
#include <cstddef>

#include "bridge/ref.h"

namespace rp::bridge {
namespace {

// Empty if the system does not tell.
StackReserve measure_reserve() {
  std::size_t size = 0;
#ifdef __APPLE__
  size = pthread_get_stacksize_np(pthread_self());
  void* low = static_cast<std::byte*>(pthread_get_stackaddr_np(pthread_self())) - size;
#else
  void* low = nullptr;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
  }
#endif
  constexpr std::size_t ample = std::size_t{256} << 10U;
  return {reinterpret_cast<std::uintptr_t>(low), std::min(size / 4, ample)};
}

}  // namespace

// It measures each time, since `setrlimit` can make the main thread's stack larger.
void measure_stack_or_refuse(const void* frame) {
  stack_reserve = measure_reserve();
  if (!stack_reserve.holds(frame)) return;
  PyErr_SetString(PyExc_RecursionError,
                  "maximum recursion depth exceeded: this thread's C stack is nearly full. Use a thread with a larger "
                  "threading.stack_size");
  throw PythonError{};
}

}  // namespace rp::bridge
