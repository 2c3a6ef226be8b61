// Brings any length and any layout to the passes, and shares the lines among threads.
#include "cpu/fourier/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "core/fail.h"
#include "core/small_array.h"
#include "core/thread_pool.h"
#include "cpu/fourier/passes.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/elementwise.h"
#include "cpu/loops/lines.h"

namespace rp::cpu {
namespace {

using fourier::Complex;
using fourier::Lines;

constexpr std::size_t max_plans = 16;
constexpr std::int64_t max_kept_length = 1 << 23;  // Of all a thread's plans, but for its latest.
constexpr std::int64_t max_length = 1 << 29;
constexpr std::int64_t staged_elements = 2048;

bool has_large_factor(std::int64_t length) {
  for (std::int64_t factor = 2; factor <= fourier::max_radix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// Without the care for infinities that makes the operator slow.
Complex product(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// The tables for one length. If it `pairs_reals`, each number holds two successive reals of a line twice as long.
class Plan {
 public:
  Plan(std::int64_t length, bool pairs_reals)
      : length_(length),
        passes_(has_large_factor(length) ? std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)) : length) {
    for (std::int64_t k = 0; pairs_reals && k <= length / 2; ++k) halves_.push_back(fourier::unit_root(k, 2 * length));
    const std::int64_t padded = passes_.length;
    if (padded == length) return;
    filter_.resize(padded);
    for (std::int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
      chirp_.push_back(fourier::unit_root(square, 2 * length));
      filter_[i] = filter_[(padded - i) % padded] = std::conj(chirp_[i]) / static_cast<double>(padded);
    }
    passes_.transform({filter_.data(), 1, 0}, false);
  }

  // In place. A line of reals needs room for one number more.
  void transform(const Lines& lines, bool inverse) const {
    for (std::int64_t index = 0; inverse && !halves_.empty() && index < lines.count; ++index) {
      pair_reals(lines.data + index * lines.pitch);
    }
    if (chirp_.empty()) passes_.transform(lines, inverse);
    for (std::int64_t index = 0; index < lines.count; ++index) {
      Complex* line = lines.data + index * lines.pitch;
      if (!chirp_.empty()) convolve_with_chirp(line, inverse);
      if (!halves_.empty() && !inverse) separate_reals(line);
    }
  }

 private:
  // Bluestein's method: a transform of any length is a convolution, which may be padded to a power of two.
  void convolve_with_chirp(Complex* line, bool inverse) const {
    SmallArray<Complex, 128> signal(filter_.size());
    for (std::int64_t i = 0; i < length_; ++i) signal[i] = product(line[i], chirp_[i]);
    passes_.transform({signal.data(), 1, 0}, false);
    for (std::size_t i = 0; i < filter_.size(); ++i) signal[i] = product(signal[i], filter_[i]);
    passes_.transform({signal.data(), 1, 0}, true);
    for (std::int64_t i = 0; i < length_; ++i) line[i] = product(signal[i], chirp_[i]);
    if (inverse) std::reverse(line + 1, line + length_);
  }

  // The spectra of the even and the odd elements are the symmetric and the antisymmetric part of that of the pairs.
  void separate_reals(Complex* line) const {
    line[length_] = line[0].real() - line[0].imag();
    line[0] = line[0].real() + line[0].imag();
    for (std::int64_t k = 1; k <= length_ / 2; ++k) {
      const Complex low = 0.5 * line[k];
      const Complex high = 0.5 * std::conj(line[length_ - k]);
      const Complex odd = product({low.imag() - high.imag(), high.real() - low.real()}, halves_[k]);
      line[length_ - k] = std::conj(low + high - odd);
      line[k] = low + high + odd;
    }
  }

  // Undoes that, but for a factor of 2.
  void pair_reals(Complex* line) const {
    line[0] = {line[0].real() + line[length_].real(), line[0].real() - line[length_].real()};
    for (std::int64_t k = 1; k <= length_ / 2; ++k) {
      const Complex low = line[k];
      const Complex high = std::conj(line[length_ - k]);
      const Complex odd = product({high.imag() - low.imag(), low.real() - high.real()}, std::conj(halves_[k]));
      line[length_ - k] = std::conj(low + high - odd);
      line[k] = low + high + odd;
    }
  }

  std::int64_t length_;
  fourier::Passes passes_;
  std::vector<Complex> halves_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

const Plan& plan_for(std::int64_t length, bool pairs_reals) {
  thread_local std::map<std::pair<std::int64_t, bool>, Plan> plans;
  if (const auto kept = plans.find({length, pairs_reals}); kept != plans.end()) return kept->second;
  if (const std::int64_t most = max_length / (has_large_factor(length) ? 2 : 1); length > most) {
    fail<ValueError>("fft: the length ", length, " is over the limit of ", most, ". Transform it in parts");
  }
  std::int64_t total = 0;
  for (const auto& [key, plan] : plans) total += key.first;
  if (plans.size() == max_plans || total > max_kept_length) plans.clear();
  return plans.try_emplace({length, pairs_reals}, pairs_reals ? length / 2 : length, pairs_reals).first->second;
}

// Copies some lines of `array`, which start at `offset` and lie `step` bytes apart, to or from the staged ones.
void copy_lines(const Array& array, std::int64_t offset, std::int64_t step, const Lines& lines, DType staged_dtype,
                bool inwards) {
  const std::int64_t along = line_step(array);
  if (array.dtype == DType::Complex128 && lines.count > 1 && std::abs(step) < std::abs(along)) {
    // A general copy would go down each line in turn, and so meet every cache line several times.
    for (std::int64_t i = 0, length = line_length(array); i < length; ++i) {
      for (std::int64_t line = 0; line < lines.count; ++line) {
        void* given = array.data + offset + i * along + line * step;
        void* staged = lines.data + line * lines.pitch + i;
        std::memcpy(inwards ? staged : given, inwards ? given : staged, sizeof(Complex));
      }
    }
    return;
  }
  const std::array shape{lines.count, line_length(array)};
  const std::array outer{step / item_size(array.dtype), array.strides[array.rank - 1]};
  const std::array<std::int64_t, 2> inner{lines.pitch * size_of<Complex> / item_size(staged_dtype), 1};
  const Array given{array.data + offset, array.dtype, 2, shape.data(), outer.data()};
  const Array staged{reinterpret_cast<std::byte*>(lines.data), staged_dtype, 2, shape.data(), inner.data()};
  run_elementwise(Kernel::Copy, {inwards ? &given : &staged, 1}, inwards ? staged : given);
}

// Makes whole the spectra of an odd number of reals.
void mirror_halves(const Lines& lines, std::int64_t length) {
  for (std::int64_t index = 0; index < lines.count; ++index) {
    Complex* line = lines.data + index * lines.pitch;
    line[0].imag(0);
    for (std::int64_t k = 1; k <= length / 2; ++k) line[length - k] = std::conj(line[k]);
  }
}

}  // namespace

void run_fourier(Kernel kernel, const Array& input, const Array& output) {
  const bool gives_reals = !is_complex(output.dtype);
  const std::int64_t length = line_length(gives_reals ? output : input);
  if (element_count(output) == 0 || length == 0) return;
  const bool pairs_reals = kernel == Kernel::RealFft && length % 2 == 0;
  const Plan& plan = plan_for(length, pairs_reals);
  Walk starts = line_starts({&output, &input});
  const Axis across = starts.take();
  const std::int64_t pitch = (pairs_reals ? length / 2 : length) + 1;
  // Lines that lie across the memory should use whole cache lines of it.
  const std::int64_t least = length % 8 != 0 || std::abs(across.steps[1]) < cache_line ? 4 : 1;
  const std::int64_t together = std::min(across.extent, std::max(staged_elements / length, least));
  const std::int64_t blocks = divide_up(across.extent, together);
  parallel_for(starts.count() * blocks, 3 * element_count(input), [&](std::int64_t task) {
    const Steps offsets = starts.offsets(task / blocks);
    const std::int64_t first = task % blocks * together;
    SmallArray<double, 128> room(static_cast<std::size_t>(2 * together * pitch));
    const Lines lines{reinterpret_cast<Complex*>(room.data()), std::min(together, across.extent - first), pitch};
    const auto staged = [&](const Array& x) {
      return pairs_reals && is_float(x.dtype) ? DType::Float64 : DType::Complex128;
    };
    copy_lines(input, offsets[1] + first * across.steps[1], across.steps[1], lines, staged(input), true);
    if (gives_reals && !pairs_reals) mirror_halves(lines, length);
    plan.transform(lines, kernel == Kernel::InverseFft || gives_reals);
    copy_lines(output, offsets[0] + first * across.steps[0], across.steps[0], lines, staged(output), false);
  });
}

}  // namespace rp::cpu
