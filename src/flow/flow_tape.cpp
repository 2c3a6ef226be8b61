#include "flow/flow_tape.h"

#include <algorithm>
#include <array>
#include <new>

#include "autograd/batch.h"
#include "core/fail.h"
#include "core/workspace.h"
#include "cpu/run.h"
#include "ops/strong_zeros.h"
#include "reprise/creation.h"
#include "reprise/indexing.h"
#include "tensor/recorder.h"

namespace rp::flow {
namespace {

cpu::Array array_of(const Tensor& x) {
  return {ops::address_of(x), x.dtype(), x.ndim(), x.shape().data(), x.strides().data()};
}

}  // namespace

FlowTape::~FlowTape() {
  if (account_ != nullptr) add_to_account(-1);
}

void FlowTape::charge(std::shared_ptr<TapeAccount> account) {
  account_ = std::move(account);
  account_->recorded_since_checkpoint += stretches.back().end;
  if (checkpoint != nullptr) account_->last_checkpoint = checkpoint;
  add_to_account(1);
}

void FlowTape::add_to_account(std::int64_t sign) const {
  if (checkpoint != nullptr) {
    account_->checkpoint_bytes += sign * checkpoint->bytes();
  } else {
    account_->record_bytes += sign * stretches.back().end;
  }
}

Tensors FlowTape::forward(FunctionCall& /*call*/, const Tensors& /*inputs*/) const {
  fail<NotImplementedError>("jit: only a replay can apply its own node");
}

Tensors FlowTape::backward(const Tensors& saved, const Tensors& output_grads) const {
  ops::spoil_recording(Refused::OutsideLoopBackward);
  Tensors grads = output_grads;
  std::vector<const Tensor*> given;
  for (const Tensor& g : grads) {
    if (g.defined()) given.push_back(&g);
  }
  while (ops::Transform* level = ops::top_level(given)) {
    if (!level->differentiates()) return sweep_examples(saved, grads, *level);
    if (!ops::is_hidden(*level)) {
      fail<NotImplementedError>("jit: the backward pass of a compiled loop cannot itself be differentiated. Call the ",
                                "function inside the outer derivative too, or leave out `jit`");
    }
    for (Tensor& g : grads) {
      if (g.defined() && ops::trace_at(g, *level) != nullptr) g = ops::lower(g);
    }
  }
  return sweep(saved, grads);
}

Tensors FlowTape::sweep_examples(const Tensors& saved, const Tensors& output_grads, ops::Transform& level) const {
  auto& batch = static_cast<autograd::BatchLevel&>(level);
  Tensors gradients;
  for (const Mirror& input : inputs)
    gradients.push_back(zeros(ops::joined({batch.size}, input.shape), blocks[input.first.block].dtype));
  for (std::int64_t example = 0; example < batch.size; ++example) {
    Tensors grads = output_grads;
    for (Tensor& g : grads) {
      if (g.defined() && ops::trace_at(g, batch) != nullptr) g = index(ops::lower(g), {example, Ellipsis{}});
    }
    const Tensors own = backward(saved, grads);
    for (std::size_t i = 0; i < own.size(); ++i) assign(gradients[i], {example, Ellipsis{}}, own[i]);
  }
  for (Tensor& gradient : gradients) gradient = batch.wrap(gradient, 0);
  return gradients;
}

// One backward pass through the records.
class FlowTape::Pass final : public Host {
 public:
  Pass(const FlowTape& tape, const Tensors& saved, const Tensors& grads)
      : tape_(tape),
        grads_(grads),
        code_(tape.backward_->code),
        workspace_(memory_.reserve(code_.workspace_bytes())),
        header_(reinterpret_cast<BackwardHeader*>(code_.frame(workspace_))),
        next_(tape.stretches.size()),
        window_first_(next_) {
    for (const auto& [dtype, count] : tape.blocks) {
      const Tensor zero = ops::strong_zero(dtype);
      const std::int64_t repeats = 0;
      const cpu::Array source{ops::address_of(zero), dtype, 1, &count, &repeats};
      cpu::run(Kernel::Copy, {&source, 1}, array_of(blocks_.emplace_back(ops::empty({count}, dtype))));
    }
    *header_ = {{this}, tape.ending.data()};
    auto* const slots = reinterpret_cast<SlotAddresses*>(header_ + 1);
    for (std::size_t slot = 0; slot < tape.adjoints.size(); ++slot) slots[slot] = {address_of(tape.adjoints[slot])};
    for (std::size_t i = 0; i < tape.kept.size(); ++i) {
      slots[tape.kept[i].source].kept = ops::address_of(saved[i]) + tape.kept[i].first * item_size(saved[i].dtype());
    }
    if (tape.checkpoint != nullptr) {
      tape.backward_->kept.each([&](std::size_t source) { slots[source].kept = tape.checkpoint->start_of(source); });
      window_memory_ = tape.account_->windows.take();
    }
  }

  Tensors run() {
    add_sums_so_far(false);
    rewind_tape();
    code_.run(workspace_);
    if (window_memory_ != nullptr) tape_.account_->windows.keep(std::move(window_memory_));
    add_sums_so_far(true);
    Tensors gradients;
    for (const Mirror& input : tape_.inputs) {
      const Tensor& block = blocks_[input.first.block];
      const Tensor adjoint = ops::alias(block, {input.shape, input.strides, input.first.offset});
      if (adjoint.is_contiguous() && adjoint.size() == block.size()) {
        gradients.push_back(adjoint);
        continue;
      }
      const cpu::Array source = array_of(adjoint);
      cpu::run(Kernel::Copy, {&source, 1}, array_of(gradients.emplace_back(ops::empty(input.shape, block.dtype()))));
    }
    return gradients;
  }

 private:
  bool has_time() noexcept override { return true; }

  // Goes to the next stretch that has records, adding the gradients of the outputs that were last used on the way.
  void rewind_tape() override {
    const std::vector<Stretch>& all = tape_.stretches;
    header_->records.tape_end = nullptr;
    while (next_ > 0 && header_->records.tape_end == nullptr) {
      const Stretch& stretch = all[--next_];
      for (std::size_t i = next_ > 0 ? all[next_ - 1].output_count : 0; i < stretch.output_count; ++i)
        add(tape_.outputs[i], grads_[i]);
      const std::int64_t bytes = stretch.end - tape_.start_of(next_);
      if (bytes == 0) continue;
      header_->records.tape_end = tape_.checkpoint != nullptr ? recorded_again(next_) : stretch.first;
      header_->records.tape_top = header_->records.tape_end + bytes;
    }
  }

  std::byte* recorded_again(std::size_t position) {
    const std::vector<Stretch>& all = tape_.stretches;
    if (position < window_first_) {
      const std::int64_t windows =
          std::clamp<std::int64_t>(divide_up(all.back().end, tape_.least_window), 1, most_windows);
      const std::int64_t size = divide_up(all.back().end, windows);
      const auto found = std::ranges::upper_bound(all, (all[position].end - 1) / size * size, {}, &Stretch::end);
      window_first_ = static_cast<std::size_t>(found - all.begin());
      window_ = tape_.checkpoint->record({tape_.start_of(window_first_), all[position].end, tape_.largest_chunk},
                                         *window_memory_);
    }
    const std::int64_t before = tape_.start_of(window_first_);
    // A step that finds no memory sends a run down another path.
    if (last_word_of(window_ + (all[position].end - before)) != all[position].last_word) throw std::bad_alloc();
    return window_ + (tape_.start_of(position) - before);
  }

  std::byte* address_of(const Spot& spot) const {
    return ops::address_of(blocks_[spot.block]) + spot.offset * item_size(blocks_[spot.block].dtype());
  }

  void add(const Mirror& mirror, const Tensor& g) {
    if (!g.defined()) return;
    const cpu::Array adjoint{address_of(mirror.first), blocks_[mirror.first.block].dtype(), mirror.shape.size(),
                             mirror.shape.data(), mirror.strides.data()};
    const std::array terms{adjoint, array_of(g)};
    cpu::run(Kernel::Add, terms, adjoint);
  }

  void add_sums_so_far(bool of_written) {
    for (std::size_t i = tape_.outputs.size(); i < grads_.size(); ++i) {
      const Mirror& input = tape_.inputs[i - tape_.outputs.size()];
      if (input.is_written == of_written) add(input, grads_[i]);
    }
  }

  const FlowTape& tape_;
  const Tensors& grads_;
  const Code& code_;
  Tensors blocks_;
  Workspace memory_;
  std::byte* const workspace_;
  BackwardHeader* const header_;
  std::size_t next_;  // The stretches before this one are still to come.
  // For records that are made again.
  std::unique_ptr<Workspace> window_memory_;
  std::byte* window_ = nullptr;
  std::size_t window_first_;
};

Tensors FlowTape::sweep(const Tensors& saved, const Tensors& output_grads) const {
  if (pause_ != nullptr) pause_();
  return Pass(*this, saved, output_grads).run();
}

}  // namespace rp::flow
