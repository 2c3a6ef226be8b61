// The operations on floats that formulas and routines are made of. Each works lane by lane.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rp::cpu {

// The inputs are called a, b, c.
// clang-format off
enum class FloatOp : std::uint8_t {
  Input, Constant,                   // Only in formulas.
  Sqrt, Floor, Ceil, Trunc, Rint,
  Add, Subtract, Multiply, Divide,
  MulAdd, NegMulAdd,                 // c + a * b and c - a * b, rounded once.
  Lesser, Greater,                   // b if the two are equal or either is NaN.
  And, Or, Xor, AddBits, SubtractBits,
  LesserBits, GreaterBits,           // Of each 32 bits, as integers with a sign.
  MultiplyBits,                      // Of the low 32 bits of each, with their signs.
  ShiftLeft, ShiftRight,             // Of the bits, without sign, by the constant b.
  ShiftRightSigned,                  // The same with the sign, of each 32 bits.
  Equal, EqualBits, NotEqual, Unordered, Less, LessEqual,  // These give a mask: all a lane's bits are set, or none.
  LessBits,                          // So does this, which compares them as integers with a sign.
  Select,                            // b where the mask a is set, otherwise c.
};
// clang-format on

struct FloatOpInfo {
  FloatOp op;
  std::string_view name;
  int inputs;
  bool commutes = false;  // In a and b.
};

// clang-format off
inline constexpr auto float_ops = [] {
  using enum FloatOp;
  return std::to_array<FloatOpInfo>({
      {Input, "input", 0},               {Constant, "constant", 0},
      {Sqrt, "sqrt", 1},                 {Floor, "floor", 1},                 {Ceil, "ceil", 1},
      {Trunc, "trunc", 1},               {Rint, "rint", 1},
      {Add, "add", 2, true},             {Subtract, "subtract", 2},
      {Multiply, "multiply", 2, true},   {Divide, "divide", 2},
      {MulAdd, "mul_add", 3, true},      {NegMulAdd, "neg_mul_add", 3, true},
      {Lesser, "lesser", 2},             {Greater, "greater", 2},
      {And, "and", 2, true},             {Or, "or", 2, true},                 {Xor, "xor", 2, true},
      {AddBits, "add_bits", 2, true},    {SubtractBits, "subtract_bits", 2},
      {LesserBits, "lesser_bits", 2, true}, {GreaterBits, "greater_bits", 2, true},
      {MultiplyBits, "multiply_bits", 2, true},
      {ShiftLeft, "shift_left", 2},      {ShiftRight, "shift_right", 2},
      {ShiftRightSigned, "shift_right_signed", 2},
      {Equal, "equal", 2, true},         {EqualBits, "equal_bits", 2, true},  {NotEqual, "not_equal", 2, true},
      {Unordered, "unordered", 2, true}, {Less, "less", 2},                   {LessEqual, "less_equal", 2},
      {LessBits, "less_bits", 2},        {Select, "select", 3},
  });
}();
// clang-format on

// True if a table can be indexed by the `op` of its rows.
constexpr bool is_indexed_by_op(const auto& table) {
  for (std::size_t row = 0; row < table.size(); ++row) {
    if (static_cast<std::size_t>(table[row].op) != row) return false;
  }
  return true;
}
static_assert(is_indexed_by_op(float_ops));

constexpr const FloatOpInfo& traits(FloatOp op) { return float_ops[static_cast<std::size_t>(op)]; }
constexpr bool is_shift(FloatOp op) { return op >= FloatOp::ShiftLeft && op <= FloatOp::ShiftRightSigned; }

}  // namespace rp::cpu
