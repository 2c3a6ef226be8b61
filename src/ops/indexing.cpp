#include "reprise/indexing.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "ops/helpers.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "tensor/recorder.h"
#include "tensor/storage.h"

namespace rp {
namespace {

using namespace ops;

// An index that is a tensor, and the first axis of the view that it addresses.
struct Selector {
  Tensor tensor;
  int axis;
};

// What is left once integers, slices and new axes have been applied.
struct Selection {
  Layout layout;
  std::vector<Selector> selectors;
  bool adjacent = true;   // No slice stands between two selectors, of which integers count as some.
  int place = 0;          // Where the first of them stands among the axes.
  bool is_scalar = true;  // Every index is an integer.
};

bool is_mask(const Tensor& x) { return x.dtype() == DType::Bool; }

int axes_used(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index)) return is_mask(*tensor) ? tensor->ndim() : 1;
  return std::holds_alternative<std::int64_t>(index) || std::holds_alternative<Slice>(index) ? 1 : 0;
}

void add_axis(Layout& layout, std::int64_t extent, std::int64_t stride) {
  layout.shape.push_back(extent);
  layout.strides.push_back(stride);
}

void add_slice(Layout& layout, const Slice& slice, std::int64_t extent, std::int64_t stride) {
  if (slice.step == 0) fail<ValueError>("index: slice step cannot be zero");
  const std::int64_t step = std::max(slice.step, -std::numeric_limits<std::int64_t>::max());
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = low + extent;
  const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, low, high) : otherwise;
  };
  const std::int64_t start = bound(slice.start, step > 0 ? low : high);
  const std::int64_t stop = bound(slice.stop, step > 0 ? high : low);
  const std::int64_t distance = step > 0 ? stop - start : start - stop;
  const std::int64_t length = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  if (length > 0) layout.offset += start * stride;
  add_axis(layout, length, length > 1 ? stride * step : stride);
}

void check_selector(const Tensor& selector, const Tensor& x, int axis) {
  if (is_inexact(selector.dtype())) {
    fail<IndexError>("index: tensors used as indices must be of integer or boolean type, not ", selector.dtype());
  }
  for (int i = 0; is_mask(selector) && i < selector.ndim(); ++i) {
    if (selector.shape()[i] == x.shape()[axis + i]) continue;
    fail<IndexError>("index: boolean index of shape ", selector.shape(), " did not match shape ", x.shape(),
                     " along axis ", axis + i);
  }
}

// The number of axes that no index names.
int spare_axes(const Tensor& x, const Indices& indices) {
  int used = 0;
  int ellipses = 0;
  for (const Index& index : indices) {
    used += axes_used(index);
    ellipses += std::holds_alternative<Ellipsis>(index) ? 1 : 0;
  }
  if (ellipses > 1) fail<IndexError>("index: an index can only have a single ellipsis");
  if (used > x.ndim()) fail<IndexError>("index: too many indices for shape ", x.shape(), ": ", used, " were given");
  return x.ndim() - used;
}

Selection select(const Tensor& x, const Indices& indices) {
  const int spare = spare_axes(x, indices);
  Selection selection;
  Layout& layout = selection.layout;
  layout.offset = layout_of(x).offset;
  int axis = 0;
  const auto keep_axes = [&](int count) {
    for (; count > 0; --count, ++axis) add_axis(layout, x.shape()[axis], x.strides()[axis]);
  };
  const Index* last_selector = nullptr;
  for (const Index& index : indices) {
    const auto* position = std::get_if<std::int64_t>(&index);
    const auto* tensor = std::get_if<Tensor>(&index);
    selection.is_scalar &= position != nullptr;
    if (position != nullptr || tensor != nullptr) {
      if (last_selector == nullptr) selection.place = layout.shape.size();
      selection.adjacent &= last_selector == nullptr || last_selector + 1 == &index;
      last_selector = &index;
    }
    if (position != nullptr) {
      const std::int64_t extent = x.shape()[axis];
      if (*position < -extent || *position >= extent) {
        fail<IndexError>("index ", *position, " is out of bounds for axis ", axis, " with size ", extent);
      }
      layout.offset += (*position < 0 ? *position + extent : *position) * x.strides()[axis++];
    } else if (tensor != nullptr) {
      check_selector(*tensor, x, axis);
      const bool adds_axis = axes_used(index) == 0;
      selection.selectors.push_back({adds_axis ? reshape(*tensor, {1}) : *tensor, layout.shape.size()});
      adds_axis ? add_axis(layout, 1, 0) : keep_axes(axes_used(index));
    } else if (const auto* slice = std::get_if<Slice>(&index)) {
      add_slice(layout, *slice, x.shape()[axis], x.strides()[axis]);
      ++axis;
    } else {
      std::holds_alternative<NewAxis>(index) ? add_axis(layout, 1, 0) : keep_axes(spare);
    }
  }
  keep_axes(x.ndim() - axis);
  if (layout.shape.size() > max_rank) fail<IndexError>("index: the result has more than ", max_rank, " dimensions");
  selection.is_scalar &= layout.shape.empty();
  return selection;
}

// A selection as the kernels take it: positions for the first axes of a view.
struct Addressing {
  Tensor indexed;
  Tensors positions;
  Shape chosen;  // The kernels' shape for the chosen elements: the positions' axes come first.
  Shape order;   // The axes of `chosen`, in NumPy's order.
};

// Makes one axis of those that a mask spans, if strides can, so that its positions need no dividing.
Selection with_flat_mask(Selection selection) {
  if (selection.selectors.size() > 1) return selection;
  auto& [mask, axis] = selection.selectors[0];
  if (!is_mask(mask) || mask.ndim() < 2 || element_count(selection.layout.shape) == 0) return selection;
  Layout& layout = selection.layout;
  const Shape shape = joined(joined(slice_of(layout.shape, 0, axis), {mask.size()}),
                             slice_of(layout.shape, axis + mask.ndim(), layout.shape.size()));
  if (const std::optional<Strides> strides = reshaped_strides(layout, shape)) {
    layout = {shape, *strides, layout.offset};
    mask = reshape(mask, {mask.size()});
  }
  return selection;
}

Addressing address(const Tensor& x, const Selection& given) {
  const Selection selection = with_flat_mask(given);
  Addressing result;
  Shape axes;
  for (const auto& [tensor, axis] : selection.selectors) {
    int next = axis;
    for (const Tensor& positions : is_mask(tensor) ? nonzero(tensor) : Tensors{cast(tensor, DType::Int64)}) {
      if (!broadcast_into(result.chosen, positions.shape())) {
        fail<IndexError>("index: indexing tensors could not be broadcast together with shapes ",
                         result.positions.back().shape(), " ", positions.shape());
      }
      result.positions.push_back(positions);
      axes.push_back(next++);
    }
  }
  const int position_rank = result.chosen.size();
  for (int axis = 0; axis < selection.layout.shape.size(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) continue;
    axes.push_back(axis);
    result.chosen.push_back(selection.layout.shape[axis]);
  }
  for (int axis = 0; axis < result.chosen.size(); ++axis) result.order.push_back(axis);
  if (selection.adjacent) {
    std::rotate(result.order.begin(), result.order.begin() + position_rank,
                result.order.begin() + position_rank + selection.place);
  }
  Layout layout = permuted(selection.layout, axes);
  result.indexed = layout == layout_of(x) ? x : view("index", x, std::move(layout));
  return result;
}

// `value` in the dtype, and without the extra leading axes of size 1 that NumPy lets it have.
Tensor fitted(std::string_view operation, const Tensor& value, const Shape& shape, DType dtype) {
  Shape trimmed = value.shape();
  while (trimmed.size() > shape.size() && trimmed[0] == 1) trimmed.erase(0);
  if (!broadcasts_to(trimmed, shape)) {
    fail<ValueError>(operation, ": could not broadcast a value of shape ", value.shape(), " into shape ", shape);
  }
  return cast(trimmed == value.shape() ? value : reshape(value, trimmed), dtype);
}

void write_selected(const Write& kind, const Tensor& target, const Selection& selection, const Tensor& value) {
  Addressing addressing = address(target, selection);
  Shape shape = addressing.chosen;
  Shape inverse = addressing.order;
  for (int axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = addressing.chosen[addressing.order[axis]];
    inverse[addressing.order[axis]] = axis;
  }
  Tensor values = fitted(kind.accumulates ? "add_at" : "assign", value, shape, target.dtype());
  if (!std::ranges::is_sorted(inverse)) values = transpose(broadcast_to(values, shape), inverse);
  addressing.positions.insert(addressing.positions.begin(), {addressing.indexed, values});
  write(kind, OperandList(addressing.positions));
}

void require_same_kind(std::string_view operation, DType from, DType to) {
  if (info(from).kind <= info(to).kind) return;
  fail<TypeError>(operation, ": cannot cast the result from ", from, " to ", to,
                  " in place. Assign the result to a new name, or use `astype` first");
}

// A write to a `requires_grad` leaf only changes its value, so the leaf's old value is not an operand to follow.
Tensor old_value(const Tensor& target) {
  const Trace* trace = trace_of(target);
  return trace != nullptr && trace->is_leaf ? lower(target) : target;
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  if (trace_of(a) != trace_of(b) || a.handle().storage != b.handle().storage || layout_of(a) != layout_of(b))
    return false;
  Recorder* recorder = this_thread.recorder;
  return recorder == nullptr || recorder->input_tag(a).buffer == recorder->input_tag(b).buffer;
}

Tensor checked_positions(std::string_view operation, const Tensor& positions) {
  if (is_inexact(positions.dtype()))
    fail<TypeError>(operation, ": positions must be integers, not ", positions.dtype());
  return cast(positions, DType::Int64);
}

}  // namespace

void ops::require_writable(std::string_view operation, const Tensor& target) {
  if (!target.writable()) fail<ValueError>(operation, ": the destination is read-only. Write to a copy");
  // What such a write leaves would depend on the order of the elements, and so on fusion and threads.
  if (may_overlap_itself(layout_of(target))) {
    fail<ValueError>(operation, ": elements of the destination may share memory. Write to a copy");
  }
}

Tensor index(const Tensor& x, const Indices& indices) {
  Selection selection = select(x, indices);
  if (selection.selectors.empty()) {
    Tensor part = view("index", x, std::move(selection.layout));
    return selection.is_scalar ? copy(part) : part;
  }
  Addressing addressing = address(x, selection);
  addressing.positions.insert(addressing.positions.begin(), addressing.indexed);
  Tensor chosen = gather(OperandList(addressing.positions));
  return std::ranges::is_sorted(addressing.order) ? chosen : transpose(chosen, addressing.order);
}

void assign(const Tensor& target, const Tensor& value) {
  require_writable("assign", target);
  if (is_same_view(target, value)) return;  // Python ends `x[i] += v` by assigning the view to itself.
  write(assign_op, target, fitted("assign", value, target.shape(), target.dtype()));
}

void assign(const Tensor& target, const Indices& indices, const Tensor& value) {
  require_writable("assign", target);
  const Selection selection = select(target, indices);
  const Tensor part = alias(target, selection.layout);
  if (selection.selectors.empty()) return assign(part, value);
  const auto& [mask, axis] = selection.selectors[0];
  if (selection.selectors.size() > 1 || !is_mask(mask) || value.size() != 1 || value.ndim() > 1) {
    return write_selected(scatter_op, target, selection, value);
  }
  // One value needs no count of the chosen elements, so the mask stays unread.
  const Shape shape = joined(mask.shape(), Shape::filled(part.ndim() - axis - mask.ndim(), 1));
  write(assign_op, part, where(reshape(mask, shape), cast(value, target.dtype()), old_value(part)));
}

void add_at(const Tensor& target, const Indices& indices, const Tensor& value) {
  require_writable("add_at", target);
  const Selection selection = select(target, indices);
  if (selection.selectors.empty()) return update(alias(target, selection.layout), add, value);
  write_selected(scatter_add_op, target, selection, value);
}

void update(const Tensor& target, BinaryFunction operation, const Tensor& operand) {
  require_writable("in-place operation", target);
  // Under `no_grad` this too shifts by a constant, which leaves the derivative as it is.
  if (operation == subtract && is_float(operand.dtype()) && trace_of(target) != nullptr &&
      is_hidden(*trace_of(target)->level) && !trace_of(target)->is_leaf) {
    return update(target, add, -operand);
  }
  if (operation == add && broadcasts_to(operand.shape(), target.shape()) &&
      result_type(std::array{target, operand}) == target.dtype()) {
    return write(accumulate_op, target, cast(operand, target.dtype()));
  }
  const Tensor result = operation(old_value(target), operand);
  require_same_kind("in-place operation", result.dtype(), target.dtype());
  if (result.shape() != target.shape()) {
    fail<ValueError>("in-place operation: a result of shape ", result.shape(), " does not fit the target of shape ",
                     target.shape());
  }
  write(assign_op, target, cast(result, target.dtype()));
}

Tensor take(const Tensor& x, const Tensor& positions, std::optional<std::int64_t> axis) {
  if (!axis || x.ndim() == 0) return take(reshape(x, {x.size()}), positions, axis.value_or(0));
  Indices indices(static_cast<std::size_t>(checked_axis("take", *axis, x.ndim())), Slice{});
  indices.emplace_back(checked_positions("take", positions));
  return index(x, indices);
}

Tensor take_along_axis(const Tensor& x, const Tensor& positions, std::optional<std::int64_t> axis) {
  if (!axis) return take_along_axis(reshape(x, {x.size()}), positions, 0);
  const int along = checked_axis("take_along_axis", *axis, x.ndim());
  if (!is_integer(positions.dtype())) {
    fail<IndexError>("take_along_axis: positions must be integers, not ", positions.dtype());
  }
  if (positions.ndim() != x.ndim()) {
    fail<ValueError>("take_along_axis: shapes ", x.shape(), " and ", positions.shape(), " differ in dimensions");
  }
  Indices indices;
  for (int i = 0; i < x.ndim(); ++i) {
    indices.emplace_back(i == along ? positions : iota(joined({x.shape()[i]}, Shape::filled(x.ndim() - i - 1, 1))));
  }
  return index(x, indices);
}

Tensors nonzero(const Tensor& x) {
  if (x.ndim() == 0) fail<ValueError>("nonzero: needs at least 1 dimension");
  if (x.is_batched()) {
    ops::note_divergence(x);
    fail<TypeError>("vmap: the number of elements that a mask chooses may differ between examples. Use `where`");
  }
  const Tensor mask = reshape(cast(x, DType::Bool), {x.size()});
  Tensor flat = empty({count_nonzero(mask).item<std::int64_t>()}, DType::Int64);
  const Window input = mask;
  launch(Kernel::Nonzero, {&input, 1}, flat);
  Tensors positions(static_cast<std::size_t>(x.ndim()));
  for (int axis = x.ndim() - 1; axis > 0; --axis) {
    positions[axis] = remainder(flat, x.shape()[axis]);
    flat = floor_divide(flat, x.shape()[axis]);
  }
  positions[0] = flat;
  return positions;
}

}  // namespace rp
