// Floating-point sums, products and extremes on Highway.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <limits>

#include "cpu/loops/element_types.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/plain_folds.h"
#include "cpu/loops/walk.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_order-inl.h"
#include "cpu/simd/vector_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

template <Kernel kernel, class T>
struct VectorFold {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));

  static HWY_INLINE V load(const T* data) { return hn::LoadU(D(), data); }
  static HWY_INLINE V start(V first) { return kernel == Kernel::Sum ? hn::Add(hn::Zero(D()), first) : first; }
  static HWY_INLINE V step(V total, V x) {
    if constexpr (is_sum(kernel)) return hn::Add(total, x);
    if constexpr (kernel == Kernel::Product) return hn::Mul(total, x);
    const auto keep = kernel == Kernel::Max ? quiet::Gt(total, x) : quiet::Lt(total, x);
    return hn::IfThenElse(hn::Or(keep, hn::IsNaN(total)), total, x);
  }

  // In the order that `sum_vectors` describes, which native code keeps too.
  static HWY_INLINE T sum_along(const T* row, std::int64_t length) {
    static_assert(sum_vectors == 4);
    const V identity = hn::Set(D(), kernel == Kernel::Sum ? T{0} : -T{0});
    V first = identity;
    V second = first;
    V third = first;
    V fourth = first;
    for (; length >= 4 * lanes; length -= 4 * lanes, row += 4 * lanes) {
      first = hn::Add(first, load(row));
      second = hn::Add(second, load(row + lanes));
      third = hn::Add(third, load(row + 2 * lanes));
      fourth = hn::Add(fourth, load(row + 3 * lanes));
    }
    const auto part = [&](std::int64_t start) HWY_ATTR {
      if (length >= start + lanes) return load(row + start);
      const V loaded = load_first(D(), row + start, length - start);
      return kernel == Kernel::Sum ? loaded : hn::IfThenElse(hn::FirstN(D(), length - start), loaded, identity);
    };
    if (length > 0) first = hn::Add(first, part(0));
    if (length > lanes) second = hn::Add(second, part(lanes));
    if (length > 2 * lanes) third = hn::Add(third, part(2 * lanes));
    if (length > 3 * lanes) fourth = hn::Add(fourth, part(3 * lanes));
    return across_lanes(D(), hn::Add(hn::Add(first, third), hn::Add(second, fourth)),
                        [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); });
  }

  // Each lane meets its elements in order, as in native code, since the order decides the sign of a zero.
  static HWY_INLINE T extreme_along(const T* row, std::int64_t length) {
    const auto join = [](auto a, auto b) HWY_ATTR {
      if constexpr (HWY_ARCH_X86) return kernel == Kernel::Max ? hn::Max(a, b) : hn::Min(a, b);
      return hn::IfThenElse(kernel == Kernel::Max ? hn::Gt(a, b) : hn::Lt(a, b), a, b);
    };
    constexpr T infinity = std::numeric_limits<T>::infinity();
    const V identity = hn::Set(D(), kernel == Kernel::Max ? -infinity : infinity);
    V total = identity;
    auto has_nan = hn::FirstN(D(), 0);
    for (; length >= 4 * lanes; length -= 4 * lanes, row += 4 * lanes) {
      const V first = load(row);
      const V second = load(row + lanes);
      const V third = load(row + 2 * lanes);
      const V fourth = load(row + 3 * lanes);
      total = join(total, join(join(first, second), join(third, fourth)));
      has_nan = hn::Or(
          has_nan, hn::Or(hn::Or(hn::IsNaN(first), hn::IsNaN(second)), hn::Or(hn::IsNaN(third), hn::IsNaN(fourth))));
    }
    for (; length > 0; length -= lanes, row += lanes) {
      const V x =
          length >= lanes ? load(row) : hn::IfThenElse(hn::FirstN(D(), length), load_first(D(), row, length), identity);
      total = join(total, x);
      has_nan = hn::Or(has_nan, hn::IsNaN(x));
    }
    return hn::AllFalse(D(), has_nan) ? across_lanes(D(), total, join) : std::numeric_limits<T>::quiet_NaN();
  }

  static HWY_INLINE T along(const T* row, std::int64_t length) {
    return is_sum(kernel) ? sum_along(row, length) : extreme_along(row, length);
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
    const bool by_rows = length_step == size_of<T> && kernel != Kernel::Product;  // Factors keep their order.
    if (by_rows && length > max_row_leaf) {
      for (std::int64_t row = 0; row < outputs; ++row)
        as<T>(out)[row] = along_by_halves(as<T>(in + row * output_step), length);
    } else if (by_rows && length >= lanes) {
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

  // A row's extreme, and the start of the first leaf that has it.
  static HWY_INLINE std::pair<T, std::int64_t> best_leaf(const T* row, std::int64_t length) {
    std::pair<T, std::int64_t> best{along(row, std::min(length, max_row_leaf)), 0};
    for (std::int64_t next = max_row_leaf; next < length && !std::isnan(best.first); next += max_row_leaf) {
      const std::int64_t first = std::min(next, length - lanes);
      const T value = along(row + first, std::min(length - first, max_row_leaf));
      const bool loses =
          kernel == Kernel::Max ? std::islessequal(value, best.first) : std::islessequal(best.first, value);
      if (!loses) best = {value, first};
    }
    return best;
  }

  // The position of each row's extreme: finds the value, then looks for it.
  static void find(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                   std::int64_t length, std::int64_t length_step) {
    if (length_step != size_of<T> || length < lanes) {
      return find_extreme<kernel == Kernel::Max, T>(out, in, outputs, output_step, length, length_step);
    }
    for (std::int64_t output = 0; output < outputs; ++output) {
      const T* row = as<T>(in + output * output_step);
      auto [value, first] = best_leaf(row, length);
      const V extreme = hn::Set(D(), value);
      const auto matches = [&](std::int64_t at)
                               HWY_ATTR { return hn::Or(hn::Eq(load(row + at), extreme), hn::IsNaN(load(row + at))); };
      const auto is_among_four = [&](std::int64_t at) HWY_ATTR {
        const auto is = [&](int vector) HWY_ATTR { return hn::Eq(load(row + at + vector * lanes), extreme); };
        return !hn::AllFalse(D(), hn::Or(hn::Or(is(0), is(1)), hn::Or(is(2), is(3))));
      };
      while (!std::isnan(value) && first + 5 * lanes <= length && !is_among_four(first)) first += 4 * lanes;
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
  add_fold<Kernel::StrongSum>(table);
  add_fold<Kernel::Sum>(table);
  add_fold<Kernel::Product>(table);
  add_fold<Kernel::Max>(table);
  add_fold<Kernel::Min>(table);
  Floats::each([&]<class T>() {
    table.sum_lanes[LoopTable::slot(dtype_of<T>)] = VectorFold<Kernel::Sum, T>::lanes;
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
