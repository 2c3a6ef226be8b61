// Records a function's tensor operations once and replays them as a fused schedule.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "reprise/tree.h"

namespace rp {

struct JitStats {
  std::int64_t calls = 0;
  std::int64_t recordings = 0;
  std::int64_t replays = 0;
  std::string refusal;  // Why the last recording that could not be kept was not, as a phrase.
};

namespace detail {

// The recordings of one function. Any number of threads may use it.
class JitCache {
 public:
  JitCache();

  Tree call(const TreeFunction& function, Trees arguments) const;
  JitStats stats() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

void run_static(TreeFunction body, Trees arguments);

}  // namespace detail

// Copies share their recordings.
template <class Function>
class Jitted {
 public:
  explicit Jitted(Function function) : function_(std::move(function)) {}

  template <class... Arguments>
  Tree operator()(const Arguments&... arguments) const {
    return cache_.call(detail::spread<sizeof...(arguments)>(function_), {Tree(arguments)...});
  }
  JitStats stats() const { return cache_.stats(); }

 private:
  Function function_;
  detail::JitCache cache_;
};

// There is one recording for each structure, shape and dtype of the arguments, and for each outcome of the values that
// the function reads. A replay does not run the function's own C++ code. So pass what changes as an argument, or
// change a captured tensor in place, and put side effects in `static_code`.
template <class Function>
Jitted<Function> jit(Function function) {
  return Jitted<Function>(std::move(function));
}

// Code that runs once in every pass of a `jit` function, replayed or not, with that pass's tensors as its arguments.
template <class Function>
auto static_code(Function function) {
  return [body = std::make_shared<const Function>(std::move(function))](const auto&... arguments) {
    static_assert(std::is_void_v<decltype((*body)(Tree(arguments)...))>, "static code must return nothing");
    detail::run_static([body](const Trees& trees) { return detail::spread<sizeof...(arguments)>(*body)(trees); },
                       {Tree(arguments)...});
  };
}

}  // namespace rp
