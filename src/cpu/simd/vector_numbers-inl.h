// Real or complex doubles, one in each lane, with the two parts in vectors of their own. Highway includes this once per
// target, hence the toggling guard.
#if defined(REPRISE_CPU_VECTOR_NUMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_CPU_VECTOR_NUMBERS_INL_H
#undef REPRISE_CPU_VECTOR_NUMBERS_INL_H
#else
#define REPRISE_CPU_VECTOR_NUMBERS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using DoubleTag = hn::CappedTag<double, 4>;
using Doubles = hn::Vec<DoubleTag>;
using DoubleMask = hn::Mask<DoubleTag>;
inline constexpr auto double_lanes = static_cast<std::int64_t>(hn::MaxLanes(DoubleTag()));

HWY_INLINE Doubles repeated(double x) { return hn::Set(DoubleTag(), x); }

// In memory, the imaginary parts lie `gap` doubles after the real ones.
template <bool is_complex>
struct Numbers {
  Doubles re;
  Doubles im;  // Zero unless they are complex.

  static HWY_INLINE Numbers real(Doubles x) { return {x, repeated(0)}; }
  static HWY_INLINE Numbers load(const double* at, std::int64_t gap = double_lanes) {
    return {hn::LoadU(DoubleTag(), at), is_complex ? hn::LoadU(DoubleTag(), at + gap) : repeated(0)};
  }
  static HWY_INLINE Numbers repeat(const double* at, std::int64_t gap) {
    return {repeated(*at), repeated(is_complex ? at[gap] : 0)};
  }
  HWY_INLINE void store(double* at, std::int64_t gap = double_lanes) const {
    hn::StoreU(re, DoubleTag(), at);
    if constexpr (is_complex) hn::StoreU(im, DoubleTag(), at + gap);
  }

  HWY_INLINE Numbers operator+(const Numbers& x) const { return {hn::Add(re, x.re), hn::Add(im, x.im)}; }
  HWY_INLINE Numbers operator-(const Numbers& x) const { return {hn::Sub(re, x.re), hn::Sub(im, x.im)}; }
  HWY_INLINE Numbers operator*(Doubles x) const { return {hn::Mul(re, x), is_complex ? hn::Mul(im, x) : im}; }
  HWY_INLINE Numbers operator*(const Numbers& x) const {
    if constexpr (!is_complex) return *this * x.re;
    return {hn::NegMulAdd(im, x.im, hn::Mul(re, x.re)), hn::MulAdd(im, x.re, hn::Mul(re, x.im))};
  }
  HWY_INLINE Numbers minus_product(const Numbers& a, const Numbers& b) const {
    if constexpr (!is_complex) return {hn::NegMulAdd(a.re, b.re, re), im};
    return {hn::MulAdd(a.im, b.im, hn::NegMulAdd(a.re, b.re, re)),
            hn::NegMulAdd(a.im, b.re, hn::NegMulAdd(a.re, b.im, im))};
  }
  HWY_INLINE Numbers conjugate() const { return {re, is_complex ? hn::Neg(im) : im}; }
  HWY_INLINE Numbers unless(DoubleMask mask, const Numbers& x) const {
    return {hn::IfThenElse(mask, x.re, re), is_complex ? hn::IfThenElse(mask, x.im, im) : im};
  }

  // The sum of the parts' magnitudes, by which LAPACK chooses pivots too.
  HWY_INLINE Doubles size() const { return is_complex ? hn::Add(hn::Abs(re), hn::Abs(im)) : hn::Abs(re); }

  // No square leaves the range.
  HWY_INLINE Numbers reciprocal() const {
    if constexpr (!is_complex) return real(hn::Div(repeated(1), re));
    const Doubles scale = hn::Div(repeated(1), size());
    const Numbers unit = *this * scale;
    return unit.conjugate() * hn::Div(scale, hn::MulAdd(unit.re, unit.re, hn::Mul(unit.im, unit.im)));
  }
  // Given the divisor's reciprocal too. Reals are truly divided, so that equal rows cancel exactly.
  HWY_INLINE Numbers over(const Numbers& divisor, const Numbers& inverse) const {
    return is_complex ? *this * inverse : real(hn::Div(re, divisor.re));
  }
};

}  // namespace rp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
