#include "flow/lower/bundles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <tuple>

#include "core/one_of.h"

namespace rp::flow {
namespace {

constexpr int most_unwritten = 200;  // In a row, since they are written by recursion.

// The ways of making a bundle that are no kernel.
constexpr std::int32_t from_scalar = -1;
constexpr std::int32_t from_lane = -2;

// True if the sign of a zero in this input can change only the sign of a zero in the result.
bool takes_loose(Kernel kernel, std::size_t input) {
  using enum Kernel;
  return is_one_of(kernel, Add, Subtract, Multiply, Negative, Where, Abs) || is_comparison(kernel) ||
         (kernel == Divide && input == 0);
}

// True if the strong zeros of the result follow from those of the inputs. A sum is -0 only if both terms are.
bool follows_masks(Kernel kernel) { return is_one_of(kernel, Kernel::Gate, Kernel::Add, Kernel::Where, Kernel::Copy); }

Value expand(Emitter& emitter, const Operation& operation, DType width, const std::array<Value, 3>& inputs) {
  return emitter.expand(*vector_formula(operation, width), width,
                        {Copies{inputs[0]}, Copies{inputs[1]}, Copies{inputs[2]}}, 1)[0];
}

}  // namespace

Bundles::Id Bundles::add(const Bundle& bundle) {
  bundles_.push_back(bundle);
  return static_cast<Id>(bundles_.size() - 1);
}

Item Bundles::add(Value vector, const BundleForm& form) { return {{}, add({.form = form, .loose = vector})}; }

const Item& Bundles::leader(const Item& a, const Item& b) const {
  const auto rank = [&](const Item& item) { return item.is_bundled() && form(item).count > 0 ? form(item).rank : -1; };
  return rank(b) > rank(a) ? b : a;
}

// A bundle that is broadcast leads several groups. One that is not used whole leads none, since the work on its other
// lanes might raise flags.
std::vector<Group> Bundles::group(const Row& leaders) const {
  std::vector<Group> groups;
  std::vector<std::tuple<Id, std::int32_t, std::uint32_t>> led;
  for (std::uint32_t position = 0; const Item& item : leaders) {
    if (item.is_bundled() && form(item).count > 0) {
      led.emplace_back(item.bundle, item.lane, position);
    } else {
      groups.push_back({{}, {position}});
    }
    ++position;
  }
  std::ranges::sort(led);
  for (auto first = led.begin(), end = first; first != led.end(); first = end) {
    const Id id = std::get<0>(*first);
    end = std::find_if(first, led.end(), [&](const auto& entry) { return std::get<0>(entry) != id; });
    const BundleForm& form = bundles_[id].form;
    const std::ptrdiff_t uses = (end - first) / form.count;
    bool is_whole = uses * form.count == end - first;
    for (auto entry = first; entry != end && is_whole; ++entry)
      is_whole = std::get<1>(*entry) == (entry - first) / uses;
    for (auto entry = first; entry != (is_whole ? first + uses : end); ++entry) {
      Group& group = groups.emplace_back(Group{is_whole ? form : BundleForm{}});
      for (int lane = 0; lane < std::ssize(group.positions()); ++lane)
        group.lanes[lane] = std::get<2>(entry[lane * uses]);
    }
  }
  return groups;
}

Item Bundles::join(const BundleForm& form, DType dtype, std::span<const Item> items) {
  const Item& first = items[0];
  const bool is_in_vector = form.count > 0 && first.is_bundled() && this->form(first).dtype == form.dtype;
  bool is_alike = true;
  bool is_in_order = is_in_vector && this->form(first).count == form.count;
  for (std::int32_t lane = 0; const Item& item : items) {
    is_alike = is_alike && item == first;
    is_in_order = is_in_order && item == Item{{}, first.bundle, lane++};
  }
  if (is_in_order) return first;
  if (is_alike) return is_in_vector ? Item{{}, lane_in_all(first.bundle, first.lane)} : Item{element(first, dtype)};
  std::vector<Value> scalars;
  for (const Item& item : items) {
    const Value scalar = element(item, dtype).value;
    scalars.push_back(dtype == DType::Bool ? masks_.of_condition(form.dtype, scalar) : scalar);
  }
  return add(emitter_.pack(form.dtype, scalars), form);
}

void Bundles::split(const Group& group, const Item& result, Row& row) {
  for (std::int32_t lane = 0; const std::uint32_t position : group.positions()) {
    row[position] = {result.element, result.bundle, result.is_bundled() ? lane++ : 0};
  }
}

Element Bundles::element(const Item& item, DType dtype) {
  if (!item.is_bundled()) return item.element;
  const DType width = form(item).dtype;
  const Value scalar = masks_.lane(width, exact(item.bundle), item.lane);
  if (dtype != DType::Bool) return {scalar};
  const Value one_or_zero = emitter_.compute(FloatOp::And, width, scalar, emitter_.real(1, width));
  return {emitter_.compare(Test::Less, width, emitter_.real(0, width), one_or_zero)};
}

Bundles::Id Bundles::bundle_of(const Item& item, DType dtype, DType width) {
  if (item.is_bundled()) return item.bundle;
  const Value scalar = item.element.value;
  const auto [found, is_new] = made_.try_emplace({from_scalar, static_cast<std::int32_t>(scalar),
                                                  static_cast<std::int32_t>(dtype), static_cast<std::int32_t>(width)});
  if (!is_new) return found->second;
  const Value value = dtype == DType::Bool ? masks_.of_condition(width, scalar) : scalar;
  return found->second = add({.form = {width}, .scalar = value});
}

Bundles::Id Bundles::lane_in_all(Id source, int lane) {
  const Bundle& from = bundles_[source];
  if (from.form.count <= 1) return source;
  const auto [found, is_new] = made_.try_emplace({from_lane, source, lane});
  if (is_new) found->second = add({{from.form.dtype}, {Kernel::Copy}, {source}, lane, {}, from.is_exact, from.depth});
  return found->second;
}

Item Bundles::compute(const Operation& operation, const Items& inputs) {
  const auto* bundled = std::ranges::find_if(inputs, &Item::is_bundled);
  if (bundled == inputs.end()) {
    return {flow::compute(emitter_, operation, {inputs[0].element, inputs[1].element, inputs[2].element})};
  }
  const DType width = form(*bundled).dtype;
  std::array<Id, 3> ids{-1, -1, -1};
  for (std::size_t i = 0; i < operation.count; ++i) ids[i] = bundle_of(inputs[i], operation.inputs[i], width);
  const auto [found, is_new] = made_.try_emplace({static_cast<std::int32_t>(operation.kernel), ids[0], ids[1], ids[2]});
  if (is_new) found->second = make(operation, ids, width);
  return {{}, found->second};
}

void Bundles::compute_in_turns(const Operation& operation, std::span<Item> items) {
  for (std::size_t first = 0; first < items.size(); first += codegen::max_copies) {
    const int copies = static_cast<int>(std::min<std::size_t>(items.size() - first, codegen::max_copies));
    Copies vectors{};
    for (int copy = 0; copy < copies; ++copy) vectors[copy] = exact(items[first + copy].bundle);
    vectors = flow::compute_in_turns(emitter_, operation, operation.output, {vectors}, copies);
    for (int copy = 0; copy < copies; ++copy) items[first + copy] = add(vectors[copy], form(items[first + copy]));
  }
}

bool Bundles::is_constant(Id id, double number) {
  return bundles_[id].scalar == emitter_.real(number, bundles_[id].form.dtype);
}

// True if the product is a zero wherever the factor is.
bool Bundles::keeps_zeros_of(Id product, Id factor) const {
  const Bundle& made = bundles_[product];
  if (product == factor) return true;
  if (made.inputs[0] != factor) return false;
  if (made.operation.kernel != Kernel::Multiply) return made.operation.kernel == Kernel::Negative;
  const std::optional<std::int64_t> bits = emitter_.known(bundles_[made.inputs[1]].scalar);
  return bits &&
         (made.form.dtype == DType::Float64 ? std::isfinite(std::bit_cast<double>(*bits))
                                            : std::isfinite(std::bit_cast<float>(static_cast<std::int32_t>(*bits))));
}

Bundles::Id Bundles::make(const Operation& operation, const std::array<Id, 3>& inputs, DType width) {
  const Kernel kernel = operation.kernel;
  if (kernel == Kernel::Add || kernel == Kernel::Multiply) {
    const double identity = kernel == Kernel::Add ? -0.0 : 1;
    if (is_constant(inputs[0], identity)) return inputs[1];
    if (is_constant(inputs[1], identity)) return inputs[0];
  }
  Bundle made{.form = {width}, .operation = operation, .inputs = inputs, .is_exact = kernel != Kernel::Gate};
  for (std::size_t i = 0; i < operation.count; ++i) {
    const Bundle& given = bundles_[inputs[i]];
    if (std::pair(given.form.count, given.form.rank) > std::pair(made.form.count, made.form.rank))
      made.form = given.form;
    if (!given.is_exact && takes_loose(kernel, i) && operation.output != DType::Bool && kernel != Kernel::Abs)
      made.is_exact = false;
    made.depth = std::max(made.depth, given.depth + 1);
  }
  const Id id = add(made);
  if (made.depth < most_unwritten) return id;
  loose(id);
  exact(id);
  bundles_[id].depth = 0;
  return id;
}

// For a choice between a strong zero and a loose value, the mask of the lanes that get the value. Otherwise None.
Value Bundles::passage(const Bundle& choice) {
  if (choice.operation.kernel != Kernel::Where || choice.is_exact) return Value::None;
  const auto [condition, a, b] = choice.inputs;
  return is_constant(a, -0.0) ? denial(condition) : is_constant(b, -0.0) ? loose(condition) : Value::None;
}

// The test for a strong zero is whether a gate lets 1 through.
Value Bundles::denial(Id condition) {
  const Bundle test = bundles_[condition];
  const DType width = test.form.dtype;
  const auto [a, b, c] = test.inputs;
  if (test.lane >= 0) return masks_.lane_in_all(width, denial(a), test.lane);
  const bool tests_gate = test.operation.kernel == Kernel::Equal && is_constant(b, 0) &&
                          bundles_[a].operation.kernel == Kernel::Gate && is_constant(bundles_[a].inputs[1], 1);
  return tests_gate ? flows(a) : masks_.inverse(width, loose(condition));
}

Value Bundles::loose(Id id) {
  const Bundle bundle = bundles_[id];
  if (bundle.loose != Value::None) return bundle.loose;
  const Kernel kernel = bundle.operation.kernel;
  const DType width = bundle.form.dtype;
  const auto [a, b, c] = bundle.inputs;
  const auto masked = [&](Id value, const auto& mask) {
    const Value vector = loose(value);
    return masks_.select(width, mask(), vector, emitter_.real(0, width));
  };
  Value vector = Value::None;
  if (bundle.scalar != Value::None) {
    vector = masks_.in_all(width, bundle.scalar);
  } else if (bundle.lane >= 0) {
    vector = masks_.lane_in_all(width, loose(a), bundle.lane);
  } else if (kernel == Kernel::Gate) {
    vector = keeps_zeros_of(b, a) ? loose(b) : masked(b, [&] { return flows(id); });
  } else if (const Value passes = passage(bundle); passes != Value::None) {
    const Id kept = is_constant(b, -0.0) ? c : b;
    const Bundle& inner = bundles_[kept];
    const bool masks_twice = inner.operation.kernel == Kernel::Gate && inner.loose == Value::None;
    vector = masks_twice ? masked(inner.inputs[1], [&] { return flows(id); }) : masked(kept, [&] { return passes; });
  } else {
    std::array<Value, 3> vectors{};
    for (std::size_t i = 0; i < bundle.operation.count; ++i)
      vectors[i] = takes_loose(kernel, i) ? loose(bundle.inputs[i]) : exact(bundle.inputs[i]);
    vector = expand(emitter_, bundle.operation, width, vectors);
  }
  return bundles_[id].loose = vector;
}

Value Bundles::exact(Id id) {
  const Bundle bundle = bundles_[id];
  if (bundle.is_exact) return loose(id);
  if (bundle.exact != Value::None) return bundle.exact;
  const DType width = bundle.form.dtype;
  if (follows_masks(bundle.operation.kernel)) {
    const Value strong = emitter_.real(-0.0, width);
    const Value weak = emitter_.compute(FloatOp::Subtract, width, loose(id), strong);
    const Value vector = masks_.select(width, flows(id), weak, strong);
    return bundles_[id].exact = vector;
  }
  std::array<Value, 3> vectors{};
  for (std::size_t i = 0; i < bundle.operation.count; ++i) vectors[i] = exact(bundle.inputs[i]);
  return bundles_[id].exact = expand(emitter_, bundle.operation, width, vectors);
}

Value Bundles::flows(Id id) {
  const Bundle bundle = bundles_[id];
  if (bundle.flows != Value::None) return bundle.flows;
  const Kernel kernel = bundle.operation.kernel;
  const DType width = bundle.form.dtype;
  const auto [a, b, c] = bundle.inputs;
  Value mask = Value::None;
  if (bundle.is_exact || !follows_masks(kernel)) {
    // As an integer, -0 is the least.
    mask = emitter_.compute(FloatOp::LessBits, width, emitter_.real(-0.0, width), exact(id));
  } else if (kernel == Kernel::Gate) {
    mask = flows(a);
  } else if (kernel == Kernel::Copy) {
    mask = masks_.lane_in_all(width, flows(a), bundle.lane);
  } else if (kernel == Kernel::Add) {
    const Value first = flows(a);
    mask = masks_.either(width, first, flows(b));
  } else if (const Value passes = passage(bundle); passes != Value::None) {
    mask = masks_.both(width, passes, flows(is_constant(b, -0.0) ? c : b));
  } else {
    const std::array masks{loose(a), flows(b), flows(c)};
    mask = masks_.select(width, masks[0], masks[1], masks[2]);
  }
  return bundles_[id].flows = mask;
}

}  // namespace rp::flow
