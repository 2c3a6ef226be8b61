// The treatments of identity, types, special methods and generators.

#include <algorithm>

#include "bridge/port.h"
#include "capture/frames/stand_ins.h"
#include "capture/helpers.h"
#include "capture/model/model.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

template <bool affirms>
bool identity(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(2)) return false;
  PyObject* a = model.argument(call, 0);
  PyObject* b = model.argument(call, 1);
  bool same = model.ledger.original_of(a) == model.ledger.original_of(b);
  if (a != b && Py_TYPE(a) == Py_TYPE(b) && !PyType_Check(a)) {
    const Register first = model.ledger.try_register(a);
    const Register second = model.ledger.try_register(b);
    if (first != null_register && second != null_register && (first >= 0 || second >= 0)) {
      const Action action{.kind = Action::Kind::Apply, .a = first, .b = second, .builtin = are_same};
      same = model.ledger.read(action, {0, model.ledger.subject_of(first)}) == Py_True;
    }
  }
  return model.finish(call, boolean(same == affirms));
}

bool exact_type(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(1)) throw Interruption{Reason::UnknownCall, "type"};
  PyObject* object = model.argument(call, 0);
  if (disguise_stand_in(model.stack, call)) return model.redirect(call, call.callable);
  return model.finish(call, type_of(object));
}

// `min` and `max`. Between numbers of different types the choice decides the type, so `export` must see it as a branch.
bool extreme(Model& model, Call& call, const Rule& rule) {
  static PyObject* const by_branching = helper("extreme_by_branching");
  if (summarise(model, call, rule)) return true;
  if (model.ledger.steering() == nullptr || call.keywords) return call_purely(model, call, rule);
  const auto differs = [&](Value& value) {
    return Py_TYPE(model.ledger.observe(value)) != Py_TYPE(model.argument(call, 0));
  };
  if (std::ranges::none_of(call.arguments, differs)) return call_purely(model, call, rule);
  call.prepend(call.callable);
  return model.redirect(call, model.ledger.freeze(by_branching));
}

bool truth(Model& model, Call& call, const Rule& /*rule*/) {
  static const Rule by_value{.roles = {Rule::Role::DataOrArray}};
  if (!call.has(1)) return false;
  PyObject* object = model.argument(call, 0);
  if (PyBool_Check(object) || object == Py_None) return model.finish(call, boolean(object == Py_True));
  if (const std::optional<bool> chosen = model.tensors.steered_truth(object))
    return model.finish(call, boolean(*chosen));
  if (is_atom(object) || bridge::is_tensor(object) || numpy::is_array(object))
    return call_purely(model, call, by_value);
  const bool is_plain = is_container(object) && native_base(Py_TYPE(object)) == Py_TYPE(object);
  return is_plain && model.places.is_absorbed(object) && model.finish(call, model.run(call));
}

bool special_method(Model& model, Call& call, const Rule& rule) {
  if (call.positional() == 0 || call.keywords) return false;
  PyObject* method = model.places.lookup(type_of(model.argument(call, 0)), rule.name);
  return method != nullptr && model.call_method(call, method);
}

// For the builtins that check what the method returns, which a native one gets right.
bool native_special_method(Model& model, Call& call, const Rule& rule) {
  if (call.positional() == 0 || call.keywords || (rule.arity > 0 && !call.has(rule.arity))) return false;
  PyObject* method = model.places.lookup(type_of(model.argument(call, 0)), rule.name);
  if (method == nullptr || !is_native_method(method)) return false;
  return model.redirect(call, method);
}

bool look_up(Model& model, Call& call, const Rule& /*rule*/) {
  static PyObject* const missing = helper("MISSING");
  PyObject* found = model.places.lookup(model.argument(call, 0), model.ledger.pin(model.argument(call, 1)));
  return model.finish(call, found != nullptr ? found : missing);
}

// The common case of `isinstance`: a plain class, and an object that does not lie about its own.
bool is_instance(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(2)) return false;
  PyObject* object = model.argument(call, 0);
  PyObject* type = model.argument(call, 1);
  if (type_of(object) == type) return model.finish(call, Py_True);
  const bool is_honest = is_atom(object) || bridge::is_tensor(object) || object == Py_None || is_container(object);
  return Py_IS_TYPE(type, &PyType_Type) && is_immutable(Py_TYPE(object)) && is_honest &&
         model.finish(call, model.run(call));
}

// `type.__call__`. The body does the work, unless it could only break in a less telling place.
bool construct(Model& model, Call& call, const Rule& /*rule*/) {
  static PyObject* const new_name = intern("__new__");
  PyObject* type = model.argument(call, 0);
  PyObject* allocator = model.places.lookup(type, new_name);
  if (allocator == nullptr || (PyCFunction_Check(allocator) && find_rule(allocator) == nullptr)) {
    throw Interruption{Reason::UnknownCall, name_of_callable(type)};
  }
  return false;
}

// `generator.__next__`, `send` and `resume`.
bool resume(Model& model, Call& call, const Rule& rule) {
  if (!call.has(rule.arity) || !is_generator(model.argument(call, 0))) return false;
  const bool throwing = call.has(3) && model.argument(call, 2) == Py_True;
  Value value = call.has(1) ? Value{none()} : call.arguments[1];
  model.stack.resume(call.consumed, call.arguments[0].object, std::move(value), throwing, Delivery::Result);
  return true;
}

bool first_argument(Model& model, Call& call, const Rule& /*rule*/) {
  return call.has(1) && model.finish(call, model.argument(call, 0));
}

// A cell's contents, or a function's code and its two kinds of defaults, with None for what is not set. Unlike a
// getter, it sees the region's own writes, and the parts of a function that a linked loop has made.
bool read_fields(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(1)) return false;
  PyObject* object = model.argument(call, 0);
  const auto field = [&](std::size_t offset) {
    PyObject* value = model.places.field(object, static_cast<std::ptrdiff_t>(offset));
    return value != nullptr ? value : Py_None;
  };
  if (PyCell_Check(object)) return model.finish(call, field(offsets::cell_contents));
  if (!PyFunction_Check(object)) return false;
  PyObject* code = field(offsetof(PyFunctionObject, func_code));
  PyObject* by_position = field(offsetof(PyFunctionObject, func_defaults));
  PyObject* by_name = field(offsetof(PyFunctionObject, func_kwdefaults));
  return model.finish(call, checked(PyTuple_Pack(3, code, by_position, by_name)));
}

bool handled_exception(Model& model, Call& call, const Rule& /*rule*/) {
  PyObject* exception = model.stack.handled();
  return call.has(0) && model.finish(call, exception != nullptr ? exception : Py_None);
}

bool postpone(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(4)) return false;
  const auto argument = [&](std::size_t i) { return model.argument(call, i); };
  model.recorder.drafts.add(argument(0), argument(1), argument(2), argument(3));
  return model.finish(call, argument(0));
}

bool draft_of(Model& model, Call& call, const Rule& /*rule*/) {
  if (!call.has(1)) return false;
  PyObject* draft = model.recorder.drafts.of(model.argument(call, 0));
  return model.finish(call, draft != nullptr ? draft : Py_None);
}

// For the functions that call their first argument.
template <Reason Why>
bool hand_over(Model& /*model*/, Call& call, const Rule& /*rule*/) {
  throw Interruption{Why, call.arguments.empty() ? "" : name_of_callable(call.arguments[0].object)};
}

// A dry run leaves a jitted function to replay its own regions. A recording takes it in, by the body.
bool call_jitted(Model& model, Call& /*call*/, const Rule& /*rule*/) {
  const bool leaves_it = model.ledger.is_dry_run || model.recorder.leaves_jitted_calls();
  if (leaves_it && replay::replay_allowed()) throw Interruption{Reason::InnerJit, {}};
  return false;
}

bool outside_state(Model& /*model*/, Call& call, const Rule& /*rule*/) {
  throw Interruption{Reason::OutsideState, name_of_callable(call.callable)};
}

}  // namespace

std::span<const NamedTreatment> general_treatments() {
  static constexpr NamedTreatment treatments[] = {
      {"is", identity<true>},
      {"is_not", identity<false>},
      {"exact_type", exact_type},
      {"extreme", extreme},
      {"truth", truth},
      {"special_method", special_method},
      {"native_special_method", native_special_method},
      {"look_up", look_up},
      {"is_instance", is_instance},
      {"construct", construct},
      {"resume", resume},
      {"first_argument", first_argument},
      {"read_fields", read_fields},
      {"handled_exception", handled_exception},
      {"postpone", postpone},
      {"draft_of", draft_of},
      {"call_jitted", call_jitted},
      {"outside_state", outside_state},
      {"call_static", hand_over<Reason::StaticCode>},
      {"call_opaque", hand_over<Reason::MarkedOpaque>},
      {"call_unknown", hand_over<Reason::UnknownCall>},
      {"call_outside", hand_over<Reason::OutsideState>},
      {"call_failing", hand_over<Reason::Raises>},
  };
  return treatments;
}

}  // namespace rp::capture
