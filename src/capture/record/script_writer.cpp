#include "capture/record/script_writer.h"

#include <algorithm>
#include <array>

#include "bridge/port.h"
#include "capture/costs.h"
#include "capture/numpy/objects.h"
#include "capture/values.h"
#include "reprise/elementwise.h"
#include "tensor/recorder.h"

namespace rp::capture {
namespace {

// The script cannot hold an argument or a result.
struct Unscriptable {};

// In the prelude, it stands for the step that gives a length. It stays if the script is given up.
PyObject* recorded_extent(PyObject* extent, PyObject* /*unused*/, PyObject* /*unused*/) { return Py_NewRef(extent); }

PyObject* new_operand(PyObject* shadow, PyObject* is_scalar, PyObject* /*unused*/) {
  return bridge::wrap(operand_from(bridge::tensor_of(shadow), is_scalar == Py_True)).release();
}

std::size_t recorded_nodes() {
  return ops::this_thread.recorder != nullptr ? ops::this_thread.recorder->graph.nodes.size() : 0;
}

template <class Visit>
void for_each_read(const Action& action, const Region& region, const Visit& visit) {
  const auto visit_variable = [&](Register where) {
    if (where >= 0) visit(where);
  };
  std::ranges::for_each(std::array{action.a, action.b, action.c}, visit_variable);
  std::ranges::for_each(std::span(region.operands).subspan(action.first, action.count), visit_variable);
}

template <class Visit>
void for_each_result(const Action& action, const Visit& visit) {
  const int count = action.out == null_register ? 0 : action.kind == Action::Kind::Unpack ? action.number : 1;
  for (int i = 0; i < count; ++i) visit(action.out + i);
}

}  // namespace

Tensor operand_from(const Tensor& shadow, bool is_scalar) {
  return is_scalar ? copy(shadow) : ops::alias(shadow, ops::layout_of(shadow));
}

ScriptWriter::ScriptWriter(Ledger& ledger, Region& region)
    : ledger_(ledger),
      region_(region),
      site_(ledger.site()),
      is_on_(ledger.lengths().tensors_at(site_) == Lengths::Tensors::Scripted && !region.follows) {
  script_.mode = ops::this_thread.mode;
}

void ScriptWriter::give_up() {
  if (!is_on()) return;
  is_on_ = false;
  ledger_.lengths().set_tensors_at(site_, Lengths::Tensors::Unscriptable);
  for (const Ref& atom : settings_) ledger_.pin(atom);
  sources_.clear();
}

void ScriptWriter::check_nodes() {
  if (recorded_nodes() != nodes_) give_up();
}

void ScriptWriter::note_nodes() { nodes_ = recorded_nodes(); }

Register ScriptWriter::add(Step::Kind kind, Action action, std::span<const Register> operands, int results) {
  ledger_.set_operands(action, operands);
  if (results > 0) action.out = ledger_.allocate(results);
  script_.steps.push_back({kind, action});
  positions_.push_back(region_.prelude.size());
  return action.out;
}

void ScriptWriter::note_input(Register where, const Tensor& tensor) {
  if (!is_on()) return;
  inputs_[where] = add(Step::Kind::Input, {.a = where, .number = traits_code(tensor)});
  input_tensors_.push_back(tensor);
}

void ScriptWriter::note_operand(PyObject* object, PyObject* operand, bool is_shadow) {
  if (!is_on()) return;
  const Register input = find(object);
  if (input == null_register) return give_up();
  const Register is_scalar = ledger_.constant(numpy::is_array(object) ? Py_False : Py_True);
  const Action convert{.kind = Action::Kind::Apply, .a = input, .b = is_scalar, .builtin = new_operand};
  remember(operand, is_shadow ? input : add(Step::Kind::Own, convert));
  note_nodes();
}

Register ScriptWriter::find(PyObject* object) {
  if (const Known* known = ledger_.find(object)) {
    const auto input = inputs_.find(known->where);
    return input != inputs_.end() ? input->second : null_register;
  }
  const auto found = sources_.find(object);
  if (found == sources_.end()) return null_register;
  PyObject* holder = found->second.holder;
  return holder == object || (PyWeakref_CheckRef(holder) && referent(holder) == object) ? found->second.where
                                                                                        : null_register;
}

void ScriptWriter::remember(PyObject* object, Register where) {
  const bool is_tensor = bridge::is_tensor(object);
  sources_[object] = {is_tensor ? checked(PyWeakref_NewRef(object, nullptr)) : Ref::borrow(object), where};
  if (!is_tensor) scopes_.push_back(where);
}

Register ScriptWriter::argument(PyObject* object) {
  if (ledger_.is_changing(object)) return add(Step::Kind::Number, {.a = ledger_.try_register(object)});
  if (is_atom(object) || is_fixed(object)) return ledger_.try_register(object);
  if (const Register where = find(object); where != null_register) return where;
  if (native_base(Py_TYPE(object)) == &PyBaseObject_Type && ledger_.find(object) == nullptr) {
    // The engine only hands a Function back, for the interpreter to run its rules. So a mere token can take its place.
    remember(object, ledger_.constant(invoke(object_of(&PyBaseObject_Type))));
    return find(object);
  }
  std::vector<Register> parts;
  if (PySlice_Check(object)) {
    const auto* slice = as<PySliceObject>(object);
    for (PyObject* field : {slice->start, slice->stop, slice->step}) parts.push_back(argument(field));
    return add(Step::Kind::Own,
               {.kind = Action::Kind::Apply, .a = parts[0], .b = parts[1], .c = parts[2], .builtin = PySlice_New});
  }
  if (!PyTuple_Check(object) && !PyList_CheckExact(object)) throw Unscriptable{};
  for (PyObject* item : items_of(object)) parts.push_back(argument(item));
  return add(Step::Kind::Own, {.kind = PyTuple_Check(object) ? Action::Kind::Tuple : Action::Kind::List}, parts);
}

// True if it is to be a changing number. One that no earlier recording has met is, unless it may be a rank.
bool ScriptWriter::sight_extent(PyObject* extent, const Made& call) {
  const std::uint64_t path = mix(~ledger_.site(), ++occurrences_[ledger_.site()]);
  const bool is_rank = !call.arguments.empty() && bridge::is_tensor(call.arguments[0]) &&
                       same_atom(extent, integer(bridge::tensor_of(call.arguments[0]).ndim()));
  const bool is_unknown = !ledger_.has_sighted(path) && !is_rank;
  return ledger_.sight(path, extent) || is_unknown;
}

void ScriptWriter::sight_extents(PyObject* result, const Made& call) {
  for (PyObject* item : PyTuple_CheckExact(result) ? items_of(result) : std::span(&result, 1)) {
    if (PyLong_CheckExact(item) && !ledger_.is_changing(item)) sight_extent(item, call);
  }
}

Ref ScriptWriter::result_in(Register where, PyObject* object, const Made& call) {
  static PyObject* const subject = intern("a tensor's length");
  const auto guard = [&](Action::Kind kind, Register expected) {
    add(Step::Kind::Own, {.kind = kind, .a = where, .b = expected}, {}, 0);
  };
  if (PyLong_CheckExact(object) && !ledger_.is_changing(object) && sight_extent(object, call)) {
    const Action stand_in{.kind = Action::Kind::Apply, .a = ledger_.constant(object), .builtin = recorded_extent};
    const Register extent = ledger_.emit(stand_in, {ledger_.site(), subject, true});
    add(Step::Kind::Extent, {.out = extent, .a = where, .word = PyLong_AsSsize_t(object)}, {}, 0);
    return Ref::borrow(ledger_.admit(extent));
  }
  if (is_atom(object) || is_fixed(object)) {
    guard(is_atom(object) ? Action::Kind::Equal : Action::Kind::Is, ledger_.try_register(object));
  } else if (const Register same = find(object); same != null_register) {
    guard(Action::Kind::Is, same);
  } else if (bridge::is_tensor(object)) {
    add(Step::Kind::Result, {.a = where, .number = bridge::tensor_of(object).ndim()}, {}, 0);
    remember(object, where);
  } else if (bridge::is_scope(object)) {
    remember(object, where);
  } else if ((PyTuple_Check(object) || PyList_CheckExact(object)) && ledger_.find(object) == nullptr) {
    const auto count = static_cast<std::int32_t>(Py_SIZE(object));
    guard(Action::Kind::HasType, ledger_.constant(type_of(object)));
    Register next = add(Step::Kind::Own, {.kind = Action::Kind::Unpack, .a = where, .number = count}, {}, count);
    for (PyObject*& item : items_of(object)) swap_in(item, result_in(next++, item, call));
  } else {
    throw Unscriptable{};
  }
  return Ref::borrow(object);
}

Ref ScriptWriter::note_call(const Made& call, Ref result) {
  if (!is_on()) {
    for (PyObject* atom : call.settings) ledger_.pin(atom);
    if (!ledger_.is_dry_run) sight_extents(result, call);
    return result;
  }
  for (PyObject* atom : call.settings) settings_.push_back(Ref::borrow(atom));
  if (!call.arguments.empty() && bridge::is_tensor(call.arguments[0])) {
    const Tensor& first = bridge::tensor_of(call.arguments[0]);
    if (result.get() == Py_None || first.size() == 0) targets_.push_back(&ops::memory_of(first));
  }
  try {
    std::vector<Register> operands;
    for (PyObject* object : call.arguments) operands.push_back(argument(object));
    const Action action{
        .kind = Action::Kind::Call, .a = ledger_.constant(call.operation), .b = ledger_.constant(call.keywords)};
    return result_in(add(Step::Kind::Operation, action, operands), result, call);
  } catch (const Unscriptable&) {
    give_up();
    return result;
  }
}

void ScriptWriter::note_output(PyObject* tensor, Register where) {
  if (!is_on()) return;
  const Register source = bridge::is_tensor(tensor) ? find(tensor) : null_register;
  if (source == null_register) return give_up();
  script_.outputs.emplace_back(where, source);
}

void ScriptWriter::close() {
  if (!is_on()) return;
  const ops::Recorder* recorder = ops::this_thread.recorder;
  if (recorder == nullptr) {  // It has met no tensor.
    is_on_ = false;
    return;
  }
  check_nodes();
  // Only the values of an input can be put back, and not its tangents.
  const bool writes = std::ranges::any_of(recorder->inputs, &ops::Recorder::Input::written);
  // A tape from outside would call a Function's rules after the region.
  const bool has_tokens = std::ranges::any_of(scopes_, [](Register where) { return where < 0; });
  const bool is_tracked = std::ranges::any_of(input_tensors_, &Tensor::is_tracked);
  if (!recorder->static_calls.empty() || ((writes || has_tokens) && replay::is_transform_open()) ||
      (has_tokens && is_tracked))
    give_up();
  for (const ops::Recorder::Input& input : recorder->inputs) {
    if (input.written) targets_.push_back(&ops::memory_of(input.tensor));
  }
  // The count of a backward pass's elements is missing from the estimate that is made call by call.
  for (const graph::Node& node : recorder->graph.nodes)
    script_.eager_cost += costs::array_node + element_count(node.output.shape) / costs::elements_per_nanosecond;
  sources_.clear();
}

// Moves them to the end of the prelude, and gives each its step. Says by register what they or the steps give.
std::vector<bool> ScriptWriter::separate_late_actions() {
  std::vector<bool> is_late(region_.register_count);
  std::array<std::vector<Action>, 2> actions;
  std::array<std::vector<Origin>, 2> origins;
  std::vector<Step> steps;
  for (std::size_t position = 0, next = 0; position <= region_.prelude.size(); ++position) {
    for (; next < positions_.size() && positions_[next] == position; ++next) steps.push_back(script_.steps[next]);
    if (position == region_.prelude.size()) break;
    const Action& action = region_.prelude[position];
    bool depends = action.builtin == recorded_extent;
    for_each_read(action, region_, [&](Register where) { depends = depends || is_late[where]; });
    for_each_result(action, [&](Register where) { is_late[where] = depends; });
    if (action.builtin == recorded_extent) continue;
    if (depends) steps.push_back({Step::Kind::Late, {.number = static_cast<std::int32_t>(actions[1].size())}});
    actions[depends ? 1 : 0].push_back(action);
    origins[depends ? 1 : 0].push_back(std::move(region_.origins[position]));
  }
  script_.steps = std::move(steps);
  script_.late_count = actions[1].size();
  region_.prelude = std::move(actions[0]);
  region_.prelude.insert(region_.prelude.end(), actions[1].begin(), actions[1].end());
  region_.origins = std::move(origins[0]);
  region_.origins.insert(region_.origins.end(), origins[1].begin(), origins[1].end());
  return is_late;
}

// So that a run holds no more memory than the program would.
void ScriptWriter::find_dead_registers() {
  std::unordered_map<Register, Step*> last_uses;
  for (Step& step : script_.steps) {
    for_each_read(step.action, region_, [&](Register where) {
      if (const auto found = last_uses.find(where); found != last_uses.end()) found->second = &step;
    });
    if (step.kind != Step::Kind::Extent)
      for_each_result(step.action, [&](Register where) { last_uses[where] = &step; });
  }
  for (const Register scope : scopes_) last_uses.erase(scope);
  for (const auto& [output, source] : script_.outputs) last_uses.erase(source);
  for (const auto& [where, step] : last_uses) step->dead.push_back(where);
}

void ScriptWriter::finish(std::int64_t eager_cost) {
  if (!region_.replay) give_up();
  if (!is_on()) return;
  const std::vector<bool> is_late = separate_late_actions();
  find_dead_registers();
  ScriptRunner::Compiled first{region_.replay, region_.scalars};
  for (const Ref& atom : settings_) {
    const Register where = ledger_.find(atom)->where;
    if (std::ranges::count(script_.settings, where) > 0) continue;
    script_.settings.push_back(where);
    first.settings.push_back(Ref::borrow(ledger_.value_in(where)));
    if (!is_late[where]) script_.keys.push_back(where);
  }
  for (auto tensor = input_tensors_.begin(); Step & step : script_.steps) {
    const Action& action = step.action;
    if (step.kind == Step::Kind::Extent)
      first.extents.emplace_back(action.out, Ref::borrow(ledger_.value_in(action.out)));
    if (step.kind != Step::Kind::Input) continue;
    step.is_written = std::ranges::count(targets_, &ops::memory_of(*tensor++)) > 0;
    if (action.a >= 0 && !is_late[action.a] && !is_atom(ledger_.value_in(action.a))) script_.keys.push_back(action.a);
  }
  script_.nodes = static_cast<std::int64_t>(nodes_);
  script_.eager_cost = std::max(script_.eager_cost, eager_cost);
  region_.script = std::make_unique<ScriptRunner>(std::move(script_), std::move(first), ledger_.registers());
  region_.in_loop = false;  // No flow can hold it.
}

}  // namespace rp::capture
