// The pool runs each task once, whoever calls it, and costs nothing when unused.
#include "core/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "reprise/error.h"
#include "reprise/threads.h"

namespace rp {
namespace {

class ThreadPool : public ::testing::Test {
 protected:
  void SetUp() override { set_num_threads(3); }
  void TearDown() override { set_num_threads(before_); }

 private:
  int before_ = num_threads();
};

bool runs_each_task_once(int count) {
  std::vector<int> runs(count);
  parallel_for(count, min_shared_nanoseconds, [&](std::int64_t task) { ++runs[task]; });
  return runs == std::vector(count, 1);
}

// Each of the two tasks waits for the other to start.
bool uses_another_thread() {
  std::atomic<int> started = 0;
  std::atomic<int> met = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  parallel_for(2, min_shared_nanoseconds, [&](std::int64_t) {
    ++started;
    while (started < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (started == 2) ++met;
  });
  return met == 2;
}

TEST_F(ThreadPool, ServesSeveralCallersAndNestedCalls) {
  std::atomic<int> failures = 0;
  const auto call = [&] {
    for (int count = 0; count < 200; ++count) {
      parallel_for(3, min_shared_nanoseconds, [&](std::int64_t) { failures += runs_each_task_once(count) ? 0 : 1; });
    }
  };
  std::thread other(call);
  call();
  other.join();
  EXPECT_EQ(failures, 0);
}

TEST_F(ThreadPool, KeepsSmallWorkOnTheCallersThread) {
  const std::thread::id caller = std::this_thread::get_id();
  parallel_for(100, min_shared_nanoseconds - 1, [&](std::int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST_F(ThreadPool, KeepsAllWorkOnAThreadThatWorksAlone) {
  const std::thread::id caller = std::this_thread::get_id();
  works_alone = true;
  parallel_for(20, min_shared_nanoseconds, [&](std::int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(std::this_thread::get_id(), caller);
  });
  works_alone = false;
}

TEST_F(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  ASSERT_TRUE(uses_another_thread());
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
  EXPECT_TRUE(uses_another_thread());
}

TEST_F(ThreadPool, WorksInAForkedChild) {
  ASSERT_TRUE(uses_another_thread());
  const pid_t child = fork();
  if (child == 0) _exit(uses_another_thread() && runs_each_task_once(50) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(ThreadPool, GivesAnExceptionFromAnyThreadToTheCaller) {
  const std::thread::id caller = std::this_thread::get_id();
  for (const bool caller_throws : {false, true}) {
    std::atomic<int> started = 0;
    const auto task = [&](std::int64_t) {
      for (++started; started < 2;) std::this_thread::yield();
      if ((std::this_thread::get_id() == caller) == caller_throws) throw std::bad_alloc();
    };
    EXPECT_THROW(parallel_for(2, min_shared_nanoseconds, task), std::bad_alloc);
    EXPECT_TRUE(uses_another_thread() && runs_each_task_once(50));
  }
}

TEST_F(ThreadPool, RefusesACountOutOfRange) {
  EXPECT_THROW(set_num_threads(0), ValueError);
  EXPECT_THROW(set_num_threads(257), ValueError);
  EXPECT_EQ(num_threads(), 3);
}

}  // namespace
}  // namespace rp
