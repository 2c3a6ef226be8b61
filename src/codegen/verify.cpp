// Checks a routine against the rules of routine.h.
#include <bit>
#include <set>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "codegen/signatures.h"
#include "core/bit_set.h"
#include "core/fail.h"

namespace rp::codegen {
namespace {

class Verifier {
 public:
  explicit Verifier(const Routine& routine)
      : routine_(routine),
        unassigned_(routine.blocks.size(), BitSet(routine.banks.size())),
        is_reached_(routine.blocks.size()),
        pending_{0} {}

  void run() {
    if (routine_.blocks.empty()) fail<std::logic_error>("a routine is malformed: it has no block");
    for (std::size_t number = 0; number < routine_.banks.size(); ++number) unassigned_[0].insert(number);
    while (!pending_.empty()) {
      label_ = *pending_.begin();
      pending_.erase(pending_.begin());
      check_block();
    }
  }

 private:
  void require(bool holds, std::string_view fault) const {
    if (holds) return;
    fail<std::logic_error>("a routine is malformed: `", to_text(routine_, *present_), "` in L", label_, " ", fault);
  }

  void check_block() {
    const std::vector<Instruction>& code = routine_.blocks[label_].instructions;
    if (code.empty()) fail<std::logic_error>("a routine is malformed: L", label_, " is empty");
    BitSet unassigned = unassigned_[label_];
    for (const Instruction& instruction : code) {
      present_ = &instruction;
      const bool ends = instruction.op == Op::Jump || instruction.op == Op::Return;
      require(ends == (&instruction == &code.back()), ends ? "ends its block early" : "does not end its block");
      check_form(instruction);
      for (const Value input : instruction.inputs) {
        require(!is_register(input) || !unassigned.contains(number_of(input)), "may read an unassigned register");
      }
      if (instruction.target != Label::None) reach(static_cast<std::size_t>(instruction.target), unassigned);
      if (instruction.output != Value::None) unassigned.erase(number_of(instruction.output));
    }
  }

  void reach(std::size_t target, const BitSet& unassigned) {
    require(target < routine_.blocks.size() && !routine_.blocks[target].instructions.empty(), "goes to no block");
    if (unassigned_[target].merge(unassigned) || !is_reached_[target]) pending_.insert(target);
    is_reached_[target] = true;
  }

  void check_form(const Instruction& instruction) const {
    const Op op = instruction.op;
    const Signature& form = signature(op);
    require(instruction.output == Value::None || is_register(instruction.output), "assigns what is no register");
    check_operand(instruction.output, form.output);
    const int count = op == Op::Float ? traits(instruction.float_op).inputs : static_cast<int>(form.inputs.size());
    for (int i = 0; i < std::ssize(form.inputs); ++i) {
      check_operand(instruction.inputs[i], i < count ? form.inputs[i] : Holds::Nothing);
    }
    const bool leaves = instruction.target != Label::None;
    require(form.leaves == Leaves::Optionally || leaves == (form.leaves == Leaves::ToTarget),
            leaves ? "cannot have a target" : "has no target");
    if (op == Op::Float) {
      require(count > 0 && is_float(instruction.dtype) && routine_.bank(instruction.output) != Bank::Integer,
              "does not compute a float");
      require(!is_shift(instruction.float_op) || is_constant(instruction.inputs[1]), "shifts by what is no constant");
    }
    require(op != Op::Choose || !is_float(instruction.dtype) || !is_float(instruction.source), "needs a mask");
    require(std::has_single_bit(instruction.scale) && instruction.scale <= 8, "has a scale other than 1, 2, 4 or 8");
    require(op == Op::Call || op == Op::CallReal || instruction.offset == static_cast<std::int32_t>(instruction.offset),
            "has an offset that needs more than 32 bits");
    require(instruction.lanes * item_size(instruction.dtype) <= routine_.vector_bytes / (op == Op::Swap ? 2 : 1) &&
                (op != Op::Swap || std::has_single_bit(instruction.lanes)),
            "has lanes that do not fit a vector");
  }

  void check_operand(Value value, Holds holds) const {
    if (value == Value::None) {
      return require(holds == Holds::Nothing || holds == Holds::IntegerOrNothing || holds == Holds::DoubleOrNothing,
                     "lacks an operand");
    }
    require(holds != Holds::Nothing, "has an operand too many");
    require(number_of(value) < (is_constant(value) ? routine_.constants.size() : routine_.banks.size()),
            "has an operand that does not exist");
    if (is_constant(value)) return;
    Bank bank = is_float(dtype_of(holds, *present_)) ? Bank::Real : Bank::Integer;
    if (holds == Holds::Vector || (holds == Holds::Moved && present_->lanes > 0)) bank = Bank::Vector;
    if (holds == Holds::AsOutput) bank = routine_.bank(present_->output);
    require(routine_.bank(value) == bank, "has an operand of the wrong bank");
    require(bank != Bank::Vector || routine_.vector_bytes > 0, "uses a vector, and the routine has no target");
  }

  const Routine& routine_;
  std::vector<BitSet> unassigned_;  // By block: the registers that some path to it leaves unassigned.
  std::vector<bool> is_reached_;
  std::set<std::size_t> pending_;
  std::size_t label_ = 0;
  const Instruction* present_ = nullptr;
};

}  // namespace

void verify(const Routine& routine) { Verifier(routine).run(); }

}  // namespace rp::codegen
