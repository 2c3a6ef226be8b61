#include "capture/numpy/generators.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "bridge/call.h"
#include "bridge/convert.h"
#include "capture/numpy/objects.h"
#include "core/fail.h"
#include "ops/streams.h"
#include "tensor/storage.h"

namespace rp::capture::numpy {
namespace {

using cpu::StreamEngine;

constexpr std::ptrdiff_t state_word = sizeof(std::int64_t);

struct GeneratorLayout : GeneratorType {
  std::ptrdiff_t first = 0;  // Of its state.
  std::int64_t words = 0;
  std::ptrdiff_t self_reference = 0;  // A field that points into the object once it is initialised, if it has any.
  StreamEngine engine;
};

struct Generators {
  std::map<PyTypeObject*, GeneratorLayout> types;
  std::unordered_map<PyObject*, PyObject*> states;  // The live arrays, by the objects that they show.
  std::map<std::pair<const StreamEngine*, const cpu::Sampler*>, std::int64_t> draws;
  void* library = nullptr;
};

Generators& generators() {
  static auto* const all = new Generators;
  return *all;
}

const GeneratorLayout* layout_of_generator(PyTypeObject* type) {
  const auto found = generators().types.find(type);
  return found != generators().types.end() ? &found->second : nullptr;
}

// The offset in the object that this field points to, or zero.
std::ptrdiff_t target_within(PyObject* object, std::ptrdiff_t field) {
  const std::intptr_t distance = word_at(object, field) - reinterpret_cast<std::intptr_t>(object);
  return distance > 0 && distance < Py_TYPE(object)->tp_basicsize ? distance : 0;
}

template <class T>
std::ptrdiff_t field_that_holds(PyObject* object, T value) {
  static_assert(sizeof(T) == state_word);
  for (std::ptrdiff_t field = sizeof(PyObject); field < Py_TYPE(object)->tp_basicsize; field += state_word) {
    if (word_at(object, field) == std::bit_cast<std::intptr_t>(value)) return field;
  }
  fail<TypeError>("a ", bridge::type_name(object), " is not laid out as expected");
}

std::ptrdiff_t field_that_holds(PyObject* object, const void* address) {
  return field_that_holds(object, reinterpret_cast<std::intptr_t>(address));
}

void keep_layout(PyObject* example, GeneratorLayout layout) {
  const bool fits =
      layout.words <= cpu::twister_words && layout.first + layout.words * state_word <= Py_TYPE(example)->tp_basicsize;
  if (!fits) fail<TypeError>("a ", bridge::type_name(example), " is not laid out as expected");
  Py_INCREF(Py_TYPE(example));
  generators().types.emplace(Py_TYPE(example), std::move(layout));
}

// Its state is the end of the object.
Ref add_bit_generator(const bridge::Arguments& a) {
  const auto* bits =
      static_cast<const cpu::BitSource*>(PyCapsule_GetPointer(bridge::attribute(a[0], "capsule"), "BitGenerator"));
  if (bits == nullptr) throw PythonError{};
  GeneratorLayout layout{{.is_bit_generator = true, .has_lock = true}};
  layout.self_reference = field_that_holds(a[0], static_cast<const void*>(bits->state));
  const std::ptrdiff_t start = target_within(a[0], layout.self_reference);
  if (start == 0) fail<TypeError>("a ", bridge::type_name(a[0]), " does not hold its own state");
  const bool is_twister = a.flag(1);
  layout.first = is_twister ? start : start / 16 * 16;
  layout.words = is_twister ? cpu::twister_words : (Py_TYPE(a[0])->tp_basicsize - layout.first) / state_word;
  layout.engine = {is_twister ? StreamEngine::Kind::NumpyTwister : StreamEngine::Kind::Lent, layout.words, *bits,
                   start - layout.first};
  for (std::int64_t word = 0; !is_twister && word < layout.words; ++word) {
    if (const std::ptrdiff_t target = target_within(a[0], layout.first + word * state_word))
      layout.engine.links.push_back({word, target - layout.first});
  }
  cpu::recognise(layout.engine);
  keep_layout(a[0], std::move(layout));
  return none();
}

Ref add_python_generator(const bridge::Arguments& a) {
  keep_layout(
      a[0], {{.is_bit_generator = true}, sizeof(PyObject), cpu::twister_words, 0, {StreamEngine::Kind::PythonTwister}});
  return none();
}

Ref add_generator(const bridge::Arguments& a) {
  GeneratorLayout layout{{field_that_holds(a[0], static_cast<const void*>(a[1])), a.given(2)}};
  if (layout.has_spare) {
    layout.first = field_that_holds(a[0], PyFloat_AsDouble(a[2])) - std::ptrdiff_t{offsetof(cpu::SpareNormal, value)};
    layout.words = cpu::spare_words;
  }
  keep_layout(a[0], std::move(layout));
  return none();
}

Ref open_samplers(const bridge::Arguments& a) {
  generators().library = dlopen(bridge::text_of(a[0]).c_str(), RTLD_NOW | RTLD_NOLOAD);
  return none();
}

Ref state_for_python(const bridge::Arguments& a) {
  Ref state = Ref::steal(state_of_generator(a[0], nullptr, nullptr));
  if (!state && PyErr_Occurred() != nullptr) throw PythonError{};
  return state ? state : none();
}

std::int64_t number_of_draw(const StreamEngine& engine, const std::string& name) {
  const auto sampler = std::ranges::find(cpu::samplers(), name, &cpu::Sampler::name);
  if (sampler == cpu::samplers().end()) fail<ValueError>("there is no sampler named ", name);
  const std::pair key{&engine, &*sampler};
  if (const auto known = generators().draws.find(key); known != generators().draws.end()) return known->second;
  void* const library = generators().library;
  void* function = sampler->function != nullptr && library != nullptr ? dlsym(library, sampler->function) : nullptr;
  if (sampler->function != nullptr && function == nullptr) fail<TypeError>("NumPy does not export ", sampler->function);
  return generators().draws[key] = cpu::add_draw({engine, *sampler, function});
}

Ref draw_for_python(const bridge::Arguments& a) {
  const GeneratorLayout* layout = layout_of_generator(as<PyTypeObject>(a[0]));
  if (layout == nullptr || !layout->is_bit_generator) fail<TypeError>("draw: expected the class of a bit generator");
  const std::int64_t number = number_of_draw(layout->engine, bridge::text_of(a[2]));
  const cpu::Draw& draw = *cpu::draw_numbered(number);
  const Tensors states = bridge::to_arrays(a[1]);
  const std::int64_t count = bridge::to_integer(a[3]);
  Tensors parameters = bridge::to_arrays(a[4]);
  bool fits = count > 0 && states.size() >= draw.state_count() && parameters.size() == draw.sampler.domains.size();
  for (std::size_t i = 0; fits && i < draw.state_count(); ++i)
    fits = states[i].dtype() == DType::Int64 && states[i].shape() == Shape{i == 0 ? layout->words : cpu::spare_words};
  for (std::size_t i = 0; fits && i < parameters.size(); ++i) {
    const Tensor& x = parameters[i];
    fits = x.ndim() == 1 && x.size() > 0 && x.dtype() == cpu::dtype_of_domain(draw.sampler.domains[i]);
  }
  if (!fits) fail<TypeError>("draw: these are not the operands of ", draw.sampler.name);
  return bridge::wrap(ops::draw_from(number, states, parameters, count));
}

// The base of a state's array.
void forget_state(PyObject* capsule) {
  auto* owner = static_cast<PyObject*>(PyCapsule_GetPointer(capsule, nullptr));
  generators().states.erase(owner);
  Py_DECREF(owner);
}

Ref lock_of(PyObject* object) {
  static PyObject* const name = intern("lock");
  return find_generator_type(object)->has_lock ? checked(PyObject_GetAttr(object, name)) : Ref();
}

void release_lock(PyObject* lock) {
  static PyObject* const name = intern("release");
  checked(PyObject_CallMethodNoArgs(lock, name));
}

}  // namespace

const GeneratorType* find_generator_type(PyObject* object) {
  return object != nullptr ? layout_of_generator(Py_TYPE(object)) : nullptr;
}

PyObject* state_of_generator(PyObject* object, PyObject* /*unused*/, PyObject* /*unused*/) {
  if (const auto live = generators().states.find(object); live != generators().states.end())
    return Py_NewRef(live->second);
  const GeneratorLayout* layout = layout_of_generator(Py_TYPE(object));
  if (layout == nullptr || layout->words == 0) return nullptr;
  if (layout->self_reference != 0 && target_within(object, layout->self_reference) == 0) return nullptr;
  const Ref base = checked(PyCapsule_New(object, nullptr, forget_state));
  Py_INCREF(object);
  Ref state =
      new_view({DType::Int64, {layout->words}, {1}}, reinterpret_cast<std::byte*>(object) + layout->first, base);
  generators().states[object] = state;
  return state.release();
}

// A thread that gets a lock after this test still needs the GIL before it draws.
bool generators_are_idle() {
  return std::ranges::all_of(generators().states, [](const auto& live) {
    static PyObject* const acquire = intern("acquire");
    const Ref lock = lock_of(live.first);
    if (!lock) return true;
    if (checked(PyObject_CallMethodOneArg(lock, acquire, Py_False)).get() != Py_True) return false;
    release_lock(lock);
    return true;
  });
}

GeneratorLock::GeneratorLock(PyObject* bit_generator) : lock_(lock_of(bit_generator)) {
  if (lock_) bridge::call_method(lock_, "acquire");
}

GeneratorLock::~GeneratorLock() {
  if (!lock_) return;
  std::array<PyObject*, 3> error{};
  PyErr_Fetch(error.data(), &error[1], &error[2]);
  Py_XDECREF(PyObject_CallMethod(lock_, "release", nullptr));
  PyErr_Restore(error[0], error[1], error[2]);
}

void define_generator_support(PyObject* module) {
  constexpr bridge::Nature foreign = bridge::Nature::Foreign;
  static constexpr bridge::Definition definitions[] = {
      {"add_bit_generator(example, is_twister)", "Learn the layout of one of NumPy's bit generators.",
       add_bit_generator, foreign},
      {"add_python_generator(example)", "The same for `random.Random`.", add_python_generator, foreign},
      {"add_generator(example, bit_generator, spare=None)",
       "The same for a class that holds a bit generator, and perhaps this spare normal number.", add_generator,
       foreign},
      {"open_samplers(path)", "Name the loaded library that exports NumPy's distributions.", open_samplers, foreign},
      {"state_of_generator(object)", "An array on the state that this object itself holds, or None.", state_for_python,
       foreign},
      {"draw(engine, states, sampler, count, parameters)",
       "A vector of values. `engine` is the bit generator's class. Each parameter is a vector of one value or of all.",
       draw_for_python},
  };
  bridge::define_functions(module, definitions);
}

}  // namespace rp::capture::numpy
