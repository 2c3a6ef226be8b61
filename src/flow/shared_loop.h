// Shares the independent trips of a flow's loop between the pool's threads.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "core/workspace.h"
#include "flow/lower/frame.h"
#include "flow/lower/independence.h"

namespace rp::flow {

class CompiledFlow;

// The trips run in a flow of their own, which is compiled once that promises to pay. They go in rounds. A round in
// which any trip leaves the loop is taken back, and the flow itself then meets that trip in its turn. So only the time
// depends on what is shared, and the clock may decide it.
class SharedLoop {
 public:
  SharedLoop(const CompiledFlow& whole, IndependentLoop loop);
  SharedLoop(const SharedLoop&) = delete;
  SharedLoop& operator=(const SharedLoop&) = delete;
  ~SharedLoop();

  // Before and after each run of the whole flow.
  void prepare(std::byte* frame, const Host& host) const;
  void account(std::chrono::nanoseconds time) const;

  // For the code, on its way into the loop with the inputs in their cells. It moves the counter and the tallies on, and
  // gives the fuel to go on with.
  static std::int64_t share(const SharedLoop* loop, std::byte* frame, std::int64_t fuel) noexcept;

  const IndependentLoop loop;
  std::int64_t gate = 0;  // Where the frame holds the fewest trips for which `share` is to be called.

 private:
  class Rounds;

  const CompiledFlow& trips() const;

  const CompiledFlow& whole_;
  mutable std::atomic<const CompiledFlow*> trips_{nullptr};
  mutable SpareWorkspaces spare_;
  // What it has learnt.
  mutable std::atomic<std::int64_t> nanoseconds_run_{0};
  mutable std::atomic<std::int64_t> least_trips_{2};
  mutable std::atomic<double> nanoseconds_per_trip_{0};
  mutable std::atomic<double> nanoseconds_alone_{0};  // The same, when no other thread helped.
  mutable std::atomic<bool> has_failed_{false};       // A round has had to be taken back.
  mutable std::atomic<int> setbacks_{0};              // In a row.
  mutable std::atomic<std::int64_t> skipped_{0};      // How many more calls do nothing.
};

}  // namespace rp::flow
