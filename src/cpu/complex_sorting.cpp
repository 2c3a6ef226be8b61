// Sorts complex numbers: by the real parts and then the imaginary ones, after all the numbers that have fewer NaNs.
#include <algorithm>
#include <cmath>
#include <complex>

#include "core/small_array.h"
#include "cpu/families.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/lines.h"

namespace rp::cpu {
namespace {

// It raises no flag.
template <class T>
bool comes_before(std::complex<T> a, std::complex<T> b) {
  const auto nans = [](std::complex<T> z) { return (std::isnan(z.real()) ? 2 : 0) + (std::isnan(z.imag()) ? 1 : 0); };
  if (std::isless(a.real(), b.real()) && !std::isnan(a.imag())) return true;
  if (nans(a) != nans(b)) return nans(a) < nans(b);
  return std::islessgreater(a.real(), b.real()) ? std::isless(a.real(), b.real()) : std::isless(a.imag(), b.imag());
}

// The real parts alone nearly always decide.
template <class T>
void order_line(const Array& line, std::int64_t* order) {
  const std::int64_t length = line.shape[0];
  const auto precedes = [&, step = line_step(line)](std::int64_t i, std::int64_t j) {
    const std::complex<T> a = *as<std::complex<T>>(line.data + i * step);
    const std::complex<T> b = *as<std::complex<T>>(line.data + j * step);
    return i < j ? !comes_before(b, a) : comes_before(a, b);
  };
  const std::int64_t part_stride = 2 * line.strides[0];
  const std::int64_t unit = 1;
  run_sort(Kernel::ArgSort, {line.data, dtype_of<T>, 1, &length, &part_stride},
           {reinterpret_cast<std::byte*>(order), DType::Int64, 1, &length, &unit});
  if (!std::is_sorted(order, order + length, precedes)) std::sort(order, order + length, precedes);
}

}  // namespace

void run_complex_sort(Kernel kernel, const Array& input, const Array& output) {
  if (element_count(output) == 0) return;
  const int last = input.rank - 1;
  const std::int64_t in_step = line_step(input);
  const std::int64_t out_step = line_step(output);
  SmallArray<std::int64_t, 128> order(line_length(input));
  const Walk starts = line_starts({&output, &input});
  for (std::int64_t index = 0, lines = starts.count(); index < lines; ++index) {
    const Steps offsets = starts.offsets(index);
    const Array line{input.data + offsets[1], input.dtype, 1, input.shape + last, input.strides + last};
    Floats::with(real_type(input.dtype), [&]<class T>() {
      order_line<T>(line, order.data());
      for (std::byte* out = output.data + offsets[0]; const std::int64_t position : order) {
        if (kernel == Kernel::ArgSort) *as<std::int64_t>(out) = position;
        if (kernel == Kernel::Sort) *as<std::complex<T>>(out) = *as<std::complex<T>>(line.data + position * in_step);
        out += out_step;
      }
    });
  }
}

}  // namespace rp::cpu
