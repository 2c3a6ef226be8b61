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
    const flow::ScalarId same = pointers.equals(text, other);
    return Term::number(*comparison == Kernel::Equal ? same : writer.compute(Kernel::Invert, same), &PyBool_Type);
  }
  const Term order = Term::number(pointers.ask(at_run_time::compare_texts, {text, other}), &PyLong_Type);
  return compute_call(writer, state, callable, std::array{order, writer.hoister.constant(integer(0))}, nullptr);
}

}  // namespace rp::capture
