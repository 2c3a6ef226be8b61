// Kernels against plain loops and NumPy's answers, at awkward lengths and strides.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "cpu/arrays.h"
#include "cpu/loops/scalar_ops.h"
#include "cpu/run.h"
#include "reprise/error.h"
#include "reprise/threads.h"

namespace rp::testing {
namespace {

using Ints = std::vector<std::int32_t>;
using Longs = std::vector<std::int64_t>;
using Reals = std::vector<double>;

constexpr std::int32_t lowest = std::numeric_limits<std::int32_t>::min();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();
const std::vector<Layout> layouts{Layout::RowMajor, Layout::ColumnMajor, Layout::Spaced};
const std::vector<Shape> matrices{{1, 1}, {1, 37}, {37, 1}, {3, 5}, {17, 33}, {2, 3001}, {3001, 3}, {300, 301}};

TEST(Elementwise, FollowsAnyStrides) {
  for (const Shape& shape : matrices) {
    for (int choice = 0; choice < 9; ++choice) {
      auto a = OwnedArray<float>::random(shape, layouts[choice % 3], 1);
      auto b = OwnedArray<float>::random(shape, Layout::RowMajor, 2);
      if (choice % 2 == 1) b.strides[choice / 2 % 2] = 0;
      OwnedArray<float> c(shape, layouts[choice / 3]);
      run(Kernel::Subtract, {a.view(), b.view()}, c.view());
      for (std::int64_t row = 0; row < shape[0]; ++row) {
        for (std::int64_t column = 0; column < shape[1]; ++column) {
          ASSERT_EQ(c.at(row, column), a.at(row, column) - b.at(row, column));
        }
      }
    }
  }
}

TEST(Elementwise, IntegersBehaveAsInNumPy) {
  EXPECT_EQ(map<std::int32_t>(Kernel::FloorDivide, Ints{7, -7, 7, 5, lowest}, Ints{2, 2, -2, 0, -1}),
            (Ints{3, -4, -4, 0, lowest}));
  EXPECT_EQ(map<std::int32_t>(Kernel::Remainder, Ints{7, -7, 7, 5, lowest}, Ints{3, 3, -3, 0, -1}),
            (Ints{1, 2, -2, 0, 0}));
  EXPECT_EQ(map<std::int32_t>(Kernel::ShiftLeft, Ints{1, 1, 1}, Ints{31, 32, -1}), (Ints{lowest, 0, 0}));
  EXPECT_EQ(map<std::int32_t>(Kernel::ShiftRight, Ints{-8, -8, 8}, Ints{1, 40, 40}), (Ints{-4, -1, 0}));
  EXPECT_EQ(map<std::int32_t>(Kernel::Power, Ints{0, -2, 2}, Ints{0, 3, 32}), (Ints{1, -8, 0}));
  EXPECT_EQ(map<std::int32_t>(Kernel::Abs, Ints{lowest, -1}), (Ints{lowest, 1}));
  EXPECT_EQ(map<std::int32_t>(Kernel::Copy, Reals{-1.9, nan, 1e30}),
            cpu::scalar::casts_saturate ? (Ints{-1, 0, ~lowest}) : (Ints{-1, lowest, lowest}));
  EXPECT_THROW(map<std::int32_t>(Kernel::Power, Ints{2, 2}, Ints{1, -1}), ValueError);
}

TEST(Elementwise, FloatsBehaveAsInNumPy) {
  EXPECT_EQ(map<double>(Kernel::Remainder, Reals{-1, 1, -1}, Reals{3, -3, infinity}), (Reals{2, -2, infinity}));
  EXPECT_EQ(map<double>(Kernel::FloorDivide, Reals{1, -1, 1}, Reals{0.1, infinity, 0}), (Reals{9, -1, infinity}));
  for (const Kernel kernel : {Kernel::Maximum, Kernel::Minimum}) {
    for (const double value : map<double>(kernel, Reals{nan, 1, nan, 1, nan}, Reals{1, nan, nan, nan, 1})) {
      EXPECT_TRUE(std::isnan(value));
    }
  }
  EXPECT_EQ(map<cpu::Bool>(Kernel::NotEqual, Reals{nan, 0, 1, 2, nan}, Reals{nan, -0.0, 1, 3, 1}),
            (std::vector<cpu::Bool>{1, 0, 0, 1, 1}));
}

TEST(Elementwise, ThreefryMatchesItsPublishedVectors) {
  const auto words = [](std::uint64_t low, std::uint64_t high) { return static_cast<std::int64_t>(high << 32U | low); };
  EXPECT_EQ(map<std::int64_t>(Kernel::Threefry, Longs{0, words(0x13198a2e, 0x03707344)},
                              Longs{0, words(0x243f6a88, 0x85a308d3)}),
            (Longs{words(0x6b200159, 0x99ba4efe), words(0xc4923a9c, 0x483df7a0)}));
}

TEST(Elementwise, ThreefryGivesAnElementTheSameWordWhereverItStands) {
  std::mt19937_64 engine(1);
  Longs keys(37);
  Longs counters(37);
  for (Longs* words : {&keys, &counters}) std::ranges::generate(*words, std::ref(engine));
  const Longs together = map<std::int64_t>(Kernel::Threefry, keys, counters);
  for (std::size_t index = 0; index < keys.size(); ++index) {
    EXPECT_EQ(map<std::int64_t>(Kernel::Threefry, Longs{keys[index]}, Longs{counters[index]})[0], together[index]);
  }
}

template <class T>
void expect_right_copies() {
  for (const Shape& shape : matrices) {
    for (int choice = 0; choice < 9; ++choice) {
      auto from = OwnedArray<T>::random(shape, layouts[choice % 3], 1);
      OwnedArray<T> to(shape, layouts[choice / 3]);
      run(Kernel::Copy, {from.view()}, to.view());
      for (std::int64_t index = 0; index < shape[0] * shape[1]; ++index) {
        ASSERT_EQ(to.at(index / shape[1], index % shape[1]), from.at(index / shape[1], index % shape[1]));
      }
    }
  }
}

TEST(Elementwise, CopiesBetweenAnyLayouts) {
  expect_right_copies<float>();
  expect_right_copies<std::int64_t>();
}

TEST(Reduction, FollowsAnyStridesAndAxes) {
  for (const Shape& shape : matrices) {
    for (int choice = 0; choice < 9; ++choice) {
      auto x = OwnedArray<float>::random(shape, layouts[choice % 3], 3);
      const Shape kept{choice / 3 == 0 ? shape[0] : 1, choice / 3 == 1 ? shape[1] : 1};
      OwnedArray<float> sums(kept);
      OwnedArray<float> maxima(kept);
      maxima.data.assign(maxima.data.size(), -4);
      for (std::int64_t row = 0; row < shape[0]; ++row) {
        for (std::int64_t column = 0; column < shape[1]; ++column) {
          sums.at(row % kept[0], column % kept[1]) += x.at(row, column);
          float& most = maxima.at(row % kept[0], column % kept[1]);
          most = std::max(most, x.at(row, column));
        }
      }
      OwnedArray<float> got(kept);
      run(Kernel::Sum, {x.view()}, got.view());
      ASSERT_EQ(got.data, sums.data);
      run(Kernel::Max, {x.view()}, got.view());
      ASSERT_EQ(got.data, maxima.data);
    }
  }
}

TEST(Reduction, FindsANanAnywhere) {
  for (std::size_t position = 0; position < 75; ++position) {
    OwnedArray<double> x({75});
    x.data[position] = nan;
    OwnedArray<double> extreme({1});
    OwnedArray<std::int64_t> where({1});
    for (const Kernel kernel : {Kernel::Max, Kernel::Min}) {
      run(kernel, {x.view()}, extreme.view());
      EXPECT_TRUE(std::isnan(extreme.data[0])) << position;
    }
    run(Kernel::ArgMax, {x.view()}, where.view());
    EXPECT_EQ(where.data[0], position);
  }
}

TEST(Reduction, FindsTheFirstOfEqualExtremes) {
  for (std::size_t position = 0; position < 21; ++position) {
    OwnedArray<float> x({21});
    x.data[position] = x.data[20] = -1;
    OwnedArray<std::int64_t> where({1});
    run(Kernel::ArgMin, {x.view()}, where.view());
    EXPECT_EQ(where.data[0], position);
  }
}

TEST(Reduction, OfNothingIsTheIdentity) {
  OwnedArray<double> nothing({0});
  OwnedArray<double> result({1});
  run(Kernel::Product, {nothing.view()}, result.view());
  EXPECT_EQ(result.data[0], 1);
  run(Kernel::Sum, {nothing.view()}, result.view());
  EXPECT_EQ(result.data[0], 0);
}

TEST(Reduction, LongFloat32SumsAreAccurateAndTheSameOnAnyNumberOfThreads) {
  const int threads = num_threads();
  OwnedArray<float> x({1 << 20, 2});
  x.data.assign(x.data.size(), 0.1F);
  for (const std::int64_t columns : {1, 2}) {
    std::vector<float> totals;
    for (const int count : {1, 3}) {
      set_num_threads(count);
      OwnedArray<float> total({1, columns});
      run(Kernel::Sum, {x.view()}, total.view());
      totals.push_back(total.data[0]);
    }
    EXPECT_NEAR(totals[0] / (0.1 * static_cast<double>(x.data.size())) * columns, 1, 1e-6);
    EXPECT_EQ(totals[0], totals[1]);
  }
  set_num_threads(threads);
}

bool is_minus_zero(double x) { return x == 0 && std::signbit(x); }

TEST(StrongZeros, AGatePassesOnOnlyThoseOfItsFirstInput) {
  const Reals gated = map<double>(Kernel::Gate, Reals{-0.0, -0.0, 0, 0, 2, -1}, Reals{nan, 0, nan, -0.0, 3, -0.0});
  EXPECT_TRUE(is_minus_zero(gated[0]) && is_minus_zero(gated[1]) && std::isnan(gated[2]));
  EXPECT_TRUE(gated[3] == 0 && !is_minus_zero(gated[3]) && gated[4] == 3 && gated[5] == 0 && !is_minus_zero(gated[5]));
}

TEST(StrongZeros, ASumIsOneOnlyIfAllItsTermsAre) {
  for (const Shape& shape : matrices) {
    for (int choice = 0; choice < 6; ++choice) {
      const int axis = choice / 3;
      OwnedArray<double> x(shape, layouts[choice % 3]);
      x.data.assign(x.data.size(), -0.0);
      x.at(shape[0] - 1, shape[1] - 1) = 0;
      OwnedArray<double> totals(axis == 0 ? Shape{1, shape[1]} : Shape{shape[0], 1});
      run(Kernel::StrongSum, {x.view()}, totals.view());
      EXPECT_EQ(std::ranges::count_if(totals.data, is_minus_zero), std::ssize(totals.data) - 1);
      EXPECT_FALSE(std::signbit(totals.data.back()));
    }
  }
}

TEST(StrongZeros, AProductLeavesOutWhatTheyMultiply) {
  for (const std::int64_t size : {3, 8, 70}) {
    for (const Layout layout : layouts) {
      OwnedArray<double> a({size, size}, layout);
      OwnedArray<double> b({size, size});
      OwnedArray<double> c({size, size}, layout);
      a.data.assign(a.data.size(), 1);
      b.data.assign(b.data.size(), 2);
      for (std::int64_t i = 0; i < size; ++i) a.at(0, i) = a.at(i, 0) = -0.0;
      a.at(2, 0) = 0;
      b.at(0, 1) = infinity;
      run(Kernel::StrongMatmul, {a.view(), b.view()}, c.view());
      EXPECT_TRUE(is_minus_zero(c.at(0, 0)) && is_minus_zero(c.at(0, 1)));
      EXPECT_EQ(c.at(1, 1), 2 * (size - 1));
      EXPECT_EQ(c.at(2, 0), 2 * (size - 1));
      EXPECT_TRUE(std::isnan(c.at(2, 1)));
      for (std::int64_t i = 0; i < size; ++i) b.at(i, 2) = -0.0;
      a.at(2, 2) = nan;
      run(Kernel::BothStrongMatmul, {a.view(), b.view()}, c.view());
      EXPECT_TRUE(is_minus_zero(c.at(0, 1)) && is_minus_zero(c.at(1, 2)) && is_minus_zero(c.at(2, 2)));
      EXPECT_EQ(c.at(1, 1), 2 * (size - 1));
      EXPECT_TRUE(std::isnan(c.at(2, 0)));
    }
  }
}

template <class T>
void expect_right_product(const Shape& sizes, int choice) {
  const std::int64_t depth = sizes[1];
  auto a = OwnedArray<T>::random({sizes[0], depth}, layouts[choice % 3], 4);
  auto b = OwnedArray<T>::random({depth, sizes[2]}, layouts[choice / 3 % 3], 5);
  auto c = OwnedArray<T>::random({sizes[0], sizes[2]}, layouts[choice / 9], 6);
  run(Kernel::Matmul, {a.view(), b.view()}, c.view());
  // Freivalds' test: c x = a (b x), in exact arithmetic.
  const auto times = [](OwnedArray<T>& matrix, const Reals& x) {
    Reals y(matrix.shape[0]);
    for (std::size_t row = 0; row < y.size(); ++row) {
      for (std::size_t column = 0; column < x.size(); ++column) y[row] += matrix.at(row, column) * x[column];
    }
    return y;
  };
  std::minstd_rand engine(7);
  Reals x(sizes[2]);
  for (double& weight : x) weight = static_cast<double>(1 + engine() % 1000);
  ASSERT_EQ(times(c, x), times(a, times(b, x))) << sizes[0] << " x " << depth << " x " << sizes[2] << ", " << choice;
}

TEST(Matmul, SmallOnesAreRightInEveryLayout) {
  std::minstd_rand engine(8);
  const auto extent = [&] { return static_cast<std::int64_t>(1 + engine() % (engine() % 2 == 0 ? 5 : 50)); };
  for (int sample = 0; sample < 27 * 30; ++sample) {
    const Shape sizes{extent(), sample % 50 == 0 ? 0 : extent(), extent()};
    expect_right_product<float>(sizes, sample % 27);
    expect_right_product<double>(sizes, sample % 27);
  }
  expect_right_product<std::int64_t>({5, 6, 7}, 1);
}

TEST(Matmul, LargeOnesAreRightInEveryLayout) {
  for (const Shape& sizes : {Shape{101, 401, 203},
                             {7, 900, 130},
                             {210, 30, 530},
                             {1, 700, 300},
                             {300, 700, 1},
                             {40, 1024, 90},
                             {27, 3000, 16},
                             {3, 5000, 40}}) {
    for (const int choice : {0, 1, 3, 4, 9, 26}) {
      expect_right_product<float>(sizes, choice);
      expect_right_product<double>(sizes, choice);
    }
  }
}

// Only a product whose elements are adjacent goes through AVX-512.
template <class T>
void expect_same_bits_when_spaced(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  auto a = OwnedArray<T>::random({rows, depth}, Layout::RowMajor, 1);
  auto b = OwnedArray<T>::random({depth, columns}, Layout::RowMajor, 2);
  for (T& value : a.data) value /= 7;
  OwnedArray<T> adjacent({rows, columns});
  OwnedArray<T> spaced({rows, columns}, Layout::Spaced);
  run(Kernel::Matmul, {a.view(), b.view()}, adjacent.view());
  run(Kernel::Matmul, {a.view(), b.view()}, spaced.view());
  for (std::size_t i = 0; i < adjacent.data.size(); ++i) {
    ASSERT_EQ(adjacent.data[i], spaced.data[2 * i]) << rows << " x " << depth << " x " << columns;
  }
}

TEST(Matmul, GivesTheSameBitsWithVectorsOfAnyWidth) {
  for (std::int64_t rows = 2; rows < 14; ++rows) {
    for (std::int64_t columns = 9; columns < 120; columns += 8) {
      expect_same_bits_when_spaced<float>(rows, rows == 13 ? 400 : 21, columns);
      expect_same_bits_when_spaced<double>(rows, rows == 13 ? 400 : 21, columns);
    }
  }
}

TEST(Kernels, ReadNothingPastTheEndOfAnArray) {
  const auto page = static_cast<std::size_t>(getpagesize());
  auto* pages = static_cast<float*>(mmap(nullptr, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages, page, PROT_READ | PROT_WRITE), 0);
  for (std::int64_t length = 1; length < 42; ++length) {
    auto square = OwnedArray<float>::random({9, 9}, Layout::RowMajor, 1);
    auto x = OwnedArray<float>::random({9, length}, Layout::RowMajor, 2);
    cpu::Array at_end = x.view();
    at_end.data = reinterpret_cast<std::byte*>(std::ranges::copy_backward(x.data, pages + page / sizeof(float)).out);
    for (const Kernel kernel : {Kernel::Exp, Kernel::Sin, Kernel::Negative, Kernel::Sum, Kernel::Max, Kernel::Matmul}) {
      const auto result_of = [&](const cpu::Array& input) {
        OwnedArray<float> y({9, is_reduction(kernel) ? 1 : length});
        kernel == Kernel::Matmul ? run(kernel, {square.view(), input}, y.view()) : run(kernel, {input}, y.view());
        return y.data;
      };
      ASSERT_EQ(result_of(at_end), result_of(x.view())) << rp::name(kernel) << " of " << length;
    }
  }
  munmap(pages, 2 * page);
}

TEST(Kernels, RefuseATransformTooLongForEigen) {
  std::array<double, 2> element{};
  const std::int64_t stride = 0;
  for (const std::int64_t length : {std::int64_t{1} << 31, (std::int64_t{1} << 29) - 1}) {
    const cpu::Array line{reinterpret_cast<std::byte*>(element.data()), DType::Complex128, 1, &length, &stride};
    EXPECT_THROW(run(Kernel::Fft, {line}, line), ValueError);
  }
}

TEST(Indexing, CountsFromTheEndAndAddsDuplicates) {
  auto table = OwnedArray<double>::of({10, 20, 30});
  auto indices = OwnedArray<std::int64_t>::of({-1, 0, 2});
  OwnedArray<double> picked({3});
  run(Kernel::Gather, {table.view(), indices.view()}, picked.view());
  EXPECT_EQ(picked.data, (Reals{30, 10, 30}));
  run(Kernel::ScatterAdd, {picked.view(), indices.view()}, table.view());
  EXPECT_EQ(table.data, (Reals{20, 20, 90}));
}

TEST(Indexing, WritesNothingIfAnIndexIsOutOfRange) {
  auto table = OwnedArray<double>::of({10, 20, 30});
  auto values = OwnedArray<double>::of({1, 2});
  auto indices = OwnedArray<std::int64_t>::of({0, 3});
  EXPECT_THROW(run(Kernel::Scatter, {values.view(), indices.view()}, table.view()), IndexError);
  EXPECT_EQ(table.data, (Reals{10, 20, 30}));
}

}  // namespace
}  // namespace rp::testing
