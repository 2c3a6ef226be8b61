// Stands in for a dependence that has no rule, so that a derivative which needs one is an error and not a zero.
#pragma once

#include <string>

#include "reprise/tensor.h"

namespace rp::ops {

// A copy of `value` that also depends on `sources`. Its derivative by any of those is a TypeError with this message.
Tensor refusing(const Tensor& value, const Tensors& sources, const std::string& message);

}  // namespace rp::ops
