// Keeps the elements of small steps side by side in vectors, where they get the same work.
//
// A bundle is a vector that holds one element of several examples or tangents. Steps are still written element by
// element. Those results that draw on the lanes of one bundle are computed together, and make another. So it does not
// matter how a step has reshaped or transposed its operands.
//
// Gates are put off. A bundle has a `loose` vector, whose zeros may have either sign, and a mask of the lanes that are
// no strong zeros. Arithmetic needs only the first, and most bundles share the second. The two are put together where
// the sign can show, which gives the bits of the kernels. Nothing is written until it is needed, which keeps lives
// short.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "flow/lower/elements.h"
#include "flow/lower/masks.h"

namespace rp::flow {

// An element in registers of its own, a lane of a bundle, or all of a bundle.
struct Item {
  Element element;
  std::int32_t bundle = -1;
  std::int32_t lane = 0;

  bool is_bundled() const { return bundle >= 0; }
  friend bool operator==(const Item&, const Item&) = default;
};
using Items = std::array<Item, 3>;
using Row = std::vector<Item>;

// What a bundle is, apart from its values. Copies of its last element fill the other lanes, and raise no other flags.
struct BundleForm {
  DType dtype = DType::Float64;  // A Bool is a mask of this width.
  int count = 0;                 // Zero if all lanes are alike.
  int rank = 0;                  // Where two bundles meet, the result follows the higher.

  friend bool operator==(const BundleForm&, const BundleForm&) = default;
};

// Positions in a step's result that are computed together. With no count in its form, it is one that is computed alone.
struct Group {
  static constexpr std::size_t most_lanes = 16;

  BundleForm form;
  std::array<std::uint32_t, most_lanes> lanes{};

  std::span<const std::uint32_t> positions() const {
    return {lanes.data(), static_cast<std::size_t>(std::max(form.count, 1))};
  }
};

// It serves straight code: what it has written must have run wherever it is used again.
class Bundles {
 public:
  explicit Bundles(Emitter& emitter) : emitter_(emitter), masks_(emitter) {}

  Item add(Value vector, const BundleForm& form);
  const BundleForm& form(const Item& item) const { return bundles_[item.bundle].form; }

  // The one that a result of both should follow.
  const Item& leader(const Item& a, const Item& b) const;
  // Each position is in one group. `leaders` are what the results should follow.
  std::vector<Group> group(const Row& leaders) const;
  // One operand for the whole group. `at` gives that of a position.
  template <class At>
  Item join(const Group& group, DType dtype, const At& at) {
    std::array<Item, Group::most_lanes> items;
    for (std::size_t lane = 0; const std::uint32_t position : group.positions()) items[lane++] = at(position);
    return join(group.form, dtype, std::span(items).first(group.positions().size()));
  }
  Item join(const BundleForm& form, DType dtype, std::span<const Item> items);
  static void split(const Group& group, const Item& result, Row& row);

  // As `flow::compute`. If an input is a bundle, the operation must have a formula for its dtype.
  Item compute(const Operation& operation, const Items& inputs);
  // Applies a function of one float to bundles, in place.
  void compute_in_turns(const Operation& operation, std::span<Item> items);

  Element element(const Item& item, DType dtype);
  Value vector(const Item& item, DType dtype, DType width) { return exact(bundle_of(item, dtype, width)); }

 private:
  using Id = std::int32_t;

  struct Bundle {
    BundleForm form;
    // How it is made: by an operation, or with a `lane` of its input or a `scalar` in every lane.
    Operation operation{Kernel::Copy};
    std::array<Id, 3> inputs{-1, -1, -1};
    int lane = -1;
    Value scalar = Value::None;
    bool is_exact = true;  // Its loose vector is.
    int depth = 0;         // Of the bundles that writing it may write first.

    Value loose = Value::None;
    Value exact = Value::None;
    Value flows = Value::None;  // Set in each lane that is not -0.
  };

  Id add(const Bundle& bundle);
  Id bundle_of(const Item& item, DType dtype, DType width);
  Id lane_in_all(Id source, int lane);
  Id make(const Operation& operation, const std::array<Id, 3>& inputs, DType width);
  bool is_constant(Id id, double number);
  bool keeps_zeros_of(Id product, Id factor) const;

  Value loose(Id id);
  Value exact(Id id);
  Value flows(Id id);
  Value denial(Id condition);
  Value passage(const Bundle& choice);

  Emitter& emitter_;
  Masks masks_;
  std::vector<Bundle> bundles_;
  std::map<std::array<std::int32_t, 4>, Id> made_;  // By a kernel or another way of making one, and its operands.
};

}  // namespace rp::flow
