// Calculus on sampled functions, with NumPy's meaning: differences, integrals, interpolation and convolution.
#pragma once

#include <cstdint>

#include "reprise/tensor.h"

namespace rp {

Tensor diff(const Tensor& x, std::int64_t order = 1, std::int64_t axis = -1);

// `spacing` is a number, or a vector of the samples' coordinates. `edge_order` is 1 or 2.
Tensor gradient(const Tensor& samples, const Tensor& spacing, std::int64_t axis, std::int64_t edge_order = 1);

// The samples lie at `x`, if that is defined, and otherwise `dx` apart.
Tensor trapezoid(const Tensor& y, const Tensor& x = {}, const Tensor& dx = 1.0, std::int64_t axis = -1);

// Straight lines through the points (knots, values). Outside them, an undefined `left` or `right` is the end's value.
Tensor interp(const Tensor& x, const Tensor& knots, const Tensor& values, const Tensor& left = {},
              const Tensor& right = {});

// The coefficients run from the highest power down.
Tensor polyval(const Tensor& coefficients, const Tensor& x);

// Which shifts of two vectors count: all that touch, as many as the longer has elements, or those that fit inside it.
enum class Overlap : std::uint8_t { Full, Same, Valid };
Tensor convolve(const Tensor& a, const Tensor& v, Overlap overlap = Overlap::Full);
Tensor correlate(const Tensor& a, const Tensor& v, Overlap overlap = Overlap::Valid);

}  // namespace rp
