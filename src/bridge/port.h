// All that the capture layer knows about the Python face of the engine.
#pragma once

#include <Python.h>

#include <optional>

#include "bridge/ref.h"
#include "reprise/tensor.h"

namespace rp::bridge {

// The Python Tensor type is final and immutable. Two of its objects never hold the same `Tensor` handle.
struct TensorObject {
  PyObject_HEAD Tensor tensor;
  PyObject* weak_references;
};
extern PyTypeObject* tensor_type;
inline bool is_tensor(PyObject* object) { return Py_TYPE(object) == tensor_type; }
inline Tensor& tensor_of(PyObject* object) { return reinterpret_cast<TensorObject*>(object)->tensor; }
Ref wrap(Tensor tensor);

// Sets the Python exception that matches the C++ exception being handled. Call it inside `catch (...)`.
void set_python_error() noexcept;

// How capture may treat a native function, or a method or attribute descriptor of a native type.
enum class Nature {
  Foreign,  // Not ours, or it has an effect that a recording cannot hold (`repr`, `__array__`, `set_num_threads`).
  // Touches nothing but its arguments, through the engine, and runs no Python code when they are tensors, numbers,
  // strings, None, slices, dtypes, types, scopes made in the same recording, or tuples, lists and dicts of these.
  // Every operator of Tensor is one too.
  Operation,
  ValueRead,  // Gives Python a tensor's values and does nothing else: `item`, `tolist`.
  // Reads or changes state that lives outside a recording, such as `.grad`, `.name` or `backward`. It really runs on
  // every call, between two regions, and is not a break.
  Stateful,
};
// `callable` is a function, a scope type, or a descriptor as found in its type's dictionary.
Nature nature_of(PyObject* callable);

// A scope is a native object that changes this thread's engine state from its opening to its closing: a tape, a batch
// level, a gradient mode. Its type and its methods are Operations.
bool is_scope(PyObject* object);

// True for a dtype, whether ours or NumPy's: an immutable value that may be kept as a constant.
bool is_dtype(PyObject* object);

// Whenever an Operation turns a Python int or float into tensor data (an operand, a fill value, an element of a nested
// list, a seed), it asks the installed source first, once per occurrence. A tensor in reply is a run-time scalar that
// stands for the number, whose own value must then not be looked at.
class ScalarSource {
 public:
  virtual std::optional<Tensor> stand_in(PyObject* number) = 0;

 protected:
  ~ScalarSource() = default;
};
inline thread_local ScalarSource* scalar_source = nullptr;

}  // namespace rp::bridge
