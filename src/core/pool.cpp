#include "core/pool.h"

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "core/shortage.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace rp::pool::detail {
namespace {

constexpr std::size_t alignment = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr std::int64_t budget = 0;
#else
constexpr std::int64_t budget = std::int64_t{128} << 20;  // The most that a thread keeps.
#endif

constinit thread_local bool has_started = false;
constinit thread_local bool is_keeping = false;
constinit thread_local std::int64_t withheld = 0;  // The part of the budget that a shortage still costs.

void free_all() {
  for (FreeBlock*& list : cache.lists) {
    while (FreeBlock* block = list) {
      list = block->next;
      std::free(block);
    }
  }
}

// Huge pages take far fewer page faults. The system is free to refuse them.
void* allocate_on_huge_pages(std::size_t size, [[maybe_unused]] std::size_t used) {
  void* block = nullptr;
  if (posix_memalign(&block, huge_page, size) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(block, used / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return block;
}

void* ask_system(std::size_t bytes) {
  const std::size_t size = bytes > large_limit ? bytes : static_cast<std::size_t>(size_class(bytes).bytes);
  return bytes < small_limit ? std::malloc(size)
         : bytes < huge_page ? std::aligned_alloc(alignment, (size + alignment - 1) & -alignment)
                             : allocate_on_huge_pages(size, bytes);
}

// Gives the cache its room for as long as the thread lives.
struct Keeper {
  Keeper() {
    is_keeping = true;
    cache.room = budget;
  }
  ~Keeper() {
    is_keeping = false;
    free_all();
    cache.room = withheld = 0;
  }
};

}  // namespace

void* allocate_fresh(std::size_t bytes) {
  if (!has_started) {
    has_started = true;
    thread_local const Keeper keeper;
    // The C++ runtime allocates a thread's exception state on first use, and aborts if by then it cannot.
    [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  }
  if (void* block = ask_system(bytes)) {
    const std::int64_t restored = std::min(withheld, static_cast<std::int64_t>(bytes));
    withheld -= restored;
    cache.room += restored;
    return block;
  }
  note_shortage();
  void* block = ask_system(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}

void release_unkept(void* block, std::size_t bytes) noexcept {
  std::free(block);
  if (bytes > large_limit || cache.room == 0) return;
  // A full cache is emptied, since it may hold only sizes that the program no longer asks for.
  free_all();
  cache.room = budget - withheld;
}

}  // namespace rp::pool::detail

void rp::pool::note_shortage() noexcept {
  if (!detail::is_keeping) return;
  detail::free_all();
  detail::cache.room = 0;
  detail::withheld = detail::budget;
}
