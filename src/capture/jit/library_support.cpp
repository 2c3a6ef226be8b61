#include "capture/jit/library_support.h"

#include <algorithm>
#include <vector>

#include "autograd/batch.h"
#include "bridge/call.h"
#include "bridge/convert.h"
#include "capture/escapes/poison.h"
#include "capture/numpy/generators.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "core/fail.h"
#include "reprise/elementwise.h"
#include "reprise/scopes.h"
#include "tensor/primitive.h"
#include "tensor/storage.h"

namespace rp::capture {
namespace {

Ref order_of(const bridge::Arguments& a) {
  std::int64_t order = 0;
  const Tensor tensor = bridge::to_array(a[0]);
  for (const ops::Trace* trace = ops::trace_of(tensor); trace != nullptr; trace = trace->inner->trace.get()) {
    order += trace->level->differentiates() && trace->level->is_open() ? 1 : 0;
  }
  return bridge::integer(order);
}

Ref followed_in(const bridge::Arguments& a) {
  Tensors shadows;
  Ref objects = checked(PyList_New(0));
  for (const Ref& object : numpy::reachable_from(a[0])) {
    if (!numpy::is_followed(object)) continue;
    shadows.push_back(numpy::followed_tensor(object));
    check(PyList_Append(objects, object));
  }
  return checked(PyTuple_Pack(2, objects.get(), bridge::wrap_list(std::move(shadows)).get()));
}

Ref reached(const bridge::Arguments& a) {
  Ref objects = checked(PyList_New(0));
  for (const Ref& object : numpy::reachable_from(a[0])) check(PyList_Append(objects, object));
  return objects;
}

Ref poison_all(const bridge::Arguments& a) {
  const Tensors sources = bridge::to_arrays(a[1]);
  for (const Ref& object : numpy::reachable_from(a[0])) {
    if (!PyUnicode_Check(object)) numpy::poison(object, sources, bridge::text_of(a[2]));
  }
  return bridge::none();
}

// The vmaps that map over any of these tensors, from the outermost.
std::vector<autograd::BatchLevel*> batches_of(PyObject* witnesses) {
  std::vector<autograd::BatchLevel*> levels;
  for (const Tensor& witness : bridge::to_arrays(witnesses)) {
    for (const ops::Trace* trace = ops::trace_of(witness); trace != nullptr; trace = trace->inner->trace.get()) {
      if (trace->level->kind != ops::Level::Kind::Batch) continue;
      auto* level = static_cast<autograd::BatchLevel*>(&*trace->level);
      if (std::ranges::find(levels, level) == levels.end()) levels.push_back(level);
    }
  }
  std::ranges::sort(levels, {}, [](const autograd::BatchLevel* level) { return level->order; });
  return levels;
}

Ref all_examples(const bridge::Arguments& a) {
  Tensor x = stop_gradient(bridge::to_array(a[0]));
  const std::vector<autograd::BatchLevel*> levels = batches_of(a[1]);
  for (auto level = levels.rbegin(); level != levels.rend(); ++level) x = (*level)->examples_of(x);
  return bridge::wrap(copy(x));
}

Ref from_examples(const bridge::Arguments& a) {
  Tensor x = copy(bridge::to_array(a[0]));
  for (autograd::BatchLevel* level : batches_of(a[1])) x = level->wrap(x, 0);
  return bridge::wrap(std::move(x));
}

Ref pack_positions(const bridge::Arguments& a) {
  const Tensor mask = bridge::to_array(a[0]);
  if (mask.dtype() != DType::Bool || mask.ndim() != 1 || mask.is_batched())
    fail<ValueError>("pack_positions: takes one vector of bools");
  Tensor positions = ops::empty(mask.shape(), DType::Int64);
  const ops::Window input = mask;
  ops::launch(Kernel::Nonzero, {&input, 1}, positions);
  return bridge::wrap(std::move(positions));
}

template <class Number, class Read>
Ref array_of_items(PyObject* list, DType dtype, const Read& read) {
  Ref array = numpy::new_array({dtype, {Py_SIZE(list)}, {1}});
  auto* next = reinterpret_cast<Number*>(numpy::address_of_array(array));
  const bool is_whole = Py_SIZE(list) == numpy::shape_of(array)[0] &&  // A finaliser may have changed it.
                        std::ranges::all_of(items_of(list), [&](PyObject* item) { return read(item, *next++); });
  return is_whole ? array : Ref::borrow(list);
}

Ref followed_array_of(PyObject* list) {
  const Ref items = checked(PyList_AsTuple(list));  // A finaliser may change the list.
  if (!std::ranges::all_of(items_of(items), numpy::is_float64)) return Ref::borrow(list);
  return numpy::to_object(numpy::vector_of(items_of(items)), Form::Array);
}

Ref numbers_in(const bridge::Arguments& a) {
  if (!PyList_CheckExact(a[0]) || Py_SIZE(a[0]) == 0) return Ref::borrow(a[0]);
  if (PyLong_CheckExact(items_of(a[0])[0])) {
    return array_of_items<std::int64_t>(a[0], DType::Int64, [](PyObject* item, std::int64_t& value) {
      int overflow = 1;
      if (PyLong_CheckExact(item)) value = PyLong_AsLongLongAndOverflow(item, &overflow);
      return overflow == 0;
    });
  }
  if (numpy::is_following()) return followed_array_of(a[0]);
  return array_of_items<double>(a[0], DType::Float64, [](PyObject* item, double& value) {
    const bool is_float = numpy::is_float64(item);
    if (is_float) value = PyFloat_AS_DOUBLE(item);
    return is_float;
  });
}

}  // namespace

void define_library_support(PyObject* module) {
  constexpr bridge::Nature foreign = bridge::Nature::Foreign;
  static constexpr bridge::Definition definitions[] = {
      {"pack_positions(mask)", "A vector as long as the mask, which starts with the positions of its true elements.",
       pack_positions},
      {"order_of(tensor)", "How many derivatives follow a tensor.", order_of},
      {"followed_in(objects)", "The followed objects that these reach, and a tensor that is followed like each.",
       followed_in, foreign},
      {"reached(objects)", "All that a call could get at from these.", reached, foreign},
      {"poison(objects, sources, message)", "Make a derivative an error if it reaches the floats that these reach.",
       poison_all, foreign},
      {"all_examples(tensor, witnesses)", "A constant, with a leading axis for each vmap that maps a witness.",
       all_examples, foreign},
      {"numbers_in(items)", "A list of floats or of ints as NumPy's array, but sooner. Anything else as it is.",
       numbers_in, foreign},
      {"from_examples(tensor, witnesses)", "The inverse of `all_examples`.", from_examples, foreign},
  };
  bridge::define_functions(module, definitions);
  numpy::define_generator_support(module);
}

}  // namespace rp::capture
