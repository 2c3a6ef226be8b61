// The element types of tensors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rp {

// clang-format off
enum class DType : std::uint8_t {
  Bool, Int32, Int64, Float32, Float64,  // These have the fastest loops.
  Int8, Int16, UInt8, UInt16, UInt32, UInt64, Complex64, Complex128,
};
// clang-format on

// Ordered as NumPy promotes: a later kind absorbs an earlier one.
enum class DTypeKind : std::uint8_t { Bool, Unsigned, Signed, Float, Complex };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  std::uint8_t size;
};

// One row per DType, in the enum's order.
inline constexpr std::array<DTypeInfo, 13> dtype_table{{
    {DType::Bool, "bool", DTypeKind::Bool, 1},
    {DType::Int32, "int32", DTypeKind::Signed, 4},
    {DType::Int64, "int64", DTypeKind::Signed, 8},
    {DType::Float32, "float32", DTypeKind::Float, 4},
    {DType::Float64, "float64", DTypeKind::Float, 8},
    {DType::Int8, "int8", DTypeKind::Signed, 1},
    {DType::Int16, "int16", DTypeKind::Signed, 2},
    {DType::UInt8, "uint8", DTypeKind::Unsigned, 1},
    {DType::UInt16, "uint16", DTypeKind::Unsigned, 2},
    {DType::UInt32, "uint32", DTypeKind::Unsigned, 4},
    {DType::UInt64, "uint64", DTypeKind::Unsigned, 8},
    {DType::Complex64, "complex64", DTypeKind::Complex, 8},
    {DType::Complex128, "complex128", DTypeKind::Complex, 16},
}};

constexpr const DTypeInfo& info(DType dtype) { return dtype_table[static_cast<std::size_t>(dtype)]; }
constexpr std::int64_t item_size(DType dtype) { return info(dtype).size; }
inline constexpr std::int64_t max_item_size = 16;

constexpr bool is_float(DType dtype) { return info(dtype).kind == DTypeKind::Float; }
constexpr bool is_complex(DType dtype) { return info(dtype).kind == DTypeKind::Complex; }
constexpr bool is_inexact(DType dtype) { return info(dtype).kind >= DTypeKind::Float; }  // It can have a derivative.
constexpr bool is_unsigned(DType dtype) { return info(dtype).kind == DTypeKind::Unsigned; }
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_inexact(dtype); }

// The dtype of a real part.
constexpr DType real_type(DType dtype) {
  return dtype == DType::Complex64 ? DType::Float32 : dtype == DType::Complex128 ? DType::Float64 : dtype;
}

// There must be such a dtype.
constexpr DType dtype_with(DTypeKind kind, std::size_t size) {
  std::size_t row = 0;
  while (dtype_table[row].kind != kind || dtype_table[row].size != size) ++row;
  return dtype_table[row].dtype;
}

}  // namespace rp
