#include "capture/record/places.h"

#include <algorithm>

#include "capture/region/prelude_calls.h"
#include "capture/values.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

constexpr std::ptrdiff_t dict_pseudo_offset = -1;
constexpr std::ptrdiff_t making_pseudo_offset = -2;

PyObject* look_up(PyObject* type, PyObject* name, PyObject* /*unused*/) {
  return Py_XNewRef(_PyType_Lookup(as<PyTypeObject>(type), name));
}

int decline_to_initialise(PyObject* /*self*/, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyErr_SetNone(PyExc_LookupError);
  return -1;
}

// Null if a subclass's `__init__` has yet to run on this thread. CPython tells that only by calling it, and tries again
// the next time if it fails.
PyObject* dict_of_thread(PyObject* object, PyObject* /*unused*/, PyObject* /*unused*/) {
  static PyObject* const name = intern("__dict__");
  const getattrofunc get = types().thread_local_data->tp_getattro;
  if (Py_TYPE(object)->tp_init == PyBaseObject_Type.tp_init) return get(object, name);
  const CollectorPause pause;  // No other code may see the class like this.
  const ops::Override initialiser(Py_TYPE(object)->tp_init, decline_to_initialise);
  PyObject* dict = get(object, name);
  if (dict == nullptr && PyErr_ExceptionMatches(PyExc_LookupError) != 0) PyErr_Clear();
  return dict;
}

PyObject* is_made_plainly(PyObject* type, PyObject* /*unused*/, PyObject* /*unused*/) {
  auto* made = as<PyTypeObject>(type);
  return boolean(made->tp_finalize == nullptr && PyType_HasFeature(made, Py_TPFLAGS_IS_ABSTRACT) == 0).release();
}

bool has_constant_fields(const Known& known) {
  PyObject* object = known.object;
  return known.frozen && (PyFunction_Check(object) || PyCell_Check(object) || PySlice_Check(object) ||
                          Py_IS_TYPE(object, &PyProperty_Type) || Py_IS_TYPE(object, &PyStaticMethod_Type));
}

}  // namespace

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
  const std::uint64_t step = varies(key) ? ledger_.site() : PyObject_Hash(key);
  return {mix(holder.known->path, step), is_atom(key) ? ledger_.original_of(key) : nullptr,
          holder.known->computed || (varies(key) && generalises())};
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
  ledger_.before_change(object);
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
  const Action action{.kind = Kind::Apply, .a = where, .b = ledger_.constant(name), .builtin = look_up};
  PyObject* found = ledger_.read(action, route_to(holder, name));
  add_place(holder, name).value = Ref::borrow(found);
  return found;
}

void Places::fix_methods(PyObject* object, std::initializer_list<PyObject*> names) {
  if (is_immutable(Py_TYPE(object))) return;
  for (PyObject* name : names) ledger_.pin(lookup(type_of(object), name));
}

bool Places::makes_plainly(PyObject* type) {
  if (is_immutable(as<PyTypeObject>(type))) return checked(is_made_plainly(type, nullptr, nullptr)) == Py_True;
  const Register where = ledger_.try_register(type);
  Place& place = holder_of(type)->fields[making_pseudo_offset];
  if (!place.value) {
    static PyObject* const subject = intern("whether a class is abstract or has __del__");
    place.value =
        Ref::borrow(ledger_.read({.kind = Kind::Apply, .a = where, .builtin = is_made_plainly}, {0, subject}));
  }
  return place.value == Py_True;
}

PyObject* Places::instance_dict(PyObject* object) {
  const bool per_thread = PyObject_TypeCheck(object, types().thread_local_data);
  if (!per_thread && Py_TYPE(object)->tp_dictoffset == 0) return nullptr;
  Holder* holder = holder_of(object);
  if (holder == nullptr) return checked(PyObject_GenericGetDict(object, nullptr));  // The object keeps it alive.
  Place& place = holder->fields[dict_pseudo_offset];
  if (!place.value) {
    const Known& known = *holder->known;
    const Action action{.kind = Kind::Apply, .a = known.where, .builtin = per_thread ? dict_of_thread : dict_of};
    const Route route{mix(known.path, dict_pseudo_offset), nullptr, known.computed && generalises()};
    place.value = Ref::borrow(ledger_.read(action, route));
  }
  if (!place.value) throw Interruption{Reason::OutsideState, "a thread's first use of a threading.local"};
  return place.value;
}

void Places::note_use(PyObject* object, bool changes) {
  Holder* holder = holder_of(object);
  if (holder == nullptr || !changes) return;
  ledger_.before_change(object);
  holder->fields_written = true;
}

PyObject* Places::handled_outside() {
  static PyObject* const subject = intern("the exception being handled");
  if (handled_outside_ == null_register) {
    const auto read = [](PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) { return PyErr_GetHandledException(); };
    handled_outside_ = ledger_.emit({.kind = Kind::Apply, .builtin = read}, {0, subject});
  }
  return ledger_.admit(handled_outside_);
}

void Places::adopt(Generator& generator) {
  Holder* holder = holder_of(object_of(&generator));
  if (holder == nullptr || std::exchange(holder->written, true)) return;
  const Known& known = *holder->known;
  ledger_.before_change(known.object);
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
                        .builtin = generator_slot};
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
  for (Holder* holder : holders_in_order_) {
    PyObject* object = holder->known->object;
    compare_with_absorbed(*holder);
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
