// The lists of arrays that a flow reads at places that vary. It is given a copy of each, and never writes to that.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "capture/link/array_objects.h"
#include "capture/link/heap.h"
#include "flow/flow_replay.h"

namespace rp::capture {

// Nothing unless the items of this fixed sequence are arrays that are all alike.
std::optional<Term> row_at(Writer& writer, Heap& heap, const Term& sequence, const Term& index);

class RowTables {
 public:
  RowTables(const Region& entry, std::span<const Import> imports, const flow::FlowReplay& replay);

  bool are_written() const { return are_written_; }
  // Whether the flow may write to one of the lists' arrays by another name, which the copy would not show.
  bool meet_writes(const Registers& registers, std::span<const flow::FlowValue> entry) const;
  // Has what the flow gives back of a copy become the list's own array, or a view of that.
  void declare(const Registers& registers, ArrayObjects& arrays) const;

 private:
  struct Table {
    Register arrays;
    Register copy;
  };

  std::vector<Table> tables_;
  std::vector<std::size_t> written_;  // Positions in the entry.
  bool are_written_ = false;
};

}  // namespace rp::capture
