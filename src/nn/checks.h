// Checks of the arguments that layers and losses share. Each throws, naming `operation`.
#pragma once

#include <cstdint>
#include <string_view>

#include "reprise/tensor.h"

namespace rp::nn {

// `x` itself if it holds floats, and otherwise its values as floats.
Tensor as_floats(const Tensor& x);

// Whether a condition holds everywhere, for every example of a vmap. A replay checks it again.
bool holds(const Tensor& condition);

void require_rank(std::string_view operation, std::string_view role, const Tensor& x, int least);
// An undefined tensor passes.
void require_shape(std::string_view operation, std::string_view role, const Tensor& x, const Shape& shape);
void require_features(std::string_view operation, const Tensor& x, std::int64_t features);
// Integers from 0 up to but without `count`. Unlike an index, a negative one does not count from the end.
void require_ids(std::string_view operation, std::string_view role, const Tensor& ids, std::int64_t count);
// Bools that broadcast to `shape`. An undefined mask passes.
void require_mask(std::string_view operation, const Tensor& mask, const Shape& shape);

}  // namespace rp::nn
