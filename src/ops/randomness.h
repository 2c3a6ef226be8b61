// The random bits that every distribution is made from. Errors name `operation`.
#pragma once

#include <cstdint>
#include <string_view>

#include "reprise/tensor.h"

namespace rp::random {

// Each use of a key draws on counters of its own, so that new keys and samples never repeat one another.
enum class Stream : std::uint8_t { Samples, Angles, Splits, Folds };

Tensor bits(std::string_view operation, const Tensor& key, const Shape& shape, Stream stream = Stream::Samples);
// Uniform on [0, 1), with as many bits as the dtype holds.
Tensor fraction(std::string_view operation, const Tensor& key, const Shape& shape, DType dtype,
                Stream stream = Stream::Samples);
// `x`, which must broadcast to `shape`.
const Tensor& parameter(std::string_view operation, const Tensor& x, const Shape& shape);

}  // namespace rp::random
