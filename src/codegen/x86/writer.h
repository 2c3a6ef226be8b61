// The operands, comparisons and jumps of x86-64 code, in terms of a routine's values and labels.
#pragma once

#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "codegen/registers.h"

namespace rp::codegen {

using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;

// The general registers are numbered as in an instruction, and the vector ones from 16. rbx holds the frame. rax, rdx
// and the last two vector registers are for temporary use.
inline constexpr int first_real = 16;

enum Condition : std::uint8_t {
  Overflow = 0,
  Below = 2,
  Same = 4,
  Above = 7,
  Unordered = 10,
  Lower = 12,
  Higher = 15,
  Always = 16
};
inline Condition operator!(Condition condition) { return static_cast<Condition>(condition ^ 1); }

inline constexpr int vector_bytes = 32;

// A register or an address, whichever holds a value.
class Location {
 public:
  explicit Location(const Xbyak::Reg& reg) : register_(reg), address_(Xbyak::util::qword[Xbyak::util::rax]) {}
  explicit Location(const Xbyak::Address& address) : address_(address), in_memory_(true) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator const Operand&() const { return in_memory_ ? static_cast<const Operand&>(address_) : register_; }

 private:
  Xbyak::Reg register_;
  Xbyak::Address address_;
  bool in_memory_ = false;
};

// The code starts with the constants: as whole vectors those that floats are computed with, and then each as a word.
class X86Writer : protected Xbyak::CodeGenerator {
 public:
  X86Writer(const Routine& routine, const Allocation& allocation, std::uint8_t* buffer, std::size_t capacity)
      : CodeGenerator(capacity, buffer),
        routine_(routine),
        allocation_(allocation),
        vectors_(2 * routine.constants.size(), -1) {
    for (const Block& block : routine.blocks) {
      for (const Instruction& instruction : block.instructions) add_vector_constants(instruction);
    }
    words_ = getSize();
    for (const Word constant : routine_.constants) dq(constant);
  }

 protected:
  // Jumps.

  std::size_t jump_if(Condition condition) {
    if (condition != Always) db(0x0F);
    db(condition == Always ? 0xE9 : 0x80 + condition);
    dd(0);
    return getSize();
  }
  void jump_if(Condition condition, codegen::Label target) { jumps_.emplace_back(jump_if(condition), target); }
  void link(std::size_t jump_end, std::size_t target) { rewrite(jump_end - 4, target - jump_end, 4); }

  // Operands.

  int place(Value value) const {
    return value == Value::Frame ? Operand::RBX : is_register(value) ? allocation_.places[number_of(value)] : -1;
  }
  std::int64_t bits(Value constant) const { return static_cast<std::int64_t>(routine_.constants[number_of(constant)]); }
  bool is_immediate(Value value) const { return is_constant(value) && bits(value) == std::int32_t(bits(value)); }
  Xmm vector(int number) const { return wide_ ? Xmm(Operand::YMM, number) : Xmm(number); }

  Xbyak::RegRip data(std::size_t offset) const { return rip + static_cast<const void*>(getCode() + offset); }
  Xbyak::Address home(Value value, const Xbyak::AddressFrame& size) const {
    return is_constant(value) ? size[data(words_ + 8 * number_of(value))] : size[rbx + place(value)];
  }
  Xbyak::Address real_home(Value value) const {
    const int whole_vector = is_constant(value) ? vectors_[2 * number_of(value) + (single_ ? 1 : 0)] : -1;
    return whole_vector >= 0 ? ptr[data(whole_vector)] : home(value, ptr);
  }
  Location whole(Value value) const {
    return place(value) >= 0 ? Location(Reg64(place(value))) : Location(home(value, qword));
  }
  Location real(Value value) const {
    return place(value) >= 0 ? Location(vector(place(value) - first_real)) : Location(real_home(value));
  }

  // These leave the flags as they are.
  void fetch(const Reg64& to, Value value) {
    if (is_constant(value)) return mov(to, static_cast<Word>(bits(value)));
    if (place(value) != to.getIdx()) mov(to, whole(value));
  }
  void fetch(const Xmm& to, Value value) {
    if (place(value) < 0) return wide_ ? vmovups(to, real_home(value)) : vmovsd(to, home(value, ptr));
    if (place(value) != first_real + to.getIdx()) vmovaps(to, real(value));
  }
  Reg64 in_register(Value value, const Reg64& spare) {
    if (place(value) >= 0) return Reg64(place(value));
    return fetch(spare, value), spare;
  }
  Xmm in_register(Value value, int spare) {
    if (place(value) >= 0) return vector(place(value) - first_real);
    return fetch(vector(spare), value), vector(spare);
  }

  // For an instruction that reads a whole register's worth, which would wait for the store of a scalar to finish.
  Location packed(Value value, int spare) {
    return wide_ || is_constant(value) ? real(value) : Location(in_register(value, spare));
  }

  // Where to build `output`, without overwriting `needed`.
  Reg64 whole_result(Value output, Value needed = Value::None) const {
    return place(output) < 0 || place(output) == place(needed) ? rax : Reg64(place(output));
  }
  Xmm real_result(Value output) const { return vector(place(output) < 0 ? 15 : place(output) - first_real); }
  void deliver(Value output, const Reg64& result) {
    if (place(output) != result.getIdx()) mov(whole(output), result);
  }
  void deliver(Value output, const Xmm& result) {
    if (place(output) < 0) return wide_ ? vmovups(home(output, ptr), result) : vmovsd(home(output, ptr), result);
    if (place(output) != first_real + result.getIdx()) vmovaps(real_result(output), result);
  }

  // Leaves rdx free.
  Xbyak::RegExp address(const Instruction& instruction) {
    const Reg64 base = in_register(instruction.inputs[0], rax);
    const Value index = instruction.inputs[1];
    const auto offset = static_cast<std::size_t>(instruction.offset);
    if (index == Value::None) return base + offset;
    if (place(index) >= 0) return base + Reg64(place(index)) * instruction.scale + offset;
    lea(rax, ptr[base + in_register(index, rdx) * instruction.scale]);
    return rax + offset;
  }

  // Comparisons.

  void compare(const Operand& a, Value b) {
    if (a.isREG() && is_constant(b) && bits(b) == 0) return test(a, a.getReg());
    is_immediate(b) ? cmp(a, static_cast<std::uint32_t>(bits(b))) : cmp(a, whole(b));
  }

  // Gives the condition that holds if the test passes.
  Condition compare_to_flags(const Instruction& instruction) {
    const Value a = instruction.inputs[0];
    const Value b = instruction.inputs[1];
    const Test relation = traits(instruction.test).relation;
    Condition condition = Same;
    if (!is_float(instruction.source)) {
      const bool is_direct = !is_constant(a) && (is_immediate(b) || place(b) >= 0);
      compare(is_direct ? whole(a) : Location(in_register(a, rax)), b);
      const bool has_sign = instruction.source != DType::UInt64;
      if (relation == Test::Less) condition = has_sign ? Lower : Below;
      if (relation == Test::LessEqual) condition = has_sign ? !Higher : !Above;
    } else if (relation == Test::Equal) {
      const Xmm left = in_register(a, 15);
      instruction.source == DType::Float32 ? vcmpeqss(xmm15, left, real(b)) : vcmpeqsd(xmm15, left, real(b));
      vmovd(eax, xmm15);
      test(eax, eax);
      condition = !Same;
    } else {
      const Xmm right = in_register(b, 15);
      instruction.source == DType::Float32 ? vucomiss(right, real(a)) : vucomisd(right, real(a));
      condition = relation == Test::Less ? Above : !Below;
    }
    return instruction.test == relation ? condition : !condition;
  }

  // Into rax.
  void set_if(Condition condition) {
    for (const int byte : {0x0F, 0x90 + condition, 0xC0}) db(byte);
    movzx(eax, al);
  }

  void move_if(Condition condition, const Reg64& to, const Reg64& from) {
    const int rex = 0x48 + to.getIdx() / 8 * 4 + from.getIdx() / 8;
    for (const int byte : {rex, 0x0F, 0x40 + condition, 0xC0 + to.getIdx() % 8 * 8 + from.getIdx() % 8}) db(byte);
  }

  const Routine& routine_;
  const Allocation& allocation_;
  bool wide_ = false;                                          // The present instruction works on vectors.
  bool single_ = false;                                        // It works on Float32s.
  std::vector<std::pair<std::size_t, codegen::Label>> jumps_;  // Where each ends.

 private:
  void add_vector_constants(const Instruction& instruction) {
    if (instruction.op != Op::Float && instruction.op != Op::Gate && instruction.lanes == 0) return;
    const bool single = instruction.dtype == DType::Float32;
    for (const Value input : instruction.inputs) {
      if (!is_constant(input)) continue;
      int& offset = vectors_[2 * number_of(input) + (single ? 1 : 0)];
      if (offset >= 0) continue;
      offset = static_cast<int>(getSize());
      const auto word = static_cast<Word>(bits(input));
      for (int bytes = 0; bytes < vector_bytes; bytes += 8) dq(single ? word << 32U | (word & 0xFFFFFFFFU) : word);
    }
  }

  std::vector<int> vectors_;  // By constant, as a Float64 and as a Float32: where its vector is, if it has one.
  std::size_t words_ = 0;
};

}  // namespace rp::codegen
