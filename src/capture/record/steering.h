// How `export` takes part in the recording of a call, to see the paths that the call itself does not take.
#pragma once

#include <cstddef>

#include "capture/cpython.h"

namespace rp::capture {

class Steering {
 public:
  // The outcome to record for a truth value that was computed from what may change. The region then guards that one.
  virtual bool decide(bool actual) = 0;
  // True if the object is the same on every call, so that the numbers in it are constants.
  virtual bool outlasts_call(PyObject* object) = 0;
  // The current instruction changes an object that its region did not make.
  virtual void note_effect(PyObject* target) = 0;
  // The current instruction needs a length that varies as a number.
  virtual void note_rigid_call() = 0;
  // Called in front of each instruction, with the number of nodes that the region has so far.
  virtual void note_nodes(std::size_t count) = 0;

 protected:
  ~Steering() = default;
};

}  // namespace rp::capture
