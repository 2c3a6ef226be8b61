// The outside objects that a loop reads and writes as it runs, in the place of hoisting the reads and putting off the
// writes. With an object comes all the data that it holds, since the loop may reach that by a path that varies.
#pragma once

#include <vector>

#include "capture/cpython.h"
#include "capture/link/address_map.h"

namespace rp::capture {

// Thrown when the linker has added to its InPlace, and so has to start from nothing.
struct Relink {};

struct InPlace {
  // Returns false if it was there already.
  bool add(PyObject* object);
  bool has(PyObject* object) const { return objects.contains(object); }

  AddressMap objects;
  std::vector<PyObject*> followed;  // The numbers in them that a derivative follows.
  bool has_pool = false;            // The loop reads or stores such numbers.
  bool grows_lists = false;         // A list that it makes has too many lengths for a version each.
  bool changes_slices = false;      // It changes a slice of a list, so each trip must take its own.
  bool met_array = false;           // Some region could not be linked because an object is used in place.
};

// A container, or an instance that has only attributes.
bool can_be_in_place(PyObject* object);

}  // namespace rp::capture
