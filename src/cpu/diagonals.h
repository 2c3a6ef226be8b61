// A sparse matrix of doubles that is laid out by diagonals, for a loop that multiplies many vectors by it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/loops/array.h"
#include "cpu/simd/vector_diagonals.h"
#include "kernels/kernel.h"

namespace rp::cpu {

class RepeatedProduct {
 public:
  // Does what the kernel does, with its bits, or else returns false. It takes the matrix to be the same for as long as
  // its three arrays have the same addresses, and lays it out once that has lasted for a while.
  bool try_run(Kernel kernel, std::span<const Array> inputs, const Array& output);

 private:
  std::array<const std::byte*, 3> addresses_{};
  std::int64_t uses_ = 0;
  std::vector<Strip> strips_;  // None unless they are long enough to pay.
};

}  // namespace rp::cpu
