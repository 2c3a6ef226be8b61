// Recurrent layers, one step after another.
#include <utility>

#include "core/fail.h"
#include "nn/checks.h"
#include "ops/helpers.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "reprise/nn.h"

namespace rp::nn {
namespace {

using namespace ops;

struct Cell {
  std::string_view name;
  std::int64_t gates;
  std::size_t carried;
  // Takes one step's input, already through the input weights. The first of the new carry is the output.
  Tensors (*advance)(const Tensor& projected, const Tensors& carry, const RecurrentWeights& weights);
};

// A sigmoid in fewer operations. Only its absolute error is small, which is all that a gate needs.
Tensor gate(const Tensor& x) { return 0.5 + 0.5 * tanh(0.5 * x); }

Tensors advance_lstm(const Tensor& projected, const Tensors& carry, const RecurrentWeights& weights) {
  const Tensors parts = split(projected + matmul(carry[0], weights.recurrent), 4, -1);
  const Tensor cell = gate(parts[1]) * carry[1] + gate(parts[0]) * tanh(parts[2]);
  return {gate(parts[3]) * tanh(cell), cell};
}

Tensors advance_gru(const Tensor& projected, const Tensors& carry, const RecurrentWeights& weights) {
  const Tensors fresh = split(projected, 3, -1);
  const Tensors kept = split(matmul(carry[0], weights.recurrent), 3, -1);
  const Tensor recalled = weights.candidate_bias.defined() ? kept[2] + weights.candidate_bias : kept[2];
  const Tensor candidate = tanh(fresh[2] + gate(fresh[0] + kept[0]) * recalled);
  return {candidate + gate(fresh[1] + kept[1]) * (carry[0] - candidate)};
}

Unrolled unroll(const Cell& cell, const Tensor& x, const RecurrentWeights& weights, Tensors carry, const Tensor& mask) {
  require_rank(cell.name, "input", x, 2);
  const bool is_projected = !weights.input.defined();
  if (!is_projected) require_rank(cell.name, "input weights", weights.input, 2);
  require_rank(cell.name, "recurrent weights", weights.recurrent, 2);
  const std::int64_t hidden = weights.recurrent.shape()[0];
  require_features(cell.name, x, is_projected ? cell.gates * hidden : weights.input.shape()[0]);
  require_shape(cell.name, "input weights", weights.input, {x.shape().back(), cell.gates * hidden});
  require_shape(cell.name, "recurrent weights", weights.recurrent, {hidden, cell.gates * hidden});
  require_shape(cell.name, "candidate bias", weights.candidate_bias, {hidden});
  const Shape steps = slice_of(x.shape(), 0, x.ndim() - 1);
  require_mask(cell.name, mask, steps);

  Tensor projected = moveaxis(x, {-2}, {0});
  if (!is_projected) projected = linear(projected, weights.input, weights.bias);
  const Shape state = joined(slice_of(x.shape(), 0, x.ndim() - 2), {hidden});
  if (carry.empty()) carry.assign(cell.carried, zeros(state, projected.dtype()));
  if (carry.size() != cell.carried) {
    fail<ValueError>(cell.name, ": the carry must be ", cell.carried, " tensors, not ", carry.size());
  }
  for (const Tensor& part : carry) require_shape(cell.name, "carry", part, state);
  if (steps.back() == 0) return {zeros(joined(steps, {hidden}), projected.dtype()), carry};

  const Tensors live = mask.defined() ? unstack(expand_dims(broadcast_to(mask, steps), -1), -2) : Tensors();
  Tensors outputs;
  for (const Tensor& input : unstack(projected)) {
    Tensors next = cell.advance(input, carry, weights);
    Tensor output = next[0];
    if (mask.defined()) {
      const Tensor& is_live = live[outputs.size()];
      output = where(is_live, output, 0);
      for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(is_live, next[i], carry[i]);
    }
    outputs.push_back(std::move(output));
    carry = std::move(next);
  }
  return {stack(outputs, -2), carry};
}

}  // namespace

Unrolled lstm(const Tensor& x, const RecurrentWeights& weights, Tensors carry, const Tensor& mask) {
  return unroll({"lstm", 4, 2, advance_lstm}, x, weights, std::move(carry), mask);
}

Unrolled gru(const Tensor& x, const RecurrentWeights& weights, Tensors carry, const Tensor& mask) {
  return unroll({"gru", 3, 1, advance_gru}, x, weights, std::move(carry), mask);
}

}  // namespace rp::nn
