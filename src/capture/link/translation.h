// Works out what one region does to a state, and writes the instructions for the part that varies.
#pragma once

#include <vector>

#include "capture/link/writer.h"

namespace rp::capture {

// What a row of a log stands for: an item, whose variables are numbered by their place in the row.
struct Appending {
  Register list;
  State item;                // In its one slot.
  bool is_gathered = false;  // The row is the item's place: see `gather_logged_numbers`.
};

// Leaves the state as it is at the region's end, and adds to `logs`. Throws Unlinkable.
void translate(const Region& region, Writer& writer, State& state, std::vector<Appending>& logs);

void drop_dead_locals(const Hoister& hoister, const Frames& frames, State& state);

// Numbers the state's variables by their place in the list that it returns.
std::vector<flow::Variable> list_variables(const Writer& writer, State& state);

}  // namespace rp::capture
