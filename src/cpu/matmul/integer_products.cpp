#include "cpu/matmul/integer_products.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/loops/loops.h"

namespace rp::cpu {
namespace {

constexpr std::int64_t shortest_run = 32;
constexpr std::int64_t longest_run = 512;

}  // namespace

bool try_integer_product(const Product& product, DType dtype) {
  const auto& [m, n, k, a, b, c] = product;
  const bool adds_rows = n >= shortest_run && b.column_stride == 1 && c.column_stride == 1;
  const bool takes_dots = k >= 2 * shortest_run && a.column_stride == 1 && b.row_stride == 1;
  if (!adds_rows && !takes_dots) return false;
  const std::int64_t item = item_size(dtype);
  const auto at = [item](const Matrix& matrix, std::int64_t row, std::int64_t column) {
    return matrix.data + (row * matrix.row_stride + column * matrix.column_stride) * item;
  };
  const Loop multiply = find_loop(Kernel::Multiply, dtype, dtype, adds_rows ? 2 : 0);
  const Loop add = find_loop(Kernel::Add, dtype, dtype, 0);
  const Fold sum = find_fold(Kernel::Sum, dtype);
  if (multiply == nullptr) return false;
  alignas(64) std::array<std::byte, longest_run * sizeof(std::int64_t)> terms;
  for (std::int64_t row = 0; row < m; ++row) {
    for (std::int64_t column = 0; column < n; column += adds_rows ? longest_run : 1) {
      const std::int64_t width = adds_rows ? std::min(longest_run, n - column) : 1;
      std::byte* const totals = at(c, row, column);
      std::memset(totals, 0, static_cast<std::size_t>(width * item));
      for (std::int64_t inner = 0; inner < k; inner += adds_rows ? 1 : longest_run) {
        const std::int64_t count = adds_rows ? width : std::min(longest_run, k - inner);
        multiply(terms.data(), at(b, inner, column), at(a, row, inner), nullptr, count);
        alignas(8) std::array<std::byte, sizeof(std::int64_t)> dot;
        if (!adds_rows) sum(dot.data(), terms.data(), 1, 0, count, item);
        add(totals, totals, adds_rows ? terms.data() : dot.data(), nullptr, width);
      }
    }
  }
  return true;
}

}  // namespace rp::cpu
