// The element types of tensors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rp {

enum class DType : std::uint8_t { Bool, Int32, Int64, Float32, Float64 };

// Ordered as NumPy promotes: a later kind absorbs an earlier one.
enum class DTypeKind : std::uint8_t { Bool, Signed, Float };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  std::uint8_t size;
};

// One row per DType, in the enum's order.
inline constexpr std::array<DTypeInfo, 5> dtype_table{{
    {DType::Bool, "bool", DTypeKind::Bool, 1},
    {DType::Int32, "int32", DTypeKind::Signed, 4},
    {DType::Int64, "int64", DTypeKind::Signed, 8},
    {DType::Float32, "float32", DTypeKind::Float, 4},
    {DType::Float64, "float64", DTypeKind::Float, 8},
}};

constexpr const DTypeInfo& info(DType dtype) { return dtype_table[static_cast<std::size_t>(dtype)]; }
constexpr std::int64_t item_size(DType dtype) { return info(dtype).size; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == DTypeKind::Float; }

}  // namespace rp
