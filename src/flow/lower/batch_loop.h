// Small steps on a large batch, as one loop that takes a few examples at a time through them all.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "flow/lower/memory.h"

namespace rp::flow {

class BatchLoop {
 public:
  // Nothing unless the graph has a batch that is too large to unroll, and steps that a fused loop does badly.
  static std::optional<BatchLoop> plan(const Graph& graph, std::span<const Place> places, std::int64_t limit);

  // True if the step does the same for each example, and little.
  bool takes(const Node& step) const;
  // True if no example of such a step depends on another example of those before it, and the loop has room.
  bool can_follow(std::span<const Node> steps, const Node& step) const;

  // `reads` counts, by buffer, all the inputs in the graph.
  void emit(GraphMemory& memory, std::span<const Node> steps, std::span<const int> reads) const;

 private:
  BatchLoop(const Graph& graph, std::int64_t size, std::int64_t limit) : graph_(graph), size_(size), limit_(limit) {}

  // From one example to the next, in an input of the step or else its output.
  std::int64_t stride_of(const Node& step, const View& view) const;
  View part_of(const Node& step, const View& view, std::int64_t examples) const;
  bool keeps_to_its_example(const Node& step, const View& view) const;

  const Graph& graph_;
  std::int64_t size_;   // Of the batch.
  std::int64_t limit_;  // The elements of one example that a step may have.
};

}  // namespace rp::flow
