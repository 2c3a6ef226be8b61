// Decides, as a region is recorded, which loops to unroll into it and which to close.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "capture/frames/stack.h"
#include "capture/record/profile.h"

namespace rp::capture {

// How much a recording holds.
struct Bulk {
  std::int64_t nodes = 0;
  std::int64_t actions = 0;
  std::int64_t instructions = 0;
  std::int64_t branches = 0;
  std::int64_t nanoseconds = 0;  // An estimate for its array operations.
};

// Regions end at the head of a closed loop, so each iteration is replayed or linked, and none is recorded again.
class LoopWatch {
 public:
  explicit LoopWatch(Profile& profile) : profile_(profile) {}

  // Call it in front of an instruction that heads a loop. Returns true if that loop is closed.
  bool closes(Stack& stack, bool comes_round, const Bulk& bulk);
  // Call it in front of every instruction.
  void note(Stack& stack);

 private:
  // Of the calls, subscripts and branches in the user's code.
  struct Counts {
    std::int64_t elements = 0;  // Arrays indexed by integers.
    std::int64_t others = 0;    // Neither those nor arithmetic. They may gain much from a counter that is constant.
    std::int64_t branches = 0;  // Not counting the tests of `for` loops.
  };
  struct Progress {
    int trips = 0;
    Bulk at_last_trip;
    Counts counts;                  // At the same time.
    std::size_t iterator_slot = 0;  // Zero for a `while`.
  };

  double trips_of_loops_around(Stack& stack) const;

  Profile& profile_;
  Counts counts_;
  std::unordered_map<std::uint64_t, Progress> entered_;  // By site.
};

// The sites of the heads of the loops that the frames stand inside.
std::vector<std::uint64_t> loops_around(const Frames& frames);
// True if any frame stands inside a closed loop.
bool is_in_closed_loop(const Frames& frames, const Profile& profile);

}  // namespace rp::capture
