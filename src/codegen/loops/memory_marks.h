// What the writer of a routine knows of the memory that it addresses.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "codegen/routine.h"

namespace rp::codegen {

// By the register that addresses start from. Two address different memory unless they have a bit in common.
using MemoryMarks = std::unordered_map<Value, std::uint64_t>;

}  // namespace rp::codegen
