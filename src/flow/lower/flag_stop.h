// Stops a flow at a Poll once a floating-point flag has been raised, or at a Poll that an earlier run has found.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "core/float_state.h"

namespace rp::flow {

// A flow reports to it at one Poll in thousands, or at each. Runs from one state make the same reports, as long as
// their flag stops ask for the same.
struct FlagStop {
  static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

  // The trips of a loop that ran on the pool, which make no reports. The count and the fuel tell when.
  struct Share {
    const void* loop;
    std::int64_t reports;
    std::int64_t fuel;
    std::int64_t end;
  };

  FloatFlags heeded = 0;
  // Every Poll reports while the count is below the first of these, or has reached the second.
  std::int64_t alert_until = 0;
  std::int64_t alert_from = never;
  std::int64_t stops_at = never;
  std::vector<Share>* shares = nullptr;  // The first run notes them, and the others repeat them.
  bool is_repeat = false;
  // The run can be made again from its entry. So shared trips need no copy of their rows, and if one fails, the run is
  // spoilt and stops.
  bool can_restart = false;
  bool is_spoilt = false;

  std::int64_t reports = 0;  // Those that found no flag.

  bool is_alert() const { return reports < alert_until || reports >= alert_from; }
  std::optional<std::int64_t> shared_until(const void* loop, std::int64_t fuel) const {
    const auto found = std::ranges::lower_bound(*shares, reports, {}, &Share::reports);
    const bool is_now =
        found != shares->end() && found->loop == loop && found->reports == reports && found->fuel == fuel;
    return is_now && !is_alert() ? std::optional(found->end) : std::nullopt;
  }
  // False makes the Poll fail.
  bool report() { return !is_spoilt && (FloatState().flags() & heeded) == 0 && ++reports < stops_at; }
};

}  // namespace rp::flow
