#include "capture/jit/dry_run.h"

#include <algorithm>
#include <optional>

#include "capture/escapes/caches.h"
#include "capture/escapes/poison.h"
#include "capture/escapes/readings.h"
#include "capture/helpers.h"
#include "capture/interpreter/interpreter.h"
#include "capture/model/model.h"
#include "capture/numpy/iterator_items.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

struct Progress {
  std::int64_t count = 0;
  std::optional<Interruption> interruption;
};

// It stops where a signal may be taken, once it has run `least` instructions, or else after just one.
Progress try_interpret(Stack& stack, std::int64_t least, const Profile* loops) {
  Profile profile;
  RegionRecorder recorder(stack.frames, stack.slots, profile);
  recorder.ledger.is_dry_run = true;
  recorder.spoil({});
  const ops::Override<StackRecorder*> recording(stack.recorder, &recorder);
  Model model(stack, recorder);
  Progress progress;
  try {
    do {
      execute(stack, &model);
      ++progress.count;
    } while (least > 1 && !stack.frames.empty() && !recorder.has_abandoned_generator() &&
             (progress.count < least || !stack.frame().is_interruptible()) &&
             (loops == nullptr || !loops->closes_at(stack.frame())));
  } catch (Interruption& interruption) {
    if (progress.count == 0 && !is_step(interruption.reason)) interruption.reason = Reason::OutsideState;
    progress.interruption = std::move(interruption);
  }
  recorder.finish(Region::Exit::Continue, stack.frames.empty() ? std::span(&stack.outcome, 1) : stack.slots, {});
  return progress;
}

Progress interpret(Stack& stack, std::int64_t least, const Profile* loops = nullptr) {
  try {
    return try_interpret(stack, least, loops);
  } catch (...) {  // Memory ran out.
    bridge::set_python_error();
    stack.unwind();
    return {};
  }
}

// What the current instruction hands to CPython.
std::vector<PyObject*> operands_of(Stack& stack) {
  const Instruction& instruction = stack.frame().instruction();
  if (instruction.op == Op::Next) return {stack.top(instruction.a).object};
  const int count = instruction.op == Op::Apply        ? instruction.a
                    : instruction.op == Op::Call       ? instruction.a + 2
                    : instruction.op == Op::CallSpread ? 4
                                                       : 0;
  std::vector<PyObject*> operands;
  for (const Value& value : stack.top_values(count)) operands.push_back(value.object);
  return operands;
}

std::string describe_call(Stack& stack, const Interruption& interruption, std::span<PyObject* const> operands) {
  std::string text = interruption.subject;
  const Instruction& instruction = stack.frame().instruction();
  if (!operands.empty()) {
    PyObject* callable = instruction.op == Op::Apply ? instruction.object : operands[operands[0] != nullptr ? 0 : 1];
    const bool is_wrapper = interruption.reason == Reason::Library && text.find("<locals>") != std::string::npos;
    if (text.empty() || is_wrapper || text == numpy::text_of_followed_value || text == escapes::reading_of_a_tensor)
      text = name_of_callable(callable);
  }
  const Location location = locate(stack.frames);
  if (!location.code) return text;
  return text + ", at " + text_of(as<PyCodeObject>(location.code)->co_filename) + ":" + std::to_string(location.line);
}

void run_in_quarantine(Stack& stack, const Interruption& interruption);

void step_once(Stack& stack) {
  if (const Progress progress = interpret(stack, 1); progress.interruption)
    run_in_quarantine(stack, *progress.interruption);
}

void run_in_quarantine(Stack& stack, const Interruption& interruption) {
  if (interruption.subject == escapes::test_of_a_cache) {
    const escapes::Inspection inspection;
    return step_once(stack);
  }
  std::vector<PyObject*> operands = operands_of(stack);
  const Reason reason = interruption.reason;
  const bool computes = is_break(reason) || interruption.subject == use_of_a_batch || reason == Reason::Raises ||
                        reason == Reason::StaticCode || interruption.subject == numpy::text_of_followed_value ||
                        interruption.subject == escapes::reading_of_a_tensor ||
                        (reason != Reason::InnerJit && std::ranges::any_of(operands, [](PyObject* operand) {
                           return operand != nullptr && numpy::is_followed(operand);
                         }));
  if (!computes) return execute(stack, nullptr);
  try {
    numpy::Quarantine quarantine(stack.frame().instruction(), operands);
    if (!quarantine.is_needed()) {
      if (operands.empty()) return execute(stack, nullptr);
      if (!try_execute(stack)) throw PythonError{};
      if (numpy::is_following()) numpy::rebase_iterator_items(stack.top().object);
      return;
    }
    const std::string call = describe_call(stack, interruption, operands);
    if (is_break(reason) || is_one_of(interruption.subject, numpy::text_of_followed_value, use_of_a_batch))
      quarantine.refuse_batch(call);
    const bool returned = try_execute(stack);
    Ref raised = returned ? Ref() : take_exception();
    stack.frame().pc -= returned ? 1 : 0;  // An error of the poison's own belongs to the call.
    if (returned) numpy::rebase_iterator_items(stack.top().object);
    Ref nothing;
    quarantine.poison(returned ? stack.top().object : nothing, call);
    if (returned) {
      ++stack.frame().pc;
      return;
    }
    restore_exception(std::move(raised));
  } catch (...) {
    bridge::set_python_error();
  }
  stack.unwind();
}

}  // namespace

std::int64_t dry_run(Stack& stack, const Profile* loops) {
  constexpr std::int64_t moment = 4096;
  const Progress progress = interpret(stack, moment, loops);
  if (progress.interruption && is_step(progress.interruption->reason)) run_in_quarantine(stack, *progress.interruption);
  if (!progress.interruption || !is_step(progress.interruption->reason)) breathe(stack);
  return progress.count + 1;
}

// The reason may have been a limit of recordings, which a dry run does not have. That of `call_outside` never is.
void step_following(Stack& stack, const Interruption& recorded) {
  static PyObject* const call_outside = helper("call_outside");
  const Instruction& instruction = stack.frame().instruction();
  const auto is_it = [](const Value& value) { return value.object.get() == call_outside; };
  const bool is_certain = instruction.op == Op::Call && recorded.reason == Reason::OutsideState &&
                          recorded.subject != escapes::test_of_a_cache &&
                          std::ranges::any_of(stack.top_values(instruction.a + 2).first(2), is_it);
  is_certain ? run_in_quarantine(stack, recorded) : step_once(stack);
}

Ref call_following(PyObject* callable, std::span<PyObject* const> arguments, PyObject* keywords) {
  const RegionRecorder::Aside aside;  // A signal handler may be the caller.
  Code code;
  code.instructions = {{.op = Op::Call, .a = static_cast<std::int32_t>(arguments.size()), .object = keywords},
                       {.op = Op::Return}};
  Stack stack;
  stack.frames = {{.code = &code}};
  stack.slots.resize(Frame::first_local);
  stack.push(Ref::borrow(callable));
  stack.push(Ref());
  for (PyObject* argument : arguments) stack.push(Ref::borrow(argument));
  while (!stack.frames.empty()) dry_run(stack);
  return stack.take_outcome();
}

}  // namespace rp::capture
