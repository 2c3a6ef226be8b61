#include "program/pruning.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace rp::program {
namespace {

using flow::BlockId;

std::size_t number(BlockId block) { return static_cast<std::size_t>(block); }

bool may_fail(const flow::Flow& flow, const flow::Instruction& instruction) {
  if (const auto* compute = std::get_if<flow::Compute>(&instruction.operation)) {
    return compute->checked || may_refuse(compute->kernel, flow[compute->output].dtype);
  }
  if (const auto* run = std::get_if<flow::Run>(&instruction.operation)) {
    const auto refuses = [&](const graph::Node& node) {
      return may_refuse(node.kernel, run->graph.buffers[node.output.buffer].dtype);
    };
    const auto varies = [](const flow::Run::Binding& binding) { return !binding.recorded.empty(); };
    return !run->graph.expectations.empty() || std::ranges::any_of(run->graph.nodes, refuses) ||
           std::ranges::any_of(run->bindings, varies);
  }
  return !std::holds_alternative<flow::Review>(instruction.operation) &&
         !std::holds_alternative<flow::Load>(instruction.operation);
}

template <class Visit>
void each_edge(flow::Block& block, const Visit& visit) {
  if (auto* jump = std::get_if<flow::Jump>(&block.end)) visit(jump->target);
  for (flow::Instruction& instruction : block.instructions) {
    if (instruction.fails_to != BlockId::None) visit(instruction.fails_to);
  }
}

// The blocks that a run may reach, from the first on.
std::vector<BlockId> reachable(flow::Flow& flow) {
  std::vector<BlockId> order{BlockId{0}};
  std::vector<bool> seen(flow.blocks.size());
  seen[0] = true;
  for (std::size_t next = 0; next < order.size(); ++next) {
    each_edge(flow[order[next]], [&](BlockId target) {
      if (!seen[number(target)]) order.push_back(target);
      seen[number(target)] = true;
    });
  }
  return order;
}

BlockId past_bare_jumps(const flow::Flow& flow, BlockId block) {
  for (std::size_t hops = 0; hops < flow.blocks.size(); ++hops) {
    const auto* jump = std::get_if<flow::Jump>(&flow[block].end);
    if (jump == nullptr || !jump->assignments.empty() || !flow[block].instructions.empty()) break;
    block = jump->target;
  }
  return block;
}

}  // namespace

std::vector<bool> drop_impossible_failures(flow::Flow& flow) {
  for (flow::Block& block : flow.blocks) {
    for (flow::Instruction& instruction : block.instructions) {
      if (!may_fail(flow, instruction)) instruction.fails_to = BlockId::None;
    }
  }
  std::vector<bool> reached(flow.blocks.size());
  for (const BlockId block : reachable(flow)) reached[number(block)] = true;
  return reached;
}

void drop_spare_blocks(Case& recording) {
  flow::Flow& flow = recording.flow;
  std::map<std::string, BlockId> by_message;
  for (const auto& [exit, message] : recording.failures) {
    const BlockId first = by_message.emplace(message, exit).first->second;
    if (first != exit) flow[exit] = {{}, flow::Jump{first}};
  }
  for (flow::Block& block : flow.blocks)
    each_edge(block, [&](BlockId& target) { target = past_bare_jumps(flow, target); });

  std::vector<BlockId> places(flow.blocks.size(), BlockId::None);
  std::vector<flow::Block> kept;
  for (const BlockId block : reachable(flow)) {
    places[number(block)] = static_cast<BlockId>(kept.size());
    kept.push_back(std::move(flow[block]));
  }
  for (flow::Block& block : kept) each_edge(block, [&](BlockId& target) { target = places[number(target)]; });
  flow.blocks = std::move(kept);
  recording.failures.clear();
  for (const auto& [message, exit] : by_message) recording.failures.push_back({places[number(exit)], message});
}

}  // namespace rp::program
