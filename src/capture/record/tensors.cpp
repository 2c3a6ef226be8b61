#include "capture/record/tensors.h"

#include <algorithm>

#include "capture/costs.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/parts.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/watch.h"
#include "capture/region/prelude_calls.h"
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
  script_.note_input(known->where, bridge::tensor_of(tensor));
  ledger_.lengths().meet(bridge::tensor_of(tensor).shape());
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
  script_.note_input(known.where, tensor);
  if (tensor.ndim() > 0 && known.where >= 0 && static_cast<std::size_t>(known.where) < ledger_.entry_size())
    region_.lengths.of_slots.emplace_back(known.where, tensor.shape()[0]);
  return tensor;
}

Tensor TensorTrack::shadow_of(PyObject* object) {
  script_.give_up();
  Tensor shadow = find_shadow(object);
  const Known* known = shadow.defined() || !PyComplex_CheckExact(object) ? nullptr : ledger_.find(object);
  // One that is followed and has no shadow is marked: a call that capture cannot see into has made it.
  if (known == nullptr || !recording_ || known->followed || numpy::is_followed(object)) return shadow;
  // A schedule is given only real numbers, so the prelude takes it apart.
  const auto part = [&, where = known->where](const char* name) {
    const Register getter = ledger_.constant(_PyType_Lookup(&PyComplex_Type, intern(name)));
    const Register read = ledger_.emit({.kind = Action::Kind::Apply, .a = getter, .b = where, .builtin = fetch}, {});
    return run_time_scalar(ledger_.value_in(read), read);
  };
  const Tensor real = part("real");
  const Tensor whole = make_complex(real, part("imag"));
  shadow = ops::alias(whole, ops::layout_of(whole));
  shadow.handle().weak = true;
  shadow.handle().writable = false;
  return shadow;
}

Ref TensorTrack::operand_for(PyObject* object, bool for_operator) {
  const Tensor shadow = find_shadow(object);
  if (!shadow.defined()) return {};
  script_.check_nodes();
  const bool is_shadow = for_operator || shadow.handle().weak;
  Ref operand = bridge::wrap(is_shadow ? shadow : operand_from(shadow, !numpy::is_array(object)));
  script_.note_operand(object, operand, is_shadow);
  return operand;
}

Tensor TensorTrack::find_shadow(PyObject* object) {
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
  script_.give_up();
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
  const Tensor tensor = find_shadow(object);
  if (!recording_) return null_register;
  recording_->add_output(tensor);
  region_.output_forms.push_back(numpy::form_of(object));
  region_.output_bases.push_back(base);
  output_ports_.emplace_back(region_.output_forms.back(), tensor);
  script_.note_output(object, region_.outputs.emplace_back(ledger_.allocate()));
  return region_.outputs.back();
}

Tensor TensorTrack::run_time_scalar(PyObject* number, Register where) {
  if (!recording_) return numpy::to_tensor(number);
  const std::optional<replay::ScalarValue> value = scalar_value_of(number);
  if (!value) return {};
  Tensor& scalar = scalars_[where];
  if (!scalar.defined()) {
    scalar = recording_->add_scalar(PyFloat_CheckExact(number) ? DType::Float64 : DType::Int64, *value);
    region_.scalars.push_back(where);
  }
  return scalar;
}

std::optional<Tensor> TensorTrack::stand_in(PyObject* number) {
  const auto occurrence = std::find(unclaimed_.begin(), unclaimed_.end(), number);
  if (occurrence == unclaimed_.end() || numpy::form_of(number) != Form::Number) return std::nullopt;
  Tensor scalar = find_shadow(number);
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
  script_.check_nodes();
  const std::size_t nodes_before = node_count();
  unclaimed_.assign(changing.begin(), changing.end());
  const ops::Override source(bridge::scalar_source, unclaimed_.empty() ? nullptr : static_cast<ScalarSource*>(this));
  const std::size_t positional = arguments.size() - (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  Ref result = Ref::steal(vectorcall(operation, arguments.data(), positional, keywords));
  script_.note_nodes();
  if (!result) throw PythonError{};
  std::int64_t elements = 0;
  const auto measure = [&](PyObject* object) {
    if (!bridge::is_tensor(object)) return;
    const Tensor& x = bridge::tensor_of(object);
    elements = std::max(elements, x.size());
    for (int axis = 0; axis < x.ndim(); ++axis) shapes_ = mix(mix(shapes_, x.shape()[axis]), x.strides()[axis]);
  };
  std::ranges::for_each(arguments, measure);
  measure(result);
  has_tensor_operation = true;
  count_cost(node_count() - nodes_before, elements);
  const std::vector<PyObject*> settings(unclaimed_.begin(), unclaimed_.end());
  return script_.note_call({operation, arguments, keywords, settings}, std::move(result));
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
  if (varies(object)) {
    uses.pins_varying = true;
    if (ledger_.steering() != nullptr) ledger_.steering()->note_rigid_call();
  }
  const auto shadowed = shadowed_.find(object);
  const bool views_input = shadowed != shadowed_.end() && shadowed->second.input != nullptr;
  if (const Known* known = ledger_.find(views_input ? shadowed->second.input : object)) {
    if (uses.rigid_inputs.empty() || uses.rigid_inputs.back() != known->where)
      uses.rigid_inputs.push_back(known->where);
    return;
  }
  // A tensor that was made here from an input has come from an operation, which has fixed that input.
  const Tensor tensor = find_shadow(object);
  if (tensor.defined() && recording_ && ops::memory_of(tensor).tag.recording == ops::recording_id())
    uses.rigid_buffers.push_back(ops::memory_of(tensor).tag.buffer);
}

void TensorTrack::note_cut(PyObject* object) {
  if (ledger_.is_dry_run || !numpy::is_array(object)) return;
  const auto is_unfamiliar = [&](Py_ssize_t extent) { return ledger_.lengths().is_unfamiliar(extent); };
  region_.lengths.cuts_new_length |= std::ranges::any_of(numpy::shape_of(object), is_unfamiliar);
}

void TensorTrack::pass_lengths(PyObject* object) {
  if (!may_stretch() || !stretches_transforms()) return fix_lengths(object);
  varies(object);
}

void TensorTrack::note_own_extents(std::span<const std::int64_t> extents) {
  std::vector<std::int64_t>& own = region_.lengths.own_extents;
  for (const std::int64_t extent : extents) {
    if (ledger_.lengths().vary_between_calls && std::ranges::count(own, extent) == 0) own.push_back(extent);
  }
}

std::pair<PyObject*, int> TensorTrack::input_with_extent(std::int64_t extent) const {
  for (const Register input : region_.inputs) {
    PyObject* object = ledger_.value_in(input);
    const auto shape = numpy::is_array(object) ? numpy::shape_of(object) : std::span<const Py_ssize_t>();
    if (const auto axis = std::ranges::find(shape, extent); axis != shape.end())
      return {object, static_cast<int>(axis - shape.begin())};
  }
  return {};
}

bool TensorTrack::expect_stretching(bool is_seen_to_vary) {
  const bool stretches = is_seen_to_vary && may_stretch();
  region_.lengths.has_arrays = true;
  region_.lengths.stretches = region_.lengths.stretches || stretches;
  region_.lengths.stretches_transforms |= stretches && ledger_.in_transform;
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
  script_.close();
  add_watch();
  Lengths& lengths = ledger_.lengths();
  LengthUses& uses = region_.lengths;
  if (has_tensor_operation && !has_numpy_transform && !region_.follows) lengths.sight_tensors(site_, shapes_);
  lengths.stretched_transforms += uses.stretches_transforms ? 1 : 0;
  uses.stretches = uses.stretches || (!region_.in_loop && uses.has_arrays && lengths.vary_between_calls);
  if (script_.is_on()) uses = {};
  if (!uses.stretches && !region_.in_loop) uses.rigid_inputs = {}, uses.rigid_buffers = {};
  if (!recording_) return {};
  scalars_.clear();
  region_.writes_arrays = recording_->wrote_to_input();
  replay::Recording::Result result = recording_->finish(!script_.is_on() && (region_.in_loop || uses.stretches));
  recording_.reset();
  region_.replay = std::move(result.replay);
  region_.fragment = std::move(result.fragment);
  script_.finish(eager_cost_);
  if (region_.replay && !region_.follows && !region_.script)
    region_.direct = numpy::DirectReplay::of(region_, input_ports_, output_ports_);
  return region_.replay || region_.fragment ? Refusal() : result.refusal;
}

}  // namespace rp::capture
