#include "capture/values.h"

#include <cstring>
#include <string_view>

#include "bridge/port.h"
#include "capture/helpers.h"

namespace rp::capture {
namespace {

PyTypeObject* type_named(std::string_view name) { return as<PyTypeObject>(helper(name)); }

bool is_numpy_number(PyTypeObject* type) {
  return type == types().numpy_bool || (is_immutable(type) && PyType_IsSubtype(type, types().numpy_number) != 0);
}

// Floats, complex numbers and NumPy's scalars are a header followed by plain bits.
std::span<char> plain_bits(PyObject* atom) {
  return {reinterpret_cast<char*>(atom) + sizeof(PyObject), Py_TYPE(atom)->tp_basicsize - sizeof(PyObject)};
}

Ref range_part(PyObject* range, const char* name) { return checked(PyObject_GetAttrString(range, name)); }

bool same_range(PyObject* a, PyObject* b) {
  constexpr std::ptrdiff_t start = sizeof(PyObject);
  for (int part = 0; part < 3; ++part) {
    const std::ptrdiff_t offset = start + part * static_cast<std::ptrdiff_t>(sizeof(PyObject*));
    if (PyObject_RichCompareBool(field_at(a, offset), field_at(b, offset), Py_EQ) != 1) return false;
  }
  return true;
}

Ref copy_int(PyObject* number) {
  int overflow = 0;
  const long value = PyLong_AsLongAndOverflow(number, &overflow);
  if (overflow == 0 && value > -(1L << 30) && value < (1L << 30)) return unshared_int(value);
  return checked(PyNumber_Negative(checked(PyNumber_Negative(number))));
}

Ref copy_text(PyObject* text) {
  const Py_ssize_t length = PyUnicode_GET_LENGTH(text);
  if (length == 0) return {};
  Ref copy = checked(PyUnicode_New(length, PyUnicode_MAX_CHAR_VALUE(text)));
  check(PyUnicode_CopyCharacters(copy, 0, text, 0, length));
  return copy;
}

}  // namespace

const KnownTypes& types() {
  static const KnownTypes known{
      type_named("deque"),           type_named("defaultdict"),   type_named("partial"),
      type_named("SimpleNamespace"), type_named("local"),         type_named("tuple_getter"),
      type_named("method_wrapper"),  type_named("ndarray"),       type_named("numpy_number"),
      type_named("numpy_floating"),  type_named("numpy_integer"), type_named("numpy_bool"),
  };
  return known;
}

PyTypeObject* native_base(PyTypeObject* type) {
  static const destructor of_python_classes = as<PyTypeObject>(done_marker())->tp_dealloc;
  const KnownTypes& known = types();
  while (type->tp_dealloc == of_python_classes && type != known.thread_local_data) type = type->tp_base;
  // From CPython 3.12 on that is a native type, which adds nothing to `object`.
  const bool is_generic = type->tp_basicsize == sizeof(PyObject) && std::string_view(type->tp_name) == "typing.Generic";
  return is_generic ? &PyBaseObject_Type : type;
}

bool is_atom(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  return type == &PyLong_Type || type == &PyFloat_Type || type == &PyUnicode_Type || type == &PyRange_Type ||
         type == &PyBytes_Type || type == &PyComplex_Type || is_numpy_number(type);
}

bool same_atom(PyObject* a, PyObject* b) {
  if (a == b) return true;
  PyTypeObject* type = Py_TYPE(a);
  if (type != Py_TYPE(b)) return false;
  if (type == &PyLong_Type || type == &PyUnicode_Type || type == &PyBytes_Type) {
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  }
  if (type == &PyRange_Type) return same_range(a, b);
  return std::memcmp(plain_bits(a).data(), plain_bits(b).data(), plain_bits(a).size()) == 0;
}

Ref unshared_copy(PyObject* atom) {
  PyTypeObject* type = Py_TYPE(atom);
  if (type == &PyLong_Type) return copy_int(atom);
  if (type == &PyUnicode_Type) return copy_text(atom);
  if (type == &PyBytes_Type) {
    if (PyBytes_GET_SIZE(atom) < 2) return {};
    return checked(PyBytes_FromStringAndSize(PyBytes_AS_STRING(atom), PyBytes_GET_SIZE(atom)));
  }
  if (type == &PyRange_Type) {
    return invoke(object_of(type), range_part(atom, "start"), range_part(atom, "stop"), range_part(atom, "step"));
  }
  Ref copy = checked(type->tp_alloc(type, 0));
  std::memcpy(plain_bits(copy).data(), plain_bits(atom).data(), plain_bits(atom).size());
  return copy;
}

bool is_fixed(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (object == Py_None || type == &PyBool_Type || object == Py_Ellipsis || object == Py_NotImplemented) return true;
  if (bridge::is_tensor(object)) return false;
  if (PyType_Check(object)) return is_immutable(as<PyTypeObject>(object));
  if (PyCFunction_Check(object)) {
    PyObject* self = as<PyCFunctionObject>(object)->m_self;
    return self == nullptr || PyModule_Check(self) || (PyType_Check(self) && is_immutable(as<PyTypeObject>(self)));
  }
  if (type == &PyMethodDescr_Type || type == &PyWrapperDescr_Type || type == &PyClassMethodDescr_Type ||
      type == &PyGetSetDescr_Type || type == &PyMemberDescr_Type) {
    return is_immutable(PyDescr_TYPE(object));
  }
  if (type == &PyTuple_Type) return PyTuple_GET_SIZE(object) == 0;
  return type == &PyCode_Type || bridge::is_dtype(object);
}

bool is_definition(PyObject* object) {
  return PyFunction_Check(object) || PyType_Check(object) || PyModule_Check(object) || is_fixed(object);
}

bool is_registry(PyObject* object) {
  static PyObject* const tree_kinds = helper("KINDS");
  return object == tree_kinds;
}

bool is_module_namespace(PyObject* object) {
  static PyObject* const builtins = intern("__builtins__");
  static PyObject* const loader = intern("__loader__");
  return PyDict_CheckExact(object) &&
         (PyDict_GetItem(object, builtins) != nullptr || PyDict_GetItem(object, loader) != nullptr);
}

bool is_lazy_import(PyObject* object) {
  static PyObject* const lazy_import = helper("lazy_import");
  return type_of(object) == lazy_import;
}

bool is_dict_view(PyObject* object) {
  return PyDictKeys_Check(object) || PyDictValues_Check(object) || PyDictItems_Check(object);
}

bool is_container(PyObject* object) {
  return PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object) || PyAnySet_Check(object) ||
         PyObject_TypeCheck(object, types().deque);
}

bool is_tame(PyObject* object) {
  static PyObject* const length = intern("__len__");
  if (is_dict_view(object)) return is_tame(field_at(object, offsets::view_source));
  if (!is_container(object)) return false;
  PyTypeObject* type = Py_TYPE(object);
  PyTypeObject* base = native_base(type);
  if (type == base) return true;
  // The C code of OrderedDict and deque goes through a subclass's item methods and constructor.
  return base != &PyODict_Type && base != types().deque && type->tp_iter == base->tp_iter &&
         _PyType_Lookup(type, length) == _PyType_Lookup(base, length);
}

}  // namespace rp::capture
