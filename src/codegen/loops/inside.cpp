#include "codegen/loops/inside.h"

#include <bit>
#include <utility>

namespace rp::codegen {
namespace {

constexpr int most_nested_edges = 3;

class Unwrapper {
 public:
  explicit Unwrapper(const Terms& terms) : terms_(terms) {}

  std::optional<Sum> steady(const Sum& sum, int depth) {
    Sum result{{}, sum.constant};
    for (const auto& [value, factor] : sum.parts) {
      std::optional<Sum> part = Sum{{{value, 1}}};
      if (!terms_.growth(*part)) part = depth < most_nested_edges ? unwrapped(value, factor, depth + 1) : std::nullopt;
      if (!part) return std::nullopt;
      result = result.plus(*part, factor);
    }
    return result;
  }

  Inside found;

 private:
  // Null unless the value is the result of such an instruction.
  const Instruction* made_by(Value value, Op op) const {
    const bool is_step = terms_.is_term(value) && terms_[value].kind == Terms::Term::Kind::Step;
    return is_step && terms_[value].instruction.op == op ? &terms_[value].instruction : nullptr;
  }
  Sum operand(const Instruction& work, std::size_t i) const { return terms_.sum_of(work.inputs[i]); }

  std::optional<Sum> unwrapped(Value value, std::int64_t factor, int depth) {
    if (const Instruction* choice = made_by(value, Op::Choose)) return unclamped(*choice, depth);
    if (const Instruction* modulo = made_by(value, Op::Modulo)) return below(operand(*modulo, 0), operand(*modulo, 1));
    if (const Instruction* mask = made_by(value, Op::And); mask != nullptr && is_constant(mask->inputs[1])) {
      const Sum divisor = operand(*mask, 1).plus(1);
      return std::has_single_bit(static_cast<Word>(divisor.constant)) ? below(operand(*mask, 0), divisor)
                                                                      : std::nullopt;
    }
    const Sum divisor = Sum().plus(Sum{{}, factor}, -1);
    const std::optional<Sum> dividend = dividend_of(value, divisor.constant);
    return dividend && below(*dividend, divisor) ? std::optional(Sum()) : std::nullopt;
  }

  std::optional<Sum> below(const Sum& dividend, const Sum& divisor) {
    if (!terms_.growth(dividend) || terms_.growth(divisor) != 0) return std::nullopt;
    found.operands.insert(found.operands.end(), {dividend, divisor});
    found.bounds.insert(found.bounds.end(), {dividend, divisor.minus(dividend).plus(-1)});
    return found.dividends.emplace_back(dividend);
  }

  // Of a quotient that is computed from a reciprocal, and is zero for all numbers from zero up to the divisor.
  std::optional<Sum> dividend_of(Value value, std::int64_t divisor) const {
    const Instruction* quotient = made_by(value, Op::Xor);
    const Instruction* shift = quotient != nullptr ? made_by(quotient->inputs[0], Op::ShiftRightUnsigned) : nullptr;
    const Instruction* high = shift != nullptr ? made_by(shift->inputs[0], Op::MultiplyHigh) : nullptr;
    const Instruction* size = high != nullptr ? made_by(high->inputs[0], Op::Xor) : nullptr;
    const Instruction* sign = size != nullptr ? made_by(size->inputs[1], Op::ShiftRight) : nullptr;
    if (sign == nullptr || divisor <= 0 || quotient->inputs[1] != size->inputs[1] ||
        sign->inputs[0] != size->inputs[0] || operand(*sign, 1) != Sum{{}, 63} || !is_constant(high->inputs[1]) ||
        !is_constant(shift->inputs[1]))
      return std::nullopt;
    const auto greatest =
        __extension__ static_cast<unsigned __int128>(divisor - 1) * static_cast<Word>(operand(*high, 1).constant);
    return greatest >> (64 + (operand(*shift, 1).constant & 63)) == 0 ? std::optional(operand(*size, 0)) : std::nullopt;
  }

  // Of a number that moves and one that does not, it takes the first.
  std::optional<Sum> unclamped(const Instruction& choice, int depth) {
    const Test relation = traits(choice.test).relation;
    if (choice.source != DType::Int64 || relation == Test::Equal) return std::nullopt;
    std::vector<Sum> in;
    for (std::size_t i = 0; i < 4; ++i) {
      std::optional<Sum> each = steady(operand(choice, i), depth);
      if (!each) return std::nullopt;
      in.push_back(*std::move(each));
    }
    const bool passes = terms_.growth(in[2]) != 0;
    if (passes == (terms_.growth(in[3]) != 0)) return std::nullopt;
    const bool holds = passes == (choice.test == relation);
    const bool may_tie = holds == (relation == Test::LessEqual);
    found.operands.insert(found.operands.end(), {in[0], in[1]});
    found.bounds.push_back(in[1].minus(in[0]).times(holds ? 1 : -1).plus(may_tie ? 0 : -1));
    return in[passes ? 2 : 3];
  }

  const Terms& terms_;
};

}  // namespace

std::optional<Inside> Inside::of(const Terms& terms, const Sum& position) {
  if (terms.growth(position)) return std::nullopt;
  Unwrapper unwrapper(terms);
  std::optional<Sum> steady = unwrapper.steady(position, 0);
  if (!steady) return std::nullopt;
  unwrapper.found.position = *std::move(steady);
  return std::move(unwrapper.found);
}

}  // namespace rp::codegen
