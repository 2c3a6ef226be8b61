// The maths of neural networks, as pure functions. Features lie on the last axis, and any axes before those that a
// function names are batch axes. An undefined bias, scale or mask is left out.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "reprise/elementwise.h"
#include "reprise/tensor.h"

namespace rp::nn {

// The key of the part called `name`. It depends on nothing else, and is the same in every release.
Tensor derive_key(const Tensor& key, std::string_view name);

// Activations. Neither they nor their derivatives overflow at large arguments.
Tensor relu(const Tensor& x);
Tensor elu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor log_sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor gelu(const Tensor& x);
Tensor gelu_tanh(const Tensor& x);
std::span<const Operation<UnaryFunction>> activations();  // All of the above.

Tensor leaky_relu(const Tensor& x, const Tensor& slope = 0.01);
Tensor softmax(const Tensor& x, std::int64_t axis = -1);
Tensor log_softmax(const Tensor& x, std::int64_t axis = -1);
Tensor one_hot(const Tensor& labels, std::int64_t classes, DType dtype = DType::Float32);

// Losses, one per example. `labels` are class numbers, or probabilities of the logits' shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, double smoothing = 0);
// These three are elementwise, and refuse to broadcast.
Tensor sigmoid_cross_entropy(const Tensor& logits, const Tensor& labels);
Tensor squared_error(const Tensor& predictions, const Tensor& targets);
Tensor huber_loss(const Tensor& predictions, const Tensor& targets, double delta = 1);

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});  // `weight` is (inputs, outputs).
Tensor embed(const Tensor& ids, const Tensor& table);
Tensor dropout(const Tensor& key, const Tensor& x, double rate);

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon = 1e-5);
Tensor rms_norm(const Tensor& x, const Tensor& scale, double epsilon = 1e-6);

struct Statistics {
  Tensor mean;
  Tensor variance;
};
Statistics batch_statistics(const Tensor& x);  // Of each feature, over all other axes.
Tensor batch_norm(const Tensor& x, const Statistics& statistics, const Tensor& scale, const Tensor& bias,
                  double epsilon = 1e-5);
// One step of an exponential average. No derivative passes through it.
Tensor moving_average(const Tensor& average, const Tensor& sample, double decay);

// Same gives ceil(length / stride) positions. Causal gives as many, with all the padding in front.
enum class Padding : std::uint8_t { Valid, Same, Causal };

// How a window moves over the spatial axes. Each list holds one number per axis, or one for all.
struct Sliding {
  Shape strides{1};
  Shape dilation{1};
  Padding padding = Padding::Valid;
  Shape margins{0};  // Further padding, at both ends.
};

// `x` is (spatial..., inputs) and `kernel` is (window..., inputs / groups, outputs). The kernel is not flipped.
Tensor convolve(const Tensor& x, const Tensor& kernel, const Tensor& bias = {}, const Sliding& sliding = {},
                std::int64_t groups = 1);
// `window` has one length per spatial axis. Padding takes no part in a maximum or an average.
Tensor max_pool(const Tensor& x, const Shape& window, const Sliding& sliding);
Tensor average_pool(const Tensor& x, const Shape& window, const Sliding& sliding);

struct AttentionOptions {
  // True where a query may see a key. It broadcasts to (batch..., heads, queries, keys), and needs all of those axes
  // if one of its own could be taken for a batch axis.
  Tensor mask;
  Tensor first_position;  // If defined, query i sees only the keys up to `first_position + i`.
  Tensor dropout_key;     // Needed if the rate is not zero.
  double dropout_rate = 0;
  Tensor padding_mask;  // (batch..., keys): true for each example's real keys.
};
// Scaled dot-product attention over (positions, heads, features). A query that sees no key gives zeros.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const AttentionOptions& options = {});
// A copy of `cache`, which is (capacity, heads, features), with `entries` from the 0-d position `start` on.
Tensor extend_cache(const Tensor& cache, const Tensor& entries, const Tensor& start);

// The gates lie side by side: input, forget, candidate and output for an LSTM; reset, update and candidate for a GRU.
struct RecurrentWeights {
  Tensor input;           // (inputs, gates * hidden). If undefined, `x` has been through it and the bias already.
  Tensor recurrent;       // (hidden, gates * hidden)
  Tensor bias;            // (gates * hidden)
  Tensor candidate_bias;  // (hidden), for a GRU only: it is added before the reset gate applies.
};
struct Unrolled {
  Tensor outputs;  // (time, hidden)
  Tensors carry;
};
// `x` is (time, inputs). The carry is {hidden, cell} for an LSTM and {hidden} for a GRU; empty stands for zeros.
// Where the (time) `mask` is false, the carry stays as it was and the output is zero.
Unrolled lstm(const Tensor& x, const RecurrentWeights& weights, Tensors carry = {}, const Tensor& mask = {});
Unrolled gru(const Tensor& x, const RecurrentWeights& weights, Tensors carry = {}, const Tensor& mask = {});

}  // namespace rp::nn
