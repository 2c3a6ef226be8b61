#include "capture/jit/cache.h"

#include <algorithm>

#include "capture/jit/loop_head.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/watch.h"
#include "capture/record/closing.h"

namespace rp::capture {
namespace {

constexpr std::size_t max_call_forms = 32;
constexpr std::size_t max_positions = 1024;
constexpr int max_attempts = 2048;
constexpr int max_attempts_per_position = 32;
constexpr int max_refusals_per_position = 3;
constexpr std::size_t max_events = 200;

// A loop that needs the length of a slice has a recording for each, but only for so many.
constexpr int max_rigid_misses = 6;

// Code for one length is the quickest. So lengths are taken to vary between calls only from the third, or from the
// sixth if the earlier ones have come again. From the ninth, calls that need a length itself run for real.
constexpr int length_misses_if_unused = 2;
constexpr int length_misses_if_used = 5;
constexpr int length_misses_before_step = 8;
// If so many recordings of a whole transform have not served other lengths, none will.
constexpr int max_stretched_transforms = 2;

// After this many misses at one instruction, it runs for real or starts a region of its own.
constexpr int pin_misses_before_step = 8;
constexpr int branch_misses_before_split = 12;
// A loop that has not run a region this often will not link, so its Functions had better end regions.
constexpr int flow_misses_before_split = 4;
// Misses at this many instructions show that paths multiply.
constexpr std::size_t sites_before_splitting_all = 5;

bool same_keywords(PyObject* a, PyObject* b) {
  return a == b || (a != nullptr && b != nullptr && check(PyObject_RichCompareBool(a, b, Py_EQ)) == 1);
}

// Such a region guards little, so it would hide the others if it were tried first.
bool is_last_resort(const Region& region) {
  return region.interruption &&
         is_one_of(region.interruption->reason, Reason::Raises, Reason::ChangingValue, Reason::Costly);
}

// The nearest region may be one for other tensors, such as those of a loop's first trip.
bool may_be_of_tensors_length(const Region& region, const Miss& miss) {
  if (miss.progress < region.prelude.size()) return region.origins[miss.progress].pins;
  return is_one_of(miss.refusal.why(), Refused::StridesChanged, Refused::ElementChanged, Refused::TrackingChanged);
}

void retire_variants_through(Position& position, std::uint64_t site) {
  position.favourite = nullptr;
  for (Variant& variant : position.variants) {
    const std::vector<Origin>& origins = variant.region->origins;
    variant.retired =
        variant.retired || std::any_of(origins.begin(), origins.end(), [&](const Origin& o) { return o.site == site; });
  }
}

}  // namespace

Variant* Position::replay(std::span<PyObject* const> entry, Ref& result, std::vector<Value>& slots) {
  Variant* const first = favourite;
  Variant* alarmed = nullptr;
  const auto applies = [&](Variant& variant) {
    const Region& region = *variant.region;
    if (stretcher && !region.suits_lengths(entry)) return false;
    if (region.run(entry, result, slots)) return true;
    if (region.watch && region.watch->take_alarm() && alarmed == nullptr) alarmed = &variant;
    return false;
  };
  if (first != nullptr && applies(*first)) return first;
  for (const bool last_resorts : {false, true}) {
    if (last_resorts && alarmed != nullptr) break;
    for (std::size_t i = 0; i < variants.size(); ++i) {  // NOLINT(modernize-loop-convert): it may grow meanwhile.
      Variant& variant = variants[i];
      if (&variant == first || variant.retired || is_last_resort(*variant.region) != last_resorts) continue;
      if (!applies(variant)) continue;
      if (!last_resorts) favourite = &variant;
      return &variant;
    }
  }
  suspect = alarmed;
  return nullptr;
}

Position* Cache::entry_for(Py_ssize_t argument_count, PyObject* keywords) {
  for (const Entry& entry : entries_) {
    if (entry.argument_count == argument_count && same_keywords(entry.keywords, keywords)) return entry.position;
  }
  if (entries_.size() == max_call_forms) return nullptr;
  auto code = std::make_unique<Code>();
  code->instructions = {{.op = Op::Call, .a = static_cast<std::int32_t>(argument_count), .object = keywords},
                        {.op = Op::Return}};
  Position* position = position_of({{.code = code.get()}});
  entries_.push_back({argument_count, Ref::borrow(keywords), std::move(code), position});
  return position;
}

Position* Cache::position_of(const Frames& frames) {
  const std::uint64_t site = frames.back().site();
  if (const auto found = positions_.find(site); found != positions_.end()) {
    return found->second.frames == frames ? &found->second : nullptr;
  }
  if (positions_.size() == max_positions) return nullptr;
  Position& position = positions_[site];
  position.frames = frames;
  return positions_in_order_.emplace_back(&position);
}

const Position* Cache::find(const Frames& frames) const {
  const auto found = positions_.find(frames.back().site());
  return found != positions_.end() && found->second.frames == frames ? &found->second : nullptr;
}

void Cache::retire_ways_into(const Position& head) {
  for (Position* position : positions_in_order_) {
    if (std::ranges::count(loops_around(position->frames), head.frames.back().site()) > 0) continue;
    position->favourite = nullptr;
    for (Variant& variant : position->variants)
      variant.retired = variant.retired || variant.region->frames == head.frames;
  }
}

void Cache::note(Event::Kind kind, Location location, Refusal refusal) {
  if (events.size() < max_events) events.push_back({kind, std::move(location), std::move(refusal)});
}

void Cache::note_once(Event::Kind kind, Location location) {
  const auto is_same = [&](const Event& event) {
    return event.kind == kind && event.location.code.get() == location.code.get() &&
           event.location.line == location.line;
  };
  if (std::ranges::none_of(events, is_same)) events.push_back({kind, std::move(location), {}});
}

void Cache::give_up_flows(Position& position) {
  for (Variant& variant : position.variants) {
    if (variant.retired || !variant.region->needs_flow() || variant.region->followed_writes.empty()) continue;
    for (const std::uint64_t site : variant.region->followed_writes) profile.boundaries[site] = Reason::FollowedWrite;
    variant.retired = true;
    position.favourite = nullptr;
    forget_attempt(position);
    ++loop_generation;
  }
}

void Cache::learn_lengths(Position& position, Variant& nearest, const Miss& miss) {
  constexpr std::int64_t runs_of_unused = 2;
  const Region& region = *nearest.region;
  const LengthUses& uses = region.lengths;
  const bool is_guarded = miss.progress < region.prelude.size();
  const auto reads_failed_extent = [&](const Action& action) {
    return action.builtin == extent_along && action.out == region.prelude[miss.progress].a;
  };
  const bool is_count = !is_guarded && uses.holds_count && miss.refusal.why() == Refused::ElementChanged;
  const bool is_length = is_guarded ? std::ranges::any_of(region.prelude, reads_failed_extent)
                                    : miss.refusal.why() == Refused::ShapeChanged;
  const std::uint64_t site = position.frames.back().site();
  const Lengths::Tensors tensors = profile.lengths.tensors_at(site);
  const bool is_unused = !region.in_loop && nearest.runs <= runs_of_unused;
  const int enough_misses = is_unused ? length_misses_if_unused : length_misses_if_used;
  const bool has_changed = tensors == Lengths::Tensors::Changing;
  if (!is_count && (has_changed || tensors == Lengths::Tensors::Scripted)) {
    if (!is_length && !may_be_of_tensors_length(region, miss)) return;
    // The miss that showed the change may have been put down to a number.
    position.length_misses = std::max(position.length_misses, 1) + 1;
    if (has_changed && position.length_misses >= enough_misses)
      profile.lengths.set_tensors_at(site, Lengths::Tensors::Scripted);
    return;
  }
  if (!uses.has_arrays || !(is_count || is_length)) return;
  if (is_count && uses.scopes.empty()) {  // It would do its work up to the count on every call, only to fail.
    nearest.retired = true;
    position.favourite = nullptr;
    return;
  }
  if (region.in_loop && uses.pins_varying && ++position.rigid_misses == max_rigid_misses)
    position.attempts = max_attempts_per_position;
  const int misses = ++position.length_misses;
  if (misses < enough_misses) return;
  profile.lengths.vary_between_calls = true;
  profile.lengths.leaves_rigid_calls |= !region.in_loop && misses >= length_misses_before_step;
  // No region can end inside a transform that it has opened, and a flow has a backward pass of its own.
  const bool may_stay_whole = !uses.cuts_new_length && !uses.holds_count && !region.in_loop && !region.follows &&
                              profile.lengths.stretched_transforms < max_stretched_transforms;
  if (may_stay_whole) return;
  for (const std::uint64_t scope : uses.scopes) profile.boundaries.emplace(scope, Reason::OpenTransform);
}

void Cache::learn(Position& position, std::span<PyObject* const> entry) {
  Variant* nearest = nullptr;
  const Region* closest = nullptr;
  Miss miss;
  for (std::size_t i = 0; i < position.variants.size(); ++i) {  // NOLINT(modernize-loop-convert): as above.
    if (position.variants[i].retired) continue;
    const Region& region = *position.variants[i].region;
    Miss found = region.diagnose(entry);
    if (closest != nullptr && found.progress < miss.progress) continue;
    nearest = &position.variants[i];
    closest = &region;
    miss = std::move(found);
  }
  if (closest == nullptr) return;
  learn_lengths(position, *nearest, miss);
  if (miss.progress == closest->prelude.size()) {
    if (miss.refusal.why() == Refused::ElementChanged)
      position.late_misses += closest->plain_cost / costs::schedule_speed_up;
    if (closest->needs_flow() && ++position.flow_misses >= flow_misses_before_split) {
      for (const std::uint64_t site : std::exchange(profile.linked_functions, {})) {
        profile.boundaries.emplace(site, Reason::OpenTransform);
      }
      if (!position.head || position.head->passages == 0) give_up_flows(position);
    }
    return note(Event::Kind::Rerecorded, closest->start, miss.refusal);
  }
  const Origin& origin = closest->origins[miss.progress];
  note(Event::Kind::Rerecorded, origin.location.code ? origin.location : closest->start, miss.refusal);
  const Action& failed = closest->prelude[miss.progress];
  if (failed.kind == Action::Kind::Call && failed.number != 0) nearest->superseded = true;  // An integer overflows.
  if (!origin.pins && failed.kind == Action::Kind::Equal) {
    nearest->superseded = true;  // The number is a run-time value next.
    return;
  }
  if (failed.kind == Action::Kind::Distinct) return;  // It stands at the region's end, where a cut is of no use.
  const int misses = ++position.misses[origin.site];
  if (origin.pins) {
    if (misses >= pin_misses_before_step) profile.boundaries[origin.site] = Reason::ChangingValue;
    return;
  }
  if (origin.site == position.frames.back().site() || origin.site == 0) return;
  branches_ = branches_ || position.misses.size() >= sites_before_splitting_all;
  const bool multiplies = branches_ && (!origin.in_transform || position.attempts > max_attempts_per_position / 2);
  if (multiplies || misses >= branch_misses_before_split) profile.boundaries.emplace(origin.site, Reason::Branch);
  if (multiplies) retire_variants_through(position, origin.site);
}

bool Cache::begin_attempt(Position& position) {
  if (position.attempts >= max_attempts_per_position || attempts_ >= max_attempts) return false;
  ++position.attempts;
  ++attempts_;
  return true;
}

bool Cache::should_record(Position& position, std::span<PyObject* const> entry) {
  if (position.suspect != nullptr) return true;
  if (position.refusals >= max_refusals_per_position) return false;
  if (begin_attempt(position)) {
    learn(position, entry);
    return true;
  }
  position.refusals = max_refusals_per_position;
  note(Event::Kind::Bounded, position.variants.empty() ? locate(position.frames) : position.variants[0].region->start,
       {});
  return false;
}

bool Cache::has_budget() const {
  return !is_strict && !profile.is_implicit && !numpy::is_following() && !replay::is_transform_open();
}

bool Cache::can_afford_recording(const Position& position) {
  if (position.suspect != nullptr || !has_budget() || budget.may_record()) return true;
  note_once(Event::Kind::Unaffordable, {});
  return false;
}

void Cache::leave_loop_to_python(const Frames& head) {
  const std::uint64_t site = head.back().site();
  const auto known = profile.loops.find(site);
  python_loops.try_emplace(
      site, PythonLoop{head, known != profile.loops.end() ? std::optional(known->second) : std::nullopt});
  profile.loops[site] = Loop::Closed;
  position_of(head);
  note_once(Event::Kind::Costly, locate(head));
}

void Cache::leave_call_to_python(const Frames& caller) {
  const std::uint64_t site = caller.back().site();
  profile.boundaries.emplace(site, Reason::Costly);
  for (Position* position : positions_in_order_) {
    position->favourite = nullptr;
    for (Variant& variant : position->variants) {
      const Frames& end = variant.region->frames;
      variant.retired = variant.retired || (end.size() > caller.size() && end[caller.size() - 1].site() == site);
    }
  }
  note_once(Event::Kind::Costly, locate(caller));
}

void Cache::try_again() {
  budget.renew();
  for (const auto& [site, loop] : std::exchange(python_loops, {})) {
    unrecorded_time += loop.time;
    if (loop.before) {
      profile.loops[site] = *loop.before;
    } else {
      profile.loops.erase(site);
    }
    const Position* head = find(loop.head);
    if (head != nullptr && !profile.is_closed(site)) retire_ways_into(*head);
  }
  const auto is_costly = [](const auto& boundary) { return boundary.second == Reason::Costly; };
  if (std::erase_if(profile.boundaries, is_costly) == 0) return;
  for (Position* position : positions_in_order_) {
    for (Variant& variant : position->variants) {
      const std::optional<Interruption>& end = variant.region->interruption;
      variant.retired = variant.retired || (end && end->reason == Reason::Costly);
    }
  }
}

}  // namespace rp::capture
