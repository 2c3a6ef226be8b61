// What one jitted function has learnt from its earlier recordings.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "capture/cpython.h"
#include "capture/frames/frame.h"
#include "capture/record/lengths.h"

namespace rp::capture {

enum class Loop : std::uint8_t {
  Closed,
  Long,      // Closed only because that is likely to be quicker.
  Unrolled,  // It was long, but could not be linked.
};

// The most that is done with arrays. A light call takes NumPy less time than it takes to enter a schedule.
enum class Work : std::uint8_t { None, Light, Heavy };

class Steering;

struct Profile {
  struct Sighting {
    Ref atom;
    bool changes = false;
  };

  // By a hash of the reads that lead to it, each number or string seen so far.
  std::unordered_map<std::uint64_t, Sighting> atoms;

  // The locals that have held a changing number at the end of a region, by `Frame::key_of_local`.
  std::unordered_set<std::uint64_t> changing_locals;

  // By site, the instructions in front of which a region must end.
  std::unordered_map<std::uint64_t, Reason> boundaries;

  // The calls of Functions that a closed loop is to hold whole, whatever `boundaries` says, until it fails to link.
  std::unordered_set<std::uint64_t> linked_functions;

  // By the site of its head. Any other loop is unrolled until that proves wrong.
  std::unordered_map<std::uint64_t, Loop> loops;

  Lengths lengths;

  Steering* steering = nullptr;  // Only while a function is exported.
  // Only while a call that must have no effects is recorded: whether a region may change this object from outside it.
  std::function<bool(PyObject*)> may_change;

  // The recordings are a transform's own, which the user has not asked for. They leave a jitted function to its own,
  // unless a loop calls it.
  bool is_implicit = false;
  bool is_first_call = true;
  Work work = Work::None;

  bool extents_change = false;  // It has loops, and arrays whose lengths differ between calls.

  // Compiling costs several dry runs. Unless the user has asked for it, that waits for a second call or a closed loop.
  bool keeps_no_region() const { return is_implicit && is_first_call && loops.empty(); }
  // All the regions of a call are to become one flow.
  bool links_whole_call() const { return steering != nullptr || may_change != nullptr; }
  bool is_closed(std::uint64_t head) const {
    const auto found = loops.find(head);
    return found != loops.end() && found->second != Loop::Unrolled;
  }
  bool closes_at(const Frame& frame) const { return frame.instruction().heads_loop && is_closed(frame.site()); }
};

}  // namespace rp::capture
