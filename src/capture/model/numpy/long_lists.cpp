#include "capture/model/numpy/long_lists.h"

#include <algorithm>

#include "capture/helpers.h"
#include "capture/numpy/shadows.h"

namespace rp::capture::numpy {
namespace {

// A followed item costs a replay far more than a plain one does. A list from outside the region that holds some has
// been made under the real tape, which the break therefore does not bring about.
bool is_list_of_followed(Model& model, PyObject* list) {
  constexpr Py_ssize_t longest_taken_singly = 16;
  return Py_SIZE(list) > longest_taken_singly && !model.ledger.is_dry_run && model.ledger.find(list) != nullptr &&
         std::ranges::all_of(items_of(list), is_float64) && std::ranges::any_of(items_of(list), is_followed);
}

}  // namespace

bool is_long_outside_list(Model& model, PyObject* object) {
  return PyList_CheckExact(object) && Py_SIZE(object) > longest_guarded && model.ledger.find(object) != nullptr &&
         !model.ledger.is_dry_run;
}

bool convert_long_list(Model& model, Call& call) {
  static PyObject* const converters = helper("CONVERTERS");
  static PyObject* const summaries = helper("SUMMARIES");
  static PyObject* const call_on_numbers = helper("call_on_numbers");
  static PyObject* const call_on_followed = helper("call_on_followed");
  const auto is_among = [&](PyObject* functions) { return PySet_Contains(functions, call.callable) == 1; };
  if (call.positional() == 0 || !PyList_CheckExact(call.arguments[0].object.get())) return false;
  if (!is_among(summaries) && !(call.has(1) && is_among(converters))) return false;
  PyObject* list = model.argument(call, 0);
  if (is_following() ? !is_list_of_followed(model, list) : !is_long_outside_list(model, list)) return false;
  call.prepend(call.callable);
  return model.redirect(call, model.ledger.freeze(is_following() ? call_on_followed : call_on_numbers));
}

}  // namespace rp::capture::numpy
