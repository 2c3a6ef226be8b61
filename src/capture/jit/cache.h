// The regions of one jitted function, by position, with the policy for adding to them.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/jit/budget.h"
#include "capture/jit/stopwatch.h"
#include "capture/numpy/shadows.h"
#include "capture/record/profile.h"
#include "capture/region/region.h"

namespace rp::capture {

class LoopHead;
class Stretcher;
struct Position;

struct Variant {
  std::unique_ptr<Region> region;
  std::int64_t runs = 0;
  std::vector<const Position*> successors;
  bool retired = false;
  bool superseded = false;  // It holds a number constant that has changed since.
  Duration replay_time{};
  Duration step_time{};  // Of the instruction that it stops at.
};

// A call stack at which regions start.
struct Position {
  Frames frames;
  std::deque<Variant> variants;  // Only ever appended to, since a call in progress may be using one.
  Variant* favourite = nullptr;
  Variant* suspect = nullptr;      // If the last `replay` failed: one whose watch raised an alarm.
  std::shared_ptr<LoopHead> head;  // If a closed loop comes round here, or only a flow can run a region from here.
  std::shared_ptr<Stretcher> stretcher;  // If a region from here expects lengths to vary.
  int attempts = 0;
  int refusals = 0;
  int length_misses = 0;
  std::int64_t late_misses = 0;  // Estimated nanoseconds for the variants that have failed only after much work.
  int rigid_misses = 0;          // Of a region in a loop that needs a length which varies.
  int flow_misses = 0;           // Of a region that applied, but that only a linked loop could have run.
  std::unordered_map<std::uint64_t, int> misses;  // By site.
  Duration recording_time{};                      // Linking too.
  Duration loop_time{};
  Duration warning_time{};
  Duration unrecorded_time{};  // In the interpreter, from here on.

  // Replays the first variant that applies, as `Region::run` does.
  Variant* replay(std::span<PyObject* const> entry, Ref& result, std::vector<Value>& slots);
  bool has_region_for_flow() const;  // One that a replay cannot run, or not at every length.
  // Estimated nanoseconds for trying them all.
  std::int64_t loss_of_search() const { return costs::missed_variant * (1 + std::ssize(variants)) + late_misses; }
};

// Something that `rp.explain` tells.
struct Event {
  enum class Kind : std::uint8_t { Rerecorded, Refused, Bounded, Rested, Unlinked, Costly, Unaffordable, Widened };
  Kind kind;
  Location location;
  Refusal refusal;
};

// A loop that the interpreter runs unrecorded, with CPython making its calls.
struct PythonLoop {
  Frames head;
  std::optional<Loop> before;  // What the profile had for it.
  Duration time{};
};

class Cache {
 public:
  Profile profile;
  Budget budget;
  std::unordered_map<std::uint64_t, PythonLoop> python_loops;  // By the site of the head.
  Sampler sampler;
  Duration resting_time{};
  Duration unrecorded_time{};  // Of calls that no region applied to.
  Duration observed_time{};    // Of code that a transform or a hook had to see.
  int resting_calls = 0;       // Those in progress.
  std::vector<Event> events;
  bool is_strict = false;
  bool has_linked_loop = false;
  std::int64_t region_count = 0;
  std::int64_t loop_generation = 0;  // How many regions have been recorded that a loop could be linked from.

  // Null if there are too many already.
  Position* entry_for(Py_ssize_t argument_count, PyObject* keywords);
  Position* position_of(const Frames& frames);
  const Position* find(const Frames& frames) const;
  const Position* find(std::uint64_t site) const;
  const std::vector<Position*>& positions() const { return positions_in_order_; }

  // Called when no variant applies. Learns from that, and says whether to record another or look into a suspect.
  bool should_record(Position& position, std::span<PyObject* const> entry);
  // Whether the budget holds now. Without plain Python to fall back on, it does not.
  bool has_budget() const;
  // False if it holds, and is spent.
  bool can_afford_recording(const Position& position);
  // Counts one, unless there have been too many.
  bool begin_attempt(Position& position);
  void forget_attempt(Position& position) {
    --position.attempts;
    --attempts_;
  }
  // Retires the regions that reach the head of a loop from outside it.
  void retire_ways_into(const Position& head);
  void note(Event::Kind kind, Location location, Refusal refusal);
  void note_once(Event::Kind kind, Location location);

  // Makes steps of the followed writes at a position where no flow is of use.
  void give_up_flows(Position& position);

  // CPython cannot run NumPy code under a transform, so nothing is lost against it there.
  void add_loss(std::int64_t nanoseconds) {
    if (nanoseconds < 0 || !(profile.is_implicit || numpy::is_following())) budget.add_loss(nanoseconds);
  }
  // Time in a closed loop that a better link might save. Under a transform, each piece also crosses its borders.
  void note_unlinked(std::int64_t nanoseconds) {
    budget.earn_link(nanoseconds + (numpy::is_following() ? costs::unlinked_followed_trip : 0));
  }
  // Call it once for each call that CPython could make. If true, it is to.
  bool is_resting() {
    const Budget::Turn turn = budget.begin_call();
    if (turn == Budget::Turn::FirstRest) note_once(Event::Kind::Rested, {});
    if (turn == Budget::Turn::Retry) try_again();
    return budget.is_resting();
  }
  // Until the next try. The frames stand at the loop's head, or at the call.
  void leave_loop_to_python(const Frames& head);
  void leave_call_to_python(const Frames& caller);
  void try_again();

 private:
  struct Entry {
    Py_ssize_t argument_count;
    Ref keywords;
    std::unique_ptr<Code> code;
    Position* position;
  };

  void learn(Position& position, std::span<PyObject* const> entry);
  void learn_lengths(Position& position, Variant& nearest, const Miss& miss);

  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, Position> positions_;
  std::vector<Position*> positions_in_order_;
  int attempts_ = 0;
  bool branches_ = false;
};

// While one lives and the function rests, the calls that it makes of itself go straight to CPython.
class RestingCall {
 public:
  explicit RestingCall(Cache& cache) : cache_(cache) { ++cache_.resting_calls; }
  RestingCall(const RestingCall&) = delete;
  RestingCall& operator=(const RestingCall&) = delete;
  ~RestingCall() { --cache_.resting_calls; }

 private:
  Cache& cache_;
};

}  // namespace rp::capture
