// Shares a stack of systems among the threads.
#include "cpu/linalg/triangles.h"

#include <algorithm>
#include <cmath>

#include "core/float_state.h"
#include "core/thread_pool.h"
#include "cpu/loops/element_types.h"
#include "reprise/threads.h"

namespace rp::cpu::linalg {
namespace {

using Complex = std::complex<double>;

template <class T>
void write_parts(std::byte* place, Complex value, bool has_both) {
  as<T>(place)[0] = static_cast<T>(value.real());
  if (has_both) as<T>(place)[1] = static_cast<T>(value.imag());
}

}  // namespace

bool Systems::write_determinant(std::int64_t index, std::span<const Complex> pivots, double sign) const {
  const bool has_both = is_complex(output.dtype);
  const bool is_single = real_type(output.dtype) == DType::Float32;
  const auto write = [&](std::int64_t column, Complex value) {
    std::byte* place = output.data + stack.offsets(index)[2] + column * byte_step(output, output.rank - 1);
    (is_single ? write_parts<float> : write_parts<double>)(place, value + Complex(), has_both);  // Never -0.
  };
  const auto times = [&](Complex a, Complex b) { return has_both ? a * b : a.real() * b.real(); };
  const auto magnitude = [&](Complex x) { return has_both ? std::abs(x) : std::abs(x.real()); };
  Complex product = sign;
  bool is_normal = true;
  for (const Complex pivot : pivots) {
    product = times(product, pivot);
    is_normal = is_normal && std::isnormal(std::abs(product.real()) + std::abs(product.imag()));
  }
  if (is_normal && kernel == Kernel::Determinant) {
    write(0, product);
    return !is_single || std::isnormal(static_cast<float>(magnitude(product)));
  }
  Complex direction = is_normal ? 1 : sign;
  double logarithm = 0;
  for (const Complex factor : is_normal ? std::span<const Complex>(&product, 1) : pivots) {
    direction = times(direction, factor == 0.0 ? 0 : factor / magnitude(factor));
    logarithm += std::log(magnitude(factor));
  }
  write(0, kernel == Kernel::Determinant ? direction * std::exp(logarithm) : direction);
  if (kernel == Kernel::LogDeterminant) write(1, logarithm);
  return kernel == Kernel::LogDeterminant;
}

void solve(const Systems& systems, std::span<Verdict> verdicts) {
  constexpr std::int64_t abreast_per_task = 64;
  const std::int64_t size = systems.size();
  const bool is_small = size <= max_abreast_size && systems.side_count() <= max_abreast_sides;
  const std::int64_t count = std::ssize(verdicts);
  const std::int64_t each =
      (is_small ? 10 : 500) + size * size * (size + 3 * systems.side_count()) / (is_small ? 4 : 32);
  const std::int64_t per_task = is_small ? abreast_per_task : count / 64 + 1;
  // A few large ones are each shared, one after another.
  const bool one_by_one = is_worth_sharing(each / 32) && count < num_threads();
  const FloatState before;  // A verdict says what a flag would.
  parallel_for(divide_up(count, per_task), one_by_one ? 0 : count * each, [&](std::int64_t task) {
    const std::int64_t first = task * per_task;
    (is_small ? solve_abreast : solve_by_halves)(systems, first,
                                                 verdicts.subspan(first, std::min(per_task, count - first)));
  });
  FloatState().set_flags(before.flags());
}

}  // namespace rp::cpu::linalg
