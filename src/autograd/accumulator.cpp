#include "autograd/accumulator.h"

#include "autograd/shadow.h"
#include "ops/helpers.h"
#include "reprise/arrange.h"

namespace rp::autograd {
namespace {

// Beyond this, a longer inner size makes a product no faster.
constexpr std::int64_t most_factor_rows = 1024;

}  // namespace

Tensor product(const ops::Factors& factors) {
  const Tensor left = transpose(factors.left);
  return left.shape()[1] == 1 ? left * factors.right : matmul(left, factors.right);
}

void Accumulator::add(Tensor g, const Layout* view, const Node::Output& output) {
  if (view == nullptr) return add_whole(std::move(g), false);
  if (g.size() == 0) return;
  Layout distinct = *view;
  for (int axis = 0; axis < distinct.shape.size(); ++axis) {
    if (distinct.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  g = ops::sum_to(g, distinct.shape);
  const Layout& base = output.base;
  if (g.size() == element_count(base.shape) && distinct.offset == base.offset && ops::is_row_major(base)) {
    // Reshapes and transposes of the whole are simply undone.
    const Shape order = ops::axes_by_stride(distinct);
    if (ops::is_row_major(ops::permuted(distinct, order))) {
      return add_whole(reshape(ops::alias(g, ops::permuted(ops::layout_of(g), order)), base.shape), false);
    }
  }
  make_writable(output);
  ops::write(ops::accumulate_op, counterpart(total_, base, distinct), g);
}

void Accumulator::adopt(Tensor g) { add_whole(std::move(g), true); }

void Accumulator::add(ops::Factors factors) {
  const std::int64_t gradient_size = factors.left.shape()[1] * factors.right.shape()[1];
  if (factors.left.size() + factors.right.size() > 2 * gradient_size) return adopt(product(factors));
  factor_rows_ += factors.left.shape()[0];
  factors_.push_back(std::move(factors));
  if (factor_rows_ >= most_factor_rows) multiply_factors();
}

Tensor Accumulator::take() {
  multiply_factors();
  return std::move(total_);
}

Tensor Accumulator::take_writable(const Node::Output& output) {
  multiply_factors();
  make_writable(output);
  return std::move(total_);
}

void Accumulator::add_whole(Tensor g, bool is_owned) {
  if (!total_.defined()) {
    total_ = std::move(g);
    owned_ = is_owned;
    return;
  }
  // A recording or a transform does better with a new value than with a write.
  const bool is_plain = ops::this_thread.recorder == nullptr && !ops::trace_of(total_) && !ops::trace_of(g);
  if (owned_ && is_plain) return ops::write(ops::accumulate_op, total_, g);
  total_ = total_ + g;
  owned_ = true;
}

void Accumulator::make_writable(const Node::Output& output) {
  if (!total_.defined()) {
    total_ = zero_shadow(output.base, output.dtype);
  } else if (!(owned_ || ops::is_sole_owner(total_)) || !has_strides_of(total_, output.base)) {
    total_ = copy_as_shadow(total_, output.base);
  }
  owned_ = true;
}

void Accumulator::multiply_factors() {
  if (factors_.empty()) return;
  ops::Factors all = factors_[0];
  if (factors_.size() > 1) {
    Tensors lefts;
    Tensors rights;
    // They arrived last step first. In program order, rows of one array may still lie side by side.
    for (auto factors = factors_.rbegin(); factors != factors_.rend(); ++factors) {
      lefts.push_back(std::move(factors->left));
      rights.push_back(std::move(factors->right));
    }
    all = {concatenate(lefts), concatenate(rights)};
  }
  factors_.clear();
  factor_rows_ = 0;
  adopt(product(all));
}

}  // namespace rp::autograd
