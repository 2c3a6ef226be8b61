#include "cpu/run.h"

#include "core/fail.h"
#include "cpu/borrowed.h"
#include "cpu/families.h"
#include "cpu/fourier/fourier.h"
#include "cpu/linalg/routines.h"
#include "cpu/loops/elementwise.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/walk.h"
#include "cpu/matmul/matmul.h"

namespace rp::cpu {
namespace {

void refuse_negative_exponents(const Array& exponents) {
  if (element_count(exponents) == 0) return;
  const Shape ones = Shape::filled(exponents.rank, 1);
  std::int64_t found = 0;  // Room for any integer.
  auto* target = reinterpret_cast<std::byte*>(&found);
  run_reduction(Kernel::Min, exponents, {target, exponents.dtype, exponents.rank, ones.data(), ones.data()});
  double lowest = 0;
  find_loop(Kernel::Copy, exponents.dtype, DType::Float64, 0)(reinterpret_cast<std::byte*>(&lowest), target, nullptr,
                                                              nullptr, 1);
  if (lowest < 0) {
    fail<ValueError>("power: Integers to negative integer powers are not allowed, and an exponent is ", lowest,
                     ". Convert the base to a float.");
  }
}

}  // namespace

void run(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  switch (family(kernel)) {
    case Family::Elementwise:
      if (may_refuse(kernel, output.dtype)) refuse_negative_exponents(inputs[1]);
      return run_elementwise(kernel, inputs, output);
    case Family::Reduction:
      return run_reduction(kernel, inputs[0], output);
    case Family::Matmul:
      if (kernel != Kernel::Matmul) return run_strong_matmul(kernel, inputs[0], inputs[1], output);
      return run_matmul(inputs[0], inputs[1], output);
    case Family::Iota:
      return run_iota(output);
    case Family::Scan:
      return run_scan(kernel, inputs[0], output);
    case Family::Sort:
      if (is_complex(inputs[0].dtype)) return run_complex_sort(kernel, inputs[0], output);
      return kernel == Kernel::Swaps ? run_swaps(inputs[0], output) : run_sort(kernel, inputs[0], output);
    case Family::Search:
      return run_search(kernel, inputs[0], inputs[1], output);
    case Family::Fourier:
      return run_fourier(kernel, inputs[0], output);
    case Family::Recurrence:
      return run_recurrence(inputs[0], inputs[1], output);
    case Family::Indexing:
      return run_indexing(kernel, inputs, output);
    case Family::Nonzero:
      return run_nonzero(inputs[0], output);
    case Family::Matrix:
      return run_matrix_routine(kernel, inputs, output);
    case Family::Sparse:
      return run_sparse(kernel, inputs, output);
    case Family::Borrowed:
      return run_borrowed(inputs, output);
  }
}

}  // namespace rp::cpu
