#include "capture/numpy/poison.h"

#include <algorithm>
#include <cstring>

#include "bridge/call.h"
#include "bridge/ndarray.h"
#include "capture/helpers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/parts.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "core/fail.h"
#include "ops/audit.h"
#include "ops/primitive.h"
#include "ops/refusal.h"
#include "ops/storage.h"
#include "reprise/elementwise.h"

namespace rp::capture::numpy {
namespace {

constexpr std::size_t most_witnesses = 64;

std::string refusal_for(const std::string& call) {
  return "a derivative has to pass through " + call + ", which Reprise cannot see into. Give that step its own " +
         "derivative with rp.Function, or call rp.stop_gradient on what goes into it";
}

bool is_inexact_scalar(PyObject* object) {
  const std::optional<DType> dtype = scalar_dtype(object);
  return dtype ? is_inexact(*dtype) : PyFloat_CheckExact(object);
}

bool is_inexact_array(PyObject* object) {
  const std::optional<ArrayType> type = is_array(object) ? type_of_array(object) : std::nullopt;
  return type && is_inexact(type->dtype);
}

// True if it may hold floats that neither a shadow nor a look at its references can find.
bool may_hide_floats(PyObject* object) {
  if (is_array(object)) return !type_of_array(object);
  if (is_atom(object))
    return PyComplex_Check(object) || PyBytes_Check(object) ||
           (bridge::is_numpy_scalar(object) && !scalar_dtype(object));
  return !is_fixed(object) && !is_container(object) && !bridge::is_tensor(object);
}

void add_named_globals(PyObject* code, PyObject* globals, std::vector<Ref>& pending) {
  for (PyObject* name : items_of(as<PyCodeObject>(code)->co_names)) {
    if (PyObject* value = PyDict_GetItemWithError(globals, name)) pending.push_back(Ref::borrow(value));
  }
  for (PyObject* constant : items_of(as<PyCodeObject>(code)->co_consts)) {
    if (PyCode_Check(constant)) add_named_globals(constant, globals, pending);
  }
}

void add_references(PyObject* object, std::vector<Ref>& pending) {
  static PyObject* const objects_in = helper("objects_in");
  static PyObject* const is_users = helper("is_users");
  static PyObject* const flat_iterator = import_from("numpy", "flatiter");
  if (PyType_Check(object) || PyModule_Check(object) || PyFrame_Check(object)) return;
  if (PyFunction_Check(object)) {
    const auto* function = as<PyFunctionObject>(object);
    for (PyObject* part : {function->func_closure, function->func_defaults, function->func_kwdefaults}) {
      if (part != nullptr) pending.push_back(Ref::borrow(part));
    }
    if (invoke(is_users, object).get() == Py_True)
      add_named_globals(function->func_code, function->func_globals, pending);
    return;
  }
  if (bridge::is_ndarray(object) && !(is_array(object) && type_of_array(object)))
    pending.push_back(invoke(objects_in, object));
  if (bridge::is_ndarray(object)) {
    if (PyObject* exporter = exporter_of(object)) pending.push_back(Ref::borrow(exporter));
    if (!is_array(object) || !type_of_array(object)) pending.push_back(Ref::borrow(root_of(object)));
  }
  if (type_of(object) == flat_iterator) pending.push_back(bridge::attribute(object, "base"));
  if (PyObject_IS_GC(object) == 0) return;
  const visitproc visit = [](PyObject* part, void* list) {
    static_cast<std::vector<Ref>*>(list)->push_back(Ref::borrow(part));
    return 0;
  };
  Py_TYPE(object)->tp_traverse(object, visit, &pending);
}

bool has_changed(PyObject* array, PyObject* copy) {
  const Ref now = copy_array(array);
  const Extent before = extent_of(copy);
  const Extent after = extent_of(now);
  return after.high - after.low != before.high - before.low ||
         std::memcmp(before.low, after.low, static_cast<std::size_t>(before.high - before.low)) != 0;
}

}  // namespace

std::vector<Ref> Quarantine::reach(std::vector<Ref> pending, std::unordered_set<PyObject*>& seen) const {
  std::vector<Ref> found;
  while (!pending.empty()) {
    Ref object = std::move(pending.back());
    pending.pop_back();
    if (PyUnicode_CheckExact(object) || PyLong_CheckExact(object) || !seen.insert(object).second) continue;
    add_references(object, pending);
    found.push_back(std::move(object));
  }
  return found;
}

Quarantine::Quarantine(const Instruction& instruction, std::span<PyObject* const> reachable)
    : instruction_(instruction) {
  for (PyObject* object : reachable) {
    if (object != nullptr) roots_.push_back(Ref::borrow(object));
  }
  std::unordered_set<PyObject*> seen;
  known_ = reach(roots_, seen);
  for (const Ref& object : known_) {
    const Tensor tensor = followed_tensor(object);
    if (tensor.defined() && ops::audit != nullptr) {
      const Tensor part = to_tensor(object);
      ops::note_read(part.defined() ? part : tensor);
    }
    if (tensor.defined() && tensor.is_tracked() && (witnesses_.size() < most_witnesses || tensor.is_batched())) {
      witnesses_.push_back(tensor);
    }
  }
  if (!is_needed()) return;
  for (const Ref& object : known_) {
    if (is_inexact_array(object) && type_of_array(object)->writable) arrays_.push_back({object, copy_array(object)});
  }
}

void Quarantine::refuse_batch(const std::string& call) const {
  if (std::ranges::none_of(witnesses_, &Tensor::is_batched)) return;
  fail<TypeError>("vmap: ", call,
                  " needs one value, but gets one for each example. Use np.where in place of a branch, ",
                  "and the functions that Reprise's NumPy table lists");
}

Tensor Quarantine::poisoned(const Tensor& value, const std::string& call) const {
  refuse_batch(call);
  Tensors sources = witnesses_;
  sources.push_back(value);
  return ops::refusing(value, sources, refusal_for(call));
}

void Quarantine::poison_array(PyObject* array, const std::string& call) const {
  const Tensor target = to_tensor(array);
  if (!target.defined() || !has_writable_memory(array)) fail<TypeError>(refusal_for(call));
  ops::write(ops::assign_op, target, poisoned(target, call));
  refresh_parts(array);
}

void Quarantine::poison_object(PyObject* object, const std::string& call) const {
  if (is_inexact_array(object)) {
    poison_array(object, call);
  } else if (is_inexact_scalar(object)) {
    attach(object, poisoned(to_tensor(object), call));
  } else if (bridge::is_tensor(object)) {
    const Tensor& tensor = bridge::tensor_of(object);
    if (!is_inexact(tensor.dtype())) return;
    const Tensor replacement = poisoned(tensor, call);
    ops::rebind(tensor, replacement);
    tensor.handle().layout = ops::layout_of(replacement);
  } else if (may_hide_floats(object)) {
    attach(object, poisoned(Tensor::of({0.0}), call));
  }
}

// A call may write the very values that were there, or find a result that was there, and still depend on its arguments.
Quarantine::Suspects Quarantine::suspects(PyObject* result) const {
  static PyObject* const suspects_of = helper("suspects_of");
  const Op op = instruction_.op;
  if (result == nullptr || (op != Op::Apply && op != Op::Call && op != Op::CallSpread)) return {};
  const Ref operands = checked(PyList_New(0));
  if (op == Op::Apply) check(PyList_Append(operands, instruction_.object));
  for (const Ref& operand : roots_) check(PyList_Append(operands, operand));
  PyObject* names = op == Op::Call && instruction_.object != nullptr ? instruction_.object : Py_None;
  const Ref found = invoke(suspects_of, operands, names, boolean(op == Op::CallSpread), result);
  const std::span<PyObject*> parts = items_of(found.get());
  Suspects suspects{.is_lookup = parts[1] == Py_True};
  for (PyObject* target : items_of(parts[0])) {
    if (bridge::is_ndarray(target)) suspects.written.insert(is_array(target) ? target : root_of(target));
  }
  return suspects;
}

void Quarantine::poison(PyObject* result, const std::string& call) {
  const auto [written, is_lookup] = suspects(result);
  if (!written.empty()) refuse_batch(call);  // Integers have no poison.
  std::unordered_set<PyObject*> old;
  for (const Ref& object : known_) {
    old.insert(object);
    if (is_array(object)) old.insert(root_of(object));
    // The call may have stored floats in it.
    const bool is_opaque_buffer = bridge::is_ndarray(object) ? is_array(object) && !type_of_array(object)
                                                             : !is_atom(object) && PyObject_CheckBuffer(object) != 0;
    if (is_opaque_buffer && may_hide_floats(object) && !is_followed(object))
      attach(object, poisoned(Tensor::of({0.0}), call));
  }
  for (const auto& [array, copy] : arrays_) {
    if (is_inexact_array(array) && (written.contains(array) || has_changed(array, copy))) poison_array(array, call);
  }
  if (is_lookup) {
    std::unordered_set<PyObject*> seen;
    for (const Ref& object : reach({Ref::borrow(result)}, seen)) poison_object(object, call);
  }
  if (result != nullptr) roots_.push_back(Ref::borrow(result));
  std::unordered_set<PyObject*> seen;
  for (const Ref& object : reach(roots_, seen)) {
    if (!old.contains(is_array(object) ? root_of(object) : object.get()) && !is_followed(object))
      poison_object(object, call);
  }
}

}  // namespace rp::capture::numpy
