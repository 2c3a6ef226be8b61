#include "cpu/ziggurat.h"

#include <optional>

namespace rp::cpu {
namespace {

// Nothing if it takes more than that word.
std::optional<double> sample_of_word(const Ziggurat::Library& library, std::uint64_t word) {
  // With these, any sampler soon ends.
  constexpr BitSource filler{nullptr, [](void*) { return std::uint64_t{0}; }, [](void*) { return std::uint32_t{0}; },
                             [](void*) { return 0.5; }, nullptr};
  Resumed source(word, filler);
  BitSource bits = source.bits();
  const double result = library(&bits);
  return source.has_gone_on() ? std::nullopt : std::optional(result);
}

}  // namespace

BitSource Resumed::bits() {
  const auto next_uint64 = [](void* state) {
    Resumed& self = *static_cast<Resumed*>(state);
    return self.calls_++ == 0 ? self.word_ : self.source_.next_uint64(self.source_.state);
  };
  const auto next_uint32 = [](void* state) {
    Resumed& self = *static_cast<Resumed*>(state);
    self.calls_ += 2;
    return self.source_.next_uint32(self.source_.state);
  };
  const auto next_double = [](void* state) {
    Resumed& self = *static_cast<Resumed*>(state);
    self.calls_ += 2;
    return self.source_.next_double(self.source_.state);
  };
  return {this, next_uint64, next_uint32, next_double, nullptr};
}

Ziggurat::Ziggurat(Form form, const Library& standard) {
  for (std::uint64_t number = 0; Layer & each : layers_) {
    const auto at = [&](std::int64_t place) {
      return sample_of_word(standard,
                            static_cast<std::uint64_t>(place) << position_shift(form) | number << layer_shift(form));
    };
    each.width = at(1).value_or(0);
    // The last few positions that would settle are left out, which saves most of the search.
    for (std::int64_t step = positions(form) / 2; step >= positions(form) >> 12; step /= 2) {
      if (at(each.limit + step - 1)) each.limit += step;
    }
    ++number;
  }
}

void Ziggurat::verify(Form form, const Library& library, const std::function<double(double)>& finish) {
  constexpr int checked_words = 1024;
  std::uint64_t word = 1;
  for (int i = 0; i < checked_words; ++i) {
    word = word * 6364136223846793005U + 1442695040888963407U;
    if (settles(form, word) && sample_of_word(library, word) != finish(value(form, word))) layers_ = {};
  }
}

}  // namespace rp::cpu
