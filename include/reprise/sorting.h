// Sorting, searching and sets. Sorts are stable and put NaN last. With no axis, they work on the flattened tensor.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/tensor.h"

namespace rp {

Tensor sort(const Tensor& x, std::optional<std::int64_t> axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, std::optional<std::int64_t> axis = -1, bool descending = false);

// Where each value would go in a sorted vector: before its equals, or after them.
enum class Side : std::uint8_t { Left, Right };
Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side = Side::Left);

Tensor isin(const Tensor& elements, const Tensor& candidates);

// The shapes of these depend on the data.
struct Unique {
  Tensor values;   // In order.
  Tensor indices;  // Where each first stands in the flattened tensor.
  Tensor inverse;  // For each element, its position in `values`.
  Tensor counts;
};
Unique unique(const Tensor& x, bool equal_nan = true);

}  // namespace rp
