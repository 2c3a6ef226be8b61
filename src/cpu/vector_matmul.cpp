// Floating-point matrix products on Highway. A tile of c stays in registers while a strip of a, read where it lies,
// meets a panel of b. The order of each element's sum depends only on k, so any split of c gives the same bits.
#include "cpu/targets.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "cpu/element_types.h"
#include "cpu/matmul.h"
#include "cpu/walk.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector_matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops a vector's attributes.

constexpr int strip_rows = 6;
constexpr std::int64_t max_depth = 384;                 // Of one pass along k: a strip of a stays in the first cache.
constexpr std::int64_t packed_b_bytes = 256 * 1024;     // Stays in the second cache.
constexpr std::int64_t packed_a_rows = 8 * strip_rows;  // Whole cache lines of a transposed a.

struct alignas(64) Scratch {
  std::array<std::byte, packed_b_bytes> b;
  std::array<std::byte, packed_a_rows*(max_depth + 1) * sizeof(double)> a;
};

Scratch& scratch() {
  thread_local const std::unique_ptr<Scratch> memory = std::make_unique_for_overwrite<Scratch>();
  return *memory;
}

template <class T>
struct Products {
  using D = hn::CappedTag<T, 32 / sizeof(T)>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));
  static constexpr std::int64_t item = sizeof(T);
  static constexpr std::int64_t panel_columns = 2 * lanes;

  struct Strided {
    T* data;
    std::int64_t row_stride;
    std::int64_t column_stride;

    Strided from(std::int64_t row, std::int64_t column) const {
      return {data + row * row_stride + column * column_stride, row_stride, column_stride};
    }
  };
  static Strided typed(const Matrix& matrix) { return {as<T>(matrix.data), matrix.row_stride, matrix.column_stride}; }

  static HWY_INLINE V load(const T* data) { return hn::LoadU(D(), data); }
  static HWY_INLINE void put(V value, T* data, bool accumulate) {
    hn::StoreU(accumulate ? hn::Add(load(data), value) : value, D(), data);
  }

  // One strip of a by one panel of b, whose rows hold whole vectors.
  struct Tile {
    Strided a;
    const T* b;
    std::int64_t b_stride;
    Strided c;
    std::int64_t depth;
    std::int64_t columns;
    bool accumulate;
  };

  static HWY_NOINLINE void put_ragged(const Tile& tile, const T* values, int rows) {
    for (int row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < tile.columns; ++column) {
        T& target = *tile.c.from(row, column).data;
        const T value = values[row * panel_columns + column];
        target = tile.accumulate ? target + value : value;
      }
    }
  }

  template <int rows, int vectors>
  static void multiply_tile(const Tile& tile) {
    V sums[rows * vectors];
#pragma GCC unroll 12
    for (int sum = 0; sum < rows * vectors; ++sum) sums[sum] = hn::Zero(D());
    const T* a = tile.a.data;
    const T* b = tile.b;
#pragma GCC unroll 2
    for (std::int64_t left = tile.depth; left > 0; --left, a += tile.a.column_stride, b += tile.b_stride) {
      const V first = load(b);
      const V second = load(b + (vectors - 1) * lanes);
#pragma GCC unroll 6
      for (int row = 0; row < rows; ++row) {
        const V factor = hn::Set(D(), a[row * tile.a.row_stride]);
        sums[row * vectors] = hn::MulAdd(factor, first, sums[row * vectors]);
        if constexpr (vectors == 2) sums[row * 2 + 1] = hn::MulAdd(factor, second, sums[row * 2 + 1]);
      }
    }
    std::array<T, rows * panel_columns> values;
    const bool whole = tile.columns == vectors * lanes && tile.c.column_stride == 1;
    T* const target = whole ? tile.c.data : values.data();
    const std::int64_t stride = whole ? tile.c.row_stride : panel_columns;
    const bool accumulate = whole && tile.accumulate;
#pragma GCC unroll 12
    for (int sum = 0; sum < rows * vectors; ++sum) {
      put(sums[sum], target + sum / vectors * stride + sum % vectors * lanes, accumulate);
    }
    if (!whole) put_ragged(tile, values.data(), rows);
  }

  template <int vectors>
  static constexpr std::array<void (*)(const Tile&), strip_rows> tiles{
      multiply_tile<1, vectors>, multiply_tile<2, vectors>, multiply_tile<3, vectors>,
      multiply_tile<4, vectors>, multiply_tile<5, vectors>, multiply_tile<6, vectors>};

  // Transposes a square of `lanes` columns, each with adjacent elements, into rows of a panel.
  static HWY_INLINE void transpose_square(T* panel, const T* from, std::int64_t stride) {
#if HWY_TARGET == HWY_AVX2
    constexpr hn::Half<D> half;
    constexpr int side = lanes / 2;
#pragma GCC unroll 2
    for (int first = 0; first < lanes; first += side) {
      V rows[side];
#pragma GCC unroll 4
      for (int column = 0; column < side; ++column) {
        rows[column] = hn::Combine(D(), hn::LoadU(half, from + (column + side) * stride + first),
                                   hn::LoadU(half, from + column * stride + first));
      }
#pragma GCC unroll 2
      for (int width = 1; width < side; width *= 2) {
        V mixed[side];
#pragma GCC unroll 2
        for (int pair = 0; pair < side / 2; ++pair) {
          mixed[2 * pair] = hn::InterleaveLower(D(), rows[pair], rows[pair + side / 2]);
          mixed[2 * pair + 1] = hn::InterleaveUpper(D(), rows[pair], rows[pair + side / 2]);
        }
#pragma GCC unroll 4
        for (int row = 0; row < side; ++row) rows[row] = mixed[row];
      }
#pragma GCC unroll 4
      for (int row = 0; row < side; ++row) hn::StoreU(rows[row], D(), panel + (first + row) * panel_columns);
    }
#else
    for (int row = 0; row < lanes; ++row) {
      for (int column = 0; column < lanes; ++column) panel[row * panel_columns + column] = from[column * stride + row];
    }
#endif
  }

  // Packs one panel of any layout, padding it with zeros.
  static void pack_panel(T* panel, const Strided& b, std::int64_t depth, std::int64_t columns) {
    std::int64_t row = 0;
    if (b.row_stride == 1 && columns == panel_columns) {
      for (; row + lanes <= depth; row += lanes) {
        transpose_square(panel + row * panel_columns, b.from(row, 0).data, b.column_stride);
        transpose_square(panel + row * panel_columns + lanes, b.from(row, lanes).data, b.column_stride);
      }
    }
    for (; row < depth; ++row) {
      T* target = panel + row * panel_columns;
      hn::StoreU(hn::Zero(D()), D(), target);
      hn::StoreU(hn::Zero(D()), D(), target + lanes);
      for (std::int64_t column = 0; column < columns; ++column) target[column] = *b.from(row, column).data;
    }
  }

  // Packs the columns of b from `first` on, each panel at `packed + column * depth`.
  static void pack_b(T* packed, const Strided& b, std::int64_t depth, std::int64_t first, std::int64_t columns) {
    const std::int64_t adjacent = b.column_stride == 1 ? columns - columns % panel_columns : first;
    for (std::int64_t top = 0; first < adjacent && top < depth; top += 8) {
      for (std::int64_t column = first; column < adjacent; column += panel_columns) {
        for (std::int64_t row = top; row < std::min(top + 8, depth); ++row) {
          T* target = packed + column * depth + row * panel_columns;
          const T* source = b.data + row * b.row_stride + column;
          hn::StoreU(load(source), D(), target);
          hn::StoreU(load(source + lanes), D(), target + lanes);
        }
      }
    }
    for (std::int64_t column = adjacent; column < columns; column += panel_columns) {
      pack_panel(packed + column * depth, b.from(0, column), depth, std::min(panel_columns, columns - column));
    }
  }

  // A transposed a with long columns would keep evicting itself from the cache. Its strips are packed one after
  // another.
  static T* pack_a(const Strided& a, std::int64_t depth) {
    T* packed = as<T>(scratch().a.data());
    for (std::int64_t inner = 0; inner < depth; ++inner) {
#pragma GCC unroll 8
      for (std::int64_t row = 0; row < packed_a_rows; row += strip_rows) {
        std::memcpy(packed + row * (depth + 1) + inner * strip_rows, a.data + inner * a.column_stride + row,
                    strip_rows * sizeof(T));
      }
    }
    return packed;
  }

  static void multiply_block(const Strided& a, const Strided& b, const Strided& c, std::int64_t rows,
                             std::int64_t columns, std::int64_t depth, bool accumulate) {
    // Packing pays only if the panels are used often and b is not already compact.
    const bool in_place = b.column_stride == 1 && (rows <= 4 * strip_rows || depth * b.row_stride <= 4096);
    const std::int64_t unpacked = in_place ? columns - columns % panel_columns : 0;
    T* packed = unpacked < columns ? as<T>(scratch().b.data()) : nullptr;
    if (packed != nullptr) pack_b(packed, b, depth, unpacked, columns);
    const bool repack = a.row_stride == 1 && depth * a.column_stride > 4096 && columns > 2 * panel_columns;
    for (std::int64_t top = 0; top < rows; top += packed_a_rows) {
      const std::int64_t height = std::min(packed_a_rows, rows - top);
      T* const band = repack && height == packed_a_rows ? pack_a(a.from(top, 0), depth) : nullptr;
      for (std::int64_t row = 0, strip = 0; row < height; row += strip) {
        const std::int64_t left = height - row;
        strip = left <= strip_rows ? left : left <= 9 ? (left + 1) / 2 : strip_rows;  // Thin strips are slow.
        Tile tile{band == nullptr ? a.from(top + row, 0) : Strided{band + row * (depth + 1), 1, strip_rows},
                  nullptr,
                  0,
                  c,
                  depth,
                  0,
                  accumulate};
        for (std::int64_t column = 0; column < columns; column += panel_columns) {
          tile.b = column < unpacked ? b.data + column : packed + column * depth;
          tile.b_stride = column < unpacked ? b.row_stride : panel_columns;
          tile.c.data = c.from(top + row, column).data;
          tile.columns = std::min(panel_columns, columns - column);
          (tile.columns > lanes ? tiles<2> : tiles<1>)[strip - 1](tile);
        }
      }
    }
  }

  static void general(const Product& product) {
    const std::int64_t depth =
        product.k <= max_depth ? product.k : divide_up(product.k, divide_up(product.k, max_depth));
    std::int64_t width = divide_up(product.n, panel_columns) * panel_columns;
    if (width * depth * item > packed_b_bytes) {
      const std::int64_t panels = width / panel_columns;
      width = divide_up(panels, divide_up(panels, packed_b_bytes / (depth * panel_columns * item))) * panel_columns;
    }
    for (std::int64_t column = 0; column < product.n; column += width) {
      for (std::int64_t inner = 0; inner < product.k; inner += depth) {
        multiply_block(typed(product.a).from(0, inner), typed(product.b).from(inner, column),
                       typed(product.c).from(0, column), product.m, std::min(width, product.n - column),
                       std::min(depth, product.k - inner), inner > 0);
      }
    }
  }

  // The last vector starts at `last`, so that it may overlap the one before. Even and odd rows are summed apart.
  template <int vectors>
  static void weigh_rows(const Strided& a, const Strided& b, T* c, std::int64_t depth, std::int64_t last,
                         bool accumulate) {
    const auto start = [last](int vector) { return vector == vectors - 1 ? last : vector * lanes; };
    V sums[2 * vectors];
#pragma GCC unroll 10
    for (int sum = 0; sum < 2 * vectors; ++sum) sums[sum] = hn::Zero(D());
    const auto add_row = [&](std::int64_t row, V* totals) HWY_ATTR {
      const V factor = hn::Set(D(), a.data[row * a.column_stride]);
#pragma GCC unroll 5
      for (int vector = 0; vector < vectors; ++vector) {
        totals[vector] = hn::MulAdd(factor, load(b.data + row * b.row_stride + start(vector)), totals[vector]);
      }
    };
    for (std::int64_t row = 0; row + 1 < depth; row += 2) {
      add_row(row, sums);
      add_row(row + 1, sums + vectors);
    }
    if (depth % 2 == 1) add_row(depth - 1, sums);
#pragma GCC unroll 5
    for (int vector = 0; vector < vectors; ++vector) {
      sums[vector] = hn::Add(sums[vector], sums[vectors + vector]);
      if (accumulate) sums[vector] = hn::Add(load(c + start(vector)), sums[vector]);
    }
#pragma GCC unroll 5
    for (int vector = 0; vector < vectors; ++vector) hn::StoreU(sums[vector], D(), c + start(vector));
  }

  static void row_by_rows(const Product& product) {
    constexpr std::array routines{weigh_rows<1>, weigh_rows<2>, weigh_rows<3>, weigh_rows<4>, weigh_rows<5>};
    const std::int64_t depth = std::abs(product.b.row_stride) > 64 ? 16 : 512;  // Few enough streams to prefetch.
    for (std::int64_t inner = 0; inner < product.k; inner += depth) {
      for (std::int64_t column = 0, width = 0; column < product.n; column += width) {
        width = product.n - column <= 5 * lanes ? product.n - column : 4 * lanes;
        routines[divide_up(width, lanes) - 1](typed(product.a).from(0, inner), typed(product.b).from(inner, column),
                                              as<T>(product.c.data) + column, std::min(depth, product.k - inner),
                                              width - lanes, inner > 0);
      }
    }
  }

  template <int count>
  static HWY_INLINE void dot_columns(const Product& product, std::int64_t first) {
    const T* a = as<T>(product.a.data);
    const T* b = typed(product.b).from(0, first).data;
    const std::int64_t stride = product.b.column_stride;
    V sums[2 * count];
#pragma GCC unroll 8
    for (int sum = 0; sum < 2 * count; ++sum) sums[sum] = hn::Zero(D());
    const auto add_part = [&](std::int64_t inner, V* totals, auto keep) HWY_ATTR {
      const V factor = keep(load(a + inner));
#pragma GCC unroll 4
      for (int column = 0; column < count; ++column) {
        totals[column] = hn::MulAdd(factor, keep(load(b + column * stride + inner)), totals[column]);
      }
    };
    const auto whole = [](V x) HWY_ATTR { return x; };
    std::int64_t inner = 0;
    for (; inner + 2 * lanes <= product.k; inner += 2 * lanes) {
      add_part(inner, sums, whole);
      add_part(inner + lanes, sums + count, whole);
    }
    if (inner + lanes <= product.k) add_part(inner, sums, whole);
    if (const std::int64_t rest = product.k % lanes; rest > 0) {
      const auto seen = hn::FirstN(D(), static_cast<std::size_t>(lanes - rest));
      add_part(product.k - lanes, sums + count, [&](V x) HWY_ATTR { return hn::IfThenZeroElse(seen, x); });
    }
    T* c = as<T>(product.c.data) + first;
#pragma GCC unroll 4
    for (int column = 0; column < count; ++column) {
      c[column] = hn::GetLane(hn::SumOfLanes(D(), hn::Add(sums[column], sums[count + column])));
    }
  }

  static void row_by_columns(const Product& given) {
    const Product product = given;  // A copy, which no store to c can change.
    std::int64_t column = 0;
    for (; column + 4 <= product.n; column += 4) dot_columns<4>(product, column);
    for (; column < product.n; ++column) dot_columns<1>(product, column);
  }

  static constexpr VectorProducts routines{general, row_by_rows, row_by_columns};
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace

VectorProducts products_for(DType dtype) {
  return dtype == DType::Float32 ? Products<float>::routines : Products<double>::routines;
}

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

VectorProducts vector_products(DType dtype) { return REPRISE_FOR_THIS_CPU(products_for)(dtype); }

}  // namespace rp::cpu
#endif
