// Values are held to NumPy by the Python tests. These cover what only C++ can reach.
#include <thread>

#include "ops/tensors.h"

namespace rp::testing {
namespace {

TEST(Tensor, NumbersYieldToTensorsOfTheirKind) {
  EXPECT_EQ((ones({2}, DType::Float32) * 0.5).dtype(), DType::Float32);
  EXPECT_EQ((ones({2}, DType::Int32) + 1).dtype(), DType::Int32);
  EXPECT_EQ((ones({2}, DType::Int32) + 0.5).dtype(), DType::Float64);
  EXPECT_EQ((ones({2}, DType::Float32) * scalar(0.5)).dtype(), DType::Float64);
  EXPECT_ERROR(OverflowError, ones({2}, DType::Int32) + (std::int64_t{1} << 40), "1099511627776", "int32");
  EXPECT_TRUE(all(ones({2}, DType::Int32) < (std::int64_t{1} << 40)).item<bool>());
}

TEST(Tensor, ViewsShareMemoryAndWritesReadTheirValueFirst) {
  const Tensor x = arange(6.0);
  assign(transpose(reshape(x, {2, 3})), {0}, -1);
  EXPECT_EQ(values(x), (Values{-1, 1, 2, -1, 4, 5}));
  assign(x, {Slice{1}}, index(x, {Slice{{}, -1}}));
  EXPECT_EQ(values(x), (Values{-1, -1, 1, 2, -1, 4}));
  x += flip(x);
  EXPECT_EQ(values(x), (Values{3, -2, 3, 3, -2, 3}));
}

TEST(Tensor, BorrowedMemoryIsReleasedOnceAfterItsLastView) {
  double memory[] = {1, 2, 3};
  int releases = 0;
  Tensor backwards = Tensor::borrow(memory + 2, {3}, {-1}, DType::Float64, true, [&] { ++releases; });
  Tensor tail = index(backwards, {Slice{1}});
  backwards = {};
  tail *= 10;
  EXPECT_EQ(Values(memory, memory + 3), (Values{10, 20, 3}));
  EXPECT_EQ(releases, 0);
  tail = {};
  EXPECT_EQ(releases, 1);
}

TEST(Tensor, ErrorsNameTheOperationAndTheValues) {
  const Tensor x = zeros({2, 3});
  EXPECT_ERROR(ValueError, x + zeros({4}), "add", "(2, 3)", "(4,)");
  EXPECT_ERROR(ValueError, matmul(x, x), "matmul", "3", "2");
  EXPECT_ERROR(AxisError, sum(x, 2), "sum", "axis 2");
  EXPECT_ERROR(IndexError, index(x, {0, 3}), "3", "axis 1");
  EXPECT_ERROR(IndexError, take(x, Tensor::of<std::int64_t>({6})), "6");
  EXPECT_ERROR(ValueError, reshape(x, {4, -1}), "reshape", "(4, -1)");
  EXPECT_ERROR(ValueError, assign(broadcast_to(x, {2, 2, 3}), 1), "read-only");
  EXPECT_ERROR(TypeError, zeros({2}, DType::Int32) += 0.5, "float64", "int32");
  EXPECT_ERROR(ValueError, zeros({1 << 30, 1 << 30, 1 << 30}), "too big");
}

TEST(Tensor, ScansAgreeWithALoopAtEveryLength) {
  for (int length = 0; length < 40; ++length) {
    Values expected;
    for (int i = 0; i < length; ++i) expected.push_back(i * (i + 1) / 2.0);
    EXPECT_EQ(values(cumsum(arange(length))), expected);
  }
}

TEST(Tensor, ThreadsDifferentiateThroughOneSharedTensor) {
  const Tensor shared = sample({8}, 1);
  const auto work = [&] {
    for (int i = 0; i < 500; ++i) {
      ASSERT_TRUE(close(grad([&](const Tensor& x) { return sum(x * shared); })(shared), shared));
    }
  };
  const std::jthread first(work);
  const std::jthread second(work);
}

TEST(Tree, ReadsAndWritesByPath) {
  const Tree tree = Tree::dict({{"w", Tree::list({7, Tree::list({8})})}, {"o", {}}, {"b", 9}});
  std::vector<std::string> paths;
  for (const auto& [path, leaf] : tree.items()) paths.push_back(path);
  EXPECT_EQ(paths, (std::vector<std::string>{"b", "w/0", "w/1/0"}));
  EXPECT_TRUE(close(tree.get("w/1/0"), 8));
  EXPECT_TRUE(close(tree.set("x/y", 1).set("w/0", 2).get("x/y"), 1));
  EXPECT_TRUE(close(tree.set("w/0", 2)["w"][0], 2));
  EXPECT_TRUE(close(tree["w"][0], 7));
  EXPECT_TRUE(close(tree_map(add, tree, tree)["b"], 18));
  EXPECT_ERROR(KeyError, tree.get("w/2/0"), "'w/2'");
  EXPECT_ERROR(ValueError, tree_map(add, tree, tree.set("w/1", 0)), "'w/1'", "a list of 1", "a tensor");
  EXPECT_ERROR(ValueError, tree.with_leaves({}), "3 leaves");
}

TEST(Tree, RefusesToNestPastItsLimit) {
  Tree tree = 1;
  for (int depth = 0; depth < Tree::max_depth; ++depth) tree = Tree::list({tree});
  EXPECT_ERROR(ValueError, Tree::list({tree}), "1000");
}

}  // namespace
}  // namespace rp::testing
