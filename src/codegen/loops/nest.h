// A counted loop, with the loops inside it, as what one trip computes from the count of trips so far.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/loops/memory_marks.h"
#include "codegen/loops/terms.h"

namespace rp::codegen {

// A trip changes nothing until all its guards have passed, so the loop as it was written can always take over.
struct Nest {
  static constexpr std::uint64_t any_memory = ~std::uint64_t{0};

  struct Access {
    const Instruction* source;  // In the Trip.
    Sum address;
    std::uint64_t marks;
    Value term = Value::None;
    bool follows_store = false;  // In the same trip, perhaps.
  };
  // An element at an address that moves steadily, or not at all. It is held in a register, and stored as the trip ends.
  struct Cell {
    Sum address;
    Instruction store;
    std::uint64_t marks = 0;
    bool is_read_behind = false;  // A trip loads what the one before has stored.
    // The cell that had this one's element in the trip before, and hands it on in a register.
    std::optional<std::size_t> leader;
    bool is_leader = false;
  };
  struct Counter {
    Value variable;
    std::int64_t step;
  };
  struct Carried {
    Value term;
    Value variable;  // The routine's register, or None for an element of a cell.
    Value first;
    Value next = Value::None;
  };

  // `live` are the registers that Moves assign and that matter at the head. Gives nothing unless the loop is counted.
  // Its stores are all `cells`, or all terms, as is wanted.
  static std::optional<Nest> of(const Trip& trip, const Routine& routine, Builder& builder, std::span<const Value> live,
                                const MemoryMarks& marks, bool wants_cells);

  // The same with its counters only, which is enough to tell what its branches test.
  static std::optional<Nest> outline(const Trip& trip, const Routine& routine, Builder& builder,
                                     std::span<const Value> live, const MemoryMarks& marks);

  Terms terms;
  std::vector<Value> conditions;  // By node: the Branch that ends it, if any.
  std::vector<Counter> counters;
  std::vector<Carried> carried;
  std::vector<Cell> cells;
  std::vector<Access> loads;
  std::vector<Access> stores;  // Those that are terms.
  bool fails_late = false;     // A guard may follow one. `of` gives no such nest.
  // In place of the guards that follow from the count. Each of these must not be negative in any trip, and their parts
  // and those of `small` must be below `small_limit` in size, so that nothing wraps. The first one ends the loop.
  std::vector<Sum> bounds;
  std::vector<Value> small;

  static constexpr std::int64_t small_limit = std::int64_t{1} << 48;
  static constexpr std::int64_t most_trips = 8192;  // For which that holds.
};

}  // namespace rp::codegen
