// What the CPU layer can compute, and the call that runs one kernel now.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "reprise/dtype.h"
#include "reprise/shape.h"

namespace rp::cpu {

// Kernels have NumPy's meaning, NaN, infinities and signed zeros included. The caller has checked shapes and dtypes.
// clang-format off
enum class Kernel : std::uint8_t {
  // Elementwise. Every input has the output's shape (broadcast through zero strides) and, unless noted, its dtype.
  Copy,  // Converts from any dtype to any other.
  Negative, Abs, Sign,
  Invert,  // Bitwise; logical on bool.
  Floor, Ceil, Trunc, Rint, Sqrt, Exp, Expm1, Log, Log1p,  // These and the next line: floats only.
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf,
  Add, Subtract, Multiply, Maximum, Minimum, FloorDivide, Remainder,  // On bool, Add is `or` and Multiply is `and`.
  Power,                                 // Throws ValueError for an integer to a negative power.
  Divide, Atan2, CopySign,               // Floats only.
  And, Or, Xor, ShiftLeft, ShiftRight,   // Integers; the first three take bool too.
  Equal, NotEqual, Less, LessEqual,      // Two inputs of one dtype; the output is bool.
  Where,                                 // (bool condition, a, b).
  Threefry,                              // (key, counter), int64: Threefry-2x32 with 20 rounds, low word first.

  // Reductions of one input. The output has the input's rank, with extent 1 on the reduced axes, and its dtype.
  Sum, Product, Max, Min,  // On bool, Max is `any` and Min is `all`. Max and Min never reduce an empty axis.
  ArgMax, ArgMin,          // At most one reduced axis; the output is int64.

  // (..., m, k) by (..., k, n) into (..., m, n). All three have one rank, one dtype and the same batch extents.
  Matmul,

  // No input: a one-dimensional int64 output receives 0, 1, 2, ...
  Iota,

  // Indexing by k int64 arrays of one shape I, which address the first k axes of an array of shape (n1, ..., nk, R...).
  // Negative indices count from the end. One out of range throws IndexError before anything is written.
  Gather,      // (source, index...) into (I..., R...).
  Scatter,     // (values of shape (I..., R...), index...) into the indexed output. The last duplicate wins.
  ScatterAdd,  // As Scatter, adding to what the output holds.

  // The flat positions of the true elements of a one-dimensional bool input. The int64 output's extent is their count.
  Nonzero,
};

// clang-format on

std::string_view name(Kernel kernel);

constexpr bool is_elementwise(Kernel kernel) { return kernel <= Kernel::Threefry; }
constexpr bool is_reduction(Kernel kernel) { return kernel >= Kernel::Sum && kernel <= Kernel::ArgMin; }

// Strided memory that someone else owns. `shape` and `strides` (in elements) have `rank` entries.
struct Array {
  std::byte* data;
  DType dtype;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* strides;
};

// Runs one kernel, on several threads if it is large. No input may overlap the output, except that an elementwise
// kernel's input may be the very same elements.
void run(Kernel kernel, std::span<const Array> inputs, const Array& output);

}  // namespace rp::cpu
