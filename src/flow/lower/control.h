// The order of a flow's blocks, its loops, and where its variables are live.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/bit_set.h"
#include "graph/flow.h"

namespace rp::flow {

template <class Id>
constexpr std::size_t number_of(Id id) {
  return static_cast<std::size_t>(id);
}

// Variables are numbered with the scalars first.
inline std::size_t variable_count(const Flow& flow) { return flow.scalars.size() + flow.arrays.size(); }
inline std::size_t number_of(const Flow& flow, Variable variable) {
  const auto* array = std::get_if<ArrayId>(&variable);
  return array != nullptr ? flow.scalars.size() + number_of(*array) : number_of(std::get<ScalarId>(variable));
}

// Calls `visit` with the number of a variable, and with those of its extents that vary.
template <class Visit>
void each_number(const Flow& flow, Variable variable, const Visit& visit) {
  visit(number_of(flow, variable));
  const auto* array = std::get_if<ArrayId>(&variable);
  if (array == nullptr) return;
  for (const ScalarId extent : flow[*array].extents) {
    if (extent != ScalarId::None) visit(number_of(extent));
  }
}

inline bool is_result(const Run& run, const Run::Binding& binding) {
  return run.graph.buffers[binding.buffer].role == graph::Role::Result;
}

// Its sets hold the numbers of variables.
struct Control {
  struct Facts {
    std::vector<BlockId> predecessors;  // Each once. The entry of the flow is not among them.
    int depth = 0;                      // How many loops it is in.
    bool heads_loop = false;            // A block that is no earlier in `order` leads to it.
    bool has_side_entry = false;        // That loop has another way in.
    BitSet members;                     // Its blocks.
    BitSet assigned_in_loop;            // What may be different when a run comes back.
    BitSet live;                        // At its start.
  };

  explicit Control(const Flow& flow);

  const Facts& operator[](BlockId block) const { return facts[number_of(block)]; }

  // Those that a run can reach. Each comes after its predecessors, loops aside, and if it can, just after one that
  // jumps to it.
  std::vector<BlockId> order;
  std::vector<Facts> facts;
  BitSet assigned;  // By any Jump.
  // What is used after a Run, whether or not it fails.
  std::unordered_map<const Run*, BitSet> live_after;
};

// Calls `visit` for each operation of one kind that a run can reach.
template <class Operation, class Visit>
void each_operation(const Flow& flow, const Control& control, const Visit& visit) {
  for (const BlockId block : control.order) {
    for (const Instruction& instruction : flow[block].instructions) {
      if (const auto* operation = std::get_if<Operation>(&instruction.operation)) visit(*operation);
    }
  }
}

}  // namespace rp::flow
