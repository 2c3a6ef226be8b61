// The treatments of operators and of everything that takes tensors.
#include <algorithm>
#include <array>

#include "bridge/port.h"
#include "capture/helpers.h"
#include "capture/model/model.h"
#include "capture/record/survey.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using bridge::is_tensor;

bool is_ndarray(PyObject* object) { return Py_IS_TYPE(object, types().ndarray); }

bool is_number(PyObject* object) {
  return PyBool_Check(object) || Py_IS_TYPE(object, types().numpy_bool) ||
         (is_atom(object) && !PyUnicode_Check(object) && !PyBytes_Check(object) && !PyRange_Check(object));
}

class OperandSurvey : public Survey {
 public:
  OperandSurvey(Model& model, bool takes_anything)
      : Survey(model.ledger, model.places), model_(model), takes_anything_(takes_anything) {}

  bool met_scope = false;

 private:
  bool opens_subclasses() const override { return true; }

  bool accept(PyObject* other) override {
    if (is_tensor(other)) {
      model_.tensors.use(other);
      return true;
    }
    if (!bridge::is_scope(other)) return takes_anything_ && !is_ndarray(other) && ledger_.find(other) == nullptr;
    if (ledger_.find(other) != nullptr) throw Interruption{Reason::OpenTransform, {}};
    return met_scope = true;
  }

  Model& model_;
  bool takes_anything_;
};

// NumPy's arrays, and those of its floats that change, become tensors in the prelude, and so inputs of the schedule.
// An operator never gives back its operand or a view of it, so operators can share one conversion.
Ref with_tensors_for_arrays(Model& model, PyObject* object, bool for_operator) {
  static PyObject* const to_tensor = helper("asarray");
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    model.places.absorb(object);
    const std::span<PyObject*> items = items_of(object);
    if (std::none_of(items.begin(), items.end(), is_ndarray)) return Ref::borrow(object);
    const Ref copy = checked(PySequence_List(object));
    for (PyObject*& item : items_of(copy)) {
      if (is_ndarray(item)) swap_in(item, with_tensors_for_arrays(model, item, false));
    }
    return PyTuple_Check(object) ? checked(PyList_AsTuple(copy)) : copy;
  }
  const bool is_scalar = model.ledger.is_changing(object) &&
                         PyObject_TypeCheck(object, for_operator ? types().numpy_number : types().numpy_floating);
  if ((!is_scalar && !is_ndarray(object)) || model.ledger.find(object) == nullptr) return Ref::borrow(object);
  PyObject* unshared = nullptr;
  PyObject*& tensor = for_operator ? model.tensor_of_array[object] : unshared;
  if (tensor == nullptr) {
    if (!is_scalar) model.tensors.require_settled(object);  // The conversion may have to copy.
    const Known& known = *model.ledger.find(object);
    const Action action{.kind = Action::Kind::Call, .a = model.ledger.constant(to_tensor)};
    tensor = model.ledger.read(action, {known.path, model.ledger.subject_of(known.where)}, {&known.where, 1});
  }
  return Ref::borrow(tensor);
}

// The roles are "i" for an in-place operator. The body asks both operands, as CPython does.
bool apply_operator(Model& model, Call& call, const Rule& rule) {
  static const Rule on_atoms{.roles = "a"};
  if (!call.has(2)) return false;
  PyObject* left = model.argument(call, 0);
  PyObject* right = model.argument(call, 1);
  const bool is_array_operation =
      is_tensor(left) ? is_tensor(right) || is_number(right) || is_ndarray(right)
                      : is_tensor(right) && (is_number(left) || (is_ndarray(left) && rule.roles != "i"));
  if (is_array_operation) return call_operation(model, call, rule);
  const auto is_numpy = [](PyObject* object) { return PyObject_TypeCheck(object, types().numpy_number); };
  if (is_number(left) && is_number(right) && (is_numpy(left) || is_numpy(right))) {  // It obeys `np.errstate`.
    return model.finish_in_prelude(call, model.ledger.is_changing(left) || model.ledger.is_changing(right));
  }
  if (call_purely(model, call, on_atoms)) return true;
  const auto is_foreign = [](PyObject* object) { return is_ndarray(object) || PyByteArray_Check(object); };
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

struct IndexForm {
  bool changes = false;  // It is a basic index, and a number in it changes.
  bool slices_change = false;
  bool only_integers = true;
  int integers = 0;
};

IndexForm form_of(Model& model, PyObject* key) {
  Survey survey(model.ledger, model.places);
  if (!survey.visit(key) || !survey.can_snapshot) return {};
  IndexForm form{.changes = !survey.changing.empty()};
  std::size_t changing_integers = 0;
  for (PyObject* part : PyTuple_CheckExact(key) ? items_of(key) : std::span(&key, 1)) {
    const bool is_integer = PyLong_CheckExact(part) || PyObject_TypeCheck(part, types().numpy_integer);
    if (!is_integer && !PySlice_Check(part) && part != Py_None && part != Py_Ellipsis) return {};
    form.integers += is_integer ? 1 : 0;
    form.only_integers = form.only_integers && is_integer;
    changing_integers += model.ledger.is_changing(part) ? 1 : 0;
  }
  form.slices_change = changing_integers < survey.changing.size();
  return form;
}

PyObject* is_tracked(PyObject* tensor, PyObject* /*b*/, PyObject* /*c*/) {
  return boolean(bridge::tensor_of(tensor).is_tracked()).release();
}

// The same index with a 0-d tensor for each changing int. It selects the same items, but never as a view.
Ref with_tensors_for_integers(Model& model, PyObject* key) {
  static PyObject* const to_tensor = helper("asarray");
  const Ref parts = checked(PyTuple_CheckExact(key) ? PySequence_List(key) : Py_BuildValue("[O]", key));
  for (PyObject*& part : items_of(parts)) {
    if (!model.ledger.is_changing(part)) continue;
    if (!PyLong_CheckExact(part)) {
      swap_in(part, with_tensors_for_arrays(model, part, true));
      continue;
    }
    int overflow = 0;
    PyLong_AsLongLongAndOverflow(part, &overflow);
    if (overflow == 0) swap_in(part, model.tensors.call(to_tensor, {&part, 1}, nullptr, {part}));
  }
  return checked(PyList_AsTuple(parts));
}

// Reads or writes items, so that `data[i]` needs no recording per `i`. Where no view is handed out, a changing int is
// gathered or scattered by the schedule. Otherwise the prelude selects the view, if the tensor is from outside.
bool tensor_item(Model& model, Call& call, const Rule& rule) {
  static PyObject* const select_view = helper("select_view");
  if (!call.has(2) && !call.has(3)) return false;
  PyObject* tensor = model.argument(call, 0);
  PyObject* key = model.argument(call, 1);
  const bool is_read = call.has(2);
  const IndexForm form = form_of(model, key);
  if (!form.changes) return call_operation(model, call, rule);
  const bool is_element = form.integers == bridge::tensor_of(tensor).ndim() && form.only_integers;
  if (!form.slices_change && (!is_read || is_element)) {
    call.arguments[1] = {with_tensors_for_integers(model, key)};
    return call_operation(model, call, rule);
  }
  const Known* known = model.ledger.find(tensor);
  if (known == nullptr || bridge::tensor_of(tensor).is_tracked()) return call_operation(model, call, rule);
  // The prelude runs outside the region's own scopes, such as `no_grad`, which matter only to a tracked tensor.
  const Route route{model.ledger.site(), model.ledger.subject_of(known->where)};
  model.ledger.read({.kind = Action::Kind::Apply, .a = known->where, .primitive = is_tracked}, route);
  if (is_read) return model.finish_in_prelude(call, false);
  const Action action{.kind = Action::Kind::Call, .a = model.ledger.constant(select_view)};
  const std::array operands{known->where, snapshot(model.ledger, key)};
  call.arguments[0] = {Ref::borrow(model.ledger.read(action, route, operands))};
  call.arguments[1] = {Ref::borrow(Py_Ellipsis)};
  return call_operation(model, call, rule);
}

}  // namespace

bool call_operation(Model& model, Call& call, const Rule& rule) {
  OperandSurvey survey(model, PyType_Check(call.callable));
  std::vector<Ref> held;
  std::vector<PyObject*> arguments;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    PyObject* argument = model.argument(call, i);
    if (!is_tensor(argument))
      argument = held.emplace_back(with_tensors_for_arrays(model, argument, rule.treatment == apply_operator));
    if (!survey.visit(argument)) return false;
    arguments.push_back(argument);
  }
  Ref result;
  try {
    result = model.tensors.call(call.callable, arguments, call.keywords, std::move(survey.changing));
  } catch (const PythonError&) {
    if (survey.met_scope || PyErr_ExceptionMatches(PyExc_Exception) == 0) {
      model.recorder.spoil("a transform raised");  // It may have changed state, so it cannot be tried again.
      throw;
    }
    PyErr_Clear();
    throw Interruption{Reason::Raises, {}};
  }
  if (bridge::is_scope(result)) model.recorder.note_scope();
  return model.finish(call, result);
}

bool read_value(Model& model, Call& call, const Rule& /*rule*/) {
  static const Rule by_value{.roles = "nv", .keyword_role = 'v'};
  return call_purely(model, call, by_value);
}

std::span<const NamedTreatment> tensor_treatments() {
  static constexpr NamedTreatment treatments[] = {
      {"operator", apply_operator}, {"operation", call_operation}, {"tensor_operator", tensor_operator},
      {"tensor_item", tensor_item}, {"read_value", read_value},
  };
  return treatments;
}

}  // namespace rp::capture
