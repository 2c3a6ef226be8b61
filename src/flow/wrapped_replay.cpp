#include "flow/wrapped_replay.h"

#include <algorithm>
#include <functional>
#include <map>

#include "autograd/batch.h"
#include "autograd/tangents.h"
#include "autograd/tape.h"
#include "flow/wrapped_tape.h"
#include "reprise/scopes.h"
#include "tensor/aliases.h"
#include "tensor/audit.h"

namespace rp::flow {
namespace {

using autograd::LevelSet;
using LevelSets = std::vector<LevelSet>;

constexpr int untracked = -1;

// What is known of a flow's variables beyond the flow itself.
struct PartTable {
  LevelSets entry;
  std::map<BlockId, LevelSets> exits;
  std::map<std::int32_t, LevelSets> logs;
  std::vector<bool> is_written;  // By whole value of the entry.
  LevelSet all_levels = 0;
  std::int64_t elements = 0;  // That its graphs compute.
};

// A value on its way into the flow.
struct Entering {
  FlowValue value;
  std::size_t origin;  // The whole value that it is a part of.
  LevelSet levels = 0;
  int tracked = untracked;  // The input of the upper tape's node that it views.

  const Tensor* tensor() const { return std::get_if<Tensor>(&value); }
};

// An array on its way out.
struct Leaving {
  Tensor* tensor;
  LevelSet levels;
  int tracked = untracked;
};

const detail::Storage* storage_of(const Tensor& x) { return x.defined() ? x.handle().storage : nullptr; }

Tensor view_like(const Tensor& whole, ops::Layout layout, const Tensor& like) {
  Tensor view = ops::alias(whole, std::move(layout));
  view.handle().writable = like.writable();
  return view;
}

// Puts `jvp` or `vmap` back on arrays, so that those which share memory share a trace.
class Rewrapper {
 public:
  explicit Rewrapper(ops::Transform& level) : level_(level) {}

  void remember(const Tensor& value, const Tensor& tangent, const Tensor& whole) {
    handles_.try_emplace({&value.handle(), storage_of(tangent)}, whole);
    storages_.try_emplace({storage_of(value), storage_of(tangent)}, whole);
    held_.insert(held_.end(), {value, tangent});
  }

  Tensor wrap(const Tensor& value, const Tensor& tangent) {
    if (const auto same = handles_.find({&value.handle(), storage_of(tangent)}); same != handles_.end())
      return same->second;
    const auto known = storages_.find({storage_of(value), storage_of(tangent)});
    const std::int64_t count = element_count(ops::base_of(value).shape);
    Tensor whole;
    if (known == storages_.end() && value.size() == count && ops::is_row_major(ops::layout_of(value))) {
      whole = trace(value, tangent);
    } else {
      ops::Layout layout = ops::layout_of(value);
      if (!tangent.defined()) layout.shape.erase(0), layout.strides.erase(0);
      whole = view_like(known != storages_.end() ? known->second : trace_all(value, tangent, count), layout, value);
    }
    remember(value, tangent, whole);
    return whole;
  }

 private:
  using Key = std::pair<const void*, const void*>;

  Tensor trace(const Tensor& value, const Tensor& tangent) const {
    return tangent.defined() ? static_cast<autograd::TangentLevel&>(level_).pair_with_own(value, tangent)
                             : static_cast<autograd::BatchLevel&>(level_).wrap(value, 0);
  }

  Tensor trace_all(const Tensor& value, const Tensor& tangent, std::int64_t count) const {
    const std::int64_t size = tangent.defined() ? 0 : value.shape()[0];
    const ops::Layout all = ops::dense_layout(tangent.defined() ? Shape{count} : Shape{size, count / size});
    return trace(ops::alias(value, all), tangent.defined() ? ops::alias(tangent, all) : tangent);
  }

  ops::Transform& level_;
  std::map<Key, Tensor> handles_;
  std::map<Key, Tensor> storages_;
  Tensors held_;  // So that no key is used again.
};

// Tracks the parts of a flow's arrays, for as long as the flow runs.
class PartTape : public Scope {
 public:
  PartTape() : Scope(new autograd::TapeLevel(ops::Level::Kind::Tape)) { ops::this_thread.first_transform = &level(); }

  autograd::TapeLevel& tape() const { return static_cast<autograd::TapeLevel&>(level()); }
};

// One run. It peels off a transform at a time, and puts each back once the rest have run.
class Unwrapping {
 public:
  // Compiles or runs the flow. It may leave no outcome.
  using Inner = std::function<bool(std::span<const FlowValue> parts, std::span<const Entering> entry)>;

  Unwrapping(const PartTable& table, FlowOutcome& outcome, Inner inner)
      : table_(table), outcome_(outcome), inner_(std::move(inner)) {}

  bool run(std::span<const FlowValue> values) {
    std::vector<Entering> entry;
    for (const FlowValue& value : values) entry.push_back({value, entry.size()});
    return descend(entry, transforms_.size());
  }

  Refusal refusal = Refused::SeveralTransforms;

 private:
  bool is_written(const Entering& item) const {
    return item.origin < table_.is_written.size() && table_.is_written[item.origin];
  }

  bool descend(const std::vector<Entering>& entry, std::size_t count) {
    if (count == 0) return run_parts(entry);
    ops::Transform& level = *transforms_[count - 1];
    const auto is_usable = [&](const Entering& item) {
      return item.tensor() == nullptr || autograd::is_usable(level, *item.tensor());
    };
    if (!std::ranges::all_of(entry, is_usable)) return false;
    const ops::Override checked(ops::alias_check, nullptr);
    const ops::Override audited(ops::audit, nullptr);
    if (level.is_tape()) return under_tape(static_cast<autograd::TapeLevel&>(level), entry, count - 1);
    return under_wrapper(level, entry, count - 1);
  }

  static bool is_traced(const Entering& item, const ops::Level& level) {
    return item.tensor() != nullptr && ops::trace_at(*item.tensor(), level) != nullptr;
  }

  bool under_wrapper(ops::Transform& level, const std::vector<Entering>& entry, std::size_t position) {
    const LevelSet bit = autograd::bit_of(position);
    const bool has_tangents = level.differentiates();
    std::vector<Entering> inner;
    inner.reserve(2 * entry.size());
    Rewrapper rewrapper(level);
    for (const Entering& item : entry) {
      inner.push_back(item);
      if (!is_traced(item, level)) continue;
      const Tensor& x = *item.tensor();
      if (is_written(item)) autograd::before_unseen_write(level, x);
      const Tensor value = ops::lower(x);
      const Tensor tangent = has_tangents ? static_cast<autograd::TangentLevel&>(level).own_tangent_of(x) : Tensor();
      inner.back() = {value, item.origin, item.levels | bit, item.tracked};
      if (has_tangents) inner.push_back({tangent, item.origin});
      rewrapper.remember(value, tangent, x);
    }
    if (!descend(inner, position)) return false;
    for (const Entering& item : entry) {
      if (is_written(item) && is_traced(item, level)) autograd::after_unseen_write(level, *item.tensor());
    }
    std::size_t kept = 0;
    for (std::size_t i = 0; i < leaving_.size(); ++i) {
      const Leaving& array = leaving_[kept++] = leaving_[i];
      if ((array.levels & bit) == 0) continue;
      *array.tensor = rewrapper.wrap(*array.tensor, has_tangents ? *leaving_[++i].tensor : Tensor());
    }
    leaving_.resize(kept);
    return true;
  }

  bool under_tape(autograd::TapeLevel& tape, const std::vector<Entering>& entry, std::size_t position) {
    const auto is_tracked = [&](const Entering& item) { return is_traced(item, tape); };
    if (std::ranges::none_of(entry, is_tracked)) return descend(entry, position);
    const autograd::Transforms outer = std::span(transforms_).first(position);
    if (is_hidden(tape) || ops::this_thread.first_transform->is_tape() ||
        std::ranges::any_of(outer, &ops::Level::is_tape))
      return false;
    node_ = std::make_shared<WrappedTape>(outer);
    std::vector<Entering> inner = entry;
    for (Entering& item : inner) {
      if (is_tracked(item) && !add_tracked(item, outer)) return false;
    }
    if (needs_too_many_sweeps(outer)) return refusal = Refused::SweepPerExample, false;
    if (!descend(inner, position)) return false;

    Tensors outputs;
    std::map<std::pair<const detail::Handle*, int>, Tensor> views;
    for (std::size_t i = 0; i < entry.size(); ++i) {
      if (inner[i].tracked != untracked) views[{&inner[i].tensor()->handle(), inner[i].tracked}] = *entry[i].tensor();
      if (entry[i].tensor() != nullptr && is_written(entry[i])) add_output(tape, *entry[i].tensor(), outer, outputs);
    }
    Tensors held;
    for (const Leaving& array : leaving_) {
      if (array.tracked == untracked) {
        add_output(tape, *array.tensor, outer, outputs);
        continue;
      }
      Tensor& view = views[{&array.tensor->handle(), array.tracked}];
      if (!view.defined()) view = view_like(operands_[array.tracked], ops::layout_of(*array.tensor), *array.tensor);
      held.push_back(std::exchange(*array.tensor, view));
    }
    if (!outputs.empty()) tape.record_in_place(node_, ops::OperandList(operands_), outputs, {});
    return true;
  }

  // The node's inputs are whole storages.
  bool add_tracked(Entering& item, autograd::Transforms outer) {
    const Tensor x = *item.tensor();
    item.value = ops::lower(x);
    item.tracked = static_cast<int>(std::ranges::find(operands_, storage_of(x), storage_of) - operands_.begin());
    if (item.tracked < std::ssize(operands_)) return true;
    Tensors parts;
    const Tensor& whole = operands_.emplace_back(ops::alias(x, ops::base_of(x)));
    const LevelSet levels = autograd::take_apart(ops::lower(whole), outer, parts).parts[0].levels;
    const Tensor& value = values_.emplace_back(parts[0]);
    node_->inputs.push_back({autograd::make_leaf(ops::layout_of(value), value.dtype()), levels});
    return ops::trace_of(value) == nullptr && !ops::may_overlap_itself(ops::layout_of(value));
  }

  // Examples that share a tracked array each need a sweep of the whole batch. Past some size, regions are quicker.
  bool needs_too_many_sweeps(autograd::Transforms outer) const {
    constexpr double most_elements = 200'000;
    double sweeps = 1;
    for (std::size_t position = 0; position < outer.size(); ++position) {
      const LevelSet bit = autograd::bit_of(position);
      const auto is_shared = [&](const WrappedTape::Input& input) { return (input.levels & bit) == 0; };
      if (outer[position]->differentiates() || (table_.all_levels & bit) == 0) continue;
      if (std::ranges::any_of(node_->inputs, is_shared))
        sweeps *= static_cast<double>(static_cast<const autograd::BatchLevel*>(outer[position])->size);
    }
    return (sweeps - 1) * static_cast<double>(table_.elements) > most_elements;
  }

  // The storage of `x` becomes an output of the node, if the run has made it from a tracked array.
  void add_output(const autograd::TapeLevel& tape, const Tensor& x, autograd::Transforms outer, Tensors& outputs) {
    const auto changed = edges_.find(&ops::memory_of(x));
    if (changed == edges_.end() || changed->second.node == nullptr) return;
    const Tensor& whole = outputs.emplace_back(ops::alias(x, ops::base_of(x)));
    Tensors parts;
    const autograd::Wrapping wrapping =
        autograd::take_apart(ops::trace_at(whole, tape) != nullptr ? ops::lower(whole) : whole, outer, parts);
    std::vector<WrappedTape::Part>& described = node_->outputs.emplace_back();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      autograd::Edge edge = std::exchange(edges_[&ops::memory_of(parts[i])], {});
      const ops::Layout& layout = ops::layout_of(parts[i]);
      if (edge.node != nullptr && layout != edge.node->outputs[edge.slot].base) edge.view = autograd::share(layout);
      described.push_back({wrapping.parts[i], std::move(edge)});
    }
  }

  bool run_parts(const std::vector<Entering>& entry) {
    if (!std::ranges::equal(entry, table_.entry, {}, &Entering::levels)) return false;
    std::vector<FlowValue> parts;
    parts.reserve(entry.size());
    for (const Entering& item : entry) parts.push_back(item.value);
    if (node_ != nullptr) return run_on_own_tape(entry, parts);
    if (!inner_(parts, entry)) return false;
    list_leaving();
    return true;
  }

  bool run_on_own_tape(const std::vector<Entering>& entry, std::vector<FlowValue>& parts) {
    PartTape own;
    Tensors leaves;
    for (std::size_t i = 0; i < values_.size(); ++i)
      leaves.push_back(own.tape().track(values_[i], node_->inputs[i].leaf, 0));
    for (std::size_t i = 0; i < entry.size(); ++i) {
      const Tensor* x = entry[i].tensor();
      if (entry[i].tracked != untracked) parts[i] = view_like(leaves[entry[i].tracked], ops::layout_of(*x), *x);
    }
    if (!inner_(parts, entry)) return false;
    list_leaving();
    const auto note_edge = [&](const Tensor& x) {
      const autograd::TapeTrace* trace = autograd::tape_trace_of(x);
      if (trace == nullptr || trace->node->kind == autograd::Node::Kind::Leaf) return;
      edges_[&ops::memory_of(x)] = {trace->node, nullptr, trace->slot};
    };
    for (const FlowValue& part : parts) {
      if (const auto* x = std::get_if<Tensor>(&part)) note_edge(*x);
    }
    for (Leaving& array : leaving_) {
      note_edge(*array.tensor);
      const auto leaf = std::ranges::find(leaves, storage_of(*array.tensor), storage_of);
      if (leaf == leaves.end()) continue;
      array.tracked = static_cast<int>(leaf - leaves.begin());
      for (std::size_t i = 0; i < entry.size(); ++i) {
        if (entry[i].tracked == array.tracked && array.tensor->is(std::get<Tensor>(parts[i])))
          *array.tensor = *entry[i].tensor();
      }
    }
    own.close();
    for (const Entering& item : entry) {
      if (item.tensor() != nullptr) ops::trace_of(*item.tensor());
    }
    for (const Leaving& array : leaving_) ops::trace_of(*array.tensor);
    return true;
  }

  void list_leaving() {
    if (outcome_.exit == BlockId::None) return;
    const auto list = [&](FlowValue* values, const LevelSets& levels) {
      for (std::size_t i = 0; i < levels.size(); ++i) {
        if (auto* x = std::get_if<Tensor>(&values[i])) leaving_.push_back({x, levels[i]});
      }
    };
    list(outcome_.values.data(), table_.exits.at(outcome_.exit));
    for (const auto& [log, is_word, first] : outcome_.rows) {
      if (!is_word) list(outcome_.logged.data() + first, table_.logs.at(log));
    }
  }

  const PartTable& table_;
  FlowOutcome& outcome_;
  const Inner inner_;
  const std::vector<ops::Transform*> transforms_ = autograd::upper_transforms();
  std::vector<Leaving> leaving_;

  // For an upper tape.
  std::shared_ptr<WrappedTape> node_;
  Tensors operands_;
  Tensors values_;  // The first part of each.
  std::map<const ops::Memory*, autograd::Edge> edges_;
};

class WrappedReplay final : public FlowReplay {
 public:
  WrappedReplay(PartTable table, std::unique_ptr<FlowReplay> inner)
      : table_(std::move(table)), inner_(std::move(inner)) {}

  bool run(std::span<const FlowValue> entry, std::chrono::microseconds time, FlowOutcome& outcome,
           FlagSearch* search) const override {
    const auto run_parts = [&](std::span<const FlowValue> parts, std::span<const Entering> /*entry*/) {
      return inner_->run(parts, time, outcome, search);
    };
    return ops::this_thread.mode == mode_ && Unwrapping(table_, outcome, run_parts).run(entry);
  }

  bool is_native() const override { return inner_->is_native(); }
  bool writes(std::size_t position) const override { return table_.is_written[position]; }

 private:
  const PartTable table_;
  const std::unique_ptr<FlowReplay> inner_;
  const std::uint64_t mode_ = ops::this_thread.mode;
};

PartTable table_for(const Flow& flow, const LevelSets& levels) {
  PartTable table;
  const auto levels_of = [&](const std::vector<Variable>& variables) {
    LevelSets list;
    for (const Variable variable : variables) {
      const auto* array = std::get_if<ArrayId>(&variable);
      list.push_back(array != nullptr ? levels[static_cast<std::size_t>(*array)] : 0);
      table.all_levels |= list.back();
    }
    return list;
  };
  table.entry = levels_of(flow.entry);
  for (std::size_t block = 0; block < flow.blocks.size(); ++block) {
    if (const auto* exit = std::get_if<Exit>(&flow.blocks[block].end))
      table.exits[static_cast<BlockId>(block)] = levels_of(exit->variables);
    for (const Instruction& instruction : flow.blocks[block].instructions) {
      if (const auto* log = std::get_if<Log>(&instruction.operation)) table.logs[log->log] = levels_of(log->row);
      const auto* run = std::get_if<Run>(&instruction.operation);
      if (run == nullptr) continue;
      for (const graph::Node& node : run->graph.nodes) table.elements += element_count(node.output.shape);
    }
  }
  return table;
}

}  // namespace

FlowReplay::Result compile_wrapped(Flow flow, const LevelSets& levels, std::span<const FlowValue> entry,
                                   void (*pause)()) {
  if (autograd::upper_transforms().empty()) return FlowReplay::compile(std::move(flow), entry, pause);
  PartTable table = table_for(flow, levels);
  std::vector<bool> is_written(entry.size());
  FlowReplay::Result result;
  FlowOutcome nothing;
  Unwrapping unwrapping(table, nothing, [&](std::span<const FlowValue> parts, std::span<const Entering> items) {
    result = FlowReplay::compile(std::move(flow), parts, pause);
    for (std::size_t i = 0; result.replay != nullptr && i < items.size(); ++i) {
      if (result.replay->writes(i)) is_written[items[i].origin] = true;
    }
    return false;
  });
  unwrapping.run(entry);
  if (result.replay == nullptr) return {nullptr, result.refusal ? result.refusal : unwrapping.refusal};
  table.is_written = std::move(is_written);
  return {std::make_unique<WrappedReplay>(std::move(table), std::move(result.replay))};
}

}  // namespace rp::flow
