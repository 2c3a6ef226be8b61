// Limits Highway to the targets worth their build time: AVX2, NEON and the compiler's baseline. Include it first.
#pragma once

// Every target numbered below HWY_AVX2 is a kind of AVX-512.
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX2 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#include <hwy/detect_targets.h>

// NEON is the baseline there. Highway would give its functions an attribute that implicit constructors lack.
#ifdef __aarch64__
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#endif

namespace rp::cpu {

// Whether the precompiled loops are those for AVX2.
inline bool has_avx2() {
#if HWY_TARGETS & HWY_AVX2
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

}  // namespace rp::cpu

// The best target's version of a function. Highway's own dispatch would link its library, which times the clock for
// milliseconds when it is loaded.
#if HWY_TARGETS & HWY_AVX2
#define REPRISE_FOR_THIS_CPU(function) (has_avx2() ? N_AVX2::function : HWY_STATIC_DISPATCH(function))
#else
#define REPRISE_FOR_THIS_CPU(function) HWY_STATIC_DISPATCH(function)
#endif
