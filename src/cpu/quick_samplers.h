// The commonest samplers, each compiled for every engine that Reprise runs itself.
#pragma once

#include <vector>

#include "cpu/streams.h"

namespace rp::cpu {

std::vector<Sampler> quick_samplers();
// Null unless the draw has such a sampler and such an engine.
RunDraw quick_runner(const Draw& draw);

}  // namespace rp::cpu
