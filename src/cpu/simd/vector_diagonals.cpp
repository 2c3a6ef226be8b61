// Compiled once per target and chosen at run time.
#include "cpu/simd/targets.h"

#include "cpu/simd/vector_diagonals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_diagonals.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

// Takes `count` vectors of rows at a time, from `row` on, and gives the first that is left.
template <bool is_strong, bool is_even, int count, class D>
HWY_INLINE std::int64_t multiply_rows(D tag, const Strip& strip, std::int64_t row, const double* x, double* y) {
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
  constexpr hn::RebindToUnsigned<D> bits;
  const auto zero = hn::Set(tag, is_strong ? -0.0 : 0.0);
  const std::int64_t height = strip.height;
  for (; row + count * lanes <= height; row += count * lanes) {
    hn::Vec<D> sums[count];  // NOLINT(modernize-avoid-c-arrays): std::array drops a vector's attributes.
#pragma GCC unroll 4
    for (int copy = 0; copy < count; ++copy) sums[copy] = zero;
    for (const double* values = strip.values.data(); const std::int64_t column : strip.first_columns) {
#pragma GCC unroll 4
      for (int copy = 0; copy < count; ++copy) {
        const auto factor = hn::LoadU(tag, x + column + row + copy * lanes);
        auto term = hn::Mul(is_even ? hn::Set(tag, *values) : hn::LoadU(tag, values + row + copy * lanes), factor);
        if constexpr (is_strong) {
          const auto is_stopped = hn::RebindMask(tag, hn::Eq(hn::BitCast(bits, factor), hn::BitCast(bits, zero)));
          term = hn::IfThenElse(is_stopped, zero, hn::Add(term, hn::Zero(tag)));
        }
        sums[copy] = hn::Add(sums[copy], term);
      }
      values += is_even ? 1 : height;
    }
#pragma GCC unroll 4
    for (int copy = 0; copy < count; ++copy) hn::StoreU(sums[copy], tag, y + strip.first_row + row + copy * lanes);
  }
  return row;
}

template <bool is_strong, bool is_even>
void multiply_strip(const Strip& strip, const double* x, double* y) {
  constexpr hn::ScalableTag<double> whole;
  std::int64_t row = multiply_rows<is_strong, is_even, 4>(whole, strip, 0, x, y);
  row = multiply_rows<is_strong, is_even, 1>(whole, strip, row, x, y);
  multiply_rows<is_strong, is_even, 1>(hn::CappedTag<double, 1>(), strip, row, x, y);
}

}  // namespace

void multiply_each_strip(std::span<const Strip> strips, bool is_strong, const double* x, double* y) {
  const auto of_even = is_strong ? multiply_strip<true, true> : multiply_strip<false, true>;
  const auto of_any = is_strong ? multiply_strip<true, false> : multiply_strip<false, false>;
  for (const Strip& strip : strips) (strip.is_even ? of_even : of_any)(strip, x, y);
}

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void multiply_strips(std::span<const Strip> strips, bool is_strong, const double* x, double* y) {
  REPRISE_FOR_THIS_CPU(multiply_each_strip)(strips, is_strong, x, y);
}

}  // namespace rp::cpu
#endif
