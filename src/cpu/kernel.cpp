// Facts about each kernel, and the choice of the code that runs it.
#include "cpu/kernel.h"

#include <array>

#include "core/fail.h"
#include "cpu/families.h"
#include "cpu/loops.h"
#include "cpu/walk.h"

namespace rp::cpu {
namespace {

struct KernelInfo {
  std::string_view name;
  int cost;  // Nanoseconds per 1,000 elements of float32.
};

constexpr int simple = 100;
constexpr int vector_maths = 500;
constexpr int library_call = 8000;

// One row per Kernel, in the enum's order.
// clang-format off
constexpr auto kernel_table = std::to_array<KernelInfo>({
    {"copy", simple}, {"negative", simple}, {"abs", simple}, {"sign", simple}, {"invert", simple},
    {"floor", simple}, {"ceil", simple}, {"trunc", simple}, {"rint", simple}, {"sqrt", 2 * simple},
    {"exp", vector_maths}, {"expm1", vector_maths}, {"log", vector_maths}, {"log1p", vector_maths},
    {"sin", vector_maths}, {"cos", vector_maths}, {"tan", 2 * vector_maths},
    {"asin", library_call}, {"acos", library_call}, {"atan", 2 * vector_maths},
    {"sinh", 2 * vector_maths}, {"cosh", 2 * vector_maths}, {"tanh", vector_maths},
    {"asinh", library_call}, {"acosh", library_call}, {"atanh", library_call}, {"erf", 2 * vector_maths},
    {"add", simple}, {"subtract", simple}, {"multiply", simple}, {"maximum", simple}, {"minimum", simple},
    {"floor_divide", library_call}, {"remainder", library_call}, {"power", library_call / 4},
    {"divide", 2 * simple}, {"atan2", library_call}, {"copysign", simple},
    {"and", simple}, {"or", simple}, {"xor", simple}, {"shift_left", 4 * simple}, {"shift_right", 4 * simple},
    {"equal", simple}, {"not_equal", simple}, {"less", simple}, {"less_equal", simple},
    {"where", simple}, {"threefry", library_call / 2},
    {"sum", simple}, {"product", 10 * simple}, {"max", simple}, {"min", simple},
    {"argmax", 10 * simple}, {"argmin", 10 * simple},
    {"matmul", simple}, {"iota", simple},
    {"gather", 10 * simple}, {"scatter", 10 * simple}, {"scatter_add", 10 * simple}, {"nonzero", 10 * simple},
});
// clang-format on
static_assert(kernel_table.size() == LoopTable::slot(Kernel::Nonzero) + 1);
static_assert(kernel_table[LoopTable::slot(Kernel::Threefry)].name == "threefry");

void refuse_negative_exponents(const Array& exponents) {
  if (element_count(exponents) == 0) return;
  const Shape ones = Shape::filled(exponents.rank, 1);
  std::int64_t lowest = 0;
  std::int32_t lowest_narrow = 0;
  auto* target = exponents.dtype == DType::Int64 ? reinterpret_cast<std::byte*>(&lowest)
                                                 : reinterpret_cast<std::byte*>(&lowest_narrow);
  run_reduction(Kernel::Min, exponents, {target, exponents.dtype, exponents.rank, ones.data(), ones.data()});
  if (lowest + lowest_narrow < 0) {
    fail<ValueError>("power: Integers to negative integer powers are not allowed, and an exponent is ",
                     lowest + lowest_narrow, ". Convert the base to a float.");
  }
}

}  // namespace

std::string_view name(Kernel kernel) { return kernel_table[LoopTable::slot(kernel)].name; }

std::int64_t nanoseconds_per_thousand(Kernel kernel, DType dtype) {
  return std::int64_t{kernel_table[LoopTable::slot(kernel)].cost} * (item_size(dtype) == 8 ? 2 : 1);
}

Kernel combiner(Kernel reduction) {
  if (reduction == Kernel::Sum) return Kernel::Add;
  if (reduction == Kernel::Product) return Kernel::Multiply;
  return reduction == Kernel::Max ? Kernel::Maximum : Kernel::Minimum;
}

void run(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  if (is_elementwise(kernel)) {
    if (kernel == Kernel::Power && !is_float(output.dtype)) refuse_negative_exponents(inputs[1]);
    run_elementwise(kernel, inputs, output);
  } else if (is_reduction(kernel)) {
    run_reduction(kernel, inputs[0], output);
  } else if (kernel == Kernel::Matmul) {
    run_matmul(inputs[0], inputs[1], output);
  } else if (kernel == Kernel::Iota) {
    run_iota(output);
  } else if (kernel == Kernel::Nonzero) {
    run_nonzero(inputs[0], output);
  } else {
    run_indexing(kernel, inputs, output);
  }
}

}  // namespace rp::cpu
