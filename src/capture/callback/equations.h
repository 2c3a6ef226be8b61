// Solves initial value problems in native code, around a right-hand side that is written in Python.
#pragma once

#include "capture/cpython.h"

namespace rp::capture {

void define_equations(PyObject* module);

}  // namespace rp::capture
