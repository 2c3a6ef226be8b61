// A flow compiled to run on raw addresses, in a workspace that the caller owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "flow/lowering.h"
#include "graph/flow.h"

namespace rp::flow {

struct Backward;

// Any number of threads may run it at once, each in its own workspace.
class CompiledFlow {
 public:
  struct Options {
    // If false, a run under a `SingleThreaded` allocates nothing and takes no lock, and the flow may have no Log. A
    // host is then only asked for the time, and without one a Poll never fails.
    bool has_host = false;
    std::vector<Overlap> overlaps;  // No other array of the entry may share memory with one that is written.
    // The arrays of the entry that a gradient follows. A run with any needs a host that keeps its records, and
    // compiling may throw Undifferentiable.
    std::vector<ArrayId> tracked;
    bool shares_loops = true;  // Between threads, if it has a host and tracks nothing.
  };

  CompiledFlow(Flow flow, const Options& options);
  CompiledFlow(const CompiledFlow&) = delete;
  CompiledFlow& operator=(const CompiledFlow&) = delete;
  ~CompiledFlow();

  const Flow& flow() const { return flow_; }
  const Control& control() const { return control_; }
  const FrameLayout& layout() const { return layout_; }
  const Sources& sources() const { return sources_; }
  const std::vector<Slot>& slots() const { return slots_; }
  const std::shared_ptr<const Backward>& backward() const { return backward_; }  // Null if nothing is tracked.
  bool is_native() const { return is_native_; }
  // True if a run may write to this array of the entry.
  bool writes(ArrayId array) const { return sources_.written.contains(sources_.defined_by[number_of(array)]); }

  // A workspace is aligned to 64 bytes, and may hold anything at first.
  std::int64_t workspace_bytes() const { return code_.workspace_bytes(); }

  // Each variable of the entry is set before each run. An array has the layout of its variable, and needs a `shape`
  // only if that varies.
  void set(std::byte* workspace, ScalarId scalar, const Bits& value) const;
  void set(std::byte* workspace, ArrayId array, std::byte* first, const Shape& shape = {}) const;

  // Gives the block at which the run ended.
  BlockId run(std::byte* workspace, Host* host = nullptr) const;

  // The variables of that block's Exit. Results are in the workspace, unless a host lent their memory.
  Bits value(std::byte* workspace, ScalarId scalar) const;
  ArrayCell place(std::byte* workspace, ArrayId array) const;
  Shape shape(std::byte* workspace, ArrayId array) const;

  // For a host.
  std::byte* frame(std::byte* workspace) const { return code_.frame(workspace); }
  std::byte* workspace(std::byte* frame) const { return code_.workspace(frame); }
  FrameHeader& header(std::byte* workspace) const { return *reinterpret_cast<FrameHeader*>(frame(workspace)); }
  SlotState& state(std::byte* workspace, std::size_t slot) const {
    return *reinterpret_cast<SlotState*>(frame(workspace) + layout_.slot(slot));
  }

 private:
  const Flow flow_;
  const Control control_;
  const Sources sources_;
  const FrameLayout layout_;
  const bool is_native_;
  std::list<SharedLoop> shared_loops_;
  std::vector<Slot> slots_;
  Code code_;
  std::shared_ptr<const Backward> backward_;
};

}  // namespace rp::flow
