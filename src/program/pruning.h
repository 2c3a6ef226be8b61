// Takes out of a linked flow the ways back to the interpreter that a program has no use for.
#pragma once

#include <vector>

#include "program/source.h"

namespace rp::program {

// Clears `fails_to` where an instruction cannot fail. Returns, by block, whether a run may still reach it.
std::vector<bool> drop_impossible_failures(flow::Flow& flow);

// Drops the blocks that nothing reaches, that only jump, or that fail with the message of another.
void drop_spare_blocks(Case& recording);

}  // namespace rp::program
