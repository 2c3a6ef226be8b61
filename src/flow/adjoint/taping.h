// Makes a run of a flow leave what its backward pass needs.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "flow/adjoint/backward.h"
#include "flow/lower/variables.h"

namespace rp::flow {

// It is told of each part of the forward routine as that is written. What to push is known only at the end, so it
// leaves a block open wherever it may want to.
class Taping {
 public:
  Taping(const Flow& flow, const Sources& sources, Activity activity, Emitter& emitter);

  // The last one that the present code has passed.
  std::size_t point() const { return trail_.points.size() - 1; }

  // Once a block where paths may meet has begun. `first_register` is the first of those that it has made.
  void begin(BlockId block, std::size_t first_register);
  // Adds to the graph the nodes that save values. `variables` are by buffer.
  Adjoint differentiate(Graph& graph, std::span<const std::optional<Variable>> variables);
  // In place of `emit_graph`.
  void emit(Graph graph, Adjoint adjoint, std::span<const std::optional<Variable>> variables,
            std::vector<Place>& places, std::span<const Value> extents, Label failure);
  // Once the code that reads an array has been written, from that register on.
  void note_read(ArrayId array, const Place& place, std::size_t first_register);
  std::size_t jump(const Jump& jump);  // Gives the point after it.
  void exit();
  // Before a call of the host.
  void show_records();

  // In place of `Variables::finish`.
  void finish(Variables& variables);
  std::shared_ptr<const Backward> backward() const { return backward_; }

 private:
  // A way whose pushes go at the end of an open block.
  struct Gap {
    std::size_t way;
    Label block;
    Label next;
  };

  bool is_unchanging(ArrayId array) const;
  bool is_cheap_to_keep(ArrayId array) const;
  void leave_gap(std::size_t to);
  void add_step(Step step);
  Value make_room(Value bytes, Label failure);
  void list_needs(Recovery& recovery) const;
  void push(const Trail::Way& way);

  const Flow& flow_;
  const Sources& sources_;
  Emitter& emitter_;
  std::shared_ptr<Backward> backward_;
  Rules rules_;
  const Value top_;
  const Value end_;
  Trail trail_;
  std::map<std::size_t, Step> steps_;  // By point.
  std::map<BlockId, std::size_t> points_;
  std::vector<Gap> gaps_;
  Gap prologue_;
  std::vector<Reading> readings_;
};

}  // namespace rp::flow
