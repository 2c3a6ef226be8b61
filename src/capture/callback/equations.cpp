#include "capture/callback/equations.h"

#include <algorithm>

#include "bridge/box.h"
#include "bridge/convert.h"
#include "capture/callback/slopes.h"
#include "capture/escapes/blocks.h"
#include "capture/escapes/readings.h"
#include "capture/numpy/objects.h"
#include "capture/record/recorder.h"
#include "ode/implicit.h"
#include "ode/lsoda.h"
#include "ode/sensitivities.h"

namespace rp::capture {
namespace {

using bridge::Box;
using ode::Vector;

// Those of one equation's functions.
struct EquationRecordings {
  Callback slope, tangents, jacobian, events;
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

std::span<PyObject*> parts_of(PyObject* tuple, std::size_t count) {
  if (!PyTuple_Check(tuple) || items_of(tuple).size() != count) fail<TypeError>("expected a tuple of ", count);
  return items_of(tuple);
}

std::vector<ode::Tableau::Row> rows_in(PyObject* matrix) {
  std::vector<ode::Tableau::Row> rows;
  const Ref listed = bridge::snapshot(matrix);
  for (PyObject* row : items_of(listed)) {
    ode::Tableau::Row& terms = rows.emplace_back();
    for (std::size_t slope = 0; const double weight : floats_in(row)) {
      if (weight != 0) terms.push_back({slope, weight});
      ++slope;
    }
  }
  return rows;
}

// Takes its members, in their order.
Ref make_tableau(std::span<PyObject* const> parts) {
  return Box<ode::Tableau>::make(ode::Tableau{floats_in(parts[0]), rows_in(parts[1]),
                                              static_cast<std::size_t>(bridge::to_integer(parts[2])), rows_in(parts[3]),
                                              rows_in(parts[4]), static_cast<int>(bridge::to_integer(parts[5]))});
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
  return Box<ode::Lapack>::make(lapack);
}

Ref make_recordings(std::span<PyObject* const> /*parts*/) { return Box<EquationRecordings>::make(); }

bool may_record_here() {
  return has_decoder() && !RegionRecorder::is_active() && escapes::blocks_allow_regions() && replay::replay_allowed() &&
         !escapes::is_passing_a_reading() && numpy::errors_are_quiet();
}

// One call of `solve_equation`.
class Equation {
 public:
  explicit Equation(const bridge::Arguments& a)
      : recordings_(Box<EquationRecordings>::of(a[0])),
        functions_(parts_of(a[1], 3)),
        context_(a[2]),
        method_(a[3]),
        vectors_(parts_of(a[4], 7)),
        times_(floats_in(vectors_[3])),
        parameters_(floats_in(vectors_[4])),
        by_initial_(a.flag(5)),
        by_time_(a.flag(6)),
        dop853_(Box<ode::Tableau>::of(parts_of(a[7], 2)[0])) {
    const Vector settings = floats_in(vectors_[0]);
    problem_ = {settings.at(0),         settings.at(1), floats_in(vectors_[1]), settings.at(2),
                floats_in(vectors_[2]), settings.at(3), settings.at(4)};
    most_steps_ = static_cast<std::int64_t>(settings.at(5));
    problem_.block = problem_.initial.size();
    problem_.lapack = &Box<ode::Lapack>::of(items_of(a[7])[1]);
    if (problem_.atol.size() == 1) problem_.atol.assign(problem_.block, problem_.atol[0]);
  }

  // False for whatever SciPy refuses, warns of or treats as a special case.
  bool is_usual() const {
    const double span = std::abs(problem_.end - problem_.start);
    const bool allows_repeats = is("odeint");
    const auto is_finite = [](double x) { return std::isfinite(x); };
    const auto is_before = [&](double a, double b) { return problem_.direction() * (b - a) > 0; };
    const auto is_inside = [&](double t) {
      return is_finite(t) && !is_before(t, problem_.start) && !is_before(problem_.end, t);
    };
    const auto is_misplaced = [&](double a, double b) { return !is_before(a, b) && !(allows_repeats && a == b); };
    return is_finite(span) && span > 0 && problem_.rtol >= 100 * ode::epsilon && problem_.max_step > 0 &&
           problem_.first_step >= 0 && problem_.first_step <= span && problem_.atol.size() == problem_.block &&
           std::ranges::all_of(problem_.atol, [](double atol) { return atol >= 0; }) &&
           std::ranges::all_of(problem_.initial, is_finite) && std::ranges::all_of(times_, is_inside) &&
           std::ranges::adjacent_find(times_, is_misplaced) == times_.end();
  }

  Ref solve() {
    const std::size_t size = problem_.block;
    PlainSlope slope(recordings_.slope, call_of(0), size);
    if (functions_[1] != Py_None) problem_.jacobian = &jacobian_.emplace(recordings_.jacobian, call_of(1), size * size);
    if (functions_[2] != Py_None) heights_.emplace(recordings_.events, call_of(2), floats_in(vectors_[5]).size());
    take_float_flags();
    const ode::Solution solution = values(slope);
    if (const FloatFlags flags = take_float_flags(); flags != 0) {
      ode::require((flags & numpy::heeded_flags()) == 0 ||
                   numpy::present_filters().loudness == numpy::Loudness::Ignored);
    }
    const ode::Variation variation = variation_for(slope);
    const std::vector<Vector> derivatives =
        variation.parameters.empty() ? std::vector<Vector>() : sensitivities(solution, variation, slope);
    const Ref parts = checked(PyList_New(0));
    for (std::size_t k = 0; const auto& [times, rows] : solution.parts) {
      const Shape shape{std::ssize(times), static_cast<std::int64_t>(size)};
      const auto count = static_cast<std::int64_t>(variation.count());
      const Ref slopes = derivatives.empty() ? none() : array_with(derivatives[k++], {shape[0], shape[1], count});
      check(PyList_Append(parts, tuple(array_with(times, {shape[0]}), array_with(rows, shape), slopes)));
    }
    const auto& [slopes, jacobians, factorisations] = solution.counts;
    return tuple(parts, boolean(solution.was_stopped),
                 tuple(integer(slopes), integer(jacobians), integer(factorisations)));
  }

 private:
  bool is(const char* name) const {
    return PyUnicode_Check(method_) && PyUnicode_CompareWithASCIIString(method_, name) == 0;
  }
  SlopeCall call_of(std::size_t function) const {
    return {functions_[function], context_, problem_.initial, parameters_};
  }

  std::unique_ptr<ode::Solver> solver_for(ode::Slope& slope) const {
    if (is("BDF")) return ode::make_bdf(problem_, slope);
    if (is("Radau")) return ode::make_radau(problem_, slope);
    if (is("LSODA")) return std::make_unique<ode::Lsoda>(problem_, slope, std::nullopt);
    return std::make_unique<ode::RungeKutta>(problem_, slope, Box<ode::Tableau>::of(method_));
  }

  ode::Solution values(ode::Slope& slope) {
    if (is("odeint")) return ode::solve_by_lsoda(problem_, slope, times_, most_steps_);
    std::optional<ode::Events> events;
    if (heights_) events.emplace(problem_, *heights_, floats_in(vectors_[5]), floats_in(vectors_[6]));
    return ode::solve_to_end(*solver_for(slope), times_, events ? &*events : nullptr);
  }

  ode::Variation variation_for(const PlainSlope& slope) const {
    const std::size_t size = problem_.block;
    ode::Variation variation{Vector(parameters_.size() * size, -0.0), parameters_, by_time_, slope.series().may_jump()};
    for (std::size_t k = 0; by_initial_ && k < size; ++k) {
      variation.parameters.push_back(problem_.initial[k]);
      for (std::size_t i = 0; i < size; ++i) variation.initial.push_back(i == k ? 1 : -0.0);
    }
    return variation;
  }

  std::vector<Vector> sensitivities(const ode::Solution& solution, ode::Variation variation, PlainSlope& slope) {
    for (;; variation.may_jump = true) {
      std::optional<TangentSlope> varied(std::in_place, recordings_.tangents, call_of(0), variation.parameters.size());
      std::vector<Vector> derivatives = ode::sensitivities(problem_, solution, variation, *varied, dop853_);
      const ode::Samples new_paths = std::move(varied->new_paths);
      varied.reset();
      // A jump may lie on a path that only this integration has taken.
      Vector rates(problem_.block);
      for (std::size_t k = 0; !variation.may_jump && k < new_paths.times.size(); ++k)
        slope.at(new_paths.times[k], &new_paths.rows[k * problem_.block], rates.data());
      if (variation.may_jump || !slope.series().may_jump()) return derivatives;
    }
  }

  EquationRecordings& recordings_;
  const std::span<PyObject*> functions_;
  PyObject* const context_;
  PyObject* const method_;
  const std::span<PyObject*> vectors_;
  const Vector times_, parameters_;
  const bool by_initial_, by_time_;
  const ode::Tableau& dop853_;
  ode::Problem problem_;
  std::int64_t most_steps_ = 0;
  std::optional<PlainSlope> jacobian_, heights_;
};

Ref solve_equation(const bridge::Arguments& a) {
  try {
    Equation equation(a);
    return equation.is_usual() && may_record_here() ? equation.solve() : none();
  } catch (const ode::GivenUp&) {
    return none();
  }
}

}  // namespace

void define_equations(PyObject* module) {
  Box<ode::Tableau>::define<6, make_tableau>(module, "reprise._core.capture.Tableau",
                                             "The coefficients of an explicit Runge-Kutta method.");
  Box<ode::Lapack>::define<4, make_lapack>(module, "reprise._core.capture.Lapack", "Routines for LU factors.");
  Box<EquationRecordings>::define<0, make_recordings>(module, "reprise._core.capture.EquationRecordings",
                                                      "The recordings of an equation's functions.");
  static constexpr bridge::Definition definitions[] = {
      {"solve_equation(recordings, functions, context, method, vectors, by_initial, by_time, tools)",
       "Solve an initial value problem, or give None if it is for SciPy.\n\n"
       "The functions give the slope, and unless they are None the Jacobian and the events. The method is a name or a "
       "Tableau. The vectors are the settings, y0, atol, the times, the parameters, and the events' directions and "
       "limits. The settings are the start, the end, rtol, the longest and the first step, and odeint's most steps. "
       "The "
       "tools are DOP853's Tableau and a Lapack.\n\n"
       "It gives the times, the rows and their derivatives, for the solution and for each event; whether an event "
       "stopped it; and three counts. The derivatives are by the parameters, then perhaps by y0 and by the time.",
       solve_equation, bridge::Nature::Foreign}};
  bridge::define_functions(module, definitions);
}

}  // namespace rp::capture
