// The AArch64 instructions for a routine's work on floats and vectors.
#pragma once

#include <algorithm>

#include "codegen/aarch64/writer.h"

namespace rp::codegen::aarch64 {

// A scalar has anything in its other lanes, so only instructions that raise no flags may work on those.
class Floats : protected Writer {
 public:
  using Writer::Writer;

 protected:
  void emit_float(const Instruction& instruction) {
    using enum FloatOp;
    const FloatOp op = instruction.float_op;
    const auto& in = instruction.inputs;
    const Real out = real_result(instruction.output);
    const Real a = in_register(in[0], spare_real[0]);
    const Real b = in[1] == Value::None || is_shift(op) ? a : in_register(in[1], spare_real[1]);
    const Real third = spare_real[2];
    // clang-format off
    switch (op) {
      case Input: case Constant: break;  // No routine has these.
      case Sqrt:         as_.fsqrt(floats(out), floats(a)); break;
      case Floor:        as_.frintm(floats(out), floats(a)); break;
      case Ceil:         as_.frintp(floats(out), floats(a)); break;
      case Trunc:        as_.frintz(floats(out), floats(a)); break;
      case Rint:         as_.frintn(floats(out), floats(a)); break;
      case Add:          as_.fadd(floats(out), floats(a), floats(b)); break;
      case Subtract:     as_.fsub(floats(out), floats(a), floats(b)); break;
      case Multiply:     as_.fmul(floats(out), floats(a), floats(b)); break;
      case Divide:       as_.fdiv(floats(out), floats(a), floats(b)); break;
      case MulAdd:       fuse(false, out, a, b, in[2]); break;
      case NegMulAdd:    fuse(true, out, a, b, in[2]); break;
      case Lesser:       choose_by_order(out, a, b, a, b); break;
      case Greater:      choose_by_order(out, b, a, a, b); break;
      case And:          as_.and_(out.bits(), a.bits(), b.bits()); break;
      case Or:           as_.orr(out.bits(), a.bits(), b.bits()); break;
      case Xor:          as_.eor(out.bits(), a.bits(), b.bits()); break;
      case AddBits:      as_.add(out.lanes(size_), a.lanes(size_), b.lanes(size_)); break;
      case SubtractBits: as_.sub(out.lanes(size_), a.lanes(size_), b.lanes(size_)); break;
      case LesserBits:   as_.smin(out.lanes(4), a.lanes(4), b.lanes(4)); break;
      case GreaterBits:  as_.smax(out.lanes(4), a.lanes(4), b.lanes(4)); break;
      case MultiplyBits: multiply_bits(out, a, b); break;
      case ShiftLeft: case ShiftRight: case ShiftRightSigned: shift(op, out, a, bits(in[1])); break;
      case EqualBits:    as_.cmeq(out.lanes(size_), a.lanes(size_), b.lanes(size_)); break;
      case LessBits:     as_.cmgt(out.lanes(size_), b.lanes(size_), a.lanes(size_)); break;
      case Select:       select(out, a, b, in_register(in[2], third)); break;
      case Equal:        as_.fcmeq(floats(out), floats(a), floats(b)); break;
      case NotEqual:     as_.fcmeq(floats(out), floats(a), floats(b)); as_.mvn(out.bits(), out.bits()); break;
      case Unordered: case Less: case LessEqual: compare_quietly(op, out, a, b); break;
    }
    // clang-format on
    deliver(instruction.output, out);
  }

  Vec floats(Real real) const { return wide_ ? real.lanes(size_) : real.low(size_); }

  // Each of the three instructions overwrites another input.
  void select(Real out, Real mask, Real if_set, Real if_clear) {
    if (out == if_clear) {
      as_.bit(out.bits(), if_set.bits(), mask.bits());
    } else if (out == if_set) {
      as_.bif(out.bits(), if_clear.bits(), mask.bits());
    } else {
      copy(out, mask);
      as_.bsl(out.bits(), if_set.bits(), if_clear.bits());
    }
  }

 private:
  void fuse(bool negates, Real out, Real a, Real b, Value addend) {
    if (!wide_) {
      const Vec c = floats(in_register(addend, spare_real[2]));
      negates ? as_.fmsub(floats(out), floats(a), floats(b), c) : as_.fmadd(floats(out), floats(a), floats(b), c);
      return;
    }
    const Real sum = out == a || out == b ? spare_real[2] : out;
    fetch(sum, addend);
    negates ? as_.fmls(floats(sum), floats(a), floats(b)) : as_.fmla(floats(sum), floats(a), floats(b));
    copy(out, sum);
  }

  // `left < right ? a : b`
  void choose_by_order(Real out, Real left, Real right, Real a, Real b) {
    if (wide_) {
      as_.fcmgt(floats(spare_real[2]), floats(right), floats(left));
      return select(out, spare_real[2], a, b);
    }
    as_.fcmp(floats(left), floats(right));
    as_.fcsel(floats(out), floats(a), floats(b), Condition::kMI);
  }

  // The instructions that give masks of order raise a flag for a NaN. Those for equality do not, nor does the maximum,
  // which passes a NaN on.
  void compare_quietly(FloatOp op, Real out, Real a, Real b) {
    const Real most = spare_real[2];
    as_.fmax(floats(most), floats(a), floats(b));
    if (op == FloatOp::LessEqual) {
      as_.fcmeq(floats(out), floats(most), floats(b));
    } else if (op == FloatOp::Less) {
      as_.fcmeq(floats(spare_real[0]), floats(a), floats(b));
      as_.fcmeq(floats(most), floats(most), floats(b));
      as_.bic(out.bits(), most.bits(), spare_real[0].bits());
    } else {
      as_.fcmeq(floats(out), floats(most), floats(most));
      as_.mvn(out.bits(), out.bits());
    }
  }

  void multiply_bits(Real out, Real a, Real b) {
    if (size_ == 4) {
      as_.mul(out.lanes(4), a.lanes(4), b.lanes(4));
      return;
    }
    as_.xtn(spare_real[0].low_lanes(4), a.lanes(8));
    as_.xtn(spare_real[1].low_lanes(4), b.lanes(8));
    as_.smull(out.lanes(8), spare_real[0].low_lanes(4), spare_real[1].low_lanes(4));
  }

  void shift(FloatOp op, Real out, Real a, std::int64_t length) {
    if (length == 0) return copy(out, a);
    if (op == FloatOp::ShiftRightSigned) {
      as_.sshr(out.lanes(4), a.lanes(4), std::min<std::int64_t>(length, 31));
    } else if (length >= 8 * size_) {
      as_.movi(out.bits(), 0);
    } else if (op == FloatOp::ShiftLeft) {
      as_.shl(out.lanes(size_), a.lanes(size_), length);
    } else {
      as_.ushr(out.lanes(size_), a.lanes(size_), length);
    }
  }
};

}  // namespace rp::codegen::aarch64
