// All that a program's file holds, as plain data that does not depend on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/flow.h"
#include "reprise/program.h"

namespace rp::program {

// An exit that has no result.
struct Failure {
  flow::BlockId exit = flow::BlockId::None;
  std::string message;
};

// What a program does at some lengths of its axes.
struct Case {
  // By axis. If there are none it serves any, and the inputs that have an axis vary along their first.
  std::vector<std::int64_t> lengths;
  std::vector<std::int32_t> constants;  // Positions among those of the program.
  std::vector<Failure> failures;
  // Its entry has an array for each input, then one for each constant. Every exit that is no failure has a variable
  // for each output.
  flow::Flow flow;
};

struct Source {
  std::string name;
  std::vector<Axis> axes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string result;                 // The result's tree, as `io/tree_records.h` reads it. Its leaves name outputs.
  std::vector<std::int32_t> updated;  // The inputs that the last outputs are the new contents of.
  // An axis whose rows do not meet, if there is one. Whatever has it has it first. A call with no case of its own is
  // cut there into pieces whose lengths are powers of two, and their outputs are joined along their first axes.
  std::int32_t row_axis = Port::fixed;
  std::vector<Case> cases;                        // In the order of their lengths.
  std::vector<std::vector<std::byte>> constants;  // All the memory that each spans.
};

inline constexpr std::size_t max_axes = 8;

// The extent that a port has at these lengths, or the most that it can have.
inline std::int64_t extent_at(const Port& port, int extent, std::span<const std::int64_t> lengths) {
  const int axis = port.axis(extent);
  return axis >= 0 && !lengths.empty() ? lengths[static_cast<std::size_t>(axis)] : port.shape[extent];
}

inline std::int64_t bytes_at(const Port& port, std::span<const std::int64_t> lengths) {
  std::int64_t bytes = item_size(port.dtype);
  for (int extent = 0; extent < port.shape.size(); ++extent) bytes *= extent_at(port, extent, lengths);
  return bytes;
}

// Calls `visit` with the variables of each exit that has a result.
template <class Visit>
void each_result(const Case& recording, const Visit& visit) {
  std::vector<bool> fails(recording.flow.blocks.size());
  for (const Failure& failure : recording.failures) fails[static_cast<std::size_t>(failure.exit)] = true;
  for (std::size_t block = 0; block < fails.size(); ++block) {
    const auto* exit = std::get_if<flow::Exit>(&recording.flow.blocks[block].end);
    if (exit != nullptr && !fails[block]) visit(exit->variables);
  }
}

}  // namespace rp::program
