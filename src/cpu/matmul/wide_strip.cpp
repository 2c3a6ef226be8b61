// The one kernel in AVX-512. Products are limited by arithmetic, which it doubles; a row of a panel fills one register.
#include <algorithm>
#include <array>

#include "cpu/matmul/product_strip.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace rp::cpu {

#ifdef __x86_64__
namespace {

#define REPRISE_WIDE [[gnu::target("avx512f"), gnu::always_inline]] inline

REPRISE_WIDE __m512 load(const float* data) { return _mm512_loadu_ps(data); }
REPRISE_WIDE __m512d load(const double* data) { return _mm512_loadu_pd(data); }
REPRISE_WIDE void store(float* data, __m512 x) { _mm512_storeu_ps(data, x); }
REPRISE_WIDE void store(double* data, __m512d x) { _mm512_storeu_pd(data, x); }
REPRISE_WIDE __m512 multiply_add(float a, __m512 b, __m512 c) { return _mm512_fmadd_ps(_mm512_set1_ps(a), b, c); }
REPRISE_WIDE __m512d multiply_add(double a, __m512d b, __m512d c) { return _mm512_fmadd_pd(_mm512_set1_pd(a), b, c); }

constexpr int most_panels = 4;  // Their sums take 24 of the 32 registers.

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops a vector's attributes.
template <class T, int rows, int panels>
[[gnu::target("avx512f")]] void multiply_panels(const ProductStrip<T>& strip, std::int64_t first) {
  using Vector = decltype(load(strip.b));
  constexpr std::int64_t lanes = sizeof(Vector) / sizeof(T);
  if (strip.depth >= min_prefetching_depth) {
    T* c = strip.c + first * lanes + lanes - 1;
    for (int row = 0; row < rows; ++row, c = opaque_pointer(c + strip.c_stride)) {
#pragma GCC unroll 4
      for (int panel = 0; panel < panels; ++panel) __builtin_prefetch(c + panel * lanes);
    }
  }
  for (int panel = 0; panel < panels; ++panel) strip.prefetch_upcoming(first + panel);

  Vector sums[rows * panels];
#pragma GCC unroll 24
  for (int sum = 0; sum < rows * panels; ++sum) sums[sum] = Vector{};
  const T* a = strip.a.data;
  const T* b = strip.b + first * strip.panel_step;
  if (strip.depth <= 0) __builtin_unreachable();
  for (std::int64_t left = strip.depth; left > 0; --left, a += strip.a.column_stride, b += strip.b_stride) {
    Vector line[panels];
#pragma GCC unroll 4
    for (int panel = 0; panel < panels; ++panel) line[panel] = load(b + panel * strip.panel_step);
#pragma GCC unroll 24
    for (int sum = 0; sum < rows * panels; ++sum) {
      sums[sum] = multiply_add(a[sum / panels * strip.a.row_stride], line[sum % panels], sums[sum]);
    }
  }

  const T weight = strip.weight;
  const std::int64_t c_stride = strip.c_stride;
  T* c = strip.c + first * lanes;
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row, c = opaque_pointer(c + c_stride)) {
#pragma GCC unroll 4
    for (int panel = 0; panel < panels; ++panel) {
      const Vector sum = sums[row * panels + panel];
      store(c + panel * lanes, weight != 0 ? multiply_add(weight, sum, load(c + panel * lanes)) : sum);
    }
  }
}
// NOLINTEND(modernize-avoid-c-arrays)

template <class T, int rows>
constexpr std::array by_panels{multiply_panels<T, rows, 1>, multiply_panels<T, rows, 2>, multiply_panels<T, rows, 3>,
                               multiply_panels<T, rows, 4>};

}  // namespace

template <class T>
bool multiply_wide_strip(const ProductStrip<T>& strip, std::int64_t rows) {
  static constexpr std::array by_rows{by_panels<T, 1>, by_panels<T, 2>, by_panels<T, 3>,
                                      by_panels<T, 4>, by_panels<T, 5>, by_panels<T, 6>};
  static_assert(by_rows.size() == strip_rows && by_rows[0].size() == most_panels);
  if (!__builtin_cpu_supports("avx512f")) return false;
  for (std::int64_t first = 0, count = 0; first < strip.panels; first += count) {
    const std::int64_t left = strip.panels - first;
    count = left == most_panels + 1 ? 3 : std::min<std::int64_t>(left, most_panels);  // One alone is slow.
    by_rows[rows - 1][count - 1](strip, first);
  }
  return true;
}
#else
template <class T>
bool multiply_wide_strip(const ProductStrip<T>& /*strip*/, std::int64_t /*rows*/) {
  return false;
}
#endif

template bool multiply_wide_strip(const ProductStrip<float>& strip, std::int64_t rows);
template bool multiply_wide_strip(const ProductStrip<double>& strip, std::int64_t rows);

}  // namespace rp::cpu
