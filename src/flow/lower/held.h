// Small arrays that stay in registers from one graph to the next, and round a loop.
//
// Such an array is never written to once it is made. It keeps its address and its slot, which tell it from others, but
// a result that is held reaches that memory only when the run ends.
#pragma once

#include <vector>

#include "flow/lower/memory.h"
#include "flow/lower/sources.h"

namespace rp::flow {

class HeldArrays {
 public:
  // It holds none unless it is `enabled`.
  HeldArrays(const Flow& flow, const Control& control, const Sources& sources, Emitter& emitter, bool enabled);

  bool holds(ArrayId array) const { return held_.contains(number_of(array)); }
  // True if one slot is enough for a result, since no exit has two variables that may view it.
  bool needs_one_slot(ArrayId result) const;

  // Fills the registers of a variable that is held, from the place that it is given.
  void load(ArrayId array, Place& place) const;
  Element first_element(ArrayId array, const Place& place) const;
  // For an exit. Brings the memory of any variable up to date.
  void store(ArrayId array, const Place& place) const;

 private:
  BitSet find_those_in_memory(const Control& control) const;

  const Flow& flow_;
  const Sources& sources_;
  Emitter& emitter_;
  BitSet held_;     // By array.
  BitSet unsaved_;  // By source: the results that are held.
  BitSet doubled_;  // By source: those that two variables of an exit may view.
};

}  // namespace rp::flow
