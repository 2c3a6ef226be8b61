// A plugin for qemu-aarch64 that counts the instructions of a program with one thread. Whenever that calls `getppid`,
// it prints the count since the last time. Debian has no header for plugins, hence the declarations.
#include <cstddef>
#include <cstdint>
#include <cstdio>

using Id = std::uint64_t;
struct Block;

extern "C" {
std::size_t qemu_plugin_tb_n_insns(const Block*);
void qemu_plugin_register_vcpu_tb_trans_cb(Id, void (*)(Id, Block*));
void qemu_plugin_register_vcpu_tb_exec_cb(Block*, void (*)(unsigned, void*), int flags, void*);
void qemu_plugin_register_vcpu_syscall_ret_cb(Id, void (*)(Id, unsigned, std::int64_t, std::int64_t));
}

namespace {

constexpr std::int64_t getppid_number = 173;
std::size_t count = 0;

void add(unsigned /*cpu*/, void* length) { count += reinterpret_cast<std::size_t>(length); }

void watch(Id /*plugin*/, Block* block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, add, 0, reinterpret_cast<void*>(qemu_plugin_tb_n_insns(block)));
}

void report(Id /*plugin*/, unsigned /*cpu*/, std::int64_t call, std::int64_t /*result*/) {
  if (call != getppid_number) return;
  std::printf("%zu\n", count);
  std::fflush(stdout);
  count = 0;
}

}  // namespace

extern "C" {
int qemu_plugin_version = PLUGIN_VERSION;

int qemu_plugin_install(Id plugin, const void* /*info*/, int /*argc*/, char** /*argv*/) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch);
  qemu_plugin_register_vcpu_syscall_ret_cb(plugin, report);
  return 0;
}
}
