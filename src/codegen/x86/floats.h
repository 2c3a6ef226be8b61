// The x86-64 instructions for a routine's work on floats and vectors.
#pragma once

#include <algorithm>
#include <utility>

#include "codegen/x86/writer.h"

// The form of an instruction for the present width and dtype.
#define REPRISE_FORM(name, ...)                                          \
  (wide_     ? (single_ ? name##ps(__VA_ARGS__) : name##pd(__VA_ARGS__)) \
   : single_ ? name##ss(__VA_ARGS__)                                     \
             : name##sd(__VA_ARGS__))

namespace rp::codegen {

// A scalar has anything in its other lanes, so only instructions that raise no flags may work on those.
class X86Floats : protected X86Writer {
 public:
  using X86Writer::X86Writer;

 protected:
  void emit_float(const Instruction& instruction) {
    using enum FloatOp;
    const FloatOp op = instruction.float_op;
    const Xmm out = real_result(instruction.output);
    auto [a, b, c, d, e, f] = instruction.inputs;
    if (traits(op).commutes && place(a) < 0) std::swap(a, b);
    if (op == MulAdd || op == NegMulAdd) {
      emit_fused(op == NegMulAdd, out, a, b, c);
    } else if (op == Select) {
      const Xmm mask = in_register(a, 14);
      vblendvps(out, in_register(c, 15), real(b), mask);
    } else if (is_shift(op)) {
      const Xmm from = in_register(a, 14);
      const auto length = static_cast<std::uint8_t>(bits(b));
      if (op == ShiftLeft) single_ ? vpslld(out, from, length) : vpsllq(out, from, length);
      if (op == ShiftRight) single_ ? vpsrld(out, from, length) : vpsrlq(out, from, length);
      if (op == ShiftRightSigned) vpsrad(out, from, length);
    } else if (op == LessBits) {
      const Xmm greater = in_register(b, 14);
      single_ ? vpcmpgtd(out, greater, packed(a, 15)) : vpcmpgtq(out, greater, packed(a, 15));
    } else if (b == Value::None) {
      emit_unary(op, out, in_register(a, 14));
    } else {
      // The copies of a formula follow each other with one constant, which is then still in its spare register.
      const bool is_loaded = is_constant(a) && &instruction == next_ && next_[-1].is_like(instruction) && a == loaded_;
      const Xmm first = is_loaded ? vector(14) : in_register(a, 14);
      next_ = wide_ ? &instruction + 1 : nullptr;
      loaded_ = a;
      const bool on_bits = (op >= And && op <= MultiplyBits) || op == EqualBits;
      emit_binary(op, out, first, on_bits ? packed(b, 15) : real(b));
    }
    deliver(instruction.output, out);
  }

  void emit_binary(FloatOp op, const Xmm& out, const Xmm& a, const Operand& b) {
    // clang-format off
    switch (op) {
      case FloatOp::Add:          return REPRISE_FORM(vadd, out, a, b);
      case FloatOp::Subtract:     return REPRISE_FORM(vsub, out, a, b);
      case FloatOp::Multiply:     return REPRISE_FORM(vmul, out, a, b);
      case FloatOp::Divide:       return REPRISE_FORM(vdiv, out, a, b);
      case FloatOp::Lesser:       return REPRISE_FORM(vmin, out, a, b);
      case FloatOp::Greater:      return REPRISE_FORM(vmax, out, a, b);
      case FloatOp::And:          return vandps(out, a, b);
      case FloatOp::Or:           return vorps(out, a, b);
      case FloatOp::Xor:          return vxorps(out, a, b);
      case FloatOp::AddBits:      return single_ ? vpaddd(out, a, b) : vpaddq(out, a, b);
      case FloatOp::SubtractBits: return single_ ? vpsubd(out, a, b) : vpsubq(out, a, b);
      case FloatOp::LesserBits:   return vpminsd(out, a, b);
      case FloatOp::GreaterBits:  return vpmaxsd(out, a, b);
      case FloatOp::MultiplyBits: return single_ ? vpmulld(out, a, b) : vpmuldq(out, a, b);
      case FloatOp::EqualBits:    return single_ ? vpcmpeqd(out, a, b) : vpcmpeqq(out, a, b);
      case FloatOp::Equal:        return REPRISE_FORM(vcmp, out, a, b, 0x00);
      case FloatOp::NotEqual:     return REPRISE_FORM(vcmp, out, a, b, 0x04);
      case FloatOp::Less:         return REPRISE_FORM(vcmp, out, a, b, 0x11);
      case FloatOp::LessEqual:    return REPRISE_FORM(vcmp, out, a, b, 0x12);
      case FloatOp::Unordered:    return REPRISE_FORM(vcmp, out, a, b, 0x03);
      // `emit_float` has other ways for these.
      case FloatOp::Input: case FloatOp::Constant: case FloatOp::Sqrt: case FloatOp::Floor: case FloatOp::Ceil:
      case FloatOp::Trunc: case FloatOp::Rint: case FloatOp::MulAdd: case FloatOp::NegMulAdd: case FloatOp::ShiftLeft:
      case FloatOp::ShiftRight: case FloatOp::ShiftRightSigned: case FloatOp::LessBits: case FloatOp::Select: return;
    }
    // clang-format on
  }

  void emit_lanes(const Instruction& instruction) {
    const Op op = instruction.op;
    const Value output = instruction.output;
    const int bytes = bytes_of(instruction);
    const bool is_whole = !is_float(instruction.dtype);
    if (op == Op::First) {
      const Xmm from = in_register(instruction.inputs[0], 15);
      if (!is_whole) return deliver(output, from);
      vmovq(whole_result(output), from);
      if (single_) movsxd(whole_result(output), whole_result(output).cvt32());
      return deliver(output, whole_result(output));
    }
    if (op == Op::Broadcast && place(instruction.inputs[0]) < 0) {
      const Xmm out = real_result(output);
      single_ ? vbroadcastss(out, home(instruction.inputs[0], ptr))
              : vbroadcastsd(Xbyak::Ymm(out.getIdx()), home(instruction.inputs[0], ptr));
      return deliver(output, out);
    }
    wide_ = op != Op::Broadcast;
    if (!wide_ && is_whole) vmovq(xmm14, in_register(instruction.inputs[0], rax));
    const Xmm a = !wide_ && is_whole ? xmm14 : in_register(instruction.inputs[0], 14);
    wide_ = true;
    if (op == Op::Signs) {
      single_ ? vmovmskps(whole_result(output).cvt32(), a) : vmovmskpd(whole_result(output).cvt32(), a);
      return deliver(output, whole_result(output));
    }
    const Xbyak::Ymm out(real_result(output).getIdx());
    if (op == Op::Broadcast) single_ ? vbroadcastss(out, a) : vbroadcastsd(out, a);
    if (op == Op::Blend) vblendps(out, a, real(instruction.inputs[1]), 0xFFU << (bytes / 4) & 0xFFU);
    if (op == Op::Swap && bytes == 16) vperm2f128(out, Xbyak::Ymm(a.getIdx()), a, 1);
    if (op == Op::Swap && bytes < 16) vpermilps(out, a, bytes == 8 ? 0x4E : 0xB1);
    deliver(output, out);
  }

  static int bytes_of(const Instruction& instruction) {
    return std::max<int>(instruction.lanes, 1) * static_cast<int>(item_size(instruction.dtype));
  }

  // These move the first `bytes` of a register. Masked moves would be shorter, but they are slow on AMD's CPUs.
  void load_floats(const Xmm& out, const Xbyak::RegExp& from, int bytes) {
    const Xmm low(out.getIdx());
    if (bytes == 4) return vmovss(low, ptr[from]);
    if (bytes == 16 || bytes == vector_bytes) return vmovups(bytes == 16 ? low : out, ptr[from]);
    if (bytes > 16) {
      load_floats(low, from, 16);
      load_floats(xmm14, from + 16, bytes - 16);
      return vinsertf128(Xbyak::Ymm(out.getIdx()), Xbyak::Ymm(out.getIdx()), xmm14, 1);
    }
    vmovsd(low, ptr[from]);
    if (bytes == 12) vinsertps(low, low, ptr[from + 8], 0x20);
  }

  void store_floats(const Xbyak::RegExp& to, const Xmm& from, int bytes) {
    const Xmm low(from.getIdx());
    if (bytes == 4) return vmovss(ptr[to], low);
    if (bytes == 16 || bytes == vector_bytes) return vmovups(ptr[to], bytes == 16 ? low : from);
    if (bytes > 16) {
      store_floats(to, low, 16);
      vextractf128(xmm14, Xbyak::Ymm(from.getIdx()), 1);
      return store_floats(to + 16, xmm14, bytes - 16);
    }
    vmovsd(ptr[to], low);
    if (bytes == 12) vextractps(ptr[to + 8], low, 2);
  }

 private:
  void emit_unary(FloatOp op, const Xmm& out, const Xmm& a) {
    if (op == FloatOp::Sqrt) {
      return wide_ ? (single_ ? vsqrtps(out, a) : vsqrtpd(out, a)) : single_ ? vsqrtss(out, a, a) : vsqrtsd(out, a, a);
    }
    const std::uint8_t mode = op == FloatOp::Rint ? 8 : op == FloatOp::Floor ? 9 : op == FloatOp::Ceil ? 10 : 11;
    if (wide_) return single_ ? vroundps(out, a, mode) : vroundpd(out, a, mode);
    single_ ? vroundss(out, a, a, mode) : vroundsd(out, a, a, mode);
  }

  // The instruction overwrites the addend or a factor, and only its last operand may be in memory.
  void emit_fused(bool negates, const Xmm& out, Value a, Value b, Value c) {
    const auto is_out = [&](Value value) { return place(value) == first_real + out.getIdx(); };
    if (is_out(b)) std::swap(a, b);
    if (!is_out(a) && (is_out(c) || place(c) < 0)) {
      const Xmm factor = in_register(a, 14);
      fetch(out, c);
      return negates ? REPRISE_FORM(vfnmadd231, out, factor, real(b)) : REPRISE_FORM(vfmadd231, out, factor, real(b));
    }
    if (!is_out(a) && place(b) < 0) std::swap(a, b);
    fetch(out, a);
    if (place(b) < 0) {
      const Xmm addend = in_register(c, 14);
      return negates ? REPRISE_FORM(vfnmadd132, out, addend, real(b)) : REPRISE_FORM(vfmadd132, out, addend, real(b));
    }
    const Xmm factor = in_register(b, 14);
    negates ? REPRISE_FORM(vfnmadd213, out, factor, real(c)) : REPRISE_FORM(vfmadd213, out, factor, real(c));
  }

  const Instruction* next_ = nullptr;  // That after the last one on two vectors, whose first was `loaded_`.
  Value loaded_ = Value::None;
};

}  // namespace rp::codegen

#undef REPRISE_FORM
