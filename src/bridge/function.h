// Python's Functions, hooks and applications, as the engine sees them.
#pragma once

#include <Python.h>

#include <memory>

#include "bridge/ref.h"
#include "reprise/function.h"

namespace rp::bridge {

// `object` is the copy of an `rp.Function` that serves one application. Python runs its forward rule.
std::shared_ptr<const Function> to_function(PyObject* object, PyObject* label);
// The object behind a function from `to_function`, borrowed; null for any other function.
PyObject* object_of(const Function* function);

// Calls the four methods of an `rp.FunctionHook`.
std::unique_ptr<FunctionHook> to_hook(PyObject* object);

void define_application_type(PyObject* module);
// The same object for the same application, while that object lives. An application of an `rp.Function` is an
// instance of that Function's class.
Ref wrap_application(const Application& application);
// Takes only the native object.
const Application& application_of(PyObject* object);

}  // namespace rp::bridge
