#include "capture/export/export.h"

#include <algorithm>

#include "bridge/convert.h"
#include "bridge/ndarray.h"
#include "capture/export/explorer.h"
#include "capture/jit/report.h"
#include "capture/link/linker.h"
#include "capture/numpy/shadows.h"
#include "capture/record/recorder.h"
#include "core/thread_pool.h"
#include "program/checks.h"
#include "program/compiled_case.h"
#include "program/pruning.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

using flow::ArrayId;
using flow::ScalarId;

Ref job_part(PyObject* job, const char* name) { return checked(PyObject_GetAttrString(job, name)); }
Ref job_tuple(PyObject* job, const char* name) { return checked(PySequence_Tuple(job_part(job, name))); }

Ref describe_cause(const ExportRefusal& cause) {
  const Ref interruption = cause.interruption ? describe(*cause.interruption, cause.location) : none();
  return checked(
      Py_BuildValue("(OsO)", describe(cause.location).get(), cause.reason.text().c_str(), interruption.get()));
}

std::vector<std::byte> memory_spanned_by(const Tensor& x) {
  const program::Span span = program::checked_span(x.shape(), x.strides());
  const std::byte* first = x.expose();
  return {first + span.begin * item_size(x.dtype()), first + span.end * item_size(x.dtype())};
}

class Assembly {
 public:
  Assembly(PyObject* job, Explorer& explorer) : job_(job), explorer_(explorer), held_(explorer.fresh_slots()) {
    for (const Ref& slot : held_) slots_.push_back(slot);
    linked_ = link(
        explorer.entry(), slots_, [&](const Frames& frames) { return explorer.regions_at(frames); }, LinkFor::Export,
        explorer.lengths().are_declared() ? &explorer.lengths() : nullptr);
    if (linked_.flow.blocks.empty())
      throw ExportRefusal{linked_.refusals.at(0).location, linked_.refusals.at(0).reason};
  }

  program::Source finish() {
    refuse_changes();
    source_.name = text_of(job_part(job_, "name"));
    case_.flow = std::move(linked_.flow);
    declare_axes();
    bind_entry();
    declare_outputs();
    for (const auto& [block, departure] : linked_.departures) {
      if (departure.cause == Departure::Cause::Return) give_results(case_.flow[block], departure.state);
    }
    // Messages come last, since wording one for an exit that nothing reaches would also warn of it.
    const std::vector<bool> reached = program::drop_impossible_failures(case_.flow);
    for (const auto& [block, departure] : linked_.departures) {
      if (departure.cause == Departure::Cause::Return || !reached[static_cast<std::size_t>(block)]) continue;
      case_.flow[block].end = flow::Exit{};
      case_.failures.push_back({block, message_for(departure)});
    }
    program::drop_spare_blocks(case_);
    source_.cases.push_back(std::move(case_));
    return std::move(source_);
  }

 private:
  void refuse_changes() const {
    if (!linked_.has_effects) return;
    RegisterFile file(linked_.entry, slots_);
    if (file.check_guards() < linked_.entry.prelude.size()) throw ExportRefusal{{}, Refused::UnsteadyState};
    for (const auto& [block, departure] : linked_.departures) {
      for (const Object& object : departure.state.objects) {
        if (object.origin != null_register) explorer_.refuse_change_of(file.registers[object.origin]);
      }
    }
  }

  void declare_axes() {
    for (const Ref axes = job_tuple(job_, "axes"); PyObject * axis : items_of(axes)) {
      const auto number = [&](const char* name) { return bridge::to_integer(job_part(axis, name)); };
      source_.axes.push_back({text_of(job_part(axis, "name")), number("least"), number("most")});
    }
    if (explorer_.lengths().are_declared()) return;
    for (const Ref lengths = job_tuple(job_, "lengths"); PyObject * length : items_of(lengths))
      case_.lengths.push_back(bridge::to_integer(length));
  }

  void declare_input(PyObject* path, PyObject* axes, const Tensor& example) {
    Port& port = source_.inputs.emplace_back(Port{text_of(path), example.dtype(), example.shape()});
    for (int extent = 0; PyObject * item : items_of(axes)) {
      const int axis = port.axes.emplace_back(bridge::to_integer(item));
      if (axis >= 0) port.shape[extent] = source_.axes[axis].most;
      ++extent;
    }
  }

  flow::Array unused_input(const Port& port, const Tensor& example) {
    flow::Array array{example.dtype(), example.shape(), example.strides()};
    if (port.axes.empty() || !case_.lengths.empty()) return array;
    array.shape = port.shape;
    array.extents.resize(port.axes.size(), ScalarId::None);
    array.extents[0] = static_cast<ScalarId>(case_.flow.scalars.size());
    case_.flow.scalars.emplace_back();
    return array;
  }

  // The flow is given only arrays. Those that are no arguments become constants.
  void bind_entry() {
    flow::Flow& flow = case_.flow;
    const Ref paths = job_tuple(job_, "paths");
    const Ref axes = job_tuple(job_, "input_axes");
    const std::size_t first_argument = slots_.size() - items_of(paths).size();
    flow.entry.clear();
    for (std::size_t slot = first_argument; slot < slots_.size(); ++slot) {
      const Tensor example = bridge::to_array(slots_[slot]);
      declare_input(items_of(paths)[slot - first_argument], items_of(axes)[slot - first_argument], example);
      const auto is_this = [&](const Import& import) { return import.source.index == static_cast<Register>(slot); };
      if (const auto used = std::ranges::find_if(linked_.imports, is_this); used != linked_.imports.end()) {
        flow.entry.push_back(used->variable.variable());
      } else {
        flow.entry.emplace_back(static_cast<ArrayId>(flow.arrays.size()));
        flow.arrays.push_back(unused_input(source_.inputs.back(), example));
      }
    }
    for (std::size_t i = 0; i < linked_.imports.size(); ++i) {
      const flow::Variable variable = linked_.imports[i].variable.variable();
      if (std::ranges::count(flow.entry, variable) > 0) continue;
      flow.entry.push_back(variable);
      case_.constants.push_back(static_cast<std::int32_t>(source_.constants.size()));
      source_.constants.push_back(memory_spanned_by(numpy::to_tensor(linked_.imported[i])));
    }
  }

  void declare_outputs() {
    const Ref described = invoke(job_part(job_, "outputs"));
    source_.result = text_of(items_of(described)[0]);
    const Ref ports = checked(PySequence_Tuple(items_of(described)[1]));
    for (PyObject* port : items_of(ports)) {
      const auto parts = items_of(port);
      source_.outputs.push_back({text_of(parts[0]), bridge::to_dtype(parts[2]), bridge::to_shape(parts[1])});
    }
    for (const ArrayId array : program::written_arrays(case_.flow)) {
      const auto position = std::ranges::find(case_.flow.entry, flow::Variable(array)) - case_.flow.entry.begin();
      if (position >= std::ssize(source_.inputs)) explorer_.refuse_write_to(case_.flow[array]);
      source_.updated.push_back(static_cast<std::int32_t>(position));
      source_.outputs.emplace_back(source_.inputs[position]).path.insert(0, "updated/");
    }
  }

  // The call returns a tuple, whose first item lists a fresh array for each leaf of the result.
  void give_results(flow::Block& block, const State& state) {
    const std::vector<flow::Variable> given = std::get<flow::Exit>(block.end).variables;
    flow::Exit exit;
    for (const Term& leaf : state.objects.at(state.objects.at(state.slots.at(0).index).items.at(0).index).items) {
      const DType dtype = source_.outputs.at(exit.variables.size()).dtype;
      const auto array = std::get<ArrayId>(given.at(leaf.index));
      exit.variables.push_back(case_.flow[array].dtype == dtype ? array : converted(block, array, dtype));
    }
    for (const std::int32_t input : source_.updated) exit.variables.push_back(case_.flow.entry[input]);
    block.end = std::move(exit);
  }

  // A Python number takes the dtype that other paths return in its place.
  flow::Variable converted(flow::Block& block, ArrayId number, DType dtype) {
    std::vector<flow::Scalar>& scalars = case_.flow.scalars;
    const auto element = static_cast<ScalarId>(scalars.size());
    const auto result = static_cast<ScalarId>(scalars.size() + 1);
    scalars.insert(scalars.end(), {{case_.flow[number].dtype}, {dtype}});
    block.instructions.push_back({flow::Load{element, number}});
    block.instructions.push_back(
        {flow::Compute{Kernel::Copy, false, result, {element, ScalarId::None, ScalarId::None}}});
    return result;
  }

  std::string message_for(const Departure& departure) const {
    if (departure.cause == Departure::Cause::Time) return Refusal(Refused::Interrupted).text();
    const Ref dead_ends = checked(PyList_New(0));
    for (const auto& [cause, raises, exception] : explorer_.dead_ends_at(departure.frames)) {
      const Ref described = checked(
          PyTuple_Pack(3, describe_cause(cause).get(), boolean(raises).get(), exception ? exception.get() : Py_None));
      check(PyList_Append(dead_ends, described));
    }
    std::vector<Location> starts{locate(departure.frames)};
    for (const Region* region : explorer_.regions_at(departure.frames)) starts.push_back(region->start);
    const Ref reasons = checked(PyList_New(0));
    for (const Linked::LocatedRefusal& refusal : linked_.refusals) {
      const auto is_there = [&](const Location& start) {
        return start.code.get() == refusal.location.code.get() && start.line == refusal.location.line;
      };
      if (std::ranges::any_of(starts, is_there))
        check(PyList_Append(reasons, checked(PyUnicode_FromString(refusal.reason.text().c_str()))));
    }
    return text_of(invoke(job_part(job_, "failure"), describe(starts[0]), dead_ends, reasons));
  }

  PyObject* job_;
  Explorer& explorer_;
  std::vector<Ref> held_;
  std::vector<PyObject*> slots_;
  Linked linked_;
  program::Source source_;
  program::Case case_;
};

}  // namespace

Exported export_call(PyObject* job) {
  try {
    if (RegionRecorder::is_active() || replay::is_transform_open() || !replay::replay_allowed()) {
      throw ExportRefusal{{}, Refused::ExportUnderTransform};
    }
    const ops::Override as_programs_do(works_alone, true);
    const Ref function = job_part(job, "entry");
    const Ref make_arguments = job_part(job, "fresh_inputs");
    const Ref see_result = job_part(job, "see_result");
    Lengths lengths;
    for (const Ref bounds = job_tuple(job, "bounds"); PyObject * pair : items_of(bounds))
      lengths.declare(bridge::to_integer(items_of(pair)[0]), bridge::to_integer(items_of(pair)[1]));
    Explorer explorer(function, make_arguments, see_result, lengths);
    const std::optional<Location>& rigid = explorer.first_rigid_call();
    return {Assembly(job, explorer).finish(), explorer.is_complete(), rigid ? describe(*rigid) : none()};
  } catch (const ExportRefusal& refusal) {
    restore_exception(invoke(job_part(job, "refusal_for"), describe_cause(refusal)));
    throw PythonError{};
  }
}

}  // namespace rp::capture
