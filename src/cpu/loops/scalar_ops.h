// What the elementwise kernels mean for one element, where that is more than a C++ operator. Nothing here can trap.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "cpu/loops/element_types.h"

namespace rp::cpu::scalar {

// Integers wrap around, which C++ only promises of unsigned ones.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::common_type_t<unsigned, std::make_unsigned_t<T>>>(x);
  } else {
    return x;
  }
}

template <class T>
T add(T a, T b) {
  if constexpr (std::is_same_v<T, Bool>) return a | b;
  return static_cast<T>(wrapping(a) + wrapping(b));
}
template <class T>
T subtract(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}
template <class T>
T multiply(T a, T b) {
  if constexpr (std::is_same_v<T, Bool>) return static_cast<T>(a != 0) & static_cast<T>(b != 0);
  return static_cast<T>(wrapping(a) * wrapping(b));
}
template <class T>
T negative(T x) {
  return static_cast<T>(-wrapping(x));
}
template <class T>
T abs(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::fabs(x);
  return x > 0 ? x : negative(x);
}
template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}
template <class T>
bool less(T a, T b) {
  if constexpr (std::is_same_v<T, Bool>) return a == 0 && b != 0;
  return a < b;
}
template <class T>
T sign(T x) {
  return is_nan(x) ? x : static_cast<T>(static_cast<int>(x > T{0}) - static_cast<int>(T{0} > x));
}
template <class T>
T invert(T x) {
  return static_cast<T>(std::is_same_v<T, Bool> ? x ^ 1 : ~x);
}
template <class T>
T maximum(T a, T b) {
  const T greater = a > b ? a : b;  // On its own, this needs no branch.
  return is_nan(a) ? a : greater;
}
template <class T>
T minimum(T a, T b) {
  const T less = a < b ? a : b;
  return is_nan(a) ? a : less;
}

template <std::integral T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}
template <std::integral T>
T fmod(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}
template <std::integral T>
T gcd(T a, T b) {
  while (b != 0) a = std::exchange(b, fmod(a, b));
  return abs(a);
}
template <std::integral T>
T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest > 0) != (b > 0) ? static_cast<T>(rest + b) : rest;
}
template <std::integral T>
T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if (is_minus_one(b)) return negative(a);
  return a / b - static_cast<T>(a % b != 0 && (a > 0) != (b > 0));
}
template <std::floating_point T>
T remainder(T a, T b) {
  const T rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}
template <std::floating_point T>
T floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  T quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T below = std::floor(quotient);
  return quotient - below > T{0.5} ? below + 1 : below;
}

template <std::integral T>
T power(T base, T exponent) {
  T result = 1;
  for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 == 1) result = multiply(result, base);
  }
  return result;
}
// A factor beyond this is scaled down by it, so that a product overflows only if its reciprocal is 0.
template <std::floating_point T>
inline constexpr T large_factor = sizeof(T) == 4 ? 0x1p60 : 0x1p500;
// One division, so that 10 to the power of -2 is 0.01.
template <std::floating_point T>
T inverse_product(T a, T b) {
  const T scale = std::fabs(b) > large_factor<T> ? 1 / large_factor<T> : 1;
  return scale / (a * (b * scale));
}
// The common exponents take the steps of their vector loops, so that a result does not depend on which loop ran.
template <std::floating_point T>
T power(T base, T exponent) {
  const auto root = [base] { return std::isinf(base) ? std::fabs(base) : std::fabs(std::sqrt(base)); };
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 4) return (base * base) * (base * base);
  if (exponent == -1) return 1 / base;
  if (exponent == -2) return inverse_product(base, base);
  if (exponent == 0.5) return root();
  if (exponent == -0.5) return 1 / root();
  if (exponent == 1.5) return root() * std::fabs(base);
  if (exponent == -1.5) return inverse_product(root(), std::fabs(base));
  if (exponent == -2.5) return inverse_product(root(), std::fabs(base)) / std::fabs(base);
  return std::pow(base, exponent);
}

template <class T>
T shift_left(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << b) : 0;
}
template <class T>
T shift_right(T a, T b) {
  if (std::is_unsigned_v<T> && wrapping(b) >= 8 * sizeof(T)) return 0;
  return a >> (wrapping(b) < 8 * sizeof(T) ? static_cast<int>(b) : 8 * size_of<T> - 1);
}

// C leaves it to the CPU what becomes of a float that an integer cannot hold, and so does NumPy. On Arm an integer of
// four or eight bytes gets the nearest that it can hold, and zero for a NaN. Elsewhere, as on x86, such an integer with
// a sign gets its lowest. Other integers wrap one of those.
#ifdef __aarch64__
inline constexpr bool casts_saturate = true;
#else
inline constexpr bool casts_saturate = false;
#endif

template <class T>
void raise_invalid() {
  volatile T zero = 0;
  zero = 0 / zero;
}

template <class To, class From>
To saturated(From x) {
  using Limits = std::numeric_limits<To>;
  constexpr From end = 2 * static_cast<From>(Limits::max() / 2 + 1);
  if (std::trunc(x) >= static_cast<From>(Limits::min()) && x < end) return static_cast<To>(x);
  raise_invalid<From>();
  return x < 0 ? Limits::min() : x > 0 ? Limits::max() : 0;
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<To, Bool> || std::is_same_v<From, Bool>) {
    return static_cast<To>(x != 0);
  } else if constexpr (casts_saturate && std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Short = std::conditional_t<std::is_signed_v<To>, std::int32_t, std::uint32_t>;
    return static_cast<To>(saturated<std::conditional_t<sizeof(To) == 8, To, Short>>(x));
  } else if constexpr (std::is_unsigned_v<To> && sizeof(To) >= 4 && std::is_floating_point_v<From>) {
    return x >= 0x1p63 && x < 0x1p64 ? static_cast<To>(static_cast<std::uint64_t>(x))
                                     : static_cast<To>(convert<std::int64_t>(x));
  } else if constexpr (sizeof(To) < 4 && std::is_floating_point_v<From>) {
    return static_cast<To>(convert<std::int32_t>(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To lowest = std::numeric_limits<To>::min();
    if (std::fabs(x) < -static_cast<From>(lowest)) return static_cast<To>(x);
    raise_invalid<From>();
    return lowest;
  } else {
    return static_cast<To>(x);
  }
}

inline constexpr std::array<int, 8> threefry_rotations{13, 15, 26, 6, 17, 29, 16, 24};
inline constexpr std::uint32_t threefry_parity = 0x1BD11BDA;

inline std::int64_t threefry(std::int64_t key, std::int64_t counter) {
  const auto low = [](std::int64_t word) { return static_cast<std::uint32_t>(word); };
  const auto high = [](std::int64_t word) { return static_cast<std::uint32_t>(wrapping(word) >> 32U); };
  const std::array<std::uint32_t, 3> keys{low(key), high(key), low(key) ^ high(key) ^ threefry_parity};
  std::uint32_t x = low(counter) + keys[0];
  std::uint32_t y = high(counter) + keys[1];
#pragma GCC unroll 20
  for (std::uint32_t round = 0; round < 20; ++round) {
    x += y;
    y = std::rotl(y, threefry_rotations[round % 8]) ^ x;
    if (round % 4 == 3) {
      const std::uint32_t injection = round / 4 + 1;
      x += keys[injection % 3];
      y += keys[(injection + 1) % 3] + injection;
    }
  }
  return static_cast<std::int64_t>(std::uint64_t{y} << 32U | x);
}

}  // namespace rp::cpu::scalar
