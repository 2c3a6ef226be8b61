// Conversions and divisions that vectors can do only on numbers of moderate size, which most are.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/loops/block_loops.h"

namespace rp::cpu::blocks {

template <class T>
using Word = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

// Zero just if the magnitude is below 2^bits, or is that of the lowest integer of so many bits and a sign.
template <int bits, class T>
Word<T> excess(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr Word<T> sign = std::bit_cast<Word<T>>(-T{0});
    constexpr auto limit = std::bit_cast<Word<T>>(static_cast<T>(std::int64_t{1} << bits));
    return ((std::bit_cast<Word<T>>(x) & ~sign) + (sign - limit)) & sign;
  } else if constexpr (std::is_signed_v<T>) {
    return (static_cast<Word<T>>(x) + (Word<T>{1} << bits)) >> bits >> 1U;
  } else {
    return static_cast<Word<T>>(x) >> bits;
  }
}

// A block of elements gets `quick` if `misfit` is zero for all of them, and otherwise `plain`.
template <class Out, class Misfit, class Quick, class Plain>
void fill_by_range(std::byte* out, std::int64_t count, const Misfit misfit, const Quick quick, const Plain plain) {
  constexpr int block = 32;
  for (std::int64_t first = 0; first < count; first += block) {
    decltype(misfit(0)) misfits = count - first < block ? 1 : 0;
    if (misfits == 0) {
      for (int lane = 0; lane < block; ++lane) misfits |= misfit(first + lane);
    }
    if (misfits == 0) {
#ifndef __clang__
#pragma GCC ivdep
#endif
      for (int lane = 0; lane < block; ++lane) as<Out>(out)[first + lane] = static_cast<Out>(quick(first + lane));
    } else {
      for (std::int64_t i = first; i < std::min(first + block, count); ++i) as<Out>(out)[i] = plain(i);
    }
  }
}

// Between a float and an integer, by way of an int32.
template <class To, class From>
void convert_by_range(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/,
                      std::int64_t count) {
  const From* x = as<From>(a);
  const auto misfit = [x](std::int64_t i) {
    if constexpr (scalar::casts_saturate && std::is_floating_point_v<From> && std::is_unsigned_v<To>) {
      return excess<31>(x[i]) | Word<From>{x[i] < 0};
    } else {
      return excess<31>(x[i]);
    }
  };
  fill_by_range<To>(
      out, count, misfit, [x](std::int64_t i) { return static_cast<std::int32_t>(x[i]); },
      [x](std::int64_t i) { return scalar::convert<To>(x[i]); });
}

// Each half of an int64 becomes the low bits of a double, and only their sum is rounded.
struct JoinHalves {
  double operator()(std::int64_t x) const {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
    const auto bits = static_cast<std::uint64_t>(x);
    const auto high = std::bit_cast<double>(bits >> 32U ^ std::bit_cast<std::uint64_t>(0x1p84 + 0x1p63));
    const auto low = std::bit_cast<double>((bits & 0xFFFFFFFFU) | std::bit_cast<std::uint64_t>(0x1p52));
    const double sum = high - (0x1p84 + 0x1p63 + 0x1p52) + low;
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) & (bits | ~sign));  // Zero has no sign.
  }
};

// FloorDivide or Remainder. The quotient of two floats has the right whole part, if they hold the integers exactly.
template <Kernel kernel, class T, bool repeats, class Plain>
void divide_by_range(std::byte* out, const std::byte* a, const std::byte* b, std::int64_t count, const Plain plain) {
  using Real = std::conditional_t<sizeof(T) < 4, float, double>;
  const auto x = reader<T, false>(a);
  const auto y = reader<T, repeats>(b);
  const auto misfit = [=](std::int64_t i) { return excess<30>(x(i)) | excess<30>(y(i)) | Word<T>{y(i) == 0}; };
  const auto quick = [=](std::int64_t i) {
    const auto dividend = static_cast<std::int32_t>(x(i));  // NOLINT(bugprone-signed-char-misuse): it is a number.
    const auto divisor = static_cast<std::int32_t>(y(i));   // NOLINT(bugprone-signed-char-misuse)
    const auto quotient = static_cast<std::int32_t>(static_cast<Real>(dividend) / static_cast<Real>(divisor));
    const std::int32_t rest = dividend - quotient * divisor;
    const std::int32_t borrow = (rest ^ divisor) >> 31 & -static_cast<std::int32_t>(rest != 0);
    return kernel == Kernel::FloorDivide ? quotient + borrow : rest + (divisor & borrow);
  };
  fill_by_range<T>(out, count, misfit, quick, [=](std::int64_t i) { return plain(x(i), y(i)); });
}

}  // namespace rp::cpu::blocks
