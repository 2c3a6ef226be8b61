// Writes the kernels of integers and bools as instructions on vectors.
#pragma once

#include <array>

#include "codegen/builder.h"
#include "schedule/ranges.h"

namespace rp::schedule {

// An integer fills its lane, extended by its own sign rule. A bool is a mask.
class IntegerLanes {
 public:
  using Value = codegen::Value;
  struct Operand {
    Value value = Value::None;
    Range range;
  };

  // The lanes are as wide as the float `lane`.
  IntegerLanes(codegen::Builder& builder, DType lane) : builder_(builder), lane_(lane) {}

  // These take any kernel but Copy and Where, with the dtype of its inputs.
  static bool can_compute(Kernel kernel, DType dtype, const Range& a, const Range& b);
  Value compute(Kernel kernel, DType dtype, const Operand& a, const Operand& b = {Value::None, {}});

  // A result of that range as one of the dtype.
  Value wrap(const Operand& x, DType dtype);
  Value is_zero(Value x);
  Value number(Range::Bound value);
  Value bits(codegen::FloatOp op, Value a, Value b) { return builder_.compute(op, lane_, a, b); }

 private:
  Value compute_bools(Kernel kernel, Value a, Value b);
  Value less(const Operand& a, const Operand& b);
  Value extreme(bool greatest, const Operand& a, const Operand& b);
  Value multiply(const Operand& a, const Operand& b);
  Value shift_right(const Operand& x, int count);
  Value floor_divide(const Operand& x, Range::Bound divisor);
  Value divide_size(const Operand& size, Range::Bound divisor);
  Value sign_mask(const Operand& x) { return less(x, {number(0), {}}); }
  int width() const { return 8 * static_cast<int>(item_size(lane_)); }

  codegen::Builder& builder_;
  DType lane_;
};

}  // namespace rp::schedule
