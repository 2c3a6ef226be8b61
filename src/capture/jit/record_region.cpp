#include "capture/jit/record_region.h"

#include "capture/interpreter/interpreter.h"
#include "capture/model/model.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

std::optional<Interruption> record_until_interrupted(Stack& stack, RegionRecorder& recorder, Profile& profile,
                                                     Meter* meter, Location& start) {
  const ops::Override<StackRecorder*> recording(stack.recorder, &recorder);
  Model model(stack, recorder);
  LoopWatch loops(profile);
  const auto& boundaries = profile.boundaries;
  for (bool moved = false, jumped_back = false; !stack.frames.empty(); moved = true) {
    const Frame& frame = stack.frame();
    if (!start.code && frame.code->author == Author::User) start = locate(stack.frames);
    if (!boundaries.empty()) {
      const auto found = boundaries.find(frame.site());
      const bool is_waived = recorder.in_loop && profile.linked_functions.contains(frame.site());
      const bool applies = found != boundaries.end() && !(is_waived && found->second == Reason::OpenTransform);
      if (applies && (moved || is_step(found->second))) return Interruption{found->second, {}};
    }
    if (recorder.has_abandoned_generator()) return Interruption{Reason::Cleanup, {}};
    if (moved && frame.instruction().op == Op::Call && recorder.is_overfull()) return Interruption{Reason::Size, {}};
    try {
      const bool is_closed_head = frame.instruction().heads_loop && loops.closes(stack, jumped_back, recorder.bulk());
      if (is_closed_head && moved) return Interruption{Reason::Loop, {}};

      if (meter != nullptr && !meter->allows_instruction(recorder, stack.frames))
        return Interruption{Reason::OverBudget, {}};

      jumped_back = frame.jumps_back();
      recorder.count_instruction(frame);
      loops.note(stack);
      execute(stack, &model);
    } catch (const PythonError&) {  // A signal came while the loop was judged.
      recorder.spoil(Refused::Interrupted);
      stack.unwind();
    } catch (Interruption& interruption) {
      if (!moved && !is_step(interruption.reason)) interruption.reason = Reason::OutsideState;
      return std::move(interruption);
    }
  }
  return std::nullopt;
}

}  // namespace

Recorded record_region(Stack& stack, Profile& profile, const RecordingTerms& terms) {
  // Regions end inside these loops anyway. But one with a break in each trip gains nothing by closing.
  if (!terms.follows_step) {
    for (const std::uint64_t head : loops_around(stack.frames)) profile.loops.emplace(head, Loop::Closed);
  }
  Location start = locate(stack.frames);
  RegionRecorder recorder(stack.frames, stack.slots, profile);
  if (terms.meter != nullptr) terms.meter->begin(recorder, terms.allowance);
  const std::optional<Interruption> interruption =
      record_until_interrupted(stack, recorder, profile, terms.meter, start);
  if (terms.meter != nullptr) terms.meter->end(recorder);
  if (interruption && interruption->reason == Reason::OverBudget) recorder.spoil({});
  if (terms.forbids_breaks && interruption && is_break(interruption->reason) && recorder.ledger.in_transform)
    recorder.spoil({});
  if (terms.keeps && !terms.keeps(recorder.tensors.heard)) recorder.spoil({});
  const Region::Exit end = stack.raised ? Region::Exit::Raise : Region::Exit::Return;
  RegionRecorder::Outcome outcome = interruption ? recorder.finish(Region::Exit::Continue, stack.slots, interruption)
                                                 : recorder.finish(end, {&stack.outcome, 1}, {});
  if (outcome.region) outcome.region->start = start;
  return {std::move(outcome), interruption, std::move(start), std::move(recorder.tensors.heard),
          std::move(recorder.widening)};
}

}  // namespace rp::capture
