#include "capture/link/pointers.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/frames/generator.h"
#include "capture/link/arithmetic.h"
#include "capture/link/arrays.h"
#include "capture/link/numbers.h"
#include "capture/link/object_run.h"
#include "capture/link/shortcuts.h"
#include "capture/numpy/objects.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using flow::ScalarId;

constexpr std::int64_t invoke_key = -16;
constexpr std::int64_t peek_key = -17;
constexpr std::int64_t tuple_key = -18;
constexpr std::int64_t class_question = -19;
constexpr std::int64_t value_question = -20;

std::int64_t number_in_key(ScalarId scalar) { return static_cast<std::int64_t>(scalar); }

PyObject* new_list(PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) { return PyList_New(0); }
PyObject* new_empty_dict(PyObject* /*a*/, PyObject* /*b*/, PyObject* /*c*/) { return PyDict_New(); }

// From one 0-d array to another, with their tangents.
void copy_parts(Writer& writer, flow::ArrayId from, flow::ArrayId to, graph::Role role) {
  const std::vector<flow::Variable> sources = writer.parts_of(from);
  flow::Run run;
  const auto bind = [&](flow::Variable part, graph::Role part_role) {
    const flow::Array& array = writer.flow[std::get<flow::ArrayId>(part)];
    const auto buffer = static_cast<graph::BufferId>(run.bindings.size());
    run.graph.buffers.push_back(
        {part_role, array.dtype, part_role == graph::Role::Result ? element_count(array.shape) : 0});
    run.bindings.push_back({buffer, part});
    return graph::View{buffer, 0, array.shape, array.strides};
  };
  for (std::size_t i = 0; const flow::Variable target : writer.parts_of(to)) {
    const graph::View source = bind(sources[i++], graph::Role::Input);
    run.graph.nodes.push_back({Kernel::Copy, {source}, bind(target, role)});
  }
  writer.add(std::move(run));
}

// As a number that was just computed has them.
autograd::Wrapping with_dense_parts(autograd::Wrapping wrapping) {
  for (auto& part : wrapping.parts) part.batch_strides = ops::dense_layout(part.batch_shape).strides;
  return wrapping;
}

}  // namespace

ScalarId Pointers::invoke(void (*function)(), std::initializer_list<ScalarId> inputs, Shortcut* shortcut,
                          bool is_shared) {
  flow::Invoke instruction{.function = function, .shortcut = shortcut};
  std::ranges::copy(inputs, instruction.inputs.begin());
  Writer::Key key{invoke_key, reinterpret_cast<std::int64_t>(function)};
  std::ranges::transform(inputs, std::back_inserter(key), number_in_key);
  if (const auto known = is_shared ? writer_.recall(key) : std::nullopt) return static_cast<ScalarId>(*known);
  instruction.output = writer_.new_scalar(DType::Int64);
  if (is_shared) writer_.learn(std::move(key), static_cast<std::int32_t>(instruction.output));
  writer_.draft.instructions.push_back({instruction, may_fail_ ? writer_.fails_to : flow::BlockId::None});
  return instruction.output;
}

ScalarId Pointers::peek(ScalarId address, std::size_t offset, DType dtype) {
  const auto bytes = static_cast<std::int64_t>(offset);
  Writer::Key key{peek_key, number_in_key(address), bytes, static_cast<std::int64_t>(dtype)};
  if (const auto known = writer_.recall(key)) return static_cast<ScalarId>(*known);
  const ScalarId output = writer_.new_scalar(dtype);
  writer_.learn(std::move(key), static_cast<std::int32_t>(output));
  writer_.add(flow::Peek{output, address, bytes});
  return output;
}

ScalarId Pointers::peek_object(ScalarId address, std::size_t offset) {
  const ScalarId object = peek(address, offset);
  writer_.assume({writer_.compute(Kernel::Equal, object, word(0)), false});
  return object;
}

ScalarId Pointers::equals(ScalarId address, ScalarId atom) {
  return writer_.compute(Kernel::NotEqual, ask(at_run_time::equals, {address, atom}, shortcuts::equals), word(0));
}

void Pointers::begin_effects() {
  if (writer_.pool) perform(at_run_time::has_room_in_pool, {});
  may_fail_ = false;
}

void Pointers::refuse_array() const {
  hoister_.in_place->met_array = true;
  throw Unlinkable{Refused::LooksIntoVarying};
}

Term Pointers::resolve(const Term& term) const {
  const auto found = term.kind == Term::Kind::Object ? built_.find(term.index) : built_.end();
  return found != built_.end() ? found->second : term;
}

Term Pointers::put_in_place(const Term& term, const Unlinkable& why) {
  if (is_in_place(term)) return term;
  if (hoister_.in_place == nullptr) throw Unlinkable(why);
  if (term.kind == Term::Kind::Object) {
    const ScalarId address = build(term.index);
    return built_.contains(term.index) ? resolve(term) : Term::pointer(address, &PyTuple_Type);
  }
  PyObject* object = term.is_fixed() ? hoister_.value(term) : nullptr;
  if (term.is_constant() && object != nullptr && PyTuple_CheckExact(object))
    return Term::pointer(word(object), &PyTuple_Type);
  if (term.is_constant() || !can_be_in_place(object)) throw Unlinkable(why);
  if (PyTuple_CheckExact(object)) {  // The entry may have made it.
    bool grew = false;
    for (PyObject* item : items_of(object)) grew = (can_be_in_place(item) && hoister_.in_place->add(item)) || grew;
    if (!grew) return writer_.pointer_to(term);
  } else {
    hoister_.require_lasting(term);
    hoister_.in_place->add(object);
  }
  throw Relink{};
}

ScalarId Pointers::identity_of(const Term& term) {
  if (term.kind == Term::Kind::Pointer) return term.scalar();
  return term.is_constant() ? word(hoister_.value(term)) : writer_.pointer_to(term).scalar();
}

ScalarId Pointers::address_of(const Term& term) {
  if (term.kind == Term::Kind::Object) return build(term.index);
  if (term.kind == Term::Kind::Number) return boxed(term);
  if (term.kind == Term::Kind::Array) return store_in_pool(term);
  if (term.is_fixed() && !term.is_constant()) {
    PyObject* object = hoister_.value(term);
    if (unbox(object)) return address_of(writer_.variable_of(term));
    if (can_be_in_place(object)) put_in_place(term, {});
  }
  return identity_of(term);
}

ScalarId Pointers::boxed(const Term& number) {
  const DType dtype = writer_.flow[number.scalar()].dtype;
  if (const auto box = boxes_.find(number.scalar()); box != boxes_.end() && number.type == &PyLong_Type)
    return box->second;
  if (number.type == &PyLong_Type) return ask(at_run_time::boxed_int, {number.scalar()}, shortcuts::boxed_int);
  if (dtype == DType::Float64) return ask(at_run_time::boxed_float, {number.scalar(), word(number.type)});
  // An Int64 would be passed by value.
  if (dtype == DType::Int64) {
    const ScalarId same_bits = writer_.convert(number.scalar(), DType::UInt64, false);
    return ask(at_run_time::boxed_number, {same_bits, word(number.type), word(item_size(dtype))});
  }
  return ask(at_run_time::boxed_number, {number.scalar(), word(number.type), word(item_size(dtype))});
}

ScalarId Pointers::address_of_tuple(std::span<const Term> items) {
  constexpr std::size_t at_once = 3;
  std::vector<ScalarId> parts;
  Writer::Key key{tuple_key};
  for (const Term& item : items) key.push_back(number_in_key(parts.emplace_back(address_of(item))));
  if (const auto known = writer_.recall(key)) return static_cast<ScalarId>(*known);
  parts.resize(std::max(parts.size(), at_once), word(0));
  const ScalarId tuple = perform(at_run_time::new_tuple, {word(items.size()), parts[0], parts[1], parts[2]});
  for (std::size_t i = at_once; i < parts.size(); ++i) perform(at_run_time::fill_tuple, {tuple, word(i), parts[i]});
  writer_.learn(std::move(key), static_cast<std::int32_t>(tuple));
  return tuple;
}

ScalarId Pointers::make_shell(const Object& object) {
  const ScalarId null = word(0);
  if (object.kind == Object::Kind::Generator) refuse_array();
  if (object.kind == Object::Kind::List) return perform(at_run_time::apply, {word(new_list), null, null, null});
  if (object.kind == Object::Kind::Dict) return perform(at_run_time::apply, {word(new_empty_dict), null, null, null});
  if (object.kind == Object::Kind::Range)
    return perform(at_run_time::call_with_tuple, {word(&PyRange_Type), address_of_tuple(object.items), null});
  if (object.maker == nullptr) return address_of_tuple(object.items);
  if (object.maker == new_instance) {  // Only `object.__new__` gives its attributes the keys that its like share.
    return perform(at_run_time::apply, {word(new_derived), word(&PyBaseObject_Type), address_of(object.arguments[0]),
                                        identity_of(hoister_.constant(checked(PyTuple_New(0))))});
  }
  const bool is_tuple = object.kind == Object::Kind::Tuple;
  const ScalarId last = is_tuple ? address_of_tuple(std::array{Term::pointer(address_of_tuple(object.items), nullptr)})
                                 : address_of(object.arguments[2]);
  return perform(at_run_time::apply,
                 {word(object.maker), address_of(object.arguments[0]), address_of(object.arguments[1]), last});
}

ScalarId Pointers::build(std::int32_t index, ScalarId shell) {
  if (built_.contains(index)) return built_[index].scalar();
  if (tuples_.contains(index)) return tuples_[index];
  const Object object = state_.objects[index];
  const ScalarId address = shell != ScalarId::None ? shell : make_shell(object);
  if (object.kind == Object::Kind::Tuple && object.fields.empty()) return tuples_[index] = address;
  PyTypeObject* type = object.kind == Object::Kind::List   ? &PyList_Type
                       : object.kind == Object::Kind::Dict ? &PyDict_Type
                                                           : nullptr;
  if (object.maker == new_instance) type = as<PyTypeObject>(hoister_.value(object.arguments[0]));
  built_[index] = Term::pointer(address, type);
  for (const auto& [offset, value] : object.fields) {
    if (offset == Object::dict_offset && object.maker == new_instance && resolve(value).kind == Term::Kind::Object) {
      build(value.index, perform(at_run_time::attributes, {address}));
    } else if (offset == Object::dict_offset) {
      perform(at_run_time::apply, {word(set_dict), address, address_of(value), word(0)});
    } else {
      perform(at_run_time::fill_field, {address, word(offset), address_of(value)});
    }
  }
  for (std::size_t i = 0; i < object.items.size(); ++i) {
    if (type == &PyList_Type) perform(at_run_time::append, {address, address_of(object.items[i]), word(true)});
    if (type == &PyDict_Type && i % 2 == 0)
      perform(at_run_time::fill_item, {address, address_of(object.items[i]), address_of(object.items[i + 1])});
  }
  return address;
}

const Term& Pointers::pool() {
  if (!std::exchange(hoister_.in_place->has_pool, true)) throw Relink{};
  if (!writer_.pool) refuse_array();
  return *writer_.pool;
}

Term Pointers::element_of_pool(ScalarId place) {
  Term element = pool();
  const flow::ArrayId output = writer_.new_array({DType::Float64}, writer_.wrapping_of(element.array()));
  writer_.add_for_parts(flow::Select{output, element.array(), {{flow::Select::Subscript::Kind::Index, place}}});
  element.index = static_cast<std::int32_t>(output);
  return element;
}

ScalarId Pointers::store_in_pool(const Term& number) {
  if (dtype_of_number(number.type) != DType::Float64) refuse_array();
  const autograd::Wrapping& wrapping = writer_.wrapping_of(number.array());
  if (!with_dense_parts(wrapping).has_parts_of(with_dense_parts(writer_.wrapping_of(pool().array())))) refuse_array();
  const Writer::Key key{invoke_key, number.index, reinterpret_cast<std::int64_t>(number.type)};
  if (const auto known = writer_.recall(key)) return static_cast<ScalarId>(*known);
  const std::size_t first = writer_.draft.instructions.size();
  const Term value = detached_element(writer_, number);
  const ScalarId address = perform(at_run_time::boxed_float, {value.scalar(), word(number.type)});
  const Term element = element_of_pool(perform(at_run_time::add_to_pool, {address}));
  copy_parts(writer_, number.array(), element.array(), graph::Role::Input);
  if (!may_fail_) {
    for (flow::Instruction& added : std::span(writer_.draft.instructions).subspan(first))
      added.fails_to = flow::BlockId::None;
  }
  writer_.learn(key, static_cast<std::int32_t>(address));
  return address;
}

Term Pointers::load_from_pool(ScalarId place, PyTypeObject* type) {
  if (dtype_of_number(type) != DType::Float64) refuse_array();
  const Writer::Key key{peek_key, number_in_key(place)};
  std::optional<std::int32_t> known = writer_.recall(key);
  if (!known) {
    const Term element = element_of_pool(place);
    const flow::ArrayId copy =
        writer_.new_array({DType::Float64}, with_dense_parts(writer_.wrapping_of(element.array())));
    copy_parts(writer_, element.array(), copy, graph::Role::Result);
    known = static_cast<std::int32_t>(copy);
    writer_.learn(key, *known);
  }
  return {.kind = Term::Kind::Array, .weak = is_python_number(type), .tracked = true, .index = *known, .type = type};
}

// What one variant has found rules out the others that expect something else.
bool Pointers::is_settled(std::int64_t question, ScalarId address, const void* answer) {
  const std::optional<std::int32_t> known = writer_.recall({question, number_in_key(address)});
  require(!known || static_cast<ScalarId>(*known) == word(answer));
  return known.has_value();
}

Term Pointers::unboxed(ScalarId address, PyTypeObject* type) {
  if (type == &PyLong_Type) return Term::number(ask(at_run_time::int_value, {address}, shortcuts::int_value), type);
  if (const auto place = followed_.find(address); place != followed_.end()) return load_from_pool(place->second, type);
  return Term::number(peek(address, sizeof(PyObject), dtype_of_number(type).value_or(DType::Bool)), type);
}

// Most such objects are cursors and cells, whose classes the entry has guarded.
bool Pointers::may_be_written_late(PyTypeObject* type) const {
  const auto may_have_type = [&](const Object& object) {
    PyTypeObject* its = object.origin != null_register ? Py_TYPE(hoister_.value(Term::fixed(object.origin))) : nullptr;
    return its != nullptr && (its == type || !is_immutable(its));
  };
  return PyType_IS_GC(type) && type != &PyTuple_Type && std::ranges::any_of(state_.objects, may_have_type);
}

Term Pointers::with_type(const Term& term, const Term& type) {
  if (!type.is_fixed()) throw Unlinkable{Refused::LooksIntoVarying};
  auto* wanted = as<PyTypeObject>(hoister_.value(type));
  const ScalarId address = term.scalar();
  require(term.type == nullptr || term.type == wanted);
  const bool is_known = is_settled(class_question, address, wanted);
  if (is_one_of(wanted, types().ndarray, bridge::tensor_type, generator_type)) refuse_array();
  // Another entry may have another class in that register.
  if (!type.is_constant() || (term.type == nullptr && !is_known)) {
    if (term.type == nullptr) writer_.fork(writer_.compute(Kernel::Equal, address, word(0)), false);
    writer_.fork(writer_.compute(Kernel::Equal, peek(address, offsetof(PyObject, ob_type)), identity_of(type)), true);
    writer_.learn({class_question, number_in_key(address)}, static_cast<std::int32_t>(word(wanted)));
  }
  if (dtype_of_number(wanted)) {
    const Term number = unboxed(address, wanted);
    if (wanted == &PyLong_Type && lasting_.contains(address)) boxes_[number.scalar()] = address;
    return number;
  }
  if (followed_.contains(address)) refuse_array();
  if (term.type == nullptr && may_be_written_late(wanted)) ask(at_run_time::may_read, {address}, shortcuts::may_use);
  return Term::pointer(address, wanted);
}

Term Pointers::with_identity(const Term& term, const Term& other) {
  require(other.is_fixed() || other.kind == Term::Kind::Pointer);
  for (const Term& side : {term, other}) {
    if (side.is_fixed() && !side.is_constant() && can_be_in_place(hoister_.value(side))) put_in_place(side, {});
  }
  const ScalarId address = identity_of(term);
  const bool is_constant = other.is_constant();
  PyObject* object = is_constant ? hoister_.value(other) : nullptr;
  const void* type = object != nullptr ? Py_TYPE(object) : nullptr;
  require(!is_constant || term.type == nullptr || term.type == type);
  if (is_constant) is_settled(class_question, address, type);
  if (!is_constant || !is_settled(value_question, address, object)) {
    writer_.fork(are_same(term, other), true);
  }
  if (is_constant) {
    writer_.learn({class_question, number_in_key(address)}, static_cast<std::int32_t>(word(type)));
    writer_.learn({value_question, number_in_key(address)}, static_cast<std::int32_t>(word(object)));
  }
  return term.kind == Term::Kind::Pointer && term.type == nullptr ? other : term;
}

Term Pointers::with_value(const Term& term, const Term& atom) {
  PyObject* wanted = hoister_.value(atom);
  const Term typed = with_type(term, hoister_.constant(type_of(wanted)));
  if (typed.kind == Term::Kind::Number) {
    writer_.fork(is_exactly(writer_, typed, atom), true);
    return typed;
  }
  // Equal strings are one constant.
  if (PyUnicode_CheckExact(wanted) && is_settled(value_question, term.scalar(), wanted)) return typed;
  writer_.fork(equals(term.scalar(), word(wanted)), true);
  writer_.learn({value_question, number_in_key(term.scalar())}, static_cast<std::int32_t>(word(wanted)));
  return typed;
}

void Pointers::with_shadow(const Term& term, bool is_followed) {
  if (is_followed) pool();
  const ScalarId place = ask(at_run_time::place_in_pool, {term.scalar()});
  writer_.fork(writer_.compute(Kernel::Less, place, word(0)), !is_followed);
  if (is_followed) followed_[term.scalar()] = place;
}

ScalarId Pointers::are_same(const Term& a, const Term& b) {
  const auto [first, second] = std::minmax({identity_of(a), identity_of(b)});
  return writer_.compute(Kernel::Equal, first, second);
}

}  // namespace rp::capture
