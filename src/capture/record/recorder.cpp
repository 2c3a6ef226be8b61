#include "capture/record/recorder.h"

#include <algorithm>

#include "capture/costs.h"
#include "capture/numpy/generators.h"
#include "capture/numpy/objects.h"
#include "capture/record/escape.h"
#include "reprise/elementwise.h"
#include "reprise/indexing.h"
#include "reprise/reduction.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

constexpr std::size_t max_region_instructions = 4'000'000;
constexpr std::size_t max_items_seen = 1'000'000;

constexpr std::int64_t shortest_without_gil = 20'000;  // Estimated nanoseconds.

thread_local RegionRecorder* active = nullptr;

// The first write of a tangent to an array from an earlier region is a step, which a call that is linked whole cannot
// hold. So each array that a region makes and leaves in the frames takes the parts of a followed argument, as zeros.
void give_tangents(std::span<Value> slots, Ledger& ledger, TensorTrack& tensors) {
  const auto is_seed = [](const Value& slot) {
    return slot.object && numpy::is_array(slot.object) && numpy::is_followed(slot.object);
  };
  const auto seed = std::ranges::find_if(slots, is_seed);
  for (std::size_t i = 0; seed != slots.end() && i < slots.size(); ++i) {
    PyObject* object = ledger.peek(slots[i]);
    if (object == nullptr || !numpy::is_array(object)) continue;
    PyObject* root = numpy::root_of(object);
    if (ledger.find(root) != nullptr || !tensors.is_output(root) || tensors.base_of(root) != nullptr) continue;
    const Tensor array = tensors.shadow_of(root);
    if (!array.defined() || !is_float(array.dtype()) || !array.writable() || numpy::is_wrapped(array)) continue;
    assign(array, where(Tensor(false), sum(tensors.shadow_of(ledger.observe(*seed))), array));
  }
}

}  // namespace

RegionRecorder::RegionRecorder(const Frames& frames, std::vector<Value>& slots, Profile& profile)
    : region_(std::make_unique<Region>()),
      ledger(*region_, frames, slots, profile),
      places(ledger),
      tensors(ledger, *region_),
      in_loop(profile.links_whole_call() || is_in_closed_loop(frames, profile)),
      frames_(frames),
      profile_(profile),
      started_in_loop_(in_loop && !profile.links_whole_call()),
      last_scope_order_(ops::this_thread.clock) {
  ledger.in_loop = in_loop;
  if (frames.back().instruction().heads_loop) profile.lengths.begin_trip();
  active = this;
}

RegionRecorder::~RegionRecorder() {
  tensors.abandon();
  active = nullptr;
}

bool RegionRecorder::is_active() { return active != nullptr; }

RegionRecorder::Aside::Aside() : outer_(std::exchange(active, nullptr)) {
  if (outer_ == nullptr) return;
  pause_.emplace();
  outer_->spoil(Refused::Interrupted);
}

RegionRecorder::Aside::~Aside() { active = outer_; }

void RegionRecorder::count_instruction(const Frame& frame) {
  if (profile_.steering != nullptr) profile_.steering->note_nodes(tensors.node_count());
  if (started_in_loop_) ledger.in_loop = in_loop = is_in_closed_loop(frames_, profile_);
  ++instructions_;
  visible_instructions_ += frame.code->is_visible() ? 1 : 0;
  followed_instructions_ += numpy::is_following() ? 1 : 0;
  region_->depth = std::max(region_->depth, frame.depth);
}

bool RegionRecorder::leaves_jitted_calls() const {
  const auto is_in_users_loop = [](const Frame& frame) {
    return !frame.code->is_own() && !loops_around({frame}).empty();
  };
  return profile_.is_implicit && std::ranges::none_of(frames_, is_in_users_loop);
}

Bulk RegionRecorder::bulk() const {
  return {static_cast<std::int64_t>(tensors.node_count()), std::ssize(region_->prelude) + std::ssize(places.effects()),
          static_cast<std::int64_t>(instructions_), ledger.branches, tensors.eager_cost()};
}

bool RegionRecorder::exceeds(std::size_t multiple) const {
  return instructions_ > multiple * max_region_instructions || ledger.items_seen > multiple * max_items_seen ||
         std::max({tensors.node_count(), region_->prelude.size(), places.effects().size()}) > multiple * max_size;
}

void RegionRecorder::note_scope() {
  const ops::Level* level = ops::this_thread.innermost;
  if (level != nullptr && level->kind == ops::Level::Kind::Checkpoint && level->order > last_scope_order_) {
    last_scope_order_ = checkpoint_orders_[ledger.site()] = level->order;
    return;
  }
  const bool is_function = level != nullptr && level->kind == ops::Level::Kind::Forward;
  (is_function ? function_sites_ : scope_sites_).push_back(ledger.site());
  ledger.in_transform = true;
}

bool RegionRecorder::keep_scopes_outside() {
  bool learnt = false;
  const auto add_boundary = [&](std::uint64_t site) {
    const bool is_new = profile_.boundaries.emplace(site, Reason::OpenTransform).second;
    learnt |= is_new;
    return is_new;
  };
  std::ranges::for_each(scope_sites_, add_boundary);
  for (const auto& [site, order] : checkpoint_orders_) {
    if (order <= ops::this_thread.checkpoint) add_boundary(site);
  }
  for (const std::uint64_t site : function_sites_) {
    if (add_boundary(site) && !in_loop) profile_.linked_functions.insert(site);
    if (in_loop) learnt |= profile_.linked_functions.erase(site) > 0;
  }
  return learnt;
}

void RegionRecorder::watch(PyObject* generator) { watched_.push_back(Ref::borrow(generator)); }

void RegionRecorder::unwatch(PyObject* generator) {
  const auto found =
      std::find_if(watched_.rbegin(), watched_.rend(), [&](const Ref& held) { return held.get() == generator; });
  if (found != watched_.rend()) watched_.erase(std::next(found).base());
}

void RegionRecorder::note_dropped(PyObject* object) {
  dropped_generator_ = dropped_generator_ || (object != nullptr && is_generator(object) &&
                                              as<Generator>(object)->needs_cleanup() && ledger.is_entry(object));
}

bool RegionRecorder::has_abandoned_generator() const {
  if (dropped_generator_) return true;
  constexpr std::size_t recent = 8;  // Any other is dropped when the region ends.
  return std::any_of(watched_.end() - static_cast<std::ptrdiff_t>(std::min(recent, watched_.size())), watched_.end(),
                     [](const Ref& generator) { return Py_REFCNT(generator.get()) == 1; });
}

std::int64_t RegionRecorder::plain_cost() const {
  return tensors.eager_cost() + costs::plain_instruction * visible_instructions_;
}

void RegionRecorder::estimate_loss() {
  std::int64_t& overhead = region_->overhead;
  for (const auto* actions : {&region_->prelude, &region_->epilogue}) {
    for (const Action& action : *actions)
      overhead += action.is_guard() || action.kind == Action::Kind::Field ? costs::guard : costs::prelude_call;
  }
  if (region_->exit == Region::Exit::Continue)
    overhead += costs::crossing + costs::crossing_slot * std::ssize(region_->state);
  region_->plain_cost = plain_cost();
  profile_.work = std::max(profile_.work, tensors.work());
  const bool is_light = profile_.work == Work::Light && profile_.loops.empty();
  region_->loss = overhead + (is_light ? tensors.light_loss() : tensors.replay_cost() - tensors.eager_cost()) -
                  costs::plain_instruction * visible_instructions_ - costs::dry_instruction * followed_instructions_;
}

// So that the next region need not see them change for itself.
void RegionRecorder::note_changing_locals(std::span<const Value> slots) {
  const auto changes = [&](PyObject* object) { return ledger.is_changing(object); };
  for (const Frame& frame : frames_) {
    for (int local = 0; local < frame.code->local_count; ++local) {
      PyObject* object = ledger.peek(slots[frame.base + Frame::first_local + local]);
      const bool is_new_list = object != nullptr && PyList_CheckExact(object) && ledger.find(object) == nullptr;
      if (is_new_list ? ledger.in_loop && std::ranges::any_of(items_of(object), changes) : changes(object))
        profile_.changing_locals.insert(frame.key_of_local(local));
    }
  }
}

RegionRecorder::Outcome RegionRecorder::finish(Region::Exit exit, std::span<Value> state,
                                               std::optional<Interruption> interruption) {
  Outcome outcome = make_region(exit, state, std::move(interruption));
  tensors.close();
  return outcome;
}

RegionRecorder::Outcome RegionRecorder::make_region(Region::Exit exit, std::span<Value> state,
                                                    std::optional<Interruption> interruption) {
  Region& region = *region_;
  if (profile_.may_change && exit == Region::Exit::Continue) give_tangents(state, ledger, tensors);
  tensors.attach_shadows();
  if (exit == Region::Exit::Continue) note_changing_locals(state);
  Escape escape(ledger, tensors, region);
  for (Value& slot : state) region.state.push_back(escape.of_slot(slot));
  for (const Ref& generator : watched_) escape.of(generator);
  std::vector<Action> effects;
  for (const Effect& effect : places.effects()) {
    if (effect.cancelled) continue;
    std::vector<Register> operands;
    for (const Ref& operand : effect.operands) operands.push_back(escape.of(operand));
    Action action = effect.action;
    action.a = escape.of(effect.a);
    action.b = escape.of(effect.b);
    action.c = escape.of(effect.c);
    if (!action.changes_a()) action.out = ledger.allocate();
    ledger.set_operands(action, operands);
    effects.push_back(action);
  }
  for (const Ref& generator : places.adopted()) {
    effects.push_back(escape.generator_state(*as<Generator>(generator), escape.of(generator)));
  }
  escape.fill_all();
  const std::vector<Action> finishes = drafts.actions(escape);
  effects.insert(effects.begin(), finishes.begin(), finishes.end());  // Before another thread can come by the objects.
  region.epilogue.insert(region.epilogue.end(), effects.begin(), effects.end());
  region.effect_count = effects.size();
  region.shares_gil =
      tensors.eager_cost() > shortest_without_gil &&
      std::ranges::count(region.prelude, &numpy::state_of_generator, &Action::builtin) == 0 &&
      std::ranges::all_of(effects, [](const Action& effect) { return effect.kind == Action::Kind::Append; });
  places.finish();
  drafts.finish();

  if (will_be_dropped()) return {nullptr, spoiled_.value_or(Refusal()), true};
  if (places.is_disturbed()) return {nullptr, Refused::Disturbed, true};
  if (escape.met_scope()) {
    const bool is_accident = interruption && interruption->reason == Reason::Raises;
    return {nullptr, Refused::EndsInsideTransform, !is_accident && keep_scopes_outside()};
  }
  if (!escape.obstacle().empty()) return {nullptr, {Refused::CannotRebuild, escape.obstacle()}};
  region.in_loop = in_loop && (!started_in_loop_ || (interruption && !is_step(interruption->reason)));
  if (const Refusal refusal = tensors.finish()) {
    // A flow may be able to run what no replay can, if that ends in front of the step.
    const bool is_cut = started_in_loop_ && in_loop && interruption && is_step(interruption->reason) &&
                        profile_.boundaries.emplace(ledger.site(), Reason::Branch).second;
    return {nullptr, refusal, keep_scopes_outside() || is_cut};
  }
  if (region.needs_flow()) profile_.linked_functions.insert(function_sites_.begin(), function_sites_.end());
  region.lengths.scopes = scope_sites_;
  region.exit = exit;
  region.frames = frames_;
  region.interruption = std::move(interruption);
  region.end = locate(frames_);
  estimate_loss();
  return {std::move(region_)};
}

}  // namespace rp::capture
