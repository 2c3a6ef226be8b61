// Routines as x86-64 code with AVX2, FMA and BMI2, for the System V calling convention.
#include "codegen/target.h"

#ifdef __x86_64__
#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "codegen/x86/lanes.h"
#include "cpu/simd/targets.h"

namespace rp::codegen {
namespace {

constexpr RegisterFile register_file{.integers = 0xFFE2,
                                     .reals = 0x3FFF0000,
                                     .preserved = 0xF020,
                                     .saving_bytes = first_real * 8 + 16 * vector_bytes,
                                     .overwrites_inputs = true};
constexpr std::array arguments{Operand::RDI, Operand::RSI, Operand::RDX, Operand::RCX, Operand::R8, Operand::R9};

class X86Assembler : X86Lanes {
 public:
  using X86Lanes::X86Lanes;

  MachineCode assemble() {
    align(64);
    const std::size_t entry = getSize();
    has_vectors_ = std::ranges::find(routine_.banks, Bank::Vector) != routine_.banks.end();
    for (RegisterMask left = allocation_.used() & register_file.preserved; left != 0; left &= left - 1)
      pushed_.push_back(std::countr_zero(left));
    if (!allocation_.at_risk.empty() && pushed_.size() % 2 == 0) pushed_.push_back(Operand::RDX);  // Aligns the stack.
    for (const int number : pushed_) push(Reg64(number));
    mov(rbx, rdi);
    float frequency = 1;
    for (const Block& block : routine_.blocks) {
      if (block.frequency > 4 * std::exchange(frequency, block.frequency)) align(16);
      starts_.push_back(getSize());
      lay_out(block, static_cast<codegen::Label>(starts_.size()), [&](const Instruction& each) { emit(each); });
    }
    for (const NegativeIndex& index : negative_indices_) emit(index);
    for (const DoubtfulGate& gate : doubtful_gates_) emit(gate);
    for (const LongModulo& modulo : long_modulos_) emit(modulo);
    for (const auto& [end, target] : jumps_) link(end, starts_[static_cast<std::size_t>(target)]);
    return {std::string(getCode<const char*>(), getSize()), entry, allocation_.spilled_bytes};
  }

 private:
  struct NegativeIndex {
    const Instruction* instruction;
    Reg64 position;
    std::size_t resume;
  };

  struct DoubtfulGate {
    const Instruction* instruction;
    std::size_t branch;
    std::size_t resume;
  };

  struct LongModulo {
    Value divisor;
    std::size_t branch;
    std::size_t resume;  // A second branch ends there.
  };

  void emit(const Instruction& instruction) {
    const Value output = instruction.output;
    const Value a = instruction.inputs[0];
    wide_ = instruction.lanes > 0 || routine_.is_vector(output);
    single_ = item_size(instruction.dtype) == 4;
    switch (instruction.op) {
      case Op::Move:
        if (is_register(a) && place(a) == place(output)) return;
        if (routine_.bank(output) != Bank::Integer) return deliver(output, in_register(a, 15));
        return deliver(output, in_register(a, whole_result(output)));
      case Op::Convert:
        return emit_conversion(instruction);
      case Op::Compare:
        set_if(compare_to_flags(instruction));
        return deliver(output, rax);
      case Op::Choose:
        return emit_choice(instruction);
      case Op::Float:
        return emit_float(instruction);
      case Op::Broadcast:
      case Op::First:
      case Op::Swap:
      case Op::Blend:
      case Op::Signs:
        return emit_lanes(instruction);
      case Op::Slide:
      case Op::Zip:
      case Op::Unzip:
      case Op::Narrow:
      case Op::Recast:
        return emit_reshaping(instruction);
      case Op::Gate:
        return emit_gate(instruction);
      case Op::Locate:
        lea(whole_result(output), ptr[address(instruction)]);
        return deliver(output, whole_result(output));
      case Op::Load:
        return emit_load(instruction);
      case Op::Spread: {
        const Xbyak::Ymm out(real_result(output).getIdx());
        single_ ? vbroadcastss(out, ptr[address(instruction)]) : vbroadcastsd(out, ptr[address(instruction)]);
        return deliver(output, out);
      }
      case Op::Store:
        return emit_store(instruction);
      case Op::Prefetch:
        return prefetcht0(ptr[address(instruction)]);
      case Op::Index:
        return emit_index(instruction);
      case Op::Modulo:
        return emit_modulo(instruction);
      case Op::Branch:
        return emit_branch(instruction);
      case Op::Call:
      case Op::CallReal:
        return emit_call(instruction);
      case Op::Jump:
        if (static_cast<std::size_t>(instruction.target) != starts_.size()) jump_if(Always, instruction.target);
        return;
      case Op::Return:
        fetch(rax, a);
        for (auto number = pushed_.rbegin(); number != pushed_.rend(); ++number) pop(Reg64(*number));
        if (has_vectors_) vzeroupper();
        return ret();
      case Op::Add:
      case Op::Subtract:
      case Op::Multiply:
      case Op::Divide:
      case Op::And:
      case Op::Or:
      case Op::Xor:
      case Op::MultiplyHigh:
      case Op::ShiftLeft:
      case Op::ShiftRight:
      case Op::ShiftRightUnsigned:
        return emit_whole(instruction);
    }
  }

  void emit_whole(const Instruction& instruction) {
    const Op op = instruction.op;
    const Value output = instruction.output;
    Value a = instruction.inputs[0];
    Value b = instruction.inputs[1];
    if (op == Op::Divide || op == Op::MultiplyHigh) {
      fetch(rax, a);
      op == Op::Divide ? (cqo(), idiv(whole(b))) : mul(whole(b));
      return deliver(output, op == Op::Divide ? rax : rdx);
    }
    const bool shifts = op == Op::ShiftLeft || op == Op::ShiftRight || op == Op::ShiftRightUnsigned;
    if (!shifts && op != Op::Subtract && place(b) == place(output)) std::swap(a, b);
    const Reg64 result = whole_result(output, b);
    if (shifts && !is_constant(b)) {
      const Reg64 count = in_register(b, rdx);
      if (op == Op::ShiftLeft) shlx(result, whole(a), count);
      if (op == Op::ShiftRight) sarx(result, whole(a), count);
      if (op == Op::ShiftRightUnsigned) shrx(result, whole(a), count);
    } else if (op == Op::Multiply && is_immediate(b)) {
      imul(result, whole(a), static_cast<int>(bits(b)));
    } else if (shifts) {
      const auto count = static_cast<int>(bits(b) & 63);
      fetch(result, a);
      op == Op::ShiftLeft ? shl(result, count) : op == Op::ShiftRight ? sar(result, count) : shr(result, count);
    } else if (op == Op::Add && instruction.target == codegen::Label::None && place(a) >= 0 &&
               place(a) != result.getIdx() && (is_immediate(b) || place(b) >= 0)) {
      const Reg64 base(place(a));
      lea(result, ptr[is_constant(b) ? base + static_cast<std::size_t>(bits(b)) : base + Reg64(place(b))]);
    } else if (op == Op::Multiply) {
      fetch(result, a);
      imul(result, whole(b));
    } else {
      fetch(result, a);
      is_immediate(b) ? combine(op, result, static_cast<std::uint32_t>(bits(b))) : combine(op, result, whole(b));
    }
    if (instruction.target != codegen::Label::None) jump_if(Overflow, instruction.target);
    deliver(output, result);
  }

  template <class Source>
  void combine(Op op, const Reg64& result, const Source& b) {
    if (op == Op::Add) return add(result, b);
    if (op == Op::Subtract) return sub(result, b);
    if (op == Op::And) return and_(result, b);
    op == Op::Or ? or_(result, b) : xor_(result, b);
  }

  // An index that wraps round is less than twice its divisor, and needs no division. Other numbers take a detour.
  void emit_modulo(const Instruction& instruction) {
    const Value divisor = instruction.inputs[1];
    fetch(rax, instruction.inputs[0]);
    mov(rdx, rax);
    sub(rdx, whole(divisor));
    move_if(Lower, rdx, rax);
    test(rdx, rdx);
    const std::size_t branch = jump_if(Lower);
    compare(rdx, divisor);
    long_modulos_.push_back({divisor, branch, jump_if(!Lower)});
    deliver(instruction.output, rdx);
  }

  void emit(const LongModulo& modulo) {
    const Location divisor = whole(modulo.divisor);
    link(modulo.branch, getSize());
    link(modulo.resume, getSize());
    cqo();
    idiv(divisor);
    mov(rax, rdx);
    xor_(rax, divisor);
    sar(rax, 63);
    and_(rax, divisor);
    test(rdx, rdx);
    move_if(Same, rax, rdx);
    add(rdx, rax);
    link(jump_if(Always), modulo.resume);
  }

  // Floats are equal if they are the same and not unordered, which takes two jumps but no trip through a mask.
  void emit_branch(const Instruction& instruction) {
    if (!is_float(instruction.source) || traits(instruction.test).relation != Test::Equal)
      return jump_if(compare_to_flags(instruction), instruction.target);
    const Xmm left = in_register(instruction.inputs[0], 15);
    const Location right = real(instruction.inputs[1]);
    instruction.source == DType::Float32 ? vucomiss(left, right) : vucomisd(left, right);
    if (instruction.test == Test::NotEqual) {
      jump_if(Unordered, instruction.target);
      return jump_if(!Same, instruction.target);
    }
    const std::size_t unordered = jump_if(Unordered);
    jump_if(Same, instruction.target);
    link(unordered, getSize());
  }

  // A value that is neither zero nor NaN passes as it is, so nothing waits for the gate. The others take a detour.
  void emit_gate(const Instruction& instruction) {
    const Xmm value = in_register(instruction.inputs[1], 15);
    single_ ? vucomiss(value, real(instruction.inputs[2])) : vucomisd(value, real(instruction.inputs[2]));
    const std::size_t branch = jump_if(Same);
    deliver(instruction.output, value);
    doubtful_gates_.push_back({&instruction, branch, getSize()});
  }

  void emit(const DoubtfulGate& gate) {
    const Instruction& instruction = *gate.instruction;
    link(gate.branch, getSize());
    wide_ = false;
    single_ = instruction.dtype == DType::Float32;
    const Location strong = real(instruction.inputs[2]);
    emit_binary(FloatOp::Subtract, xmm15, in_register(instruction.inputs[1], 15), strong);
    emit_binary(FloatOp::EqualBits, xmm14, in_register(instruction.inputs[0], 14), strong);
    vblendvps(real_result(instruction.output), xmm15, strong, xmm14);
    deliver(instruction.output, real_result(instruction.output));
    link(jump_if(Always), gate.resume);
  }

  void emit_conversion(const Instruction& instruction) {
    const Value output = instruction.output;
    const Value a = instruction.inputs[0];
    const bool to_single = instruction.dtype == DType::Float32;
    if (is_float(instruction.dtype)) {
      const Xmm out = real_result(output);
      if (is_float(instruction.source)) {
        const Xmm from = in_register(a, 14);
        to_single ? vcvtsd2ss(out, from, from) : vcvtss2sd(out, from, from);
      } else {
        vxorps(out, out, out);
        to_single ? vcvtsi2ss(out, out, in_register(a, rax)) : vcvtsi2sd(out, out, in_register(a, rax));
      }
      return deliver(output, out);
    }
    const auto truncate = [&](const auto& to) {
      instruction.source == DType::Float32 ? vcvttss2si(to, real(a)) : vcvttsd2si(to, real(a));
    };
    if (is_float(instruction.source)) instruction.dtype == DType::Int32 ? truncate(eax) : truncate(rax);
    const Reg64 from = is_float(instruction.source) ? rax : in_register(a, rax);
    widen(output, from.changeBit(static_cast<int>(8 * item_size(instruction.dtype))), instruction.dtype);
  }

  void widen(Value output, const Operand& from, DType dtype) {
    const Reg64 result = whole_result(output);
    const bool has_sign = info(dtype).kind == DTypeKind::Signed;
    if (item_size(dtype) == 8) {
      mov(result, from);
    } else if (item_size(dtype) == 4) {
      has_sign ? movsxd(result, from) : mov(result.cvt32(), from);
    } else {
      has_sign ? movsx(result, from) : movzx(result, from);
    }
    deliver(output, result);
  }

  void emit_choice(const Instruction& instruction) {
    const Value output = instruction.output;
    const Value passed = instruction.inputs[2];
    const Value failed = instruction.inputs[3];
    if (is_float(instruction.dtype)) {
      set_if(compare_to_flags(instruction));
      neg(rax);
      vmovq(xmm15, rax);
      vblendvps(real_result(output), in_register(failed, 14), real(passed), vector(15));
      return deliver(output, real_result(output));
    }
    const Condition condition = compare_to_flags(instruction);
    const bool swaps = place(passed) == place(output);
    const Reg64 result = whole_result(output);
    const Reg64 other = in_register(swaps ? failed : passed, rdx);
    fetch(result, swaps ? passed : failed);
    move_if(swaps ? !condition : condition, result, other);
    deliver(output, result);
  }

  void emit_load(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    const Xbyak::RegExp from = address(instruction);
    if (wide_) return load_lanes(instruction, from);
    if (!is_float(dtype)) return widen(instruction.output, Xbyak::AddressFrame(8 * item_size(dtype))[from], dtype);
    const Xmm out = real_result(instruction.output);
    load_floats(out, from, bytes_of(instruction));
    deliver(instruction.output, out);
  }

  void emit_store(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    const Value value = instruction.inputs[2];
    const Xbyak::RegExp to = address(instruction);
    if (wide_ || is_float(dtype)) return store_lanes(to, in_register(value, 15), bytes_of(instruction));
    if (is_immediate(value) && item_size(dtype) == 8) return mov(qword[to], static_cast<Word>(bits(value)));
    mov(ptr[to], in_register(value, rdx).changeBit(static_cast<int>(8 * item_size(dtype))));
  }

  // One comparison without sign passes the usual index. A negative one takes a detour.
  void emit_index(const Instruction& instruction) {
    const Reg64 position = whole_result(instruction.output, instruction.inputs[1]);
    fetch(position, instruction.inputs[0]);
    compare(position, instruction.inputs[1]);
    negative_indices_.push_back({&instruction, position, jump_if(!Below)});
    deliver(instruction.output, position);
  }

  void emit(const NegativeIndex& index) {
    link(index.resume, getSize());
    add(index.position, whole(index.instruction->inputs[1]));
    link(jump_if(Below), index.resume);  // It carries only if it was negative and is no longer.
    jump_if(Always, index.instruction->target);
  }

  void save_or_restore(RegisterMask registers, bool saves) {
    for (; registers != 0; registers &= registers - 1) {
      const int number = std::countr_zero(registers);
      if (number < first_real) {
        saves ? mov(saving_place(number), Reg64(number)) : mov(Reg64(number), saving_place(number));
      } else if (has_vectors_) {
        const Xbyak::Ymm held(number - first_real);
        saves ? vmovups(saving_place(number), held) : vmovups(held, saving_place(number));
      } else {
        const Xmm held(number - first_real);
        saves ? vmovsd(saving_place(number), held) : vmovsd(held, saving_place(number));
      }
    }
  }
  Xbyak::Address saving_place(int number) const {
    const int below =
        number < first_real ? 8 * (number + 1) : 8 * first_real + vector_bytes * (number - first_real + 1);
    return ptr[rbx - static_cast<std::size_t>(below)];
  }

  void pass_wholes(const Instruction& instruction) {
    RegisterMask filled = 0;
    RegisterMask displaced = 0;
    const auto count =
        static_cast<std::size_t>(std::ranges::find(instruction.inputs, Value::None) - instruction.inputs.begin());
    for (std::size_t i = 0; i < count; ++i) {
      if (const int from = place(instruction.inputs[i]); from >= 0) displaced |= filled & 1U << from;
      filled |= 1U << arguments[i];
    }
    save_or_restore(displaced, true);
    for (std::size_t i = 0; i < count; ++i) {
      const int from = place(instruction.inputs[i]);
      const Reg64 to(arguments[i]);
      from >= 0 && (displaced >> from & 1U) != 0 ? mov(to, saving_place(from)) : fetch(to, instruction.inputs[i]);
    }
  }

  void emit_call(const Instruction& instruction) {
    const RegisterMask at_risk = allocation_.at_risk[calls_++];
    save_or_restore(at_risk, true);
    if (instruction.op == Op::Call) {
      pass_wholes(instruction);
    } else if (instruction.inputs[1] == Value::None) {
      fetch(xmm0, instruction.inputs[0]);
    } else {
      fetch(xmm15, instruction.inputs[1]);
      fetch(xmm0, instruction.inputs[0]);
      vmovaps(xmm1, xmm15);
    }
    if (has_vectors_) vzeroupper();
    mov(rax, static_cast<Word>(instruction.offset));
    call(rax);
    instruction.op == Op::Call ? deliver(instruction.output, rax) : deliver(instruction.output, xmm0);
    save_or_restore(at_risk, false);
  }

  bool has_vectors_ = false;
  std::size_t calls_ = 0;
  std::vector<int> pushed_{Operand::RBX};
  std::vector<std::size_t> starts_;  // By block.
  std::vector<NegativeIndex> negative_indices_;
  std::vector<DoubtfulGate> doubtful_gates_;
  std::vector<LongModulo> long_modulos_;
};

MachineCode assemble_x86(const Routine& routine, const Allocation& allocation) {
  std::size_t capacity = 512 + (8 + 2 * vector_bytes) * routine.constants.size() + 512 * allocation.at_risk.size();
  for (const Block& block : routine.blocks) capacity += 16 + 112 * block.instructions.size();
  const auto buffer = std::make_unique_for_overwrite<std::uint8_t[]>(capacity + 64);
  std::uint8_t* const start = buffer.get() + (-reinterpret_cast<std::uintptr_t>(buffer.get()) & 63U);
  return X86Assembler(routine, allocation, start, capacity).assemble();
}

}  // namespace

const Target* x86_target() {
  static constexpr Target target{vector_bytes, register_file, assemble_x86};
  return cpu::has_avx2() ? &target : nullptr;
}

}  // namespace rp::codegen
#endif
