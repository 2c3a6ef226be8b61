#include "core/pool.h"

#include <cstdlib>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace rp::pool::detail {
namespace {

constexpr std::size_t alignment = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr std::int64_t budget = 0;
#else
constexpr std::int64_t budget = std::int64_t{128} << 20;  // The most that a thread keeps.
#endif

constinit thread_local bool has_started = false;

void free_all() {
  for (FreeBlock*& list : cache.lists) {
    while (FreeBlock* block = list) {
      list = block->next;
      std::free(block);
    }
  }
}

// Large blocks then take far fewer page faults. The system is free to refuse.
void ask_for_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (bytes < 2 * huge_page) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(block) % huge_page;
  madvise(static_cast<std::byte*>(block) + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

// Gives the cache its room for as long as the thread lives.
struct Keeper {
  Keeper() { cache.room = budget; }
  ~Keeper() {
    free_all();
    cache.room = 0;
  }
};

}  // namespace

void* allocate_fresh(std::size_t bytes) {
  if (!has_started) {
    has_started = true;
    thread_local const Keeper keeper;
  }
  const std::size_t size = bytes > large_limit ? bytes : static_cast<std::size_t>(size_class(bytes).bytes);
  void* block =
      bytes < small_limit ? std::malloc(size) : std::aligned_alloc(alignment, (size + alignment - 1) & -alignment);
  if (block == nullptr) throw std::bad_alloc();
  ask_for_huge_pages(block, bytes);
  return block;
}

void release_unkept(void* block, std::size_t bytes) noexcept {
  std::free(block);
  if (bytes > large_limit || cache.room == 0) return;
  // A full cache is emptied, since it may hold only sizes that the program no longer asks for.
  free_all();
  cache.room = budget;
}

}  // namespace rp::pool::detail
