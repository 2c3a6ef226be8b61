// The commonest samplers, each compiled for every engine that Reprise runs itself.
#pragma once

#include <vector>

#include "cpu/samplers.h"

namespace rp::cpu {

std::vector<Sampler> quick_samplers();

}  // namespace rp::cpu
