// Carries out a call that an entry of the table applies to.
#include <algorithm>

#include "autograd/wrapping.h"
#include "bridge/port.h"
#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/model/indexing.h"
#include "capture/model/numpy/draws.h"
#include "capture/model/numpy/long_lists.h"
#include "capture/model/numpy/oracle.h"
#include "capture/model/numpy/overlap.h"
#include "capture/model/numpy/results.h"
#include "capture/model/numpy/stretching.h"
#include "capture/model/numpy/triggers.h"
#include "capture/model/numpy/writes.h"
#include "capture/model/widening.h"
#include "capture/numpy/parts.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/record/survey.h"
#include "capture/values.h"
#include "tensor/recorder.h"
#include "tensor/storage.h"

namespace rp::capture::numpy {
namespace {

[[noreturn]] void leave_to_numpy(Model& model, const Call& call, bool is_final) {
  static PyObject* const deferred = helper("Deferred");
  if (PyErr_ExceptionMatches(deferred) != 0) {
    PyErr_Clear();
    throw Interruption{Reason::OutsideState, name_of_callable(call.callable) + ", which is left to its library"};
  }
  if (is_final) {
    model.recorder.spoil(Refused::OperationRaised);
    throw PythonError{};
  }
  dismiss_error();
  throw Declined{};
}

// An error that depends on values is that of one example, so the others must not get it, whether or not it is caught.
// A write's ValueError is vmap's own refusal of the target.
void blame_one_example(const Tensors& mapped, bool was_writing) {
  const auto is_raised = [](PyObject* type) { return PyErr_ExceptionMatches(type) != 0; };
  if (is_raised(PyExc_ArithmeticError) || is_raised(PyExc_IndexError) || is_raised(PyExc_NotImplementedError) ||
      (is_raised(PyExc_ValueError) && !was_writing))
    std::ranges::for_each(mapped, ops::note_divergence);
}

// NumPy and a body run Python code, and with it signal handlers, whose operations are recorded too. Of those, only a
// write matters. It is told by its target: memory from before the call that is not one of the call's written operands.
class WriteAudit {
 public:
  WriteAudit()
      : nodes_(ops::this_thread.recorder != nullptr ? ops::this_thread.recorder->graph.nodes.size() : 0),
        buffers_(ops::this_thread.recorder != nullptr ? ops::this_thread.recorder->graph.buffers.size() : 0) {}

  bool finds_stray_write(const Arguments& arguments) const {
    ops::Recorder* recorder = ops::this_thread.recorder;
    if (recorder == nullptr) return false;
    for (std::size_t i = nodes_; i < recorder->graph.nodes.size(); ++i) {
      const graph::BufferId target = recorder->graph.nodes[i].output.buffer;
      if (static_cast<std::size_t>(target) >= buffers_ && recorder->input_of(target) < 0) continue;
      const auto is_target = [&](const Operand& operand) {
        if (!operand.is_written()) return false;
        const bool has_tangents = autograd::outline_of(operand.tensor, autograd::upper_transforms()).parts.size() > 1;
        return has_tangents || recorder->view_of(operand.tensor).buffer == target;
      };
      if (std::ranges::none_of(arguments.operands, is_target)) return true;
    }
    return false;
  }

 private:
  std::size_t nodes_;
  std::size_t buffers_;
};

// Ufuncs and NumPy's Python functions take long to start, whatever they are given. But the guard of a special function
// takes as long again.
bool is_light_call(const Entry& entry, const Arguments& arguments, PyObject* result, std::size_t nodes,
                   std::int64_t elements) {
  constexpr std::int64_t few_special_elements = 256;
  if (elements <= few_special_elements && is_special(entry)) return true;
  if (is_ufunc(entry.oracle) || PyFunction_Check(entry.oracle) || PyObject_HasAttrString(entry.oracle, "__wrapped__"))
    return false;
  const std::vector<Operand>& operands = arguments.operands;
  if (nodes == 0 || (elements <= 1 && !(is_array(result) && operands.size() > 1))) return true;
  const auto is_number = [](const Operand& operand) { return operand.tensor.size() == 1; };
  return entry.role_at(1) == Role::Index && !is_array(result) &&
         std::all_of(operands.begin() + 1, operands.end(), is_number);
}

Ref carry_out(Model& model, Call& call, const Entry& entry, bool is_in_order) {
  const bool is_quiet = numpy::is_quiet(model, entry);
  if (!is_quiet && !is_following()) throw Declined{};
  if (!is_quiet) model.recorder.spoil(Refused::StrictErrstate);
  bool is_batched = false;
  bool is_writing = false;
  Tensors mapped;
  try {
    const std::size_t nodes_before = model.tensors.node_count();
    const Arguments arguments(model, call, entry);
    is_batched = arguments.is_batched;
    leave_rigid_call(model, entry, arguments);
    for (const Operand& operand : arguments.operands) {
      if (is_batched && operand.tensor.is_batched()) mapped.push_back(operand.tensor);
      if (operand.is_written() && is_array(operand.object))
        require_engine_can_write(model, arguments, operand, is_in_order);
    }
    const WriteAudit audit;
    Oracle oracle(model, call, entry, arguments, is_quiet);
    oracle.prepare();
    is_writing = arguments.writes;
    Ref result = Results(model, entry, arguments).make(oracle.example());
    oracle.finish();
    if (audit.finds_stray_write(arguments)) model.recorder.spoil(Refused::Interrupted);
    std::int64_t elements = 0;
    for (const Operand& operand : arguments.operands) {
      if (operand.is_written()) refresh_parts(operand.object);
      elements = std::max(elements, operand.tensor.size());
    }
    std::vector<PyObject*> given(call.positional());
    for (std::size_t i = 0; i < given.size(); ++i) given[i] = model.argument(call, i);
    note_widening(model, given, result);
    const std::size_t nodes = model.tensors.node_count() - nodes_before;
    const bool is_light = is_light_call(entry, arguments, result, nodes, elements);
    model.tensors.count_cost(nodes, entry.roles[0] == Role::Patched ? 1 : elements, is_light);
    return result;
  } catch (const Interruption&) {
    throw;
  } catch (const Declined&) {
    throw;
  } catch (...) {
    bridge::set_python_error();
    blame_one_example(mapped, is_writing);
    leave_to_numpy(model, call, is_batched);
  }
}

// An index in which a number changes should not cost a recording per value.
void select_in_prelude(Model& model, Call& call) {
  PyObject* array = model.argument(call, 0);
  PyObject* key = model.argument(call, 1);
  const IndexForm form = form_of_index(model, key);
  const bool is_cut = selects_from_varying(model, array, key, form);
  // A row or an element is the same whatever the array's length.
  const bool spares_length = form.only_integers && form.integers > 0 && model.ledger.expects_changing_extents() &&
                             model.ledger.find(array) != nullptr && !model.tensors.has_input(array) &&
                             !model.ledger.in_transform;
  const std::optional<ArrayType> type = form.changes || spares_length || is_cut ? type_of_array(array) : std::nullopt;
  PyObject* view = type ? try_select(model, array, key, form) : nullptr;
  if (view == nullptr) return note_slices(model, array, key);
  if (is_cut && form.integers == 0) model.ledger.lengths().note_varying(shape_of(view)[0]);
  call.arguments[0] = {Ref::borrow(view)};
  const bool is_element = form.only_integers && form.integers == type->shape.size();
  call.arguments[1] = {is_element ? checked(PyTuple_New(0)) : Ref::borrow(Py_Ellipsis)};
}

// An array whose length follows a loop's trip count is made for real, so that each count needs no recording.
void leave_changing_shape(Model& model, Call& call, const Entry& entry) {
  if (entry.trigger != Trigger::Always || model.recorder.in_loop) return;
  bool has_changing_setting = false;
  for (std::size_t i = 0; i < call.positional(); ++i) {
    Survey survey(model.ledger, model.places);
    if (is_long_outside_list(model, model.argument(call, i)) || !survey.visit(model.argument(call, i))) return;
    if (std::ranges::any_of(survey.changing, [&](PyObject* atom) { return model.ledger.find(atom)->followed; })) return;
    const bool has_changing_int =
        std::ranges::any_of(survey.changing, [](PyObject* atom) { return PyLong_CheckExact(atom); });
    has_changing_setting = has_changing_setting || (has_changing_int && entry.role_at(i) == Role::Setting);
  }
  if (!has_changing_setting) return;
  model.ledger.expect_changing_extents();
  throw Interruption{Reason::ChangingValue, {}};
}

// The prelude reads the extents of an outside array, so that a loop over its rows can serve for any number of them.
Ref try_measure(Model& model, Call& call, Measure measure) {
  PyObject* array = model.argument(call, 0);
  const Known* known = is_array(array) && call.has(1) ? model.ledger.find(array) : nullptr;
  const bool varies = call.has(1) && model.tensors.varies(array);
  if (varies && measure == Measure::Rank) return {};
  if (varies && known == nullptr && !model.ledger.in_transform) throw Interruption{Reason::ValueRead, {}};
  if (!varies && (known == nullptr || (model.tensors.has_input(array) && !model.tensors.writes_script()))) return {};
  const auto extent = [&](Py_ssize_t axis) {
    if (known == nullptr) return extent_of_computed(model, shape_of(array)[axis]);
    const bool changes =
        varies && axis < std::ssize(shape_of(array)) && model.ledger.lengths().varies(shape_of(array)[axis]);
    return Ref::borrow(read_extent(model, *known, axis, changes));
  };
  if (measure == Measure::Length) return extent(0);
  const Py_ssize_t rank = std::ssize(shape_of(array));
  if (known != nullptr) extent(rank);  // There is no further axis.
  Ref shape = checked(PyTuple_New(rank));
  for (Py_ssize_t axis = 0; axis < rank; ++axis) items_of(shape)[axis] = extent(axis).release();
  return measure == Measure::Shape ? shape : integer(rank);
}

// NumPy hands a call on a tensor to Reprise's function of the same name.
bool pass_to_counterpart(Model& model, Call& call) {
  static PyObject* const counterpart_of = helper("counterpart_of");
  const std::size_t candidates =
      is_ufunc(call.callable) ? call.positional() : std::min<std::size_t>(call.positional(), 1);
  bool has_tensor = false;
  for (std::size_t i = 0; i < candidates; ++i) has_tensor = has_tensor || bridge::is_tensor(model.argument(call, i));
  if (!has_tensor) return false;
  const Ref counterpart = invoke(counterpart_of, call.callable, integer(static_cast<Py_ssize_t>(call.positional())),
                                 call.keywords ? call.keywords.get() : Py_None);
  return bridge::nature_of(counterpart) == bridge::Nature::Operation && model.redirect(call, counterpart);
}

bool call_beside_script(Model& model, Call& call, const Entry& entry) {
  if (const Ref extents = entry.measure != Measure::None ? try_measure(model, call, entry.measure) : Ref())
    return model.finish(call, extents);
  return (entry.trigger == Trigger::Always && pass_to_counterpart(model, call)) || call_in_prelude(model, call, entry);
}

}  // namespace

bool call_entry(Model& model, Call& call, const Entry& entry) {
  if (entry.binary != nullptr && call.has(2) && !is_array(model.argument(call, 0))) {
    return is_atom(model.argument(call, 0)) && call_entry(model, call, *entry.binary);
  }
  if (is_draw(model, call, entry)) {
    if (model.tensors.writes_script()) throw Interruption{Reason::ChangingValue, {}};
    return call_draw(model, call, entry);
  }
  if (convert_long_list(model, call)) return true;
  if (!applies(model, call, entry)) return false;
  refuse_lost_write(model, call, entry);
  if (model.tensors.writes_script()) return call_beside_script(model, call, entry);
  note_cuts(model, call, entry);
  if (model.ledger.has_loops()) leave_changing_shape(model, call, entry);
  if (stretch_call(model, call, entry)) return true;
  if (model.ledger.lengths().leaves_rigid_calls) leave_changing_shape(model, call, entry);
  const bool is_in_order = follow_order_of_copy(model, call, entry) || !entry.piecemeal;
  if (const Ref extents = entry.measure != Measure::None ? try_measure(model, call, entry.measure) : Ref())
    return model.finish(call, extents);
  if (entry.trigger == Trigger::Always && pass_to_counterpart(model, call)) return true;
  if (entry.role_at(1) == Role::Index && call.positional() > 1 && is_array(model.argument(call, 0))) {
    PyObject* array = model.argument(call, 0);
    select_in_prelude(model, call);
    PyObject* view = call.arguments[0].object;
    if (view != array && call.has(2) && call.arguments[1].object.get() == Py_Ellipsis) return model.finish(call, view);
  }
  try {
    return model.finish(call, carry_out(model, call, entry, is_in_order));
  } catch (const Declined&) {
    return false;
  }
}

}  // namespace rp::capture::numpy
