#include "graph/passes/numbers.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/bit_set.h"

namespace rp::flow {
namespace {

class NumberMover {
 public:
  NumberMover(Flow& flow, std::span<const ArrayId> numbers)
      : flow_(flow), scalars_(flow.arrays.size(), ScalarId::None), chosen_(flow.arrays.size()) {
    choose(numbers);
    chosen_.each([&](std::size_t array) { scalars_[array] = new_scalar(flow.arrays[array].dtype); });
  }

  std::vector<ArrayId> run() {
    for (Block& block : flow_.blocks) {
      for (Instruction& instruction : block.instructions) {
        auto* run = std::get_if<Run>(&instruction.operation);
        if (run == nullptr) continue;
        for (Run::Binding& binding : run->bindings) binding.variable = renamed(binding.variable);
      }
      std::visit([&](auto& end) { rewrite(end, block); }, block.end);
    }
    return std::move(origins_);
  }

 private:
  static std::size_t position_of(Variable array) { return static_cast<std::size_t>(std::get<ArrayId>(array)); }

  bool is_chosen(Variable variable) const {
    return std::holds_alternative<ArrayId>(variable) && chosen_.contains(position_of(variable));
  }
  void reject(Variable variable) {
    if (is_chosen(variable)) chosen_.erase(position_of(variable));
  }

  void choose(std::span<const ArrayId> numbers) {
    std::vector<Jump::Assignment> assignments;
    for (const Block& block : flow_.blocks) {
      if (const auto* jump = std::get_if<Jump>(&block.end))
        assignments.insert(assignments.end(), jump->assignments.begin(), jump->assignments.end());
      for (const Instruction& instruction : block.instructions) {
        if (const auto* run = std::get_if<Run>(&instruction.operation)) choose_results(*run);
      }
    }
    BitSet is_number(flow_.arrays.size());
    for (const ArrayId number : numbers) is_number.insert(position_of(number));
    for (const auto& [target, source] : assignments) {
      if (std::holds_alternative<ArrayId>(target) && is_number.contains(position_of(target)))
        chosen_.insert(position_of(target));
    }
    for (const Variable variable : flow_.entry) reject(variable);
    for (const Block& block : flow_.blocks) {
      for (const Instruction& instruction : block.instructions)
        std::visit([&](const auto& operation) { reject_arrays_of(operation); }, instruction.operation);
    }
    for (bool shrank = true; std::exchange(shrank, false);) {
      for (const auto& [target, source] : assignments) {
        if (!is_chosen(source) || is_chosen(target)) continue;
        reject(source);
        shrank = true;
      }
    }
  }

  void choose_results(const Run& run) {
    for (const Run::Binding& binding : run.bindings) {
      const graph::Buffer& buffer = run.graph.buffers[binding.buffer];
      const auto* array = std::get_if<ArrayId>(&binding.variable);
      if (array != nullptr && buffer.role == graph::Role::Result && buffer.size == 1 && flow_[*array].shape.empty())
        chosen_.insert(position_of(*array));
    }
  }

  void reject_arrays_of(const Run& run) {
    BitSet written(run.graph.buffers.size());
    for (const graph::Node& node : run.graph.nodes) written.insert(node.output.buffer);
    for (const Run::Binding& binding : run.bindings) {
      if (run.graph.buffers[binding.buffer].role == graph::Role::Input && written.contains(binding.buffer))
        reject(binding.variable);
    }
  }
  void reject_arrays_of(const Log& log) {
    for (const Variable variable : log.row) reject(variable);
  }
  void reject_arrays_of(const auto& operation) {
    if constexpr (requires { operation.source; }) reject(operation.source);
  }

  ScalarId new_scalar(DType dtype) {
    flow_.scalars.push_back({dtype});
    return static_cast<ScalarId>(flow_.scalars.size() - 1);
  }

  Variable renamed(Variable variable) const {
    return is_chosen(variable) ? Variable(scalars_[position_of(variable)]) : variable;
  }

  static void copy(Block& block, DType dtype, Variable from, Variable to) {
    graph::Graph graph{{{graph::Role::Input, dtype}, {graph::Role::Result, dtype, 1}}, {{Kernel::Copy, {{0}}, {1}}}};
    block.instructions.push_back({Run{.graph = std::move(graph), .bindings = {{0, from}, {1, to}}}});
  }

  void rewrite(Jump& jump, Block& block) {
    for (auto& [target, source] : jump.assignments) {
      if (is_chosen(target) && !is_chosen(source)) {
        const DType dtype = flow_[std::get<ArrayId>(source)].dtype;
        const Variable array = std::exchange(source, new_scalar(dtype));
        copy(block, dtype, array, source);
      }
      target = renamed(target);
      source = renamed(source);
    }
  }

  void rewrite(Exit& exit, Block& block) {
    std::map<ArrayId, ArrayId> made;
    for (Variable& variable : exit.variables) {
      if (!is_chosen(variable)) continue;
      const ArrayId number = std::get<ArrayId>(variable);
      const auto [entry, is_new] = made.try_emplace(number, static_cast<ArrayId>(flow_.arrays.size()));
      variable = entry->second;
      if (!is_new) continue;
      const DType dtype = flow_[number].dtype;
      flow_.arrays.push_back({dtype});
      origins_.push_back(number);
      copy(block, dtype, renamed(number), variable);
    }
  }

  Flow& flow_;
  std::vector<ScalarId> scalars_;  // By array.
  BitSet chosen_;
  std::vector<ArrayId> origins_;
};

}  // namespace

std::vector<ArrayId> hold_numbers_in_scalars(Flow& flow, std::span<const ArrayId> numbers) {
  return NumberMover(flow, numbers).run();
}

}  // namespace rp::flow
