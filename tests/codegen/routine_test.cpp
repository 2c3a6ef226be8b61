// What the verifier refuses, what the printer writes, and that both tiers agree.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <stdexcept>
#include <vector>

#include "codegen/builder.h"
#include "codegen/evaluate.h"
#include "codegen/executable.h"
#include "ops/tensors.h"

namespace rp::codegen {
namespace {

constexpr DType real = DType::Float64;

// frame[1] = frame[0] < 0 ? 2.5 * frame[0] : 0
Routine small_routine() {
  Builder builder(nullptr);
  const Label after = builder.label();
  const Value result = builder.variable(real);
  const Value x = builder.load({Value::Frame}, real);
  builder.assign(result, builder.real(0, real));
  builder.branch(builder.compare(Test::NotLess, real, x, builder.real(0, real)), after);
  builder.assign(result, builder.compute(FloatOp::Multiply, real, x, builder.real(2.5, real)));
  builder.jump(after);
  builder.begin(after, 1);
  builder.store(Address{Value::Frame} + 8, result, real);
  builder.finish_with(builder.constant(7));
  return builder.finish();
}

TEST(Routines, ArePrintedOneInstructionToALine) {
  EXPECT_EQ(to_text(small_routine()),
            "L0: frequency 1\n"
            "  f3 = load.float64 frame\n"
            "  f2 = move 0\n"
            "  branch from float64 (not <) f3, 0 -> L1\n"
            "  f5 = multiply.float64 f3, 2.5\n"
            "  f2 = move f5\n"
            "  jump -> L1\n"
            "L1: frequency 1\n"
            "  store.float64 frame, _, f2 at 8\n"
            "  return 7\n");
}

TEST(Routines, ThatAreBrokenAreRefusedByName) {
  EXPECT_NO_THROW(verify(small_routine()));
  using Code = std::vector<Instruction>;
  const auto broken = [](const std::function<void(Code&)>& change) {
    Routine routine = small_routine();
    change(routine.blocks[0].instructions);
    verify(routine);
  };
  using std::logic_error;
  EXPECT_ERROR(logic_error, broken([](Code& c) { c.erase(c.begin() + 1); }), "`store.float64", "in L1", "unassigned");
  EXPECT_ERROR(logic_error, broken([](Code& c) { std::swap(c[3], c[4]); }), "`f2 = move f5`", "unassigned");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c.pop_back(); }), "`f2 = move f5`", "does not end its block");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[4] = c[5]; }), "`jump -> L1`", "ends its block early");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[2].target = Label{9}; }), "-> L9", "goes to no block");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[2].target = Label::None; }), "`branch", "has no target");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[3].target = Label{1}; }), "multiply", "cannot have a target");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[3].inputs[1] = Value::Frame; }), "f3, frame`", "wrong bank");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[2].source = DType::Int64; }), "`branch", "wrong bank");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[0].lanes = 2; }), "lanes 2`", "wrong bank");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[3].inputs[1] = Value{99}; }), "f3, ?`", "does not exist");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[3].float_op = FloatOp::MulAdd; }), "mul_add", "lacks an operand");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[3].float_op = FloatOp::Sqrt; }), "sqrt", "an operand too many");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[3].output = c[3].inputs[1]; }), "multiply", "no register");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[0].scale = 3; }), "scale 3`", "has a scale");
  EXPECT_ERROR(logic_error, broken([](Code& c) { c[0].offset = std::int64_t{1} << 40; }), "load", "32 bits");
}

struct Memory {
  alignas(64) std::array<std::byte, 16384> below;
  std::array<Word, 4> frame;  // Three inputs, and the output.
};

// `shape` tells which inputs are constants. Enough other values are alive for those from memory to be spilled.
Routine one_operation(const Target* target, FloatOp op, DType dtype, bool on_vectors, unsigned shape) {
  Builder builder(target);
  const auto load = [&](std::int64_t index) {
    const Value x = builder.load(Address{Value::Frame} + 8 * index, dtype);
    return on_vectors ? builder.broadcast(dtype, x) : x;
  };
  std::array<Value, 3> inputs{};
  for (int i = 0; i < traits(op).inputs; ++i)
    inputs[i] = (shape >> i & 1U) != 0 ? builder.real(i - 1.5, dtype) : load(i);
  if (is_shift(op)) inputs[1] = builder.constant(5);
  if (op == FloatOp::Select) inputs[0] = builder.compute(FloatOp::Less, dtype, inputs[0], inputs[1]);
  std::vector<Value> others((shape & 8U) != 0 ? 40 : 0);
  for (Value& other : others) other = load(3);
  Value result = builder.compute(op, dtype, inputs[0], inputs[1], inputs[2]);
  for (const Value other : others) result = builder.compute(FloatOp::Or, dtype, result, other);
  if (builder.is_vector(result)) result = builder.unpack(dtype, result, builder.lanes(dtype)).back();
  builder.store(Address{Value::Frame} + 24, result, dtype);
  builder.finish_with(builder.constant(1));
  return builder.finish();
}

TEST(Routines, HaveTheSameFloatOperationsOnBothTiers) {
  if (!can_assemble()) GTEST_SKIP() << "this CPU has no native code";
  const std::array numbers{0.0, -0.0, 1.0 / 3, -2.5, 7.0, std::numeric_limits<double>::infinity(), std::nan("")};
  for (const cpu::FloatOpInfo& row : cpu::float_ops) {
    for (unsigned form = 0; form < 64 && row.inputs > 0; ++form) {
      const DType dtype = (form & 16U) != 0 ? DType::Float32 : real;
      const Routine routine = one_operation(host_target(), row.op, dtype, (form & 32U) != 0, form);
      verify(routine);
      const auto native = assemble(routine);
      const auto portable = interpret(one_operation(nullptr, row.op, dtype, false, form));
      for (std::size_t i = 0; i < numbers.size() * numbers.size(); ++i) {
        const auto run = [&](const Executable& code) {
          const auto number = [&](std::size_t position) {
            return converted(numbers[position % numbers.size()], dtype);
          };
          Memory memory{{}, {number(i), number(i / numbers.size()), number(i / 3), 0}};
          code.run(reinterpret_cast<std::byte*>(memory.frame.data()));
          const Word bits = memory.frame[3];
          return std::isnan(dtype == real ? real_of<double>(bits) : real_of<float>(bits)) ? ~Word{0} : bits;
        };
        ASSERT_EQ(run(*native), run(*portable)) << to_text(routine) << "case " << i;
      }
    }
  }
}

}  // namespace
}  // namespace rp::codegen
