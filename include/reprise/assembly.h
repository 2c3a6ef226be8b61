// Tensors that are put together from others, with NumPy's meaning: margins, diagonals and grids.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/tensor.h"

namespace rp {

enum class PadMode : std::uint8_t { Constant, Edge, Reflect, Symmetric, Wrap };

// `widths` holds the count before and the count after for each axis, as do `values` for the constant mode.
Tensor pad(const Tensor& x, const Shape& widths, PadMode mode = PadMode::Constant, const Tensor& values = 0);

// A vector as the diagonal of a square matrix, or a read-only view of a matrix's diagonal.
Tensor diag(const Tensor& x, std::int64_t offset = 0);

// Copies of vectors, each spread along its own axis. With `cartesian`, the first two axes change places.
Tensors meshgrid(const Tensors& vectors, bool cartesian = true, bool sparse = false);

// Columns of decreasing powers of a vector.
Tensor vander(const Tensor& x, std::optional<std::int64_t> columns = {}, bool increasing = false);

// Each slice as often as its count says. The shape depends on the counts.
Tensor repeat_each(const Tensor& x, const Tensor& counts, std::optional<std::int64_t> axis = {});

}  // namespace rp
