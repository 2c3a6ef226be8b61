// Serves a run that is to be differentiated, and puts it on the tape as one node.
#pragma once

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "autograd/tape.h"
#include "flow/flow_tape.h"
#include "flow/tensor_host.h"

namespace rp::flow {

// How one run is to keep its records.
struct TapingTerms {
  autograd::TapeLevel* level = nullptr;  // It tracks some of the entry, or is null.
  void (*pause)() = nullptr;             // As for `FlowReplay::compile`.
  std::int64_t budget = 0;
  std::shared_ptr<TapeAccount> account;
  // If there is one, the records are dropped once they outweigh it.
  std::shared_ptr<const EntryCheckpoint> checkpoint;
};

// Arrays of the entry that have one storage share an adjoint. Any others that are active must not overlap one that is
// written.
class TapingHost final : public TensorHost {
 public:
  TapingHost(const CompiledFlow& compiled, std::byte* workspace, std::span<const FlowValue> entry, FlowOutcome& outcome,
             const TapingTerms& terms);

  // Unless the time is unlimited, the size of the records may end the run sooner or later.
  void run(std::chrono::microseconds time, FlagStop* stop);
  // After `run`.
  void put_on_tape();

 private:
  // The part of a storage that the entry uses.
  struct Part {
    Tensor tensor;
    FlowTape::Spot first;
    bool is_output;
  };

  bool has_time() noexcept override;
  void lend(std::size_t slot, std::int64_t count) override;
  void extend_tape(std::int64_t bytes) override;

  bool is_active(std::size_t slot) const;
  void mirror_entry();
  void mirror_results();
  void add_output(const Tensor& tensor, FlowTape::Spot first);
  std::int64_t recorded_bytes() const;
  void end_stretch();
  void drop_records_for_checkpoint();
  Tensors save_kept_arrays();

  const Backward& backward_;
  const TapingTerms& terms_;
  std::shared_ptr<FlowTape> tape_;
  std::vector<Part> parts_;
  Tensors outputs_;
  std::byte* stretch_start_ = nullptr;
  std::int64_t chunk_bytes_ = 0;  // Of the last one.
  // Of records.
  std::int64_t least_bytes_ = 0;
  std::int64_t most_bytes_ = std::numeric_limits<std::int64_t>::max();
};

}  // namespace rp::flow
