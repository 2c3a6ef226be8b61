// Operations that rearrange elements. Negative axes count from the end.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "reprise/reduction.h"
#include "reprise/tensor.h"

namespace rp {

// These give views: they share their argument's memory, and writes show in both.
Tensor reshape(const Tensor& x, const Shape& shape);  // One extent may be -1. Copies if no view has that shape.
Tensor ravel(const Tensor& x);                        // Copies unless `x` is contiguous.
Tensor transpose(const Tensor& x);                    // Reverses the axes.
Tensor transpose(const Tensor& x, const Shape& axes);
Tensor matrix_transpose(const Tensor& x);
Tensor swapaxes(const Tensor& x, std::int64_t first, std::int64_t second);
Tensor moveaxis(const Tensor& x, const Shape& sources, const Shape& destinations);
Tensor squeeze(const Tensor& x, const Axes& axes = {});
Tensor expand_dims(const Tensor& x, const Axes& axes);
Tensor flip(const Tensor& x, const Axes& axes = {});
Tensor broadcast_to(const Tensor& x, const Shape& shape);  // Read-only.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t first = 0,
                std::int64_t second = 1);                                      // Read-only.
Tensors split(const Tensor& x, std::int64_t sections, std::int64_t axis = 0);  // Equal parts.
Tensors split_at(const Tensor& x, std::span<const std::int64_t> positions, std::int64_t axis = 0);
Tensors unstack(const Tensor& x, std::int64_t axis = 0);

Shape broadcast_shapes(const Shape& a, const Shape& b);

// These copy.
Tensor concatenate(const Tensors& parts, std::int64_t axis = 0);
Tensor stack(const Tensors& parts, std::int64_t axis = 0);
Tensor tile(const Tensor& x, const Shape& repeats);
Tensor repeat(const Tensor& x, std::int64_t repeats, std::optional<std::int64_t> axis = {});
Tensor roll(const Tensor& x, std::int64_t shift, std::optional<std::int64_t> axis = {});
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

}  // namespace rp
