// Indices in which a number changes, for tensors and ndarrays alike.
#pragma once

#include "capture/model/model.h"

namespace rp::capture {

struct IndexForm {
  bool changes = false;  // It is a basic index, and a number in it changes.
  bool slices_change = false;
  bool is_basic = false;
  bool computed = false;  // The prelude cannot read one of those numbers.
  bool only_integers = true;
  int integers = 0;
};

IndexForm form_of_index(Model& model, PyObject* key);

// The view that the prelude selects, or null if it cannot. In a loop, or if the array's length varies, it ends
// the region instead, so that the next can.
PyObject* try_select(Model& model, PyObject* array, PyObject* key, const IndexForm& form);

// Has the prelude read an extent of an array or a tensor from outside. Null if there is no such axis.
PyObject* read_extent(Model& model, const Known& array, Py_ssize_t axis, bool changes);

}  // namespace rp::capture
