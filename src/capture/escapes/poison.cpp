#include "capture/escapes/poison.h"

#include <algorithm>
#include <cstring>

#include "bridge/call.h"
#include "bridge/ndarray.h"
#include "capture/escapes/analysis.h"
#include "capture/escapes/readings.h"
#include "capture/helpers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/parts.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "core/fail.h"
#include "ops/refusal.h"
#include "reprise/elementwise.h"
#include "tensor/audit.h"
#include "tensor/primitive.h"
#include "tensor/storage.h"

namespace rp::capture::numpy {
namespace {

constexpr std::size_t most_witnesses = 64;

bool is_inexact_scalar(PyObject* object) {
  const std::optional<DType> dtype = scalar_dtype(object);
  return dtype ? is_inexact(*dtype) : PyFloat_CheckExact(object);
}

bool is_inexact_array(PyObject* object) {
  const std::optional<ArrayType> type = is_array(object) ? type_of_array(object) : std::nullopt;
  return type && is_inexact(type->dtype);
}

bool is_digit(PyObject* object) {
  return PyUnicode_CheckExact(object) && PyUnicode_GET_LENGTH(object) == 1 &&
         Py_UNICODE_ISDIGIT(PyUnicode_READ_CHAR(object, 0)) != 0;
}

// True if it may hold floats that neither a shadow nor a look at its references can find.
bool may_hide_floats(PyObject* object) {
  if (is_array(object)) return !type_of_array(object);
  if (is_atom(object))
    return PyComplex_Check(object) || may_spell_numbers(object) ||
           (bridge::is_numpy_scalar(object) && !scalar_dtype(object));
  return !is_definition(object) && !is_container(object) && !bridge::is_tensor(object);
}

// `names` is a `Reach`, which opens the objects whose parts are found by name.
void add_references(PyObject* object, PyObject* opened_types, Ref& names, std::vector<Ref>& pending) {
  static PyObject* const objects_in = helper("objects_in");
  if (PyFrame_Check(object) || (PyType_Check(object) && is_immutable(as<PyTypeObject>(object)))) return;
  const auto is_instance = [&](PyObject* type) { return PyObject_TypeCheck(object, as<PyTypeObject>(type)) != 0; };
  if (is_container(object) ? is_module_namespace(object) : std::ranges::any_of(items_of(opened_types), is_instance)) {
    if (!names) names = escapes::ask("Reach");
    const Ref parts = invoke(names, object);
    for (PyObject* part : items_of(parts.get())) pending.push_back(Ref::borrow(part));
    return;
  }
  if (bridge::is_ndarray(object) && !(is_array(object) && type_of_array(object)))
    pending.push_back(invoke(objects_in, object));
  if (bridge::is_ndarray(object)) {
    if (PyObject* exporter = exporter_of(object)) pending.push_back(Ref::borrow(exporter));
    if (!is_array(object) || !type_of_array(object)) pending.push_back(Ref::borrow(root_of(object)));
  }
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

std::vector<Ref> reach(std::vector<Ref> pending) {
  std::unordered_set<PyObject*> seen;
  std::vector<Ref> found;
  const Ref opened_types = escapes::member("OPENED_TYPES");
  Ref names;
  while (!pending.empty()) {
    Ref object = std::move(pending.back());
    pending.pop_back();
    const bool is_idle = PyLong_CheckExact(object) || (PyUnicode_CheckExact(object) && !may_spell_numbers(object));
    if (is_idle || !seen.insert(object).second) continue;
    add_references(object, opened_types, names, pending);
    found.push_back(std::move(object));
  }
  return found;
}

Ref list_of(std::span<const Ref> objects) {
  Ref list = checked(PyList_New(0));
  for (const Ref& object : objects) check(PyList_Append(list, object));
  return list;
}

// A view that an iterator or a buffer gave has a root of its own, which is not that of the array that it shows.
bool is_shown_by(PyObject* array, PyObject* view) {
  if (view == array) return true;
  if (exporter_of(view) == nullptr || root_of(view) == root_of(array)) return false;
  const Extent outer = extent_of(array);
  const Extent inner = extent_of(view);
  return outer.low < inner.high && inner.low < outer.high;
}

bool only_reads(PyObject* callable) {
  static PyObject* const print = helper("print");
  return callable == print;
}

// A value that is followed by every transform that follows any of these.
Tensor one_for(const Tensors& witnesses) {
  const auto is_alike = [&](const Tensor& witness) {
    const ops::Trace* a = ops::trace_of(witness);
    const ops::Trace* b = ops::trace_of(witnesses[0]);
    for (; a != nullptr && b != nullptr && a->level == b->level; b = b->inner->trace.get()) a = a->inner->trace.get();
    return a == nullptr;
  };
  return std::ranges::all_of(witnesses, is_alike) ? witnesses[0] : ops::cut(Tensor::of({0.0}), witnesses, {});
}

}  // namespace

void poison(PyObject* object, const Tensors& sources, const std::string& message) {
  if (is_inexact_array(object)) {
    const Tensor target = to_tensor(object);
    if (!target.defined() || !has_writable_memory(object)) fail<TypeError>(message);
    ops::write(ops::assign_op, target, ops::cut(target, sources, message));
    refresh_parts(object);
  } else if (is_inexact_scalar(object)) {
    attach(object, ops::cut(to_tensor(object), sources, message));
  } else if (bridge::is_tensor(object)) {
    const Tensor& tensor = bridge::tensor_of(object);
    if (!is_inexact(tensor.dtype())) return;
    const Tensor replacement = ops::cut(tensor, sources, message);
    ops::rebind(tensor, replacement);
    tensor.handle().layout = ops::layout_of(replacement);
  } else if (may_hide_floats(object)) {
    attach(object, one_for(sources));
  }
}

bool holds_text(PyObject* object) {
  if (PyTuple_Check(object) || PyList_Check(object)) return std::ranges::any_of(items_of(object), holds_text);
  return may_spell_numbers(object) || is_digit(object);
}

std::vector<Ref> reachable_from(PyObject* object) { return reach({Ref::borrow(object)}); }

void refuse_kept_examples(const Tensor& example, PyObject* objects) {
  const ops::Level& level = *ops::trace_of(example)->level;
  for (const Ref& object : reachable_from(objects)) {
    if (const Tensor tensor = followed_tensor(object); tensor.defined() && ops::trace_at(tensor, level) != nullptr) {
      fail<ValueError>("vmap: the function keeps a value that differs between examples, which has no meaning after ",
                       "its vmap has ended. Return it from the mapped function instead");
    }
  }
}

Quarantine::Quarantine(const Instruction& instruction, std::span<PyObject* const> reachable)
    : instruction_(instruction) {
  for (PyObject* object : reachable) {
    if (object != nullptr) roots_.push_back(Ref::borrow(object));
  }
  operand_count_ = roots_.size();
  known_ = reach(roots_);
  for (const Ref& object : roots_) {
    const Tensor shadow =
        ops::may_be_stale() && is_array(object) && !only_reads(roots_[0]) ? to_tensor(object) : Tensor();
    if (shadow.defined()) ops::refuse_if_stale(shadow);
  }
  for (const Ref& object : known_) add_witness(object);
  if (PyDict_Size(escapes::member("written_files")) > 0) {
    const Ref tokens = escapes::ask("tokens_of_files", list_of(roots_));
    for (PyObject* token : items_of(tokens.get())) add_witness(token);
  }
  if (!is_needed()) return;
  for (const Ref& object : known_) {
    if (is_inexact_array(object) && type_of_array(object)->writable) arrays_.push_back({object, copy_array(object)});
  }
}

void Quarantine::add_witness(PyObject* object) {
  if (bridge::is_tensor(object)) {
    const Tensor& tensor = bridge::tensor_of(object);
    if (is_following() && tensor.is_transformed() && !tensor.is_batched() && witnesses_.size() < most_witnesses)
      witnesses_.push_back(tensor);
    return;
  }
  const Tensor tensor = followed_tensor(object);
  if (!tensor.defined()) return;
  if (ops::audit != nullptr) {
    const Tensor part = to_tensor(object);
    ops::note_read(part.defined() ? part : tensor);
  }
  if (!tensor.is_tracked()) return;
  has_only_tensors_ = false;
  if (witnesses_.size() < most_witnesses || tensor.is_batched()) witnesses_.push_back(tensor);
}

void Quarantine::refuse_batch(const std::string& call) const {
  if (std::ranges::none_of(witnesses_, &Tensor::is_batched)) return;
  std::ranges::for_each(witnesses_, ops::note_divergence);
  fail<TypeError>("vmap: ", call,
                  " needs one value, but gets one for each example. Use np.where in place of a branch, ",
                  "and the functions that Reprise's NumPy table lists");
}

Ref Quarantine::operands() const {
  Ref operands = list_of(std::span(roots_).first(operand_count_));
  if (instruction_.op == Op::Apply) check(PyList_Insert(operands, 0, instruction_.object));
  return operands;
}

const std::string& Quarantine::refusal(const std::string& call) {
  if (refusal_.empty()) {
    const Ref phrase = checked(PyUnicode_DecodeFSDefault(call.c_str()));
    refusal_ = text_of(escapes::ask("refusal_of", operands(), boolean(instruction_.op == Op::CallSpread), phrase));
  }
  return refusal_;
}

void Quarantine::poison_object(PyObject* object, const std::string& call) {
  if (bridge::is_tensor(object) && (has_only_tensors_ || !is_inexact(bridge::tensor_of(object).dtype()))) return;
  const bool holds_floats = is_inexact_array(object) || is_inexact_scalar(object) || bridge::is_tensor(object);
  if (!holds_floats && !may_hide_floats(object)) return;
  refuse_batch(call);
  if (holds_floats) return numpy::poison(object, witnesses_, refusal(call));
  if (!mark_.defined()) mark_ = one_for(witnesses_);
  attach(object, mark_);
}

// A call may write the very values that were there, or find a result that was there, and still depend on its arguments.
Quarantine::Suspects Quarantine::suspects(PyObject* result) const {
  const Op op = instruction_.op;
  if (result == nullptr || (op != Op::Apply && op != Op::Call && op != Op::CallSpread)) return {};
  PyObject* names = op == Op::Call && instruction_.object != nullptr ? instruction_.object : Py_None;
  const Ref start = checked(PyFloat_FromDouble(std::chrono::duration<double>(start_.time_since_epoch()).count()));
  const Ref found = escapes::ask("suspects_of", operands(), names, boolean(op == Op::CallSpread), result, start);
  const std::span<PyObject*> parts = items_of(found.get());
  Suspects suspects{
      .is_lookup = parts[1] == Py_True, .made = Ref::borrow(parts[2]), .takes_apart = parts[3] == Py_True};
  for (PyObject* target : items_of(parts[0])) {
    if (bridge::is_ndarray(target)) suspects.written.insert(is_array(target) ? target : root_of(target));
  }
  return suspects;
}

void Quarantine::poison(Ref& result, const std::string& call) {
  if (result && is_digit(result)) result = unshared_copy(result);
  const auto [written, is_lookup, made, takes_apart] = suspects(result);
  if (takes_apart && escapes::is_used()) {
    fail<TypeError>(call, " turns the digits or the bits of a differentiated value into integers, which cannot carry ",
                    "its derivative. Compute with the value itself");
  }
  if (!written.empty()) refuse_batch(call);  // Integers have no poison.
  std::unordered_set<PyObject*> old;
  for (const Ref& object : known_) {
    old.insert(object);
    if (is_array(object)) old.insert(root_of(object));
    // The call may have stored floats in it.
    const bool is_opaque_buffer = bridge::is_ndarray(object) ? is_array(object) && !type_of_array(object)
                                                             : !is_atom(object) && PyObject_CheckBuffer(object) != 0;
    if (is_opaque_buffer && may_hide_floats(object) && !is_followed(object)) poison_object(object, call);
  }
  for (const auto& [array, copy] : arrays_) {
    const auto shows_it = [array = array.get()](PyObject* view) { return is_shown_by(array, view); };
    if (is_inexact_array(array) && (std::ranges::any_of(written, shows_it) || has_changed(array, copy)))
      poison_object(array, call);
  }
  if (is_lookup) {
    for (const Ref& object : reach({result})) poison_object(object, call);
  }
  if (result) roots_.push_back(result);
  for (PyObject* object : made ? items_of(made.get()) : std::span<PyObject*>()) {
    if (is_array(object) || is_atom(object) || is_container(object) || bridge::is_tensor(object)) {
      roots_.push_back(Ref::borrow(object));
    } else if (!is_followed(object)) {
      poison_object(object, call);
    }
  }
  for (const Ref& object : reach(roots_)) {
    // CPython has one string for each digit, which other code uses too.
    if (PyUnicode_CheckExact(object) && PyUnicode_GET_LENGTH(object.get()) == 1 && object.get() != result.get())
      continue;
    if (!old.contains(is_array(object) ? root_of(object) : object.get()) && !is_followed(object))
      poison_object(object, call);
  }
}

}  // namespace rp::capture::numpy
