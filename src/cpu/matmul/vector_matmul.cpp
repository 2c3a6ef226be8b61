// Floating-point matrix products on Highway. A tile of c stays in registers while a strip of a, read where it lies,
// meets a panel of b. The order of each element's sum depends only on k, so any split of c gives the same bits.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/workspace.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/walk.h"
#include "cpu/matmul/matmul.h"
#include "cpu/matmul/product_strip.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/vector_matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops a vector's attributes.

constexpr std::int64_t cache_way = 4096;  // Addresses this far apart compete for the first cache.

struct alignas(64) Scratch {
  std::array<std::byte, max_block_bytes> b;
  std::array<std::byte, band_rows*(max_block_depth + 2) * sizeof(double)> a;
};
static_assert(sizeof(Scratch) <= kernel_scratch_bytes);

constinit thread_local std::uint64_t packed_name = 0;  // Of the block in this thread's scratch memory.

Scratch& scratch() { return *as<Scratch>(kernel_scratch()); }

template <class T>
struct Products {
  using D = hn::CappedTag<T, 32 / sizeof(T)>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));
  static constexpr std::int64_t item = sizeof(T);
  static constexpr std::int64_t panel_columns = 2 * lanes;

  using Strided = StridedMatrix<T>;
  using Strip = ProductStrip<T>;

  static Strided typed(const Matrix& matrix) { return {as<T>(matrix.data), matrix.row_stride, matrix.column_stride}; }

  static HWY_INLINE V load(const T* data) { return hn::LoadU(D(), data); }
  static HWY_INLINE V weighed(T weight, V x, V total) { return hn::MulAdd(hn::Set(D(), weight), x, total); }

  template <int rows, int vectors>
  static void multiply_strip(const Strip& strip) {
    const std::int64_t a_stride = strip.a.row_stride;
    for (std::int64_t panel = 0; panel < strip.panels; ++panel) {
      if (strip.depth >= min_prefetching_depth) {
        T* c = strip.c + panel * panel_columns + vectors * lanes - 1;
#pragma GCC unroll 6
        for (int row = 0; row < rows; ++row, c = opaque_pointer(c + strip.c_stride)) __builtin_prefetch(c);
      }
      strip.prefetch_upcoming(panel);
      V sums[rows * vectors];
#pragma GCC unroll 12
      for (int sum = 0; sum < rows * vectors; ++sum) sums[sum] = hn::Zero(D());
      const T* a = strip.a.data;
      const T* b = strip.b + panel * strip.panel_step;
      if (strip.depth <= 0) __builtin_unreachable();
#pragma GCC unroll 2
      for (std::int64_t left = strip.depth; left > 0; --left, a += strip.a.column_stride, b += strip.b_stride) {
        const V first = load(b);
        const V second = load(b + (vectors - 1) * lanes);
#pragma GCC unroll 6
        for (int row = 0; row < rows; ++row) {
          const V factor = hn::Set(D(), a[row * a_stride]);
          sums[row * vectors] = hn::MulAdd(factor, first, sums[row * vectors]);
          if constexpr (vectors == 2) sums[row * 2 + 1] = hn::MulAdd(factor, second, sums[row * 2 + 1]);
        }
      }
      T* c = strip.c + panel * panel_columns;
      strip.weight != 0 ? put<rows, vectors, true>(sums, c, strip.c_stride, strip.weight)
                        : put<rows, vectors, false>(sums, c, strip.c_stride, 0);
    }
  }

  template <int rows, int vectors, bool accumulate>
  static HWY_INLINE void put(const V* sums, T* c, std::int64_t stride, T weight) {
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row, c = opaque_pointer(c + stride)) {
#pragma GCC unroll 2
      for (int vector = 0; vector < vectors; ++vector) {
        const V sum = sums[row * vectors + vector];
        hn::StoreU(accumulate ? weighed(weight, sum, load(c + vector * lanes)) : sum, D(), c + vector * lanes);
      }
    }
  }

  template <int vectors>
  static constexpr std::array<void (*)(const Strip&), strip_rows> strips{
      multiply_strip<1, vectors>, multiply_strip<2, vectors>, multiply_strip<3, vectors>,
      multiply_strip<4, vectors>, multiply_strip<5, vectors>, multiply_strip<6, vectors>};

  // One panel, into any number of columns of c in any layout.
  static void multiply_ragged(Strip strip, const Strided& c, std::int64_t rows, std::int64_t columns) {
    std::array<T, strip_rows * panel_columns> values;
    const T weight = std::exchange(strip.weight, 0);
    strip.c = values.data();
    strip.c_stride = panel_columns;
    strip.panels = 1;
    (columns > lanes ? strips<2> : strips<1>)[rows - 1](strip);
    for (std::int64_t row = 0; row < rows; ++row) {
      const T* from = values.data() + row * panel_columns;
      T* to = c.from(row, 0).data;
      if (c.column_stride != 1) {
        for (std::int64_t column = 0; column < columns; ++column, to += c.column_stride) {
          *to = weight != 0 ? *to + weight * from[column] : from[column];
        }
        continue;
      }
      for (std::int64_t left = columns; left > 0; left -= lanes, from += lanes, to += lanes) {
        const V sum = weight != 0 ? weighed(weight, load(from), load_first(D(), to, left)) : load(from);
        left >= lanes ? hn::StoreU(sum, D(), to) : store_first(D(), sum, to, left);
      }
    }
  }

  // Packs one panel of any layout, padding it with zeros.
  static HWY_NOINLINE void pack_panel(T* panel, const Strided& b, std::int64_t depth, std::int64_t columns) {
    if (b.column_stride == 1) {
      for (std::int64_t row = 0; row < depth; ++row, panel += panel_columns) {
        const T* source = b.from(row, 0).data;
        hn::StoreU(load_first(D(), source, columns), D(), panel);
        if (columns > lanes) hn::StoreU(load_first(D(), source + lanes, columns - lanes), D(), panel + lanes);
      }
      return;
    }
    for (std::int64_t left = 0; left < columns; left += lanes) {
      const std::int64_t width = std::min(lanes, columns - left);
      std::int64_t row = 0;
      for (; b.row_stride == 1 && width == lanes && row + lanes <= depth; row += lanes) {
        transpose_square(D(), panel + row * panel_columns + left, panel_columns, b.from(row, left).data,
                         b.column_stride);
      }
      for (; row < depth; ++row) {
        T* target = panel + row * panel_columns + left;
        hn::StoreU(hn::Zero(D()), D(), target);
        for (std::int64_t column = 0; column < width; ++column) target[column] = *b.from(row, left + column).data;
      }
    }
  }

  // Packs the columns of b from `first` on, each panel at `packed + column * depth`.
  static HWY_NOINLINE void pack_b(T* packed, const Strided& b, std::int64_t depth, std::int64_t first,
                                  std::int64_t columns) {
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
  static HWY_NOINLINE T* pack_a(const Strided& a, std::int64_t depth) {
    T* packed = as<T>(scratch().a.data());
    for (std::int64_t inner = 0; inner < depth; ++inner) {
      const T* column = a.data + inner * a.column_stride;
#pragma GCC unroll 3
      for (std::int64_t row = 0; row < band_rows; row += cache_line / item) {
        __builtin_prefetch(column + band_rows + row + cache_line / item - 1);
      }
#pragma GCC unroll 4
      for (std::int64_t row = 0; row < band_rows; row += strip_rows) {
        std::memcpy(packed + row * (depth + 2) + inner * strip_rows, column + row, strip_rows * sizeof(T));
      }
    }
    return packed;
  }

  // Rows a multiple of `cache_way` apart would do the same.
  static Strided stagger_rows(const Strided& a, std::int64_t rows, std::int64_t depth) {
    T* packed = as<T>(scratch().a.data());
    for (std::int64_t row = 0; row < rows; ++row) {
      std::memcpy(packed + row * max_block_depth, a.from(row, 0).data, depth * sizeof(T));
    }
    return {packed, max_block_depth, 1};
  }

  static void block(const Product& product, const BlockUse& use) {
    const Strided a = typed(product.a);
    const Strided b = typed(product.b);
    const Strided c = typed(product.c);
    const std::int64_t depth = product.k;
    const std::int64_t columns = product.n;
    // Packing pays if the panels are used often and b is not already compact, or if each row of b has its own pages.
    const bool is_thin = use.all_rows <= band_rows && std::abs(b.row_stride) * item <= cache_way;
    const bool in_place = b.column_stride == 1 && (is_thin || depth * std::abs(b.row_stride) <= 4096);
    const std::int64_t whole = columns - columns % panel_columns;
    const std::int64_t unpacked = !in_place ? 0 : columns % lanes == 0 ? columns : whole;
    T* packed = unpacked < columns ? as<T>(scratch().b.data()) : nullptr;
    if (packed != nullptr && (std::exchange(packed_name, use.name) != use.name || use.name == 0)) {
      pack_b(packed, b, depth, unpacked, columns);
    }
    const auto from_column = [&](Strip strip, std::int64_t column) {
      const bool is_packed = column >= unpacked;
      strip.b = is_packed ? packed + column * depth : b.data + column;
      strip.b_stride = is_packed ? panel_columns : b.row_stride;
      strip.panel_step = is_packed ? panel_columns * depth : panel_columns;
      return strip;
    };
    const std::int64_t direct = c.column_stride == 1 ? whole : 0;
    Strip strip = from_column({.c_stride = c.row_stride, .depth = depth, .panels = direct / panel_columns}, 0);
    strip.weight = use.update == Update::Replace ? 0 : use.update == Update::Add ? 1 : -1;
    const bool repack = a.row_stride == 1 && depth * std::abs(a.column_stride) > 4096 && columns > 2 * panel_columns;
    const bool stagger = a.column_stride == 1 && a.row_stride * item % cache_way == 0 && columns > 4 * panel_columns;
    const bool is_far = a.column_stride == 1 && use.all_rows * a.row_stride * item > 2 * max_block_bytes;
    strip.upcoming_stride = a.row_stride;
    T* band = nullptr;
    for (std::int64_t row = 0, rows = 0; row < product.m; row += rows) {
      const std::int64_t left = product.m - row;
      if (repack && row % band_rows == 0) band = left >= band_rows ? pack_a(a.from(row, 0), depth) : nullptr;
      // Thin strips are slow.
      rows = band != nullptr || left > 9 ? strip_rows : left > strip_rows ? (left + 1) / 2 : left;
      strip.a = band != nullptr ? Strided{band + row % band_rows * (depth + 2), 1, strip_rows}
                : stagger       ? stagger_rows(a.from(row, 0), rows, depth)
                                : a.from(row, 0);
      strip.c = c.from(row, 0).data;
      if (is_far) strip.upcoming = a.from(row + rows, 0).data;
      if (direct > 0 && !(panel_columns * item == 64 && multiply_wide_strip(strip, rows))) strips<2>[rows - 1](strip);
      for (std::int64_t column = direct; column < columns; column += panel_columns) {
        multiply_ragged(from_column(strip, column), c.from(row, column), rows,
                        std::min(panel_columns, columns - column));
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

  // The rows of b may be the windows of a filter, each one element after the last. Weights that are a vector apart then
  // meet the same vectors of the signal, so each is loaded once for several of them.
  static constexpr std::int64_t min_slid_columns = 32;
  static constexpr std::int64_t max_slid_depth = 512;
  static constexpr int slid_vectors = std::min<int>(8, min_slid_columns / lanes);

  template <int taps>
  static HWY_INLINE void weigh_windows(V* sums, const Strided& a, const T* signal, std::int64_t first) {
    V weights[taps];
#pragma GCC unroll 4
    for (int tap = 0; tap < taps; ++tap) weights[tap] = hn::Set(D(), a.data[(first + tap * lanes) * a.column_stride]);
#pragma GCC unroll 11
    for (int place = 0; place < slid_vectors + taps - 1; ++place) {
      const V x = load(signal + first + place * lanes);
#pragma GCC unroll 4
      for (int tap = 0; tap < taps; ++tap) {
        const int sum = place - tap;
        if (sum >= 0 && sum < slid_vectors) sums[sum] = hn::MulAdd(weights[tap], x, sums[sum]);
      }
    }
  }

  static void row_by_windows(const Product& given) {
    const Product product = given;  // A copy, which no store to c can change.
    const Strided a = typed(product.a);
    for (std::int64_t next = 0; next < product.n; next += slid_vectors * lanes) {
      const std::int64_t column = std::min(next, product.n - slid_vectors * lanes);
      const T* signal = as<T>(product.b.data) + column;
      V sums[slid_vectors];
#pragma GCC unroll 8
      for (int sum = 0; sum < slid_vectors; ++sum) sums[sum] = hn::Zero(D());
      for (std::int64_t phase = 0; phase < lanes; ++phase) {
        std::int64_t first = phase;
        for (; first + 2 * lanes < product.k; first += 3 * lanes) weigh_windows<3>(sums, a, signal, first);
        if (first + lanes < product.k) {
          weigh_windows<2>(sums, a, signal, first);
        } else if (first < product.k) {
          weigh_windows<1>(sums, a, signal, first);
        }
      }
#pragma GCC unroll 8
      for (int sum = 0; sum < slid_vectors; ++sum) {
        hn::StoreU(sums[sum], D(), as<T>(product.c.data) + column + sum * lanes);
      }
    }
  }

  template <bool adds>
  static void row_by_rows(const Product& product) {
    if (!adds && product.b.row_stride == 1 && product.n >= min_slid_columns && product.k <= max_slid_depth) {
      return row_by_windows(product);
    }
    constexpr std::array routines{weigh_rows<1>, weigh_rows<2>, weigh_rows<3>, weigh_rows<4>, weigh_rows<5>};
    const std::int64_t depth = std::abs(product.b.row_stride) > 64 ? 16 : 512;  // Few enough streams to prefetch.
    for (std::int64_t inner = 0; inner < product.k; inner += depth) {
      for (std::int64_t column = 0, width = 0; column < product.n; column += width) {
        width = product.n - column <= 5 * lanes ? product.n - column : 4 * lanes;
        routines[divide_up(width, lanes) - 1](typed(product.a).from(0, inner), typed(product.b).from(inner, column),
                                              as<T>(product.c.data) + column, std::min(depth, product.k - inner),
                                              width - lanes, adds || inner > 0);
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
      c[column] = across_lanes(D(), hn::Add(sums[column], sums[count + column]),
                               [](auto x, auto y) HWY_ATTR { return hn::Add(x, y); });
    }
  }

  static void row_by_columns(const Product& given) {
    const Product product = given;  // A copy, which no store to c can change.
    std::int64_t column = 0;
    for (; column + 4 <= product.n; column += 4) dot_columns<4>(product, column);
    for (; column < product.n; ++column) dot_columns<1>(product, column);
  }

  static constexpr VectorProducts routines{block, row_by_rows<false>, row_by_rows<true>, row_by_columns};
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
