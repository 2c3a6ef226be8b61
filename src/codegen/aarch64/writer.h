// The operands, comparisons and jumps of AArch64 code, in terms of a routine's values and labels.
#pragma once

#define ASMJIT_STATIC
#include <asmjit/arm/a64assembler.h>
#include <asmjit/arm/a64utils.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "codegen/registers.h"

namespace rp::codegen::aarch64 {

namespace a64 = asmjit::a64;
using a64::Gp;
using a64::Mem;
using a64::Vec;
using Condition = asmjit::arm::CondCode;

inline constexpr int vector_bytes = 16;
inline constexpr int first_real = 32;  // The general registers have their own numbers, and the vector ones follow.

// No value is given these. An offset can reach far only upwards, so spilled values have a base of their own.
inline constexpr a64::GpX frame = a64::x19;
inline constexpr a64::GpX spills = a64::x20;
inline constexpr a64::GpX pool = a64::x21;
inline constexpr a64::GpX far_offset = a64::x30;
inline constexpr std::array<a64::GpX, 3> spare{a64::x15, a64::x16, a64::x17};

// A vector register, in whichever form an instruction wants it.
struct Real {
  std::uint32_t number;

  Vec low(std::int64_t bytes) const {
    const a64::VecV v(number);
    return bytes == 16 ? Vec(v) : bytes == 8 ? Vec(v.d()) : bytes == 4 ? Vec(v.s()) : bytes == 2 ? Vec(v.h()) : v.b();
  }
  Vec lanes(std::int64_t size) const {
    const a64::VecV v(number);
    return size == 8 ? v.d2() : size == 4 ? v.s4() : size == 2 ? v.h8() : v.b16();
  }
  Vec low_lanes(std::int64_t size) const {
    const a64::VecV v(number);
    return size == 4 ? v.s2() : size == 2 ? v.h4() : v.b8();
  }
  Vec lane(std::int64_t size, std::int64_t position) const {
    const a64::VecV v(number);
    const auto i = static_cast<std::uint32_t>(position);
    return size == 8 ? v.d(i) : size == 4 ? v.s(i) : size == 2 ? v.h(i) : v.b(i);
  }
  Vec bits() const { return lanes(1); }
  friend bool operator==(Real, Real) = default;
};
inline constexpr std::array<Real, 3> spare_real{Real{29}, Real{30}, Real{31}};

struct Pointer {
  Gp base;
  std::int64_t offset;
};

class Writer {
 public:
  // A conditional branch reaches a megabyte. In code that `is_long`, it skips over one that reaches further.
  Writer(const Routine& routine, const Allocation& allocation, asmjit::CodeHolder& code, bool is_long)
      : routine_(routine), allocation_(allocation), as_(&code), is_long_(is_long) {
    for (std::size_t block = 0; block < routine.blocks.size(); ++block) starts_.push_back(as_.newLabel());
  }

 protected:
  using Pattern = std::array<Word, 2>;

  // Jumps.

  const asmjit::Label& start_of(Label block) const { return starts_[static_cast<std::size_t>(block)]; }
  void jump_if(Condition condition, const asmjit::Label& target) {
    if (!is_long_) {
      as_.b(condition, target);
      return;
    }
    const asmjit::Label after = as_.newLabel();
    as_.b(negateCond(condition), after);
    as_.b(target);
    as_.bind(after);
  }

  // Memory. None of this changes the flags.

  // For an access of that size, which must come next.
  Mem at(const Pointer& pointer, std::int64_t size) {
    const std::int64_t offset = pointer.offset;
    if ((offset >= -256 && offset < 256) || (offset > 0 && offset % size == 0 && offset / size < 4096))
      return a64::ptr(pointer.base, static_cast<std::int32_t>(offset));
    as_.mov(far_offset, offset);
    return a64::ptr(pointer.base, far_offset);
  }
  std::int64_t spill_reach() const { return (allocation_.spilled_bytes + 15) / 16 * 16; }
  Mem below_frame(std::int64_t place, std::int64_t size) { return at({spills, spill_reach() + place}, size); }
  Mem pooled(const Pattern& pattern, std::int64_t size) {
    const auto [entry, is_new] = pool_offsets_.try_emplace(pattern, vector_bytes * std::ssize(pool_));
    if (is_new) pool_.push_back(pattern);
    return at({pool, entry->second}, size);
  }

  static bool is_small(std::int64_t number) { return number > -4096 && number < 4096; }
  void add_offset(const Gp& to, const Gp& from, std::int64_t offset) {
    if (is_small(offset)) {
      offset < 0 ? as_.sub(to, from, -offset) : as_.add(to, from, offset);
    } else {
      as_.mov(far_offset, offset);
      as_.add(to, from, far_offset);
    }
  }

  // These leave the last spare register free.
  Pointer pointer(const Instruction& instruction, const Gp& sum = spare[0]) {
    const Gp base = in_register(instruction.inputs[0], spare[0]);
    if (instruction.inputs[1] == Value::None) return {base, instruction.offset};
    as_.add(sum, base, in_register(instruction.inputs[1], spare[1]), a64::lsl(std::countr_zero(instruction.scale)));
    return {sum, instruction.offset};
  }
  Mem address(const Instruction& instruction, std::int64_t size) {
    const bool is_indexed = instruction.inputs[1] != Value::None && instruction.offset == 0;
    if (!is_indexed || (instruction.scale != 1 && instruction.scale != size)) return at(pointer(instruction), size);
    const Gp base = in_register(instruction.inputs[0], spare[0]);
    return a64::ptr(base, in_register(instruction.inputs[1], spare[1]), a64::lsl(std::countr_zero(instruction.scale)));
  }
  // For an instruction that takes no offset.
  Gp exact_address(const Instruction& instruction, const Gp& sum) {
    const Pointer start = pointer(instruction, sum);
    if (start.offset == 0) return start.base;
    return add_offset(sum, start.base, start.offset), sum;
  }

  // Operands. Nor does any of this.

  int place(Value value) const {
    if (value == Value::Frame) return static_cast<int>(frame.id());
    return is_register(value) ? allocation_.places[number_of(value)] : -1;
  }
  std::int64_t bits(Value constant) const { return static_cast<std::int64_t>(routine_.constants[number_of(constant)]); }
  bool is_zero(Value value) const { return is_constant(value) && bits(value) == 0; }
  bool is_small(Value value) const { return is_constant(value) && is_small(bits(value)); }

  void fetch_number(const Gp& to, std::int64_t number) {
    number == static_cast<std::int32_t>(number) ? as_.mov(to, number)
                                                : as_.ldr(to, pooled({Word(number), Word(number)}, 8));
  }
  void fetch(const Gp& to, Value value) {
    if (is_constant(value)) return fetch_number(to, bits(value));
    if (place(value) >= 0) return copy(to, a64::x(place(value)));
    as_.ldr(to, below_frame(place(value), 8));
  }
  // A constant fills lanes of four bytes if the present instruction has those, and otherwise of eight.
  void fetch(Real to, Value value) {
    const std::int64_t size = wide_ ? vector_bytes : 8;
    if (place(value) >= 0) return copy(to, real_at(place(value)));
    if (is_zero(value)) {
      as_.movi(to.bits(), 0);
    } else if (is_constant(value)) {
      const auto word = static_cast<Word>(bits(value));
      const Word filled = wide_ && size_ == 4 ? word << 32U | (word & 0xFFFFFFFFU) : word;
      as_.ldr(to.low(size), pooled({filled, filled}, size));
    } else {
      as_.ldr(to.low(size), below_frame(place(value), size));
    }
  }
  Gp in_register(Value value, const Gp& otherwise) {
    if (place(value) >= 0) return a64::x(place(value));
    return fetch(otherwise, value), otherwise;
  }
  // Only for an operand in whose place the zero register cannot be taken for the stack pointer.
  Gp in_register_or_zero(Value value, const Gp& otherwise) {
    return is_zero(value) ? Gp(a64::xzr) : in_register(value, otherwise);
  }
  Real in_register(Value value, Real otherwise) {
    if (place(value) >= 0) return real_at(place(value));
    return fetch(otherwise, value), otherwise;
  }
  static Real real_at(int place) { return {static_cast<std::uint32_t>(place - first_real)}; }

  void copy(const Gp& to, const Gp& from) {
    if (to != from) as_.mov(to, from);
  }
  void copy(Real to, Real from) {
    if (to != from) as_.mov(to.bits(), from.bits());
  }

  // Where to build `output`.
  Gp whole_result(Value output) const { return place(output) < 0 ? spare[0] : a64::x(place(output)); }
  Real real_result(Value output) const { return place(output) < 0 ? spare_real[2] : real_at(place(output)); }
  void deliver(Value output, const Gp& result) {
    if (place(output) >= 0) return copy(whole_result(output), result);
    as_.str(result, below_frame(place(output), 8));
  }
  void deliver(Value output, Real result) {
    if (place(output) >= 0) return copy(real_result(output), result);
    const std::int64_t size = routine_.is_vector(output) ? vector_bytes : 8;
    as_.str(result.low(size), below_frame(place(output), size));
  }

  // Comparisons.

  void compare(const Gp& a, Value b) {
    if (is_small(b)) {
      bits(b) < 0 ? as_.cmn(a, -bits(b)) : as_.cmp(a, bits(b));
    } else {
      as_.cmp(a, in_register(b, spare[1]));
    }
  }

  // Gives the condition that holds if the test passes. A NaN raises no flag.
  Condition compare_to_flags(const Instruction& instruction) {
    using enum Condition;
    const Value a = instruction.inputs[0];
    const Value b = instruction.inputs[1];
    const Test relation = traits(instruction.test).relation;
    Condition condition = kEQ;
    if (is_float(instruction.source)) {
      const std::int64_t size = item_size(instruction.source);
      const Vec left = in_register(a, spare_real[0]).low(size);
      is_zero(b) ? as_.fcmp(left, 0) : as_.fcmp(left, in_register(b, spare_real[1]).low(size));
      if (relation != Test::Equal) condition = relation == Test::Less ? kMI : kLS;
    } else {
      compare(in_register(a, spare[0]), b);
      const bool has_sign = instruction.source != DType::UInt64;
      if (relation == Test::Less) condition = has_sign ? kLT : kLO;
      if (relation == Test::LessEqual) condition = has_sign ? kLE : kLS;
    }
    return instruction.test == relation ? condition : negateCond(condition);
  }

  const Routine& routine_;
  const Allocation& allocation_;
  a64::Assembler as_;
  const bool is_long_;
  bool wide_ = false;          // The present instruction works on vectors.
  std::int64_t size_ = 8;      // Of its inputs' elements.
  std::vector<Pattern> pool_;  // The constants, which follow the code.

 private:
  std::vector<asmjit::Label> starts_;  // By block.
  std::map<Pattern, std::int64_t> pool_offsets_;
};

}  // namespace rp::codegen::aarch64
