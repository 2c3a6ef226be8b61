// The corners of CPython that capture needs and that differ between versions or lie outside the documented API.
#pragma once

#include <Python.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "bridge/objects.h"

namespace rp::capture {

using bridge::boolean, bridge::integer, bridge::none, bridge::tuple;
using bridge::check, bridge::checked, bridge::or_stop, bridge::PythonError, bridge::Ref;
using bridge::imported, bridge::invoke, bridge::items_of, bridge::text_of;

template <class Struct>
Struct* as(PyObject* object) {
  return reinterpret_cast<Struct*>(object);
}
template <class Struct>
PyObject* object_of(Struct* object) {
  return reinterpret_cast<PyObject*>(object);
}
inline PyObject* type_of(PyObject* object) { return object_of(Py_TYPE(object)); }

// The object pointer at a byte offset in an object.
inline PyObject*& field_at(PyObject* object, std::ptrdiff_t offset) {
  return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + offset);
}
inline std::intptr_t word_at(PyObject* object, std::ptrdiff_t offset) {
  return *reinterpret_cast<std::intptr_t*>(reinterpret_cast<char*>(object) + offset);
}

namespace offsets {
inline constexpr std::ptrdiff_t cell_contents = offsetof(PyCellObject, ob_ref);
inline constexpr std::ptrdiff_t view_source = sizeof(PyObject);
inline constexpr std::ptrdiff_t wrapper_descriptor = sizeof(PyObject);  // In a method-wrapper.
inline constexpr std::ptrdiff_t wrapper_self = sizeof(PyObject) + sizeof(PyObject*);
inline constexpr std::ptrdiff_t deque_state = sizeof(PyVarObject) + 4 * sizeof(void*);  // Counts its mutations.
inline constexpr std::ptrdiff_t deque_limit = deque_state + sizeof(std::size_t);
inline constexpr std::ptrdiff_t default_factory = sizeof(PyDictObject);
inline constexpr std::ptrdiff_t frame_line = sizeof(PyObject) + 3 * sizeof(void*);  // An int that overrides its offset.
// The fields that tell apart two functions with the same code and globals, their `__dict__` aside.
std::span<const std::ptrdiff_t> function_fields();
}  // namespace offsets

// Replaces an item of a tuple or list by an equal one.
inline void swap_in(PyObject*& slot, PyObject* value) { Py_SETREF(slot, Py_NewRef(value)); }

// The pending exception as one object, traceback attached, and the way back.
Ref take_exception();
void restore_exception(Ref exception);

// How many more Python frames fit under the recursion limit.
int recursion_remaining();

// The attributes that a class itself defines.
Ref own_attributes(PyTypeObject* type);

// An int in -2^30 .. 2^30 that is not one of CPython's shared small ints.
Ref unshared_int(long value);

// The value of an exact int that has at most one digit.
inline std::optional<std::int64_t> short_int(PyObject* number) {
  const auto* whole = reinterpret_cast<PyLongObject*>(number);
#if PY_MINOR_VERSION >= 12
  return PyUnstable_Long_IsCompact(whole) ? std::optional(PyUnstable_Long_CompactValue(whole)) : std::nullopt;
#else
  const Py_ssize_t size = Py_SIZE(number);
  return size >= -1 && size <= 1 ? std::optional(size * std::int64_t{whole->ob_digit[0]}) : std::nullopt;
#endif
}

// The referent of a weak reference, or null.
PyObject* referent(PyObject* weak_reference);

// One private pointer per code object, which `release` is given when the code object dies.
Py_ssize_t reserve_code_extra(freefunc release);
void* code_extra(PyObject* code, Py_ssize_t index);
void set_code_extra(PyObject* code, Py_ssize_t index, void* extra);

// What CPython says when a variable without a value is read.
void set_unbound_error(PyObject* name, bool is_free);
void set_name_error(PyObject* name);

// While one lives, the cycle collector does not run.
class CollectorPause {
 public:
  CollectorPause() = default;
  CollectorPause(const CollectorPause&) = delete;
  CollectorPause& operator=(const CollectorPause&) = delete;
  ~CollectorPause() {
    if (was_on_) PyGC_Enable();
  }

 private:
  const bool was_on_ = PyGC_Disable() != 0;
};

// While one lives, it counts as a frame towards the recursion limit.
class RecursionScope {
 public:
  RecursionScope() {
    if (Py_EnterRecursiveCall("") != 0) throw PythonError{};
  }
  RecursionScope(const RecursionScope&) = delete;
  RecursionScope& operator=(const RecursionScope&) = delete;
  ~RecursionScope() { Py_LeaveRecursiveCall(); }
};

// An interned string that lives for good. Keep it in a static.
PyObject* intern(const char* text);

// `PyObject_Vectorcall`, for any callable that may run Python code or give up the GIL.
inline PyObject* vectorcall(PyObject* callable, PyObject* const* arguments, std::size_t positional,
                            PyObject* keywords) {
  return or_stop([&] { return PyObject_Vectorcall(callable, arguments, positional, keywords); });
}

inline std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15U;
  return (hash ^ (hash >> 29U)) + 0x632BE59BD9B4E019U;
}
inline std::uint64_t mix(std::uint64_t hash, const void* pointer) {
  return mix(hash, reinterpret_cast<std::uintptr_t>(pointer));
}

}  // namespace rp::capture
