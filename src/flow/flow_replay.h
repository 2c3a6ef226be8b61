// Runs a flow on tensors. Under a tape, the whole run is one node of it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/float_state.h"
#include "core/refusal.h"
#include "graph/flow.h"
#include "reprise/tensor.h"
#include "schedule/schedule.h"

namespace rp::flow {

// What a variable holds.
using FlowValue = std::variant<Bits, Tensor>;

struct FlowOutcome {
  struct Row {
    std::int32_t log;
    bool is_word;                 // It is one scalar of up to 8 bytes, and has nothing in `logged`.
    std::uint64_t first_or_bits;  // Where it begins there, or else that scalar.

    friend bool operator==(const Row&, const Row&) = default;
  };

  BlockId exit = BlockId::None;
  // Arrays with one layout at one place in one memory are one handle, here and in `logged`. If they are all of an array
  // of the entry, it is the caller's handle.
  std::vector<FlowValue> values;  // Of the exit's variables.
  std::vector<Row> rows;          // In the order in which they were logged.
  std::vector<FlowValue> logged;
  // The run stopped early, so that there is still room to take its results. Another might not have that room.
  bool is_short_of_memory = false;
};

// Has a run end at the last Poll before one of some floating-point flags is raised. It does so by running again.
struct FlagSearch {
  FloatFlags heeded = 0;
  bool expects_flag = false;  // In the first few trips.
  // If the run may write more than this to the entry's arrays, it keeps no copy. It can then go back only if running
  // again leaves the same state, and otherwise ends soon after the flag.
  std::int64_t most_saved_bytes = 0;
  void (*undo)() = nullptr;  // Takes back all that the flow's Invokes have done in this run.

  FloatFlags found = 0;
  bool ends_before_flag = false;  // Then an outcome with no exit means that nothing has run.
  std::int64_t written_bytes = 0;
};

class FlowReplay {
 public:
  struct Result {
    std::unique_ptr<FlowReplay> replay;
    Refusal refusal;  // Why there is no replay.
  };
  // Compiles for this thread's gradient mode and for arrays like those in `entry`: with their layouts, writeability and
  // tracking, and overlapping no more than they do. It refuses if a gradient would have to pass through a Load,
  // a Compute or a kernel that it has no rule for. The backward pass of each run first calls `pause`, which may
  // throw.
  static Result compile(Flow flow, std::span<const FlowValue> entry, void (*pause)() = nullptr);

  virtual ~FlowReplay() = default;

  // Returns false, having changed nothing, if the entry or the mode is not like the one that it was compiled for. A
  // Poll fails after about `time`, and a Run if it finds no memory before it has written anything. Any number of
  // threads may run it at once, but none that is recording.
  [[nodiscard]] virtual bool run(std::span<const FlowValue> entry, std::chrono::microseconds time, FlowOutcome& outcome,
                                 FlagSearch* search = nullptr) const = 0;

  virtual bool is_native() const = 0;
  // True if a run may write to the value at this position of the entry.
  virtual bool writes(std::size_t position) const = 0;
};

}  // namespace rp::flow
