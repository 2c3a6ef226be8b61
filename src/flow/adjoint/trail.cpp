#include "flow/adjoint/trail.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace rp::flow {

std::size_t Trail::point_before(Value value) const {
  const auto after = std::ranges::upper_bound(points, codegen::number_of(value), {}, &Point::first_register);
  return static_cast<std::size_t>(after - points.begin()) - 1;
}

std::size_t Trail::anchor_of(std::size_t point) const {
  while (anchors_[point] != point) point = anchors_[point];
  return point;
}

void Trail::connect() {
  anchors_.resize(points.size());
  std::iota(anchors_.begin(), anchors_.end(), 0);
  std::vector<std::vector<std::size_t>> origins(points.size());
  for (const Way& way : ways) origins[way.to].push_back(way.from);
  for (bool merged = true; std::exchange(merged, false);) {
    for (std::size_t point = 1; point + 1 < points.size(); ++point) {
      if (points[point].is_step || anchors_[point] != point) continue;
      std::vector<std::size_t>& from = origins[point];
      for (std::size_t& origin : from) origin = anchor_of(origin);
      std::erase(from, point);
      if (std::ranges::count(from, from[0]) < std::ssize(from)) continue;
      anchors_[point] = from[0];
      merged = true;
    }
  }
  for (std::size_t way = 0; way < ways.size(); ++way) {
    if (anchors_[ways[way].to] != ways[way].to) continue;
    ways[way].from = anchor_of(ways[way].from);
    points[ways[way].from].ways_out.push_back(way);
    points[ways[way].to].ways_in.push_back(way);
  }
}

std::size_t Trail::position_of(Value value) const {
  const auto found = positions_.find(value);
  return found != positions_.end() ? found->second : none;
}

std::size_t Trail::hold(std::size_t point, Value value, DType dtype) {
  const auto [entry, is_new] = positions_.try_emplace(value, held.size());
  if (is_new) held.push_back({value, is_float(dtype) ? dtype : DType::Int64});
  return points[point].needs.emplace_back(entry->second);
}

// Of several ways round, it counts one whose trips have least else to push. That of an outer loop starts the counters
// of an inner one again. Of the rest it takes the likeliest.
void Trail::add_counter(std::size_t point, Emitter& forward) {
  std::vector<std::size_t>& ways_in = points[point].ways_in;
  const auto replaces = [&](const Move& move) { return move.step == Value::None && position_of(move.to) != none; };
  const auto counted = std::ranges::min_element(ways_in, {}, [&](std::size_t way) {
    return std::tuple(ways[way].from < point, std::ranges::count_if(ways[way].moves, replaces),
                      -static_cast<std::int64_t>(ways[way].regular_work), ways[way].from != point);
  });
  if (counted == ways_in.end() || ways[*counted].from < point) return;
  std::rotate(ways_in.begin(), counted, counted + 1);
  const Value counter = forward.variable(DType::Int64);
  points[point].counter = hold(point, counter, DType::Int64);
  for (const std::size_t way : ways_in)
    ways[way].moves.push_back({counter, Value::None, way == ways_in[0] ? forward.constant(1) : Value::None});
}

// By point, what some earlier step and some later one both need, with no new value between them.
std::vector<BitSet> Trail::find_spans(const std::vector<BitSet>& replaced) const {
  const BitSet nothing(held.size());
  std::vector<BitSet> made(points.size(), nothing);
  BitSet assigned = nothing;
  for (const BitSet& each : replaced) assigned.merge(each);
  for (std::size_t i = 0; i < held.size(); ++i) {
    if (!assigned.contains(i)) made[anchor_of(point_before(held[i].value))].insert(i);
  }
  std::vector<BitSet> spans(points.size(), nothing);
  for (std::size_t point = 0; point < points.size(); ++point) {
    for (const std::size_t need : points[point].needs) spans[point].insert(need);
  }
  std::vector<BitSet> live = spans;
  const auto spread = [&](const BitSet& from, std::size_t way, BitSet& to, const auto& passes) {
    bool grew = false;
    from.each([&](std::size_t i) {
      if (to.contains(i) || replaced[way].contains(i) || !passes(i)) return;
      to.insert(i);
      grew = true;
    });
    return grew;
  };
  for (bool grew = true; std::exchange(grew, false);) {
    for (std::size_t point = points.size(); point-- > 0;) {
      for (const std::size_t way : points[point].ways_out)
        grew |= spread(live[ways[way].to], way, live[point], [&](std::size_t i) { return !made[point].contains(i); });
    }
  }
  for (bool grew = true; std::exchange(grew, false);) {
    for (std::size_t point = 0; point < points.size(); ++point) {
      for (const std::size_t way : points[point].ways_in)
        grew |=
            spread(spans[ways[way].from], way, spans[point], [&](std::size_t i) { return live[point].contains(i); });
    }
  }
  return spans;
}

void Trail::place_pushes(Emitter& forward) {
  for (std::size_t point = 0; point < points.size(); ++point) add_counter(point, forward);
  for (std::size_t point = points.size(); point-- > 0;) {  // A step comes from an earlier point.
    for (const std::size_t way : points[point].ways_in) {
      for (const Move& move : ways[way].moves) {
        if (is_register(move.step) && position_of(move.to) != none) hold(point, move.step, DType::Int64);
      }
    }
  }
  std::vector<BitSet> replaced(ways.size(), BitSet(held.size()));
  for (const Point& point : points) {
    for (const std::size_t way : point.ways_in) {
      for (const Move& move : ways[way].moves) {
        if (move.step == Value::None && position_of(move.to) != none) replaced[way].insert(position_of(move.to));
      }
    }
  }
  const std::vector<BitSet> spans = find_spans(replaced);
  for (std::size_t position = 0; position < points.size(); ++position) {
    Point& point = points[position];
    point.holds = spans[position];
    spans[position].each([&](std::size_t i) {
      const auto keeps = [&](std::size_t way) { return spans[ways[way].to].contains(i) && !replaced[way].contains(i); };
      if (point.is_step && std::ranges::none_of(point.ways_out, keeps)) {
        point.holds.erase(i);
        return ways[point.ways_in[0]].pushed.push_back(i);
      }
      for (const std::size_t way : point.ways_out) {
        const auto move = std::ranges::find(ways[way].moves, held[i].value, &Move::to);
        if (!keeps(way)) {
          ways[way].pushed.push_back(i);
        } else if (move != ways[way].moves.end()) {
          ways[way].undone.push_back(*move);
        }
      }
    });
    const std::size_t first = point.counter != none ? 1 : 0;
    for (std::size_t i = first; i < point.ways_in.size() && point.ways_in.size() > first + 1; ++i)
      ways[point.ways_in[i]].number = i;
  }
  lay_out_ending();
}

void Trail::lay_out_ending() {
  for (std::size_t position = points.size(); position-- > 0;) {
    Point& point = points[position];
    const auto ends = [&](std::size_t way) { return ways[way].to > position && points[ways[way].to].ending != none; };
    if (!std::ranges::all_of(point.ways_out, ends)) continue;
    std::int64_t words = 0;
    for (const std::size_t way : point.ways_in) words = std::max(words, ways[way].word_count());
    point.ending = ending_words += static_cast<std::size_t>(words);
  }
}

}  // namespace rp::flow
