// What the levels of both modes share: they keep each argument a variable of its own.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/storage.h"

namespace rp::autograd {

// An argument shares the caller's memory, which the function may also reach through another argument or a closure. A
// write by that other name changes the argument's value but not its derivative, so the argument cannot be used again.
class DerivativeLevel : public ops::Transform {
 public:
  using Transform::Transform;

  const Tensor& add_argument(Tensor traced) { return arguments_.emplace_back(std::move(traced)); }
  // Must be called when the level closes, since the arguments hold it.
  void drop_arguments() noexcept;

 protected:
  // Makes the write at the levels outside this one.
  void pass_on(const ops::Write& write, ops::Operands operands, ops::Operands inner);
  void require_intact(const ops::Trace& trace) const {
    if (!overwritten_.empty()) refuse_if_overwritten(trace);
  }

 private:
  void refuse_if_overwritten(const ops::Trace& trace) const;

  Tensors arguments_;
  std::vector<const ops::Trace*> overwritten_;
};

}  // namespace rp::autograd
