#include "capture/region/script.h"

#include <algorithm>
#include <forward_list>

#include "bridge/port.h"
#include "bridge/readings.h"
#include "capture/costs.h"
#include "capture/intrusion.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "replay/guards.h"
#include "tensor/saved.h"

namespace rp::capture {
namespace {

using Step = Script::Step;

constexpr std::size_t most_cases = 1024;
// A schedule keeps its arena, so there are fewer of those that do much work.
constexpr std::int64_t fewest_schedules = 8;
constexpr std::int64_t most_schedules = 128;
constexpr std::int64_t work_of_all_schedules = 500'000'000;
constexpr std::int64_t runs_until_stale = 4096;
constexpr std::int64_t fewest_runs_to_compile = 3;
constexpr std::int64_t most_runs_to_compile = 32;
// Each failure wastes the work up to it. So many are allowed, and more for each success.
constexpr std::int64_t free_failures = 8;

std::uint64_t hash_layout(std::uint64_t hash, const Shape& shape, const Strides& strides) {
  for (int axis = 0; axis < shape.size(); ++axis) hash = mix(mix(hash, shape[axis]), strides[axis]);
  return hash;
}

std::uint64_t hash_key(std::uint64_t hash, PyObject* object) {
  if (bridge::is_tensor(object)) {
    const Tensor& x = bridge::tensor_of(object);
    return hash_layout(mix(hash, traits_code(x)), x.shape(), x.strides());
  }
  if (!numpy::is_array(object)) return mix(hash, PyObject_Hash(object));
  const numpy::ArrayType type = numpy::type_of_array(object).value_or(numpy::ArrayType());
  return hash_layout(mix(hash, static_cast<std::uint64_t>(type.dtype)), type.shape, type.strides);
}

// Empties the registers that an action fills.
void forget_results(const Action& action, const Registers& registers) {
  if (action.out == null_register) return;
  for (int i = action.kind == Action::Kind::Unpack ? action.number : 1; i-- > 0;)
    Py_CLEAR(registers.values[action.out + i]);
}

void forget_late_results(const Script& script, const Registers& registers, std::span<const Action> late) {
  for (const Action& action : late) forget_results(action, registers);
  for (const Step& step : script.steps) {
    if (step.kind == Step::Kind::Extent) forget_results(step.action, registers);
  }
}

// So that no work is done for tensors that a later step would refuse.
bool suits_inputs(const Script& script, const Registers& registers) {
  return std::ranges::all_of(script.steps, [&](const Step& step) {
    PyObject* input = step.kind == Step::Kind::Input ? registers[step.action.a] : nullptr;
    return input == nullptr || !bridge::is_tensor(input) || traits_code(bridge::tensor_of(input)) == step.action.number;
  });
}

// One pass through the steps, which is recorded if it is given a schedule to fill in.
class ScriptPass final : private bridge::ScalarSource {
 public:
  ScriptPass(const Script& script, const Registers& registers, std::span<const Action> late,
             ScriptRunner::Compiled* compiled)
      : script_(script), registers_(registers), late_(late), compiled_(compiled) {
    if (compiled != nullptr) recording_.emplace();
  }

  bool run(std::optional<std::size_t>& failed) {
    const ops::Override source(bridge::scalar_source, recording_ ? static_cast<ScalarSource*>(this) : nullptr);
    const Step* const stop = take_steps();
    if (stop == nullptr) {
      finish();
      return true;
    }
    if (stop->kind == Step::Kind::Late) failed = stop->action.number;
    undo();
    dismiss_error();
    return false;
  }

 private:
  // Gives the one that fails, or null.
  const Step* take_steps() {
    for (const Step& step : script_.steps) {
      try {
        if (!take(step)) return &step;
      } catch (...) {
        bridge::set_python_error();
        return &step;
      }
      for (const Register where : step.dead) Py_CLEAR(registers_.values[where]);
    }
    return nullptr;
  }

  bool take(const Step& step) {
    const Action& action = step.action;
    PyObject* const a = registers_[action.a];
    switch (step.kind) {
      case Step::Kind::Own:
        return perform({&action, 1}, registers_) == 1;
      case Step::Kind::Late: {
        const replay::Recording::Pause pause;
        return perform(late_.subspan(action.number, 1), registers_) == 1;
      }
      case Step::Kind::Input:
        return take_input(step, a);
      case Step::Kind::Number:
        registers_.values[action.out] = offer(action.a).release();
        return true;
      case Step::Kind::Operation: {
        const bool succeeded = perform({&action, 1}, registers_) == 1;
        holds_numbers_ = holds_numbers_ || !unclaimed_.empty();
        unclaimed_.clear();
        return succeeded;
      }
      case Step::Kind::Result:
        return bridge::is_tensor(a) && bridge::tensor_of(a).ndim() == action.number;
      case Step::Kind::Extent:
        registers_.values[action.out] = Py_NewRef(a);
        if (compiled_ != nullptr) compiled_->extents.emplace_back(action.out, Ref::borrow(a));
        return true;
    }
    return false;
  }

  // A later step may fail, so what is written must be kept. That is free until the write, except for NumPy's memory.
  bool take_input(const Step& step, PyObject* object) {
    Tensor x;
    {
      const replay::Recording::Pause pause;
      x = numpy::to_tensor(object);
      if (!x.defined() || traits_code(x) != step.action.number) return false;
      if (x.writable() && (step.is_written || !ops::memory_of(x).is_exposed())) {
        Kept& kept = kept_.emplace_front();
        kept.before.keep(kept.input = ops::bare(x));
      }
    }
    if (recording_) recording_->add_input(x);
    registers_.values[step.action.out] = bridge::wrap(std::move(x)).release();
    return true;
  }

  // A copy is told from a constant that is equal.
  Ref offer(Register where) {
    const bool is_scalar = recording_ && std::ranges::count(script_.settings, where) == 0;
    if (!is_scalar) return Ref::borrow(registers_[where]);
    return unclaimed_.emplace_back(unshared_copy(registers_[where]), where).first;
  }

  std::optional<Tensor> stand_in(PyObject* number) override {
    const auto found = std::ranges::find(unclaimed_, number, [](const auto& offered) { return offered.first.get(); });
    const std::optional<replay::ScalarValue> value = scalar_value_of(number);
    if (found == unclaimed_.end() || !value) return std::nullopt;
    Tensor& scalar = scalars_[found->second];
    if (!scalar.defined()) {
      scalar = recording_->add_scalar(PyFloat_CheckExact(number) ? DType::Float64 : DType::Int64, *value);
      compiled_->scalars.push_back(found->second);
    }
    unclaimed_.erase(found);
    return scalar;
  }

  void finish() {
    for (const auto& [output, source] : script_.outputs) registers_.values[output] = Py_NewRef(registers_[source]);
    kept_.clear();
    if (!recording_ || holds_numbers_) return;
    for (const Register where : script_.settings) compiled_->settings.push_back(Ref::borrow(registers_[where]));
    try {
      for (const auto& output : script_.outputs) recording_->add_output(bridge::tensor_of(registers_[output.first]));
      scalars_.clear();
      compiled_->replay = recording_->finish().replay;
    } catch (const std::bad_alloc&) {
      compiled_->replay = nullptr;
    }
  }

  // Scopes close as they are dropped, the innermost first.
  void undo() {
    for (auto step = script_.steps.rbegin(); step != script_.steps.rend(); ++step) {
      if (step->kind != Step::Kind::Extent) forget_results(step->action, registers_);
    }
    recording_.reset();
    for (const auto& [input, before] : kept_) {
      if (!before.get().is(input)) ops::write(ops::assign_op, input, before.get());
    }
  }

  struct Kept {
    Tensor input;
    ops::Saved before;
  };

  const Script& script_;
  const Registers& registers_;
  std::span<const Action> late_;
  ScriptRunner::Compiled* compiled_;
  std::optional<replay::Recording> recording_;
  std::forward_list<Kept> kept_;  // The latest first.
  std::vector<std::pair<Ref, Register>> unclaimed_;
  std::unordered_map<Register, Tensor> scalars_;
  bool holds_numbers_ = false;  // An operation has looked at one that is not among the settings.
};

}  // namespace

std::int32_t traits_code(const Tensor& x) {
  const auto tracking = static_cast<std::int32_t>(replay::tracking_of(x));
  return x.ndim() << 16 | static_cast<std::int32_t>(x.dtype()) << 8 | tracking << 2 | (x.handle().weak ? 2 : 0) |
         (x.writable() ? 1 : 0);
}

std::optional<replay::ScalarValue> scalar_value_of(PyObject* number) {
  if (PyFloat_CheckExact(number)) return replay::ScalarValue{.real = PyFloat_AS_DOUBLE(number)};
  if (!PyLong_CheckExact(number)) return std::nullopt;
  int overflow = 0;
  const replay::ScalarValue value{.integer = PyLong_AsLongLongAndOverflow(number, &overflow)};
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

ScriptRunner::ScriptRunner(Script script, Compiled first, const Registers& registers) : script_(std::move(script)) {
  case_for(registers)->compiled = std::make_shared<Compiled>(std::move(first));
}

std::shared_ptr<ScriptRunner::Case> ScriptRunner::case_for(const Registers& registers) {
  std::uint64_t hash = 0;
  for (const Register where : script_.keys) hash = hash_key(hash, registers[where]);
  if (cases_.size() == most_cases && !cases_.contains(hash))
    std::erase_if(cases_, [](const auto& entry) { return !entry.second->compiled; });
  std::shared_ptr<Case>& found = cases_[hash];
  if (!found) found = std::make_shared<Case>();
  return found;
}

// The lengths that it recorded are right if its replay accepts the inputs, since each follows from earlier ones.
bool ScriptRunner::applies(const Compiled& compiled, const Registers& registers, std::span<const Action> late) const {
  for (const auto& [where, extent] : compiled.extents) registers.values[where] = Py_NewRef(extent);
  if (perform(late, registers) < late.size()) {
    dismiss_error();
    return false;
  }
  return std::ranges::equal(script_.settings, compiled.settings,
                            [&](Register where, const Ref& recorded) { return same_atom(registers[where], recorded); });
}

// It is once the calls have cost about as much more than a schedule as compiling would.
bool ScriptRunner::is_worth_compiling(const Case& present) {
  const std::int64_t cost = std::max<std::int64_t>(script_.eager_cost, 1);
  const std::int64_t runs_to_repay = 2 * costs::recorded_node * script_.nodes / cost;
  if (!present.may_compile || present.runs < std::clamp(runs_to_repay, fewest_runs_to_compile, most_runs_to_compile))
    return false;
  std::int64_t schedules = 0;
  for (const auto& [hash, other] : cases_) {
    if (runs_ - other->last_run > runs_until_stale) *other = {};
    schedules += other->compiled ? 1 : 0;
  }
  return schedules < std::clamp(work_of_all_schedules / cost, fewest_schedules, most_schedules);
}

bool ScriptRunner::run(const Registers& registers, std::span<const Action> late, const Replayer& replay,
                       std::optional<std::size_t>& failed) {
  if (ops::this_thread.mode != script_.mode || !replay::replay_allowed()) return false;
  const ops::Override unchecked(bridge::are_checks_off, true);
  const std::shared_ptr<Case> present = case_for(registers);  // Other threads may run during a schedule.
  present->last_run = ++runs_;
  ++present->runs;
  if (const std::shared_ptr<const Compiled> compiled = present->compiled) {
    if (applies(*compiled, registers, late) && replay(*compiled->replay, compiled->scalars)) return true;
    forget_late_results(script_, registers, late);
    // The data decides a shape, as that of a mask does.
    if (2 * ++present->misses > present->runs + 2) *present = {.may_compile = false};
  }
  if (!suits_inputs(script_, registers)) {
    --runs_;
    return false;
  }
  if (failures_ <= free_failures + 2 * (runs_ - failures_ - 1)) {
    if (!present->compiled && is_worth_compiling(*present)) {
      Compiled compiled;
      const bool has_run = ScriptPass(script_, registers, late, &compiled).run(failed);
      *present = {.last_run = runs_, .may_compile = compiled.replay != nullptr};
      if (compiled.replay) present->compiled = std::make_shared<Compiled>(std::move(compiled));
      if (has_run) return true;
      forget_late_results(script_, registers, late);
    }
    if (ScriptPass(script_, registers, late, nullptr).run(failed)) return true;
  }
  ++failures_;
  return false;
}

}  // namespace rp::capture
