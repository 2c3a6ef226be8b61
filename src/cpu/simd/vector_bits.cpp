// Vector loops that see only bits: transposes, the search for true elements, and the generator of random words.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/loops/element_types.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/scalar_ops.h"
#include "cpu/simd/positions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_bits.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

template <class T>
void transpose(std::byte* out, std::int64_t out_step, const std::byte* in, std::int64_t in_step, std::int64_t rows,
               std::int64_t columns) {
  constexpr hn::ScalableTag<T> tag;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
  static_assert(lanes <= min_transposed_extent);
  // The last square may overlap the one before.
  for (std::int64_t left = 0; left < columns; left += lanes) {
    const std::int64_t column = std::min(left, columns - lanes);
    for (std::int64_t top = 0; top < rows; top += lanes) {
      const std::int64_t row = std::min(top, rows - lanes);
      transpose_square(tag, as<T>(out + row * out_step) + column, out_step / size_of<T>,
                       as<T>(in + column * in_step) + row, in_step / size_of<T>);
    }
  }
}

// `scalar::threefry`, on the low and the high words of a vector's worth of elements.
class Threefry {
  using D = hn::ScalableTag<std::uint32_t>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));

  struct Words {
    V low;
    V high;
  };

  template <bool repeats>
  static HWY_INLINE Words load(const std::byte* data, std::int64_t index) {
    const auto* words = as<std::uint32_t>(data);
    if constexpr (repeats) return {hn::Set(D(), words[0]), hn::Set(D(), words[1])};
    const V first = hn::LoadU(D(), words + 2 * index);
    const V second = hn::LoadU(D(), words + 2 * index + lanes);
    return {hn::ConcatEven(D(), second, first), hn::ConcatOdd(D(), second, first)};
  }

  struct State {
    Words words;
    Words key;
    V parity;

    template <int number>
    HWY_INLINE V key_word() const {
      return number % 3 == 0 ? key.low : number % 3 == 1 ? key.high : parity;
    }

    template <int round>
    HWY_INLINE void mix() {
      words.low = hn::Add(words.low, words.high);
      words.high = hn::Xor(hn::RotateRight<32 - scalar::threefry_rotations[round % 8]>(words.high), words.low);
      if constexpr (constexpr int injection = round / 4 + 1; round % 4 == 3) {
        words.low = hn::Add(words.low, key_word<injection>());
        words.high = hn::Add(words.high, hn::Add(key_word<injection + 1>(), hn::Set(D(), injection)));
      }
    }
  };

  template <Repeats repeats>
  static HWY_INLINE State start(const std::byte* keys, const std::byte* counters, std::int64_t index) {
    const Words key = load<repeats == 1>(keys, index);
    const Words counter = load<repeats == 2>(counters, index);
    return {{hn::Add(counter.low, key.low), hn::Add(counter.high, key.high)},
            key,
            hn::Xor(hn::Xor(key.low, key.high), hn::Set(D(), scalar::threefry_parity))};
  }

  // Two at once, since each round waits for the one before.
  template <int round>
  static HWY_INLINE void mix_from(State& first, State& second) {
    first.mix<round>();
    second.mix<round>();
    if constexpr (round < 19) mix_from<round + 1>(first, second);
  }

 public:
  template <Repeats repeats>
  static void loop(std::byte* out, const std::byte* keys, const std::byte* counters, const std::byte* /*c*/,
                   std::int64_t count) {
    std::int64_t index = 0;
    for (; index + 2 * lanes <= count; index += 2 * lanes) {
      State first = start<repeats>(keys, counters, index);
      State second = start<repeats>(keys, counters, index + lanes);
      mix_from<0>(first, second);
      hn::StoreInterleaved2(first.words.low, first.words.high, D(), as<std::uint32_t>(out) + 2 * index);
      hn::StoreInterleaved2(second.words.low, second.words.high, D(), as<std::uint32_t>(out) + 2 * (index + lanes));
    }
    for (; index < count; ++index) {
      as<std::int64_t>(out)[index] = scalar::threefry(as<std::int64_t>(keys)[repeats == 1 ? 0 : index],
                                                      as<std::int64_t>(counters)[repeats == 2 ? 0 : index]);
    }
  }
};

// For each byte, the places of the bits that are set.
constexpr auto places_of_bits = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned rest = byte, count = 0; rest != 0; rest &= rest - 1) table[byte][count++] = std::countr_zero(rest);
  }
  return table;
}();

// Writes eight positions, of which the first few are wanted.
HWY_INLINE void spell_out(std::uint8_t byte, std::int64_t first, std::int64_t* out) {
  constexpr hn::ScalableTag<std::int64_t> tag;
  constexpr hn::Rebind<std::int32_t, decltype(tag)> halves;
  constexpr hn::Rebind<std::uint8_t, decltype(tag)> bytes;
#pragma GCC unroll 4
  for (std::size_t done = 0; done < 8; done += hn::MaxLanes(tag)) {
    const auto places = hn::PromoteTo(tag, hn::PromoteTo(halves, hn::LoadU(bytes, &places_of_bits[byte][done])));
    hn::StoreU(hn::Add(places, hn::Set(tag, first)), tag, out + done);
  }
}

}  // namespace

Finds find_positions(std::span<const Bool> mask, std::span<std::int64_t> room) {
  constexpr hn::ScalableTag<Bool> tag;
  constexpr int block = 64;
  constexpr int few = 12;
  std::int64_t first = 0;
  std::int64_t* out = room.data();
  for (const std::int64_t* end = out + room.size(); first + block <= std::ssize(mask); first += block) {
    std::uint64_t bits = 0;
#pragma GCC unroll 4
    for (std::size_t done = 0; done < block; done += hn::MaxLanes(tag)) {
      bits |= bits_of(tag, hn::Eq(hn::LoadU(tag, &mask[first + done]), hn::Zero(tag))) << done;
    }
    bits = ~bits;
    const int count = static_cast<int>(hwy::PopCount(bits));
    if (end - out < count) break;
    if (count > few && end - out >= count + 8) {
#pragma GCC unroll 8
      for (int done = 0; done < block; done += 8) {
        const auto byte = static_cast<std::uint8_t>(bits >> done);
        spell_out(byte, first + done, out);
        out += hwy::PopCount(byte);
      }
      continue;
    }
    if (out != end) *out = first + std::countr_zero(bits);  // So a lone one costs no branch.
    for (int next = 1; next < count; ++next) out[next] = first + std::countr_zero(bits &= bits - 1);
    out += count;
  }
  return {first, out - room.data()};
}

void add_bits(LoopTable& table) {
  for (std::size_t slot = 0; slot < dtype_table.size(); ++slot) {
    const std::int64_t item = item_size(static_cast<DType>(slot));
    table.transposes[slot] = item == 4 ? transpose<float> : item == 8 ? transpose<double> : nullptr;
  }
  table.loops(Kernel::Threefry, DType::Int64) = {Threefry::loop<0>, Threefry::loop<1>, Threefry::loop<2>};
}
#else
Finds find_positions(std::span<const Bool> /*mask*/, std::span<std::int64_t> /*room*/) { return {}; }
void add_bits(LoopTable& /*table*/) {}
#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void add_vector_bits(LoopTable& table) { REPRISE_FOR_THIS_CPU(add_bits)(table); }

Finds find_most_positions(std::span<const Bool> mask, std::span<std::int64_t> room) {
  return REPRISE_FOR_THIS_CPU(find_positions)(mask, room);
}

}  // namespace rp::cpu
#endif
