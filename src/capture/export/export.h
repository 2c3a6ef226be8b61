// Turns all that a call may do into one program.
#pragma once

#include "capture/cpython.h"
#include "program/source.h"

namespace rp::capture {

struct Exported {
  program::Source source;   // It has one case.
  bool is_complete = true;  // No path was left out for want of time or room.
  Ref rigid_call;           // None, or where it first needs a length that was to vary.
};

// `job` is a `reprise._export._Export`, which makes the calls' arguments, judges their results and words the errors.
Exported export_call(PyObject* job);

}  // namespace rp::capture
