// The descriptor protocol.
#pragma once

#include "capture/model/model.h"

namespace rp::capture {

bool has_getter(Model& model, PyObject* attribute);
bool is_data_descriptor(Model& model, PyObject* attribute);

// Finishes `call` with the value of a class attribute, as seen from `instance` or, if that is null, from `owner`.
bool get_through(Model& model, Call& call, PyObject* attribute, PyObject* instance, PyObject* owner);
// The same, for the `__get__` that the descriptor's native base defines.
bool get_natively(Model& model, Call& call, PyObject* descriptor, PyObject* instance, PyObject* owner);

// Finishes `call` by setting the attribute or, for a null `value`, deleting it.
bool set_through(Model& model, Call& call, PyObject* descriptor, PyObject* instance, PyObject* value);
bool set_natively(Model& model, Call& call, PyObject* descriptor, PyObject* instance, PyObject* value);

}  // namespace rp::capture
