// The buffers of a graph while its code is written: where they are, and which elements registers hold.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "flow/lower/lane_axis.h"
#include "graph/passes/passes.h"
#include "graph/views.h"

namespace rp::flow {

using graph::Buffer;
using graph::BufferId;
using graph::Graph;
using graph::Node;
using graph::Role;
using graph::View;

// A buffer whose extents vary, and that may need more than this, gets its memory during the run.
inline constexpr std::int64_t most_reserved_bytes = std::int64_t{1} << 26;

// Where a variable or a buffer is: an array at an address, a scalar in registers.
struct Place {
  Address address;
  Element element;
  Value slot = Value::None;    // Of a variable's array.
  Value offset = Value::None;  // Under a gradient, its bytes from the start of the slot.
  LaneAxis lanes;
  std::vector<Value> held;  // For an array that is held, a register for each of its `spans_of`.
  bool is_steady = false;   // Of a buffer: nothing in the run writes to its memory.

  friend bool operator==(const Place&, const Place&) = default;
};

// An element of a temporary or a scalar is stored only once its address is asked for. Any other is stored at once.
class GraphMemory {
 public:
  // `places` are by buffer: an Input or a Result with no address is a scalar, or is held. `extents` are the values of
  // the graph's symbols. It may gain temporaries.
  GraphMemory(Emitter& emitter, const Graph& graph, std::span<const Place> places, std::span<const Value> extents);

  Value extent(const View& view, int axis) const;
  Value count(const View& view) const;
  // From the start of a buffer that is dense at its greatest extents, to the end of the part that is in use.
  Value bytes_in_use(BufferId buffer) const;
  // Before anything is written. Goes to `failure` if there is not enough.
  void allocate_large_temporaries(Label failure);

  Item item(BufferId buffer, std::int64_t offset);
  Element read(BufferId buffer, std::int64_t offset);
  // Rows are in row-major order.
  Row read_all(const View& view);
  // These two are for a row-major view of floats. The second loads whole vectors, if the first says that it can.
  bool has_vectors(const View& view);
  Row read_vectors(const View& view);
  void write_all(const View& view, const Row& row);
  // All of a buffer, as `Place::held` has it.
  std::vector<Value> hold(BufferId buffer);

  bool is_unused(BufferId buffer) { return state(buffer).cells.empty() && state(buffer).address.base == Value::None; }
  bool is_steady(BufferId buffer) { return state(buffer).is_steady || graph.buffers[buffer].role == Role::Constant; }
  // True if memory is up to date, so that asking for the address costs nothing.
  bool is_stored(BufferId buffer);
  Address for_reading(const View& view);
  Address for_writing(const View& view);

  // For code that another path reaches: it must use only what has been stored.
  void forget();

  Emitter& emitter;
  const Graph& graph;
  Bundles bundles;
  bool prefers_vectors = false;  // Also for arrays with no batch.

 private:
  struct Cell {
    std::int64_t offset;
    Item item;
    bool is_stored;
  };
  struct State {
    Address address;
    LaneAxis lanes;
    std::vector<Cell> cells;  // By rising offset.
    bool writes_through = false;
    bool is_steady = false;
  };

  State& state(BufferId buffer);
  Address address(BufferId buffer, std::int64_t offset);
  Cell& cell(BufferId buffer, std::int64_t offset);
  void add_span(BufferId buffer, const LaneAxis::Span& span, Value value, bool is_stored);
  bool is_only_in_memory(const View& view);
  void store_cells(BufferId buffer);
  void forget_others(BufferId written);

  std::vector<State> states_;
  std::vector<BufferId> shared_;  // Those that may share memory with another.
  std::span<const Value> extents_;
};

Operation operation_of(const Graph& graph, const Node& step);

// The offset of each element of a fixed view, in row-major order.
std::vector<std::int64_t> offsets_of(const graph::View& view);

}  // namespace rp::flow
