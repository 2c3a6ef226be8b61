#include "capture/link/writer.h"

#include <algorithm>
#include <bit>

#include "capture/link/arrays.h"
#include "capture/link/numbers.h"
#include "capture/numpy/objects.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using flow::ScalarId;

// The first word of a key is a kernel, or else negative.
constexpr std::int64_t truth_key = -1;

// Their levels, the oldest first. A tangent is in its own batches, and in those that were opened within its derivative.
std::vector<int> batches_of(const autograd::Wrapping& wrapping, const autograd::Wrapping::Part& part) {
  using autograd::LevelSet;
  LevelSet derivatives = 0;
  LevelSet levels = 0;
  for (const autograd::Wrapping::Part& other : wrapping.parts) {
    derivatives |= other.tangent_in;
    const LevelSet older = other.tangent_in ^ part.tangent_in;
    const LevelSet parting = std::bit_floor(older);
    if (older == 0 || (parting & part.tangent_in) != 0) levels |= other.levels & ~(older == 0 ? 0 : parting - 1);
  }
  std::vector<int> batches;
  for (levels &= ~derivatives; levels != 0; levels &= levels - 1) batches.push_back(std::countr_zero(levels));
  return std::ssize(batches) == part.batch_shape.size() ? batches : std::vector<int>();
}

}  // namespace

ScalarId Writer::new_scalar(DType dtype) {
  flow.scalars.push_back({dtype});
  return static_cast<ScalarId>(flow.scalars.size() - 1);
}

flow::ArrayId Writer::new_array(flow::Array array, const autograd::Wrapping& wrapping) {
  const auto id = static_cast<flow::ArrayId>(flow.arrays.size());
  flow.arrays.push_back(array);
  if (wrapping.is_plain()) return id;
  wrappings_[id] = wrapping;
  for (const autograd::Wrapping::Part& part : wrapping.parts) {
    std::vector<ScalarId> extents(array.extents.empty() ? 0 : part.batch_shape.size(), ScalarId::None);
    extents.insert(extents.end(), array.extents.begin(), array.extents.end());
    flow.arrays.push_back({array.dtype, ops::joined(part.batch_shape, array.shape),
                           ops::joined(part.batch_strides, array.strides), std::move(extents),
                           batches_of(wrapping, part)});
    for (ScalarId& extent : array.extents) extent = extent != ScalarId::None ? new_scalar(DType::Int64) : extent;
  }
  return id;
}

flow::Array Writer::with_varying_axis(flow::Array array, int axis, std::int64_t most) {
  array.extents.resize(array.shape.size(), ScalarId::None);
  array.extents[axis] = new_scalar(DType::Int64);
  array.shape[axis] = most;
  return array;
}

flow::ArrayId Writer::new_array_like(flow::ArrayId model) {
  flow::Array array = flow[model];
  for (ScalarId& extent : array.extents) extent = extent != ScalarId::None ? new_scalar(DType::Int64) : extent;
  return new_array(std::move(array), wrapping_of(model));
}

// Its strides must be the same at every length, and those of a batch are not.
std::optional<std::int64_t> Writer::bound_for(PyObject* object, const Tensor& tensor) const {
  if (lengths == nullptr || !is_array(object) || tensor.is_batched()) return std::nullopt;
  const Strides& strides = tensor.strides();
  for (int axis = 1; axis < tensor.ndim(); ++axis) {
    if (tensor.shape()[axis] > 1 && std::abs(strides[axis]) >= std::abs(strides[0])) return std::nullopt;
  }
  return lengths->bound_for(tensor.shape());
}

const autograd::Wrapping& Writer::wrapping_of(flow::ArrayId array) const {
  static const autograd::Wrapping plain;
  const auto found = wrappings_.find(array);
  return found != wrappings_.end() ? found->second : plain;
}

std::vector<flow::Variable> Writer::parts_of(flow::Variable variable) const {
  const auto* array = std::get_if<flow::ArrayId>(&variable);
  if (array == nullptr || wrapping_of(*array).is_plain()) return {variable};
  std::vector<flow::Variable> parts;
  for (std::size_t i = 1; i <= wrapping_of(*array).parts.size(); ++i) {
    parts.emplace_back(static_cast<flow::ArrayId>(static_cast<std::size_t>(*array) + i));
  }
  return parts;
}

std::vector<autograd::LevelSet> Writer::keep_only_parts() {
  std::vector<autograd::LevelSet> levels(flow.arrays.size());
  for (const auto& [array, wrapping] : wrappings_) {
    flow.arrays[static_cast<std::size_t>(array)] = {};
    for (auto next = static_cast<std::size_t>(array); const auto& part : wrapping.parts) levels[++next] = part.levels;
  }
  return levels;
}

void Writer::add_for_parts(const flow::Select& select) {
  const std::vector<flow::Variable> sources = parts_of(select.source);
  for (std::size_t i = 0; const flow::Variable output : parts_of(select.output)) {
    flow::Select part{std::get<flow::ArrayId>(output), std::get<flow::ArrayId>(sources[i++]), select.subscripts};
    const int batch_rank = flow[part.source].shape.size() - flow[select.source].shape.size();
    part.subscripts.insert(part.subscripts.begin(), batch_rank, {});
    add(std::move(part));
  }
}

void Writer::add_for_parts(const flow::Review& review) {
  const std::vector<flow::Variable> sources = parts_of(review.source);
  for (std::size_t i = 0; const flow::Variable output : parts_of(review.output)) {
    add(flow::Review{std::get<flow::ArrayId>(output), std::get<flow::ArrayId>(sources[i++]), review.offset});
  }
}

ScalarId Writer::constant(DType dtype, const flow::Bits& bits) {
  const auto [found, is_new] = constants_.try_emplace({dtype, bits}, static_cast<ScalarId>(flow.scalars.size()));
  if (is_new) flow.scalars.push_back({dtype, true, bits});
  return found->second;
}

ScalarId Writer::integer(std::int64_t value) { return constant(DType::Int64, bits_of(value)); }

std::optional<std::int64_t> Writer::constant_integer(ScalarId scalar) const {
  if (!flow[scalar].is_constant || flow[scalar].dtype != DType::Int64) return std::nullopt;
  return element_in<std::int64_t>(flow[scalar].value);
}

Term Writer::variable_of(const Term& term) {
  if (!term.is_fixed()) return term;
  if (hoister.is_in_place(term)) return pointer_to(term);
  const auto known = std::ranges::find_if(
      imports, [&](const Import& each) { return each.source == term && each.variable.kind != Term::Kind::Pointer; });
  if (known != imports.end()) return known->variable;
  PyObject* object = hoister.value(term);
  Term variable;
  if (const std::optional<Tensor> tensor = array_in(object)) {
    variable = array_term(*tensor, Py_TYPE(object));
    flow::Array array{tensor->dtype(), tensor->shape(), tensor->strides()};
    if (const std::optional<std::int64_t> most = bound_for(object, *tensor)) array = with_varying_axis(array, 0, *most);
    variable.index = static_cast<std::int32_t>(new_array(std::move(array), present_wrapping(*tensor)));
  } else if (const std::optional<flow::Bits> bits = unbox(object)) {
    const DType dtype = dtype_of_number(Py_TYPE(object)).value_or(DType::Bool);
    if (term.is_constant()) return Term::number(constant(dtype, *bits), Py_TYPE(object));
    variable = Term::number(new_scalar(dtype), Py_TYPE(object));
  } else {
    return term;
  }
  hoister.type(term);
  return imports.emplace_back(Import{term, variable}).variable;
}

// A guard on a class of the user's would keep it alive. Each region has its own.
Term Writer::pointer_to(const Term& fixed) {
  const auto known = std::ranges::find_if(
      imports, [&](const Import& each) { return each.source == fixed && each.variable.kind == Term::Kind::Pointer; });
  if (known != imports.end()) return known->variable;
  PyObject* object = hoister.value(fixed);
  if (is_immutable(Py_TYPE(object))) hoister.type(fixed);
  const Term pointer = Term::pointer(new_scalar(DType::Int64), Py_TYPE(object));
  return imports.emplace_back(Import{fixed, pointer, hoister.is_in_place(fixed) || PyTuple_CheckExact(object)})
      .variable;
}

std::optional<std::int32_t> Writer::recall(const Key& key) const {
  constexpr std::size_t horizon = 1024;  // So that a long region takes linear time.
  const auto first = knowledge_.end() - static_cast<std::ptrdiff_t>(std::min(horizon, knowledge_.size()));
  const auto found = std::ranges::find(first, knowledge_.end(), key, &Knowledge::value_type::first);
  return found != knowledge_.end() ? std::optional(found->second) : std::nullopt;
}

ScalarId Writer::compute(flow::Compute compute, DType dtype) {
  Key key{static_cast<std::int64_t>(compute.kernel), compute.checked ? 1 : 0, static_cast<std::int64_t>(dtype)};
  for (const ScalarId input : compute.inputs) key.push_back(static_cast<std::int64_t>(input));
  if (const std::optional<std::int32_t> known = recall(key)) return static_cast<ScalarId>(*known);
  compute.output = new_scalar(dtype);
  learn(std::move(key), static_cast<std::int32_t>(compute.output));
  add(compute);
  return compute.output;
}

ScalarId Writer::compute(Kernel kernel, ScalarId a, ScalarId b, ScalarId c) {
  const DType last = flow[kernel == Kernel::Where ? c : a].dtype;
  return compute({.kernel = kernel, .inputs = {a, b, c}}, output_type(kernel, last));
}

ScalarId Writer::compute_checked(Kernel kernel, ScalarId a, ScalarId b) {
  return compute({kernel, true, ScalarId::None, {a, b, ScalarId::None}}, output_type(kernel, flow[a].dtype));
}

ScalarId Writer::convert(ScalarId scalar, DType dtype, bool checked) {
  constexpr std::int64_t largest_exact = std::int64_t{1} << 53;
  if (flow[scalar].dtype == dtype) return scalar;
  const std::optional<std::int64_t> value = constant_integer(scalar);
  if (value && dtype == DType::Float64 && *value >= -largest_exact && *value <= largest_exact) {
    return constant(dtype, bits_of(static_cast<double>(*value)));
  }
  const std::int64_t digits = 8 * item_size(dtype) - (is_unsigned(dtype) ? 0 : 1);
  if (value && is_integer(dtype) && *value >= 0 && (digits == 64 || *value >> digits == 0))
    return constant(dtype, bits_of(*value));
  return compute({Kernel::Copy, checked, ScalarId::None, {scalar, ScalarId::None, ScalarId::None}}, dtype);
}

void Writer::assume(const flow::Check& check) {
  learn({truth_key, static_cast<std::int64_t>(check.condition)}, check.expected ? 1 : 0);
}

bool Writer::is_settled(const flow::Check& check) const {
  const flow::Scalar& condition = flow[check.condition];
  const std::optional<std::int32_t> known = condition.is_constant
                                                ? std::optional<std::int32_t>(element_in<bool>(condition.value))
                                                : recall({truth_key, static_cast<std::int64_t>(check.condition)});
  if (known && (*known != 0) != check.expected) throw Unlinkable{};
  return known.has_value();
}

void Writer::check(ScalarId condition, bool expected) {
  if (is_settled({condition, expected})) return;
  add(flow::Check{condition, expected});
  assume({condition, expected});
}

void Writer::fork(ScalarId condition, bool expected) {
  if (is_settled({condition, expected})) return;
  fork_at_next({condition, expected});
  check(condition, expected);
}

void Writer::roll_back(const Mark& mark) {
  hoister.roll_back(mark.hoisted);
  imports.resize(mark.imports);
  knowledge_.resize(mark.knowledge);
  draft = {};
}

}  // namespace rp::capture
