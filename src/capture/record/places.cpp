#include "capture/record/places.h"

#include <algorithm>

#include "capture/contents.h"
#include "capture/record/survey.h"
#include "capture/region/primitives.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

constexpr std::ptrdiff_t dict_pseudo_offset = -1;
constexpr Py_ssize_t max_absorbed_items = 50'000;

PyObject* look_up(PyObject* type, PyObject* name, PyObject* /*unused*/) {
  return Py_XNewRef(_PyType_Lookup(as<PyTypeObject>(type), name));
}

PyObject* dict_of_thread(PyObject* object, PyObject* /*unused*/, PyObject* /*unused*/) {
  static PyObject* const name = intern("__dict__");
  return types().thread_local_data->tp_getattro(object, name);
}

// Replaces an item by an equal one, without calling any method of a subclass.
void replace_element(PyObject* container, Py_ssize_t index, PyObject* value) {
  if (PyTuple_Check(container) || PyList_Check(container)) return swap_in(items_of(container)[index], value);
  check(types().deque->tp_as_sequence->sq_ass_item(container, index, value));
}

bool has_constant_fields(const Known& known) {
  PyObject* object = known.object;
  return known.frozen && (PyFunction_Check(object) || PyCell_Check(object) || PySlice_Check(object) ||
                          Py_IS_TYPE(object, &PyProperty_Type) || Py_IS_TYPE(object, &PyStaticMethod_Type));
}

bool is_constant(const Known& known) {
  return known.frozen && (PyTuple_CheckExact(known.object) || PyFrozenSet_CheckExact(known.object));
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

Places::Holder* Places::holder_of(PyObject* object) {
  const Known* known = ledger_.find(object);
  if (known == nullptr) return nullptr;
  const auto [found, is_new] = holders_.try_emplace(object);
  if (is_new) {
    found->second.known = known;
    holders_in_order_.push_back(&found->second);
  }
  return &found->second;
}

// Null if the container's items can be read directly.
Places::Holder* Places::readable(PyObject* container) {
  Holder* holder = holder_of(container);
  if (holder != nullptr && holder->clouded) split();
  return holder != nullptr && !holder->absorbed ? holder : nullptr;
}

Places::Place* Places::find_place(Holder& holder, PyObject* key) {
  PyObject* index = holder.index_of_key ? PyDict_GetItemWithError(holder.index_of_key, key) : nullptr;
  return index != nullptr ? &holder.items[PyLong_AsSize_t(index)] : nullptr;
}

Places::Place& Places::add_place(Holder& holder, PyObject* key) {
  if (!holder.index_of_key) holder.index_of_key = checked(PyDict_New());
  check(PyDict_SetItem(holder.index_of_key, key, checked(PyLong_FromSize_t(holder.items.size()))));
  return holder.items.emplace_back();
}

Route Places::route_to(const Holder& holder, PyObject* key) {
  const std::uint64_t step = ledger_.is_changing(key) ? ledger_.site() : PyObject_Hash(key);
  return {mix(holder.known->path, step), is_atom(key) ? ledger_.original_of(key) : nullptr, holder.known->computed};
}

Effect& Places::add_effect(const Action& action, PyObject* a, PyObject* b, PyObject* c) {
  if (ledger_.steering() != nullptr && action.kind != Kind::Call) ledger_.steering()->note_effect(a);
  return effects_.emplace_back(Effect{action, Ref::borrow(a), Ref::borrow(b), Ref::borrow(c)});
}

PyObject* Places::field(PyObject* object, std::ptrdiff_t offset, PyObject* subject) {
  Holder* holder = holder_of(object);
  if (holder == nullptr) return field_at(object, offset);
  if (has_constant_fields(*holder->known)) return ledger_.freeze(field_at(object, offset));
  const auto [place, is_new] = holder->fields.try_emplace(offset);
  if (is_new) {
    const Known& known = *holder->known;
    const Action action{.kind = Kind::Field, .a = known.where, .number = static_cast<std::int32_t>(offset)};
    if (subject == nullptr) subject = ledger_.subject_of(known.where);
    place->second.value = Ref::borrow(ledger_.read(action, {mix(known.path, offset), subject, known.is_changing()}));
  }
  return place->second.value;
}

void Places::set_field(PyObject* object, std::ptrdiff_t offset, PyObject* value) {
  Holder* holder = holder_of(object);
  if (holder == nullptr) {
    Py_XSETREF(field_at(object, offset), Py_XNewRef(value));
    return;
  }
  if (has_constant_fields(*holder->known)) throw Interruption{Reason::OutsideState, "a library function"};
  holder->fields_written = true;
  Place& place = holder->fields[offset];
  place.value = Ref::borrow(value);
  if (place.effect == nullptr) {
    place.effect = &add_effect({.kind = Kind::SetField, .number = static_cast<std::int32_t>(offset)}, object, nullptr);
    keep(field_at(object, offset));
  }
  place.effect->b = place.value;
  Py_XSETREF(field_at(object, offset), Py_XNewRef(ledger_.original_of(value)));
}

Value Places::closure_cell(PyObject* closure, int index, PyObject* name) {
  PyObject* cell = PyTuple_GET_ITEM(closure, index);
  Holder* holder = readable(closure);
  if (holder == nullptr || holder->known->frozen) return {Ref::borrow(cell)};
  const auto offset = static_cast<std::int32_t>(offsetof(PyTupleObject, ob_item) + index * sizeof(PyObject*));
  Place& place = holder->fields[offset];
  if (!place.value) {
    const Action action{.kind = Kind::Field, .a = holder->known->where, .number = offset};
    place.value = integer(ledger_.emit(action, {mix(holder->known->path, index), name}));
  }
  return {Ref::borrow(cell), static_cast<Register>(PyLong_AsLong(place.value))};
}

PyObject* Places::lookup(PyObject* type, PyObject* name) {
  if (is_immutable(as<PyTypeObject>(type))) return ledger_.freeze(_PyType_Lookup(as<PyTypeObject>(type), name));
  const Register where = ledger_.try_register(type);
  Holder& holder = *holder_of(type);
  if (const Place* place = find_place(holder, name)) return place->value;
  const Action action{.kind = Kind::Apply, .a = where, .b = ledger_.constant(name), .primitive = look_up};
  PyObject* found = ledger_.read(action, route_to(holder, name));
  add_place(holder, name).value = Ref::borrow(found);
  return found;
}

PyObject* Places::instance_dict(PyObject* object) {
  const bool per_thread = PyObject_TypeCheck(object, types().thread_local_data);
  if (!per_thread && Py_TYPE(object)->tp_dictoffset == 0) return nullptr;
  Holder* holder = holder_of(object);
  if (holder == nullptr) return checked(PyObject_GenericGetDict(object, nullptr));  // The object keeps it alive.
  Place& place = holder->fields[dict_pseudo_offset];
  if (!place.value) {
    const Known& known = *holder->known;
    const Action action{.kind = Kind::Apply, .a = known.where, .primitive = per_thread ? dict_of_thread : dict_of};
    place.value = Ref::borrow(ledger_.read(action, {mix(known.path, dict_pseudo_offset)}));
  }
  return place.value;
}

PyObject* Places::handled_outside() {
  static PyObject* const subject = intern("the exception being handled");
  if (handled_outside_ == null_register) {
    const auto read = [](PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) { return PyErr_GetHandledException(); };
    handled_outside_ = ledger_.emit({.kind = Kind::Apply, .primitive = read}, {0, subject});
  }
  return ledger_.admit(handled_outside_);
}

PyObject* Places::item(PyObject* dict, PyObject* key) {
  if (is_registry(dict) && is_fixed(key)) {
    if (PyObject* value = PyDict_GetItemWithError(dict, key)) return ledger_.freeze(value);
  }
  Holder* holder = readable(dict);
  if (ledger_.is_changing(key) && (holder == nullptr || holder->written)) key = ledger_.pin(key);
  if (holder == nullptr) return PyDict_GetItemWithError(dict, key);
  const bool changing = ledger_.is_changing(key);
  if (const Place* place = changing ? nullptr : find_place(*holder, key)) return place->value;
  const Action action{.kind = Kind::Item, .a = holder->known->where, .b = snapshot(ledger_, key)};
  PyObject* value = ledger_.read(action, route_to(*holder, key));
  if (!changing) add_place(*holder, key).value = Ref::borrow(value);
  return value;
}

void Places::set_item(PyObject* dict, PyObject* key, PyObject* value) {
  Holder* holder = holder_of(dict);
  const auto store = [&](PyObject* stored) {
    check(stored != nullptr ? PyDict_SetItem(dict, ledger_.original_of(key), stored) : PyDict_DelItem(dict, key));
  };
  if (holder == nullptr || holder->absorbed) key = ledger_.is_changing(key) ? ledger_.pin(key) : key;
  if (holder == nullptr) return store(value);
  PyObject* old = PyDict_GetItemWithError(dict, key);
  holder->written = true;
  holder->clouded = holder->clouded || ledger_.is_changing(key);
  if (holder->clouded || holder->absorbed) {
    keep(old);
    add_effect({.kind = Kind::SetItem}, dict, key, value);
    return store(holder->absorbed ? value : ledger_.original_of(value));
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
      .kind = Kind::Apply, .a = holder->known->where, .b = ledger_.try_register(index), .primitive = element_at};
  PyObject* value = ledger_.read(action, route_to(*holder, index));
  if (!changing) add_place(*holder, index).value = Ref::borrow(value);
  return value;
}

PyObject* Places::try_query(PyObject* container, Primitive query, PyObject* argument) {
  Holder* holder = readable(container);
  if (holder == nullptr || holder->written) return nullptr;
  if (is_constant(*holder->known) && !ledger_.is_changing(argument)) return nullptr;
  const Action action{
      .kind = Kind::Apply, .a = holder->known->where, .b = snapshot(ledger_, argument), .primitive = query};
  return ledger_.read(action, {mix(holder->known->path, ledger_.site()), ledger_.subject_of(action.a)});
}

Ref Places::try_length(PyObject* container) {
  Holder* holder = readable(container);
  if (holder == nullptr || (holder->written && !PyList_Check(container))) return {};
  if (is_constant(*holder->known)) return {};
  if (!holder->length) {
    static PyObject* const subject = intern("a length");
    const std::size_t appended = holder->appended.size();
    const Action action{.kind = Kind::Apply,
                        .a = holder->known->where,
                        .b = ledger_.constant(checked(PyLong_FromSize_t(appended))),
                        .primitive = length_plus};
    const Ref length = integer(size_of(container));
    const Route route{mix(~holder->known->path, appended), subject};
    holder->length = Ref::borrow(ledger_.admit(ledger_.emit_with_result(action, route, {&length, 1})));
  }
  return holder->length;
}

void Places::append(PyObject* list, PyObject* value) {
  Holder* holder = holder_of(list);
  check(PyList_Append(list, holder == nullptr || holder->absorbed ? value : ledger_.original_of(value)));
  if (holder == nullptr) return;
  Effect& effect = add_effect({.kind = Kind::Append}, list, nullptr);
  effect.operands.push_back(Ref::borrow(value));
  holder->written = true;
  holder->length = {};
  if (!holder->absorbed && !holder->clouded) holder->appended.push_back(&effect);
  // A negative index no longer means what it did.
  holder->index_of_key = {};
}

Ref Places::try_pop_appended(PyObject* list) {
  Holder* holder = readable(list);
  if (holder == nullptr || holder->appended.empty()) return {};
  Effect& effect = *holder->appended.back();
  check(PyList_SetSlice(list, Py_SIZE(list) - 1, Py_SIZE(list), nullptr));
  holder->appended.pop_back();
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
  if (size_of(container) > max_absorbed_items && !ledger_.is_rehearsal)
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
}

bool Places::is_absorbed(PyObject* container) {
  const Holder* holder = holder_of(container);
  return holder == nullptr || holder->absorbed;
}

bool Places::is_written(PyObject* container) {
  const Holder* holder = holder_of(container);
  return holder != nullptr && holder->written;
}

void Places::prepare_blind_write(PyObject* container) {
  Holder* holder = holder_of(container);
  if (holder == nullptr || holder->absorbed) return;
  holder->clouded = true;
  if (PyObject_TypeCheck(container, types().deque) && Py_SIZE(container) > 0) {  // A full one drops an end.
    keep(checked(types().deque->tp_as_sequence->sq_item(container, 0)));
    keep(checked(types().deque->tp_as_sequence->sq_item(container, Py_SIZE(container) - 1)));
  }
}

void Places::note_call(PyObject* method, std::vector<Ref> arguments, PyObject* keywords) {
  Holder* holder = holder_of(arguments[0]);
  if (holder == nullptr) return;
  holder->written = true;
  if (ledger_.steering() != nullptr) ledger_.steering()->note_effect(arguments[0]);
  add_effect({.kind = Kind::Call}, method, keywords).operands = std::move(arguments);
}

void Places::adopt(Generator& generator) {
  Holder* holder = holder_of(object_of(&generator));
  if (holder == nullptr || std::exchange(holder->written, true)) return;
  const Known& known = *holder->known;
  adopted_.push_back(known.object);
  ledger_.constant(generator.owner);  // So that its address is not used again.
  for (const std::size_t offset : {offsetof(Generator, code), offsetof(Generator, state), offsetof(Generator, pc)}) {
    const auto number = static_cast<std::int32_t>(offset);
    ledger_.guard({.kind = Kind::HasWord, .a = known.where, .number = number, .word = word_at(known.object, number)});
  }
  for (std::size_t i = 0; i < generator.slots.size(); ++i) {
    const Action action{.kind = Kind::Apply,
                        .a = known.where,
                        .b = ledger_.constant(checked(PyLong_FromSize_t(i))),
                        .primitive = generator_slot};
    generator.slots[i].source = ledger_.emit(action, {mix(known.path, i)});
  }
}

void Places::finish() {
  struct Group {
    PyTypeObject* type;
    std::vector<Register> written;
    std::vector<Register> read;
  };
  std::vector<Group> groups;
  for (const Holder* holder : holders_in_order_) {
    PyObject* object = holder->known->object;
    if (is_container(object) && (holder->absorbed || PyTuple_Check(object))) restore_atoms(ledger_, object);
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& g) { return g.type == Py_TYPE(object); });
    if (group == groups.end()) group = groups.insert(group, {Py_TYPE(object)});
    (holder->written || holder->fields_written ? group->written : group->read).push_back(holder->known->where);
  }
  for (Group& group : groups) {
    if (group.written.empty() || group.written.size() + group.read.size() < 2) continue;
    Action action{.kind = Kind::Distinct, .number = static_cast<std::int32_t>(group.written.size())};
    group.written.insert(group.written.end(), group.read.begin(), group.read.end());
    ledger_.set_operands(action, group.written);
    ledger_.guard(action);
  }
}

}  // namespace rp::capture
