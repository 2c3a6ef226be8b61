// A stretch of a call that was recorded once and can be replayed as one transaction.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bridge/readings.h"
#include "capture/frames/frame.h"
#include "capture/reason.h"
#include "capture/region/action.h"
#include "capture/region/direct.h"
#include "capture/region/script.h"
#include "core/float_state.h"
#include "core/small_array.h"
#include "replay/recording.h"

namespace rp::capture::numpy {
class Watch;
}

namespace rp::capture {

// Where an action of the prelude came from, to learn from its failure and to explain it.
struct Origin {
  std::uint64_t site = 0;
  Location location;
  Ref subject;        // The name or key under which the guarded value was read.
  bool pins = false;  // It holds fixed what the instruction could not take as a run-time value.
  bool in_transform = false;
};

// Why a region did not apply.
struct Miss {
  std::size_t progress = 0;  // The action that failed; past the prelude, the schedule refused.
  Refusal refusal;
};

// What a region's recording did with the lengths of its arrays. Its graph has the same nodes at other lengths, but for
// those of the rigid ones.
struct LengthUses {
  std::vector<Register> rigid_inputs;
  std::vector<graph::BufferId> rigid_buffers;
  std::vector<Register> slices;       // The views that were selected with bounds that change.
  std::vector<std::uint64_t> scopes;  // The sites of the transforms that it holds whole, with their backward passes.
  std::vector<std::int64_t> own_extents;  // Those that calls gave their results, and took from no operand.
  std::vector<std::pair<Register, std::int64_t>> of_slots;  // The lengths of the arrays that it takes from its entry.
  bool has_arrays = false;                                  // NumPy's.
  bool cuts_new_length = false;       // If a length that was new to it varied, it would have to end where it used that.
  bool stretches_transforms = false;  // Those that it holds whole are to serve other lengths too.
  bool stretches = false;             // It expects lengths to vary.
  bool pins_varying = false;          // Yet it needs one of those itself.
  bool holds_count = false;           // It applies only while the data gives some array its recorded length.
};

struct Region {
  enum class Exit : std::uint8_t { Return, Raise, Continue };

  std::vector<Ref> constants;
  std::vector<Register> operands;
  std::int32_t register_count = 0;  // The first hold the slots at its entry.
  std::int32_t depth = 0;           // The deepest Python call in it.

  std::vector<Action> prelude;  // Reads, guards and scalar work. It changes nothing.
  std::vector<Origin> origins;

  std::shared_ptr<const replay::Replay> replay;  // Null if it touches no tensor.
  std::unique_ptr<ScriptRunner> script;          // If the lengths of its tensors vary.
  mutable std::optional<Miss> late_miss;         // Set if the last run of that failed at an action of the prelude.
  // In a closed loop, or if it stretches, the same for the linker. If there is no replay, the region can run only as
  // part of a flow.
  std::unique_ptr<replay::Fragment> fragment;
  std::vector<Register> inputs;  // Whatever `numpy::to_tensor` takes.
  std::vector<Register> scalars;
  std::vector<Register> outputs;
  std::vector<Form> output_forms;
  std::vector<Register> output_bases;  // For an array that is a view: an input or an earlier output. Otherwise null.
  std::unique_ptr<numpy::DirectReplay> direct;  // The same replay, if it needs no tensors.
  LengthUses lengths;
  bool follows = false;                        // It starts under a transform of NumPy code, and applies only there.
  std::uint64_t readings = 0;                  // The `bridge::pending_readings` that its operands were checked against.
  FloatMode float_mode = FloatState().mode();  // Its constants were computed in it.
  std::shared_ptr<numpy::Watch> watch;         // Null if it has no NumPy call that could warn.

  std::vector<Action> epilogue;  // Rebuilds the objects that were made here, then repeats the effects.

  Exit exit = Exit::Return;
  std::vector<Register> state;  // The result, the exception, or every slot.
  Frames frames;                // Where it continues.
  std::optional<Interruption> interruption;
  Location start;
  Location end;
  std::size_t effect_count = 0;  // They end the epilogue.
  bool writes_arrays = false;    // From outside.
  // Other threads may run during its schedule, since none of its effects rests on what it read before.
  bool shares_gil = false;
  bool in_loop = false;  // It lies inside a closed loop, or is to be exported, and so has a fragment.

  std::int64_t plain_cost = 0;                 // Estimated nanoseconds that CPython would take.
  std::int64_t overhead = 0;                   // Those that a replay takes outside its schedule.
  std::int64_t loss = 0;                       // Those that a replay takes in all, less CPython's.
  std::vector<std::uint64_t> followed_writes;  // The sites of the writes for which it may need a flow.

  // The actions of the prelude that run before any script.
  std::size_t early_count() const { return prelude.size() - (script ? script->late_count() : 0); }
  // False only if it cannot apply. That is much quicker to find than by running it.
  bool suits_lengths(std::span<PyObject* const> entry) const;
  bool needs_flow() const { return fragment && !replay; }
  bool suits_transforms() const {
    return follows == numpy::is_following() &&
           (bridge::pending_readings <= bridge::out_of_a_regions_reach || readings == bridge::pending_readings);
  }
  bool suits_thread(FloatMode present = FloatState().mode()) const {
    return suits_transforms() && float_mode == present && (depth <= 1 || depth < recursion_remaining());
  }

  // Fills `result`, or `slots` if it continues. Returns false, having changed nothing, if it does not apply, or if its
  // watch raises an alarm.
  bool run(std::span<PyObject* const> entry, Ref& result, std::vector<Value>& slots) const;

  // Runs only the guards, on a state that `run` refused.
  Miss diagnose(std::span<PyObject* const> entry) const;
};

// The registers of one run of a region. Those of the entry are borrowed.
class RegisterFile {
 public:
  RegisterFile(const Region& region, std::span<PyObject* const> entry)
      : region_(region), values_(region.register_count), entry_size_(entry.size()) {
    std::fill(std::copy(entry.begin(), entry.end(), values_.begin()), values_.end(), nullptr);
    registers = {values_.data(), region.constants.data(), region.operands.data(), &displaced_};
  }
  RegisterFile(const RegisterFile&) = delete;
  RegisterFile& operator=(const RegisterFile&) = delete;
  ~RegisterFile() {
    for (PyObject* value : std::span(values_).subspan(entry_size_)) Py_XDECREF(value);
  }

  // Runs the early actions of the prelude, and returns how many succeeded.
  std::size_t check_guards() const;

  Registers registers{};

 protected:
  const Region& region_;
  SmallArray<PyObject*, 32> values_;

 private:
  std::size_t entry_size_;
  std::vector<Ref> displaced_;
};

}  // namespace rp::capture
