// The paths that a trip of a loop can take from its head back to its head.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codegen/loops/cycles.h"
#include "codegen/routine.h"

namespace rp::codegen {

// True for the instructions that count down `fuel`, and for the branch that is taken when it has run out.
bool is_timekeeping(const Instruction& instruction, Value fuel);
// Between the blocks.
Edges edges_but_timekeeping(const Routine& routine, Value fuel);

// Its nodes are a tree, listed parents first, and each edge goes forwards unless it closes a loop. Every loop has one
// node that enters it, which is its head's parent, and one that closes it, which is its last.
struct Trip {
  static constexpr int before = 0;  // What runs once, before the first trip.
  static constexpr int head = 1;

  struct Node {
    // An instruction that has a target is a guard: if it fails, the trip cannot go on by any of these paths.
    std::vector<Instruction> code;
    std::optional<Instruction> branch;    // It leads to the first of `next`.
    const Instruction* origin = nullptr;  // Of that, in the routine.
    std::vector<int> next;
    std::vector<int> previous;  // For a head, the node that enters comes first.
    float frequency = 1;

    // The nearest that every path here passes, leaving out the loops that have ended.
    int parent = before;
    int end = 0;              // Its descendants come before this one.
    int loop = before;        // The head of the innermost loop that holds it.
    bool always_runs = true;  // In a whole trip of that loop.
    bool is_certain = true;   // It runs whenever its parent does, unless a guard fails.
  };

  // A Branch of the routine that becomes a guard.
  struct Guess {
    const Instruction* branch;
    bool is_taken;
  };

  // Gives nothing if a usual path calls a function or uses vectors, or if the loops inside it are tangled.
  static std::optional<Trip> through(const Routine& routine, std::span<const int> blocks, Value fuel,
                                     std::span<const Guess> guesses = {});

  const Node& operator[](int node) const { return nodes[node]; }
  int size() const { return static_cast<int>(nodes.size()); }
  int last() const { return size() - 1; }
  bool is_head(int node) const { return node != before && nodes[node].loop == node; }
  bool leads_to(int ancestor, int node) const { return ancestor <= node && node < nodes[ancestor].end; }
  int outer(int loop) const { return nodes[nodes[loop].parent].loop; }
  // True if the edge from a node to one of its `next` leaves the first one's loop.
  bool leaves(int from, int to) const { return !leads_to(nodes[from].loop, to); }
  // True if the node is in no inner loop, and on every path.
  bool is_on_every_path(int node) const { return nodes[node].always_runs && nodes[node].loop <= head; }

  std::vector<Node> nodes;
  bool has_inner_loops = false;
};

}  // namespace rp::codegen
