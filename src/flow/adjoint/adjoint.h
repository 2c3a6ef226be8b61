// Reverse mode on one graph. Adjoints lie as their values do, so a write or a view costs only its own size.
#pragma once

#include <cstdint>
#include <vector>

#include "core/bit_set.h"
#include "flow/adjoint/recorded_rule.h"
#include "flow/lower/memory.h"

namespace rp::flow {

// Takes the adjoints of a graph's Inputs and Results from after it to before it. That of a Result ends as zero.
struct Adjoint {
  // What an Input of the adjoint stands for.
  struct Link {
    enum class Kind : std::uint8_t {
      Mirror,  // The adjoint of an Input or a Result.
      Saved,   // A Result that was added to hold a value for the backward pass.
      Kept,    // An Input that never changes.
    };

    Kind kind;
    BufferId forward;
    BufferId backward;
  };

  Graph graph;
  std::vector<Link> links;
};

struct BufferSets {
  BitSet active;         // Inputs and Results.
  BitSet unchanging;     // The Inputs that may be kept, for a large view.
  BitSet cheap_to_keep;  // Those that are kept for a small one too.
};

// Adds to `forward` the nodes that save values. Throws Undifferentiable.
Adjoint differentiate(Graph& forward, const BufferSets& sets, Rules& rules);

}  // namespace rp::flow
