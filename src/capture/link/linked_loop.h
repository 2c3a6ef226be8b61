// A compiled flow, with the way into it from the interpreter's state and the ways back.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "capture/link/linker.h"
#include "schedule/flow/flow_replay.h"

namespace rp::capture {

class LinkedLoop {
 public:
  struct Passage {
    Frames frames;
    std::vector<Value> slots;
    bool is_out_of_time;
    bool is_short_of_memory;
    std::int64_t trips;
    std::int64_t saving;  // Estimated nanoseconds against CPython.
  };

  // Null if it cannot be compiled; then `linked.refusals` says why.
  static std::unique_ptr<LinkedLoop> compile(const Frames& frames, Linked& linked);

  LinkedLoop(Frames frames, Linked linked, std::unique_ptr<schedule::FlowReplay> replay)
      : frames_(std::move(frames)), linked_(std::move(linked)), replay_(std::move(replay)) {}

  // Runs for a few milliseconds at most. Gives nothing, having changed nothing, if it does not apply.
  std::optional<Passage> run(std::span<PyObject* const> slots) const;

  // Estimated nanoseconds that the copying of lists adds to each run, even to one that does not apply.
  std::int64_t entry_cost() const { return linked_.entry.loss; }
  bool is_native() const { return replay_->is_native(); }

 private:
  void keep_dead_locals(std::span<PyObject* const> before, const State& state, Passage& passage) const;

  Frames frames_;
  Linked linked_;
  std::unique_ptr<schedule::FlowReplay> replay_;
};

}  // namespace rp::capture
