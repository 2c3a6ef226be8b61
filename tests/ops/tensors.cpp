#include "ops/tensors.h"

#include <cmath>

namespace rp::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Tensor leaf(const Values& elements) {
  Tensor x = vector(elements);
  x.set_requires_grad(true);
  return x;
}

Tensor sample(const Shape& shape, std::int64_t seed) {
  return random::uniform(random::key(seed), shape, DType::Float64, 0.2, 0.9);
}

AssertionResult close(const Tree& actual, const Tree& expected, double tolerance) {
  if (!actual.has_structure_of(expected)) return AssertionFailure() << "the structures differ";
  for (const auto& [path, a] : actual.items()) {
    const Tensor& b = expected.get(path);
    if (a.label() != b.label()) return AssertionFailure() << path << ": " << a.label() << " against " << b.label();
    const Values got = values(a);
    const Values wanted = values(b);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i]))) continue;
      return AssertionFailure() << path << " element " << i << ": " << got[i] << " against " << wanted[i];
    }
  }
  return AssertionSuccess();
}

Tree copies(const Tree& tree) { return tree_map(copy, tree); }

Tree slope(const Map& f, const Tree& x, const Tree& direction) {
  constexpr double step = 1e-6;
  const auto moved = [&](double distance) {
    return f(tree_map([&](const Tensor& a, const Tensor& d) { return a + distance * d; }, x, direction));
  };
  return tree_map([](const Tensor& high, const Tensor& low) { return (high - low) / (2 * step); }, moved(step),
                  moved(-step));
}

Tensor inner_product(const Tree& a, const Tree& b) {
  Tensor total = scalar(0);
  for (const Tensor& product : tree_map(multiply, a, b).leaves()) total = total + sum(product);
  return total;
}

AssertionResult mentions(const std::string& message, const std::vector<std::string>& parts) {
  if (message.empty()) return AssertionFailure() << "nothing was thrown";
  for (const std::string& part : parts) {
    if (message.find(part) == std::string::npos) return AssertionFailure() << "no '" << part << "' in: " << message;
  }
  return AssertionSuccess();
}

}  // namespace rp::testing
