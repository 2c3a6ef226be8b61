#include "capture/record/tensors.h"

#include <algorithm>

namespace rp::capture {

schedule::Recording& TensorTrack::recording() {
  if (!recording_) recording_ = std::make_unique<schedule::Recording>();
  return *recording_;
}

void TensorTrack::use(PyObject* tensor) {
  const Known* known = ledger_.find(tensor);
  if (known == nullptr || !inputs_.insert(known->where).second) return;
  recording().add_input(bridge::tensor_of(tensor));
  region_.inputs.push_back(known->where);
}

Register TensorTrack::output(PyObject* tensor) {
  recording().add_output(bridge::tensor_of(tensor));
  return region_.outputs.emplace_back(ledger_.allocate());
}

std::optional<Tensor> TensorTrack::stand_in(PyObject* number) {
  const auto occurrence = std::find(unclaimed_.begin(), unclaimed_.end(), number);
  if (occurrence == unclaimed_.end()) return std::nullopt;
  schedule::ScalarValue value{};
  if (PyFloat_CheckExact(number)) {
    value.real = PyFloat_AS_DOUBLE(number);
  } else {
    if (!PyLong_CheckExact(number)) return std::nullopt;
    int overflow = 0;
    value.integer = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow != 0) return std::nullopt;
  }
  unclaimed_.erase(occurrence);
  const Register where = ledger_.find(number)->where;
  Tensor& scalar = scalars_[where];
  if (!scalar.defined()) {
    scalar = recording().add_scalar(PyFloat_CheckExact(number) ? DType::Float64 : DType::Int64, value);
    region_.scalars.push_back(where);
  }
  return scalar;
}

Ref TensorTrack::call(PyObject* operation, std::span<PyObject* const> arguments, PyObject* keywords,
                      std::vector<PyObject*> changing) {
  constexpr std::int64_t call_cost = 120;
  constexpr std::int64_t elements_per_nanosecond = 3;
  const std::size_t nodes_before = recording().node_count();
  unclaimed_ = std::move(changing);
  bridge::ScalarSource* const outer = bridge::scalar_source;
  bridge::scalar_source = unclaimed_.empty() ? nullptr : this;
  const std::size_t positional = arguments.size() - (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  Ref result = Ref::steal(PyObject_Vectorcall(operation, arguments.data(), positional, keywords));
  bridge::scalar_source = outer;
  if (!result) throw PythonError{};
  for (PyObject* atom : unclaimed_) ledger_.pin(atom);
  std::int64_t elements = 0;
  for (PyObject* object : arguments) {
    if (bridge::is_tensor(object)) elements = std::max(elements, bridge::tensor_of(object).size());
  }
  if (bridge::is_tensor(result)) elements = std::max(elements, bridge::tensor_of(result).size());
  const auto nodes = static_cast<std::int64_t>(recording_->node_count() - nodes_before);
  eager_cost_ += call_cost / 2 + nodes * (call_cost / 2 + elements / elements_per_nanosecond);
  return result;
}

bool TensorTrack::is_settled(PyObject* tensor) {
  return ledger_.find(tensor) != nullptr && !(recording_ && recording_->wrote_to_input());
}

void TensorTrack::require_settled(PyObject* tensor) {
  if (!is_settled(tensor)) throw Interruption{Reason::ValueRead, {}};
}

std::string TensorTrack::finish() {
  if (!recording_) return {};
  scalars_.clear();
  schedule::Recording::Result result = recording_->finish(region_.in_loop);
  recording_.reset();
  region_.replay = std::move(result.replay);
  region_.fragment = std::move(result.fragment);
  return region_.replay || region_.fragment ? std::string() : result.refusal;
}

}  // namespace rp::capture
