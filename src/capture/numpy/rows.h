// A list of small arrays that are all alike, as the rows of one tensor.
#pragma once

#include "capture/cpython.h"

namespace rp::capture::numpy {

// True for a list or a tuple of such ndarrays.
bool has_alike_rows(PyObject* sequence);
// A copy of them as a Tensor, which transforms follow. None for any other sequence.
PyObject* rows_of(PyObject* sequence, PyObject* /*unused*/, PyObject* /*unused*/);

}  // namespace rp::capture::numpy
