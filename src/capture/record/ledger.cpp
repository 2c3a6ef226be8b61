#include "capture/record/ledger.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "bridge/ndarray.h"
#include "bridge/port.h"
#include "bridge/readings.h"
#include "capture/costs.h"
#include "capture/intrusion.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

PyObject* dereference(PyObject* weak_reference, PyObject* /*unused*/, PyObject* /*unused*/) {
  PyObject* object = referent(weak_reference);
  if (object == nullptr) PyErr_SetNone(PyExc_ReferenceError);
  return Py_XNewRef(object);
}

// Containers compare NaNs by identity first, which a constant would not keep.
bool is_nan(PyObject* atom) { return PyFloat_Check(atom) && std::isnan(PyFloat_AS_DOUBLE(atom)); }

// A region that ends at a length which varies leaves numbers that come from its arrays.
bool may_follow_lengths(PyObject* atom, const Lengths& lengths) {
  if (!lengths.are_varying()) return false;
  if (!PyLong_CheckExact(atom)) return bridge::is_numpy_scalar(atom);
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(atom, &overflow);
  return value > Lengths::longest_unrolled && lengths.varies(value);
}

void require_register(const Known& known) {
  if (known.batched) throw Interruption{Reason::OutsideState, use_of_a_batch};
  if (known.in_graph) throw Interruption{Reason::ValueRead, {}};
}

}  // namespace

Ledger::Ledger(Region& region, const Frames& frames, std::vector<Value>& slots, Profile& profile)
    : region_(region), frames_(frames), profile_(profile), entry_size_(slots.size()) {
  region_.constants.emplace_back();
  region_.follows = numpy::is_following();
  region_.readings = bridge::pending_readings;
  allocate(static_cast<int>(slots.size()));
  for (std::size_t i = 0; i < slots.size(); ++i) {
    values_[i] = Py_XNewRef(slots[i].object);
    entries_[i].path = mix(site(), i);
    slots[i].source = static_cast<Register>(i);
  }
  name_entry_slots(frames);
}

void Ledger::name_entry_slots(const Frames& frames) {
  constexpr Py_ssize_t most_marked = 32;
  for (const Frame& frame : frames) {
    for (int i = 0; i < frame.code->local_count; ++i) {
      const int slot = frame.base + Frame::first_local + i;
      entries_[slot].subject = Ref::borrow(frame.code->local_name(i));
      PyObject* value = values_[slot];
      if (value == nullptr || !profile_.changing_locals.contains(frame.key_of_local(i))) continue;
      entries_[slot].computed = is_atom(value);
      // Its items are taken to change, but not its length.
      for (Py_ssize_t item = 0; PyList_CheckExact(value) && item < std::min(Py_SIZE(value), most_marked); ++item)
        profile_.atoms[mix(entries_[slot].path, static_cast<std::uint64_t>(item))].changes = true;
    }
  }
  if (frames.size() > 1 || frames[0].pc > 0) return;
  constexpr std::size_t first_argument = Frame::first_local + 2;
  for (std::size_t i = first_argument; i < entries_.size(); ++i) {
    entries_[i].subject = checked(PyUnicode_FromFormat("argument %zu", i - first_argument + 1));
  }
}

Ledger::~Ledger() {
  for (PyObject* value : values_) Py_XDECREF(value);
}

Known* Ledger::find(PyObject* object) {
  const auto found = known_.find(object);
  return found == known_.end() ? nullptr : &found->second;
}

bool Ledger::is_changing(PyObject* object) {
  const Known* known = find(object);
  return known != nullptr && known->is_changing();
}

bool Ledger::is_entry(PyObject* object) const {
  const std::span entry = std::span(values_).first(entry_size_);
  return std::find(entry.begin(), entry.end(), object) != entry.end();
}

void Ledger::spare_if_long(PyObject* object) const {
  if (!spares_long_containers) return;
  const bool is_sequence = PyList_CheckExact(object) || PyTuple_CheckExact(object);
  const bool is_sized = is_sequence || PyDict_CheckExact(object) || PyAnySet_CheckExact(object) ||
                        PyUnicode_CheckExact(object) || Py_IS_TYPE(object, types().ndarray);
  const Py_ssize_t size = is_sized ? PyObject_Size(object) : 0;
  if (size < 0) PyErr_Clear();  // It has no axes.
  if (size <= costs::longest_container) return;
  PyObject* item = is_sequence ? items_of(object)[0] : nullptr;
  if (Py_ssize_t position = 0; PyDict_CheckExact(object)) PyDict_Next(object, &position, nullptr, &item);
  if (item != nullptr && bridge::is_tensor(item)) return;
  throw Interruption{Reason::Costly, std::string("a pass over a long ") + Py_TYPE(object)->tp_name};
}

PyObject* Ledger::original_of(PyObject* object) {
  const Known* known = find(object);
  return known != nullptr && known->original ? known->original.get() : object;
}

std::vector<Register> Ledger::slots_behind(Register where) const {
  std::set<Register> pending{where};
  for (std::size_t i = region_.prelude.size(); i-- > 0;) {
    const Action& action = region_.prelude[i];
    const auto results = pending.lower_bound(action.out);
    if (std::cmp_less(action.out, entry_size_) || results == pending.end()) continue;
    pending.erase(results, pending.end());
    const auto operands = std::span(region_.operands).subspan(action.first, action.count);
    pending.insert({action.a, action.b, action.c});
    pending.insert(operands.begin(), operands.end());
  }
  return {pending.lower_bound(0), pending.end()};
}

Known& Ledger::remember(PyObject* object, Register where, std::uint64_t path) {
  return known_[object] = {.object = Ref::borrow(object), .where = where, .path = path};
}

PyObject* Ledger::observe(Value& value) {
  if (value.source != Value::no_source) value = {Ref::borrow(admit(value.source))};
  return value.object;
}

void Ledger::require_present(const Value& value) {
  if (value.source == Value::no_source) return;
  if (!value.object) {
    admit(value.source);
    return;
  }
  Entry& entry = entries_[value.source];
  if (!entry.admitted && !std::exchange(entry.present, true)) guard({.kind = Kind::Present, .a = value.source});
}

bool Ledger::sight(std::uint64_t path, PyObject* atom) {
  Profile::Sighting& sighting = profile_.atoms[path];
  if (!sighting.atom) sighting.atom = Ref::borrow(atom);
  return sighting.changes = sighting.changes || !same_atom(sighting.atom, atom);
}

Ref Ledger::admit_atom(Register where, PyObject* atom) {
  const Entry& entry = entries_[where];
  const bool may_be_followed = region_.follows && (PyFloat_CheckExact(atom) || PyComplex_CheckExact(atom) ||
                                                   bridge::is_numpy_scalar(atom) || numpy::may_spell_numbers(atom));
  const bool is_followed =
      may_be_followed && read({.kind = Kind::Apply, .a = where, .builtin = has_shadow}, {0, entry.subject}) != Py_False;
  const bool is_text = PyUnicode_Check(atom) || PyBytes_Check(atom);
  bool changes = entry.computed || is_nan(atom) || is_followed || (in_loop && !entry.is_steady && !is_text);
  changes = changes || (profile_.may_change && PyFloat_Check(atom));  // An earlier region may have computed it.
  changes = changes || (!entry.is_steady && may_follow_lengths(atom, profile_.lengths));
  changes = changes || (region_.readings > bridge::out_of_a_regions_reach &&
                        PyFloat_CheckExact(atom));  // A reading is known by its identity.
  if (!changes) {
    changes = sight(entry.path, atom) && (!entry.is_extent || has_loops());
    if (changes && entry.is_extent) expect_changing_extents();
  }
  Ref copy = changes ? unshared_copy(atom) : Ref();
  if (!copy) {
    guard({.kind = Kind::Equal, .a = where, .b = constant(atom)});
    return Ref::borrow(atom);
  }
  guard({.kind = Kind::HasType, .a = where, .b = constant(type_of(atom))});
  Known& known = remember(copy, where, entry.path);
  known.original = Ref::borrow(atom);
  known.followed = is_followed;
  // The copy outlives the region if C code puts it in an outside container.
  if (is_followed) numpy::attach(copy, numpy::followed_tensor(atom));
  known.batched = is_followed && numpy::followed_tensor(atom).is_batched();
  return copy;
}

Known& Ledger::add_graph_value(PyObject* object, PyObject* original) {
  Known& known = remember(object, null_register, site());
  known.original = Ref::borrow(original);
  known.in_graph = true;
  return known;
}

PyObject* Ledger::admit(Register where) {
  Entry& entry = entries_[where];
  if (std::exchange(entry.admitted, true)) return entry.seen;
  if (steering() != nullptr && entry.computed && values_[where] != nullptr && PyBool_Check(values_[where]))
    Py_SETREF(values_[where], PyBool_FromLong(steering()->decide(values_[where] == Py_True)));
  PyObject* object = values_[where];
  entry.seen = Ref::borrow(object);
  if (object == nullptr || is_fixed(object)) {
    branches += entry.computed ? 1 : 0;
    guard({.kind = Kind::Is, .a = where, .b = constant(object)});
  } else if (is_atom(object)) {
    entry.seen = admit_atom(where, original_of(object));
  } else if (const Register same = try_register(object); same != null_register) {
    guard({.kind = Kind::Is, .a = where, .b = same});
  } else {
    guard({.kind = Kind::HasType, .a = where, .b = try_register(type_of(object))});
    // A tuple that an expression has left on the stack, such as an index, is made again in each trip.
    const bool is_operand =
        in_loop && std::cmp_less(where, entry_size_) && !entry.subject && PyTuple_CheckExact(object);
    remember(object, where, entry.path).computed = entry.computed || is_operand;
  }
  return entry.seen;
}

PyObject* Ledger::freeze(PyObject* object) {
  if (object == nullptr || is_fixed(object) || is_atom(object)) return object;
  Known* known = find(object);
  if (known != nullptr && known->frozen) return object;
  if (known == nullptr) {
    known = &remember(object, constant(object), mix(0, object));
  } else {
    guard({.kind = Kind::Is, .a = known->where, .b = constant(object)});
  }
  known->frozen = known->pinned = true;
  if (PyTuple_CheckExact(object)) {
    for (PyObject* item : items_of(object)) freeze(item);
  }
  return object;
}

PyObject* Ledger::pin(PyObject* object) {
  Known* known = find(object);
  if (known == nullptr) return object;
  if (!known->pinned) {
    require_register(*known);
    if (known->followed) throw Interruption{Reason::UnknownOperand, "a use of a differentiated number as a constant"};
    const Pinning pinning(*this);
    if (known->original) {
      guard({.kind = Kind::Equal, .a = known->where, .b = constant(known->original)});
    } else {
      guard({.kind = Kind::Is, .a = known->where, .b = weakly(object)});
    }
    known->pinned = true;
  }
  return known->original ? known->original.get() : object;
}

Register Ledger::constant(PyObject* object) {
  if (object == nullptr) return null_register;
  const auto [found, is_new] = constants_.try_emplace(object, ~static_cast<Register>(region_.constants.size()));
  if (is_new) region_.constants.push_back(Ref::borrow(object));
  return found->second;
}

Register Ledger::weakly(PyObject* object) {
  if (Py_TYPE(object) == &PyBaseObject_Type) return constant(object);  // A bare sentinel keeps nothing alive.
  const Ref reference = Ref::steal(PyWeakref_NewRef(object, nullptr));
  if (!reference) {
    PyErr_Clear();
    throw Interruption{Reason::OutsideState, std::string("the identity of a ") + Py_TYPE(object)->tp_name};
  }
  return emit({.kind = Kind::Apply, .a = constant(reference), .builtin = dereference}, {});
}

Register Ledger::try_register(PyObject* object) {
  if (const Known* known = find(object)) {
    require_register(*known);
    return known->original && known->pinned ? constant(known->original) : known->where;
  }
  if (is_fixed(object) || is_atom(object)) return constant(object);
  if (!PyType_Check(object)) return null_register;
  Known& known = remember(object, weakly(object), mix(0, object));  // No class is built in a region.
  known.pinned = true;
  return known.where;
}

Register Ledger::allocate(int count) {
  const Register first = region_.register_count;
  region_.register_count += count;
  values_.resize(region_.register_count);
  entries_.resize(region_.register_count);
  return first;
}

void Ledger::set_operands(Action& action, std::span<const Register> operands) {
  action.first = static_cast<std::uint32_t>(region_.operands.size());
  action.count = static_cast<std::uint32_t>(operands.size());
  region_.operands.insert(region_.operands.end(), operands.begin(), operands.end());
}

void Ledger::set_route(Register where, const Route& route) {
  Entry& entry = entries_[where];
  entry.path = route.path;
  entry.subject = Ref::borrow(route.subject);
  entry.computed = route.computed;
  entry.is_extent = route.is_extent;
}

PyObject* Ledger::value_in(Register where) const {
  return where >= 0 ? values_[where] : region_.constants[~where].get();
}

PyObject* Ledger::subject_of(Register where) const { return where >= 0 ? entries_[where].subject.get() : nullptr; }

void Ledger::append(const Action& action, PyObject* subject) {
  region_.prelude.push_back(action);
  if (frames_.empty()) {
    region_.origins.emplace_back();
    return;
  }
  const bool same_site = !region_.origins.empty() && region_.origins.back().site == site();
  region_.origins.push_back({site(), same_site ? region_.origins.back().location : locate(frames_),
                             Ref::borrow(subject), pinning_, in_transform});
}

void Ledger::guard(const Action& action) { append(action, subject_of(action.a)); }

bool Ledger::is_steady(const Action& read) const {
  if (profile_.may_change && read.kind == Kind::Field) return PyCell_Check(value_in(read.a));
  if (steering() == nullptr) return read.kind != Kind::Field;
  return read.a < 0 || steering()->outlasts_call(values_[read.a]);
}

Register Ledger::emit(Action action, const Route& route, std::span<const Register> operands) {
  set_operands(action, operands);
  action.out = allocate();
  const replay::Recording::Pause pause;  // On a replay, it runs before the schedule.
  if (perform({&action, 1}, registers()) == 0) {
    dismiss_error();
    throw Interruption{Reason::Raises, {}};
  }
  set_route(action.out, route);
  entries_[action.out].is_steady = is_steady(action);
  guard(action);
  return action.out;
}

Register Ledger::emit_with_result(Action action, const Route& route, std::span<const Ref> results) {
  action.out = allocate(static_cast<int>(results.size()));
  for (std::size_t i = 0; i < results.size(); ++i) {
    values_[action.out + i] = Py_XNewRef(results[i]);
    set_route(action.out + static_cast<Register>(i), {mix(route.path, i), route.subject, route.computed});
    entries_[action.out + i].is_steady = is_steady(action);
  }
  guard(action);
  return action.out;
}

}  // namespace rp::capture
