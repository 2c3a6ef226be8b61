// The snippets of docs/cpp.md, with a check of what each one gives.
#include <cstdio>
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

int main() { return tensors_trees_and_transforms() && side_effects() && own_derivatives() ? 0 : 1; }
