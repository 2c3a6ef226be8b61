// A Python function of arrays, linked whole, for native code that calls it many times.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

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
  // The last `input_count` arguments are the arrays of float64 whose contents change. Under a `jvp` within a `vmap`
  // they may have tangents, and then so has the result. That is a vector of `size` floats.
  Series(Callback& callback, PyObject* function, std::span<PyObject* const> arguments, std::size_t input_count,
         std::size_t size, std::size_t tangent_count);

  // Leaves the result, and after it each of its tangents. Returns false if the function cannot be linked or does not
  // give such a result, as when it has an effect or raises.
  bool call(double* result) { return try_call(result) || extend_and_call(result); }
  // The same, but only on the paths that are linked already.
  bool try_call(double* result);

  // False if, on some path that was linked, it may jump as one of the inputs after the first moves.
  bool is_continuous() const { return is_continuous_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool has_time() noexcept override;
  bool extend_and_call(double* result);
  bool enter(std::shared_ptr<const Linking> linking);
  bool enter_any();
  std::shared_ptr<const Linking> link_anew();
  void take_turns();

  Callback& callback_;
  Position& entry_;
  std::vector<PyObject*> slots_;
  const std::size_t input_count_;
  const std::size_t size_;
  const std::size_t tangent_count_;
  std::shared_ptr<const Linking> linking_;  // Null unless it has been entered.
  Tensors imported_;
  Workspace memory_;
  std::byte* workspace_ = nullptr;
  bool is_continuous_ = true;
  int calls_to_clock_ = 0;
  int calls_between_clocks_ = 1;
  Clock::time_point last_clock_ = Clock::now();
  Clock::time_point last_turn_ = last_clock_;
};

}  // namespace rp::capture
