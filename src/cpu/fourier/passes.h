// Fourier transforms of lengths that have only small factors, by Stockham's passes on vectors.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace rp::cpu::fourier {

using Complex = std::complex<double>;

inline constexpr std::int64_t max_radix = 43;  // A pass takes time in proportion to its radix.

// exp(-2 pi i k / n), which is exact at quarter turns.
Complex unit_root(std::int64_t k, std::int64_t n);

// Adjacent elements, with `pitch` of them from one line's start to the next.
struct Lines {
  Complex* data;
  std::int64_t count;
  std::int64_t pitch;
};

// Any number of threads may use one at once. A line gets the same bits among any others.
struct Passes {
  explicit Passes(std::int64_t length);

  // In place, and not scaled.
  void transform(const Lines& lines, bool inverse) const;

  std::int64_t length;
  // If the lanes of a vector take a line's elements in turn, a pass has that many times fewer. Otherwise each lane has
  // a line of its own.
  std::int64_t pass_length;
  std::vector<Complex> roots;  // Of unity, for that length.
  std::vector<double>
      lane_roots;  // Those that join the lanes. For each but the first, its real parts and then the others.
};

}  // namespace rp::cpu::fourier
