// The Python objects for the arrays that one run of a flow gives back.
#pragma once

#include <map>

#include "capture/link/state.h"
#include "reprise/tensor.h"

namespace rp::capture {

// One tensor gets one object, so that names which shared an array in the loop share it afterwards.
class ArrayObjects {
 public:
  // Declares an object that the flow was given.
  void add(const Tensor& tensor, PyObject* object);
  // Ask for whole arrays first, so that their views can name them as their base. Each view is a new object.
  Ref object_for(const Tensor& tensor, const Term& term);

 private:
  Ref make(const Tensor& tensor, const Term& term);

  std::map<const void*, Ref> objects_;      // By handle.
  std::map<const void*, PyObject*> bases_;  // By memory.
};

}  // namespace rp::capture
