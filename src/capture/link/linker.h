// Links recorded regions into one flow, in which numbers and arrays go from one to the next unboxed.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "capture/link/translation.h"

namespace rp::capture {

// Where and how a flow hands back to the interpreter.
struct Departure {
  enum class Cause : std::uint8_t {
    NoRegion,  // None of the linked regions applies.
    Time,
    Return,
    Raise,
    Step,  // A region has ended at an instruction that runs for real.
  };

  Cause cause = Cause::NoRegion;
  Frames frames;
  State state;  // Its variables are numbered as the exit lists them. A result or an exception is its one slot.
  const Interruption* step = nullptr;
  bool is_entry = false;  // Nothing has run, unless the flow has gone round.
};

struct Linked {
  struct LocatedRefusal {
    Refusal reason;
    Location location;
  };

  Region entry;                 // Only a prelude. It fills the registers of the fixed terms.
  std::vector<Import> imports;  // Their parts are the flow's entry.
  std::vector<Ref> imported;    // What they are now.
  flow::Flow flow;
  std::vector<autograd::LevelSet> levels;  // By array of the flow.
  std::vector<flow::ArrayId> numbers;      // The arrays that carry a number into a block.
  std::map<flow::BlockId, Departure> departures;
  std::vector<Appending> logs;
  std::vector<Register> read_early;  // These two are as ObjectRun has them.
  std::vector<Register> written_late;
  std::size_t invokes = 0;
  std::size_t additions_to_pool = 0;
  std::int64_t pool_capacity = 0;      // If it has a NumberPool, that follows the imports in the flow's entry.
  Tensor pool;                         // What it is now.
  std::int64_t gathered_capacity = 0;  // If it gathers logged numbers, their arrays come last in that entry.
  FloatFlags possible_flags = 0;       // Those that the NumPy calls of its regions can raise.
  bool is_of_use = false;              // It has a cycle, or a region that only a flow can run.
  bool has_effects = false;            // It changes a Python object from outside.
  std::int64_t gain = 0;               // Estimated nanoseconds that CPython takes for a trip, less the flow's invokes.
  std::vector<LocatedRefusal> refusals;
  std::int64_t cost = 0;  // Estimated nanoseconds that linking took.
  std::size_t nodes = 0;  // Those in the flow.
};

// The regions that start at a position and that may be linked, the likeliest first.
using RegionsAt = std::function<std::vector<const Region*>(const Frames& frames)>;

enum class LinkFor : std::uint8_t {
  Loop,
  Lengths,  // Regions apply but for the lengths of their arrays.
  Export,   // Nothing outside the flow will change, and no interpreter can take over from it.
};

// Links all that can be reached from this state of the interpreter. It changes nothing.
Linked link(const Frames& frames, std::span<PyObject* const> slots, const RegionsAt& regions_at,
            LinkFor purpose = LinkFor::Loop, const Lengths* lengths = nullptr);

}  // namespace rp::capture
