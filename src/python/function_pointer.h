// A program as one of the C functions that SciPy calls.
#pragma once

#include <string_view>

#include "bridge/ref.h"
#include "reprise/program.h"

namespace rp::python {

// A capsule that is named by the signature, and whose context is the function's last argument.
bridge::Ref function_pointer(const Program& program, std::string_view signature);

}  // namespace rp::python
