#include "capture/model/model.h"

#include <algorithm>
#include <optional>

#include "bridge/port.h"
#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/numpy/table.h"
#include "capture/record/survey.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

// The descriptor from which a built-in method was bound, or null.
PyObject* descriptor_of(PyObject* method) {
  const auto* bound = as<PyCFunctionObject>(method);
  if (bound->m_self == nullptr || PyModule_Check(bound->m_self)) return nullptr;
  for (PyObject* base : items_of(Py_TYPE(bound->m_self)->tp_mro)) {
    PyObject* found = PyDict_GetItemString(own_attributes(as<PyTypeObject>(base)), bound->m_ml->ml_name);
    if (found != nullptr && Py_IS_TYPE(found, &PyMethodDescr_Type) &&
        as<PyMethodDescrObject>(found)->d_method == bound->m_ml) {
      return found;
    }
  }
  return nullptr;
}

std::string describe_call(const Call& call) {
  std::string text = name_of_callable(call.callable) + "(";
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    text += std::string(i > 0 ? ", " : "") + Py_TYPE(call.arguments[i].object.get())->tp_name;
  }
  return text + ")";
}

// It goes through all the items of its argument.
bool is_consumer(PyObject* callable) {
  static PyObject* const consumers = helper("consumers");
  return std::ranges::count(items_of(consumers), callable) > 0;
}

// Converting one of NumPy's values to a number may give a warning, and so may `~True`.
bool may_warn(Model& model, Call& call) {
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    PyObject* object = model.argument(call, i);
    if (i == 0 && is_container(object)) return false;
    if (PyBool_Check(object) || numpy::is_array(object) || numpy::scalar_dtype(object)) return true;
  }
  return false;
}

// True for an instance of a Python class that NumPy can convert, and for a list or tuple with one.
bool holds_array_like(PyObject* object, bool looks_inside) {
  static PyObject* const conversion = intern("__array__");
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
    return looks_inside &&
           std::ranges::any_of(items_of(object), [](PyObject* x) { return holds_array_like(x, false); });
  }
  return native_base(Py_TYPE(object)) == &PyBaseObject_Type && _PyType_Lookup(Py_TYPE(object), conversion) != nullptr;
}

// Gives a call of the table on such an object, as a Series is, to the body for its class, with the callable in front.
bool pass_to_adapter(Model& model, Call& call, const numpy::Entry& entry) {
  static PyObject* const adapter_for = helper("adapter_for");
  if (!is_one_of(entry.trigger, numpy::Trigger::Always, numpy::Trigger::Operator)) return false;
  for (const Value& value : call.arguments) {
    if (!holds_array_like(value.object, entry.trigger == numpy::Trigger::Always)) continue;
    Ref adapter;
    {
      const replay::Recording::Pause pause;
      adapter = invoke(adapter_for, value.object);
    }
    if (adapter.get() == Py_None) continue;
    call.prepend(call.callable);
    return model.redirect(call, model.ledger.freeze(adapter));
  }
  return false;
}

}  // namespace

std::string name_of_callable(PyObject* callable) {
  if (PyType_Check(callable)) return as<PyTypeObject>(callable)->tp_name;
  if (PyFunction_Check(callable)) return text_of(as<PyFunctionObject>(callable)->func_qualname);
  if (PyMethod_Check(callable)) return name_of_callable(PyMethod_GET_FUNCTION(callable));
  if (is_native_method(callable)) return PyDescr_TYPE(callable)->tp_name + ("." + text_of(PyDescr_NAME(callable)));
  if (PyCFunction_Check(callable)) {
    const auto* function = as<PyCFunctionObject>(callable);
    const bool has_module = function->m_module != nullptr && PyUnicode_Check(function->m_module) &&
                            PyUnicode_CompareWithASCIIString(function->m_module, "builtins") != 0;
    return (has_module ? text_of(function->m_module) + "." : "") + function->m_ml->ml_name;
  }
  if (is_immutable(Py_TYPE(callable)) && Py_TYPE(callable)->tp_getattro == PyObject_GenericGetAttr) {
    const Ref name = Ref::steal(PyObject_GetAttrString(callable, "__name__"));
    PyErr_Clear();
    if (name && PyUnicode_Check(name)) return text_of(name);
  }
  return std::string("a ") + Py_TYPE(callable)->tp_name;
}

bool Model::finish(Call& call, PyObject* result) {
  stack.complete(call.consumed, {Ref::borrow(result)});
  return true;
}

bool Model::redirect(Call& call, PyObject* callable) {
  constexpr int max_redirections = 200;  // An object can be its own `__call__`.
  if (redirections_ == max_redirections) throw Interruption{Reason::Raises, {}};
  struct Nesting {
    int& depth;
    ~Nesting() { --depth; }
  } const nesting{++redirections_};
  call.callable = Ref::borrow(callable);
  dispatch(call);
  return true;
}

bool Model::redirect(Call& call, PyObject* callable, std::initializer_list<PyObject*> arguments) {
  const Ref held = Ref::borrow(callable);
  std::vector<Value> values;
  for (PyObject* argument : arguments) values.push_back({Ref::borrow(argument)});
  call.arguments = std::move(values);
  call.keywords = {};
  return redirect(call, callable);
}

bool Model::redirect_to_helper(Call& call, PyObject* helper, std::initializer_list<PyObject*> arguments) {
  return redirect(call, ledger.freeze(helper), arguments);
}

bool Model::call_method(Call& call, PyObject* method) {
  static PyObject* const call_bound = helper("call_bound");
  if (PyFunction_Check(method) || is_native_method(method)) return redirect(call, method);
  call.prepend(method);
  return redirect(call, ledger.freeze(call_bound));
}

Ref Model::run(Call& call) {
  std::vector<PyObject*> arguments;
  arguments.reserve(call.arguments.size());
  for (Value& value : call.arguments) arguments.push_back(ledger.observe(value));
  const replay::Recording::Pause pause;  // Any tensor that it touches is a signal handler's.
  std::optional<numpy::Listener> listener;
  if (may_warn(*this, call)) listener.emplace(true);
  Ref result = Ref::steal(vectorcall(call.callable, arguments.data(), call.positional(), call.keywords));
  if (listener && listener->notes()) {
    dismiss_error();
    throw Interruption{Reason::OutsideState, "a call that warns"};
  }
  return checked(result.release());
}

bool Model::finish_in_prelude(Call& call, bool computed) {
  try {
    if (may_warn(*this, call)) run(call);
  } catch (const PythonError&) {
    dismiss_error();
  }
  std::vector<Register> operands;
  for (Value& value : call.arguments) operands.push_back(snapshot(ledger, ledger.observe(value)));
  const Action action{.kind = Action::Kind::Call,
                      .a = ledger.try_register(call.callable),
                      .b = ledger.constant(call.keywords),
                      .number = numpy::may_overflow(*this, call) ? 1 : 0};
  return finish(call, ledger.read(action, {ledger.site(), nullptr, computed}, operands));
}

// Turns a call of a bound method into one of what it wraps.
bool Model::unbind(Call& call) {
  const Ref bound = call.callable;
  if (PyMethod_Check(bound)) {
    call.prepend(places.field(bound, offsetof(PyMethodObject, im_self)));
    return redirect(call, places.field(bound, offsetof(PyMethodObject, im_func)));
  }
  if (Py_IS_TYPE(bound.get(), types().method_wrapper)) {
    call.prepend(places.field(bound, offsets::wrapper_self));
    return redirect(call, places.field(bound, offsets::wrapper_descriptor));
  }
  PyObject* descriptor = PyCFunction_Check(bound) ? descriptor_of(bound) : nullptr;
  if (descriptor == nullptr) return false;
  if (const Known* known = ledger.find(bound)) {
    constexpr auto definition = offsetof(PyCFunctionObject, m_ml);
    ledger.guard(
        {.kind = Action::Kind::HasWord, .a = known->where, .number = definition, .word = word_at(bound, definition)});
  }
  call.prepend(places.field(bound, offsetof(PyCFunctionObject, m_self)));
  return redirect(call, descriptor);
}

bool Model::call_ours(Call& call) {
  switch (bridge::nature_of(call.callable)) {
    case bridge::Nature::Operation:
      if (call_operation(*this, call, {})) return true;
      throw Interruption{Reason::UnknownOperand, describe_call(call)};
    case bridge::Nature::ValueRead:
      return read_value(*this, call, {});
    case bridge::Nature::Stateful:
      throw Interruption{Reason::OutsideState, name_of_callable(call.callable)};
    default:
      return false;
  }
}

void Model::call(Call& call) {
  try {
    dispatch(call);
  } catch (const PythonError&) {
    if (is_error_an_intrusion()) recorder.spoil(Refused::Interrupted);
    throw;
  } catch (const std::exception& error) {
    recorder.spoil({Refused::MetException, error.what()});
    bridge::set_python_error();
    throw PythonError{};
  }
}

void Model::dispatch(Call& call) {
  static PyObject* const call_name = intern("__call__");
  const Ref callable = call.callable;
  const Rule* rule = find_rule(callable);
  const numpy::Entry* entry = numpy::find_entry(callable);
  if (rule == nullptr && entry == nullptr) {
    const replay::Recording::Pause pause;  // It runs Python code, and so may run a signal handler.
    entry = numpy::find_late_entry(callable);
    rule = find_rule(callable);
  }
  if (rule != nullptr || entry != nullptr) {
    ledger.freeze(callable);
    const bool is_method = is_native_method(callable);
    if (is_method && (call.positional() == 0 || !PyObject_TypeCheck(argument(call, 0), PyDescr_TYPE(callable.get())))) {
      throw Interruption{Reason::Raises, {}};
    }
    if (entry != nullptr && (numpy::call_entry(*this, call, *entry) || pass_to_adapter(*this, call, *entry))) return;
    if (rule != nullptr && rule->treatment != nullptr && rule->treatment(*this, call, *rule)) return;
    if (call.positional() == 1 && is_consumer(callable)) ledger.spare_if_long(argument(call, 0));
    if (rule == nullptr || rule->body == nullptr) throw Interruption{Reason::UnknownOperand, describe_call(call)};
    redirect(call, ledger.freeze(rule->body));
    return;
  }
  if (PyFunction_Check(callable)) return enter(call);
  if (unbind(call) || call_ours(call)) return;
  PyObject* method = places.lookup(type_of(callable), call_name);
  if (method == nullptr) throw Interruption{Reason::Raises, {}};
  if (is_native_method(method) && find_rule(method) == nullptr) {
    throw Interruption{Reason::UnknownCall, name_of_callable(callable)};
  }
  call.prepend(callable);
  call_method(call, method);
}

void Model::advance(PyObject* iterator) {
  static PyObject* const next_name = intern("__next__");
  if (is_generator(iterator)) return stack.resume(0, Ref::borrow(iterator), {none()}, false, Delivery::Item);
  PyObject* method = places.lookup(type_of(iterator), next_name);
  if (method == nullptr || !PyFunction_Check(method))
    throw Interruption{Reason::UnknownIterator, Py_TYPE(iterator)->tp_name};
  Call call{.delivery = Delivery::Item};
  redirect(call, method, {iterator});
}

bool Model::open_arguments(Call& call) {
  const Ref starred = Ref::borrow(argument(call, 0));
  const Ref named = Ref::borrow(argument(call, 1));
  if (!PyTuple_CheckExact(starred) && !PyList_CheckExact(starred)) return false;
  places.absorb(starred);
  std::vector<Value> arguments;
  for (PyObject* item : items_of(starred)) arguments.push_back({Ref::borrow(item)});
  if (named.get() != Py_None) places.absorb(named);
  if (named.get() != Py_None && PyDict_GET_SIZE(named.get()) > 0) {
    call.keywords = checked(PyList_AsTuple(checked(PyDict_Keys(named))));
    for (PyObject* name : items_of(call.keywords)) {
      if (!PyUnicode_CheckExact(name)) throw Interruption{Reason::Raises, {}};
      arguments.push_back({Ref::borrow(PyDict_GetItem(named, name))});
    }
  }
  call.arguments = std::move(arguments);
  return true;
}

}  // namespace rp::capture
