#include "capture/region/region.h"

#include <algorithm>

#include "bridge/gil.h"
#include "bridge/port.h"
#include "capture/intrusion.h"
#include "capture/numpy/generators.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/watch.h"
#include "capture/values.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

Miss miss_at(const Region& region, std::size_t position, const Registers& registers);

class Run : public RegisterFile {
 public:
  using RegisterFile::RegisterFile;

  // `shadows` holds the tensors of NumPy's values. False if one of those can have none.
  template <class Inputs>
  bool gather(Inputs& inputs, Tensors& shadows) const {
    std::size_t next = 0;
    for (const Register input : region_.inputs) {
      PyObject* object = registers[input];
      if (bridge::is_tensor(object)) {
        inputs[next++] = &bridge::tensor_of(object);
        continue;
      }
      shadows.reserve(region_.inputs.size());
      inputs[next++] = &shadows.emplace_back(numpy::to_tensor(object));
      if (!shadows.back().defined()) return false;
    }
    return true;
  }

  // Does all that follows the guards. False, having changed nothing, if that cannot be done.
  bool commit() {
    try {
      if (region_.watch && !region_.watch->allows_replay()) return false;
      if (region_.writes_arrays && !numpy::generators_are_idle()) return false;
      if (region_.replay && !(region_.shares_gil ? run_schedule_without_gil() : run_schedule())) return false;
    } catch (...) {
      bridge::set_python_error();
      return give_up(region_.writes_arrays);
    }
    const std::vector<Action>& epilogue = region_.epilogue;
    const std::size_t done = epilogue.empty() ? 0 : perform(epilogue, registers);
    return done == epilogue.size() || give_up(region_.writes_arrays || done > epilogue.size() - region_.effect_count);
  }

 private:
  // Memory ran out. Where it can, the interpreter is left to meet that at its own line.
  static bool give_up(bool has_changed_anything) {
    if (has_changed_anything) throw PythonError{};
    dismiss_error();
    return false;
  }

  bool run_schedule_without_gil() {
    const ops::Override lock_release(schedule::lock_release, &bridge::without_gil);
    return run_schedule();
  }

  bool run_schedule() { return region_.script ? run_script() : run_replay(*region_.replay, region_.scalars); }

  bool run_script() {
    const auto replayer = [this](const replay::Replay& replay, std::span<const Register> numbers) {
      return run_replay(replay, numbers);
    };
    const std::size_t first = region_.early_count();
    std::optional<std::size_t> failed;
    if (region_.script->run(registers, std::span(region_.prelude).subspan(first), replayer, failed)) return true;
    region_.late_miss = failed ? std::optional(miss_at(region_, first + *failed, registers)) : std::nullopt;
    return false;
  }

  bool run_replay(const replay::Replay& replay, std::span<const Register> numbers) {
    SmallArray<replay::ScalarValue, 4> scalars(numbers.size());
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const std::optional<replay::ScalarValue> value = scalar_value_of(registers[numbers[i]]);
      if (!value) return false;
      scalars[i] = *value;
    }
    if (region_.direct) return region_.direct->run(registers, scalars, region_.watch.get());
    SmallArray<const Tensor*, 8> inputs(region_.inputs.size());
    Tensors shadows;
    if (!gather(inputs, shadows)) return false;
    SmallArray<Tensor, 4> outputs(region_.outputs.size());
    if (!replay.run(inputs, scalars, outputs, region_.watch.get())) return false;
    for (std::size_t i = 0; i < region_.outputs.size(); ++i) {
      PyObject* base = registers[region_.output_bases[i]];
      values_[region_.outputs[i]] = numpy::to_object(std::move(outputs[i]), region_.output_forms[i], base).release();
    }
    return true;
  }
};

std::string show(PyObject* object) {
  constexpr std::size_t longest = 40;
  if (object == nullptr) return "absent";
  if (PyCode_Check(object)) return "function " + text_of(as<PyCodeObject>(object)->co_qualname);
  if (PyType_Check(object)) return std::string("class ") + as<PyTypeObject>(object)->tp_name;
  if (!is_atom(object) && !is_fixed(object)) return std::string("a ") + Py_TYPE(object)->tp_name;
  const Ref shown = Ref::steal(PyObject_Repr(object));
  dismiss_error();
  const std::string text = shown ? text_of(shown) : "a huge number";
  return text.size() > longest ? std::string("a long ") + Py_TYPE(object)->tp_name : text;
}

Refusal describe(const Action& guard, const Origin& origin, const Registers& registers) {
  std::string subject = "a computed value";
  if (origin.subject)
    subject = PyUnicode_Check(origin.subject) ? text_of(origin.subject) : "item " + show(origin.subject);
  PyObject* found = registers[guard.a];
  PyObject* expected = registers[guard.b];
  switch (guard.kind) {
    case Action::Kind::Is:
    case Action::Kind::Equal:
      if (show(found) == show(expected)) return {Refused::ObjectChanged, subject};
      return {Refused::ValueChanged, subject, show(expected), show(found)};
    case Action::Kind::HasType:
      return {Refused::TypeChanged, subject, show(expected), show(found)};
    case Action::Kind::Present:
      return {Refused::Gone, subject};
    case Action::Kind::HasWord:
      return {Refused::ObjectChanged, subject};
    case Action::Kind::Distinct:
      return Refused::AliasAppeared;
    case Action::Kind::Unpack:
      return {Refused::LengthChanged, subject};
    default:
      return Refused::PreludeRaised;
  }
}

Miss miss_at(const Region& region, std::size_t position, const Registers& registers) {
  return {position, describe(region.prelude[position], region.origins[position], registers)};
}

}  // namespace

std::size_t RegisterFile::check_guards() const {
  const ops::Override unchecked(bridge::are_checks_off, true);
  const std::size_t passed = perform(std::span(region_.prelude).first(region_.early_count()), registers);
  if (passed < region_.early_count()) dismiss_error();
  return passed;
}

bool Region::suits_lengths(std::span<PyObject* const> entry) const {
  return std::ranges::none_of(lengths.of_slots, [&](const auto& recorded) {
    PyObject* object = entry[recorded.first];
    if (object == nullptr || !numpy::is_array(object)) return false;
    const std::span<const Py_ssize_t> shape = numpy::shape_of(object);
    return !shape.empty() && shape[0] != recorded.second;
  });
}

bool Region::run(std::span<PyObject* const> entry, Ref& result, std::vector<Value>& slots) const {
  const FloatState float_state;
  if (!suits_thread(float_state.mode()) || needs_flow()) return false;
  if (watch) float_state.set_flags(0);
  Run run(*this, entry);
  if (run.check_guards() < early_count() || !run.commit()) return false;
  if (exit != Exit::Continue) {
    result = Ref::borrow(run.registers[state[0]]);
    return true;
  }
  slots.reserve(state.size() + 8);
  for (const Register slot : state) slots.push_back({Ref::borrow(run.registers[slot])});
  return true;
}

Miss Region::diagnose(std::span<PyObject* const> entry) const {
  if (!suits_transforms()) return {prelude.size(), Refused::TransformsChanged};
  if (float_mode != FloatState().mode()) return {prelude.size(), Refused::FloatModeChanged};
  const Run run(*this, entry);
  if (const std::size_t early = run.check_guards(); early < early_count()) return miss_at(*this, early, run.registers);
  if (late_miss) return *late_miss;
  const std::size_t passed = prelude.size();
  if (std::ranges::any_of(inputs, [&](Register input) { return run.registers[input] == nullptr; }))
    return {passed, Refused::ElementChanged};  // Only the script could give it.
  if (!replay) return {passed, fragment ? Refused::NeedsLink : Refused::RecursionLimit};
  SmallArray<const Tensor*, 8> tensors(inputs.size());
  Tensors shadows;
  if (!run.gather(tensors, shadows)) return {passed, Refused::ForeignArray};
  return {passed, replay->explain_refusal(tensors)};
}

}  // namespace rp::capture
