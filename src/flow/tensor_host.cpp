#include "flow/tensor_host.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "graph/views.h"
#include "tensor/storage.h"

namespace rp::flow {
namespace {

// Guesses at what the caller makes of each that is logged.
constexpr std::size_t bytes_per_scalar = 64;
constexpr std::size_t bytes_per_array = 1024;

}  // namespace

bool has_layout(const Tensor& x, const Shape& shape, const Strides& strides) {
  if (x.shape() != shape) return false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (x.strides()[axis] != strides[axis] && shape[axis] > 1) return false;
  }
  return true;
}

TensorHost::TensorHost(const CompiledFlow& compiled, std::byte* workspace, std::span<const FlowValue> entry,
                       FlowOutcome& outcome)
    : compiled_(compiled), workspace_(workspace), outcome_(outcome), owners_(compiled.slots().size()) {
  for (std::size_t slot = 0; slot < owners_.size(); ++slot) compiled.state(workspace, slot) = {};
  for (std::size_t i = 0, slot = 0; i < entry.size(); ++i) {
    const Variable variable = compiled.flow().entry[i];
    if (const auto* x = std::get_if<Tensor>(&entry[i])) {
      owners_[slot] = {*x, ops::address_of(*x)};
      compiled.set(workspace, std::get<ArrayId>(variable), owners_[slot++].start, x->shape());
    } else {
      compiled.set(workspace, std::get<ScalarId>(variable), std::get<Bits>(entry[i]));
    }
  }
}

void TensorHost::run(std::chrono::microseconds time, FlagStop* stop) {
  flag_stop = stop;
  constexpr std::chrono::microseconds longest = std::chrono::hours(24 * 365);
  start_ = std::chrono::steady_clock::now();
  deadline_ = start_ + std::min(time, longest);
  outcome_.values.clear();
  outcome_.rows.clear();
  outcome_.logged.clear();
  outcome_.is_short_of_memory = false;
  try {
    outcome_.exit = compiled_.run(workspace_, this);
  } catch (...) {
    away_.reset();
    throw;
  }
  away_.reset();
  if (compiled_.flow().log_count > 0) take_words();
  room_.reset();
  if (failure != nullptr) run_short();
  const std::vector<Variable>& variables = std::get<Exit>(compiled_.flow()[outcome_.exit].end).variables;
  outcome_.values.reserve(variables.size());
  for (const Variable variable : variables) outcome_.values.push_back(value_of(variable));
}

bool TensorHost::is_before_deadline(std::chrono::microseconds grace) noexcept {
  constexpr std::chrono::microseconds long_run{50};
  const auto now = std::chrono::steady_clock::now();
  if (!away_ && now > start_ + long_run) away_.emplace();
  return !outcome_.is_short_of_memory && now < deadline_ + grace;
}

void TensorHost::run_short() {
  room_.reset();
  outcome_.is_short_of_memory = true;
}

void TensorHost::keep_room(std::size_t bytes) {
  constexpr std::size_t until_next_poll = 2 << 20;
  needed_bytes_ += bytes;
  if (needed_bytes_ <= room_bytes_ || outcome_.is_short_of_memory) return;
  room_bytes_ = 2 * needed_bytes_;
  room_.reset();
  room_.reset(new (std::nothrow) std::byte[room_bytes_ + until_next_poll]);
  if (room_ == nullptr) run_short();
}

Tensor TensorHost::allocate(std::size_t slot, std::int64_t count) const {
  const Source& source = compiled_.sources().all[compiled_.slots()[slot].source];
  const Array& array = compiled_.flow()[source.array];
  ops::Layout layout{array.shape, array.strides};
  if (count < source.size) {
    const int outermost = graph::outermost_axis({.shape = array.shape, .strides = array.strides});
    layout.shape[outermost] = count / array.strides[outermost];
  }
  return ops::allocate(layout, array.dtype, count);
}

void TensorHost::lend(std::size_t slot, std::int64_t count) {
  if (outcome_.is_short_of_memory) throw std::bad_alloc();
  Tensor fresh = allocate(slot, count);
  std::byte* const start = compiled_.state(workspace_, slot).start = ops::address_of(fresh);
  owners_[slot] = {std::move(fresh), start};
}

// A Log comes after its trip's writes, so it is too late to fail.
void TensorHost::log(const Log& log) {
  take_words();
  const std::size_t first = outcome_.logged.size();
  try {
    add_row(log);
  } catch (const std::bad_alloc&) {
    run_short();
    outcome_.logged.resize(first);
    add_row(log);
  }
}

void TensorHost::take_words() {
  FrameHeader& header = compiled_.header(workspace_);
  const std::span words(header.words, static_cast<std::size_t>(std::exchange(header.word_count, 0)));
  const std::size_t first = outcome_.rows.size();
  try {
    outcome_.rows.resize(first + words.size());
  } catch (const std::bad_alloc&) {
    run_short();
    outcome_.rows.resize(first + words.size());
  }
  for (std::size_t i = first; const auto& [log, bits] : words)
    outcome_.rows[i++] = {static_cast<std::int32_t>(log), true, bits};
  keep_room(2 * bytes_per_scalar * words.size());
}

void TensorHost::add_row(const Log& log) {
  const std::size_t first = outcome_.logged.size();
  std::size_t bytes = bytes_per_scalar;
  for (const Variable variable : log.row) {
    if (const auto* scalar = std::get_if<ScalarId>(&variable)) {
      std::get<Bits>(outcome_.logged.emplace_back()) = compiled_.value(workspace_, *scalar);
      bytes += bytes_per_scalar;
    } else {
      outcome_.logged.emplace_back(tensor_of(std::get<ArrayId>(variable)));
      bytes += bytes_per_array;
    }
  }
  FlowOutcome::Row& row = outcome_.rows.emplace_back();
  row.log = log.log;
  row.first_or_bits = first;
  keep_room(bytes);
}

flow::FlowValue TensorHost::value_of(Variable variable) {
  if (const auto* array = std::get_if<ArrayId>(&variable)) return tensor_of(*array);
  return compiled_.value(workspace_, std::get<ScalarId>(variable));
}

Tensor TensorHost::tensor_of(ArrayId id) {
  const Array& array = compiled_.flow()[id];
  auto [first, slot] = compiled_.place(workspace_, id);
  Owner& owner = owners_[slot];
  if (slot >= compiled_.sources().entry_count && !owner.is_handed_out) {
    if (const Slot& described = compiled_.slots()[slot]; !described.is_lent) {
      owner.tensor = allocate(slot, compiled_.sources().all[described.source].size);
      owner.start = compiled_.frame(workspace_) + described.offset;
      const std::int64_t bytes = ops::memory_of(owner.tensor).count * item_size(array.dtype);
      std::memcpy(ops::address_of(owner.tensor), owner.start, static_cast<std::size_t>(bytes));
    }
    owner.is_handed_out = true;
    compiled_.state(workspace_, slot).start = nullptr;
  }
  const Shape shape = compiled_.shape(workspace_, id);
  if (element_count(shape) == 0) first = owner.start;
  if (first == owner.start && has_layout(owner.tensor, shape, array.strides)) return owner.tensor;

  const auto is_same = [&](const Tensor& x) {
    return x.handle().storage == owner.tensor.handle().storage && has_layout(x, shape, array.strides);
  };
  // It may be all of another array of the entry.
  for (std::size_t other = 0; other < compiled_.sources().entry_count; ++other) {
    if (owners_[other].start == first && is_same(owners_[other].tensor)) return owners_[other].tensor;
  }
  for (auto [view, end] = views_.equal_range(first); view != end; ++view) {
    if (is_same(view->second)) return view->second;
  }
  const std::int64_t offset = ops::layout_of(owner.tensor).offset + (first - owner.start) / item_size(array.dtype);
  return views_.emplace(first, ops::view("index", owner.tensor, {shape, array.strides, offset}))->second;
}

}  // namespace rp::flow
