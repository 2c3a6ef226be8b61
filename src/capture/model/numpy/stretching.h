// Records NumPy's calls on arrays whose lengths vary, and notes where a recording needs a length itself.
#pragma once

#include <cstddef>

#include "capture/model/indexing.h"
#include "capture/model/numpy/arguments.h"

namespace rp::capture::numpy {

// If a length that the call needs varies, goes on in its body from `reprise._capture.numpy.lengths`, and returns true.
bool stretch_call(Model& model, Call& call, const Entry& entry);

// Notes the arrays for which the call would end a region, if their lengths varied.
void note_cuts(Model& model, Call& call, const Entry& entry);

// Inside a transform, all the axes of one extent are taken to be as long as each other, which the flow checks. So an
// array from outside can give that of one which is computed.
Ref extent_of_computed(Model& model, Py_ssize_t extent);

// Has NumPy itself make the call on each replay, or interrupts if the prelude cannot. False if it has other operands.
bool call_in_prelude(Model& model, Call& call, const Entry& entry);

// Interrupts if the call is one to run for real, since it would cost a recording for each length.
void leave_rigid_call(Model& model, const Entry& entry, const Arguments& arguments);

// After a call, whose nodes start at `first_node`: fixes the lengths of its operands, unless those nodes show all that
// it did with them.
void note_length_uses(Model& model, const Entry& entry, const Arguments& arguments, std::size_t first_node,
                      PyObject* result);

// True if the prelude should select this view, because the length of the array varies.
bool selects_from_varying(Model& model, PyObject* array, PyObject* key, const IndexForm& form);
// Before a key is applied in the graph. A slice that happens to take a whole axis looks there like `:`.
void note_slices(Model& model, PyObject* array, PyObject* key);

}  // namespace rp::capture::numpy
