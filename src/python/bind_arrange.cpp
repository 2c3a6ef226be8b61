// Functions that rearrange, pick or write elements.
#include "bridge/ndarray.h"
#include "core/fail.h"
#include "python/bindings.h"
#include "reprise/arrange.h"
#include "reprise/elementwise.h"
#include "reprise/indexing.h"

namespace rp::python {
namespace {

using namespace bridge;

// The integers of `x.reshape(2, 3)` or of `x.reshape((2, 3))`.
Shape spread_shape(const Arguments& a) {
  if (a.rest.size() == 1) return to_shape(a.rest[0]);
  Shape shape;
  for (PyObject* extent : a.rest) shape.push_back(to_integer(extent));
  return shape;
}

Ref split_up(const Arguments& a) {
  const Tensor x = to_array(a[0]);
  const std::int64_t axis = to_integer(a[2]);
  if (PySequence_Check(a[1]) == 0) return wrap_list(split(x, to_integer(a[1]), axis));
  const Tensor positions = to_array(a[1]);
  if (positions.size() > 0 && is_float(positions.dtype())) fail<TypeError>("split: the positions must be integers");
  if (positions.ndim() == 0) return wrap_list(split(x, positions.item<std::int64_t>(), axis));
  return wrap_list(split_at(x, positions.to_vector<std::int64_t>(), axis));
}

Ref join(const Arguments& a) {
  Tensors parts = to_arrays(a[0]);
  if (a[1] != Py_None) return wrap(concatenate(parts, to_integer(a[1])));
  for (Tensor& part : parts) part = ravel(part);
  return wrap(concatenate(parts));
}

// Each array, with leading axes added up to `rank`.
Tensors with_rank(PyObject* arrays, int rank) {
  Tensors parts = to_arrays(arrays);
  for (Tensor& part : parts) {
    while (part.ndim() < rank) part = expand_dims(part, 0);
  }
  return parts;
}

Tensor to_positions(PyObject* object) {
  Tensor positions = to_array(object);
  return positions.size() == 0 ? astype(positions, DType::Int64) : positions;
}

constexpr Definition functions[] = {
    {"reshape(x|a, shape)", "Return the elements in another shape, as a view if possible. One extent may be -1.",
     [](const Arguments& a) { return wrap(reshape(to_array(a[0]), to_shape(a[1]))); }},
    {"transpose|permute_dims(x|a, axes=None)", "Return a view with the axes in another order, by default reversed.",
     [](const Arguments& a) {
       return wrap(a.given(1) ? transpose(to_array(a[0]), to_shape(a[1])) : transpose(to_array(a[0])));
     }},
    {"matrix_transpose(x)", "Return a view with the last two axes swapped.",
     [](const Arguments& a) { return wrap(matrix_transpose(to_array(a[0]))); }},
    {"moveaxis(x|a, source, destination)", "Return a view with axes moved to new places.",
     [](const Arguments& a) { return wrap(moveaxis(to_array(a[0]), to_shape(a[1]), to_shape(a[2]))); }},
    {"expand_dims(x|a, axis=0)", "Return a view with new axes of extent 1.",
     [](const Arguments& a) { return wrap(expand_dims(to_array(a[0]), a[1] != nullptr ? to_shape(a[1]) : Shape{0})); }},
    {"flip(x|m, axis=None)", "Return a view that runs backwards along the axes.",
     [](const Arguments& a) { return wrap(flip(to_array(a[0]), to_axes(a[1]))); }},
    {"broadcast_to(x|array, shape)", "Return a read-only view that repeats x to fill a shape.",
     [](const Arguments& a) { return wrap(broadcast_to(to_array(a[0]), to_shape(a[1]))); }},
    {"broadcast_shapes(*shapes)", "Return the shape that the shapes broadcast to.",
     [](const Arguments& a) {
       Shape common;
       for (PyObject* shape : a.rest) common = broadcast_shapes(common, to_shape(shape));
       return wrap_shape(common);
     }},
    {"split(x|ary, indices_or_sections, axis=0)", "Return views of equal parts, or of the parts between positions.",
     split_up},
    {"unstack(x, *, axis=0)", "Return a view for each position along an axis.",
     [](const Arguments& a) { return wrap_tuple(unstack(to_array(a[0]), to_integer(a[1]))); }},
    {"concatenate|concat(arrays, axis=0)", "Join arrays along an axis that they have.", join},
    {"stack(arrays, axis=0)", "Join arrays of one shape along a new axis.",
     [](const Arguments& a) { return wrap(stack(to_arrays(a[0]), to_integer(a[1]))); }},
    {"vstack(arrays)", "Join arrays as rows.",
     [](const Arguments& a) { return wrap(concatenate(with_rank(a[0], 2))); }},
    {"hstack(arrays)", "Join arrays side by side.",
     [](const Arguments& a) {
       const Tensors parts = with_rank(a[0], 1);
       return wrap(concatenate(parts, !parts.empty() && parts[0].ndim() > 1 ? 1 : 0));
     }},
    {"tile(x|A, reps)", "Repeat the whole of x along each axis.",
     [](const Arguments& a) { return wrap(tile(to_array(a[0]), to_shape(a[1]))); }},
    {"roll(x|a, shift, axis=None)", "Shift the elements along an axis, wrapping around.",
     [](const Arguments& a) { return wrap(roll(to_array(a[0]), to_integer(a[1]), to_optional_integer(a[2]))); }},
    {"tril(x|m, k=0)", "Return a copy with zeros above the k-th diagonal.",
     [](const Arguments& a) { return wrap(tril(to_array(a[0]), to_integer(a[1]))); }},
    {"triu(x|m, k=0)", "Return a copy with zeros below the k-th diagonal.",
     [](const Arguments& a) { return wrap(triu(to_array(a[0]), to_integer(a[1]))); }},
    {"take_along_axis(x|arr, indices, axis=-1)", "Pick elements by their positions along an axis.",
     [](const Arguments& a) {
       const std::optional<std::int64_t> axis = a[2] == nullptr ? -1 : to_optional_integer(a[2]);
       return wrap(take_along_axis(to_array(a[0]), to_array(a[1]), axis));
     }},
    {"add_at(x, indices, values)", "Add to x[indices] in place, once for each time that an element is chosen.",
     [](const Arguments& a) {
       if (!is_tensor(a[0])) fail<TypeError>("add_at: x must be a tensor, not ", type_name(a[0]));
       add_at(tensor_of(a[0]), to_indices(a[1]), Operand(a[2], a[0]));
       return none();
     }},
};

constexpr Definition functions_and_methods[] = {
    {"ravel(x|a)", "Return the elements in one row, as a view if they are contiguous.",
     [](const Arguments& a) { return wrap(ravel(to_array(a[0]))); }},
    {"swapaxes(x|a, axis1, axis2)", "Return a view with two axes swapped.",
     [](const Arguments& a) { return wrap(swapaxes(to_array(a[0]), to_integer(a[1]), to_integer(a[2]))); }},
    {"squeeze(x|a, axis=None)", "Return a view without axes of extent 1.",
     [](const Arguments& a) { return wrap(squeeze(to_array(a[0]), to_axes(a[1]))); }},
    {"diagonal(x|a, offset=0, axis1=0, axis2=1)", "Return a read-only view of a diagonal.",
     [](const Arguments& a) {
       return wrap(diagonal(to_array(a[0]), to_integer(a[1]), to_integer(a[2]), to_integer(a[3], 1)));
     }},
    {"repeat(x|a, repeats, axis=None)", "Repeat each element.",
     [](const Arguments& a) { return wrap(repeat(to_array(a[0]), to_integer(a[1]), to_optional_integer(a[2]))); }},
    {"take(x|a, indices, axis=None)", "Pick whole slices by their positions along an axis.",
     [](const Arguments& a) { return wrap(take(to_array(a[0]), to_positions(a[1]), to_optional_integer(a[2]))); }},
    {"nonzero(x|a)", "Return the positions of the nonzero elements, one tensor per axis.",
     [](const Arguments& a) { return wrap_tuple(nonzero(to_array(a[0]))); }},
};

constexpr Definition methods[] = {
    {"reshape(self, *shape)", "Return the elements in another shape, as a view if possible. One extent may be -1.",
     [](const Arguments& a) {
       if (a.rest.empty()) fail<TypeError>("reshape() is missing the argument 'shape'");
       return wrap(reshape(tensor_of(a[0]), spread_shape(a)));
     }},
    {"transpose(self, *axes)", "Return a view with the axes in another order, by default reversed.",
     [](const Arguments& a) {
       const bool reverses = a.rest.empty() || (a.rest.size() == 1 && a.rest[0] == Py_None);
       return wrap(reverses ? transpose(tensor_of(a[0])) : transpose(tensor_of(a[0]), spread_shape(a)));
     }},
    {"flatten(self)", "Return a copy of the elements in one row.",
     [](const Arguments& a) { return wrap(ravel(copy(tensor_of(a[0])))); }},
    {"fill(self, value)", "Set every element to a value.",
     [](const Arguments& a) {
       assign(tensor_of(a[0]), Operand(a[1], a[0]));
       return none();
     }},
};

}  // namespace

void bind_arrange(PyObject* module) {
  define_functions(module, functions);
  define_both(module, functions_and_methods);
  define_methods(tensor_type, methods);
}

}  // namespace rp::python
