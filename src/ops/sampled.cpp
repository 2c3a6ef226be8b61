#include "reprise/sampled.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "ops/filters.h"
#include "ops/helpers.h"
#include "ops/lines.h"
#include "ops/strong_zeros.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "reprise/indexing.h"
#include "reprise/reduction.h"
#include "reprise/sorting.h"
#include "tensor/storage.h"

namespace rp {
namespace {

using namespace ops;

Shape slide_shape(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  Shape shape = operands[0]->shape();
  shape[shape.size() - 1] -= operands[1]->shape().back() - 1;
  return shape;
}

constexpr std::int64_t most_unrolled_taps = 8;
constexpr std::int64_t shortest_unrolled_signal = 1024;

// A few shifted products fuse into one pass.
Tensor slide_by_taps(const Tensor& a, const Tensor& v, std::int64_t length) {
  const int last = a.ndim() - 1;
  Tensor total = zeros({}, a.dtype());
  for (std::int64_t tap = 0; tap < v.shape().back(); ++tap) {
    total = total + narrow(a, last, tap, length) * narrow(v, last, tap, 1);
  }
  return total;
}

// The product of `v`, as a row, with a matrix whose rows are overlapping windows on `a`.
Tensor evaluate_slide(const Primitive& self, Operands operands, const Shape& parameters) {
  const Shape shape = slide_shape(self, operands, parameters);
  const std::int64_t taps = operands[1]->shape().back();
  if (self.kernel == Kernel::Matmul && taps <= most_unrolled_taps && shape.back() >= shortest_unrolled_signal) {
    return slide_by_taps(*operands[0], *operands[1], shape.back());
  }
  Tensor result = empty(shape, operands[0]->dtype());
  const int last = result.ndim() - 1;
  const auto with_rows = [last](Layout layout, std::int64_t rows) {
    layout.shape.insert(last, rows);
    layout.strides.insert(last, layout.strides.back());
    return layout;
  };
  const Layout row = with_rows(layout_of(*operands[1]), 1);
  const Layout windows = with_rows({result.shape(), operands[0]->strides()}, row.shape.back());
  const Layout product = with_rows(layout_of(result), 1);
  launch_matmul({*operands[1], row.shape, row.strides}, {*operands[0], windows.shape, windows.strides},
                {result, product.shape, product.strides}, flipped(static_cast<Strong>(parameters[0])));
  return result;
}

Tensor slide_vjp(const Tensor& g, const Call& call, std::size_t operand) {
  const Strong strong = strong_with_derivative(call, operand);
  if (operand == 1) return slide(call.a(), g, strong);
  Shape shape = g.shape();
  shape[g.ndim() - 1] = call.b().shape().back() - 1;
  const Tensor margin = full(shape, strong_zero(g.dtype()));
  return slide(concatenate({margin, g, margin}, -1), copy(flip(call.b(), -1)), strong);
}

Tensor slide_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  const auto by_signal = [&] { return slide(*tangents[0], call.b(), strong_with_derivative(call, 0)); };
  const auto by_filter = [&] { return slide(call.a(), *tangents[1], strong_with_derivative(call, 1)); };
  return !tangents[1]->defined() ? by_signal() : !tangents[0]->defined() ? by_filter() : by_signal() + by_filter();
}

constexpr Primitive sliding(Kernel kernel, Zeros zeros) {
  return {"correlate", kernel,    slide_shape,     evaluate_slide, batch_in_front,
          slide_vjp,   slide_jvp, {Second, First}, zeros};
}
constexpr Primitive slide_op = sliding(Kernel::Matmul, Zeros::Kept);
constexpr Primitive strong_slide_op = sliding(Kernel::StrongMatmul, Zeros::Made);

// `filter` is no longer than `signal`.
Tensor slide_over(const Tensor& signal, const Tensor& filter, Overlap overlap) {
  const DType dtype = promote_types(signal.dtype(), filter.dtype());
  const std::int64_t reach = overlap == Overlap::Valid ? 0 : filter.size() - 1;
  const std::int64_t after = overlap == Overlap::Same ? reach / 2 : reach;
  const std::int64_t before = overlap == Overlap::Same ? reach - after : reach;
  const Tensor padded = zero_padded(cast(signal, dtype), 0, before, after);
  if (reach == 0 || !is_inexact(filter.dtype()) || !holds_anywhere(~isfinite(filter)))
    return slide(padded, astype(filter, dtype));
  // A zero of the margin times an infinity would be NaN, so those terms are left out.
  const Tensor positions = iota({padded.size() - reach, 1}) + iota(filter.shape());
  return sum(where((positions >= before) & (positions < before + signal.size()), take(padded, positions) * filter, 0),
             1);
}

Tensor as_signal(std::string_view operation, const Tensor& x) {
  if (x.ndim() > 1 || x.size() == 0)
    fail<ValueError>(operation, ": takes vectors that are not empty, not shape ", x.shape());
  return flattened(x);
}

// What three samples weigh in the slope of their parabola at one of them, the first two `near` apart and the last two
// `far`. These are NumPy's steps, which decide what becomes of an infinity.
std::array<Tensor, 3> parabola_weights(int at, const Tensor& near, const Tensor& far) {
  const Tensor span = near + far;
  if (at == 0) return {-(2 * near + far) / (near * span), span / (near * far), -near / (far * span)};
  if (at == 1) return {-far / (near * span), (far - near) / (near * far), near / (far * span)};
  return {far / (near * span), -span / (near * far), (2 * far + near) / (far * span)};
}

Tensor weighted_sum(const std::array<Tensor, 3>& weights, const std::array<Tensor, 3>& y) {
  return weights[0] * y[0] + weights[1] * y[1] + weights[2] * y[2];
}

Tensor even_slope(int at, const std::array<Tensor, 3>& y, const Tensor& step) {
  if (at == 1) return (y[2] - y[0]) / 2 / step;
  const auto per_step = [&](double weight) { return cast(weight / step, result_type(std::array{y[0], step})); };
  return at == 0 ? weighted_sum({per_step(-1.5), per_step(2), per_step(-0.5)}, y)
                 : weighted_sum({per_step(0.5), per_step(-2), per_step(1.5)}, y);
}

// The line through the two points of each segment. An infinity at one of them must not spoil the other's value.
Tensor on_segments(const Tensor& at, const Tensor& xs, const Tensor& ys, const Tensor& segment) {
  if (is_complex(ys.dtype()))
    return make_complex(on_segments(at, xs, real(ys), segment), on_segments(at, xs, imag(ys), segment));
  const Tensor widths = diff(xs);
  const Tensor slopes = diff(ys) / where(widths == 0, 1, widths);
  const Tensor slope = take(slopes, segment);
  const Tensor run = at - take(xs, segment);
  const Tensor start = take(ys, segment);
  Tensor forwards = slope * run + start;
  if (!holds_anywhere(~isfinite(slopes * widths))) return forwards;
  const Tensor end = take(ys, segment + 1);
  const Tensor backwards = slope * (at - take(xs, segment + 1)) + end;
  const Tensor is_flat = (run == 0) | (isnan(backwards) & (start == end) & ~isnan(at));
  return where(isnan(forwards), where(is_flat, start, backwards), forwards);
}

}  // namespace

Tensor ops::slide(const Tensor& a, const Tensor& v, Strong strong) {
  return apply(strong == Strong::Neither ? slide_op : strong_slide_op, {&a, &v}, {static_cast<std::int64_t>(strong)});
}

Tensor diff(const Tensor& x, std::int64_t order, std::int64_t axis) {
  if (order < 0) fail<ValueError>("diff: the order must not be negative, and is ", order);
  if (order == 0) return x;
  if (x.ndim() == 0) fail<ValueError>("diff: needs at least 1 dimension");
  const int along = checked_axis("diff", axis, x.ndim());
  const BinaryFunction difference = x.dtype() == DType::Bool ? not_equal : subtract;
  Tensor result = x;
  for (std::int64_t length = x.shape()[along]; order > 0 && length > 0; --order) {
    --length;
    result = difference(narrow(result, along, 1, length), narrow(result, along, 0, length));
  }
  return result.is(x) ? copy(x) : result;
}

Tensor gradient(const Tensor& samples, const Tensor& spacing, std::int64_t axis, std::int64_t edge_order) {
  const int along = checked_axis("gradient", axis, samples.ndim());
  const std::int64_t length = samples.shape()[along];
  if (edge_order != 1 && edge_order != 2) fail<ValueError>("gradient: edge_order must be 1 or 2, not ", edge_order);
  if (length <= edge_order) fail<ValueError>("gradient: axis ", along, " of shape ", samples.shape(), " is too short");
  const bool is_even = spacing.ndim() == 0;
  if (!is_even && spacing.shape() != Shape{length}) {
    fail<ValueError>("gradient: coordinates of shape ", spacing.shape(), " do not match an axis of size ", length);
  }
  const Tensor y = inexact(samples);
  const Tensor steps =
      is_even ? spacing : reshape(diff(inexact(spacing)), joined({length - 1}, Shape::filled(y.ndim() - along - 1, 1)));
  const auto values = [&](std::int64_t first, std::int64_t count) { return narrow(y, along, first, count); };
  const auto step = [&](std::int64_t first, std::int64_t count) {
    return is_even ? steps : narrow(steps, 0, first, count);
  };
  const auto curve = [&](std::int64_t first, std::int64_t count, int at) {
    const std::array three{values(first, count), values(first + 1, count), values(first + 2, count)};
    if (is_even) return even_slope(at, three, steps);
    // Coordinates that are evenly spaced count as one spacing, but that formula does not have their derivative.
    const Tensor general = weighted_sum(parabola_weights(at, step(first, count), step(first + 1, count)), three);
    const Tensor are_even = all(steps == step(0, 1));
    return where(may_be_differentiated(steps) ? are_even & ~isfinite(general) : are_even,
                 even_slope(at, three, step(0, 1)), general);
  };
  const auto line = [&](std::int64_t first) { return (values(first + 1, 1) - values(first, 1)) / step(first, 1); };
  const std::int64_t inside = length - 2;
  const Tensor start = edge_order == 1 ? line(0) : curve(0, 1, 0);
  const Tensor end = edge_order == 1 ? line(inside) : curve(inside - 1, 1, 2);
  return cast(concatenate({start, curve(0, inside, 1), end}, along), y.dtype());
}

Tensor trapezoid(const Tensor& y, const Tensor& x, const Tensor& dx, std::int64_t axis) {
  const int along = checked_axis("trapezoid", axis, y.ndim());
  Tensor widths = x.defined() ? diff(x, 1, x.ndim() == 1 ? 0 : axis) : dx;
  if (x.defined() && x.ndim() == 1)
    widths = reshape(widths, joined(widths.shape(), Shape::filled(y.ndim() - along - 1, 1)));
  const std::int64_t count = std::max<std::int64_t>(y.shape()[along] - 1, 0);
  return sum(widths * (narrow(y, along, 1, count) + narrow(y, along, 0, count)) / 2.0, axis);
}

Tensor interp(const Tensor& x, const Tensor& knots, const Tensor& values, const Tensor& left, const Tensor& right) {
  if (knots.ndim() != 1 || knots.shape() != values.shape() || knots.size() == 0) {
    fail<ValueError>("interp: the points must be two vectors of one length, not shapes ", knots.shape(), " and ",
                     values.shape());
  }
  if (is_complex(x.dtype()) || is_complex(knots.dtype())) fail<TypeError>("interp: only the values may be complex");
  const Tensor at = cast(x, DType::Float64);
  const Tensor xs = cast(knots, DType::Float64);
  const Tensor ys = cast(values, promote_types(values.dtype(), DType::Float64));
  const std::int64_t last = xs.size() - 1;
  const auto element = [](const Tensor& vector, std::int64_t position) {
    return index(vector, {position, Ellipsis{}});
  };
  Tensor result = element(ys, last);
  if (last > 0) {
    const Tensor segment = clip(searchsorted(xs, at, Side::Right) - 1, 0, last - 1);
    result = where(at == element(xs, last), result, on_segments(at, xs, ys, segment));
  }
  result = where(at > element(xs, last), right.defined() ? cast(right, ys.dtype()) : element(ys, last), result);
  return where(at < element(xs, 0), left.defined() ? cast(left, ys.dtype()) : element(ys, 0), result);
}

Tensor polyval(const Tensor& coefficients, const Tensor& x) {
  if (coefficients.ndim() == 0) fail<TypeError>("polyval: the coefficients need at least 1 dimension");
  Tensor value = zeros_like(x);
  for (const Tensor& coefficient : unstack(coefficients)) value = value * x + coefficient;
  return value;
}

Tensor convolve(const Tensor& a, const Tensor& v, Overlap overlap) {
  if (v.size() > a.size()) return convolve(v, a, overlap);
  return slide_over(as_signal("convolve", a), flip(as_signal("convolve", v)), overlap);
}

Tensor correlate(const Tensor& a, const Tensor& v, Overlap overlap) {
  const Tensor first = as_signal("correlate", a);
  const Tensor second = conjugated(as_signal("correlate", v));
  return v.size() > a.size() ? copy(flip(slide_over(second, first, overlap))) : slide_over(first, second, overlap);
}

}  // namespace rp
