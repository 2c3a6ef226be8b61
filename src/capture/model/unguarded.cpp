// The treatments that use an outside container without guarding its items, so that one recording serves whatever it
// holds. They apply in closed loops. Elsewhere the rule's roles do, and absorb the container.
#include <algorithm>

#include "capture/contents.h"
#include "capture/model/model.h"
#include "capture/record/survey.h"
#include "capture/region/container_calls.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

constexpr Py_ssize_t many_items = 32;

// Ends the region if the next one could do without guards. One that was built here is known without any.
bool can_go_unguarded(Model& model, PyObject* container) {
  if (!model.places.generalises() || !is_container(container) || model.ledger.find(container) == nullptr) return false;
  if (!model.places.is_untouched(container)) throw Interruption{Reason::ReadAfterWrite, {}};
  return true;
}

// Makes the call, of which the prelude has made sure that it succeeds.
bool change_unguarded(Model& model, Call& call, PyObject* result) {
  std::vector<Ref> arguments;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) arguments.push_back(Ref::borrow(model.argument(call, i)));
  model.places.prepare_call(arguments[0]);
  for (Value& value : call.arguments) value = {Ref::borrow(model.ledger.original_of(value.object))};
  model.run(call);
  model.places.note_call(call.callable, std::move(arguments), nullptr);
  return model.finish(call, result);
}

// The item at the second argument, or else at `usual`. Null if it cannot be read alone.
PyObject* unguarded_item(Model& model, Call& call, Py_ssize_t usual) {
  if (call.positional() == 0 || call.keywords) return nullptr;
  const Ref index = call.has(1) ? integer(usual) : Ref::borrow(model.argument(call, 1));
  PyObject* sequence = model.argument(call, 0);
  if (!PyLong_CheckExact(index.get()) || !can_go_unguarded(model, sequence)) return nullptr;
  return model.places.try_element(sequence, index, true);
}

bool deque_item(Model& model, Call& call, const Rule& rule) {
  PyObject* item = call.has(2) ? unguarded_item(model, call, 0) : nullptr;
  if (item == nullptr && call.has(2) && !PyLong_CheckExact(model.argument(call, 1))) return false;
  return item != nullptr ? model.finish(call, item) : call_directly(model, call, rule);
}

// `pop`, which may take an index if the rule has a role for one, and `popleft`.
template <Py_ssize_t Usual>
bool take_item(Model& model, Call& call, const Rule& rule) {
  if (!call.has(1) && !call.has(rule.roles.size())) return call_directly(model, call, rule);
  PyObject* sequence = model.argument(call, 0);
  const Ref appended = call.has(1) && PyList_Check(sequence) ? model.places.try_pop_appended(sequence) : Ref();
  if (appended) return model.finish(call, appended);
  if (call.has(2) && PyObject_TypeCheck(model.argument(call, 1), types().numpy_integer)) return false;
  PyObject* item = unguarded_item(model, call, Usual);
  return item != nullptr ? change_unguarded(model, call, item) : call_directly(model, call, rule);
}

// `__setitem__` and `__delitem__`.
bool change_item(Model& model, Call& call, const Rule& rule) {
  if (call.positional() > 1 && PyObject_TypeCheck(model.argument(call, 1), types().numpy_integer)) return false;
  const bool is_there = call.has(rule.roles.size()) && unguarded_item(model, call, 0) != nullptr;
  return is_there ? change_unguarded(model, call, Py_None) : call_directly(model, call, rule);
}

// `list.insert` and `deque.rotate`, which take any int that fits a word.
bool change_anywhere(Model& model, Call& call, const Rule& rule) {
  if (!call.has(rule.roles.size())) return call_directly(model, call, rule);
  PyObject* index = model.argument(call, 1);
  if (PyObject_TypeCheck(index, types().numpy_integer)) return false;
  if (!PyLong_CheckExact(index) || !can_go_unguarded(model, model.argument(call, 0)))
    return call_directly(model, call, rule);
  model.places.try_query(model.argument(call, 0), length_plus, index, true);
  return change_unguarded(model, call, Py_None);
}

// The prelude holds the items, so that none is freed between two effects.
bool clear_items(Model& model, Call& call, const Rule& rule) {
  if (!call.has(1) || !can_go_unguarded(model, model.argument(call, 0))) return call_directly(model, call, rule);
  model.places.try_query(model.argument(call, 0), items_now, Py_None);
  return change_unguarded(model, call, Py_None);
}

// `set.add`, `discard`, and `remove`, which `NeedsKey`.
template <bool NeedsKey>
bool change_member(Model& model, Call& call, const Rule& rule) {
  if (!call.has(2) || !model.places.generalises() || !is_simple_key(model.argument(call, 1)))
    return call_directly(model, call, rule);
  PyObject* set = model.argument(call, 0);
  PyObject* key = model.places.admit_key(model.argument(call, 1));
  if (model.places.varies(key)) model.places.prepare_for_varying_key(set, NeedsKey);
  if (model.places.is_absorbed(set) || (NeedsKey && model.places.try_query(set, has_key, key) != Py_True))
    return call_directly(model, call, rule);
  call.arguments[1] = {Ref::borrow(key)};
  return change_unguarded(model, call, Py_None);
}

// Null unless the prelude can look for the item by itself.
PyObject* place_of_item(Model& model, PyObject* sequence, PyObject* item) {
  if (PyTuple_Check(sequence) || !model.places.generalises() || !is_record(sequence) ||
      !can_snapshot(model.ledger, item) || !can_go_unguarded(model, sequence)) {
    return nullptr;
  }
  return model.places.try_query(sequence, place_of_equal, item, true);
}

// `__contains__` and `index`, whose bodies come to `find_item`.
bool search_items(Model& model, Call& call, const Rule& rule) {
  if (call.has(2) && place_of_item(model, model.argument(call, 0), model.argument(call, 1)) != nullptr) return false;
  return call_purely(model, call, rule);
}

bool find_item(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* place = place_of_item(model, model.argument(call, 1), model.argument(call, 2));
  return place != nullptr && model.finish(call, place);
}

// Null unless the prelude can find a place for the call's item. Pinning would make a constant of a followed number, so
// under a transform this applies outside loops too, as it does to named tuples, which no role takes.
PyObject* place_in(Model& model, Call& call, std::size_t count, Builtin query) {
  if (!call.has(count) || model.ledger.steering() != nullptr) return nullptr;
  PyObject* list = model.argument(call, 0);
  PyObject* item = count == 2 ? model.argument(call, 1) : Py_None;
  if (!PyList_CheckExact(list)) return nullptr;
  const auto is_named_tuple = [](PyObject* object) { return PyTuple_Check(object) && !PyTuple_CheckExact(object); };
  const bool pays = model.places.generalises() || numpy::is_following() || is_named_tuple(item) ||
                    (Py_SIZE(list) > 0 && is_named_tuple(items_of(list)[0]));
  if (model.places.is_untouched(list) && (pays || Py_SIZE(list) >= many_items)) {
    if (can_snapshot(model.ledger, item)) return model.places.try_query(list, query, item, true);
    if (pays) throw Interruption{Reason::ReadAfterWrite, {}};
  }
  if (!pays) return nullptr;
  Survey survey(model.ledger, model.places);
  if (model.ledger.find(list) == nullptr && survey.visit(list) && survey.visit(item) && survey.changing.empty())
    return nullptr;
  throw Interruption{Reason::ReadAfterWrite, {}};
}

template <Builtin Query>
bool find_place(Model& model, Call& call, const Rule& rule) {
  PyObject* place = place_in(model, call, 2, Query);
  return place != nullptr ? model.finish(call, place) : call_purely(model, call, rule);
}

template <std::size_t Count, Builtin Query, Builtin Change>
bool reorder(Model& model, Call& call, const Rule& rule) {
  PyObject* place = place_in(model, call, Count, Query);
  if (place == nullptr) return call_directly(model, call, rule);
  PyObject* list = model.argument(call, 0);
  const bool takes_root = is_one_of(Query, &place_for_pop, &place_for_replace);
  PyObject* result = takes_root ? model.places.try_element(list, integer(0), true) : Py_None;
  model.places.change(Change, list, place, Count == 2 ? model.argument(call, 1) : nullptr);
  return model.finish(call, result);
}

// It only moves the items, so it may run for real on those that a derivative follows.
bool make_heap(Model& model, Call& call, const Rule& rule) {
  Survey survey(model.ledger, model.places);
  if (call.has(1) && numpy::is_following() && survey.visit(model.argument(call, 0))) {
    const auto any = [&](bool Known::*trait) {
      return std::ranges::any_of(survey.changing, [&](PyObject* atom) { return model.ledger.find(atom)->*trait; });
    };
    if (any(&Known::followed) && !any(&Known::batched)) throw Interruption{Reason::OutsideState, "heapify"};
  }
  return call_directly(model, call, rule);
}

// The keys of a model's arrays are worth their guards, since each trip does something else.
bool suits_unguarded_keys(Model& model, PyObject* container) {
  if (PyODict_Check(container) || !model.places.is_untouched(container) || model.ledger.steering() != nullptr)
    return false;
  PyObject* value = Py_None;
  Py_ssize_t position = 0;
  if (PyDict_Check(container)) PyDict_Next(container, &position, nullptr, &value);
  return (model.places.generalises() || size_of(container) >= many_items) && is_record(value);
}

// Of a dict or a set. The body deals with keys that would run the user's code.
bool simple_keys(Model& model, Call& call, const Rule& rule) {
  PyObject* container = model.argument(call, 0);
  if (suits_unguarded_keys(model, container)) {
    PyObject* keys = model.places.try_query(container, keys_now, Py_None);
    if (keys != nullptr) return model.finish(call, keys);
  }
  const Ref contents = contents_of(container);
  const std::span<PyObject*> items = items_of(contents);
  model.ledger.items_seen += items.size();
  for (std::size_t i = 0; i < items.size(); i += PyDict_Check(container) ? 2 : 1) {
    if (!is_simple_key(items[i])) return false;
  }
  return call_directly(model, call, rule);
}

// False where only guards on the keys could tell.
bool surely_has_keys(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* container = model.argument(call, 0);
  PyObject* keys = model.argument(call, 1);
  const bool can_ask = !model.places.is_absorbed(keys) && model.ledger.steering() == nullptr;
  PyObject* answer = can_ask ? model.places.try_query(container, has_these_keys, keys) : nullptr;
  return model.finish(call, answer != nullptr ? answer : Py_False);
}

}  // namespace

// Going through the items is quicker only for a list that is short and always as long.
bool summarise(Model& model, Call& call, const Rule& /*rule*/) {
  constexpr std::uint64_t length_path = 0x1e9;
  PyObject* list = call.has(1) ? model.argument(call, 0) : nullptr;
  const Known* known = list != nullptr && PyList_CheckExact(list) ? model.ledger.find(list) : nullptr;
  if (known == nullptr || !model.places.generalises() || numpy::is_following() || !is_record(list)) return false;
  const bool varies = model.ledger.sight(mix(known->path, length_path), integer(Py_SIZE(list)));
  if ((!varies && Py_SIZE(list) <= many_items) || !can_go_unguarded(model, list)) return false;
  PyObject* summary = model.places.try_query(list, summary_of, call.callable, true);
  return summary != nullptr && summary != Py_None && model.finish(call, summary);
}

std::span<const NamedTreatment> unguarded_treatments() {
  static constexpr NamedTreatment treatments[] = {
      {"summarise", summarise},
      {"deque_item", deque_item},
      {"take_last", take_item<-1>},
      {"take_first", take_item<0>},
      {"change_item", change_item},
      {"change_anywhere", change_anywhere},
      {"clear_items", clear_items},
      {"change_member", change_member<false>},
      {"remove_member", change_member<true>},
      {"search_items", search_items},
      {"find_item", find_item},
      {"bisect_left", find_place<place_on_left>},
      {"bisect_right", find_place<place_on_right>},
      {"insort_left", reorder<2, place_on_left, insert_at>},
      {"insort_right", reorder<2, place_on_right, insert_at>},
      {"heappush", reorder<2, place_for_push, push_at>},
      {"heappop", reorder<1, place_for_pop, pop_at>},
      {"heapreplace", reorder<2, place_for_replace, replace_at>},
      {"heapify", make_heap},
      {"simple_keys", simple_keys},
      {"surely_has_keys", surely_has_keys},
  };
  return treatments;
}

}  // namespace rp::capture
