// The prelude's reshape of an array whose length varies.
#pragma once

#include "capture/cpython.h"
#include "reprise/shape.h"

namespace rp::capture {

// A view of the array's elements as rows of the shape in a tuple. None unless it `has_dense_rows`, and they fill those.
PyObject* regroup_rows(PyObject* array, PyObject* row_shape, PyObject* /*unused*/);

// True if an array of one axis or more is row-major with no gaps, and would be so with any number of rows.
bool has_dense_rows(const Shape& shape, const Strides& strides);

// That of `count` rows.
Shape shape_of_rows(std::int64_t count, PyObject* row_shape);

}  // namespace rp::capture
