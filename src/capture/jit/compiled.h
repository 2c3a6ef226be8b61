// The native base of a jitted function: its call path, counters and cache.
#pragma once

#include "capture/cpython.h"

namespace rp::capture {

void define_compiled_type(PyObject* module);

}  // namespace rp::capture
