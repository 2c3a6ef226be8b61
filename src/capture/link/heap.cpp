#include "capture/link/heap.h"

#include <algorithm>
#include <array>

#include "capture/contents.h"
#include "capture/costs.h"
#include "capture/frames/generator.h"
#include "capture/helpers.h"
#include "capture/link/arithmetic.h"
#include "capture/link/arrays.h"
#include "capture/link/numbers.h"
#include "capture/link/row_tables.h"
#include "capture/region/container_calls.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using ObjectKind = Object::Kind;

constexpr std::int64_t longest_tail = 4;  // How far back a loop may read a list that it appends to.
constexpr std::int64_t most_elements = 64;

// The native types that an epilogue makes, with the fields that their makers' arguments go to.
struct Recipe {
  Builtin maker;
  PyTypeObject* type;  // Null if it is an argument.
  std::array<std::int32_t, 3> fields;
};

const Recipe* recipe_of(Builtin maker) {
  static const std::array<Recipe, 10> recipes{{
      {PySlice_New,
       &PySlice_Type,
       {offsetof(PySliceObject, start), offsetof(PySliceObject, stop), offsetof(PySliceObject, step)}},
      {new_function,
       &PyFunction_Type,
       {offsetof(PyFunctionObject, func_code), offsetof(PyFunctionObject, func_globals)}},
      {new_method, &PyMethod_Type, {offsetof(PyMethodObject, im_func), offsetof(PyMethodObject, im_self)}},
      {new_cell, &PyCell_Type},
      {copy_dict, &PyDict_Type},
      {blank_generator, generator_type},
      {bind_like, nullptr, {0, offsetof(PyCFunctionObject, m_self)}},
      {fetch, types().method_wrapper, {offsets::wrapper_descriptor, offsets::wrapper_self}},
      {new_instance},
      {new_derived},
  }};
  const auto* found = std::ranges::find(recipes, maker, &Recipe::maker);
  return found != recipes.end() ? found : nullptr;
}

[[noreturn]] void lost(Refused why) { throw Unlinkable{why}; }

}  // namespace

Term Heap::class_of(const Term& term) {
  const Object* object = made(term);
  if (object == nullptr) return hoister_.constant(object_of(writer_.type_of(term)));
  if (object->maker == new_instance) return object->arguments[0];
  if (object->maker == new_derived) return object->arguments[1];
  if (object->maker == bind_like) return class_of(object->arguments[0]);
  if (object->maker != nullptr) return hoister_.constant(object_of(recipe_of(object->maker)->type));
  PyTypeObject* type = object->kind == ObjectKind::Tuple  ? &PyTuple_Type
                       : object->kind == ObjectKind::List ? &PyList_Type
                                                          : &PyRange_Type;
  return hoister_.constant(object_of(type));
}

bool Heap::has_word(const Term& term, std::int32_t offset, std::intptr_t word) {
  if (pointers.is_in_place(term)) {
    const flow::ScalarId found = pointers.peek(pointers.address_of(term), offset);
    writer_.fork(writer_.compute(Kernel::Equal, found, writer_.integer(word)), true);
    return true;
  }
  const Object* object = made(term) != nullptr ? made(term) : state_.find_outside(term);
  if (object != nullptr && object->kind == ObjectKind::Generator) {
    if (offset == offsetof(Generator, state)) return object->generator_state == word;
    if (offset == offsetof(Generator, pc)) return object->generator_pc == word;
    if (object->maker != nullptr) return word_at(new_generator(hoister_.value(object->arguments[0])), offset) == word;
  }
  const bool is_bound = object != nullptr && object->maker == bind_like;
  const Term& holder = is_bound ? object->arguments[0] : term;
  if (!holder.is_fixed()) lost(Refused::LooksIntoMade);
  hoister_.guard({.kind = Action::Kind::HasWord, .a = holder.index, .number = offset, .word = word});
  return true;
}

// An array or a function in an object that is used in place is taken to stay there, since a Pointer is of little use.
Term Heap::steady_or(const Term& read, const Action& action) {
  const std::size_t mark = hoister_.mark();
  const Term now = hoister_.read(action);
  PyObject* object = hoister_.value(now);
  if (!now.is_constant() && !is_atom(object) && !can_be_in_place(object)) return pointers.with_identity(read, now);
  hoister_.roll_back(mark);
  return read;
}

Term Heap::field(const Term& term, std::int32_t offset) {
  if (pointers.is_in_place(term)) {
    const Term read = direct.field(term, offset);
    return term.is_fixed() ? steady_or(read, {.kind = Action::Kind::Field, .a = term.index, .number = offset}) : read;
  }
  Object* object = made(term) != nullptr ? made(term) : state_.find_outside(term);
  if (const Term* value = object != nullptr ? object->find_field(offset) : nullptr) return *value;
  if (term.is_constant() && (PySlice_Check(hoister_.value(term)) || PyRange_Check(hoister_.value(term)))) {
    return hoister_.constant(field_at(hoister_.value(term), offset));
  }
  if (term.is_fixed()) return hoister_.read({.kind = Action::Kind::Field, .a = term.index, .number = offset});
  if (object == nullptr) lost(Refused::LooksIntoNumber);
  if (object->kind == ObjectKind::Tuple || object->kind == ObjectKind::Range) {
    const std::size_t first = object->kind == ObjectKind::Tuple ? offsetof(PyTupleObject, ob_item) : sizeof(PyObject);
    const std::size_t index = (offset - first) / sizeof(PyObject*);
    return index < object->items.size() ? object->items[index] : throw Unlinkable{};
  }
  if (object->maker == nullptr) lost(Refused::LooksIntoMade);
  const auto& fields = recipe_of(object->maker)->fields;
  const auto* argument = std::ranges::find(fields, offset);
  return argument != fields.end() ? object->arguments[argument - fields.begin()] : Term();
}

bool Heap::is_plain_key(const Term& key) const {
  PyObject* object = key.is_fixed() ? hoister_.value(key) : nullptr;
  return object != nullptr && (PyUnicode_CheckExact(object) || PyLong_CheckExact(object));
}

Term Heap::constant_key(const Term& key) {
  if (!is_plain_key(key)) lost(Refused::OddKey);
  const Term constant = hoister_.key(hoister_.value(key));
  if (!key.is_constant()) hoister_.guard({.kind = Action::Kind::Equal, .a = key.index, .b = constant.index});
  return constant;
}

Term* Heap::find_item(Object& dict, const Term& key) {
  PyObject* wanted = hoister_.value(constant_key(key));
  for (std::size_t i = 0; i < dict.items.size(); i += 2) {
    if (same_atom(hoister_.value(dict.items[i]), wanted)) return &dict.items[i + 1];
  }
  return nullptr;
}

Term Heap::item(const Term& dict, const Term& key) {
  if (pointers.is_in_place(dict)) {
    const Term read = direct.item(dict, key);
    if (!dict.is_fixed() || !key.is_constant()) return read;
    return steady_or(read, {.kind = Action::Kind::Item, .a = dict.index, .b = key.index});
  }
  Object* object = made(dict) != nullptr ? made(dict) : state_.find_outside(dict);
  if (object != nullptr && !is_plain_key(key)) return direct.item(pointers.put_in_place(dict, Refused::OddKey), key);
  if (const Term* value = object != nullptr ? find_item(*object, key) : nullptr) return *value;
  if (!dict.is_fixed()) return {};
  const std::optional<Register> where = try_hoist(key);
  if (!where) return direct.item(pointers.put_in_place(dict, Refused::VaryingKey), key);
  return hoister_.read({.kind = Action::Kind::Item, .a = dict.index, .b = *where});
}

Term Heap::query(Builtin builtin, const Term& container, const Term& argument) {
  if (builtin == has_key && made(container) != nullptr && is_plain_key(argument))
    return hoister_.constant(boolean(item(container, argument) != Term()));
  // A dict whose writes are put off keeps its keys.
  const bool is_steady = is_one_of(builtin, &has_key, &keys_now, &has_these_keys)
                             ? container.is_fixed() && !pointers.is_in_place(container)
                             : try_hoist(container).has_value();
  const bool is_own_copy = builtin == slice_of && hoister_.in_place != nullptr && hoister_.in_place->changes_slices;
  if (const std::optional<Register> where = is_steady && !is_own_copy ? try_hoist(argument) : std::nullopt)
    return hoister_.apply(builtin,
                          Term::fixed(container.is_fixed() ? container.index : try_hoist(container).value_or(0)),
                          Term::fixed(*where));
  return direct.apply(builtin, pointers.put_in_place(container, Refused::LooksIntoVarying), argument, {});
}

std::vector<Term> Heap::unpack(const Term& container, std::int32_t count) {
  if (const Object* object = made(container))
    return std::ssize(object->items) == count ? object->items : throw Unlinkable{};
  if (pointers.is_in_place(container)) return direct.unpack(container, count);
  Object* outside = state_.find_outside(container);
  if (outside != nullptr && outside->kind == ObjectKind::List) lost(Refused::ReadsAppendedList);
  if (outside != nullptr && outside->kind == ObjectKind::Elements)
    return std::ssize(outside->items) == count ? outside->items : throw Unlinkable{};
  if (outside != nullptr && outside->kind == ObjectKind::Table) {
    require(Py_SIZE(hoister_.value(container)) == count);
    return direct.unpack(pointers.put_in_place(container, Refused::ReadsWrittenList), count);
  }
  std::vector<Term> items = hoister_.unpack({.kind = Action::Kind::Unpack, .a = container.index, .number = count});
  for (std::size_t i = 0; outside != nullptr && outside->kind == ObjectKind::Dict && i < items.size(); i += 2) {
    if (const Term* value = find_item(*outside, items[i])) items[i + 1] = *value;
  }
  return items;
}

std::vector<Term> Heap::items_of_tuple(const Term& tuple) {
  if (pointers.is_in_place(tuple)) pointers.refuse_array();
  if (!tuple.is_fixed()) return made(tuple)->items;
  PyObject* object = hoister_.value(tuple);
  if (!tuple.is_constant()) return unpack(tuple, static_cast<std::int32_t>(Py_SIZE(object)));
  std::vector<Term> items;
  for (PyObject* item : items_of(object)) items.push_back(hoister_.constant(item));
  return items;
}

Term Heap::plus(const Term& a, const Term& b) {
  if (b.is_constant() && PyLong_AsSsize_t(hoister_.value(b)) == 0) return a;
  return Term::number(writer_.compute(Kernel::Add, index_in(writer_, a), index_in(writer_, b)), &PyLong_Type);
}

Term Heap::length(const Term& container, const Term& extra) {
  if (pointers.is_in_place(container) || !extra.is_constant())
    return plus(direct.length(pointers.put_in_place(container, Refused::LooksIntoVarying)), extra);
  if (const Object* object = made(container)) {
    const Py_ssize_t size = std::ssize(object->items) / (object->kind == ObjectKind::Dict ? 2 : 1);
    return hoister_.constant(integer(size + PyLong_AsSsize_t(hoister_.value(extra))));
  }
  const Term at_entry = hoister_.apply(length_plus, container, extra);
  const Object* outside = state_.find_outside(container);
  return outside != nullptr && outside->kind == ObjectKind::List ? plus(at_entry, outside->items[0]) : at_entry;
}

// Of a list of arrays, an index that varies is taken to name the last item.
Term Heap::element_of_appended(Object& list, const Term& index) {
  const Term origin = Term::fixed(list.origin);
  const std::int64_t back = -writer_.constant_integer(index_in(writer_, index)).value_or(-1);
  const bool may_be_elsewhere =
      !index.is_constant() && hoister_.in_place != nullptr && is_record(hoister_.value(origin));
  if (back <= 0 || back > longest_tail || may_be_elsewhere)
    return direct.element(pointers.put_in_place(origin, Refused::ReadsFarBack), index);
  if (!index.is_constant()) {
    const flow::ScalarId last = index_in(writer_, length(origin, hoister_.constant(integer(-1))));
    const flow::ScalarId wanted = index_in(writer_, index);
    writer_.check(writer_.compute(Kernel::Or, writer_.compute(Kernel::Equal, wanted, last),
                                  writer_.compute(Kernel::Equal, wanted, writer_.integer(-1))));
  }
  while (std::ssize(list.items) <= back) {  // The linker starts again, and then knows from the entry on.
    list.items.push_back(hoister_.apply(element_at, origin, hoister_.constant(integer(-std::ssize(list.items)))));
  }
  return list.items[back];
}

bool Heap::suits_table(const Term& sequence) {
  PyObject* object = hoister_.value(sequence);
  if ((!PyList_Check(object) && !PyTuple_Check(object)) || Py_SIZE(object) == 0) return false;
  const auto is_alike = [&](PyObject* item) {
    return Py_IS_TYPE(item, Py_TYPE(items_of(object)[0])) && unbox_untracked(item);
  };
  const auto [verdict, is_new] = hoister_.tables.try_emplace(object);
  if (is_new) verdict->second = std::ranges::all_of(items_of(object), is_alike);
  return verdict->second;
}

Heap::Table Heap::table_for(const Term& sequence) {
  PyObject* object = hoister_.value(sequence);
  if (Py_SIZE(object) == 0 || !unbox(items_of(object)[0])) lost(Refused::WalksObjects);
  const Term type = hoister_.constant(type_of(items_of(object)[0]));
  hoister_.cost = std::max(hoister_.cost, costs::copied_item * Py_SIZE(object));
  return {hoister_.apply(table_of, sequence, type), type};
}

Term Heap::element_of_table(const Term& sequence, const Term& index) {
  if (const std::optional<Term> row = row_at(writer_, *this, sequence, index)) return *row;
  if (!suits_table(sequence)) return direct.element(pointers.put_in_place(sequence, Refused::WalksObjects), index);
  const auto [tensor, type] = table_for(sequence);
  Term number = only_element(writer_, select(writer_, *this, tensor, index));
  number.type = as<PyTypeObject>(hoister_.value(type));
  return number;
}

Term* Heap::item_among(std::vector<Term>& items, const Term& index) {
  const Py_ssize_t given = PyLong_AsSsize_t(hoister_.value(index));
  const Py_ssize_t position = given < 0 ? given + std::ssize(items) : given;
  return position >= 0 && position < std::ssize(items) ? &items[position] : nullptr;
}

// A list cannot be used in place if it holds arrays. Null for any other, and for one that is too long to be terms.
std::vector<Term>* Heap::replaceable_items(const Term& list, const Term& value) {
  const bool is_array = value.kind == Term::Kind::Array && !dtype_of_number(value.type);
  if (Object* object = made(list)) return is_array ? &object->items : nullptr;
  if (!list.is_fixed() || pointers.is_in_place(list)) return nullptr;
  if (Object* outside = state_.find_outside(list); outside != nullptr && outside->kind == ObjectKind::Elements)
    return &outside->items;
  PyObject* object = hoister_.value(list);
  if (Py_SIZE(object) > most_elements || (!is_array && is_record(object))) return nullptr;
  Object& outside = changed(list, ObjectKind::Elements);
  read_at_entry(outside);
  return &outside.items;
}

// The region has read the item already, so selecting it cannot fail.
void Heap::set_element(const Term& list, const Term& index, const Term& value) {
  static PyObject* const store = helper("list_setitem");
  const Term number = writer_.variable_of(value);
  if (std::vector<Term>* items = index.is_fixed() ? replaceable_items(list, number) : nullptr) {
    Term* item = item_among(*items, constant_key(index));
    require(item != nullptr);
    *item = value;
    return;
  }
  if (!list.is_fixed() || pointers.is_in_place(list) || number.kind != Term::Kind::Number || !suits_table(list) ||
      !Py_IS_TYPE(items_of(hoister_.value(list))[0], number.type)) {
    const Refused why = list.is_fixed() ? Refused::MixesList : Refused::ReplacesMadeItem;
    return direct.call_method(store, std::array{pointers.put_in_place(list, why), index, value});
  }
  const auto [tensor, type] = table_for(list);
  changed(list, ObjectKind::Table).items = {tensor, type};
  store_element(writer_, select(writer_, *this, tensor, index), number);
}

Term Heap::element(const Term& sequence, const Term& index) {
  if (pointers.is_in_place(sequence)) {
    const Term read = direct.element(sequence, index);
    if (!sequence.is_fixed() || !index.is_constant()) return read;
    return steady_or(read, {.kind = Action::Kind::Apply, .a = sequence.index, .b = index.index, .builtin = element_at});
  }
  Object* outside = state_.find_outside(sequence);
  const bool has_elements = outside != nullptr && outside->kind == ObjectKind::Elements;
  if (Object* object = has_elements ? outside : made(sequence)) {
    if (has_elements ? !index.is_fixed() : !index.is_constant())
      return direct.element(pointers.put_in_place(sequence, Refused::IndexesMadeList), index);
    const Term* item = item_among(object->items, has_elements ? constant_key(index) : index);
    return item != nullptr ? *item : Term();
  }
  if (outside != nullptr && outside->kind == ObjectKind::List) return element_of_appended(*outside, index);
  const bool is_written = outside != nullptr && outside->kind == ObjectKind::Table;
  return index.is_fixed() && !is_written ? hoister_.apply(element_at, sequence, index)
                                         : element_of_table(sequence, index);
}

Term Heap::instance_dict(const Term& object) {
  if (object.kind == Term::Kind::Pointer) return direct.instance_dict(object);
  if (pointers.is_in_place(object)) hoister_.in_place->add(checked(dict_of(hoister_.value(object), nullptr, nullptr)));
  if (object.is_fixed()) return hoister_.apply(dict_of, object);
  const Term* dict = made(object) != nullptr ? made(object)->find_field(Object::dict_offset) : nullptr;
  return dict != nullptr ? *dict : throw Unlinkable{Refused::NoAttributes};
}

Term Heap::slot_of_generator(const Term& generator, const Term& index) {
  const Object* object = made(generator) != nullptr ? made(generator) : state_.find_outside(generator);
  if (object == nullptr) return hoister_.apply(generator_slot, generator, index);
  return object->items.at(PyLong_AsSize_t(hoister_.value(index)));
}

std::optional<Term> Heap::make(Builtin maker, std::vector<Term> arguments) {
  if (recipe_of(maker) == nullptr) return std::nullopt;
  if (is_one_of(maker, &new_instance, &new_derived, &blank_generator) &&
      !(arguments[0].is_fixed() && arguments[1].is_fixed()))
    return std::nullopt;
  Object object{.maker = maker};
  if (maker == copy_dict) object.kind = ObjectKind::Dict;
  if (maker == blank_generator) object.kind = ObjectKind::Generator;
  if (maker == new_derived) {
    auto* base = as<PyTypeObject>(hoister_.value(arguments[0]));
    if (hoister_.in_place != nullptr &&
        is_one_of(base, &PyList_Type, &PyDict_Type, types().default_dict, types().deque)) {
      const Term made = direct.apply(maker, arguments[0], arguments[1], arguments[2]);
      return Term::pointer(made.scalar(), as<PyTypeObject>(hoister_.value(arguments[1])));
    }
    if (base != &PyTuple_Type) return std::nullopt;
    object.kind = ObjectKind::Tuple;
    object.items = items_of_tuple(items_of_tuple(arguments[2])[0]);
    arguments[2] = {};
  }
  if (maker == copy_dict) arguments.clear();  // Its keys follow, with the values.
  object.arguments = std::move(arguments);
  return state_.add(std::move(object));
}

Object& Heap::changed(const Term& term, ObjectKind kind) {
  if (Object* object = made(term)) return *object;
  if (!term.is_fixed() || term.is_constant()) lost(Refused::ChangesLibraryObject);
  hoister_.require_lasting(term);
  Object* outside = state_.find_outside(term);
  if (outside == nullptr) outside = made(state_.add({kind, term.index}));
  if (outside->kind != kind) pointers.put_in_place(term, Refused::ChangesTwoWays);
  return *outside;
}

void Heap::set_field(const Term& term, std::int32_t offset, const Term& value) {
  if (pointers.is_in_place(term) && offset == Object::dict_offset) {
    direct.apply(set_dict, term, value, {});
    return;
  }
  if (pointers.is_in_place(term)) return direct.set_field(term, offset, value);
  Object& object = changed(term, ObjectKind::Other);
  const bool is_new_cursor = object.maker == new_instance && object.find_field(offset) == nullptr &&
                             is_immutable(as<PyTypeObject>(hoister_.value(object.arguments[0])));
  if (is_new_cursor && value.kind == Term::Kind::Pointer && value.type == &PyList_Type)
    pointers.perform(at_run_time::fetch_first_items, {value.scalar()});
  if (object.find_field(offset) == nullptr) object.fields.emplace_back(offset, value);
  *object.find_field(offset) = value;
}

void Heap::set_item(const Term& target, const Term& key, const Term& value) {
  const Term dict = pointers.resolve(target);
  if (pointers.is_in_place(dict) || !is_plain_key(key))
    return direct.set_item(pointers.put_in_place(dict, Refused::OddKey), key, value);
  const bool adds = dict.is_fixed() && item(dict, key) == Term();
  if (adds || value == Term()) return direct.set_item(pointers.put_in_place(dict, Refused::ChangesKeys), key, value);
  Object& object = changed(dict, ObjectKind::Dict);
  if (find_item(object, key) == nullptr) object.items.insert(object.items.end(), {constant_key(key), value});
  *find_item(object, key) = value;
}

bool Heap::append(const Term& target, const Term& item) {
  const Term list = pointers.resolve(target);
  const bool grows = made(list) != nullptr && list.index < earlier_objects_ && hoister_.in_place != nullptr &&
                     hoister_.in_place->grows_lists;
  if (grows || pointers.is_in_place(list)) {
    direct.append(pointers.put_in_place(list, {}), item);
    return false;
  }
  Object& object = changed(list, ObjectKind::List);
  if (!list.is_fixed()) {
    object.items.push_back(item);
    return false;
  }
  if (object.items.empty()) object.items.push_back(hoister_.constant(integer(0)));
  object.items[0] = plus(object.items[0], hoister_.constant(integer(1)));
  object.items.insert(object.items.begin() + 1, item);
  object.items.pop_back();
  return true;
}

void Heap::set_generator(const Term& generator, const Action& action, std::vector<Term> slots) {
  Object& object = changed(generator, ObjectKind::Generator);
  const Ref sample = generator.is_fixed() ? Ref::borrow(hoister_.value(generator))
                                          : new_generator(hoister_.value(object.arguments[0]));
  if (Generator::needs_cleanup(*as<Generator>(sample)->code, static_cast<Generator::State>(action.number),
                               action.word)) {
    lost(Refused::WaitsInHandler);
  }
  object.items = std::move(slots);
  object.generator_state = action.number;
  object.generator_pc = action.word;
}

std::optional<Register> Heap::try_hoist(const Term& term) {
  if (term.is_fixed()) {
    const Object* outside = state_.find_outside(term);
    const bool has_changing_items = (outside != nullptr && outside->kind != ObjectKind::Other) ||
                                    is_array(hoister_.value(term)) || pointers.is_in_place(term);
    return has_changing_items ? std::nullopt : std::optional(term.index);
  }
  const Object* object = made(term);
  if (object == nullptr) return std::nullopt;
  const bool is_slice = object->maker == PySlice_New;
  if (!is_slice && (object->maker != nullptr || object->kind == ObjectKind::List)) return std::nullopt;
  std::vector<Register> parts;
  for (const Term& part : is_slice ? object->arguments : object->items) {
    const std::optional<Register> where = try_hoist(part);
    if (!where) return std::nullopt;
    parts.push_back(*where);
  }
  if (object->kind == ObjectKind::Tuple) return hoister_.read({.kind = Action::Kind::Tuple}, parts).index;
  const Term type = class_of(term);
  return hoister_.read({.kind = Action::Kind::Call, .a = type.index}, parts).index;
}

void Heap::read_at_entry(Object& outside) {
  const Term origin = Term::fixed(outside.origin);
  for (auto& [offset, value] : outside.fields) {
    value = hoister_.read({.kind = Action::Kind::Field, .a = origin.index, .number = offset});
  }
  std::vector<Term>& items = outside.items;
  if (outside.kind == ObjectKind::Dict) {
    for (std::size_t i = 0; i < items.size(); i += 2) {
      items[i + 1] = hoister_.read({.kind = Action::Kind::Item, .a = origin.index, .b = items[i].index});
      hoister_.guard({.kind = Action::Kind::Present, .a = items[i + 1].index});
    }
  } else if (outside.kind == ObjectKind::List) {
    items[0] = hoister_.constant(integer(0));
    for (Py_ssize_t i = 1; i < std::ssize(items); ++i) {
      items[i] = hoister_.apply(element_at, origin, hoister_.constant(integer(-i)));
    }
  } else if (outside.kind == ObjectKind::Table) {
    const auto [tensor, type] = table_for(origin);
    items = {tensor, type};
  } else if (outside.kind == ObjectKind::Elements) {
    const auto size = static_cast<std::int32_t>(Py_SIZE(hoister_.value(origin)));
    items = hoister_.unpack({.kind = Action::Kind::Unpack, .a = origin.index, .number = size});
  } else if (outside.kind == ObjectKind::Generator) {
    PyObject* object = hoister_.value(origin);
    for (const std::int32_t offset : {offsetof(Generator, code), offsetof(Generator, state), offsetof(Generator, pc)}) {
      hoister_.guard(
          {.kind = Action::Kind::HasWord, .a = origin.index, .number = offset, .word = word_at(object, offset)});
    }
    const Generator& generator = *as<Generator>(object);
    outside.generator_state = static_cast<std::int32_t>(generator.state);
    outside.generator_pc = generator.pc;
    items.resize(generator.slots.size());
    for (Py_ssize_t i = 0; i < std::ssize(items); ++i) {
      items[i] = hoister_.apply(generator_slot, origin, hoister_.constant(integer(i)));
    }
  }
}

}  // namespace rp::capture
