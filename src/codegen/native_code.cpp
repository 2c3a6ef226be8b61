// Puts machine code in pages that are never writable and executable at once.
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "codegen/executable.h"

namespace rp::codegen {
namespace {

#if defined(__APPLE__) && defined(__aarch64__)
// There such pages are either writable or executable for each thread, as it chooses.
constexpr int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr int mapping = MAP_PRIVATE | MAP_ANONYMOUS | MAP_JIT;

bool fill_pages(void* pages, std::string_view code) {
  pthread_jit_write_protect_np(0);
  std::memcpy(pages, code.data(), code.size());
  pthread_jit_write_protect_np(1);
  return true;
}
#else
constexpr int protection = PROT_READ | PROT_WRITE;
constexpr int mapping = MAP_PRIVATE | MAP_ANONYMOUS;

bool fill_pages(void* pages, std::string_view code) {
  std::memcpy(pages, code.data(), code.size());
  return mprotect(pages, code.size(), PROT_READ | PROT_EXEC) == 0;
}
#endif

// Null if the system refuses.
std::shared_ptr<const std::byte> map_code(std::string_view code) {
  void* pages = mmap(nullptr, code.size(), protection, mapping, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<std::byte> owner(static_cast<std::byte*>(pages),
                                   [size = code.size()](std::byte* start) { munmap(start, size); });
  if (!fill_pages(pages, code)) return nullptr;
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + code.size());
  return owner;
}

class NativeRoutine final : public Executable {
 public:
  explicit NativeRoutine(const MachineCode& code)
      : pages_(make_executable(code.bytes)), entry_(code.entry), register_bytes_(code.register_bytes) {}

  std::int64_t run(std::byte* frame) const override {
    return reinterpret_cast<std::int64_t (*)(std::byte*)>(const_cast<std::byte*>(pages_.get() + entry_))(frame);
  }
  std::int64_t register_bytes() const override { return register_bytes_; }

 private:
  std::shared_ptr<const std::byte> pages_;
  std::size_t entry_;
  std::int64_t register_bytes_;
};

}  // namespace

MachineCode to_machine_code(const Routine& routine) {
  const Target& target = *host_target();
  return target.assemble(routine, allocate_registers(routine, target.registers));
}

std::shared_ptr<const std::byte> make_executable(std::string_view code) {
  std::shared_ptr<const std::byte> pages = map_code(code);
  if (pages == nullptr) throw std::bad_alloc();
  return pages;
}

bool can_assemble() {
  const char* setting = std::getenv("REPRISE_NATIVE");
  if (host_target() == nullptr || (setting != nullptr && std::string_view(setting) == "0")) return false;
  // Asked each time, since a process may enter a sandbox, or use up its mappings, at any time.
  return map_code("probe") != nullptr;
}

std::unique_ptr<Executable> assemble(const Routine& routine) {
  return std::make_unique<NativeRoutine>(to_machine_code(routine));
}

}  // namespace rp::codegen
