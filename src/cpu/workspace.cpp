// Allocates workspaces, on huge pages where that saves page faults and misses in the TLB.
#include "cpu/workspace.h"

#include <sys/mman.h>

#include <new>

#include "cpu/walk.h"

namespace rp::cpu {

void Workspace::grow(std::int64_t bytes) {
  constexpr std::int64_t huge_page = 2 << 20;
  const std::int64_t alignment = bytes >= huge_page ? huge_page : cache_line;
  const std::int64_t size = divide_up(bytes, alignment) * alignment;
  memory_.reset();
  size_ = 0;
  memory_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (memory_ == nullptr) throw std::bad_alloc();
  size_ = size;
#ifdef MADV_HUGEPAGE
  if (alignment == huge_page) madvise(memory_.get(), size, MADV_HUGEPAGE);
#endif
}

}  // namespace rp::cpu
