#include "capture/link/direct_heap.h"

#include <algorithm>
#include <string>

#include "capture/helpers.h"
#include "capture/link/arithmetic.h"
#include "capture/link/hash_tables.h"
#include "capture/link/numbers.h"
#include "capture/link/shortcuts.h"
#include "capture/model/model.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using at_run_time::Displaces;
using flow::ScalarId;

constexpr std::int32_t most_unpacked = 256;

Term unknown_at(ScalarId address) { return Term::pointer(address, nullptr); }

Displaces displaced_by(PyObject* method, bool takes_index) {
  const std::string name = text_of(PyDescr_NAME(method));
  const bool is_deque = PyDescr_TYPE(method) == types().deque;
  if (is_one_of(name, "append", "appendleft")) return is_deque ? Displaces::Ends : Displaces::Nothing;
  if (takes_index && is_one_of(name, "__setitem__", "__delitem__")) return Displaces::Element;
  const bool keeps_all = is_one_of(name, "pop", "popleft", "insert", "rotate", "reverse", "add", "discard", "remove");
  return keeps_all || (name == "extend" && !is_deque) ? Displaces::Nothing : Displaces::Anything;
}

}  // namespace

// Null for a class of the user's, whose layout no guard fixes.
PyTypeObject* DirectHeap::exact_type(const Term& object) {
  PyTypeObject* type = writer_.variable_of(object).type;
  return type != nullptr && is_immutable(type) ? type : nullptr;
}

// NumPy's integers find what equal ints do, but must be added as they are.
DirectHeap::Key DirectHeap::key_for(const Term& container, const Term& key, bool may_be_added) {
  const auto is_whole = [&](const Term& part) {
    const Term number = writer_.variable_of(part);
    if (number.kind != Term::Kind::Number || number.type == &PyLong_Type) return number.kind == Term::Kind::Number;
    const DType dtype = writer_.flow[number.scalar()].dtype;
    return !may_be_added && is_integer(dtype) && dtype != DType::UInt64;
  };
  const Object* made = key.kind == Term::Kind::Object ? &state_.objects[key.index] : nullptr;
  const bool is_tuple = made != nullptr && made->kind == Object::Kind::Tuple && made->maker == nullptr &&
                        made->items.size() > 1 && made->items.size() <= at_run_time::most_integers_in_key;
  const std::vector<Term> parts = is_tuple ? made->items : std::vector{key};
  std::array words{ScalarId::None, ScalarId::None, ScalarId::None};
  if (std::ranges::all_of(parts, is_whole)) {
    std::ranges::transform(parts, words.begin(), [&](const Term& part) { return index_in(writer_, part); });
    return {at_run_time::keyed_calls(parts.size()), words};
  }
  // A NaN is found only by its identity, which unboxing loses.
  const Term number = key.is_constant() || may_be_added ? Term() : writer_.variable_of(key);
  if (number.kind == Term::Kind::Number && is_inexact(writer_.flow[number.scalar()].dtype))
    writer_.check(writer_.compute(Kernel::Equal, number.scalar(), number.scalar()));
  words[0] = pointers_.address_of(key);
  const Hoister& hoister = writer_.hoister;
  const auto has_shared_keys = [](PyObject* dict) { return PyDict_Check(dict) && tables::dict_at(dict).values; };
  const bool is_of_instance =
      container.is_fixed() ? has_shared_keys(hoister.value(container)) : instance_dicts_.contains(container.scalar());
  const bool names_attribute = is_of_instance && key.is_constant() && PyUnicode_CheckExact(hoister.value(key));
  if (names_attribute) words[1] = pointers_.word(PyObject_Hash(hoister.value(key)));
  return {at_run_time::keyed_calls(0), words, names_attribute};
}

Term DirectHeap::field(const Term& object, std::int32_t offset) {
  return unknown_at(pointers_.peek(pointers_.address_of(object), offset));
}

Term DirectHeap::item(const Term& dict, const Term& key) {
  const ScalarId address = pointers_.address_of(dict);
  const auto [calls, words, names_attribute] = key_for(dict, key, false);
  return unknown_at(pointers_.ask(calls.item, {address, words[0], words[1], words[2]},
                                  names_attribute ? shortcuts::attribute : nullptr));
}

Term DirectHeap::length(const Term& container) {
  const ScalarId address = pointers_.address_of(container);
  PyTypeObject* type = exact_type(container);
  if (type == &PySet_Type) return Term::number(pointers_.peek(address, offsetof(PySetObject, used)), &PyLong_Type);
  static_assert(offsetof(PyDictObject, ma_used) == offsetof(PyVarObject, ob_size));
  const bool is_inline =
      is_one_of(type, &PyList_Type, &PyTuple_Type, types().deque, &PyDict_Type, types().default_dict);
  return Term::number(
      is_inline ? pointers_.peek(address, offsetof(PyVarObject, ob_size)) : pointers_.ask(at_run_time::size, {address}),
      &PyLong_Type);
}

// None unless it is exactly a list or a tuple.
ScalarId DirectHeap::first_item(const Term& sequence) {
  const ScalarId address = pointers_.address_of(sequence);
  if (exact_type(sequence) == &PyList_Type) return pointers_.peek(address, offsetof(PyListObject, ob_item));
  if (exact_type(sequence) != &PyTuple_Type) return ScalarId::None;
  return writer_.compute(Kernel::Add, address, pointers_.word(offsetof(PyTupleObject, ob_item)));
}

Term DirectHeap::element(const Term& sequence, const Term& index) {
  const ScalarId given = index_in(writer_, index);
  const ScalarId first = first_item(sequence);
  if (first == ScalarId::None)
    return unknown_at(pointers_.ask(at_run_time::element, {pointers_.address_of(sequence), given}));
  const ScalarId size = length(sequence).scalar();
  const ScalarId zero = writer_.integer(0);
  const bool is_forwards = writer_.constant_integer(given).value_or(-1) >= 0;
  const ScalarId position = is_forwards ? given
                                        : writer_.compute(Kernel::Where, writer_.compute(Kernel::Less, given, zero),
                                                          writer_.compute(Kernel::Add, given, size), given);
  writer_.check(writer_.compute(Kernel::LessEqual, size, position), false);
  if (!is_forwards) writer_.check(writer_.compute(Kernel::Less, position, zero), false);
  const ScalarId bytes = writer_.compute(Kernel::Multiply, position, pointers_.word(sizeof(PyObject*)));
  return unknown_at(pointers_.peek_object(writer_.compute(Kernel::Add, first, bytes), 0));
}

Term DirectHeap::instance_dict(const Term& object) {
  const ScalarId dict = pointers_.ask(at_run_time::attributes, {pointers_.address_of(object)}, shortcuts::attributes);
  writer_.assume({writer_.compute(Kernel::Equal, dict, pointers_.word(0)), false});
  instance_dicts_.insert(dict);
  return unknown_at(dict);
}

std::vector<Term> DirectHeap::unpack(const Term& container, std::int32_t count) {
  PyTypeObject* type = writer_.variable_of(container).type;
  if (type == nullptr || count > most_unpacked) throw Unlinkable{Refused::LooksIntoVarying};
  const std::int32_t size = PyType_IsSubtype(type, &PyDict_Type) != 0 ? count / 2 : count;
  writer_.fork(writer_.compute(Kernel::Equal, length(container).scalar(), writer_.integer(size)), true);
  ScalarId first = first_item(container);
  if (first == ScalarId::None && count > 0) {
    first = first_item(
        Term::pointer(pointers_.ask(at_run_time::contents, {pointers_.address_of(container)}), &PyList_Type));
  }
  std::vector<Term> items;
  items.reserve(count);
  for (std::int32_t i = 0; i < count; ++i) {
    items.push_back(unknown_at(pointers_.peek_object(first, i * sizeof(PyObject*))));
    if (type == &PyTuple_Type) pointers_.note_lasting(items.back().scalar());
  }
  return items;
}

Term DirectHeap::apply(Builtin builtin, const Term& a, const Term& b, const Term& c) {
  const ScalarId first = pointers_.address_of(a);
  if (builtin == has_key) {
    const auto [calls, words, names_attribute] = key_for(a, b, false);
    const ScalarId found = pointers_.ask(calls.contains, {first, words[0], words[1], words[2]});
    return Term::number(writer_.compute(Kernel::NotEqual, found, pointers_.word(0)), &PyBool_Type);
  }
  const ScalarId second = pointers_.address_of(b);
  if (const Finder finder = finder_of(builtin))
    return Term::number(pointers_.ask(at_run_time::find, {pointers_.word(finder), first, second}), &PyLong_Type);
  return unknown_at(
      pointers_.make(at_run_time::apply, {pointers_.word(builtin), first, second, pointers_.address_of(c)}));
}

Term DirectHeap::call(PyObject* callable, std::span<const Term> arguments, const Term& keywords) {
  static PyObject* const deque_state = helper("deque_state");
  if (callable == deque_state)
    return Term::number(pointers_.ask(at_run_time::mutations, {pointers_.address_of(arguments[0])}), &PyLong_Type);
  const ScalarId function = pointers_.word(callable);
  std::array few{pointers_.word(0), pointers_.word(0), pointers_.word(0)};
  if (keywords != Term() || arguments.size() > few.size()) {
    return unknown_at(pointers_.make(at_run_time::call_with_tuple, {function, pointers_.address_of_tuple(arguments),
                                                                    pointers_.address_of(keywords)}));
  }
  std::ranges::transform(arguments, few.begin(), [&](const Term& each) { return pointers_.address_of(each); });
  return unknown_at(pointers_.make(at_run_time::call, {function, few[0], few[1], few[2]}));
}

// The entry checks those that it gives to the flow.
void DirectHeap::prepare_write(const Term& object) {
  if (object.kind == Term::Kind::Pointer) pointers_.ask(at_run_time::may_write, {object.scalar()}, shortcuts::may_use);
}

template <class FindCell>
void DirectHeap::store(const Term& value, ScalarId dict, const FindCell& find_cell) {
  const Term number = value.is_constant() ? value : writer_.variable_of(value);
  if (number.kind == Term::Kind::Number && number.type == &PyLong_Type) {
    pointers_.perform(at_run_time::store_int, {find_cell(), number.scalar()});
  } else if (number.kind == Term::Kind::Number && writer_.flow[number.scalar()].dtype == DType::Float64) {
    pointers_.perform(at_run_time::store_float, {find_cell(), number.scalar(), pointers_.word(number.type)},
                      shortcuts::store_float);
  } else {
    const ScalarId address = pointers_.address_of(value);
    pointers_.perform(at_run_time::store, {find_cell(), address, dict != ScalarId::None ? dict : pointers_.word(0)});
  }
}

void DirectHeap::set_field(const Term& object, std::int32_t offset, const Term& value) {
  const ScalarId address = pointers_.address_of(object);
  store(value, ScalarId::None, [&] {
    return pointers_.perform(at_run_time::cell_of_field, {address, pointers_.word(offset)}, shortcuts::cell_of_field);
  });
}

void DirectHeap::set_item(const Term& dict, const Term& key, const Term& value) {
  PyTypeObject* type = writer_.variable_of(dict).type;
  if (type != nullptr && type->tp_iter != PyDict_Type.tp_iter) throw Unlinkable{Refused::ChangesKeys};
  const ScalarId address = pointers_.address_of(dict);
  if (value == Term()) {
    pointers_.perform(at_run_time::delete_item, {address, pointers_.address_of(key)});
    return;
  }
  const Key found = key_for(dict, key, true);
  store(value, address, [&] {
    return pointers_.perform(found.calls.cell, {address, found.words[0], found.words[1], found.words[2]},
                             found.names_attribute ? shortcuts::cell_of_attribute : nullptr);
  });
}

void DirectHeap::append(const Term& list, const Term& item) {
  pointers_.perform(at_run_time::append, {pointers_.address_of(list), pointers_.address_of(item), pointers_.word(0)});
}

void DirectHeap::move(Mover mover, const Term& list, const Term& place, const Term& item) {
  pointers_.perform(at_run_time::move, {pointers_.word(mover), pointers_.address_of(list), index_in(writer_, place),
                                        pointers_.address_of(item)});
}

void DirectHeap::call_method(PyObject* method, std::span<const Term> arguments) {
  static PyObject* const set_element = helper("list_setitem");
  PyTypeObject* type = writer_.variable_of(arguments[0]).type;
  const bool is_known =
      is_one_of(PyDescr_TYPE(method), &PyList_Type, types().deque, &PySet_Type) ||
      (PyDescr_TYPE(method) == &PyDict_Type && type != nullptr && type->tp_iter == PyDict_Type.tp_iter);
  if (!is_known || arguments.size() > 3) throw Unlinkable{Refused::CallsMethod, name_of_callable(method)};
  const bool takes_index = arguments.size() > 1 && writer_.variable_of(arguments[1]).type == &PyLong_Type &&
                           PyDescr_TYPE(method) != &PyDict_Type;
  const ScalarId container = pointers_.address_of(arguments[0]);
  const auto argument = [&](std::size_t i) {
    return pointers_.address_of(i < arguments.size() ? arguments[i] : Term());
  };
  if (method == set_element && takes_index) {
    return store(arguments[2], ScalarId::None, [&] {
      return pointers_.perform(at_run_time::cell_of_element, {container, index_in(writer_, arguments[1])},
                               shortcuts::cell_of_element);
    });
  }
  const std::array functions{at_run_time::call_method<Displaces::Nothing>, at_run_time::call_method<Displaces::Ends>,
                             at_run_time::call_method<Displaces::Element>,
                             at_run_time::call_method<Displaces::Anything>};
  pointers_.perform(functions[static_cast<std::size_t>(displaced_by(method, takes_index))],
                    {pointers_.word(method), container, argument(1), argument(2)});
}

}  // namespace rp::capture
