// Records every path through a call that it can reach, by making the call again with its decisions turned round.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/frames/stack.h"
#include "capture/jit/cache.h"
#include "capture/record/steering.h"
#include "graph/flow.h"

namespace rp::capture {

// Why a function cannot be exported. There is a `reason`, unless there is an `interruption`.
struct ExportRefusal {
  Location location;
  Refusal reason;
  std::optional<Interruption> interruption;
};

// Where a path stopped that was not the example's own.
struct DeadEnd {
  ExportRefusal cause;
  bool raises = false;
  Ref exception;  // What it raises, if that is known.
};

// The interpreter's slots at the entry of a call. The arguments are the last ones.
std::vector<Ref> entry_slots(PyObject* function, PyObject* arguments);
// Lets `finally` and `with` put back what they have changed.
void abandon_call(Stack& stack);

class Explorer final : private Steering {
 public:
  // `make_arguments` gives a fresh tuple for each call, and `see_result` is told what each returns. What the example's
  // own path raises is passed on. Throws ExportRefusal.
  Explorer(PyObject* function, PyObject* make_arguments, PyObject* see_result, const Lengths& lengths);

  const Frames& entry() const { return entry_->frames; }
  std::vector<Ref> fresh_slots() const { return entry_slots(function_, invoke(make_arguments_)); }
  const Lengths& lengths() const { return cache_.profile.lengths; }
  const std::optional<Location>& first_rigid_call() const { return rigid_call_; }

  std::vector<const Region*> regions_at(const Frames& frames);
  std::vector<DeadEnd> dead_ends_at(const Frames& frames);
  // Throws, unless it is only Reprise that changes this object, which it puts back as it was.
  void refuse_change_of(PyObject* object) const;
  // Names the first line that was seen to write to an array like this one.
  [[noreturn]] void refuse_write_to(const flow::Array& array) const;
  bool is_complete() const { return untried_.empty() && !is_crowded_; }

 private:
  using Decisions = std::vector<bool>;

  struct Sighting {
    Ref object;
    int call = 0;  // The first in which it was seen.
    Location location;
  };

  // One call in progress.
  struct Walk {
    Decisions plan;
    Decisions taken;
    std::set<const Variant*> deciders;
    std::uint64_t context = 0;                          // Stands for `deciders`.
    std::vector<std::pair<Position*, Variant*>> trail;  // What it recorded since its last decision.
    Stack stack;
    bool is_astray = false;  // A decision differs from the real outcome.
    bool is_absurd = false;  // It was a built-in's own, such as an iterator's, so no real call may take this path.
  };

  bool decide(bool actual) override;
  bool outlasts_call(PyObject* object) override;
  void note_effect(PyObject* target) override;
  void note_rigid_call() override;
  void note_nodes(std::size_t count) override;
  void note_writes(const replay::Fragment& fragment);

  void start_again();
  void walk(Decisions plan);
  void advance_to_end();
  bool replay(Position& position);
  bool record(Position& position);
  Variant* keep(Position& position, std::unique_ptr<Region> region, std::size_t first_decision);
  void plan_alternatives(const Variant& variant, bool is_new);
  void plan_turns(std::size_t count, std::deque<Decisions>& plans);
  DeadEnd dead_end_at(const Interruption& interruption);
  void end_path(Position& position, DeadEnd end);

  PyObject* function_;
  PyObject* make_arguments_;
  PyObject* see_result_;
  Cache cache_;
  Position* entry_ = nullptr;
  Walk* walk_ = nullptr;

  std::unordered_map<const Variant*, Decisions> decisions_;
  std::unordered_map<std::uint64_t, Variant*> by_fingerprint_;
  std::map<const Position*, std::vector<DeadEnd>> dead_ends_;
  std::deque<Decisions> untried_;       // Each leads to a side that no region has yet.
  std::deque<Decisions> combinations_;  // Each leads to a known side by a new way.
  std::set<std::pair<const Variant*, std::uint64_t>> planned_;

  std::unordered_map<PyObject*, Sighting> holders_;
  std::unordered_map<PyObject*, Sighting> targets_;
  std::unordered_map<PyObject*, Ref> own_targets_;
  std::optional<Location> side_effect_;
  std::optional<Location> rigid_call_;
  std::vector<Location> node_lines_;  // Of the region that is being recorded.
  std::vector<std::pair<Shape, Location>> writes_;
  int calls_ = 0;
  int decisions_in_region_ = 0;
  std::int64_t work_ = 0;
  bool is_at_entry_ = false;
  bool is_crowded_ = false;
  bool learnt_ = false;
};

}  // namespace rp::capture
