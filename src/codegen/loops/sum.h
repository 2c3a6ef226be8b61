// An integer as a constant plus multiples of other values. The arithmetic wraps, as the machine's does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "codegen/routine.h"

namespace rp::codegen {

struct Sum {
  struct Part {
    Value value;
    std::int64_t factor;
    friend bool operator==(const Part&, const Part&) = default;
  };

  // This plus `factor` times the other.
  Sum plus(const Sum& other, std::int64_t factor = 1) const {
    const auto add = [factor](std::int64_t& total, std::int64_t term) {
      total = static_cast<std::int64_t>(static_cast<Word>(total) + static_cast<Word>(term) * static_cast<Word>(factor));
    };
    Sum result = *this;
    add(result.constant, other.constant);
    for (const Part& part : other.parts) {
      auto place = std::ranges::lower_bound(result.parts, part.value, {}, &Part::value);
      if (place == result.parts.end() || place->value != part.value)
        place = result.parts.insert(place, {part.value, 0});
      add(place->factor, part.factor);
      if (place->factor == 0) result.parts.erase(place);
    }
    return result;
  }
  Sum plus(std::int64_t number) const { return plus(Sum{{}, number}); }
  Sum minus(const Sum& other) const { return plus(other, -1); }
  Sum times(std::int64_t factor) const { return Sum().plus(*this, factor); }

  std::int64_t factor_of(Value value) const {
    const auto found = std::ranges::find(parts, value, &Part::value);
    return found != parts.end() ? found->factor : 0;
  }

  friend bool operator==(const Sum&, const Sum&) = default;

  std::vector<Part> parts;  // In the order of their values.
  std::int64_t constant = 0;
};

}  // namespace rp::codegen
