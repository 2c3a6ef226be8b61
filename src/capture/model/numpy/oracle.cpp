#include "capture/model/numpy/oracle.h"

#include <algorithm>

#include "bridge/ndarray.h"
#include "bridge/port.h"
#include "capture/frames/trampoline.h"
#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/watch.h"
#include "capture/values.h"
#include "reprise/reduction.h"

namespace rp::capture::numpy {
namespace {

// Which calls a row of `reprise._capture.numpy.doubts.DOUBTS` is for.
enum class Scope : std::uint8_t { Anything, Integers, IntegerFromScalars };

std::optional<DType> dtype_of_result(PyObject* result) {
  if (PyTuple_CheckExact(result) && Py_SIZE(result) > 0) result = items_of(result)[0];
  if (!is_array(result)) return scalar_dtype(result);
  const std::optional<ArrayType> type = type_of_array(result);
  return type ? std::optional(type->dtype) : std::nullopt;
}

bool heeds(Ledger& ledger, FloatFlags flags) {
  static PyObject* const subject = intern("whether a warning is ignored");
  const Action action{.kind = Action::Kind::Apply, .a = ledger.constant(integer(flags)), .builtin = is_heeded};
  return ledger.read(action, {0, subject}) == Py_True;
}

PyObject* row_of_doubts(const Entry& entry) {
  static PyObject* const doubts = helper("DOUBTS");
  return PyDict_GetItemWithError(doubts, entry.oracle);
}

}  // namespace

Oracle::Oracle(Model& model, Call& call, const Entry& entry, const Arguments& arguments, bool is_quiet)
    : model_(model),
      call_(call),
      entry_(entry),
      arguments_(arguments),
      is_mute_(arguments.is_batched || model.ledger.steering() != nullptr),
      is_quiet_(is_quiet) {
  if (!is_quiet) {
    example_ = ask(arguments, true);
    return;
  }
  Ref notes;
  {
    const Listener listener(true);
    example_ = ask(arguments, false);
    if (!is_mute_) notes = listener.notes();
  }
  const replay::Recording::Pause pause;
  verdict_ = judge_warnings(notes);
}

Ref Oracle::ask(const Arguments& arguments, bool is_aloud) {
  try {
    if (!is_aloud) return arguments.call_oracle();
    const replay::Recording::Pause pause;  // Showing a warning runs code of the user's.
    return under_frames(model_.stack.frames, model_.stack.slots, [&]() -> PyObject* {
      try {
        return arguments.call_oracle().release();
      } catch (...) {
        bridge::set_python_error();
        return nullptr;
      }
    });
  } catch (const PythonError&) {
    // For a batch there is no other call to make.
    if (arguments.is_batched) throw;
    dismiss_error();
    throw Interruption{Reason::Raises, {}};
  }
}

void Oracle::prepare() {
  if (arguments_.writes) give_warnings();  // The body would change what NumPy reads, and a warning may raise.
  add_doubt();
  first_node_ = model_.tensors.node_count();
  take_float_flags();
}

void Oracle::finish() {
  const FloatFlags raised = FloatState().flags();
  if (arguments_.is_batched && !is_quiet_ && (raised & heeded_flags()) != 0) {
    PyErr_SetString(PyExc_FloatingPointError, "a floating-point error in one example of a batch");
    throw PythonError{};
  }
  const replay::NodeRange nodes{first_node_, model_.tensors.node_count()};
  if (!arguments_.writes) give_warnings();
  Heard& heard = model_.tensors.heard;
  // Python's own arithmetic gives no warnings.
  if (nodes.end > nodes.first && !is_mute_ && !PyFloat_CheckExact(example_) && !is_special(entry_)) {
    heard.calls.push_back(nodes);
    heard.flags.push_back(verdict_.flags);
  }
  if (verdict_.loudness == Loudness::None) return;
  heard.loudness = std::max(heard.loudness, verdict_.loudness);
  if (is_doubted_ || verdict_.has_others ||
      (verdict_.flags & ~(raised & model_.tensors.repeatable_flags(nodes))) != 0) {
    heard.flagless_places.push_back(heard.calls.size());
    heard.without_flags = std::max(heard.without_flags, verdict_.loudness);
  }
}

void Oracle::give_warnings() {
  if (is_one_of(verdict_.loudness, Loudness::None, Loudness::Ignored)) return;
  warnings_given += verdict_.loudness == Loudness::Always ? 1 : 0;
  arguments_.writes ? ask(Arguments(model_, call_, entry_), true) : ask(arguments_, true);
}

void Oracle::add_doubt() {
  PyObject* row = row_of_doubts(entry_);
  if (row == nullptr || is_mute_ || model_.ledger.is_dry_run || arguments_.operands.empty()) return;
  const auto scope = static_cast<Scope>(PyLong_AsLong(items_of(row)[0]));
  const std::optional<DType> dtype = dtype_of_result(example_);
  if (!dtype) return;
  if (scope != Scope::Anything) {
    // Integers that overflow tend to do so now and then, which would cost a recording for each pattern.
    if (!is_integer(*dtype) || verdict_.loudness != Loudness::None) return;
    const auto is_whole_array = [](const Operand& operand) { return is_array(operand.object); };
    if (scope == Scope::IntegerFromScalars && std::ranges::any_of(arguments_.operands, is_whole_array)) return;
  }
  const FloatFlags flags = scope == Scope::Anything ? 0 : FE_OVERFLOW | (scope == Scope::Integers ? FE_DIVBYZERO : 0);
  if (!heeds(model_.ledger, flags)) return;
  const Ref doubt = arguments_.call_like_body(items_of(row)[1], bridge::dtype_object(*dtype));
  if (!bridge::is_tensor(doubt)) return;
  const Tensor& doubts = bridge::tensor_of(doubt);
  is_doubted_ =
      (doubts.ndim() == 0 ? doubts : any(doubts)).item<bool>();  // A replay holds only while this is the same.
}

bool is_special(const Entry& entry) {
  static PyObject* const judge = helper("is_special");
  if (entry.trigger != Trigger::Always || entry.body == nullptr) return false;
  const replay::Recording::Pause pause;
  return invoke(judge, entry.oracle).get() == Py_True;
}

bool is_quiet(Model& model, const Entry& entry) {
  if (entry.body == nullptr) return true;  // Shapes and views involve no arithmetic.
  return model.tensors.is_table_on() && (!is_special(entry) || model.tensors.is_special_table_on());
}

bool may_overflow(Model& model, Call& call) {
  const Entry* entry = find_entry(call.callable);
  const std::string method = is_native_method(call.callable) ? text_of(PyDescr_NAME(call.callable.get())) : "";
  const bool has_doubt =
      entry != nullptr && row_of_doubts(entry->binary != nullptr ? *entry->binary : *entry) != nullptr;
  if (!has_doubt && method != "__neg__" && method != "__abs__") return false;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (scalar_dtype(model.argument(call, i))) return true;
  }
  return false;
}

bool overflows(Model& model, Call& call) {
  if (!may_overflow(model, call)) return false;
  std::vector<PyObject*> arguments;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) arguments.push_back(model.argument(call, i));
  const Listener listener(true);
  if (!Ref::steal(vectorcall(call.callable, arguments.data(), arguments.size(), nullptr))) dismiss_error();
  return static_cast<bool>(listener.notes());
}

}  // namespace rp::capture::numpy
