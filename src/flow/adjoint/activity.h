// Which memory and which scalars of a flow a gradient may follow.
#pragma once

#include <span>

#include "core/bit_set.h"
#include "core/refusal.h"
#include "flow/lower/sources.h"

namespace rp::flow {

// Thrown while compiling a flow that cannot be differentiated.
struct Undifferentiable : Refusal {
  using Refusal::Refusal;
};

struct Activity {
  // `tracked` are arrays of the entry.
  Activity(const Flow& flow, const Control& control, const Sources& sources, std::span<const ArrayId> tracked);

  bool reaches(const Flow& flow, const Sources& sources, Variable variable) const;

  // The sources that may depend on a tracked array, at any time. So does an array of the entry whose variable may come
  // to view such memory, so that a run can go on from where another stopped.
  BitSet active;
  BitSet mirrored;  // What needs an adjoint, since a variable may view both it and active memory.
  // The variables whose adjoints are held in registers: the scalars that may depend on a tracked array, and the active
  // arrays of the entry that have one element, never change and have no other name.
  BitSet followed;
};

}  // namespace rp::flow
