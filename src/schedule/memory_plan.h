// Lays out a schedule's constants, and all its temporaries in one arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "schedule/steps.h"

namespace rp::schedule {

// The bases of a run: the arena, the constants, and then the caller's buffers.
inline constexpr std::int32_t arena_base = 0;
inline constexpr std::int32_t constants_base = 1;
inline constexpr std::int32_t first_caller_base = 2;

// The arena holds the table of bases, then the tile programs' scratch memory, then the temporaries.
struct MemoryPlan {
  std::vector<std::byte> constants;
  std::int64_t scratch_offset = 0;
  std::int64_t arena_bytes = 0;
};

// Turns the buffer ids in the steps' addresses into bases. Temporaries whose lives do not meet share memory.
MemoryPlan plan_memory(const graph::Graph& graph, StepList& list);

}  // namespace rp::schedule
