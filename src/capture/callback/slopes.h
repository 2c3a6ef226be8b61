// Python functions of a time, a state and some parameters, as the solvers of `ode` call them.
#pragma once

#include "autograd/batch.h"
#include "autograd/tangents.h"
#include "capture/callback/callback.h"
#include "ode/events.h"
#include "ode/jumps.h"
#include "reprise/scopes.h"

namespace rp::capture {

// A new ndarray, in row-major order.
Ref array_with(const ode::Vector& floats, const Shape& shape);

// It is called as `function(context, [t], y, parameters)`. The time is in an array, so that no guard holds it fixed.
struct SlopeCall {
  PyObject* function;
  PyObject* context;
  const ode::Vector& state;
  const ode::Vector& parameters;
};

class PlainSlope final : public ode::Slope {
 public:
  // The function gives so many floats.
  PlainSlope(Callback& callback, const SlopeCall& call, std::size_t count);

  void at(double t, const double* y, double* slope) override;

  const Callback::Series& series() const { return series_; }

 private:
  const Ref time_, state_, parameters_;
  const std::span<double> time_memory_, state_memory_;
  Callback::Series series_;
};

// Calls the function under a `jvp` within a `vmap`. Those stay open from one call to the next, so its branches and
// loops link as any others do.
class TangentSlope final : public ode::VariedSlope {
 public:
  // The first of the `count` directions are those of the parameters.
  TangentSlope(Callback& callback, const SlopeCall& call, std::size_t count);

  void at(double t, const double* y, double* slope) override;
  void shift_parameters(const ode::Vector& shifts) override;

  ode::Samples new_paths;  // Where a call has taken one.

 private:
  template <class Level>
  class Opened : public Scope {
   public:
    template <class... Parts>
    explicit Opened(Parts... parts) : Scope(new Level(parts...)) {}

    Level* operator->() const { return &static_cast<Level&>(level()); }
  };

  // Gives it tangents that are strong zeros.
  Ref with_tangents(const ode::Vector& values) const;

  const ode::Vector& values_;
  const Opened<autograd::BatchLevel> batch_;
  const Opened<autograd::TangentLevel> derivative_;
  const Ref time_, state_, parameters_;
  const std::span<double> time_memory_, state_memory_, tangent_memory_;
  Callback::Series series_;
};

}  // namespace rp::capture
