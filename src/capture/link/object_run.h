// One run of a flow that uses Python's objects in place, and the functions that such a flow invokes.
//
// Its variables borrow their objects. So whatever it makes or displaces is held until it ends, and no finaliser runs.
// There are two exceptions. No variable holds a number's address past the region that has read or boxed it. Tuples and
// strs are swept away now and then at the head of a loop, but for those in its variables.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "capture/link/journal.h"
#include "capture/link/number_pool.h"
#include "capture/link/state.h"
#include "capture/region/container_calls.h"

namespace rp::capture {

class ObjectRun {
 public:
  // How many Invokes the flow has, and how many of them add to the pool, bounds what one region can do.
  ObjectRun(std::size_t invokes, std::size_t additions)
      : most_additions(static_cast<std::int64_t>(additions)), numbers_(invokes), recent_(invokes > 0 ? 256 : 0) {}
  ObjectRun(const ObjectRun&) = delete;
  ObjectRun& operator=(const ObjectRun&) = delete;
  ~ObjectRun();

  // The entry has looked into the object, so the run must not change it. Nor may it look into one that
  // `is_written_late`, which changes only when the run ends.
  void reserve(PyObject* object, bool is_written_late);
  bool may_read(PyObject* object) const { return !written_late_.contains(object); }
  bool may_write(PyObject* object) const { return !read_early_.contains(object); }
  void begin_journal();
  Journal* journal() { return journal_ ? &*journal_ : nullptr; }

  // Calls `run` with this as the thread's own.
  template <class Run>
  bool serve(const Run& run) {
    struct Scope {
      ObjectRun* outer;
      ~Scope() { present = outer; }
    } const scope{std::exchange(present, this)};
    return run();
  }
  // Call it once the flow's variables have become objects.
  void finish();
  static void undo();

  // These take over a reference, which may be null. A number that is displaced can go at once, since the region has
  // unboxed it before its first write.
  PyObject* hold(PyObject* object);
  void displace(PyObject* old);
  void hold_until_sweep(PyObject* object);  // Whatever it alone keeps alive must be freed quietly.
  void hold_to_the_end(PyObject* object);
  void spare(PyObject* object) { spared_.push_back(Ref::borrow(object)); }  // From the next sweep.
  void sweep();

  static inline constinit thread_local ObjectRun* present = nullptr;
  // These count for the runs of all threads, so that a zero spares native code a call. The GIL guards them.
  static inline constinit std::int64_t journals = 0;
  static inline constinit std::array<std::int32_t, 4096> marks{};  // Objects that are reserved, by bits of the address.
  static inline constinit std::int64_t wants_sweep = 0;
  static constexpr int address_shift = 4;

  const std::int64_t most_additions;
  std::optional<NumberPool> pool;
  Ref intrusion;  // What a signal handler has raised.

 private:
  AddressMap read_early_;
  AddressMap written_late_;
  std::vector<std::int32_t*> marked_;
  std::optional<Journal> journal_;
  std::vector<Ref> held_;
  std::vector<Ref> passing_;  // Until the next sweep.
  std::vector<Ref> spared_;
  std::vector<Ref> numbers_;  // A ring.
  std::size_t next_number_ = 0;
  std::vector<PyObject*> recent_;  // Some of those that are held, by bits of the address.
};

inline bool is_ever_swept(PyTypeObject* type) { return type == &PyTuple_Type || type == &PyUnicode_Type; }
inline bool may_be_swept(const Term& term) {
  return term.kind == Term::Kind::Pointer && (term.type == nullptr || is_ever_swept(term.type));
}

// CPython's shared ints, from the least.
inline constexpr std::int64_t least_shared_int = -5;
const std::array<PyObject*, 262>& shared_ints();

// Each gives a number or a borrowed address, or else `flow::Invoke::failed`.
namespace at_run_time {

using Word = std::int64_t;

inline Word word(const void* address) { return reinterpret_cast<Word>(address); }

// Estimated nanoseconds for any of these functions.
std::int64_t cost_of(const flow::Invoke& invoke);

// The interpreter meets the exception again.
Word fail_quietly() noexcept;
template <class Step>
Word attempt(const Step& step) noexcept {
  try {
    return step();
  } catch (...) {
    return fail_quietly();
  }
}

// These change nothing that was there before.
Word may_read(PyObject* object) noexcept;
Word may_write(PyObject* object) noexcept;
Word size(PyObject* container) noexcept;
Word length_of_text(PyObject* text) noexcept;
Word fetch_first_items(PyObject* list) noexcept;                                // Into the cache.
Word concatenate(PyObject* a, PyObject* b, PyObject* c, PyObject* d) noexcept;  // The strs that are not null.
Word element(PyObject* sequence, Py_ssize_t index) noexcept;                    // It fails if there is none.
Word find(Finder finder, PyObject* container, PyObject* item) noexcept;
Word attributes(PyObject* object) noexcept;
Word contents(PyObject* container) noexcept;  // A list.
Word mutations(PyObject* deque) noexcept;
Word equals(PyObject* object, PyObject* atom) noexcept;
Word compare_texts(PyObject* a, PyObject* b) noexcept;  // -1, 0 or 1.
Word int_value(PyObject* number) noexcept;
Word boxed_int(Word value) noexcept;
Word boxed_float(const double* value, PyTypeObject* type) noexcept;
Word boxed_number(const void* bits, PyTypeObject* type, Word size) noexcept;
Word new_tuple(Py_ssize_t size, PyObject* a, PyObject* b, PyObject* c) noexcept;
Word fill_tuple(PyObject* tuple, Py_ssize_t index, PyObject* item) noexcept;
Word apply(Builtin builtin, PyObject* a, PyObject* b, PyObject* c) noexcept;
Word call(PyObject* callable, PyObject* a, PyObject* b, PyObject* c) noexcept;  // With those that are not null.
Word call_with_tuple(PyObject* callable, PyObject* arguments, PyObject* keywords) noexcept;

Word hold_to_the_end(PyObject* object) noexcept;
Word spare(PyObject* object) noexcept;  // This and the next do nothing unless a sweep is wanted.
Word sweep() noexcept;

// The element of the pool that a number has, or -1 if no derivative follows it.
Word place_in_pool(PyObject* number) noexcept;
Word add_to_pool(PyObject* number) noexcept;
Word has_room_in_pool() noexcept;

// What a method of a container may let go of.
enum class Displaces : std::uint8_t { Nothing, Ends, Element, Anything };

// A write is a call that gives the address of a pointer, and one that stores in that cell.
Word cell_of_field(PyObject* object, Word offset) noexcept;
Word cell_of_element(PyObject* list, Py_ssize_t index) noexcept;
Word store(PyObject** cell, PyObject* value, PyObject* dict) noexcept;  // `dict` has the cell, or is null.
Word store_int(PyObject** cell, Word value) noexcept;
// It changes the old number if nothing else refers to that.
Word store_float(PyObject** cell, const double* value, PyTypeObject* type) noexcept;

// These change their first object. It needs no journal if it `is_new`.
Word note_change(PyObject* container) noexcept;
Word fill_field(PyObject* object, Word offset, PyObject* value) noexcept;  // This and the next are for new ones.
Word fill_item(PyObject* dict, PyObject* key, PyObject* value) noexcept;
Word delete_item(PyObject* dict, PyObject* key) noexcept;
Word append(PyObject* list, PyObject* item, Word is_new) noexcept;
Word move(Mover mover, PyObject* list, Py_ssize_t place, PyObject* item) noexcept;
template <Displaces What>
Word call_method(PyObject* method, PyObject* container, PyObject* a, PyObject* b) noexcept;

}  // namespace at_run_time

}  // namespace rp::capture
