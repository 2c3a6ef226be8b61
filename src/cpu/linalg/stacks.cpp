// Chooses the routine for a stack of matrices, and stages them for those that take dense columns of doubles.
#include <cstring>
#include <span>

#include "core/fail.h"
#include "core/small_array.h"
#include "cpu/linalg/borrowing.h"
#include "cpu/linalg/triangles.h"
#include "cpu/loops/elementwise.h"
#include "cpu/loops/walk.h"

namespace rp::cpu {
namespace {

// A walk takes longer to set up than a small matrix does to copy.
void copy_matrices(const Array& source, const Array& target) {
  constexpr std::int64_t most_elements = 256;
  if (source.dtype != DType::Float64 || target.dtype != DType::Float64 || element_count(source) > most_elements) {
    return run_elementwise(Kernel::Copy, {&source, 1}, target);
  }
  if (source.rank > 2) {
    const auto part = [](const Array& x, std::int64_t i) {
      return Array{x.data + i * byte_step(x, 0), x.dtype, x.rank - 1, x.shape + 1, x.strides + 1};
    };
    for (std::int64_t i = 0; i < source.shape[0]; ++i) copy_matrices(part(source, i), part(target, i));
    return;
  }
  for (std::int64_t column = 0; column < source.shape[1]; ++column) {
    for (std::int64_t row = 0; row < source.shape[0]; ++row) {
      std::memcpy(target.data + row * byte_step(target, 0) + column * byte_step(target, 1),
                  source.data + row * byte_step(source, 0) + column * byte_step(source, 1), sizeof(double));
    }
  }
}

class Stage {
 public:
  explicit Stage(const Array& like)
      : room_(element_count(like) * (is_complex(like.dtype) ? 2 : 1)),
        strides_(dense_strides(Shape(std::span(like.shape, like.rank)))),
        array_{reinterpret_cast<std::byte*>(room_.data()), is_complex(like.dtype) ? DType::Complex128 : DType::Float64,
               like.rank, like.shape, strides_.data()} {
    strides_[like.rank - 2] = 1;
    strides_[like.rank - 1] = like.shape[like.rank - 2];
  }

  void load(const Array& source) const { copy_matrices(source, array_); }
  void store(const Array& target) const { copy_matrices(array_, target); }

  linalg::Dense matrix(std::int64_t index) const {
    const std::int64_t rows = array_.shape[array_.rank - 2];
    const std::int64_t columns = array_.shape[array_.rank - 1];
    return {array_.data + index * rows * columns * item_size(array_.dtype), rows, columns, is_complex(array_.dtype)};
  }

 private:
  SmallArray<double, 32> room_;
  Strides strides_;
  Array array_;
};

void run_staged(linalg::Routine routine, Kernel kernel, std::span<const Array> inputs, const Array& output) {
  const Stage operands(inputs[0]);
  const Stage results(output);
  operands.load(inputs[0]);
  if (inputs.size() > 1) results.load(inputs[1]);
  const std::int64_t count = element_count(output) / (output.shape[output.rank - 2] * output.shape[output.rank - 1]);
  for (std::int64_t index = 0; index < count; ++index) routine(kernel, operands.matrix(index), results.matrix(index));
  results.store(output);
}

Array one_matrix(const Array& stack, std::int64_t offset) {
  return {stack.data + offset, stack.dtype, 2, stack.shape + stack.rank - 2, stack.strides + stack.rank - 2};
}

// The host's routines take each matrix on which ours might decide otherwise. They also take a few small ones, whose
// results programs tend to compare exactly.
void run_systems(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  constexpr std::int64_t least_own_size = 16;
  constexpr std::int64_t least_own_count = 8;
  Walk stack;
  for (int axis = output.rank - 3; axis >= 0; --axis) {
    stack.add(
        {output.shape[axis], {byte_step(inputs[0], axis), byte_step(inputs.back(), axis), byte_step(output, axis)}});
  }
  const linalg::Systems systems{kernel, inputs[0], inputs.back(), output, stack};
  const std::int64_t count = stack.count();
  if (systems.size() == 0) {
    for (std::int64_t index = 0; index < count; ++index) systems.write_determinant(index, {}, 1);
    return;
  }
  const bool borrows = linalg::is_borrowing() && kernel != Kernel::SolveLower;
  if (borrows && systems.size() < least_own_size && count < least_own_count) {
    return run_staged(linalg::lent_routine, kernel, inputs, output);
  }
  SmallArray<linalg::Verdict, 256> verdicts(static_cast<std::size_t>(count));
  linalg::solve(systems, verdicts);
  for (std::int64_t index = 0; index < count; ++index) {
    if (verdicts[index] == linalg::Verdict::Clear) continue;
    if (borrows) {
      const Steps offsets = stack.offsets(index);
      const std::array operands{one_matrix(inputs[0], offsets[0]), one_matrix(inputs.back(), offsets[1])};
      run_staged(linalg::lent_routine, kernel, {operands.data(), inputs.size()}, one_matrix(output, offsets[2]));
    } else if (verdicts[index] == linalg::Verdict::Refused) {
      if (systems.solves()) fail<LinAlgError>("Singular matrix");
      if (kernel == Kernel::Cholesky) fail<LinAlgError>("Matrix is not positive definite");
    }
  }
}

}  // namespace

void run_matrix_routine(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  if (element_count(output) == 0) return;
  if (kernel == Kernel::Expm) {
    const auto routine = [](Kernel, const linalg::Dense& a, const linalg::Dense& out) { linalg::exponentiate(a, out); };
    return run_staged(routine, kernel, inputs, output);
  }
  if (!is_one_of(kernel, Kernel::Qr, Kernel::Eigh, Kernel::Eig, Kernel::Svd))
    return run_systems(kernel, inputs, output);
  const bool borrows = linalg::is_borrowing() && element_count(inputs[0]) > 0;
  run_staged(borrows ? linalg::lent_routine : linalg::factorise, kernel, inputs, output);
}

}  // namespace rp::cpu
