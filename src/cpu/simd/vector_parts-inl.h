// Loads, stores and folds of masks and of less than a whole vector. Highway includes this once per target, hence the
// toggling guard.
#if defined(REPRISE_CPU_VECTOR_PARTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_CPU_VECTOR_PARTS_INL_H
#undef REPRISE_CPU_VECTOR_PARTS_INL_H
#else
#define REPRISE_CPU_VECTOR_PARTS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The other lanes are zero. `count` is at least 1, and may be more than a vector holds.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D tag, const hn::TFromD<D>* data, std::int64_t count) {
#if HWY_TARGET == HWY_AVX2
  // A masked load may fault on a lane that it leaves out, so it must not reach into the next page.
  constexpr std::uintptr_t page = 4096;
  const auto wanted = hn::FirstN(tag, static_cast<std::size_t>(count));
  if (HWY_LIKELY(reinterpret_cast<std::uintptr_t>(data) % page <= page - sizeof(hn::Vec<D>))) {
    return hn::MaskedLoad(wanted, tag, data);
  }
  constexpr hn::RebindToSigned<D> integers;
  const auto positions = hn::IfThenElseZero(hn::RebindMask(integers, wanted), hn::Iota(integers, 0));
  return hn::IfThenElseZero(wanted, hn::GatherIndex(tag, data, positions));
#else
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> padded{};
  for (std::int64_t lane = 0; lane < std::ssize(padded) && lane < count; ++lane) padded[lane] = data[lane];
  return hn::LoadU(tag, padded.data());
#endif
}

// `count` is less than a vector holds. It stores by halves, since masked stores are slow on AMD's CPUs.
template <class D>
HWY_INLINE void store_first(D /*tag*/, [[maybe_unused]] hn::Vec<D> x, [[maybe_unused]] hn::TFromD<D>* data,
                            [[maybe_unused]] std::int64_t count) {
  if constexpr (constexpr std::int64_t half = hn::MaxLanes(D()) / 2; half > 0) {
#if HWY_TARGET != HWY_SCALAR
    constexpr hn::Half<D> half_tag;
    auto rest = hn::LowerHalf(half_tag, x);
    if ((count & half) != 0) {
      hn::StoreU(rest, half_tag, data);
      rest = hn::UpperHalf(half_tag, x);
    }
    store_first(half_tag, rest, data + (count & half), count & (half - 1));
#endif
  }
}

// The lowest is that of the first lane.
template <class D>
HWY_INLINE std::uint64_t bits_of(D tag, hn::Mask<D> mask) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(tag, mask, reinterpret_cast<std::uint8_t*>(&bits));
  return bits & (~std::uint64_t{0} >> (64 - hn::MaxLanes(D())));
}

// `test(tag, index)` gives a mask for whole vectors of T, or for single elements.
template <class T, class Test>
HWY_INLINE void fill_bools(std::uint8_t* out, std::int64_t count, const Test& test) {
  constexpr hn::ScalableTag<T> tag;
  constexpr hn::ScalableTag<std::uint8_t> bytes;
  constexpr hn::CappedTag<T, 1> one;
  constexpr auto lanes = static_cast<int>(hn::MaxLanes(tag));
  constexpr auto block = static_cast<int>(hn::MaxLanes(bytes));
  std::int64_t index = 0;
  for (; index + block <= count; index += block) {
    std::uint64_t all = 0;
#pragma GCC unroll 8
    for (int first = 0; first < block; first += lanes) all |= bits_of(tag, test(tag, index + first)) << first;
    const auto mask = hn::LoadMaskBits(bytes, reinterpret_cast<const std::uint8_t*>(&all));
    hn::StoreU(hn::IfThenElseZero(mask, hn::Set(bytes, 1)), bytes, out + index);
  }
  for (; index + lanes <= count; index += lanes) {
    const std::uint64_t some = bits_of(tag, test(tag, index));
#pragma GCC unroll 8
    for (int lane = 0; lane < lanes; ++lane) out[index + lane] = some >> lane & 1U;
  }
  for (; index < count; ++index) out[index] = static_cast<std::uint8_t>(bits_of(one, test(one, index)));
}

// Joins the lower half of the lanes with the upper, again and again. Native code does the same.
template <class D, class Join>
HWY_INLINE hn::TFromD<D> across_lanes(D /*tag*/, hn::Vec<D> x, [[maybe_unused]] const Join& join) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    constexpr hn::Half<D> half;
    return across_lanes(half, join(hn::LowerHalf(half, x), hn::UpperHalf(half, x)), join);
  }
#endif
  return hn::GetLane(x);
}

// Transposes a square as wide as a vector. Strides are in elements.
template <class D>
HWY_INLINE void transpose_square(D tag, hn::TFromD<D>* out, std::int64_t out_stride, const hn::TFromD<D>* in,
                                 std::int64_t in_stride) {
  constexpr int lanes = hn::MaxLanes(D());
#if HWY_TARGET == HWY_AVX2
  constexpr hn::Half<D> half;
  constexpr int side = lanes / 2;
  // NOLINTBEGIN(modernize-avoid-c-arrays): std::array drops a vector's attributes.
#pragma GCC unroll 2
  for (int first = 0; first < lanes; first += side) {
    hn::Vec<D> rows[side];
#pragma GCC unroll 4
    for (int line = 0; line < side; ++line) {
      rows[line] = hn::Combine(tag, hn::LoadU(half, in + (line + side) * in_stride + first),
                               hn::LoadU(half, in + line * in_stride + first));
    }
#pragma GCC unroll 2
    for (int width = 1; width < side; width *= 2) {
      hn::Vec<D> mixed[side];
#pragma GCC unroll 2
      for (int pair = 0; pair < side / 2; ++pair) {
        mixed[2 * pair] = hn::InterleaveLower(tag, rows[pair], rows[pair + side / 2]);
        mixed[2 * pair + 1] = hn::InterleaveUpper(tag, rows[pair], rows[pair + side / 2]);
      }
#pragma GCC unroll 4
      for (int row = 0; row < side; ++row) rows[row] = mixed[row];
    }
#pragma GCC unroll 4
    for (int row = 0; row < side; ++row) hn::StoreU(rows[row], tag, out + (first + row) * out_stride);
  }
  // NOLINTEND(modernize-avoid-c-arrays)
#else
  static_cast<void>(tag);
  for (int row = 0; row < lanes; ++row) {
    for (int column = 0; column < lanes; ++column) out[row * out_stride + column] = in[column * in_stride + row];
  }
#endif
}

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
