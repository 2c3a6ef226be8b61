#include "bridge/objects.h"

#include <new>
#include <vector>

namespace rp::bridge {

std::string text_of(PyObject* object) {
  const Ref string = checked(or_stop([&] { return PyObject_Str(object); }));
  const Ref bytes = checked(PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.get()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.get()))};
}

Ref snapshot(PyObject* iterable) {
  return checked(or_stop([&] { return PySequence_Tuple(iterable); }));
}

void release_object(PyObject* object) noexcept {
  static thread_local std::vector<PyObject*>* waiting = nullptr;
  release_with_gil([object] {
    if (waiting != nullptr) {
      try {
        waiting->push_back(object);
      } catch (const std::bad_alloc&) {
        Py_DECREF(object);
      }
      return;
    }
    std::vector<PyObject*> later;
    waiting = &later;
    Py_DECREF(object);
    while (!later.empty()) {
      PyObject* next = later.back();
      later.pop_back();
      Py_DECREF(next);
    }
    waiting = nullptr;
  });
}

Ref call_with_keywords(PyObject* callable, PyObject* argument, PyObject* keywords) {
  return checked(or_stop([&] { return PyObject_VectorcallDict(callable, &argument, 1, keywords); }));
}

PyObject* imported(const char* module, const char* name) {
  return checked(PyObject_GetAttrString(checked(PyImport_ImportModule(module)), name)).release();
}

}  // namespace rp::bridge
