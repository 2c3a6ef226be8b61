// The values of a trip, each computed once and as far out of its loops as it can be.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/builder.h"
#include "codegen/loops/sum.h"
#include "codegen/loops/trip.h"

namespace rp::codegen {

// Terms are numbered on from the routine's registers. Those stand for what they held before the first trip.
class Terms {
 public:
  struct Term {
    enum class Kind : std::uint8_t {
      Step,     // Its instruction.
      Count,    // Of the trips so far.
      Carried,  // What the last trip has left.
      Merged,   // One of `incoming`, by the edge that led to its node.
      Kept,     // What the first input last was in a loop that has ended.
    };

    Kind kind = Kind::Step;
    Bank bank = Bank::Integer;
    int node = Trip::before;
    Instruction instruction;
    std::vector<Value> incoming;
    std::optional<Sum> sum;
    bool is_safe = false;  // Of a Load: in any trip its address can be read, whether or not that comes here.
    bool is_needed = false;

    bool is_guard() const { return instruction.target != Label::None; }
    template <class Visit>
    void each_input(const Visit& visit) const {
      for (const Value input : instruction.inputs) visit(input);
      for (const Value input : incoming) visit(input);
    }
  };

  Terms(const Trip& trip, const Routine& routine, Builder& builder);

  const Trip& trip() const { return *trip_; }
  std::size_t size() const { return all_.size(); }
  Value count() const { return first_; }
  bool is_term(Value value) const { return value >= first_; }
  std::size_t position(Value term) const { return number_of(term) - number_of(first_); }
  Term& operator[](Value term) { return all_[position(term)]; }
  const Term& operator[](Value term) const { return all_[position(term)]; }
  // In the order in which they were made.
  const std::vector<Value>& in(int node) const { return by_node_[node]; }
  int node_of(Value value) const { return is_term(value) ? (*this)[value].node : Trip::before; }
  bool is_fixed(Value value) const { return node_of(value) == Trip::before; }
  Bank bank_of(Value value) const { return is_term(value) ? (*this)[value].bank : routine_->bank(value); }

  Value add(Term term);
  // Gives an earlier one that does the same on the way to the node, if there is one.
  Value share(Term term);
  // Of an instruction that cannot fail and raises no flag, which goes where its inputs are first known.
  Value compute(const Instruction& instruction, Bank bank = Bank::Integer);
  // The value, for use at a node that may come after its loop.
  Value seen_from(Value value, int node);

  Sum sum_of(Value value) const;
  Value value_of(const Sum& sum);
  // Fills in the address of a Load or a Store.
  void locate(Instruction& instruction, Sum address);
  // What it grows by in each trip, if it depends on nothing else that changes.
  std::optional<std::int64_t> growth(const Sum& sum) const;

  // Marks it and what it is computed from.
  void need(Value value);
  void need(const Sum& sum) {
    for (const Sum::Part& part : sum.parts) need(part.value);
  }

 private:
  Sum::Part latest(const Sum& sum) const;

  const Trip* trip_;
  const Routine* routine_;
  Builder* builder_;
  Value first_;
  std::vector<Term> all_;
  std::vector<std::vector<Value>> by_node_;
  std::unordered_multimap<Word, Value> by_hash_;
};

}  // namespace rp::codegen
