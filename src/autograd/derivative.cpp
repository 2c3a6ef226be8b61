#include "autograd/derivative.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "ops/overlap.h"
#include "ops/recorder.h"

namespace rp::autograd {
namespace {

std::vector<std::byte> bytes_of(const Tensor& x) {
  std::vector<std::byte> bytes(static_cast<std::size_t>(x.size() * item_size(x.dtype())));
  ops::copy_out(x, bytes.data(), x.dtype());
  return bytes;
}

bool changes_nothing(const ops::Write& write, const Tensor& target, const Tensor& value) {
  return write.kernel == cpu::Kernel::Copy && ops::address_of(target) == ops::address_of(value) &&
         target.shape() == value.shape() && target.strides() == value.strides();
}

}  // namespace

void DerivativeLevel::drop_arguments() noexcept {
  overwritten_.clear();
  arguments_.clear();
}

void DerivativeLevel::pass_on(const ops::Write& write, ops::Operands operands, ops::Operands inner) {
  const Tensor& target = *operands[0];
  const ops::Trace* own = ops::trace_at(target, *this);
  std::vector<std::pair<Tensor, std::vector<std::byte>>> others;
  for (const Tensor& argument : arguments_) {
    if (!ops::overlaps(argument, target) || changes_nothing(write, target, *operands[1])) continue;
    Tensor seen = argument;
    while (ops::trace_of(seen) != nullptr && ops::trace_of(seen)->level->order > order) seen = ops::lower(seen);
    if (ops::trace_at(seen, *this) != own) others.emplace_back(seen, bytes_of(seen));
  }
  ops::write(write, inner);
  for (const auto& [argument, before] : others) {
    ops::spoil_recording("it writes to the memory of a differentiated argument by another name");
    if (bytes_of(argument) != before) overwritten_.push_back(ops::trace_of(argument));
  }
}

void DerivativeLevel::refuse_if_overwritten(const ops::Trace& trace) const {
  if (std::ranges::find(overwritten_, &trace) == overwritten_.end()) return;
  fail<ValueError>("a differentiated argument was overwritten through another array that shares its memory, so its ",
                   "derivative would be wrong. Pass a copy");
}

}  // namespace rp::autograd
