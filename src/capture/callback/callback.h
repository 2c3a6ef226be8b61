// A Python function of arrays, linked whole, for native code that calls it many times.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "capture/callback/continuity.h"
#include "capture/jit/cache.h"
#include "core/workspace.h"
#include "flow/lower/frame.h"
#include "reprise/tensor.h"

namespace rp::capture {

// It keeps the recordings of one function from one series of calls to the next. The function must have no effects.
class Callback {
 public:
  class Series;

 private:
  struct Linking;

  Cache cache_;
  std::vector<std::shared_ptr<const Linking>> linkings_;  // The latest comes first.
  std::int64_t links_ = 0;
  std::int64_t series_count_ = 0;
};

// Calls that differ only in the contents of some arrays. The function's guards are checked once for them all, and
// again whenever other threads have had a turn. A call that takes a new path is recorded, and linked with the others.
// Only the linked calls raise or lower floating-point flags.
class Callback::Series final : private flow::Host {
 public:
  // The last arguments are the arrays of float64 whose contents change, and `inputs` says with what. Under a `jvp`
  // within a `vmap` they may have tangents, and then so has the result. That is a vector of `size` floats.
  Series(Callback& callback, PyObject* function, std::span<PyObject* const> arguments,
         std::span<const Dependence> inputs, std::size_t size, std::size_t tangent_count);

  // Leaves the result, and after it each of its tangents. Returns false if the function cannot be linked or does not
  // give such a result, as when it has an effect or raises.
  bool call(double* result) { return try_call(result) || extend_and_call(result); }
  // The same, but only on the paths that are linked already.
  bool try_call(double* result);

  // As `may_have_moving_jump` finds on the paths that were linked.
  bool may_jump() const { return may_jump_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool has_time() noexcept override;
  bool extend_and_call(double* result);
  bool enter(std::shared_ptr<const Linking> linking);
  bool enter_any();
  // Null for any other object.
  const Dependence* input_for(PyObject* object) const;
  std::shared_ptr<const Linking> link_anew();
  void take_turns();

  Callback& callback_;
  Position& entry_;
  std::vector<PyObject*> slots_;
  const std::span<const Dependence> inputs_;
  const std::size_t size_;
  const std::size_t tangent_count_;
  std::shared_ptr<const Linking> linking_;  // Null unless it has been entered.
  Tensors imported_;
  Workspace memory_;
  std::byte* workspace_ = nullptr;
  bool may_jump_ = false;
  int calls_to_clock_ = 0;
  int calls_between_clocks_ = 1;
  Clock::time_point last_clock_ = Clock::now();
  Clock::time_point last_turn_ = last_clock_;
};

}  // namespace rp::capture
