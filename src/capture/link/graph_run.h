// Binds the graph of a region to the variables of a flow.
#pragma once

#include <vector>

#include "capture/link/writer.h"

namespace rp::capture {

// Writes the Run of a region, and gives its outputs.
std::vector<Term> run_graph(Writer& writer, const Region& region, std::vector<Term> inputs,
                            const std::vector<Term>& scalars);

}  // namespace rp::capture
