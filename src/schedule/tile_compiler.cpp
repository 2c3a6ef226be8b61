// Chooses, for each node of a group, the instructions that suit the layout of its operands.
#include "schedule/tile_compiler.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <unordered_map>

#include "graph/passes/passes.h"
#include "graph/views.h"
#include "schedule/chaining.h"
#include "schedule/tiling.h"

namespace rp::schedule {
namespace {

using graph::Node;
using graph::View;
using Form = cpu::TileInstruction::Form;

constexpr std::int64_t usual_tile_bytes = 4096;
constexpr std::int64_t loop_tile_nanoseconds = 4000;  // A program that is one loop has larger tiles, of about this.
constexpr std::int64_t min_tile_bytes = 1024;
constexpr std::int64_t register_budget = 24 * 1024;  // Most of the first cache.
constexpr std::int64_t min_loop_length = 8;          // Shorter rows are gathered into a register.
constexpr int nearby_bits = 27;                      // So that a distance in bytes fits an Operand.

// Nodes in one group that touch the same element do so through the same place.
struct Place {
  graph::BufferId buffer;
  int layout;
  std::int64_t offset;

  friend bool operator==(const Place&, const Place&) = default;
};
struct PlaceHash {
  std::size_t operator()(const Place& place) const { return place.buffer + (place.offset * 31 + place.layout) * 8191; }
};

class GroupCompiler {
 public:
  GroupCompiler(graph::Graph& graph, const Dependencies& dependencies, const Group& group,
                const std::vector<bool>& stays_in_registers, const cpu::Tiling& tiling)
      : graph_(graph),
        dependencies_(dependencies),
        group_(group),
        stays_in_registers_(stays_in_registers),
        tiling_(tiling),
        nest_(group.domain),
        contents_(2 * group.nodes.size(), &memory_) {}

  CompiledGroup compile() && {
    result_.program.tiling = tiling_;
    code_.operations.reserve(group_.nodes.size());
    for (const int index : group_.nodes) {
      const Sweep& sweep = dependencies_.sweeps[index];
      if (sweep.kind == SweepKind::Map) {
        add_map(graph_.nodes[index], sweep);
      } else if (sweep.kind == SweepKind::Rows) {
        add_row_reduction(graph_.nodes[index], sweep);
      } else if (sweep.kind == SweepKind::Leaves) {
        add_leaf_sums(index, sweep);
      } else {
        add_accumulation(index, sweep);
      }
      result_.origins.resize(code_.operations.size(), index);
    }
    code_.operations.insert(code_.operations.end(), accumulations_.begin(), accumulations_.end());
    result_.origins.resize(code_.operations.size(), -1);
    assemble(code_, result_.program);
    result_.code = std::move(code_);
    return std::move(result_);
  }

 private:
  // What is known of a place.
  struct Content {
    ValueId memory = -1;                    // Its stream, if it has one yet.
    ValueId latest = -1;                    // Where best to read it.
    std::array<ValueId, 2> spread{-1, -1};  // A register with `latest` at every position, and at every row.
  };

  int layout_of(PathId path, bool per_row) {
    const auto [entry, is_new] = layout_ids_.try_emplace({path, per_row});
    if (is_new) {
      const Strides strides = nest_.strides(dependencies_.paths[path], per_row);
      entry->second = static_cast<int>(std::ranges::find(layouts_, strides) - layouts_.begin());
      if (entry->second == std::ssize(layouts_)) layouts_.push_back(strides);
    }
    return entry->second;
  }
  Place place_of(const View& view, PathId path, bool per_row) {
    return {view.buffer, layout_of(path, per_row), view.offset};
  }

  ValueId add_value(const TileValue& value) {
    code_.values.push_back(value);
    return static_cast<ValueId>(code_.values.size() - 1);
  }

  ValueId add_register(DType dtype, bool per_row) {
    const std::int64_t item = item_size(dtype);
    const std::int64_t row = per_row ? item : item * tiling_.tile_columns;
    return add_value({dtype, -1, row, per_row ? 0 : item, row * tiling_.tile_rows});
  }

  ValueId add_stream(graph::BufferId buffer, std::int64_t offset, const Strides& strides,
                     std::array<std::int64_t, cpu::Tiling::task_coordinates> task_strides = {}) {
    cpu::TileProgram& program = result_.program;
    const DType dtype = graph_.buffers[buffer].dtype;
    const std::int64_t item = item_size(dtype);
    program.streams.push_back({buffer, offset * item});
    for (const std::int64_t stride : task_strides) program.stream_steps.push_back(stride * item);
    for (const std::int64_t stride : strides) program.stream_steps.push_back(stride * item);
    return add_value({dtype, static_cast<int>(program.streams.size() - 1), strides[1] * item, strides[0] * item});
  }

  ValueId memory_of(const Place& place, Content& content) {
    if (content.memory >= 0) return content.memory;
    // Nearby places that move in step, such as the points of a stencil, share a stream.
    const auto [shared, is_new] =
        shared_streams_.try_emplace({place.buffer, place.layout, place.offset >> nearby_bits});
    if (is_new) return content.memory = shared->second = add_stream(place.buffer, place.offset, layouts_[place.layout]);
    TileValue value = code_.values[shared->second];
    value.constant.reset();
    value.offset =
        static_cast<std::int32_t>(place.offset * item_size(value.dtype) - result_.program.streams[value.stream].offset);
    return content.memory = add_value(value);
  }

  Content& read(const Place& place) {
    Content& content = contents_[place];
    if (content.latest < 0) {
      content.latest = stays_in_registers_[place.buffer]  // Then it reads what was never written.
                           ? add_register(graph_.buffers[place.buffer].dtype, layouts_[place.layout][0] == 0)
                           : memory_of(place, content);
      const graph::Buffer& buffer = graph_.buffers[place.buffer];
      if (buffer.role == graph::Role::Constant &&
          std::ranges::count(layouts_[place.layout], 0) == nest_.extents().size()) {
        code_.values[content.latest].constant =
            range_of(buffer.dtype, &buffer.bytes[place.offset * item_size(buffer.dtype)]);
      }
    }
    return content;
  }

  // Whether the tile's share of a value is one run of adjacent elements.
  bool is_flat(ValueId id, bool per_row) const {
    const TileValue& value = code_.values[id];
    const std::int64_t item = item_size(value.dtype);
    if (per_row) return tiling_.tile_rows == 1 || value.row_step == item;
    if (tiling_.columns > 1 && value.column_step != item) return false;
    return tiling_.tile_rows == 1 ||
           (tiling_.tile_columns == tiling_.columns && value.row_step == item * tiling_.columns);
  }
  bool is_uniform(ValueId id) const {
    const TileValue& value = code_.values[id];
    return value.column_step == 0 && (value.row_step == 0 || tiling_.tile_rows == 1);
  }
  bool has_loopable_rows(ValueId id) const {
    const TileValue& value = code_.values[id];
    return (tiling_.tile_columns >= min_loop_length || value.stream < 0) && value.column_step == item_size(value.dtype);
  }
  bool is_adjacent(ValueId id, bool per_row) const {
    return is_flat(id, per_row) || (!per_row && has_loopable_rows(id));
  }
  bool repeats(ValueId id, bool per_row) const {
    if (is_flat(id, per_row)) return false;
    return is_uniform(id) || (!per_row && tiling_.tile_columns >= min_loop_length && code_.values[id].column_step == 0);
  }

  cpu::TileInstruction& emit(Form form, Kernel kernel, const std::array<ValueId, 4>& operands) {
    return code_.operations.emplace_back(TileOperation{{form}, kernel, operands}).instruction;
  }

  // Each operand is adjacent or repeats. Null if no loop takes them.
  cpu::Loop find_loop(Kernel kernel, const std::array<ValueId, 4>& operands, bool per_row) const {
    cpu::Repeats repeated = 0;
    int last = 0;
    for (; last < 3 && operands[last + 1] >= 0; ++last) {
      if (repeats(operands[last + 1], per_row)) repeated |= 1U << last;
    }
    return cpu::find_loop(kernel, code_.values[operands[last]].dtype, code_.values[operands[0]].dtype, repeated);
  }

  void emit_loop(Kernel kernel, const std::array<ValueId, 4>& operands, bool per_row) {
    const bool at_once =
        std::ranges::all_of(operands, [&](ValueId id) { return id < 0 || is_flat(id, per_row) || is_uniform(id); });
    const Form form = per_row ? Form::RowValues : at_once ? Form::Whole : Form::EachRow;
    emit(form, kernel, operands).loop = find_loop(kernel, operands, per_row);
  }

  void emit_copy(ValueId to, ValueId from, bool per_row) {
    if (is_adjacent(to, per_row) && (is_adjacent(from, per_row) || repeats(from, per_row))) {
      emit_loop(Kernel::Copy, {to, from, -1, -1}, per_row);
    } else {
      emit(per_row ? Form::MoveRows : Form::Move, Kernel::Copy, {to, from, -1, -1}).moved = code_.values[to].dtype;
    }
  }

  ValueId spread(Content& content, bool per_row) {
    ValueId& copy = content.spread[per_row ? 1 : 0];
    if (copy < 0) {
      copy = add_register(code_.values[content.latest].dtype, per_row);
      emit_copy(copy, content.latest, per_row);
    }
    return copy;
  }

  // Where to compute a new value of `place`; `finish_write` follows.
  ValueId start_write(const Place& place, bool per_row) {
    if (!stays_in_registers_[place.buffer]) {
      const ValueId memory = memory_of(place, contents_[place]);
      if (is_adjacent(memory, per_row)) return memory;
    }
    return add_register(graph_.buffers[place.buffer].dtype, per_row);
  }

  void finish_write(const Place& place, ValueId value, bool per_row) {
    Content& content = contents_[place];
    if (content.memory >= 0 && content.memory != value) emit_copy(content.memory, value, per_row);
    content = {content.memory, value};
  }

  // A copy into memory takes one instruction, whatever the two layouts.
  void add_move(const Node& node, const Sweep& sweep, bool per_row) {
    const ValueId source = read(place_of(node.inputs[0], sweep.inputs[0], per_row)).latest;
    const Place target = place_of(node.output, sweep.output, per_row);
    Content& content = contents_[target];
    const ValueId memory = memory_of(target, content);
    emit_copy(memory, source, per_row);
    content = {memory, code_.values[source].stream < 0 && !is_adjacent(memory, per_row) ? source : memory};
  }

  void add_map(const Node& node, const Sweep& sweep) {
    const bool per_row = sweep.count < group_.domain.count;
    if (node.kernel == Kernel::Copy && graph_.dtype(node.inputs[0]) == graph_.dtype(node.output) &&
        !stays_in_registers_[node.output.buffer]) {
      return add_move(node, sweep, per_row);
    }
    std::array<Content*, 3> sources{};
    std::array<ValueId, 4> operands{-1, -1, -1, -1};
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      sources[input] = &read(place_of(node.inputs[input], sweep.inputs[input], per_row));
      const ValueId value = sources[input]->latest;
      const bool usable = is_adjacent(value, per_row) || repeats(value, per_row);
      operands[input + 1] = usable ? value : spread(*sources[input], per_row);
    }
    const Place target = place_of(node.output, sweep.output, per_row);
    operands[0] = start_write(target, per_row);
    for (std::size_t input = 0; find_loop(node.kernel, operands, per_row) == nullptr; ++input) {
      if (repeats(operands[input + 1], per_row)) operands[input + 1] = spread(*sources[input], per_row);
    }
    emit_loop(node.kernel, operands, per_row);
    finish_write(target, operands[0], per_row);
  }

  void emit_fold(Form form, Kernel kernel, const std::array<ValueId, 4>& operands) {
    emit(form, kernel, operands).fold = cpu::find_fold(kernel, code_.values[operands[1]].dtype);
  }

  void add_row_reduction(const Node& node, const Sweep& sweep) {
    const ValueId source = read(place_of(node.inputs[0], sweep.inputs[0], false)).latest;
    const Place target = place_of(node.output, sweep.output, true);
    const ValueId result = start_write(target, true);
    emit_fold(Form::FoldRows, node.kernel, {result, source, -1, -1});
    finish_write(target, result, true);
  }

  // A stream moves by whole bytes for each column, so the sums lie as many bytes apart as a tile has columns.
  void add_leaf_sums(int index, const Sweep& sweep) {
    const Node& node = graph_.nodes[index];
    const ValueId source = read(place_of(node.inputs[0], sweep.inputs[0], false)).latest;
    const DType dtype = graph_.dtype(node.output);
    const std::int64_t apart = tiling_.tile_columns / item_size(dtype);
    const View sums{add_temporary(graph_, dtype, tiling_.blocks() * apart), 0, {tiling_.blocks()}, {apart}};
    const ValueId target = add_stream(sums.buffer, 0, {0, 0});
    result_.program.stream_steps.end()[-2] = 1;
    emit_fold(Form::FoldRows, node.kernel, {target, source, -1, -1});
    result_.finishers.emplace_back(Node{node.kernel, {sums}, {node.output.buffer, node.output.offset, {1}, {0}}},
                                   index);
  }

  void add_accumulation(int index, const Sweep& sweep) {
    const Node& node = graph_.nodes[index];
    const bool total = sweep.kind == SweepKind::Total;
    Content& content = read(place_of(node.inputs[0], sweep.inputs[0], false));
    const ValueId source = total && !is_flat(content.latest, false) ? spread(content, false) : content.latest;
    const DType dtype = code_.values[source].dtype;
    const std::int64_t parts = tiling_.tasks_down() * (total ? tiling_.tasks_across() : 1);
    View totals = node.output;
    if (parts > 1) {
      const std::int64_t width = total ? 1 : tiling_.columns;
      totals = graph::dense_view(add_temporary(graph_, dtype, parts * width), {parts, width});
      result_.finishers.emplace_back(
          Node{node.kernel, {totals}, {node.output.buffer, node.output.offset, {1, width}, {0, 1}}}, index);
    }
    Strides strides = Strides::filled(nest_.extents().size(), 0);
    strides[0] = total ? 0 : 1;
    const ValueId target = add_stream(totals.buffer, totals.offset, strides,
                                      {total ? 1 : 0, total ? tiling_.tasks_across() : tiling_.columns});
    const ValueId share = add_register(dtype, total);
    if (!total) return emit_fold(Form::FoldColumns, node.kernel, {target, source, share, -1});
    emit_fold(Form::FoldAll, node.kernel, {share, source, -1, -1});
    accumulations_.push_back({{Form::Accumulate}, node.kernel, {target, share, -1, -1}});
    accumulations_.back().instruction.loop = cpu::find_loop(Kernel::Copy, dtype, dtype, 0);
  }

  graph::Graph& graph_;
  const Dependencies& dependencies_;
  const Group& group_;
  const std::vector<bool>& stays_in_registers_;
  const cpu::Tiling& tiling_;
  LoopNest nest_;
  std::vector<Strides> layouts_;  // Along `nest_`.
  std::map<std::pair<PathId, bool>, int> layout_ids_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<Place, Content, PlaceHash> contents_;
  std::pmr::unordered_map<Place, ValueId, PlaceHash> shared_streams_{&memory_};
  TileCode code_;
  std::vector<TileOperation> accumulations_;  // They come last, where they cut no chain.
  CompiledGroup result_;
};

}  // namespace

CompiledGroup compile_group(graph::Graph& graph, const Dependencies& dependencies, const Group& group,
                            const std::vector<bool>& stays_in_registers, ChainCode* native) {
  const std::int64_t nanoseconds = estimate_nanoseconds(graph, dependencies, group);
  const auto compile = [&](std::int64_t tile_bytes) {
    const cpu::Tiling tiling = choose_tiling(graph, dependencies, group, tile_bytes, nanoseconds);
    CompiledGroup compiled = GroupCompiler(graph, dependencies, group, stays_in_registers, tiling).compile();
    compiled.program.nanoseconds = nanoseconds;
    return compiled;
  };
  const auto is_one_loop = [&](const CompiledGroup& compiled) {
    const std::vector<TileOperation>& operations = compiled.code.operations;
    if (operations.size() == 1 && is_one_of(operations[0].instruction.form, Form::Whole, Form::EachRow)) return true;
    return native != nullptr && is_one_chain(compiled.code, compiled.program);
  };
  CompiledGroup compiled = compile(usual_tile_bytes);
  const cpu::TileProgram& program = compiled.program;
  if (!program.tiling.is_one_tile()) {
    if (is_one_loop(compiled)) {
      const std::int64_t each = nanoseconds / (program.tiling.blocks() * program.tiling.bands()) + 1;
      CompiledGroup larger = compile(usual_tile_bytes * std::clamp<std::int64_t>(loop_tile_nanoseconds / each, 4, 16));
      if (is_one_loop(larger)) compiled = std::move(larger);
    } else if (program.register_bytes > register_budget) {
      compiled = compile(std::max(min_tile_bytes, usual_tile_bytes * register_budget / program.register_bytes));
    }
  }
  if (native != nullptr) chain_instructions(compiled.code, compiled.program, *native);
  return compiled;
}

}  // namespace rp::schedule
