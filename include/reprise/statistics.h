// Statistics, with NumPy's meaning.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "reprise/reduction.h"
#include "reprise/tensor.h"

namespace rp {

Tensor ptp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor median(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

// These pass over NaN.
Tensor nansum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanprod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmedian(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanargmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanargmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

std::span<const Operation<ReductionFunction>> statistic_operations();  // All of the above.

Tensor nanvar(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor nanstd(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor nancumsum(const Tensor& x, std::optional<std::int64_t> axis = {});
Tensor nancumprod(const Tensor& x, std::optional<std::int64_t> axis = {});

// What a quantile is when it falls between two elements.
enum class Between : std::uint8_t { Linear, Lower, Higher, Nearest, Midpoint };
// The axes of `fractions` come first in the result.
Tensor quantile(const Tensor& x, const Tensor& fractions, const Axes& axes = {}, bool keepdims = false,
                Between method = Between::Linear);
Tensor nanquantile(const Tensor& x, const Tensor& fractions, const Axes& axes = {}, bool keepdims = false,
                   Between method = Between::Linear);

// The weights have the shape of `x`, or that of the chosen axes.
Tensor average(const Tensor& x, const Tensor& weights, const Axes& axes = {}, bool keepdims = false);

// Each row is a variable and each column an observation.
Tensor cov(const Tensor& rows, double correction = 1);
Tensor corrcoef(const Tensor& rows);

// Undefined weights count one for each element. The shape of `bincount` depends on the greatest element.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, std::int64_t min_length = 0);
Tensor histogram(const Tensor& x, const Tensor& edges, const Tensor& weights = {});
// `count` equal bins between two bounds. An undefined bound is the least or the greatest element.
Tensor histogram_edges(const Tensor& x, std::int64_t count, const Tensor& low = {}, const Tensor& high = {});
// The bin of each element. The edges may increase or decrease.
Tensor digitize(const Tensor& x, const Tensor& edges, bool right = false);

}  // namespace rp
