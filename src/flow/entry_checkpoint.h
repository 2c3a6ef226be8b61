// The state in which a run of a flow began, from which its records can be made again.
#pragma once

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "flow/compiled_flow.h"
#include "flow/flow_replay.h"
#include "flow/tape_account.h"
#include "tensor/saved.h"

namespace rp::flow {

class EntryCheckpoint {
 public:
  // Some of a run's records, as positions in all the bytes that it pushed.
  struct Window {
    std::int64_t first;
    std::int64_t end;
    std::int64_t margin;  // No record is larger.
  };

  // Before the run. Null if there is no memory, or if too little has been recorded since the last one to pay for it.
  static std::shared_ptr<const EntryCheckpoint> take(std::shared_ptr<const CompiledFlow> compiled,
                                                     std::span<const FlowValue> entry, TapeAccount& account);

  // What it holds that the one before it does not.
  std::int64_t bytes() const { return bytes_; }
  // Where the first element of an array of the entry lies, as it was.
  const std::byte* start_of(std::size_t slot) const;

  // Runs again, on copies of what the flow writes to, and gives the window's place in `memory`.
  std::byte* record(const Window& window, Workspace& memory) const;

 private:
  struct Extent;
  // Memory that arrays of the entry cover, and that overlaps no other block.
  struct Block {
    ops::Saved contents;
    bool is_written = false;
  };
  struct Place {
    std::size_t block = 0;
    std::int64_t offset = 0;  // In bytes.
    Shape shape;
  };

  std::vector<Extent> find_extents(std::span<const FlowValue> entry);
  void keep(const Extent& extent, const EntryCheckpoint* previous);
  bool holds(const std::byte* start) const;

  std::shared_ptr<const CompiledFlow> compiled_;
  std::vector<Bits> scalars_;
  std::vector<Place> places_;  // By slot.
  std::deque<Block> blocks_;
  std::fenv_t environment_{};
  std::int64_t bytes_ = 0;
};

}  // namespace rp::flow
