#include "flow/flag_search.h"

#include <algorithm>
#include <new>
#include <optional>

#include "cpu/loops/array.h"
#include "reprise/threads.h"
#include "schedule/backup.h"
#include "tensor/primitive.h"

namespace rp::flow {
namespace {

using schedule::Backup;

constexpr std::int64_t first_few_polls = 16;
// A run may have passed so many Polls between two reports, and more for its time if it had vectors and threads.
constexpr std::int64_t usual_polls_between_reports = 4096;
constexpr std::int64_t most_polls_per_nanosecond = 8;
// A run is at least this long for each byte that it saves, so that a loop over a large array takes linear time.
constexpr std::int64_t bytes_per_microsecond = 1000;
constexpr std::chrono::microseconds unlimited = std::chrono::microseconds::max();

std::vector<std::byte> bytes_in(const Tensor& x) {
  std::vector<std::byte> bytes(static_cast<std::size_t>(x.size() * item_size(x.dtype())));
  if (!bytes.empty()) ops::copy_out(x, bytes.data(), x.dtype());
  return bytes;
}

bool is_same(const FlowValue& a, const FlowValue& b) {
  const auto* x = std::get_if<Tensor>(&a);
  const auto* y = std::get_if<Tensor>(&b);
  if (x == nullptr || y == nullptr) return x == y && std::get<Bits>(a) == std::get<Bits>(b);
  return x->is(*y) || (x->shape() == y->shape() && bytes_in(*x) == bytes_in(*y));
}

bool is_same_outcome(const FlowOutcome& a, const FlowOutcome& b) {
  return a.exit == b.exit && a.rows == b.rows && std::ranges::equal(a.values, b.values, is_same) &&
         std::ranges::equal(a.logged, b.logged, is_same);
}

class Search {
 public:
  Search(FlagSearch& search, const RunFor& run, FlowOutcome& outcome)
      : search_(search), run_(run), outcome_(outcome), plan_{search.heeded, search.expects_flag ? first_few_polls : 0} {
    plan_.shares = &shares_;
  }

  void begin(std::chrono::microseconds time, std::span<const cpu::Array> written, bool keeps_tape) {
    search_.written_bytes = Backup::bytes_for(written);
    if (search_.written_bytes <= search_.most_saved_bytes && save(written)) {
      time = std::max(time, std::chrono::microseconds(search_.written_bytes / bytes_per_microsecond));
    }
    const auto start = std::chrono::steady_clock::now();
    plan_.can_restart = backup_.has_value();
    search_.found = run(time);
    plan_.can_restart = false;
    if (is_spoilt_) {
      restore();
      shares_.clear();
      search_.found = run(time);
    }
    plan_.is_repeat = true;
    if (search_.found == 0 || outcome_.is_short_of_memory) return;
    const std::chrono::nanoseconds taken = std::chrono::steady_clock::now() - start;
    most_polls_ = usual_polls_between_reports + taken.count() * most_polls_per_nanosecond * num_threads();
    if (backup_) return go_back();
    if (keeps_tape || search_.undo != nullptr || !save(written)) return;

    // A loop that reads no element before it writes it, as most that fill an array do, can start again where it ended.
    FlowOutcome first = std::move(outcome_);
    const std::int64_t reports = reports_;
    plan_.stops_at = reports + 1;
    if (run(unlimited) != 0 && reports_ == reports && is_same_outcome(first, outcome_) && backup_->is_current()) {
      return go_back();
    }
    backup_->restore();
    outcome_ = std::move(first);
  }

 private:
  bool save(std::span<const cpu::Array> written) {
    try {
      backup_.emplace(written);
    } catch (const std::bad_alloc&) {
      return false;
    }
    return true;
  }

  FloatFlags run(std::chrono::microseconds time) {
    FlagStop own = plan_;
    take_float_flags();
    run_(time, &own);
    reports_ = own.reports;
    is_spoilt_ = own.is_spoilt;
    return take_float_flags() & search_.heeded;
  }

  void restore() {
    backup_->restore();
    if (search_.undo != nullptr) search_.undo();
  }

  void go_back() {
    if (reports_ >= plan_.alert_until) {
      plan_.alert_from = reports_;
      plan_.stops_at = reports_ + most_polls_;
      restore();
      if (const FloatFlags first = run(unlimited); first != 0) search_.found = first;
    }
    restore();
    search_.ends_before_flag = true;
    if (reports_ == 0) {
      outcome_ = {};
      return;
    }
    plan_.stops_at = reports_;
    run(unlimited);
  }

  FlagSearch& search_;
  const RunFor& run_;
  FlowOutcome& outcome_;
  FlagStop plan_;
  std::vector<FlagStop::Share> shares_;
  std::int64_t most_polls_ = 0;  // Between two reports of the first run.
  std::int64_t reports_ = 0;     // In the last run.
  bool is_spoilt_ = false;       // That run.
  std::optional<Backup> backup_;
};

}  // namespace

void search_for_flag(FlagSearch& search, const RunFor& run, std::chrono::microseconds time, FlowOutcome& outcome,
                     std::span<const cpu::Array> written, bool keeps_tape) {
  Search(search, run, outcome).begin(time, written, keeps_tape);
}

}  // namespace rp::flow
