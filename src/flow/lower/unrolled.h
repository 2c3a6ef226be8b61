// Small steps as straight code, element by element.
#pragma once

#include <cstdint>

#include "flow/lower/memory.h"

namespace rp::flow {

// The elements of one example that a step may have.
inline constexpr std::int64_t max_unrolled = 16;

// The limit for the steps of a graph whose arrays have up to so many `LaneAxis::examples`. It is lower where the graph
// would otherwise be too long.
std::int64_t unrolling_limit(const Graph& graph, std::int64_t examples);

// True if the step's extents are fixed, and it is of a kind that can be unrolled and has at most `limit` elements.
bool can_unroll(const Graph& graph, const Node& step, std::int64_t limit);

// Its inputs may overlap its output.
void unroll(GraphMemory& memory, const Node& step, Label failure);

// True if the graph has no batches, and most of its unrolled work is on arrays that lie alike in memory.
bool suits_vectors(const Graph& graph, std::span<const Place> places, std::int64_t limit);

}  // namespace rp::flow
