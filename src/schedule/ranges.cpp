#include "schedule/ranges.h"

#include <algorithm>
#include <cstring>

#include "codegen/evaluate.h"

namespace rp::schedule {
namespace {

using Bound = Range::Bound;

constexpr Range any_integer{-(Bound{1} << 64), Bound{1} << 64};

Range hull(const Range& a, const Range& b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range range_of_product(const Range& a, const Range& b) {
  const Range narrow = range_of(DType::Int64);
  if (!a.is_within(narrow) || !b.is_within(narrow)) return any_integer;
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Range range_of_bits(const Range& both) {
  Bound reach = 1;
  while (reach <= both.high || -reach > both.low) reach *= 2;
  return {both.low < 0 ? -reach : 0, reach - 1};
}

Bound floor_of(Bound x, Bound divisor) { return x < 0 ? ~(~x / divisor) : x / divisor; }

}  // namespace

Range range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const Bound count = Bound{1} << (is_integer(dtype) ? 8 * item_size(dtype) : 32);
  return is_unsigned(dtype) ? Range{0, count - 1} : Range{-count / 2, count / 2 - 1};
}

Range range_of(DType dtype, const std::byte* element) {
  if (!is_integer(dtype)) return range_of(dtype);
  codegen::Word word = 0;
  std::memcpy(&word, element, static_cast<std::size_t>(item_size(dtype)));
  const Bound value = is_unsigned(dtype) ? Bound{word} : static_cast<std::int64_t>(codegen::narrowed(word, dtype));
  return {value, value};
}

Range unwrapped_range(Kernel kernel, const std::array<Range, 3>& inputs) {
  const auto& [a, b, c] = inputs;
  if (kernel == Kernel::And && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
  }
  // clang-format off
  switch (kernel) {
    case Kernel::Copy:        return a;
    case Kernel::Negative:    return {-a.high, -a.low};
    case Kernel::Invert:      return {~a.high, ~a.low};
    case Kernel::Abs:         return {0, std::max(-a.low, a.high)};
    case Kernel::Sign:        return {a.low < 0 ? -1 : 0, 1};
    case Kernel::Add:         return {a.low + b.low, a.high + b.high};
    case Kernel::Subtract:    return {a.low - b.high, a.high - b.low};
    case Kernel::Multiply:    return range_of_product(a, b);
    case Kernel::Maximum:     return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Kernel::Minimum:     return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kernel::And:
    case Kernel::Or:
    case Kernel::Xor:         return range_of_bits(hull(a, b));
    case Kernel::ShiftLeft:   return range_of_product(a, {Bound{1} << b.low, Bound{1} << b.low});
    case Kernel::ShiftRight:  return {a.low >> b.low, a.high >> b.low};
    case Kernel::FloorDivide: return {floor_of(a.low, b.low), floor_of(a.high, b.low)};
    case Kernel::Remainder:   return {0, b.low - 1};
    case Kernel::Where:       return hull(b, c);
    default:                  return any_integer;
  }
  // clang-format on
}

}  // namespace rp::schedule
