#include "cpu/matmul/bands.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/thread_pool.h"
#include "core/workspace.h"
#include "cpu/loops/loops.h"

namespace rp::cpu {
namespace {

constexpr std::int64_t min_banded_bytes = 256 * 1024;
constexpr std::int64_t band_bytes = 256 * 1024;
constexpr std::int64_t min_band_rows = 16;
constexpr std::int64_t min_parts = 8;  // With room for fewer, threads share the columns instead.
constexpr std::int64_t max_parts = 16;

std::int64_t total_bytes(std::int64_t columns, DType dtype) {
  return divide_up(columns * item_size(dtype), cache_line) * cache_line;
}

}  // namespace

std::optional<Bands> bands_for(std::int64_t rows, std::int64_t columns, std::int64_t row_stride, DType dtype) {
  const std::int64_t row_bytes = total_bytes(columns, dtype);
  if (columns < 8 || row_stride < columns || rows < min_parts * min_band_rows) return std::nullopt;
  if (rows * row_bytes < min_banded_bytes || min_parts * row_bytes > kernel_scratch_bytes) return std::nullopt;
  const auto fitting = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(band_bytes / row_bytes)));
  const std::int64_t band = std::clamp(fitting, min_band_rows, max_band_rows);
  const std::int64_t unit = rows >= min_parts * max_band_rows ? max_band_rows : band;
  return Bands{band, unit, std::min({divide_up(rows, unit), max_parts, kernel_scratch_bytes / row_bytes})};
}

void multiply_by_bands(const Product& product, DType dtype, const BandWork* work) {
  const Bands bands = bands_for(product.k, product.n, product.b.row_stride, dtype).value();
  const VectorProducts routines = vector_products(dtype);
  const std::int64_t item = item_size(dtype);
  const std::int64_t pitch = total_bytes(product.n, dtype);
  const std::int64_t units = divide_up(product.k, bands.unit);
  const std::int64_t step = work != nullptr && work->then != nullptr ? max_band_rows : bands.rows;
  std::byte* const totals = kernel_scratch();
  parallel_for(bands.parts, product.k * product.n * item / 40, [&](std::int64_t part) {
    const Matrix total{totals + part * pitch, 0, 1};
    std::memset(total.data, 0, static_cast<std::size_t>(pitch));
    const std::int64_t end = std::min(units * (part + 1) / bands.parts * bands.unit, product.k);
    for (std::int64_t row = units * part / bands.parts * bands.unit; row < end; row += bands.rows) {
      const Matrix band{product.b.data + row * product.b.row_stride * item, product.b.row_stride, 1};
      if (work != nullptr && row % step == 0) {
        routines.row_by_columns({1,
                                 std::min(step, end - row),
                                 product.n,
                                 {const_cast<std::byte*>(work->column), 0, 1},
                                 band.transposed(),
                                 {work->results + row * item, 0, 1}});
        if (work->then != nullptr) work->then(work->context, row);
      }
      const Matrix weights{product.a.data + row * product.a.column_stride * item, 0, product.a.column_stride};
      routines.add_rows({1, product.n, std::min(bands.rows, end - row), weights, band, total});
    }
  });
  const Loop add = find_loop(Kernel::Add, dtype, dtype, 0);
  for (std::int64_t part = 1; part < bands.parts; ++part)
    add(totals, totals, totals + part * pitch, nullptr, product.n);
  std::memcpy(product.c.data, totals, static_cast<std::size_t>(product.n * item));
}

}  // namespace rp::cpu
