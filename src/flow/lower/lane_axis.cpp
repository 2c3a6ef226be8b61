#include "flow/lower/lane_axis.h"

#include "cpu/loops/walk.h"

namespace rp::flow {
namespace {

// True if an element's offset tells its place along the axis.
bool is_apart(const Array& array, int axis) {
  const std::int64_t stride = array.strides[axis];
  std::int64_t reach = 0;
  for (int other = 0; other < array.shape.size() && stride > 0; ++other) {
    const std::int64_t step = array.strides[other];
    if (other == axis || array.shape[other] < 2) continue;
    if (step < 0) return false;
    if (step % (stride * array.shape[axis]) != 0) reach += step * (array.shape[other] - 1);
  }
  return reach < stride;
}

}  // namespace

LaneAxis lane_axis_of(const Emitter& emitter, const Array& array) {
  constexpr int most_batches = 64;
  LaneAxis best;
  if (!emitter.is_native || !is_float(array.dtype)) return best;
  const int lanes = emitter.lanes(array.dtype);
  for (int axis = 0; const int batch : array.batches) {
    const std::int64_t extent = array.shape[axis];
    if (extent > 1 && is_apart(array, axis)) {
      const auto filling = static_cast<int>(extent / divide_up(extent, lanes));
      const int rank = most_batches * (filling + 1) - batch;
      if (rank > best.form.rank) best = {extent, array.strides[axis], {array.dtype, lanes, rank}, best.examples};
    }
    best.examples *= std::max<std::int64_t>(extent, 1);
    ++axis;
  }
  return best;
}

std::vector<LaneAxis::Span> spans_of(const LaneAxis& axis, std::int64_t size) {
  std::vector<LaneAxis::Span> spans;
  for (std::int64_t offset = 0; offset < size; ++offset) {
    const LaneAxis::Span span = axis.extent > 0 ? axis.span_with(offset) : LaneAxis::Span{offset};
    if (span.first == offset) spans.push_back(span);
  }
  return spans;
}

Value load_span(Emitter& emitter, const Address& start, const LaneAxis& axis, const LaneAxis::Span& span) {
  const DType dtype = span.form.dtype;
  const Address first = start + span.first * item_size(dtype);
  if (axis.stride == 1 && span.form.count == axis.form.count) return emitter.load(first, dtype, span.form.count);
  Value vector = emitter.spread(first, dtype);
  for (int lane = 1; lane < span.form.count; ++lane)
    vector = emitter.blend(dtype, vector, lane, emitter.spread(first + lane * axis.stride * item_size(dtype), dtype));
  return vector;
}

}  // namespace rp::flow
