// The loops of the elementary functions, compiled once per target and chosen at run time.
#include "cpu/simd/targets.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>
#include <type_traits>

#include "cpu/loops/element_types.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/scalar_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_functions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_math-inl.h"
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

  static void loop(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/,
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

// A function or a test of doubles, for vectors of either width.
template <class T, auto function, class... Vectors>
HWY_INLINE auto in_doubles(Vectors... x) {
  if constexpr (std::is_same_v<T, double>) {
    return function(x...);
  } else {
    constexpr hn::ScalableTag<float> tag;
    constexpr hn::Half<decltype(tag)> half;
    constexpr hn::ScalableTag<double> wide;
    const auto low = function(hn::PromoteTo(wide, hn::LowerHalf(half, x))...);
    const auto high = function(hn::PromoteTo(wide, hn::UpperHalf(half, x))...);
    if constexpr (std::is_same_v<decltype(low), const hn::Mask<decltype(wide)>>) {
      return hn::MaskFromVec(hn::ConcatEven(tag, hn::BitCast(tag, hn::VecFromMask(wide, high)),
                                            hn::BitCast(tag, hn::VecFromMask(wide, low))));
    } else {
      return hn::Combine(tag, hn::DemoteTo(half, high), hn::DemoteTo(half, low));
    }
  }
}

template <class T, Kernel kernel, auto fast, auto holds>
constexpr Loop extended_loop = Function<T, in_doubles<T, fast, typename VectorMath<T>::V>,
                                        in_doubles<T, holds, typename VectorMath<T>::V>, library<kernel, T>>::loop;

template <class T, const Formula& formula>
void formula_loop(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  constexpr hn::ScalableTag<T> tag;
  constexpr int copies = 4;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
  for (; count >= copies * lanes; count -= copies * lanes) {
    hn::Vec<decltype(tag)> x[copies];  // NOLINT(modernize-avoid-c-arrays): std::array drops a vector's attributes.
#pragma GCC unroll 4
    for (int copy = 0; copy < copies; ++copy) x[copy] = hn::LoadU(tag, as<T>(a) + copy * lanes);
    Evaluation<T, formula, copies>::in_place(x);
#pragma GCC unroll 4
    for (int copy = 0; copy < copies; ++copy) hn::StoreU(x[copy], tag, as<T>(out) + copy * lanes);
    a += copies * lanes * size_of<T>;
    out += copies * lanes * size_of<T>;
  }
  if (count > 0) Function<T, VectorMath<T>::template evaluate<formula>>::loop(out, a, b, c, count);
}

template <class T, Kernel kernel, const Formula& formula>
constexpr Loop partial_formula_loop = Function<T, VectorMath<T>::template evaluate<formula>,
                                               VectorMath<T>::template is_in_domain<formula>, library<kernel, T>>::loop;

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
  static HWY_INLINE V inverse_product(V a, V b) {
    const V scale = hn::IfThenElse(hn::Gt(hn::Abs(b), M::all(scalar::large_factor<T>)),
                                   M::all(1 / scalar::large_factor<T>), M::all(1));
    return hn::Div(scale, hn::Mul(a, hn::Mul(b, scale)));
  }

  // The exponents for which `scalar::power` takes no logarithm.
  static HWY_INLINE typename M::Mask is_common(V y) {
    const auto is = [](V x, T value) HWY_ATTR { return hn::Eq(x, M::all(value)); };
    return hn::Or(hn::Or(hn::Or(is(hn::Abs(y), 0.5), is(hn::Abs(y), 1.5)), is(hn::Abs(y), 2)),
                  hn::Or(hn::Or(is(y, -1), is(y, 3)), is(y, 4)));
  }
  static HWY_INLINE typename M::Mask is_general(V x, V y) {
    return hn::AndNot(is_common(y), in_doubles<T, ExtendedMath::has_plain_power>(x, y));
  }
  static T plain(T x, T y) { return scalar::power(x, y); }
  using General = Function<T, in_doubles<T, ExtendedMath::pow, V, V>, is_general, plain>;

  // A linked loop calls it for one element at a time.
  static void pair_loop(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/,
                        std::int64_t count) {
    if (count == 1 && hn::AllTrue(typename M::D(), is_common(M::all(*as<T>(b))))) {
      *as<T>(out) = plain(*as<T>(a), *as<T>(b));
    } else {
      General::pairs(as<T>(out), as<T>(a), as<T>(b), 0, count);
    }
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
    General::pairs(as<T>(out), as<T>(a), as<T>(b), 2, count);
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
  using E = ExtendedMath;
  const auto add = [&](Kernel kernel, Loop loop) { table.loops(kernel, dtype_of<T>) = {loop}; };
  add(Exp, formula_loop<T, exp_formula<T>>);
  add(Expm1, formula_loop<T, expm1_formula<T>>);
  add(Log, partial_formula_loop<T, Log, log_formula<T>>);
  add(Log1p, partial_formula_loop<T, Log1p, log1p_formula<T>>);
  add(Atan, Function<T, M::atan>::loop);
  add(Tanh, formula_loop<T, tanh_formula<T>>);
  add(TanhSlope, formula_loop<T, tanh_slope_formula<T>>);
  add(Erf, Function<T, M::erf>::loop);
  add(Exp2, extended_loop<T, Exp2, E::exp2, E::is_moderate>);
  add(Log2, extended_loop<T, Log2, E::log2, E::is_positive>);
  add(Log10, extended_loop<T, Log10, E::log10, E::is_positive>);
  add(Cbrt, extended_loop<T, Cbrt, E::cbrt, E::is_normal>);
  add_partial<T, Sin, M::sin, M::is_reducible>(table);
  add_partial<T, Cos, M::cos, M::is_reducible>(table);
  add_partial<T, Tan, M::tan, M::is_reducible>(table);
  add_partial<T, Asin, M::asin, M::is_sine>(table);
  add_partial<T, Acos, M::acos, M::is_sine>(table);
  add_partial<T, Sinh, M::sinh, M::is_far_from_overflow>(table);
  add_partial<T, Cosh, M::cosh, M::is_far_from_overflow>(table);
  add_partial<T, Asinh, M::asinh, M::has_square>(table);
  add_partial<T, Acosh, M::acosh, M::has_acosh>(table);
  add_partial<T, Atanh, M::atanh, M::has_atanh, 0>(table);
  add_pairs<T, M::atan2, M::has_direction, std::atan2>(table, Atan2);
  add_pairs<T, M::fmod, M::has_short_quotient, std::fmod>(table, Fmod);
  add_pairs<T, M::remainder, M::has_short_quotient, scalar::remainder<T>>(table, Remainder);
  add_pairs<T, M::floor_divide, M::has_short_quotient, scalar::floor_divide<T>>(table, FloorDivide);
  table.loops(Power, dtype_of<T>) = {Powers<T>::pair_loop, Powers<T>::General::template pair_loop<1>, Powers<T>::loop};
}

}  // namespace

void add_functions(LoopTable& table) {
  add_functions_for<float>(table);
  add_functions_for<double>(table);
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
