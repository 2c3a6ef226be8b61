#include "capture/intrusion.h"

#include <algorithm>

#include "capture/cpython.h"

namespace rp::capture {
namespace {

// A handler is told by its argument: the frame that it interrupted, which is also its caller.
bool is_handler(PyFrameObject* frame) {
  const Ref caller = Ref::steal(object_of(PyFrame_GetBack(frame)));
  if (!caller) return false;
  const Ref values = checked(PyMapping_Values(checked(PyFrame_GetLocals(frame))));
  return std::ranges::any_of(items_of(values), [&](PyObject* value) {
    return value == caller || (PyTuple_Check(value) && std::ranges::count(items_of(value), caller.get()) > 0);
  });
}

}  // namespace

bool is_error_an_intrusion() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) return PyErr_ExceptionMatches(PyExc_GeneratorExit) == 0;
  Ref exception = take_exception();
  const Ref traceback = Ref::steal(PyException_GetTraceback(exception));
  const auto* entry = as<PyTracebackObject>(traceback);
  while (entry != nullptr && !is_handler(entry->tb_frame)) entry = entry->tb_next;
  restore_exception(std::move(exception));
  return entry != nullptr;
}

void dismiss_error() {
  if (PyErr_Occurred() == nullptr) return;
  if (is_error_an_intrusion()) throw PythonError{};
  PyErr_Clear();
}

}  // namespace rp::capture
