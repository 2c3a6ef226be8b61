// Functions that make tensors, and those about dtypes.
#include "bridge/ndarray.h"
#include "core/fail.h"
#include "python/bindings.h"
#include "reprise/creation.h"
#include "reprise/elementwise.h"

namespace rp::python {
namespace {

using namespace bridge;

DType dtype_or_float(PyObject* dtype) { return to_optional_dtype(dtype).value_or(DType::Float64); }

Ref convert(const Arguments& a, bool always_copy) {
  Tensor array = to_array(a[0], to_optional_dtype(a[1]));
  const bool is_made_here =
      is_number(a[0]) || PyList_Check(a[0]) || PyTuple_Check(a[0]) || (is_tensor(a[0]) && !array.is(tensor_of(a[0])));
  if (a.given(2) && !a.flag(2)) {
    const bool is_cast = is_ndarray(a[0]) && to_dtype(attribute(a[0], "dtype")) != array.dtype();
    if (is_made_here || is_cast) fail<ValueError>(a.function, ": copy=False, but this conversion needs a copy");
  }
  return wrap(always_copy && !is_made_here ? copy(array) : std::move(array));
}

Ref make_range(const Arguments& a) {
  if (!a.given(0) && !a.given(1)) fail<TypeError>("arange() is missing the argument 'stop'");
  const bool has_both = a.given(0) && a.given(1);
  const Tensor start = has_both ? to_operand(a[0]) : Tensor(0);
  const Tensor stop = to_operand(a.given(1) ? a[1] : a[0]);
  return wrap(arange(start, stop, a.given(2) ? to_operand(a[2]) : Tensor(1), to_optional_dtype(a[3])));
}

Ref common_dtype(const Arguments& a) {
  if (a.rest.empty()) fail<ValueError>("result_type needs at least one array or dtype");
  Tensors operands;
  for (PyObject* item : a.rest) operands.push_back(is_operand(item) ? to_operand(item) : zeros({0}, to_dtype(item)));
  return Ref::borrow(dtype_object(result_type(operands)));
}

constexpr Definition functions[] = {
    {"asarray(obj|a, dtype=None, *, copy=None)",
     "Convert to a tensor. A tensor or an ndarray that has the dtype already shares its memory with the result.",
     [](const Arguments& a) { return convert(a, a.flag(2)); }},
    {"array(object, dtype=None, *, copy=True)", "Copy into a new tensor.",
     [](const Arguments& a) { return convert(a, a[2] == nullptr || a.flag(2)); }},
    {"zeros|empty(shape, dtype=None)", "Return a tensor of zeros.",
     [](const Arguments& a) { return wrap(zeros(to_shape(a[0]), dtype_or_float(a[1]))); }},
    {"ones(shape, dtype=None)", "Return a tensor of ones.",
     [](const Arguments& a) { return wrap(ones(to_shape(a[0]), dtype_or_float(a[1]))); }},
    {"full(shape, fill_value, dtype=None)", "Return a tensor filled with a value.",
     [](const Arguments& a) { return wrap(full(to_shape(a[0]), Operand(a[1]), to_optional_dtype(a[2]))); }},
    {"zeros_like|empty_like(x|a, dtype=None)", "Return zeros with the shape and dtype of x.",
     [](const Arguments& a) { return wrap(zeros_like(Operand(a[0]), to_optional_dtype(a[1]))); }},
    {"ones_like(x|a, dtype=None)", "Return ones with the shape and dtype of x.",
     [](const Arguments& a) { return wrap(ones_like(Operand(a[0]), to_optional_dtype(a[1]))); }},
    {"full_like(x|a, fill_value, dtype=None)", "Return a tensor with the shape and dtype of x, filled with a value.",
     [](const Arguments& a) { return wrap(full_like(Operand(a[0]), Operand(a[1]), to_optional_dtype(a[2]))); }},
    {"arange(start=None, stop=None, step=1, dtype=None)",
     "Return start, start + step, ... up to but without stop. A single bound is the stop.", make_range},
    {"linspace(start, stop, num=50, endpoint=True, *, dtype=None)", "Return num evenly spaced values.",
     [](const Arguments& a) {
       return wrap(
           linspace(Operand(a[0]), Operand(a[1]), to_integer(a[2], 50), a.flag(3, true), to_optional_dtype(a[4])));
     }},
    {"eye(N, M=None, k=0, dtype=None)", "Return an N by M matrix with ones on its k-th diagonal.",
     [](const Arguments& a) {
       return wrap(eye(to_integer(a[0]), to_optional_integer(a[1]), to_integer(a[2]), dtype_or_float(a[3])));
     }},
    {"identity(n, dtype=None)", "Return the n by n identity matrix.",
     [](const Arguments& a) { return wrap(eye(to_integer(a[0]), {}, 0, dtype_or_float(a[1]))); }},
    {"result_type(*arrays_and_dtypes)", "Return the dtype that the arguments promote to.", common_dtype},
};

constexpr Definition functions_and_methods[] = {
    {"astype(x, dtype, *, copy=True)", "Return the values in another dtype.",
     [](const Arguments& a) {
       const DType dtype = to_dtype(a[1]);
       return wrap(a.flag(2, true) ? astype(Operand(a[0]), dtype) : to_array(a[0], dtype));
     }},
    {"copy(x|a)", "Return a row-major copy.", [](const Arguments& a) { return wrap(copy(Operand(a[0]))); }},
};

}  // namespace

void bind_creation(PyObject* module) {
  define_functions(module, functions);
  define_both(module, functions_and_methods);
}

}  // namespace rp::python
