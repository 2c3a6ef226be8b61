// The loops and folds of integers and bools. They are plain C++, which the compiler vectorises for each target.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <tuple>

#include "cpu/loops/block_loops.h"
#include "cpu/loops/plain_folds.h"
#include "cpu/loops/range_loops.h"
#include "cpu/simd/other_dtypes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

// The same loop, in this target's instructions.
template <Loop loop>
HWY_NOINLINE HWY_FLATTEN void here(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c,
                                   std::int64_t count) {
  loop(out, a, b, c, count);
}

template <class T, class Op>
void add_unary(LoopTable& table, Kernel kernel, Op /*op*/) {
  table.loops(kernel, dtype_of<T>) = {here<blocks::unary<T, T, Op>>};
}

// A first operand that repeats is rare, and is left to the plain loop.
template <class T, class Op>
void add_binary(LoopTable& table, Kernel kernel, Op /*op*/) {
  LoopTable::Variants& loops = table.loops(kernel, dtype_of<T>);
  loops[0] = here<blocks::binary<T, Op, 0>>;
  loops[2] = here<blocks::binary<T, Op, 2>>;
}

template <Loop loop>
void reflected(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  here<loop>(out, b, a, c, count);
}

template <class T, class Op>
void add_commuting(LoopTable& table, Kernel kernel, Op op) {
  add_binary<T>(table, kernel, op);
  table.loops(kernel, dtype_of<T>)[1] = reflected<blocks::binary<T, Op, 2>>;
}

template <class T, class Op>
void add_order(LoopTable& table, Kernel kernel, Op op) {
  add_binary<T>(table, kernel, op);
  table.loops(kernel, dtype_of<T>)[1] = here<blocks::binary<T, Op, 1>>;
}

template <class From, class To>
void add_conversion(LoopTable& table) {
  table.conversions(dtype_of<From>, dtype_of<To>)[0] = here<blocks::unary<To, From, blocks::Convert<To>>>;
}

template <class From, class To>
void add_conversion_by_range(LoopTable& table) {
  table.conversions(dtype_of<From>, dtype_of<To>)[0] = here<blocks::convert_by_range<To, From>>;
}

// Only the rare divisors take a branch.
template <Kernel kernel, class T>
T divide(T a, T b) {
  if (b <= 0) return kernel == Kernel::FloorDivide ? scalar::floor_divide(a, b) : scalar::remainder(a, b);
  const auto rest = static_cast<T>(a % b);
  const auto borrow = static_cast<T>(std::is_signed_v<T> ? rest >> (8 * sizeof(T) - 1) : 0);
  return static_cast<T>(kernel == Kernel::FloorDivide ? a / b + borrow : rest + (b & borrow));
}

template <Kernel kernel, class T>
HWY_FLATTEN void divide_each(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/,
                             std::int64_t count) {
  blocks::divide_by_range<kernel, T, false>(out, a, b, count, [](T x, T y) { return divide<kernel>(x, y); });
}

// For large dividends, a positive divisor that repeats becomes a multiplier. With its bits flipped if it is negative, a
// dividend has 63 of them, so a reciprocal of 64 is exact.
template <Kernel kernel, class T>
HWY_FLATTEN void divide_by_one(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/,
                               std::int64_t count) {
  __extension__ using Wide = unsigned __int128;
  constexpr std::int64_t fewest = 16;
  const T divisor = *as<T>(b);
  if (divisor <= 0 || count < fewest) {
    for (std::int64_t i = 0; i < count; ++i) as<T>(out)[i] = divide<kernel>(as<T>(a)[i], divisor);
    return;
  }
  const auto size = static_cast<std::uint64_t>(divisor);
  const int shift = static_cast<int>(std::bit_width(size)) - 1;
  if (std::has_single_bit(size)) {
    const auto operand = static_cast<T>(kernel == Kernel::FloorDivide ? shift : divisor - 1);
    const Loop loop =
        find_loop(kernel == Kernel::FloorDivide ? Kernel::ShiftRight : Kernel::And, dtype_of<T>, dtype_of<T>, 2);
    return loop(out, a, reinterpret_cast<const std::byte*>(&operand), nullptr, count);
  }
  const auto reciprocal = static_cast<std::uint64_t>((Wide{1} << (64 + shift)) / size + 1);
  blocks::divide_by_range<kernel, T, true>(out, a, b, count, [=](T x, T y) {
    const std::int64_t sign = std::int64_t{x} >> 63;
    const auto high = static_cast<std::int64_t>(Wide{static_cast<std::uint64_t>(x ^ sign)} * reciprocal >> 64 >> shift);
    const auto quotient = static_cast<T>(high ^ sign);
    return kernel == Kernel::FloorDivide ? quotient : scalar::subtract(x, scalar::multiply(quotient, y));
  });
}

// By squaring, a block at a time, for as many steps as its greatest exponent has bits.
template <class T>
HWY_FLATTEN void raise_each(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/,
                            std::int64_t count) {
  constexpr int block = 32;
  std::int64_t first = 0;
  for (; first + block <= count; first += block) {
    std::array<T, block> bases;
    std::array<T, block> results;
    std::copy_n(as<T>(a) + first, block, bases.begin());
    results.fill(1);
    const T* exponents = as<T>(b) + first;
    T bits = 0;
    for (int lane = 0; lane < block; ++lane) bits |= exponents[lane];
    for (auto bit = scalar::wrapping(T{1}); bit != 0 && bit <= scalar::wrapping(bits); bit *= 2) {
      for (int lane = 0; lane < block; ++lane) {
        const T base = bases[lane];
        results[lane] = scalar::multiply(results[lane], (exponents[lane] & static_cast<T>(bit)) != 0 ? base : T{1});
        bases[lane] = scalar::multiply(base, base);
      }
    }
    std::ranges::copy(results, as<T>(out) + first);
  }
  for (; first < count; ++first) as<T>(out)[first] = scalar::power(as<T>(a)[first], as<T>(b)[first]);
}

template <class T>
void raise_to_one(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  const T exponent = *as<T>(b);
  if (exponent == 2) return find_loop(Kernel::Multiply, dtype_of<T>, dtype_of<T>, 0)(out, a, a, c, count);
  for (std::int64_t i = 0; i < count; ++i) as<T>(out)[i] = scalar::power(as<T>(a)[i], exponent);
}

// The order of the steps makes no difference to an exact type.
template <Kernel kernel, class T>
class ExactFold {
 public:
  static void fold(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                   std::int64_t length, std::int64_t length_step) {
    if (length_step == size_of<T> && length >= width) {
      for (std::int64_t row = 0; row < outputs; ++row) as<T>(out)[row] = along(as<T>(in + row * output_step), length);
    } else if (output_step == size_of<T> && outputs >= width) {
      const Loop combine = find_loop(combiner(kernel), dtype_of<T>, dtype_of<T>, 0);
      std::memcpy(out, in, static_cast<std::size_t>(outputs) * sizeof(T));
      for (std::int64_t row = 1; row < length; ++row) combine(out, out, in + row * length_step, nullptr, outputs);
    } else {
      plain_fold<kernel, T>(out, in, outputs, output_step, length, length_step);
    }
  }

  // The position of each row's extreme: finds the first leaf that has it, then looks for it there.
  static void find(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                   std::int64_t length, std::int64_t length_step) {
    if (length_step != size_of<T> || length < width) {
      return find_extreme<kernel == Kernel::Max, T>(out, in, outputs, output_step, length, length_step);
    }
    for (std::int64_t output = 0; output < outputs; ++output) {
      const T* row = as<T>(in + output * output_step);
      const T* leaf = row;
      T best = *row;
      for (std::int64_t next = 0; next < length; next += max_row_leaf) {
        const std::int64_t first = std::min(next, length - width);
        const T value = along(row + first, std::min(length - first, max_row_leaf));
        if (fold_step<kernel>(best, value) != best) std::tie(best, leaf) = std::pair(value, row + first);
      }
      as<std::int64_t>(out)[output] = std::find(leaf, row + length, best) - row;
    }
  }

 private:
  static constexpr std::int64_t width = std::min<std::int64_t>(128 / sizeof(T), 32);

  HWY_NOINLINE HWY_FLATTEN static T along(const T* row, std::int64_t length) {
    std::array<T, width> totals{};
    std::copy_n(row, width, totals.begin());
    std::int64_t index = width;
    for (; index + width <= length; index += width) {
#pragma GCC unroll 4
      for (int lane = 0; lane < width; ++lane) totals[lane] = fold_step<kernel>(totals[lane], row[index + lane]);
    }
    for (int lane = 0; lane < width / 2; ++lane)
      totals[lane] = fold_step<kernel>(totals[lane], totals[lane + width / 2]);
    T total = totals[0];
    for (int lane = 1; lane < width / 2; ++lane) total = fold_step<kernel>(total, totals[lane]);
    for (; index < length; ++index) total = fold_step<kernel>(total, row[index]);
    return total;
  }
};

template <class T>
void add_comparisons(LoopTable& table) {
  add_binary<T>(table, Kernel::Equal, std::equal_to<>());
  add_binary<T>(table, Kernel::NotEqual, std::not_equal_to<>());
  add_order<T>(table, Kernel::Less, std::less<>());
  add_order<T>(table, Kernel::LessEqual, std::less_equal<>());
}

template <class T>
void add_logic(LoopTable& table) {
  add_unary<T>(table, Kernel::Invert, [](T x) { return scalar::invert(x); });
  add_binary<T>(table, Kernel::And, std::bit_and<>());
  add_binary<T>(table, Kernel::Or, std::bit_or<>());
  add_binary<T>(table, Kernel::Xor, std::bit_xor<>());
  add_binary<T>(table, Kernel::Maximum, [](T a, T b) { return scalar::maximum(a, b); });
  add_binary<T>(table, Kernel::Minimum, [](T a, T b) { return scalar::minimum(a, b); });
  table.loops(Kernel::Where, dtype_of<T>) = {here<blocks::where<T>>};
  table.conversions(dtype_of<T>, dtype_of<T>) = {here<blocks::copy<T>>,
                                                 here<blocks::unary<T, T, blocks::Convert<T>, 1>>};
  table.fold(Kernel::Max, dtype_of<T>) = ExactFold<Kernel::Max, T>::fold;
  table.fold(Kernel::Min, dtype_of<T>) = ExactFold<Kernel::Min, T>::fold;
}

template <class T>
void add_arithmetic(LoopTable& table) {
  using enum Kernel;
  constexpr DType dtype = dtype_of<T>;
  add_logic<T>(table);
  add_comparisons<T>(table);
  add_commuting<T>(table, Add, [](T a, T b) { return scalar::add(a, b); });
  add_order<T>(table, Subtract, [](T a, T b) { return scalar::subtract(a, b); });
  add_commuting<T>(table, Multiply, [](T a, T b) { return scalar::multiply(a, b); });
  add_binary<T>(table, ShiftLeft, [](T a, T b) { return scalar::shift_left(a, b); });
  add_binary<T>(table, ShiftRight, [](T a, T b) { return scalar::shift_right(a, b); });
  if constexpr (std::is_signed_v<T>) {
    add_unary<T>(table, Negative, [](T x) { return scalar::negative(x); });
    add_unary<T>(table, Abs, [](T x) { return scalar::abs(x); });
    add_unary<T>(table, Sign, [](T x) { return scalar::sign(x); });
  }
  if constexpr (dtype != DType::UInt64) {
    table.loops(FloorDivide, dtype) = {divide_each<FloorDivide, T>, nullptr, divide_by_one<FloorDivide, T>};
    table.loops(Remainder, dtype) = {divide_each<Remainder, T>, nullptr, divide_by_one<Remainder, T>};
  }
  table.loops(Power, dtype)[2] = raise_to_one<T>;
  table.fold(ArgMax, dtype) = ExactFold<Max, T>::find;
  table.fold(ArgMin, dtype) = ExactFold<Min, T>::find;
  add_conversion<T, Bool>(table);
  add_conversion<Bool, T>(table);
  Floats::each([&]<class Real>() { add_conversion_by_range<Real, T>(table); });
  if constexpr (sizeof(T) < 4) {
    add_conversion<T, std::int32_t>(table);
    add_conversion<std::int32_t, T>(table);
  }
  if constexpr (sizeof(T) < 8) {
    add_conversion<T, std::int64_t>(table);
    add_conversion<std::int64_t, T>(table);
    Floats::each([&]<class Real>() { add_conversion<T, Real>(table); });
  } else {
    Floats::each([&]<class Real>() { add_conversion_by_range<T, Real>(table); });
    table.fold(Sum, dtype) = ExactFold<Sum, T>::fold;  // Narrower ones are added up in these.
    table.fold(Product, dtype) = ExactFold<Product, T>::fold;
  }
}

}  // namespace

void add_integers(LoopTable& table) {
  add_logic<Bool>(table);
  Integers::each([&]<class T>() { add_arithmetic<T>(table); });
  RareIntegers::each([&]<class T>() { add_arithmetic<T>(table); });
  Integers::each([&]<class T>() {
    table.loops(Kernel::Power, dtype_of<T>) = {raise_each<T>, nullptr, raise_to_one<T>};
  });
  Floats::each([&]<class T>() { add_conversion<T, Bool>(table); });
  table.conversions(DType::Int64, DType::Float64)[0] = here<blocks::unary<double, std::int64_t, blocks::JoinHalves>>;
  add_conversion<float, double>(table);
  add_conversion<double, float>(table);
}
#else
void add_integers(LoopTable& /*table*/) {}
#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void add_vector_integers(LoopTable& table) { REPRISE_FOR_THIS_CPU(add_integers)(table); }

}  // namespace rp::cpu
#endif
