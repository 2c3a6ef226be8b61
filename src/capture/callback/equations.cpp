#include "capture/callback/equations.h"

#include <algorithm>
#include <array>

#include "autograd/batch.h"
#include "autograd/tangents.h"
#include "bridge/box.h"
#include "bridge/convert.h"
#include "capture/callback/callback.h"
#include "capture/escapes/blocks.h"
#include "capture/escapes/readings.h"
#include "capture/numpy/objects.h"
#include "capture/record/recorder.h"
#include "ode/implicit.h"
#include "ode/lsoda.h"
#include "ode/solve.h"
#include "reprise/scopes.h"

namespace rp::capture {
namespace {

using ode::Vector;

// The recordings of one right-hand side, without tangents and with them.
struct RightHandSide {
  Callback plain;
  Callback varied;
};

Vector floats_in(PyObject* array) {
  const std::optional<numpy::ArrayType> type = numpy::is_array(array) ? numpy::type_of_array(array) : std::nullopt;
  if (!type || type->dtype != DType::Float64 || type->shape.size() != 1)
    fail<TypeError>("expected a vector of float64");
  const auto* first = reinterpret_cast<const double*>(numpy::address_of_array(array));
  Vector floats(static_cast<std::size_t>(type->shape[0]));
  for (std::int64_t i = 0; i < type->shape[0]; ++i) floats[i] = first[i * type->strides[0]];
  return floats;
}

double* floats_of(PyObject* array) { return reinterpret_cast<double*>(numpy::address_of_array(array)); }

Ref array_with(const Vector& floats, const Shape& shape) {
  Ref array = numpy::new_array({DType::Float64, shape, ops::dense_layout(shape).strides});
  std::ranges::copy(floats, floats_of(array));
  return array;
}
Ref array_with(const Vector& floats) { return array_with(floats, {std::ssize(floats)}); }

std::vector<ode::Tableau::Row> rows_in(PyObject* matrix) {
  std::vector<ode::Tableau::Row> rows;
  for (const Ref listed = bridge::snapshot(matrix); PyObject * row : items_of(listed)) {
    ode::Tableau::Row& terms = rows.emplace_back();
    for (std::size_t slope = 0; const double weight : floats_in(row)) {
      if (weight != 0) terms.push_back({slope, weight});
      ++slope;
    }
  }
  return rows;
}

// The shares, the points, the number of stages, the errors, the interpolant and the order of the error.
Ref make_tableau(std::span<PyObject* const> parts) {
  return bridge::Box<ode::Tableau>::make(
      ode::Tableau{floats_in(parts[0]), rows_in(parts[1]), static_cast<std::size_t>(bridge::to_integer(parts[2])),
                   rows_in(parts[3]), rows_in(parts[4]), static_cast<int>(bridge::to_integer(parts[5]))});
}

// Takes the capsules of `dgetrf`, `dgetrs`, `zgetrf` and `zgetrs`.
Ref make_lapack(std::span<PyObject* const> capsules) {
  ode::Lapack lapack{};
  const auto take = [&]<class Routine>(std::size_t index, Routine& routine) {
    routine = reinterpret_cast<Routine>(PyCapsule_GetPointer(capsules[index], PyCapsule_GetName(capsules[index])));
    if (routine == nullptr) throw PythonError{};
  };
  take(0, lapack.real.factorise);
  take(1, lapack.real.solve);
  take(2, lapack.complex.factorise);
  take(3, lapack.complex.solve);
  return bridge::Box<ode::Lapack>::make(lapack);
}

Ref make_right_hand_side(std::span<PyObject* const> /*parts*/) { return bridge::Box<RightHandSide>::make(); }

// What the function is called with. It gets the time in an array, so that no guard holds that fixed.
struct Operands {
  PyObject* context;
  Ref time, state, parameters;

  std::array<PyObject*, 4> list() const { return {context, time, state, parameters}; }
};

class PlainSlope final : public ode::Slope {
 public:
  PlainSlope(Callback& callback, PyObject* function, PyObject* context, const Vector& state, const Vector& parameters)
      : size_(state.size()),
        operands_{context, array_with({0}), array_with(state), array_with(parameters)},
        time_(floats_of(operands_.time)),
        state_(floats_of(operands_.state)),
        series_(callback, function, operands_.list(), 3, size_, 0) {}

  void at(double t, const double* y, double* slope) override {
    *time_ = t;
    for (std::size_t i = 0; i < size_; ++i) state_[i] = y[i];
    ode::require(series_.call(slope));
  }

  const Callback::Series& series() const { return series_; }

 private:
  const std::size_t size_;
  const Operands operands_;
  double* const time_;
  double* const state_;
  Callback::Series series_;
};

template <class Level>
class Opened : public Scope {
 public:
  template <class... Parts>
  explicit Opened(Parts... parts) : Scope(new Level(parts...)) {}

  Level* operator->() const { return &static_cast<Level&>(level()); }
};

// Calls the function under a `jvp` within a `vmap`. Those stay open from one call to the next, so its branches and
// loops link as any others do.
class VariedSlope final : public ode::Slope {
 public:
  // The first of the `count` directions are those of the parameters.
  VariedSlope(Callback& callback, PyObject* function, PyObject* context, const Vector& state, const Vector& parameters,
              std::size_t count)
      : size_(state.size()),
        count_(count),
        batch_(static_cast<std::int64_t>(count)),
        operands_{context, array_with({0}), with_tangents(state), with_tangents(parameters)},
        series_(callback, function, operands_.list(), 3, size_, count) {
    double* seeds = tangents_of(operands_.parameters);
    for (std::size_t k = 0; k < parameters.size(); ++k) seeds[k * parameters.size() + k] = 1;
    time_ = floats_of(operands_.time);
    state_ = floats_of(operands_.state);
    tangents_ = tangents_of(operands_.state);
  }

  void at(double t, const double* y, double* slope) override {
    *time_ = t;
    for (std::size_t i = 0; i < size_; ++i) state_[i] = y[i];
    std::copy_n(y + size_, count_ * size_, tangents_);
    if (series_.try_call(slope)) return;
    unseen_.insert(unseen_.end(), y, y + size_);
    unseen_.push_back(t);
    ode::require(series_.call(slope));
  }

  // The states at which it took a new path, each with its time after it.
  const Vector& new_paths() const { return unseen_; }

 private:
  // They are strong zeros.
  Ref with_tangents(const Vector& values) const {
    const Vector zeros(count_ * values.size(), -0.0);
    const Tensor tangents =
        Tensor::from_bytes(zeros.data(), {static_cast<std::int64_t>(count_), std::ssize(values)}, DType::Float64);
    const Tensor value = Tensor::from_bytes(values.data(), {std::ssize(values)}, DType::Float64);
    return numpy::to_object(derivative_->pair_with_own(value, batch_->wrap(tangents, 0)), Form::Array);
  }

  static double* tangents_of(PyObject* array) {
    Tensors parts;
    autograd::take_apart(numpy::to_tensor(array), autograd::upper_transforms(), parts);
    return reinterpret_cast<double*>(ops::address_of(parts.at(1)));
  }

  const std::size_t size_;
  const std::size_t count_;
  const Opened<autograd::BatchLevel> batch_;
  const Opened<autograd::TangentLevel> derivative_;
  const Operands operands_;
  Callback::Series series_;
  double* time_ = nullptr;
  double* state_ = nullptr;
  double* tangents_ = nullptr;
  Vector unseen_;
};

// The arguments of `solve_equation`.
struct Request {
  explicit Request(const bridge::Arguments& a)
      : side(bridge::Box<RightHandSide>::of(a[0])), function(a[1]), context(a[2]), method(a[3]) {
    const Ref arrays = bridge::snapshot(a[4]);
    const auto floats_at = [&](std::size_t index) {
      return floats_in(checked(PySequence_GetItem(arrays, static_cast<Py_ssize_t>(index))));
    };
    const Vector settings = floats_at(0);
    problem = {settings.at(0), settings.at(1), floats_at(1),  settings.at(2),
               floats_at(2),   settings.at(3), settings.at(4)};
    problem.block = problem.initial.size();
    if (problem.atol.size() == 1) problem.atol.resize(problem.block, problem.atol[0]);
    most_steps = static_cast<std::int64_t>(settings.at(5));
    times = floats_at(3);
    parameters = floats_at(4);
    varies_initial = a.flag(5);
    for_derivatives = &bridge::Box<ode::Tableau>::of(a[6]);
    problem.lapack = &bridge::Box<ode::Lapack>::of(a[7]);
  }

  bool is(const char* name) const {
    return PyUnicode_Check(method) && PyUnicode_CompareWithASCIIString(method, name) == 0;
  }

  // False for whatever SciPy refuses, warns of or treats as a special case.
  bool is_usual() const {
    const double span = std::abs(problem.end - problem.start);
    const bool allows_repeats = is("odeint");
    const auto is_finite = [](double x) { return std::isfinite(x); };
    const auto is_before = [&](double a, double b) { return problem.direction() * (b - a) > 0; };
    const auto is_inside = [&](double t) {
      return is_finite(t) && !is_before(t, problem.start) && !is_before(problem.end, t);
    };
    const auto is_misplaced = [&](double a, double b) { return !is_before(a, b) && !(allows_repeats && a == b); };
    return is_finite(span) && span > 0 && problem.rtol >= 100 * ode::epsilon && problem.max_step > 0 &&
           problem.first_step >= 0 && problem.first_step <= span && problem.atol.size() == problem.block &&
           std::ranges::all_of(problem.atol, [](double atol) { return atol >= 0; }) &&
           std::ranges::all_of(problem.initial, is_finite) && std::ranges::all_of(times, is_inside) &&
           std::ranges::adjacent_find(times, is_misplaced) == times.end();
  }

  RightHandSide& side;
  PyObject* function;
  PyObject* context;
  PyObject* method;  // A name or a tableau.
  ode::Problem problem;
  std::int64_t most_steps = 0;
  Vector times;
  Vector parameters;
  bool varies_initial = false;
  const ode::Tableau* for_derivatives = nullptr;
};

ode::Solution solution_for(const Request& request, ode::Slope& slope) {
  const ode::Problem& problem = request.problem;
  if (request.is("odeint")) return ode::solve_by_lsoda(problem, slope, request.times, request.most_steps);
  std::unique_ptr<ode::Solver> solver;
  if (request.is("BDF")) {
    solver = ode::make_bdf(problem, slope);
  } else if (request.is("Radau")) {
    solver = ode::make_radau(problem, slope);
  } else if (request.is("LSODA")) {
    solver = std::make_unique<ode::Lsoda>(problem, slope, std::nullopt);
  } else {
    solver = std::make_unique<ode::RungeKutta>(problem, slope, bridge::Box<ode::Tableau>::of(request.method));
  }
  return ode::solve_to_end(*solver, request.times);
}

// By the parameters, and then perhaps by the initial state.
Ref derivatives_for(const Request& request, const ode::Solution& solution, PlainSlope& plain) {
  const ode::Problem& problem = request.problem;
  const std::size_t size = problem.block;
  ode::Variation variation{Vector(request.parameters.size() * size, -0.0), request.parameters};
  for (std::size_t k = 0; request.varies_initial && k < size; ++k) {
    variation.parameters.push_back(problem.initial[k]);
    for (std::size_t i = 0; i < size; ++i) variation.initial.push_back(i == k ? 1 : -0.0);
  }
  if (variation.parameters.empty()) return none();
  ode::require(plain.series().is_continuous());
  Vector derivatives;
  Vector new_paths;
  {
    VariedSlope varied(request.side.varied, request.function, request.context, problem.initial, request.parameters,
                       variation.parameters.size());
    derivatives = ode::sensitivities(problem, solution, variation, varied, *request.for_derivatives);
    new_paths = varied.new_paths();
  }
  // A jump may lie on a path that only this integration has taken.
  Vector slope(size);
  for (std::size_t first = 0; first < new_paths.size(); first += size + 1)
    plain.at(new_paths[first + size], &new_paths[first], slope.data());
  ode::require(plain.series().is_continuous());
  return array_with(derivatives,
                    {std::ssize(solution.times), static_cast<std::int64_t>(size), std::ssize(variation.parameters)});
}

bool may_record_here() {
  return has_decoder() && !RegionRecorder::is_active() && escapes::blocks_allow_regions() && replay::replay_allowed() &&
         !escapes::is_passing_a_reading() && numpy::errors_are_quiet();
}

Ref solve_equation(const bridge::Arguments& a) {
  const Request request(a);
  if (!request.is_usual() || !may_record_here()) return none();
  try {
    const ode::Problem& problem = request.problem;
    PlainSlope slope(request.side.plain, request.function, request.context, problem.initial, request.parameters);
    const ode::Solution solution = solution_for(request, slope);
    if (const FloatFlags flags = slope.series().flags(); flags != 0) {
      ode::require((flags & numpy::heeded_flags()) == 0 ||
                   numpy::present_filters().loudness == numpy::Loudness::Ignored);
    }
    const Ref derivatives = derivatives_for(request, solution, slope);
    const auto& [slopes, jacobians, factorisations] = solution.counts;
    return tuple(array_with(solution.times),
                 array_with(solution.rows, {std::ssize(solution.times), std::ssize(problem.initial)}), derivatives,
                 integer(slopes), integer(jacobians), integer(factorisations));
  } catch (const ode::GivenUp&) {
    return none();
  }
}

}  // namespace

void define_equations(PyObject* module) {
  bridge::Box<ode::Tableau>::define<6, make_tableau>(module, "reprise._core.capture.Tableau",
                                                     "The coefficients of an explicit Runge-Kutta method.");
  bridge::Box<ode::Lapack>::define<4, make_lapack>(module, "reprise._core.capture.Lapack", "Routines for LU factors.");
  bridge::Box<RightHandSide>::define<0, make_right_hand_side>(module, "reprise._core.capture.RightHandSide",
                                                              "The recordings of an equation's function.");
  static constexpr bridge::Definition definitions[] = {
      {"solve_equation(side, function, context, method, vectors, varies_initial, for_derivatives, lapack)",
       "The times, the rows, their derivatives and three counts, or None if the problem is for SciPy. The slope is "
       "`function(context, [t], y, parameters)`. The vectors are the settings, y0, atol, the times and the parameters.",
       solve_equation, bridge::Nature::Foreign}};
  bridge::define_functions(module, definitions);
}

}  // namespace rp::capture
