// Runs a graph's nodes in order.
#include "schedule/schedule.h"

#include <algorithm>
#include <cstring>

#include "reprise/error.h"

namespace rp::schedule {

struct Schedule::Plan {
  graph::Graph graph;
};

Schedule::Schedule(graph::Graph graph) : plan_(new Plan{std::move(graph)}) {}
Schedule::Schedule(Schedule&&) noexcept = default;
Schedule& Schedule::operator=(Schedule&&) noexcept = default;
Schedule::~Schedule() = default;

bool Schedule::run(std::span<std::byte* const> memory) const {
  const graph::Graph& graph = plan_->graph;
  std::vector<std::vector<std::byte>> owned(graph.buffers.size());
  std::vector<std::byte*> addresses;
  for (auto given = memory.begin(); const graph::Buffer& buffer : graph.buffers) {
    std::vector<std::byte>& bytes = owned[addresses.size()] = buffer.bytes;
    if (buffer.role == graph::Role::Temporary) bytes.resize(buffer.size * item_size(buffer.dtype));
    const bool external = buffer.role == graph::Role::Input || buffer.role == graph::Role::Result;
    addresses.push_back(external ? *given++ : bytes.data());
  }
  const auto array = [&](const graph::View& view) {
    const DType dtype = graph.buffers[view.buffer].dtype;
    return cpu::Array{addresses[view.buffer] + view.offset * item_size(dtype), dtype, view.shape.size(),
                      view.shape.data(), view.strides.data()};
  };
  struct Snapshot {
    const graph::View* view;
    Strides strides;
    std::vector<std::byte> bytes;
  };
  const auto dense = [&](Snapshot& snapshot) {
    cpu::Array result = array(*snapshot.view);
    result.data = snapshot.bytes.data();
    result.strides = snapshot.strides.data();
    return result;
  };
  const auto take = [&](const graph::View& view) {
    const cpu::Array source = array(view);
    Snapshot snapshot{&view, dense_strides(view.shape),
                      std::vector<std::byte>(element_count(view.shape) * item_size(source.dtype))};
    cpu::run(cpu::Kernel::Copy, {&source, 1}, dense(snapshot));
    return snapshot;
  };
  std::vector<Snapshot> undo;
  const auto run_node = [&](const graph::Node& node) {
    const graph::Buffer& target = graph.buffers[node.output.buffer];
    if (target.role == graph::Role::Input) undo.push_back(take(node.output));
    std::vector<Snapshot> copies;
    copies.reserve(node.inputs.size());
    std::vector<cpu::Array> inputs;
    for (const graph::View& view : node.inputs) {
      const bool overlaps = view.buffer == node.output.buffer || (target.aliased && graph.buffers[view.buffer].aliased);
      inputs.push_back(overlaps ? dense(copies.emplace_back(take(view))) : array(view));
    }
    try {
      cpu::run(node.kernel, inputs, array(node.output));
    } catch (const Error&) {
      return false;
    }
    return true;
  };
  for (std::size_t done = 0; done <= graph.nodes.size(); ++done) {
    const bool expected = std::ranges::all_of(graph.expectations, [&](const graph::Expectation& expectation) {
      return expectation.after != done || take(expectation.view).bytes == expectation.bytes;
    });
    if (expected && (done == graph.nodes.size() || run_node(graph.nodes[done]))) continue;
    for (; !undo.empty(); undo.pop_back()) {
      const cpu::Array saved = dense(undo.back());
      cpu::run(cpu::Kernel::Copy, {&saved, 1}, array(*undo.back().view));
    }
    return false;
  }
  return true;
}

std::vector<StepSummary> Schedule::summary() const {
  std::vector<StepSummary> steps;
  for (const graph::Node& node : plan_->graph.nodes) {
    steps.push_back({"kernel", node.output.shape, {std::string(cpu::name(node.kernel))}, {}});
  }
  return steps;
}

}  // namespace rp::schedule
