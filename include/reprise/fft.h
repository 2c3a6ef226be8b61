// Discrete Fourier transforms, with NumPy's meaning. Single precision stays single.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/reduction.h"
#include "reprise/tensor.h"

namespace rp::fft {

// Which direction divides by the length. With Ortho, both divide by its square root.
enum class Norm : std::uint8_t { Backward, Ortho, Forward };

// `length` is that of the signal. The input is cut or padded with zeros to suit it.
using Length = std::optional<std::int64_t>;
Tensor fft(const Tensor& x, Length length = {}, std::int64_t axis = -1, Norm norm = Norm::Backward);
Tensor ifft(const Tensor& x, Length length = {}, std::int64_t axis = -1, Norm norm = Norm::Backward);
Tensor rfft(const Tensor& x, Length length = {}, std::int64_t axis = -1, Norm norm = Norm::Backward);
Tensor irfft(const Tensor& x, Length length = {}, std::int64_t axis = -1, Norm norm = Norm::Backward);
Tensor hfft(const Tensor& x, Length length = {}, std::int64_t axis = -1, Norm norm = Norm::Backward);
Tensor ihfft(const Tensor& x, Length length = {}, std::int64_t axis = -1, Norm norm = Norm::Backward);

// By default, over as many of the last axes as there are lengths, or else over all.
using Lengths = std::optional<Shape>;
Tensor fftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {}, Norm norm = Norm::Backward);
Tensor ifftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {}, Norm norm = Norm::Backward);
Tensor rfftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {}, Norm norm = Norm::Backward);
Tensor irfftn(const Tensor& x, const Lengths& lengths = {}, const Axes& axes = {}, Norm norm = Norm::Backward);

Tensor fftfreq(std::int64_t length, const Tensor& spacing = 1.0);
Tensor rfftfreq(std::int64_t length, const Tensor& spacing = 1.0);
Tensor fftshift(const Tensor& x, const Axes& axes = {});
Tensor ifftshift(const Tensor& x, const Axes& axes = {});

}  // namespace rp::fft
