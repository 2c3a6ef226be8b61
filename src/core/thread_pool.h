// Spreads independent tasks over the pool's threads.
#pragma once

#include <cstdint>

namespace rp {

// Tasks are worth sharing once they add up to about this many nanoseconds; less never wakes a thread.
inline constexpr std::int64_t min_shared_nanoseconds = 20'000;

// Set on a thread that must not touch the pool.
inline constinit thread_local bool works_alone = false;

inline bool is_worth_sharing(std::int64_t nanoseconds) { return nanoseconds >= min_shared_nanoseconds && !works_alone; }

using TaskFunction = void (*)(const void* context, std::int64_t task);
void run_on_pool(std::int64_t count, TaskFunction function, const void* context);

// Calls `task(0)` to `task(count - 1)`, and returns when all are done. Each thread starts on its own run of
// neighbouring tasks, so that consecutive calls find their data in the same core's cache. If the pool is in use, by an
// enclosing call or by another thread, the caller does all the work. If a task throws, others may be left out, and the
// caller gets the exception once none is running.
template <class Task>
void parallel_for(std::int64_t count, std::int64_t estimated_nanoseconds, const Task& task) {
  if (count < 2 || !is_worth_sharing(estimated_nanoseconds)) {
    for (std::int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  run_on_pool(
      count, [](const void* context, std::int64_t index) { (*static_cast<const Task*>(context))(index); }, &task);
}

}  // namespace rp
