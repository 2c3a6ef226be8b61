// What the verifier refuses, and what the printer writes.
#include <gtest/gtest.h>

#include <functional>
#include <stdexcept>
#include <vector>

#include "codegen/builder.h"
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

}  // namespace
}  // namespace rp::codegen
