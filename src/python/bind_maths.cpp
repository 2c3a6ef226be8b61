// Elementwise functions, reductions and matrix products. Most come straight from the engine's tables.
#include <algorithm>
#include <string>

#include "core/fail.h"
#include "python/bindings.h"
#include "reprise/arrange.h"
#include "reprise/elementwise.h"
#include "reprise/indexing.h"
#include "reprise/reduction.h"

namespace rp::python {
namespace {

using namespace bridge;

// Returns the result, or writes it to the argument `out` and returns that.
Ref deliver(const Arguments& a, int out, Tensor result) {
  if (!a.given(out)) return wrap(std::move(result));
  if (!is_tensor(a[out])) fail<TypeError>(a.function, ": out must be a tensor, not ", type_name(a[out]));
  const Tensor& target = tensor_of(a[out]);
  if (info(result.dtype()).kind > info(target.dtype()).kind) {
    fail<TypeError>(a.function, ": cannot write a ", result.dtype(), " result to an out of dtype ", target.dtype());
  }
  assign(target, result);
  return Ref::borrow(a[out]);
}

template <class Function>
Function function_of(const Arguments& a) {
  return static_cast<const Operation<Function>*>(a.row)->function;
}

// Runs `accumulate` on the first argument in the dtype that the argument `dtype` asks for, if any.
template <class Accumulate>
Tensor in_dtype(const Arguments& a, int dtype, const Accumulate& accumulate) {
  const std::optional<DType> wanted = to_optional_dtype(a[dtype]);
  Tensor result = accumulate(to_array(a[0], wanted));
  return wanted && result.dtype() != *wanted ? astype(result, *wanted) : result;
}

Ref run_unary(const Arguments& a) { return deliver(a, 1, function_of<UnaryFunction>(a)(Operand(a[0]))); }

Ref run_binary(const Arguments& a) {
  return deliver(a, 2, function_of<BinaryFunction>(a)(Operand(a[0], a[1]), Operand(a[1], a[0])));
}

Ref run_reduction(const Arguments& a) {
  const auto reduce = [&](const Tensor& x) { return function_of<ReductionFunction>(a)(x, to_axes(a[1]), a.flag(2)); };
  return deliver(a, 3, in_dtype(a, 4, reduce));
}

template <auto spread>
Ref run_spread(const Arguments& a) {
  const double correction = a.given(2) ? to_array(a[2]).item<double>() : 0;
  return deliver(a, 4,
                 in_dtype(a, 5, [&](const Tensor& x) { return spread(x, to_axes(a[1]), a.flag(3), correction); }));
}

template <auto scan>
Ref run_scan(const Arguments& a) {
  return deliver(a, 3, in_dtype(a, 2, [&](const Tensor& x) { return scan(x, to_optional_integer(a[1])); }));
}

template <class Function>
void define_row(PyObject* module, const Operation<Function>& row, std::string_view parameters,
                Ref (*body)(const Arguments&), bool is_method_too = false) {
  const std::string signature = concat_text(row.name, row.alias.empty() ? "" : "|", row.alias, parameters);
  const Definition definition{signature.c_str(), row.summary.data(), body, Nature::Operation, &row};
  define_functions(module, {&definition, 1});
  if (is_method_too) define_methods(tensor_type, {&definition, 1});
}

Ref choose(const Arguments& a) {
  if (a.given(1) != a.given(2)) fail<ValueError>("where: give both x and y, or neither");
  if (!a.given(1)) return wrap_tuple(nonzero(Operand(a[0])));
  return wrap(where(Operand(a[0]), Operand(a[1], a[2]), Operand(a[2], a[1])));
}

constexpr Definition functions[] = {
    {"where(condition, x=None, y=None)", "Take x where the condition holds and y elsewhere.", choose},
    {"matmul(x1, x2, out=None)", "Multiply matrices, broadcasting all axes but the last two.",
     [](const Arguments& a) { return deliver(a, 2, matmul(Operand(a[0]), Operand(a[1]))); }},
    {"outer(a, b)", "Multiply each element of a by each element of b.",
     [](const Arguments& a) { return wrap(outer(to_array(a[0]), to_array(a[1]))); }},
};

constexpr Definition functions_and_methods[] = {
    {"round(x|a, decimals=0, out=None)", "Round to a number of decimals, and halves to even.",
     [](const Arguments& a) {
       const auto decimals = static_cast<int>(std::clamp<std::int64_t>(to_integer(a[1]), -1000, 1000));
       return deliver(a, 2, rp::round(Operand(a[0]), decimals));
     }},
    {"clip(x|a, min|a_min=None, max|a_max=None, out=None)", "Limit the values to a range.",
     [](const Arguments& a) {
       const auto bound = [&](int index) { return a.given(index) ? Tensor(Operand(a[index], a[0])) : Tensor(); };
       return deliver(a, 3, clip(Operand(a[0]), bound(1), bound(2)));
     }},
    {"var(x|a, axis=None, *, ddof|correction=0, keepdims=False, out=None, dtype=None)", "Return the variance.",
     run_spread<var>},
    {"std(x|a, axis=None, *, ddof|correction=0, keepdims=False, out=None, dtype=None)",
     "Return the standard deviation.", run_spread<stddev>},
    {"cumsum(x|a, axis=None, dtype=None, out=None)", "Return the running sums along an axis.", run_scan<cumsum>},
    {"cumprod(x|a, axis=None, dtype=None, out=None)", "Return the running products along an axis.", run_scan<cumprod>},
    {"dot(a, b)", "Sum products over the last axis of a and the last but one of b.",
     [](const Arguments& a) { return wrap(dot(to_array(a[0]), to_array(a[1]))); }},
    {"trace(x|a, offset=0, axis1=0, axis2=1)", "Sum a diagonal.",
     [](const Arguments& a) {
       return wrap(sum(diagonal(Operand(a[0]), to_integer(a[1]), to_integer(a[2]), to_integer(a[3], 1)), -1));
     }},
};

}  // namespace

void bind_maths(PyObject* module) {
  for (const auto& row : unary_operations()) define_row(module, row, "(x, out=None)", run_unary);
  for (const auto& row : binary_operations()) define_row(module, row, "(x1, x2, out=None)", run_binary);
  for (const auto& row : reduction_operations()) {
    const bool accumulates = row.function == sum || row.function == prod || row.function == mean;
    define_row(module, row,
               concat_text("(x|a, axis=None, *, keepdims=False, out=None", accumulates ? ", dtype=None)" : ")"),
               run_reduction, true);
  }
  define_functions(module, functions);
  define_both(module, functions_and_methods);
}

}  // namespace rp::python
