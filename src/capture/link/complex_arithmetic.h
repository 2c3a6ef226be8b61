// Arithmetic on Python's complex numbers, step for step as CPython does it. NumPy's rounds differently.
#pragma once

#include "capture/link/writer.h"

namespace rp::capture {

// Add, Subtract, Multiply or Divide, on Complex128s or one of those and a Float64. Only a finite quotient is right.
flow::ScalarId compute_as_cpython(Writer& writer, Kernel kernel, flow::ScalarId a, flow::ScalarId b);

}  // namespace rp::capture
