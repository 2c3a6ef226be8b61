// Tells from the operations of a flow that it is continuous in some of its inputs.
#pragma once

#include <span>

#include "graph/flow.h"

namespace rp::capture {

// False if anything that depends on these variables is compared, rounded or otherwise put through a step function.
bool is_continuous_in(const flow::Flow& flow, std::span<const flow::Variable> variables);

}  // namespace rp::capture
