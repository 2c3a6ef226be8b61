// The paths of a flow that its backward pass retraces, and what a run pushes on the way so that it can.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "core/bit_set.h"
#include "flow/lower/emitter.h"

namespace rp::flow {

// The backward pass *holds* a register of the forward routine from the last step that needs it back to the first. A run
// pushes it once, where it leaves that span. One that moves by a fixed step is moved back instead, so the trips of a
// counted loop push nothing.
class Trail {
 public:
  static constexpr auto none = static_cast<std::size_t>(-1);

  struct Move {
    Value to;
    Value from;
    Value step = Value::None;  // If `from` is `to` and this, which does not change here.
    Op undoing = Op::Subtract;
  };

  // From one point to the next.
  struct Way {
    std::size_t from;
    std::size_t to;
    std::vector<Move> moves;
    // How much its last step does, if only counters decide that it is taken. Such tests are for the edges of arrays.
    std::size_t regular_work = 0;
    std::vector<std::size_t> pushed;  // Positions in `held`.
    std::size_t number = none;        // Is pushed after them, if nothing else tells which way a run came.
    std::vector<Move> undone;

    std::int64_t word_count() const { return std::ssize(pushed) + (number != none ? 1 : 0); }
  };

  // The entry, the end of a step that has a derivative, a place where paths meet, or the exit, in the flow's order.
  struct Point {
    std::size_t first_register;  // Of those that are made between it and the next.
    float frequency;
    bool is_step = false;
    std::vector<std::size_t> needs;

    // Both are empty where all the paths that meet have passed the same step last.
    std::vector<std::size_t> ways_in;
    std::vector<std::size_t> ways_out;
    // No loop follows, so what the ways in push has a fixed place in the run's ending, just before this word.
    std::size_t ending = none;
    std::size_t counter = none;  // Of the times in a row that the first way in was taken. It closes a loop.
    BitSet holds{0};             // Where the ways out part.
  };

  struct Held {
    Value value;
    DType dtype;
  };

  // These come in this order.

  // Once all the points and ways are there.
  void connect();
  std::size_t hold(std::size_t point, Value value, DType dtype);
  // Adds the counters to the forward routine's variables.
  void place_pushes(Emitter& forward);

  std::size_t position_of(Value value) const;  // In `held`, or none.
  const Point& maker_of(Value value) const { return points[point_before(value)]; }

  std::vector<Point> points;
  std::vector<Way> ways;
  std::vector<Held> held;
  std::size_t ending_words = 0;

 private:
  std::size_t point_before(Value value) const;
  std::size_t anchor_of(std::size_t point) const;
  void add_counter(std::size_t point, Emitter& forward);
  std::vector<BitSet> find_spans(const std::vector<BitSet>& replaced) const;
  void lay_out_ending();

  std::vector<std::size_t> anchors_;  // By point: an earlier one that stands for it, or itself.
  std::unordered_map<Value, std::size_t> positions_;
};

}  // namespace rp::flow
