// Records one region, from the state in which it finds the interpreter to the state in which it is finished.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/record/closing.h"
#include "capture/record/drafts.h"
#include "capture/record/places.h"
#include "capture/record/tensors.h"

namespace rp::capture {

// While one lives, no code of the user's runs outside the interpreter: the cycle collector is off, and whatever came
// from outside is kept alive. Only signal handlers and other threads may intrude, where it calls Python code.
class RegionRecorder final : public StackRecorder {
  const CollectorPause pause_;
  std::unique_ptr<Region> region_;

 public:
  RegionRecorder(const Frames& frames, std::vector<Value>& slots, Profile& profile);
  RegionRecorder(const RegionRecorder&) = delete;
  RegionRecorder& operator=(const RegionRecorder&) = delete;
  ~RegionRecorder();

  static constexpr std::size_t max_size = 50'000;  // In nodes, guards or effects.

  static bool is_active();

  // While one lives, this thread may interpret a call that intrudes on its recording, which is then given up.
  class Aside {
   public:
    Aside();
    Aside(const Aside&) = delete;
    Aside& operator=(const Aside&) = delete;
    ~Aside();

   private:
    RegionRecorder* const outer_;
    std::optional<replay::Recording::Pause> pause_;
  };

  Ledger ledger;
  Places places;
  TensorTrack tensors;
  Drafts drafts{ledger, places};
  bool in_loop;  // It started inside a closed loop, and is still in one.
  // How things stood when a Function was called in such a loop and outside any scope, until that call ends.
  struct FunctionStart {
    graph::BufferId first_buffer = 0;
    std::size_t effect_count = 0;
    bool is_differentiable = true;
  };
  std::optional<FunctionStart> function_start;
  std::optional<Location> widening;  // The first operation that made float64 of float32.

  void count_instruction(const Frame& frame);
  bool will_be_dropped() const { return spoiled_ || profile_.keeps_no_region(); }
  bool leaves_jitted_calls() const;
  Bulk bulk() const;
  std::int64_t plain_cost() const;                 // Estimated nanoseconds that CPython would have taken so far.
  bool is_full() const { return exceeds(1); }      // It should end where a loop closes.
  bool is_overfull() const { return exceeds(2); }  // It should end at once.

  PyObject* observe(Value& value) override { return ledger.observe(value); }
  PyObject* field(PyObject* object, std::ptrdiff_t offset) override { return places.field(object, offset); }
  PyObject* handled_outside() override { return places.handled_outside(); }
  bool is_from_outside(PyObject* object) override { return ledger.find(object) != nullptr; }
  void adopt(Generator& generator) override { places.adopt(generator); }
  void watch(PyObject* generator) override;
  void unwatch(PyObject* generator) override;
  void spoil(Refusal why) override { spoiled_ = std::move(why); }

  // Notes a scope made by the current instruction. If one outlives the region, all such instructions run for real.
  void note_scope();

  // The current instruction writes a value that a transform follows into an array from outside.
  void note_followed_write() { region_->followed_writes.push_back(ledger.site()); }

  void note_dropped(PyObject* object);
  bool has_abandoned_generator() const;

  struct Outcome {
    std::unique_ptr<Region> region;
    Refusal refusal;
    bool learnt = false;  // The next recording from here may well differ.
  };
  // `state` is every slot, or just the result or exception. It is left free of stand-ins.
  Outcome finish(Region::Exit exit, std::span<Value> state, std::optional<Interruption> interruption);

 private:
  Outcome make_region(Region::Exit exit, std::span<Value> state, std::optional<Interruption> interruption);
  bool exceeds(std::size_t multiple) const;
  bool keep_scopes_outside();
  void note_changing_locals(std::span<const Value> slots);
  void estimate_loss();

  const Frames& frames_;
  Profile& profile_;
  const bool started_in_loop_;
  std::uint64_t last_scope_order_;
  std::vector<Ref> watched_;
  std::vector<std::uint64_t> scope_sites_;
  std::vector<std::uint64_t> function_sites_;  // The scopes of Functions' forward rules, which are not among those.
  // Nor are checkpoints, which matter only while they are open. By site, the last level that it opened.
  std::unordered_map<std::uint64_t, std::uint64_t> checkpoint_orders_;
  std::optional<Refusal> spoiled_;
  std::size_t instructions_ = 0;
  std::int64_t visible_instructions_ = 0;
  std::int64_t followed_instructions_ = 0;  // Those that only the interpreter could run in the place of a replay.
  bool dropped_generator_ = false;
};

inline RegionRecorder* recorder_of(const Stack& stack) { return static_cast<RegionRecorder*>(stack.recorder); }

}  // namespace rp::capture
