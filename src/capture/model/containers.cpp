// The treatments of the container methods that touch one item, and so need not guard the others.
#include <algorithm>

#include "capture/contents.h"
#include "capture/frames/stand_ins.h"
#include "capture/model/model.h"
#include "capture/numpy/objects.h"
#include "capture/record/survey.h"
#include "capture/region/container_calls.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

constexpr Py_ssize_t largest_absorbed_for_a_write = 256;

// The key in a form that Places takes, or null if using it could run the user's code.
PyObject* key_of(Model& model, Call& call) {
  PyObject* key = model.argument(call, 1);
  if (model.ledger.is_changing(key)) return key;
  return is_simple_key(key) ? model.places.admit_key(key) : nullptr;
}

// The body turns it into an int, which needs no recording per value.
bool is_changing_numpy_integer(Model& model, PyObject* index) {
  return PyObject_TypeCheck(index, types().numpy_integer) && model.ledger.is_changing(index);
}

// Ends the region if the next one would not have to pin the index.
void prepare_for_index(Model& model, PyObject* sequence, PyObject* index) {
  constexpr Py_ssize_t most_pinned = 8;
  const bool is_worth_it = model.ledger.find(sequence) != nullptr || Py_SIZE(sequence) > most_pinned;
  if (model.places.generalises() && model.ledger.is_changing(index) && PyList_Check(sequence) && is_worth_it &&
      !model.places.is_untouched(sequence) && is_record(sequence)) {
    throw Interruption{Reason::ReadAfterWrite, {}};
  }
}

// The same for a slice of a list that has just grown, as in `history[-5:]`.
void prepare_for_slice(Model& model, PyObject* sequence) {
  Places& places = model.places;
  if (places.generalises() && places.is_written(sequence) && !places.is_absorbed(sequence) && is_record(sequence))
    throw Interruption{Reason::ReadAfterWrite, {}};
}

// A linked loop cannot look an array up as it runs. So a short container of them gets a path for each key.
void pin_key_of_array(Model& model, PyObject* container, PyObject* key, PyObject* stored = nullptr) {
  constexpr Py_ssize_t most_paths = 8;
  if (!model.ledger.in_loop || !model.ledger.is_changing(key) || size_of(container) > most_paths) return;
  if (holds_arrays(container) || (stored != nullptr && holds_arrays(stored))) model.ledger.pin(key);
}

// The body deals with a key that is missing.
bool dict_item(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(2)) throw Interruption{Reason::Raises, {}};
  require_simple_key(model.argument(call, 1));
  pin_key_of_array(model, model.argument(call, 0), model.argument(call, 1));
  PyObject* key = key_of(model, call);
  PyObject* value = model.places.item(model.argument(call, 0), key);
  return value != nullptr && model.finish(call, value);
}

bool dict_get(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(2) && !call.has(3)) return false;
  pin_key_of_array(model, model.argument(call, 0), model.argument(call, 1));
  PyObject* key = key_of(model, call);
  if (key == nullptr) return false;
  if (PyObject* value = model.places.item(model.argument(call, 0), key)) return model.finish(call, value);
  model.stack.complete(call.consumed, call.has(3) ? call.arguments[2] : Value{none()});
  return true;
}

bool contains_key(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* key = call.has(2) ? key_of(model, call) : nullptr;
  if (key == nullptr) return false;
  PyObject* container = model.argument(call, 0);
  if (model.places.varies(key)) model.places.prepare_for_varying_key(container, true);
  const bool can_query = !is_registry(container) && can_snapshot(model.ledger, key);
  if (PyObject* found = can_query ? model.places.try_query(container, has_key, key) : nullptr)
    return model.finish(call, found);
  if (PyDict_Check(container)) return model.finish(call, boolean(model.places.item(container, key) != nullptr));
  model.places.absorb(container);
  pin_key(model.ledger, model.places, key);
  return model.finish(call, model.run(call));
}

bool dict_store(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(3)) return false;
  pin_key_of_array(model, model.argument(call, 0), model.argument(call, 1));
  PyObject* key = key_of(model, call);
  if (key == nullptr) return false;
  model.places.set_item(model.argument(call, 0), key, model.argument(call, 2));
  return model.finish(call, Py_None);
}

bool dict_delete(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* key = call.has(2) ? key_of(model, call) : nullptr;
  if (key == nullptr) return false;
  PyObject* dict = model.argument(call, 0);
  if (model.places.item(dict, key) == nullptr) return model.finish(call, model.run(call));
  model.places.set_item(dict, key, nullptr);
  return model.finish(call, Py_None);
}

bool length(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(1)) return false;
  if (const Ref found = model.places.try_length(model.argument(call, 0))) return model.finish(call, found);
  model.places.absorb(model.argument(call, 0));
  return model.finish(call, model.run(call));
}

bool sequence_item(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(2)) return false;
  PyObject* sequence = model.argument(call, 0);
  PyObject* index = model.argument(call, 1);
  if (PyLong_CheckExact(index)) pin_key_of_array(model, sequence, index);
  Survey survey(model.ledger, model.places);
  if (is_changing_numpy_integer(model, index) || !survey.visit(index)) return false;
  PyObject* found = nullptr;
  if (PyLong_CheckExact(index)) {
    found = model.places.try_element(sequence, index);
    if (found == nullptr) prepare_for_index(model, sequence, index);
  } else if (PySlice_Check(index)) {
    found = model.places.try_query(sequence, slice_of, index);
    if (found == nullptr) prepare_for_slice(model, sequence);
  }
  if (found != nullptr) return model.finish(call, found);
  model.places.absorb(sequence);
  survey.pin_all();
  return model.finish(call, model.run(call));
}

// True if a linked loop could hold the list as an array, and store the value in that.
bool suits_a_table(PyObject* list, PyObject* value) {
  const auto is_alike = [&](PyObject* item) { return Py_IS_TYPE(item, Py_TYPE(value)); };
  return is_atom(value) && PyNumber_Check(value) != 0 && std::ranges::all_of(items_of(list), is_alike);
}

// `list[start:stop] = items` cannot fail, so neither list needs guards on its length.
bool may_splice_blindly(Model& model, PyObject* list, PyObject* slice, PyObject* items) {
  Places& places = model.places;
  if (!places.generalises() || !PyList_CheckExact(items) || items == list || !is_record(list)) return false;
  const auto is_whole = [&](std::size_t offset) {
    PyObject* bound = places.field(slice, static_cast<std::ptrdiff_t>(offset));
    return bound == Py_None || PyLong_CheckExact(bound) || numpy::scalar_dtype(bound) == DType::Int64;
  };
  return places.is_untouched(items) && !places.is_absorbed(list) && is_whole(offsetof(PySliceObject, start)) &&
         is_whole(offsetof(PySliceObject, stop)) && places.field(slice, offsetof(PySliceObject, step)) == Py_None;
}

bool list_store(Model& model, Call& call, const Rule& /*rule*/) {
  static const Rule at_index{.roles = {Rule::Role::Updated, Rule::Role::Atom, Rule::Role::Passed}};
  static const Rule at_slice{.roles = {Rule::Role::Updated, Rule::Role::Data, Rule::Role::Iterated}};
  static const Rule blindly{.roles = {Rule::Role::Written, Rule::Role::Passed, Rule::Role::Passed}};
  if (!call.has(3)) return false;
  PyObject* list = model.argument(call, 0);
  PyObject* index = model.argument(call, 1);
  PyObject* value = model.argument(call, 2);
  if (PySlice_Check(index)) {
    if (is_stand_in(value)) return false;  // The body makes a list of it, before anything has been absorbed.
    return call_directly(model, call, may_splice_blindly(model, list, index, value) ? blindly : at_slice);
  }
  if (is_changing_numpy_integer(model, index)) return false;
  pin_key_of_array(model, list, index, value);
  prepare_for_index(model, list, index);
  const bool is_costly = model.ledger.is_changing(index) || Py_SIZE(list) > largest_absorbed_for_a_write ||
                         (model.recorder.in_loop && suits_a_table(list, value)) ||
                         (model.places.generalises() && is_record(value));
  const bool in_range = is_costly && PyLong_CheckExact(index) && !model.places.is_written(list) &&
                        model.places.try_element(list, index) != nullptr;
  return call_directly(model, call, in_range ? blindly : at_index);
}

bool list_append(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(2)) return false;
  model.places.append(model.argument(call, 0), model.argument(call, 1));
  return model.finish(call, Py_None);
}

// Gives an exact tuple of the wanted length as it is. The body unpacks anything else.
bool unpack(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* sequence = model.argument(call, 0);
  if (!PyTuple_CheckExact(sequence) && !PyList_CheckExact(sequence)) return false;
  model.places.absorb(sequence);
  if (Py_SIZE(sequence) != PyLong_AsSsize_t(model.ledger.pin(model.argument(call, 1)))) return false;
  return model.finish(call, checked(PySequence_Tuple(sequence)));
}

// A rebuilt deque has another count of mutations, so only one from outside, and unchanged, is asked for it.
bool deque_state(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* deque = model.argument(call, 0);
  if (model.ledger.find(deque) == nullptr || model.places.is_written(deque))
    throw Interruption{Reason::ReadAfterWrite, {}};
  return model.finish_in_prelude(call, true);
}

bool view_source(Model& model, Call& call, const Rule& /*rule*/) {
  return model.finish(call, model.places.field(model.argument(call, 0), offsets::view_source));
}

}  // namespace

std::span<const NamedTreatment> container_treatments() {
  static constexpr NamedTreatment treatments[] = {
      {"dict_item", dict_item},         {"dict_get", dict_get},       {"contains_key", contains_key},
      {"dict_store", dict_store},       {"dict_delete", dict_delete}, {"length", length},
      {"sequence_item", sequence_item}, {"list_store", list_store},   {"list_append", list_append},
      {"deque_state", deque_state},     {"unpack", unpack},           {"view_source", view_source},
  };
  return treatments;
}

}  // namespace rp::capture
