// NumPy's arrays and scalars as plain memory. This is the only door to NumPy's C API.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "capture/cpython.h"
#include "reprise/dtype.h"
#include "reprise/shape.h"

namespace rp::capture::numpy {

// Call it once, before anything else here.
void import_api();

extern PyTypeObject* array_type;
// An ndarray, and not of a subclass.
inline bool is_array(PyObject* object) { return Py_IS_TYPE(object, array_type); }
bool is_ufunc(PyObject* object);

// What an array is besides its address. Strides count elements.
struct ArrayType {
  DType dtype = DType::Float64;
  Shape shape;
  Strides strides;
  bool writable = true;
};

// Nothing if no tensor can stand on its memory: it has another dtype, or is unaligned or byte-swapped.
std::optional<ArrayType> type_of_array(PyObject* array);
std::byte* address_of_array(PyObject* array);
std::span<const Py_ssize_t> shape_of(PyObject* array);
// The array's address if it has this type, and otherwise null.
std::byte* address_if(PyObject* array, const ArrayType& type);

// The bytes that an array of any dtype reaches.
struct Extent {
  std::byte* low;
  std::byte* high;
};
Extent extent_of(PyObject* array);
// The last ndarray in its chain of bases.
PyObject* root_of(PyObject* array);
bool owns_memory(PyObject* array);
// The object other than an array whose memory it shows, or null.
PyObject* exporter_of(PyObject* array);
// True if writing to its memory cannot fault.
bool has_writable_memory(PyObject* array);

// Its elements are unset, and its strides must be dense.
Ref new_array(const ArrayType& type);
// An array on other memory. `base` keeps that alive, unless it is null.
Ref new_view(const ArrayType& type, std::byte* first, PyObject* base);
Ref copy_array(PyObject* array);

// Keeps the memory of an array that NumPy did not allocate.
struct Keeper {
  Keeper() = default;
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  virtual ~Keeper() = default;
};
// An array that `owns` its memory shows NumPy no base, like one of NumPy's own results.
Ref new_kept_array(const ArrayType& type, std::byte* first, std::unique_ptr<Keeper> keeper, bool owns);
// Null unless `new_kept_array` made it and it is still on that memory.
Keeper* keeper_of(PyObject* array);

PyTypeObject* scalar_type(DType dtype);
// Nothing unless it is the class of NumPy's scalars of a dtype that tensors have.
std::optional<DType> dtype_of_scalar_type(PyTypeObject* type);
inline std::optional<DType> scalar_dtype(PyObject* object) { return dtype_of_scalar_type(Py_TYPE(object)); }
inline std::byte* address_of_scalar(PyObject* scalar) { return reinterpret_cast<std::byte*>(scalar + 1); }
// A new object even for a bool, of which NumPy has only two.
Ref unshared_scalar(DType dtype, const std::byte* value);
Ref new_scalar(DType dtype, const std::byte* value);

// False if `np.errstate` asks for more than a warning, which a schedule could not give.
bool errors_are_quiet();

}  // namespace rp::capture::numpy
