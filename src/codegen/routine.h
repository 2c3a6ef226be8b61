// A function in a small instruction set close to the machine's, which is either assembled or interpreted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cpu/simd/float_op.h"
#include "reprise/dtype.h"

namespace rp::codegen {

using cpu::FloatOp;

// An integer of any dtype is widened to 64 bits by its own sign rule. A float has its bits at the low end.
using Word = std::uint64_t;

// A register if positive, and a constant if negative. `Frame` holds the address that the routine is given.
enum class Value : std::int32_t { None = 0, Frame = 1 };
enum class Label : std::int32_t { None = -1 };

constexpr bool is_constant(Value value) { return value < Value::None; }
constexpr bool is_register(Value value) { return value > Value::Frame; }
constexpr std::size_t number_of(Value value) {
  const auto number = static_cast<std::int32_t>(value);
  return static_cast<std::size_t>(number < 0 ? -1 - number : number);
}

// Only native code has vectors. A constant fits any bank, and as a vector fills each lane.
enum class Bank : std::uint8_t { Integer, Real, Vector };

// The inputs are called a, b, c, d.
// clang-format off
enum class Op : std::uint8_t {
  Move,
  Add, Subtract, Multiply,  // These and the next three lines are on Int64. With a target, go there on overflow.
  Divide, Modulo,           // b is neither 0 nor -1. One rounds towards zero, and the other has the sign of b.
  And, Or, Xor, MultiplyHigh,
  ShiftLeft, ShiftRight, ShiftRightUnsigned,  // By 0 to 63.
  Float,      // `float_op`, on floats or on vectors of them.
  Gate,       // As its kernel, on floats, for a b that is a times something. c is -0.
  Convert,    // From `source`. A float converts with Int64, Int32 or a float; an integer narrows to any integer.
  Compare,    // 1 if a and b, of dtype `source`, pass the test, and otherwise 0.
  Choose,     // c if they pass, and otherwise d. Floats are chosen only by comparing integers.
  Broadcast,  // A float, an Int64 or an Int32 into each lane of a vector.
  First,      // A vector's first lane, as one of those.
  Swap,       // A vector in which each lane has changed places with that `lanes` away, which is a power of two.
  Blend,      // The first `lanes` of a, and the others of b.
  Slide,      // The lanes of a from lane `lanes` on, which is not the first, and then those of b.
  Zip,        // The lanes of a and b in turns: the first vector of them, or the second if `lanes` is 1.
  Unzip,      // Every other lane of a and then of b, from lane `lanes` on.
  Narrow,     // The lanes of a and then of b, each as a `dtype` of half the size. An integer must fit that.
  Recast,     // Each lane from `source`: Int32 to Float32, or a float to the integer of its size by way of an Int32.
  Signs,      // An integer with the sign bit of each lane, the first lowest.
  Locate,     // The address a + b * scale + offset. b may be None.
  Load,       // From such an address. A vector gets its first `lanes`, and zeros in the others. They are widened from
              // `source` if that is narrower than `dtype`.
  Spread,     // The element of four or eight bytes at such an address, into each lane of a vector.
  Store,      // c to such an address, or the first `lanes` of a vector.
  Prefetch,   // Such an address, which need not be valid.
  Index,      // a, plus b if it is negative. Goes to the target unless that is in [0, b).
  Branch,     // Goes to the target if a and b pass the test.
  Call,       // The function at `offset`, on up to six integers, giving one. It must not throw.
  CallReal,   // The same on one or two Float64s.
  Jump, Return,  // One of these ends each block.
};
// clang-format on

constexpr bool divides(Op op) { return op == Op::Divide || op == Op::Modulo; }

// UInt64s are compared without sign. NaN is neither equal nor less.
enum class Test : std::uint8_t { Equal, NotEqual, Less, NotLess, LessEqual, NotLessEqual };
struct TestInfo {
  const char* name;
  Test relation;  // Equal, Less or LessEqual: the test itself, or the one that it denies.
  Test opposite;
  Test mirrored;  // For integers that have changed places.
};
constexpr TestInfo traits(Test test) {
  using enum Test;
  // clang-format off
  switch (test) {
    case Equal:     return {"==", Equal, NotEqual, Equal};
    case NotEqual:  return {"!=", Equal, Equal, NotEqual};
    case Less:      return {"<", Less, NotLess, NotLessEqual};
    case NotLess:   return {"not <", Less, Less, LessEqual};
    case LessEqual: return {"<=", LessEqual, NotLessEqual, NotLess};
    default:        return {"not <=", LessEqual, LessEqual, Less};
  }
  // clang-format on
}
constexpr Test opposite(Test test) { return traits(test).opposite; }

struct Instruction {
  Op op = Op::Move;
  DType dtype = DType::Int64;
  DType source = DType::Int64;
  Test test = Test::Equal;
  std::uint8_t scale = 1;  // 1, 2, 4 or 8.
  FloatOp float_op = FloatOp::Input;
  std::uint8_t lanes = 0;
  bool is_kept = false;  // Even if it is unused, for the floating-point flags on the way to it.
  Value output = Value::None;
  Label target = Label::None;
  std::array<Value, 6> inputs{};
  std::int64_t offset = 0;  // An address's fits in 32 bits.

  // True if the two differ only in their values and targets.
  bool is_like(const Instruction& other) const {
    return op == other.op && dtype == other.dtype && source == other.source && test == other.test &&
           scale == other.scale && float_op == other.float_op && lanes == other.lanes && offset == other.offset;
  }
};

struct Block {
  std::vector<Instruction> instructions;
  float frequency = 1;    // A guess at how often it runs.
  bool has_copy = false;  // It is part of a loop that has a faster copy.
};

// Registers may be assigned any number of times. A run begins at the first block.
struct Routine {
  std::vector<Block> blocks;  // By label.
  std::vector<Bank> banks;    // By register.
  std::vector<Word> constants;
  std::int64_t vector_bytes = 0;  // Its target's.

  Value add_register(Bank bank) {
    banks.push_back(bank);
    return static_cast<Value>(banks.size() - 1);
  }
  Bank bank(Value value) const { return banks[number_of(value)]; }
  bool is_vector(Value value) const { return is_register(value) && bank(value) == Bank::Vector; }
};

std::string to_text(const Routine& routine);
std::string to_text(const Routine& routine, const Instruction& instruction);

// Throws std::logic_error, naming the first instruction that breaks a rule of this file or may read a register before
// it is assigned. Blocks that no run reaches are passed over.
void verify(const Routine& routine);

}  // namespace rp::codegen
