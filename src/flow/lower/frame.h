// What the code of a flow shares with its caller during a run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>

#include "flow/lower/control.h"
#include "flow/lower/flag_stop.h"
#include "graph/flow.h"

namespace rp::flow {

// Does for a run what takes more than its workspace. An exception from any of these is kept in `failure`. It makes
// a Run fail, and otherwise ends the run.
class Host {
 public:
  // False makes a Poll fail.
  virtual bool has_time() noexcept = 0;
  // Sets the `start` of a lent slot to fresh memory, for so many of its result's first elements.
  virtual void lend(std::size_t /*slot*/, std::int64_t /*count*/) {}
  // The row's variables are in their cells.
  virtual void log(const Log& /*log*/) {}
  // The header's `words` are full.
  virtual void take_words() {}
  // Moves `tape_top` and `tape_end` to where there is room for a record.
  virtual void extend_tape(std::int64_t /*bytes*/) {}
  // In a backward pass, moves them to the end and the start of the records before those that have been popped.
  virtual void rewind_tape() {}

  std::exception_ptr failure;
  FlagStop* flag_stop = nullptr;

 protected:
  ~Host() = default;
};

// A row of one scalar of up to 8 bytes. The code gathers many of these before it calls the host.
struct LoggedWord {
  std::int64_t log;
  std::uint64_t bits;
};

// A frame starts with a header, a cell for each variable, and the state of each slot.
struct FrameHeader {
  Host* host;
  std::byte* tape_top;
  std::byte* tape_end;
  LoggedWord* words;
  std::int64_t word_count;
};

struct ArrayCell {
  std::byte* first;
  std::size_t slot;
};

struct SlotState {
  std::byte* start;  // Null for a lent slot that needs fresh memory.
};

class FrameLayout {
 public:
  FrameLayout(const Flow& flow, std::size_t slot_count) : flow_(flow), slot_count_(slot_count) {}

  std::int64_t cell(Variable variable) const { return cell_offset(number_of(flow_, variable)); }
  std::int64_t slot(std::size_t slot) const {
    return cell_offset(variable_count(flow_)) + static_cast<std::int64_t>(slot * sizeof(SlotState));
  }
  std::int64_t bytes() const { return slot(slot_count_); }

 private:
  static constexpr std::size_t cell_bytes = sizeof(Bits);
  static_assert(sizeof(ArrayCell) == cell_bytes && sizeof(FrameHeader) <= 3 * cell_bytes);

  static std::int64_t cell_offset(std::size_t position) {
    return static_cast<std::int64_t>((3 + position) * cell_bytes);
  }

  const Flow& flow_;
  std::size_t slot_count_;
};

// For the code: calls a method of the host, and gives 0 if that throws.
template <auto method, class... Arguments>
std::int64_t call_host(FrameHeader* header, Arguments... arguments) noexcept {
  try {
    (header->host->*method)(arguments...);
    return 1;
  } catch (...) {
    header->host->failure = std::current_exception();
    return 0;
  }
}

}  // namespace rp::flow
