// Sums of products over chosen axes, with NumPy's meaning. `matmul`, `dot` and `outer` are in reduction.h.
#pragma once

#include <cstdint>
#include <string_view>

#include "reprise/tensor.h"

namespace rp {

// The operands are multiplied in pairs, the pair with the smallest result first.
Tensor einsum(std::string_view subscripts, const Tensors& operands);

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count = 2);  // The last axes of a, the first of b.
Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes);
Tensor inner(const Tensor& a, const Tensor& b);
// These two conjugate `a`.
Tensor vdot(const Tensor& a, const Tensor& b);
Tensor vecdot(const Tensor& a, const Tensor& b, std::int64_t axis = -1);
Tensor kron(const Tensor& a, const Tensor& b);
Tensor cross(const Tensor& a, const Tensor& b, std::int64_t axis = -1);  // Of vectors of three elements.

}  // namespace rp
