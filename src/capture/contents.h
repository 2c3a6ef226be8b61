// Looks into built-in containers without running any code of the user's. It guards nothing.
#pragma once

#include "capture/cpython.h"

namespace rp::capture {

// The items of a container in the order of iteration, as a list; a dict gives keys and values in turn.
Ref contents_of(PyObject* container);

// How many items a built-in container has.
Py_ssize_t size_of(PyObject* container);

// True if hashing and comparing it runs no code of the user's.
bool is_simple_key(PyObject* key);
// Interrupts unless it is.
void require_simple_key(PyObject* key);
// True for a tuple or frozenset that hashes by its items.
bool is_compound_key(PyObject* key);

// True if a sample of the object, and of all that it holds, has only numbers, strings, containers and plain instances.
bool is_record(PyObject* object);
bool holds_arrays(PyObject* object);  // The first other thing in that sample is an array.

}  // namespace rp::capture
