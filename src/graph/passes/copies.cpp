// The passes that spare elementwise work a trip through memory.
#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/passes/rewrites.h"
#include "graph/views.h"

namespace rp::graph {
namespace {

constexpr std::int64_t min_widened_bytes = 64 * 1024;
constexpr int max_widened_readers = 32;
constexpr std::int64_t min_retargeted_elements = 256;

bool is_large_widening(const Graph& graph, const std::vector<Usage>& usage, int index) {
  const Node& node = graph.nodes[index];
  if (is_check(node) || node.kernel != Kernel::Copy) return false;
  const Buffer& wide = graph.buffers[node.output.buffer];
  const Usage& use = usage[node.output.buffer];
  return wide.role == Role::Temporary && byte_size(wide) >= min_widened_bytes && use.writes == 1 &&
         use.readers <= max_widened_readers && item_size(wide.dtype) > item_size(graph.dtype(node.inputs[0])) &&
         possible_flags(Kernel::Copy, graph.dtype(node.inputs[0]), wide.dtype) == 0 && covers(node.output, wide) &&
         usage[node.inputs[0].buffer].last_write < index;
}

// The narrow elements behind a view of the wide ones, if they can be read in the order of their memory.
std::optional<View> narrow_source(const Node& widening, const View& view) {
  std::optional<View> source =
      element_count(view.shape) > 0 ? translate(view, widening.output, widening.inputs[0]) : std::nullopt;
  const bool suits = source && is_injective(*source) && std::ranges::is_sorted(axes_by_stride(*source), std::greater());
  return suits ? source : std::nullopt;
}

}  // namespace

bool widen_at_each_use(Graph& graph) {
  if (std::ranges::none_of(graph.buffers, [](const Buffer& buffer) { return byte_size(buffer) >= min_widened_bytes; }))
    return false;
  const std::vector<Usage> usage = find_usage(graph);
  std::vector<const Node*> widenings(graph.buffers.size());
  std::vector<bool> is_read_in_parts(graph.buffers.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const View& input : node.inputs) {
      const Node*& widening = widenings[input.buffer];
      if (widening == nullptr) continue;
      if (!covers(input, graph.buffers[input.buffer])) is_read_in_parts[input.buffer] = true;
      if (is_check(node) || !is_elementwise(node.kernel) || !narrow_source(*widening, input)) widening = nullptr;
    }
    if (is_large_widening(graph, usage, index)) widenings[node.output.buffer] = &node;
  }
  Insertions conversions;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (View& input : graph.nodes[index].inputs) {
      const Node* widening = is_read_in_parts[input.buffer] ? widenings[input.buffer] : nullptr;
      const std::optional<View> source = widening != nullptr ? narrow_source(*widening, input) : std::nullopt;
      if (!source) continue;
      input = add_buffer(graph, Role::Temporary, graph.dtype(input), input);
      conversions.push_back({index, {Kernel::Copy, {*source}, input}});
    }
  }
  const bool has_found = !conversions.empty();
  insert_nodes(graph, std::move(conversions));
  return has_found;
}

void retarget_elementwise(Graph& graph) {
  std::vector<Usage> usage;
  std::vector<bool> done(graph.nodes.size());
  for (std::size_t index = 1; index < graph.nodes.size(); ++index) {
    const Node& copy = graph.nodes[index];
    Node& producer = graph.nodes[index - 1];
    if (is_check(copy) || copy.kernel != Kernel::Copy || copy.inputs[0] != producer.output || done[index - 1] ||
        element_count(copy.output.shape) < min_retargeted_elements) {
      continue;
    }
    if (usage.empty()) usage = find_usage(graph);
    const Buffer& between = graph.buffers[producer.output.buffer];
    const auto is_safe = [&](const View& input) {
      return input == copy.output || !may_overlap(graph, input, copy.output);
    };
    if (between.role != Role::Temporary || usage[producer.output.buffer].readers != 1 ||
        between.dtype != graph.dtype(copy.output) || !is_elementwise(producer.kernel) || can_fail(graph, producer) ||
        !is_injective(copy.output) || axes_by_stride(copy.output) != axes_by_stride(producer.output) ||
        !std::ranges::all_of(producer.inputs, is_safe)) {
      continue;
    }
    producer.output = copy.output;
    done[index] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return done[&node - graph.nodes.data()]; });
}

}  // namespace rp::graph
