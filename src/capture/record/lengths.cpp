#include "capture/record/lengths.h"

#include <algorithm>

namespace rp::capture {

Lengths::Tensors Lengths::tensors_at(std::uint64_t site) const {
  const auto found = tensors_.find(site);
  return found != tensors_.end() ? found->second.state : Tensors::None;
}

void Lengths::set_tensors_at(std::uint64_t site, Tensors state) {
  tensors_[site].state = state;
  has_scripts_ = has_scripts_ || state == Tensors::Scripted;
}

void Lengths::sight_tensors(std::uint64_t site, std::uint64_t shapes) {
  TensorSighting& sighting = tensors_.try_emplace(site, TensorSighting{shapes}).first->second;
  if (sighting.state == Tensors::Steady && sighting.shapes != shapes) sighting.state = Tensors::Changing;
}

void Lengths::declare(std::int64_t length, std::int64_t most) {
  declared_[length] = most;
  vary_between_calls = true;
}

bool Lengths::is_unfamiliar(std::int64_t length) const {
  if (are_declared()) return declared_.contains(length);
  if (length <= longest_unrolled) return false;
  const auto seen = first_calls_.find(length);
  return seen == first_calls_.end() || seen->second == call_;
}

// A graph that is recorded on fewer than two elements does not show which axis they lie on.
bool Lengths::varies(std::int64_t length) const {
  return length > 1 && !rows_change_ && (present_.contains(length) || is_new(length));
}

bool Lengths::varies(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](std::int64_t length) { return varies(length); });
}

void Lengths::note_varying(std::int64_t length) {
  present_.insert(length);
  longest_ = std::max(longest_, length);
}

void Lengths::meet(const Shape& shape) {
  constexpr std::size_t most_remembered = 4096;
  for (const std::int64_t length : shape) {
    if (first_calls_.size() < most_remembered) first_calls_.try_emplace(length, call_);
  }
}

bool Lengths::sight(std::uint64_t path, const Shape& shape, Place place) {
  auto [found, is_first] = sightings_.try_emplace(path);
  Sighting& sighting = found->second;
  is_first = is_first || sighting.shape.size() != shape.size();
  bool any_varies = false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t length = shape[axis];
    const std::uint64_t bit = std::uint64_t{1} << axis;
    const bool is_another_trips = !is_first && sighting.call == call_ && sighting.shape[axis] != length;
    const bool is_inner = axis > 0 && place != Place::SliceInLoop;
    const bool is_inherited = !is_inner && length > 1 && present_.contains(length);
    if (place != Place::Plain && (is_another_trips || (is_first && is_inherited))) sighting.varying_axes |= bit;
    if ((sighting.varying_axes & bit) != 0 || (place == Place::Plain && is_inherited) || is_new(length)) {
      note_varying(length);
      any_varies = any_varies || length > 1;
      rows_change_ = rows_change_ || is_inner;
    }
  }
  meet(shape);
  are_carried_ = are_carried_ || (place == Place::CarriedInLoop && sighting.varying_axes == 1);
  sighting.shape = shape;
  sighting.call = call_;
  return any_varies && !rows_change_;
}

bool Lengths::sight_count(std::uint64_t site, std::int64_t count) {
  Sighting& sighting = sightings_.try_emplace(site, Sighting{{count}}).first->second;
  if (sighting.shape[0] != count || are_declared()) sighting.varying_axes = 1;
  if (sighting.varying_axes != 0) note_varying(count);
  return sighting.varying_axes != 0;
}

std::optional<std::int64_t> Lengths::bound_for(const Shape& shape) const {
  constexpr std::int64_t headroom = 4;
  constexpr std::int64_t fewest_rows = 64;
  constexpr std::int64_t most_spare_elements = std::int64_t{1} << 22;
  if (shape.empty() || shape[0] < 2 || element_count(shape) == 0) return std::nullopt;
  if (are_declared()) return is_new(shape[0]) ? std::optional(declared_.at(shape[0])) : std::nullopt;
  const auto is_steady = [&](const auto& entry) {
    const Sighting& sighting = entry.second;
    return sighting.varying_axes != 1 && !sighting.shape.empty() && sighting.shape[0] == shape[0];
  };
  if (std::any_of(shape.begin() + 1, shape.end(), [&](std::int64_t length) { return is_new(length); }))
    return std::nullopt;
  if (!is_new(shape[0]) && (!are_carried_ || std::ranges::any_of(sightings_, is_steady))) return std::nullopt;
  const std::int64_t most_rows = most_spare_elements / (element_count(shape) / shape[0]);
  const std::int64_t usual = std::min(headroom * std::max(longest_, fewest_rows), most_rows);
  return std::max(usual >= 2 * shape[0] ? usual : headroom * shape[0], longest_);
}

}  // namespace rp::capture
