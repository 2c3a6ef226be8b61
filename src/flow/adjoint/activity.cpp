#include "flow/adjoint/activity.h"

#include <algorithm>
#include <utility>

#include "tensor/primitive.h"

namespace rp::flow {
namespace {

// The buffers that get a value which depends on an active Input.
BitSet active_targets(const Run& run, const Flow& flow, const Sources& sources, const Activity& activity) {
  const graph::Graph& graph = run.graph;
  BitSet holders(graph.buffers.size());
  BitSet targets = holders;
  for (const Run::Binding& binding : run.bindings) {
    if (!is_result(run, binding) && activity.reaches(flow, sources, binding.variable)) holders.insert(binding.buffer);
  }
  const auto pass_on = [&](const std::vector<graph::View>& inputs, graph::BufferId target) {
    if (std::ranges::none_of(inputs, [&](const graph::View& input) { return holders.contains(input.buffer); })) return;
    holders.insert(target);
    targets.insert(target);
  };
  auto application = run.applications.begin();
  for (std::uint32_t position = 0; position < graph.nodes.size(); ++position) {
    const graph::Node& node = graph.nodes[position];
    if (application != run.applications.end() && application->first_node == position) {
      if (application->primitive == nullptr || application->primitive->vjp != nullptr)
        pass_on(application->operands, application->result.buffer);
      position = application++->end_node - 1;
    } else if (is_inexact(graph.buffers[node.output.buffer].dtype) && !node.detached) {
      pass_on(node.inputs, node.output.buffer);
    }
  }
  return targets;
}

// These return true if a set grew.

bool follow(BitSet& followed, ScalarId scalar) {
  const bool is_new = !followed.contains(number_of(scalar));
  followed.insert(number_of(scalar));
  return is_new;
}

bool spread_through(const Run& run, const Flow& flow, const Sources& sources, Activity& activity) {
  const BitSet targets = active_targets(run, flow, sources, activity);
  bool grew = false;
  for (const Run::Binding& binding : run.bindings) {
    if (!targets.contains(binding.buffer)) continue;
    const auto* array = std::get_if<ArrayId>(&binding.variable);
    if (array != nullptr) {
      grew |= activity.active.merge(sources.viewed_by(*array));
    } else if (is_inexact(run.graph.buffers[binding.buffer].dtype)) {
      grew |= follow(activity.followed, std::get<ScalarId>(binding.variable));
    }
  }
  return grew;
}

bool spread_through_jumps(const Flow& flow, const Control& control, BitSet& followed) {
  bool grew = false;
  for (const BlockId block : control.order) {
    const auto* jump = std::get_if<Jump>(&flow[block].end);
    if (jump == nullptr) continue;
    for (const auto& [target, source] : jump->assignments) {
      if (followed.contains(number_of(flow, source))) grew |= follow(followed, std::get<ScalarId>(target));
    }
  }
  return grew;
}

bool spread_through_entry(const Sources& sources, BitSet& active) {
  bool grew = false;
  for (std::size_t a = 0; a < sources.entry_count; ++a) {
    if (!sources.viewed_by(sources.all[a].array).meets(active)) continue;
    for (std::size_t b = 0; b < sources.entry_count; ++b) {
      const bool follows = a == b || (sources.groups[a] == sources.groups[b] && sources.written.contains(a));
      if (!follows || active.contains(b)) continue;
      active.insert(b);
      grew = true;
    }
  }
  return grew;
}

// Only Runs and Jumps pass a gradient on.
void refuse_other_uses(const Flow& flow, const Control& control, const Sources& sources, const Activity& activity) {
  const auto refuse_if_active = [&](Variable variable) {
    if (variable != Variable(ScalarId::None) && activity.reaches(flow, sources, variable))
      throw Undifferentiable{Refused::GradientThroughNumber};
  };
  const auto refuse_scalars = [&](const auto& variables) {
    for (const Variable variable : variables) {
      if (std::holds_alternative<ScalarId>(variable)) refuse_if_active(variable);
    }
  };
  each_operation<Load>(flow, control, [&](const Load& load) { refuse_if_active(load.source); });
  each_operation<Compute>(flow, control, [&](const Compute& compute) { refuse_scalars(compute.inputs); });
  each_operation<Invoke>(flow, control, [&](const Invoke& call) { refuse_scalars(call.inputs); });
  each_operation<Log>(flow, control, [&](const Log& log) { refuse_scalars(log.row); });
  for (const BlockId block : control.order) {
    if (const auto* exit = std::get_if<Exit>(&flow[block].end)) refuse_scalars(exit->variables);
  }
}

bool is_lone_element(const Flow& flow, const Control& control, const Sources& sources, std::size_t source) {
  const ArrayId array = sources.all[source].array;
  const auto views_it = [&](const BitSet& viewed) { return viewed.contains(source); };
  return flow[array].shape.empty() && !sources.written.contains(source) &&
         !control.assigned.contains(number_of(flow, array)) &&
         std::ranges::count(sources.groups, sources.groups[source]) == 1 &&
         std::ranges::count_if(sources.viewed, views_it) == 1;
}

}  // namespace

Activity::Activity(const Flow& flow, const Control& control, const Sources& sources, std::span<const ArrayId> tracked)
    : active(sources.all.size()), mirrored(sources.all.size()), followed(variable_count(flow)) {
  for (const ArrayId array : tracked) active.insert(sources.defined_by[number_of(array)]);
  for (bool grew = true; std::exchange(grew, false);) {
    each_operation<Run>(flow, control, [&](const Run& run) { grew |= spread_through(run, flow, sources, *this); });
    grew |= spread_through_jumps(flow, control, followed);
    grew |= spread_through_entry(sources, active);
  }
  refuse_other_uses(flow, control, sources, *this);
  for (const BitSet& viewed : sources.viewed) {
    if (viewed.meets(active)) mirrored.merge(viewed);
  }
  for (std::size_t source = 0; source < sources.entry_count; ++source) {
    if (active.contains(source) && is_lone_element(flow, control, sources, source))
      followed.insert(number_of(flow, sources.all[source].array));
  }
}

bool Activity::reaches(const Flow& flow, const Sources& sources, Variable variable) const {
  const auto* array = std::get_if<ArrayId>(&variable);
  return array != nullptr ? sources.viewed_by(*array).meets(active) : followed.contains(number_of(flow, variable));
}

}  // namespace rp::flow
