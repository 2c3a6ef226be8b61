#include "schedule/flow/flow_replay.h"

#include <atomic>
#include <utility>

#include "cpu/workspace.h"
#include "ops/saved.h"
#include "schedule/flow/tensor_host.h"
#include "schedule/replay_guards.h"

namespace rp::schedule {
namespace {

using flow::ArrayId;
using flow::CompiledFlow;

// The bytes that an array reaches.
struct Reach {
  std::intptr_t low = 0;
  std::intptr_t high = 0;

  bool meets(const Reach& other) const { return low < other.high && other.low < high; }
};

Reach reach_of(const Tensor& x) {
  const ops::Span span = ops::span_of(ops::layout_of(x));
  if (span.low == span.high) return {};
  const auto start = reinterpret_cast<std::intptr_t>(ops::memory_of(x).data);
  return {start + span.low * item_size(x.dtype()), start + span.high * item_size(x.dtype())};
}

// The arrays among the values of an entry, which are the flow's first sources.
class EntryArrays : public SmallArray<const Tensor*, 16> {
 public:
  explicit EntryArrays(std::span<const FlowValue> entry)
      : SmallArray(static_cast<std::size_t>(std::ranges::count(entry, 1, &FlowValue::index))) {
    for (std::size_t next = 0; const FlowValue& value : entry) {
      if (const auto* x = std::get_if<Tensor>(&value)) (*this)[next++] = x;
    }
  }
};

CompiledFlow::Options options_for(const flow::Flow& flow, const EntryArrays& arrays) {
  CompiledFlow::Options options{.has_host = true};
  std::vector<ArrayId> ids;
  for (const flow::Variable variable : flow.entry) {
    if (const auto* id = std::get_if<ArrayId>(&variable)) ids.push_back(*id);
  }
  for (std::size_t a = 0; a < ids.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      if (reach_of(*arrays[a]).meets(reach_of(*arrays[b]))) options.overlaps.emplace_back(ids[a], ids[b]);
    }
  }
  return options;
}

// Keeps the workspace of a finished run for the next. It takes no lock, so a `fork` cannot leave it stuck.
class SpareWorkspace {
 public:
  SpareWorkspace() = default;
  SpareWorkspace(const SpareWorkspace&) = delete;
  SpareWorkspace& operator=(const SpareWorkspace&) = delete;
  ~SpareWorkspace() { delete spare_.load(); }

  std::unique_ptr<cpu::Workspace> take() {
    std::unique_ptr<cpu::Workspace> workspace(spare_.exchange(nullptr));
    return workspace != nullptr ? std::move(workspace) : std::make_unique<cpu::Workspace>();
  }
  void keep(std::unique_ptr<cpu::Workspace> workspace) { delete spare_.exchange(workspace.release()); }

 private:
  std::atomic<cpu::Workspace*> spare_{nullptr};
};

class CompiledReplay final : public FlowReplay {
 public:
  CompiledReplay(flow::Flow flow, const CompiledFlow::Options& options, const EntryArrays& arrays)
      : compiled_(std::move(flow), options), mode_(ops::this_thread.mode) {
    for (const Tensor* x : arrays) writable_.push_back(x->writable());
  }

  bool run(std::span<const FlowValue> entry, std::chrono::microseconds time, FlowOutcome& outcome) const override {
    const EntryArrays arrays(entry);
    if (ops::this_thread.mode != mode_ || !accepts(entry, arrays)) return false;
    for (std::size_t source = 0; source < arrays.size(); ++source) {
      if (!compiled_.sources().written.contains(source) || !writable_[source]) continue;
      ops::Saved::before_change(*arrays[source]);
      ops::memory_of(*arrays[source]).written = true;
    }
    std::unique_ptr<cpu::Workspace> workspace = spare_.take();
    flow::TensorHost(compiled_, workspace->reserve(compiled_.workspace_bytes()), entry, outcome).run(time);
    spare_.keep(std::move(workspace));
    return true;
  }

  bool is_native() const override { return compiled_.is_native(); }

 private:
  bool accepts(std::span<const FlowValue> entry, const EntryArrays& arrays) const {
    const flow::Sources& sources = compiled_.sources();
    if (!std::ranges::equal(entry, compiled_.flow().entry, {}, &FlowValue::index, &flow::Variable::index)) return false;
    for (std::size_t a = 0; a < arrays.size(); ++a) {
      const Tensor& x = *arrays[a];
      const flow::Array& array = compiled_.flow()[sources.all[a].array];
      if (x.dtype() != array.dtype || x.writable() != writable_[a]) return false;
      if (!flow::has_layout(x, array.shape, array.strides) || tracking_of(x) != Tracking::None) return false;
      if (!sources.written.contains(a)) continue;
      const Reach reach = reach_of(x);
      for (std::size_t b = 0; b < arrays.size(); ++b) {
        if (sources.groups[a] != sources.groups[b] && reach.meets(reach_of(*arrays[b]))) return false;
      }
    }
    return true;
  }

  const CompiledFlow compiled_;
  const std::uint64_t mode_;
  std::vector<bool> writable_;  // By array of the entry.
  mutable SpareWorkspace spare_;
};

}  // namespace

FlowReplay::Result FlowReplay::compile(flow::Flow flow, std::span<const FlowValue> entry) {
  const EntryArrays arrays(entry);
  for (const Tensor* x : arrays) {
    if (tracking_of(*x) != Tracking::None) return {nullptr, "a gradient follows one of its arrays"};
  }
  const CompiledFlow::Options options = options_for(flow, arrays);
  return {std::make_unique<CompiledReplay>(std::move(flow), options, arrays)};
}

}  // namespace rp::schedule
