// What each variable of a flow holds while its code is written, and how that passes from block to block.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "flow/lower/control.h"
#include "flow/lower/held.h"

namespace rp::flow {

// Blocks are written in the order of `control`. A variable gets registers of its own only at a block that it can reach
// with different values.
class Variables {
 public:
  Variables(const Flow& flow, const Control& control, Emitter& emitter);

  Place& operator[](Variable variable);
  Value extent(ArrayId array, int axis);

  // Returns false if the block only goes on from the one before.
  bool begin(BlockId block);
  // For an instruction of the present block.
  Label failure(BlockId target);
  // Goes to `target` unless a Bool is as expected.
  void check(ScalarId condition, bool expected, BlockId target);
  // A constant for a Bool that every path here has checked, so that no register need hold it.
  Element settled(ScalarId scalar);
  void assign(const Jump& jump, const HeldArrays& held);
  // Ends the present block.
  void jump(BlockId block);

  // An edge from one block to another, with what it does to the registers of scalars, slots and offsets.
  struct Crossing {
    std::size_t origin;
    BlockId target;
    std::vector<std::pair<Value, bool>> checked;  // The last conditions on the way from the head of its loop.
    std::vector<std::pair<Value, Value>> moves;   // To the first.
  };
  std::size_t origin = 0;  // Marks the edges that are made from now on.

  // Once all blocks are written. `cross` may add code before the moves of each edge, which it gets the position of.
  std::vector<Crossing> crossings() const;
  void finish(const std::function<void(std::size_t)>& cross = {});

 private:
  using Checked = std::vector<std::pair<Value, bool>>;

  struct Edge {
    Label label;  // Of the code that takes it, which has not yet ended.
    float frequency;
    bool has_begun;
    std::size_t origin;
    Checked checked;
    std::vector<Place> values;  // Of the target's carried variables.
  };
  struct Target {
    Label label = Label::None;
    std::vector<std::size_t> carried;  // The live variables that Jumps assign.
    std::vector<Place> values;         // Theirs, at its start.
    std::vector<Edge> edges;
    std::pair<BlockId, std::size_t> failed_from{BlockId::None, 0};  // The last block and origin to do so.
    Label failure = Label::None;
  };

  Edge edge_to(const Target& target, Label label, bool has_begun) const;
  Place fresh_registers(std::size_t variable, const Place& like);
  void move(const Edge& edge, const Target& target);

  const Flow& flow_;
  const Control& control_;
  Emitter& emitter_;
  std::vector<Place> held_;
  std::vector<Target> targets_;
  Checked checked_;
  BlockId present_ = BlockId::None;
  BlockId jumped_to_ = BlockId::None;  // By the block that was written last.
};

}  // namespace rp::flow
