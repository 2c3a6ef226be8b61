#include "bridge/call.h"

#include <algorithm>
#include <deque>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/fail.h"

namespace rp::bridge {
namespace {

struct Keyword {
  PyObject* name;  // Interned.
  int index;
};

struct Entry {
  Ref (*body)(const Arguments&) = nullptr;
  const void* row = nullptr;
  std::string name;
  std::string doc;
  std::vector<std::string> parameters;
  std::vector<Keyword> keywords;
  int required = 0;    // The leading parameters that have no default.
  int positional = 0;  // The parameters before any star.
  bool is_method = false;
  bool collects_rest = false;
  PyMethodDef method{};
};

// A C function gets no data of its own from CPython, so each entry has its own trampoline.
constexpr std::size_t max_entries = 1024;
std::array<const Entry*, max_entries> entries;
std::size_t entry_count = 0;

std::unordered_map<PyObject*, Nature>& natures() {
  static std::unordered_map<PyObject*, Nature> known;
  return known;
}

std::vector<PyTypeObject*> scope_types;

int keyword_index(const Entry& entry, PyObject* name) {
  for (const Keyword& keyword : entry.keywords) {
    if (keyword.name == name) return keyword.index;
  }
  for (const Keyword& keyword : entry.keywords) {
    if (PyUnicode_Compare(keyword.name, name) == 0) return keyword.index;
  }
  PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument '%U'", entry.name.c_str(), name);
  throw PythonError{};
}

Arguments bind(const Entry& entry, PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  Arguments arguments{.function = entry.name, .row = entry.row};
  int next = 0;
  if (entry.is_method) arguments.values[next++] = self;
  Py_ssize_t used = 0;
  while (used < count && next < entry.positional) arguments.values[next++] = values[used++];
  if (used < count && !entry.collects_rest) {
    fail<TypeError>(entry.name, "() takes at most ", used, " positional arguments, but ", count, " were given");
  }
  arguments.rest = {values + used, values + count};
  for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
    const int index = keyword_index(entry, PyTuple_GET_ITEM(keywords, k));
    if (arguments[index] != nullptr) {
      fail<TypeError>(entry.name, "() got multiple values for argument '", entry.parameters[index], "'");
    }
    arguments.values[index] = values[count + k];
  }
  for (; next < entry.required; ++next) {
    if (arguments[next] == nullptr)
      fail<TypeError>(entry.name, "() is missing the argument '", entry.parameters[next], "'");
  }
  return arguments;
}

[[gnu::noinline]] PyObject* dispatch(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords,
                                     const Entry& entry) {
  return guarded([&] { return entry.body(bind(entry, self, values, count, keywords)); });
}

template <std::size_t Index>
PyObject* trampoline(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  return dispatch(self, values, count, keywords, *entries[Index]);
}

template <std::size_t... Indices>
constexpr auto make_trampolines(std::index_sequence<Indices...> /*indices*/) {
  return std::array<decltype(&trampoline<0>), sizeof...(Indices)>{&trampoline<Indices>...};
}
constexpr auto trampolines = make_trampolines(std::make_index_sequence<max_entries>());

std::vector<std::string> split(std::string_view rest, std::string_view separator) {
  std::vector<std::string> parts;
  while (!rest.empty()) {
    const std::size_t end = std::min(rest.find(separator), rest.size());
    parts.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + separator.size(), rest.size()));
  }
  return parts;
}

// Adds a parameter such as "a|x=None" to the entry. Returns it as `help` should show it.
std::string add_parameter(Entry& entry, const std::string& parameter, bool& after_star) {
  if (parameter[0] == '*') {
    after_star = true;
    entry.collects_rest = parameter.size() > 1;
    return parameter;
  }
  const std::size_t equals = std::min(parameter.find('='), parameter.size());
  const std::vector<std::string> names = split(parameter.substr(0, equals), "|");
  const int index = static_cast<int>(entry.parameters.size());
  if (index == Arguments::capacity) fail<Error>(entry.name, " has too many parameters");
  entry.parameters.push_back(names[0]);
  for (const std::string& name : names) {
    entry.keywords.push_back({checked(PyUnicode_InternFromString(name.c_str())).release(), index});
  }
  if (!after_star) entry.positional = index + 1;
  if (equals == parameter.size()) entry.required = index + 1;
  return (entry.is_method && index == 0 ? "$self" : names[0]) + parameter.substr(equals);
}

PyMethodDef* add_entry(const Definition& definition, const std::string& name, std::string_view parameters,
                       bool is_method) {
  if (entry_count == max_entries) fail<Error>("too many native functions: raise max_entries");
  // Lives as long as CPython.
  auto* entry = new Entry{.body = definition.body, .row = definition.row, .name = name, .is_method = is_method};
  std::string shown;
  bool after_star = false;
  for (const std::string& parameter : split(parameters, ", ")) {
    shown += (shown.empty() ? "" : ", ") + add_parameter(*entry, parameter, after_star);
  }
  entry->doc = concat_text(name, "(", shown, ")\n--\n\n", definition.doc);
  entry->method = {entry->name.c_str(),
                   reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(trampolines[entry_count])),
                   METH_FASTCALL | METH_KEYWORDS, entry->doc.c_str()};
  entries[entry_count++] = entry;
  return &entry->method;
}

template <class Publish>
void define(std::span<const Definition> definitions, bool is_method, const Publish& publish) {
  for (const Definition& definition : definitions) {
    const std::string_view signature = definition.signature;
    const std::size_t open = signature.find('(');
    const std::string_view parameters = signature.substr(open + 1, signature.size() - open - 2);
    for (const std::string& name : split(signature.substr(0, open), "|")) {
      declare_nature(publish(add_entry(definition, name, parameters, is_method)), definition.nature);
    }
  }
}

void add_to_type(PyTypeObject* type, const char* name, PyObject* descriptor) {
  check(PyDict_SetItemString(type->tp_dict, name, descriptor));
  PyType_Modified(type);
}

PyObject* get_attribute(PyObject* self, void* attribute) {
  return guarded([&] { return static_cast<const Attribute*>(attribute)->get(self); });
}

int set_attribute(PyObject* self, PyObject* value, void* attribute) {
  return guarded_status([&] {
    static_cast<const Attribute*>(attribute)->set(self, value != nullptr ? value : Py_None);
    return 0;
  });
}

}  // namespace

void define_functions(PyObject* module, std::span<const Definition> definitions) {
  const Ref module_name = checked(PyModule_GetNameObject(module));
  define(definitions, false, [&](PyMethodDef* method) {
    Ref function = checked(PyCFunction_NewEx(method, module, module_name));
    check(PyModule_AddObjectRef(module, method->ml_name, function));
    return function;
  });
}

void define_methods(PyTypeObject* type, std::span<const Definition> definitions) {
  define(definitions, true, [&](PyMethodDef* method) {
    Ref descriptor = checked(PyDescr_NewMethod(type, method));
    add_to_type(type, method->ml_name, descriptor);
    return descriptor;
  });
}

void define_attributes(PyTypeObject* type, std::span<const Attribute> attributes) {
  static std::deque<PyGetSetDef> accessors;
  for (const Attribute& attribute : attributes) {
    accessors.push_back({attribute.name, get_attribute, attribute.set != nullptr ? set_attribute : nullptr,
                         attribute.doc, const_cast<Attribute*>(&attribute)});
    const Ref descriptor = checked(PyDescr_NewGetSet(type, &accessors.back()));
    add_to_type(type, attribute.name, descriptor);
    declare_nature(descriptor, attribute.nature);
  }
}

void declare_nature(PyObject* callable, Nature nature) { natures()[Py_NewRef(callable)] = nature; }

Nature nature_of(PyObject* callable) {
  const auto found = natures().find(callable);
  return found == natures().end() ? Nature::Foreign : found->second;
}

void declare_scope(PyTypeObject* type) {
  scope_types.push_back(type);
  declare_nature(as_object(type), Nature::Operation);
}

bool is_scope(PyObject* object) {
  return std::find(scope_types.begin(), scope_types.end(), Py_TYPE(object)) != scope_types.end();
}

PyTypeObject* define_type(PyObject* module, const char* name, std::size_t size,
                          std::initializer_list<PyType_Slot> slots, unsigned flags) {
  std::vector<PyType_Slot> all(slots);
  all.push_back({0, nullptr});
  flags |= Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE;
  if (std::none_of(all.begin(), all.end(), [](const PyType_Slot& entry) { return entry.slot == Py_tp_new; })) {
    flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION;
  }
  PyType_Spec spec{name, static_cast<int>(size), 0, flags, all.data()};
  auto* type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release());
  check(PyModule_AddType(module, type));
  return type;
}

}  // namespace rp::bridge
