#include "codegen/loops/trip.h"

#include <algorithm>
#include <cstddef>
#include <unordered_map>
#include <utility>

namespace rp::codegen {
namespace {

using Nodes = std::vector<Trip::Node>;

constexpr int nowhere = -1;
constexpr float rare_share = 0.02F;  // Of the head's frequency.
// While the nodes are gathered.
constexpr int closing_node = 1;
constexpr int first_block_node = 2;

Edges edges_of(const Nodes& nodes) {
  Edges edges;
  edges.reserve(nodes.size());
  for (const Trip::Node& node : nodes) edges.push_back(node.next);
  return edges;
}

bool can_copy(const Routine& routine, const Block& block) {
  return std::ranges::none_of(block.instructions, [&](const Instruction& each) {
    return each.op == Op::Call || each.lanes > 0 || routine.is_vector(each.output) || routine.is_vector(each.inputs[0]);
  });
}

// Cuts the blocks at their branches.
std::optional<Nodes> gather(const Routine& routine, std::span<const int> blocks, Value fuel,
                            std::span<const Trip::Guess> guesses) {
  const float frequency = routine.blocks[blocks[0]].frequency;
  Nodes nodes(first_block_node);
  nodes[Trip::before].next = nodes[closing_node].next = {first_block_node};
  nodes[closing_node].frequency = frequency;
  std::unordered_map<int, int> starts;
  for (const int block : blocks) {
    const Block& each = routine.blocks[block];
    if (can_copy(routine, each)) {
      starts[block] = static_cast<int>(nodes.size());
      nodes.push_back({.frequency = each.frequency});
    } else if (each.frequency > rare_share * frequency) {
      return std::nullopt;
    }
  }
  const auto node_at = [&](Label label) {
    const auto found = starts.find(static_cast<int>(label));
    return found == starts.end() ? nowhere : found->first == blocks[0] ? closing_node : found->second;
  };
  for (const int block : blocks) {
    if (!starts.contains(block)) continue;
    int present = starts[block];
    for (const Instruction& instruction : routine.blocks[block].instructions) {
      const int target = node_at(instruction.target);
      if (is_timekeeping(instruction, fuel)) continue;
      if (const auto guess = std::ranges::find(guesses, &instruction, &Trip::Guess::branch); guess != guesses.end()) {
        Instruction& guard = nodes[present].code.emplace_back(instruction);
        if (!guess->is_taken) continue;
        guard.test = opposite(guard.test);
        nodes[present].next = {target};
        break;
      }
      if (instruction.op == Op::Jump) {
        if (target != nowhere) nodes[present].next = {target};
      } else if (instruction.op == Op::Branch && target != nowhere) {
        nodes[present].branch = instruction;
        nodes[present].origin = &instruction;
        nodes[present].next = {target, static_cast<int>(nodes.size())};
        present = nodes[present].next[1];
        nodes.push_back({.frequency = routine.blocks[block].frequency});
      } else {
        nodes[present].code.push_back(instruction);
      }
    }
  }
  return nodes;
}

// A branch to where no path leads back from becomes a guard. Returns false if no path is left.
bool cut_dead_ends(Nodes& nodes) {
  const Cycles cycles(edges_of(nodes));
  if (!cycles.is_head(first_block_node)) return false;
  const auto goes_on = [&](int node) { return cycles.contains(first_block_node, node); };
  for (Trip::Node& node : nodes) {
    if (!node.branch || (goes_on(node.next[0]) && goes_on(node.next[1]))) continue;
    const bool must_take = goes_on(node.next[0]);
    Instruction& guard = node.code.emplace_back(*std::exchange(node.branch, std::nullopt));
    if (must_take) guard.test = opposite(guard.test);
    node.next = {node.next[must_take ? 0 : 1]};
  }
  return true;
}

// Gives each inner loop a node that enters it and one that closes it.
bool frame_inner_loops(Nodes& nodes) {
  const Cycles cycles(edges_of(nodes));
  for (const int head : cycles.order) {
    if (cycles.has_side_entry[head]) return false;
    if (!cycles.is_head(head) || head == first_block_node) continue;
    const auto entering = static_cast<int>(nodes.size());
    nodes.push_back({.next = {head}, .frequency = nodes[cycles.outer[head]].frequency});
    nodes.push_back({.next = {head}, .frequency = nodes[head].frequency});
    for (const int from : cycles.predecessors[head]) {
      std::ranges::replace(nodes[from].next, head, cycles.contains(head, from) ? entering + 1 : entering);
    }
  }
  return true;
}

// By node, in the order of `cycles`.
Edges find_children(const Cycles& cycles) {
  std::vector<int> parents(cycles.rank.size());
  Edges children(cycles.rank.size());
  for (const int node : std::span(cycles.order).subspan(1)) {
    int parent = nowhere;
    for (int from : cycles.predecessors[node]) {
      if (cycles.rank[from] >= cycles.rank[node]) continue;
      while (parent != nowhere && parent != from) {
        int& later = cycles.rank[parent] > cycles.rank[from] ? parent : from;
        later = parents[later];
      }
      parent = from;
    }
    while (parent != Trip::before && !cycles.contains(cycles.innermost[parent], node)) parent = parents[parent];
    parents[node] = parent;
    children[parent].push_back(node);
  }
  return children;
}

Trip as_tree(Nodes nodes) {
  const Cycles cycles(edges_of(nodes));
  const Edges children = find_children(cycles);
  Trip trip;
  std::vector<int> numbers(nodes.size());
  for (std::vector<std::pair<int, int>> pending{{Trip::before, Trip::before}}; !pending.empty();) {
    const auto [node, parent] = pending.back();
    pending.pop_back();
    numbers[node] = trip.size();
    Trip::Node& placed = trip.nodes.emplace_back(std::move(nodes[node]));
    placed.parent = parent;
    placed.loop = node == Trip::before ? Trip::before : numbers[cycles.innermost[node]];
    trip.has_inner_loops = trip.has_inner_loops || placed.loop > Trip::head;
    for (auto child = children[node].rbegin(); child != children[node].rend(); ++child)
      pending.emplace_back(*child, numbers[node]);
  }
  for (int node = 0; node < trip.size(); ++node) {
    for (int& next : trip.nodes[node].next) trip.nodes[next = numbers[next]].previous.push_back(node);
  }
  for (int node = trip.last(); node >= 0; --node) {
    int& end = trip.nodes[node].end = std::max(trip[node].end, node + 1);
    trip.nodes[trip[node].parent].end = std::max(trip[trip[node].parent].end, end);
  }
  return trip;
}

// Returns false if an edge leaves two loops at once.
bool find_certainties(Trip& trip) {
  std::vector<int> furthest(trip.nodes.size());  // By node: where the edges of it and its descendants lead.
  for (int node = trip.last(); node >= 0; --node) {
    for (const int next : trip[node].next) {
      if (trip.leaves(node, next) && trip[next].loop != trip.outer(trip[node].loop)) return false;
      furthest[node] = std::max(furthest[node], next);
    }
    for (int child = node + 1; child < trip[node].end; child = trip[child].end) {
      trip.nodes[child].is_certain = furthest[node] <= child;
      trip.nodes[child].always_runs = trip.leads_to(child, trip[trip[child].loop].end - 1);
      furthest[node] = std::max(furthest[node], furthest[child]);
    }
  }
  return true;
}

}  // namespace

bool is_timekeeping(const Instruction& instruction, Value fuel) {
  return instruction.output == fuel || instruction.inputs[0] == fuel;
}

Edges edges_but_timekeeping(const Routine& routine, Value fuel) {
  Edges edges(routine.blocks.size());
  for (std::size_t block = 0; block < edges.size(); ++block) {
    for (const Instruction& each : routine.blocks[block].instructions) {
      if (each.target != Label::None && !is_timekeeping(each, fuel))
        edges[block].push_back(static_cast<int>(each.target));
    }
  }
  return edges;
}

std::optional<Trip> Trip::through(const Routine& routine, std::span<const int> blocks, Value fuel,
                                  std::span<const Guess> guesses) {
  std::optional<Nodes> nodes = gather(routine, blocks, fuel, guesses);
  if (!nodes || !cut_dead_ends(*nodes) || !frame_inner_loops(*nodes)) return std::nullopt;
  Trip trip = as_tree(*std::move(nodes));
  return find_certainties(trip) ? std::optional(std::move(trip)) : std::nullopt;
}

}  // namespace rp::codegen
