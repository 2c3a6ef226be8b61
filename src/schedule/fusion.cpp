// Two greedy sweeps: nodes sink into the first group that needs them, then groups rise into the last one that they
// need. Neither move passes a dependency, so no cycle can form and each edge is looked at once per sweep.
#include "schedule/fusion.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "graph/passes/passes.h"

namespace rp::schedule {
namespace {

using graph::Graph;

// Below this many elements, the cost of starting a tile or a step shows.
constexpr std::int64_t small_count = 256;
constexpr std::int64_t small_bytes = 1024;
constexpr std::int64_t max_register_elements = 1 << 25;  // Even if every value stays alive, offsets fit 32 bits.

bool add_cut(Domain& domain, std::int64_t cut) {
  if (cut == domain.count) return true;
  Shape& cuts = domain.cuts;
  const int place = static_cast<int>(std::ranges::lower_bound(cuts, cut) - cuts.begin());
  if ((place < cuts.size() && cuts[place] % cut != 0) || (place > 0 && cut % cuts[place - 1] != 0)) return false;
  if (place == cuts.size() || cuts[place] != cut) cuts.insert(place, cut);
  return true;
}

// The paths of one node come from one shape, so they always fit together.
Domain domain_of(const Dependencies& dependencies, int node) {
  const Sweep& sweep = dependencies.sweeps[node];
  Domain domain{sweep.count, {}, sweep.columns, sweep.kind == SweepKind::Rows};
  domain.accumulates = is_one_of(sweep.kind, SweepKind::Columns, SweepKind::Total, SweepKind::Leaves);
  domain.by_leaves = sweep.kind == SweepKind::Leaves;
  const auto follow = [&](PathId path, std::int64_t cut) {
    if (path < 0) return;
    for (const std::int64_t extent : dependencies.paths[path].extents) add_cut(domain, cut *= extent);
  };
  if (sweep.columns > 0) add_cut(domain, sweep.columns);
  if (!domain.accumulates) follow(sweep.output, domain.whole_rows ? sweep.columns : 1);
  for (const PathId path : sweep.inputs) follow(path, 1);
  return domain;
}

// A tile spans at most the two innermost loops.
std::int64_t largest_tile(const Domain& domain) { return domain.cuts.size() < 2 ? domain.count : domain.cuts[1]; }

std::optional<Domain> join(const Domain& a, const Domain& b, const Bond& bond) {
  if (!bond.fusable || a.count == 0 || b.count == 0) return std::nullopt;
  if (a.count < b.count) return join(b, a, bond);
  Domain joined = a;
  for (const std::int64_t columns : {b.columns, bond.row_length}) {
    if (columns == 0) continue;
    if (joined.columns != 0 && joined.columns != columns) return std::nullopt;
    joined.columns = columns;
  }
  joined.whole_rows = a.whole_rows || b.whole_rows || bond.row_length != 0;
  joined.accumulates = a.accumulates || b.accumulates;
  const bool per_row = b.count < a.count;
  if (per_row && (!joined.whole_rows || b.count * joined.columns != a.count || b.columns != 0 || b.accumulates)) {
    return std::nullopt;
  }
  for (const std::int64_t cut : b.cuts) {
    if (!add_cut(joined, per_row ? cut * joined.columns : cut)) return std::nullopt;
  }
  if (joined.columns != 0) {
    if (!add_cut(joined, joined.columns) || (!joined.cuts.empty() && joined.cuts[0] < joined.columns)) {
      return std::nullopt;
    }
  }
  joined.by_leaves = a.by_leaves || b.by_leaves;
  if (joined.by_leaves && (joined.columns != 0 || !joined.cuts.empty())) return std::nullopt;
  const std::int64_t wanted = std::min(small_count, std::max(largest_tile(a), largest_tile(b)));
  return largest_tile(joined) < wanted ? std::nullopt : std::optional(joined);
}

// Marks the nodes that free more memory than they fill. Delaying them, as in a long sum of matrix products, could keep
// any amount alive.
std::vector<bool> find_urgent_nodes(const Graph& graph, const Dependencies& dependencies) {
  const std::vector<graph::Usage> usage = find_usage(graph);
  std::vector<bool> urgent(graph.nodes.size());
  std::vector<std::int64_t> held(graph.buffers.size());  // What waiting for the buffer's last reader keeps alive.
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const graph::Node& node = graph.nodes[index];
    std::int64_t freed = 0;
    for (const graph::View& input : node.inputs) {
      if (usage[input.buffer].last_read == index) freed += std::exchange(held[input.buffer], 0);
    }
    if (is_check(node)) continue;
    const graph::Buffer& target = graph.buffers[node.output.buffer];
    const std::int64_t filled = element_count(node.output.shape) * item_size(target.dtype);
    urgent[index] = freed > std::max(filled, small_bytes);
    if (target.role != graph::Role::Temporary) continue;
    const graph::Usage& use = usage[node.output.buffer];
    const bool follows_reader =
        dependencies.sweeps[index].kind == SweepKind::Map && !urgent[index] && use.readers == 1 && use.writes == 1;
    held[node.output.buffer] = follows_reader ? freed : byte_size(target);
  }
  return urgent;
}

// The nearest group on one side of something, and what joining it takes.
struct Neighbour {
  int group = -1;
  Bond bond;

  void meet(int other, const Bond& other_bond) {
    if (other > group) *this = {other, {}};
    if (other == group) bond.add(other_bond);
  }
};

bool absorb(Group& group, const Domain& domain, std::span<const int> nodes, const Bond& bond) {
  const std::optional<Domain> joined = join(group.domain, domain, bond);
  if (!joined) return false;
  const std::int64_t tile = std::max(joined->whole_rows ? joined->columns : 0, 2 * small_count);
  if ((std::ssize(group.nodes) + std::ssize(nodes)) * tile > max_register_elements) return false;
  group.domain = *joined;
  group.nodes.insert(group.nodes.end(), nodes.begin(), nodes.end());
  return true;
}

std::vector<Group> sink_nodes(const Graph& graph, const Dependencies& dependencies) {
  const std::vector<bool> urgent = find_urgent_nodes(graph, dependencies);
  std::vector<Neighbour> first_user(graph.nodes.size());
  std::vector<Group> groups;  // The last to run comes first.
  for (int node = static_cast<int>(graph.nodes.size()) - 1; node >= 0; --node) {
    const Domain domain = domain_of(dependencies, node);
    auto [group, bond] = first_user[node];
    const bool may_wait = group >= 0 && (!urgent[node] || group + 1 == std::ssize(groups));
    if (!may_wait || !absorb(groups[group], domain, {&node, 1}, bond)) {
      group = static_cast<int>(groups.size());
      groups.push_back({domain, {node}});
    }
    for (const Edge& edge : dependencies.edges_into(node)) first_user[edge.earlier].meet(group, edge.bond);
  }
  std::ranges::reverse(groups);
  for (Group& group : groups) std::ranges::reverse(group.nodes);
  return groups;
}

std::vector<Group> raise_groups(const Graph& graph, const Dependencies& dependencies, std::vector<Group> sunk) {
  std::vector<Group> groups;
  std::vector<int> group_of(graph.nodes.size(), -1);
  std::unordered_map<std::int64_t, int> last_with_count;
  const auto is_product = [&](const Group& group) {
    return !group.nodes.empty() && is_matmul(graph.nodes[group.nodes[0]].kernel);
  };
  // Returns where the group went, or -1.
  const auto raise = [&](const Group& group) {
    Neighbour needed;
    for (const int node : group.nodes) {
      for (const Edge& edge : dependencies.edges_into(node)) needed.meet(group_of[edge.earlier], edge.bond);
    }
    if (needed.group >= 0) {
      if (absorb(groups[needed.group], group.domain, group.nodes, needed.bond)) return needed.group;
      const Group& last = groups[needed.group];
      if (is_product(last) && element_count(graph.nodes[last.nodes[0]].output.shape) == group.domain.count) {
        Group& epilogue = groups[needed.group + 1];
        if (epilogue.nodes.empty()) {
          epilogue = group;
          return needed.group + 1;
        }
        if (absorb(epilogue, group.domain, group.nodes, {})) return needed.group + 1;
      }
    }
    const int peer = last_with_count.try_emplace(group.domain.count, -1).first->second;
    const bool worthwhile = group.domain.count <= small_count || peer + 1 == std::ssize(groups);
    return peer > needed.group && worthwhile && absorb(groups[peer], group.domain, group.nodes, {}) ? peer : -1;
  };
  for (Group& group : sunk) {
    const int raised = group.is_tiled() ? raise(group) : -1;
    const int place = raised >= 0 ? raised : static_cast<int>(groups.size());
    for (const int node : group.nodes) group_of[node] = place;
    if (raised >= 0) continue;
    last_with_count[group.domain.count] = place;
    groups.push_back(std::move(group));
    if (is_product(groups.back())) groups.emplace_back();  // Room for what uses the product while it is in the cache.
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  for (Group& group : groups) std::ranges::stable_sort(group.nodes);  // Quick on sorted runs.
  return groups;
}

// A write that follows every failure needs no undo log.
void put_failures_first(const Graph& graph, const Dependencies& dependencies, std::vector<Group>& groups) {
  const auto matters = [&](const graph::Node& node) { return is_check(node) || writes_input(graph, node); };
  if (std::ranges::none_of(graph.nodes, matters)) return;
  std::vector<bool> early(graph.nodes.size());
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    const auto is_early = [&](int node) { return early[node] || can_fail(graph, graph.nodes[node]); };
    if (std::ranges::none_of(group->nodes, is_early)) continue;
    for (const int node : group->nodes) {
      early[node] = true;
      for (const Edge& edge : dependencies.edges_into(node)) early[edge.earlier] = true;
    }
  }
  std::stable_partition(groups.begin(), groups.end(), [&](const Group& group) { return early[group.nodes[0]]; });
}

}  // namespace

std::vector<Group> fuse(const Graph& graph, const Dependencies& dependencies) {
  std::vector<Group> groups = raise_groups(graph, dependencies, sink_nodes(graph, dependencies));
  put_failures_first(graph, dependencies, groups);
  return groups;
}

}  // namespace rp::schedule
