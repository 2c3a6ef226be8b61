// Every way in which a region can end early or a recording can be given up.
#pragma once

#include <cstdint>
#include <string>

#include "capture/cpython.h"

namespace rp::capture {

// `reprise._capture.report` words each of these, by its name.
enum class Reason : std::uint8_t {
  // Breaks.
  UnknownCall,
  UnknownAttribute,
  UnknownIterator,
  UnknownOperand,
  MarkedOpaque,
  Library,
  Coroutine,
  Introspection,
  Instruction,
  Finalizer,
  // One instruction runs for real on every call, and is not a break.
  StaticCode,
  OutsideState,
  Raises,
  ChangingValue,
  InnerJit,
  OpenTransform,
  // The next region starts here.
  ValueRead,
  ReadAfterWrite,
  Branch,
  Loop,
  Size,
  Cleanup,
};

const char* name_of(Reason reason);
constexpr bool is_break(Reason reason) { return reason <= Reason::Finalizer; }
constexpr bool is_step(Reason reason) { return reason <= Reason::OpenTransform; }

// Thrown while an instruction is being modelled, before it has changed anything, to end the region in front of it.
struct Interruption {
  Reason reason;
  std::string subject;
};

// A line of a user's code.
struct Location {
  Ref code;  // Null outside any.
  int line = 0;
};

}  // namespace rp::capture
