// A compiled flow, with the way into it from the interpreter's state and the ways back.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "capture/link/array_objects.h"
#include "capture/link/flow_watch.h"
#include "capture/link/linker.h"
#include "capture/link/object_run.h"
#include "capture/link/row_tables.h"
#include "flow/flow_replay.h"

namespace rp::capture {

class LinkedLoop {
 public:
  struct Passage {
    Frames frames;  // None if the call has returned its one slot.
    std::vector<Value> slots;
    bool is_out_of_time;
    bool is_short_of_memory;
    std::int64_t trips;
    std::int64_t saving;                 // Estimated nanoseconds against CPython.
    bool nears_flag = false;             // The next trip raises a floating-point flag.
    const Interruption* step = nullptr;  // The next instruction is to run for real.
    bool has_moved = false;
    std::int64_t tracked_elements = 0;
  };

  // Null if it cannot be compiled; then `linked.refusals` says why.
  static std::unique_ptr<LinkedLoop> compile(const Frames& frames, Linked& linked);

  LinkedLoop(Frames frames, Linked linked, std::unique_ptr<flow::FlowReplay> replay)
      : frames_(std::move(frames)),
        linked_(std::move(linked)),
        replay_(std::move(replay)),
        rows_(linked_.entry, linked_.imports, *replay_),
        watch_(linked_.possible_flags) {}

  // Runs for a few milliseconds at most. Gives nothing, having changed nothing, if it does not apply.
  std::optional<Passage> run(std::span<PyObject* const> slots) const;

  // Estimated nanoseconds that the copying of lists adds to each run, even to one that does not apply.
  std::int64_t entry_cost() const { return linked_.entry.loss; }
  // Those that CPython would take for its longest region.
  std::int64_t gain() const { return linked_.gain; }
  bool is_native() const { return replay_->is_native(); }

 private:
  bool changes_only_its_own(const Registers& registers) const;
  // Gives the estimated nanoseconds that it took, or nothing if the loop does not apply.
  std::optional<std::int64_t> prepare(ObjectRun& objects, const Registers& registers) const;
  Passage stay(std::span<PyObject* const> slots) const;
  Passage leave(std::span<PyObject* const> slots, const Registers& registers, std::span<const flow::FlowValue> entry,
                const flow::FlowOutcome& outcome) const;
  void append_logged(const Registers& registers, std::span<const flow::FlowValue> entry,
                     const flow::FlowOutcome& outcome, ArrayObjects& arrays) const;
  void keep_dead_locals(std::span<PyObject* const> before, const State& state, Passage& passage) const;

  Frames frames_;
  Linked linked_;
  std::unique_ptr<flow::FlowReplay> replay_;
  RowTables rows_;
  mutable FlowWatch watch_;
  mutable std::size_t last_row_count_ = 0;
};

}  // namespace rp::capture
