// Proves that a program from anywhere is safe to compile and run.
#pragma once

#include "graph/verify.h"
#include "program/source.h"

namespace rp::program {

using graph::checked_span;
using graph::max_bytes;
using graph::require;
using graph::Span;

// Verifies the flows, and that the axes, ports, constants and exits fit them. Throws ValueError, with a clause about
// the program.
void check_source(const Source& source);

// Makes a checked flow test, before each Review and Load, that a slice is long enough. Any failure that had nowhere to
// go then leads to one more block, an exit.
void add_extent_checks(flow::Flow& flow);

}  // namespace rp::program
