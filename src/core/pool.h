// Recycles blocks of memory within each thread: small ones to skip malloc, large ones to skip page faults.
#pragma once

#include <cstddef>

namespace rp::pool {

// Blocks of 512 bytes or more are aligned to 64 bytes, and smaller ones to 16.
void* allocate(std::size_t bytes);
// Any thread may release a block. `bytes` is what was asked for.
void release(void* block, std::size_t bytes) noexcept;

// A base for classes whose `new` and `delete` use the pool.
struct Pooled {
  static void* operator new(std::size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, std::size_t bytes) noexcept { release(block, bytes); }
};

template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class Other>
  Allocator(const Allocator<Other>& /*other*/) {}  // NOLINT(google-explicit-constructor): containers rebind.

  T* allocate(std::size_t count) { return static_cast<T*>(pool::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept { release(block, count * sizeof(T)); }
  friend bool operator==(Allocator /*a*/, Allocator /*b*/) { return true; }
};

}  // namespace rp::pool
