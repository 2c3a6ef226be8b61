// Loads any bytes as a program, and runs those that pass and are small. `make fuzz-loaders` builds it.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "program/checks.h"
#include "program/encoding.h"
#include "program/executable.h"
#include "program/outline.h"
#include "reprise/creation.h"
#include "reprise/elementwise.h"

namespace {

using namespace rp;

struct OutOfTime {};

// What is left out would only be slow, or take more memory than the fuzzer allows.
constexpr std::int64_t most = 1 << 14;

bool is_small(const flow::Flow& flow) {
  bool small = true;
  for (const flow::Array& array : flow.arrays)
    small &= element_count(array.shape) <= most && program::checked_span(array.shape, array.strides).size() <= most;
  for (const flow::Block& block : flow.blocks) {
    for (const flow::Instruction& instruction : block.instructions) {
      const auto* run = std::get_if<flow::Run>(&instruction.operation);
      if (run == nullptr) continue;
      for (const graph::Buffer& buffer : run->graph.buffers) small &= buffer.size <= most;
      for (const graph::Node& node : run->graph.nodes) {
        for (const graph::View& input : node.inputs) small &= element_count(input.shape) <= most;
      }
    }
  }
  return small;
}

void try_out(std::span<const std::byte> file) {
  program::Source source = program::decode(file);
  program::check_source(source);
  const auto is_large = [](const Port& port) { return element_count(port.shape) > most; };
  if (std::ranges::any_of(source.inputs, is_large) || std::ranges::any_of(source.outputs, is_large)) return;
  for (program::Case& recording : source.cases) {
    if (!is_small(recording.flow)) return;
    program::outline_of(recording);
    for (flow::Block& block : recording.flow.blocks) block.instructions.push_back({flow::Poll{}});
  }
  const program::Executable executable(std::move(source));
  for (const int value : {0, 1, -3}) {
    std::vector<std::int64_t> lengths;
    for (const Axis& axis : executable.source.axes)
      lengths.push_back(value == 0 ? axis.most : std::clamp<std::int64_t>(4 + value, axis.least, axis.most));
    Tensors inputs;
    for (const Port& port : executable.source.inputs) {
      Shape shape = port.shape;
      for (int extent = 0; extent < shape.size(); ++extent) shape[extent] = program::extent_at(port, extent, lengths);
      inputs.push_back(full(shape, astype(Tensor(value), port.dtype)));
    }
    try {
      executable.result_from(executable.call(inputs, [] { throw OutOfTime(); }));
    } catch (const ProgramError&) {
    } catch (const OutOfTime&) {
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::size_t version = 12;
  constexpr std::size_t header = 24;
  constexpr std::size_t checksum = 4;
  const auto bytes = std::as_bytes(std::span(data, size));
  try {
    // Most inputs get a right length and checksum, or nothing would pass them.
    size < 2 * header ? try_out(bytes)
                      : try_out(program::seal(bytes.subspan(header, size - header - checksum), data[version]));
  } catch (const ValueError&) {
  }
  return 0;
}
