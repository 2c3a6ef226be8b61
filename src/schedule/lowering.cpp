// Emits each group's steps, after copies of whatever it overwrites that a later failure would have to put back.
#include "schedule/lowering.h"

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/executable.h"
#include "graph/passes/passes.h"
#include "graph/views.h"
#include "schedule/tile_compiler.h"
#include "schedule/two_way.h"

namespace rp::schedule {
namespace {

using graph::Graph;
using graph::Node;
using graph::View;

std::vector<bool> find_register_buffers(const Graph& graph, const Dependencies& dependencies,
                                        const std::vector<Group>& groups) {
  std::vector<const Group*> user(graph.buffers.size());
  std::vector<bool> in_registers(graph.buffers.size(), true);
  for (const Group& group : groups) {
    const auto use = [&](const View& view, bool tiled) {
      const Group* earlier = std::exchange(user[view.buffer], &group);
      const bool shared = earlier != nullptr && earlier != &group;
      if (!tiled || shared || graph.buffers[view.buffer].role != graph::Role::Temporary)
        in_registers[view.buffer] = false;
    };
    for (const int index : group.nodes) {
      const Node& node = graph.nodes[index];
      const SweepKind kind = dependencies.sweeps[index].kind;
      for (const View& input : node.inputs) use(input, group.is_tiled());
      if (!is_check(node)) use(node.output, kind == SweepKind::Map || kind == SweepKind::Rows);
    }
  }
  return in_registers;
}

// A schedule with less elementwise work than this is not worth a page of native code.
bool deserves_native_code(const Dependencies& dependencies) {
  std::int64_t nanoseconds = 0;
  for (const Sweep& sweep : dependencies.sweeps) {
    if (sweep.kind == SweepKind::Map) nanoseconds += 3 + sweep.count / 16;
  }
  return nanoseconds >= 9;
}

class Lowering {
 public:
  Lowering(Graph& graph, const Dependencies& dependencies, const std::vector<Group>& groups, bool allows_native_code)
      : graph_(graph),
        dependencies_(dependencies),
        groups_(groups),
        in_registers_(find_register_buffers(graph, dependencies, groups)),
        lists_origins_(!allows_native_code),
        is_native_(allows_native_code && deserves_native_code(dependencies) && codegen::can_assemble()) {}

  StepList run() && {
    const auto may_fail = [&](const Group& group) { return can_fail(graph_, graph_.nodes[group.nodes[0]]); };
    auto failures_left = std::ranges::count_if(groups_, may_fail);
    list_.steps.reserve(groups_.size());
    const std::vector<graph::Usage> usage = find_usage(graph_);
    for (std::span<const Group> rest = groups_; !rest.empty();) {
      // Flags are told by node only from plain steps.
      if (const std::optional<TwoWay> both = lists_origins_ ? std::nullopt : find_two_way(graph_, usage, rest)) {
        add_two_way(*both);
        rest = rest.subspan(both->between != nullptr ? 3 : 2);
        continue;
      }
      const Group& group = rest.front();
      rest = rest.subspan(1);
      if (may_fail(group)) --failures_left;
      if (failures_left > 0) save_overwritten_inputs(group);
      if (may_fail(group)) list_.last_failure = list_.steps.size();
      add_steps(group);
    }
    const std::shared_ptr<const std::byte> code = chains_.finish();
    for (Step& step : list_.steps) {
      if (cpu::TileProgram* program = tile_program_of(step)) program->native_code = code;
    }
    return std::move(list_);
  }

 private:
  PlacedArray place(const View& view) const {
    const DType dtype = graph_.buffers[view.buffer].dtype;
    return {{view.buffer, view.offset * item_size(dtype)}, dtype, view.shape, view.strides};
  }

  Step plain_step(const Node& node) const {
    if (is_check(node)) return CheckStep{place(node.inputs[0]), place(node.inputs[1]).start};
    KernelStep step{node.kernel, {}, place(node.output)};
    for (const View& input : node.inputs) step.inputs.push_back(place(input));
    return step;
  }

  void add_plain_step(const Node& node, int origin = -1) {
    list_.steps.push_back(plain_step(node));
    if (lists_origins_) list_.origins.push_back(origin);
  }

  void add_steps(const Group& group) {
    if (!group.is_tiled()) {
      add_plain_step(graph_.nodes[group.nodes[0]], group.nodes[0]);
      return;
    }
    CompiledGroup compiled =
        compile_group(graph_, dependencies_, group, in_registers_, is_native_ ? &chains_ : nullptr);
    list_.steps.emplace_back(std::move(compiled.program));
    if (lists_origins_) list_.origins.insert(list_.origins.end(), compiled.origins.begin(), compiled.origins.end());
    for (const auto& [finisher, origin] : compiled.finishers) add_plain_step(finisher, origin);
  }

  void add_two_way(const TwoWay& both) {
    TwoWayStep step{place(both.by_column.vector).start, place(both.by_column.result).start, std::nullopt,
                    std::get<KernelStep>(plain_step(*both.by_row_node))};
    CompiledGroup compiled;
    if (both.between != nullptr) {
      Group banded = *both.between;
      banded.domain.by_leaves = banded.domain.by_bands = true;
      compiled = compile_group(graph_, dependencies_, banded, in_registers_, is_native_ ? &chains_ : nullptr);
      step.between = std::move(compiled.program);
    }
    list_.steps.emplace_back(std::move(step));
    for (const auto& [finisher, origin] : compiled.finishers) add_plain_step(finisher, origin);
  }

  void save_overwritten_inputs(const Group& group) {
    for (const int index : group.nodes) {
      const Node& node = graph_.nodes[index];
      if (!writes_input(graph_, node)) continue;
      std::vector<View>& saved = saved_[{node.output.buffer, node.output.offset}];
      if (std::ranges::find(saved, node.output) != saved.end()) continue;
      const graph::Undo undo = plan_undo(graph_, node);
      if (!is_scatter(undo.restore)) saved.push_back(node.output);
      for (const Node& save : undo.saves) add_plain_step(save);
      list_.undo_log.push_back({list_.steps.size() - 1, plain_step(undo.restore)});
    }
  }

  Graph& graph_;
  const Dependencies& dependencies_;
  const std::vector<Group>& groups_;
  std::vector<bool> in_registers_;
  bool lists_origins_;
  bool is_native_;
  ChainCode chains_;
  std::map<std::pair<graph::BufferId, std::int64_t>, std::vector<View>> saved_;  // By where they start.
  StepList list_;
};

}  // namespace

StepList lower(Graph& graph, const Dependencies& dependencies, const std::vector<Group>& groups,
               bool allows_native_code) {
  return Lowering(graph, dependencies, groups, allows_native_code).run();
}

}  // namespace rp::schedule
