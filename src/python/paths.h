// File names from Python.
#pragma once

#include <Python.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "bridge/ref.h"

namespace rp::python {

// Runs `action` on a Python path, and turns a failure of the system into the OSError that `open` would raise.
template <class Action>
auto at_path(PyObject* path, const Action& action) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path, &encoded) == 0) throw bridge::PythonError{};
  const bridge::Ref bytes = bridge::Ref::steal(encoded);
  try {
    return action(std::filesystem::path(PyBytes_AS_STRING(encoded)));
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
    throw bridge::PythonError{};
  }
}

}  // namespace rp::python
