#include "reprise/sampled.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "ops/helpers.h"
#include "ops/rules.h"
#include "ops/storage.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "reprise/indexing.h"
#include "reprise/sorting.h"

namespace rp {
namespace {

using namespace ops;

// y[..., i] is the sum over k of a[..., i + k] * v[..., k].
Tensor slide(const Tensor& a, const Tensor& v);

Shape slide_shape(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  Shape shape = operands[0]->shape();
  shape[shape.size() - 1] -= operands[1]->shape().back() - 1;
  return shape;
}

// The product of `v`, as a row, with a matrix whose rows are overlapping windows on `a`.
Tensor evaluate_slide(const Primitive& self, Operands operands, const Shape& parameters) {
  Tensor result = empty(slide_shape(self, operands, parameters), operands[0]->dtype());
  const int last = result.ndim() - 1;
  const auto with_rows = [last](Layout layout, std::int64_t rows) {
    layout.shape.insert(last, rows);
    layout.strides.insert(last, layout.strides.back());
    return layout;
  };
  const Layout row = with_rows(layout_of(*operands[1]), 1);
  const Layout windows = with_rows({result.shape(), operands[0]->strides()}, row.shape.back());
  const Layout product = with_rows(layout_of(result), 1);
  const std::array<Window, 2> inputs{
      {{*operands[1], row.shape, row.strides}, {*operands[0], windows.shape, windows.strides}}};
  launch(self.kernel, inputs, {result, product.shape, product.strides});
  return result;
}

Tensor slide_vjp(const Tensor& g, const Call& call, std::size_t operand) {
  if (operand == 1) return slide(call.a(), g);
  const std::int64_t margin = call.b().shape().back() - 1;
  return slide(zero_padded(g, g.ndim() - 1, margin, margin), copy(flip(call.b(), -1)));
}

Tensor slide_jvp(const Primitive& /*self*/, Operands tangents, const Call& call) {
  if (!tangents[1]->defined()) return slide(*tangents[0], call.b());
  if (!tangents[0]->defined()) return slide(call.a(), *tangents[1]);
  return slide(*tangents[0], call.b()) + slide(call.a(), *tangents[1]);
}

constexpr Primitive slide_op{"correlate",    cpu::Kernel::Matmul, slide_shape, evaluate_slide,
                             batch_in_front, slide_vjp,           slide_jvp,   {Second, First}};

Tensor slide(const Tensor& a, const Tensor& v) { return apply(slide_op, {&a, &v}); }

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

// The slope at `at` of the parabola through three samples, the first two `near` apart and the last two `far`.
Tensor parabola_slope(const std::array<Tensor, 3>& y, const Tensor& near, const Tensor& far, const Tensor& at) {
  const Tensor first = (y[1] - y[0]) / near;
  return first + ((y[2] - y[1]) / far - first) * ((2 * at - near) / (near + far));
}

}  // namespace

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
  const auto curve = [&](std::int64_t first, std::int64_t count, const Tensor& at) {
    return parabola_slope({values(first, count), values(first + 1, count), values(first + 2, count)},
                          step(first, count), step(first + 1, count), at);
  };
  const auto line = [&](std::int64_t first) { return (values(first + 1, 1) - values(first, 1)) / step(first, 1); };
  const std::int64_t inside = length - 2;
  const Tensor start = edge_order == 1 ? line(0) : curve(0, 1, 0);
  const Tensor middle =
      is_even ? (values(2, inside) - values(0, inside)) / 2 / steps : curve(0, inside, step(0, inside));
  const Tensor end = edge_order == 1 ? line(inside) : curve(inside - 1, 1, step(inside - 1, 1) + step(inside, 1));
  return cast(concatenate({start, middle, end}, along), y.dtype());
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
    const Tensor widths = diff(xs);
    const Tensor slope = take(diff(ys) / where(widths == 0, 1, widths), segment);
    const Tensor run = clip(at, element(xs, 0) - 1, element(xs, last) + 1) - take(xs, segment);
    const Tensor start = take(ys, segment);
    // A slope that is not finite must not spoil a point's own value, nor the stretch that follows an infinite one.
    const Tensor begins = narrow(ys, 0, 0, last);
    const Tensor ends = narrow(ys, 0, 1, last);
    const Tensor stays_infinite = isinf(begins) & ((begins == ends) | isfinite(ends));
    const Tensor is_flat = ~isfinite(slope) & ((run == 0) | ((run > 0) & take(stays_infinite, segment)));
    result = where(at == element(xs, last), result, where(is_flat, start, slope * run + start));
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
