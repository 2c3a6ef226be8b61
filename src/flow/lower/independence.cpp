#include "flow/lower/independence.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "core/one_of.h"
#include "graph/call.h"

namespace rp::flow {
namespace {

using Rows = IndependentLoop::Rows;

constexpr int any_part = -1;  // As the axis of what is not one row.
constexpr std::int64_t most_offset = std::int64_t{1} << 20;
constexpr double guessed_inner_trips = 1000;

// They may call the host's own code, which may need its lock.
bool needs_callers_thread(const graph::Node& node) {
  return node.call != nullptr || node.kernel == Kernel::Borrowed || is_matrix_routine(node.kernel);
}

class Independence {
 public:
  Independence(BlockId head, const Flow& flow, const Control& control, const Sources& sources)
      : flow_(flow), control_(control), sources_(sources), facts_(control[head]), loop_{head} {
    for (const BlockId block : control.order) {
      if (facts_.members.contains(number_of(block))) blocks_.push_back(block);
    }
  }

  std::optional<IndependentLoop> find() && {
    if (!survey()) return std::nullopt;
    find_origins();
    if (!find_counter() || !find_tallies() || !find_rows()) return std::nullopt;
    list_inputs();
    return std::move(loop_);
  }

 private:
  struct Assignment {
    Variable target;
    Variable source;
    bool closes;  // It is made on the way back to the head.
  };

  // Returns false if a trip has any effect but on arrays.
  bool survey() {
    for (const BlockId id : blocks_) {
      const double trips = std::pow(guessed_inner_trips, control_[id].depth - facts_.depth);
      for (const Instruction& instruction : flow_[id].instructions) {
        if (!std::visit([&](const auto& operation) { return survey(operation); }, instruction.operation)) return false;
        const auto* run = std::get_if<Run>(&instruction.operation);
        for (const graph::Node& node : run != nullptr ? std::span(run->graph.nodes) : std::span<const graph::Node>())
          loop_.most_work += trips * static_cast<double>(
                                         element_count(node.inputs.empty() ? node.output.shape : node.inputs[0].shape));
        loop_.most_work += trips;
      }
      const Jump& jump = std::get<Jump>(flow_[id].end);
      if (!facts_.members.contains(number_of(jump.target))) continue;
      for (const auto& [target, source] : jump.assignments)
        assignments_.push_back({target, source, jump.target == loop_.head});
    }
    return true;
  }

  void use(Variable variable) { used_.insert(variable); }
  bool survey(const Compute& compute) {
    computes_[compute.output] = &compute;
    if (compute.kernel != Kernel::Add || !small_constant(compute.inputs[1]))
      std::ranges::for_each(compute.inputs, [&](ScalarId input) { use(input); });
    return true;
  }
  bool survey(const Select& select) {
    selects_.push_back(&select);
    for (const Select::Subscript& subscript : select.subscripts) used_.insert({subscript.start, subscript.stop});
    return true;
  }
  bool survey(const Review& review) {
    reviews_.push_back(&review);
    return true;
  }
  bool survey(const Run& run) {
    std::set<graph::BufferId> targets;
    for (const graph::Node& node : run.graph.nodes) targets.insert(node.output.buffer);
    for (const Run::Binding& binding : run.bindings) {
      if (is_result(run, binding)) continue;
      use(binding.variable);
      if (targets.contains(binding.buffer)) written_.insert(binding.variable);
    }
    return std::ranges::none_of(run.graph.nodes, needs_callers_thread);
  }
  bool survey(const Check& check) { return use(check.condition), true; }
  bool survey(const Load& load) { return use(load.source), true; }
  bool survey(const Peek& peek) { return use(peek.address), true; }
  static bool survey(const Poll& /*poll*/) { return true; }
  static bool survey(const auto& /*other*/) { return false; }

  std::optional<std::int64_t> small_constant(ScalarId id) const {
    if (!flow_[id].is_constant || flow_[id].dtype != DType::Int64) return std::nullopt;
    std::int64_t value = 0;
    std::memcpy(&value, flow_[id].value.data(), sizeof value);
    return value > -most_offset && value < most_offset ? std::optional(value) : std::nullopt;
  }

  bool is_from_before(Variable variable) const { return facts_.live.contains(number_of(flow_, variable)); }

  // The variable that another is a copy of wherever the trip uses it, or else that one itself.
  Variable origin(Variable variable) const {
    const auto found = origins_.find(variable);
    return found != origins_.end() ? found->second : variable;
  }

  // Blocks are in order, so each variable is first met with a source that has been.
  void find_origins() {
    std::set<Variable> mixed;
    for (bool is_settled = false; !std::exchange(is_settled, true);) {
      origins_.clear();
      for (const auto& [target, source, closes] : assignments_) {
        if (is_from_before(target) || mixed.contains(target)) continue;
        if (origins_.try_emplace(target, origin(source)).first->second == origin(source)) continue;
        mixed.insert(target);
        is_settled = false;
      }
    }
    for (const auto& [target, source, closes] : assignments_) {
      if (is_from_before(target) && target != origin(source)) carried_.insert(target);
    }
  }

  bool is_steady(ScalarId scalar) const {
    return flow_[scalar].is_constant || (is_from_before(scalar) && !carried_.contains(scalar));
  }

  const Compute* compute_of(Variable variable) const {
    const auto found = computes_.find(origin(variable));
    return found != computes_.end() ? found->second : nullptr;
  }

  // How much more than the counter it is, if that is known.
  std::optional<std::int64_t> offset_of(Variable variable) const {
    if (origin(variable) == Variable(loop_.counter)) return 0;
    const Compute* made = compute_of(variable);
    if (made == nullptr || !is_one_of(made->kernel, Kernel::Add, Kernel::Subtract) ||
        origin(made->inputs[0]) != Variable(loop_.counter)) {
      return std::nullopt;
    }
    const std::optional<std::int64_t> offset = small_constant(made->inputs[1]);
    return offset && made->kernel == Kernel::Subtract ? std::optional(-*offset) : offset;
  }

  const Check* first_check() const {
    for (const BlockId id : blocks_) {
      for (const Instruction& instruction : flow_[id].instructions) {
        if (const auto* check = std::get_if<Check>(&instruction.operation))
          return facts_.members.contains(number_of(instruction.fails_to)) ? nullptr : check;
        if (!std::holds_alternative<Poll>(instruction.operation) &&
            !std::holds_alternative<Compute>(instruction.operation))
          return nullptr;
      }
    }
    return nullptr;
  }

  bool find_counter() {
    const Check* check = first_check();
    const Compute* test = check != nullptr ? compute_of(check->condition) : nullptr;
    if (test == nullptr || test->kernel != (check->expected ? Kernel::Less : Kernel::LessEqual)) return false;
    loop_.counter = test->inputs[check->expected ? 0 : 1];
    loop_.stop = test->inputs[check->expected ? 1 : 0];
    if (flow_[loop_.counter].dtype != DType::Int64 || !carried_.contains(loop_.counter) || !is_steady(loop_.stop))
      return false;
    const auto goes_back = [&](BlockId id) { return std::get<Jump>(flow_[id].end).target == loop_.head; };
    const auto fails_back = [&](BlockId id) {
      return std::ranges::count(flow_[id].instructions, loop_.head, &Instruction::fails_to) > 0;
    };
    std::int64_t steps = 0;
    for (const auto& [target, source, closes] : assignments_) {
      if (target != Variable(loop_.counter)) continue;
      if (!closes || offset_of(source) != 1) return false;
      ++steps;
    }
    return steps == std::ranges::count_if(blocks_, goes_back) && std::ranges::none_of(blocks_, fails_back);
  }

  bool is_tally(Variable variable) const {
    if (!std::holds_alternative<ScalarId>(variable) || flow_[std::get<ScalarId>(variable)].dtype != DType::Int64)
      return false;
    std::set<Variable> counts{variable};
    for (std::size_t known = 0; std::exchange(known, counts.size()) < counts.size();) {
      for (const auto& [output, compute] : computes_) {
        if (counts.contains(compute->inputs[0])) counts.insert(output);
      }
      for (const auto& [target, source, closes] : assignments_) {
        if (counts.contains(source)) counts.insert(target);
      }
    }
    const auto is_misused = [&](Variable count) {
      return used_.contains(count) || (count != variable && is_from_before(count));
    };
    const auto is_replaced = [&](const Assignment& each) {
      return counts.contains(each.target) && !counts.contains(each.source);
    };
    return std::ranges::none_of(counts, is_misused) && std::ranges::none_of(assignments_, is_replaced);
  }

  bool find_tallies() {
    for (const Variable variable : carried_) {
      if (variable == Variable(loop_.counter)) continue;
      if (!is_tally(variable)) return false;
      loop_.tallies.push_back(std::get<ScalarId>(variable));
    }
    return true;
  }

  std::set<Rows> parts_viewed_by(ArrayId array) {
    return is_from_before(array) ? std::set<Rows>{{array, any_part, 0}} : parts_[array];
  }

  std::set<Rows> parts_selected_by(const Select& select) {
    const auto whole = std::get<ArrayId>(origin(select.source));
    for (int axis = 0; const Select::Subscript& subscript : select.subscripts) {
      const bool picks = subscript.kind == Select::Subscript::Kind::Index && is_from_before(whole);
      if (const std::optional<std::int64_t> offset = picks ? offset_of(subscript.start) : std::nullopt)
        return {{whole, axis, *offset}};
      axis += subscript.kind == Select::Subscript::Kind::NewAxis ? 0 : 1;
    }
    return parts_viewed_by(select.source);
  }

  void follow_views() {
    for (bool grew = true; std::exchange(grew, false);) {
      const auto add = [&](ArrayId view, const std::set<Rows>& parts) {
        for (const Rows& part : parts) grew = parts_[view].insert(part).second || grew;
      };
      for (const Select* select : selects_) add(select->output, parts_selected_by(*select));
      for (const Review* review : reviews_) add(review->output, parts_viewed_by(review->source));
      for (const auto& [target, source, closes] : assignments_) {
        if (const auto* array = std::get_if<ArrayId>(&target)) add(*array, parts_viewed_by(std::get<ArrayId>(source)));
      }
    }
  }

  std::set<Rows> parts_in(const std::set<Variable>& variables) {
    std::set<Rows> all;
    for (const Variable variable : variables) {
      if (const auto* array = std::get_if<ArrayId>(&variable)) all.merge(parts_viewed_by(*array));
    }
    return all;
  }

  bool find_rows() {
    follow_views();
    const std::set<Rows> touched = parts_in(used_);
    for (const Rows& rows : parts_in(written_)) {
      if (rows.axis == any_part) return false;
      loop_.written.push_back(rows);
      for (const Rows& other : touched) {
        if (other.array == rows.array && other != rows) return false;
        const Overlap pair{rows.array, other.array};
        if (other != rows && (sources_.marks(rows.array) & sources_.marks(other.array)) != 0 &&
            std::ranges::count(loop_.suspects, pair) == 0)
          loop_.suspects.push_back(pair);
      }
    }
    std::int64_t most_trips = small_constant(loop_.stop).value_or(most_offset);
    for (const auto& [array, axis, offset] : loop_.written) most_trips = std::min(most_trips, flow_[array].shape[axis]);
    loop_.most_work *= static_cast<double>(most_trips);
    return true;
  }

  void list_inputs() {
    std::set<Variable> all = used_;
    for (const auto& [output, compute] : computes_) all.insert(compute->inputs[0]);
    for (const Select* select : selects_) all.insert(select->source);
    for (const Review* review : reviews_) all.insert(review->source);
    for (const Assignment& each : assignments_) all.insert(each.source);
    all.erase(ScalarId::None);
    std::erase_if(all, [&](Variable variable) {
      const auto* scalar = std::get_if<ScalarId>(&variable);
      return !is_from_before(variable) || (scalar != nullptr && flow_[*scalar].is_constant);
    });
    // An array brings its extents along.
    for (const Variable variable : std::set(all)) {
      const auto* array = std::get_if<ArrayId>(&variable);
      for (const ScalarId extent : array != nullptr ? flow_[*array].extents : std::vector<ScalarId>())
        all.erase(extent);
    }
    loop_.inputs.assign(all.begin(), all.end());
  }

  const Flow& flow_;
  const Control& control_;
  const Sources& sources_;
  const Control::Facts& facts_;
  IndependentLoop loop_;
  std::vector<BlockId> blocks_;
  std::vector<Assignment> assignments_;
  std::map<Variable, const Compute*> computes_;
  std::vector<const Select*> selects_;
  std::vector<const Review*> reviews_;
  std::set<Variable> used_;  // Other than to be viewed, assigned, or have a small constant added.
  std::set<Variable> written_;
  std::map<Variable, Variable> origins_;
  std::set<Variable> carried_;
  std::map<ArrayId, std::set<Rows>> parts_;  // Of the arrays from before the loop, that a variable may view.
};

}  // namespace

std::optional<IndependentLoop> IndependentLoop::at(BlockId head, const Flow& flow, const Control& control,
                                                   const Sources& sources) {
  const Control::Facts& facts = control[head];
  if (!facts.heads_loop || facts.has_side_entry || head == BlockId{0}) return std::nullopt;
  bool all_jump = true;
  facts.members.each(
      [&](std::size_t block) { all_jump = all_jump && std::holds_alternative<Jump>(flow.blocks[block].end); });
  return all_jump ? Independence(head, flow, control, sources).find() : std::nullopt;
}

}  // namespace rp::flow
