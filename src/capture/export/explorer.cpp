// A region that was recorded astray is as right as any other, since it guards the outcomes that it was given.
#include "capture/export/explorer.h"

#include <algorithm>

#include "capture/interpreter/interpreter.h"
#include "capture/jit/record_region.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

constexpr int max_calls = 2000;
constexpr int max_calls_for_combinations = 256;
constexpr std::int64_t max_work = 1'000'000;  // In recorded nodes and decisions.
constexpr std::int64_t work_per_region = 100;
constexpr std::size_t max_variants = 64;  // At one position.
constexpr int max_decisions_in_region = 3;
// After so many replays in a row, a loop is unlikely to show anything new.
constexpr int patience_with_example = 20'000;
constexpr int patience_astray = 200;
constexpr int replays_per_recording = 50;

// By input of its fragment, whether a program can use the region for slices of other lengths.
std::vector<bool> stretching_inputs(const Region& region) {
  std::vector<bool> stretches(region.fragment->inputs.size());
  const LengthUses& uses = region.lengths;
  std::vector<bool> follows(region.fragment->graph.buffers.size());  // Its length may be that of one of them.
  bool is_rigid = false;
  for (const Action& action : region.prelude) {
    if (action.builtin != select_view) continue;
    const auto argument = std::ranges::find(region.inputs, action.out) - region.inputs.begin();
    if (argument == std::ssize(region.inputs)) continue;
    const int input = region.fragment->arguments[argument];
    stretches[input] = true;
    if (std::ranges::count(uses.slices, action.out) == 0) continue;
    follows[region.fragment->inputs[input].view.buffer] = true;
    is_rigid = is_rigid || std::ranges::count(uses.rigid_inputs, action.out) > 0;
  }
  for (const graph::Node& node : region.fragment->graph.nodes) {
    const auto does_follow = [&](const graph::View& view) { return follows[view.buffer]; };
    if (element_count(node.output.shape) > 1 && std::ranges::any_of(node.inputs, does_follow))
      follows[node.output.buffer] = true;
  }
  is_rigid = is_rigid || std::ranges::any_of(uses.rigid_buffers, [&](graph::BufferId id) { return follows[id]; });
  return is_rigid ? std::vector<bool>(stretches.size()) : stretches;
}

// Regions with one fingerprint do the same.
std::uint64_t fingerprint_of(const Region& region, std::uint64_t hash) {
  for (const Action& action : region.prelude) {
    for (const Register operand : {action.a, action.b, action.c}) {
      PyObject* constant = operand < 0 ? region.constants[~operand].get() : nullptr;
      hash =
          mix(mix(hash, static_cast<std::uint64_t>(operand)), action.kind == Action::Kind::Equal ? nullptr : constant);
      if (constant != nullptr && is_atom(constant))
        hash = mix(hash, static_cast<std::uint64_t>(PyObject_Hash(constant)));
    }
    hash = mix(mix(hash, static_cast<std::uint64_t>(action.kind)), static_cast<std::uint64_t>(action.number));
  }
  if (region.fragment == nullptr) return hash;
  const std::vector<bool> stretches = stretching_inputs(region);
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    const auto& [view, traits, captured, wrapping, buffers] = region.fragment->inputs[i];
    hash = mix(hash,
               static_cast<std::uint64_t>(traits.dtype) << 2 | (traits.writable ? 2U : 0U) | (traits.weak ? 1U : 0U));
    for (const Shape* numbers : {&view.shape, &view.strides}) {
      const bool is_free = stretches[i] && numbers == &view.shape;
      for (const std::int64_t number : *numbers)
        hash = mix(hash, static_cast<std::uint64_t>(is_free ? number > 1 : number));
    }
  }
  return hash;
}

bool is_by_user(const Frames& frames) {
  const auto writer =
      std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) { return frame.code->is_visible(); });
  return writer == frames.rend() || writer->code->author != Author::Reprise;
}

// True if the user's code goes straight from here to a `raise`, as when it words the message.
bool is_about_to_raise(const Frames& frames) {
  const auto frame =
      std::find_if(frames.rbegin(), frames.rend(), [](const Frame& each) { return each.code->author == Author::User; });
  if (frame == frames.rend()) return false;
  for (const Instruction& instruction : std::span(frame->code->instructions).subspan(frame->pc)) {
    if (instruction.op == Op::Raise) return true;
    if (instruction.jumps() || instruction.op == Op::Return || instruction.op == Op::Yield) break;
  }
  return false;
}

ExportRefusal side_effect_at(const Location& location) { return {location, Refused::ChangesObject}; }

}  // namespace

std::vector<Ref> entry_slots(PyObject* function, PyObject* arguments) {
  std::vector<Ref> slots(Frame::first_local + 2);
  slots[Frame::first_local] = Ref::borrow(function);
  const Ref items = checked(PySequence_Tuple(arguments));
  for (PyObject* argument : items_of(items)) slots.push_back(Ref::borrow(argument));
  return slots;
}

void abandon_call(Stack& stack) {
  if (stack.frames.empty()) return;
  PyErr_SetNone(PyExc_GeneratorExit);
  stack.unwind();
  while (!stack.frames.empty()) run_unrecorded(stack);
}

Explorer::Explorer(PyObject* function, PyObject* make_arguments, PyObject* see_result, const Lengths& lengths)
    : function_(function), make_arguments_(make_arguments), see_result_(see_result) {
  cache_.profile.steering = this;
  cache_.profile.lengths = lengths;
  entry_ = cache_.entry_for(std::ssize(fresh_slots()) - Frame::first_local - 2, nullptr);
  start_again();
  while (calls_ < max_calls && work_ < max_work) {
    std::deque<Decisions>& plans = untried_.empty() && calls_ < max_calls_for_combinations ? combinations_ : untried_;
    if (plans.empty()) break;
    Decisions plan = std::move(plans.front());
    plans.pop_front();
    walk(std::move(plan));
    // Only a second call can tell which objects outlast one.
    if (std::exchange(learnt_, false) || (calls_ == 1 && cache_.positions().size() > 1)) start_again();
  }
}

std::vector<const Region*> Explorer::regions_at(const Frames& frames) {
  std::vector<const Region*> regions;
  if (const Position* position = cache_.position_of(frames)) {
    for (const Variant& variant : position->variants) {
      if (!variant.retired) regions.push_back(variant.region.get());
    }
  }
  return regions;
}

std::vector<DeadEnd> Explorer::dead_ends_at(const Frames& frames) { return dead_ends_[cache_.position_of(frames)]; }

void Explorer::refuse_change_of(PyObject* object) const {
  if (const auto found = targets_.find(object); found != targets_.end()) throw side_effect_at(found->second.location);
  if (!own_targets_.contains(object)) throw side_effect_at({});
}

void Explorer::refuse_write_to(const flow::Array& array) const {
  auto write = std::ranges::find(writes_, array.shape, &std::pair<Shape, Location>::first);
  if (write == writes_.end()) write = writes_.begin();
  throw ExportRefusal{write != writes_.end() ? write->second : Location(), Refused::WritesOutsideArray};
}

bool Explorer::decide(bool actual) {
  // Once it has read the arguments, Reprise's own code branches only on structure, or to refuse.
  if (!is_at_entry_ && !is_by_user(walk_->stack.frames)) return actual;
  // Paths multiply within a region, but only add up across regions. A transform has to stay within one.
  if (!replay::is_transform_open() && ++decisions_in_region_ > max_decisions_in_region) {
    decisions_in_region_ = 1;
    learnt_ |= cache_.profile.boundaries.emplace(walk_->stack.frame().site(), Reason::Branch).second;
  }
  const std::size_t next = walk_->taken.size();
  const bool outcome = next < walk_->plan.size() ? walk_->plan[next] : actual;
  walk_->taken.push_back(outcome);
  walk_->is_astray |= outcome != actual;
  if (outcome != actual) walk_->is_absurd |= !walk_->stack.frame().code->is_visible();
  return outcome;
}

bool Explorer::outlasts_call(PyObject* object) {
  const int first_call = is_at_entry_ ? -1 : calls_;
  return holders_.try_emplace(object, Sighting{Ref::borrow(object), first_call}).first->second.call < calls_;
}

void Explorer::note_effect(PyObject* target) {
  if (!is_by_user(walk_->stack.frames)) {
    own_targets_.try_emplace(target, Ref::borrow(target));
    return;
  }
  const Sighting now{Ref::borrow(target), calls_, locate(walk_->stack.frames)};
  const bool is_outside = targets_.try_emplace(target, now).first->second.call < calls_ || outlasts_call(target);
  if (is_outside && !side_effect_) side_effect_ = now.location;
}

void Explorer::note_rigid_call() {
  if (!rigid_call_ && !walk_->stack.frames.empty()) rigid_call_ = locate(walk_->stack.frames);
}

void Explorer::note_nodes(std::size_t count) {
  if (count > node_lines_.size()) node_lines_.resize(count, locate(walk_->stack.frames));
}

void Explorer::note_writes(const replay::Fragment& fragment) {
  const std::span nodes =
      std::span(fragment.graph.nodes).first(std::min(fragment.graph.nodes.size(), node_lines_.size()));
  for (const replay::Fragment::Input& input : fragment.inputs) {
    const auto write =
        std::ranges::find(nodes, input.view.buffer, [](const graph::Node& node) { return node.output.buffer; });
    if (write != nodes.end()) writes_.emplace_back(input.view.shape, node_lines_[write - nodes.begin()]);
  }
}

void Explorer::start_again() {
  for (Position* position : cache_.positions()) position->variants.clear();
  decisions_.clear();
  by_fingerprint_.clear();
  dead_ends_.clear();
  planned_.clear();
  combinations_.clear();
  untried_ = {Decisions()};
  is_crowded_ = false;
}

void Explorer::walk(Decisions plan) {
  Walk walk{std::move(plan)};
  walk_ = &walk;
  ++calls_;
  walk.stack.frames = entry();
  for (Ref& slot : fresh_slots()) walk.stack.push(std::move(slot));
  try {
    advance_to_end();
  } catch (const ExportRefusal&) {
    abandon_call(walk.stack);
    throw;
  }
  abandon_call(walk.stack);
  check(PyErr_CheckSignals());
}

void Explorer::advance_to_end() {
  Stack& stack = walk_->stack;
  for (int replays = 0; !stack.frames.empty();) {
    Position* position = cache_.position_of(stack.frames);
    if (position == nullptr) throw ExportRefusal{locate(stack.frames), Refused::TooManyBranches};
    const bool follows_plan = walk_->taken.size() < walk_->plan.size();
    const std::size_t known = by_fingerprint_.size();
    const bool replayed = replay(*position);
    if (!replayed && (work_ >= max_work || !record(*position))) return;
    replays = follows_plan || by_fingerprint_.size() > known ? 0 : replays + (replayed ? 1 : replays_per_recording);
    if (replays > (walk_->is_astray ? patience_astray : patience_with_example) && !stack.frames.empty()) return;
  }
  invoke(see_result_, stack.outcome.object);
}

bool Explorer::replay(Position& position) {
  Stack& stack = walk_->stack;
  std::vector<PyObject*> entry;
  for (const Value& slot : stack.slots) entry.push_back(slot.object);
  const auto planned = walk_->plan.begin() + std::min(std::ssize(walk_->taken), std::ssize(walk_->plan));
  for (const Variant& variant : position.variants) {
    const Decisions& decisions = decisions_[&variant];
    const auto [own, wanted] = std::mismatch(decisions.begin(), decisions.end(), planned, walk_->plan.end());
    if (variant.retired || (own != decisions.end() && wanted != walk_->plan.end())) continue;
    Ref result;
    std::vector<Value> slots;
    stack.hide_handled();
    const bool applies = variant.region->run(entry, result, slots);
    if (applies) {
      stack.frames = variant.region->frames;
      stack.slots.swap(slots);
      stack.outcome = {std::move(result)};
    }
    stack.show_handled();
    if (!applies) continue;
    walk_->taken.insert(walk_->taken.end(), decisions.begin(), decisions.end());
    walk_->trail.clear();
    plan_alternatives(variant, false);
    return true;
  }
  return false;
}

// Returns whether the call can go on.
bool Explorer::record(Position& position) {
  Stack& stack = walk_->stack;
  const std::size_t first_decision = walk_->taken.size();
  const std::size_t known_loops = cache_.profile.loops.size();
  is_at_entry_ = &position == entry_;
  decisions_in_region_ = 0;
  node_lines_.clear();
  Recorded outcome = record_region(stack, cache_.profile, {});
  if (side_effect_) throw side_effect_at(*side_effect_);
  learnt_ |= cache_.profile.loops.size() > known_loops;
  work_ += std::ssize(node_lines_) + static_cast<std::int64_t>(walk_->taken.size() - first_decision) + work_per_region;
  const bool decided = walk_->taken.size() > first_decision;
  if (decided) walk_->trail.clear();

  const std::optional<Interruption>& interruption = outcome.interruption;
  std::optional<DeadEnd> end;
  if (interruption && is_step(interruption->reason)) {
    end = dead_end_at(*interruption);
  } else if (!interruption && stack.raised) {
    end = {{outcome.start}, true, stack.outcome.object};
  } else if (outcome.region == nullptr) {
    end = {{interruption ? locate(stack.frames) : outcome.start, outcome.refusal, interruption}};
  }
  if (end) {
    // A transform that stayed open on one path must still be recorded on the others.
    std::erase_if(cache_.profile.boundaries, [](const auto& known) { return known.second == Reason::OpenTransform; });
    if (const std::size_t count = walk_->taken.size() - first_decision; count <= max_variants)
      plan_turns(count, untried_);
    end_path(position, std::move(*end));
    return false;
  }
  const std::size_t known = by_fingerprint_.size();
  Variant* variant = keep(position, std::move(outcome.region), first_decision);
  if (variant == nullptr) return false;
  const bool is_new = by_fingerprint_.size() > known;
  if (is_new && !decided) walk_->trail.emplace_back(&position, variant);
  plan_alternatives(*variant, is_new);
  return true;
}

// Gives the same region from an earlier call if there is one, and null if there is no room.
Variant* Explorer::keep(Position& position, std::unique_ptr<Region> region, std::size_t first_decision) {
  Decisions decisions(walk_->taken.begin() + static_cast<std::ptrdiff_t>(first_decision), walk_->taken.end());
  const std::uint64_t fingerprint = fingerprint_of(*region, mix(std::hash<Decisions>()(decisions), &position));
  if (const auto same = by_fingerprint_.find(fingerprint); same != by_fingerprint_.end()) return same->second;
  // The example's own loop must leave room for the way out of it.
  if (position.variants.size() >= (walk_->is_astray ? max_variants : max_variants * 3 / 4)) {
    is_crowded_ = true;
    return nullptr;
  }
  if (region->fragment != nullptr) note_writes(*region->fragment);
  Variant& variant = position.variants.emplace_back(Variant{std::move(region)});
  decisions_[&variant] = std::move(decisions);
  return by_fingerprint_[fingerprint] = &variant;
}

// The variant's decisions are the last ones that were taken.
void Explorer::plan_alternatives(const Variant& variant, bool is_new) {
  const std::size_t count = decisions_[&variant].size();
  if (count == 0) return;
  if (planned_.emplace(&variant, walk_->context).second) plan_turns(count, is_new ? untried_ : combinations_);
  if (walk_->deciders.insert(&variant).second) walk_->context += mix(0, &variant);
}

void Explorer::plan_turns(std::size_t count, std::deque<Decisions>& plans) {
  const Decisions& taken = walk_->taken;
  for (std::size_t turn = std::max(taken.size() - count, walk_->plan.size()); turn < taken.size(); ++turn) {
    plans.emplace_back(taken.begin(), taken.begin() + static_cast<std::ptrdiff_t>(turn + 1)).back().flip();
  }
}

// A break refuses the whole export, unless it is on the way to an exception.
DeadEnd Explorer::dead_end_at(const Interruption& interruption) {
  Stack& stack = walk_->stack;
  const Location location = locate(stack.frames);
  if (interruption.reason != Reason::Raises && !is_about_to_raise(stack.frames)) {
    throw ExportRefusal{location, {}, interruption};
  }
  if (interruption.reason != Reason::Raises && walk_->is_astray) return {{location}, true};
  for (int turn = 0; turn < patience_astray && !stack.frames.empty(); ++turn) run_unrecorded(stack);
  if (stack.frames.empty() && stack.raised) return {{location}, true, stack.outcome.object};
  return {{location, Refused::CatchesOperation}};
}

// What leads only to here is dropped, so that a program fails as soon as it has decided to.
void Explorer::end_path(Position& position, DeadEnd end) {
  if (!walk_->is_astray && !learnt_) {
    if (!end.exception) throw ExportRefusal(std::move(end.cause));
    restore_exception(std::move(end.exception));
    throw PythonError{};
  }
  for (const auto& step : walk_->trail) step.second->retired = true;
  if (walk_->is_absurd) {
    is_crowded_ |= !end.raises;
    return;
  }
  dead_ends_[walk_->trail.empty() ? &position : walk_->trail.front().first].push_back(std::move(end));
}

}  // namespace rp::capture
