#include "flow/lower/control.h"

#include <algorithm>
#include <utility>

namespace rp::flow {
namespace {

const Jump* jump_of(const Block& block) { return std::get_if<Jump>(&block.end); }

void find_order(const Flow& flow, Control& control) {
  // A block, and how many of its instructions have been followed. Its Jump counts as one more.
  std::vector<std::pair<BlockId, std::size_t>> path{{BlockId{0}, 0}};
  BitSet seen(flow.blocks.size());
  seen.insert(0);
  while (!path.empty()) {
    const BlockId from = path.back().first;
    const Block& block = flow[from];
    const std::size_t position = path.back().second++;
    if (position > block.instructions.size()) {
      control.order.push_back(from);
      path.pop_back();
      continue;
    }
    const BlockId jumps_to = jump_of(block) != nullptr ? jump_of(block)->target : BlockId::None;
    const BlockId next = position < block.instructions.size() ? block.instructions[position].fails_to : jumps_to;
    if (next == BlockId::None) continue;
    std::vector<BlockId>& predecessors = control.facts[number_of(next)].predecessors;
    if (std::ranges::find(predecessors, from) == predecessors.end()) predecessors.push_back(from);
    if (seen.contains(number_of(next))) continue;
    seen.insert(number_of(next));
    path.emplace_back(next, 0);
  }
  std::ranges::reverse(control.order);
}

void add_assigned(const Flow& flow, const Block& block, BitSet& assigned) {
  if (jump_of(block) == nullptr) return;
  for (const auto& [target, source] : jump_of(block)->assignments) {
    if (target != source) each_number(flow, target, [&](std::size_t number) { assigned.insert(number); });
  }
}

void find_loops(const Flow& flow, Control& control) {
  std::vector<std::size_t> positions(flow.blocks.size());
  for (std::size_t position = 0; const BlockId block : control.order) {
    positions[number_of(block)] = position++;
    add_assigned(flow, flow[block], control.assigned);
  }
  for (auto next = control.order.rbegin(); next != control.order.rend(); ++next) {  // Inner loops come first.
    const BlockId head = *next;
    Control::Facts& facts = control.facts[number_of(head)];
    std::vector<BlockId> pending;
    for (const BlockId from : facts.predecessors) {
      if (positions[number_of(from)] >= positions[number_of(head)]) pending.push_back(from);
    }
    if (pending.empty()) continue;
    facts.heads_loop = true;
    facts.assigned_in_loop = BitSet(variable_count(flow));
    BitSet& members = facts.members = BitSet(flow.blocks.size());
    members.insert(number_of(head));
    while (!pending.empty()) {
      const BlockId block = pending.back();
      pending.pop_back();
      if (members.contains(number_of(block))) continue;
      if (positions[number_of(block)] < positions[number_of(head)]) {
        facts.has_side_entry = true;
        facts.assigned_in_loop = control.assigned;
        continue;
      }
      members.insert(number_of(block));
      pending.insert(pending.end(), control[block].predecessors.begin(), control[block].predecessors.end());
    }
    members.each([&](std::size_t block) {
      Control::Facts& member = control.facts[block];
      ++member.depth;
      add_assigned(flow, flow.blocks[block], facts.assigned_in_loop);
      // What an inner loop moves to registers of its own comes back in those, even if it has not changed.
      if (member.heads_loop && &member != &facts)
        member.assigned_in_loop.each([&](std::size_t variable) { facts.assigned_in_loop.insert(variable); });
    });
  }
}

// Takes the live variables from after an operation to before it.
class LivenessStep {
 public:
  LivenessStep(const Flow& flow, BitSet& live) : flow_(flow), live_(live) {}

  void operator()(const Compute& compute) {
    define(compute.output);
    for (const ScalarId input : compute.inputs) use_if_any(input);
  }
  void operator()(const Check& check) { use(check.condition); }
  void operator()(const Select& select) {
    if (define(select.output) || !flow_[select.source].extents.empty()) use(select.source);
    for (const Select::Subscript& subscript : select.subscripts) {
      use_if_any(subscript.start);
      use_if_any(subscript.stop);
    }
  }
  void operator()(const Review& review) {
    if (define(review.output)) use(review.source);
  }
  void operator()(const Load& load) {
    if (define(load.output)) use(load.source);
  }
  void operator()(const Run& run) {
    for (const Run::Binding& binding : run.bindings) {
      is_result(run, binding) ? static_cast<void>(define(binding.variable)) : use(binding.variable);
    }
  }
  void operator()(const Log& log) {
    for (const Variable variable : log.row) use(variable);
  }
  void operator()(const Poll& /*poll*/) {}
  void operator()(const Peek& peek) {
    define(peek.output);
    use(peek.address);
  }
  void operator()(const Invoke& call) {
    define(call.output);
    for (const ScalarId input : call.inputs) use_if_any(input);
  }
  void operator()(const Exit& exit) {
    for (const Variable variable : exit.variables) use(variable);
  }
  void operator()(const Jump& jump) {
    std::vector<Variable> sources;
    for (const auto& [target, source] : jump.assignments) {
      if (define(target)) sources.push_back(source);
    }
    for (const Variable source : sources) use(source);
  }

 private:
  void use(Variable variable) {
    each_number(flow_, variable, [&](std::size_t number) { live_.insert(number); });
  }
  void use_if_any(ScalarId scalar) {
    if (scalar != ScalarId::None) use(scalar);
  }
  // Returns true if it was live.
  bool define(Variable variable) {
    bool was_live = false;
    each_number(flow_, variable, [&](std::size_t number) {
      was_live |= live_.contains(number);
      live_.erase(number);
    });
    return was_live;
  }

  const Flow& flow_;
  BitSet& live_;
};

void find_live(const Flow& flow, Control& control) {
  BitSet live(variable_count(flow));
  for (const BlockId block : control.order) control.facts[number_of(block)].live = live;
  LivenessStep step(flow, live);
  for (bool grew = true; std::exchange(grew, false);) {
    for (auto id = control.order.rbegin(); id != control.order.rend(); ++id) {
      const Block& block = flow[*id];
      live.clear();
      if (jump_of(block) != nullptr) live.merge(control[jump_of(block)->target].live);
      std::visit(step, block.end);
      for (auto instruction = block.instructions.rbegin(); instruction != block.instructions.rend(); ++instruction) {
        if (instruction->fails_to != BlockId::None) live.merge(control[instruction->fails_to].live);
        if (const auto* run = std::get_if<Run>(&instruction->operation)) control.live_after[run] = live;
        std::visit(step, instruction->operation);
      }
      grew |= control.facts[number_of(*id)].live.merge(live);
    }
  }
}

}  // namespace

Control::Control(const Flow& flow) : facts(flow.blocks.size()), assigned(variable_count(flow)) {
  find_order(flow, *this);
  find_loops(flow, *this);
  find_live(flow, *this);
}

}  // namespace rp::flow
