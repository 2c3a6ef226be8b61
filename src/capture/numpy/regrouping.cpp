#include "capture/numpy/regrouping.h"

#include "capture/numpy/objects.h"
#include "tensor/layout.h"

namespace rp::capture {

bool has_dense_rows(const Shape& shape, const Strides& strides) {
  std::int64_t step = 1;
  for (int axis = shape.size(); axis-- > 1; step *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != step) return false;
  }
  return !shape.empty() && step > 0 && strides[0] == step;
}

Shape shape_of_rows(std::int64_t count, PyObject* row_shape) {
  Shape shape{count};
  for (PyObject* extent : items_of(row_shape)) shape.push_back(PyLong_AsLongLong(extent));
  return shape;
}

PyObject* regroup_rows(PyObject* array, PyObject* row_shape, PyObject* /*unused*/) {
  std::optional<numpy::ArrayType> type = numpy::type_of_array(array);
  const std::int64_t row_size = element_count(shape_of_rows(1, row_shape));
  if (!type || !has_dense_rows(type->shape, type->strides) || element_count(type->shape) % row_size != 0)
    return none().release();
  type->shape = shape_of_rows(element_count(type->shape) / row_size, row_shape);
  type->strides = dense_strides(type->shape);
  return numpy::new_view(*type, numpy::address_of_array(array), array).release();
}

}  // namespace rp::capture
