// The native steps of the transforms, over flat lists of leaves. `reprise/_reverse.py` and its like drive them.
#include <optional>
#include <vector>

#include "autograd/nan_trail.h"
#include "bridge/box.h"
#include "bridge/function.h"
#include "capture/escapes/blocks.h"
#include "capture/escapes/readings.h"
#include "capture/frames/callers.h"
#include "capture/numpy/warnings.h"
#include "core/fail.h"
#include "python/bindings.h"
#include "reprise/creation.h"
#include "reprise/scopes.h"

namespace rp::python {
namespace {

using namespace bridge;
using Positional = std::span<PyObject* const>;

// Calls `convert(position, item)` for each item of a sequence that has `count` of them.
template <class Convert>
auto convert_each(PyObject* sequence, std::size_t count, const Convert& convert) {
  const Ref items = snapshot(sequence);
  if (items_of(items).size() != count) fail<ValueError>("expected ", count, " leaves, not ", items_of(items).size());
  std::vector<decltype(convert(count, sequence))> converted;
  converted.reserve(count);
  for (PyObject* item : items_of(items)) converted.push_back(convert(converted.size(), item));
  return converted;
}

Tensor leaf_array(PyObject* leaf, const char* role) {
  if (!is_operand(leaf)) fail<TypeError>(role, " must be a tensor, an array or a number, not ", type_name(leaf));
  return to_array(leaf);
}

Tensors leaf_arrays(PyObject* leaves, const char* role) {
  return convert_each(leaves, check(PySequence_Size(leaves)),
                      [role](std::size_t /*position*/, PyObject* leaf) { return leaf_array(leaf, role); });
}

template <class Value>
Ref close_scope(const Arguments& a) {
  Box<Value>::of(a[0]).close();
  capture::escapes::forget_closed_readings();
  return none();
}

// Defines a scope type with `methods` and `close`.
template <class Value, std::size_t count, typename Box<Value>::Constructor construct>
void define_scope(PyObject* module, const char* name, const char* doc,
                  std::span<const Definition> scopes_methods = {}) {
  static constexpr Definition close[] = {{"close(self)", "End the scope, if it is open.", close_scope<Value>}};
  Box<Value>::template define<count, construct>(module, name, doc);
  define_methods(Box<Value>::type, close);
  define_methods(Box<Value>::type, scopes_methods);
  declare_scope(Box<Value>::type);
}

template <class Value>
Ref open_scope(Positional /*arguments*/) {
  return Box<Value>::make();
}

template <class Value, class... Options>
Ref open_derivative(Options... options) {
  const ops::Override locator(autograd::nan_locator, capture::numpy::invalid_raises() ? capture::users_line : nullptr);
  return Box<Value>::make(options...);
}

using capture::escapes::judge_readings;
using capture::escapes::NoGradBlock;

constexpr Definition block_methods[] = {
    {"is_here(self)", "Whether it was opened on this thread.",
     [](const Arguments& a) { return boolean(Box<NoGradBlock>::of(a[0]).is_here()); }},
};

// Reverse mode.

struct TapeScope : Tape {
  using Tape::Tape;
  std::vector<DType> output_dtypes;
};

struct SweepScope {
  SweepScope(PyObject* swept, Sweep begun) : tape(Ref::borrow(swept)), sweep(std::move(begun)) {}
  Ref tape;
  Sweep sweep;
};

Ref open_tape(Positional arguments) {
  return open_derivative<TapeScope>(check(PyObject_IsTrue(arguments[0])) != 0 ? Tape::Use::Later : Tape::Use::Once);
}

Ref watch(const Arguments& a) {
  Tensors leaves = leaf_arrays(a[1], "each leaf of a differentiated argument");
  for (Tensor& leaf : leaves) leaf = Box<TapeScope>::of(a[0]).watch(leaf);
  return wrap_list(std::move(leaves));
}

Ref finish_tape(const Arguments& a) {
  TapeScope& tape = Box<TapeScope>::of(a[0]);
  Tensors outputs = leaf_arrays(a[1], "each leaf of a differentiated result");
  judge_readings(items_of(snapshot(a[1])), outputs);
  tape.finish(outputs);
  for (const Tensor& output : outputs) tape.output_dtypes.push_back(output.dtype());
  return wrap_list(std::move(outputs));
}

Ref begin_sweep(const Arguments& a) {
  TapeScope& tape = Box<TapeScope>::of(a[0]);
  const Tensors cotangents = convert_each(a[1], tape.output_dtypes.size(), [&](std::size_t position, PyObject* leaf) {
    if (leaf == Py_None) return Tensor();
    return is_number(leaf) ? to_array(leaf, tape.output_dtypes[position]) : to_array(leaf);
  });
  return Box<SweepScope>::make(a[0], tape.sweep(cotangents));
}

Ref sweep_scalar(const Arguments& a) {
  if (!is_operand(a[1]) || PyTuple_Check(a[1]) || PyList_Check(a[1])) {
    fail<TypeError>("grad needs a function that returns a scalar, and this one returned ", type_name(a[1]),
                    ". To return (scalar, something else), pass has_aux=True");
  }
  const Tensor output = to_array(a[1]);
  if (output.ndim() != 0 || !is_float(output.dtype())) {
    fail<TypeError>("grad needs a function that returns a float scalar, and this one returned a tensor of shape ",
                    output.shape(), " and dtype ", output.dtype(),
                    output.ndim() != 0 ? ". Sum it, or use rp.vjp or rp.jacobian" : "");
  }
  TapeScope& tape = Box<TapeScope>::of(a[0]);
  const Tensors outputs{output};
  judge_readings({&a.values[1], 1}, outputs);
  tape.finish(outputs);
  return tuple(wrap(output), Box<SweepScope>::make(a[0], tape.sweep({1.0})));
}

constexpr Definition tape_methods[] = {
    {"watch(self, leaves)", "Return tracked views of the leaves.", watch},
    {"finish(self, outputs)", "Close the tape, and return the outputs as tensors.", finish_tape},
    {"sweep(self, cotangents)", "Begin a backward pass. None stands for zeros.", begin_sweep},
    {"sweep_scalar(self, output)", "Close the tape. Return the output and a backward pass seeded with 1.",
     sweep_scalar},
};

Ref advance(const Arguments& a) {
  Sweep& sweep = Box<SweepScope>::of(a[0]).sweep;
  while (const std::optional<Sweep::Request> request = sweep.advance()) {
    if (PyObject* function = object_of(request->function.get())) {
      return tuple(function, wrap_tuple(request->saved), wrap_tuple(request->output_grads));
    }
    sweep.resume(request->function->backward(request->saved, request->output_grads));
  }
  return none();
}

constexpr Definition sweep_methods[] = {
    {"advance(self)", "Run on. Return (function, saved, output_grads) if a Python rule is needed, else None.", advance},
    {"resume(self, input_grads)", "Answer the last request.",
     [](const Arguments& a) {
       Box<SweepScope>::of(a[0]).sweep.resume(to_arrays(a[1], true));
       return none();
     }},
    {"finish(self)", "Return a gradient per watched leaf.",
     [](const Arguments& a) { return wrap_list(Box<SweepScope>::of(a[0]).sweep.finish()); }},
};

// Forward mode.

Ref open_tangents(Positional /*arguments*/) { return open_derivative<Tangents>(); }

Ref pair(const Arguments& a) {
  const Tensors primals = leaf_arrays(a[1], "jvp: each leaf of the primals");
  return wrap_list(convert_each(a[2], primals.size(), [&](std::size_t position, PyObject* tangent) {
    const Tensor& primal = primals[position];
    return Box<Tangents>::of(a[0]).pair(
        primal, is_number(tangent) ? to_array(tangent, primal.dtype()) : leaf_array(tangent, "jvp: each tangent"));
  }));
}

Ref split_pairs(const Arguments& a) {
  Tensors primals;
  Tensors tangents;
  const Tensors outputs = leaf_arrays(a[1], "jvp: each leaf of the result");
  judge_readings(items_of(snapshot(a[1])), outputs);
  for (const Tensor& output : outputs) {
    auto [primal, tangent] = Box<Tangents>::of(a[0]).split(output);
    primals.push_back(std::move(primal));
    tangents.push_back(std::move(tangent));
  }
  return tuple(wrap_list(std::move(primals)), wrap_list(std::move(tangents)));
}

constexpr Definition tangents_methods[] = {
    {"pair(self, primals, tangents)", "Return the primals with their tangents attached.", pair},
    {"split(self, outputs)", "Return the outputs' primals and their tangents.", split_pairs},
};

// Batching.

using LeafAxes = std::vector<std::optional<std::int64_t>>;

LeafAxes leaf_axes(PyObject* axes, std::size_t count) {
  return convert_each(axes, count, [](std::size_t /*position*/, PyObject* axis) {
    if (axis != Py_None && PyIndex_Check(axis) == 0) {
      fail<TypeError>("vmap: an axis is an int or None, not ", type_name(axis));
    }
    return to_optional_integer(axis);
  });
}

Ref open_batch(Positional arguments) {
  const Ref leaves = snapshot(arguments[0]);
  const LeafAxes axes = leaf_axes(arguments[1], items_of(leaves).size());
  std::optional<std::int64_t> size;
  for (std::size_t position = 0; position < axes.size(); ++position) {
    if (!axes[position]) continue;
    const std::int64_t axis = *axes[position];
    const Shape shape = leaf_array(items_of(leaves)[position], "vmap: each mapped leaf").shape();
    if (axis < -shape.size() || axis >= shape.size()) {
      fail<AxisError>("vmap: cannot map over axis ", axis, " of an argument of shape ", shape,
                      ". Give None in in_axes for an argument that all examples share");
    }
    const std::int64_t extent = shape[static_cast<int>(axis < 0 ? axis + shape.size() : axis)];
    if (size.value_or(extent) != extent) {
      fail<ValueError>("vmap: the mapped axes differ in size: ", *size, " for earlier arguments, but ", extent,
                       " for axis ", axis, " of one of shape ", shape);
    }
    size = extent;
  }
  if (!size) fail<ValueError>("vmap: there is nothing to map over: in_axes needs an axis for at least one array");
  return Box<Batch>::make(*size);
}

// Replaces each leaf by `change(batch, leaf, axis)`.
template <class Change>
Ref change_leaves(const Arguments& a, const Change& change) {
  Ref leaves = checked(PySequence_List(a[1]));
  const LeafAxes axes = leaf_axes(a[2], static_cast<std::size_t>(PyList_GET_SIZE(leaves.get())));
  for (Py_ssize_t k = 0; k < std::ssize(axes); ++k) {
    Ref changed = change(Box<Batch>::of(a[0]), PyList_GET_ITEM(leaves.get(), k), axes[k]);
    check(PyList_SetItem(leaves, k, changed.release()));
  }
  return leaves;
}

Ref wrap_leaf(Batch& batch, PyObject* leaf, std::optional<std::int64_t> axis) {
  return axis ? wrap(batch.wrap(to_array(leaf), *axis)) : Ref::borrow(leaf);
}

Ref unwrap_leaf(Batch& batch, PyObject* leaf, std::optional<std::int64_t> axis) {
  if (!axis && !is_tensor(leaf)) return Ref::borrow(leaf);
  return wrap(batch.unwrap(leaf_array(leaf, "vmap: each leaf of the result"), axis));
}

constexpr Definition batch_methods[] = {
    {"wrap(self, leaves, axes)", "Return one example's view of each leaf that has an axis.",
     [](const Arguments& a) { return change_leaves(a, wrap_leaf); }},
    {"unwrap(self, leaves, axes)", "Return each leaf with the batch at its axis.",
     [](const Arguments& a) { return change_leaves(a, unwrap_leaf); }},
    {"give_up(self)", "Whether the examples have gone different ways. If so, undo the writes to the wrapped leaves.",
     [](const Arguments& a) { return boolean(Box<Batch>::of(a[0]).give_up()); }},
};

// Forward mode in a batch of directions. Each call on a scope may end a region, so one scope is quicker than two.

struct Directions {
  explicit Directions(std::int64_t count) : batch(count) {}

  void close() {
    tangents.close();
    batch.close();
  }

  Batch batch;
  Tangents tangents;
};

Ref open_directions(Positional arguments) {
  const Tensors bases = leaf_arrays(arguments[0], "each basis");
  if (bases.empty() || bases[0].ndim() == 0) fail<ValueError>("jacfwd: the differentiated argument holds no array");
  return open_derivative<Directions>(bases[0].shape()[0]);
}

Ref pair_with_bases(const Arguments& a) {
  Directions& scope = Box<Directions>::of(a[0]);
  const Tensors primals = leaf_arrays(a[1], "jvp: each leaf of the primals");
  return wrap_list(convert_each(a[2], primals.size(), [&](std::size_t position, PyObject* basis) {
    return scope.tangents.pair(primals[position], scope.batch.wrap(to_array(basis), 0));
  }));
}

Ref columns_of(const Arguments& a) {
  Directions& scope = Box<Directions>::of(a[0]);
  Tensors outputs = leaf_arrays(a[1], "jvp: each leaf of the result");
  judge_readings(items_of(snapshot(a[1])), outputs);
  for (Tensor& output : outputs) output = scope.batch.unwrap(scope.tangents.split(output).second, -1);
  return wrap_list(std::move(outputs));
}

constexpr Definition directions_methods[] = {
    {"pair(self, primals, bases)", "Return the primals, with the rows of the bases as tangents.", pair_with_bases},
    {"columns(self, outputs)", "Return the outputs' tangents, with the directions last.", columns_of},
};

constexpr Definition scopes_functions[] = {
    {"is_float(x)", "Whether the elements are floats.",
     [](const Arguments& a) { return boolean(is_float(to_array(a[0]).dtype())); }},
    {"stop_gradient(leaf)", "Return a copy of a tensor that no derivative passes through, and any other leaf as it is.",
     [](const Arguments& a) { return is_tensor(a[0]) ? wrap(stop_gradient(tensor_of(a[0]))) : Ref::borrow(a[0]); }},
};

}  // namespace

void bind_scopes(PyObject* module) {
  define_scope<NoGrad, 0, open_scope<NoGrad>>(module, "reprise._core.NoGrad", "Turns gradient tracking off.");
  define_scope<NoGradBlock, 0, open_scope<NoGradBlock>>(
      module, "reprise._core.NoGradBlock", "The same for a `with` block, but not while its generator is suspended.",
      block_methods);
  define_scope<Checkpoint, 0, open_scope<Checkpoint>>(module, "reprise._core.Checkpoint",
                                                      "Makes tapes recompute values instead of saving them.");
  define_scope<TapeScope, 1, open_tape>(module, "reprise._core.Tape", "Tape(reusable): reverse mode.", tape_methods);
  define_scope<Tangents, 0, open_tangents>(module, "reprise._core.Tangents", "Forward mode.", tangents_methods);
  define_scope<Batch, 2, open_batch>(module, "reprise._core.Batch", "Batch(leaves, axes): one level of vmap.",
                                     batch_methods);
  define_scope<Directions, 1, open_directions>(module, "reprise._core.Directions",
                                               "Directions(bases): forward mode under vmap.", directions_methods);
  Box<SweepScope>::define(module, "reprise._core.Sweep", "A backward pass in progress.");
  define_methods(Box<SweepScope>::type, sweep_methods);
  declare_scope(Box<SweepScope>::type);
  define_functions(module, scopes_functions);
}

}  // namespace rp::python
