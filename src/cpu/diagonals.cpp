#include "cpu/diagonals.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "cpu/loops/element_types.h"

namespace rp::cpu {
namespace {

// Laying a matrix out takes as long as about ten products.
constexpr std::int64_t uses_before_layout = 16;
constexpr std::int64_t least_mean_height = 4;
constexpr std::int64_t most_laid_out_entries = 1 << 16;  // Beyond this the kernel's threads gain more.

bool is_adjacent_column(const Array& array) {
  return array.dtype == DType::Float64 && array.rank == 2 && array.shape[1] == 1 && array.strides[0] == 1;
}

// None if an entry is outside the matrix, or if there would be too many.
std::vector<Strip> strips_of(std::span<const Array> inputs, std::int64_t height, std::int64_t width) {
  const auto count = static_cast<std::size_t>(inputs[0].shape[0]);
  const std::span rows(as<std::int32_t>(inputs[0].data), count);
  const std::span columns(as<std::int32_t>(inputs[1].data), count);
  const std::span values(as<double>(inputs[2].data), count);
  std::vector<std::size_t> starts(static_cast<std::size_t>(height) + 1);
  for (std::size_t entry = 0; entry < count; ++entry) {
    if (rows[entry] < 0 || rows[entry] >= height || columns[entry] < 0 || columns[entry] >= width) return {};
    ++starts[rows[entry]];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::size_t> order(count);
  for (std::size_t entry = count; entry-- > 0;) order[--starts[rows[entry]]] = entry;
  const auto entries_of = [&](std::int64_t row) {
    return std::span(order).subspan(starts[row], starts[row + 1] - starts[row]);
  };
  const auto bits_at = [&](std::size_t entry) { return std::bit_cast<std::uint64_t>(values[entry]); };
  const auto is_one_further = [&](std::size_t a, std::size_t b) { return columns[a] + 1 == columns[b]; };

  std::vector<Strip> strips;
  for (std::int64_t first = 0, end = 1; first < height; first = end++) {
    while (end < height && std::ranges::equal(entries_of(end - 1), entries_of(end), is_one_further)) ++end;
    if (std::ssize(strips) * least_mean_height >= height) return {};
    Strip& strip = strips.emplace_back(Strip{first, end - first, {}, {}, true});
    for (std::int64_t row = first + 1; row < end && strip.is_even; ++row)
      strip.is_even = std::ranges::equal(entries_of(first), entries_of(row), {}, bits_at, bits_at);
    for (std::size_t diagonal = 0; diagonal < entries_of(first).size(); ++diagonal) {
      strip.first_columns.push_back(columns[entries_of(first)[diagonal]]);
      for (std::int64_t row = first; row < (strip.is_even ? first + 1 : end); ++row)
        strip.values.push_back(values[entries_of(row)[diagonal]]);
    }
  }
  return strips;
}

}  // namespace

bool RepeatedProduct::try_run(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  const std::array<const std::byte*, 3> addresses{inputs[0].data, inputs[1].data, inputs[2].data};
  if (std::exchange(addresses_, addresses) != addresses) {
    uses_ = 0;
    strips_.clear();
  }
  if (++uses_ == uses_before_layout) {
    const auto is_list = [](const Array& array) { return array.rank == 1 && array.strides[0] == 1; };
    if (std::ranges::all_of(inputs.first(3), is_list) && is_adjacent_column(inputs[3]) && is_adjacent_column(output) &&
        inputs[0].shape[0] > 0 && inputs[0].shape[0] <= most_laid_out_entries)
      strips_ = strips_of(inputs, output.shape[0], inputs[3].shape[0]);
  }
  if (strips_.empty()) return false;
  multiply_strips(strips_, kernel == Kernel::StrongSparseProduct, as<double>(inputs[3].data), as<double>(output.data));
  return true;
}

}  // namespace rp::cpu
