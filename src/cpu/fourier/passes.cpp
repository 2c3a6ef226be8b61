#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/small_array.h"
#include "core/thread_pool.h"
#include "core/workspace.h"
#include "cpu/fourier/passes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fourier/passes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_numbers-inl.h"
#include "cpu/simd/vector_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace {

using fourier::Complex;
using fourier::Passes;
using N = Numbers<true>;

constexpr std::int64_t element = 2 * double_lanes;  // Doubles in an element of a pass.
constexpr std::int64_t elements_per_task = 2048;

HWY_INLINE N repeat(const Complex& x) { return N::repeat(reinterpret_cast<const double*>(&x), 1); }
HWY_INLINE N times_minus_i(const N& x) { return {x.im, hn::Neg(x.re)}; }

// With the parts exchanged before and after, a transform becomes its inverse.
HWY_INLINE N exchanged(const N& x, bool inverse) { return inverse ? N{x.im, x.re} : x; }

// The transform of `radix` elements. `roots` has those of unity for it at every `step`. A `fixed` radix is not 0.
template <int fixed>
HWY_INLINE void butterfly(N* x, std::int64_t radix, const Complex* roots, std::int64_t step) {
  if constexpr (fixed == 2) {
    x[1] = std::exchange(x[0], x[0] + x[1]) - x[1];
  } else if constexpr (fixed == 4) {
    const N even_sum = x[0] + x[2];
    const N even_difference = x[0] - x[2];
    const N odd_sum = x[1] + x[3];
    const N odd_difference = times_minus_i(x[1] - x[3]);
    x[0] = even_sum + odd_sum;
    x[1] = even_difference + odd_difference;
    x[2] = even_sum - odd_sum;
    x[3] = even_difference - odd_difference;
  } else if constexpr (fixed != 1) {
    const std::int64_t half = radix / 2;
    std::array<N, (fixed != 0 ? fixed : fourier::max_radix) / 2 + 1> sums;
    std::array<N, sums.size()> differences;
    const N first = x[0];
#pragma GCC unroll 2
    for (std::int64_t j = 1; j <= half; ++j) {
      sums[j] = x[j] + x[radix - j];
      differences[j] = times_minus_i(x[radix - j] - x[j]);
      x[0] = x[0] + sums[j];
    }
#pragma GCC unroll 2
    for (std::int64_t k = 1; k <= half; ++k) {
      N even = first + sums[1] * repeated(roots[k * step].real());
      N odd = differences[1] * repeated(roots[k * step].imag());
      for (std::int64_t j = 2, turn = k; j <= half; ++j) {
        turn += turn + k < radix ? k : k - radix;
        even = even + sums[j] * repeated(roots[turn * step].real());
        odd = odd + differences[j] * repeated(roots[turn * step].imag());
      }
      x[k] = even + odd;
      x[radix - k] = even - odd;
    }
  }
}

struct Pass {
  const double* from;
  double* to;
  const Complex* roots;
  std::int64_t radix;
  std::int64_t count;   // Of butterflies.
  std::int64_t stride;  // The product of the earlier radices.
};

template <int fixed>
void run_butterflies(const Pass pass, std::int64_t begin, std::int64_t end) {
  const std::int64_t radix = fixed != 0 ? fixed : pass.radix;
  for (std::int64_t first = begin - begin % pass.stride; first < end; first += pass.stride) {
    for (std::int64_t i = std::max(first, begin); i < std::min(first + pass.stride, end); ++i) {
      std::array<N, fixed != 0 ? fixed : fourier::max_radix> x;
#pragma GCC unroll 5
      for (std::int64_t j = 0; j < radix; ++j) x[j] = N::load(pass.from + (i + j * pass.count) * element);
      butterfly<fixed>(x.data(), radix, pass.roots, pass.count);
      double* to = pass.to + (i + first * (radix - 1)) * element;
#pragma GCC unroll 5
      for (std::int64_t j = 0; j < radix; ++j) {
        (j == 0 || first == 0 ? x[j] : x[j] * repeat(pass.roots[first * j])).store(to + j * pass.stride * element);
      }
    }
  }
}

// Calls `work` on ranges of `count` items, of so many elements each.
template <class Work>
void share(std::int64_t count, std::int64_t elements, const Work& work) {
  if (count * elements <= elements_per_task) return work(0, count);
  const std::int64_t tasks = divide_up(count * elements, elements_per_task);
  parallel_for(tasks, 2 * count * elements,
               [&](std::int64_t task) { work(count * task / tasks, count * (task + 1) / tasks); });
}

// Returns which of the two holds the result.
double* run_passes(const Passes& passes, double* from, double* to) {
  for (std::int64_t stride = 1, left = passes.pass_length; left > 1; std::swap(from, to)) {
    std::int64_t radix = left % 4 == 0 ? 4 : 2;
    while (left % radix != 0) ++radix;
    const Pass pass{from, to, passes.roots.data(), radix, passes.pass_length / radix, stride};
    constexpr std::array by_radix{run_butterflies<2>, run_butterflies<3>, run_butterflies<4>, run_butterflies<5>};
    const auto run = radix <= 5 ? by_radix[radix - 2] : run_butterflies<0>;
    share(pass.count, radix, [&](std::int64_t begin, std::int64_t end) { run(pass, begin, end); });
    stride *= radix;
    left /= radix;
  }
  return from;
}

void deal_to_lanes(const Complex* line, double* to, bool inverse, std::int64_t begin, std::int64_t end) {
  for (std::int64_t i = begin; i < end; ++i) {
    N x;
    hn::LoadInterleaved2(DoubleTag(), reinterpret_cast<const double*>(line + i * double_lanes), x.re, x.im);
    exchanged(x, inverse).store(to + i * element);
  }
}

// The last pass, whose butterflies go across the lanes, on groups of as many elements as there are lanes. The last
// group also takes what is left over.
void join_lanes(const Passes& passes, const double* from, Complex* line, bool inverse, std::int64_t begin,
                std::int64_t end) {
  const std::int64_t count = passes.pass_length;
  const std::int64_t stop = end == count / double_lanes ? count : end * double_lanes;
  const double* const roots = passes.lane_roots.data();
  for (std::int64_t next = begin * double_lanes; next < stop; next += double_lanes) {
    const std::int64_t first = std::min(next, count - double_lanes);
    std::array<double, element * double_lanes> square;
    transpose_square(DoubleTag(), square.data(), element, from + first * element, element);
    transpose_square(DoubleTag(), square.data() + double_lanes, element, from + first * element + double_lanes,
                     element);
    std::array<N, double_lanes> x;
#pragma GCC unroll 4
    for (std::int64_t lane = 0; lane < double_lanes; ++lane) {
      x[lane] = N::load(square.data() + lane * element);
      if (lane > 0) x[lane] = x[lane] * N::load(roots + 2 * (lane - 1) * count + first, count);
    }
    butterfly<double_lanes>(x.data(), double_lanes, nullptr, 0);
#pragma GCC unroll 4
    for (std::int64_t lane = 0; lane < double_lanes; ++lane) {
      const N y = exchanged(x[lane], inverse);
      hn::StoreInterleaved2(y.re, y.im, DoubleTag(), reinterpret_cast<double*>(line + lane * count + first));
    }
  }
}

// Spare lanes repeat the last line.
void transform_abreast(const Passes& passes, const fourier::Lines& lines, bool inverse, double* room, double* spare) {
  const std::int64_t real = inverse ? double_lanes : 0;
  const std::int64_t imaginary = double_lanes - real;
  for (std::int64_t lane = 0; lane < double_lanes; ++lane) {
    const Complex* line = lines.data + std::min(lane, lines.count - 1) * lines.pitch;
    for (std::int64_t i = 0; i < passes.length; ++i) {
      room[i * element + real + lane] = line[i].real();
      room[i * element + imaginary + lane] = line[i].imag();
    }
  }
  const double* result = run_passes(passes, room, spare);
  for (std::int64_t lane = 0; lane < lines.count; ++lane) {
    for (std::int64_t i = 0; i < passes.length; ++i) {
      lines.data[lane * lines.pitch + i] = {result[i * element + real + lane], result[i * element + imaginary + lane]};
    }
  }
}

}  // namespace

std::int64_t count_lanes() { return double_lanes; }

void transform_lines(const Passes& passes, const fourier::Lines& lines, bool inverse) {
  const std::int64_t count = passes.pass_length;
  SmallArray<double, 128> memory(static_cast<std::size_t>(2 * count * element));
  double* const room = memory.data();
  double* const spare = room + count * element;
  const bool is_abreast = count == passes.length;
  for (std::int64_t done = 0; done < lines.count; done += is_abreast ? double_lanes : 1) {
    Complex* const line = lines.data + done * lines.pitch;
    if (is_abreast) {
      transform_abreast(passes, {line, std::min(double_lanes, lines.count - done), lines.pitch}, inverse, room, spare);
      continue;
    }
    share(count, 1, [&](std::int64_t begin, std::int64_t end) { deal_to_lanes(line, room, inverse, begin, end); });
    const double* result = run_passes(passes, room, spare);
    share(count / double_lanes, double_lanes,
          [&](std::int64_t begin, std::int64_t end) { join_lanes(passes, result, line, inverse, begin, end); });
  }
}

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

fourier::Complex fourier::unit_root(std::int64_t k, std::int64_t n) {
  const std::int64_t quarters = (8 * k + n) / (2 * n);
  const double angle = std::numbers::pi / 2 * static_cast<double>(quarters * n - 4 * k) / static_cast<double>(n);
  Complex root(std::cos(angle), std::sin(angle));
  for (std::int64_t turn = 0; turn < quarters; ++turn) root = {root.imag(), -root.real()};
  return root;
}

fourier::Passes::Passes(std::int64_t length_) : length(length_), pass_length(length_) {
  const std::int64_t lanes = REPRISE_FOR_THIS_CPU(count_lanes)();
  if (length % lanes == 0 && length >= lanes * lanes) pass_length /= lanes;
  std::vector<Complex> all(static_cast<std::size_t>(length));
  for (std::int64_t k = 0; k < length; ++k) {
    const bool turns = length % 4 == 0 && k >= length / 4;
    all[k] = turns ? Complex(all[k - length / 4].imag(), -all[k - length / 4].real()) : unit_root(k, length);
  }
  const std::int64_t dealt = length / pass_length;
  roots.resize(pass_length);
  lane_roots.resize(2 * (length - pass_length));
  for (std::int64_t k = 0; k < pass_length; ++k) {
    roots[k] = all[k * dealt];
    for (std::int64_t lane = 1; lane < dealt; ++lane) {
      lane_roots[(2 * lane - 2) * pass_length + k] = all[k * lane].real();
      lane_roots[(2 * lane - 1) * pass_length + k] = all[k * lane].imag();
    }
  }
}

void fourier::Passes::transform(const Lines& lines, bool inverse) const {
  REPRISE_FOR_THIS_CPU(transform_lines)(*this, lines, inverse);
}

}  // namespace rp::cpu
#endif
