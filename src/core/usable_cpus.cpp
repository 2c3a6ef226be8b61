#include "core/usable_cpus.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

namespace rp {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

// A line of /proc/self/cgroup is "number:controllers:path". Version 2 has one hierarchy, which lists no controller.
fs::path own_group(const fs::path& root, bool is_version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') && std::getline(file, path)) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

// The table of mounts spells a space or a backslash as a backslash and three octal digits.
fs::path unescaped(std::string path) {
  for (std::size_t at = path.find('\\'); at < path.size() && at + 4 <= path.size(); at = path.find('\\', at + 1)) {
    int code = 0;
    std::from_chars(&path[at + 1], &path[at + 4], code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

// Having none is "max" in version 2, and -1 in version 1.
std::optional<std::int64_t> quota_of(const fs::path& group) {
  std::int64_t time = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> time >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> time;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? std::optional((time - 1) / period + 1) : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> cpu_quota(const fs::path& root) {
  std::optional<std::int64_t> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device top place options... - kind source controllers". A container sees only the groups under `top`.
    std::istringstream fields(line);
    std::string skipped;
    std::string top;
    std::string place;
    std::string kind;
    std::string controllers;
    fields >> skipped >> skipped >> skipped >> top >> place;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> kind >> skipped >> controllers;
    if (kind != "cgroup2" && (kind != "cgroup" || !lists_cpu(controllers))) continue;

    const fs::path descent = own_group(root, kind == "cgroup2").lexically_relative(unescaped(top));
    if (descent.empty() || *descent.begin() == "..") continue;
    fs::path group = root / unescaped(place).relative_path();
    for (const fs::path& step : "." / descent) {
      if (const auto quota = quota_of(group /= step)) least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

std::int64_t usable_cpus() {
  auto count = static_cast<std::int64_t>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return std::min(count, cpu_quota("/").value_or(count));
}

}  // namespace rp
