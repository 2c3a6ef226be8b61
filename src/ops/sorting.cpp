#include "reprise/sorting.h"

#include "core/fail.h"
#include "ops/helpers.h"
#include "ops/lines.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "reprise/indexing.h"

namespace rp {
namespace {

using namespace ops;

// The parameter is the axis, counted from the end.
Tensor evaluate_sort(const Primitive& self, Operands operands, const Shape& parameters) {
  const Tensor& x = *operands[0];
  return run_along(self.kernel, x, parameters[0], x.shape(), self.kernel == Kernel::Sort ? x.dtype() : DType::Int64);
}

Shape search_shape(const Primitive& /*self*/, Operands operands, const Shape& /*parameters*/) {
  return operands[1]->shape();
}

Tensor evaluate_search(const Primitive& self, Operands operands, const Shape& /*parameters*/) {
  return run_kernel(self.kernel, operands, operands[1]->shape(), DType::Int64);
}

constexpr Primitive sort_op{"sort", Kernel::Sort, first_shape, evaluate_sort, batch_in_front};
constexpr Primitive argsort_op{"argsort", Kernel::ArgSort, first_shape, evaluate_sort, batch_in_front};
constexpr Primitive search_left_op{"searchsorted", Kernel::SearchLeft, search_shape, evaluate_search, batch_in_front};
constexpr Primitive search_right_op{"searchsorted", Kernel::SearchRight, search_shape, evaluate_search, batch_in_front};

}  // namespace

Tensor argsort(const Tensor& x, std::optional<std::int64_t> axis, bool descending) {
  const Lines lines("argsort", x, axis);
  if (descending) return lines.length() - 1 - flip(argsort(flip(lines.tensor, lines.axis), lines.axis), lines.axis);
  return apply(argsort_op, {&lines.tensor}, {lines.from_end()});
}

Tensor sort(const Tensor& x, std::optional<std::int64_t> axis, bool descending) {
  if (axis) checked_axis("sort", *axis, x.ndim());
  const Lines lines("sort", x, axis);
  if (descending || may_be_differentiated(x)) {
    return take_along_axis(lines.tensor, argsort(lines.tensor, lines.axis, descending), lines.axis);
  }
  return apply(sort_op, {&lines.tensor}, {lines.from_end()});
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side) {
  if (sorted.ndim() != 1)
    fail<ValueError>("searchsorted: the sorted tensor must have 1 dimension, not shape ", sorted.shape());
  const DType dtype = promote_types(sorted.dtype(), values.dtype());
  if (is_complex(dtype)) fail<TypeError>("searchsorted: does not take complex numbers");
  const Tensor table = cast(sorted, dtype);
  const Tensor wanted = flattened(cast(values, dtype));
  return reshape(apply(side == Side::Left ? search_left_op : search_right_op, {&table, &wanted}), values.shape());
}

Tensor isin(const Tensor& elements, const Tensor& candidates) {
  constexpr std::int64_t max_compared = 8;
  const Tensor row = flattened(candidates);
  const DType common = promote_types(elements.dtype(), row.dtype());
  const bool loses_digits = is_float(common) && is_integer(elements.dtype()) && is_integer(row.dtype());
  if (row.size() > 0 && row.size() <= max_compared) {
    Tensor found = elements == reshape(narrow(row, 0, 0, 1), {});
    for (std::int64_t i = 1; i < row.size(); ++i) found = found | (elements == reshape(narrow(row, 0, i, 1), {}));
    return found;
  }
  if (row.size() == 0 || is_complex(common) || loses_digits) return any(expand_dims(elements, -1) == row, -1);
  const Tensor table = sort(row);
  return take(table, minimum(searchsorted(table, elements), table.size() - 1)) == elements;
}

Unique unique(const Tensor& x, bool equal_nan) {
  const Tensor row = flattened(x);
  const Tensor order = argsort(row);
  const Tensor sorted = take(row, order);
  const Tensor before = roll(sorted, 1);
  Tensor is_first = sorted != before;
  if (equal_nan) is_first = is_first & ~isnan(before);
  is_first = is_first | (iota(row.shape()) == 0);
  const Tensor starts = nonzero(is_first)[0];
  const Tensor inverse = zeros(row.shape(), DType::Int64);
  assign(inverse, {order}, cumsum(is_first) - 1);
  const Tensor ends = narrow(concatenate({starts, full({1}, row.size())}), 0, 1, starts.size());
  return {take(sorted, starts), take(order, starts), reshape(inverse, x.shape()), ends - starts};
}

}  // namespace rp
