// Writes one piece of code that does the work of both sides of a branch.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "codegen/routine.h"

namespace rp::codegen {

// What is known of the registers that a routine had when this was made.
class RegisterFacts {
 public:
  explicit RegisterFacts(const Routine& routine);

  // For code that is added to the routine, or with -1 taken out.
  void count_moves(std::span<const Instruction> code, int change);

  // True if more than one Move assigns it.
  bool is_variable(Value value) const;
  // A Move does not say. To take a Float32 for a Float64 does no harm to what is only moved.
  DType dtype_in(Value variable) const;
  // True if its inputs take long to follow from a float variable.
  bool waits_long(const Instruction& instruction) const;

 private:
  int cycles_until(const Instruction& instruction) const;
  void note_cycles(const Instruction& instruction);
  void note_singles(const Instruction& instruction);

  const Routine& routine_;
  std::vector<int> assignments_;
  std::vector<int> cycles_;
  std::unordered_set<Value> singles_;  // Those that are used as Float32s.
};

// True if the block returns, or jumps to one that does.
bool leads_out(const Routine& routine, Label label);

struct MergedSides {
  std::vector<Instruction> code;
  std::unordered_map<Value, Value> twins;  // From results of the second side to those that stand for them.
};

// The first side is where the branch goes, and neither includes its Jump. Gives nothing unless that pays.
std::optional<MergedSides> merge_sides(Routine& routine, const RegisterFacts& facts, const Instruction& branch,
                                       std::array<std::span<const Instruction>, 2> sides);

}  // namespace rp::codegen
