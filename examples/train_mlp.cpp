// Trains a small network to tell two spirals apart, with a jitted Adam step and no Python.
#include <cmath>
#include <cstdio>
#include <numbers>

#include "reprise/reprise.h"

namespace {

using rp::Tensor;
using rp::Tree;

constexpr rp::DType real = rp::DType::Float32;

// Points of shape (count, 2), and the spiral that each lies on, as -1 or 1.
std::pair<Tensor, Tensor> spirals(const Tensor& key, std::int64_t count) {
  const rp::Tensors keys = rp::unstack(rp::random::split(key, {3}));
  const Tensor side = rp::astype(rp::random::randint(keys[0], {count, 1}, 0, 2) * 2 - 1, real);
  const Tensor angle = rp::random::uniform(keys[1], {count, 1}, real, 0.5, 3 * std::numbers::pi);
  const Tensor points = side * angle / 4 * rp::concatenate({rp::cos(angle), rp::sin(angle)}, 1);
  return {points + 0.05 * rp::random::normal(keys[2], {count, 2}, real), side};
}

Tree initial_layers(const Tensor& key, const rp::Shape& widths) {
  rp::Trees layers;
  for (int i = 0; i + 1 < widths.size(); ++i) {
    const Tensor noise = rp::random::normal(rp::random::fold_in(key, i), {widths[i], widths[i + 1]}, real);
    layers.push_back(Tree::dict({{"w", noise / std::sqrt(widths[i])}, {"b", rp::zeros({widths[i + 1]}, real)}}));
  }
  return Tree::list(layers);
}

Tensor predict(const Tree& layers, Tensor x) {
  for (const Tree& layer : layers.children()) {
    x = rp::matmul(x, layer["w"]) + layer["b"];
    if (&layer != &layers.children().back()) x = rp::tanh(x);
  }
  return x;
}

Tensor loss(const Tree& layers, const Tensor& points, const Tensor& sides) {
  return rp::mean(rp::logaddexp(0, -sides * predict(layers, points)));
}

// Draws a batch and updates the layers and Adam's two averages in place.
Tensor train_step(const Tree& layers, const Tree& means, const Tree& squares, const Tensor& step) {
  const auto [points, sides] = spirals(rp::random::fold_in(rp::random::key(1), step), 64);
  const auto [value, gradients] = rp::value_and_grad(loss)(layers, points, sides);
  const Tensor rate = rp::astype(0.01 * rp::sqrt(1 - rp::pow(0.999, step)) / (1 - rp::pow(0.9, step)), real);
  for (const auto& [path, g] : gradients.items()) {
    const Tensor& mean = means.get(path);
    const Tensor& square = squares.get(path);
    mean += 0.1 * (g - mean);
    square += 0.001 * (g * g - square);
    layers.get(path) -= rate * mean / (rp::sqrt(square) + 1e-8);
  }
  return value;
}

}  // namespace

int main() {
  const Tree layers = initial_layers(rp::random::key(0), {2, 32, 32, 1});
  const auto blank = [](const Tensor& x) { return rp::zeros_like(x); };
  const Tree means = rp::tree_map(blank, layers);
  const Tree squares = rp::tree_map(blank, layers);

  const auto step = rp::jit(train_step);
  for (int i = 1; i <= 2000; ++i) {
    const Tensor value = step(layers, means, squares, i);
    if (i % 500 == 0) std::printf("step %4d  loss %.4f\n", i, value.item<double>());
  }

  const auto [points, sides] = spirals(rp::random::key(2), 1000);
  const double accuracy = rp::mean(predict(layers, points) * sides > 0).item<double>();
  const rp::JitStats stats = step.stats();
  std::printf("accuracy %.1f%% on new points; %d recording, %d replays\n", 100 * accuracy,
              static_cast<int>(stats.recordings), static_cast<int>(stats.replays));
  return accuracy > 0.95 && stats.recordings == 1 ? 0 : 1;
}
