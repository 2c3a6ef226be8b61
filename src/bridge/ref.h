// An owning reference to a Python object, and the C++ face of a pending Python exception.
#pragma once

#include <Python.h>

#include <utility>

namespace rp::bridge {

// Thrown when a Python exception is already set.
struct PythonError {};

class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(Py_XNewRef(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  static Ref steal(PyObject* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  static Ref borrow(PyObject* object) { return steal(Py_XNewRef(object)); }

  PyObject* get() const { return object_; }
  operator PyObject*() const { return object_; }  // NOLINT(google-explicit-constructor): passed to the C API everywhere
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

// Owns the result of a C API call that returns a new reference, or throws if it failed.
inline Ref checked(PyObject* result) {
  if (result == nullptr) throw PythonError{};
  return Ref::steal(result);
}

// Passes on the result of a C API call that returns a negative number on failure.
template <class Status>
Status check(Status status) {
  if (status < 0) throw PythonError{};
  return status;
}

}  // namespace rp::bridge
