// Stages a stack of matrices in double precision, and runs a routine on each.
#include <span>

#include "core/small_array.h"
#include "cpu/families.h"
#include "cpu/linalg/routines.h"
#include "cpu/walk.h"

namespace rp::cpu {
namespace {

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

  void load(const Array& source) const { run_elementwise(Kernel::Copy, {&source, 1}, array_); }
  void store(const Array& target) const { run_elementwise(Kernel::Copy, {&array_, 1}, target); }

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

}  // namespace

void run_matrix_routine(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  if (element_count(output) == 0) return;
  const Stage operands(inputs[0]);
  const Stage results(output);
  operands.load(inputs[0]);
  if (inputs.size() > 1) results.load(inputs[1]);
  const std::int64_t count = element_count(output) / (output.shape[output.rank - 2] * output.shape[output.rank - 1]);
  const auto routine = kernel <= Kernel::LogDeterminant ? linalg::solve : linalg::factorise;
  for (std::int64_t index = 0; index < count; ++index) routine(kernel, operands.matrix(index), results.matrix(index));
  results.store(output);
}

}  // namespace rp::cpu
