// What each instruction of a routine is called, and what it takes and gives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "codegen/routine.h"

namespace rp::codegen {

enum class Holds : std::uint8_t {
  Nothing,
  Integer,
  IntegerOrNothing,
  Double,
  DoubleOrNothing,
  Scalar,    // Of the instruction's `dtype`.
  Source,    // A scalar of its `source`.
  Vector,    // Of its `dtype`.
  Moved,     // A vector if it has `lanes`, and otherwise a scalar.
  AsOutput,  // Of the output's bank, which may be any.
};

enum class Leaves : std::uint8_t { Never, Optionally, ToTarget };

struct Signature {
  Op op;
  std::string_view name;
  Holds output;
  std::array<Holds, 6> inputs;
  Leaves leaves = Leaves::Never;
};

// clang-format off
inline constexpr auto signatures = [] {
  using enum Holds;
  constexpr Holds optional = IntegerOrNothing;
  return std::to_array<Signature>({
      {Op::Move,               "move",                 AsOutput, {AsOutput}},
      {Op::Add,                "add",                  Integer,  {Integer, Integer}, Leaves::Optionally},
      {Op::Subtract,           "subtract",             Integer,  {Integer, Integer}, Leaves::Optionally},
      {Op::Multiply,           "multiply",             Integer,  {Integer, Integer}, Leaves::Optionally},
      {Op::Divide,             "divide",               Integer,  {Integer, Integer}},
      {Op::Modulo,             "modulo",               Integer,  {Integer, Integer}},
      {Op::And,                "and",                  Integer,  {Integer, Integer}},
      {Op::Or,                 "or",                   Integer,  {Integer, Integer}},
      {Op::Xor,                "xor",                  Integer,  {Integer, Integer}},
      {Op::MultiplyHigh,       "multiply_high",        Integer,  {Integer, Integer}},
      {Op::ShiftLeft,          "shift_left",           Integer,  {Integer, Integer}},
      {Op::ShiftRight,         "shift_right",          Integer,  {Integer, Integer}},
      {Op::ShiftRightUnsigned, "shift_right_unsigned", Integer,  {Integer, Integer}},
      {Op::Float,              "float",                AsOutput, {AsOutput, AsOutput, AsOutput}},
      {Op::Gate,               "gate",                 Scalar,   {Scalar, Scalar, Scalar}},
      {Op::Convert,            "convert",              Scalar,   {Source}},
      {Op::Compare,            "compare",              Integer,  {Source, Source}},
      {Op::Choose,             "choose",               Scalar,   {Source, Source, Scalar, Scalar}},
      {Op::Broadcast,          "broadcast",            Vector,   {Scalar}},
      {Op::First,              "first",                Scalar,   {Vector}},
      {Op::Swap,               "swap",                 Vector,   {Vector}},
      {Op::Blend,              "blend",                Vector,   {Vector, Vector}},
      {Op::Slide,              "slide",                Vector,   {Vector, Vector}},
      {Op::Zip,                "zip",                  Vector,   {Vector, Vector}},
      {Op::Unzip,              "unzip",                Vector,   {Vector, Vector}},
      {Op::Narrow,             "narrow",               Vector,   {Vector, Vector}},
      {Op::Recast,             "recast",               Vector,   {Vector}},
      {Op::Signs,              "signs",                Integer,  {Vector}},
      {Op::Locate,             "locate",               Integer,  {Integer, optional}},
      {Op::Load,               "load",                 Moved,    {Integer, optional}},
      {Op::Spread,             "spread",               Vector,   {Integer, optional}},
      {Op::Store,              "store",                Nothing,  {Integer, optional, Moved}},
      {Op::Prefetch,           "prefetch",             Nothing,  {Integer, optional}},
      {Op::Index,              "index",                Integer,  {Integer, Integer}, Leaves::ToTarget},
      {Op::Branch,             "branch",               Nothing,  {Source, Source}, Leaves::ToTarget},
      {Op::Call,               "call",                 Integer,  {optional, optional, optional, optional, optional, optional}},
      {Op::CallReal,           "call_real",            Double,   {Double, DoubleOrNothing}},
      {Op::Jump,               "jump",                 Nothing,  {}, Leaves::ToTarget},
      {Op::Return,             "return",               Nothing,  {Integer}},
  });
}();
// clang-format on
static_assert(cpu::is_indexed_by_op(signatures));

constexpr const Signature& signature(Op op) { return signatures[static_cast<std::size_t>(op)]; }

constexpr DType dtype_of(Holds operand, const Instruction& instruction) {
  if (operand == Holds::Integer || operand == Holds::IntegerOrNothing) return DType::Int64;
  if (operand == Holds::Double || operand == Holds::DoubleOrNothing) return DType::Float64;
  return operand == Holds::Source ? instruction.source : instruction.dtype;
}

}  // namespace rp::codegen
