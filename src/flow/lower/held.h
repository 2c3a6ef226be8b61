// Small arrays that stay in registers from one graph to the next, and round a loop.
//
// Such an array is never written to once it is made. It keeps its address and its slot, which tell it from others, but
// a result that is held reaches that memory only when the run ends, or shares a loop with other threads.
#pragma once

#include <span>

#include "flow/lower/memory.h"
#include "flow/lower/sources.h"

namespace rp::flow {

class HeldArrays {
 public:
  // It holds none unless it is `enabled`.
  HeldArrays(const Flow& flow, const Control& control, const Sources& sources, Emitter& emitter, bool enabled);

  bool holds(ArrayId array) const { return held_.contains(number_of(array)); }
  // True if one slot is enough for a result, since two variables that may view it are never stored together.
  bool needs_one_slot(ArrayId result) const;

  // Fills the registers of a variable that is held, from the place that it is given.
  void load(ArrayId array, Place& place) const;
  Element first_element(ArrayId array, const Place& place) const;
  // Brings the memory of any variable up to date.
  void store(ArrayId array, const Place& place) const;

 private:
  void note_stored_together(std::span<const Variable> variables);
  BitSet find_those_in_memory(const Control& control) const;

  const Flow& flow_;
  const Sources& sources_;
  Emitter& emitter_;
  BitSet held_;     // By array.
  BitSet unsaved_;  // By source: the results that are held.
  BitSet doubled_;  // By source: those that two variables may view when they are stored.
};

}  // namespace rp::flow
