// Chains as x86-64 code with AVX2, for the System V calling convention.
#include "cpu/chain_assembler.h"

#ifdef __x86_64__
#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <algorithm>
#include <array>
#include <utility>

namespace rp::cpu {
namespace {

using Xbyak::Reg64;
using Xbyak::Xmm;

constexpr int value_registers = 14;  // The last two are for temporary use.
constexpr int none = -1;
constexpr int prefetch_distance = 2048;  // The CPU's own prefetching stops at the end of a page.

// On entry rdi holds the slots, rsi the rows and rdx the columns. Then rdx is a row's bytes and rcx the offset in it.
// Repeating values are broadcast into the stack frame, which has the present row and the caller's rsp at its start.
class X86Assembler final : public ChainAssembler, Xbyak::CodeGenerator {
 public:
  X86Assembler() : CodeGenerator(sizeof buffer_, &buffer_) {}

  std::string_view assemble(const Chain& chain) override {
    reset();
    chain_ = &chain;
    single_ = chain.dtype == DType::Float32;
    assign_homes();
    enter();
    broadcast(false);
    Xbyak::Label next_row;
    L(next_row);
    broadcast(true);
    xor_(ecx, ecx);
    if (chain.ragged) {
      sub(rdx, chain_vector_bytes - 1);
      emit_loop(true);
      add(rdx, chain_vector_bytes - 1);
    }
    emit_loop(!chain.ragged);
    if (chain.by_rows) {
      for (std::size_t index = 0; index < pointers_.size(); ++index) {
        mov(rax, pointers_[index].second);
        add(pointer_registers_[index], rax);
      }
      inc(qword[rsp]);
      cmp(qword[rsp], rsi);
      jl(next_row, T_NEAR);
    }
    leave_function();
    return {getCode<const char*>(), getSize()};
  }

 private:
  struct State {
    int home = none;  // A pointer, or for a repeating value a place in the frame.
    int last_read = none;
    int held_in = none;
    bool unsaved = false;
  };
  static constexpr std::size_t caller_saved_pointers = 4;

  void assign_homes() {
    states_.assign(chain_->values.size(), {});
    pointers_.clear();
    frame_vectors_ = 1;
    for (std::size_t id = 0; id < states_.size(); ++id) {
      const Chain::Value& value = chain_->values[id];
      if (value.repeats) {
        states_[id].home = frame_vectors_++;
        continue;
      }
      const std::pair pointer{value.home.slot, value.row_step};
      states_[id].home = static_cast<int>(std::ranges::find(pointers_, pointer) - pointers_.begin());
      if (states_[id].home == std::ssize(pointers_)) pointers_.push_back(pointer);
    }
    for (int index = 0; const Chain::Operation& operation : chain_->operations) {
      if (operation.second != none) states_[operation.second].last_read = index;
      states_[operation.first].last_read = index++;
    }
  }

  void enter() {
    for (std::size_t index = 0; index < pointers_.size(); ++index) {
      if (index >= caller_saved_pointers) push(pointer_registers_[index]);
      mov(pointer_registers_[index], slot(pointers_[index].first));
    }
    mov(rax, rsp);
    sub(rsp, frame_vectors_ * chain_vector_bytes);
    and_(rsp, -chain_vector_bytes);
    mov(qword[rsp + 8], rax);
    if (chain_->by_rows) {
      mov(qword[rsp], 0);
    } else {
      imul(rdx, rsi);
    }
    shl(rdx, single_ ? 2 : 3);
  }

  void leave_function() {
    mov(rsp, qword[rsp + 8]);
    for (std::size_t index = pointers_.size(); index > caller_saved_pointers; --index)
      pop(pointer_registers_[index - 1]);
    vzeroupper();
    ret();
  }

  Xbyak::Address slot(std::int32_t index) const { return qword[rdi + 8 * std::size_t(index)]; }

  void broadcast(bool each_row) {
    for (int id = 0; id < std::ssize(states_); ++id) {
      const Chain::Value& value = chain_->values[id];
      if (!value.repeats || each_row != (chain_->by_rows && value.row_step != 0)) continue;
      if (each_row) {
        mov(rax, value.row_step);
        imul(rax, qword[rsp]);
        add(rax, slot(value.home.slot));
      } else {
        mov(rax, slot(value.home.slot));
      }
      single_ ? vbroadcastss(ymm15, ptr[rax + value.home.offset]) : vbroadcastsd(ymm15, ptr[rax + value.home.offset]);
      vmovaps(home(id), ymm15);
    }
  }

  // Goes on from rcx to rdx, by whole vectors or by single elements.
  void emit_loop(bool whole) {
    whole_ = whole;
    holders_.fill(none);
    for (State& state : states_) state = {state.home, state.last_read};
    Xbyak::Label again;
    Xbyak::Label done;
    cmp(rcx, rdx);
    jge(done, T_NEAR);
    L(again);
    for (std::size_t index = 0; whole && chain_->prefetches && index < pointers_.size(); ++index) {
      if (pointers_[index].first != 0) prefetcht0(ptr[pointer_registers_[index] + rcx + prefetch_distance]);
    }
    for (now_ = 0; now_ < std::ssize(chain_->operations); ++now_) emit(chain_->operations[now_]);
    add(rcx, whole ? chain_vector_bytes : item_size(chain_->dtype));
    cmp(rcx, rdx);
    jl(again, T_NEAR);
    L(done);
  }

  Xmm vector(int index) const { return whole_ ? Xmm(Xbyak::Operand::YMM, index) : Xmm(index); }

  Xbyak::Address home(int id) const {
    const Chain::Value& value = chain_->values[id];
    if (value.repeats) return ptr[rsp + states_[id].home * chain_vector_bytes];
    return ptr[pointer_registers_[states_[id].home] + rcx + value.home.offset];
  }

  void store(int id) {
    const Xmm from = vector(states_[id].held_in);
    whole_ ? vmovups(home(id), from) : single_ ? vmovss(home(id), from) : vmovsd(home(id), from);
    states_[id].unsaved = false;
  }

  int next_read(int id) const {
    const auto reads = [id](const Chain::Operation& operation) {
      return operation.first == id || operation.second == id;
    };
    return static_cast<int>(std::find_if(chain_->operations.begin() + now_, chain_->operations.end(), reads) -
                            chain_->operations.begin());
  }

  void release(int id) {
    if (states_[id].held_in != none) holders_[std::exchange(states_[id].held_in, none)] = none;
  }

  // Takes a free register, or else the one whose value is needed last.
  Xmm hold(int id) {
    auto* holder = std::ranges::find(holders_, none);
    if (holder == holders_.end()) {
      holder = std::ranges::max_element(holders_, {}, [this](int held) { return next_read(held); });
      if (states_[*holder].unsaved) store(*holder);
      release(*holder);
    }
    *holder = id;
    return vector(states_[id].held_in = static_cast<int>(holder - holders_.begin()));
  }

  Xmm fetch(int id) {
    if (states_[id].held_in != none) return vector(states_[id].held_in);
    const Xmm to = hold(id);
    whole_ ? vmovups(to, home(id)) : single_ ? vmovss(to, home(id)) : vmovsd(to, home(id));
    return to;
  }

  bool reads_from_memory(int id) const {
    return states_[id].held_in == none && (chain_->values[id].repeats || (whole_ && states_[id].last_read == now_));
  }

  void emit(Chain::Operation operation) {
    auto& [kernel, output, first, second] = operation;
    if ((kernel == Kernel::Add || kernel == Kernel::Multiply) && reads_from_memory(first)) std::swap(first, second);
    const Xmm a = fetch(first);
    const bool from_memory = second != none && reads_from_memory(second);
    const Xmm b = second == none || from_memory ? a : fetch(second);
    for (const int input : {first, second}) {
      if (input != none && states_[input].last_read == now_) release(input);
    }
    release(output);
    const Xmm result = hold(output);
    from_memory ? compute(kernel, result, a, home(second)) : compute(kernel, result, a, b);
    states_[output].unsaved = true;
    if (chain_->values[output].outlives_chain) store(output);
    if (states_[output].last_read <= now_) release(output);
  }

  void compute(Kernel kernel, const Xmm& out, const Xmm& a, const Xbyak::Operand& b) {
    const Xmm mask = vector(15);
    const Xmm extreme = vector(14);
    switch (kernel) {
      case Kernel::Add:
        return single_ ? vaddps(out, a, b) : vaddpd(out, a, b);
      case Kernel::Subtract:
        return single_ ? vsubps(out, a, b) : vsubpd(out, a, b);
      case Kernel::Multiply:
        return single_ ? vmulps(out, a, b) : vmulpd(out, a, b);
      case Kernel::Divide:
        return single_ ? vdivps(out, a, b) : vdivpd(out, a, b);
      case Kernel::Sqrt:
        return single_ ? vsqrtps(out, a) : vsqrtpd(out, a);
      case Kernel::Negative:
      case Kernel::Abs:
        vpcmpeqd(mask, mask, mask);
        single_ ? vpslld(mask, mask, 31) : vpsllq(mask, mask, 63);
        return kernel == Kernel::Abs ? vandnps(out, mask, a) : vxorps(out, mask, a);
      case Kernel::Maximum:
      case Kernel::Minimum:  // The instruction gives its second operand if either is NaN.
        if (kernel == Kernel::Maximum) single_ ? vmaxps(extreme, a, b) : vmaxpd(extreme, a, b);
        if (kernel == Kernel::Minimum) single_ ? vminps(extreme, a, b) : vminpd(extreme, a, b);
        single_ ? vcmpunordps(mask, a, a) : vcmpunordpd(mask, a, a);
        return vblendvps(out, extreme, a, mask);
      default:
        return vmovaps(out, a);
    }
  }

  const std::array<Reg64, Chain::max_pointers> pointer_registers_{r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
  std::array<std::uint8_t, 512 * Chain::max_operations> buffer_;
  const Chain* chain_ = nullptr;
  bool single_ = false;
  bool whole_ = false;
  int now_ = 0;
  int frame_vectors_ = 0;
  std::vector<std::pair<std::int32_t, std::int64_t>> pointers_;  // Slot and row step.
  std::vector<State> states_;                                    // By value.
  std::array<int, value_registers> holders_{};
};

}  // namespace

std::unique_ptr<ChainAssembler> make_chain_assembler() {
  return __builtin_cpu_supports("avx2") ? std::make_unique<X86Assembler>() : nullptr;
}

}  // namespace rp::cpu
#else
std::unique_ptr<rp::cpu::ChainAssembler> rp::cpu::make_chain_assembler() { return nullptr; }
#endif
