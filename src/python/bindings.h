// The parts of the extension module. Each adds its functions to the module, and its methods to the Tensor type.
#pragma once

#include <Python.h>

#include <span>

#include "bridge/call.h"
#include "bridge/convert.h"

namespace rp::python {

void bind_creation(PyObject* module);
void bind_maths(PyObject* module);
void bind_arrange(PyObject* module);
void bind_assembly(PyObject* module);
void bind_products(PyObject* module);
void bind_statistics(PyObject* module);
void bind_tensor(PyObject* module);
void bind_linalg(PyObject* module);
void bind_fft(PyObject* module);
void bind_random(PyObject* module);
void bind_nn(PyObject* module);
void bind_training(PyObject* module);
void bind_programs(PyObject* module);
void bind_scopes(PyObject* module);
void bind_function(PyObject* module);

// Defines each as a function of the module and as a method of Tensor.
inline void define_both(PyObject* module, std::span<const bridge::Definition> definitions) {
  bridge::define_functions(module, definitions);
  bridge::define_methods(bridge::tensor_type, definitions);
}

}  // namespace rp::python
