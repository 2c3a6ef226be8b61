#include "flow/lower/masks.h"

#include <algorithm>
#include <iterator>
#include <optional>

namespace rp::flow {

Value Masks::lane(DType width, Value vector, int lane) {
  if (codegen::is_constant(vector)) return vector;
  Value& scalar = lanes_[{vector, lane}];
  if (scalar == Value::None) scalar = emitter_.extract(width, vector, lane);
  return scalar;
}

Value Masks::in_all(DType width, Value scalar) {
  if (codegen::is_constant(scalar)) return scalar;
  Value& vector = broadcasts_[scalar];
  if (vector == Value::None) vector = emitter_.broadcast(width, scalar);
  return vector;
}

Value Masks::full(DType width) { return emitter_.constant(width == DType::Float32 ? 0xFFFFFFFF : std::int64_t{-1}); }

Value Masks::of_condition(DType width, Value condition) {
  return emitter_.choose(condition, width, full(width), emitter_.real(0, width));
}

Value Masks::inverse(DType width, Value mask) { return emitter_.compute(FloatOp::Xor, width, mask, full(width)); }

// The tangents of a step soon depend on the same inputs, so most sets of terms have been met before.
Value Masks::combine(FloatOp op, DType width, Value a, Value b) {
  if (emitter_.known(a)) std::swap(a, b);
  if (const std::optional<std::int64_t> bits = emitter_.known(b)) return (*bits == 0) == (op == FloatOp::Or) ? a : b;
  const auto terms_of = [&](Value mask) -> const Terms& {
    const auto [found, is_new] = terms_.try_emplace({op, mask}, 1, mask);
    if (is_new) combinations_[{op, found->second}] = mask;
    return found->second;
  };
  Terms terms;
  std::ranges::set_union(terms_of(a), terms_of(b), std::back_inserter(terms));
  Value& mask = combinations_[{op, terms}];
  if (mask == Value::None) {
    mask = emitter_.compute(op, width, a, b);
    terms_[{op, mask}] = std::move(terms);
  }
  return mask;
}

Value Masks::select(DType width, Value mask, Value a, Value b) {
  if (const std::optional<std::int64_t> bits = emitter_.known(mask)) return *bits != 0 ? a : b;
  if (a == b) return a;
  Value& chosen = selections_[{mask, a, b}];
  if (chosen != Value::None) return chosen;
  return chosen = emitter_.known(b) == 0 ? emitter_.compute(FloatOp::And, width, mask, a)
                                         : emitter_.compute(FloatOp::Select, width, mask, a, b);
}

}  // namespace rp::flow
