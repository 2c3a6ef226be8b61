// Comparisons of vectors that raise no flag for a NaN, as NumPy's raise none. Only on x86 are Highway's own like that.
// Highway includes this once per target, hence the toggling guard.
#if defined(REPRISE_CPU_VECTOR_ORDER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_CPU_VECTOR_ORDER_INL_H
#undef REPRISE_CPU_VECTOR_ORDER_INL_H
#else
#define REPRISE_CPU_VECTOR_ORDER_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rp::cpu::HWY_NAMESPACE::quiet {
namespace hn = hwy::HWY_NAMESPACE;

#if HWY_ARCH_X86
using hn::Ge;
using hn::Gt;
using hn::Le;
using hn::Lt;
#else
// NOLINTBEGIN(readability-identifier-naming): they stand for Highway's.
template <class V>
HWY_INLINE auto Le(V a, V b) {
  return hn::And(hn::Eq(hn::Max(a, b), b), hn::Eq(a, a));
}
template <class V>
HWY_INLINE auto Lt(V a, V b) {
  return hn::AndNot(hn::Eq(a, b), quiet::Le(a, b));
}
template <class V>
HWY_INLINE auto Ge(V a, V b) {
  return quiet::Le(b, a);
}
template <class V>
HWY_INLINE auto Gt(V a, V b) {
  return quiet::Lt(b, a);
}
// NOLINTEND(readability-identifier-naming)
#endif

}  // namespace rp::cpu::HWY_NAMESPACE::quiet
HWY_AFTER_NAMESPACE();

#endif
