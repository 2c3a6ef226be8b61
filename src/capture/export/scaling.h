// Finds, from a script, whether a function makes the same calls of tensor operations for any number of rows.
#pragma once

#include <cstdint>

#include "capture/cpython.h"

namespace rp::capture {

// `arguments_for(count)` gives the arguments with that many rows. `rows` is a prime that divides no other extent. True
// only if, for each count up to `most`, the calls differ in nothing but the shapes that they ask for, in proportion.
bool scales_with_rows(PyObject* function, PyObject* arguments_for, std::int64_t rows, std::int64_t most);

}  // namespace rp::capture
