#include "flow/taping_host.h"

#include <algorithm>
#include <utility>

#include "core/workspace.h"
#include "cpu/loops/walk.h"

namespace rp::flow {
namespace {

// Chunks of records grow from the first size to the second.
constexpr std::int64_t least_chunk_bytes = 4096;
constexpr std::size_t most_doublings = 8;
constexpr std::size_t doublings_in_cache = 6;  // For a chunk that is written over.
constexpr std::int64_t most_spare_bytes = 4 << 20;
constexpr std::int64_t most_slice_bytes = 64 << 20;  // Of records that are to be made again, however fast they come.

template <class Item>
void make_room_for_one(std::vector<Item>& items) {
  if (items.size() == items.capacity()) items.reserve(2 * items.size() + 1);
}

}  // namespace

TapingHost::TapingHost(const CompiledFlow& compiled, std::byte* workspace, std::span<const FlowValue> entry,
                       FlowOutcome& outcome, const TapingTerms& terms)
    : TensorHost(compiled, workspace, entry, outcome),
      backward_(*compiled.backward()),
      terms_(terms),
      tape_(std::make_shared<FlowTape>(compiled.backward(), terms.pause)) {
  tape_->adjoints.resize(compiled.slots().size());
  tape_->least_window = terms.budget;
  compiled.header(workspace) = {};
  mirror_entry();
  mirror_results();
}

// A run with a checkpoint goes on until one window of its records is as large as all the checkpoints. So both grow as
// the square root of the trips.
void TapingHost::run(std::chrono::microseconds time, FlagStop* stop) {
  if (time != std::chrono::microseconds::max()) {
    const TapeAccount& account = *terms_.account;
    const std::int64_t room = terms_.budget - account.record_bytes;
    most_bytes_ = room > 0 && terms_.checkpoint == nullptr ? room : std::min(terms_.budget / 2, most_slice_bytes);
    if (terms_.checkpoint != nullptr)
      least_bytes_ = FlowTape::most_windows * (account.checkpoint_bytes + terms_.checkpoint->bytes());
  }
  TensorHost::run(time, stop);
}

bool TapingHost::has_time() noexcept {
  constexpr std::chrono::seconds longest_delay{1};  // Of signals and other threads.
  const std::int64_t bytes = recorded_bytes();
  return bytes < least_bytes_ ? is_before_deadline(longest_delay) : bytes < most_bytes_ && is_before_deadline({});
}

bool TapingHost::is_active(std::size_t slot) const {
  return backward_.activity.active.contains(compiled_.slots()[slot].source);
}

void TapingHost::mirror_entry() {
  const Sources& sources = compiled_.sources();
  BitSet done(sources.entry_count);
  for (std::size_t first = 0; first < sources.entry_count; ++first) {
    if (done.contains(first) || !backward_.activity.mirrored.contains(first)) continue;
    const Tensor& x = owner(first);
    std::vector<std::size_t> sharers;
    bool is_output = false;
    for (std::size_t slot = first; slot < sources.entry_count; ++slot) {
      if (owner(slot).handle().storage != x.handle().storage || !backward_.activity.mirrored.contains(slot)) continue;
      sharers.push_back(slot);
      done.insert(slot);
      is_output |= is_active(slot) && sources.written.contains(slot) && owner(slot).writable();
    }
    const bool needs_all = is_output || sharers.size() > 1 || ops::may_overlap_itself(ops::layout_of(x));
    const Tensor part = needs_all ? ops::alias(x, ops::base_of(x)) : x;
    const ops::Span span = ops::span_of(ops::layout_of(part));
    const std::size_t block = tape_->blocks.size();
    tape_->blocks.push_back({x.dtype(), span.high - span.low});
    parts_.push_back({part, {block, ops::layout_of(part).offset - span.low}, is_output});
    for (const std::size_t slot : sharers)
      tape_->adjoints[slot] = {block, ops::layout_of(owner(slot)).offset - span.low};
  }
}

// Results of one dtype share a block.
void TapingHost::mirror_results() {
  const Sources& sources = compiled_.sources();
  std::vector<FlowTape::Block>& blocks = tape_->blocks;
  const auto first = std::ssize(blocks);
  for (std::size_t slot = sources.entry_count; slot < tape_->adjoints.size(); ++slot) {
    const Slot& described = compiled_.slots()[slot];
    if (!backward_.activity.mirrored.contains(described.source) || (!described.is_lent && described.offset == 0))
      continue;
    const Source& source = sources.all[described.source];
    const DType dtype = compiled_.flow()[source.array].dtype;
    auto block = std::ranges::find(blocks.begin() + first, blocks.end(), dtype, &FlowTape::Block::dtype);
    if (block == blocks.end()) block = blocks.insert(block, {dtype, 0});
    const std::int64_t line = cache_line / item_size(dtype);
    const std::int64_t offset = source.size < line ? block->count : divide_up(block->count, line) * line;
    tape_->adjoints[slot] = {static_cast<std::size_t>(block - blocks.begin()), offset};
    block->count = offset + source.size;
  }
}

void TapingHost::add_output(const Tensor& tensor, FlowTape::Spot first) {
  const ops::Layout base = ops::base_of(tensor);
  tape_->outputs.push_back({first, base.shape, base.strides});
  outputs_.push_back(tensor);
}

std::int64_t TapingHost::recorded_bytes() const {
  const std::int64_t before = tape_->stretches.empty() ? 0 : tape_->stretches.back().end;
  return before + (compiled_.header(workspace_).tape_top - stretch_start_);
}

void TapingHost::end_stretch() {
  std::byte* top = compiled_.header(workspace_).tape_top;
  const std::int64_t last_word = top != stretch_start_ ? last_word_of(top) : 0;
  tape_->stretches.push_back({stretch_start_, recorded_bytes(), last_word, outputs_.size()});
  stretch_start_ = top;
}

// Leaves the last chunk, to be written over.
void TapingHost::drop_records_for_checkpoint() {
  if (terms_.checkpoint == nullptr || recorded_bytes() < 2 * terms_.checkpoint->bytes()) return;
  tape_->checkpoint = terms_.checkpoint;
  tape_->chunks.erase(tape_->chunks.begin(), tape_->chunks.end() - 1);
}

void TapingHost::lend(std::size_t slot, std::int64_t count) {
  const Tensor output = is_handed_out(slot) && is_active(slot) ? owner(slot) : Tensor();
  make_room_for_one(outputs_);  // Nothing may fail once the slot has its new memory.
  make_room_for_one(tape_->outputs);
  make_room_for_one(tape_->stretches);
  TensorHost::lend(slot, count);
  if (output.defined()) {
    add_output(output, tape_->adjoints[slot]);
    end_stretch();
  }
}

void TapingHost::extend_tape(std::int64_t bytes) {
  end_stretch();
  drop_records_for_checkpoint();
  const bool has_checkpoint = tape_->checkpoint != nullptr;
  const std::size_t doublings = has_checkpoint ? doublings_in_cache : std::min(tape_->chunks.size(), most_doublings);
  const std::int64_t size = std::max(bytes + std::min(3 * bytes, most_spare_bytes), least_chunk_bytes << doublings);
  if (!has_checkpoint || chunk_bytes_ < size) {
    if (doublings == most_doublings) keep_room(static_cast<std::size_t>(size) / 16);
    const FlowTape::ReleaseChunk release{static_cast<std::size_t>(size)};
    std::unique_ptr<std::byte, FlowTape::ReleaseChunk> fresh(static_cast<std::byte*>(pool::allocate(release.bytes)),
                                                             release);
    tape_->chunks.push_back(std::move(fresh));
    chunk_bytes_ = size;
    tape_->largest_chunk = std::max(tape_->largest_chunk, size);
  }
  std::byte* const chunk = tape_->chunks.back().get();
  FrameHeader& header = compiled_.header(workspace_);
  stretch_start_ = header.tape_top = chunk;
  header.tape_end = chunk + chunk_bytes_;
}

void TapingHost::put_on_tape() {
  autograd::TapeLevel* const level = terms_.level;
  if (level == nullptr) return;
  const std::byte* const ending = compiled_.frame(workspace_) + backward_.ending_offset;
  tape_->ending.assign(ending, ending + backward_.ending_bytes);
  for (std::size_t slot = compiled_.sources().entry_count; slot < tape_->adjoints.size(); ++slot) {
    if (is_handed_out(slot) && is_active(slot)) add_output(owner(slot), tape_->adjoints[slot]);
  }
  Tensors inputs;
  for (const auto& [tensor, first, is_output] : parts_) {
    if (is_output) add_output(tensor, first);
    if (is_output) ++ops::this_thread.traced_writes;
    if (ops::trace_at(tensor, *level) == nullptr) continue;
    tape_->inputs.push_back({first, tensor.shape(), tensor.strides(), is_output});
    inputs.push_back(tensor);
  }
  end_stretch();
  drop_records_for_checkpoint();
  if (tape_->checkpoint != nullptr) tape_->chunks.clear();
  tape_->charge(terms_.account);
  level->record_in_place(tape_, ops::OperandList(inputs), outputs_,
                         tape_->checkpoint == nullptr ? save_kept_arrays() : Tensors());
}

Tensors TapingHost::save_kept_arrays() {
  Tensors saved;
  backward_.kept.each([&](std::size_t source) {
    const ops::Layout& layout = ops::layout_of(owner(source));
    const ops::Span span = ops::span_of(layout);
    saved.push_back(ops::alias(ops::bare(owner(source)), {{span.high - span.low}, {1}, span.low}));
    tape_->kept.push_back({source, layout.offset - span.low});
  });
  return saved;
}

}  // namespace rp::flow
