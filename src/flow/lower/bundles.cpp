#include "flow/lower/bundles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <tuple>

#include "core/one_of.h"

namespace rp::flow {
namespace {

// The ways of making a bundle that are no kernel.
constexpr std::int32_t from_scalar = -1;
constexpr std::int32_t from_lane = -2;

// True if the sign of a zero in this input can change only the sign of a zero in the result.
bool takes_loose(Kernel kernel, std::size_t input) {
  using enum Kernel;
  return is_one_of(kernel, Add, Subtract, Multiply, Negative, Where, Abs) || is_comparison(kernel) ||
         (kernel == Divide && input == 0);
}

}  // namespace

Bundles::Id Bundles::add(const Bundle& bundle) {
  bundles_.push_back(bundle);
  return static_cast<Id>(bundles_.size() - 1);
}

Item Bundles::add(Value vector, const BundleForm& form) { return {{}, add({form, vector, vector})}; }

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
    for (auto entry = first; entry != end && is_whole; ++entry) is_whole = std::get<1>(*entry) == (entry - first) / uses;
    for (auto entry = first; entry != (is_whole ? first + uses : end); ++entry) {
      Group& group = groups.emplace_back(Group{is_whole ? form : BundleForm{}});
      for (int lane = 0; lane < std::ssize(group.positions()); ++lane) group.lanes[lane] = std::get<2>(entry[lane * uses]);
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
    scalars.push_back(dtype == DType::Bool
                          ? emitter_.choose(scalar, form.dtype, full_mask(form.dtype), emitter_.real(0, form.dtype))
                          : scalar);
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
  const Value scalar = lane_of(exact(item.bundle), width, item.lane);
  if (dtype != DType::Bool) return {scalar};
  const Value one_or_zero = emitter_.compute(FloatOp::And, width, scalar, emitter_.real(1, width));
  return {emitter_.compare(Test::Less, width, emitter_.real(0, width), one_or_zero)};
}

Bundles::Id Bundles::bundle_of(const Item& item, DType dtype, DType width) {
  if (item.is_bundled()) return item.bundle;
  Value scalar = item.element.value;
  const auto [found, is_new] = made_.try_emplace(
      {from_scalar, static_cast<std::int32_t>(scalar), static_cast<std::int32_t>(dtype), static_cast<std::int32_t>(width)});
  if (!is_new) return found->second;
  if (dtype == DType::Bool) scalar = emitter_.choose(scalar, width, full_mask(width), emitter_.real(0, width));
  return found->second = add(in_all_lanes(scalar, width), {width}).bundle;
}

Bundles::Id Bundles::lane_in_all(Id source, int lane) {
  const Bundle from = bundles_[source];
  if (from.form.count <= 1) return source;
  const auto [found, is_new] = made_.try_emplace({from_lane, source, lane});
  if (!is_new) return found->second;
  const DType width = from.form.dtype;
  const Value loose = in_all_lanes(lane_of(from.loose, width, lane), width);
  return found->second = add({{width}, loose, from.is_exact() ? loose : Value::None, {}, {Kernel::Copy}, {source}, lane});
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
  return bundles_[id].exact == emitter_.real(number, bundles_[id].form.dtype);
}

// True if the product is a zero wherever the factor is.
bool Bundles::keeps_zeros_of(Id product, Id factor) const {
  const Bundle& made = bundles_[product];
  if (product == factor) return true;
  if (made.inputs[0] != factor) return false;
  if (made.operation.kernel != Kernel::Multiply) return made.operation.kernel == Kernel::Negative;
  const std::optional<std::int64_t> bits = emitter_.known(bundles_[made.inputs[1]].exact);
  return bits && (made.form.dtype == DType::Float64 ? std::isfinite(std::bit_cast<double>(*bits))
                                                    : std::isfinite(std::bit_cast<float>(static_cast<std::int32_t>(*bits))));
}

Bundles::Id Bundles::make(const Operation& operation, const std::array<Id, 3>& inputs, DType width) {
  const Kernel kernel = operation.kernel;
  const auto [a, b, c] = inputs;
  if (kernel == Kernel::Add || kernel == Kernel::Multiply) {
    const double identity = kernel == Kernel::Add ? -0.0 : 1;
    if (is_constant(a, identity)) return b;
    if (is_constant(b, identity)) return a;
  }
  Bundle made{.form = {width}, .operation = operation, .inputs = inputs};
  for (const Id input : std::span(inputs).first(operation.count)) {
    const BundleForm& given = bundles_[input].form;
    if (std::pair(given.count, given.rank) > std::pair(made.form.count, made.form.rank)) made.form = given;
  }
  if (kernel == Kernel::Gate) {
    made.flows = flows(a);
    made.loose = bundles_[b].loose;
    if (!keeps_zeros_of(b, a)) made.loose = select(width, made.flows, made.loose, emitter_.real(0, width));
    return add(made);
  }
  std::array<Value, 3> vectors{};
  bool is_exact = true;
  for (std::size_t i = 0; i < operation.count; ++i) {
    vectors[i] = takes_loose(kernel, i) ? bundles_[inputs[i]].loose : exact(inputs[i]);
    is_exact = is_exact && vectors[i] == bundles_[inputs[i]].exact;
  }
  made.loose = expand(operation, width, vectors);
  if (is_exact || operation.output == DType::Bool || kernel == Kernel::Abs) made.exact = made.loose;
  return add(made);
}

Value Bundles::exact(Id id) {
  const Bundle bundle = bundles_[id];
  if (bundle.exact != Value::None) return bundle.exact;
  const DType width = bundle.form.dtype;
  Value vector = Value::None;
  if (is_one_of(bundle.operation.kernel, Kernel::Gate, Kernel::Add, Kernel::Where, Kernel::Copy)) {
    const Value strong = emitter_.real(-0.0, width);
    vector = select(width, flows(id), emitter_.compute(FloatOp::Subtract, width, bundle.loose, strong), strong);
  } else {
    std::array<Value, 3> vectors{};
    for (std::size_t i = 0; i < bundle.operation.count; ++i) vectors[i] = exact(bundle.inputs[i]);
    vector = expand(bundle.operation, width, vectors);
  }
  return bundles_[id].exact = vector;
}

Value Bundles::flows(Id id) {
  const Bundle bundle = bundles_[id];
  if (bundle.flows != Value::None) return bundle.flows;
  const DType width = bundle.form.dtype;
  const auto [a, b, c] = bundle.inputs;
  const auto is_loose = [&](Kernel kernel) { return !bundle.is_exact() && bundle.operation.kernel == kernel; };
  Value mask = Value::None;
  if (is_loose(Kernel::Add)) {
    const Value first = flows(a);
    mask = either(width, first, flows(b));
  } else if (is_loose(Kernel::Where)) {
    const Value first = flows(b);
    mask = select(width, bundles_[a].exact, first, flows(c));
  } else if (is_loose(Kernel::Copy)) {
    mask = in_all_lanes(lane_of(flows(a), width, bundle.lane), width);
  } else {
    const Value is_strong = emitter_.compute(FloatOp::EqualBits, width, exact(id), emitter_.real(-0.0, width));
    mask = emitter_.compute(FloatOp::Xor, width, is_strong, full_mask(width));
  }
  return bundles_[id].flows = mask;
}

Value Bundles::expand(const Operation& operation, DType width, const std::array<Value, 3>& inputs) {
  if (operation.kernel == Kernel::Where) return select(width, inputs[0], inputs[1], inputs[2]);
  return emitter_.expand(*vector_formula(operation, width), width,
                         {Copies{inputs[0]}, Copies{inputs[1]}, Copies{inputs[2]}}, 1)[0];
}

Value Bundles::lane_of(Value vector, DType width, int lane) {
  if (codegen::is_constant(vector)) return vector;
  std::vector<Value>& scalars = unpacked_[vector];
  if (scalars.empty()) scalars = emitter_.unpack(width, vector, static_cast<std::size_t>(emitter_.lanes(width)));
  return scalars[lane];
}

Value Bundles::in_all_lanes(Value scalar, DType width) {
  if (codegen::is_constant(scalar)) return scalar;
  Value& vector = broadcasts_[scalar];
  if (vector == Value::None) vector = emitter_.broadcast(width, scalar);
  return vector;
}

// The tangents of a step soon depend on the same inputs, so most unions have been made before.
Value Bundles::either(DType width, Value a, Value b) {
  if (emitter_.known(a)) std::swap(a, b);
  if (const std::optional<std::int64_t> bits = emitter_.known(b)) return *bits == 0 ? a : b;
  const auto terms_of = [&](Value mask) -> const std::vector<Value>& {
    const auto [found, is_new] = united_.try_emplace(mask, 1, mask);
    if (is_new) unions_[found->second] = mask;
    return found->second;
  };
  std::vector<Value> terms;
  std::ranges::set_union(terms_of(a), terms_of(b), std::back_inserter(terms));
  const auto [found, is_new] = unions_.try_emplace(terms);
  if (is_new) united_[found->second = emitter_.compute(FloatOp::Or, width, a, b)] = std::move(terms);
  return found->second;
}

Value Bundles::select(DType width, Value mask, Value a, Value b) {
  if (const std::optional<std::int64_t> bits = emitter_.known(mask)) return *bits != 0 ? a : b;
  if (a == b) return a;
  Value& chosen = selected_[{mask, a, b}];
  if (chosen != Value::None) return chosen;
  return chosen = emitter_.known(b) == 0 ? emitter_.compute(FloatOp::And, width, mask, a)
                                         : emitter_.compute(FloatOp::Select, width, mask, a, b);
}

Value Bundles::full_mask(DType width) { return emitter_.constant(width == DType::Float32 ? 0xFFFFFFFF : std::int64_t{-1}); }

}  // namespace rp::flow
