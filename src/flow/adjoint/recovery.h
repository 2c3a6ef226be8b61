// Gives a step of the backward pass the scalars of the forward one, by computing or reading them again where that is
// cheaper than to push them.
#pragma once

#include <cstddef>
#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "flow/adjoint/trail.h"
#include "flow/lower/memory.h"
#include "graph/flow.h"

namespace rp::flow {

// An array that the backward pass can read again, and the registers that may have been loaded from it.
struct Reading {
  ArrayId array;
  Place place;
  std::size_t first_register;
  std::size_t end_register;
};

// It looks at the forward routine as it was written, before any pass.
class Recovery {
 public:
  // Finds the steps of the trail's moves. `readings` are in order.
  Recovery(const Emitter& forward, Trail& trail, std::vector<Reading> readings);

  // True if it compares integers that are computed from no element of an array.
  bool tests_counters(Value condition) const;

  // The needs of one point come together.
  void need(std::size_t point, Value value, DType dtype = DType::Int64);

  // Writes, for one point, the code that gives what it needs.
  class Values {
   public:
    // Gives where the first element of a slot's array lies now.
    using StartOf = std::function<Address(ArrayId array, Value slot)>;

    // `held` are the backward pass's own values for those of the trail.
    Values(const Recovery& recovery, std::size_t point, Emitter& back, std::span<const Value> held, StartOf start_of);

    Value operator[](Value value);
    Address advance(Address start, Value offset);
    Address address_of(ArrayId array, const Place& place) {
      return advance(start_of_(array, (*this)[place.slot]), place.offset);
    }

   private:
    Value compute(const codegen::Instruction& instruction);

    const Recovery& recovery_;
    const std::unordered_set<Value>& repeated_;
    Emitter& back_;
    std::span<const Value> held_;
    StartOf start_of_;
    std::unordered_map<Value, Value> known_;
  };

 private:
  struct Operand {
    Value value;
    DType dtype;
  };

  const codegen::Instruction* definition(Value value) const;
  const Reading* reading_of(const codegen::Instruction& load) const;
  bool is_from_counters(Value value, int& visits) const;
  Value settled(Value value) const;
  void find_step(Trail::Move& move, const Trail::Point& head) const;
  std::vector<Operand> operands(const codegen::Instruction& instruction) const;
  bool is_at_hand(std::size_t point, Value value) const;
  float cost_of_push(std::size_t point, Value value) const;
  float cost_of_repeat(std::size_t point, Value value, int& visits) const;

  const Emitter& forward_;
  Trail& trail_;
  const std::vector<Reading> readings_;
  std::vector<std::pair<std::int32_t, std::int32_t>> definitions_;  // By register: a block and a position in it.
  std::unordered_map<Value, Value> constants_;                      // Of variables that are never anything else.
  std::unordered_set<Value> counted_;                               // The variables that move by a fixed step.
  std::vector<std::unordered_set<Value>> repeated_;                 // By point.
};

}  // namespace rp::flow
