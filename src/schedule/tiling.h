// Chooses the tiles and tasks of a tile program.
#pragma once

#include <cstdint>

#include "cpu/tile_program.h"
#include "graph/graph.h"
#include "schedule/dependencies.h"
#include "schedule/fusion.h"

namespace rp::schedule {

// A path's strides along the loops of a nest that can follow it. With `per_row` it skips the innermost loop.
Strides strides_along(const Shape& extents, const Path& path, bool per_row);

std::int64_t estimate_nanoseconds(const graph::Graph& graph, const Dependencies& dependencies, const Group& group);

// Tiles of about `tile_bytes` of the group's widest dtype, or of one row if rows must stay whole and are longer.
cpu::Tiling choose_tiling(const graph::Graph& graph, const Dependencies& dependencies, const Group& group,
                          std::int64_t tile_bytes, std::int64_t nanoseconds);

}  // namespace rp::schedule
