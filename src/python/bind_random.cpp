// The module `reprise.random`.
#include "python/bindings.h"
#include "reprise/random.h"

namespace rp::python {
namespace {

using namespace bridge;

Tensor operand_or(const Arguments& a, int index, const Tensor& fallback) {
  return a.given(index) ? to_operand(a[index]) : fallback;
}

std::optional<Shape> optional_shape(const Arguments& a, int index) {
  return a.given(index) ? std::optional(to_shape(a[index])) : std::nullopt;
}

constexpr Definition functions[] = {
    {"key(seed)", "Return the key for an integer seed. Use each key once.",
     [](const Arguments& a) { return wrap(random::key(Operand(a[0]))); }},
    {"split(key, num=2)", "Return a tensor of new keys. num is their count or their shape.",
     [](const Arguments& a) { return wrap(random::split(to_array(a[0]), optional_shape(a, 1).value_or(Shape{2}))); }},
    {"fold_in(key, data)", "Return a new key for each integer.",
     [](const Arguments& a) { return wrap(random::fold_in(to_array(a[0]), Operand(a[1]))); }},
    {"uniform(key, shape=(), dtype=None, minval=0, maxval=1)", "Draw floats from minval up to but without maxval.",
     [](const Arguments& a) {
       const DType dtype = to_optional_dtype(a[2]).value_or(DType::Float64);
       return wrap(random::uniform(to_array(a[0]), to_shape(a[1]), dtype, operand_or(a, 3, 0), operand_or(a, 4, 1)));
     }},
    {"normal(key, shape=(), dtype=None)", "Draw from the standard normal distribution.",
     [](const Arguments& a) {
       return wrap(random::normal(to_array(a[0]), to_shape(a[1]), to_optional_dtype(a[2]).value_or(DType::Float64)));
     }},
    {"randint(key, shape, minval, maxval, dtype=None)", "Draw integers from minval up to but without maxval.",
     [](const Arguments& a) {
       const DType dtype = to_optional_dtype(a[4]).value_or(DType::Int64);
       return wrap(random::randint(to_array(a[0]), to_shape(a[1]), Operand(a[2]), Operand(a[3]), dtype));
     }},
    {"bernoulli(key, p=0.5, shape=None)", "Draw bools that are true with probability p.",
     [](const Arguments& a) {
       return wrap(random::bernoulli(to_array(a[0]), operand_or(a, 1, 0.5), optional_shape(a, 2)));
     }},
    {"categorical(key, logits, axis=-1, shape=None)",
     "Draw positions along an axis, with probabilities proportional to exp(logits).",
     [](const Arguments& a) {
       return wrap(random::categorical(to_array(a[0]), to_array(a[1]), to_integer(a[2], -1), optional_shape(a, 3)));
     }},
    {"permutation(key, x, axis=0)", "Shuffle a copy of x along an axis. An integer x stands for arange(x).",
     [](const Arguments& a) { return wrap(random::permutation(to_array(a[0]), Operand(a[1]), to_integer(a[2]))); }},
};

}  // namespace

void bind_random(PyObject* module) {
  check(PyModule_SetDocString(module, "Random numbers as pure functions of explicit, splittable keys."));
  define_functions(module, functions);
}

}  // namespace rp::python
