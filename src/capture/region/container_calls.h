// The functions of `Action::Kind::Apply` that use a container whose items have no guards.
//
// A change that compares items is split in two. The prelude finds a place, and gives null if a comparison could raise
// or run the user's code. The effect moves the items as CPython would, and compares nothing.
#pragma once

#include <optional>

#include "capture/region/action.h"

namespace rp::capture {

// These read, in a prelude.
PyObject* slice_of(PyObject* sequence, PyObject* slice, PyObject* /*unused*/);
PyObject* items_now(PyObject* container, PyObject* /*unused*/, PyObject* /*unused*/);  // A list.
PyObject* keys_now(PyObject* container, PyObject* /*unused*/, PyObject* /*unused*/);   // A tuple, if all are simple.
PyObject* has_these_keys(PyObject* container, PyObject* keys, PyObject* /*unused*/);
PyObject* place_for_push(PyObject* heap, PyObject* item, PyObject* /*unused*/);
PyObject* place_for_pop(PyObject* heap, PyObject* /*unused*/, PyObject* /*unused*/);
PyObject* place_for_replace(PyObject* heap, PyObject* item, PyObject* /*unused*/);
PyObject* place_on_left(PyObject* sequence, PyObject* item, PyObject* /*unused*/);
PyObject* place_on_right(PyObject* sequence, PyObject* item, PyObject* /*unused*/);
PyObject* place_of_equal(PyObject* sequence, PyObject* item, PyObject* /*unused*/);  // Or -1.
// `sum`, `min` or `max` of numbers. None if there are none, or if that might warn or run the user's code.
PyObject* summary_of(PyObject* sequence, PyObject* function, PyObject* /*unused*/);
bool is_container_query(Builtin builtin);

// These change a list, in an epilogue. They give the item that they take out, or null.
PyObject* push_at(PyObject* heap, PyObject* place, PyObject* item);
PyObject* pop_at(PyObject* heap, PyObject* place, PyObject* /*unused*/);
PyObject* replace_at(PyObject* heap, PyObject* place, PyObject* item);
PyObject* insert_at(PyObject* list, PyObject* place, PyObject* item);

// What the queries for a place and the changes do, with that place unboxed. Null for any other builtin.
using Finder = std::optional<Py_ssize_t> (*)(PyObject* container, PyObject* item);
using Mover = PyObject* (*)(PyObject* list, Py_ssize_t place, PyObject* item);
Finder finder_of(Builtin builtin);
Mover mover_of(Builtin builtin);

}  // namespace rp::capture
