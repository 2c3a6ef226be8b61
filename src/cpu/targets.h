// Limits Highway to the targets worth their build time: AVX2, NEON and the compiler's baseline. Include it first.
#pragma once

// Every target numbered below HWY_AVX2 is a kind of AVX-512.
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX2 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
