// Decides whether an entry of the table applies to a call, and carries it out.
#include <algorithm>

#include "bridge/port.h"
#include "bridge/readings.h"
#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/model/indexing.h"
#include "capture/numpy/overlap.h"
#include "capture/numpy/parts.h"
#include "capture/numpy/primitives.h"
#include "capture/numpy/results.h"
#include "capture/record/survey.h"
#include "capture/values.h"
#include "core/fail.h"
#include "ops/recorder.h"

namespace rp::capture::numpy {
namespace {

// What the arguments of a built-in function or operator are.
struct Census {
  bool arrays = false;
  bool scalars = false;
  bool sequences = false;
  bool others = false;
  bool inexact = false;
  bool changing = false;
  bool computed = false;
  bool followed = false;
};

void count(Model& model, PyObject* object, Census& census) {
  if (is_array(object)) {
    census.arrays = true;
    census.followed = census.followed || is_followed(object);
    census.computed = census.computed || !model.tensors.is_settled(object);
    return;
  }
  const std::optional<DType> dtype = scalar_dtype(object);
  const bool is_inexact_number = PyFloat_CheckExact(object) || PyComplex_CheckExact(object);
  if (!dtype && !is_inexact_number && !PyLong_CheckExact(object) && !PyBool_Check(object)) {
    const bool is_sequence = PyList_CheckExact(object) || PyTuple_CheckExact(object) || PyRange_Check(object);
    (is_sequence ? census.sequences : census.others) = true;
    return;
  }
  census.scalars = census.scalars || dtype;
  census.inexact = census.inexact || (dtype ? is_inexact(*dtype) : is_inexact_number);
  if (const Known* known = model.ledger.find(object)) {
    census.changing = census.changing || known->is_changing();
    census.computed = census.computed || known->in_graph;
    census.followed = census.followed || known->followed;
  }
}

bool is_extreme_of_floats(Call& call) {
  PyObject* first = call.arguments[0].object;
  const std::optional<DType> dtype = scalar_dtype(first);
  return dtype && is_float(*dtype) && std::ranges::all_of(call.arguments, [&](const Value& value) {
           return type_of(value.object) == type_of(first);
         });
}

bool applies(Model& model, Call& call, const Entry& entry) {
  if (entry.trigger == Trigger::Always) return true;
  if (call.keywords || call.arguments.empty() || (entry.trigger == Trigger::Followed && !is_following())) return false;
  Census census;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) count(model, model.argument(call, i), census);
  if (census.others || (census.sequences && !census.arrays && !(census.scalars && census.inexact))) return false;
  const bool is_operator = entry.trigger == Trigger::Operator;
  if (is_operator && (census.arrays || census.sequences)) return true;
  if (census.sequences) return false;
  if (is_operator && census.scalars) {
    // The prelude does what it can on integers, and comparisons, so that they need not end a region to be read.
    const bool suits_prelude = !census.inexact || (entry.compares && !model.recorder.in_loop);
    return census.computed || census.followed || !census.changing || !suits_prelude;
  }
  switch (is_operator ? entry.on_numbers : entry.trigger) {
    case Trigger::Extreme:
      return call.arguments.size() > 1 && !census.arrays &&
             (census.followed || (census.changing && is_extreme_of_floats(call)));
    case Trigger::Computed:
      return census.computed || census.followed;
    case Trigger::Followed:
      return census.followed;
    default:
      return false;
  }
}

[[noreturn]] void leave_to_numpy(Model& model, bool is_final) {
  static PyObject* const deferred = helper("Deferred");
  if (PyErr_ExceptionMatches(deferred) != 0) {
    PyErr_Clear();
    throw Interruption{Reason::OutsideState, "a call that is better left to NumPy"};
  }
  if (is_final) {
    model.recorder.spoil("an operation raised");
    throw PythonError{};
  }
  dismiss_error();
  throw Declined{};
}

Ref ask_numpy(const Arguments& arguments, bool is_quiet) {
  try {
    std::optional<Silence> silence;
    if (is_quiet) silence.emplace();
    return arguments.call_oracle();
  } catch (const PythonError&) {
    // For a batch there is no other call to make.
    if (arguments.is_batched) throw;
    dismiss_error();
    throw Interruption{Reason::Raises, {}};
  }
}

// A replay is one node on a tape from outside, and such a node cannot change an array. A flow can.
void keep_followed_writes_outside(Model& model, const Arguments& arguments) {
  if (!arguments.writes || model.recorder.in_loop || model.ledger.is_rehearsal || model.ledger.in_transform) return;
  const auto is_outside_target = [&](const Operand& operand) {
    return operand.is_written() && ops::memory_of(operand.tensor).tag.recording != ops::recording_id();
  };
  if (std::ranges::any_of(arguments.operands, is_outside_target) &&
      std::ranges::any_of(arguments.operands, is_wrapped, &Operand::tensor)) {
    throw Interruption{Reason::OutsideState, "a write that a gradient follows"};
  }
}

// Arrays with other roots may show the same memory, and their shadows would not learn of the write.
void decline_followed_writes_to_shared_memory(const Arguments& arguments) {
  const auto is_shared_target = [](const Operand& operand) {
    return operand.is_written() && exporter_of(operand.object) != nullptr;
  };
  if (is_following() && std::ranges::any_of(arguments.operands, is_shared_target)) throw Declined{};
}

void keep_refreshing_outside(const Arguments& arguments) {
  const auto has_parts = [](const Operand& operand) {
    return operand.is_written() && has_earlier_parts(operand.object);
  };
  if (ops::recording_id() != 0 && std::ranges::any_of(arguments.operands, has_parts)) {
    throw Interruption{Reason::OutsideState, "a write to a complex array whose parts are in use"};
  }
}

// NumPy would make these writes without their derivatives, or refuse them without the reason.
void refuse_lost_write(Model& model, Call& call, const Entry& entry) {
  if (!entry.roles.starts_with('W') && !entry.roles.starts_with('w')) return;
  if (call.positional() < 2 || !is_array(model.argument(call, 0))) return;
  try {
    PyObject* value = model.argument(call, call.positional() - 1);
    if (!is_following() && bridge::is_tensor(value) && entry.copies) bridge::require_storable(bridge::tensor_of(value));
    if (is_part(model.argument(call, 0))) {
      fail<ValueError>("the real and imaginary parts of a complex array are read-only while a transform follows it. ",
                       "Write to the array itself, as in `z[i] = x + 1j * z[i].imag`");
    }
  } catch (...) {
    bridge::set_python_error();
    leave_to_numpy(model, true);
  }
}

Ref carry_out(Model& model, Call& call, const Entry& entry, bool is_in_order) {
  // Shapes and views involve no arithmetic.
  const bool is_quiet = entry.body == nullptr || model.tensors.is_table_on();
  if (!is_quiet && !is_following()) throw Declined{};
  if (!is_quiet) model.recorder.spoil("np.errstate asks for more than warnings");
  bool is_batched = false;
  try {
    const std::size_t nodes_before = model.tensors.node_count();
    const Arguments arguments(model, call, entry);
    is_batched = arguments.is_batched;
    if (!is_in_order) leave_overlapping_write(arguments);
    decline_followed_writes_to_shared_memory(arguments);
    keep_followed_writes_outside(model, arguments);
    keep_refreshing_outside(arguments);
    const Ref example = ask_numpy(arguments, is_quiet);
    Ref result = Results(model, entry, arguments).make(example);
    std::int64_t elements = 0;
    for (const Operand& operand : arguments.operands) {
      if (operand.is_written()) refresh_parts(operand.object);
      elements = std::max(elements, operand.tensor.size());
    }
    model.tensors.count_cost(model.tensors.node_count() - nodes_before, entry.roles[0] == 'W' ? 1 : elements);
    return result;
  } catch (const Interruption&) {
    throw;
  } catch (const Declined&) {
    throw;
  } catch (...) {
    bridge::set_python_error();
    leave_to_numpy(model, is_batched);
  }
}

// An index in which a number changes should not cost a recording per value.
void select_in_prelude(Model& model, Call& call) {
  PyObject* array = model.argument(call, 0);
  PyObject* key = model.argument(call, 1);
  const IndexForm form = form_of_index(model, key);
  if (key != Py_Ellipsis) model.tensors.fix_lengths_if_elastic(array);
  // A row or an element is the same whatever the array's length.
  const bool spares_length = form.only_integers && form.integers > 0 && model.ledger.expects_changing_extents() &&
                             model.ledger.find(array) != nullptr && !model.tensors.has_input(array) &&
                             !model.ledger.in_transform;
  const std::optional<ArrayType> type = form.changes || spares_length ? type_of_array(array) : std::nullopt;
  if (!type) return;
  if (PyObject* view = try_select(model, array, key, form)) {
    call.arguments[0] = {Ref::borrow(view)};
    const bool is_element = form.only_integers && form.integers == type->shape.size();
    call.arguments[1] = {is_element ? checked(PyTuple_New(0)) : Ref::borrow(Py_Ellipsis)};
  }
}

// An array whose length follows a loop's trip count is made for real, so that each count needs no recording.
void leave_changing_shape(Model& model, Call& call, const Entry& entry) {
  if (entry.trigger != Trigger::Always || model.recorder.in_loop || !model.ledger.has_loops()) return;
  bool has_changing_setting = false;
  for (std::size_t i = 0; i < call.positional(); ++i) {
    Survey survey(model.ledger, model.places);
    if (!survey.visit(model.argument(call, i))) return;
    if (std::ranges::any_of(survey.changing, [&](PyObject* atom) { return model.ledger.find(atom)->followed; })) return;
    const bool has_changing_int =
        std::ranges::any_of(survey.changing, [](PyObject* atom) { return PyLong_CheckExact(atom); });
    has_changing_setting =
        has_changing_setting || (has_changing_int && entry.roles[std::min(i, entry.roles.size() - 1)] == '.');
  }
  if (!has_changing_setting) return;
  model.ledger.expect_changing_extents();
  throw Interruption{Reason::ChangingValue, {}};
}

// The prelude reads the extents of an outside array, so that a loop over its rows can serve for any number of them.
Ref try_measure(Model& model, Call& call, Measure measure) {
  static PyObject* const subject = intern("an array's length");
  PyObject* array = model.argument(call, 0);
  const Known* known = is_array(array) && call.has(1) ? model.ledger.find(array) : nullptr;
  if (known == nullptr || model.tensors.has_input(array)) return {};
  const auto extent = [&](Py_ssize_t axis) {
    const Action action{.kind = Action::Kind::Apply,
                        .a = known->where,
                        .b = model.ledger.constant(integer(axis)),
                        .primitive = extent_along};
    return Ref::borrow(
        model.ledger.read(action, {.path = mix(known->path, ~axis), .subject = subject, .is_extent = true}));
  };
  if (measure == Measure::Length) return extent(0);
  const Py_ssize_t rank = std::ssize(shape_of(array));
  extent(rank);  // There is no further axis.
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

}  // namespace

bool call_entry(Model& model, Call& call, const Entry& entry) {
  if (entry.binary != nullptr && call.has(2) && !is_array(model.argument(call, 0))) {
    return is_atom(model.argument(call, 0)) && call_entry(model, call, *entry.binary);
  }
  if (!applies(model, call, entry)) return false;
  refuse_lost_write(model, call, entry);
  leave_changing_shape(model, call, entry);
  const bool is_in_order = follow_order_of_copy(model, call, entry) || !entry.piecemeal;
  if (const Ref extents = entry.measure != Measure::None ? try_measure(model, call, entry.measure) : Ref())
    return model.finish(call, extents);
  if (entry.trigger == Trigger::Always && pass_to_counterpart(model, call)) return true;
  if (entry.roles.size() > 1 && entry.roles[1] == 'k' && call.positional() > 1 && is_array(model.argument(call, 0))) {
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
