// Random numbers as pure functions of explicit keys. A key is a 0-d int64 tensor; use each one once.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/tensor.h"

namespace rp::random {

Tensor key(const Tensor& seed);
Tensor split(const Tensor& key, const Shape& shape = {2});  // A tensor of new keys.
Tensor fold_in(const Tensor& key, const Tensor& data);      // A new key for each integer.

// Parameters are broadcast to `shape`. Upper bounds are left out.
Tensor uniform(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64, const Tensor& low = 0,
               const Tensor& high = 1);
Tensor normal(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64);
Tensor randint(const Tensor& key, const Shape& shape, const Tensor& low, const Tensor& high,
               DType dtype = DType::Int64);
Tensor bernoulli(const Tensor& key, const Tensor& probability = 0.5, const std::optional<Shape>& shape = {});
// Positions along `axis`, each drawn with probability proportional to exp(logits).
Tensor categorical(const Tensor& key, const Tensor& logits, std::int64_t axis = -1,
                   const std::optional<Shape>& shape = {});
// `x` shuffled along `axis`. A 0-d integer `x` stands for `arange(x)`.
Tensor permutation(const Tensor& key, const Tensor& x, std::int64_t axis = 0);

}  // namespace rp::random
