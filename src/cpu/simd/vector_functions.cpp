// The loops of the elementary functions, compiled once per target and chosen at run time.
#include "cpu/simd/targets.h"

#include <array>
#include <cmath>
#include <limits>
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

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

// `fast` gives the function wherever `holds` says so, and `exact` elsewhere. Without `holds` it always does.
template <class T, auto fast, auto holds = nullptr, T (*exact)(T) = nullptr>
struct Function {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D()));
  static constexpr bool partial = !std::is_null_pointer_v<decltype(holds)>;

  static HWY_NOINLINE V each_lane(V x) {
    std::array<T, lanes> values;
    hn::StoreU(x, D(), values.data());
    for (T& value : values) value = exact(value);
    return hn::LoadU(D(), values.data());
  }

  // `fast` gets 1 in the place of the other arguments, for which it might raise floating-point flags.
  static HWY_NOINLINE V mixed(V x, hn::Mask<D> right) {
    return hn::IfThenElse(right, fast(hn::IfThenElse(right, x, hn::Set(D(), 1))), each_lane(x));
  }

  static HWY_INLINE V value(V x) {
    if constexpr (partial) {
      const auto right = holds(x);
      if (HWY_UNLIKELY(!hn::AllTrue(D(), right))) return mixed(x, right);
    }
    return fast(x);
  }

  // Ones fill the rest of the vector. A few elements are read singly: a linked loop has just stored them so, and a
  // wider load would wait for the stores to finish.
  static HWY_INLINE V padded(const T* x, std::int64_t count) {
    V all = hn::Set(D(), 1);
    if (count > 3) return hn::IfThenElse(hn::FirstN(D(), count), load_first(D(), x, count), all);
    if (count > 2) all = hn::IfThenElse(hn::FirstN(D(), 3), hn::Set(D(), x[2]), all);
    if (count > 1) all = hn::IfThenElse(hn::FirstN(D(), 2), hn::Set(D(), x[1]), all);
    return hn::IfThenElse(hn::FirstN(D(), 1), hn::Set(D(), x[0]), all);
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
};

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

template <class T, const Formula& formula, T (*exact)(T)>
constexpr Loop partial_formula_loop =
    Function<T, VectorMath<T>::template evaluate<formula>, VectorMath<T>::template is_in_domain<formula>, exact>::loop;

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
    const V scale = hn::IfThenElse(hn::Gt(hn::Abs(b), M::all(scalar::large_factor<T>)),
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
    for (std::int64_t index = 0; index < count; ++index) as<T>(out)[index] = std::pow(as<T>(a)[index], exponent);
  }
};

template <class T>
void add_functions_for(LoopTable& table) {
  using M = VectorMath<T>;
  constexpr Repeats second_repeats = 2;
  const auto add = [&](Kernel kernel, Loop loop) { table.loops(kernel, dtype_of<T>) = {loop}; };
  add(Kernel::Exp, formula_loop<T, exp_formula<T>>);
  add(Kernel::Expm1, formula_loop<T, expm1_formula<T>>);
  add(Kernel::Log, partial_formula_loop<T, log_formula<T>, std::log>);
  add(Kernel::Log1p, partial_formula_loop<T, log1p_formula<T>, std::log1p>);
  add(Kernel::Sin, Function<T, M::sin, M::is_reducible, std::sin>::loop);
  add(Kernel::Cos, Function<T, M::cos, M::is_reducible, std::cos>::loop);
  add(Kernel::Tan, Function<T, M::tan, M::is_reducible, std::tan>::loop);
  add(Kernel::Atan, Function<T, M::atan>::loop);
  add(Kernel::Sinh, Function<T, M::sinh, M::is_far_from_overflow, std::sinh>::loop);
  add(Kernel::Cosh, Function<T, M::cosh, M::is_far_from_overflow, std::cosh>::loop);
  add(Kernel::Tanh, formula_loop<T, tanh_formula<T>>);
  add(Kernel::TanhSlope, formula_loop<T, tanh_slope_formula<T>>);
  add(Kernel::Erf, Function<T, M::erf>::loop);
  table.loops(Kernel::Power, dtype_of<T>)[second_repeats] = Powers<T>::loop;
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
