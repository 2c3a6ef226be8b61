// Routines as AArch64 code with NEON, for Arm's standard calling convention.
#include "codegen/target.h"

#ifdef __aarch64__
#include <algorithm>
#include <bit>
#include <functional>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "codegen/aarch64/lanes.h"
#include "core/fail.h"
#include "cpu/simd/targets.h"

namespace rp::codegen::aarch64 {
namespace {

// x0 to x14 and x22 to x28, and v0 to v28. x18 is the system's. A call preserves the lower halves of v8 to v15.
constexpr RegisterFile register_file{.integers = 0x1FC07FFF,
                                     .reals = RegisterMask{0x1FFFFFFF} << first_real,
                                     .preserved = 0x1FF80000 | RegisterMask{0xFF00} << first_real,
                                     .saving_bytes = 16 * 8 + 32 * vector_bytes,
                                     .overwrites_inputs = false};

// `prfm pldl1keep, [x0]`, which asmjit lacks. The register's number goes at bit 5.
constexpr std::uint32_t prefetch_for_load = 0xF9800000;

class Assembler : Lanes {
 public:
  using Lanes::Lanes;

  // The blocks, their detours, the entry, and the constants. Gives where the entry is.
  std::size_t assemble() {
    const auto own = RegisterMask{1} << frame.id() | RegisterMask{1} << spills.id() | RegisterMask{1} << pool.id();
    pushed_ = (own | allocation_.used()) & register_file.preserved;
    float frequency = 1;
    for (const Block& block : routine_.blocks) {
      if (block.frequency > 4 * std::exchange(frequency, block.frequency)) as_.align(asmjit::AlignMode::kCode, 16);
      as_.bind(start_of(next_block_));
      next_block_ = static_cast<Label>(static_cast<std::int32_t>(next_block_) + 1);
      lay_out(block, next_block_, [&](const Instruction& each) { emit(each); });
    }
    for (const auto& detour : detours_) detour();
    const std::size_t entry = as_.offset();
    const asmjit::Label constants = as_.newLabel();
    as_.stp(a64::x29, a64::x30, a64::ptr_pre(a64::sp, -stack_bytes()));
    as_.mov(a64::x29, a64::sp);
    push_or_pop(true);
    as_.mov(frame, a64::x0);
    add_offset(spills, frame, -spill_reach());
    as_.adr(pool, constants);
    as_.b(start_of(Label{0}));
    as_.align(asmjit::AlignMode::kZero, vector_bytes);
    as_.bind(constants);
    if (!pool_.empty()) as_.embed(pool_.data(), pool_.size() * sizeof(Pattern));
    return entry;
  }

 private:
  std::int32_t stack_bytes() const { return 16 + (std::popcount(pushed_) + 1) / 2 * 16; }

  void push_or_pop(bool pushes) {
    std::int32_t offset = 16;
    for (RegisterMask left = pushed_; left != 0; left &= left - 1, offset += 8)
      save_or_restore(std::countr_zero(left), 8, a64::ptr(a64::sp, offset), pushes);
  }

  void emit(const Instruction& instruction) {
    const Value output = instruction.output;
    const Value a = instruction.inputs[0];
    wide_ = instruction.lanes > 0 || routine_.is_vector(output);
    size_ = item_size(instruction.dtype);
    switch (instruction.op) {
      case Op::Move:
        if (is_register(a) && place(a) == place(output)) return;
        if (routine_.bank(output) != Bank::Integer) return deliver(output, in_register(a, real_result(output)));
        return deliver(output, in_register(a, whole_result(output)));
      case Op::Add:
      case Op::Subtract:
        return emit_sum(instruction);
      case Op::Multiply:
      case Op::MultiplyHigh:
      case Op::Divide:
      case Op::Modulo:
        return emit_product(instruction);
      case Op::And:
        return emit_bitwise(a64::Inst::kIdAnd, instruction);
      case Op::Or:
        return emit_bitwise(a64::Inst::kIdOrr, instruction);
      case Op::Xor:
        return emit_bitwise(a64::Inst::kIdEor, instruction);
      case Op::ShiftLeft:
        return emit_shift(a64::Inst::kIdLsl, instruction);
      case Op::ShiftRight:
        return emit_shift(a64::Inst::kIdAsr, instruction);
      case Op::ShiftRightUnsigned:
        return emit_shift(a64::Inst::kIdLsr, instruction);
      case Op::Float:
        return emit_float(instruction);
      case Op::Gate:
        return emit_gate(instruction);
      case Op::Convert:
        return emit_conversion(instruction);
      case Op::Compare:
        as_.cset(whole_result(output), compare_to_flags(instruction));
        return deliver(output, whole_result(output));
      case Op::Choose:
        return emit_choice(instruction);
      case Op::Broadcast:
        return emit_broadcast(instruction);
      case Op::First:
        return emit_first(instruction);
      case Op::Swap:
        return emit_swap(instruction);
      case Op::Blend:
      case Op::Slide:
      case Op::Zip:
      case Op::Unzip:
      case Op::Narrow:
        return emit_pairing(instruction);
      case Op::Recast:
        return emit_recast(instruction);
      case Op::Signs:
        return emit_signs(instruction);
      case Op::Locate:
        return deliver(output, exact_address(instruction, whole_result(output)));
      case Op::Load:
        return wide_ || is_float(instruction.dtype) ? load_lanes(instruction) : emit_load(instruction);
      case Op::Spread:
        return emit_spread(instruction);
      case Op::Store:
        return wide_ || is_float(instruction.dtype) ? store_lanes(instruction) : emit_store(instruction);
      case Op::Prefetch:
        as_.embedUInt32(prefetch_for_load | exact_address(instruction, spare[0]).id() << 5U);
        return;
      case Op::Index:
        return emit_index(instruction);
      case Op::Branch:
        return emit_branch(instruction);
      case Op::Call:
      case Op::CallReal:
        return emit_call(instruction);
      case Op::Jump:
        if (instruction.target != next_block_) as_.b(start_of(instruction.target));
        return;
      case Op::Return:
        fetch(a64::x0, a);
        push_or_pop(false);
        as_.ldp(a64::x29, a64::x30, a64::ptr_post(a64::sp, stack_bytes()));
        as_.ret(a64::x30);
        return;
    }
  }

  void emit_sum(const Instruction& instruction) {
    using Id = a64::Inst;
    const Value b = instruction.inputs[1];
    const Gp out = whole_result(instruction.output);
    const Gp a = in_register(instruction.inputs[0], spare[0]);
    const bool is_checked = instruction.target != Label::None;
    const bool adds = (instruction.op == Op::Add) != (is_small(b) && bits(b) < 0);
    const auto id = adds ? (is_checked ? Id::kIdAdds : Id::kIdAdd) : (is_checked ? Id::kIdSubs : Id::kIdSub);
    is_small(b) ? as_.emit(id, out, a, std::abs(bits(b))) : as_.emit(id, out, a, in_register(b, spare[1]));
    if (is_checked) jump_if(Condition::kVS, start_of(instruction.target));
    deliver(instruction.output, out);
  }

  void emit_product(const Instruction& instruction) {
    const Gp out = whole_result(instruction.output);
    const Gp a = in_register(instruction.inputs[0], spare[0]);
    const Gp b = in_register(instruction.inputs[1], spare[1]);
    if (instruction.op == Op::MultiplyHigh) {
      as_.umulh(out, a, b);
    } else if (instruction.op == Op::Divide) {
      as_.sdiv(out, a, b);
    } else if (instruction.op == Op::Modulo) {
      // The divisor is added to a remainder that has the other sign and is not zero.
      const Gp rest = spare[2];
      as_.sdiv(rest, a, b);
      as_.msub(rest, rest, b, a);
      as_.eor(spare[0], rest, b);
      as_.and_(spare[0], b, spare[0], a64::asr(63));
      as_.cmp(rest, 0);
      as_.csel(spare[0], spare[0], a64::xzr, Condition::kNE);
      as_.add(out, rest, spare[0]);
    } else if (instruction.target == Label::None) {
      as_.mul(out, a, b);
    } else {
      as_.smulh(spare[2], a, b);
      as_.mul(out, a, b);
      as_.cmp(spare[2], out, a64::asr(63));
      jump_if(Condition::kNE, start_of(instruction.target));
    }
    deliver(instruction.output, out);
  }

  void emit_bitwise(asmjit::InstId id, const Instruction& instruction) {
    const Value b = instruction.inputs[1];
    const Gp out = whole_result(instruction.output);
    const Gp a = in_register(instruction.inputs[0], spare[0]);
    const bool is_immediate = is_constant(b) && a64::Utils::isLogicalImm(static_cast<Word>(bits(b)), 64);
    is_immediate ? as_.emit(id, out, a, bits(b)) : as_.emit(id, out, a, in_register(b, spare[1]));
    deliver(instruction.output, out);
  }

  void emit_shift(asmjit::InstId id, const Instruction& instruction) {
    const Value b = instruction.inputs[1];
    const Gp out = whole_result(instruction.output);
    const Gp a = in_register(instruction.inputs[0], spare[0]);
    is_constant(b) ? as_.emit(id, out, a, bits(b) & 63) : as_.emit(id, out, a, in_register(b, spare[1]));
    deliver(instruction.output, out);
  }

  void emit_branch(const Instruction& instruction) {
    const bool tests_zero = !is_float(instruction.source) && traits(instruction.test).relation == Test::Equal &&
                            is_zero(instruction.inputs[1]);
    const asmjit::Label& target = start_of(instruction.target);
    if (!tests_zero || is_long_) return jump_if(compare_to_flags(instruction), target);
    const Gp a = in_register(instruction.inputs[0], spare[0]);
    instruction.test == Test::Equal ? as_.cbz(a, target) : as_.cbnz(a, target);
  }

  // A value that is neither zero nor NaN passes as it is, so nothing waits for the gate. The others take a detour.
  void emit_gate(const Instruction& instruction) {
    const asmjit::Label doubtful = as_.newLabel();
    const asmjit::Label resume = as_.newLabel();
    const Real value = in_register(instruction.inputs[1], spare_real[1]);
    as_.fcmp(floats(value), 0);
    jump_if(Condition::kEQ, doubtful);
    jump_if(Condition::kVS, doubtful);
    deliver(instruction.output, value);
    as_.bind(resume);
    detours_.emplace_back([=, this, &instruction] {
      const auto [mask, weak, zero] = spare_real;
      as_.bind(doubtful);
      wide_ = false;
      size_ = item_size(instruction.dtype);
      const Real strong = in_register(instruction.inputs[2], zero);
      as_.fsub(floats(weak), floats(value), floats(strong));
      as_.cmeq(mask.lanes(size_), in_register(instruction.inputs[0], mask).lanes(size_), strong.lanes(size_));
      select(mask, mask, strong, weak);
      deliver(instruction.output, mask);
      as_.b(resume);
    });
  }

  void emit_conversion(const Instruction& instruction) {
    const Value output = instruction.output;
    const Value a = instruction.inputs[0];
    const auto real_input = [&] { return in_register(a, spare_real[0]).low(item_size(instruction.source)); };
    if (is_float(instruction.dtype)) {
      const Vec out = floats(real_result(output));
      is_float(instruction.source) ? as_.fcvt(out, real_input()) : as_.scvtf(out, in_register(a, spare[0]));
      return deliver(output, real_result(output));
    }
    const Gp out = whole_result(output);
    if (is_float(instruction.source)) as_.fcvtzs(instruction.dtype == DType::Int32 ? Gp(out.w()) : out, real_input());
    const Gp from = is_float(instruction.source) ? out : in_register(a, spare[0]);
    if (size_ == 8) return deliver(output, from);
    const bool has_sign = info(instruction.dtype).kind == DTypeKind::Signed;
    has_sign ? as_.sbfx(out, from, 0, 8 * size_) : as_.ubfx(out, from, 0, 8 * size_);
    deliver(output, out);
  }

  void emit_choice(const Instruction& instruction) {
    const Value output = instruction.output;
    const Condition condition = compare_to_flags(instruction);
    if (is_float(instruction.dtype)) {
      const Real passed = in_register(instruction.inputs[2], spare_real[0]);
      const Real failed = in_register(instruction.inputs[3], spare_real[1]);
      as_.fcsel(real_result(output).low(8), passed.low(8), failed.low(8), condition);
      return deliver(output, real_result(output));
    }
    const Gp passed = in_register_or_zero(instruction.inputs[2], spare[0]);
    const Gp failed = in_register_or_zero(instruction.inputs[3], spare[1]);
    as_.csel(whole_result(output), passed, failed, condition);
    deliver(output, whole_result(output));
  }

  void emit_load(const Instruction& instruction) {
    const Gp out = whole_result(instruction.output);
    const Mem from = address(instruction, size_);
    if (size_ == 8) {
      as_.ldr(out, from);
    } else if (info(instruction.dtype).kind == DTypeKind::Signed) {
      size_ == 4 ? as_.ldrsw(out, from) : size_ == 2 ? as_.ldrsh(out, from) : as_.ldrsb(out, from);
    } else {
      size_ == 4 ? as_.ldr(out.w(), from) : size_ == 2 ? as_.ldrh(out.w(), from) : as_.ldrb(out.w(), from);
    }
    deliver(instruction.output, out);
  }

  void emit_store(const Instruction& instruction) {
    const Gp value = in_register_or_zero(instruction.inputs[2], spare[2]);
    const Mem to = address(instruction, size_);
    if (size_ >= 4) {
      as_.str(size_ == 4 ? Gp(value.w()) : value, to);
    } else {
      size_ == 2 ? as_.strh(value.w(), to) : as_.strb(value.w(), to);
    }
  }

  // One comparison without sign passes the usual index. A negative one takes a detour.
  void emit_index(const Instruction& instruction) {
    const asmjit::Label negative = as_.newLabel();
    const asmjit::Label resume = as_.newLabel();
    const Gp position = in_register(instruction.inputs[0], spare[0]);
    compare(position, instruction.inputs[1]);
    jump_if(Condition::kHS, negative);
    deliver(instruction.output, position);
    as_.bind(resume);
    detours_.emplace_back([=, this, &instruction] {
      as_.bind(negative);
      as_.adds(spare[0], position, in_register(instruction.inputs[1], spare[1]));
      jump_if(Condition::kCC, start_of(instruction.target));  // It carries only if it was negative and is no longer.
      deliver(instruction.output, spare[0]);
      as_.b(resume);
    });
  }

  void save_or_restore(int number, std::int64_t size, const Mem& where, bool saves) {
    if (number < first_real) {
      saves ? as_.str(a64::x(number), where) : as_.ldr(a64::x(number), where);
    } else {
      saves ? as_.str(real_at(number).low(size), where) : as_.ldr(real_at(number).low(size), where);
    }
  }
  void save_or_restore(RegisterMask registers, bool saves) {
    for (; registers != 0; registers &= registers - 1) {
      const int number = std::countr_zero(registers);
      save_or_restore(number, vector_bytes, saving_place(number), saves);
    }
  }
  Mem saving_place(int number) {
    if (number < first_real) return below_frame(-8 * (number + 1), 8);
    return below_frame(-16 * 8 - vector_bytes * (number - first_real + 1), vector_bytes);
  }

  // Input i goes in xi. One that an earlier input would overwrite goes by way of memory.
  void pass_wholes(const Instruction& instruction) {
    const auto count =
        static_cast<int>(std::ranges::find(instruction.inputs, Value::None) - instruction.inputs.begin());
    const auto is_displaced = [&](int i) {
      return place(instruction.inputs[i]) >= 0 && place(instruction.inputs[i]) < i;
    };
    for (int i = 0; i < count; ++i) {
      if (is_displaced(i)) save_or_restore(RegisterMask{1} << place(instruction.inputs[i]), true);
    }
    for (int i = 0; i < count; ++i) {
      if (is_displaced(i)) {
        as_.ldr(a64::x(i), saving_place(place(instruction.inputs[i])));
      } else {
        fetch(a64::x(i), instruction.inputs[i]);
      }
    }
  }

  void emit_call(const Instruction& instruction) {
    const RegisterMask at_risk = allocation_.at_risk[calls_++];
    save_or_restore(at_risk, true);
    if (instruction.op == Op::Call) {
      pass_wholes(instruction);
    } else {
      const bool has_second = instruction.inputs[1] != Value::None;
      if (has_second) fetch(spare_real[0], instruction.inputs[1]);
      fetch(Real{0}, instruction.inputs[0]);
      if (has_second) copy(Real{1}, spare_real[0]);
    }
    fetch_number(spare[1], instruction.offset);
    as_.blr(spare[1]);
    instruction.op == Op::Call ? deliver(instruction.output, a64::x0) : deliver(instruction.output, Real{0});
    save_or_restore(at_risk, false);
  }

  Label next_block_{0};
  std::size_t calls_ = 0;
  RegisterMask pushed_ = 0;
  std::vector<std::function<void()>> detours_;  // Each writes what an instruction seldom does.
};

struct FirstError : asmjit::ErrorHandler {
  void handleError(asmjit::Error code, const char* message, asmjit::BaseEmitter* /*origin*/) override {
    if (error != asmjit::kErrorOk) return;
    error = code;
    text = message;
  }

  asmjit::Error error = asmjit::kErrorOk;
  std::string text;
};

MachineCode assemble(const Routine& routine, const Allocation& allocation) {
  for (bool is_long = false;; is_long = true) {
    FirstError first;
    asmjit::CodeHolder code;
    if (code.init(asmjit::Environment(asmjit::Arch::kAArch64)) != asmjit::kErrorOk) throw std::bad_alloc();
    code.setErrorHandler(&first);
    const std::size_t entry = Assembler(routine, allocation, code, is_long).assemble();
    const asmjit::CodeBuffer& bytes = code.textSection()->buffer();
    if (first.error == asmjit::kErrorOk)
      return {std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()), entry, allocation.spilled_bytes};
    if (first.error == asmjit::kErrorOutOfMemory) throw std::bad_alloc();
    if (is_long || first.error != asmjit::kErrorInvalidDisplacement)
      fail<std::logic_error>("a routine cannot be assembled: ", first.text);
  }
}

}  // namespace
}  // namespace rp::codegen::aarch64

const rp::codegen::Target* rp::codegen::aarch64_target() {
  static constexpr Target target{aarch64::vector_bytes, aarch64::register_file, aarch64::assemble};
  return HWY_STATIC_TARGET == HWY_SCALAR || HWY_STATIC_TARGET == HWY_EMU128 ? nullptr : &target;
}
#endif
