// The rules of thumb behind tiles and tasks.
#include "schedule/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cpu/long_sums.h"
#include "cpu/matmul/bands.h"

namespace rp::schedule {
namespace {

constexpr std::int64_t task_nanoseconds = 3000;
constexpr std::int64_t max_tiles_per_task = 32;  // Also bounds how many sums are added one after another.
constexpr std::int64_t min_bands_per_column_total = 16;
constexpr std::int64_t crosswise_rows = 32;
constexpr std::int64_t min_tile_elements = 48;

// Whether some array runs down the rows in memory, so that a tile needs several rows to use whole cache lines of it.
bool has_transposed_array(const Dependencies& dependencies, const Group& group, const LoopNest& nest) {
  return std::ranges::any_of(group.nodes, [&](int node) {
    return std::ranges::any_of(dependencies.sweeps[node].inputs, [&](PathId path) {
      if (path < 0) return false;
      const Strides strides = nest.strides(dependencies.paths[path], false);
      return std::abs(strides[0]) > 1 && std::abs(strides[1]) == 1;
    });
  });
}

// About `wanted`, in whole vectors, and such that the last piece of `extent` is not much the smallest.
std::int64_t even_piece(std::int64_t extent, std::int64_t wanted) {
  const std::int64_t piece = divide_up(extent, divide_up(extent, wanted));
  return std::min(extent, piece < 32 ? wanted : divide_up(piece, 32) * 32);
}

}  // namespace

LoopNest::LoopNest(const Domain& domain) {
  std::int64_t inside = 1;
  for (const std::int64_t cut : domain.cuts) extents_.push_back(cut / std::exchange(inside, cut));
  extents_.push_back(domain.count / inside);
  if (extents_.size() < 2) extents_.push_back(1);
  for (int loop = 2; loop < extents_.size() && extents_[0] * extents_[row_loop_] < min_tile_elements; ++loop) {
    if (extents_[loop] > extents_[row_loop_]) row_loop_ = loop;
  }
}

Shape LoopNest::rows_second(Shape values) const {
  std::swap(values[1], values[row_loop_]);
  return values;
}

Strides LoopNest::strides(const Path& path, bool per_row) const {
  Strides result = Strides::filled(extents_.size(), 0);
  int axis = 0;
  std::int64_t covered = 1;  // Of the path's present axis.
  for (int loop = per_row ? 1 : 0; loop < extents_.size() && axis < path.extents.size(); ++loop) {
    result[loop] = path.strides[axis] * covered;
    covered *= extents_[loop];
    if (covered == path.extents[axis]) {
      covered = 1;
      ++axis;
    }
  }
  return rows_second(std::move(result));
}

std::int64_t estimate_nanoseconds(const graph::Graph& graph, const Dependencies& dependencies, const Group& group) {
  std::int64_t total = 0;
  for (const int index : group.nodes) {
    const graph::Node& node = graph.nodes[index];
    const DType dtype = graph.buffers[node.inputs.back().buffer].dtype;
    total += dependencies.sweeps[index].count * nanoseconds_per_thousand(node.kernel, dtype) / 1000;
  }
  return total;
}

cpu::Tiling choose_tiling(const graph::Graph& graph, const Dependencies& dependencies, const Group& group,
                          std::int64_t tile_bytes, std::int64_t nanoseconds) {
  std::int64_t item = 1;
  bool column_totals = false;
  for (const int index : group.nodes) {
    const graph::Node& node = graph.nodes[index];
    item = std::max({item, item_size(graph.buffers[node.output.buffer].dtype),
                     item_size(graph.buffers[node.inputs.back().buffer].dtype)});
    column_totals = column_totals || dependencies.sweeps[index].kind == SweepKind::Columns;
  }
  const LoopNest nest(group.domain);
  const Shape extents = nest.extents();
  cpu::Tiling tiling{extents[0], extents[1], Shape(std::span(extents.begin() + 2, extents.end()))};
  std::int64_t elements = tile_bytes / item;
  std::int64_t widest = elements;
  if (group.domain.whole_rows) {
    widest = tiling.columns;
  } else if (!group.domain.accumulates && group.domain.count > elements &&
             has_transposed_array(dependencies, group, nest)) {
    elements *= 8;  // Each row and each column of such a tile may lie in a page of its own.
    widest = elements / std::min(crosswise_rows, tiling.rows);
  }
  tiling.tile_columns = group.domain.by_leaves ? cpu::sum_leaf : even_piece(tiling.columns, widest);
  const bool one_row = tiling.tile_columns < tiling.columns && widest == elements;
  tiling.tile_rows = one_row ? 1 : even_piece(tiling.rows, std::max<std::int64_t>(elements / tiling.tile_columns, 1));

  const std::int64_t tile_nanoseconds = nanoseconds / (tiling.blocks() * tiling.bands()) + 1;
  const std::int64_t tiles = std::clamp<std::int64_t>(task_nanoseconds / tile_nanoseconds, 1, max_tiles_per_task);
  tiling.bands_per_task = std::max(tiles / tiling.blocks(), column_totals ? min_bands_per_column_total : 1);
  tiling.bands_per_task = std::min(tiling.bands_per_task, tiling.bands());
  tiling.blocks_per_task = std::clamp<std::int64_t>(tiles / tiling.bands_per_task, 1, tiling.blocks());
  static_assert(cpu::sum_leaf == cpu::max_band_rows);
  if (group.domain.by_bands) tiling.blocks_per_task = 1;
  return tiling;
}

}  // namespace rp::schedule
