// The logarithms and powers of two that `pow` looks up. The compiler works them out, in fixed point.
#pragma once

#include <array>
#include <cstdint>

namespace rp::cpu::power_tables {

inline constexpr int index_bits = 7;
inline constexpr int size = 1 << index_bits;
// The bits of the least number in the first row of `logarithms`, which is about the root of a half. The rows take equal
// stretches of bits from there, and 1 is in the middle of its own.
inline constexpr std::uint64_t lowest_bits = 0x3fe6'9000'0000'0000;

struct Logarithm {
  double inverse;  // About that of the row's numbers. It is so short that its product with any, less 1, is exact.
  double high;     // With `low`, the logarithm of 1 / inverse. It is a multiple of 2^-42.
  double low;
  double padding = 0;
};
struct Power {
  double high;
  double share;  // Of `high`, that it falls short by.
};

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

// In units of 2^-100, as 2 atanh((a - b) / (a + b)).
constexpr Wide log_of_ratio(int a, int b) {
  Wide sum = 0;
  Wide term = (Wide{2} << 100) * (a - b) / (a + b);
  for (int odd = 1; term != 0; odd += 2) {
    sum += term / odd;
    term = term * (a - b) * (a - b) / (a + b) / (a + b);
  }
  return sum;
}

inline constexpr auto logarithms = [] {
  constexpr int row_of_one = 75;
  std::array<Logarithm, size> rows{};
  for (int row = 0; row < size; ++row) {
    const int denominator = row < row_of_one ? size : 2 * size;
    const int middle = 2 * size * size / denominator + row - row_of_one;
    const int numerator = (2 * size * size + middle / 2) / middle;
    const Wide exact = log_of_ratio(denominator, numerator);
    const Wide high = (exact + (Wide{1} << 57)) >> 58;
    rows[row] = {static_cast<double>(numerator) / denominator, static_cast<double>(high) * 0x1p-42,
                 static_cast<double>(exact - (high << 58)) * 0x1p-100};
  }
  return rows;
}();

// 2^(row / size).
inline constexpr auto powers = [] {
  std::array<Power, size> rows{};
  for (int row = 0; row < size; ++row) {
    const auto x = static_cast<UnsignedWide>(log_of_ratio(2, 1) * row / size >> 36);  // In units of 2^-64.
    Wide exact = Wide{1} << 64;
    UnsignedWide term = x;
    for (unsigned order = 2; term != 0; ++order) {
      exact += static_cast<Wide>(term);
      term = (term * x >> 64U) / order;
    }
    const auto high = static_cast<double>(exact);
    rows[row] = {high * 0x1p-64, static_cast<double>(exact - static_cast<Wide>(high)) / high};
  }
  return rows;
}();

}  // namespace rp::cpu::power_tables
