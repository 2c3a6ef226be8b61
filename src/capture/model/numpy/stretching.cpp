#include "capture/model/numpy/stretching.h"

#include <algorithm>

#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/numpy/objects.h"
#include "capture/record/survey.h"
#include "capture/values.h"
#include "tensor/recorder.h"

namespace rp::capture::numpy {
namespace {

// The object itself, unless it is a short tuple or list.
std::span<PyObject*> members_of(PyObject*& object) {
  constexpr Py_ssize_t most_members = 64;
  const bool is_short = (PyTuple_CheckExact(object) || PyList_CheckExact(object)) && Py_SIZE(object) <= most_members;
  return is_short ? items_of(object) : std::span(&object, 1);
}

template <class Test>
bool any_array_among(Model& model, Call& call, std::size_t first, std::size_t end, const Test& test) {
  bool found = false;
  for (std::size_t i = first; i < std::min(end, call.arguments.size()); ++i) {
    PyObject* argument = model.argument(call, i);
    for (PyObject* member : members_of(argument)) found = (is_array(member) && test(member)) || found;
  }
  return found;
}

bool is_mask(PyObject* array) {
  const std::optional<ArrayType> type = type_of_array(array);
  return type && type->dtype == DType::Bool;
}

bool differs_by_example(PyObject* array) { return is_followed(array) && followed_tensor(array).is_batched(); }

std::optional<std::int64_t> measure_with(Model& model, Call& call, PyObject* probe) {
  std::vector<PyObject*> arguments;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) arguments.push_back(model.argument(call, i));
  const replay::Recording::Pause pause;
  const Listener listener(true);
  const Ref size = Ref::steal(vectorcall(probe, arguments.data(), call.positional(), call.keywords));
  if (!size) dismiss_error();
  return size && PyLong_CheckExact(size) ? std::optional(PyLong_AsSsize_t(size)) : std::nullopt;
}

bool is_whole_slice(PyObject* part) {
  const auto* slice = as<PySliceObject>(part);
  return slice->start == Py_None && slice->stop == Py_None && slice->step == Py_None;
}

bool keeps_axes(PyObject* part) {
  return part == Py_None || part == Py_Ellipsis || (PySlice_Check(part) && is_whole_slice(part));
}

bool may_take_whole_axis(PyObject* part, PyObject* array) {
  const auto* slice = as<PySliceObject>(part);
  for (PyObject* field : {slice->start, slice->stop, slice->step}) {
    if (field != Py_None && !PyLong_CheckExact(field)) return true;
  }
  return std::ranges::any_of(shape_of(array), [&](Py_ssize_t extent) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(part, &start, &stop, &step) < 0) return dismiss_error(), true;
    return PySlice_AdjustIndices(extent, &start, &stop, step) == extent;
  });
}

// An operation on no elements leaves no node, and a repeated axis looks like one that the operation has broadcast.
bool hides_its_axes(const Operand& operand) {
  const Tensor& x = operand.tensor;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.shape()[axis] == 0 || (x.shape()[axis] > 1 && x.strides()[axis] == 0)) return true;
  }
  return false;
}

bool counts_a_mask(std::size_t first_node) {
  const ops::Recorder* recorder = ops::this_thread.recorder;
  return recorder != nullptr && std::ranges::count(std::span(recorder->graph.nodes).subspan(first_node),
                                                   Kernel::Nonzero, &graph::Node::kernel) > 0;
}

class ArraySurvey : public Survey {
 public:
  explicit ArraySurvey(Model& model) : Survey(model.ledger, model.places), tensors_(model.tensors) {}

 private:
  bool accept(PyObject* other) override {
    if (!is_array(other) || !type_of_array(other)) return is_ufunc(other);
    tensors_.require_settled(other);
    return true;
  }

  TensorTrack& tensors_;
};

bool may_write(const Call& call, const Entry& entry) {
  if (std::ranges::any_of(entry.roles, is_written)) return true;
  if (entry.body == nullptr) return false;
  const auto is_parameter = [&](PyObject* name) { return std::ranges::count(entry.parameters, text_of(name)) > 0; };
  return (!entry.is_variadic && call.positional() > entry.positional) ||
         (call.keywords && !std::ranges::all_of(items_of(call.keywords), is_parameter));
}

void note_own_extents(Model& model, PyObject* result, std::span<const Operand> sources) {
  for (PyObject* member : members_of(result)) {
    const auto shape = is_array(member) ? shape_of(member) : std::span<const Py_ssize_t>();
    for (const std::int64_t extent : shape) {
      auto axes = std::ranges::count(shape, extent);
      for (const Operand& source : sources) axes -= std::ranges::count(source.tensor.shape(), extent);
      if (axes > 0) model.tensors.note_own_extents({&extent, 1});
    }
  }
}

}  // namespace

void note_cuts(Model& model, Call& call, const Entry& entry) {
  static PyObject* const uncut = helper("UNCUT");
  if (model.ledger.is_dry_run || entry.measure != Measure::None || PySet_Contains(uncut, call.callable) == 1) return;
  const bool indexes = entry.role_at(1) == Role::Index && call.positional() > 1;
  if (entry.elastic && !indexes) return;
  if (indexes) {
    PyObject* array = model.argument(call, 0);
    if (any_array_among(model, call, 1, 2, is_mask)) return model.tensors.note_cut(array);
    PyObject* key = model.argument(call, 1);
    // The prelude selects a view of an array from outside.
    if (model.ledger.find(array) != nullptr || std::ranges::any_of(members_of(key), is_array) ||
        std::ranges::all_of(members_of(key), keeps_axes))
      return;
  }
  any_array_among(model, call, 0, call.arguments.size(), [&](PyObject* array) {
    model.tensors.note_cut(array);
    return false;
  });
}

Ref extent_of_computed(Model& model, Py_ssize_t extent) {
  const auto [input, axis] = model.tensors.input_with_extent(extent);
  if (input == nullptr) return integer(extent);
  return Ref::borrow(read_extent(model, *model.ledger.find(input), axis, model.ledger.lengths().varies(extent)));
}

bool call_in_prelude(Model& model, Call& call, const Entry& entry) {
  ArraySurvey survey(model);
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (!survey.visit(model.argument(call, i))) return false;
  }
  if (may_write(call, entry) || !survey.can_snapshot) throw Interruption{Reason::ChangingValue, {}};
  std::vector<Register> operands;
  for (std::size_t i = 0; i < call.arguments.size(); ++i)
    operands.push_back(snapshot(model.ledger, model.argument(call, i)));
  const Action action{.kind = Action::Kind::Call,
                      .a = model.ledger.constant(entry.oracle),
                      .b = model.ledger.constant(call.keywords),
                      .number = 1};
  const bool is_constant = std::ranges::all_of(operands, [](Register where) { return where < 0; });
  const bool is_computed = !is_constant && !(entry.describes && entry.elastic);
  return model.finish(call, model.ledger.read(action, {model.ledger.site(), nullptr, is_computed}, operands));
}

bool stretch_call(Model& model, Call& call, const Entry& entry) {
  static PyObject* const stretchers = helper("STRETCHERS");
  if (model.ledger.is_dry_run || (model.ledger.steering() != nullptr && !model.ledger.lengths().are_declared()))
    return false;
  PyObject* row = PyDict_GetItemWithError(stretchers, call.callable);
  if (row == nullptr) return false;
  PyObject* body = items_of(row)[0];
  PyObject* probe = items_of(row)[1];
  const bool counts_data = items_of(row)[2] == Py_True;
  const auto is_in_body = [&](const Frame& frame) {
    return object_of(frame.code->source) == PyFunction_GET_CODE(body);
  };
  if (body != Py_None && std::ranges::any_of(model.stack.frames, is_in_body)) return false;

  const bool indexes = entry.role_at(1) == Role::Index;
  const auto any_array = [&](const auto& test) {
    return any_array_among(model, call, indexes ? 1 : 0, indexes ? 2 : call.arguments.size(), test);
  };
  if ((indexes && !any_array(is_mask)) || (counts_data && any_array(differs_by_example))) return false;
  bool varies = any_array([&](PyObject* array) { return model.tensors.varies(array); });
  if (probe != Py_None) {
    const std::optional<std::int64_t> size = measure_with(model, call, probe);
    if (!size) return false;
    varies = (counts_data ? model.tensors.count_varies(*size) : model.tensors.size_varies(*size)) || varies;
    if (varies) model.ledger.lengths().note_varying(*size);
  }
  if (!varies) return false;
  if (body == Py_None) throw Interruption{Reason::ChangingValue, {}};
  call.prepend(model.ledger.freeze(call.callable));
  return model.redirect(call, model.ledger.freeze(body));
}

void leave_rigid_call(Model& model, const Entry& entry, const Arguments& arguments) {
  bool varies = false;
  for (const Operand& operand : arguments.operands) varies = model.tensors.varies(operand.object) || varies;
  if (varies && !entry.elastic && model.ledger.lengths().leaves_rigid_calls && !model.recorder.in_loop)
    throw Interruption{Reason::ChangingValue, {}};
}

void note_length_uses(Model& model, const Entry& entry, const Arguments& arguments, std::size_t first_node,
                      PyObject* result) {
  const bool is_empty = is_array(result) && std::ranges::count(shape_of(result), 0) > 0;
  const bool is_elastic = entry.elastic && !is_empty && std::ranges::none_of(arguments.operands, hides_its_axes) &&
                          (entry.packs || !counts_a_mask(first_node));
  note_own_extents(model, result, is_elastic ? std::span(arguments.operands) : std::span<const Operand>());
  if (is_elastic) return;
  for (const Operand& operand : arguments.operands) model.tensors.fix_lengths(operand.object);
}

bool selects_from_varying(Model& model, PyObject* array, PyObject* key, const IndexForm& form) {
  const bool is_whole = key == Py_Ellipsis || (PyTuple_CheckExact(key) && Py_SIZE(key) == 0);
  if (!model.tensors.varies(array) || !form.is_basic || is_whole) return false;
  return model.ledger.find(array) != nullptr || !std::ranges::all_of(members_of(key), keeps_axes);
}

void note_slices(Model& model, PyObject* array, PyObject* key) {
  for (PyObject* part : PyTuple_CheckExact(key) ? items_of(key) : std::span(&key, 1)) {
    if (PySlice_Check(part) && !is_whole_slice(part) && may_take_whole_axis(part, array))
      return model.tensors.fix_lengths(array);
  }
}

}  // namespace rp::capture::numpy
