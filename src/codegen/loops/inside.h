// What an index that wraps round or is clamped comes to away from the edges of its array.
#pragma once

#include <optional>
#include <vector>

#include "codegen/loops/terms.h"

namespace rp::codegen {

struct Inside {
  // Gives nothing unless `position` is made of such terms, and then moves steadily.
  static std::optional<Inside> of(const Terms& terms, const Sum& position);

  Sum position;
  std::vector<Sum> bounds;     // It holds while none of these is negative,
  std::vector<Sum> operands;   // and none of these wraps.
  std::vector<Sum> dividends;  // Of the remainders, each of which is taken to be its own.
};

}  // namespace rp::codegen
