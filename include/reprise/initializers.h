// Random starting values for weights. A weight is (window..., inputs, outputs), and has at least two axes.
#pragma once

#include <span>

#include "reprise/elementwise.h"
#include "reprise/tensor.h"

namespace rp::nn {

Tensor glorot_uniform(const Tensor& key, const Shape& shape, DType dtype = DType::Float32);
Tensor glorot_normal(const Tensor& key, const Shape& shape, DType dtype = DType::Float32);
Tensor he_uniform(const Tensor& key, const Shape& shape, DType dtype = DType::Float32);
Tensor he_normal(const Tensor& key, const Shape& shape, DType dtype = DType::Float32);
Tensor lecun_normal(const Tensor& key, const Shape& shape, DType dtype = DType::Float32);
Tensor orthogonal(const Tensor& key, const Shape& shape, DType dtype = DType::Float32);

using Initializer = Tensor (*)(const Tensor& key, const Shape& shape, DType dtype);
std::span<const Operation<Initializer>> initializers();  // All of the above.

}  // namespace rp::nn
