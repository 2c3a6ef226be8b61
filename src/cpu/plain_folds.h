// Reductions over any strides, in plain C++.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/element_types.h"
#include "cpu/kernel.h"
#include "cpu/scalar_ops.h"

namespace rp::cpu {

template <Kernel kernel, class T>
T fold_step(T total, T x) {
  if constexpr (kernel == Kernel::Sum) return scalar::add(total, x);
  if constexpr (kernel == Kernel::Product) return scalar::multiply(total, x);
  if constexpr (kernel == Kernel::Max) return scalar::maximum(total, x);
  return scalar::minimum(total, x);
}

// A sum starts from +0, so that it is never -0.
template <Kernel kernel, class T>
T fold_start(T first) {
  return kernel == Kernel::Sum ? scalar::add(T{0}, first) : first;
}

template <Kernel kernel, class T>
void plain_fold(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                std::int64_t length, std::int64_t length_step) {
  for (std::int64_t output = 0; output < outputs; ++output, in += output_step) {
    T total = fold_start<kernel>(*as<T>(in));
#pragma GCC unroll 2
    for (std::int64_t index = 1; index < length; ++index) {
      total = fold_step<kernel>(total, *as<T>(in + index * length_step));
    }
    as<T>(out)[output] = total;
  }
}

}  // namespace rp::cpu
