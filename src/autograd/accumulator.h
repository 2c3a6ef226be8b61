// Sums the gradients that reach one output of a node.
#pragma once

#include <cstdint>
#include <vector>

#include "autograd/node.h"

namespace rp::autograd {

class Accumulator {
 public:
  // `g` is the gradient of `view`, or of the whole output if that is null.
  void add(Tensor g, const Layout* view, const Node::Output& output);
  // The same for a tensor that nothing else refers to, which may then be added to in place.
  void adopt(Tensor g);
  // Adds a product to the whole. Thin factors wait, so that one product sums those of many steps.
  void add(ops::Factors factors);

  bool empty() const { return !total_.defined() && factors_.empty(); }
  Tensor take();
  // The sum with the output's strides, and free to be written to.
  Tensor take_writable(const Node::Output& output);

 private:
  void add_whole(Tensor g, bool is_owned);
  void make_writable(const Node::Output& output);
  void multiply_factors();

  Tensor total_;
  bool owned_ = false;
  std::int64_t factor_rows_ = 0;
  std::vector<ops::Factors> factors_;
};

// left^T right.
Tensor product(const ops::Factors& factors);

}  // namespace rp::autograd
