// The axis of an array along which its elements go into bundles, and how those are read from memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "flow/lower/bundles.h"
#include "graph/flow.h"

namespace rp::flow {

struct LaneAxis {
  // The elements of one bundle.
  struct Span {
    std::int64_t first;  // An offset. The others follow at the axis's stride.
    BundleForm form;
  };

  std::int64_t extent = 0;  // Zero if there is none.
  std::int64_t stride = 1;
  BundleForm form;            // Of a full bundle.
  std::int64_t examples = 1;  // In all the array's batches.

  Span span_with(std::int64_t offset) const {
    const std::int64_t place = offset / stride % extent;
    const std::int64_t lane = place % form.count;
    const auto count = static_cast<int>(std::min<std::int64_t>(form.count, extent - place + lane));
    return {offset - lane * stride, {form.dtype, count, form.rank}};
  }

  friend bool operator==(const LaneAxis&, const LaneAxis&) = default;
};

// That of the batch which fills vectors best. All arrays of a flow rank the batches alike.
LaneAxis lane_axis_of(const Emitter& emitter, const Array& array);

// Those of all of a dense array. With no axis, each element is one, and its form has no count.
std::vector<LaneAxis::Span> spans_of(const LaneAxis& axis, std::int64_t size);

// `start` is the array's.
Value load_span(Emitter& emitter, const Address& start, const LaneAxis& axis, const LaneAxis::Span& span);

}  // namespace rp::flow
