// Makes one program of the recordings that `export` has made at several lengths.
#pragma once

#include "program/source.h"

namespace rp::program {

// Moves the cases of `other` into `source`, where they share equal constants. Throws ValueError, with a clause about
// the function, unless the two have the same outputs but for their extents.
void join(Source& source, Source other);

// Gives each output the shape and axes that the cases call for.
void shape_outputs(Source& source);

}  // namespace rp::program
