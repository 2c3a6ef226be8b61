// The part of Places that reads and writes the items of containers.
#include <algorithm>

#include "capture/contents.h"
#include "capture/intrusion.h"
#include "capture/record/places.h"
#include "capture/record/survey.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

constexpr Py_ssize_t max_absorbed_items = 50'000;

// Replaces an item by an equal one, without calling any method of a subclass.
void replace_element(PyObject* container, Py_ssize_t index, PyObject* value) {
  if (PyTuple_Check(container) || PyList_Check(container)) return swap_in(items_of(container)[index], value);
  check(types().deque->tp_as_sequence->sq_ass_item(container, index, value));
}

bool is_constant(const Known& known) {
  return known.frozen && (PyTuple_CheckExact(known.object) || PyFrozenSet_CheckExact(known.object));
}

// A copy of a mutable container, of its built-in class.
Ref plain_copy(PyObject* container) {
  PyTypeObject* base = native_base(Py_TYPE(container));
  const Ref contents = contents_of(container);
  if (base == types().deque) {
    const auto limit = static_cast<Py_ssize_t>(word_at(container, offsets::deque_limit));
    return invoke(object_of(base), contents, limit < 0 ? none() : integer(limit));
  }
  if (!PyDict_Check(container)) return invoke(object_of(base), contents);
  Ref copy = checked(PyObject_CallNoArgs(object_of(base)));
  const std::span<PyObject*> items = items_of(contents);
  for (std::size_t i = 0; i < items.size(); i += 2) check(PyObject_SetItem(copy, items[i], items[i + 1]));
  return copy;
}

// To extend two containers from a range, a string or a dict's items gives them equal objects, but not the same.
bool is_same_item(Ledger& ledger, PyObject* item, PyObject* expected) {
  if (item == expected) return true;
  if (Py_TYPE(item) != Py_TYPE(expected) || ledger.find(expected) != nullptr) return false;
  if (!PyTuple_CheckExact(item)) return is_atom(item) && check(PyObject_RichCompareBool(item, expected, Py_EQ)) != 0;
  return std::ranges::equal(items_of(item), items_of(expected));
}

[[noreturn]] void split() { throw Interruption{Reason::ReadAfterWrite, {}}; }

}  // namespace

void restore_atoms(Ledger& ledger, PyObject* container) {
  if (PyAnySet_Check(container)) return;  // Its items went in as originals.
  if (PyDict_Check(container)) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(container, &position, &key, &value) != 0;) {
      PyObject* original = ledger.original_of(value);
      if (original != value) check(PyDict_SetItem(container, key, original));
    }
    return;
  }
  const Ref contents =
      PyTuple_Check(container) || PyList_Check(container) ? Ref::borrow(container) : contents_of(container);
  for (Py_ssize_t i = 0; i < Py_SIZE(contents.get()); ++i) {
    PyObject* item = items_of(contents)[i];
    if (PyObject* original = ledger.original_of(item); original != item) replace_element(container, i, original);
  }
}

bool Places::was_resized(const Holder& holder) {
  const bool resized = holder.size && *holder.size != size_of(holder.known->object);
  is_disturbed_ = is_disturbed_ || resized;
  return resized;
}

void Places::compare_with_absorbed(Holder& holder) {
  if (was_resized(holder) || !(holder.contents || holder.twin)) return;
  PyObject* container = holder.known->object;
  const Ref now = contents_of(container);
  const auto is_expected = [&](PyObject* item, PyObject* expected) { return is_same_item(ledger_, item, expected); };
  bool agrees = false;
  if (!holder.twin) {
    agrees = std::ranges::equal(items_of(now), items_of(holder.contents));
  } else if (PySet_Check(container)) {
    agrees = checked(PySet_Type.tp_richcompare(holder.twin, container, Py_EQ)) == Py_True;
  } else {
    const Ref expected = contents_of(holder.twin);
    agrees = std::ranges::equal(items_of(now), items_of(expected), is_expected);
  }
  is_disturbed_ = is_disturbed_ || !agrees;
}

void Places::prepare_write(Holder& holder) {
  ledger_.before_change(holder.known->object);
  if (was_resized(holder) || !holder.contents) return;
  compare_with_absorbed(holder);
  holder.contents = {};
  holder.twin = plain_copy(holder.known->object);
}

void Places::write_to_twin(Holder& holder, PyObject* method, std::span<const Ref> arguments, PyObject* keywords) {
  PyObject* container = arguments[0];
  std::vector<PyObject*> values(arguments.begin(), arguments.end());
  values[0] = holder.twin;
  // The twin cannot follow a call that reads the container, which has changed by now.
  if (std::ranges::count(values, container) > 0) {
    holder.twin = plain_copy(container);
    return;
  }
  const std::size_t named = keywords != nullptr ? items_of(keywords).size() : 0;
  if (Ref::steal(vectorcall(method, values.data(), values.size() - named, keywords))) return;
  dismiss_error();
  is_disturbed_ = true;
}

void Places::note_write(Holder& holder) {
  holder.written = true;
  if (holder.size || !holder.appended.empty()) holder.size = size_of(holder.known->object);
}

// Null if the container's items can be read directly.
Places::Holder* Places::readable(PyObject* container) {
  Holder* holder = holder_of(container);
  if (holder != nullptr && (holder->clouded || was_resized(*holder))) split();
  return holder != nullptr && !holder->absorbed ? holder : nullptr;
}

bool Places::generalises() const { return ledger_.in_loop && !ledger_.in_transform && ledger_.steering() == nullptr; }

PyObject* Places::admit_key(PyObject* key) {
  static PyObject* const hash = intern("__hash__");
  static PyObject* const equal = intern("__eq__");
  if (!generalises()) return pin_key(ledger_, *this, key);
  if (varies(key)) {
    ledger_.try_register(key);  // The prelude needs its value.
    return key;
  }
  const Known* known = ledger_.find(key);
  bool is_varying = false;
  if (PyTuple_CheckExact(key)) {
    absorb(key);
    for (PyObject* item : items_of(key)) is_varying = varies(admit_key(item)) || is_varying;
    is_varying = is_varying && can_snapshot(ledger_, key);
  } else if (known != nullptr && !known->pinned) {
    is_varying = native_base(Py_TYPE(key)) == &PyBaseObject_Type && is_record(key);
    fix_methods(key, {hash, equal});
  }
  if (!is_varying) return pin_key(ledger_, *this, key);
  keep(key);
  varying_keys_.insert(key);
  return key;
}

void Places::prepare_for_varying_key(PyObject* container, bool is_read) {
  if (!generalises()) return;
  const Holder* holder = holder_of(container);
  if (holder == nullptr ? size_of(container) == 0
                        : (is_read && holder->written) || (holder->absorbed && is_record(container)))
    split();
}

PyObject* Places::item(PyObject* dict, PyObject* key) {
  if (is_registry(dict) && is_fixed(key)) {
    if (PyObject* value = PyDict_GetItemWithError(dict, key)) return ledger_.freeze(value);
  }
  Holder* holder = readable(dict);
  if (varies(key) && (holder == nullptr || holder->written)) {
    prepare_for_varying_key(dict, true);
    varying_keys_.erase(key);
    key = pin_key(ledger_, *this, key);
  }
  if (holder == nullptr) return PyDict_GetItemWithError(dict, key);
  const bool changing = varies(key);
  if (const Place* place = changing ? nullptr : find_place(*holder, key)) return place->value;
  const Action action{.kind = Kind::Item, .a = holder->known->where, .b = snapshot(ledger_, key)};
  PyObject* value = ledger_.read(action, route_to(*holder, key));
  if (!changing) add_place(*holder, key).value = Ref::borrow(value);
  return value;
}

void Places::set_item(PyObject* dict, PyObject* key, PyObject* value) {
  Holder* holder = holder_of(dict);
  const auto store_in = [&](PyObject* target, PyObject* stored) {
    check(stored != nullptr ? PyDict_SetItem(target, ledger_.original_of(key), stored) : PyDict_DelItem(target, key));
  };
  const auto store = [&](PyObject* stored) {
    store_in(dict, stored);
    if (holder == nullptr || !holder->twin) return;
    if (stored != nullptr || PyDict_Contains(holder->twin, key) == 1) store_in(holder->twin, stored);
  };
  if (varies(key) && (holder == nullptr || holder->absorbed)) {
    if (value == nullptr || is_record(value)) prepare_for_varying_key(dict, false);
    varying_keys_.erase(key);
    key = pin_key(ledger_, *this, key);
  }
  if (holder == nullptr) return store(value);
  prepare_write(*holder);
  PyObject* old = PyDict_GetItemWithError(dict, key);
  holder->clouded = holder->clouded || varies(key);
  if (holder->clouded || holder->absorbed) {
    keep(old);
    add_effect({.kind = Kind::SetItem}, dict, key, value);
    store(holder->absorbed ? value : ledger_.original_of(value));
    return note_write(*holder);
  }
  Place* place = find_place(*holder, key);
  if (place == nullptr) place = &add_place(*holder, key);
  if (!std::exchange(place->written, true)) {
    keep(old);
    place->added = old == nullptr;
  }
  place->value = Ref::borrow(value);
  if (place->effect == nullptr || value == nullptr) place->effect = &add_effect({.kind = Kind::SetItem}, dict, key);
  place->effect->c = place->value;
  if (value == nullptr) {
    place->effect = nullptr;
    holder->shrunk = true;
  }
  store(ledger_.original_of(value));
  note_write(*holder);
}

PyObject* Places::try_element(PyObject* sequence, PyObject* index) {
  Holder* holder = readable(sequence);
  if (holder == nullptr) return nullptr;
  const Ref present = Ref::steal(element_at(sequence, index, nullptr));
  PyErr_Clear();
  if (!present) return nullptr;
  // A program can look up only numbers, so it gets a path for each other item.
  if (ledger_.steering() != nullptr && !is_atom(present)) ledger_.pin(index);
  const bool changing = ledger_.is_changing(index);
  if (is_constant(*holder->known) && !changing) return nullptr;
  if (const auto appended = static_cast<Py_ssize_t>(holder->appended.size()); appended > 0) {
    if (changing) split();
    const Py_ssize_t position = PyLong_AsSsize_t(index);
    if (position < -appended) split();
    if (position < 0) return holder->appended[appended + position]->operands[0];
    if (position >= Py_SIZE(sequence) - appended) return nullptr;
  }
  if (const Place* place = changing ? nullptr : find_place(*holder, index)) return place->value;
  const Action action{
      .kind = Kind::Apply, .a = holder->known->where, .b = ledger_.try_register(index), .builtin = element_at};
  PyObject* value = ledger_.read(action, route_to(*holder, index));
  if (!changing) add_place(*holder, index).value = Ref::borrow(value);
  return value;
}

PyObject* Places::try_query(PyObject* container, Builtin query, PyObject* argument, bool result_varies) {
  Holder* holder = readable(container);
  if (holder == nullptr || holder->written) return nullptr;
  if (is_constant(*holder->known) && !varies(argument)) return nullptr;
  const Action action{
      .kind = Kind::Apply, .a = holder->known->where, .b = snapshot(ledger_, argument), .builtin = query};
  return ledger_.read(action, {mix(holder->known->path, ledger_.site()), ledger_.subject_of(action.a), result_varies});
}

Ref Places::try_length(PyObject* container) {
  Holder* holder = readable(container);
  if (holder != nullptr && holder->written && !PyList_Check(container)) {
    if (generalises() && is_record(container)) split();
    return {};
  }
  if (holder == nullptr) return {};
  if (is_constant(*holder->known)) return {};
  if (!holder->length) {
    static PyObject* const subject = intern("a length");
    const std::size_t appended = holder->appended.size();
    const Action action{.kind = Kind::Apply,
                        .a = holder->known->where,
                        .b = ledger_.constant(checked(PyLong_FromSize_t(appended))),
                        .builtin = length_plus};
    const Ref length = integer(size_of(container));
    const bool is_varying = holder->known->computed && generalises() && !PyTuple_Check(container);
    const Route route{mix(~holder->known->path, appended), subject, is_varying};
    holder->length = Ref::borrow(ledger_.admit(ledger_.emit_with_result(action, route, {&length, 1})));
  }
  return holder->length;
}

void Places::append(PyObject* list, PyObject* value) {
  Holder* holder = holder_of(list);
  if (holder != nullptr) prepare_write(*holder);
  check(PyList_Append(list, holder == nullptr || holder->absorbed ? value : ledger_.original_of(value)));
  if (holder == nullptr) return;
  if (holder->twin) check(PyList_Append(holder->twin, value));
  Effect& effect = add_effect({.kind = Kind::Append}, list, nullptr);
  effect.operands.push_back(Ref::borrow(value));
  holder->length = {};
  if (!holder->absorbed && !holder->clouded) holder->appended.push_back(&effect);
  note_write(*holder);
  // A negative index no longer means what it did.
  holder->index_of_key = {};
}

Ref Places::try_pop_appended(PyObject* list) {
  Holder* holder = readable(list);
  if (holder == nullptr || holder->appended.empty()) return {};
  Effect& effect = *holder->appended.back();
  check(PyList_SetSlice(list, Py_SIZE(list) - 1, Py_SIZE(list), nullptr));
  holder->appended.pop_back();
  holder->size = Py_SIZE(list);
  holder->length = {};
  effect.cancelled = true;
  return std::move(effect.operands[0]);
}

void Places::absorb_dict(Holder& holder, PyObject* dict) {
  if (holder.shrunk) split();
  const Ref contents = contents_of(dict);
  std::vector<Ref> before;
  for (Py_ssize_t i = 0; i < Py_SIZE(contents.get()); i += 2) {
    PyObject* key = items_of(contents)[i];
    require_simple_key(key);
    const Place* place = find_place(holder, key);
    if (place != nullptr && place->added) continue;
    before.push_back(Ref::borrow(key));
    before.push_back(Ref::borrow(items_of(contents)[i + 1]));
  }
  const Action action{.kind = Kind::Unpack, .a = holder.known->where, .number = static_cast<int>(before.size())};
  const Register first = ledger_.emit_with_result(action, {holder.known->path, ledger_.subject_of(action.a)}, before);
  for (int i = 0; i < action.number; i += 2) {
    PyObject* key = pin_key(ledger_, *this, ledger_.admit(first + i));
    if (find_place(holder, key) != nullptr) continue;
    ledger_.set_route(first + i + 1, route_to(holder, key));
    add_place(holder, key).value = Ref::borrow(ledger_.admit(first + i + 1));
  }
  for (Py_ssize_t i = 0; i < Py_SIZE(contents.get()); i += 2) {
    PyObject* key = items_of(contents)[i];
    PyObject* value = find_place(holder, key)->value;
    if (value != items_of(contents)[i + 1]) check(PyDict_SetItem(dict, key, value));
  }
}

void Places::absorb_sequence(Holder& holder, PyObject* container) {
  const Ref contents = contents_of(container);
  const bool is_set = PyAnySet_Check(container);
  std::vector<Ref> before;
  for (PyObject* item : items_of(contents)) {
    if (is_set) require_simple_key(item);
    before.push_back(Ref::borrow(item));
  }
  before.resize(before.size() - holder.appended.size());
  if (PyObject_TypeCheck(container, types().deque)) {
    ledger_.guard({.kind = Kind::HasWord,
                   .a = holder.known->where,
                   .number = offsets::deque_limit,
                   .word = word_at(container, offsets::deque_limit)});
  }
  const Action action{.kind = Kind::Unpack, .a = holder.known->where, .number = static_cast<int>(before.size())};
  const Route route{holder.known->path, ledger_.subject_of(action.a), holder.known->computed};
  const Register first = ledger_.emit_with_result(action, route, before);
  for (Py_ssize_t i = 0; i < Py_SIZE(contents.get()); ++i) {
    PyObject* item = i < action.number ? ledger_.admit(first + static_cast<Register>(i))
                                       : holder.appended[i - action.number]->operands[0].get();
    if (is_set) {
      pin_key(ledger_, *this, item);
    } else if (item != items_of(contents)[i]) {
      replace_element(container, i, item);
    }
  }
  holder.appended.clear();
}

void Places::absorb(PyObject* container) {
  if (is_dict_view(container)) container = field(container, offsets::view_source);
  Holder* holder = readable(container);
  if (holder == nullptr) return;
  ledger_.spare_if_long(container);
  if (size_of(container) > max_absorbed_items && !ledger_.is_dry_run)
    throw Interruption{Reason::OutsideState, "a very large container"};
  if (!is_constant(*holder->known)) {
    const Ledger::Pinning pinning(ledger_);
    if (PyDict_Check(container)) {
      absorb_dict(*holder, container);
    } else {
      absorb_sequence(*holder, container);
    }
  }
  holder->absorbed = true;
  if (PyTuple_Check(container) || PyFrozenSet_Check(container)) return;
  holder->size = size_of(container);
  if (!ledger_.is_dry_run) holder->contents = contents_of(container);
}

bool Places::is_tame(PyObject* container) {
  static PyObject* const iterate = intern("__iter__");
  static PyObject* const length = intern("__len__");
  if (!capture::is_tame(container)) return false;
  if (is_dict_view(container)) container = field(container, offsets::view_source);
  fix_methods(container, {iterate, length});
  return true;
}

bool Places::is_absorbed(PyObject* container) {
  const Holder* holder = holder_of(container);
  return holder == nullptr || holder->absorbed;
}

bool Places::is_written(PyObject* container) {
  const Holder* holder = holder_of(container);
  return holder != nullptr && holder->written;
}

bool Places::is_untouched(PyObject* container) {
  const Holder* holder = holder_of(container);
  return holder != nullptr && !holder->absorbed && !holder->written;
}

bool Places::has_changing_length(PyObject* container) {
  const auto found = holders_.find(container);
  return found != holders_.end() && found->second.length && ledger_.is_changing(found->second.length);
}

void Places::change(Builtin builtin, PyObject* container, PyObject* b, PyObject* c) {
  prepare_call(container);
  keep(Ref::steal(builtin(container, ledger_.original_of(b), ledger_.original_of(c))));
  note_write(*holder_of(container));
  add_effect({.kind = Kind::Apply, .builtin = builtin}, container, b, c);
}

void Places::prepare_call(PyObject* container) {
  Holder* holder = holder_of(container);
  if (holder == nullptr) return;
  prepare_write(*holder);
  if (holder->absorbed) return;
  holder->clouded = true;
  if (PyObject_TypeCheck(container, types().deque) && Py_SIZE(container) > 0) {  // A full one drops an end.
    keep(checked(types().deque->tp_as_sequence->sq_item(container, 0)));
    keep(checked(types().deque->tp_as_sequence->sq_item(container, Py_SIZE(container) - 1)));
  }
}

void Places::note_call(PyObject* method, std::vector<Ref> arguments, PyObject* keywords) {
  Holder* holder = holder_of(arguments[0]);
  if (holder == nullptr) return;
  note_write(*holder);
  if (holder->twin) write_to_twin(*holder, method, arguments, keywords);
  if (ledger_.steering() != nullptr) ledger_.steering()->note_effect(arguments[0]);
  add_effect({.kind = Kind::Call}, method, keywords).operands = std::move(arguments);
}

}  // namespace rp::capture
