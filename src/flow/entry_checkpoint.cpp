#include "flow/entry_checkpoint.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "tensor/storage.h"

namespace rp::flow {
namespace {

std::int64_t bytes_of_block(const Tensor& x) { return x.size() * item_size(x.dtype()); }

Tensor copy_of_bytes(const std::byte* first, std::int64_t count) {
  Tensor copy = ops::allocate({{count}, {1}}, DType::UInt8, count);
  if (count > 0) std::memcpy(ops::address_of(copy), first, static_cast<std::size_t>(count));
  return copy;
}

class FloatEnvironment {
 public:
  explicit FloatEnvironment(const std::fenv_t& wanted) {
    std::fegetenv(&before_);
    std::fesetenv(&wanted);
  }
  FloatEnvironment(const FloatEnvironment&) = delete;
  FloatEnvironment& operator=(const FloatEnvironment&) = delete;
  ~FloatEnvironment() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

// A run from the same state pushes the same records. Its memory is the window between two margins. The first margin
// takes the earlier records over and over, and the run is stopped once it has reached the second.
class RerunHost final : public Host {
 public:
  RerunHost(const CompiledFlow& compiled, const EntryCheckpoint::Window& window, std::byte* memory)
      : compiled_(compiled),
        window_(window),
        memory_(memory),
        workspace_(own_.reserve(compiled.workspace_bytes())),
        header_(compiled.header(workspace_) = {}) {
    for (std::size_t slot = 0; slot < compiled.slots().size(); ++slot) compiled.state(workspace_, slot) = {};
  }

  void set(ScalarId scalar, const Bits& value) { compiled_.set(workspace_, scalar, value); }
  void set(ArrayId array, std::byte* start, const Shape& shape) { compiled_.set(workspace_, array, start, shape); }

  // Only a want of memory can stop it short.
  void run() {
    try {
      compiled_.run(workspace_, this);
    } catch (const std::bad_alloc&) {
      if (position() < window_.end) throw;  // Otherwise it has only filled the second margin.
    }
    if (position() < window_.end) throw std::bad_alloc();
  }

 private:
  bool has_time() noexcept override { return position() < window_.end; }

  void lend(std::size_t slot, std::int64_t count) override {
    const DType dtype = compiled_.flow()[compiled_.sources().all[compiled_.slots()[slot].source].array].dtype;
    std::byte* const start = ops::address_of(lent_.emplace_back(ops::allocate({{count}, {1}}, dtype, count)));
    compiled_.state(workspace_, slot).start = start;
  }

  void extend_tape(std::int64_t /*bytes*/) override {
    if (is_in_window_) throw std::bad_alloc();
    passed_ = position();
    is_in_window_ = window_.first - passed_ <= window_.margin;
    start_ = header_.tape_top = is_in_window_ ? memory_ + window_.margin - (window_.first - passed_) : memory_;
    header_.tape_end = memory_ + window_.margin + (is_in_window_ ? window_.end - window_.first + window_.margin : 0);
  }

  std::int64_t position() const { return passed_ + (header_.tape_top - start_); }

  const CompiledFlow& compiled_;
  const EntryCheckpoint::Window window_;
  std::byte* const memory_;
  Workspace own_;
  std::byte* const workspace_;
  FrameHeader& header_;
  Tensors lent_;
  const std::byte* start_ = nullptr;
  std::int64_t passed_ = 0;  // The bytes of the records before `start_`.
  bool is_in_window_ = false;
};

}  // namespace

// The bytes that are to be one block.
struct EntryCheckpoint::Extent {
  const std::byte* low;
  const std::byte* high;
  const Tensor* array;  // One of those that it is made of.
  bool is_written;
  bool is_mixed = false;  // They differ in their storage or dtype.
};

std::shared_ptr<const EntryCheckpoint> EntryCheckpoint::take(std::shared_ptr<const CompiledFlow> compiled,
                                                             std::span<const FlowValue> entry, TapeAccount& account) {
  constexpr std::int64_t free_bytes = 64 * 1024;
  constexpr std::int64_t bytes_of_a_node = 2048;
  try {
    auto checkpoint = std::make_shared<EntryCheckpoint>();
    checkpoint->compiled_ = std::move(compiled);
    checkpoint->bytes_ = bytes_of_a_node;
    std::fegetenv(&checkpoint->environment_);
    const std::vector<Extent> extents = checkpoint->find_extents(entry);
    std::int64_t visited = 0;  // Even a block that is shared has to be compared.
    for (const Extent& extent : extents) visited += extent.high - extent.low;
    if (visited > 2 * account.recorded_since_checkpoint + free_bytes) return nullptr;
    account.recorded_since_checkpoint = 0;
    const std::shared_ptr<const EntryCheckpoint> previous = account.last_checkpoint.lock();
    for (const Extent& extent : extents) checkpoint->keep(extent, previous.get());
    return checkpoint;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

std::vector<EntryCheckpoint::Extent> EntryCheckpoint::find_extents(std::span<const FlowValue> entry) {
  std::vector<std::pair<Extent, std::size_t>> arrays;
  for (const FlowValue& value : entry) {
    const auto* x = std::get_if<Tensor>(&value);
    if (x == nullptr) {
      scalars_.push_back(std::get<Bits>(value));
      continue;
    }
    const ops::Span span = ops::span_of(ops::layout_of(*x));
    const std::byte* data = ops::memory_of(*x).data;
    const std::int64_t item = item_size(x->dtype());
    const std::size_t slot = arrays.size();
    arrays.push_back(
        {{data + span.low * item, data + span.high * item, x, compiled_->sources().written.contains(slot)}, slot});
  }
  std::ranges::sort(arrays, {}, [](const auto& array) { return array.first.low; });
  places_.resize(arrays.size());
  std::vector<Extent> extents;
  for (const auto& [own, slot] : arrays) {
    if (extents.empty() || own.low >= extents.back().high) extents.push_back(own);
    Extent& extent = extents.back();
    const Tensor& x = *own.array;
    extent.high = std::max(extent.high, own.high);
    extent.is_written |= own.is_written;
    extent.is_mixed |= &ops::memory_of(x) != &ops::memory_of(*extent.array) || x.dtype() != extent.array->dtype();
    places_[slot] = {extents.size() - 1, x.size() > 0 ? ops::address_of(x) - extent.low : 0, x.shape()};
  }
  return extents;
}

void EntryCheckpoint::keep(const Extent& extent, const EntryCheckpoint* previous) {
  Block& block = blocks_.emplace_back();
  block.is_written = extent.is_written;
  const Tensor& x = *extent.array;
  const std::int64_t item = item_size(x.dtype());
  const std::int64_t bytes = extent.high - extent.low;
  block.contents.keep(
      extent.is_written || extent.is_mixed
          ? copy_of_bytes(extent.low, bytes)
          : ops::alias(ops::bare(x), {{bytes / item}, {1}, (extent.low - ops::memory_of(x).data) / item}));
  if (previous == nullptr || !previous->holds(ops::address_of(block.contents.get()))) bytes_ += bytes;
}

bool EntryCheckpoint::holds(const std::byte* start) const {
  return std::ranges::any_of(blocks_,
                             [&](const Block& block) { return ops::address_of(block.contents.get()) == start; });
}

const std::byte* EntryCheckpoint::start_of(std::size_t slot) const {
  return ops::address_of(blocks_[places_[slot].block].contents.get()) + places_[slot].offset;
}

std::byte* EntryCheckpoint::record(const Window& window, Workspace& memory) const {
  Tensors blocks;
  for (const Block& block : blocks_) {
    const Tensor& kept = block.contents.get();
    blocks.push_back(block.is_written ? copy_of_bytes(ops::address_of(kept), bytes_of_block(kept)) : kept);
  }
  std::byte* const records = memory.reserve(window.end - window.first + 2 * window.margin);
  RerunHost host(*compiled_, window, records);
  std::size_t slot = 0;
  auto scalar = scalars_.begin();
  for (const Variable variable : compiled_->flow().entry) {
    if (const auto* array = std::get_if<ArrayId>(&variable)) {
      const Place& place = places_[slot++];
      host.set(*array, ops::address_of(blocks[place.block]) + place.offset, place.shape);
    } else {
      host.set(std::get<ScalarId>(variable), *scalar++);
    }
  }
  const FloatEnvironment environment(environment_);
  host.run();
  return records + window.margin;
}

}  // namespace rp::flow
