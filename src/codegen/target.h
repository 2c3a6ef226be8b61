// All that the rest of the compiler knows about a kind of CPU. Each has a folder that fills this in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "codegen/registers.h"
#include "codegen/routine.h"

namespace rp::codegen {

// It runs at any address that is aligned to a cache line.
struct MachineCode {
  std::string bytes;
  std::size_t entry;            // Of a C function that takes the frame and gives what the routine returns.
  std::int64_t register_bytes;  // How much a run uses of the memory just below its frame.
};

// A target serves only CPUs whose precompiled loops are made from the formulas, on vectors of its width. Native code
// then has their bits. Its switches name every `Op` and `FloatOp`, so that one which it lacks does not compile.
struct Target {
  std::int64_t vector_bytes;
  RegisterFile registers;
  MachineCode (*assemble)(const Routine& routine, const Allocation& allocation);
};

// Gives `emit` the instructions of a block. A last branch to the next block and the jump after it become one branch.
template <class Emit>
void lay_out(const Block& block, Label next, const Emit& emit) {
  const std::span code(block.instructions);
  const Instruction& branch = code[std::max<std::size_t>(code.size(), 2) - 2];
  const bool turns = branch.op == Op::Branch && code.back().op == Op::Jump && branch.target == next;
  for (const Instruction& instruction : code.first(code.size() - (turns ? 2 : 0))) emit(instruction);
  if (!turns) return;
  Instruction turned = branch;
  turned.test = opposite(branch.test);
  turned.target = code.back().target;
  emit(turned);
}

// Each is null if this CPU lacks what it needs.
const Target* x86_target();
const Target* aarch64_target();

inline const Target* host_target() {
#if defined(__x86_64__)
  return x86_target();
#elif defined(__aarch64__)
  return aarch64_target();
#else
  return nullptr;
#endif
}

}  // namespace rp::codegen
