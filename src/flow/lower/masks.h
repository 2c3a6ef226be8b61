// Writes the masks and the shuffles that bundles need, each only once.
#pragma once

#include <array>
#include <map>
#include <utility>
#include <vector>

#include "flow/lower/emitter.h"

namespace rp::flow {

// A `width` is the float dtype whose lanes are meant. A constant stands for itself in every lane.
class Masks {
 public:
  explicit Masks(Emitter& emitter) : emitter_(emitter) {}

  Value lane(DType width, Value vector, int lane);
  Value in_all(DType width, Value scalar);
  Value lane_in_all(DType width, Value vector, int number) { return in_all(width, lane(width, vector, number)); }

  // A scalar.
  Value of_condition(DType width, Value condition);
  Value inverse(DType width, Value mask);
  Value either(DType width, Value a, Value b) { return combine(FloatOp::Or, width, a, b); }
  Value both(DType width, Value a, Value b) { return combine(FloatOp::And, width, a, b); }
  Value select(DType width, Value mask, Value a, Value b);

 private:
  using Terms = std::vector<Value>;  // In order.

  Value full(DType width);
  Value combine(FloatOp op, DType width, Value a, Value b);

  Emitter& emitter_;
  std::map<std::pair<Value, int>, Value> lanes_;
  std::map<Value, Value> broadcasts_;
  std::map<std::array<Value, 3>, Value> selections_;
  std::map<std::pair<FloatOp, Value>, Terms> terms_;
  std::map<std::pair<FloatOp, Terms>, Value> combinations_;
};

}  // namespace rp::flow
