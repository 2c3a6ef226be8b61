// Writes the routine of a flow, and lays out the frame that it works in.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "codegen/builder.h"
#include "codegen/executable.h"
#include "codegen/loops/memory_marks.h"
#include "core/workspace.h"
#include "flow/lower/exponentials.h"

namespace rp::flow {

using codegen::Address;
using codegen::Copies;
using codegen::FloatOp;
using codegen::Label;
using codegen::Op;
using codegen::Test;
using codegen::Value;

// A finished routine with all that it refers to.
class Code {
 public:
  // A workspace is aligned to a cache line.
  std::int64_t workspace_bytes() const { return frame_offset_ + frame_bytes_; }
  std::byte* frame(std::byte* workspace) const { return workspace + frame_offset_; }
  std::byte* workspace(std::byte* frame) const { return frame - frame_offset_; }
  // Gives what the routine returns, which is not negative. Throws if it gave up.
  std::int64_t run(std::byte* workspace) const;

 private:
  friend class Emitter;

  std::unique_ptr<codegen::Executable> executable_;
  std::vector<std::shared_ptr<const void>> kept_;
  // Null unless it has sized scratch. A run puts the address of its own Workspace for that in the frame.
  std::unique_ptr<SpareWorkspaces> spare_scratch_;
  std::int64_t scratch_cell_ = 0;
  std::size_t memo_count_ = 0;
  std::int64_t memos_cell_ = 0;
  std::int64_t frame_offset_ = 0;
  std::int64_t frame_bytes_ = 0;
};

inline Address in_frame(std::int64_t offset) { return Address{Value::Frame} + offset; }

class Emitter : public codegen::Builder {
 public:
  // The caller has its own use for the first `reserved_bytes` of the frame.
  Emitter(bool is_native, bool is_self_contained, std::int64_t reserved_bytes);

  Address reserve(std::int64_t bytes);
  // Memory that is free again after `release_scratch`.
  Address scratch(std::int64_t bytes);
  void release_scratch();
  // Memory outside the frame, which lasts until it is asked for again. Goes to `failure` if there is not enough.
  Address sized_scratch(Value bytes, Label failure);

  // The address of a `std::any` that is empty at the start of each run.
  Value memo();

  // Makes an object last as long as the code, and gives its address.
  template <class T>
  const T* keep(T object) {
    return static_cast<const T*>(code_.kept_.emplace_back(std::make_shared<T>(std::move(object))).get());
  }

  // For `repeat`. A loop that is known to be short is given too few passes to get a faster copy, which would not pay.
  float guess_passes(Value count) const {
    constexpr std::int64_t few = 16;
    return known(count).value_or(few + 1) <= few ? 3 : 8;
  }

  // Counts down the nanoseconds until the clock is next read. They are a rough guess.
  void spend(Value nanoseconds) { assign(fuel, whole(Op::Subtract, fuel, nanoseconds)); }

  void require(Value condition, Label otherwise) { branch(negate(condition), otherwise); }
  // Goes to `failure` if a call returned zero, or gives up if that is nowhere.
  void require_memory(Value returned, Label failure) {
    branch(compare(Test::Equal, returned, 0), failure == nowhere_ ? out_of_memory_ : failure);
  }
  // For a failure that has no block to go to.
  Label nowhere() const { return nowhere_; }

  // Notes which memory the addresses that start from this one lie in.
  void mark(const Address& address, std::uint64_t marks) {
    if (is_register(address.base)) marks_[address.base] |= marks;
  }

  Code finish();

  const bool is_native;
  const bool is_self_contained;  // It must use no other thread and no memory but the frame.
  const Value fuel;
  Exponentials exponentials;

 private:
  struct Scratch {
    Address address;
    std::int64_t bytes;
  };

  Code code_;
  codegen::MemoryMarks marks_;
  std::vector<Scratch> scratch_;
  std::size_t scratch_in_use_ = 0;  // Those come first.
  const Label out_of_memory_;
  const Label nowhere_;
};

}  // namespace rp::flow
