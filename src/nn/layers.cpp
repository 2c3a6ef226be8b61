// The layers that treat each position on its own: linear maps, embeddings, dropout and normalisation.
#include "core/fail.h"
#include "nn/checks.h"
#include "ops/helpers.h"
#include "reprise/arrange.h"
#include "reprise/indexing.h"
#include "reprise/nn.h"
#include "reprise/random.h"
#include "reprise/scopes.h"

namespace rp::nn {
namespace {

// FNV-1a. Every seeded model depends on it, so it must never change.
std::int64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return static_cast<std::int64_t>(hash);
}

// One number per feature of `x`. An undefined tensor passes.
void require_per_feature(std::string_view operation, std::string_view role, const Tensor& values, const Tensor& x) {
  require_rank(operation, "input", x, 1);
  if (values.defined() && values.ndim() == 1) require_features(operation, x, values.size());
  require_shape(operation, role, values, {x.shape().back()});
}

Tensor scale_and_shift(std::string_view operation, Tensor x, const Tensor& scale, const Tensor& bias) {
  require_per_feature(operation, "scale", scale, x);
  require_per_feature(operation, "bias", bias, x);
  if (scale.defined()) x = x * scale;
  return bias.defined() ? x + bias : x;
}

Tensor inverse_deviation(std::string_view operation, const Tensor& variance, double epsilon) {
  if (!(epsilon >= 0)) fail<ValueError>(operation, ": eps must not be negative, but it is ", epsilon);
  return 1 / sqrt(variance + epsilon);
}

}  // namespace

Tensor derive_key(const Tensor& key, std::string_view name) { return random::fold_in(key, stable_hash(name)); }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.ndim() != 2) fail<ValueError>("linear: the weight must be (inputs, outputs), not ", weight.shape());
  require_features("linear", x, weight.shape()[0]);
  require_shape("linear", "bias", bias, {weight.shape()[1]});
  const Tensor product = matmul(x, weight);
  return bias.defined() ? product + bias : product;
}

Tensor embed(const Tensor& ids, const Tensor& table) {
  require_rank("embed", "table", table, 2);
  require_ids("embed", "ids", ids, table.shape()[0]);
  return take(table, ids, 0);
}

Tensor dropout(const Tensor& key, const Tensor& x, double rate) {
  if (!(rate >= 0 && rate < 1)) fail<ValueError>("dropout: the rate must be at least 0 and below 1, not ", rate);
  if (rate == 0) return x;
  if (!key.defined()) fail<ValueError>("dropout: training needs a prng_key, but there is none");
  return where(random::uniform(key, x.shape(), DType::Float32) < rate, 0, x * (1 / (1 - rate)));
}

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon) {
  require_rank("layer_norm", "input", x, 1);
  const Tensor centred = x - mean(x, -1, true);
  const Tensor factor = inverse_deviation("layer_norm", mean(square(centred), -1, true), epsilon);
  return scale_and_shift("layer_norm", centred * factor, scale, bias);
}

Tensor rms_norm(const Tensor& x, const Tensor& scale, double epsilon) {
  require_rank("rms_norm", "input", x, 1);
  const Tensor factor = inverse_deviation("rms_norm", mean(square(as_floats(x)), -1, true), epsilon);
  return scale_and_shift("rms_norm", x * factor, scale, {});
}

Statistics batch_statistics(const Tensor& x) {
  require_rank("batch_norm", "input", x, 2);
  if (x.size() <= x.shape().back()) {
    fail<ValueError>("batch_norm: training needs more than one value per feature, but the input has shape ", x.shape());
  }
  const Tensor rows = reshape(x, {-1, x.shape().back()});
  const Tensor centre = mean(rows, 0);
  return {centre, mean(square(rows - centre), 0)};
}

Tensor batch_norm(const Tensor& x, const Statistics& statistics, const Tensor& scale, const Tensor& bias,
                  double epsilon) {
  require_per_feature("batch_norm", "mean", statistics.mean, x);
  require_per_feature("batch_norm", "variance", statistics.variance, x);
  const Tensor factor = inverse_deviation("batch_norm", statistics.variance, epsilon);
  return scale_and_shift("batch_norm", (x - statistics.mean) * factor, scale, bias);
}

Tensor moving_average(const Tensor& average, const Tensor& sample, double decay) {
  if (!(decay >= 0 && decay <= 1)) fail<ValueError>("moving_average: decay must lie from 0 to 1, not ", decay);
  require_shape("moving_average", "sample", sample, average.shape());
  return stop_gradient(decay * average + (1 - decay) * ops::cast(sample, average.dtype()));
}

}  // namespace rp::nn
