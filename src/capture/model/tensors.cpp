// The treatments of operators and of everything that takes tensors.
#include <algorithm>
#include <array>

#include "autograd/wrapping.h"
#include "bridge/ndarray.h"
#include "bridge/port.h"
#include "capture/escapes/readings.h"
#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/model/indexing.h"
#include "capture/model/widening.h"
#include "capture/numpy/regrouping.h"
#include "capture/numpy/warnings.h"
#include "capture/record/survey.h"
#include "capture/values.h"
#include "reprise/elementwise.h"
#include "tensor/storage.h"

namespace rp::capture {
namespace {

using bridge::is_tensor;

bool is_number(PyObject* object) {
  return PyBool_Check(object) ||
         (is_atom(object) && !PyUnicode_Check(object) && !PyBytes_Check(object) && !PyRange_Check(object));
}

class OperandSurvey : public Survey {
 public:
  OperandSurvey(Model& model, bool takes_anything, bool is_elastic)
      : Survey(model.ledger, model.places), model_(model), takes_anything_(takes_anything), is_elastic_(is_elastic) {}

  bool met_scope = false;

 private:
  bool opens_subclasses() const override { return true; }

  bool accept(PyObject* other) override {
    if (is_tensor(other)) {
      model_.tensors.use(other);
      is_elastic_ ? model_.tensors.pass_lengths(other) : model_.tensors.fix_lengths(other);
      return true;
    }
    if (!bridge::is_scope(other))
      return takes_anything_ && !numpy::is_array(other) && (ledger_.find(other) == nullptr || ledger_.is_dry_run);
    if (ledger_.find(other) != nullptr && !ledger_.is_dry_run) throw Interruption{Reason::OpenTransform, {}};
    return met_scope = true;
  }

  Model& model_;
  bool takes_anything_;
  bool is_elastic_;
};

// How arrays are given to an operation.
struct Use {
  bool for_operator = false;  // Only an operator never gives back its operand, which is to be a tensor of its own.
  bool is_elastic = false;    // It is a step of a transform, which takes them as they are.
};

// Puts shadows in the place of arrays and of the scalars that the engine is to read on each replay. A NumPy integer may
// be a shape or an axis, except beside an operator.
Ref with_tensors_for_arrays(Model& model, PyObject* object, Use use, int depth = 0) {
  constexpr int max_depth = 64;
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    if (depth == max_depth) throw Interruption{Reason::UnknownOperand, "a very deep list"};
    model.places.absorb(object);
    Ref copy;
    for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
      const Ref item = with_tensors_for_arrays(model, items_of(object)[i], {false, use.is_elastic}, depth + 1);
      if (item.get() == items_of(object)[i]) continue;
      if (!copy) copy = checked(PySequence_List(object));
      swap_in(items_of(copy)[i], item);
    }
    return !copy ? Ref::borrow(object) : PyTuple_Check(object) ? checked(PyList_AsTuple(copy)) : copy;
  }
  const Known* known = is_atom(object) ? model.ledger.find(object) : nullptr;
  const std::optional<DType> dtype =
      known != nullptr && known->is_changing() ? numpy::scalar_dtype(object) : std::nullopt;
  const bool is_scalar = (known != nullptr && known->followed) || (dtype && (use.for_operator || is_inexact(*dtype)));
  Ref operand = is_scalar || numpy::is_array(object) ? model.tensors.operand_for(object, use.for_operator) : Ref();
  if (!operand) return Ref::borrow(object);
  if (use.is_elastic) {
    model.tensors.pass_lengths(object);
  } else {
    model.tensors.fix_lengths(object);
    model.tensors.note_cut(object);
  }
  return operand;
}

// A list of tensors that a closed loop has filled would cost a recording for each number of trips.
void leave_growing_list(Model& model, PyObject* argument) {
  if (model.ledger.is_dry_run || !PyList_CheckExact(argument) || Py_SIZE(argument) == 0) return;
  if (!is_tensor(items_of(argument)[0]) ||
      !model.ledger.sight(mix(~model.ledger.site(), std::uint64_t{0}), integer(Py_SIZE(argument))))
    return;
  if (model.ledger.lengths().has_scripts() && model.ledger.find(argument) != nullptr && !model.ledger.in_transform)
    throw Interruption{Reason::ChangingValue, {}};
}

// The body asks both operands, as CPython does.
template <bool in_place>
bool apply_operator(Model& model, Call& call, const Rule& rule) {
  static const Rule on_atoms{.roles = {Rule::Role::Atom}};
  if (!call.has(2)) return false;
  PyObject* left = model.argument(call, 0);
  PyObject* right = model.argument(call, 1);
  const bool is_array_operation = is_tensor(left)
                                      ? is_tensor(right) || is_number(right) || numpy::is_array(right)
                                      : is_tensor(right) && (is_number(left) || (numpy::is_array(left) && !in_place));
  if (is_array_operation) return call_operation(model, call, rule);
  const auto is_numpy = [](PyObject* object) { return bridge::is_numpy_scalar(object); };
  if (is_number(left) && is_number(right) && (is_numpy(left) || is_numpy(right))) {  // It obeys `np.errstate`.
    if (numpy::is_followed(model.ledger.original_of(left)) || numpy::is_followed(model.ledger.original_of(right))) {
      throw Interruption{Reason::UnknownCall, name_of_callable(call.callable)};
    }
    return model.finish_in_prelude(call, model.ledger.is_changing(left) || model.ledger.is_changing(right));
  }
  if (call_purely(model, call, on_atoms)) return true;
  const auto is_foreign = [](PyObject* object) { return numpy::is_array(object) || PyByteArray_Check(object); };
  if ((is_foreign(left) || is_foreign(right)) && is_immutable(Py_TYPE(left)) && is_immutable(Py_TYPE(right))) {
    throw Interruption{Reason::UnknownOperand,
                       std::string("an operator on a ") + Py_TYPE(is_foreign(left) ? left : right)->tp_name};
  }
  return false;
}

// One of Tensor's binary operator methods. It declines an instance of a Python class without looking at it.
bool tensor_operator(Model& model, Call& call, const Rule& rule) {
  if (call.has(2) && native_base(Py_TYPE(model.argument(call, 1))) == &PyBaseObject_Type) {
    return model.finish(call, model.run(call));
  }
  return call_operation(model, call, rule);
}

PyObject* is_tracked(PyObject* tensor, PyObject* /*b*/, PyObject* /*c*/) {
  return boolean(bridge::tensor_of(tensor).is_tracked()).release();
}

PyObject* raises_on_nan(PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) {
  return boolean(numpy::invalid_raises()).release();
}

// A derivative reads the errstate when it begins.
void note_new_scope(Model& model) {
  static PyObject* const subject = intern("whether np.errstate raises on invalid values");
  model.recorder.note_scope();
  if (const ops::Level* level = ops::this_thread.innermost; level != nullptr && level->differentiates())
    model.ledger.read({.kind = Action::Kind::Apply, .builtin = raises_on_nan}, {0, subject});
}

// The same index with a 0-d tensor for each changing int. It selects the same items, but never as a view.
Ref with_tensors_for_integers(Model& model, PyObject* key) {
  static PyObject* const to_tensor = helper("asarray");
  const Ref parts = checked(PyTuple_CheckExact(key) ? PySequence_List(key) : Py_BuildValue("[O]", key));
  for (PyObject*& part : items_of(parts)) {
    if (!model.ledger.is_changing(part)) continue;
    if (!PyLong_CheckExact(part)) {
      swap_in(part, with_tensors_for_arrays(model, part, {.for_operator = true}));
      continue;
    }
    int overflow = 0;
    PyLong_AsLongLongAndOverflow(part, &overflow);
    if (overflow == 0) swap_in(part, model.tensors.call(to_tensor, {&part, 1}, nullptr, {&part, 1}));
  }
  return checked(PyList_AsTuple(parts));
}

// Reads or writes items, so that `data[i]` needs no recording per `i`. Where no view is handed out, a changing int is
// gathered or scattered by the schedule, except in a loop. Otherwise the prelude selects the view, if it can.
bool tensor_item(Model& model, Call& call, const Rule& rule) {
  if (!call.has(2) && !call.has(3)) return false;
  PyObject* tensor = model.argument(call, 0);
  PyObject* key = model.argument(call, 1);
  const bool is_read = call.has(2);
  const IndexForm form = form_of_index(model, key);
  if (!form.changes) return call_operation(model, call, rule);
  const bool is_element = form.integers == bridge::tensor_of(tensor).ndim() && form.only_integers;
  const bool is_followed = bridge::tensor_of(tensor).is_tracked();
  const bool selects_tracked = model.recorder.in_loop && !model.ledger.in_transform;
  if (!model.recorder.in_loop && !form.slices_change && (!is_read || is_element)) {
    call.arguments[1] = {with_tensors_for_integers(model, key)};
    return call_operation(model, call, rule);
  }
  if (is_followed && !selects_tracked) return call_operation(model, call, rule);
  // The prelude runs outside the region's own scopes, such as `no_grad`, which matter only to a tracked tensor.
  if (const Known* known = model.ledger.find(tensor); known != nullptr && !selects_tracked) {
    const Route route{model.ledger.site(), model.ledger.subject_of(known->where)};
    model.ledger.read({.kind = Action::Kind::Apply, .a = known->where, .builtin = is_tracked}, route);
  }
  PyObject* view = try_select(model, tensor, key, form);
  if (view == nullptr) return call_operation(model, call, rule);
  if (is_read && !is_element) return model.finish(call, view);
  call.arguments[0] = {Ref::borrow(view)};
  call.arguments[1] = {is_read ? checked(PyTuple_New(0)) : Ref::borrow(Py_Ellipsis)};
  return call_operation(model, call, rule);
}

// In a closed loop the prelude reads it, so that a loop over the rows of a tensor links for any number of them.
bool tensor_length(Model& model, Call& call, const Rule& rule) {
  const Known* known = call.has(1) && model.recorder.in_loop ? model.ledger.find(model.argument(call, 0)) : nullptr;
  if (known == nullptr || model.ledger.steering() != nullptr || bridge::tensor_of(known->object).ndim() == 0)
    return call_operation(model, call, rule);
  return model.finish(call, read_extent(model, *known, 0, false));
}

// `lstm(x, carry, mask, input, recurrent, ...)` or `gru`. Its body loops over a sequence so long that unrolling would
// close a loop of the program's own. Unrolled, a backward pass joins the products of all steps, which large ones need.
bool recurrent_layer(Model& model, Call& call, const Rule& rule) {
  constexpr std::int64_t fewest_steps = 192;
  constexpr std::int64_t fewest_steps_under_tape = 768;
  constexpr std::int64_t fewest_large_steps = 4096;
  constexpr std::int64_t most_products_of_small_step = 1 << 17;
  const auto tensor_at = [&](std::size_t i) {
    return i < call.positional() && is_tensor(model.argument(call, i)) ? bridge::tensor_of(model.argument(call, i))
                                                                       : Tensor();
  };
  const auto is_long = [&] {
    const Tensor x = tensor_at(0);
    const Tensor mask = tensor_at(2);
    const Tensor input = tensor_at(3);
    const Tensor recurrent = tensor_at(4);
    if (!x.defined() || !input.defined() || !recurrent.defined() || call.keywords || x.ndim() < 2 || x.size() == 0 ||
        input.ndim() != 2 || input.shape()[0] != x.shape().back())
      return false;
    const Shape steps = ops::slice_of(x.shape(), 0, x.ndim() - 1);
    if (model.argument(call, 2) != Py_None && !(mask.defined() && mask.shape() == steps)) return false;
    const bool is_large = element_count(steps) / steps.back() * recurrent.size() > most_products_of_small_step;
    return steps.back() >= (!recurrent.is_tracked() && !x.is_tracked() ? fewest_steps
                            : is_large                                 ? fewest_large_steps
                                                                       : fewest_steps_under_tape);
  };
  // A script takes any number of steps as it is.
  const bool may_loop = (!model.tensors.writes_script() || model.ledger.has_loops()) && !model.ledger.is_dry_run &&
                        model.ledger.steering() == nullptr && autograd::upper_transforms().empty();
  return !(may_loop && is_long()) && call_operation(model, call, rule);
}

// `regrouped(array, row_shape)`, whose extents are positive ints.
bool regroup(Model& model, Call& call, const Rule& /*rule*/) {
  const Known* known = model.ledger.find(model.argument(call, 0));
  const bool is_on_own_tape = model.ledger.in_transform && numpy::is_followed(model.argument(call, 0));
  if (known == nullptr || is_on_own_tape) throw Interruption{Reason::ValueRead, {}};
  model.places.absorb(model.argument(call, 1));
  const Ref extents = checked(PySequence_List(model.argument(call, 1)));
  for (PyObject*& extent : items_of(extents)) swap_in(extent, model.ledger.pin(extent));
  const Register row_shape = model.ledger.constant(checked(PyList_AsTuple(extents)));
  const Action action{.kind = Action::Kind::Apply, .a = known->where, .b = row_shape, .builtin = regroup_rows};
  PyObject* view = model.ledger.read(action, {model.ledger.site(), model.ledger.subject_of(known->where)});
  if (view != Py_None) {
    model.tensors.add_slice(view);
    model.ledger.lengths().note_varying(PyObject_Size(view));
  }
  return model.finish(call, view);
}

// `to_tensor(x)` and `to_numpy(tensor, is_array, is_fresh)`, by which transforms cross the border.
bool to_tensor(Model& model, Call& call, const Rule& /*rule*/) {
  return call.has(1) &&
         model.finish(call, with_tensors_for_arrays(model, model.argument(call, 0), {.is_elastic = true}));
}

// A kept recording of the whole `vmap` needs no search: it fails on a mapped value that outlives that.
bool refuse_kept_examples(Model& model, Call& call, const Rule& /*rule*/) {
  if (model.recorder.will_be_dropped() || (call.has(2) && model.ledger.find(model.argument(call, 0)) != nullptr))
    throw Interruption{Reason::OutsideState, "the end of a vmap"};
  return model.finish(call, Py_None);
}

bool to_numpy(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(3) || !is_tensor(model.argument(call, 0))) return false;
  const Tensor tensor = model.tensors.shadow_of(model.argument(call, 0));
  model.tensors.pass_lengths(model.argument(call, 0));
  model.tensors.has_numpy_transform = true;
  const bool is_array = model.argument(call, 1) == Py_True || tensor.ndim() > 0;
  if (is_array && model.argument(call, 2) != Py_True) return model.finish(call, numpy::to_shared_array(tensor));
  return model.finish(call, model.tensors.give(copy(tensor), is_array ? Form::Array : Form::Scalar));
}

}  // namespace

bool call_operation(Model& model, Call& call, const Rule& rule) {
  escapes::before_operation(model.ledger, call);
  static PyObject* const elastic = helper("elastic_operations");
  const Use use{is_one_of(rule.treatment, &apply_operator<false>, &apply_operator<true>),
                std::ranges::count(items_of(elastic), call.callable.get()) > 0};
  OperandSurvey survey(model, PyType_Check(call.callable), use.is_elastic);
  std::vector<Ref> held;
  std::vector<PyObject*> arguments;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    PyObject* argument = model.argument(call, i);
    leave_growing_list(model, argument);
    if (!is_tensor(argument)) argument = held.emplace_back(with_tensors_for_arrays(model, argument, use));
    if (!survey.visit(argument)) return false;
    arguments.push_back(argument);
  }
  Ref result;
  try {
    result = model.tensors.call(call.callable, arguments, call.keywords, survey.changing);
  } catch (const PythonError&) {
    if (survey.met_scope) {
      model.recorder.spoil(Refused::TransformRaised);  // It may have changed state, so it cannot be tried again.
      throw;
    }
    dismiss_error();
    throw Interruption{Reason::Raises, {}};
  }
  if (bridge::is_scope(result)) note_new_scope(model);
  note_widening(model, arguments, result);
  if (is_tensor(result)) model.tensors.note_own_extents(bridge::tensor_of(result).shape());
  return model.finish(call, result);
}

bool read_value(Model& model, Call& call, const Rule& /*rule*/) {
  static const Rule by_value{.roles = {Rule::Role::DataOrArray, Rule::Role::Data}, .keyword_role = Rule::Role::Data};
  return call_purely(model, call, by_value);
}

std::span<const NamedTreatment> tensor_treatments() {
  static constexpr NamedTreatment treatments[] = {
      {"operator", apply_operator<false>},
      {"in_place_operator", apply_operator<true>},
      {"operation", call_operation},
      {"tensor_operator", tensor_operator},
      {"tensor_item", tensor_item},
      {"tensor_length", tensor_length},
      {"regroup", regroup},
      {"recurrent_layer", recurrent_layer},
      {"read_value", read_value},
      {"to_tensor", to_tensor},
      {"to_numpy", to_numpy},
      {"refuse_kept_examples", refuse_kept_examples},
  };
  return treatments;
}

}  // namespace rp::capture
