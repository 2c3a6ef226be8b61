#include "flow/lower/selection.h"

#include <cstdlib>

#include "flow/lower/elements.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

struct Slice {
  Value first;
  Value length;
};

// As Python's `slice.indices`.
Slice resolve(Emitter& emitter, const SubscriptValues& bounds, std::int64_t step) {
  const Value lowest = emitter.constant(step > 0 ? 0 : -1);
  const Value highest = emitter.whole(Op::Add, bounds.extent, lowest);
  const auto clamped = [&](Value bound, Value otherwise) {
    if (bound == Value::None) return otherwise;
    return emitter.choose(emitter.compare(Test::Less, bound, 0),
                          emitter.greatest(emitter.whole(Op::Add, bound, bounds.extent), lowest),
                          emitter.least(bound, highest));
  };
  const Value start = clamped(bounds.start, step > 0 ? lowest : highest);
  const Value stop = clamped(bounds.stop, step > 0 ? highest : lowest);
  Value distance = step > 0 ? emitter.whole(Op::Subtract, stop, start) : emitter.whole(Op::Subtract, start, stop);
  if (bounds.start != Value::None && bounds.stop != Value::None) {
    distance = emitter.greatest(distance, emitter.constant(std::int64_t{0}));
  }
  if (step == 1 || step == -1) return {start, distance};
  const std::int64_t stride =
      step < -ops::most_elements || step > ops::most_elements ? ops::most_elements : std::abs(step);
  const Elements division{{{emitter.whole(Op::Add, distance, stride - 1)}, {emitter.constant(stride)}}};
  return {start,
          compute(emitter, {Kernel::FloorDivide, 2, {DType::Int64, DType::Int64}, DType::Int64}, division).value};
}

}  // namespace

Place advanced(Emitter& emitter, Place place, Value count, std::int64_t step) {
  place.address = emitter.advance(place.address, count, step);
  if (place.offset != Value::None)
    place.offset = emitter.whole(Op::Add, place.offset, emitter.whole(Op::Multiply, count, step));
  return place;
}

Place emit_selection(Emitter& emitter, const Flow& flow, const Select& select, Place source,
                     std::span<const SubscriptValues> subscripts, std::vector<Value>& extents, Label failure) {
  using Kind = Select::Subscript::Kind;
  const Array& from = flow[select.source];
  const Array& to = flow[select.output];
  int axis = 0;
  for (std::size_t i = 0; i < subscripts.size(); ++i) {
    const Select::Subscript& subscript = select.subscripts[i];
    if (subscript.kind == Kind::NewAxis) {
      extents.push_back(emitter.constant(1));
      continue;
    }
    const std::int64_t most = from.shape[axis];
    const std::int64_t step = from.strides[axis++] * item_size(from.dtype);
    if (subscript.kind == Kind::Index) {
      source = advanced(emitter, source, emitter.index(subscripts[i].start, subscripts[i].extent, failure), step);
      continue;
    }
    const auto [first, length] = resolve(emitter, subscripts[i], subscript.step);
    const std::int64_t room = to.shape[static_cast<int>(extents.size())];
    if (!to.varies(static_cast<int>(extents.size()))) {
      emitter.require(emitter.compare(Test::Equal, length, room), failure);
    } else if (room < most) {
      emitter.require(emitter.compare(Test::LessEqual, length, room), failure);
    }
    source = advanced(emitter, source, first, step);
    extents.push_back(length);
  }
  return source;
}

}  // namespace rp::flow
