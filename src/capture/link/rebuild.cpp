#include "capture/link/rebuild.h"

#include <numeric>

#include "capture/link/numbers.h"
#include "capture/region/prelude_calls.h"

namespace rp::capture {

using ObjectKind = Object::Kind;

// Objects are filled once the immutable ones around them exist, so that cycles come out as they are.
Ref Rebuilder::object_for(const Term& term) {
  if (term.kind == Term::Kind::Dead) return {};
  if (term.is_fixed()) return Ref::borrow(entry_[term.index]);
  if (term.kind == Term::Kind::Number) return box(std::get<flow::Bits>(values_[term.index]), term.type);
  if (term.kind == Term::Kind::Pointer)
    return Ref::borrow(static_cast<PyObject*>(element_in<void*>(std::get<flow::Bits>(values_[term.index]))));
  if (term.kind == Term::Kind::Array) {
    Ref& array = made_arrays_[term.index];
    if (!array || !Py_IS_TYPE(array.get(), term.type))
      array = arrays_.object_for(std::get<Tensor>(values_[term.index]), term);
    return array;
  }
  if (made_[term.index]) return made_[term.index];
  ++depth_;
  made_[term.index] = make(state_.objects[term.index]);
  unfilled_.push_back(term.index);
  while (depth_ == 1 && !unfilled_.empty()) {
    const std::int32_t next = unfilled_.back();
    unfilled_.pop_back();
    fill(state_.objects[next], made_[next]);
  }
  --depth_;
  return made_[term.index];
}

Ref Rebuilder::tuple_of(const std::vector<Term>& terms) {
  Ref tuple = checked(PyTuple_New(std::ssize(terms)));
  for (std::size_t i = 0; i < terms.size(); ++i) items_of(tuple)[i] = object_for(terms[i]).release();
  return tuple;
}

Ref Rebuilder::make(const Object& object) {
  if (object.kind == ObjectKind::List) return checked(PyList_New(0));
  if (object.kind == ObjectKind::Dict) return checked(PyDict_New());
  if (object.kind == ObjectKind::Range)
    return checked(PyObject_CallObject(object_of(&PyRange_Type), tuple_of(object.items)));
  if (object.maker == nullptr) return tuple_of(object.items);
  const Ref last = object.kind == ObjectKind::Tuple ? checked(PyTuple_Pack(1, tuple_of(object.items).get()))
                                                    : object_for(object.arguments[2]);
  return checked(object.maker(object_for(object.arguments[0]), object_for(object.arguments[1]), last));
}

// Register 0 is the target, and the operands follow.
void Rebuilder::perform_on(Action action, PyObject* target, const std::vector<Term>& operands) {
  std::vector<Ref> held;
  std::vector<PyObject*> values{target};
  for (const Term& operand : operands) values.push_back(held.emplace_back(object_for(operand)));
  std::vector<Register> registers(operands.size());
  std::iota(registers.begin(), registers.end(), 1);
  action.a = 0;
  action.count = static_cast<std::uint32_t>(operands.size());
  if (perform({&action, 1}, {values.data(), entry_.constants, registers.data(), entry_.displaced}) == 0)
    throw PythonError{};
}

void Rebuilder::fill(const Object& object, PyObject* target) {
  for (const auto& [offset, value] : object.fields) {
    if (offset == Object::dict_offset) {
      set_dict(target, object_for(value), nullptr);
    } else {
      perform_on({.kind = Action::Kind::SetField, .b = 1, .number = offset}, target, {value});
    }
  }
  if (object.kind == ObjectKind::List && object.origin == null_register) {
    perform_on({.kind = Action::Kind::Append}, target, object.items);
  } else if (object.kind == ObjectKind::Table) {
    write_back(target, object_for(object.items[0]), as<PyTypeObject>(object_for(object.items[1])));
  } else if (object.kind == ObjectKind::Elements) {
    for (Py_ssize_t i = 0; i < std::ssize(object.items); ++i)
      check(PyList_SetItem(target, i, object_for(object.items[i]).release()));
  } else if (object.kind == ObjectKind::Generator) {
    perform_on({.kind = Action::Kind::SetGenerator, .number = object.generator_state, .word = object.generator_pc},
               target, object.items);
  }
  for (std::size_t i = 0; object.kind == ObjectKind::Dict && i < object.items.size(); i += 2) {
    perform_on({.kind = Action::Kind::SetItem, .b = 1, .c = 2}, target, {object.items[i], object.items[i + 1]});
  }
}

void Rebuilder::apply_changes() {
  for (const Object& object : state_.objects) {
    if (object.origin != null_register) fill(object, entry_[object.origin]);
  }
}

}  // namespace rp::capture
