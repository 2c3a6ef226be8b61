#include "reprise/fft.h"

#include <cmath>

#include "core/fail.h"
#include "ops/helpers.h"
#include "ops/lines.h"
#include "ops/strong_zeros.h"
#include "reprise/arrange.h"

namespace rp::fft {
namespace {

using namespace ops;

// Each primitive's parameter is its axis, counted from the end. That of `irfft` has its length next. None of them
// scales.
Shape spectrum_shape(const Primitive& self, Operands operands, const Shape& parameters) {
  Shape shape = operands[0]->shape();
  std::int64_t& length = shape.end()[parameters[0]];
  if (self.kernel == Kernel::RealFft) length = parameters.size() > 1 ? parameters[1] : length / 2 + 1;
  return shape;
}

Tensor evaluate_fourier(const Primitive& self, Operands operands, const Shape& parameters) {
  const Tensor& x = *operands[0];
  const DType dtype = parameters.size() > 1 ? real_type(x.dtype()) : complex_type(x.dtype());
  return run_along(self.kernel, x, parameters[0], spectrum_shape(self, operands, parameters), dtype);
}

// `result` is made from each line of `g`.
Tensor gate_lines(const Call& call, const Tensor& g, const Tensor& result) {
  return call.is_strong ? gate_by_sum(strong_sum(g, AxisSet{1} << (g.ndim() + call.parameters[0]), true), result)
                        : result;
}

// The matrix of a transform is symmetric, so a gradient goes through the same one.
Tensor forward_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  return gate_lines(call, g, fft(g, {}, call.parameters[0]));
}
Tensor inverse_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  return gate_lines(call, g, ifft(g, {}, call.parameters[0], Norm::Forward));
}

// `half` of the spectrum of so many reals, with each element times `factor` if it also stands for its mirror image.
Tensor weighed(const Tensor& half, std::int64_t length, std::int64_t axis, double factor) {
  const Tensor steps = positions_along(half, static_cast<int>(half.ndim() + axis));
  return half * where((steps == 0) | (2 * steps == length), 1, cast(factor, real_type(half.dtype())));
}
Tensor from_reals_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const std::int64_t axis = call.parameters[0];
  const std::int64_t length = call.shapes[0]->end()[axis];
  return gate_lines(call, g, irfft(weighed(conjugated(g), length, axis, 0.5), length, axis, Norm::Forward));
}
Tensor to_reals_vjp(const Tensor& g, const Call& call, std::size_t /*operand*/) {
  const std::int64_t axis = call.parameters[0];
  return gate_lines(call, g, weighed(conjugated(rfft(g, {}, axis)), call.parameters[1], axis, 2));
}

Tensor transform_jvp(const Primitive& self, Operands tangents, const Call& call) {
  return gate_lines(call, *tangents[0], linear_jvp(self, tangents, call));
}

constexpr Primitive transform(std::string_view name, Kernel kernel, Primitive::Derivative vjp) {
  return {name, kernel, spectrum_shape, evaluate_fourier, batch_in_front, vjp, transform_jvp, {}, Zeros::Kept};
}
constexpr Primitive fft_op = transform("fft", Kernel::Fft, forward_vjp);
constexpr Primitive ifft_op = transform("ifft", Kernel::InverseFft, inverse_vjp);
constexpr Primitive rfft_op = transform("rfft", Kernel::RealFft, from_reals_vjp);
constexpr Primitive irfft_op = transform("irfft", Kernel::RealFft, to_reals_vjp);

Norm reversed(Norm norm) { return norm == Norm::Ortho ? norm : norm == Norm::Forward ? Norm::Backward : Norm::Forward; }

std::int64_t checked_length(std::string_view operation, std::int64_t length) {
  if (length < 1 || length > most_elements) fail<ValueError>(operation, ": cannot transform ", length, " points");
  return length;
}

Tensor resized(const Tensor& x, int axis, std::int64_t length) {
  return zero_padded(x, axis, 0, length - x.shape()[axis]);
}

// `norm` is as for a forward transform.
Tensor scaled(const Tensor& x, std::int64_t length, Norm norm) {
  const auto count = static_cast<double>(length);
  return norm == Norm::Backward ? x : x * (1 / (norm == Norm::Ortho ? std::sqrt(count) : count));
}

Tensor transform(const Primitive& primitive, const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  const int along = checked_axis(primitive.name, axis, x.ndim());
  const std::int64_t count = checked_length(primitive.name, length.value_or(x.shape()[along]));
  const Tensor values = inexact(x);
  const Tensor signal =
      resized(&primitive == &rfft_op ? values : cast(values, complex_type(values.dtype())), along, count);
  return scaled(apply(primitive, {&signal}, {along - x.ndim()}), count, norm);
}

using LineTransform = Tensor (*)(const Tensor&, Length, std::int64_t, Norm);

// The last of the axes has a transform of its own, which comes first unless it gives real numbers.
Tensor transform_axes(LineTransform last, LineTransform others, Tensor x, const Lengths& lengths, const Axes& axes,
                      Norm norm) {
  Shape chosen = axes.chosen.value_or(Shape{});
  for (int back = lengths ? lengths->size() : x.ndim(); !axes.chosen && back > 0; --back) chosen.push_back(-back);
  if (lengths && lengths->size() != chosen.size())
    fail<ValueError>("fft: the lengths ", *lengths, " do not match the axes ", chosen);
  if (chosen.empty()) return last == others ? copy(x) : last(x, {}, x.ndim(), norm);
  const int count = chosen.size();
  for (int step = 0; step < count; ++step) {
    const int i = last == irfft ? step : count - 1 - step;
    Length length = lengths ? Length((*lengths)[i]) : std::nullopt;
    if (length == -1) length = x.shape()[checked_axis("fft", chosen[i], x.ndim())];
    x = (i == count - 1 ? last : others)(x, length, chosen[i], norm);
  }
  return x;
}

Tensor shifted(Tensor x, const Axes& axes, std::int64_t direction) {
  const AxisSet set = checked_axes("fftshift", axes, x.ndim());
  if (x.ndim() == 0 || set == 0) return copy(x);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (contains(set, axis)) x = roll(x, direction * (x.shape()[axis] / 2), axis);
  }
  return x;
}

}  // namespace

Tensor fft(const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  return transform(fft_op, x, length, axis, norm);
}
Tensor ifft(const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  return transform(ifft_op, x, length, axis, reversed(norm));
}

Tensor rfft(const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  if (is_complex(x.dtype())) fail<TypeError>("rfft: takes real numbers, not ", x.dtype(), ". Use `fft`");
  return transform(rfft_op, x, length, axis, norm);
}

Tensor irfft(const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  const int along = checked_axis("irfft", axis, x.ndim());
  const std::int64_t count = checked_length("irfft", length.value_or(2 * (x.shape()[along] - 1)));
  const Tensor values = inexact(x);
  const Tensor half = resized(cast(values, complex_type(values.dtype())), along, count / 2 + 1);
  return scaled(apply(irfft_op, {&half}, {along - x.ndim(), count}), count, reversed(norm));
}

Tensor hfft(const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  return irfft(conjugated(x), length, axis, reversed(norm));
}
Tensor ihfft(const Tensor& x, Length length, std::int64_t axis, Norm norm) {
  return conj(rfft(x, length, axis, reversed(norm)));
}

Tensor fftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_axes(fft, fft, x, lengths, axes, norm);
}
Tensor ifftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_axes(ifft, ifft, x, lengths, axes, norm);
}
Tensor rfftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_axes(rfft, fft, x, lengths, axes, norm);
}
Tensor irfftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_axes(irfft, ifft, x, lengths, axes, norm);
}

Tensor fftfreq(std::int64_t length, const Tensor& spacing) {
  const Tensor steps = iota({checked_length("fftfreq", length)});
  return where(steps < (length + 1) / 2, steps, steps - length) * (1.0 / (length * spacing));
}

Tensor rfftfreq(std::int64_t length, const Tensor& spacing) {
  return iota({checked_length("rfftfreq", length) / 2 + 1}) * (1.0 / (length * spacing));
}

Tensor fftshift(const Tensor& x, const Axes& axes) { return shifted(x, axes, 1); }
Tensor ifftshift(const Tensor& x, const Axes& axes) { return shifted(x, axes, -1); }

}  // namespace rp::fft
