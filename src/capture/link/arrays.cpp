#include "capture/link/arrays.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/escapes/readings.h"
#include "capture/link/arithmetic.h"
#include "capture/link/numbers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/regrouping.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using flow::ArrayId;
using flow::ScalarId;
using Subscript = flow::Select::Subscript;

constexpr std::int64_t selection_key = -2;
constexpr std::int64_t review_key = -3;
constexpr std::int64_t load_key = -4;

Term with_variable(Term array, ArrayId id) {
  array.index = static_cast<std::int32_t>(id);
  return array;
}

Term extent_of(Writer& writer, const Term& array, const Term& axis) {
  if (array.is_fixed()) return writer.hoister.apply(extent_along, array, axis);
  const flow::Array& layout = writer.flow[array.array()];
  const int index = static_cast<int>(PyLong_AsLong(writer.hoister.value(axis)));
  if (index >= layout.shape.size()) return {};
  const bool varies = !layout.extents.empty() && layout.extents[index] != ScalarId::None;
  return varies ? Term::number(layout.extents[index], &PyLong_Type)
                : writer.hoister.constant(integer(layout.shape[index]));
}

class Selection {
 public:
  Selection(Writer& writer, Heap& heap, ArrayId source)
      : writer_(writer), heap_(heap), source_(writer.flow[source]), select_{.source = source}, output_{source_.dtype} {}

  ArrayId write(const std::vector<Term>& parts) {
    const Term none = writer_.hoister.constant(Py_None);
    const Term ellipsis = writer_.hoister.constant(Py_Ellipsis);
    const auto named = std::ssize(parts) - std::ranges::count(parts, none) - std::ranges::count(parts, ellipsis);
    require(named <= source_.shape.size());
    for (const Term& part : parts) {
      if (part == none) {
        add_axis({Subscript::Kind::NewAxis}, 1, 0, false);
      } else if (part == ellipsis) {
        for (auto left = source_.shape.size() - named; left > 0; --left) add_slice({});
      } else if (writer_.hoister.value(heap_.class_of(part)) == object_of(&PySlice_Type)) {
        add_slice(subscript_for(part));
      } else {
        select_.subscripts.push_back({Subscript::Kind::Index, index_in(writer_, part)});
        ++axis_;
      }
    }
    while (axis_ < source_.shape.size()) add_slice({});
    return finish();
  }

 private:
  Subscript subscript_for(const Term& slice) {
    const auto bound = [&](std::size_t offset) {
      const Term term = heap_.field(slice, static_cast<std::int32_t>(offset));
      return term == writer_.hoister.constant(Py_None) ? ScalarId::None : index_in(writer_, term);
    };
    Subscript subscript{Subscript::Kind::Slice, bound(offsetof(PySliceObject, start)),
                        bound(offsetof(PySliceObject, stop))};
    const Term step = heap_.field(slice, offsetof(PySliceObject, step));
    if (step == writer_.hoister.constant(Py_None)) return subscript;
    if (!step.is_fixed()) throw Unlinkable{Refused::VaryingStep};
    const Term constant = writer_.hoister.constant(writer_.hoister.value(step));
    writer_.hoister.guard({.kind = Action::Kind::Equal, .a = step.index, .b = constant.index});
    subscript.step = writer_.constant_integer(index_in(writer_, constant)).value_or(0);
    if (subscript.step == 0 || subscript.step < -max_step || subscript.step > max_step)
      throw Unlinkable{Refused::OddStep};
    return subscript;
  }

  void add_slice(const Subscript& slice) {
    require(axis_ < source_.shape.size());
    const bool is_forwards = slice.step > 0;
    const auto known = [&](ScalarId bound, bool is_low) -> std::optional<std::int64_t> {
      if (bound != ScalarId::None) return writer_.constant_integer(bound);
      return is_low ? PY_SSIZE_T_MIN : PY_SSIZE_T_MAX;
    };
    const std::optional<std::int64_t> first = known(slice.start, is_forwards);
    const std::optional<std::int64_t> last = known(slice.stop, !is_forwards);
    if (source_.varies(axis_)) return add_slice_of_varying(slice);
    const bool varies = !first || !last;
    Py_ssize_t start = varies ? *known(ScalarId::None, is_forwards) : *first;
    Py_ssize_t stop = varies ? *known(ScalarId::None, !is_forwards) : *last;
    const std::int64_t extent = PySlice_AdjustIndices(source_.shape[axis_], &start, &stop, slice.step);
    add_axis(slice, extent, source_.strides[axis_] * slice.step, varies);
    ++axis_;
  }

  // It keeps the bound of its source unless it has one of its own, so that `x = x[1:]` is the same in every trip.
  void add_slice_of_varying(const Subscript& slice) {
    std::int64_t most = source_.shape[axis_];
    const auto constant_or = [&](ScalarId bound, std::int64_t otherwise) {
      return bound != ScalarId::None ? writer_.constant_integer(bound).value_or(otherwise) : otherwise;
    };
    const std::int64_t start = constant_or(slice.start, 0);
    const std::int64_t stop = constant_or(slice.stop, -1);
    if (slice.step == 1 && start < 0 && start > -most) most = -start;
    if (slice.step == 1 && start >= 0 && stop >= 0) most = std::clamp<std::int64_t>(stop - start, 0, most);
    add_axis(slice, most, source_.strides[axis_] * slice.step, most > 1);
    ++axis_;
  }

  void add_axis(const Subscript& subscript, std::int64_t extent, std::int64_t stride, bool varies) {
    select_.subscripts.push_back(subscript);
    output_.shape.push_back(extent);
    output_.strides.push_back(stride);
    output_.extents.push_back(varies ? writer_.new_scalar(DType::Int64) : ScalarId::None);
  }

  ArrayId finish() {
    Writer::Key key{selection_key, static_cast<std::int64_t>(select_.source)};
    for (const auto& [kind, start, stop, step] : select_.subscripts) {
      key.insert(key.end(), {static_cast<std::int64_t>(kind), static_cast<std::int64_t>(start),
                             static_cast<std::int64_t>(stop), step});
    }
    if (const std::optional<std::int32_t> known = writer_.recall(key)) return static_cast<ArrayId>(*known);
    if (std::ranges::count(output_.extents, ScalarId::None) == std::ssize(output_.extents)) output_.extents.clear();
    select_.output = writer_.new_array(std::move(output_), writer_.wrapping_of(select_.source));
    writer_.learn(std::move(key), static_cast<std::int32_t>(select_.output));
    writer_.add_for_parts(select_);
    return select_.output;
  }

  static constexpr std::int64_t max_step = std::int64_t{1} << 24;

  Writer& writer_;
  Heap& heap_;
  const flow::Array source_;
  flow::Select select_;
  flow::Array output_;
  int axis_ = 0;
};

// It views as many rows as the array could hold, and takes a slice of those.
Term regrouped(Writer& writer, const Term& array, PyObject* row_shape) {
  Term view = writer.variable_of(array);
  require(view.kind == Term::Kind::Array);
  view.is_view = true;
  view.is_item = false;
  const flow::Array source = writer.flow[view.array()];
  if (!has_dense_rows(source.shape, source.strides)) return writer.hoister.constant(Py_None);
  for (int axis = 1; axis < source.shape.size(); ++axis) require(!source.varies(axis));
  const std::int64_t size = element_count(source.shape);
  const std::int64_t row_size = element_count(shape_of_rows(1, row_shape));
  const Shape shape = shape_of_rows(size / row_size, row_shape);
  require(source.varies(0) ? shape[0] > 1 : size % row_size == 0);
  const ArrayId rows = review(writer, view.array(), {.shape = shape, .strides = dense_strides(shape)});
  if (!source.varies(0)) return with_variable(view, rows);
  const ScalarId used = writer.compute(Kernel::Multiply, source.extents[0], writer.integer(source.strides[0]));
  flow::Select select{.source = rows, .subscripts = std::vector<Subscript>(shape.size())};
  select.subscripts[0].stop = used;
  if (row_size > 1) {
    select.subscripts[0].stop = writer.compute(Kernel::FloorDivide, used, writer.integer(row_size));
    const ScalarId filled = writer.compute(Kernel::Multiply, select.subscripts[0].stop, writer.integer(row_size));
    writer.check(writer.compute(Kernel::Equal, filled, used), true);
  }
  select.output = writer.new_array(writer.with_varying_axis(writer.flow[rows], 0, shape[0]), writer.wrapping_of(rows));
  writer.add_for_parts(select);
  return with_variable(view, select.output);
}

}  // namespace

ArrayId review(Writer& writer, ArrayId source, const graph::View& view) {
  Writer::Key key{review_key, static_cast<std::int64_t>(source), view.offset};
  key.insert(key.end(), view.shape.begin(), view.shape.end());
  key.insert(key.end(), view.strides.begin(), view.strides.end());
  if (const std::optional<std::int32_t> known = writer.recall(key)) return static_cast<ArrayId>(*known);
  const ArrayId output =
      writer.new_array({writer.flow[source].dtype, view.shape, view.strides}, writer.wrapping_of(source));
  writer.add_for_parts(flow::Review{output, source, view.offset});
  writer.learn(std::move(key), static_cast<std::int32_t>(output));
  return output;
}

Term load(Writer& writer, const Term& array) {
  const DType dtype = writer.flow[array.array()].dtype;
  require(element_count(writer.flow[array.array()].shape) == 1 && writer.flow[array.array()].extents.empty());
  require(!writer.wrapping_of(array.array()).is_batched());
  const ScalarId element = writer.new_scalar(dtype);
  writer.add(flow::Load{element, writer.first_part_of(array.array())});
  return Term::number(element, numpy::scalar_type(dtype));
}

bool is_array(PyObject* object) {
  return object != nullptr && (bridge::is_tensor(object) || Py_IS_TYPE(object, types().ndarray));
}

std::optional<Tensor> array_in(PyObject* object) {
  if (object == nullptr || !(is_array(object) || numpy::is_followed(object))) return std::nullopt;
  Tensor tensor = numpy::to_tensor(object);
  return tensor.defined() ? std::optional(std::move(tensor)) : std::nullopt;
}

autograd::Wrapping present_wrapping(const Tensor& tensor) {
  Tensors parts;
  return numpy::is_wrapped(tensor) ? autograd::take_apart(tensor, autograd::upper_transforms(), parts)
                                   : autograd::Wrapping();
}

Term array_term(const Tensor& tensor, PyTypeObject* type) {
  return {.kind = Term::Kind::Array,
          .writable = tensor.writable(),
          .weak = tensor.handle().weak,
          .tracked = numpy::is_wrapped(tensor) || tensor.is_tracked(),
          .type = type};
}

std::optional<Term> apply_to_array(Writer& writer, Heap& heap, Builtin builtin, const Term& a, const Term& b) {
  if (builtin == select_view) return select(writer, heap, a, b);
  if (builtin == regroup_rows) return regrouped(writer, a, writer.hoister.value(b));
  if (builtin == escapes::is_tracked) return writer.hoister.constant(boolean(writer.variable_of(a).tracked));
  if (builtin == extent_along) return extent_of(writer, a, b);
  if (builtin != has_shadow || a.is_fixed()) return std::nullopt;
  const bool is_followed = a.kind == Term::Kind::Array;
  const bool is_batched = is_followed && writer.wrapping_of(a.array()).is_batched();
  return writer.hoister.constant(is_batched ? Ref::borrow(Py_Ellipsis) : boolean(is_followed));
}

Term select(Writer& writer, Heap& heap, const Term& array, const Term& key) {
  Term view = writer.variable_of(array);
  require(view.kind == Term::Kind::Array);
  const bool is_tuple = writer.hoister.value(heap.class_of(key)) == object_of(&PyTuple_Type);
  view.is_view = true;
  view.is_item = false;
  return with_variable(
      view, Selection(writer, heap, view.array()).write(is_tuple ? heap.items_of_tuple(key) : std::vector{key}));
}

// Variants that test one element must see one variable, or each of their branches would try all the others.
Term only_element(Writer& writer, const Term& array) {
  if (const std::optional<std::int32_t> known = writer.recall({load_key, array.index})) {
    return Term::number(static_cast<ScalarId>(*known), numpy::scalar_type(writer.flow[array.array()].dtype));
  }
  const Term element = load(writer, array);
  writer.learn({load_key, array.index}, element.index);
  return element;
}

Term detached_element(Writer& writer, const Term& array) {
  const DType dtype = writer.flow[array.array()].dtype;
  if (!array.tracked || !writer.flow[array.array()].shape.empty()) return only_element(writer, array);
  require(!writer.wrapping_of(array.array()).is_batched());
  const ScalarId element = writer.new_scalar(dtype);
  graph::Graph copy{{{graph::Role::Input, dtype}, {graph::Role::Result, dtype, 1}}, {{Kernel::Copy, {{0}}, {1}}}};
  copy.nodes[0].detached = true;
  writer.add(flow::Run{.graph = std::move(copy), .bindings = {{0, writer.first_part_of(array.array())}, {1, element}}});
  return Term::number(element, numpy::scalar_type(dtype));
}

void store_element(Writer& writer, const Term& array, const Term& number) {
  const DType dtype = writer.flow[array.array()].dtype;
  graph::Graph copy{{{graph::Role::Input, dtype}, {graph::Role::Input, dtype}}, {{Kernel::Copy, {{0}}, {1}}}};
  writer.add(flow::Run{.graph = std::move(copy), .bindings = {{0, number.scalar()}, {1, array.array()}}});
}

Term another_view(Writer& writer, const Term& array) {
  const ArrayId other = writer.new_array_like(array.array());
  if (writer.flow[other].extents.empty()) {
    writer.add_for_parts(flow::Review{other, array.array()});
  } else {
    writer.add_for_parts(flow::Select{other, array.array(), std::vector<Subscript>(writer.flow[other].shape.size())});
  }
  return with_variable(array, other);
}

Term with_shape(Writer& writer, const Term& array, const Shape& shape) {
  const flow::Array varying = writer.flow[array.array()];
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (varying.extents[axis] == ScalarId::None) continue;
    writer.fork(writer.compute(Kernel::Equal, varying.extents[axis], writer.integer(shape[axis])), true);
  }
  return with_variable(array, review(writer, array.array(), {.shape = shape, .strides = varying.strides}));
}

}  // namespace rp::capture
