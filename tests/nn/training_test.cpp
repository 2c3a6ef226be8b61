// Layers, optimisers and files from C++ alone. The Python tests check the maths in detail.
#include <unistd.h>

#include <filesystem>

#include "ops/tensors.h"

namespace rp::testing {
namespace {

TEST(Training, AJittedAdamStepLearnsExclusiveOr) {
  const Tensor x = reshape(vector({0, 0, 0, 1, 1, 0, 1, 1}), {4, 2});
  const Tensor labels = Tensor::of<std::int64_t>({0, 1, 1, 0});
  const auto logits = [&](const Tree& p) { return nn::linear(nn::gelu(nn::linear(x, p["hidden"])), p["output"]); };
  const auto loss = [&](const Tree& p) { return mean(nn::cross_entropy(logits(p), labels)); };
  const auto step = jit([&](const Tree& p, const Tree& means, const Tree& variances, const Tensor& count) {
    const optim::AdamStep adam = optim::adam(grad(loss)(p).leaves(), {means.leaves(), variances.leaves()}, count,
                                             {.rate = optim::cosine_rate(count, 0.1, 0.01, 100)});
    return Tree::list({p.with_leaves(optim::apply_updates(p.leaves(), adam.updates)), p.with_leaves(adam.moments.means),
                       p.with_leaves(adam.moments.variances), count + 1});
  });

  const Tensor key = random::key(0);
  const Tree start = Tree::dict({{"hidden", nn::he_normal(nn::derive_key(key, "hidden"), {2, 16})},
                                 {"output", nn::glorot_uniform(nn::derive_key(key, "output"), {16, 2})}});
  const auto zeroed = [&] { return tree_map([](const Tensor& leaf) { return zeros_like(leaf); }, start); };
  Tree run = Tree::list({start, zeroed(), zeroed(), zeros({}, DType::Int64)});
  for (int i = 0; i < 100; ++i) run = step(run.get("0"), run.get("1"), run.get("2"), run.get("3"));

  EXPECT_EQ(values(argmax(logits(run.get("0")), -1)), values(labels));
  EXPECT_EQ(step.stats().recordings, 1);
}

TEST(Training, KeysAreThoseOfPython) {
  EXPECT_EQ(nn::derive_key(random::key(0), "head").item<std::int64_t>(), -683454688547327234);
}

TEST(Safetensors, AFileComesBackUntilItIsCut) {
  const auto path = std::filesystem::path(::testing::TempDir()) / ("reprise-" + std::to_string(getpid()));
  const Tensor weight = transpose(sample({2, 3}, 0));
  safetensors::write(path, {{{"weight", weight}}, {{"note", "kept"}}});
  const safetensors::Contents contents = safetensors::read(path);
  EXPECT_TRUE(close(contents.tensors.at("weight"), weight, 0));
  EXPECT_EQ(contents.metadata.at("note"), "kept");

  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THROW(safetensors::read(path), ValueError);
  std::filesystem::remove(path);
  EXPECT_THROW(safetensors::read(path), std::system_error);
}

}  // namespace
}  // namespace rp::testing
