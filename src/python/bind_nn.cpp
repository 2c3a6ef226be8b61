// The native half of `reprise.nn`.
#include "bridge/readings.h"
#include "core/fail.h"
#include "python/arguments.h"
#include "python/bindings.h"
#include "reprise/initializers.h"
#include "reprise/nn.h"

namespace rp::python {
namespace {

using namespace bridge;

// A setting that decides which operations run, so it is a constant of any recording.
double setting(const Arguments& a, int index, double fallback) {
  if (!a.given(index)) return fallback;
  if (is_tensor(a[index])) return to_setting(tensor_of(a[index]));
  const double value = PyFloat_AsDouble(a[index]);
  if (PyErr_Occurred() != nullptr) throw PythonError{};
  return value;
}

// Reads the arguments `strides` and `padding`, which stand side by side.
nn::Sliding to_sliding(const Arguments& a, int first, const Shape& default_strides) {
  nn::Sliding sliding{.strides = a.given(first) ? to_shape(a[first]) : default_strides};
  if (!a.given(first + 1)) return sliding;
  PyObject* padding = a[first + 1];
  if (!PyUnicode_Check(padding)) {
    sliding.margins = to_shape(padding);
  } else if (const std::string name = text_of(padding); name == "same") {
    sliding.padding = nn::Padding::Same;
  } else if (name == "causal") {
    sliding.padding = nn::Padding::Causal;
  } else if (name != "valid") {
    fail<ValueError>(a.function, ": padding must be 'valid', 'same', 'causal' or a length, not '", name, "'");
  }
  return sliding;
}

Ref run_convolve(const Arguments& a) {
  nn::Sliding sliding = to_sliding(a, 3, {1});
  if (a.given(5)) sliding.dilation = to_shape(a[5]);
  return wrap(nn::convolve(to_array(a[0]), to_array(a[1]), optional_array(a, 2), sliding, to_integer(a[6], 1)));
}

template <auto pool>
Ref run_pool(const Arguments& a) {
  const Shape window = to_shape(a[1]);
  return wrap(pool(to_array(a[0]), window, to_sliding(a, 2, window)));
}

Ref run_attention(const Arguments& a) {
  const nn::AttentionOptions options{optional_array(a, 3), optional_array(a, 4), optional_array(a, 5), setting(a, 6, 0),
                                     optional_array(a, 7)};
  return wrap(nn::attention(to_array(a[0]), to_array(a[1]), to_array(a[2]), options));
}

template <auto layer>
Ref run_recurrent(const Arguments& a) {
  const nn::RecurrentWeights weights{optional_array(a, 3), to_array(a[4]), optional_array(a, 5), optional_array(a, 6)};
  const nn::Unrolled result = layer(to_array(a[0]), weights, to_arrays(a[1]), optional_array(a, 2));
  return tuple(wrap(result.outputs), wrap_tuple(result.carry));
}

Ref run_activation(const Arguments& a) { return wrap(function_of<UnaryFunction>(a)(to_array(a[0]))); }

Ref run_initializer(const Arguments& a) {
  return wrap(function_of<nn::Initializer>(a)(to_array(a[0]), to_shape(a[1]), dtype_or(a, 2, DType::Float32)));
}

constexpr Definition nn_functions[] = {
    {"derive_key(key, name)", "Return the key of the part that has this name.",
     [](const Arguments& a) { return wrap(nn::derive_key(to_array(a[0]), text_of(a[1]))); }},
    {"leaky_relu(x, slope=0.01)", "Return x where it is positive, and slope * x elsewhere.",
     [](const Arguments& a) { return wrap(nn::leaky_relu(to_array(a[0]), operand_or(a, 1, 0.01))); }},
    {"softmax(x, axis=-1)", "Return probabilities proportional to exp(x) along an axis.",
     [](const Arguments& a) { return wrap(nn::softmax(to_array(a[0]), to_integer(a[1], -1))); }},
    {"log_softmax(x, axis=-1)", "Return log(softmax(x)), without overflow or underflow.",
     [](const Arguments& a) { return wrap(nn::log_softmax(to_array(a[0]), to_integer(a[1], -1))); }},
    {"one_hot(labels, classes, dtype='float32')", "Return a new last axis that is 1 at each label and 0 elsewhere.",
     [](const Arguments& a) {
       return wrap(nn::one_hot(to_array(a[0]), to_integer(a[1]), dtype_or(a, 2, DType::Float32)));
     }},
    {"cross_entropy(logits, labels, smoothing=0)",
     "Return each example's negative log-likelihood. labels are class numbers, or probabilities shaped like logits.",
     [](const Arguments& a) { return wrap(nn::cross_entropy(to_array(a[0]), to_array(a[1]), setting(a, 2, 0))); }},
    {"sigmoid_cross_entropy(logits, labels)", "Return each element's negative log-likelihood of a label from 0 to 1.",
     [](const Arguments& a) { return wrap(nn::sigmoid_cross_entropy(to_array(a[0]), to_array(a[1]))); }},
    {"squared_error(predictions, targets)", "Return each element's squared error. The shapes must be equal.",
     [](const Arguments& a) { return wrap(nn::squared_error(to_array(a[0]), to_array(a[1]))); }},
    {"huber_loss(predictions, targets, delta=1)", "Return half the squared error, continued linearly beyond delta.",
     [](const Arguments& a) { return wrap(nn::huber_loss(to_array(a[0]), to_array(a[1]), setting(a, 2, 1))); }},
    {"linear(x, weight, bias=None)", "Return x @ weight + bias.",
     [](const Arguments& a) { return wrap(nn::linear(to_array(a[0]), to_array(a[1]), optional_array(a, 2))); }},
    {"embed(ids, table)", "Return the table's row for each id.",
     [](const Arguments& a) { return wrap(nn::embed(to_array(a[0]), to_array(a[1]))); }},
    {"dropout(key, x, rate)", "Zero elements at random, and scale the others to keep the mean.",
     [](const Arguments& a) { return wrap(nn::dropout(optional_array(a, 0), to_array(a[1]), setting(a, 2, 0))); }},
    {"layer_norm(x, scale, bias, eps)", "Standardise the last axis.",
     [](const Arguments& a) {
       return wrap(nn::layer_norm(to_array(a[0]), optional_array(a, 1), optional_array(a, 2), setting(a, 3, 0)));
     }},
    {"rms_norm(x, scale, eps)", "Divide the last axis by its root mean square.",
     [](const Arguments& a) { return wrap(nn::rms_norm(to_array(a[0]), optional_array(a, 1), setting(a, 2, 0))); }},
    {"batch_statistics(x)", "Return each feature's mean and variance.",
     [](const Arguments& a) {
       const nn::Statistics statistics = nn::batch_statistics(to_array(a[0]));
       return wrap_tuple({statistics.mean, statistics.variance});
     }},
    {"batch_norm(x, mean, variance, scale, bias, eps)", "Standardise each feature by the given statistics.",
     [](const Arguments& a) {
       return wrap(nn::batch_norm(to_array(a[0]), {to_array(a[1]), to_array(a[2])}, optional_array(a, 3),
                                  optional_array(a, 4), setting(a, 5, 0)));
     }},
    {"moving_average(average, sample, decay)", "Take one step of an exponential average.",
     [](const Arguments& a) { return wrap(nn::moving_average(to_array(a[0]), to_array(a[1]), setting(a, 2, 0))); }},
    {"convolve(x, kernel, bias, strides, padding, dilation, groups)", "Slide a kernel over the spatial axes.",
     run_convolve},
    {"max_pool(x, window, strides, padding)", "Return each window's maximum.", run_pool<nn::max_pool>},
    {"average_pool(x, window, strides, padding)", "Return each window's mean.", run_pool<nn::average_pool>},
    {"attention(queries, keys, values, mask, first_position, dropout_key, dropout_rate, padding_mask=None)",
     "Return scaled dot-product attention over (positions, heads, features).", run_attention},
    {"extend_cache(cache, entries, start)", "Return a copy of the cache with entries from start on.",
     [](const Arguments& a) { return wrap(nn::extend_cache(to_array(a[0]), to_array(a[1]), to_array(a[2]))); }},
    {"lstm(x, carry, mask, input, recurrent, bias)", "Return an LSTM's outputs and last carry.",
     run_recurrent<nn::lstm>},
    {"gru(x, carry, mask, input, recurrent, bias, candidate_bias)", "Return a GRU's outputs and last carry.",
     run_recurrent<nn::gru>},
};

}  // namespace

void bind_nn(PyObject* module) {
  for (const auto& row : nn::activations()) define_row(module, row, "(x)", run_activation);
  for (const auto& row : nn::initializers()) define_row(module, row, "(key, shape, dtype='float32')", run_initializer);
  define_functions(module, nn_functions);
}

}  // namespace rp::python
