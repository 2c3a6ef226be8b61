// Quotas, read from mock copies of /proc and /sys.
#include "core/usable_cpus.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

#include "core/scratch_folder.h"

namespace rp::testing {
namespace {

class Quotas : public ::testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_.path / path).parent_path());
    std::ofstream(root_.path / path) << text << '\n';
  }
  std::int64_t quota() const { return cpu_quota(root_.path).value_or(-1); }

 private:
  ScratchFolder root_;
};

TEST_F(Quotas, AreTheLeastOfNestedGroupsInVersion2) {
  EXPECT_EQ(quota(), -1);
  write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  write("proc/self/cgroup", "0::/batch/job:7/step");
  write("sys/fs/cgroup/batch/job:7/step/cpu.max", "max 100000");
  write("sys/fs/cgroup/other/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), -1);
  write("sys/fs/cgroup/batch/job:7/cpu.max", "600000 100000");
  EXPECT_EQ(quota(), 6);
  write("sys/fs/cgroup/batch/cpu.max", "250000 100000");
  EXPECT_EQ(quota(), 3);
  write("sys/fs/cgroup/cpu.max", "1000 100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(Quotas, AreFoundInAContainerUnderVersion1) {
  write("proc/self/mountinfo",
        "40 36 0:35 /pod\\134x2da /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 36 0:36 /elsewhere /mnt ro - cgroup cgroup rw,cpu,cpuacct\n"
        "42 36 0:36 /pod\\134x2da /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct");
  write("proc/self/cgroup", "3:cpuset:/pod\\x2da\n2:cpu,cpuacct:/pod\\x2da/worker\n0::/");
  const auto limit = [&](const std::string& group, const std::string& time) {
    write(group + "/cpu.cfs_quota_us", time);
    write(group + "/cpu.cfs_period_us", "50000");
  };
  limit("mnt", "50000");
  limit("sys/fs/cgroup/cpu,cpuacct/worker", "-1");
  EXPECT_EQ(quota(), -1);
  limit("sys/fs/cgroup/cpu,cpuacct", "200000");
  EXPECT_EQ(quota(), 4);
  limit("sys/fs/cgroup/cpu,cpuacct/worker", "100000");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace rp::testing
