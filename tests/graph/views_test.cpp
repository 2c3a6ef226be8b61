// Stride arithmetic against listing every element.
#include "graph/views.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace rp::graph {
namespace {

std::vector<std::int64_t> offsets(const View& view) {
  std::vector<std::int64_t> all{view.offset};
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    std::vector<std::int64_t> longer;
    for (const std::int64_t start : all) {
      for (std::int64_t index = 0; index < view.shape[axis]; ++index)
        longer.push_back(start + index * view.strides[axis]);
    }
    all = longer;
  }
  return all;
}

View random_view(std::minstd_rand& engine) {
  const auto below = [&](int limit) { return static_cast<std::int64_t>(engine() % limit); };
  View view{0, below(24)};
  for (std::int64_t rank = below(3); rank >= 0; --rank) {
    view.shape.push_back(1 + below(3));
    view.strides.push_back(below(17) - 4);
  }
  return view;
}

TEST(Views, NeverMissAnOverlap) {
  std::minstd_rand engine(1);
  for (int sample = 0; sample < 20000; ++sample) {
    const View a = random_view(engine);
    const View b = random_view(engine);
    const std::vector<std::int64_t> all = offsets(a);
    const std::set distinct(all.begin(), all.end());
    const bool overlap = std::ranges::any_of(offsets(b), [&](std::int64_t at) { return distinct.contains(at); });
    ASSERT_TRUE(!overlap || may_overlap(a, b)) << sample;
    ASSERT_TRUE(distinct.size() == all.size() || !is_injective(a)) << sample;
  }
}

TEST(Views, TellColumnSlicesAndAlternateElementsApart) {
  EXPECT_FALSE(may_overlap({0, 0, {5, 4}, {8, 1}}, {0, 4, {5, 4}, {8, 1}}));
  EXPECT_FALSE(may_overlap({0, 0, {5}, {2}}, {0, 1, {5}, {2}}));
}

TEST(Views, TranslateElementForElement) {
  const View from = dense_view(0, {2, 3, 4});
  const View to{1, 50, {2, 3, 4}, {1, -7, 30}};
  const std::vector<std::int64_t> targets = offsets(to);
  std::minstd_rand engine(2);
  int translated = 0;
  for (int sample = 0; sample < 20000; ++sample) {
    const View view = random_view(engine);
    std::vector<std::int64_t> expected = offsets(view);
    if (std::ranges::min(expected) < 0 || std::ranges::max(expected) >= 24) continue;
    const std::optional<View> result = translate(view, from, to);
    if (!result) continue;
    for (std::int64_t& at : expected) at = targets[at];
    ASSERT_EQ(offsets(*result), expected) << sample;
    ++translated;
  }
  EXPECT_GT(translated, 1000);
}

}  // namespace
}  // namespace rp::graph
