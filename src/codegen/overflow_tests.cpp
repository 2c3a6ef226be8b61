// Lets the processor find an overflow that a routine has spelt out as comparisons.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "codegen/passes.h"

namespace rp::codegen {
namespace {

constexpr std::size_t test_reach = 24;  // Instructions from an operation to its test.

class OverflowTest {
 public:
  // `before` leads up to the branch with no write and no other way out.
  OverflowTest(const Routine& routine, std::span<Instruction> before) : routine_(routine), before_(before) {}

  // The Add, Subtract or Multiply that overflows exactly if the branch is taken, or null.
  Instruction* subject_of(const Instruction& branch) const {
    if (branch.source == DType::Float64) return product_tested_by(branch);
    const Instruction* first = definition(branch.inputs[0]);
    const Instruction* second = definition(branch.inputs[1]);
    if (branch.test != Test::NotEqual) return sum_tested_by(branch, nullptr);
    if (!is(first, Op::Compare) || !is(second, Op::Compare)) return nullptr;
    return sum_tested_by(*first, second);
  }

 private:
  static bool is(const Instruction* instruction, Op op) { return instruction != nullptr && instruction->op == op; }
  static bool is(const Instruction* instruction, FloatOp op) {
    return is(instruction, Op::Float) && instruction->float_op == op && instruction->dtype == DType::Float64;
  }

  Instruction* definition(Value value) const {
    const auto found = std::ranges::find(before_, value, &Instruction::output);
    return is_register(value) && found != before_.end() ? &*found : nullptr;
  }
  std::int64_t bits(Value constant) const { return static_cast<std::int64_t>(routine_.constants[number_of(constant)]); }
  bool equals(Value value, std::int64_t number) const { return is_constant(value) && bits(value) == number; }

  // The result lies on the wrong side of `a`, for the sign of `b`. That is a constant, or else `sign` tests it.
  Instruction* sum_tested_by(const Instruction& order, const Instruction* sign) const {
    if (order.source != DType::Int64 || (order.test != Test::Less && order.test != Test::NotLessEqual)) return nullptr;
    for (const int place : {0, 1}) {
      Instruction* sum = definition(order.inputs[place]);
      if (!is(sum, Op::Add) && !is(sum, Op::Subtract)) continue;
      const Value a = order.inputs[1 - place];
      if (a != sum->inputs[0] && (a != sum->inputs[1] || sum->op != Op::Add)) continue;
      const Value b = sum->inputs[a == sum->inputs[0] ? 1 : 0];
      const bool finds_less = (place == 0) == (order.test == Test::Less);
      const bool suits_positive = finds_less == (sum->op == Op::Add);
      if (sign == nullptr ? is_constant(b) && suits_positive == (bits(b) >= 0)
                          : suits_positive && sign->source == DType::Int64 && sign->test == Test::Less &&
                                sign->inputs[0] == b && equals(sign->inputs[1], 0)) {
        return sum;
      }
    }
    return nullptr;
  }

  bool is_float_of(Value real, Value whole) const {
    if (is_constant(whole)) return equals(real, std::bit_cast<std::int64_t>(static_cast<double>(bits(whole))));
    const Instruction* made = definition(real);
    return is(made, Op::Convert) && made->source == DType::Int64 && made->inputs[0] == whole;
  }

  // The product of the factors as floats is more than 2 ** 63 away from the result.
  Instruction* product_tested_by(const Instruction& branch) const {
    const Instruction* size = definition(branch.inputs[1]);
    if (branch.test != Test::Less || !equals(branch.inputs[0], std::bit_cast<std::int64_t>(0x1p63)) ||
        !is(size, FloatOp::And) || !equals(size->inputs[1], INT64_MAX)) {
      return nullptr;
    }
    const Instruction* gap = definition(size->inputs[0]);
    if (!is(gap, FloatOp::Subtract)) return nullptr;
    const Instruction* real = definition(gap->inputs[0]);
    const Instruction* converted = definition(gap->inputs[1]);
    Instruction* product = is(converted, Op::Convert) ? definition(converted->inputs[0]) : nullptr;
    if (!is(real, FloatOp::Multiply) || !is(product, Op::Multiply)) return nullptr;
    const auto are_factors = [&](Value a, Value b) {
      return is_float_of(a, product->inputs[0]) && is_float_of(b, product->inputs[1]);
    };
    return are_factors(real->inputs[0], real->inputs[1]) || are_factors(real->inputs[1], real->inputs[0]) ? product
                                                                                                          : nullptr;
  }

  const Routine& routine_;
  const std::span<Instruction> before_;
};

}  // namespace

bool fuse_overflow_tests(Routine& routine) {
  bool has_changed = false;
  for (Block& block : routine.blocks) {
    std::vector<Instruction>& code = block.instructions;
    std::size_t kept = 0;
    // A target can use nothing that is computed after the first way to it, so the operation may leave in its test's
    // place.
    std::unordered_map<Label, std::size_t> first_ways;
    for (const Instruction& instruction : code) {
      const std::size_t first_way =
          instruction.target != Label::None ? first_ways.try_emplace(instruction.target, kept).first->second : kept;
      if (instruction.op == Op::Branch && first_way < kept) {
        const auto may_pass = [&](const Instruction& earlier) {
          return earlier.op != Op::Move && earlier.op != Op::Store && earlier.op != Op::Call &&
                 (earlier.target == Label::None || earlier.target == instruction.target);
        };
        std::size_t first = kept;
        while (first > first_way && kept - first < test_reach && may_pass(code[first - 1])) --first;
        Instruction* subject =
            OverflowTest(routine, std::span(code).subspan(first, kept - first)).subject_of(instruction);
        if (subject != nullptr) {
          subject->target = instruction.target;
          continue;
        }
      }
      code[kept++] = instruction;
    }
    has_changed = has_changed || kept < code.size();
    code.resize(kept);
  }
  return has_changed;
}

}  // namespace rp::codegen
