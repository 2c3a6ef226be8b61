#include "capture/jit/budget.h"

namespace rp::capture {

std::int64_t Budget::scaled(std::int64_t amount, int more_tries) const {
  constexpr int most_quadruplings = 4;
  return amount << (2 * std::min(tries_ + more_tries, most_quadruplings));
}

// A few calls are too few to judge by, unless they lose a great deal.
Budget::Turn Budget::judge() {
  constexpr std::int64_t enough_calls = 10;
  if (!is_resting_ && loss_ > (calls_judged_ > enough_calls ? costs::loss_over_calls : costs::loss_at_once)) {
    rest();
    return Turn::FirstRest;
  }
  if (wait_ == 0 && was_short_) begin_wait();
  if (wait_ > 0 && --wait_ == 0) return Turn::Retry;
  return is_resting_ ? Turn::Rest : Turn::Capture;
}

void Budget::begin_wait() {
  constexpr std::int64_t usual_wait = 4096;
  constexpr std::int64_t shortest_wait = 64;
  constexpr int most_quadruplings = 14;
  const std::int64_t cost_of_try = std::max<std::int64_t>(loss_, 0) + scaled(costs::grant, 1);
  wait_ = std::max(was_short_ ? costs::wait_per_try * cost_of_try / plain_cost_ : 0,
                   (was_short_ ? shortest_wait : usual_wait) << (2 * std::min(tries_, most_quadruplings)));
}

void Budget::rest() {
  is_resting_ = true;
  begin_wait();
}

bool Budget::may_record() {
  was_short_ = was_short_ || allowance_ <= 0;
  return allowance_ > 0;
}

void Budget::borrow(double trips) {
  const double credit = std::min(trips * static_cast<double>(trip_credit_), static_cast<double>(largest_allowance));
  const std::int64_t more = std::max<std::int64_t>(static_cast<std::int64_t>(credit) - borrowed_, 0);
  borrowed_ += more;
  allowance_ += more;
}

void Budget::pay_for_recording(std::int64_t expense, std::int64_t charge) {
  calls_judged_ = runs_without_recording_ = 0;
  allowance_ -= charge;
  link_allowance_ += costs::links_per_recording * (expense - charge) + charge;
}

void Budget::earn_link(std::int64_t loss) {
  const std::int64_t earned = loss * (is_settled() ? costs::links_per_lasting_loss : costs::links_per_loss);
  link_allowance_ = std::min(link_allowance_ + earned, largest_link_allowance);
}

// While paths are being found, each link may cost twice the last, and the next paths need their recordings.
bool Budget::leaves_room(std::int64_t charge) const {
  if (is_settled()) return charge <= std::max(allowance_, costs::top_up);
  return 2 * charge <= std::max(allowance_ - costs::top_up, costs::top_up);
}

void Budget::pay_for_link(std::int64_t expense, std::int64_t charge) {
  link_allowance_ -= expense;
  allowance_ -= charge;
}

void Budget::note_hand_over() {
  was_short_ = true;
  if (allowance_ >= costs::top_up || top_ups_ == costs::top_ups) return;
  ++top_ups_;
  allowance_ = costs::top_up;
}

std::int64_t Budget::patience() const { return 2 * scaled(costs::grant); }

void Budget::renew() {
  ++tries_;
  allowance_ = std::max(allowance_, scaled(costs::grant));
  if (is_resting_) loss_ = 0;
  calls_judged_ = borrowed_ = wait_ = top_ups_ = 0;
  was_short_ = is_resting_ = false;
}

}  // namespace rp::capture
