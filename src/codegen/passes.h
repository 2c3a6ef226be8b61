// The passes on a routine, which `Builder::finish` runs in this order.
#pragma once

#include <span>
#include <vector>

#include "codegen/routine.h"

namespace rp::codegen {

// Where an instruction goes if it fails does not matter, since the earlier one has not failed.
inline bool does_work_of(const Instruction& earlier, const Instruction& later) {
  return earlier.inputs == later.inputs && earlier.is_like(later) &&
         (earlier.target != Label::None || later.target == Label::None);
}

// Keeps the blocks that a run can reach, in the given order, and the instructions whose results matter.
void prune(Routine& routine, std::span<const Label> order);

// Uses a result again in the blocks that only its own leads to. Gives true if that happened anywhere.
bool share_across_blocks(Routine& routine);

// Where a branch tests by comparisons whether an integer operation has wrapped round, that operation gets its target.
// Gives true if that happened anywhere.
bool fuse_overflow_tests(Routine& routine);

// Where the two sides of a branch soon meet again, and differ only in some operands and a little
// arithmetic, one piece of code takes their place and chooses between values. Gives true if that happened anywhere.
bool remove_branches(Routine& routine);

// Gives each innermost loop a faster copy, which takes over after a pass through the original. The copy leaves out
// what is the same on each pass, and keeps in a register an element that one pass stores and the next loads. Every
// other path still leads to the original. Gives the order for all the blocks, or nothing if no loop would gain.
std::vector<Label> peel_loops(Routine& routine);

// Where a vector is used and then not for a long while, the later uses get a copy. If that is spilled, the first ones
// need not wait for a store and a load.
void split_lives(Routine& routine);

}  // namespace rp::codegen
