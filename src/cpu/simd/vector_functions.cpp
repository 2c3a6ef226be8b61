// The loops of the elementary functions, compiled once per target and chosen at run time.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>
#include <type_traits>

#include "cpu/loops/element_types.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/scalar_ops.h"
#include "cpu/simd/extended_formulas.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_functions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_math-inl.h"
#include "cpu/simd/vector_order-inl.h"
#include "cpu/simd/vector_parts-inl.h"
#include "cpu/simd/vector_powers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

// Of one argument or two. `fast` gives the function wherever `holds` says so, and `exact` elsewhere. Without `holds` it
// always does. It raises no floating-point flag for `harmless` arguments.
template <class T, auto fast, auto holds = nullptr, auto exact = nullptr, int harmless = 1>
struct Function {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));

  static HWY_INLINE std::array<T, lanes> elements_of(V x) {
    std::array<T, lanes> elements;
    hn::StoreU(x, D(), elements.data());
    return elements;
  }

  static HWY_INLINE V first_lanes(T x, std::int64_t count) {
    return hn::IfThenElse(hn::FirstN(D(), count), hn::Set(D(), x), hn::Set(D(), harmless));
  }

  // A few elements are read singly: a linked loop has just stored them so, and a wider load would wait for the stores
  // to finish.
  static HWY_INLINE V padded(const T* x, std::int64_t count) {
    V all = hn::Set(D(), harmless);
    if (count > 3) return hn::IfThenElse(hn::FirstN(D(), count), load_first(D(), x, count), all);
    if (count > 2) all = hn::IfThenElse(hn::FirstN(D(), 3), hn::Set(D(), x[2]), all);
    if (count > 1) all = hn::IfThenElse(hn::FirstN(D(), 2), hn::Set(D(), x[1]), all);
    return hn::IfThenElse(hn::FirstN(D(), 1), hn::Set(D(), x[0]), all);
  }

  template <class... Vectors>
  static HWY_NOINLINE V mixed(hn::Mask<D> right, Vectors... x) {
    const V filler = hn::Set(D(), harmless);
    auto values = elements_of(hn::AllFalse(D(), right) ? filler : fast(hn::IfThenElse(right, x, filler)...));
    const std::array<std::array<T, lanes>, sizeof...(x)> arguments{elements_of(x)...};
    for (std::uint64_t rest = bits_of(D(), hn::Not(right)); rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      values[lane] = std::apply([lane](const auto&... each) { return exact(each[lane]...); }, arguments);
    }
    return hn::LoadU(D(), values.data());
  }

  template <class... Vectors>
  static HWY_INLINE V value(Vectors... x) {
    if constexpr (!std::is_null_pointer_v<decltype(holds)>) {
      const auto right = holds(x...);
      if (HWY_UNLIKELY(!hn::AllTrue(D(), right))) return mixed(right, x...);
    }
    return fast(x...);
  }

  static HWY_NOINLINE void loop(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/,
                                std::int64_t count) {
    const std::int64_t rest = count % lanes;
    const std::int64_t whole = count - rest;
    for (std::int64_t index = 0; index < whole; index += lanes) {
      hn::StoreU(value(hn::LoadU(D(), as<T>(a) + index)), D(), as<T>(out) + index);
    }
    if (rest > 0) store_first(D(), value(padded(as<T>(a) + whole, rest)), as<T>(out) + whole, rest);
  }

  static HWY_NOINLINE void pairs(T* out, const T* a, const T* b, Repeats repeats, std::int64_t count) {
    for (std::int64_t index = 0; index < count; index += lanes) {
      const std::int64_t rest = count - index;
      const auto load = [&](const T* x, bool is_repeated) HWY_ATTR {
        if (rest < lanes) return is_repeated ? first_lanes(*x, rest) : padded(x + index, rest);
        return is_repeated ? hn::Set(D(), *x) : hn::LoadU(D(), x + index);
      };
      const V result = value(load(a, repeats == 1), load(b, repeats == 2));
      rest < lanes ? store_first(D(), result, out + index, rest) : hn::StoreU(result, D(), out + index);
    }
  }
  template <Repeats repeats>
  static void pair_loop(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/,
                        std::int64_t count) {
    pairs(as<T>(out), as<T>(a), as<T>(b), repeats, count);
  }
  static LoopTable::Variants pair_loops() { return {pair_loop<0>, pair_loop<1>, pair_loop<2>}; }
};

// The C library's function for the dtype.
template <Kernel kernel, class T>
T library(T x) {
  if constexpr (std::is_same_v<T, float>) return info(kernel).library.narrow(x);
  return info(kernel).library.wide(x);
}

// NaN, with the flag for an invalid operation unless it was NaN already.
template <class T>
T undefined(T x) {
  const T zero = x * 0;
  return zero / zero;  // NOLINT(misc-redundant-expression)
}

// Works out a formula for several vectors at once, where `holds` says that it may.
template <class T, const Formula& formula, auto holds = nullptr, auto exact = nullptr>
void formula_loop(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  constexpr hn::ScalableTag<T> tag;
  constexpr int copies = 4;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
  const auto singly = [&](std::int64_t first, std::int64_t length) {
    using Singly = Function<T, VectorMath<T>::template evaluate<formula>, holds, exact>;
    Singly::loop(out + first * size_of<T>, a + first * size_of<T>, b, c, length);
  };
  std::int64_t first = 0;
  for (; first + copies * lanes <= count; first += copies * lanes) {
    hn::Vec<decltype(tag)> x[copies];  // NOLINT(modernize-avoid-c-arrays): std::array drops a vector's attributes.
    auto right = hn::FirstN(tag, lanes);
#pragma GCC unroll 4
    for (int copy = 0; copy < copies; ++copy) {
      x[copy] = hn::LoadU(tag, as<T>(a) + first + copy * lanes);
      if constexpr (!std::is_null_pointer_v<decltype(holds)>) right = hn::And(right, holds(x[copy]));
    }
    if (!std::is_null_pointer_v<decltype(holds)> && HWY_UNLIKELY(!hn::AllTrue(tag, right))) {
      singly(first, copies * lanes);
      continue;
    }
    Evaluation<T, formula, copies>::in_place(x);
#pragma GCC unroll 4
    for (int copy = 0; copy < copies; ++copy) hn::StoreU(x[copy], tag, as<T>(out) + first + copy * lanes);
  }
  if (first < count) singly(first, count - first);
}

template <class T, Kernel kernel, const Formula& formula>
constexpr Loop partial_formula_loop =
    formula_loop<T, formula, VectorMath<T>::template is_in_domain<formula>, library<kernel, T>>;

// Calls `compute(results, a, b, length)` on the doubles of a few floats at a time.
template <class Compute>
void in_doubles(float* out, const float* a, const float* b, Repeats repeats, std::int64_t count,
                const Compute& compute) {
  constexpr std::int64_t block = 256;
  std::array<std::array<double, block>, 2> wide;
  std::array<double, block> results;
  const auto convert = []<class To, class From>(To* to, const From* from, std::int64_t length) {
    find_loop(Kernel::Copy, dtype_of<From>, dtype_of<To>, 0)(
        reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from), nullptr, nullptr, length);
  };
  for (std::int64_t first = 0; first < count; first += block) {
    const std::int64_t length = std::min(block, count - first);
    convert(wide[0].data(), repeats == 1 ? a : a + first, repeats == 1 ? 1 : length);
    if (b != nullptr) convert(wide[1].data(), repeats == 2 ? b : b + first, repeats == 2 ? 1 : length);
    compute(results.data(), wide[0].data(), wide[1].data(), length);
    convert(out + first, results.data(), length);
  }
}

template <Loop wide>
void loop_in_doubles(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/,
                     std::int64_t count) {
  in_doubles(as<float>(out), as<float>(a), nullptr, 0, count,
             [](double* results, const double* x, const double* /*y*/, std::int64_t length) {
               wide(reinterpret_cast<std::byte*>(results), reinterpret_cast<const std::byte*>(x), nullptr, nullptr,
                    length);
             });
}

// A double's natural logarithm has digits enough for a float's to any base.
template <const double& scale>
void scaled_log(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* c, std::int64_t count) {
  find_loop(Kernel::Log, DType::Float64, DType::Float64, 0)(out, a, a, c, count);
  const Loop multiply = find_loop(Kernel::Multiply, DType::Float64, DType::Float64, 2);
  multiply(out, out, reinterpret_cast<const std::byte*>(&scale), c, count);
}

// For any exponents. Those for which `scalar::power` takes no logarithm are left to it.
struct GeneralPowers {
  using M = VectorMath<double>;
  using Whole = VectorPowers<M::D>;

  static HWY_INLINE M::Mask is_common(M::V y) {
    const auto is = [](M::V x, double value) HWY_ATTR { return hn::Eq(x, M::all(value)); };
    return hn::Or(hn::Or(hn::Or(is(hn::Abs(y), 0.5), is(hn::Abs(y), 1.5)), is(hn::Abs(y), 2)),
                  hn::Or(hn::Or(is(y, -1), is(y, -2.5)), hn::Or(is(y, 3), is(y, 4))));
  }
  static bool is_common_exponent(double y) { return hn::AllTrue(M::D(), is_common(M::all(y))); }

  static HWY_INLINE M::Mask holds(M::V x, M::V y) {
    const auto has_size = hn::Or(M::is_normal(x), hn::And(hn::Eq(x, M::all(0)), quiet::Gt(y, M::all(0))));
    const auto has_sign = hn::Or(quiet::Ge(x, M::all(0)), hn::Eq(hn::Floor(y), y));
    const auto is_moderate = quiet::Le(hn::Abs(y), M::all(Whole::largest_exponent));
    return hn::AndNot(is_common(y), hn::And(hn::And(has_size, has_sign), is_moderate));
  }

  static HWY_NOINLINE void run(double* out, const double* a, const double* b, Repeats repeats, std::int64_t count) {
    Function<double, Whole::of, holds, scalar::power<double>>::pairs(out, a, b, repeats, count);
  }

  static void run(float* out, const float* a, const float* b, Repeats repeats, std::int64_t count) {
    in_doubles(out, a, b, repeats, count, [=](double* results, const double* x, const double* y, std::int64_t length) {
      run(results, x, y, repeats, length);
      for (std::int64_t i = 0; repeats != 2 && i < length; ++i) {
        if (std::trunc(2 * y[i]) != 2 * y[i] || !is_common_exponent(y[i])) continue;
        results[i] = scalar::power(static_cast<float>(x[repeats == 1 ? 0 : i]), static_cast<float>(y[i]));
      }
    });
  }

  // A linked loop calls it for one element at a time.
  template <class T, Repeats repeats>
  static void loop(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/, std::int64_t count) {
    if (count == 0) return;
    using One = hn::CappedTag<double, 1>;
    const T x = *as<T>(a);
    const T y = *as<T>(b);
    if (count == 1 && is_common_exponent(y)) {
      *as<T>(out) = scalar::power(x, y);
    } else if (std::is_same_v<T, double> && count == 1 && std::isnormal(x) && x > 0 &&
               std::islessequal(std::abs(y), Whole::largest_exponent)) {
      *as<T>(out) = static_cast<T>(hn::GetLane(VectorPowers<One>::of_positive(hn::Set(One(), x), hn::Set(One(), y))));
    } else {
      run(as<T>(out), as<T>(a), as<T>(b), repeats, count);
    }
  }
};

template <class T>
struct Powers {
  using M = VectorMath<T>;
  using V = typename M::V;

  static HWY_INLINE V square(V x) { return hn::Mul(x, x); }
  static HWY_INLINE V cube(V x) { return hn::Mul(square(x), x); }
  static HWY_INLINE V fourth(V x) { return square(square(x)); }
  static HWY_INLINE V reciprocal(V x) { return hn::Div(M::all(1), x); }
  static HWY_INLINE V root(V x) {
    constexpr T infinity = std::numeric_limits<T>::infinity();
    return hn::IfThenElse(hn::Eq(x, M::all(-infinity)), M::all(infinity), hn::Abs(hn::Sqrt(x)));
  }
  static HWY_INLINE V inverse_root(V x) { return reciprocal(root(x)); }
  static HWY_INLINE V three_halves(V x) { return hn::Mul(root(x), hn::Abs(x)); }
  static HWY_INLINE V inverse_square(V x) { return inverse_product(x, x); }
  static HWY_INLINE V inverse_three_halves(V x) { return inverse_product(root(x), hn::Abs(x)); }
  static HWY_INLINE V inverse_five_halves(V x) { return hn::Div(inverse_three_halves(x), hn::Abs(x)); }
  static HWY_INLINE V inverse_product(V a, V b) {
    const V scale = hn::IfThenElse(quiet::Gt(hn::Abs(b), M::all(scalar::large_factor<T>)),
                                   M::all(1 / scalar::large_factor<T>), M::all(1));
    return hn::Div(scale, hn::Mul(a, hn::Mul(b, scale)));
  }

  // For an exponent that repeats. The common ones need no logarithm.
  static void loop(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
    const T exponent = *as<T>(b);
    if (exponent == 2) return Function<T, square>::loop(out, a, b, c, count);
    if (exponent == 3) return Function<T, cube>::loop(out, a, b, c, count);
    if (exponent == 4) return Function<T, fourth>::loop(out, a, b, c, count);
    if (exponent == -1) return Function<T, reciprocal>::loop(out, a, b, c, count);
    if (exponent == 0.5) return Function<T, root>::loop(out, a, b, c, count);
    if (exponent == -0.5) return Function<T, inverse_root>::loop(out, a, b, c, count);
    if (exponent == -2) return Function<T, inverse_square>::loop(out, a, b, c, count);
    if (exponent == 1.5) return Function<T, three_halves>::loop(out, a, b, c, count);
    if (exponent == -1.5) return Function<T, inverse_three_halves>::loop(out, a, b, c, count);
    if (exponent == -2.5) return Function<T, inverse_five_halves>::loop(out, a, b, c, count);
    GeneralPowers::loop<T, 2>(out, a, b, c, count);
  }
};

template <class T, auto fast, auto holds, T (*exact)(T, T)>
void add_pairs(LoopTable& table, Kernel kernel) {
  table.loops(kernel, dtype_of<T>) = Function<T, fast, holds, exact>::pair_loops();
}

template <class T, Kernel kernel, auto fast, auto holds, int harmless = 1>
void add_partial(LoopTable& table) {
  table.loops(kernel, dtype_of<T>) = {Function<T, fast, holds, library<kernel, T>, harmless>::loop};
}

template <class T>
void add_functions_for(LoopTable& table) {
  using enum Kernel;
  using M = VectorMath<T>;
  const auto add = [&](Kernel kernel, Loop loop) { table.loops(kernel, dtype_of<T>) = {loop}; };
  add(Exp, formula_loop<T, exp_formula<T>>);
  add(Expm1, formula_loop<T, expm1_formula<T>>);
  add(Log, partial_formula_loop<T, Log, log_formula<T>>);
  add(Log1p, partial_formula_loop<T, Log1p, log1p_formula<T>>);
  add(Asin, Function<T, M::asin, M::is_sine, undefined<T>>::loop);
  add(Acos, Function<T, M::acos, M::is_sine, undefined<T>>::loop);
  add(Atan, Function<T, M::atan>::loop);
  add(Tanh, formula_loop<T, tanh_formula<T>>);
  add(TanhSlope, formula_loop<T, tanh_slope_formula<T>>);
  add(Erf, Function<T, M::erf>::loop);
  add_partial<T, Sin, M::sin, M::is_reducible>(table);
  add_partial<T, Cos, M::cos, M::is_reducible>(table);
  add_partial<T, Tan, M::tan, M::is_reducible>(table);
  add_partial<T, Sinh, M::sinh, M::is_far_from_overflow>(table);
  add_partial<T, Cosh, M::cosh, M::is_far_from_overflow>(table);
  add_partial<T, Asinh, M::asinh, M::has_square>(table);
  add_partial<T, Acosh, M::acosh, M::has_acosh>(table);
  add_partial<T, Atanh, M::atanh, M::has_atanh, 0>(table);
  add_pairs<T, M::atan2, M::has_direction, std::atan2>(table, Atan2);
  add_pairs<T, M::fmod, M::has_short_quotient, std::fmod>(table, Fmod);
  add_pairs<T, M::remainder, M::has_short_quotient, scalar::remainder<T>>(table, Remainder);
  add_pairs<T, M::floor_divide, M::has_short_quotient, scalar::floor_divide<T>>(table, FloorDivide);
  table.loops(Power, dtype_of<T>) = {GeneralPowers::loop<T, 0>, GeneralPowers::loop<T, 1>, Powers<T>::loop};
}

template <Loop wide, Loop rough = wide>
void add_extended(LoopTable& table, Kernel kernel) {
  table.loops(kernel, DType::Float64) = {wide};
  table.loops(kernel, DType::Float32) = {loop_in_doubles<rough>};
}

}  // namespace

void add_functions(LoopTable& table) {
  add_functions_for<float>(table);
  add_functions_for<double>(table);
  using M = VectorMath<double>;
  add_extended<Function<double, M::erfc, M::has_normal_erfc, library<Kernel::Erfc, double>>::loop>(table, Kernel::Erfc);
  add_extended<partial_formula_loop<double, Kernel::Exp2, exp2_formula>>(table, Kernel::Exp2);
  add_extended<partial_formula_loop<double, Kernel::Log2, log2_formula>, scaled_log<std::numbers::log2e>>(table,
                                                                                                          Kernel::Log2);
  add_extended<partial_formula_loop<double, Kernel::Log10, log10_formula>, scaled_log<std::numbers::log10e>>(
      table, Kernel::Log10);
  add_extended<formula_loop<double, cbrt_formula, M::is_normal, library<Kernel::Cbrt, double>>>(table, Kernel::Cbrt);
}
#else
void add_functions(LoopTable& /*table*/) {}
#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void add_vector_functions(LoopTable& table) { REPRISE_FOR_THIS_CPU(add_functions)(table); }

}  // namespace rp::cpu
#endif
