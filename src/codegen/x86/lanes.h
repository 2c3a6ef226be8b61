// The x86-64 instructions that change the size, the type or the order of a vector's lanes.
#pragma once

#include "codegen/x86/floats.h"

namespace rp::codegen {

class X86Lanes : protected X86Floats {
 public:
  using X86Floats::X86Floats;

 protected:
  void emit_reshaping(const Instruction& instruction) {
    const Xbyak::Ymm out(real_result(instruction.output).getIdx());
    const Xmm a = in_register(instruction.inputs[0], 14);
    const Value b = instruction.inputs[1];
    const bool is_second = instruction.lanes != 0;
    if (instruction.op == Op::Recast) {
      recast(out, a, instruction);
    } else if (instruction.op == Op::Slide) {
      const int bytes = bytes_of(instruction);
      vperm2f128(ymm14, Xbyak::Ymm(a.getIdx()), real(b), 0x21);
      bytes < 16 ? vpalignr(out, ymm14, in_register(instruction.inputs[0], 15), bytes)
                 : vpalignr(out, in_register(b, 15), ymm14, bytes - 16);
    } else if (instruction.op == Op::Zip) {
      single_ ? vunpckhps(ymm15, a, real(b)) : vunpckhpd(ymm15, a, real(b));
      single_ ? vunpcklps(ymm14, a, real(b)) : vunpcklpd(ymm14, a, real(b));
      vperm2f128(out, ymm14, ymm15, is_second ? 0x31 : 0x20);
    } else if (instruction.op == Op::Narrow && is_float(instruction.dtype)) {
      vcvtpd2ps(xmm14, a);
      vcvtpd2ps(xmm15, in_register(b, 15));
      vinsertf128(out, ymm14, xmm15, 1);
    } else {
      // These work on each half of the register apart.
      if (instruction.op == Op::Narrow) {
        pack(out, a, real(b), instruction.dtype);
      } else {
        single_ ? vshufps(out, a, real(b), is_second ? 0xDD : 0x88) : vshufpd(out, a, real(b), is_second ? 15 : 0);
      }
      vpermpd(out, out, 0xD8);
    }
    deliver(instruction.output, out);
  }

  void load_lanes(const Instruction& instruction, const Xbyak::RegExp& from) {
    const Xmm out = real_result(instruction.output);
    const int bytes = bytes_of(instruction);
    if (item_size(instruction.source) >= item_size(instruction.dtype)) {
      load_floats(out, from, bytes);
    } else if (bytes == vector_bytes) {
      widen_lanes(out, ptr[from], instruction);
    } else {
      load_bytes(xmm14, from, instruction.lanes * static_cast<int>(item_size(instruction.source)));
      widen_lanes(out, xmm14, instruction);
    }
    deliver(instruction.output, out);
  }

  // An odd number of narrow lanes lies in the lower half.
  void store_lanes(const Xbyak::RegExp& to, const Xmm& from, int bytes) {
    const int whole = bytes / 4 * 4;
    if (whole > 0) store_floats(to, from, whole);
    if ((bytes & 2) != 0) vpextrw(ptr[to + whole], Xmm(from.getIdx()), whole / 2);
    if ((bytes & 1) != 0) vpextrb(ptr[to + (bytes - 1)], Xmm(from.getIdx()), bytes - 1);
  }

 private:
  void load_bytes(const Xmm& out, const Xbyak::RegExp& from, int bytes) {
    const int whole = bytes / 4 * 4;
    whole > 0 ? load_floats(out, from, whole) : vxorps(out, out, out);
    if ((bytes & 2) != 0) vpinsrw(out, out, ptr[from + whole], whole / 2);
    if ((bytes & 1) != 0) vpinsrb(out, out, ptr[from + (bytes - 1)], bytes - 1);
  }

  void widen_lanes(const Xmm& out, const Operand& from, const Instruction& instruction) {
    // clang-format off
    switch (instruction.source) {
      case DType::Int8:   return single_ ? vpmovsxbd(out, from) : vpmovsxbq(out, from);
      case DType::UInt8:  return single_ ? vpmovzxbd(out, from) : vpmovzxbq(out, from);
      case DType::Int16:  return single_ ? vpmovsxwd(out, from) : vpmovsxwq(out, from);
      case DType::UInt16: return single_ ? vpmovzxwd(out, from) : vpmovzxwq(out, from);
      case DType::Int32:  return vpmovsxdq(out, from);
      case DType::UInt32: return vpmovzxdq(out, from);
      default:            return vcvtps2pd(out, from);
    }
    // clang-format on
  }

  void pack(const Xmm& out, const Xmm& a, const Operand& b, DType dtype) {
    if (item_size(dtype) == 4) return vshufps(out, a, b, 0x88);
    if (item_size(dtype) == 2) return is_unsigned(dtype) ? vpackusdw(out, a, b) : vpackssdw(out, a, b);
    is_unsigned(dtype) ? vpackuswb(out, a, b) : vpacksswb(out, a, b);
  }

  void recast(const Xbyak::Ymm& out, const Xmm& a, const Instruction& instruction) {
    if (instruction.source == DType::Int32) return vcvtdq2ps(out, a);
    if (instruction.source == DType::Float32) return vcvttps2dq(out, a);
    vcvttpd2dq(xmm14, a);
    vpmovsxdq(out, xmm14);
  }
};

}  // namespace rp::codegen
