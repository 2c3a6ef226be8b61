// Basic indexing, as arithmetic on addresses.
#pragma once

#include <span>
#include <vector>

#include "flow/lower/memory.h"
#include "graph/flow.h"

namespace rp::flow {

// A Select::Subscript with its operands, and the extent of the source's axis.
struct SubscriptValues {
  Value start = Value::None;
  Value stop = Value::None;
  Value extent = Value::None;
};

Place advanced(Emitter& emitter, Place place, Value count, std::int64_t step);

// Gives the place of the output, and its extents. Goes to `failure` if an index is out of range or if the output's
// variable cannot have those extents.
Place emit_selection(Emitter& emitter, const Flow& flow, const Select& select, Place source,
                     std::span<const SubscriptValues> subscripts, std::vector<Value>& extents, Label failure);

}  // namespace rp::flow
