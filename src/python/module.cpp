// The extension module `reprise._core`.
#include <algorithm>
#include <string>

#include "bridge/float64.h"
#include "bridge/ndarray.h"
#include "bridge/tensor_type.h"
#include "bridge/tree.h"
#include "bridge/ufuncs.h"
#include "capture/callback/equations.h"
#include "capture/jit/intrinsics.h"
#include "core/fail.h"
#include "python/arguments.h"
#include "python/bindings.h"
#include "reprise/threads.h"

namespace rp::python {
namespace {

using namespace bridge;

constexpr Definition thread_functions[] = {
    {"get_num_threads()", "Return how many threads large operations may use.",
     [](const Arguments&) { return integer(num_threads()); }, Nature::Foreign},
    {"set_num_threads(count)", "Set how many threads large operations may use. Results never depend on it.",
     [](const Arguments& a) {
       set_num_threads(static_cast<int>(std::clamp<std::int64_t>(to_integer(a[0]), INT_MIN, INT_MAX)));
       return none();
     },
     Nature::Foreign},
};

constexpr Definition tree_functions[] = {
    {"flatten_tree(tree, is_leaf)", "Return a tree's leaves, outlines and details.",
     [](const Arguments& a) { return flatten_tree(a[0], a.given(1) ? a[1] : nullptr); }, Nature::Foreign},
    {"unflatten_tree(leaves, outlines, details)", "Undo flatten_tree.",
     [](const Arguments& a) { return unflatten_tree(a[0], a[1], a[2]); }, Nature::Foreign},
};

// Lists all that the module holds so far in `__all__`, which the package takes over.
void publish(PyObject* module) {
  const Ref names = checked(PyList_New(0));
  PyObject* name = nullptr;
  for (Py_ssize_t cursor = 0; PyDict_Next(PyModule_GetDict(module), &cursor, &name, nullptr) != 0;) {
    if (!text_of(name).starts_with('_')) check(PyList_Append(names, name));
  }
  check(PyModule_AddObjectRef(module, "__all__", names));
}

// Makes the module `reprise.<name>`, which can be imported once the extension has been. It also gets the
// `shared` functions of the main module.
void add_submodule(PyObject* module, const std::string& name, void (*bind)(PyObject*),
                   std::initializer_list<const char*> shared = {}) {
  PyObject* submodule = PyImport_AddModule(("reprise." + name).c_str());
  if (submodule == nullptr) throw PythonError{};
  bind(submodule);
  for (const char* function : shared) check(PyModule_AddObjectRef(submodule, function, attribute(module, function)));
  publish(submodule);
  check(PyModule_AddObjectRef(module, name.c_str(), submodule));
}

void bind_engine(PyObject* module) {
  // Like NumPy's, the types and tables belong to the process.
  if (tensor_type != nullptr) {
    fail<Error>("Reprise can be loaded only once in a process, and only in one interpreter. Leave it in sys.modules");
  }
  import_numpy();
  define_float64(module);
  for (const DTypeInfo& row : dtype_table) {
    check(PyModule_AddObjectRef(module, std::string(row.name).c_str(), public_dtype(row.dtype)));
  }
  define_tensor_type(module);
  bind_creation(module);
  bind_maths(module);
  bind_arrange(module);
  bind_assembly(module);
  bind_products(module);
  bind_statistics(module);
  define_functions(module, thread_functions);
  publish(module);

  bind_tensor(module);
  define_result_types(module);
  add_submodule(module, "linalg", bind_linalg, {"cross", "matmul", "matrix_transpose", "tensordot", "vecdot"});
  add_submodule(module, "fft", bind_fft);
  add_submodule(module, "random", bind_random);
  add_submodule(module, "_layers", bind_nn);
  add_submodule(module, "_structured", bind_structured);
  add_submodule(module, "_training", bind_training);
  add_submodule(module, "_programs", bind_programs);

  bind_scopes(module);
  bind_function(module);
  define_functions(module, tree_functions);
  check(PyModule_AddIntConstant(module, "MAX_TREE_DEPTH", max_tree_depth));

  const Ref intrinsics = checked(PyModule_New("reprise._core.capture"));
  capture::define_intrinsics(intrinsics);
  capture::define_equations(intrinsics);
  check(PyModule_AddObjectRef(module, "capture", intrinsics));

  const Ref loops = checked(PyModule_New("reprise._core._loops"));
  define_borrowing(loops);
  check(PyModule_AddObjectRef(module, "_loops", loops));
}

}  // namespace
}  // namespace rp::python

PyMODINIT_FUNC PyInit__core() {
  static constexpr auto fill = +[](PyObject* module) {
    try {
      rp::python::bind_engine(module);
      return 0;
    } catch (const rp::Error& error) {
      PyErr_SetString(PyExc_ImportError, error.what());
    } catch (...) {
      rp::bridge::set_python_error();
    }
    return -1;
  };
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void*>(fill)}, {}};
  static PyModuleDef definition{.m_base = PyModuleDef_HEAD_INIT, .m_name = "_core", .m_slots = slots};
  return PyModuleDef_Init(&definition);
}
