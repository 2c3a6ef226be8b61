// Products of a large row-major matrix with vectors, a band of its rows at a time.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/matmul/matmul.h"

namespace rp::cpu {

// How the rows are cut for the product of a row with the matrix. Each part is summed by itself, so threads can share
// them. None of it depends on the number of threads.
struct Bands {
  std::int64_t rows;  // Of a band, which stays in the second cache.
  std::int64_t unit;  // Parts begin at multiples of this.
  std::int64_t parts;
};
inline constexpr std::int64_t max_band_rows = 512;

// Nothing if such a product does not go by bands.
std::optional<Bands> bands_for(std::int64_t rows, std::int64_t columns, std::int64_t row_stride, DType dtype);

// Work on each band just before the product reads it, which may compute that band's share of the row.
struct BandWork {
  const std::byte* column;  // First the band is multiplied by this column, into its share of `results`.
  std::byte* results;
  // Then this is called, unless it is null, for the rows from each multiple of `max_band_rows`.
  void (*then)(const void* context, std::int64_t first_row);
  const void* context;
};

// For floats, where m is 1. The elements of c and of the vectors of `work` are adjacent.
void multiply_by_bands(const Product& product, DType dtype, const BandWork* work = nullptr);

}  // namespace rp::cpu
