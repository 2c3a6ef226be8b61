// Writes the backward routine of a flow, which follows a run's trail from its exit to its entry.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "flow/adjoint/activity.h"
#include "flow/adjoint/adjoint.h"
#include "flow/adjoint/recovery.h"
#include "flow/lower/frame.h"

namespace rp::flow {

// The start of the backward code's frame. `SlotAddresses` follow, by slot.
struct BackwardHeader {
  FrameHeader records;  // They are popped from `tape_top` down to `tape_end`.
  const std::byte* ending;
};

struct SlotAddresses {
  std::byte* adjoint;
  const std::byte* kept;
};

struct Backward {
  Activity activity;
  BitSet kept;  // The arrays of the entry that it reads.
  // Where a run leaves its ending, in its frame.
  std::int64_t ending_offset = 0;
  std::int64_t ending_bytes = 0;
  Code code;
};

// What the backward pass does at a point: it reverses a Run, or the assignments of a Jump.
struct Step {
  struct Operand {
    std::optional<Variable> variable;  // None for a value that is saved.
    Place place;                       // In the forward pass.
    bool is_result;
  };

  Adjoint adjoint;
  std::vector<Operand> operands;  // By link.
  std::vector<Value> extents;
  bool has_record = false;
  bool writes_arrays = false;  // That have adjoints.
  std::vector<Jump::Assignment> assignments;
};

// A record has the arrays that a step saves, each as large as its extents need, and then a word that marks it.
struct RecordLayout {
  RecordLayout(Emitter& emitter, const Adjoint& adjoint, std::span<const Value> extents);

  std::vector<Value> offsets;  // By link. None for what is not in the record.
  Value bytes;
};

inline constexpr std::int64_t tape_word = 8;

// Sets the code of `backward`, and what that keeps. `steps` are by point.
void write_backward(Backward& backward, const Flow& flow, const Sources& sources, const Trail& trail,
                    const Recovery& recovery, std::map<std::size_t, Step> steps, bool is_native);

}  // namespace rp::flow
