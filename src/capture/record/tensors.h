// Ties the tensors and changing numbers of a region to the engine's recording.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "bridge/port.h"
#include "capture/record/ledger.h"
#include "schedule/recording.h"

namespace rp::capture {

class TensorTrack final : private bridge::ScalarSource {
 public:
  TensorTrack(Ledger& ledger, Region& region) : ledger_(ledger), region_(region) {}

  // Makes a tensor an input of the schedule, if it came from outside.
  void use(PyObject* tensor);
  // The register in which a replay will leave a tensor that was computed here.
  Register output(PyObject* tensor);

  // Calls an Operation. `changing` lists each occurrence of a changing atom in the arguments; those that the engine
  // does not take as run-time scalars get pinned.
  Ref call(PyObject* operation, std::span<PyObject* const> arguments, PyObject* keywords,
           std::vector<PyObject*> changing);

  // True if the prelude, which runs before the schedule, would see this tensor's present values.
  bool is_settled(PyObject* tensor);
  // Interrupts unless it is.
  void require_settled(PyObject* tensor);

  std::size_t node_count() const { return recording_ ? recording_->node_count() : 0; }
  // Estimated nanoseconds that the operations take one by one, and as a schedule.
  std::int64_t eager_cost() const { return eager_cost_; }
  std::int64_t replay_cost() const { return eager_cost_ / 4; }

  // Compiles. Returns why it cannot, or nothing.
  std::string finish();
  void abandon() { recording_.reset(); }

 private:
  std::optional<Tensor> stand_in(PyObject* number) override;
  schedule::Recording& recording();

  Ledger& ledger_;
  Region& region_;
  std::unique_ptr<schedule::Recording> recording_;
  std::unordered_set<Register> inputs_;
  std::unordered_map<Register, Tensor> scalars_;
  std::vector<PyObject*> unclaimed_;
  std::int64_t eager_cost_ = 0;
};

}  // namespace rp::capture
