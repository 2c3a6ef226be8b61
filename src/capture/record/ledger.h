// Where each object in a recording came from, and the prelude that will find it again.
#pragma once

#include <deque>
#include <initializer_list>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/frames/frame.h"
#include "capture/record/profile.h"
#include "capture/record/steering.h"
#include "capture/region/region.h"

namespace rp::capture {

// An object that a register holds. Whatever the ledger does not know is a constant or was built in this region.
struct Known {
  Ref object;
  Register where = null_register;
  std::uint64_t path = 0;
  // Set for an atom that changes between calls. The program sees `object`, an equal copy with an identity of its own,
  // which stays recognisable wherever it is stored.
  Ref original;
  bool pinned = false;    // A guard has fixed its value or identity.
  bool frozen = false;    // It is the same object on every call, and so is what its fields hold.
  bool computed = false;  // The prelude made it, so the atoms in it change too.
  bool in_graph = false;  // The schedule computes it, so no register holds it.
  bool followed = false;  // A transform of NumPy code follows it.
  bool batched = false;   // That is vmap, so it has no one value.

  bool is_changing() const { return original && !pinned; }
};

// It ends the attempt to run all examples at once.
inline constexpr const char* use_of_a_batch = "a branch, an index or a conversion";

// How a value was reached.
struct Route {
  std::uint64_t path = 0;
  PyObject* subject = nullptr;
  bool computed = false;
  bool is_extent = false;  // Of an array. It may become a run-time value only if there is a loop to gain by that.
};

class Ledger {
 public:
  // Gives each slot a register, and marks it as not yet looked at.
  Ledger(Region& region, const Frames& frames, std::vector<Value>& slots, Profile& profile);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  Known* find(PyObject* object);
  bool is_changing(PyObject* object);
  bool is_entry(PyObject* object) const;  // A slot held it when the region began.
  std::size_t entry_size() const { return entry_size_; }
  PyObject* original_of(PyObject* object);
  // The slots of the entry from which the prelude has come by a register's value.
  std::vector<Register> slots_behind(Register where) const;
  // Leaves the instruction to CPython if going through this object's items would cost more than it can save.
  void spare_if_long(PyObject* object) const;

  // Interrupts a call that must have no effects, unless that call has made this object from outside the region.
  void before_change(PyObject* object) const {
    if (profile_.may_change && !profile_.may_change(object)) throw Interruption{Reason::OutsideState, "a side effect"};
  }

  // Guards a value, once, and returns the object that the program is to see. It may be null.
  PyObject* observe(Value& value);
  PyObject* admit(Register where);
  // The object that the program has seen for a value, or null if it has not looked.
  PyObject* peek(const Value& value) const {
    return value.source == Value::no_source ? value.object : entries_[value.source].seen;
  }
  // Guards only that it is bound.
  void require_present(const Value& value);

  // Declares that this very object is used on every call. The region keeps it alive.
  PyObject* freeze(PyObject* object);
  // Guards the value of a changing atom or the identity of an outside object, and returns the original.
  PyObject* pin(PyObject* object);

  // Takes note of a scalar that the schedule computed. Whatever needs its value or its register ends the region.
  Known& add_graph_value(PyObject* object, PyObject* original);

  Register constant(PyObject* object);
  // The register of an object that was not built here, or null_register.
  Register try_register(PyObject* object);
  Register allocate(int count = 1);

  // Appends an action to the prelude and runs it. If it raises, it is taken back and the instruction is interrupted.
  Register emit(Action action, const Route& route, std::span<const Register> operands = {});
  // Appends an action whose result is given, because the state that it reads has been written since.
  Register emit_with_result(Action action, const Route& route, std::span<const Ref> results);
  void guard(const Action& action);
  // Reads and admits.
  PyObject* read(const Action& action, const Route& route, std::span<const Register> operands = {}) {
    return admit(emit(action, route, operands));
  }
  void set_operands(Action& action, std::span<const Register> operands);
  void set_route(Register where, const Route& route);
  PyObject* value_in(Register where) const;
  Registers registers() { return {values_.data(), region_.constants.data(), region_.operands.data(), nullptr}; }
  PyObject* subject_of(Register where) const;
  // Notes the atom that some reads lead to, and says whether they have ever led to another.
  bool sight(std::uint64_t path, PyObject* atom);
  bool has_sighted(std::uint64_t path) const { return profile_.atoms.contains(path); }
  bool has_loops() const { return !profile_.loops.empty() && profile_.steering == nullptr; }
  Lengths& lengths() const { return profile_.lengths; }
  bool expects_changing_extents() const { return profile_.extents_change; }
  void expect_changing_extents() { profile_.extents_change = true; }
  std::uint64_t site() const { return frames_.back().site(); }
  Steering* steering() const { return profile_.steering; }

  // While it lives, guards count as pins.
  class Pinning {
   public:
    explicit Pinning(Ledger& ledger) : ledger_(ledger), before_(std::exchange(ledger.pinning_, true)) {}
    Pinning(const Pinning&) = delete;
    Pinning& operator=(const Pinning&) = delete;
    ~Pinning() { ledger_.pinning_ = before_; }

   private:
    Ledger& ledger_;
    bool before_;
  };

  bool in_transform = false;
  bool in_loop = false;  // Numbers in variables and fields are then taken to change, without waiting to see them do so.
  std::int64_t branches = 0;   // How many guards hold the outcome of a test on changing values.
  std::size_t items_seen = 0;  // In containers that had to be looked through, each time that they were.
  bool spares_long_containers = false;
  bool is_dry_run = false;  // No region will be kept, so there are no limits to keep to.

 private:
  struct Entry {
    std::uint64_t path = 0;
    Ref subject;
    Ref seen;
    bool computed = false;
    bool is_extent = false;
    bool is_steady = false;  // It was read by its name or key.
    bool admitted = false;
    bool present = false;
  };

  void append(const Action& action, PyObject* subject);
  Known& remember(PyObject* object, Register where, std::uint64_t path);
  bool is_steady(const Action& read) const;
  Register weakly(PyObject* object);
  Ref admit_atom(Register where, PyObject* atom);
  void name_entry_slots(const Frames& frames);

  Region& region_;
  const Frames& frames_;
  Profile& profile_;
  std::vector<PyObject*> values_;  // Owned: what each register holds on this call.
  std::deque<Entry> entries_;
  std::unordered_map<PyObject*, Known> known_;
  std::unordered_map<PyObject*, Register> constants_;
  std::size_t entry_size_;
  bool pinning_ = false;
};

}  // namespace rp::capture
