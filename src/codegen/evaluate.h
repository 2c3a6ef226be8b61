// What the instructions that only compute mean.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "codegen/routine.h"
#include "cpu/loops/scalar_ops.h"

namespace rp::codegen {

inline Word word_of(double x) { return std::bit_cast<Word>(x); }
inline Word word_of(float x) { return std::bit_cast<std::uint32_t>(x); }

template <class T>
T real_of(Word word) {
  if constexpr (sizeof(T) == sizeof(Word)) {
    return std::bit_cast<T>(word);
  } else {
    return std::bit_cast<T>(static_cast<std::uint32_t>(word));
  }
}

// The low bytes of `word`, widened again.
inline Word narrowed(Word word, DType dtype) {
  const auto unused = static_cast<unsigned>(64 - 8 * item_size(dtype));
  const bool has_sign = info(dtype).kind == DTypeKind::Signed;
  return has_sign ? static_cast<Word>(static_cast<std::int64_t>(word << unused) >> unused) : word << unused >> unused;
}

template <class T>
bool passes(Test test, T a, T b) {
  const Test relation = traits(test).relation;
  const bool holds = relation == Test::Equal ? a == b : relation == Test::Less ? a < b : a <= b;
  return holds == (test == relation);
}

inline bool passes(const Instruction& instruction, Word a, Word b) {
  switch (instruction.source) {
    case DType::Float64:
      return passes(instruction.test, real_of<double>(a), real_of<double>(b));
    case DType::Float32:
      return passes(instruction.test, real_of<float>(a), real_of<float>(b));
    case DType::UInt64:
      return passes(instruction.test, a, b);
    default:
      return passes(instruction.test, static_cast<std::int64_t>(a), static_cast<std::int64_t>(b));
  }
}

// Of an Add, Subtract or Multiply.
inline bool overflows(Op op, Word a, Word b) {
  const auto x = static_cast<std::int64_t>(a);
  const auto y = static_cast<std::int64_t>(b);
  std::int64_t result = 0;
  if (op == Op::Add) return __builtin_add_overflow(x, y, &result);
  return op == Op::Subtract ? __builtin_sub_overflow(x, y, &result) : __builtin_mul_overflow(x, y, &result);
}

template <class T>
Word converted(T x, DType to) {
  if (is_float(to)) return to == DType::Float64 ? word_of(static_cast<double>(x)) : word_of(static_cast<float>(x));
  if (to == DType::Int32) return static_cast<Word>(cpu::scalar::convert<std::int32_t>(x));
  return narrowed(static_cast<Word>(cpu::scalar::convert<std::int64_t>(x)), to);
}

template <class T>
Word float_arithmetic(FloatOp op, Word a, Word b, Word c) {
  using enum FloatOp;
  constexpr Word all = ~Word{0} >> (64 - 8 * sizeof(T));
  const T x = real_of<T>(a);
  const T y = real_of<T>(b);
  const auto half = [](Word word) { return std::int64_t{static_cast<std::int32_t>(word)}; };
  const auto by_halves = [&](auto join) {
    const auto high = static_cast<Word>(join(half(a >> 32U), half(b >> 32U)));
    return (high << 32U | static_cast<std::uint32_t>(join(half(a), half(b)))) & all;
  };
  // clang-format off
  switch (op) {
    case Sqrt:         return word_of(std::sqrt(x));
    case Floor:        return word_of(std::floor(x));
    case Ceil:         return word_of(std::ceil(x));
    case Trunc:        return word_of(std::trunc(x));
    case Rint:         return word_of(std::rint(x));
    case Add:          return word_of(x + y);
    case Subtract:     return word_of(x - y);
    case Multiply:     return word_of(x * y);
    case Divide:       return word_of(x / y);
    case MulAdd:       return word_of(std::fma(x, y, real_of<T>(c)));
    case NegMulAdd:    return word_of(std::fma(-x, y, real_of<T>(c)));
    case Lesser:       return std::isless(x, y) ? a : b;
    case Greater:      return std::isgreater(x, y) ? a : b;
    case And:          return a & b;
    case Or:           return a | b;
    case Xor:          return a ^ b;
    case AddBits:      return (a + b) & all;
    case SubtractBits: return (a - b) & all;
    case LesserBits:   return by_halves([](std::int64_t p, std::int64_t q) { return std::min(p, q); });
    case GreaterBits:  return by_halves([](std::int64_t p, std::int64_t q) { return std::max(p, q); });
    case MultiplyBits: return static_cast<Word>(half(a) * half(b)) & all;
    case ShiftRightSigned:
      return (static_cast<Word>(half(a >> 32U) >> b) << 32U | static_cast<std::uint32_t>(half(a) >> b)) & all;
    case ShiftLeft:    return a << b & all;
    case ShiftRight:   return (a & all) >> b;
    case Equal:        return x == y ? all : 0;
    case EqualBits:    return ((a ^ b) & all) == 0 ? all : 0;
    case NotEqual:     return x != y ? all : 0;
    case Unordered:    return std::isunordered(x, y) ? all : 0;
    case Less:         return std::isless(x, y) ? all : 0;
    case LessEqual:    return std::islessequal(x, y) ? all : 0;
    case LessBits:
      return (sizeof(T) == 4 ? half(a) < half(b) : static_cast<std::int64_t>(a) < static_cast<std::int64_t>(b)) ? all : 0;
    default:           return (a & b) | (~a & c);
  }
  // clang-format on
}

// For arithmetic, Gate, Convert and Compare.
[[gnu::always_inline]] inline Word evaluate(const Instruction& instruction, Word a, Word b, Word c = 0) {
  const auto x = static_cast<std::int64_t>(a);
  const auto y = static_cast<std::int64_t>(b);
  const auto on_floats = [&](FloatOp op, Word first) {
    return instruction.dtype == DType::Float64 ? float_arithmetic<double>(op, first, b, c)
                                               : float_arithmetic<float>(op, first, b, c);
  };
  // clang-format off
  switch (instruction.op) {
    case Op::Add:                return a + b;
    case Op::Subtract:           return a - b;
    case Op::Multiply:           return a * b;
    case Op::Divide:             return y == 0 || y == -1 ? 0 : static_cast<Word>(x / y);
    case Op::Modulo:             return y == 0 || y == -1 ? 0 : static_cast<Word>(x % y + (x % y != 0 && (x ^ y) < 0 ? y : 0));
    case Op::And:                return a & b;
    case Op::Or:                 return a | b;
    case Op::Xor:                return a ^ b;
    case Op::ShiftLeft:          return a << (b & 63);
    case Op::ShiftRight:         return static_cast<Word>(x >> (b & 63));
    case Op::ShiftRightUnsigned: return a >> (b & 63);
    case Op::MultiplyHigh:       return static_cast<Word>(__extension__ static_cast<unsigned __int128>(a) * b >> 64);
    case Op::Float:              return on_floats(instruction.float_op, a);
    case Op::Gate:               return a == c ? a : on_floats(FloatOp::Add, 0);
    case Op::Compare:            return passes(instruction, a, b) ? 1 : 0;
    default:
      if (instruction.source == DType::Float64) return converted(real_of<double>(a), instruction.dtype);
      if (instruction.source == DType::Float32) return converted(real_of<float>(a), instruction.dtype);
      return converted(x, instruction.dtype);
  }
  // clang-format on
}

}  // namespace rp::codegen
