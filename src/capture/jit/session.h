// One call of a jitted function that takes more than a single replay.
#pragma once

#include <optional>
#include <span>

#include "capture/frames/stack.h"
#include "capture/interpreter/interpreter.h"
#include "capture/jit/cache.h"
#include "capture/jit/record_region.h"
#include "capture/link/linked_loop.h"

namespace rp::capture {

struct Stats {
  std::int64_t calls = 0;
  std::int64_t recordings = 0;
  std::int64_t replays = 0;
  std::int64_t breaks = 0;
};

// Goes from position to position, replaying what it can and recording what it may. Between two regions it runs the
// instruction at which the first one stopped.
class Session {
 public:
  Session(Cache& cache, Stats& stats, Stopwatch& stopwatch)
      : cache_(cache),
        stats_(stats),
        stopwatch_(stopwatch),
        strict_(cache.is_strict),
        first_loss_(cache.budget.loss()),
        least_loss_(first_loss_) {
    cache.profile.lengths.begin_call(stats.calls);
    cache.budget.begin_run();
  }

  // Starts at the entry, where no variant applies.
  Ref start_from(Position& entry, std::span<PyObject* const> slots, bool may_record);
  // Starts after a replay that continued.
  Ref continue_after(Variant& variant, std::vector<Value> slots);
  Ref continue_after(LinkedLoop::Passage passage);

 private:
  template <class Step>
  void attempt(const Step& step);
  Ref run();
  void advance();
  void visit(Position* position);
  bool run_loop(Position& position);
  void follow(LinkedLoop::Passage passage);
  void follow(Variant& variant, Ref result, std::vector<Value> slots);
  void record(Position& position);
  void give_warnings(Position& position);
  Recorded interpret_region(Position& position, const Keeping& keeps);

  void pass(const Interruption& interruption);
  void run_plainly(Duration& account, bool awaits_flow = false);
  bool is_losing();
  void borrow(bool is_urgent);
  bool heed_budget();
  bool hand_over();
  void run_unrecorded_through(const Stretch& stretch);
  void interpret(bool one_instruction);
  bool is_forbidden(const std::optional<Interruption>& interruption) const {
    return strict_ && !strict_error_ && interruption && is_break(interruption->reason);
  }

  Cache& cache_;
  Stats& stats_;
  Stopwatch& stopwatch_;
  const bool strict_;
  Meter meter_;
  const std::int64_t first_loss_;   // The budget's, when the call began.
  std::int64_t least_loss_;         // Since the last hand-over.
  std::int64_t plain_cost_ = 0;     // Of what has been interpreted.
  std::int64_t trips_ = 0;          // Of closed loops.
  std::int64_t next_forecast_ = 0;  // In those.
  Stack stack_;
  Variant* previous_ = nullptr;
  std::vector<PyObject*> entry_;

  Ref strict_error_;
  int passes_ = 0;
  bool follows_step_ = false;
  bool left_loop_ = false;           // A linked loop has just found no way on from here.
  bool nears_flag_ = false;          // It stopped here because the next trip raises a floating-point flag.
  bool is_short_of_memory_ = false;  // Only the interpreter can then leave the exact state when it runs out.
  bool recorded_ = false;
  bool interpreted_ = false;
};

}  // namespace rp::capture
