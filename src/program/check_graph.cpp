// Checks that a graph's views stay inside their buffers.
#include <algorithm>

#include "graph/views.h"
#include "program/checks.h"

namespace rp::program {

Span checked_span(const Shape& shape, const Strides& strides, std::int64_t offset) {
  const auto is_small = [](std::int64_t number, std::int64_t limit) { return number >= -limit && number <= limit; };
  require(shape.size() == strides.size(), "the shape ", shape, " has the strides ", strides);
  require(is_small(offset, max_elements), "the offset ", offset, " is too large");
  Span span{offset, offset + 1};
  std::int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t extent = std::max<std::int64_t>(shape[axis], 1);
    require(shape[axis] >= 0 && extent <= max_elements / count, "the shape ", shape, " is impossible or too large");
    require(is_small(strides[axis], max_elements / extent), "the strides ", strides, " are too large");
    count *= extent;
    (strides[axis] < 0 ? span.begin : span.end) += (extent - 1) * strides[axis];
  }
  return element_count(shape) == 0 ? Span{} : span;
}

void check_elements(std::span<const std::byte> bytes, DType dtype, std::int64_t count) {
  require(std::ssize(bytes) == count * item_size(dtype), "a constant of ", count, " ", dtype, " has ", bytes.size(),
          " bytes");
  require(dtype != DType::Bool || std::ranges::all_of(bytes, [](std::byte byte) { return byte <= std::byte{1}; }),
          "a bool is neither 0 nor 1");
}

std::vector<bool> check_graph(const graph::Graph& graph, std::span<const Span> inputs) {
  using graph::Role;
  for (const graph::Buffer& buffer : graph.buffers) {
    require(buffer.size >= 0 && buffer.size <= max_bytes, "a buffer of ", buffer.size, " elements is too large");
    check_elements(buffer.bytes, buffer.dtype, buffer.role == Role::Constant ? buffer.size : 0);
  }
  const auto operand = [&](const graph::View& view) {
    require(view.buffer >= 0 && view.buffer < std::ssize(graph.buffers), "there is no buffer ", view.buffer);
    const graph::Buffer& buffer = graph.buffers[view.buffer];
    const Span room = buffer.role == Role::Input ? inputs[view.buffer] : Span{0, buffer.size};
    require(room.holds(checked_span(view.shape, view.strides, view.offset)), "a view of shape ", view.shape,
            " reaches outside buffer ", view.buffer);
    return Operand{buffer.dtype, view.shape};
  };
  std::vector<bool> written(graph.buffers.size());
  std::vector<Operand> operands;
  for (const graph::Node& node : graph.nodes) {
    operands.clear();
    for (const graph::View& input : node.inputs) operands.push_back(operand(input));
    check_kernel(node.kernel, operands, operand(node.output));
    require(graph.buffers[node.output.buffer].role != Role::Constant, "a node writes to a constant");
    require(element_count(node.output.shape) == 0 || graph::is_injective(node.output),
            "a node writes an element twice");
    written[node.output.buffer] = true;
  }
  for (const graph::Expectation& expectation : graph.expectations) {
    require(expectation.after <= graph.nodes.size(), "there is no node ", expectation.after);
    const Operand value = operand(expectation.view);
    check_elements(expectation.bytes, value.dtype, element_count(value.shape));
  }
  return written;
}

}  // namespace rp::program
