#include "codegen/loops/overlaps.h"

#include <algorithm>
#include <utility>

namespace rp::codegen {
namespace {

using Stretch = Overlaps::Stretch;

constexpr std::size_t most_checks = 32;
constexpr std::int64_t most_distance = std::int64_t{1} << 40;

class Finder {
 public:
  explicit Finder(const Terms& terms) : terms_(terms) {}

  std::optional<Stretch> stretch_at(const Sum& address, DType dtype) const {
    const std::optional<std::int64_t> growth = terms_.growth(address);
    if (!growth || *growth <= -most_distance || *growth >= most_distance) return std::nullopt;
    return Stretch{address.plus(terms_.sum_of(terms_.count()), -*growth), item_size(dtype), *growth};
  }

  // All that a load may read whose indices are unknown but checked. Gives nothing if that is in the cell's own array,
  // which it would always meet.
  std::optional<Stretch> reach_of(Sum address, DType dtype, const Stretch& cell) const {
    std::int64_t spread = 0;
    for (const auto& [value, factor] : std::vector(address.parts)) {
      if (value == terms_.count() || terms_.is_fixed(value)) continue;
      const Instruction& index = terms_[value].instruction;
      if (index.op != Op::Index || !is_constant(index.inputs[1])) return std::nullopt;
      const std::int64_t last = std::max<std::int64_t>(terms_.sum_of(index.inputs[1]).constant - 1, 0);
      if (factor <= -most_distance || factor >= most_distance || last >= most_distance / std::abs(factor))
        return std::nullopt;
      spread += last * std::abs(factor);
      address = address.minus(Sum{{{value, factor}}, -last * std::min<std::int64_t>(factor, 0)});
    }
    const auto is_shared_base = [&](const Sum::Part& part) {
      return part.factor == 1 && cell.start.factor_of(part.value) == 1;
    };
    std::optional<Stretch> reach = stretch_at(address, dtype);
    if (!reach || (spread > 0 && std::ranges::any_of(address.parts, is_shared_base))) return std::nullopt;
    reach->bytes += spread;
    return reach;
  }

  // The other must not touch what the cell had from `least_lag` to `most_lag` trips before. Returns false if it does.
  bool separate(const Stretch& cell, const Stretch& other, int least_lag, int most_lag) {
    if (least_lag > most_lag) return true;
    Sum distance = other.start.minus(cell.start);
    if (cell.growth != other.growth) return keep_apart(cell, other);
    std::int64_t known = 0;
    if (distance.constant > -most_distance && distance.constant < most_distance)
      known = std::exchange(distance.constant, 0);
    if (distance == Sum()) {
      for (int lag = least_lag; lag <= most_lag; ++lag) {
        if (const std::int64_t gap = known + lag * cell.growth; gap > -other.bytes && gap < cell.bytes) return false;
      }
      return true;
    }
    const auto [near, far] = std::minmax({least_lag * cell.growth, most_lag * cell.growth});
    const Overlaps::Window window{std::move(distance), 1 - other.bytes - far - known, cell.bytes - 1 - near - known};
    const auto same = std::ranges::find(found.windows, window.distance, &Overlaps::Window::distance);
    if (same == found.windows.end()) return found.windows.push_back(window), true;
    same->least = std::min(same->least, window.least);
    same->most = std::max(same->most, window.most);
    return true;
  }

  Overlaps found;

 private:
  bool keep_apart(const Stretch& cell, const Stretch& other) {
    for (auto& [known_cell, known] : found.pairs) {
      const Sum gap = other.start.minus(known.start);
      if (known_cell.start != cell.start || known_cell.growth != cell.growth || known_cell.bytes < cell.bytes ||
          known.growth != other.growth || !gap.parts.empty() || gap.constant <= -most_distance ||
          gap.constant >= most_distance)
        continue;
      const std::int64_t before = std::min<std::int64_t>(gap.constant, 0);
      known = {known.start.plus(before), std::max(known.bytes, gap.constant + other.bytes) - before, known.growth};
      return true;
    }
    found.pairs.push_back({cell, other});
    return true;
  }

  const Terms& terms_;
};

// It begins a trip earlier, which is where a load that is behind the cell begins.
Stretch from_trip_before(const Stretch& cell) {
  return {cell.start.plus(-std::max<std::int64_t>(cell.growth, 0)), cell.bytes + std::abs(cell.growth), cell.growth};
}

}  // namespace

std::optional<Overlaps> Overlaps::of(const Nest& nest, int trips) {
  Finder finder(nest.terms);
  const auto first_of = [&](const Nest::Cell& cell) {
    const Nest::Cell* first = &cell;
    while (first->leader) first = &nest.cells[*first->leader];
    return first;
  };
  for (const Nest::Cell& cell : nest.cells) {
    const std::optional<Stretch> own = finder.stretch_at(cell.address, cell.store.dtype);
    if (!own || (own->growth != 0 && std::abs(own->growth) < own->bytes)) return std::nullopt;
    for (const Nest::Cell& other : nest.cells) {
      if (first_of(other) == first_of(cell) || (other.marks & cell.marks) == 0) continue;
      const std::optional<Stretch> its = finder.stretch_at(other.address, other.store.dtype);
      if (!its) return std::nullopt;
      const bool is_widened = cell.is_read_behind && its->growth != own->growth;
      if (!finder.separate(is_widened ? from_trip_before(*own) : *own, *its, 0,
                           cell.is_read_behind ? trips : trips - 1))
        return std::nullopt;
    }
    for (const Nest::Access& load : nest.loads) {
      if (!nest.terms[load.term].is_needed || (load.marks & cell.marks) == 0) continue;
      const int least_lag = load.follows_store || nest.terms.is_fixed(load.term) ? 0 : 1;
      if (least_lag == trips) continue;
      const std::optional<Stretch> its = finder.reach_of(load.address, load.source->dtype, *own);
      if (!its || !finder.separate(*own, *its, least_lag, trips - 1)) return std::nullopt;
    }
  }
  const bool is_cheap = finder.found.windows.size() + finder.found.pairs.size() <= most_checks;
  return is_cheap ? std::optional(std::move(finder.found)) : std::nullopt;
}

}  // namespace rp::codegen
