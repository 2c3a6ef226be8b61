// How many CPUs this process can keep busy.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace rp {

// By this thread's affinity and the process's quota. It may be zero if the system does not say.
std::int64_t usable_cpus();

// The least quota, in CPUs and rounded up, of the process's cgroups and those above them. `root` holds /proc and /sys.
std::optional<std::int64_t> cpu_quota(const std::filesystem::path& root);

}  // namespace rp
