// Which lengths of arrays a jitted function has seen vary. It only steers what is recorded and linked: whether a
// recording holds for another length is decided by `LengthUses` and by the recorded nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "reprise/shape.h"

namespace rp::capture {

class Lengths {
 public:
  // Up to this, code for each length is much quicker than code for all, and there are few lengths to meet.
  static constexpr std::int64_t longest_unrolled = 16;

  bool vary_between_calls = false;  // So many have been met that any new one is taken to vary.
  bool leaves_rigid_calls = false;  // A call that needs such a length itself runs for real.
  int stretched_transforms = 0;     // How many recordings have held a transform whole, for any length.

  // For an export, whose user says what varies: an array from outside that has this many rows may have up to `most`.
  // Only such lengths are then new, and every count that the data decides varies.
  void declare(std::int64_t length, std::int64_t most);
  bool are_declared() const { return !declared_.empty(); }

  // What is known of the tensors of the regions that start at one site.
  enum class Tensors : std::uint8_t { None, Steady, Changing, Scripted, Unscriptable };
  Tensors tensors_at(std::uint64_t site) const;
  void set_tensors_at(std::uint64_t site, Tensors state);
  // `shapes` is a hash of those that a recording's operations gave.
  void sight_tensors(std::uint64_t site, std::uint64_t shapes);
  bool has_scripts() const { return has_scripts_; }

  enum class Place : std::uint8_t { Plain, SliceInLoop, CarriedInLoop };
  // Notes the shape of an array from outside a region, by the reads that lead to it. True if a length varies.
  bool sight(std::uint64_t path, const Shape& shape, Place place);
  // Notes only that these lengths have been met.
  void meet(const Shape& shape);
  // The same as `sight` for a number of elements that the data decides, such as those that a mask chooses.
  bool sight_count(std::uint64_t site, std::int64_t count);

  // Each call, and each trip of a loop, has lengths of its own.
  void begin_call(std::int64_t number) {
    if (std::exchange(call_, number) != number) begin_trip();
  }
  void begin_trip() {
    if (!present_.empty()) present_.clear();
    rows_change_ = false;
  }
  void note_varying(std::int64_t length);
  bool are_varying() const { return !present_.empty(); }
  bool varies(std::int64_t length) const;
  bool varies(const Shape& shape) const;
  // True if it is too long to unroll, and no earlier call has met it.
  bool is_unfamiliar(std::int64_t length) const;

  // The most rows for which a flow should serve an array from outside, unless it should serve only this shape.
  std::optional<std::int64_t> bound_for(const Shape& shape) const;

 private:
  struct Sighting {
    Shape shape;
    std::int64_t call = 0;
    std::uint64_t varying_axes = 0;
  };

  struct TensorSighting {
    std::uint64_t shapes = 0;
    Tensors state = Tensors::Steady;
  };

  bool is_new(std::int64_t length) const { return vary_between_calls && is_unfamiliar(length); }

  std::unordered_map<std::uint64_t, Sighting> sightings_;
  std::unordered_map<std::int64_t, std::int64_t> first_calls_;  // By length.
  std::unordered_map<std::uint64_t, TensorSighting> tensors_;   // By site.
  std::unordered_map<std::int64_t, std::int64_t> declared_;     // The bound of each length.
  std::unordered_set<std::int64_t> present_;
  std::int64_t call_ = 0;
  std::int64_t longest_ = 0;
  bool rows_change_ = false;  // An inner axis varies, and with it the strides, so only this shape can be recorded.
  bool has_scripts_ = false;
  bool are_carried_ = false;  // A loop hands an array of varying length from one region to the next.
};

}  // namespace rp::capture
