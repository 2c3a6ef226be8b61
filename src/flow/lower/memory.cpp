#include "flow/lower/memory.h"

#include <algorithm>
#include <utility>

#include "core/workspace.h"

namespace rp::flow {

GraphMemory::GraphMemory(Emitter& emitter, const Graph& graph, std::span<const Place> places,
                         std::span<const Value> extents)
    : emitter(emitter), graph(graph), bundles(emitter), states_(graph.buffers.size()), extents_(extents) {
  for (BufferId buffer = 0; buffer < std::ssize(places); ++buffer) {
    states_[buffer].address = places[buffer].address;
    states_[buffer].writes_through = places[buffer].address.base != Value::None;
    states_[buffer].lanes = places[buffer].lanes;
    states_[buffer].is_steady = places[buffer].is_steady;
    if (places[buffer].element.value != Value::None) cell(buffer, 0).item = {places[buffer].element};
    if (const std::vector<Value>& held = places[buffer].held; !held.empty()) {
      for (std::size_t i = 0; const LaneAxis::Span& span : spans_of(places[buffer].lanes, graph.buffers[buffer].size))
        add_span(buffer, span, held[i++], false);
    }
    if (graph.buffers[buffer].alias_sets != 0) shared_.push_back(buffer);
  }
}

Value GraphMemory::extent(const View& view, int axis) const {
  return view.symbols[axis] != graph::fixed ? extents_[view.symbols[axis] - 1] : emitter.constant(view.shape[axis]);
}

Value GraphMemory::count(const View& view) const {
  Value count = emitter.constant(1);
  for (int axis = 0; axis < view.shape.size(); ++axis) count = emitter.whole(Op::Multiply, count, extent(view, axis));
  return count;
}

Value GraphMemory::bytes_in_use(BufferId buffer) const {
  const View part = used_part(graph, buffer);
  if (part.is_fixed()) return emitter.constant(byte_size(graph.buffers[buffer]));
  const int outermost = outermost_axis(part);
  return emitter.whole(Op::Multiply, extent(part, outermost), part.strides[outermost] * item_size(graph.dtype(part)));
}

void GraphMemory::allocate_large_temporaries(Label failure) {
  const auto is_large = [](const Buffer& buffer) {
    return buffer.role == Role::Temporary && buffer.part != nullptr && byte_size(buffer) > most_reserved_bytes;
  };
  if (emitter.is_self_contained || std::ranges::none_of(graph.buffers, is_large)) return;
  const std::vector<graph::Usage> usage = find_usage(graph);
  std::vector<std::pair<BufferId, Value>> offsets;
  Value bytes = emitter.constant(std::int64_t{0});
  for (BufferId buffer = 0; buffer < std::ssize(graph.buffers); ++buffer) {
    if (!is_large(graph.buffers[buffer]) || usage[buffer].writes == 0) continue;
    offsets.emplace_back(buffer, bytes);
    const Value end = emitter.whole(Op::Add, bytes, bytes_in_use(buffer));
    bytes = emitter.whole(Op::And, emitter.whole(Op::Add, end, cache_line - 1), -cache_line);
  }
  const Address start = emitter.sized_scratch(bytes, failure);
  for (const auto& [buffer, offset] : offsets) state(buffer).address = {emitter.whole(Op::Add, start.base, offset)};
}

GraphMemory::State& GraphMemory::state(BufferId buffer) {
  if (buffer >= std::ssize(states_)) states_.resize(graph.buffers.size());
  return states_[buffer];
}

Address GraphMemory::address(BufferId buffer, std::int64_t offset) {
  const Buffer& described = graph.buffers[buffer];
  Address& start = state(buffer).address;
  if (start.base == Value::None && described.role == Role::Constant) {
    start.base = emitter.constant(emitter.keep(described.bytes)->data());
  } else if (start.base == Value::None) {
    start = emitter.scratch(std::max<std::int64_t>(described.size, 1) * item_size(described.dtype));
  }
  return start + offset * item_size(described.dtype);
}

// A new one holds nothing.
GraphMemory::Cell& GraphMemory::cell(BufferId buffer, std::int64_t offset) {
  std::vector<Cell>& cells = state(buffer).cells;
  const auto found = std::ranges::lower_bound(cells, offset, {}, &Cell::offset);
  return found != cells.end() && found->offset == offset ? *found : *cells.insert(found, {offset, {}, false});
}

void GraphMemory::add_span(BufferId buffer, const LaneAxis::Span& span, Value value, bool is_stored) {
  Item item = span.form.count > 0 ? bundles.add(value, span.form) : Item{{value}};
  for (; item.lane < std::max(span.form.count, 1); ++item.lane) {
    Cell& each = cell(buffer, span.first + item.lane * state(buffer).lanes.stride);
    if (each.item == Item{}) each = {each.offset, item, is_stored};
  }
}

Item GraphMemory::item(BufferId buffer, std::int64_t offset) {
  const Buffer& described = graph.buffers[buffer];
  if (described.role == Role::Constant) {
    return {constant_element(emitter, described.bytes.data() + offset * item_size(described.dtype), described.dtype)};
  }
  if (Cell& found = cell(buffer, offset); found.item != Item{}) return found.item;
  const LaneAxis& lanes = state(buffer).lanes;
  if (lanes.extent == 0) {
    return (cell(buffer, offset) = {offset, {load_element(emitter, address(buffer, offset), described.dtype)}, true})
        .item;
  }
  const LaneAxis::Span span = lanes.span_with(offset);
  add_span(buffer, span, load_span(emitter, address(buffer, 0), lanes, span), true);
  return cell(buffer, offset).item;
}

Element GraphMemory::read(BufferId buffer, std::int64_t offset) {
  return bundles.element(item(buffer, offset), graph.buffers[buffer].dtype);
}

Row GraphMemory::read_all(const View& view) {
  Row row;
  for (const std::int64_t offset : offsets_of(view)) row.push_back(item(view.buffer, offset));
  return row;
}

bool GraphMemory::is_only_in_memory(const View& view) {
  const State& its = state(view.buffer);
  const auto next = std::ranges::lower_bound(its.cells, view.offset, {}, &Cell::offset);
  return (its.address.base != Value::None || graph.buffers[view.buffer].role == Role::Constant) &&
         (next == its.cells.end() || next->offset >= view.offset + element_count(view.shape));
}

bool GraphMemory::has_vectors(const View& view) {
  return is_only_in_memory(view) || item(view.buffer, view.offset).is_bundled();
}

Row GraphMemory::read_vectors(const View& view) {
  if (!is_only_in_memory(view)) return read_all(view);
  const DType dtype = graph.dtype(view);
  const LaneAxis axis{element_count(view.shape), 1, {dtype, emitter.lanes(dtype)}};
  Row row;
  for (const LaneAxis::Span& span : spans_of(axis, axis.extent)) {
    Item item = bundles.add(load_span(emitter, address(view.buffer, view.offset), axis, span), span.form);
    for (; item.lane < span.form.count; ++item.lane) row.push_back(item);
  }
  return row;
}

void GraphMemory::write_all(const View& view, const Row& row) {
  forget_others(view.buffer);
  for (std::size_t i = 0; const std::int64_t offset : offsets_of(view))
    cell(view.buffer, offset) = {offset, row[i++], false};
  if (state(view.buffer).writes_through) store_cells(view.buffer);
}

std::vector<Value> GraphMemory::hold(BufferId buffer) {
  const DType dtype = graph.buffers[buffer].dtype;
  const LaneAxis lanes = state(buffer).lanes;
  std::vector<Value> held;
  for (const LaneAxis::Span& span : spans_of(lanes, graph.buffers[buffer].size)) {
    Row row;
    for (int lane = 0; lane < span.form.count; ++lane) row.push_back(item(buffer, span.first + lane * lanes.stride));
    held.push_back(row.empty() ? read(buffer, span.first).value
                               : bundles.vector(bundles.join(span.form, dtype, row), dtype, dtype));
  }
  return held;
}

void GraphMemory::store_cells(BufferId buffer) {
  const DType dtype = graph.buffers[buffer].dtype;
  std::vector<Cell>& cells = state(buffer).cells;
  for (auto cell = cells.begin(); cell != cells.end(); ++cell) {
    if (cell->is_stored) continue;
    const Item& first = cell->item;
    const int count = first.is_bundled() && is_float(dtype) ? bundles.form(first).count : 0;
    bool is_whole = count > 1 && cells.end() - cell >= count;
    for (int lane = 0; lane < count && is_whole; ++lane) {
      is_whole = cell[lane].offset == cell->offset + lane && cell[lane].item == Item{{}, first.bundle, lane};
    }
    if (is_whole) {
      emitter.store(address(buffer, cell->offset), bundles.vector(first, dtype, dtype), dtype, count);
    } else {
      store_element(emitter, address(buffer, cell->offset), bundles.element(first, dtype), dtype);
    }
    for (int lane = 0; lane < (is_whole ? count : 1); ++lane) cell[lane].is_stored = true;
  }
}

void GraphMemory::forget_others(BufferId written) {
  if (graph.buffers[written].alias_sets == 0) return;
  for (const BufferId other : shared_) {
    if (other != written && graph::may_share_memory(graph, other, written)) states_[other].cells.clear();
  }
}

bool GraphMemory::is_stored(BufferId buffer) { return std::ranges::all_of(state(buffer).cells, &Cell::is_stored); }

Address GraphMemory::for_reading(const View& view) {
  store_cells(view.buffer);
  return address(view.buffer, view.offset);
}

Address GraphMemory::for_writing(const View& view) {
  const Address start = for_reading(view);
  state(view.buffer).cells.clear();
  forget_others(view.buffer);
  return start;
}

void GraphMemory::forget() {
  for (State& each : states_) each.cells.clear();
}

Operation operation_of(const Graph& graph, const Node& step) {
  Operation operation{step.kernel, step.inputs.size(), {}, graph.dtype(step.output)};
  for (std::size_t i = 0; i < step.inputs.size(); ++i) operation.inputs[i] = graph.dtype(step.inputs[i]);
  return operation;
}

std::vector<std::int64_t> offsets_of(const graph::View& view) {
  std::vector<std::int64_t> offsets(static_cast<std::size_t>(element_count(view.shape)), view.offset);
  std::size_t done = offsets.empty() ? 0 : 1;
  for (int axis = view.shape.size(); axis-- > 0;) {
    const std::size_t inner = std::exchange(done, done * static_cast<std::size_t>(view.shape[axis]));
    for (std::size_t i = inner; i < done; ++i) offsets[i] = offsets[i - inner] + view.strides[axis];
  }
  return offsets;
}

}  // namespace rp::flow
