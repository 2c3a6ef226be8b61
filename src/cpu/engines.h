// The bit generators that Reprise runs itself, which is quicker than a call of NumPy's for each word. Each works on the
// state where that lies, and leaves in the frame what its `undo` needs.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "cpu/streams.h"

namespace rp::cpu {

// For a sampler that knows no engine.
template <class Engine>
BitSource source_of(Engine& engine) {
  return {&engine, [](void* self) { return static_cast<Engine*>(self)->next_uint64(); },
          [](void* self) { return static_cast<Engine*>(self)->next_uint32(); },
          [](void* self) { return static_cast<Engine*>(self)->uniform(); }, nullptr};
}

// MT19937.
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

  static void undo(const StreamEngine& engine, const DrawInPlace::Frame& frame) {
    if (frame.has_old_state) std::memcpy(frame.state, frame.old_state.data(), sizeof frame.old_state);
    reinterpret_cast<Half*>(frame.state)[position_in(engine) / 4] = frame.old_position;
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

class Pcg64 {
 public:
  static constexpr std::uint64_t low_factor = 4865540595714422341U;
  static constexpr std::uint64_t high_factor = 2549297995355413924U;

  // In bytes from the start of the state: the low and the high word of the counter, and then those of its increment.
  static std::int64_t counter_in(const StreamEngine& engine) { return engine.links[0].byte; }

  // The saved words lie apart, or the compiler would load two at once, which has to wait for their stores.
  Pcg64(const StreamEngine& engine, DrawInPlace::Frame& frame)
      : counter_(frame.state + counter_in(engine) / 8), spare_(frame.state + spare_word(engine)) {
    frame.old_state[0] = counter_[0];
    frame.old_state[2] = counter_[1];
    frame.old_state[4] = *spare_;
  }

  static void undo(const StreamEngine& engine, const DrawInPlace::Frame& frame) {
    frame.state[counter_in(engine) / 8] = frame.old_state[0];
    frame.state[counter_in(engine) / 8 + 1] = frame.old_state[2];
    frame.state[spare_word(engine)] = frame.old_state[4];
  }

  std::uint64_t next_uint64() {
    const Wide next =
        joined(counter_[0], counter_[1]) * joined(low_factor, high_factor) + joined(counter_[2], counter_[3]);
    const auto low = static_cast<std::uint64_t>(next);
    const auto high = static_cast<std::uint64_t>(next >> 64);
    counter_[0] = static_cast<std::int64_t>(low);
    counter_[1] = static_cast<std::int64_t>(high);
    return std::rotr(low ^ high, static_cast<int>(high >> 58));
  }

  std::uint32_t next_uint32() {
    constexpr std::int64_t low_half = UINT32_MAX;
    if ((*spare_ & low_half) != 0) return static_cast<std::uint32_t>((*spare_ &= ~low_half) >> 32);
    const std::uint64_t word = next_uint64();
    *spare_ = (static_cast<std::int64_t>(word) & ~low_half) | 1;
    return static_cast<std::uint32_t>(word);
  }

  double uniform() { return static_cast<double>(static_cast<std::int64_t>(next_uint64() >> 11)) * 0x1p-53; }

 private:
  __extension__ using Wide = unsigned __int128;

  static Wide joined(std::uint64_t low, std::uint64_t high) { return Wide{high} << 64 | low; }
  static std::int64_t spare_word(const StreamEngine& engine) { return engine.links[0].word + 1; }

  std::int64_t* const counter_;
  std::int64_t* const spare_;  // The high half of the last word, and below it whether that is still to be used.
};

}  // namespace rp::cpu
