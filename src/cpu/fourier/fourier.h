// Discrete Fourier transforms along the last axis, in double precision.
#pragma once

#include "cpu/loops/array.h"

namespace rp::cpu {

// Given complex numbers, RealFft goes the other way, from half a spectrum to the reals. It is not scaled either.
void run_fourier(Kernel kernel, const Array& input, const Array& output);

}  // namespace rp::cpu
