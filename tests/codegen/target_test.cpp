// Holds each instruction of this CPU's target to the interpreter, or to its definition if only native code has it.
// It needs nothing but the back end, so that it is quick to build for another CPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "codegen/builder.h"
#include "codegen/evaluate.h"
#include "codegen/executable.h"
#include "core/float_state.h"

namespace rp::codegen {
namespace {

using enum DType;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::array reals{0.0, -0.0, 1.0 / 3, -2.5, 7.0, 3e9, -3e9, 1e30, infinity, -infinity, nan};
constexpr auto wholes = std::to_array<std::int64_t>(
    {0, 1, -1, 2, 7, -7, 63, 255, 4095, -4096, 0x12345, -0x80000000LL, 0xFFFFFFFF, 0x123456789ABCDEF, ~lowest, lowest});
constexpr std::array integer_types{Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64};

class Targets : public testing::Test {
  void SetUp() override {
    if (!can_assemble()) GTEST_SKIP() << "this CPU has no native code";
  }
};

// A routine's frame, with room on both sides.
class Memory {
 public:
  static constexpr std::int64_t reach = 1 << 17;

  std::byte* at(std::int64_t offset) { return lines_[0].bytes.data() + reach + offset; }
  Word get(std::int64_t offset, DType dtype) {
    Word word = 0;
    std::memcpy(&word, at(offset), item_size(dtype));
    return narrowed(word, dtype);
  }
  void set(std::int64_t offset, DType dtype, Word word) { std::memcpy(at(offset), &word, item_size(dtype)); }
  std::int64_t run(const Executable& code) {
    EXPECT_LE(code.register_bytes(), reach);
    return code.run(at(0));
  }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> lines_{2 * reach / 64};
};

Address slot(std::int64_t offset) { return Address{Value::Frame} + offset; }

// Any NaN stands for any other.
Word canonical(Word word, DType dtype) {
  const bool is_nan = is_float(dtype) && std::isnan(dtype == Float64 ? real_of<double>(word) : real_of<float>(word));
  return is_nan ? ~Word{0} : word;
}

std::unique_ptr<Executable> assembled(Builder& builder, const RegisterFile& registers) {
  const Routine routine = builder.finish();
  verify(routine);
  struct Code : Executable {
    explicit Code(MachineCode made) : code(std::move(made)), pages(make_executable(code.bytes)) {}
    std::int64_t run(std::byte* frame) const override {
      return reinterpret_cast<std::int64_t (*)(std::byte*)>(const_cast<std::byte*>(pages.get() + code.entry))(frame);
    }
    std::int64_t register_bytes() const override { return code.register_bytes; }
    MachineCode code;
    std::shared_ptr<const std::byte> pages;
  };
  return std::make_unique<Code>(host_target()->assemble(routine, allocate_registers(routine, registers)));
}

// The machine's registers, then one of each kind, then none, so that every operand is spilled.
std::array<RegisterFile, 3> register_files() {
  std::array<RegisterFile, 3> files;
  files.fill(host_target()->registers);
  files[1].integers &= -files[1].integers;
  files[1].reals &= -files[1].reals;
  files[2].integers = files[2].reals = 0;
  return files;
}

std::vector<Word> samples(DType dtype) {
  std::vector<Word> words(wholes.begin(), wholes.end());
  if (is_float(dtype)) words.resize(reals.size());
  if (is_float(dtype)) std::ranges::transform(reals, words.begin(), [&](double x) { return converted(x, dtype); });
  return words;
}

// It gets a label to leave by.
using Work = std::function<Value(Builder&, Value a, Value b, Label)>;

// Runs `work` on each pair of samples, with either or neither a constant.
void expect_like_interpreter(DType from, DType to, const Work& work,
                             const std::function<bool(Word, Word)>& allows = nullptr) {
  const std::vector<Word> words = samples(from);
  Memory memory;
  for (std::size_t form = 0; form <= 2 * words.size(); ++form) {
    const std::size_t fixed = form / words.size();  // Which input is a constant.
    const Word number = words[form % words.size()];
    const auto write = [&](Builder& builder) {
      const auto input = [&](std::size_t i) {
        return i == fixed ? builder.constant(static_cast<std::int64_t>(number)) : builder.load(slot(8 * i), from);
      };
      const Label left = builder.label();
      const Value a = input(0);
      builder.store(slot(16), work(builder, a, input(1), left), to);
      builder.finish_with(builder.constant(1));
      builder.begin(left, seldom);
      builder.finish_with(builder.constant(2));
    };
    Builder plain(nullptr);
    write(plain);
    const Routine routine = plain.finish();
    const auto portable = interpret(routine);
    for (const RegisterFile& registers : register_files()) {
      Builder builder(host_target());
      write(builder);
      const auto native = assembled(builder, registers);
      for (const Word a : fixed == 0 ? std::vector{number} : words) {
        for (const Word b : fixed == 1 ? std::vector{number} : words) {
          if (allows && !allows(a, b)) continue;
          const auto run = [&](const Executable& code) {
            memory.set(0, Int64, a);
            memory.set(8, Int64, b);
            memory.set(16, Int64, 0);
            const std::int64_t way = memory.run(code);
            return std::pair(way, canonical(memory.get(16, to), to));
          };
          ASSERT_EQ(run(*native), run(*portable)) << to_text(routine) << std::hex << a << ", " << b;
        }
      }
    }
  }
}

TEST_F(Targets, DoArithmeticOnIntegers) {
  using enum Op;
  for (const Op op : {Add, Subtract, Multiply, Divide, Modulo, And, Or, Xor, MultiplyHigh, ShiftLeft, ShiftRight,
                      ShiftRightUnsigned}) {
    const bool shifts = op == ShiftLeft || op == ShiftRight || op == ShiftRightUnsigned;
    expect_like_interpreter(
        Int64, Int64, [&](Builder& builder, Value a, Value b, Label) { return builder.whole(op, a, b); },
        [&](Word, Word b) { return shifts ? b < 64 : !divides(op) || b + 1 > 1; });
  }
  for (const Op op : {Add, Subtract, Multiply}) {
    expect_like_interpreter(
        Int64, Int64, [&](Builder& builder, Value a, Value b, Label left) { return builder.checked(op, a, b, left); });
  }
  expect_like_interpreter(
      Int64, Int64, [](Builder& builder, Value a, Value b, Label left) { return builder.index(a, b, left); },
      [](Word, Word b) { return static_cast<std::int64_t>(b) >= 0; });
}

TEST_F(Targets, CompareChooseAndBranch) {
  for (const DType dtype : {Int64, UInt64, Float32, Float64}) {
    expect_like_interpreter(dtype, Int64, [&](Builder& builder, Value a, Value b, Label) {
      using enum codegen::Test;
      Value total = builder.constant(std::int64_t{0});
      for (const auto test : {Equal, NotEqual, Less, NotLess, LessEqual, NotLessEqual}) {
        const Value holds = builder.compare(test, dtype, a, b);
        const Value count = builder.variable(Int64);
        builder.assign(count, builder.whole(Op::Add, builder.whole(Op::Multiply, total, 8), holds));
        builder.rarely(
            holds, [&] { builder.store(slot(24), count), builder.assign(count, builder.whole(Op::Add, count, 2)); });
        total = builder.choose(holds, builder.whole(Op::Add, count, 4), count);
      }
      return total;
    });
  }
  for (const DType dtype : {Float32, Float64}) {
    expect_like_interpreter(Int64, dtype, [&](Builder& builder, Value a, Value b, Label) {
      return builder.choose(builder.compare(codegen::Test::Less, a, b), dtype, builder.convert(Int64, dtype, a),
                            builder.real(0, dtype));
    });
  }
}

TEST_F(Targets, ConvertAndGate) {
  const auto expect_conversion = [](DType from, DType to) {
    expect_like_interpreter(from, to,
                            [&](Builder& builder, Value a, Value, Label) { return builder.convert(from, to, a); });
  };
  for (const DType to : integer_types) expect_conversion(Int64, to);
  for (const DType real : {Float32, Float64}) {
    for (const DType to : {Int32, Int64, real == Float32 ? Float64 : Float32}) expect_conversion(real, to);
    expect_conversion(Int64, real);
    expect_like_interpreter(real, real, [&](Builder& builder, Value a, Value b, Label) {
      return builder.apply(Kernel::Gate, real, a, builder.compute(FloatOp::Multiply, real, a, b));
    });
  }
}

// Inputs are 64 bytes apart, and the output comes after them.
void expect_float_operation(FloatOp op, DType dtype, bool on_vectors, unsigned constants,
                            const RegisterFile& registers) {
  Builder builder(host_target());
  const int lanes = on_vectors ? builder.lanes(dtype) : 0;
  const std::int64_t size = item_size(dtype);
  std::array<Value, 3> in{};
  for (int i = 0; i < traits(op).inputs; ++i)
    in[i] = (constants >> i & 1U) != 0 ? builder.real(i - 1.0, dtype) : builder.load(slot(64 * i), dtype, lanes);
  if (is_shift(op)) in[1] = builder.constant((constants & 2U) != 0 ? 5 : (constants & 4U) != 0 ? 31 : 0);
  if (op == FloatOp::Select) in[0] = builder.compute(FloatOp::Less, dtype, in[0], in[1]);
  const Value result = builder.compute(op, dtype, in[0], in[1], in[2]);
  if (is_constant(result) || (on_vectors && !builder.is_vector(result))) return;
  const auto known = [&](int i) { return builder.known(in[i]); };
  const std::array fixed{known(0), known(1), known(2)};
  builder.store(slot(192), result, dtype, lanes);
  builder.finish_with(builder.constant(1));
  const auto native = assembled(builder, registers);
  const std::vector<Word> words = samples(dtype);
  const Instruction meaning{.op = Op::Float, .dtype = dtype, .float_op = op};
  const Instruction less{.op = Op::Float, .dtype = dtype, .float_op = FloatOp::Less};
  static Memory memory;
  SCOPED_TRACE(testing::Message() << traits(op).name << " on " << lanes << " of " << size << ", constants "
                                  << constants);
  for (std::size_t first = 0; first < words.size() * words.size(); first += std::max(lanes, 1)) {
    std::vector<Word> wanted;
    for (int lane = 0; lane < std::max(lanes, 1); ++lane) {
      const std::size_t n = first + lane;
      std::array x{words[n % words.size()], words[n / words.size() % words.size()], words[n / 3 % words.size()]};
      if ((constants & 1U) != 0) x[0] = converted(-1.0, dtype);
      for (int i = 0; i < 3; ++i) memory.set(64 * i + lane * size, dtype, x[i]);
      for (int i = 1; i < 3; ++i) x[i] = static_cast<Word>(fixed[i].value_or(x[i]));
      if (op == FloatOp::Select) x[0] = evaluate(less, x[0], x[1]);
      wanted.push_back(canonical(evaluate(meaning, x[0], x[1], x[2]), dtype));
    }
    take_float_flags();
    memory.run(*native);
    const FloatFlags flags = take_float_flags();
    if (op >= FloatOp::And) {
      ASSERT_EQ(flags, 0U) << "case " << first;  // NumPy compares NaNs with no warning.
    }
    for (int lane = 0; lane < std::ssize(wanted); ++lane)
      ASSERT_EQ(canonical(memory.get(192 + lane * size, dtype), dtype), wanted[lane]) << "case " << first + lane;
  }
}

TEST_F(Targets, DoEachOperationOnFloats) {
  for (const cpu::FloatOpInfo& row : cpu::float_ops) {
    for (unsigned form = 0; form < 32 && row.inputs > 0; ++form) {
      if ((form & 7U) >> (is_shift(row.op) ? 3 : row.inputs) != 0) continue;
      for (const RegisterFile& registers : register_files())
        expect_float_operation(row.op, (form & 8U) != 0 ? Float32 : Float64, (form & 16U) != 0, form & 7U, registers);
    }
  }
}

// `work` gets two vectors of `from`, filled by `input`, and its result must have the lanes that `wanted` gives.
void expect_lanes(DType from, DType to, const std::function<Word(int)>& input,
                  const std::function<Value(Builder&, Value, Value)>& work, const std::function<Word(int)>& wanted) {
  Memory memory;
  for (const RegisterFile& registers : register_files()) {
    Builder builder(host_target());
    const int lanes = builder.lanes(from);
    const int count = builder.lanes(to);
    const Value a = builder.load(slot(0), from, lanes);
    builder.store(slot(192), work(builder, a, builder.load(slot(lanes * item_size(from)), from, lanes)), to, count);
    builder.finish_with(builder.constant(1));
    for (int lane = 0; lane < 2 * lanes; ++lane) memory.set(lane * item_size(from), from, input(lane));
    memory.run(*assembled(builder, registers));
    for (int lane = 0; lane < count; ++lane) {
      ASSERT_EQ(memory.get(192 + lane * item_size(to), to), narrowed(wanted(lane), to))
          << info(from).name << " to " << info(to).name << ", lane " << lane;
    }
  }
}

TEST_F(Targets, MoveLanes) {
  for (const DType dtype : {Float32, Float64, Int32, Int64}) {
    const auto lanes = static_cast<int>(host_target()->vector_bytes / item_size(dtype));
    const auto number = [&](int i) { return converted((i % 3 == 0 ? -1.0 : 1.0) * (i + 1), dtype); };
    const auto expect = [&](const std::function<Value(Builder&, Value, Value)>& work, const auto& source) {
      expect_lanes(dtype, dtype, number, work, [&](int lane) { return number(source(lane)); });
    };
    for (int k = 0; k < lanes; ++k) {
      expect([&](Builder& builder, Value a, Value) { return builder.broadcast(dtype, builder.extract(dtype, a, k)); },
             [&](int) { return k; });
      expect([&](Builder& builder, Value, Value) { return builder.spread(slot(k * item_size(dtype)), dtype); },
             [&](int) { return k; });
      expect([&](Builder& builder, Value, Value) { return builder.broadcast(dtype, builder.constant(number(k))); },
             [&](int) { return k; });
      expect([&](Builder& builder, Value a, Value b) { return builder.blend(dtype, a, k + 1, b); },
             [&](int lane) { return lane <= k ? lane : lanes + lane; });
    }
    for (const int k : {0, 1}) {
      expect([&](Builder& builder, Value a, Value b) { return builder.zip(dtype, a, b, k); },
             [&](int lane) { return (k * lanes + lane) / 2 + lane % 2 * lanes; });
      expect([&](Builder& builder, Value a, Value b) { return builder.unzip(dtype, a, b, k); },
             [&](int lane) { return 2 * lane + k; });
    }
    expect_lanes(
        dtype, Int64, number,
        [&](Builder& builder, Value a, Value) { return builder.broadcast(Int64, builder.signs(dtype, a)); },
        [&](int) { return 0x49 & ((1 << lanes) - 1); });
  }
}

TEST_F(Targets, ChangeTheTypeOfLanes) {
  for (const auto& [from, to] : {std::pair(Float64, Float32), std::pair(Int64, Int32), std::pair(Int32, Int16),
                                 std::pair(Int32, UInt16), std::pair(Int16, Int8), std::pair(Int16, UInt8)}) {
    const auto number = [to = to](int i) { return is_unsigned(to) ? 250.0 - i : 3.0 - i; };
    expect_lanes(
        from, to, [&, from = from](int i) { return converted(number(i), from); },
        [to = to](Builder& builder, Value a, Value b) { return builder.narrow(to, a, b); },
        [&, to = to](int i) { return converted(number(i), to); });
  }
  for (const double x : reals) {
    for (const DType real : {Float32, Float64}) {
      const DType whole = real == Float32 ? Int32 : Int64;
      expect_lanes(
          real, whole, [&](int i) { return converted(x * (i + 1), real); },
          [&](Builder& builder, Value a, Value) { return builder.recast(real, whole, a); },
          [&](int i) { return converted(x * (i + 1), Int32); });
    }
  }
  expect_lanes(
      Int32, Float32, [](int i) { return 5 - 0x1234567 * i; },
      [](Builder& builder, Value a, Value) { return builder.recast(Int32, Float32, a); },
      [](int i) { return converted(5 - 0x1234567 * i, Float32); });
}

// A conversion raises the flag by which NumPy's warning is found just if the number does not fit.
TEST_F(Targets, FlagLanesThatDoNotFit) {
  Builder builder(host_target());
  const int lanes = builder.lanes(Float64);
  builder.store(slot(64), builder.recast(Float64, Int64, builder.spread(slot(0), Float64)), Int64, lanes);
  builder.finish_with(builder.constant(1));
  const auto native = assembled(builder, host_target()->registers);
  Memory memory;
  for (const double x : {0x1p31 - 0.5, 0x1p31, -0x1p31 - 0.5, -0x1p31 - 1, nan}) {
    memory.set(0, Float64, word_of(x));
    take_float_flags();
    memory.run(*native);
    const FloatFlags flags = take_float_flags();
    EXPECT_EQ(flags, x > -0x1p31 - 1 && x < 0x1p31 ? 0U : FloatFlags{FE_INVALID}) << x;
  }
}

// Copies `lanes` elements, or a scalar, widening them. Nothing beside them may change.
void expect_copy(DType from, DType to, int lanes, std::int64_t offset, int scale, const RegisterFile& registers) {
  constexpr std::int64_t gap = 1024;
  constexpr std::int64_t start = 8192;
  static Memory memory;
  Builder builder(host_target());
  const Value index = scale == 0 ? Value::None : builder.load(slot(8));
  const auto address = [&](std::int64_t place) {
    return Address{builder.load(slot(place)), index, static_cast<std::uint8_t>(std::max(scale, 1)), offset};
  };
  builder.prefetch(address(24));
  const Value value =
      from == to ? builder.load(address(0), to, lanes) : builder.load_widened(address(0), from, to, lanes);
  builder.store(address(16), value, to, lanes);
  if (lanes > 0) builder.store(slot(64), value, to, builder.lanes(to));
  if (lanes == 0 && !is_float(to)) builder.store(slot(64), value);
  const int all = lanes > 0 ? builder.lanes(to) : 0;
  builder.finish_with(builder.pointer(address(0)));
  const auto base = [&](std::int64_t place) { return reinterpret_cast<Word>(memory.at(place)) - offset - 3 * scale; };
  for (const auto& [place, word] : {std::pair(0, base(start)), {8, 3}, {16, base(start + gap)}, {24, 0}})
    memory.set(place, Int64, word);
  const auto number = [&](int i, DType dtype) {
    return is_float(dtype) ? converted(i - 2.5, dtype) : narrowed(0x8182838485868788 + 37 * i, from);
  };
  std::fill_n(memory.at(start), 2 * gap, std::byte{0xAA});
  for (int i = 0; i < std::max(lanes, 1); ++i) memory.set(start + i * item_size(from), from, number(i, from));
  SCOPED_TRACE(testing::Message() << lanes << " of " << info(from).name << " at " << offset << " by " << scale);
  ASSERT_EQ(memory.run(*assembled(builder, registers)), reinterpret_cast<std::int64_t>(memory.at(start)));
  for (int i = -1; i <= std::max(lanes, 1); ++i) {
    const Word wanted = i < 0 || i == std::max(lanes, 1) ? 0xAAAAAAAAAAAAAAAA : number(i, to);
    ASSERT_EQ(memory.get(start + gap + i * item_size(to), to), narrowed(wanted, to)) << i;
  }
  for (int i = lanes; i < all; ++i) ASSERT_EQ(memory.get(64 + i * item_size(to), to), 0U) << i;
  if (lanes == 0 && !is_float(to)) {
    ASSERT_EQ(memory.get(64, Int64), number(0, to));
  }
}

TEST_F(Targets, LoadAndStoreAtAnyAddress) {
  const auto lanes_of = [](DType dtype) { return static_cast<int>(host_target()->vector_bytes / item_size(dtype)); };
  for (const RegisterFile& registers : register_files()) {
    for (const std::int64_t offset : {0, 1, -8, 255, -257, 4096, 32760, 65536, -(1 << 30)}) {
      for (const int scale : {0, 1, 2, 8}) {
        for (const DType dtype : integer_types) expect_copy(dtype, dtype, 0, offset, scale, registers);
        for (const int lanes : {0, 3, lanes_of(Float32)})
          expect_copy(Float32, Float32, lanes, offset, scale, registers);
        expect_copy(Float64, Float64, 0, offset, scale, registers);
      }
    }
    for (const DType to : {Int32, Int64, Float64}) {
      for (int lanes = 1; lanes <= lanes_of(to); ++lanes) {
        expect_copy(to == Float64 ? Float32 : to, to, lanes, 0, 4, registers);
        for (const DType from : integer_types) {
          if (to != Float64 && item_size(from) < item_size(to)) expect_copy(from, to, lanes, 24, 0, registers);
        }
      }
    }
  }
}

// It overwrites whichever registers it may.
std::int64_t mix(std::int64_t a, std::int64_t b, std::int64_t c, std::int64_t d, std::int64_t e, std::int64_t f) {
  static Memory memory;
  static const auto busy = [] {
    Builder builder(host_target());
    std::vector<Value> values;
    for (int i = 0; i < 80; ++i) values.push_back(builder.load(slot(0), i % 2 == 0 ? Int64 : Float64, i % 2 * 2));
    for (int i = 0; i < 80; ++i) builder.store(slot(0), values[i], i % 2 == 0 ? Int64 : Float64, i % 2 * 2);
    builder.finish_with(values[0]);
    return assemble(builder.finish());
  }();
  return memory.run(*busy) + (a ^ b / 3 ^ c / 5 ^ d / 7 ^ e / 11 ^ f / 13);
}
double lean(double a, double b) { return static_cast<double>(mix(1, 0, 0, 0, 0, 0)) + a / 2 - b / 4; }

// Many values of each kind live through a loop with calls. The interpreter has a scalar for each vector.
void write_crowd(Builder& builder, unsigned seed, int count, int steps) {
  std::mt19937 random(seed);
  const int lanes = builder.lanes(Float64);
  std::array<std::vector<Value>, 3> held;  // Integers, floats and vectors.
  for (int i = 0; i < 3 * count; ++i) {
    const DType dtype = i % 3 == 0 ? Int64 : Float64;
    const Value x = builder.convert(Int64, dtype, builder.whole(Op::Add, builder.load(slot(0)), i));
    held[i % 3].push_back(builder.variable(dtype, i % 3 == 2 && lanes > 0));
    builder.assign(held[i % 3].back(), i % 3 == 2 && lanes > 0 ? builder.broadcast(dtype, x) : x);
  }
  const auto any = [&](int kind) { return held[kind][random() % count]; };
  builder.repeat(builder.constant(std::int64_t{0}), builder.load(slot(0)), 1, 8, 0, [&](Value /*trip*/) {
    for (int step = 0; step < steps; ++step) {
      const auto choice = static_cast<int>(random() % 16);
      const int kind = choice % 3;
      const std::array x{any(kind), any(kind), any(kind), any(kind), any(kind), any(kind), any(kind)};
      const Value factor = builder.real(0.25 + step % 5000 * 1e-5, Float64);
      if (kind == 0) {
        builder.assign(x[6], choice == 0 ? builder.call(mix, {x[0], x[1], x[2], x[3], x[4], x[5]})
                                         : builder.whole(Op::Subtract, x[0], x[1]));
      } else {
        builder.assign(x[6], choice == 1 ? builder.call_real(lean, {x[0], x[1]})
                                         : builder.compute(FloatOp::NegMulAdd, Float64, x[0], factor, x[1]));
      }
    }
  });
  for (int i = 0; i < 3 * count; ++i) {
    const Value x = held[i % 3][i / 3];
    builder.store(slot(8 + 8 * i), builder.is_vector(x) ? builder.extract(Float64, x, lanes - 1) : x,
                  i % 3 == 0 ? Int64 : Float64);
  }
  builder.finish_with(builder.constant(1));
}

void expect_crowd(unsigned seed, int count, int steps) {
  const auto run = [&](const Target* target) {
    Builder builder(target);
    write_crowd(builder, seed, count, steps);
    Memory memory;
    memory.set(0, Int64, 2);
    memory.run(*(target != nullptr ? assemble(builder.finish()) : interpret(builder.finish())));
    return std::vector(memory.at(8), memory.at(8 + 24 * count));
  };
  EXPECT_EQ(run(host_target()), run(nullptr)) << "seed " << seed;
}

TEST_F(Targets, KeepValuesThroughCalls) {
  for (unsigned seed = 0; seed < 40; ++seed) expect_crowd(seed, 1 + static_cast<int>(seed), 60);
}

// Further than one instruction of Arm's reaches: megabytes of code, and many pages of constants and of spilled values.
TEST_F(Targets, ReachFar) {
  Builder builder(host_target());
  constexpr int count = 6000;
  const Label end = builder.label();
  std::vector<Value> values(count);
  for (Value& value : values) value = builder.load(slot(0), Float64);
  builder.branch(builder.load(slot(8)), end);
  for (int i = 0; i < count; ++i) {
    const Value sum = builder.compute(FloatOp::Add, Float64, values[i], builder.real(i, Float64));
    for (int copy = 0; copy < 24; ++copy) builder.store(slot(40001 + 8 * i), sum, Float64);
  }
  builder.jump(end);
  builder.begin(end, 1);
  builder.finish_with(builder.constant(1));
  const auto native = assemble(builder.finish());
  for (const Word skips : {0, 1}) {
    Memory memory;
    memory.set(0, Float64, word_of(0.5));
    memory.set(8, Int64, skips);
    memory.run(*native);
    for (int i = 0; i < count; ++i) ASSERT_EQ(memory.get(40001 + 8 * i, Float64), skips != 0 ? 0 : word_of(i + 0.5));
  }
}

}  // namespace
}  // namespace rp::codegen
