#include "capture/numpy/objects.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "bridge/ndarray.h"
#include "capture/helpers.h"

namespace rp::capture::numpy {

PyTypeObject* array_type = nullptr;

namespace {

static_assert(offsetof(PyBoolScalarObject, obval) == sizeof(PyObject));
static_assert(offsetof(PyCDoubleScalarObject, obval) == sizeof(PyObject));

std::array<PyArray_Descr*, dtype_table.size()> descriptors;

PyArray_Descr* descriptor_of(DType dtype) { return descriptors[static_cast<std::size_t>(dtype)]; }

bool describes(PyArray_Descr* descriptor, DType dtype) {
  return descriptor == descriptor_of(dtype) ||
         (descriptor->type_num == descriptor_of(dtype)->type_num && PyArray_ISNBO(descriptor->byteorder) &&
          PyDataType_METADATA(descriptor) == nullptr && PyDataType_NAMES(descriptor) == nullptr);
}

// NumPy warns about writes to what `broadcast_arrays` gave, by a flag that its headers keep to themselves.
constexpr int warns_on_write = static_cast<int>(1U << 31U);
constexpr int access_flags = NPY_ARRAY_WRITEABLE | NPY_ARRAY_ALIGNED | warns_on_write;

Ref make_array(const ArrayType& type, std::byte* first) {
  std::array<npy_intp, NPY_MAXDIMS> strides;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int axis = 0; axis < type.shape.size(); ++axis) strides[axis] = type.strides[axis] * item_size(type.dtype);
  static_assert(sizeof(npy_intp) == sizeof(std::int64_t));
  PyArray_Descr* descriptor = descriptor_of(type.dtype);
  Py_INCREF(descriptor);
  return checked(PyArray_NewFromDescr(array_type, descriptor, type.shape.size(),
                                      reinterpret_cast<const npy_intp*>(type.shape.data()), strides.data(), first,
                                      first != nullptr && type.writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

// One array's allocator, as NumPy sees it. The capsule around it is that array's handler or its base.
struct Custody {
  PyDataMem_Handler handler;
  std::unique_ptr<Keeper> keeper;  // Null once `resize` has moved the elements.
  std::size_t bytes;
};
constexpr const char* capsule_name = "mem_handler";

void end_custody(PyObject* capsule) { delete static_cast<Custody*>(PyCapsule_GetPointer(capsule, capsule_name)); }

void* reallocate(void* context, void* old, std::size_t bytes) {
  auto& custody = *static_cast<Custody*>(context);
  if (custody.keeper == nullptr) return std::realloc(old, bytes);
  void* moved = std::malloc(bytes);
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, old, std::min(bytes, custody.bytes));
  custody.keeper.reset();
  return moved;
}

void deallocate(void* context, void* data, std::size_t /*bytes*/) {
  auto& custody = *static_cast<Custody*>(context);
  if (custody.keeper == nullptr) std::free(data);
  custody.keeper.reset();
}

}  // namespace

void import_api() {
  check(PyArray_ImportNumPyAPI());
  array_type = &PyArray_Type;
  for (const DTypeInfo& row : dtype_table) {
    descriptors[static_cast<std::size_t>(row.dtype)] = as<PyArray_Descr>(bridge::dtype_object(row.dtype));
  }
}

bool is_ufunc(PyObject* object) {
  static PyObject* const ufunc = imported("numpy", "ufunc");
  return type_of(object) == ufunc;
}

std::optional<ArrayType> type_of_array(PyObject* array) {
  auto* fields = as<PyArrayObject>(array);
  const auto* row = std::ranges::find_if(
      dtype_table, [&](const DTypeInfo& candidate) { return describes(PyArray_DESCR(fields), candidate.dtype); });
  if (row == dtype_table.end() || (PyArray_FLAGS(fields) & ~NPY_ARRAY_WRITEABLE & access_flags) != NPY_ARRAY_ALIGNED) {
    return std::nullopt;
  }
  ArrayType type{row->dtype, {}, {}, PyArray_ISWRITEABLE(fields) != 0};
  for (int axis = 0; axis < PyArray_NDIM(fields); ++axis) {
    if (PyArray_STRIDE(fields, axis) % row->size != 0) return std::nullopt;
    type.shape.push_back(PyArray_DIM(fields, axis));
    type.strides.push_back(PyArray_STRIDE(fields, axis) / row->size);
  }
  return type;
}

std::byte* address_of_array(PyObject* array) { return static_cast<std::byte*>(PyArray_DATA(as<PyArrayObject>(array))); }

std::span<const Py_ssize_t> shape_of(PyObject* array) {
  return {PyArray_DIMS(as<PyArrayObject>(array)), static_cast<std::size_t>(PyArray_NDIM(as<PyArrayObject>(array)))};
}

std::byte* address_if(PyObject* array, const ArrayType& type) {
  auto* fields = as<PyArrayObject>(array);
  const int rank = type.shape.size();
  const int flags = NPY_ARRAY_ALIGNED | (type.writable ? NPY_ARRAY_WRITEABLE : 0);
  if (PyArray_NDIM(fields) != rank || (PyArray_FLAGS(fields) & access_flags) != flags ||
      !describes(PyArray_DESCR(fields), type.dtype)) {
    return nullptr;
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (PyArray_DIM(fields, axis) != type.shape[axis] ||
        (PyArray_STRIDE(fields, axis) != type.strides[axis] * item_size(type.dtype) && type.shape[axis] > 1)) {
      return nullptr;
    }
  }
  return address_of_array(array);
}

Extent extent_of(PyObject* array) {
  auto* fields = as<PyArrayObject>(array);
  std::byte* first = address_of_array(array);
  Extent extent{first, first + PyArray_ITEMSIZE(fields)};
  for (int axis = 0; axis < PyArray_NDIM(fields); ++axis) {
    if (PyArray_DIM(fields, axis) == 0) return {first, first};
    const npy_intp reach = (PyArray_DIM(fields, axis) - 1) * PyArray_STRIDE(fields, axis);
    (reach < 0 ? extent.low : extent.high) += reach;
  }
  return extent;
}

PyObject* root_of(PyObject* array) {
  for (;;) {
    PyObject* base = PyArray_BASE(as<PyArrayObject>(array));
    if (base == nullptr || !PyArray_Check(base)) return array;
    array = base;
  }
}

bool owns_memory(PyObject* array) { return (PyArray_FLAGS(as<PyArrayObject>(array)) & NPY_ARRAY_OWNDATA) != 0; }

PyObject* exporter_of(PyObject* array) {
  PyObject* root = root_of(array);
  return keeper_of(root) == nullptr ? PyArray_BASE(as<PyArrayObject>(root)) : nullptr;
}

bool has_writable_memory(PyObject* array) {
  return (PyArray_FLAGS(as<PyArrayObject>(root_of(array))) & (NPY_ARRAY_WRITEABLE | NPY_ARRAY_OWNDATA)) != 0;
}

Ref new_array(const ArrayType& type) {
  Ref array = make_array(type, nullptr);
  if (!type.writable) PyArray_CLEARFLAGS(as<PyArrayObject>(array), NPY_ARRAY_WRITEABLE);
  return array;
}

Ref new_view(const ArrayType& type, std::byte* first, PyObject* base) {
  Ref array = make_array(type, first);
  if (base != nullptr) check(PyArray_SetBaseObject(as<PyArrayObject>(array), Py_NewRef(base)));
  return array;
}

Ref copy_array(PyObject* array) { return checked(PyArray_NewCopy(as<PyArrayObject>(array), NPY_KEEPORDER)); }

Ref new_kept_array(const ArrayType& type, std::byte* first, std::unique_ptr<Keeper> keeper, bool owns) {
  auto custody = std::make_unique<Custody>();
  custody->keeper = std::move(keeper);
  custody->bytes = static_cast<std::size_t>(element_count(type.shape) * item_size(type.dtype));
  custody->handler = {
      "reprise",
      1,
      {custody.get(), [](void*, std::size_t bytes) { return std::malloc(bytes); },
       [](void*, std::size_t count, std::size_t size) { return std::calloc(count, size); }, reallocate, deallocate}};
  Ref capsule = checked(PyCapsule_New(custody.get(), capsule_name, end_custody));
  static_cast<void>(custody.release());
  Ref array = new_view(type, first, owns ? nullptr : capsule.get());
  if (owns) {
    as<PyArrayObject_fields>(array)->mem_handler = capsule.release();
    PyArray_ENABLEFLAGS(as<PyArrayObject>(array), NPY_ARRAY_OWNDATA);
  }
  return array;
}

Keeper* keeper_of(PyObject* array) {
  const auto* fields = as<PyArrayObject_fields>(array);
  PyObject* capsule = fields->base != nullptr ? fields->base : fields->mem_handler;
  if (capsule == nullptr || !PyCapsule_CheckExact(capsule) || PyCapsule_GetDestructor(capsule) != end_custody) {
    return nullptr;
  }
  return static_cast<Custody*>(PyCapsule_GetPointer(capsule, capsule_name))->keeper.get();
}

PyTypeObject* scalar_type(DType dtype) { return descriptor_of(dtype)->typeobj; }

std::optional<DType> dtype_of_scalar_type(PyTypeObject* type) {
  for (const DTypeInfo& row : dtype_table) {
    if (type == scalar_type(row.dtype)) return row.dtype;
  }
  return std::nullopt;
}

Ref unshared_scalar(DType dtype, const std::byte* value) {
  PyTypeObject* type = scalar_type(dtype);
  Ref scalar = checked(PyObject_New(PyObject, type));
  std::memcpy(address_of_scalar(scalar), value, static_cast<std::size_t>(item_size(dtype)));
  return scalar;
}

Ref new_scalar(DType dtype, const std::byte* value) {
  if (dtype != DType::Bool) return unshared_scalar(dtype, value);
  return Ref::borrow(*value != std::byte{0} ? PyArrayScalar_True : PyArrayScalar_False);
}

bool errors_are_quiet() {
  static PyObject* const variable = helper("error_state");
  static PyObject* const judge = helper("errors_are_quiet");
  static PyObject* judged = nullptr;  // A state never changes.
  static bool verdict = false;
  PyObject* found = nullptr;
  check(PyContextVar_Get(variable, nullptr, &found));
  Ref state = Ref::steal(found);
  if (found != judged) {
    verdict = invoke(judge).get() == Py_True;
    Py_XSETREF(judged, state.release());
  }
  return verdict;
}

}  // namespace rp::capture::numpy
