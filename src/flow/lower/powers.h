// Spells out the powers that need no logarithm, so that a loop does not call their kernel.
#pragma once

#include "graph/graph.h"

namespace rp::flow {

// Those whose exponent is a constant. The steps are those of `cpu::scalar::power`, and so are the bits.
void spell_out_powers(graph::Graph& graph);

}  // namespace rp::flow
