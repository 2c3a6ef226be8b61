// The snippets of docs/cpp.md, with a check of what each one gives.
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "reprise/reprise.h"

namespace {

struct Cube : rp::Function {
  std::string label() const override { return "Cube"; }
  rp::Tensors forward(rp::FunctionCall& call, const rp::Tensors& inputs) const override {
    call.save(inputs);
    return {rp::pow(inputs[0], 3)};
  }
  rp::Tensors backward(const rp::Tensors& saved, const rp::Tensors& grads) const override {
    return {3 * rp::square(saved[0]) * grads[0]};
  }
};

bool holds(const rp::Tensor& x, const std::vector<double>& expected) { return x.to_vector<double>() == expected; }

bool tensors_trees_and_transforms() {
  const rp::Tensor x = rp::reshape(rp::arange(6.0), {2, 3});
  const rp::Tensor row = rp::index(x, {1});
  row *= 10;
  rp::assign(x, {x > 45}, 0);
  const double total = rp::sum(x).item<double>();

  const rp::Tree model = rp::Tree::dict({{"w", rp::ones({3})}, {"b", rp::zeros({})}});
  const rp::Tree halved = rp::tree_map([](const rp::Tensor& leaf) { return leaf / 2; }, model);

  const auto loss = [](const rp::Tree& p, const rp::Tensor& input) {
    return rp::square(rp::dot(p["w"], input) + p["b"]);
  };
  const auto [value, gradient] = rp::value_and_grad(loss)(model, row);
  const auto per_example = rp::jit(rp::vmap(rp::grad(loss), {std::nullopt, 0}));
  const rp::Tree gradients = per_example(model, x);

  return total == 73 && holds(halved["w"], {0.5, 0.5, 0.5}) && holds(value, {4900}) && holds(gradient["b"], {140}) &&
         holds(gradients["w"], {0, 6, 12, 4200, 5600, 0});
}

bool side_effects() {
  std::vector<double> seen;
  const auto note = rp::static_code([&](const rp::Tensor& t) { seen.push_back(t.item<double>()); });
  const auto twice = rp::jit([&](const rp::Tensor& t) {
    note(t * 2);
    return t;
  });
  twice(1.0);
  twice(4.0);
  return seen == std::vector<double>{2, 8} && twice.stats().replays == 1;
}

struct Classifier : rp::nn::Module {
  const rp::nn::Linear& hidden = add_child("hidden", rp::nn::Linear({.input_dim = 2, .output_dim = 16}));
  const rp::nn::Linear& head = add_child("head", rp::nn::Linear({.input_dim = 16, .output_dim = 2}));

  rp::Tensor forward(rp::nn::Context& context, const rp::Tensor& x, const rp::Tensor& labels) const {
    const rp::Tensor logits = context.call(head, rp::nn::relu(context.call(hidden, x)));
    context.add_summary("accuracy", rp::mean(rp::equal(rp::argmax(logits, -1), labels)));
    return rp::mean(rp::nn::cross_entropy(logits, labels));
  }
};

bool modules_and_training() {
  const rp::Tensor x = rp::reshape(rp::Tensor::of<float>({0, 0, 0, 1, 1, 0, 1, 1}), {4, 2});
  const rp::Tensor labels = rp::Tensor::of<std::int64_t>({0, 1, 1, 0});
  const std::filesystem::path path = "tour.safetensors";

  const Classifier net;
  const auto loss = [&](const rp::Tree& state) {
    return rp::nn::functional(net, {}, state, rp::nn::Mode::Training, x, labels).first;
  };
  const rp::optim::Optimizer adam = rp::optim::adam(0.05);
  const auto step = rp::jit([&](const rp::Tree& run) { return adam.step(run[0], rp::grad(loss)(run[0]), run[1]); });

  const rp::Tree start = net.init(rp::random::key(0));
  rp::Tree run = rp::Tree::list({start, adam.init(start)});
  for (int i = 0; i < 50; ++i) run = step(run);
  rp::save(path, run);

  const auto outputs = rp::nn::functional(net, {}, rp::load(path)[0], rp::nn::Mode::Evaluation, x, labels).second;
  return std::filesystem::remove(path) && holds(outputs.summaries["accuracy"], {1});
}

bool own_derivatives() {
  const rp::Tensor x = rp::full({}, 2.0);
  x.set_name("x");
  x.set_requires_grad(true);
  const rp::Tensor y = rp::call(std::make_shared<Cube>(), {x})[0];
  y.backward();
  std::fputs(rp::Graph({y}).to_dot().c_str(), stdout);
  return holds(x.grad(), {12});
}

}  // namespace

int main() {
  return tensors_trees_and_transforms() && side_effects() && modules_and_training() && own_derivatives() ? 0 : 1;
}
