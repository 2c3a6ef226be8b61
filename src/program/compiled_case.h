// One case of a checked program, compiled for this CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "flow/compiled_flow.h"
#include "program/source.h"

namespace rp::program {

// The memory of one call, whose counts fit the program.
struct Call {
  std::span<const std::int64_t> lengths;
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::span<Shape> shapes;  // By output. Each has its port's rank, and is given the extents of the call.
};

class CompiledCase {
 public:
  // Both must outlive it.
  CompiledCase(const Source& source, const Case& recording);

  std::int64_t workspace_bytes() const { return workspace_bytes_; }
  // Returns null, or else why it failed.
  const char* run(std::byte* workspace, const Call& call, flow::Host* host) const noexcept;

 private:
  // Where a run finds an array of the entry.
  struct Entry {
    flow::ArrayId array;
    std::int64_t first;  // Bytes from the start of its memory to its first element.
    // One that the flow writes to or gives back is first copied to here in the workspace.
    std::int64_t copy_offset = -1;
  };

  void enter(std::byte* workspace, const Call& call) const;
  const char* leave(std::byte* workspace, const Call& call, std::span<const flow::Variable> results) const;

  const Source& source_;
  const Case& case_;
  flow::CompiledFlow compiled_;
  std::vector<Entry> entries_;
  std::vector<const char*> failures_;  // By block.
  std::int64_t workspace_bytes_ = 0;
};

// The arrays of a flow's entry that it may write to.
std::vector<flow::ArrayId> written_arrays(const flow::Flow& flow);

std::int64_t in_whole_lines(std::int64_t bytes);
void move_bytes(void* target, const void* origin, std::int64_t count);

}  // namespace rp::program
