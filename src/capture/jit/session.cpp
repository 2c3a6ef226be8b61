#include "capture/jit/session.h"

#include <algorithm>

#include "autograd/wrapping.h"
#include "bridge/port.h"
#include "bridge/readings.h"
#include "capture/escapes/blocks.h"
#include "capture/frames/overhead.h"
#include "capture/helpers.h"
#include "capture/interpreter/interpreter.h"
#include "capture/jit/blame.h"
#include "capture/jit/dry_run.h"
#include "capture/jit/loop_head.h"
#include "capture/jit/report.h"
#include "capture/jit/stretcher.h"
#include "capture/numpy/shadows.h"
#include "capture/numpy/watch.h"

namespace rp::capture {
namespace {

// Past so many, the recordings at one position promise nothing: those before have not been enough.
constexpr std::size_t promising_variants = 8;

bool is_tensor_data(PyObject* object) {
  if (PyList_CheckExact(object))
    return std::ranges::all_of(items_of(object), bridge::is_tensor) ||
           std::ranges::all_of(items_of(object), [](PyObject* item) { return PyLong_CheckExact(item); });
  if (PyCFunction_Check(object) && PyCFunction_GET_SELF(object) != nullptr)
    return bridge::is_scope(PyCFunction_GET_SELF(object));
  return bridge::is_tensor(object) || bridge::is_scope(object) || PyBool_Check(object) ||
         bridge::nature_of(object) == bridge::Nature::Operation;
}

// True for a step of a transform that takes nothing of NumPy's, and so need not be followed.
bool works_on_tensors(Stack& stack, const Interruption& interruption) {
  const Instruction& instruction = stack.frame().instruction();
  if (interruption.reason != Reason::OpenTransform || instruction.op != Op::Call || bridge::pending_readings != 0)
    return false;
  return std::ranges::all_of(stack.top_values(instruction.a + 2),
                             [](const Value& value) { return !value.object || is_tensor_data(value.object); });
}

}  // namespace

// What a step throws is raised where the stack stands, so that `finally` and `with` see it.
template <class Step>
void Session::attempt(const Step& step) {
  try {
    step();
  } catch (...) {
    bridge::set_python_error();
    interpreted_ = true;
    previous_ = nullptr;
    stack_.show_handled();
    stack_.unwind();
  }
}

Ref Session::start_from(Position& entry, std::span<PyObject* const> slots, bool may_record) {
  stack_.frames = entry.frames;
  for (PyObject* slot : slots) stack_.push(Ref::borrow(slot));
  attempt([&] { may_record ? record(entry) : run_plainly(entry.unrecorded_time); });
  return run();
}

Ref Session::continue_after(Variant& variant, std::vector<Value> slots) {
  attempt([&] { follow(variant, {}, std::move(slots)); });
  return run();
}

Ref Session::continue_after(LinkedLoop::Passage passage) {
  attempt([&] { follow(std::move(passage)); });
  return run();
}

Ref Session::run() {
  while (!stack_.frames.empty()) attempt([&] { advance(); });
  cache_.budget.note_plain_cost(plain_cost_);
  stats_.replays += interpreted_ ? 0 : 1;
  if (strict_error_) {  // Even if the function caught it.
    stack_.outcome = {strict_error_};
    stack_.raised = true;
  }
  return stack_.take_outcome();
}

void Session::advance() {
  if (is_short_of_memory_) return interpret(false);
  if (!escapes::blocks_allow_regions() || !replay::replay_allowed()) {
    interpret(true);  // Any instruction may allow it again.
    return stopwatch_.charge(cache_.observed_time);
  }
  if (!heed_budget()) visit(cache_.position_of(stack_.frames));
}

void Session::visit(Position* position) {
  if (position == nullptr) return run_plainly(cache_.unrecorded_time);
  if (previous_ != nullptr &&
      std::find(previous_->successors.begin(), previous_->successors.end(), position) == previous_->successors.end()) {
    previous_->successors.push_back(position);
  }
  entry_.clear();
  for (const Value& slot : stack_.slots) entry_.push_back(slot.object);
  Ref result;
  std::vector<Value> slots;
  stack_.hide_handled();
  bool nears_flag = std::exchange(nears_flag_, false);
  if (!std::exchange(left_loop_, false) && run_loop(*position)) return;
  if (Variant* variant = position->replay(entry_, result, slots)) {
    if (variant != position->favourite && position->variants.size() > 1) cache_.add_loss(position->loss_of_search());
    return follow(*variant, std::move(result), std::move(slots));
  }
  if (position->stretcher && position->suspect == nullptr && !nears_flag) {
    if (auto passage = position->stretcher->run(entry_, nears_flag)) {
      stopwatch_.charge(position->loop_time);
      return follow(std::move(*passage));
    }
  }
  const bool is_for_warnings = nears_flag && position->has_region_for_flow();
  const bool awaits_flow = position->head && position->head->awaits_link && position->has_region_for_flow();
  if (cache_.budget.allowance() < costs::top_up) borrow(cache_.budget.allowance() <= 0);
  const bool is_affordable = is_for_warnings || cache_.can_afford_recording(*position);
  const bool may_record = is_for_warnings || (is_affordable && !awaits_flow && cache_.should_record(*position, entry_));
  stack_.show_handled();
  if (is_for_warnings) return give_warnings(*position);
  if (may_record) return record(*position);
  cache_.add_loss(position->loss_of_search());
  if (is_affordable || !hand_over()) run_plainly(position->unrecorded_time, awaits_flow);
}

bool Session::run_loop(Position& position) {
  if (!position.head && cache_.profile.closes_at(position.frames.back())) {
    position.head = std::make_shared<LoopHead>(cache_, position);
  }
  std::optional<LinkedLoop::Passage> passage = position.head ? position.head->run(entry_, stopwatch_) : std::nullopt;
  trips_ += passage ? 1 + passage->trips : position.head ? 1 : 0;
  if (position.head && position.head->awaits_link) borrow(false);
  if (!passage) return false;
  stopwatch_.charge(position.loop_time);
  if (passage->saving > costs::telling_saving) meter_.forget_arrivals();
  const bool is_out_of_time = passage->is_out_of_time;
  follow(std::move(*passage));
  left_loop_ = !is_out_of_time;
  return true;
}

void Session::follow(LinkedLoop::Passage passage) {
  previous_ = nullptr;
  follows_step_ = false;
  nears_flag_ = passage.nears_flag;
  is_short_of_memory_ = passage.is_short_of_memory;
  if (passage.frames.empty()) {
    stack_.outcome = std::move(passage.slots[0]);
    stack_.raised = false;
    passage.slots.clear();
  }
  stack_.frames = std::move(passage.frames);
  stack_.slots.swap(passage.slots);
  stack_.show_handled();
  passage.slots.clear();
  if (passage.is_out_of_time) breathe(stack_);
  if (passage.step != nullptr) pass(*passage.step);
}

void Session::follow(Variant& variant, Ref result, std::vector<Value> slots) {
  const Region& region = *variant.region;
  previous_ = &variant;
  ++variant.runs;
  cache_.add_loss(region.loss);
  if (region.in_loop)
    cache_.note_unlinked(costs::head_visit + region.overhead + region.plain_cost / costs::schedule_speed_up);
  stack_.frames = region.frames;
  stack_.slots.swap(slots);
  stack_.outcome = {std::move(result)};
  stack_.raised = region.exit == Region::Exit::Raise;
  stack_.show_handled();
  slots.clear();
  stopwatch_.charge(variant.replay_time);
  if (!region.interruption) return;
  pass(*region.interruption);
  if (is_step(region.interruption->reason)) stopwatch_.charge(variant.step_time);
}

Recorded Session::interpret_region(Position& position, const Keeping& keeps) {
  interpreted_ = true;
  Budget& budget = cache_.budget;
  const bool has_budget = !keeps && cache_.has_budget();
  Stopwatch recording(1);
  Recorded recorded =
      record_region(stack_, cache_.profile,
                    {follows_step_, strict_ && !strict_error_, keeps, &meter_,
                     has_budget ? std::optional(std::max(budget.allowance(), costs::top_up)) : std::nullopt});
  recording.charge(recorded.region || !keeps ? position.recording_time : position.warning_time);
  stopwatch_.skip();
  const bool is_promising = !has_budget || position.variants.size() < promising_variants ||
                            is_in_closed_loop(position.frames, cache_.profile);
  if (!keeps) budget.pay_for_recording(meter_.expense(), is_promising ? meter_.charge() : meter_.expense());
  plain_cost_ += meter_.plain_cost();
  // Later places mostly follow from the first.
  if (recorded.widening && std::ranges::count(cache_.events, Event::Kind::Widened, &Event::kind) == 0)
    cache_.note(Event::Kind::Widened, *recorded.widening, {});
  previous_ = nullptr;
  if (recorded.region) {
    cache_.loop_generation += stays_in_loop(*recorded.region, cache_.profile) ? 1 : 0;
    if (recorded.region->needs_flow() && !position.head) position.head = std::make_shared<LoopHead>(cache_, position);
    if (recorded.region->lengths.stretches && !position.stretcher)
      position.stretcher = std::make_shared<Stretcher>(cache_, position);
    ++cache_.region_count;
    previous_ = &position.variants.emplace_back(Variant{std::move(recorded.region), 1});
  }
  return recorded;
}

// NumPy gives them, since it makes each call that is interpreted.
void Session::give_warnings(Position& position) {
  Variant* const suspect = std::exchange(position.suspect, nullptr);
  const Region* const region = suspect != nullptr ? suspect->region.get() : nullptr;
  const auto cause = region != nullptr ? region->watch->take_cause() : std::vector<schedule::RaisedFlags>();
  // A region that always warns is of no use for values that do not give its warnings.
  const bool may_keep = region != nullptr && cause.empty() && cache_.begin_attempt(position);
  cache_.add_loss(costs::warning_region);
  const Recorded recorded = interpret_region(position, [&](const numpy::Heard& heard) {
    return may_keep && heard.without_flags != numpy::Loudness::Always && !region->watch->has_same_warnings(heard);
  });
  if (previous_ != nullptr) {
    stats_.recordings += std::exchange(recorded_, true) ? 0 : 1;
  } else if (region != nullptr) {
    if (may_keep) cache_.forget_attempt(position);
    if (stack_.frames == region->frames && region->watch->has_same_calls(recorded.heard)) {
      region->watch->learn(cause, recorded.heard);
    } else if (!recorded.interruption || recorded.interruption->reason != Reason::Raises) {
      suspect->retired = true;  // Regions end elsewhere now, so nothing could ever be learnt about this one.
      position.favourite = nullptr;
    }
  }
  if (recorded.interruption) pass(*recorded.interruption);
  stopwatch_.charge(position.warning_time);
}

void Session::record(Position& position) {
  if (position.suspect != nullptr) return give_warnings(position);
  stats_.recordings += std::exchange(recorded_, true) ? 0 : 1;
  cache_.profile.is_first_call = stats_.calls == 1;
  const Recorded recorded = interpret_region(position, {});
  if (recorded.interruption && recorded.interruption->reason == Reason::OverBudget) {
    cache_.forget_attempt(position);
    if (!hand_over()) run_plainly(position.unrecorded_time);
    return;
  }
  // Every call is to meet a forbidden break again, so that counts towards no bound.
  if (previous_ == nullptr && (cache_.profile.keeps_no_region() || is_forbidden(recorded.interruption))) {
    cache_.forget_attempt(position);
  } else if (previous_ == nullptr) {
    position.refusals += recorded.learnt ? 0 : 1;
    cache_.note(Event::Kind::Refused, recorded.interruption ? locate(stack_.frames) : recorded.start, recorded.refusal);
    const bool may_link = is_in_closed_loop(position.frames, cache_.profile);
    if (strict_ && !strict_error_ && !recorded.learnt && !may_link && !autograd::upper_transforms().empty()) {
      static PyObject* const make_error = helper("replay_error");
      strict_error_ = invoke(make_error, bridge::text(recorded.refusal.text()), describe(recorded.start));
    }
  }
  if (!recorded.interruption) return;
  Duration& account = previous_ != nullptr ? previous_->step_time : position.recording_time;
  pass(*recorded.interruption);
  stopwatch_.charge(account);
}

void Session::pass(const Interruption& interruption) {
  constexpr int passes_per_breath = 16;
  // Closing the loop is what lets a flow make a followed write.
  follows_step_ = is_step(interruption.reason) && interruption.reason != Reason::FollowedWrite;
  if (!is_step(interruption.reason)) {
    if (interruption.reason == Reason::Size || ++passes_ % passes_per_breath == 0) breathe(stack_);
    return;
  }
  stats_.breaks += is_break(interruption.reason) ? 1 : 0;
  if (is_forbidden(interruption)) {
    static PyObject* const make_error = helper("capture_error");
    strict_error_ = invoke(make_error, describe(interruption, locate(stack_.frames)));
    PyErr_SetObject(type_of(strict_error_), strict_error_);
    return stack_.unwind();
  }
  const std::int64_t overhead = interpreter_overhead;
  if (numpy::is_following() && !works_on_tensors(stack_, interruption)) {
    step_following(stack_, interruption);
  } else {
    execute(stack_, nullptr);
  }
  cache_.add_loss(interpreter_overhead - overhead);
  if (!is_break(interruption.reason) && ++passes_ % passes_per_breath == 0) breathe(stack_);
}

bool Session::is_losing() {
  least_loss_ = std::min(least_loss_, cache_.budget.loss());
  return cache_.budget.loss() - least_loss_ > cache_.budget.tolerance() && cache_.has_budget();
}

// A forecast takes time, so the next waits until the loops have gone a good way further.
void Session::borrow(bool is_urgent) {
  if (!cache_.budget.may_borrow() || (trips_ < next_forecast_ && !is_urgent)) return;
  next_forecast_ = trips_ + trips_ / 4 + 1;
  if (cache_.has_budget() && !meter_.has_recursed())
    cache_.budget.borrow(static_cast<double>(trips_) + trips_ahead(stack_));
}

// Returns true if it has gone on without regions.
bool Session::heed_budget() {
  if (stack_.frame().instruction().heads_loop) meter_.note_arrival(stack_.frame().site());
  if (is_losing()) borrow(true);
  if (is_losing()) {
    least_loss_ = cache_.budget.loss();
    if (hand_over()) return true;
  }
  const std::optional<Stretch> loop = loop_left_to_python(stack_.frames, cache_);
  if (!loop || !cache_.has_budget()) return false;
  // If it keeps being entered at a loss, CPython had better have all that is around it.
  if (cache_.budget.loss() - first_loss_ > cache_.budget.tolerance()) {
    const std::optional<Stretch> outer = costly_stretch(stack_, meter_, cache_.profile);
    const bool is_wider =
        outer && (outer->frames != loop->frames ? outer->frames < loop->frames
                                                : !outer->loop || outer->loop->head < loop->loop->head);
    if (is_wider) return hand_over();
  }
  run_unrecorded_through(*loop);
  return true;
}

// Leaves what is to blame to CPython, from its next call on. False if nothing is.
bool Session::hand_over() {
  const std::optional<Stretch> stretch = costly_stretch(stack_, meter_, cache_.profile);
  if (!stretch) return false;
  Frames start(stack_.frames.begin(), stack_.frames.begin() + static_cast<std::ptrdiff_t>(stretch->frames));
  cache_.budget.note_plain_cost(plain_cost_);
  cache_.budget.note_hand_over();
  if (stretch->loop) {
    start.back().pc = stretch->loop->head;
    cache_.leave_loop_to_python(start);
  } else if (start.back().depth > 1 || !start.back().code->is_visible()) {
    start.pop_back();
    cache_.leave_call_to_python(start);
  } else {
    cache_.note_once(Event::Kind::Costly, {});
    cache_.note_once(Event::Kind::Rested, {});
    cache_.budget.rest();
  }
  const RestingCall resting(cache_);
  run_unrecorded_through(*stretch);
  return true;
}

void Session::run_unrecorded_through(const Stretch& stretch) {
  const std::uint64_t site = stretch.loop ? stack_.frames[stretch.frames - 1].site_at(stretch.loop->head) : 0;
  auto loop = cache_.python_loops.find(site);
  const Position* head = loop != cache_.python_loops.end() ? cache_.find(loop->second.head) : nullptr;
  const bool has_linked = head != nullptr && head->head && head->head->trips > 0;
  interpreted_ = follows_step_ = true;
  left_loop_ = nears_flag_ = false;
  previous_ = nullptr;
  const std::int64_t overhead = interpreter_overhead;
  while (stretch.holds(stack_.frames) && !(has_linked && interpreter_overhead - overhead > cache_.budget.patience())) {
    const Cursors cursors = has_linked ? Cursors::Kept : Cursors::Exchanged;
    plain_cost_ += costs::plain_instruction * run_unrecorded(stack_, stretch, cursors);
  }
  cache_.add_loss(interpreter_overhead - overhead);
  least_loss_ = cache_.budget.loss();
  loop = cache_.python_loops.find(site);
  stopwatch_.charge(loop != cache_.python_loops.end() ? loop->second.time : cache_.resting_time);
  if (stretch.holds(stack_.frames)) cache_.try_again();
}

// No region applies here, and none may be recorded. Under a transform nothing is slower than the interpreter, so it
// stops wherever there may be one. Otherwise only the way to a linked loop is worth interpreting.
void Session::run_plainly(Duration& account, bool awaits_flow) {
  interpreted_ = true;
  previous_ = nullptr;
  const Profile& profile = cache_.profile;
  bool seeks_loop = awaits_flow || (cache_.has_linked_loop && !is_in_closed_loop(stack_.frames, profile));
  while (!stack_.frames.empty()) {
    if (!numpy::is_following() && !seeks_loop) {
      interpret(false);
      continue;
    }
    const std::int64_t loss = costs::dry_instruction * dry_run(stack_, &profile);
    cache_.add_loss(loss);
    cache_.budget.earn_link(loss);
    if (stack_.frames.empty() || profile.closes_at(stack_.frame()) || cache_.find(stack_.frames) != nullptr) break;
    seeks_loop = seeks_loop && !is_losing();
  }
  stopwatch_.charge(account);
}

// Goes on for a moment, with no region.
void Session::interpret(bool one_instruction) {
  interpreted_ = true;
  if (numpy::is_following()) {
    dry_run(stack_);
  } else if (one_instruction) {
    cache_.add_loss(costs::unrecorded_instruction);
    execute(stack_, nullptr);
    breathe(stack_);
  } else {
    const Cursors cursors = is_short_of_memory_ ? Cursors::Kept : Cursors::Exchanged;
    const std::int64_t overhead = interpreter_overhead;
    plain_cost_ += costs::plain_instruction * run_unrecorded(stack_, {}, cursors);
    cache_.add_loss(interpreter_overhead - overhead);
  }
}

}  // namespace rp::capture
