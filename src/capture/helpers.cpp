#include "capture/helpers.h"

#include <string>

namespace rp::capture {
namespace {

PyObject* helpers = nullptr;

}  // namespace

void set_helpers(PyObject* by_name) { helpers = Py_NewRef(by_name); }

PyObject* helper(std::string_view name) {
  const std::string key(name);
  PyObject* found = helpers != nullptr ? PyDict_GetItemString(helpers, key.c_str()) : nullptr;
  if (found == nullptr) {
    PyErr_Format(PyExc_SystemError, "capture has no helper named %s", key.c_str());
    throw PythonError{};
  }
  return found;
}

PyObject* done_marker() {
  static PyObject* const done = helper("DONE");
  return done;
}

}  // namespace rp::capture
