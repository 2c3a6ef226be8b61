// Ties the tensors, NumPy values and changing numbers of a region to the engine's recording.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "bridge/port.h"
#include "capture/numpy/shadows.h"
#include "capture/numpy/warnings.h"
#include "capture/record/ledger.h"
#include "capture/record/script_writer.h"
#include "replay/recording.h"

namespace rp::capture {

class TensorTrack final : private bridge::ScalarSource {
 public:
  TensorTrack(Ledger& ledger, Region& region)
      : ledger_(ledger), region_(region), script_(ledger, region), site_(ledger.site()) {}

  // Starts the engine's recording, unless this is a dry run. Whatever takes an operand does so itself.
  void begin();
  // Makes a tensor an input of the schedule, if it came from outside.
  void use(PyObject* tensor);
  // The tensor for a Tensor, an ndarray, or a NumPy scalar or Python number that changes. What came from outside
  // becomes an input or a run-time scalar. Undefined if there can be none.
  Tensor shadow_of(PyObject* object);
  // The Tensor that an operation is given for one of those others, or null. An operator gets its very shadow.
  Ref operand_for(PyObject* object, bool for_operator);
  // The object that the program is to see for a tensor that was computed here, as `numpy::to_object` makes it.
  Ref give(Tensor tensor, Form form, PyObject* viewed = nullptr);

  // True for a Tensor, array or number that only the schedule can give again.
  bool is_output(PyObject* object);
  // The array that such a one is a view of, or null.
  PyObject* base_of(PyObject* object);
  // The register in which a replay will leave it.
  Register output(PyObject* object, Register base);

  // Calls an Operation. `changing` lists each occurrence of a changing atom in the arguments; those that the engine
  // does not take as run-time scalars get pinned.
  Ref call(PyObject* operation, std::span<PyObject* const> arguments, PyObject* keywords,
           std::span<PyObject* const> changing);

  // True if the prelude, which runs before the schedule, would see the present values of this tensor or array.
  bool is_settled(PyObject* tensor);
  // Interrupts unless it is.
  void require_settled(PyObject* tensor);

  // In an export, the truth of a value that was computed inside a transform, which no region can end in.
  std::optional<bool> steered_truth(PyObject* object);

  // Guards, once, whether `np.errstate` lets the engine compute for NumPy.
  bool is_table_on();
  // The same for `scipy.special.errstate` and that module's functions.
  bool is_special_table_on();

  numpy::Heard heard;
  FloatFlags repeatable_flags(replay::NodeRange nodes) const {
    return recording_ ? recording_->repeatable_flags(nodes) : 0;
  }

  // Notes a view that the prelude selects with bounds that change.
  void add_slice(PyObject* view);
  // Says that the recording depends on the lengths of a tensor or an array. Whatever looks at them must call this.
  void fix_lengths(PyObject* object);
  // The same, where no recording could do without them: a length that varies would end the region there.
  void note_cut(PyObject* object);
  // For a value that a transform takes or gives as it is. That needs its lengths only if the transform does.
  void pass_lengths(PyObject* object);
  // Notes lengths that a call has given its result, and may have taken from no operand.
  void note_own_extents(std::span<const std::int64_t> extents);
  // An array from outside with an axis of this extent, and that axis. Null if the schedule reads none.
  std::pair<PyObject*, int> input_with_extent(std::int64_t extent) const;
  // True if it is worth recording what is done to this array in a way that suits any length.
  bool varies(PyObject* object);
  // The same for a size that the present call is given, and for one that it finds in the data.
  bool size_varies(std::int64_t size);
  bool count_varies(std::int64_t count);
  // False where the recording is for the present lengths only, whatever has been seen.
  bool may_stretch() const {
    return !ledger_.is_dry_run && (ledger_.steering() == nullptr || ledger_.lengths().are_declared()) &&
           !script_.is_on() && (!ledger_.in_transform || stretches_transforms());
  }
  bool stretches_transforms() const {
    const Lengths& lengths = ledger_.lengths();
    return ledger_.in_transform && (!ledger_.in_loop || lengths.are_declared()) && !region_.follows &&
           lengths.vary_between_calls;
  }
  // True while the region's tensor operations are written down as a script, which has no place for NumPy's.
  bool writes_script() const { return script_.is_on(); }
  bool has_numpy_transform = false;

  bool has_input(PyObject* array) const { return shadowed_.contains(array) && !slices_.contains(array); }
  std::size_t node_count() const { return recording_ ? recording_->node_count() : 0; }
  // Notes a call that made `nodes` over arrays of up to `elements`.
  void count_cost(std::size_t nodes, std::int64_t elements, bool is_light = false);
  Work work() const { return work_; }
  // Estimated nanoseconds that a replay loses on the calls, if all are light.
  std::int64_t light_loss() const;
  // Estimated nanoseconds that the operations take one by one, and as a schedule.
  std::int64_t eager_cost() const { return eager_cost_; }
  std::int64_t replay_cost() const;
  bool has_tensor_operation = false;  // One that the program itself calls on a Tensor.

  // Lets the scalars that a transform follows keep their shadows past the region, and settles the parts of arrays.
  void attach_shadows();
  // Compiles. Returns why it cannot, or nothing.
  Refusal finish();
  void abandon() { recording_.reset(); }
  // Hands the arrays that were made here over to NumPy.
  void close() {
    abandon();
    private_shadows_.end();
  }

 private:
  // An input, a view of one, or a scalar that was computed here.
  struct Shadowed {
    Ref object;
    Tensor tensor;
    PyObject* input = nullptr;
  };

  std::optional<Tensor> stand_in(PyObject* number) override;
  Tensor find_shadow(PyObject* object);
  Tensor run_time_scalar(PyObject* number, Register where);
  Tensor add_input(PyObject* object, const Known& known);
  void add_watch();
  bool expect_stretching(bool is_seen_to_vary);
  std::uint64_t next_occurrence() { return mix(ledger_.site(), ++occurrences_[ledger_.site()]); }

  numpy::PrivateShadows private_shadows_;
  Ledger& ledger_;
  Region& region_;
  ScriptWriter script_;
  const std::uint64_t site_;  // At which the region starts.
  std::uint64_t shapes_ = 0;  // A hash of those that its operations have taken and given.
  std::unique_ptr<replay::Recording> recording_;
  std::unordered_set<Register> inputs_;
  std::unordered_map<Register, Tensor> scalars_;
  std::unordered_map<PyObject*, Shadowed> shadowed_;
  std::unordered_set<PyObject*> slices_;
  std::unordered_map<PyObject*, bool> sighted_;                   // Whether each array from outside varies.
  std::unordered_map<std::uint64_t, std::uint64_t> occurrences_;  // By site.
  std::vector<numpy::Port> input_ports_;
  std::vector<numpy::Port> output_ports_;
  std::deque<PyObject*> unclaimed_;  // They are mostly claimed in order.
  std::optional<bool> is_table_on_;
  std::optional<bool> is_special_table_on_;
  std::int64_t eager_cost_ = 0;
  std::int64_t light_saving_ = 0;
  Work work_ = Work::None;
};

}  // namespace rp::capture
