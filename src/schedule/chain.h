// A run of instructions of a tile program, to be done as one loop with its values in vector registers.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/kernel.h"
#include "schedule/lane_writer.h"

namespace rp::schedule {

struct Chain {
  struct Value {
    std::int32_t slot;  // With `offset`, its home, as in a `cpu::Operand`.
    std::int32_t offset;
    LaneType type;
    std::int64_t row_step = 0;
    bool repeats = false;         // Along a row. Only a fold writes such a value, and the chain then never reads it.
    bool outlives_chain = false;  // So it must be stored.

    friend auto operator<=>(const Value&, const Value&) = default;
  };
  struct Operation {
    Kernel kernel;              // A reduction folds each row as a `Fold` does.
    int output;                 // Positions in `values`.
    std::array<int, 3> inputs;  // -1 where there is none.
    bool is_long = false;       // It is an elementary function.
    bool folds_tile = false;    // It folds all the rows into one value.

    friend auto operator<=>(const Operation&, const Operation&) = default;
  };

  DType lane = DType::Float64;         // The float that is as wide as its lanes.
  bool by_rows = false;                // Otherwise the whole tile counts as one row.
  bool is_hot = false;                 // It runs on enough vectors for longer code to pay.
  std::array<std::int64_t, 2> rows{};  // Of the usual tile, and of the last.
  std::array<std::int64_t, 2> columns{};
  std::vector<Value> values;
  std::vector<Operation> operations;
  std::vector<Value> prefetches;  // Memory that is about to be needed, to be fetched in step with the loop.

  friend auto operator<=>(const Chain&, const Chain&) = default;
};

// The machine code of one schedule's chains. It needs `codegen::can_assemble()`.
class ChainCode {
 public:
  // A `cpu::ChainFunction` that gives the same bits as the instructions that it replaces.
  struct Function {
    std::int32_t offset;
    std::int64_t register_bytes;  // How much it uses of the memory just below its frame.
  };

  // Equal chains share a function.
  Function add(const Chain& chain);

  // All the code, in pages that can be run and no longer written. Null if there is none.
  std::shared_ptr<const std::byte> finish() const;

 private:
  std::string bytes_;
  std::map<Chain, Function> functions_;
};

}  // namespace rp::schedule
