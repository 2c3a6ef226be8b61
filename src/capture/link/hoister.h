// Collects the reads and guards that a loop need not repeat, to run once each time that it is entered.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/link/in_place.h"
#include "capture/link/state.h"
#include "capture/region/region.h"

namespace rp::capture {

// It runs each action as it takes it, on the state in which the linker was called. One object has one register, unless
// it is a number or a string, or is used in place. Methods throw Unlinkable if the action fails.
class Hoister {
 public:
  // If it `freezes` them, the numbers and strings that it reads are constants, with no guard.
  Hoister(std::span<PyObject* const> slots, bool freezes, InPlace* in_place);
  Hoister(const Hoister&) = delete;
  Hoister& operator=(const Hoister&) = delete;
  ~Hoister();

  Term slot(std::size_t index) { return canonical(static_cast<Register>(index)); }
  Term constant(PyObject* object);
  Term key(PyObject* object);  // A string or an int. Equal ones give the same term.
  PyObject* value(const Term& fixed) const;
  bool is_in_place(const Term& term) const {
    return in_place != nullptr && term.is_fixed() && !term.is_constant() && in_place->has(value(term));
  }
  // Starts the link again if the object is a slice that a hoisted action has taken, and which is to be changed.
  void require_lasting(const Term& fixed);

  // The action's registers, and the operands, are the hoister's own.
  void guard(const Action& action, std::span<const Register> operands = {}) { add(action, operands, 0); }
  Term read(const Action& action, std::span<const Register> operands = {}) {
    return canonical(add(action, operands, 1));
  }
  Term apply(Builtin builtin, const Term& a, const Term& b = {}) {
    return read({.kind = Action::Kind::Apply, .a = a.index, .b = b.index, .builtin = builtin});
  }
  std::vector<Term> unpack(const Action& action);
  // Guards the type of a fixed term, and gives it.
  PyTypeObject* type(const Term& fixed);

  std::size_t mark() const { return steps_.size(); }
  void roll_back(std::size_t mark);
  // Forgets all but how to reach these registers, and their guards.
  void keep_only(std::span<const Register> wanted);

  // Guards that each of these objects is reached by no other register, and gives a region with only a prelude.
  Region finish(std::span<const Register> written);
  // The mutable objects that it has looked into, but for those that are used in place.
  std::vector<Register> objects_read() const;

  InPlace* const in_place;                     // Null if no object may be used so.
  std::int64_t cost = 0;                       // Estimated nanoseconds for any action that takes long.
  std::unordered_map<PyObject*, bool> tables;  // Whether each sequence that was looked through can be one.

 private:
  using Key = std::vector<std::intptr_t>;
  struct Step {
    Action action;
    std::int32_t results;
    Key key;
  };

  Register add(Action action, std::span<const Register> operands, std::int32_t results);
  Term canonical(Register where);
  void forget(const Step& step);

  const bool freezes_;
  std::vector<PyObject*> values_;  // Owned.
  std::vector<Ref> constants_;
  Ref shared_ = checked(PyDict_New());  // Strings, and ints that are keys. Equal ones share a register.
  std::vector<Register> operands_;
  std::vector<Step> steps_;
  std::map<Key, Register> results_;
  std::unordered_map<PyObject*, Register> constant_registers_;
  std::unordered_map<PyObject*, Register> first_registers_;
};

}  // namespace rp::capture
