#include "flow/lower/emitter.h"

#include <algorithm>
#include <any>
#include <bit>
#include <new>

#include "codegen/loops/counted_loops.h"
#include "core/fail.h"
#include "core/workspace.h"
#include "cpu/loops/walk.h"

namespace rp::flow {
namespace {

enum Failure : std::int64_t { OutOfMemory = -1, Nowhere = -2 };

std::int64_t rounded_up(std::int64_t bytes, std::int64_t unit) { return divide_up(bytes, unit) * unit; }

// It doubles, so that a loop whose arrays grow seldom allocates.
std::byte* grow_scratch(Workspace* scratch, std::uint64_t bytes) noexcept {
  try {
    return scratch->reserve(static_cast<std::int64_t>(std::bit_ceil(bytes)));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

std::int64_t Code::run(std::byte* workspace) const {
  std::unique_ptr<Workspace> scratch = spare_scratch_ != nullptr ? spare_scratch_->take() : nullptr;
  if (scratch != nullptr) *reinterpret_cast<Workspace**>(frame(workspace) + scratch_cell_) = scratch.get();
  std::vector<std::any> memos(memo_count_);
  if (!memos.empty()) *reinterpret_cast<std::any**>(frame(workspace) + memos_cell_) = memos.data();
  const std::int64_t result = executable_->run(frame(workspace));
  if (scratch != nullptr) spare_scratch_->keep(std::move(scratch));
  if (result == OutOfMemory) throw std::bad_alloc();
  if (result == Nowhere) fail<ValueError>("flow: an instruction failed, and names no block to go on from");
  return result;
}

Emitter::Emitter(bool is_native, bool is_self_contained, std::int64_t reserved_bytes)
    : Builder(is_native ? codegen::host_target() : nullptr),
      is_native(is_native),
      is_self_contained(is_self_contained),
      fuel(variable(DType::Int64)),
      out_of_memory_(label()),
      nowhere_(label()) {
  code_.frame_bytes_ = reserved_bytes;
  assign(fuel, constant(std::int64_t{0}));
}

Address Emitter::reserve(std::int64_t bytes) {
  const std::int64_t offset = rounded_up(code_.frame_bytes_, bytes < cache_line ? max_item_size : cache_line);
  if (__builtin_add_overflow(offset, bytes, &code_.frame_bytes_) || code_.frame_bytes_ > std::int64_t{1} << 60) {
    throw std::bad_alloc();
  }
  return in_frame(offset);
}

Address Emitter::scratch(std::int64_t bytes) {
  const auto fits = [&](const Scratch& free) { return free.bytes >= bytes && free.bytes / 4 <= bytes; };
  const auto found = static_cast<std::size_t>(
      std::find_if(scratch_.begin() + static_cast<std::ptrdiff_t>(scratch_in_use_), scratch_.end(), fits) -
      scratch_.begin());
  if (found == scratch_.size()) scratch_.push_back({reserve(bytes), bytes});
  std::swap(scratch_[found], scratch_[scratch_in_use_]);
  return scratch_[scratch_in_use_++].address;
}

void Emitter::release_scratch() { scratch_in_use_ = 0; }

Address Emitter::sized_scratch(Value bytes, Label failure) {
  if (code_.spare_scratch_ == nullptr) {
    code_.spare_scratch_ = std::make_unique<SpareWorkspaces>();
    code_.scratch_cell_ = reserve(sizeof(std::intptr_t)).offset;
  }
  const Value start = call(grow_scratch, {load(in_frame(code_.scratch_cell_)), bytes});
  require_memory(start, failure);
  return {start};
}

Value Emitter::memo() {
  if (code_.memo_count_ == 0) code_.memos_cell_ = reserve(sizeof(std::any*)).offset;
  const auto offset = static_cast<std::int64_t>(code_.memo_count_++ * sizeof(std::any));
  return whole(Op::Add, load(in_frame(code_.memos_cell_)), offset);
}

Code Emitter::finish() {
  for (const auto& [label, failure] : {std::pair{out_of_memory_, OutOfMemory}, {nowhere_, Nowhere}}) {
    begin(label, codegen::seldom, true);
    finish_with(constant(failure));
  }
  copy_counted_loops(*this, fuel, marks_);
  const codegen::Routine routine = Builder::finish();
  code_.executable_ = is_native ? assemble(routine) : interpret(routine);
  code_.frame_offset_ = rounded_up(code_.executable_->register_bytes(), cache_line);
  return std::move(code_);
}

}  // namespace rp::flow
