// The interpreter's state as the linker sees it: what each slot holds on any iteration of a loop.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "capture/region/action.h"
#include "core/refusal.h"
#include "graph/flow.h"

namespace rp::capture {

// Thrown when a region does not apply to a state, or cannot be part of a flow. It is empty if a guard simply fails.
struct Unlinkable : Refusal {
  using Refusal::Refusal;
};

inline void require(bool holds) {
  if (!holds) throw Unlinkable{};
}

struct Term {
  enum class Kind : std::uint8_t {
    Fixed,   // An object that stays the same while the flow runs, or null. `index` is a register of the entry.
    Number,  // `index` is a scalar variable.
    Array,   // `index` is an array variable. A number that a gradient follows is one too.
    Object,  // Made in the loop. `index` is in `State::objects`.
    Dead,    // Nothing reads it again.
    // An object that varies and is used in place. `index` is the scalar variable with its address, which is never a
    // number's once a guard has seen it.
    Pointer,
  };

  Kind kind = Kind::Fixed;
  bool writable = false;  // These four describe an array.
  bool weak = false;
  bool tracked = false;
  bool is_view = false;
  std::int32_t index = null_register;
  PyTypeObject* type = nullptr;  // Of a number or an array, and of a Pointer once it is known.
  bool is_item = false;          // A view that stands for an array of a list. See RowTables.

  static Term fixed(Register where) { return {.index = where}; }
  static Term number(flow::ScalarId id, PyTypeObject* type) {
    return {.kind = Kind::Number, .index = static_cast<std::int32_t>(id), .type = type};
  }
  static Term pointer(flow::ScalarId id, PyTypeObject* type) {
    return {.kind = Kind::Pointer, .index = static_cast<std::int32_t>(id), .type = type};
  }

  bool is_fixed() const { return kind == Kind::Fixed; }
  bool is_constant() const { return is_fixed() && index < 0; }
  bool is_variable() const { return kind == Kind::Number || kind == Kind::Array || kind == Kind::Pointer; }
  flow::ScalarId scalar() const { return static_cast<flow::ScalarId>(index); }
  flow::ArrayId array() const { return static_cast<flow::ArrayId>(index); }
  flow::Variable variable() const { return kind == Kind::Array ? flow::Variable(array()) : scalar(); }

  friend bool operator==(const Term&, const Term&) = default;
};

// An object that is made only when the flow ends, or the changed parts of one that was there when it began.
struct Object {
  enum class Kind : std::uint8_t {
    Tuple,
    List,       // If it is from outside: how many items were appended, then its last few from the end backwards.
    Table,      // A list of numbers from outside, written in place: the tensor that stands for it, then their type.
    Elements,   // A short list from outside that holds arrays, and keeps its length: all its items.
    Dict,       // Keys and values in turn.
    Range,      // Start, stop and step.
    Generator,  // Its slots.
    Other,
  };
  static constexpr std::int32_t dict_offset = -1;  // Among the fields, its `__dict__`.

  Kind kind = Kind::Other;
  Register origin = null_register;  // Of one from outside.
  Builtin maker = nullptr;
  std::vector<Term> arguments;  // Of the maker.
  std::vector<Term> items;
  std::vector<std::pair<std::int32_t, Term>> fields;  // By byte offset.
  std::int32_t generator_state = 0;
  std::intptr_t generator_pc = 0;

  Term* find_field(std::int32_t offset);
  // Adds the changed parts of another account of the same outside object. Returns true if any is new.
  bool include_parts_of(const Object& other);

  template <class Visit>
  void for_each_term(const Visit& visit) {
    for (Term& term : arguments) visit(term);
    for (Term& term : items) visit(term);
    for (auto& field : fields) visit(field.second);
  }
};

struct State {
  std::vector<Term> slots;
  std::vector<Object> objects;
  Term trips;  // How often the flow has gone round.

  Term add(Object object);
  Object* find_outside(const Term& term);
  // Drops the objects that nothing reaches, and numbers the others in the order in which they are reached.
  void compact();
  // Whether the term is, or holds, an object that passes the test.
  bool reaches(const Term& term, bool (*test)(const Object&));

  template <class Visit>
  void for_each_term(const Visit& visit) {
    for (Term& term : slots) visit(term);
    for (Object& object : objects) object.for_each_term(visit);
    visit(trips);
  }
  template <class Visit>
  void for_each_term(const Visit& visit) const {
    const_cast<State*>(this)->for_each_term([&](const Term& term) { visit(term); });
  }
};

}  // namespace rp::capture
