// The routines behind the matrix kernels that `triangles.h` does not serve. Each works on one matrix of doubles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/loops/array.h"

namespace rp::cpu::linalg {

// Column-major, with no gaps.
struct Dense {
  std::byte* data;
  std::int64_t rows;
  std::int64_t columns;
  bool is_complex;
};

// `a` may be overwritten, and `out` is packed as the kernel's output is.
void factorise(Kernel kernel, const Dense& a, const Dense& out);  // Qr to Svd.
void exponentiate(const Dense& a, const Dense& out);

}  // namespace rp::cpu::linalg

namespace rp::cpu {

// Runs the routine on each matrix of a stack.
void run_matrix_routine(Kernel kernel, std::span<const Array> inputs, const Array& output);

}  // namespace rp::cpu
