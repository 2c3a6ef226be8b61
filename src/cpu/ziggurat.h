// The usual case of NumPy's normal and exponential samplers, which takes one word and no branch that is hard to
// predict.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>

#include "cpu/samplers.h"

namespace rp::cpu {

class Ziggurat {
 public:
  enum class Form : std::uint8_t { Normal, Exponential };
  using Library = std::function<double(BitSource* bits)>;

  // NumPy does not export its tables, so they are measured by giving chosen words to its sampler.
  Ziggurat(Form form, const Library& standard);
  // No word settles from now on, unless the library gives what `finish` makes of the value, for each of many words.
  void verify(Form form, const Library& library, const std::function<double(double)>& finish);

  // True if the word alone gives the sample.
  bool settles(Form form, std::uint64_t word) const { return position(form, word) < layers_[layer(form, word)].limit; }

  double value(Form form, std::uint64_t word) const {
    const double size = static_cast<double>(position(form, word)) * layers_[layer(form, word)].width;
    const std::uint64_t sign = form == Form::Normal ? word >> 8 << 63 : 0;
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) ^ sign);
  }

 private:
  struct Layer {
    std::int64_t limit = 0;
    double width = 0;
  };

  static constexpr int layer_shift(Form form) { return form == Form::Normal ? 0 : 3; }
  static constexpr int position_shift(Form form) { return form == Form::Normal ? 9 : 11; }
  static constexpr std::int64_t positions(Form form) { return std::int64_t{1} << (form == Form::Normal ? 52 : 53); }
  static std::uint8_t layer(Form form, std::uint64_t word) {
    return static_cast<std::uint8_t>(word >> layer_shift(form));
  }
  static std::int64_t position(Form form, std::uint64_t word) {
    return static_cast<std::int64_t>(word >> position_shift(form)) & (positions(form) - 1);
  }

  std::array<Layer, 256> layers_;
};

// Gives a word that has been taken from a source, and then goes on with that source.
class Resumed {
 public:
  Resumed(std::uint64_t word, const BitSource& source) : word_(word), source_(source) {}

  BitSource bits();
  bool has_gone_on() const { return calls_ > 1; }

 private:
  std::uint64_t word_;
  const BitSource& source_;
  int calls_ = 0;
};

}  // namespace rp::cpu
