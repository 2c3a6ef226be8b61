#include "codegen/loops/guesses.h"

#include <algorithm>

#include "core/one_of.h"

namespace rp::codegen {
namespace {

std::int64_t work_in(const Trip::Node& node) {
  return std::ranges::count_if(node.code,
                               [](const Instruction& each) { return is_one_of(each.op, Op::Load, Op::Float); });
}

// By node: on the longest path from there to the end of the trip.
std::vector<std::int64_t> work_ahead(const Trip& trip) {
  std::vector<std::int64_t> work(trip.nodes.size());
  for (int node = trip.last() - 1; node >= Trip::head; --node) {
    for (const int next : trip[node].next) work[node] = std::max(work[node], work[next]);
    work[node] += work_in(trip[node]);
  }
  return work;
}

// The first node from this one on that heads a loop or forks, or that has work if `must_idle`.
int end_of_straight_path(const Trip& trip, int node, bool must_idle) {
  while (!trip.is_head(node) && trip[node].next.size() == 1 && !(must_idle && work_in(trip[node]) > 0))
    node = trip[node].next[0];
  return node;
}

}  // namespace

std::vector<Trip::Guess> guess_inside(const Nest& nest, std::span<const Value> variables) {
  const Terms& terms = nest.terms;
  const Trip& trip = terms.trip();
  const std::vector<std::int64_t> work = work_ahead(trip);
  const auto is_variable = [&](const Sum::Part& part) { return std::ranges::count(variables, part.value) > 0; };
  std::vector<Trip::Guess> guesses;
  for (int node = Trip::head; node < trip.size(); ++node) {
    if (!trip[node].branch || trip[node].branch->source != DType::Int64) continue;
    const Instruction& branch = terms[nest.conditions[node]].instruction;
    const Sum excess = terms.sum_of(branch.inputs[0]).minus(terms.sum_of(branch.inputs[1]));
    const std::optional<std::int64_t> growth = terms.growth(excess);
    if (!growth) continue;
    const auto [taken, other] = std::pair(work[trip[node].next[0]], work[trip[node].next[1]]);
    // A test that no loop changes may be an option, which is as likely to go one way as the other.
    const bool is_on_counter = *growth != 0 || std::ranges::any_of(excess.parts, is_variable);
    if (*growth != 0 && traits(branch.test).relation == Test::Equal) {
      guesses.push_back({trip[node].origin, branch.test == Test::NotEqual});
    } else if (taken != other && (is_on_counter || std::min(taken, other) == 0)) {
      guesses.push_back({trip[node].origin, taken > other});
    }
  }
  return guesses;
}

std::vector<Trip::Guess> guess_first_finds(const Trip& trip) {
  std::vector<Trip::Guess> guesses;
  for (int node = Trip::head; node < trip.size(); ++node) {
    const Trip::Node& each = trip[node];
    if (!each.branch || each.loop == Trip::head || !is_float(each.branch->source)) continue;
    const bool leaves_if_taken = trip.leaves(node, each.next[0]);
    if (leaves_if_taken == trip.leaves(node, each.next[1])) continue;
    const int after = end_of_straight_path(trip, each.next[leaves_if_taken ? 0 : 1], false);
    if (after > node && trip.is_head(after) &&
        end_of_straight_path(trip, each.next[leaves_if_taken ? 1 : 0], true) == each.loop)
      guesses.push_back({each.origin, leaves_if_taken});
  }
  return guesses;
}

}  // namespace rp::codegen
