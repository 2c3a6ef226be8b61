#include "capture/callback/slopes.h"

#include <algorithm>
#include <array>

#include "autograd/wrapping.h"
#include "capture/numpy/objects.h"

namespace rp::capture {
namespace {

constexpr std::array slope_inputs{OnTime, OnBoth, OnParameters};

Ref vector_with(const ode::Vector& floats) { return array_with(floats, {std::ssize(floats)}); }

std::span<double> elements_of(PyObject* vector) {
  return {reinterpret_cast<double*>(numpy::address_of_array(vector)),
          static_cast<std::size_t>(numpy::shape_of(vector)[0])};
}

std::span<double> tangents_of(PyObject* vector) {
  Tensors parts;
  autograd::take_apart(numpy::to_tensor(vector), autograd::upper_transforms(), parts);
  return {reinterpret_cast<double*>(ops::address_of(parts.at(1))), static_cast<std::size_t>(parts[1].size())};
}

}  // namespace

Ref array_with(const ode::Vector& floats, const Shape& shape) {
  Ref array = numpy::new_array({DType::Float64, shape, ops::dense_layout(shape).strides});
  std::ranges::copy(floats, reinterpret_cast<double*>(numpy::address_of_array(array)));
  return array;
}

PlainSlope::PlainSlope(Callback& callback, const SlopeCall& call, std::size_t count)
    : time_(vector_with({0})),
      state_(vector_with(call.state)),
      parameters_(vector_with(call.parameters)),
      time_memory_(elements_of(time_)),
      state_memory_(elements_of(state_)),
      series_(callback, call.function, std::array<PyObject*, 4>{call.context, time_, state_, parameters_}, slope_inputs,
              count, 0) {}

void PlainSlope::at(double t, const double* y, double* slope) {
  time_memory_[0] = t;
  for (double& each : state_memory_) each = *y++;
  ode::require(series_.call(slope));
}

TangentSlope::TangentSlope(Callback& callback, const SlopeCall& call, std::size_t count)
    : values_(call.parameters),
      batch_(static_cast<std::int64_t>(count)),
      time_(vector_with({0})),
      state_(with_tangents(call.state)),
      parameters_(with_tangents(call.parameters)),
      time_memory_(elements_of(time_)),
      state_memory_(elements_of(state_)),
      tangent_memory_(tangents_of(state_)),
      series_(callback, call.function, std::array<PyObject*, 4>{call.context, time_, state_, parameters_}, slope_inputs,
              call.state.size(), count) {
  const std::span<double> seeds = tangents_of(parameters_);
  for (std::size_t k = 0; k < values_.size(); ++k) seeds[k * values_.size() + k] = 1;
}

Ref TangentSlope::with_tangents(const ode::Vector& values) const {
  const ode::Vector zeros(static_cast<std::size_t>(batch_->size) * values.size(), -0.0);
  const Tensor tangents = Tensor::from_bytes(zeros.data(), {batch_->size, std::ssize(values)}, DType::Float64);
  const Tensor value = Tensor::from_bytes(values.data(), {std::ssize(values)}, DType::Float64);
  return numpy::to_object(derivative_->pair_with_own(value, batch_->wrap(tangents, 0)), Form::Array);
}

void TangentSlope::at(double t, const double* y, double* slope) {
  const std::size_t size = state_memory_.size();
  time_memory_[0] = t;
  for (std::size_t i = 0; i < size; ++i) state_memory_[i] = y[i];
  std::copy_n(y + size, tangent_memory_.size(), tangent_memory_.begin());
  if (series_.try_call(slope)) return;
  new_paths.add(t, {y, y + size});
  ode::require(series_.call(slope));
}

void TangentSlope::shift_parameters(const ode::Vector& shifts) {
  for (std::size_t k = 0; k < values_.size(); ++k) elements_of(parameters_)[k] = values_[k] + shifts[k];
}

}  // namespace rp::capture
