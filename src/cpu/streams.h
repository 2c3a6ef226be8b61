// Draws from the host's random generators, whose states are vectors of int64 like any other.
//
// To a graph a draw is a borrowed loop with no effect. Its inputs are the state, the spare normal number if the sampler
// uses that, and the parameters. Its output holds what the first two become, and then the bits of the values.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/samplers.h"

namespace rp::cpu {

inline constexpr std::int64_t twister_words = 313;  // No state has more.
inline constexpr std::int64_t spare_words = sizeof(SpareNormal) / sizeof(std::int64_t);

// One class of bit generator.
struct StreamEngine {
  // All but the first are run here (`engines.h`). The twisters differ only in where their position lies.
  enum class Kind : std::uint8_t { Lent, NumpyTwister, PythonTwister, Pcg64 };
  // A word of the state that holds the address of one of its bytes.
  struct Link {
    std::int64_t word;
    std::int64_t byte;
  };

  Kind kind = Kind::Lent;
  std::int64_t words = twister_words;  // They are aligned to 16 bytes.
  BitSource bits{};                    // The functions of one that is lent.
  std::int64_t first_byte = 0;         // What those take for the state.
  std::vector<Link> links;
};

// Gives a lent engine another kind if its functions do just what those of that kind do.
void recognise(StreamEngine& engine);

struct Draw {
  const StreamEngine& engine;
  const Sampler& sampler;
  void* function;

  std::size_t state_count() const { return sampler.uses_spare ? 2 : 1; }
  std::int64_t state_words() const { return engine.words + (sampler.uses_spare ? spare_words : 0); }
};

// Both give the number of a borrowed loop. The second copies the last words of a draw's output, whatever their dtype.
std::int64_t add_draw(const Draw& draw);
std::int64_t unpacking_loop();
// Null if that loop is no draw.
const Draw* draw_numbered(std::int64_t number);

// A draw that changes the state where it lies, and can be taken back.
struct DrawInPlace {
  // What differs between runs. The caller fills the addresses.
  struct Frame {
    std::int64_t* state;
    SpareNormal* spare;
    void* values;
    std::array<const std::byte*, max_draw_parameters> parameters;
    SpareNormal old_spare;
    std::int32_t old_position;
    bool has_old_state;
    std::array<std::int64_t, twister_words> old_state;
  };

  Draw draw;
  std::int64_t count = 0;
  std::array<DrawParameter, max_draw_parameters> parameters{};
};

// Gives 0, having changed no state, if the parameters are left to the library.
using RunDraw = std::int64_t (*)(const DrawInPlace* site, DrawInPlace::Frame* frame) noexcept;
RunDraw runner_of(const DrawInPlace& site);
void undo_draw(const DrawInPlace* site, const DrawInPlace::Frame* frame) noexcept;

}  // namespace rp::cpu
