// The C++ types behind dtypes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "reprise/dtype.h"

namespace rp::cpu {

using Bool = std::uint8_t;  // 0 or 1.

template <class T>
inline constexpr DType dtype_of = std::is_same_v<T, Bool>           ? DType::Bool
                                  : std::is_same_v<T, std::int32_t> ? DType::Int32
                                  : std::is_same_v<T, std::int64_t> ? DType::Int64
                                  : std::is_same_v<T, float>        ? DType::Float32
                                                                    : DType::Float64;

template <class T>
inline constexpr std::int64_t size_of = sizeof(T);

template <class... T>
struct Types {
  // Calls `visit.operator()<T>()` for each type.
  template <class Visit>
  static void each(const Visit& visit) {
    (visit.template operator()<T>(), ...);
  }
};
using Floats = Types<float, double>;
using Integers = Types<std::int32_t, std::int64_t>;
using Numbers = Types<std::int32_t, std::int64_t, float, double>;
using Bits = Types<Bool, std::int32_t, std::int64_t>;
using AllTypes = Types<Bool, std::int32_t, std::int64_t, float, double>;

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}
template <class T>
const T* as(const std::byte* data) {
  return reinterpret_cast<const T*>(data);
}

}  // namespace rp::cpu
