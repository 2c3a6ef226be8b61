#include "capture/model/widening.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/numpy/objects.h"
#include "capture/values.h"
#include "tensor/storage.h"

namespace rp::capture {
namespace {

// Python's numbers hold none, since they yield to the dtype beside them.
bool holds_dtype(PyObject* object, DType dtype) {
  if (bridge::is_tensor(object))
    return bridge::tensor_of(object).dtype() == dtype && !bridge::tensor_of(object).handle().weak;
  if (!numpy::is_array(object)) return Py_IS_TYPE(object, numpy::scalar_type(dtype));
  const auto type = numpy::type_of_array(object);
  return type && type->dtype == dtype;
}

}  // namespace

void note_widening(Model& model, std::span<PyObject* const> operands, PyObject* result) {
  const auto is_given = [&](DType dtype) {
    return std::ranges::any_of(operands, [&](PyObject* operand) { return holds_dtype(operand, dtype); });
  };
  if (model.recorder.widening || !is_given(DType::Float32) || !is_given(DType::Float64)) return;
  if (PyTuple_Check(result) && Py_SIZE(result) > 0) result = items_of(result)[0];
  if (holds_dtype(result, DType::Float64)) model.recorder.widening = locate(model.stack.frames);
}

}  // namespace rp::capture
