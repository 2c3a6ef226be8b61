// The AArch64 instructions that move a vector's lanes, or change their size or type.
#pragma once

#include <algorithm>
#include <bit>

#include "codegen/aarch64/floats.h"

namespace rp::codegen::aarch64 {

class Lanes : protected Floats {
 public:
  using Floats::Floats;

 protected:
  void emit_broadcast(const Instruction& instruction) {
    const Value a = instruction.inputs[0];
    const Real out = real_result(instruction.output);
    if (is_constant(a)) {
      fetch(out, a);
    } else if (is_float(instruction.dtype)) {
      wide_ = false;
      as_.dup(out.lanes(size_), in_register(a, spare_real[0]).lane(size_, 0));
    } else {
      const Gp from = in_register(a, spare[0]);
      as_.dup(out.lanes(size_), size_ == 4 ? Gp(from.w()) : from);
    }
    deliver(instruction.output, out);
  }

  void emit_first(const Instruction& instruction) {
    wide_ = true;
    const Real a = in_register(instruction.inputs[0], spare_real[0]);
    if (is_float(instruction.dtype)) return deliver(instruction.output, a);
    const Gp out = whole_result(instruction.output);
    size_ == 4 ? as_.smov(out, a.lane(4, 0)) : as_.fmov(out, a.low(8));
    deliver(instruction.output, out);
  }

  // Each lane that has its sign set keeps its own bit of the result, and the lanes are added up.
  void emit_signs(const Instruction& instruction) {
    wide_ = true;
    const Real signs = spare_real[0];
    const Real weights = spare_real[1];
    as_.cmlt(signs.lanes(size_), in_register(instruction.inputs[0], signs).lanes(size_), 0);
    as_.ldr(weights.low(16), pooled(size_ == 8 ? Pattern{1, 2} : Pattern{0x200000001, 0x800000004}, 16));
    as_.and_(signs.bits(), signs.bits(), weights.bits());
    as_.addv(signs.low(4), signs.lanes(4));
    const Gp out = whole_result(instruction.output);
    as_.fmov(out.w(), signs.low(4));
    deliver(instruction.output, out);
  }

  void emit_swap(const Instruction& instruction) {
    const Real out = real_result(instruction.output);
    const Real a = in_register(instruction.inputs[0], spare_real[0]);
    instruction.lanes* size_ == 8 ? as_.ext(out.bits(), a.bits(), a.bits(), 8) : as_.rev64(out.lanes(4), a.lanes(4));
    deliver(instruction.output, out);
  }

  // Blend, Slide, Zip, Unzip or Narrow.
  void emit_pairing(const Instruction& instruction) {
    const std::int64_t size = item_size(instruction.dtype);
    if (instruction.op == Op::Narrow) size_ = 2 * size;
    const Real out = real_result(instruction.output);
    const Real a = in_register(instruction.inputs[0], spare_real[0]);
    const Real b = in_register(instruction.inputs[1], spare_real[1]);
    const Real third = spare_real[2];
    if (instruction.op == Op::Blend) {
      const auto ones = [](std::int64_t bytes) {
        return bytes <= 0 ? 0 : ~Word{0} >> (64 - 8 * std::min<std::int64_t>(bytes, 8));
      };
      as_.ldr(third.low(16), pooled({ones(instruction.lanes * size), ones(instruction.lanes * size - 8)}, 16));
      select(out, third, a, b);
    } else if (instruction.op == Op::Slide) {
      as_.ext(out.bits(), a.bits(), b.bits(), instruction.lanes * size);
    } else if (instruction.op == Op::Narrow && is_float(instruction.dtype)) {
      const Real both = out == b ? third : out;
      as_.fcvtn(both.low_lanes(4), a.lanes(8));
      as_.fcvtn2(both.lanes(4), b.lanes(8));
      copy(out, both);
    } else {
      using Id = a64::Inst;
      const bool is_second = instruction.lanes != 0;
      const auto zip = is_second ? Id::kIdZip2_v : Id::kIdZip1_v;
      const auto unzip = is_second ? Id::kIdUzp2_v : Id::kIdUzp1_v;
      as_.emit(instruction.op == Op::Zip ? zip : unzip, out.lanes(size), a.lanes(size), b.lanes(size));
    }
    deliver(instruction.output, out);
  }

  void emit_recast(const Instruction& instruction) {
    const Vec out = real_result(instruction.output).lanes(size_);
    const Vec a = in_register(instruction.inputs[0], spare_real[0]).lanes(size_);
    if (instruction.source == DType::Int32) {
      as_.scvtf(out, a);
    } else if (instruction.source == DType::Float32) {
      as_.fcvtzs(out, a);
    } else {
      // With 32 bits after the point, it saturates and raises the flag just where an Int32 would.
      as_.frintz(out, a);
      as_.fcvtzs(out, out, 32);
      as_.sshr(out, out, 32);
    }
    deliver(instruction.output, real_result(instruction.output));
  }

  void emit_spread(const Instruction& instruction) {
    const Real out = real_result(instruction.output);
    as_.ld1r(out.lanes(size_), a64::ptr(exact_address(instruction, spare[0])));
    deliver(instruction.output, out);
  }

  // These two serve for a single float too. A part of a vector moves in pieces, the longest first.
  void load_lanes(const Instruction& instruction) {
    const Real out = real_result(instruction.output);
    std::int64_t size = wide_ ? std::min(size_, item_size(instruction.source)) : size_;
    each_piece(instruction, size, [&](const Mem& from, std::int64_t piece, std::int64_t position) {
      as_.ldr((position == 0 ? out : spare_real[0]).low(piece), from);
      if (position != 0) as_.ins(out.lane(piece, position), spare_real[0].lane(piece, 0));
    });
    for (; size < size_; size *= 2) {
      if (is_float(instruction.source)) {
        as_.fcvtl(out.lanes(8), out.low_lanes(4));
      } else if (is_unsigned(instruction.source)) {
        as_.ushll(out.lanes(2 * size), out.low_lanes(size), 0);
      } else {
        as_.sshll(out.lanes(2 * size), out.low_lanes(size), 0);
      }
    }
    deliver(instruction.output, out);
  }

  void store_lanes(const Instruction& instruction) {
    const Real value = in_register(instruction.inputs[2], spare_real[1]);
    each_piece(instruction, size_, [&](const Mem& to, std::int64_t piece, std::int64_t position) {
      if (position != 0) as_.ins(spare_real[0].lane(piece, 0), value.lane(piece, position));
      as_.str((position == 0 ? value : spare_real[0]).low(piece), to);
    });
  }

 private:
  // `move` gets each piece's address, its size, and its position among lanes of that size.
  template <class Move>
  void each_piece(const Instruction& instruction, std::int64_t size, const Move& move) {
    const std::int64_t bytes = std::max<int>(instruction.lanes, 1) * size;
    if (std::has_single_bit(static_cast<Word>(bytes))) return move(address(instruction, bytes), bytes, 0);
    const auto [base, offset] = pointer(instruction);
    for (std::int64_t done = 0, piece = 8; piece > 0; piece /= 2) {
      if ((bytes & piece) == 0) continue;
      move(at({base, offset + done}, piece), piece, done / piece);
      done += piece;
    }
  }
};

}  // namespace rp::codegen::aarch64
