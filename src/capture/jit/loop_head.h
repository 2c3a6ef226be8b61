// The linked loops that can be entered at one position, and the policy for linking more.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "capture/jit/cache.h"
#include "capture/link/linked_loop.h"

namespace rp::capture {

class LoopHead {
 public:
  LoopHead(Cache& cache, Position& position) : cache_(cache), position_(position) {}

  // Runs a loop that applies, linking one if that is worth a try. Gives nothing, having changed nothing, otherwise.
  std::optional<LinkedLoop::Passage> run(std::span<PyObject* const> slots, Stopwatch& stopwatch);

  bool is_native() const { return !loops_.empty() && loops_[0]->is_native(); }

  std::int64_t passages = 0;                      // How often a linked loop was entered here.
  std::int64_t trips = 0;                         // How often one then went round.
  bool awaits_link = false;                       // The last run wanted one, which the budget did not allow yet.
  std::optional<Linked::LocatedRefusal> refusal;  // Of the last link.

 private:
  // A position that the links have come to, and what they found there.
  struct Source {
    Frames frames;
    std::vector<const Region*> regions;
  };

  bool is_stale();
  bool may_link();
  std::optional<LinkedLoop::Passage> try_loop(const std::shared_ptr<const LinkedLoop>& loop,
                                              std::span<PyObject* const> slots);
  std::shared_ptr<const LinkedLoop> link_loop(std::span<PyObject* const> slots);
  void pay_for(const Linked& linked);
  void give_up(const Linked::LocatedRefusal& why);

  Cache& cache_;
  Position& position_;
  std::vector<std::shared_ptr<const LinkedLoop>> loops_;  // The newest first. A run in progress shares its own.
  std::int64_t generation_ = 0;                           // Of the cache, when they were linked.
  std::int64_t balance_ = 0;                              // Estimated nanoseconds saved.
  std::vector<Source> sources_;
  std::int64_t last_expense_ = 0;  // Of a link.
  std::int64_t last_charge_ = 0;   // The part of it that came out of the allowance.
  std::int64_t visits_to_skip_ = 0;
  int links_ = 0;
  int failures_ = 0;  // In this generation.
  bool has_new_paths_ = false;
};

// True if the region may be part of a linked loop.
bool stays_in_loop(const Region& region, const Profile& profile);

}  // namespace rp::capture
