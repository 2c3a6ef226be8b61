// Operations that make tensors from nothing.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/tensor.h"

namespace rp {

Tensor zeros(const Shape& shape, DType dtype = DType::Float64);
Tensor ones(const Shape& shape, DType dtype = DType::Float64);
Tensor full(const Shape& shape, const Tensor& value, std::optional<DType> dtype = {});  // `value` is broadcast.
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor full_like(const Tensor& x, const Tensor& value, std::optional<DType> dtype = {});

// The bounds and the step are numbers or 0-d tensors. Their values are read, since they decide the shape.
Tensor arange(const Tensor& stop, std::optional<DType> dtype = {});
Tensor arange(const Tensor& start, const Tensor& stop, const Tensor& step = 1, std::optional<DType> dtype = {});
Tensor linspace(const Tensor& start, const Tensor& stop, std::int64_t count, bool endpoint = true,
                std::optional<DType> dtype = {});
Tensor eye(std::int64_t rows, std::optional<std::int64_t> columns = {}, std::int64_t diagonal = 0,
           DType dtype = DType::Float64);

}  // namespace rp
