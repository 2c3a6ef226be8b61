// Tells from their preludes alone which variants of a region are worth a try on the other side of one of its forks.
#pragma once

#include <span>
#include <vector>

#include "capture/link/writer.h"

namespace rp::capture {

// Leaves out those that fail the same guard, or an earlier one which `region` has passed.
std::vector<const Region*> variants_beyond(const Region& region, const Writer::Fork& fork,
                                           std::span<const Region* const> others);

}  // namespace rp::capture
