#include "core/pool.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace rp::pool {
namespace {

constexpr std::size_t small_step = 16;
constexpr std::size_t small_limit = 512;
constexpr std::size_t alignment = 64;
constexpr std::size_t large_limit = std::size_t{64} << 20;
constexpr std::size_t class_count = 128;
#ifdef __SANITIZE_ADDRESS__
constexpr std::int64_t budget = 0;
#else
constexpr std::int64_t budget = std::int64_t{128} << 20;  // The most that a thread keeps.
#endif

struct SizeClass {
  std::size_t index;
  std::size_t bytes;
};

// Small sizes go up in equal steps, and large ones in four steps per doubling.
constexpr SizeClass size_class(std::size_t bytes) {
  if (bytes < small_limit) {
    const std::size_t steps = bytes / small_step + (bytes % small_step != 0 || bytes == 0 ? 1 : 0);
    return {steps, steps * small_step};
  }
  const std::size_t shift = std::bit_width(bytes - 1) - 3;
  const std::size_t steps = ((bytes - 1) >> shift) + 1;
  return {small_limit / small_step + 4 * (shift - 6) + steps - 7, steps << shift};
}
static_assert(size_class(small_limit - 1).index < size_class(small_limit).index);
static_assert(size_class(large_limit).index < class_count);

struct FreeBlock {
  FreeBlock* next;
};

// Plain data, so that using it needs no check for initialisation. It has no room until a Keeper lives.
struct Cache {
  std::array<FreeBlock*, class_count> lists;
  std::int64_t room;
  bool started;
};
constinit thread_local Cache cache{};

void free_all() {
  for (FreeBlock*& list : cache.lists) {
    while (FreeBlock* block = list) {
      list = block->next;
      std::free(block);
    }
  }
}

struct Keeper {
  Keeper() { cache.room = budget; }
  ~Keeper() {
    free_all();
    cache.room = 0;
  }
};

[[gnu::noinline]] void* allocate_fresh(std::size_t bytes, bool aligned) {
  if (!cache.started) {
    cache.started = true;
    thread_local const Keeper keeper;
  }
  void* block =
      aligned ? std::aligned_alloc(alignment, (bytes + alignment - 1) & ~(alignment - 1)) : std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

// A full cache is emptied, since it may hold only sizes that the program no longer asks for.
[[gnu::noinline]] void overflow(void* block) {
  std::free(block);
  if (cache.room == 0) return;
  free_all();
  cache.room = budget;
}

}  // namespace

void* allocate(std::size_t bytes) {
  if (bytes > large_limit) return allocate_fresh(bytes, true);
  const SizeClass size = size_class(bytes);
  Cache& mine = cache;
  FreeBlock* block = mine.lists[size.index];
  if (block == nullptr) return allocate_fresh(size.bytes, bytes >= small_limit);
  mine.lists[size.index] = block->next;
  mine.room += static_cast<std::int64_t>(size.bytes);
  return block;
}

void release(void* block, std::size_t bytes) noexcept {
  if (bytes > large_limit) return std::free(block);
  const SizeClass size = size_class(bytes);
  Cache& mine = cache;
  if (mine.room <= static_cast<std::int64_t>(size.bytes)) return overflow(block);
  mine.room -= static_cast<std::int64_t>(size.bytes);
  mine.lists[size.index] = new (block) FreeBlock{mine.lists[size.index]};
}

}  // namespace rp::pool
