// Reads and writes the parts of objects. For an outside object, a read leaves a guard and a write leaves an effect.
#pragma once

#include <deque>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "capture/frames/generator.h"
#include "capture/record/ledger.h"

namespace rp::capture {

// An action of the epilogue, whose objects get their registers when the region ends.
struct Effect {
  Action action;
  Ref a;
  Ref b;
  Ref c;
  std::vector<Ref> operands;
  bool cancelled = false;
};

// The prelude runs before every effect, so it can only read what this region has not written. Each method serves a
// read from what was written, or else interrupts. Results are borrowed; null means absent.
class Places {
 public:
  explicit Places(Ledger& ledger) : ledger_(ledger) {}

  PyObject* field(PyObject* object, std::ptrdiff_t offset, PyObject* subject = nullptr);
  void set_field(PyObject* object, std::ptrdiff_t offset, PyObject* value);
  // The cell in a slot of a function's closure, not yet looked at.
  Value closure_cell(PyObject* closure, int index, PyObject* name);

  // An attribute of a class or of its bases, without descriptors.
  PyObject* lookup(PyObject* type, PyObject* name);
  // Guards the methods of an object's class that C code is about to call, or to pass over.
  void fix_methods(PyObject* object, std::initializer_list<PyObject*> names);
  // False for a class that is abstract or has a finaliser.
  bool makes_plainly(PyObject* type);
  PyObject* instance_dict(PyObject* object);
  // For a use that no place shows. An outside object that is changed is guarded to be none of the others.
  void note_use(PyObject* object, bool changes);

  // The exception that the jitted function's caller is handling.
  PyObject* handled_outside();

  // True where one recording should serve whatever a container holds, even if that ends regions sooner.
  bool generalises() const;
  // Pins what does not vary of a simple key, and gives the key to use.
  PyObject* admit_key(PyObject* key);
  bool varies(PyObject* key) { return ledger_.is_changing(key) || varying_keys_.contains(key); }
  // Ends the region if the next one would not have to pin such a key.
  void prepare_for_varying_key(PyObject* container, bool is_read);

  // `key` has been admitted, unless it is a changing atom.
  PyObject* item(PyObject* dict, PyObject* key);
  void set_item(PyObject* dict, PyObject* key, PyObject* value);

  // An item of a list or tuple at an int, or null if the whole sequence must be absorbed. In a loop, that of a queue
  // is taken to vary.
  PyObject* try_element(PyObject* sequence, PyObject* index, bool is_queue = false);
  // A new object that the prelude reads from a container, or null if the container must be absorbed.
  PyObject* try_query(PyObject* container, Builtin query, PyObject* argument, bool result_varies = false);
  Ref try_length(PyObject* container);
  void append(PyObject* list, PyObject* value);
  Ref try_pop_appended(PyObject* list);

  // Guards all of a container's items. From then on C code may read it as if it had been built here.
  void absorb(PyObject* container);
  // Guards what `capture::is_tame` finds, if it is true.
  bool is_tame(PyObject* container);
  bool is_absorbed(PyObject* container);
  bool is_written(PyObject* container);
  bool is_untouched(PyObject* container);  // It is from outside, and neither absorbed nor written.
  bool has_changing_length(PyObject* container);
  // These come before and after a method changes its first argument. Unless that was absorbed, it is not read again.
  void prepare_call(PyObject* container);
  void note_call(PyObject* method, std::vector<Ref> arguments, PyObject* keywords);
  // Changes an untouched container, which is not read again.
  void change(Builtin builtin, PyObject* container, PyObject* b, PyObject* c);

  // Guards an outside generator's position and reads its slots, so that it may be run.
  void adopt(Generator& generator);

  const std::deque<Effect>& effects() const { return effects_; }
  const std::vector<Ref>& adopted() const { return adopted_; }
  // Guards that the objects written to are still distinct from the others, and restores the absorbed ones' atoms.
  void finish();
  // True if another thread or a signal handler was seen to change a container whose items had been taken as known.
  bool is_disturbed() const { return is_disturbed_; }

 private:
  struct Place {
    Ref value;
    Effect* effect = nullptr;  // The write that a later one may replace.
    bool written = false;
    bool added = false;
  };
  struct Holder {
    const Known* known = nullptr;
    std::map<std::ptrdiff_t, Place> fields;
    Ref index_of_key;  // A dict into `items`.
    std::deque<Place> items;
    std::vector<Effect*> appended;
    Ref length;
    std::optional<Py_ssize_t> size;  // What it should be, once that is relied on.
    Ref contents;                    // As they were absorbed, until it is written to.
    Ref twin;                        // From then on, a copy that gets the region's writes and no others.
    bool absorbed = false;
    bool written = false;  // Its items.
    bool fields_written = false;
    bool shrunk = false;
    bool clouded = false;  // Written in a way that later reads cannot follow.
  };

  Holder* holder_of(PyObject* object);
  void keep(PyObject* object) { kept_.push_back(Ref::borrow(object)); }
  Holder* readable(PyObject* container);
  bool was_resized(const Holder& holder);
  void compare_with_absorbed(Holder& holder);
  void prepare_write(Holder& holder);
  void write_to_twin(Holder& holder, PyObject* method, std::span<const Ref> arguments, PyObject* keywords);
  static void note_write(Holder& holder);
  Place* find_place(Holder& holder, PyObject* key);
  Place& add_place(Holder& holder, PyObject* key);
  Route route_to(const Holder& holder, PyObject* key);
  Effect& add_effect(const Action& action, PyObject* a, PyObject* b, PyObject* c = nullptr);
  void absorb_dict(Holder& holder, PyObject* dict);
  void absorb_sequence(Holder& holder, PyObject* container);

  Ledger& ledger_;
  std::unordered_map<PyObject*, Holder> holders_;
  std::vector<Holder*> holders_in_order_;
  std::deque<Effect> effects_;
  std::vector<Ref> adopted_;
  std::vector<Ref> kept_;
  std::unordered_set<PyObject*> varying_keys_;  // Tuples and instances, which are kept.
  Register handled_outside_ = null_register;
  bool is_disturbed_ = false;
};

// Replaces each changing atom directly in a container by its original.
void restore_atoms(Ledger& ledger, PyObject* container);

}  // namespace rp::capture
