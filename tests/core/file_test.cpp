// A save leaves the old file or the whole new one, and nothing else.
#include "core/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "core/scratch_folder.h"
#include "ops/tensors.h"

namespace rp::testing {
namespace {

namespace fs = std::filesystem;

// The status of a forked child, which exits with 0 if `body` returns true.
int status_of(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class Saves : public ::testing::Test {
 protected:
  void SetUp() override { std::ofstream(path) << "old"; }

  static void put(const fs::path& target, std::string_view text) {
    AtomicFile file(target);
    file.write(text.data(), text.size());
    file.commit();
  }
  static std::string text_of(const fs::path& source) {
    std::string text;
    std::getline(std::ifstream(source), text);
    return text;
  }
  std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(folder.path), {}); }
  bool has_nameless_files() const {
#ifdef O_TMPFILE
    return ::close(open(folder.path.c_str(), O_TMPFILE | O_WRONLY, 0600)) == 0;
#else
    return false;
#endif
  }

  ScratchFolder folder;
  fs::path path = folder.path / "file";
};

TEST_F(Saves, OfCheckpointsAndProgramsSurviveAFullDiskAndAKill) {
  const Program program = Program::load("tests/program/files/version1.program");
  const Tree tree = zeros({1000});
  const std::vector<std::function<void()>> savers{[&] { save(path, tree); }, [&] { program.save(path); }};
  for (const std::function<void()>& saver : savers) {
    const auto with_little_room = [&](void (*at_the_limit)(int)) {
      return status_of([&] {
        const rlimit room{200, 200};
        setrlimit(RLIMIT_FSIZE, &room);
        std::signal(SIGXFSZ, at_the_limit);
        return message_of<std::system_error>(saver).find(path) != std::string::npos;
      });
    };
    EXPECT_EQ(with_little_room(SIG_IGN), 0);
    EXPECT_EQ(file_count(), 1);
    EXPECT_EQ(with_little_room([](int /*signal*/) { raise(SIGKILL); }), SIGKILL);
    EXPECT_EQ(text_of(path), "old");
    if (!has_nameless_files()) GTEST_SKIP() << "a kill leaves its draft on this file system";
    EXPECT_EQ(file_count(), 1);
  }
}

TEST_F(Saves, AtOnceDoNotMix) {
  AtomicFile first(path);
  first.write("first", 5);
  put(path, "the second");
  EXPECT_EQ(text_of(path), "the second");
  first.commit();
  EXPECT_EQ(text_of(path), "first");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Saves, FollowLinksEvenToNothing) {
  fs::create_symlink("best", folder.path / "latest");
  fs::create_symlink("epoch-9", folder.path / "best");
  put(folder.path / "latest", "new");
  EXPECT_EQ(text_of(folder.path / "epoch-9"), "new");
  fs::create_symlink("ring", folder.path / "ring");
  EXPECT_THROW(put(folder.path / "ring", "new"), std::system_error);
}

constexpr uid_t nobody = 65534;

TEST_F(Saves, KeepTheOwnerAndThePermissions) {
  const uid_t owner = chown(path.c_str(), nobody, nobody) == 0 ? nobody : geteuid();
  chmod(path.c_str(), 0640);
  put(path, "new");
  struct stat found {};
  stat(path.c_str(), &found);
  EXPECT_EQ(found.st_uid, owner);
  EXPECT_EQ(found.st_mode & 0777, 0640U);
}

TEST_F(Saves, RefuseAFileThatIsReadOnly) {
  chmod(folder.path.c_str(), 0777);
  chmod(path.c_str(), 0444);
  const int status = status_of([&] {
    if (geteuid() == 0 && setuid(nobody) != 0) return true;  // Root may write to anything.
    return !message_of<std::system_error>([&] { put(path, "new"); }).empty();
  });
  EXPECT_EQ(status, 0);
  EXPECT_EQ(text_of(path), "old");
}

}  // namespace
}  // namespace rp::testing
