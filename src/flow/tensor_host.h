// Serves one run of a flow with tensors, and turns what the run leaves into tensors.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/small_array.h"
#include "flow/compiled_flow.h"
#include "flow/flow_replay.h"
#include "schedule/lock_release.h"

namespace rp::flow {

class TensorHost : public Host {
 public:
  // Sets the entry.
  TensorHost(const CompiledFlow& compiled, std::byte* workspace, std::span<const FlowValue> entry,
             FlowOutcome& outcome);

  void run(std::chrono::microseconds time, FlagStop* stop);

 protected:
  bool has_time() noexcept override { return is_before_deadline({}); }
  // Once the run has proved long, it also gives up the caller's lock.
  bool is_before_deadline(std::chrono::microseconds grace) noexcept;
  void lend(std::size_t slot, std::int64_t count) override;
  void log(const Log& log) override;
  void take_words() override;

  // Holds back so many more bytes until the run ends, for its caller to take the results with.
  void keep_room(std::size_t bytes);

  // True if the outcome views the present memory of a result's slot.
  bool is_handed_out(std::size_t slot) const { return owners_[slot].is_handed_out; }
  // All of that memory, or the array of the entry.
  const Tensor& owner(std::size_t slot) const { return owners_[slot].tensor; }

  const CompiledFlow& compiled_;
  std::byte* const workspace_;

 private:
  struct Owner {
    Tensor tensor;
    std::byte* start = nullptr;  // Where the run had it.
    bool is_handed_out = false;
  };

  void run_short();
  void add_row(const Log& log);
  Tensor allocate(std::size_t slot, std::int64_t count) const;
  FlowValue value_of(Variable variable);
  Tensor tensor_of(ArrayId array);

  FlowOutcome& outcome_;
  std::chrono::steady_clock::time_point start_;
  std::chrono::steady_clock::time_point deadline_;
  std::optional<schedule::Away> away_;
  std::size_t needed_bytes_ = 0;
  std::size_t room_bytes_ = 32'768;                          // So little is taken to be there.
  std::unique_ptr<std::byte[]> room_;                        // It is never touched, so it takes only addresses.
  SmallArray<Owner, 32> owners_;                             // By slot.
  std::unordered_multimap<const std::byte*, Tensor> views_;  // By their first elements.
};

// The stride of an axis with one element never matters.
bool has_layout(const Tensor& x, const Shape& shape, const Strides& strides);

}  // namespace rp::flow
