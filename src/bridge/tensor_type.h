// The Python Tensor type, with its operators. Its methods and attributes are added by the module.
#pragma once

#include <Python.h>

namespace rp::bridge {

// Sets `tensor_type` and adds it to the module.
void define_tensor_type(PyObject* module);

}  // namespace rp::bridge
