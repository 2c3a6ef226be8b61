// Allocates workspaces, on huge pages where that saves page faults and misses in the TLB.
#include "cpu/workspace.h"

#include <sys/mman.h>

#include <new>
#include <utility>

#include "core/thread_pool.h"
#include "cpu/walk.h"

namespace rp::cpu {
namespace {

constinit thread_local std::byte* present_scratch = nullptr;

}  // namespace

std::byte* kernel_scratch() {
  if (present_scratch != nullptr) return present_scratch;
  thread_local Workspace own;
  return own.reserve(kernel_scratch_bytes);
}

Seclusion::Seclusion(std::byte* scratch)
    : scratch_before_(std::exchange(present_scratch, scratch)), was_alone_(std::exchange(works_alone, true)) {}

Seclusion::~Seclusion() {
  present_scratch = scratch_before_;
  works_alone = was_alone_;
}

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
