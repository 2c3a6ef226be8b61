// A checked program, compiled for this CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "core/workspace.h"
#include "program/compiled_case.h"
#include "program/source.h"

namespace rp::program {

class Executable {
 public:
  // Throws ValueError, with a clause about the program, unless it is sound.
  explicit Executable(Source source);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const Source source;

  // Reserves it, and touches every page so that no call has to wait for one.
  std::byte* prepare(Workspace& workspace) const;
  std::vector<Shape> greatest_shapes() const;  // Those of the outputs' ports.
  // Returns null, or else why it failed. A loop asks the host now and then whether it may go on.
  const char* run(std::byte* workspace, const Call& call, flow::Host* host = nullptr) const noexcept;

  // Gives the leaves of the result, and writes to the inputs that the function does. During a long loop it calls
  // `pause`, which may throw to end the call.
  Tensors call(const Tensors& inputs, const std::function<void()>& pause = {}) const;
  Tree result_from(const Tensors& leaves) const;

 private:
  const CompiledCase* case_for(std::span<const std::int64_t> lengths) const;  // Null if there is none.
  const char* run_in_pieces(std::byte* workspace, const Call& call, flow::Host* host) const;
  std::vector<std::int64_t> lengths_of(const Tensors& inputs) const;

  std::deque<CompiledCase> cases_;
  // In the workspace, after what the cases use: the addresses of a piece's inputs and outputs, each output as the
  // pieces build it, and the kernels' scratch.
  std::int64_t addresses_offset_ = 0;
  std::vector<std::int64_t> joined_offsets_;
  std::int64_t scratch_offset_ = 0;
  Tree result_;  // Each leaf holds its output's position.
  mutable SpareWorkspaces spares_;
};

}  // namespace rp::program
