#include "flow/lower/dots.h"

#include <array>

#include "cpu/matmul/matmul.h"

namespace rp::flow {
namespace {

constexpr std::int64_t shortest_vector_dot = 8;

// Four sums take turns, so that none waits for another.
template <class T>
void strided_dot(T* result, const T* a, const T* b, std::int64_t count, std::int64_t a_stride,
                 std::int64_t b_stride) noexcept {
  std::array<T, 4> sums{};
  std::int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (std::int64_t turn = 0; turn < 4; ++turn) sums[turn] += a[(i + turn) * a_stride] * b[(i + turn) * b_stride];
  }
  T total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for (; i < count; ++i) total += a[i * a_stride] * b[i * b_stride];
  *result = total;
}

template <class T>
void adjacent_dot(T* result, T* a, T* b, std::int64_t count, cpu::Multiply on_vectors) noexcept {
  if (count < shortest_vector_dot) return strided_dot(result, a, b, count, 1, 1);
  const auto bytes = [](T* address) { return reinterpret_cast<std::byte*>(address); };
  on_vectors({1, 1, count, {bytes(a), 0, 1}, {bytes(b), 1, 0}, {bytes(result), 0, 0}});
}

template <class T>
void emit_dot(GraphMemory& memory, const Node& step, std::int64_t a_stride, std::int64_t b_stride) {
  Emitter& emitter = memory.emitter;
  const Value a = emitter.pointer(memory.for_reading(step.inputs[0]));
  const Value b = emitter.pointer(memory.for_reading(step.inputs[1]));
  const Value result = emitter.pointer(memory.for_writing(step.output));
  const Value count = memory.extent(step.inputs[0], step.inputs[0].shape.size() - 1);
  if (a_stride != 1 || b_stride != 1) {
    emitter.call(strided_dot<T>, {result, a, b, count, emitter.constant(a_stride), emitter.constant(b_stride)});
    return;
  }
  const cpu::Multiply on_vectors = cpu::vector_products(memory.graph.dtype(step.output)).row_by_columns;
  emitter.call(adjacent_dot<T>, {result, a, b, count, emitter.constant(reinterpret_cast<const void*>(on_vectors))});
}

}  // namespace

bool try_emit_dot(GraphMemory& memory, const Node& step) {
  if (step.kernel != Kernel::Matmul || step.call != nullptr || !step.output.is_fixed() ||
      element_count(step.output.shape) != 1 || !is_float(memory.graph.dtype(step.output))) {
    return false;
  }
  const View& a = step.inputs[0];
  const std::int64_t a_stride = a.strides.back();
  const std::int64_t b_stride = step.inputs[1].strides[step.inputs[1].shape.size() - 2];
  // One of a fixed length must round as eager code does.
  if (a.is_fixed() && (a_stride != 1 || b_stride != 1 || cpu::adds_in_order(1, a.shape.back()))) return false;
  (memory.graph.dtype(step.output) == DType::Float32 ? emit_dot<float> : emit_dot<double>)(memory, step, a_stride,
                                                                                           b_stride);
  return true;
}

}  // namespace rp::flow
