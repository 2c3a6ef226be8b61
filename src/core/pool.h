// Recycles blocks of memory within each thread: small ones to skip malloc, large ones to skip page faults.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>

namespace rp::pool {
namespace detail {

inline constexpr std::size_t small_step = 16;
inline constexpr std::size_t small_limit = 1024;
inline constexpr std::size_t large_limit = std::size_t{64} << 20;

struct SizeClass {
  std::size_t index;
  std::int64_t bytes;
};

// Small sizes go up in equal steps, and large ones in four steps per doubling.
constexpr SizeClass size_class(std::size_t bytes) {
  if (bytes < small_limit) {
    const std::size_t steps = (bytes + small_step - 1) / small_step;
    return {steps, static_cast<std::int64_t>(steps * small_step)};
  }
  const std::size_t shift = std::bit_width(bytes - 1) - 3;
  const std::size_t steps = ((bytes - 1) >> shift) + 1;
  return {small_limit / small_step + 4 * (shift - 7) + steps - 7, static_cast<std::int64_t>(steps << shift)};
}
static_assert(size_class(small_limit - 1).index < size_class(small_limit).index);

struct FreeBlock {
  FreeBlock* next;
};

// Plain data, so that using it needs no check for initialisation. It has no room before its first miss.
struct Cache {
  std::array<FreeBlock*, size_class(large_limit).index + 1> lists;
  std::int64_t room;
};
inline constinit thread_local Cache cache{};

void* allocate_fresh(std::size_t bytes);
void release_unkept(void* block, std::size_t bytes) noexcept;

}  // namespace detail

// `bytes` must not be 0. Blocks of 1024 bytes or more are aligned to 64 bytes, and smaller ones to 16.
[[gnu::always_inline]] inline void* allocate(std::size_t bytes) {
  if (bytes > detail::large_limit) return detail::allocate_fresh(bytes);
  const detail::SizeClass size = detail::size_class(bytes);
  detail::Cache& cache = detail::cache;
  detail::FreeBlock* block = cache.lists[size.index];
  if (block == nullptr) return detail::allocate_fresh(bytes);
  cache.lists[size.index] = block->next;
  cache.room += size.bytes;
  return block;
}

// Any thread may release a block. `bytes` is what was asked for.
[[gnu::always_inline]] inline void release(void* block, std::size_t bytes) noexcept {
  const detail::SizeClass size = detail::size_class(bytes);
  detail::Cache& cache = detail::cache;
  if (bytes > detail::large_limit || cache.room <= size.bytes) return detail::release_unkept(block, bytes);
  cache.room -= size.bytes;
  cache.lists[size.index] = new (block) detail::FreeBlock{cache.lists[size.index]};
}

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
