#include "schedule/two_way.h"

#include <algorithm>
#include <map>

#include "cpu/matmul/bands.h"
#include "graph/views.h"

namespace rp::schedule {
namespace {

using graph::Graph;
using graph::Node;
using graph::View;

constexpr std::int64_t min_two_way_bytes = 1 << 20;  // A smaller matrix is still in the cache for its second product.

View transposed_view(const View& x) {
  return {x.buffer, x.offset, {x.shape[1], x.shape[0]}, {x.strides[1], x.strides[0]}};
}
View row_view(const View& x) { return {x.buffer, x.offset, {x.shape[1]}, {x.strides[1]}}; }

// The group as the product of a row with a matrix. With `by_column`, the matrix is that one's transpose.
std::optional<VectorProduct> as_vector_product(const Graph& graph, const Group& group, bool by_column) {
  const Node& node = graph.nodes[group.nodes[0]];
  if (!is_matmul(node.kernel) || node.output.shape.size() != 2 || !is_float(graph.dtype(node.output))) return {};
  if (by_column && node.kernel != Kernel::Matmul) return {};
  const bool is_row = node.output.shape[0] == 1;
  if (!is_row && node.output.shape[1] != 1) return {};
  const auto facing = [&](const View& view) { return is_row ? view : transposed_view(view); };
  const View matrix = facing(node.inputs[is_row ? 1 : 0]);
  VectorProduct product{by_column ? transposed_view(matrix) : matrix, row_view(facing(node.inputs[is_row ? 0 : 1])),
                        row_view(facing(node.output))};
  const bool is_adjacent =
      product.matrix.strides[1] == 1 && product.vector.strides[0] == 1 && product.result.strides[0] == 1;
  return is_adjacent ? std::optional(product) : std::nullopt;
}

// Whether each value that the steps compute is final, and is read by them only a row at a time, in order.
bool goes_row_by_row(const Graph& graph, std::span<const graph::Usage> usage, const TwoWay& found) {
  std::map<graph::BufferId, View> computed;
  const auto can_write = [&](const View& view) {
    computed[view.buffer] = view;
    return graph.buffers[view.buffer].role != graph::Role::Input && usage[view.buffer].writes == 1;
  };
  const auto runs_down = [&](const View& view) {
    const Shape axes = graph::axes_by_stride(view);
    return axes.size() == 1 && view.strides[axes[0]] == 1 && view.shape[axes[0]] == found.by_row.matrix.shape[0];
  };
  const auto can_read = [&](const View& view) {
    const auto written = computed.find(view.buffer);
    return written == computed.end() ||
           (runs_down(view) && runs_down(written->second) && view.offset == written->second.offset);
  };
  if (!can_write(found.by_column.result) || !can_write(found.by_row.result)) return false;
  if (computed.contains(found.by_column.vector.buffer)) return false;
  for (const int index : found.between != nullptr ? std::span(found.between->nodes) : std::span<const int>()) {
    const Node& node = graph.nodes[index];
    if (!std::ranges::all_of(node.inputs, can_read) || !can_write(node.output)) return false;
  }
  return can_read(found.by_row.vector);
}

}  // namespace

std::optional<TwoWay> find_two_way(const Graph& graph, std::span<const graph::Usage> usage,
                                   std::span<const Group> groups) {
  if (groups.size() < 2) return {};
  const Group* between = groups[1].is_tiled() && groups.size() > 2 ? &groups[1] : nullptr;
  const Group* first = groups.data();
  const Group* last = &groups[between != nullptr ? 2 : 1];
  if (between == nullptr && !as_vector_product(graph, *first, true)) std::swap(first, last);
  const std::optional<VectorProduct> by_column = as_vector_product(graph, *first, true);
  const std::optional<VectorProduct> by_row = by_column ? as_vector_product(graph, *last, false) : std::nullopt;
  if (!by_column || !by_row || by_column->matrix != by_row->matrix) return {};
  const View& matrix = by_row->matrix;
  const DType dtype = graph.dtype(matrix);
  const std::optional<cpu::Bands> bands = cpu::bands_for(matrix.shape[0], matrix.shape[1], matrix.strides[0], dtype);
  if (!bands || element_count(matrix.shape) * item_size(dtype) < min_two_way_bytes) return {};
  if (between != nullptr) {
    const Domain& domain = between->domain;
    const bool is_one_row = domain.count == matrix.shape[0] && domain.cuts.empty() && domain.columns == 0;
    if (!is_one_row || bands->unit != cpu::max_band_rows) return {};
  }
  const TwoWay found{*by_column, between, *by_row, &graph.nodes[last->nodes[0]]};
  return goes_row_by_row(graph, usage, found) ? std::optional(found) : std::nullopt;
}

}  // namespace rp::schedule
