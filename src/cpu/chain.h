// A run of cheap float instructions of a tile program, to be done as one loop with its values in vector registers.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/kernel.h"
#include "cpu/tile_program.h"

namespace rp::cpu {

struct Chain {
  struct Value {
    Operand home;  // Its place while it lives, even if it never has to go there.
    std::int64_t row_step;
    bool repeats;         // Along a row. The chain never writes such a value.
    bool outlives_chain;  // So it must be stored.
  };
  struct Operation {
    Kernel kernel;
    int output;  // Positions in `values`.
    int first;
    int second;  // -1 if there is none.
  };

  static constexpr std::size_t max_operations = 64;
  // Values that do not repeat need a pointer for each pair of slot and row step.
  static constexpr std::size_t max_pointers = 10;

  static constexpr bool supports(Kernel kernel) {
    using enum Kernel;
    return kernel == Copy || kernel == Negative || kernel == Abs || kernel == Sqrt || kernel == Divide ||
           (kernel >= Add && kernel <= Minimum);
  }

  DType dtype = DType::Float64;
  bool by_rows = false;     // Otherwise the whole tile counts as one row.
  bool ragged = false;      // A row may end in part of a vector.
  bool prefetches = false;  // Its streams are probably not in the cache.
  std::vector<Value> values;
  std::vector<Operation> operations;
};

inline constexpr std::int64_t chain_vector_bytes = 32;

}  // namespace rp::cpu
