// The bit generators that Reprise runs itself, which is quicker than a call of NumPy's for each word.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "cpu/streams.h"

namespace rp::cpu {

// For a sampler that knows only a BitSource. Its state is an Engine.
template <class Engine>
inline constexpr BitSource functions_of{nullptr, [](void* self) { return static_cast<Engine*>(self)->next_uint64(); },
                                        [](void* self) { return static_cast<Engine*>(self)->next_uint32(); },
                                        [](void* self) { return static_cast<Engine*>(self)->uniform(); }, nullptr};

// MT19937. It works on the state where that lies, and leaves in the frame what `undo_draw` needs.
class Twister {
 public:
  static constexpr int table_length = 624;
  static constexpr std::uint32_t second_mask = 0x9D2C5680;
  static constexpr std::uint32_t third_mask = 0xEFC60000;

  // In bytes from the start of the state.
  static std::int64_t position_in(const StreamEngine& engine) { return is_pythons(engine) ? 0 : 4 * table_length; }
  static std::int64_t table_in(const StreamEngine& engine) { return is_pythons(engine) ? 4 : 0; }

  Twister(const StreamEngine& engine, DrawInPlace::Frame& frame)
      : frame_(frame),
        position_(reinterpret_cast<Half*>(frame.state) + position_in(engine) / 4),
        table_(reinterpret_cast<Half*>(frame.state) + table_in(engine) / 4) {
    frame.old_position = static_cast<std::int32_t>(*position_);
    frame.has_old_state = false;
  }

  std::uint32_t next_untempered() {
    if (*position_ >= table_length) [[unlikely]]
      renew();
    return table_[(*position_)++];
  }

  std::uint32_t next_uint32() {
    std::uint32_t x = next_untempered();
    x ^= x >> 11;
    x ^= x << 7 & second_mask;
    x ^= x << 15 & third_mask;
    return x ^ x >> 18;
  }

  std::uint64_t next_uint64() {
    const std::uint64_t high = next_uint32();
    return high << 32 | next_uint32();
  }

  double uniform() {
    const std::int64_t high = next_uint32() >> 5;
    return static_cast<double>(high << 26 | next_uint32() >> 6) * 0x1p-53;
  }

 private:
  // The state is typed as int64 elsewhere.
  using Half [[gnu::may_alias]] = std::uint32_t;

  static bool is_pythons(const StreamEngine& engine) { return engine.kind == StreamEngine::Kind::PythonTwister; }
  void renew();

  DrawInPlace::Frame& frame_;
  Half* const position_;
  Half* const table_;
};

// PCG64, as a copy of the state that can stay in registers.
class Pcg64 {
 public:
  static constexpr std::uint64_t low_factor = 4865540595714422341U;
  static constexpr std::uint64_t high_factor = 2549297995355413924U;

  // In bytes from the start of the state: the low and the high word of the counter, and then those of its increment.
  static std::int64_t counter_in(const StreamEngine& engine) { return engine.links[0].byte; }

  Pcg64(const StreamEngine& engine, const std::int64_t* state) {
    std::memcpy(&counter_, state + counter_in(engine) / 8, sizeof counter_);
    std::memcpy(&increment_, state + counter_in(engine) / 8 + 2, sizeof increment_);
    std::memcpy(&spare_, state + spare_word(engine), sizeof spare_);
  }

  void store(const StreamEngine& engine, std::int64_t* state) const {
    std::memcpy(state + counter_in(engine) / 8, &counter_, sizeof counter_);
    std::memcpy(state + spare_word(engine), &spare_, sizeof spare_);
  }

  std::uint64_t next_uint64() {
    const Wide next = joined(counter_) * joined({low_factor, high_factor}) + joined(increment_);
    counter_ = {static_cast<std::uint64_t>(next), static_cast<std::uint64_t>(next >> 64)};
    return std::rotr(counter_.low ^ counter_.high, static_cast<int>(counter_.high >> 58));
  }

  std::uint32_t next_uint32() {
    if (std::exchange(spare_.is_there, 0) != 0) return spare_.half;
    const std::uint64_t word = next_uint64();
    spare_ = {1, static_cast<std::uint32_t>(word >> 32)};
    return static_cast<std::uint32_t>(word);
  }

  double uniform() { return static_cast<double>(static_cast<std::int64_t>(next_uint64() >> 11)) * 0x1p-53; }

 private:
  __extension__ using Wide = unsigned __int128;
  struct Words {
    std::uint64_t low;
    std::uint64_t high;
  };
  struct Spare {
    std::int32_t is_there;
    std::uint32_t half;
  };

  static Wide joined(Words words) { return Wide{words.high} << 64 | words.low; }
  static std::int64_t spare_word(const StreamEngine& engine) { return engine.links[0].word + 1; }

  Words counter_;
  Words increment_;
  Spare spare_;
};

}  // namespace rp::cpu
