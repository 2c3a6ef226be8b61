#include "capture/numpy/poison.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "bridge/call.h"
#include "bridge/ndarray.h"
#include "capture/helpers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "core/fail.h"
#include "ops/primitive.h"
#include "ops/recorder.h"
#include "ops/storage.h"
#include "reprise/elementwise.h"

namespace rp::capture::numpy {
namespace {

constexpr std::size_t most_witnesses = 64;

// A primitive's parameter is a position in here. Only the GIL's holder touches it.
std::deque<std::string>& calls() {
  static auto* const phrases = new std::deque<std::string>;
  return *phrases;
}

[[noreturn]] void refuse(const std::string& call) {
  fail<TypeError>("a derivative has to pass through ", call, ", which Reprise cannot see into. Give that step its own ",
                  "derivative with rp.Function, or call rp.stop_gradient on what goes into it");
}

// The identity on its first operand. The others only make it part of their transforms.
constexpr ops::Primitive poison_op{
    "unknown call",
    cpu::Kernel::Copy,
    [](const ops::Primitive&, ops::Operands operands, const Shape&) { return operands[0]->shape(); },
    [](const ops::Primitive&, ops::Operands operands, const Shape&) {
      ops::note_own_derivative();
      return copy(*operands[0]);
    },
    [](const ops::Primitive&, const ops::Batched&, const Shape& parameters) -> Tensor {
      refuse(calls()[parameters[0]]);
    },
    [](const Tensor&, const ops::Call& call, std::size_t) -> Tensor { refuse(calls()[call.parameters[0]]); },
    [](const ops::Primitive&, ops::Operands, const ops::Call& call) -> Tensor { refuse(calls()[call.parameters[0]]); },
};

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

Quarantine::Quarantine(std::span<PyObject* const> reachable) {
  for (PyObject* object : reachable) {
    if (object != nullptr) roots_.push_back(Ref::borrow(object));
  }
  std::unordered_set<PyObject*> seen;
  known_ = reach(roots_, seen);
  for (const Ref& object : known_) {
    const Tensor tensor = followed_tensor(object);
    if (tensor.defined() && tensor.is_tracked() && (witnesses_.size() < most_witnesses || tensor.is_batched())) {
      witnesses_.push_back(tensor);
    }
  }
  if (!is_needed()) return;
  for (const Ref& object : known_) {
    if (is_inexact_array(object) && type_of_array(object)->writable) arrays_.push_back({object, copy_array(object)});
  }
}

bool Quarantine::has_batch() const { return std::ranges::any_of(witnesses_, &Tensor::is_batched); }

Tensor Quarantine::poisoned(const Tensor& value, const std::string& call) const {
  auto position = std::ranges::find(calls(), call);
  if (position == calls().end()) position = calls().insert(position, call);
  Tensors operands{value};
  operands.insert(operands.end(), witnesses_.begin(), witnesses_.end());
  return ops::apply(poison_op, ops::OperandList(operands), {position - calls().begin()});
}

void Quarantine::poison_array(PyObject* array, const std::string& call) const {
  const Tensor target = to_tensor(array);
  if (!target.defined() || !has_writable_memory(array)) refuse(call);
  ops::write(ops::assign_op, target, poisoned(target, call));
}

void Quarantine::poison(PyObject* result, const std::string& call) {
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
    if (is_inexact_array(array) && has_changed(array, copy)) poison_array(array, call);
  }
  if (result != nullptr) roots_.push_back(Ref::borrow(result));
  std::unordered_set<PyObject*> seen;
  for (const Ref& object : reach(roots_, seen)) {
    if (old.contains(is_array(object) ? root_of(object) : object.get()) || is_followed(object)) continue;
    if (is_inexact_array(object)) {
      poison_array(object, call);
    } else if (is_inexact_scalar(object)) {
      attach(object, poisoned(to_tensor(object), call));
    } else if (bridge::is_tensor(object)) {
      const Tensor& tensor = bridge::tensor_of(object);
      if (!is_inexact(tensor.dtype())) continue;
      const Tensor replacement = poisoned(tensor, call);
      ops::rebind(tensor, replacement);
      tensor.handle().layout = ops::layout_of(replacement);
    } else if (may_hide_floats(object)) {
      attach(object, poisoned(Tensor::of({0.0}), call));
    }
  }
}

}  // namespace rp::capture::numpy
