#include "capture/record/tensors.h"

#include <algorithm>

#include "capture/costs.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/parts.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/watch.h"
#include "reprise/elementwise.h"
#include "tensor/level.h"
#include "tensor/recorder.h"
#include "tensor/storage.h"

namespace rp::capture {

void TensorTrack::begin() {
  if (!recording_ && !ledger_.is_dry_run) recording_ = std::make_unique<replay::Recording>();
}

void TensorTrack::use(PyObject* tensor) {
  begin();
  const Known* known = ledger_.find(tensor);
  if (known == nullptr || !recording_ || !inputs_.insert(known->where).second) return;
  ledger_.before_change(tensor);  // Any operation may write to it.
  recording_->add_input(bridge::tensor_of(tensor));
  region_.inputs.push_back(known->where);
  input_ports_.emplace_back(Form::Tensor, bridge::tensor_of(tensor));
}

Tensor TensorTrack::add_input(PyObject* object, const Known& known) {
  Tensor tensor;
  {
    const replay::Recording::Pause pause;
    tensor = numpy::to_tensor(ledger_.original_of(object));
  }
  if (!tensor.defined()) return {};
  shadowed_[object] = {Ref::borrow(object), tensor, object};
  if (!recording_) return tensor;
  recording_->add_input(tensor);
  region_.inputs.push_back(known.where);
  input_ports_.emplace_back(numpy::form_of(object), tensor);
  return tensor;
}

Tensor TensorTrack::shadow_of(PyObject* object) {
  begin();
  if (bridge::is_tensor(object)) {
    use(object);
    return bridge::tensor_of(object);
  }
  if (const auto found = shadowed_.find(object); found != shadowed_.end()) return found->second.tensor;
  const Known* known = ledger_.find(object);
  if (known == nullptr)
    return numpy::is_array(object) && private_shadows_.made(object) ? numpy::to_tensor(object) : Tensor();
  if (numpy::form_of(object) != Form::Number || known->followed) return add_input(object, *known);
  return run_time_scalar(object, known->where);
}

Ref TensorTrack::give(Tensor tensor, Form form, PyObject* viewed) {
  if (form == Form::Array) {
    const auto source = shadowed_.find(viewed);
    Ref array = numpy::to_object(tensor, form, viewed);
    if (source != shadowed_.end()) shadowed_[array] = {array, std::move(tensor), source->second.input};
    return array;
  }
  Ref scalar = numpy::unshared_value(tensor, form);
  const bool is_followed = numpy::is_wrapped(tensor);
  const bool has_twin = tensor.dtype() == DType::Bool && !is_followed;
  Known& known = ledger_.add_graph_value(scalar, has_twin ? numpy::to_object(tensor, form) : scalar);
  known.followed = is_followed;
  known.batched = tensor.is_batched();
  Tensor shadow = ops::alias(tensor, ops::layout_of(tensor));
  shadow.handle().writable = false;
  shadow.handle().weak = form == Form::Number;
  shadowed_[scalar] = {scalar, std::move(shadow)};
  return scalar;
}

bool TensorTrack::is_output(PyObject* object) {
  if (const Known* known = ledger_.find(object)) return known->in_graph;
  return bridge::is_tensor(object) ||
         (numpy::is_array(object) && (shadowed_.contains(object) || private_shadows_.made(object)));
}

PyObject* TensorTrack::base_of(PyObject* object) {
  if (!numpy::is_array(object)) return nullptr;
  if (const auto found = shadowed_.find(object); found != shadowed_.end()) return found->second.input;
  return numpy::root_of(object) != object ? numpy::root_of(object) : nullptr;
}

Register TensorTrack::output(PyObject* object, Register base) {
  const Tensor tensor = shadow_of(object);
  if (!recording_) return null_register;
  recording_->add_output(tensor);
  region_.output_forms.push_back(numpy::form_of(object));
  region_.output_bases.push_back(base);
  output_ports_.emplace_back(region_.output_forms.back(), tensor);
  return region_.outputs.emplace_back(ledger_.allocate());
}

Tensor TensorTrack::run_time_scalar(PyObject* number, Register where) {
  if (!recording_) return numpy::to_tensor(number);
  replay::ScalarValue value{};
  if (PyFloat_CheckExact(number)) {
    value.real = PyFloat_AS_DOUBLE(number);
  } else {
    if (!PyLong_CheckExact(number)) return {};
    int overflow = 0;
    value.integer = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow != 0) return {};
  }
  Tensor& scalar = scalars_[where];
  if (!scalar.defined()) {
    scalar = recording_->add_scalar(PyFloat_CheckExact(number) ? DType::Float64 : DType::Int64, value);
    region_.scalars.push_back(where);
  }
  return scalar;
}

std::optional<Tensor> TensorTrack::stand_in(PyObject* number) {
  const auto occurrence = std::find(unclaimed_.begin(), unclaimed_.end(), number);
  if (occurrence == unclaimed_.end() || numpy::form_of(number) != Form::Number) return std::nullopt;
  Tensor scalar = shadow_of(number);
  if (!scalar.defined()) return std::nullopt;
  unclaimed_.erase(occurrence);
  return scalar;
}

Ref TensorTrack::call(PyObject* operation, std::span<PyObject* const> arguments, PyObject* keywords,
                      std::span<PyObject* const> changing) {
  // It is too late to interrupt once the operation has run.
  for (PyObject* atom : changing) {
    const Known& known = *ledger_.find(atom);
    if (known.in_graph || known.followed) ledger_.pin(atom);
  }
  begin();
  const std::size_t nodes_before = node_count();
  unclaimed_.assign(changing.begin(), changing.end());
  const ops::Override source(bridge::scalar_source, unclaimed_.empty() ? nullptr : static_cast<ScalarSource*>(this));
  const std::size_t positional = arguments.size() - (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  Ref result = checked(vectorcall(operation, arguments.data(), positional, keywords));
  for (PyObject* atom : unclaimed_) ledger_.pin(atom);
  std::int64_t elements = 0;
  for (PyObject* object : arguments) {
    if (bridge::is_tensor(object)) elements = std::max(elements, bridge::tensor_of(object).size());
  }
  if (bridge::is_tensor(result)) elements = std::max(elements, bridge::tensor_of(result).size());
  has_tensor_operation = true;
  count_cost(node_count() - nodes_before, elements);
  return result;
}

void TensorTrack::count_cost(std::size_t nodes, std::int64_t elements, bool is_light) {
  work_ = std::max(work_, is_light ? Work::Light : Work::Heavy);
  light_saving_ += costs::light_call - costs::light_node * static_cast<std::int64_t>(nodes);
  eager_cost_ += costs::array_call +
                 static_cast<std::int64_t>(nodes) * (costs::array_node + elements / costs::elements_per_nanosecond);
}

std::int64_t TensorTrack::replay_cost() const { return eager_cost_ / costs::schedule_speed_up; }

std::int64_t TensorTrack::light_loss() const {
  return (region_.replay ? costs::light_schedule : 0) + (is_special_table_on_ ? costs::special_guard : 0) +
         costs::light_output * std::ssize(region_.outputs) - light_saving_;
}

bool TensorTrack::is_settled(PyObject* tensor) {
  return ledger_.find(tensor) != nullptr && !(recording_ && recording_->wrote_to_input());
}

void TensorTrack::require_settled(PyObject* tensor) {
  if (!is_settled(tensor)) throw Interruption{Reason::ValueRead, {}};
}

std::optional<bool> TensorTrack::steered_truth(PyObject* object) {
  Steering* steering = ledger_.steering();
  if (steering == nullptr || !replay::is_transform_open() || !is_output(object)) return std::nullopt;
  const Tensor value = shadow_of(object);
  if (!recording_ || value.size() != 1 || value.is_batched()) return std::nullopt;
  return recording_->suppose(astype(value, DType::Bool), [&](bool actual) { return steering->decide(actual); });
}

bool TensorTrack::is_table_on() {
  static PyObject* const subject = intern("whether np.errstate asks for no more than warnings");
  if (!is_table_on_) {
    is_table_on_ = ledger_.read({.kind = Action::Kind::Apply, .builtin = table_is_on}, {0, subject}) == Py_True;
  }
  return *is_table_on_;
}

bool TensorTrack::is_special_table_on() {
  static PyObject* const subject = intern("whether scipy.special.errstate ignores everything");
  if (!is_special_table_on_) {
    const Action action{.kind = Action::Kind::Apply, .builtin = special_table_is_on};
    is_special_table_on_ = ledger_.read(action, {0, subject}) == Py_True;
  }
  return *is_special_table_on_;
}

void TensorTrack::add_slice(PyObject* view) {
  slices_.insert(view);
  if (const Known* known = ledger_.find(view)) region_.lengths.slices.push_back(known->where);
}

void TensorTrack::fix_lengths(PyObject* object) {
  const bool is_array = numpy::is_array(object);
  if (ledger_.is_dry_run || (is_array ? numpy::shape_of(object).empty() : !bridge::is_tensor(object))) return;
  LengthUses& uses = region_.lengths;
  uses.pins_varying = varies(object) || uses.pins_varying;
  const auto shadowed = shadowed_.find(object);
  const bool views_input = shadowed != shadowed_.end() && shadowed->second.input != nullptr;
  if (const Known* known = ledger_.find(views_input ? shadowed->second.input : object)) {
    if (uses.rigid_inputs.empty() || uses.rigid_inputs.back() != known->where)
      uses.rigid_inputs.push_back(known->where);
    return;
  }
  // A tensor that was made here from an input has come from an operation, which has fixed that input.
  const Tensor tensor = shadow_of(object);
  if (tensor.defined() && recording_ && ops::memory_of(tensor).tag.recording == ops::recording_id())
    uses.rigid_buffers.push_back(ops::memory_of(tensor).tag.buffer);
}

bool TensorTrack::expect_stretching(bool is_seen_to_vary) {
  const bool stretches = is_seen_to_vary && may_stretch();
  region_.lengths.has_arrays = true;
  region_.lengths.stretches = region_.lengths.stretches || stretches;
  return stretches;
}

bool TensorTrack::varies(PyObject* object) {
  if (ledger_.is_dry_run || !numpy::is_array(object) || numpy::shape_of(object).empty()) return false;
  const std::optional<numpy::ArrayType> type = numpy::type_of_array(object);
  if (!type) return false;
  const Known* known = ledger_.find(object);
  if (known == nullptr) return expect_stretching(ledger_.lengths().varies(type->shape));
  const auto [sighted, is_new] = sighted_.try_emplace(object);
  if (is_new) {
    using enum Lengths::Place;
    const Lengths::Place place = !ledger_.in_loop ? Plain : slices_.contains(object) ? SliceInLoop : CarriedInLoop;
    sighted->second = ledger_.lengths().sight(known->path, type->shape, place);
  }
  return expect_stretching(sighted->second);
}

bool TensorTrack::size_varies(std::int64_t size) {
  using enum Lengths::Place;
  return expect_stretching(ledger_.lengths().sight(next_occurrence(), {size}, ledger_.in_loop ? SliceInLoop : Plain));
}

bool TensorTrack::count_varies(std::int64_t count) {
  const bool stretches = expect_stretching(ledger_.lengths().sight_count(next_occurrence(), count));
  region_.lengths.holds_count = region_.lengths.holds_count || !stretches;
  return stretches;
}

void TensorTrack::attach_shadows() {
  constexpr Py_ssize_t own_references = 3;  // Here, and twice in the ledger.
  if (!numpy::is_following()) return;
  numpy::settle_parts();
  for (const auto& [object, shadowed] : shadowed_) {
    if (shadowed.input == nullptr && Py_REFCNT(object) > own_references) numpy::attach(object, shadowed.tensor);
  }
}

void TensorTrack::add_watch() {
  const FloatFlags flags = recording_ ? recording_->watch(heard.calls) : 0;
  if (flags == 0 && heard.without_flags == numpy::Loudness::None) return;
  const replay::Recording::Pause pause;
  region_.watch = std::make_shared<numpy::Watch>(heard, flags, replay_cost());
}

Refusal TensorTrack::finish() {
  add_watch();
  LengthUses& uses = region_.lengths;
  uses.stretches = uses.stretches || (!region_.in_loop && uses.has_arrays && ledger_.lengths().vary_between_calls);
  if (!uses.stretches && !region_.in_loop) uses.rigid_inputs = {}, uses.rigid_buffers = {};
  if (!recording_) return {};
  scalars_.clear();
  region_.writes_arrays = recording_->wrote_to_input();
  replay::Recording::Result result = recording_->finish(region_.in_loop || uses.stretches);
  recording_.reset();
  region_.replay = std::move(result.replay);
  region_.fragment = std::move(result.fragment);
  if (region_.replay && !region_.follows)
    region_.direct = numpy::DirectReplay::of(region_, input_ports_, output_ports_);
  return region_.replay || region_.fragment ? Refusal() : result.refusal;
}

}  // namespace rp::capture
