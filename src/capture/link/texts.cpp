#include "capture/link/texts.h"

#include <algorithm>
#include <array>

#include "capture/helpers.h"
#include "capture/link/arithmetic.h"
#include "capture/link/object_run.h"

namespace rp::capture {
namespace {

bool is_text(Writer& writer, const Term& term) {
  return term.kind != Term::Kind::Object && writer.type_of(term) == &PyUnicode_Type;
}

constexpr std::int64_t character_key = -24;

// CPython has one object for each, which indexing gives.
const std::array<PyObject*, 128>& ascii_characters() {
  static const auto all = [] {
    std::array<PyObject*, 128> characters{};
    for (int code = 0; PyObject * &each : characters) each = checked(PyUnicode_FromOrdinal(code++)).release();
    return characters;
  }();
  return all;
}

PyObject* is_ascii(PyObject* text, PyObject* /*unused*/, PyObject* /*unused*/) {
  return PyBool_FromLong(PyUnicode_CheckExact(text) && PyUnicode_IS_COMPACT_ASCII(text) ? 1 : 0);
}

// `text[index]`, for ASCII text that stays the same while the flow runs.
std::optional<Term> character_at(Writer& writer, Pointers& pointers, const Term& text, const Term& index) {
  const Term number = writer.variable_of(index);
  if (!text.is_fixed() || !is_text(writer, text) || !PyUnicode_IS_COMPACT_ASCII(writer.hoister.value(text)) ||
      number.kind != Term::Kind::Number || !is_integer(writer.flow[number.scalar()].dtype)) {
    return std::nullopt;
  }
  Hoister& hoister = writer.hoister;
  hoister.guard(
      {.kind = Action::Kind::Is, .a = hoister.apply(is_ascii, text).index, .b = hoister.constant(Py_True).index});
  const flow::ScalarId address = pointers.address_of(text);
  const flow::ScalarId size = pointers.peek(address, offsetof(PyASCIIObject, length));
  const flow::ScalarId given = index_in(writer, number);
  const flow::ScalarId zero = writer.integer(0);
  const flow::ScalarId position = writer.compute(Kernel::Where, writer.compute(Kernel::Less, given, zero),
                                                 writer.compute(Kernel::Add, given, size), given);
  writer.check(writer.compute(Kernel::LessEqual, size, position), false);
  writer.check(writer.compute(Kernel::Less, position, zero), false);
  const flow::ScalarId code =
      pointers.peek(writer.compute(Kernel::Add, address, position), sizeof(PyASCIIObject), DType::UInt8);
  const flow::ScalarId bytes =
      writer.compute(Kernel::Multiply, writer.convert(code, DType::Int64, false), pointers.word(sizeof(PyObject*)));
  const flow::ScalarId character =
      pointers.peek_object(writer.compute(Kernel::Add, pointers.word(ascii_characters().data()), bytes), 0);
  writer.learn({character_key, static_cast<std::int64_t>(character)}, 0);
  return Term::pointer(character, &PyUnicode_Type);
}

// The address of CPython's object for a text that is known to be one such character.
std::optional<flow::ScalarId> shared_character(Writer& writer, Pointers& pointers, const Term& text) {
  if (text.kind == Term::Kind::Pointer)
    return writer.recall({character_key, text.index}) ? std::optional(text.scalar()) : std::nullopt;
  PyObject* constant = text.is_constant() ? writer.hoister.value(text) : nullptr;
  if (constant == nullptr || !PyUnicode_IS_COMPACT_ASCII(constant) || PyUnicode_GET_LENGTH(constant) != 1)
    return std::nullopt;
  return pointers.word(ascii_characters()[PyUnicode_READ_CHAR(constant, 0)]);
}

flow::ScalarId are_equal_texts(Writer& writer, Pointers& pointers, const Term& a, const Term& b) {
  const std::optional<flow::ScalarId> first = shared_character(writer, pointers, a);
  const std::optional<flow::ScalarId> second = shared_character(writer, pointers, b);
  if (first && second) return writer.compute(Kernel::Equal, *first, *second);
  return pointers.equals(pointers.address_of(a), pointers.address_of(b));
}

// As an f-string joins its pieces.
std::optional<Term> join_texts(Writer& writer, State& state, Pointers& pointers, const Term& between, const Term& all) {
  std::array parts{pointers.word(0), pointers.word(0), pointers.word(0), pointers.word(0)};
  const bool is_direct =
      between.is_constant() && is_text(writer, between) && PyUnicode_GET_LENGTH(writer.hoister.value(between)) == 0;
  if (!is_direct || all.kind != Term::Kind::Object) return std::nullopt;
  const Object& pieces = state.objects[all.index];
  if (pieces.kind != Object::Kind::Tuple || pieces.maker != nullptr || pieces.items.size() > parts.size() ||
      !std::ranges::all_of(pieces.items, [&](const Term& piece) { return is_text(writer, piece); })) {
    return std::nullopt;
  }
  std::ranges::transform(pieces.items, parts.begin(), [&](const Term& piece) { return pointers.address_of(piece); });
  return Term::pointer(pointers.ask(at_run_time::concatenate, {parts[0], parts[1], parts[2], parts[3]}),
                       &PyUnicode_Type);
}

}  // namespace

std::optional<Term> compute_on_texts(Writer& writer, State& state, Pointers& pointers, PyObject* callable,
                                     std::span<const Term> arguments) {
  static PyObject* const length = _PyType_Lookup(&PyUnicode_Type, intern("__len__"));
  static PyObject* const truth = helper("truth");
  static PyObject* const format = helper("format");
  static PyObject* const join = helper("str_join");
  static PyObject* const item = _PyType_Lookup(&PyUnicode_Type, intern("__getitem__"));
  if (callable == item && arguments.size() == 2) return character_at(writer, pointers, arguments[0], arguments[1]);
  if (callable == join && arguments.size() == 2) return join_texts(writer, state, pointers, arguments[0], arguments[1]);
  const std::optional<Kernel> comparison = comparison_in(callable);
  if ((!comparison && !is_one_of(callable, length, truth, format)) || arguments.size() != (comparison ? 2 : 1) ||
      !std::ranges::all_of(arguments, [&](const Term& each) { return is_text(writer, each); })) {
    return std::nullopt;
  }
  if (callable == format) return arguments[0];
  const flow::ScalarId text = pointers.address_of(arguments[0]);
  if (!comparison) {
    const Term size = Term::number(pointers.ask(at_run_time::length_of_text, {text}), &PyLong_Type);
    return callable == length ? size : compute_call(writer, state, callable, {&size, 1}, nullptr);
  }
  const flow::ScalarId other = pointers.address_of(arguments[1]);
  if (is_one_of(*comparison, Kernel::Equal, Kernel::NotEqual)) {
    const flow::ScalarId same = are_equal_texts(writer, pointers, arguments[0], arguments[1]);
    return Term::number(*comparison == Kernel::Equal ? same : writer.compute(Kernel::Invert, same), &PyBool_Type);
  }
  const Term order = Term::number(pointers.ask(at_run_time::compare_texts, {text, other}), &PyLong_Type);
  return compute_call(writer, state, callable, std::array{order, writer.hoister.constant(integer(0))}, nullptr);
}

}  // namespace rp::capture
