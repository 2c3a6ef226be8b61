// Discrete Fourier transforms along the last axis, in double precision.
#pragma once

#include "cpu/loops/array.h"

namespace rp::cpu {

void run_fourier(Kernel kernel, const Array& input, const Array& output);

}  // namespace rp::cpu
