// The common loops of complex numbers on Highway. Their arithmetic has the bits of the plain loops.
#include "cpu/simd/targets.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <utility>

#include "cpu/loops/plain_folds.h"
#include "cpu/simd/other_dtypes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_complexes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vector_math-inl.h"
#include "cpu/simd/vector_order-inl.h"
#include "cpu/simd/vector_parts-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
#if HWY_NATIVE_FMA
namespace {

template <class D>
struct Parts {
  hn::Vec<D> real;
  hn::Vec<D> imaginary;
};

template <bool repeated = false, class D>
HWY_INLINE Parts<D> load(D tag, const std::byte* data, std::int64_t index) {
  const auto* first = as<hn::TFromD<D>>(data) + (repeated ? 0 : 2 * index);
  if constexpr (repeated || hn::MaxLanes(D()) == 1) {
    return {hn::Set(tag, first[0]), hn::Set(tag, first[1])};
  } else {
    Parts<D> z{};
    hn::LoadInterleaved2(tag, first, z.real, z.imaginary);
    return z;
  }
}

template <class D>
HWY_INLINE void store(D tag, const Parts<D>& z, std::byte* data, std::int64_t index) {
  auto* first = as<hn::TFromD<D>>(data) + 2 * index;
  if constexpr (hn::MaxLanes(D()) == 1) {
    hn::StoreU(z.real, tag, first);
    hn::StoreU(z.imaginary, tag, first + 1);
  } else {
    hn::StoreInterleaved2(z.real, z.imaginary, tag, first);
  }
}

// Calls `step(tag, index)` on whole vectors, then on single elements.
template <class T, class Step>
HWY_INLINE void sweep(std::int64_t count, const Step& step) {
  constexpr hn::ScalableTag<T> whole;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(whole));
  std::int64_t index = 0;
  for (; index + lanes <= count; index += lanes) step(whole, index);
  for (; index < count; ++index) step(hn::CappedTag<T, 1>(), index);
}

// As `scalar::divide`, with its branches as choices.
template <class D>
HWY_INLINE Parts<D> divide(D tag, const Parts<D>& a, const Parts<D>& b) {
  const auto one = hn::Set(tag, 1);
  const auto is_zero = hn::And(hn::Eq(b.real, hn::Zero(tag)), hn::Eq(b.imaginary, hn::Zero(tag)));
  const auto is_flat = quiet::Ge(hn::Abs(b.real), hn::Abs(b.imaginary));
  const auto longer = hn::IfThenElse(is_zero, one, hn::IfThenElse(is_flat, b.real, b.imaginary));
  const auto shorter = hn::IfThenElse(is_flat, b.imaginary, b.real);
  const auto x = hn::IfThenElse(is_flat, a.real, a.imaginary);
  const auto y = hn::IfThenElse(is_flat, a.imaginary, a.real);
  const auto ratio = hn::Div(shorter, longer);
  const auto scale = hn::Div(one, hn::Add(longer, hn::Mul(shorter, ratio)));
  const auto turned = hn::Mul(hn::IfThenZeroElse(is_zero, x), ratio);
  const Parts<D> z{hn::Mul(hn::Add(x, hn::Mul(hn::IfThenZeroElse(is_zero, y), ratio)), scale),
                   hn::Mul(hn::IfThenElse(is_flat, hn::Sub(y, turned), hn::Sub(turned, y)), scale)};
  if (hn::AllFalse(tag, is_zero)) return z;
  const auto divisor = hn::IfThenZeroElse(is_zero, one);
  return {hn::Div(z.real, divisor), hn::Div(z.imaginary, divisor)};
}

template <class D>
HWY_INLINE hn::Mask<D> has_nan(const Parts<D>& z) {
  return hn::Or(hn::IsNaN(z.real), hn::IsNaN(z.imaginary));
}

template <Kernel kernel, class D>
HWY_INLINE hn::Mask<D> compare(const Parts<D>& a, const Parts<D>& b) {
  const auto ties = hn::Eq(a.real, b.real);
  const auto is_equal = hn::And(ties, hn::Eq(a.imaginary, b.imaginary));
  if constexpr (kernel == Kernel::Equal) return is_equal;
  if constexpr (kernel == Kernel::NotEqual) return hn::Not(is_equal);
  const auto is_lower =
      kernel == Kernel::Less ? quiet::Lt(a.imaginary, b.imaginary) : quiet::Le(a.imaginary, b.imaginary);
  const auto is_spoilt = hn::Or(hn::IsNaN(a.imaginary), hn::IsNaN(b.imaginary));
  return hn::Or(hn::AndNot(is_spoilt, quiet::Lt(a.real, b.real)), hn::And(ties, is_lower));
}

template <Kernel kernel, class D>
HWY_INLINE Parts<D> compute(D tag, const Parts<D>& a, const Parts<D>& b) {
  if constexpr (kernel == Kernel::Divide) return divide(tag, a, b);
  if constexpr (kernel == Kernel::Maximum || kernel == Kernel::Minimum) {
    const auto keeps = hn::Or(
        has_nan(a), kernel == Kernel::Maximum ? compare<Kernel::LessEqual>(b, a) : compare<Kernel::LessEqual>(a, b));
    return {hn::IfThenElse(keeps, a.real, b.real), hn::IfThenElse(keeps, a.imaginary, b.imaginary)};
  }
  if constexpr (kernel == Kernel::Gate) {
    const hn::RebindToUnsigned<D> words;
    const auto sign = hn::BitCast(words, hn::SignBit(tag));
    const auto is_strong = hn::RebindMask(
        tag, hn::And(hn::Eq(hn::BitCast(words, a.real), sign), hn::Eq(hn::BitCast(words, a.imaginary), sign)));
    return {hn::IfThenElse(is_strong, a.real, hn::Add(b.real, hn::Zero(tag))),
            hn::IfThenElse(is_strong, a.imaginary, hn::Add(b.imaginary, hn::Zero(tag)))};
  }
}

template <Kernel kernel, class T, Repeats repeats>
void binary(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/, std::int64_t count) {
  std::array<T, 2> one{};  // A copy, which no store can change.
  if (repeats != 0) std::copy_n(as<T>(repeats == 1 ? a : b), 2, one.begin());
  const auto* const repeated = reinterpret_cast<const std::byte*>(one.data());
  const auto step = [&](auto tag, std::int64_t index) HWY_ATTR {
    const auto x = load<repeats == 1>(tag, repeats == 1 ? repeated : a, index);
    const auto y = load<repeats == 2>(tag, repeats == 2 ? repeated : b, index);
    if constexpr (is_comparison(kernel)) {
      return compare<kernel>(x, y);
    } else {
      store(tag, compute<kernel>(tag, x, y), out, index);
    }
  };
  if constexpr (is_comparison(kernel)) {
    fill_bools<T>(as<Bool>(out), count, step);
  } else {
    sweep<T>(count, step);
  }
}

// These kernels work on the parts as they lie in memory, the real ones in the even lanes.
template <Kernel kernel, class T, Repeats repeats>
void interleaved(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/, std::int64_t count) {
  std::array<T, 2> one{};  // A copy, which no store can change.
  if (repeats != 0) std::copy_n(as<T>(repeats == 1 ? a : b), 2, one.begin());
  const auto step = [&](auto tag, std::int64_t part) HWY_ATTR {
    const auto read = [&](const std::byte* data, bool is_repeated) HWY_ATTR {
      return is_repeated ? hn::OddEven(hn::Set(tag, one[1]), hn::Set(tag, one[0])) : hn::LoadU(tag, as<T>(data) + part);
    };
    auto x = read(a, repeats == 1);
    if constexpr (kernel == Kernel::Conjugate) x = hn::Xor(x, hn::OddEven(hn::SignBit(tag), hn::Zero(tag)));
    if constexpr (kernel == Kernel::Add) x = hn::Add(x, read(b, repeats == 2));
    if constexpr (kernel == Kernel::Subtract) x = hn::Sub(x, read(b, repeats == 2));
    if constexpr (kernel == Kernel::Multiply) {
      const auto y = read(b, repeats == 2);
      const auto turned = hn::Mul(hn::Reverse2(tag, x), hn::DupOdd(y));
      x = hn::Add(hn::Mul(x, hn::DupEven(y)), hn::Xor(turned, hn::OddEven(hn::Zero(tag), hn::SignBit(tag))));
    }
    hn::StoreU(x, tag, as<T>(out) + part);
  };
  constexpr hn::ScalableTag<T> whole;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(whole));
  std::int64_t part = 0;
#pragma GCC unroll 2
  for (; part + lanes <= 2 * count; part += lanes) step(whole, part);
  for (; part < 2 * count; part += 2) step(hn::CappedTag<T, 2>(), part);
}

// Where the squares neither overflow nor vanish, their root is within an ULP or so of `hypot`.
template <class D>
HWY_INLINE bool try_magnitude(D tag, const Parts<D>& z, hn::Vec<D>& size) {
  constexpr hn::TFromD<D> limit = sizeof(hn::TFromD<D>) == 4 ? 0x1p40 : 0x1p400;
  const auto is_tame = [&](auto part) HWY_ATTR {
    return hn::And(quiet::Lt(hn::Abs(part), hn::Set(tag, limit)),
                   hn::Or(quiet::Gt(hn::Abs(part), hn::Set(tag, 1 / limit)), hn::Eq(part, hn::Zero(tag))));
  };
  if (!hn::AllTrue(tag, hn::And(is_tame(z.real), is_tame(z.imaginary)))) return false;
  size = hn::Sqrt(hn::Add(hn::Mul(z.real, z.real), hn::Mul(z.imaginary, z.imaginary)));
  return true;
}

template <Kernel kernel, class T>
Loop plain_loop = nullptr;

// Abs or Sign. The plain loop takes each element that is not tame.
template <Kernel kernel, class T>
void by_magnitude(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  const auto step = [&]<class D>(D tag, std::int64_t index) HWY_ATTR {
    const Parts<D> z = load(tag, a, index);
    auto size = hn::Zero(tag);
    if (!try_magnitude(tag, z, size)) return false;
    if constexpr (kernel == Kernel::Abs) {
      hn::StoreU(size, tag, as<T>(out) + index);
    } else {
      if (!hn::AllFalse(tag, hn::Eq(size, hn::Zero(tag)))) return false;
      store(tag, Parts<D>{hn::Div(z.real, size), hn::Div(z.imaginary, size)}, out, index);
    }
    return true;
  };
  constexpr std::int64_t out_step = (kernel == Kernel::Abs ? 1 : 2) * size_of<T>;
  sweep<T>(count, [&](auto tag, std::int64_t first) HWY_ATTR {
    if (step(tag, first)) return;
    for (std::int64_t i = first; i < first + static_cast<std::int64_t>(hn::MaxLanes(tag)); ++i) {
      if (!step(hn::CappedTag<T, 1>(), i)) plain_loop<kernel, T>(out + i * out_step, a + 2 * i * size_of<T>, b, c, 1);
    }
  });
}

// The plain loop takes each element whose size or angle is extreme.
template <class T>
void exponential(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  using M = VectorMath<T>;
  using Z = std::complex<T>;
  constexpr typename M::D tag;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
  const auto step = [tag](const Parts<typename M::D>& z, std::byte* to) HWY_ATTR {
    if (!hn::AllTrue(tag, hn::And(M::is_far_from_overflow(z.real), M::is_reducible(z.imaginary)))) return false;
    const auto size = M::exp(z.real);
    store(tag, {hn::Mul(size, M::cos(z.imaginary)), hn::Mul(size, M::sin(z.imaginary))}, to, 0);
    return true;
  };
  for (std::int64_t first = 0; first < count; first += lanes) {
    if (first + lanes <= count && step(load(tag, a, first), out + first * size_of<Z>)) continue;
    for (std::int64_t i = first; i < std::min(first + lanes, count); ++i) {
      std::array<Z, lanes> copies;
      auto* const room = reinterpret_cast<std::byte*>(copies.data());
      const std::byte* const z = a + i * size_of<Z>;
      if (!step(load<true>(tag, z, 0), room)) plain_loop<Kernel::Exp, T>(room, z, b, c, 1);
      as<Z>(out)[i] = copies[0];
    }
  }
}

// A real array as the real parts, with `b` or zeros as the imaginary ones.
template <class T, bool has_imaginary>
void join(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/, std::int64_t count) {
  sweep<T>(count, [&]<class D>(D tag, std::int64_t index) HWY_ATTR {
    const auto imaginary = has_imaginary ? hn::LoadU(tag, as<T>(b) + index) : hn::Zero(tag);
    store(tag, Parts<D>{hn::LoadU(tag, as<T>(a) + index), imaginary}, out, index);
  });
}

// Only a real part may become narrower.
template <class Out, class T, bool is_imaginary>
void one_part(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/, std::int64_t count) {
  const auto step = [&]<class D>(D tag, std::int64_t index) HWY_ATTR {
    const Parts<D> z = load(tag, a, index);
    constexpr hn::Rebind<Out, D> to;
    if constexpr (sizeof(Out) < sizeof(T)) {
      hn::StoreU(hn::DemoteTo(to, z.real), to, as<Out>(out) + index);
    } else {
      hn::StoreU(is_imaginary ? z.imaginary : z.real, to, as<Out>(out) + index);
    }
  };
  sweep<T>(count, step);
}

template <Kernel kernel, class T>
void on_each_part(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  find_loop(kernel, dtype_of<T>, dtype_of<T>, 0)(out, a, b, c, 2 * count);
}

template <class T, Repeats repeats>
void where(std::byte* out, const std::byte* condition, const std::byte* a, const std::byte* b, std::int64_t count) {
  constexpr std::int64_t item = 2 * size_of<T>;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::array sides{b + ((repeats & 4U) != 0 ? 0 : i * item), a + ((repeats & 2U) != 0 ? 0 : i * item)};
    std::memmove(out + i * item, sides[as<Bool>(condition)[i] != 0 ? 1 : 0], item);
  }
}

template <class T>
void differ_from_zero(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* c,
                      std::int64_t count) {
  const std::array<T, 2> zero{};
  binary<Kernel::NotEqual, T, 2>(out, a, reinterpret_cast<const std::byte*>(zero.data()), c, count);
}

template <Kernel kernel, class T>
class ComplexFold {
  using Z = std::complex<T>;

 public:
  static void fold(std::byte* out, const std::byte* in, std::int64_t outputs, std::int64_t output_step,
                   std::int64_t length, std::int64_t length_step) {
    if (is_sum(kernel) && length_step == size_of<Z> && length > max_plain_run) {
      for (std::int64_t row = 0; row < outputs; ++row) as<Z>(out)[row] = sum(as<T>(in + row * output_step), length);
    } else if (output_step == size_of<Z> && outputs >= 8 && length <= max_plain_run) {
      const Loop combine = find_loop(combiner(kernel), dtype_of<Z>, dtype_of<Z>, 0);
      for (std::int64_t column = 0; column < outputs; ++column)
        as<Z>(out)[column] = fold_start<kernel>(as<Z>(in)[column]);
      for (std::int64_t row = 1; row < length; ++row) combine(out, out, in + row * length_step, nullptr, outputs);
    } else {
      plain_fold<kernel, Z>(out, in, outputs, output_step, length, length_step);
    }
  }

 private:
  // The even lanes hold real parts.
  static Z sum(const T* parts, std::int64_t length) {
    if (length > max_row_leaf) {
      const std::int64_t half = divide_up(length, 2 * max_row_leaf) * max_row_leaf;
      return sum(parts, half) + sum(parts + 2 * half, length - half);
    }
    if (length <= max_plain_run)
      return fold_line<kernel, Z>(reinterpret_cast<const std::byte*>(parts), length, size_of<Z>);
    constexpr hn::ScalableTag<T> tag;
    constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
    auto first = hn::Set(tag, kernel == Kernel::Sum ? T{0} : -T{0});
    auto second = first;
    auto third = first;
    auto fourth = first;
    std::int64_t index = 0;
    for (; index + 4 * lanes <= 2 * length; index += 4 * lanes) {
      first = hn::Add(first, hn::LoadU(tag, parts + index));
      second = hn::Add(second, hn::LoadU(tag, parts + index + lanes));
      third = hn::Add(third, hn::LoadU(tag, parts + index + 2 * lanes));
      fourth = hn::Add(fourth, hn::LoadU(tag, parts + index + 3 * lanes));
    }
    std::array<T, lanes> totals{};
    hn::StoreU(hn::Add(hn::Add(first, second), hn::Add(third, fourth)), tag, totals.data());
    for (std::int64_t lane = 2; lane < lanes; ++lane) totals[lane % 2] += totals[lane];
    for (; index < 2 * length; ++index) totals[index % 2] += parts[index];
    return {totals[0], totals[1]};
  }
};

template <class T, Kernel... kernel>
void add_binary(LoopTable& table) {
  ((table.loops(kernel, dtype_of<std::complex<T>>) = {binary<kernel, T, 0>, binary<kernel, T, 1>,
                                                      binary<kernel, T, 2>}),
   ...);
}

template <class T, Kernel... kernel>
void add_interleaved(LoopTable& table) {
  ((table.loops(kernel, dtype_of<std::complex<T>>) = {interleaved<kernel, T, 0>, interleaved<kernel, T, 1>,
                                                      interleaved<kernel, T, 2>}),
   ...);
}

template <class T>
void add_loops_for(LoopTable& table) {
  using enum Kernel;
  constexpr DType dtype = dtype_of<std::complex<T>>;
  add_interleaved<T, Add, Subtract, Multiply>(table);
  add_binary<T, Divide, Maximum, Minimum, Gate, Equal, NotEqual, Less, LessEqual>(table);
  table.loops(Where, dtype) = {where<T, 0>, nullptr, where<T, 2>, nullptr, where<T, 4>};
  table.conversions(dtype, DType::Bool) = {differ_from_zero<T>};
  plain_loop<Abs, T> = std::exchange(table.loops(Abs, dtype)[0], by_magnitude<Abs, T>);
  plain_loop<Sign, T> = std::exchange(table.loops(Sign, dtype)[0], by_magnitude<Sign, T>);
  plain_loop<Exp, T> = std::exchange(table.loops(Exp, dtype)[0], exponential<T>);
  table.loops(Negative, dtype) = {on_each_part<Negative, T>};
  table.loops(Conjugate, dtype) = {interleaved<Conjugate, T, 0>};
  table.loops(Complex, dtype_of<T>) = {join<T, true>};
  table.conversions(dtype, dtype) = {on_each_part<Copy, T>, interleaved<Copy, T, 1>};
  table.loops(Imag, dtype) = {one_part<T, T, true>};
  table.conversions(dtype, dtype_of<T>) = {one_part<T, T, false>};
  table.conversions(dtype, DType::Float32) = {one_part<float, T, false>};
  table.conversions(dtype_of<T>, dtype) = {join<T, false>};
  table.fold(Sum, dtype) = ComplexFold<Sum, T>::fold;
  table.fold(StrongSum, dtype) = ComplexFold<StrongSum, T>::fold;
  table.fold(Product, dtype) = ComplexFold<Product, T>::fold;
  table.fold(Max, dtype) = ComplexFold<Max, T>::fold;
  table.fold(Min, dtype) = ComplexFold<Min, T>::fold;
}

}  // namespace

void add_complexes(LoopTable& table) {
  add_loops_for<float>(table);
  add_loops_for<double>(table);
}
#else
void add_complexes(LoopTable& /*table*/) {}
#endif
}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rp::cpu {

void add_vector_complexes(LoopTable& table) { REPRISE_FOR_THIS_CPU(add_complexes)(table); }

}  // namespace rp::cpu
#endif
