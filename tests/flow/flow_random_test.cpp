// Random programs with loops, branches, views and writes, on both tiers, against eager tensors.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "flow/flow_builder.h"
#include "reprise/reprise.h"
#include "tensor/storage.h"

namespace rp::testing {
namespace {

constexpr std::int64_t rows = 5;

// Arithmetic on arrays that broadcast together. The same seed gives the same steps.
Tensor random_formula(std::uint32_t seed, Tensors values) {
  std::minstd_rand random(seed);
  const Tensor shaped = values[0];
  for (std::uint32_t steps = random() % 5; steps-- > 0;) {
    const Tensor a = values.back();
    const Tensor b = values[random() % values.size()];
    const std::array<std::function<Tensor()>, 12> formulas{
        [&] { return a + b; },
        [&] { return a * stop_gradient(b); },
        [&] { return a * 0.5 - b; },
        [&] { return sin(a) * b; },
        [&] { return a / (b * b + 1); },
        [&] { return maximum(-a, b * 0.9); },
        [&] { return sqrt(abs(a) + 0.25); },
        [&] { return where(a < b, a * 0.3, tanh(b)); },
        [&] { return where(a <= 0.2, b, a - 0.1); },
        [&] { return a + sum(b) / 128; },
        [&] { return astype(astype(a, DType::Float32) * 0.5, a.dtype()); },
        [&] { return pow(abs(a) + 1, -1.5); },
    };
    values.push_back(formulas[random() % formulas.size()]());
  }
  return values.back() * 0.5 + shaped * 0.25;
}

class RandomFlow : public FlowBuilder {
 public:
  explicit RandomFlow(std::uint32_t seed) : random_(seed) {
    constexpr std::array<std::int64_t, 7> lengths{2, 3, 7, 13, 21, 70, 4100};
    length_ = lengths[seed % (seed % 5 == 0 ? 7 : 6)];
    dtype_ = seed % 4 == 3 ? DType::Float32 : DType::Float64;
    const auto draw = [&](const Shape& shape) {
      std::vector<double> values(static_cast<std::size_t>(element_count(shape)));
      for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random_);
      return astype(reshape(Tensor::of(values), shape), dtype_);
    };
    wide_ = input(draw({rows, length_}));
    tall_ = input(draw({length_, rows}));
    for (int i = 0; i < 3; ++i) carried_.emplace_back(input(draw({length_})));
    carried_.emplace_back(input(draw({})));
    for (int i = 0; i < 6; ++i) carried_.emplace_back(input(DType::Int64, bits_of<std::int64_t>(i)));
    for (const Variable variable : carried_) remember(variable);
    std::vector<Variable> everything = carried_;
    everything.insert(everything.end(), {wide_, tall_});
    failure = exit(everything);
    flow.log_count = 1;
    add_loop(0);
    jump(exit(everything));
  }

 private:
  struct Scope {
    std::vector<ScalarId> integers;
    std::vector<ScalarId> conditions;
    std::vector<ArrayId> vectors;  // Of the one length.
    std::vector<ArrayId> numbers;
  };

  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }
  template <class T>
  T any(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  ArrayId vector() { return any(scope_.vectors); }
  // From -limit up to `limit`, or now and then beyond.
  ScalarId position(std::int64_t limit) {
    const ScalarId rest =
        compute(Kernel::Remainder, {any(scope_.integers), constant(2 * limit + (below(30) == 0 ? 1 : 0))});
    return compute(Kernel::Subtract, {rest, constant(limit)});
  }

  void remember(Variable variable) {
    if (const auto* id = std::get_if<ArrayId>(&variable)) {
      (flow[*id].shape.empty() ? scope_.numbers : scope_.vectors).push_back(*id);
    } else {
      scope_.integers.push_back(std::get<ScalarId>(variable));
    }
  }

  std::vector<Variable> next_values() {
    std::vector<Variable> values;
    for (const Variable variable : carried_) {
      const auto* id = std::get_if<ArrayId>(&variable);
      Variable next = any(scope_.integers);
      if (id != nullptr) next = flow[*id].shape.empty() ? any(scope_.numbers) : vector();
      const bool fits = id == nullptr || flow[std::get<ArrayId>(next)].strides == flow[*id].strides;
      values.push_back(fits && below(4) > 0 ? next : variable);
    }
    return values;
  }

  void add_loop(int depth) {
    const Scope outer = scope_;
    loop(constant(depth == 0 ? 6 : below(4)), carried_, [&](ScalarId counter) {
      scope_.integers.push_back(counter);
      add_statements(depth + 1, 3 + below(8));
      return next_values();
    });
    scope_ = outer;
  }

  // One way is taken if the test fails, having changed nothing. Each way ends by assigning the carried variables.
  void add_branch(int depth) {
    const BlockId other = block();
    const BlockId join = block();
    if (scope_.conditions.empty() || below(2) == 0) {
      scope_.conditions.push_back(compute(Kernel::Less, {any(scope_.integers), any(scope_.integers)}));
    }
    if (below(2) == 0) {
      add(flow::Check{any(scope_.conditions), below(2) == 0});
    } else {
      run({vector(), vector(), any(scope_.integers)}, [length = length_](const Tensors& x) {
        assign(x[0], x[0] * 0.5 + x[1]);
        add_at(x[1], {remainder(x[2] + Tensor::of<std::int64_t>({0, 0, 1}), length)}, 0.25);
        expect_true(sum(x[0]) > 0);
        return Tensors{};
      });
    }
    flow[present].instructions.back().fails_to = other;
    const Scope outer = scope_;
    for (const BlockId way : {present, other}) {
      present = way;
      add_statements(depth + 1, below(4));
      std::vector<flow::Jump::Assignment> assignments;
      for (std::size_t i = 0; const Variable value : next_values()) assignments.push_back({carried_[i++], value});
      jump(join, assignments);
      scope_ = outer;
    }
    present = join;
  }

  // An inner product whose length varies adds in its own order. That of such numbers is exact in any.
  static Tensor coarse(const Tensor& x) { return x + stop_gradient(floor(x * 4096 + 0.5) / 4096 - x); }

  void add_slices() {
    const std::uint32_t seed = below(1 << 30);
    const ScalarId bound = position(length_);
    const Subscript slice = below(2) == 0 ? range(bound) : range(ScalarId::None, bound, below(4) == 0 ? -1 : 1);
    const ArrayId a = select(vector(), {slice});
    const ArrayId b = select(vector(), {slice});
    const std::int64_t extent = std::min<std::int64_t>(length_, 3);
    const auto scale = any(scope_.numbers);
    switch (below(4)) {
      case 0:
        run(
            {a, b, scale}, [=](const Tensors& x) { return assign(x[0], random_formula(seed, x)), Tensors{}; }, extent);
        break;
      case 1: {
        const Variable part = run(
            {a, b}, [=](const Tensors& x) { return Tensors{random_formula(seed, x)}; }, extent)[0];
        remember(run(
            {part, b}, [](const Tensors& x) { return Tensors{tanh(dot(coarse(x[0]), coarse(x[1])))}; }, extent)[0]);
        break;
      }
      case 2:
        run(
            {select(wide_, {range(constant(1)), slice}), select(tall_, {slice, range(constant(1))}), a},
            [](const Tensors& x) {
              const Tensor product = transpose(x[1]) * x[2];
              assign(x[0], x[0] * 0.5 - product + max(product, 0) / 8);
              return Tensors{};
            },
            extent);
        break;
      default:
        if (below(3) == 0)
          remember(run(
              {a}, [](const Tensors& x) { return Tensors{max(x[0])}; }, extent)[0]);
    }
  }

  void add_statement(int depth) {
    const std::uint32_t seed = below(1 << 30);
    const std::vector<Variable> operands{vector(), any(scope_.numbers), vector()};
    switch (below(depth < 3 ? 15 : 13)) {
      case 12:
        run({vector(), vector(), any(scope_.integers)}, [length = length_](const Tensors& x) {
          const Tensor places = remainder(x[2] * Tensor::of<std::int64_t>({1, 2, 3, 1}), length);
          const Tensor values = take(cumsum(x[1]), flip(places)) / 64 + prod(take(x[0], places), 0);
          assign(x[0], {places}, tanh(values * Tensor::of<std::int64_t>({1, 2, 3, 4})));
          return Tensors{};
        });
        return;
      case 0:
        return remember(compute(any<Kernel>({Kernel::Add, Kernel::Multiply, Kernel::Xor, Kernel::FloorDivide}),
                                {compute(Kernel::Add, {any(scope_.integers), constant(3)}), any(scope_.integers)}));
      case 1:
        return remember(below(2) == 0 ? select(wide_, {at(position(rows)), range()})
                                      : select(tall_, {range(), at(position(rows))}));
      case 2:
        return remember(below(2) == 0 ? select(vector(), {at(position(length_))})
                                      : select(vector(), {range(ScalarId::None, ScalarId::None, -1)}));
      case 3:
      case 4:
        return remember(run(operands, [=](const Tensors& x) { return Tensors{random_formula(seed, x)}; })[0]);
      case 5:
        run(operands,
            [=](const Tensors& x) { return assign(x[0], seed % 3 == 0 ? x[2] : random_formula(seed, x)), Tensors{}; });
        return;
      case 6:
        run({any(scope_.numbers), any(scope_.numbers)},
            [=](const Tensors& x) { return assign(x[0], random_formula(seed, x)), Tensors{}; });
        return;
      case 7:
        for (const Variable result : run(operands, [](const Tensors& x) {
               return Tensors{tanh(sum(x[0] * x[2])), min(x[0]), argmax(x[2])};
             })) {
          remember(result);
        }
        return;
      case 8:
        return remember(run({wide_, tall_, vector(), position(length_)}, [](const Tensors& x) {
          return Tensors{tanh(matmul(x[1], matmul(x[0], x[2]) / 64) + take(x[2], x[3]))};
        })[0]);
      case 9:
        return add(flow::Log{0, {vector(), any(scope_.conditions.empty() ? scope_.integers : scope_.conditions)}});
      case 10:
      case 11:
        return add_slices();
      case 13:
        return add_branch(depth);
      default:
        return add_loop(depth);
    }
  }

  void add_statements(int depth, std::uint32_t count) {
    while (count-- > 0) add_statement(depth);
  }

  std::mt19937 random_;
  std::int64_t length_;
  DType dtype_;
  ArrayId wide_;
  ArrayId tall_;
  std::vector<Variable> carried_;
  Scope scope_;
};

std::vector<FlowValue> copy_of(std::vector<FlowValue> entry) {
  for (FlowValue& value : entry) {
    if (auto* x = std::get_if<Tensor>(&value)) *x = copy(*x);
  }
  return entry;
}

// All that a caller can see after a run.
std::vector<FlowValue> state_of(std::vector<FlowValue> entry, const FlowOutcome& outcome) {
  entry.insert(entry.end(), outcome.values.begin(), outcome.values.end());
  entry.insert(entry.end(), outcome.logged.begin(), outcome.logged.end());
  return entry;
}

void expect_same_state(const std::vector<FlowValue>& actual, const std::vector<FlowValue>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const auto* x = std::get_if<Tensor>(&actual[i]);
    if (x == nullptr) {
      ASSERT_EQ(std::get<flow::Bits>(actual[i]), std::get<flow::Bits>(expected[i])) << "value " << i;
      continue;
    }
    const auto& wanted = std::get<Tensor>(expected[i]);
    ASSERT_TRUE(same_bits(*x, wanted)) << "value " << i << " is off by " << max(abs(*x - wanted)).item<double>();
    for (std::size_t j = 0; j < std::min<std::size_t>(i, 24); ++j) {
      const auto* other = std::get_if<Tensor>(&actual[j]);
      if (other == nullptr) continue;
      const bool is_shared = &ops::memory_of(wanted) == &ops::memory_of(std::get<Tensor>(expected[j]));
      ASSERT_EQ(&ops::memory_of(*x) == &ops::memory_of(*other), is_shared) << "values " << j << " and " << i;
      ASSERT_EQ(x->is(*other), is_shared && ops::layout_of(*x) == ops::layout_of(*other))
          << "values " << j << " and " << i;
    }
  }
}

std::uint32_t seed_count(std::uint32_t usual) {
  const char* setting = std::getenv("REPRISE_TEST_SEEDS");
  return setting != nullptr ? static_cast<std::uint32_t>(std::atoi(setting)) : usual;
}

TEST(RandomFlows, LeaveTheBitsOfEagerTensors) {
  for (std::uint32_t seed = 0; seed < seed_count(150); ++seed) {
    SCOPED_TRACE(seed);
    const RandomFlow program(seed);
    const std::vector<FlowValue> plain = copy_of(program.entry);
    const FlowOutcome expected = program.evaluate(plain);
    for (const bool native : {false, true}) {
      SCOPED_TRACE(native ? "native" : "portable");
      const auto replay = compile(program.flow, program.entry, native);
      run_to_end(*replay, copy_of(program.entry));
      const std::vector<FlowValue> entry = copy_of(program.entry);
      const FlowOutcome outcome = run_to_end(*replay, entry);
      EXPECT_EQ(outcome.exit, expected.exit);
      expect_same_state(state_of(entry, outcome), state_of(plain, expected));
    }
  }
}

// The gradient of a weighted sum of all that a caller can see. Every other array of the entry is tracked.
Tensors gradients_of(const RandomFlow& program, std::uint32_t seed,
                     const std::function<FlowOutcome(const std::vector<FlowValue>&)>& run) {
  std::vector<FlowValue> entry = copy_of(program.entry);
  Tape tape(Tape::Use::Later);
  for (FlowValue& value : entry) {
    if (auto* x = std::get_if<Tensor>(&value); x != nullptr && seed++ % 2 == 0) *x = tape.watch(*x);
  }
  Tensor total = zeros({});
  for (double phase = 0; const FlowValue& value : state_of(entry, run(entry))) {
    const auto* x = std::get_if<Tensor>(&value);
    if (x != nullptr && ++seed % 3 != 0) total = total + sum(ravel(*x) * sin(arange(x->size()) + phase++));
  }
  tape.finish({total});
  tape.sweep({2.0}).finish();
  return tape.sweep({1.0}).finish();
}

TEST(RandomFlows, HaveTheGradientsOfEagerTensors) {
  for (std::uint32_t seed = 0; seed < seed_count(100); ++seed) {
    SCOPED_TRACE(seed);
    const RandomFlow program(seed);
    const auto compiled = [&](bool native) {
      return gradients_of(program, seed,
                          [&](const auto& entry) { return run_to_end(*compile(program.flow, entry, native), entry); });
    };
    const Tensors expected = gradients_of(program, seed, [&](const auto& entry) { return program.evaluate(entry); });
    const Tensors portable = compiled(false);
    const Tensors native = compiled(true);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double tolerance = 1e-4 * (1 + max(abs(expected[i])).item<double>());
      EXPECT_LE(max(abs(native[i] - expected[i])).item<double>(), tolerance) << "gradient " << i;
      EXPECT_TRUE(same_bits(native[i], portable[i])) << "gradient " << i;
    }
  }
}

}  // namespace
}  // namespace rp::testing
