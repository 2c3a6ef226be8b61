#include "capture/model/indexing.h"

#include <algorithm>

#include "capture/numpy/prelude_calls.h"
#include "capture/record/survey.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

std::span<PyObject*> parts_of(PyObject*& key) { return PyTuple_CheckExact(key) ? items_of(key) : std::span(&key, 1); }

// A step decides the strides of a view, so each value needs a recording anyway. Past a few, the indexing runs for real.
void pin_steps(Model& model, PyObject* key) {
  if (PyTuple_CheckExact(key)) model.places.absorb(key);
  for (PyObject* part : parts_of(key)) {
    PyObject* step = PySlice_Check(part) ? model.places.field(part, offsetof(PySliceObject, step)) : nullptr;
    if (model.ledger.is_changing(step)) model.ledger.pin(step);
  }
}

}  // namespace

IndexForm form_of_index(Model& model, PyObject* key) {
  pin_steps(model, key);
  Survey survey(model.ledger, model.places);
  if (!survey.visit(key) || !survey.can_snapshot) return {};
  IndexForm form{.changes = !survey.changing.empty()};
  std::size_t changing_integers = 0;
  for (PyObject* part : parts_of(key)) {
    const bool is_integer = PyLong_CheckExact(part) || PyObject_TypeCheck(part, types().numpy_integer);
    if (!is_integer && !PySlice_Check(part) && part != Py_None && part != Py_Ellipsis) return {};
    form.integers += is_integer ? 1 : 0;
    form.only_integers = form.only_integers && is_integer;
    changing_integers += model.ledger.is_changing(part) ? 1 : 0;
  }
  form.is_basic = true;
  form.slices_change = changing_integers < survey.changing.size();
  for (PyObject* number : survey.changing) {
    const Known& known = *model.ledger.find(number);
    if (known.followed) return {};  // Each example has its own.
    form.computed = form.computed || known.in_graph;
  }
  return form;
}

PyObject* read_extent(Model& model, const Known& array, Py_ssize_t axis, bool changes) {
  static PyObject* const subject = intern("an array's length");
  const Action action{.kind = Action::Kind::Apply,
                      .a = array.where,
                      .b = model.ledger.constant(integer(axis)),
                      .builtin = extent_along};
  const std::uint64_t path = mix(array.path, ~axis);
  if (!model.tensors.writes_script()) return model.ledger.read(action, {path, subject, changes, true});
  return model.ledger.read(action, {path, subject, !model.ledger.has_sighted(path)});
}

PyObject* try_select(Model& model, PyObject* array, PyObject* key, const IndexForm& form) {
  const Known* known = model.ledger.find(array);
  // A tape that was opened in this region would keep the view's present place.
  const bool is_on_own_tape = model.ledger.in_transform && numpy::followed_tensor(array).defined();
  if (known == nullptr || form.computed || is_on_own_tape) {
    const bool cuts_varying = form.slices_change && model.ledger.lengths().are_varying() && model.tensors.may_stretch();
    if (model.recorder.in_loop || cuts_varying || model.tensors.varies(array))
      throw Interruption{Reason::ValueRead, {}};
    return nullptr;
  }
  const Action action{
      .kind = Action::Kind::Apply, .a = known->where, .b = snapshot(model.ledger, key), .builtin = select_view};
  PyObject* view = model.ledger.read(action, {model.ledger.site(), model.ledger.subject_of(known->where)});
  if (form.slices_change) model.tensors.add_slice(view);
  return view;
}

}  // namespace rp::capture
