// Floating-point sums and extremes on Highway.
#include "cpu/targets.h"

#include <algorithm>
#include <limits>

#include "cpu/element_types.h"
#include "cpu/loops.h"
#include "cpu/plain_folds.h"
#include "cpu/walk.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector_folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {
namespace hn = hwy::HWY_NAMESPACE;

template <Kernel kernel, class T>
struct VectorFold {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));

  static HWY_INLINE V load(const T* data) { return hn::LoadU(D(), data); }
  static HWY_INLINE V start(V first) { return kernel == Kernel::Sum ? hn::Add(hn::Zero(D()), first) : first; }
  static HWY_INLINE V step(V total, V x) {
    if constexpr (kernel == Kernel::Sum) return hn::Add(total, x);
    const auto keep = kernel == Kernel::Max ? hn::Gt(total, x) : hn::Lt(total, x);
    return hn::IfThenElse(hn::Or(keep, hn::IsNaN(total)), total, x);
  }
  static HWY_INLINE T across_lanes(V totals) {
    if constexpr (kernel == Kernel::Sum) return hn::GetLane(hn::SumOfLanes(D(), start(totals)));
    if (!hn::AllFalse(D(), hn::IsNaN(totals))) return std::numeric_limits<T>::quiet_NaN();
    return hn::GetLane(kernel == Kernel::Max ? hn::MaxOfLanes(D(), totals) : hn::MinOfLanes(D(), totals));
  }

  static HWY_INLINE T along(const T* row, std::int64_t length) {
    V total = load(row);
    std::int64_t index = lanes;
    if (length >= 4 * lanes) {
      V second = load(row + lanes);
      V third = load(row + 2 * lanes);
      V fourth = load(row + 3 * lanes);
      for (index = 4 * lanes; index + 4 * lanes <= length; index += 4 * lanes) {
        total = step(total, load(row + index));
        second = step(second, load(row + index + lanes));
        third = step(third, load(row + index + 2 * lanes));
        fourth = step(fourth, load(row + index + 3 * lanes));
      }
      total = step(step(total, second), step(third, fourth));
    }
    for (; index + lanes <= length; index += lanes) total = step(total, load(row + index));
    if (index < length) {  // The last vector overlaps the one before, which only a sum minds.
      const V last = load(row + length - lanes);
      const auto seen = hn::FirstN(D(), static_cast<std::size_t>(lanes - (length - index)));
      total = step(total, kernel == Kernel::Sum ? hn::IfThenZeroElse(seen, last) : last);
    }
    return across_lanes(total);
  }

  static T along_by_halves(const T* row, std::int64_t length) {
    if (length < lanes) return fold_line<kernel, T>(reinterpret_cast<const std::byte*>(row), length, size_of<T>);
    if (length <= max_row_leaf) return along(row, length);
    const std::int64_t half = divide_up(length, 2 * max_row_leaf) * max_row_leaf;
    return fold_step<kernel>(along_by_halves(row, half), along_by_halves(row + half, length - half));
  }

  template <int vectors>
  static HWY_INLINE void down(T* out, const T* in, std::int64_t length, std::int64_t stride) {
    V totals[vectors];  // NOLINT(modernize-avoid-c-arrays): std::array drops a vector's attributes.
#pragma GCC unroll 4
    for (int vector = 0; vector < vectors; ++vector) totals[vector] = start(load(in + vector * lanes));
    for (std::int64_t row = 1; row < length; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < vectors; ++vector) {
        totals[vector] = step(totals[vector], load(in + row * stride + vector * lanes));
      }
    }
#pragma GCC unroll 4
    for (int vector = 0; vector < vectors; ++vector) hn::StoreU(totals[vector], D(), out + vector * lanes);
  }

  static void fold(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                   std::int64_t length, std::int64_t length_step) {
    if (length_step == size_of<T> && length > max_row_leaf) {
      for (std::int64_t row = 0; row < outputs; ++row)
        as<T>(out)[row] = along_by_halves(as<T>(in + row * output_step), length);
    } else if (length_step == size_of<T> && length >= lanes) {
      for (std::int64_t row = 0; row < outputs; ++row) as<T>(out)[row] = along(as<T>(in + row * output_step), length);
    } else if (output_step == size_of<T> && outputs >= lanes) {
      const std::int64_t stride = length_step / size_of<T>;
      std::int64_t column = 0;
      for (; column + 4 * lanes <= outputs; column += 4 * lanes) {
        down<4>(as<T>(out) + column, as<T>(in) + column, length, stride);
      }
      for (; column < outputs; column += lanes) {
        const std::int64_t first = std::min(column, outputs - lanes);
        down<1>(as<T>(out) + first, as<T>(in) + first, length, stride);
      }
    } else {
      plain_fold<kernel, T>(out, in, outputs, output_step, length, length_step);
    }
  }

  // The position of each row's extreme: finds the value, then looks for it.
  static void find(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                   std::int64_t length, std::int64_t length_step) {
    if (length_step != size_of<T> || length < lanes) {
      return find_extreme<kernel == Kernel::Max, T>(out, in, outputs, output_step, length, length_step);
    }
    for (std::int64_t output = 0; output < outputs; ++output) {
      const T* row = as<T>(in + output * output_step);
      const V extreme = hn::Set(D(), along(row, length));
      const auto matches = [&](std::int64_t first) HWY_ATTR {
        return hn::Or(hn::Eq(load(row + first), extreme), hn::IsNaN(load(row + first)));
      };
      std::int64_t first = 0;
      while (first + lanes < length && hn::AllFalse(D(), matches(first)))
        first = std::min(first + lanes, length - lanes);
      as<std::int64_t>(out)[output] = first + std::max<std::int64_t>(hn::FindFirstTrue(D(), matches(first)), 0);
    }
  }
};

template <Kernel kernel>
void add_fold(LoopTable& table) {
  table.fold(kernel, DType::Float32) = VectorFold<kernel, float>::fold;
  table.fold(kernel, DType::Float64) = VectorFold<kernel, double>::fold;
}

}  // namespace

void add_folds(LoopTable& table) {
  add_fold<Kernel::Sum>(table);
  add_fold<Kernel::Max>(table);
  add_fold<Kernel::Min>(table);
  Floats::each([&]<class T>() {
    table.fold(Kernel::ArgMax, dtype_of<T>) = VectorFold<Kernel::Max, T>::find;
    table.fold(Kernel::ArgMin, dtype_of<T>) = VectorFold<Kernel::Min, T>::find;
  });
}
#else
void add_folds(LoopTable& /*table*/) {}
#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void add_vector_folds(LoopTable& table) { REPRISE_FOR_THIS_CPU(add_folds)(table); }

}  // namespace rp::cpu
#endif
