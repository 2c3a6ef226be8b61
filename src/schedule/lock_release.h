// Lets the caller of a long schedule or flow give up a lock of its own while that runs.
#pragma once

#include <utility>

namespace rp::schedule {

struct LockRelease {
  void* (*leave)();
  void (*come_back)(void* left);
};

// If it is set, this thread's long schedules and flows run between its two calls.
inline constinit thread_local const LockRelease* lock_release = nullptr;

// While one lives, this thread has given up that lock.
class Away {
 public:
  Away() : release_(std::exchange(lock_release, nullptr)), left_(release_ != nullptr ? release_->leave() : nullptr) {}
  Away(const Away&) = delete;
  Away& operator=(const Away&) = delete;
  ~Away() {
    if (release_ != nullptr) release_->come_back(left_);
    lock_release = release_;
  }

 private:
  const LockRelease* release_;
  void* left_;
};

}  // namespace rp::schedule
