#include "capture/jit/loop_head.h"

#include <algorithm>
#include <new>

#include "capture/record/closing.h"

namespace rp::capture {
namespace {

constexpr std::size_t max_loops = 4;
constexpr std::size_t loops_for_single_lengths = 3;
constexpr int max_failures = 3;  // The first trips often differ in type from the rest.

constexpr std::int64_t judged_passages = 32;

// Those for a number that has changed since are the least likely to apply.
std::vector<const Region*> linkable_regions(const Position* position, const Profile& profile) {
  std::vector<const Region*> regions;
  if (position == nullptr) return regions;
  for (const bool superseded : {false, true}) {
    for (const Variant& variant : position->variants) {
      if (!variant.retired && variant.superseded == superseded && stays_in_loop(*variant.region, profile)) {
        regions.push_back(variant.region.get());
      }
    }
  }
  return regions;
}

}  // namespace

bool stays_in_loop(const Region& region, const Profile& profile) {
  return region.in_loop && region.interruption && !is_step(region.interruption->reason) &&
         !is_one_of(region.interruption->reason, Reason::Size, Reason::Cleanup) &&
         is_in_closed_loop(region.frames, profile);
}

std::optional<LinkedLoop::Passage> LoopHead::run(std::span<PyObject* const> slots, Stopwatch& stopwatch) {
  awaits_link = false;
  const bool is_following = numpy::is_following();  // Then all that could take over is slower.
  if ((balance_ < -std::max(costs::loss_of_loop, cache_.budget.tolerance()) && !is_following) ||
      (visits_to_skip_ > 0 && visits_to_skip_-- > 0))
    return std::nullopt;
  if (is_stale() && may_link()) {
    generation_ = cache_.loop_generation;
    loops_.clear();
    sources_.clear();
    failures_ = 0;
    has_new_paths_ = false;
  }
  for (std::size_t i = 0; i < loops_.size(); ++i) {  // NOLINT(modernize-loop-convert): a finaliser may come back here.
    if (auto passage = try_loop(std::shared_ptr(loops_[i]), slots)) return passage;
  }
  if (failures_ >= max_failures || !may_link()) return std::nullopt;
  // A loop that only takes rows or elements needs no new recording for another length, so only this shows it.
  if (loops_.size() >= loops_for_single_lengths) cache_.profile.lengths.vary_between_calls = true;
  Stopwatch linking(1);
  const std::shared_ptr<const LinkedLoop> loop = link_loop(slots);
  linking.charge(position_.recording_time);
  stopwatch.skip();
  return loop ? try_loop(loop, slots) : std::nullopt;
}

bool LoopHead::is_stale() {
  if (loops_.empty()) return generation_ != cache_.loop_generation;
  const auto has_changed = [&](const Source& source) {
    return linkable_regions(cache_.find(source.frames), cache_.profile) != source.regions;
  };
  if (std::exchange(generation_, cache_.loop_generation) != cache_.loop_generation && !has_new_paths_)
    has_new_paths_ = std::ranges::any_of(sources_, has_changed);
  return has_new_paths_;
}

// The flow of a loop holds those inside it, so it gets its turn first. One that no replay can stand in for is linked on
// credit.
bool LoopHead::may_link() {
  const Budget& budget = cache_.budget;
  const auto has_had_its_turn = [&](std::uint64_t site) {
    const Position* around = cache_.find(site);
    return around == nullptr || !around->head || around == &position_ ||
           budget.may_link(2 * around->head->last_expense_);
  };
  const bool is_saved_up = budget.may_link(last_expense_) &&
                           (!cache_.has_budget() || budget.leaves_room(last_charge_)) &&
                           std::ranges::all_of(loops_around(position_.frames), has_had_its_turn);
  awaits_link = !is_saved_up && !(budget.may_link(0) && position_.has_region_for_flow());
  return !awaits_link;
}

std::optional<LinkedLoop::Passage> LoopHead::try_loop(const std::shared_ptr<const LinkedLoop>& loop,
                                                      std::span<PyObject* const> slots) {
  std::optional<LinkedLoop::Passage> passage = loop->run(slots);
  // A costly entry that fails, or that leaves at once, is tried again only after as long.
  const std::int64_t entry_cost = loop->entry_cost();
  const bool is_wasted = passage && passage->saving < 0 && entry_cost > costs::telling_saving;
  visits_to_skip_ = !passage    ? visits_to_skip_ + entry_cost / costs::head_visit
                    : is_wasted ? entry_cost / costs::unlinked_trip
                                : 0;
  if (!passage) return passage;
  ++passages;
  if (!passage->is_out_of_time) cache_.note_unlinked(costs::passage + entry_cost);
  const std::int64_t saving =
      passage->saving + (numpy::is_following() ? costs::unlinked_followed_trip * passage->trips : 0);
  balance_ = std::min(balance_ + saving, costs::credit_of_loop);
  trips += passage->trips;
  cache_.add_loss(-saving);
  // Each passage under a tape copies the arrays that it writes to, which steps do not.
  if (passages == judged_passages &&
      costs::tracked_element * passage->tracked_elements * passages > costs::followed_write * (trips + passages))
    cache_.give_up_flows(position_);
  return passage;
}

std::shared_ptr<const LinkedLoop> LoopHead::link_loop(std::span<PyObject* const> slots) {
  const RegionsAt regions_at = [&](const Frames& frames) {
    std::vector<const Region*> regions = linkable_regions(cache_.find(frames), cache_.profile);
    if (std::ranges::count(sources_, frames, &Source::frames) == 0) sources_.push_back({frames, regions});
    return regions;
  };
  if (regions_at(position_.frames).empty()) {
    failures_ = max_failures;
    return nullptr;
  }
  const CollectorPause pause;
  Linked linked;
  std::shared_ptr<const LinkedLoop> loop;
  try {
    linked = link(position_.frames, slots, regions_at, LinkFor::Loop, &cache_.profile.lengths);
    const std::int64_t plain_trip = linked.gain;
    pay_for(linked);
    loop = LinkedLoop::compile(position_.frames, linked);
    if (loop || !linked.refusals.empty())
      cache_.budget.note_linked_loop(loop ? plain_trip : 0, linked.refusals.empty());
  } catch (const std::bad_alloc&) {
    linked.refusals.push_back({Refused::OutOfMemory, locate(position_.frames)});
  }
  refusal = linked.refusals.empty() ? std::nullopt : std::optional(linked.refusals.back());
  if (!loop) {
    if (++failures_ == max_failures && !linked.refusals.empty()) give_up(*refusal);
    return nullptr;
  }

  ++links_;
  cache_.has_linked_loop = true;
  if (loops_.size() == max_loops) loops_.pop_back();
  loops_.insert(loops_.begin(), loop);
  return loop;
}

// Array operations promise to pay for their compiling.
void LoopHead::pay_for(const Linked& linked) {
  std::int64_t instructions = 0;
  for (const flow::Block& block : linked.flow.blocks) instructions += std::ssize(block.instructions);
  const std::int64_t compiled = linked.is_of_use ? 1 : 0;
  last_charge_ = linked.cost + compiled * costs::compiled_instruction * instructions;
  last_expense_ = last_charge_ + compiled * costs::compiled_node * static_cast<std::int64_t>(linked.nodes);
  if (!cache_.has_budget()) last_charge_ = 0;
  cache_.budget.pay_for_link(last_expense_, last_charge_);
  balance_ -= costs::link;  // The budget bounds the rest.
}

// If it was closed only to be linked, later calls unroll it.
void LoopHead::give_up(const Linked::LocatedRefusal& why) {
  auto& loops = cache_.profile.loops;
  const auto loop = loops.find(position_.frames.back().site());
  if (loop == loops.end() || loop->second != Loop::Long || links_ > 0)
    return cache_.note(Event::Kind::Unlinked, why.location, why.reason);
  loop->second = Loop::Unrolled;
  cache_.retire_ways_into(position_);
}

}  // namespace rp::capture
