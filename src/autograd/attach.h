// Gives the outputs of a Function its own rules, under any stack of transforms.
#pragma once

#include <memory>
#include <vector>

#include "reprise/function.h"

namespace rp::autograd {

// A forward rule that has run, as the levels from some point outwards see it.
struct Finished {
  std::shared_ptr<const Function> function;
  Tensors inputs;
  Tensors outputs;  // No derivative passes through them yet.
  Tensors saved;
  std::vector<int> saved_outputs;  // For each saved value, the output that it is, or -1.
  bool is_mapped_foreign = false;
};

// Works through the levels, the outermost first.
Tensors attach(const Finished& call);

// The tensors, with `change` made to those that are defined.
template <class Change>
Tensors each(Tensors tensors, Change change) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = change(tensor);
  }
  return tensors;
}

}  // namespace rp::autograd
