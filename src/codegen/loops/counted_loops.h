// Gives counted loops faster copies.
#pragma once

#include "codegen/builder.h"
#include "codegen/loops/memory_marks.h"

namespace rp::codegen {

// A copy works out beforehand for how many trips its bounds checks will pass, and leaves them out. Where trips do not
// depend on each other it runs several at once, in the lanes of vectors. It has the bits and the floating-point flags
// of the loop as it was written, which takes over for any trip that the copy cannot finish.
//
// All the builder's blocks must have ended. `fuel` is the variable that loops count down to their next look at the
// clock.
void copy_counted_loops(Builder& builder, Value fuel, const MemoryMarks& marks);

}  // namespace rp::codegen
