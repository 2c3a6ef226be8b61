// The cheap floating-point loops on Highway, compiled once per target and chosen at run time.
#include "cpu/simd/targets.h"

#include <cstring>

#include "cpu/loops/block_loops.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/loops.h"
#include "cpu/simd/other_dtypes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_order-inl.h"
#include "cpu/simd/vector_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

template <class T, bool repeated>
struct Input {
  explicit Input(const std::byte* bytes) : data(as<T>(bytes)), first(repeated ? *data : T{}) {}
  template <class D>
  HWY_INLINE auto load(D tag, std::int64_t index) const {
    return repeated ? hn::Set(tag, first) : hn::LoadU(tag, data + index);
  }
  const T* data;
  T first;
};

template <Kernel kernel, class V>
HWY_INLINE V compute(V x) {
  if constexpr (kernel == Kernel::Negative) return hn::Neg(x);
  if constexpr (kernel == Kernel::Abs) return hn::Abs(x);
  if constexpr (kernel == Kernel::Sign) {
    const hn::DFromV<V> tag;
    const V unit = hn::IfThenZeroElse(hn::Eq(x, hn::Zero(tag)), hn::CopySignToAbs(hn::Set(tag, 1), x));
    return hn::IfThenElse(hn::IsNaN(x), x, unit);
  }
  if constexpr (kernel == Kernel::Floor) return hn::Floor(x);
  if constexpr (kernel == Kernel::Ceil) return hn::Ceil(x);
  if constexpr (kernel == Kernel::Trunc) return hn::Trunc(x);
  if constexpr (kernel == Kernel::Rint) return hn::Round(x);
  if constexpr (kernel == Kernel::Sqrt) return hn::Sqrt(x);
  return x;
}

template <Kernel kernel, class V>
HWY_INLINE auto compute(V a, V b) {
  if constexpr (kernel == Kernel::Add) return hn::Add(a, b);
  if constexpr (kernel == Kernel::Subtract) return hn::Sub(a, b);
  if constexpr (kernel == Kernel::Multiply) return hn::Mul(a, b);
  if constexpr (kernel == Kernel::Divide) return hn::Div(a, b);
  if constexpr (kernel == Kernel::Maximum) return hn::IfThenElse(hn::Or(quiet::Gt(a, b), hn::IsNaN(a)), a, b);
  if constexpr (kernel == Kernel::Minimum) return hn::IfThenElse(hn::Or(quiet::Lt(a, b), hn::IsNaN(a)), a, b);
  if constexpr (kernel == Kernel::Gate) {
    const hn::DFromV<V> tag;
    const hn::RebindToUnsigned<decltype(tag)> words;
    const auto is_strong = hn::Eq(hn::BitCast(words, a), hn::BitCast(words, hn::SignBit(tag)));
    return hn::IfThenElse(hn::RebindMask(tag, is_strong), a, hn::Add(b, hn::Zero(tag)));
  }
  if constexpr (kernel == Kernel::Equal) return hn::Eq(a, b);
  if constexpr (kernel == Kernel::NotEqual) return hn::Not(hn::Eq(a, b));
  if constexpr (kernel == Kernel::Less) return quiet::Lt(a, b);
  if constexpr (kernel == Kernel::LessEqual) return quiet::Le(a, b);
}

// Calls `step(tag, index)` on whole vectors, then on single elements.
template <class T, class Step>
HWY_INLINE void sweep(std::int64_t count, const Step& step) {
  constexpr hn::ScalableTag<T> whole;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(whole));
  std::int64_t index = 0;
  for (; index + 4 * lanes <= count; index += 4 * lanes) {
    step(whole, index);
    step(whole, index + lanes);
    step(whole, index + 2 * lanes);
    step(whole, index + 3 * lanes);
  }
  if (index == count) return;
  for (; index + lanes <= count; index += lanes) step(whole, index);
  for (; index < count; ++index) step(hn::CappedTag<T, 1>(), index);
}

template <Kernel kernel, class T, Repeats repeats>
void unary(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/, std::int64_t count) {
  const Input<T, repeats == 1> x(a);
  sweep<T>(count, [&](auto tag, std::int64_t index)
                      HWY_ATTR { hn::StoreU(compute<kernel>(x.load(tag, index)), tag, as<T>(out) + index); });
}

template <class T>
void copy(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  if (count * size_of<T> < blocks::long_copy_bytes) return unary<Kernel::Copy, T, 0>(out, a, b, c, count);
  std::memmove(out, a, static_cast<std::size_t>(count) * sizeof(T));
}

template <Kernel kernel, class T, Repeats repeats>
void binary(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/, std::int64_t count) {
  const Input<T, repeats == 1> x(a);
  const Input<T, repeats == 2> y(b);
  const auto result = [&](auto tag, std::int64_t index)
                          HWY_ATTR { return compute<kernel>(x.load(tag, index), y.load(tag, index)); };
  if constexpr (is_comparison(kernel)) {
    fill_bools<T>(as<Bool>(out), count, result);
  } else {
    sweep<T>(count,
             [&](auto tag, std::int64_t index) HWY_ATTR { hn::StoreU(result(tag, index), tag, as<T>(out) + index); });
  }
}

template <class D>
HWY_INLINE auto load_falsehood(D tag, const std::byte* bools) {
  constexpr hn::RebindToSigned<D> integers;
  const auto words = hn::PromoteTo(hn::Rebind<std::int32_t, D>(), hn::LoadU(hn::Rebind<Bool, D>(), as<Bool>(bools)));
  if constexpr (sizeof(hn::TFromD<D>) == 4) {
    return hn::RebindMask(tag, hn::Eq(words, hn::Zero(integers)));
  } else {
    return hn::RebindMask(tag, hn::Eq(hn::PromoteTo(integers, words), hn::Zero(integers)));
  }
}

template <class T, Repeats repeats>
void where(std::byte* out, const std::byte* condition, const std::byte* a, const std::byte* b, std::int64_t count) {
  const Input<T, (repeats & 2U) != 0> x(a);
  const Input<T, (repeats & 4U) != 0> y(b);
  sweep<T>(count, [&](auto tag, std::int64_t index) HWY_ATTR {
    const auto chosen = hn::IfThenElse(load_falsehood(tag, condition + index), y.load(tag, index), x.load(tag, index));
    hn::StoreU(chosen, tag, as<T>(out) + index);
  });
}

template <class T>
void from_bool(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/, std::int64_t count) {
  sweep<T>(count, [&](auto tag, std::int64_t index) HWY_ATTR {
    hn::StoreU(hn::IfThenZeroElse(load_falsehood(tag, a + index), hn::Set(tag, 1)), tag, as<T>(out) + index);
  });
}

template <class T, Kernel... kernel>
void add_unary(LoopTable& table) {
  ((table.loops(kernel, dtype_of<T>) = {unary<kernel, T, 0>}), ...);
}

template <class T, Kernel... kernel>
void add_binary(LoopTable& table) {
  ((table.loops(kernel, dtype_of<T>) = {binary<kernel, T, 0>, binary<kernel, T, 1>, binary<kernel, T, 2>}), ...);
}

template <class T>
void add_loops_for(LoopTable& table) {
  using enum Kernel;
  constexpr DType dtype = dtype_of<T>;
  add_unary<T, Negative, Abs, Sign, Floor, Ceil, Trunc, Rint, Sqrt>(table);
  add_binary<T, Add, Subtract, Multiply, Divide, Maximum, Minimum, Gate, Equal, NotEqual, Less, LessEqual>(table);
  table.conversions(dtype, dtype) = {copy<T>, unary<Copy, T, 1>};
  table.conversions(DType::Bool, dtype) = {from_bool<T>};
  table.loops(Where, dtype) = {where<T, 0>, nullptr, where<T, 2>, nullptr, where<T, 4>, nullptr, where<T, 6>};
}

}  // namespace

void add_loops(LoopTable& table) {
  add_loops_for<float>(table);
  add_loops_for<double>(table);
}
#else
void add_loops(LoopTable& /*table*/) {}
#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void add_vector_loops(LoopTable& table) {
  REPRISE_FOR_THIS_CPU(add_loops)(table);
  add_vector_integers(table);
  add_vector_complexes(table);
}

}  // namespace rp::cpu
#endif
