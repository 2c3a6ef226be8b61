// The accounts by which a jitted function decides what to record, what to link, and when to leave itself to CPython.
#pragma once

#include <algorithm>
#include <cstdint>

#include "capture/costs.h"

namespace rp::capture {

// All figures are estimated nanoseconds. Recording and linking are paid from an allowance, which savings fill again.
// Whatever else is slower than CPython adds to the loss. When either runs out, the function waits for a new try, with a
// larger grant, and each wait is longer than the last.
class Budget {
 public:
  enum class Turn : std::uint8_t {
    Capture,
    FirstRest,  // From this call on, CPython runs the function.
    Rest,
    Retry,  // The wait is over.
  };

  Turn begin_call() {
    loss_ = std::max(loss_, -costs::credit);
    ++calls_judged_;
    return wait_ == 0 && loss_ <= costs::loss_over_calls && !was_short_ ? Turn::Capture : judge();
  }
  // A negative one is a saving.
  void add_loss(std::int64_t loss) {
    loss_ += loss;
    if (loss < 0) allowance_ = std::min(allowance_ - loss / 2, largest_allowance);
  }
  std::int64_t loss() const { return loss_; }
  // How much one stretch of a call may lose before it is handed over.
  std::int64_t tolerance() const { return scaled(costs::loss_at_once) + borrowed_; }
  // What CPython has been seen to need for one call, at least.
  void note_plain_cost(std::int64_t cost) { plain_cost_ = std::max(plain_cost_, cost); }

  std::int64_t allowance() const { return allowance_; }
  // False once the allowance is spent. That begins a wait.
  bool may_record();
  // In each try, loops that have linked may spend a few times what CPython would on the trips of one call.
  bool may_borrow() const { return trip_credit_ > 0; }
  void borrow(double trips);
  // `charge` is the part of `expense` that nothing is expected to pay back.
  void pay_for_recording(std::int64_t expense, std::int64_t charge);

  // Links are paid for by recordings and by the time that passes without them, and so take time linear in those.
  bool may_link(std::int64_t expense) const { return link_allowance_ >= expense; }
  void begin_run() { ++runs_without_recording_; }  // Of a call that goes from region to region.
  void earn_link(std::int64_t loss);
  // Whether the allowance can bear a link, if the last was charged this much.
  bool leaves_room(std::int64_t charge) const;
  void pay_for_link(std::int64_t expense, std::int64_t charge);
  void note_linked_loop(std::int64_t plain_trip, bool is_whole) {
    trip_credit_ = plain_trip * (is_whole ? costs::calls_to_repay : 1);
  }

  // A stretch of the function has been left to CPython. The rest of it gets a chance of its own.
  void note_hand_over();
  // All of it has been.
  void rest();
  bool is_resting() const { return is_resting_; }

  // How much the interpreter loses on a loop that had linked, before that is tried again in the same call.
  std::int64_t patience() const;
  void renew();

 private:
  static constexpr std::int64_t largest_allowance = 1'000'000'000;
  static constexpr std::int64_t largest_link_allowance = 1000 * largest_allowance;

  // The last whole call has needed no recording, so those to come are likely to take the same paths.
  bool is_settled() const { return runs_without_recording_ > 1; }
  Turn judge();
  void begin_wait();
  std::int64_t scaled(std::int64_t amount, int more_tries = 0) const;

  std::int64_t loss_ = 0;
  std::int64_t allowance_ = costs::grant;
  std::int64_t link_allowance_ = costs::link_grant;
  std::int64_t plain_cost_ = 1;
  std::int64_t calls_judged_ = 0;  // Since the last recording.
  std::int64_t wait_ = 0;          // In calls.
  std::int64_t runs_without_recording_ = 0;
  std::int64_t trip_credit_ = 0;
  std::int64_t borrowed_ = 0;
  int tries_ = 0;
  int top_ups_ = 0;
  bool was_short_ = false;  // In this try, something has not been recorded for want of allowance, or been handed over.
  bool is_resting_ = false;
};

}  // namespace rp::capture
