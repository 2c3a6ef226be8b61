// Tells from the operations of a right-hand side that no jump in it can move with a parameter.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "graph/flow.h"

namespace rp::capture {

// What a value depends on. A state changes with both.
enum Dependence : std::uint8_t { OnTime = 1, OnParameters = 2, OnBoth = OnTime | OnParameters };

// False only if nothing that depends on both is compared, rounded or otherwise put through a function that may jump.
bool may_have_moving_jump(const flow::Flow& flow, std::span<const std::pair<flow::Variable, Dependence>> inputs);

}  // namespace rp::capture
