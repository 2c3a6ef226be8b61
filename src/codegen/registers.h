// Gives each register of a routine one of the machine's, or else a place below the frame, for its whole life.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/routine.h"

namespace rp::codegen {

// Bit i stands for the machine's register i.
using RegisterMask = std::uint64_t;

struct RegisterFile {
  RegisterMask integers;
  RegisterMask reals;         // They hold vectors too.
  RegisterMask preserved;     // By a call, unless they hold vectors.
  std::int64_t saving_bytes;  // Just below the frame, for the others during a call.
  // Arithmetic on integers overwrites its first input, and a fused multiply-add any input. Otherwise only the latter
  // overwrites one, which is its addend.
  bool overwrites_inputs;
};

struct Allocation {
  // By register: the machine's, or if negative an offset from the frame. An output may have the place of an input
  // that is not used again.
  std::vector<std::int32_t> places;
  std::vector<RegisterMask> at_risk;  // By call, in order: those that it may overwrite and that are needed after it.
  std::int64_t spilled_bytes = 0;

  RegisterMask used() const {
    RegisterMask mask = 0;
    for (const std::int32_t number : places) mask |= number >= 0 ? RegisterMask{1} << number : 0;
    return mask;
  }
};

Allocation allocate_registers(const Routine& routine, const RegisterFile& machine);

}  // namespace rp::codegen
