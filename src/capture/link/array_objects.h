// The Python objects for the arrays that one run of a flow gives back.
#pragma once

#include <map>

#include "capture/link/state.h"
#include "reprise/tensor.h"
#include "tensor/storage.h"

namespace rp::capture {

// One tensor gets one object, so that names which shared an array in the loop share it afterwards.
class ArrayObjects {
 public:
  // Declares an object that the flow was given.
  void add(const Tensor& tensor, PyObject* object);
  // Declares that the rows of a tensor that it was given are copies of the arrays in a list.
  void add_rows(const Tensor& rows, PyObject* list) { rows_[&ops::memory_of(rows)] = list; }
  // Ask for whole arrays first, so that their views can name them as their base. Each view is a new object.
  Ref object_for(const Tensor& tensor, const Term& term);

 private:
  Ref make(const Tensor& tensor, const Term& term);
  Ref part_of_item(const Tensor& tensor, const Term& term, PyObject* list);

  std::map<const void*, Ref> objects_;      // By handle.
  std::map<const void*, PyObject*> bases_;  // By memory.
  std::map<const void*, PyObject*> rows_;   // By memory.
};

}  // namespace rp::capture
