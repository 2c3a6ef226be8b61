#include "capture/region/action.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/contents.h"
#include "capture/frames/generator.h"
#include "capture/numpy/warnings.h"
#include "capture/values.h"
#include "core/small_array.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

std::span<const Register> operands_of(const Action& action, const Registers& registers) {
  return {registers.operands + action.first, action.count};
}

bool distinct(const Action& action, const Registers& registers) {
  const std::span<const Register> operands = operands_of(action, registers);
  const std::size_t written = action.number;
  if (written * operands.size() <= 256) {
    for (std::size_t i = 0; i < written; ++i) {
      for (std::size_t j = i + 1; j < operands.size(); ++j) {
        if (registers[operands[i]] == registers[operands[j]]) return false;
      }
    }
    return true;
  }
  std::vector<PyObject*> sorted;
  for (const Register operand : operands.first(written)) sorted.push_back(registers[operand]);
  std::sort(sorted.begin(), sorted.end());
  return std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end() &&
         std::none_of(operands.begin() + action.number, operands.end(), [&](Register operand) {
           return std::binary_search(sorted.begin(), sorted.end(), registers[operand]);
         });
}

bool unpack(PyObject* container, Py_ssize_t count, PyObject** out) {
  if ((PyDict_Check(container) ? 2 : 1) * size_of(container) != count) return false;
  if (PyDict_Check(container) && !PyODict_Check(container)) {
    Py_ssize_t position = 0;
    for (Py_ssize_t i = 0; i < count; i += 2) {
      PyDict_Next(container, &position, &out[i], &out[i + 1]);
      Py_INCREF(out[i]);
      Py_INCREF(out[i + 1]);
    }
    return true;
  }
  Ref contents;
  if (!PyTuple_Check(container) && !PyList_Check(container)) container = contents = contents_of(container);
  if (Py_SIZE(container) != count) return false;
  for (PyObject* item : items_of(container)) *out++ = Py_NewRef(item);
  return true;
}

PyObject* call(const Action& action, const Registers& registers) {
  SmallArray<PyObject*, 8> arguments(action.count);
  std::size_t count = 0;
  for (const Register operand : operands_of(action, registers)) arguments[count++] = registers[operand];
  PyObject* keywords = registers[action.b];
  if (keywords != nullptr) count -= PyTuple_GET_SIZE(keywords);
  return vectorcall(registers[action.a], arguments.data(), count, keywords);
}

bool call_unless_it_warns(const Action& action, const Registers& registers) {
  const numpy::Listener listener(true);
  registers.values[action.out] = call(action, registers);
  return registers.values[action.out] != nullptr && !listener.notes();
}

PyObject* sequence(const Action& action, const Registers& registers) {
  PyObject* result = action.kind == Kind::Tuple ? PyTuple_New(action.count) : PyList_New(action.count);
  if (result == nullptr) return nullptr;
  PyObject** item = PySequence_Fast_ITEMS(result);
  for (const Register operand : operands_of(action, registers)) *item++ = Py_NewRef(registers[operand]);
  return result;
}

// A set's order depends on the history of its table, so the table itself is copied. `word` is CPython's marker of a
// deleted entry. Keys that hash by address cannot keep their slots, and have no repeatable order to keep.
PyObject* set(const Action& action, const Registers& registers) {
  Ref result =
      checked(registers[action.b] == object_of(&PyFrozenSet_Type) ? PyFrozenSet_New(nullptr) : PySet_New(nullptr));
  const std::span<const Register> keys = operands_of(action, registers);
  const std::span<PyObject*> hashes = items_of(registers[action.a]);
  const auto keeps_slot = [&](std::size_t slot) {
    return keys[slot] == null_register || PyObject_Hash(registers[keys[slot]]) == PyLong_AsSsize_t(hashes[slot]);
  };
  std::size_t checked_slots = 0;
  while (checked_slots < keys.size() && keeps_slot(checked_slots)) ++checked_slots;
  if (checked_slots < keys.size()) {
    for (const Register key : keys) {
      if (key != null_register) check(PySet_Add(result, registers[key]));
    }
    return result.release();
  }
  auto* target = as<PySetObject>(result);
  if (keys.size() > PySet_MINSIZE) {
    auto* table = static_cast<setentry*>(PyMem_Calloc(keys.size(), sizeof(setentry)));
    if (table == nullptr) return PyErr_NoMemory();
    target->table = table;
    target->mask = static_cast<Py_ssize_t>(keys.size()) - 1;
  }
  for (std::size_t slot = 0; slot < keys.size(); ++slot) {
    const Py_hash_t hash = PyLong_AsSsize_t(hashes[slot]);
    if (keys[slot] == null_register && hash != -1) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    target->table[slot] = {hash == -1 ? reinterpret_cast<PyObject*>(action.word) : Py_NewRef(registers[keys[slot]]),
                           hash};
    target->fill += 1;
    target->used += hash == -1 ? 0 : 1;
  }
  target->finger = action.number;
  return result.release();
}

void displace(PyObject* old, const Registers& registers) {
  if (old == nullptr) return;
  if (Py_REFCNT(old) > 1 || PyFloat_CheckExact(old) || PyLong_CheckExact(old)) return Py_DECREF(old);
  registers.displaced->push_back(Ref::steal(old));
}

bool set_item(PyObject* dict, PyObject* key, PyObject* value, const Registers& registers) {
  PyObject* old = Py_XNewRef(PyDict_GetItemWithError(dict, key));
  const int status = value != nullptr ? PyDict_SetItem(dict, key, value) : PyDict_DelItem(dict, key);
  displace(old, registers);
  return status == 0;
}

void set_generator(const Action& action, const Registers& registers) {
  Generator& generator = *as<Generator>(registers[action.a]);
  for (Value& slot : generator.slots) displace(slot.object.release(), registers);
  generator.slots.clear();
  for (const Register slot : operands_of(action, registers)) generator.slots.push_back({Ref::borrow(registers[slot])});
  generator.state = static_cast<Generator::State>(action.number);
  generator.pc = action.word;
}

bool perform_one(const Action& action, const Registers& r) {
  PyObject* a = r[action.a];
  const auto give = [&](PyObject* result) {
    r.values[action.out] = result;
    return result != nullptr || PyErr_Occurred() == nullptr;
  };
  switch (action.kind) {
    case Kind::Is:
      return a == r[action.b];
    case Kind::HasType:
      return a != nullptr && type_of(a) == r[action.b];
    case Kind::Equal:
      return a == r[action.b] || (a != nullptr && same_atom(a, r[action.b]));
    case Kind::Present:
      return a != nullptr;
    case Kind::HasWord:
      return word_at(a, action.number) == action.word;
    case Kind::Distinct:
      return distinct(action, r);
    case Kind::Field:
      r.values[action.out] = Py_XNewRef(field_at(a, action.number));
      return true;
    case Kind::Item:
      return give(Py_XNewRef(PyDict_GetItemWithError(a, r[action.b])));
    case Kind::Unpack:
      return unpack(a, action.number, r.values + action.out);
    case Kind::Apply:
      return give(action.builtin(a, r[action.b], r[action.c]));
    case Kind::Call:
      return action.number != 0 ? call_unless_it_warns(action, r) : give(call(action, r));
    case Kind::Tuple:
    case Kind::List:
      return give(sequence(action, r));
    case Kind::Set:
      return give(set(action, r));
    case Kind::SetField:
      displace(std::exchange(field_at(a, action.number), Py_XNewRef(r[action.b])), r);
      return true;
    case Kind::SetItem:
      return set_item(a, r[action.b], r[action.c], r);
    case Kind::Append:
      for (const Register item : operands_of(action, r)) check(PyList_Append(a, r[item]));
      return true;
    case Kind::Update:
      for (std::uint32_t i = action.first; i < action.first + action.count; i += 2) {
        check(PyDict_SetItem(a, r[r.operands[i]], r[r.operands[i + 1]]));
      }
      return true;
    case Kind::SetGenerator:
      set_generator(action, r);
      return true;
  }
  return false;
}

}  // namespace

std::size_t perform(std::span<const Action> actions, const Registers& registers) {
  std::size_t done = 0;
  try {
    while (done < actions.size() && perform_one(actions[done], registers)) ++done;
  } catch (...) {
    bridge::set_python_error();
  }
  return done;
}

}  // namespace rp::capture
