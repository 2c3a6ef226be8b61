// One forward sweep that rewrites each node into the cheapest form that gives the same bits.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "core/float_state.h"
#include "cpu/run.h"
#include "graph/passes/passes.h"
#include "graph/views.h"
#include "reprise/error.h"

namespace rp::graph {
namespace {

constexpr std::int64_t max_folded_bytes = 64 * 1024;
constexpr std::int64_t max_assembled_bytes = 8 * 1024;
constexpr std::int64_t max_folded_input = 1 << 24;  // Elements. A constant that repeats may have any number.
// A larger value is not kept for a use long after its last, which would undo `checkpoint`.
constexpr std::int64_t max_kept_bytes = 16 * 1024;
constexpr int nearby_nodes = 32;

bool repeats_one_element(const View& view) {
  return element_count(view.shape) > 0 &&
         std::ranges::all_of(view.strides, [](std::int64_t stride) { return stride == 0; });
}

std::uint64_t hash(const Node& node) {
  auto state = static_cast<std::uint64_t>(node.kernel);
  const auto mix = [&](std::int64_t word) {
    state = (std::rotl(state, 23) ^ static_cast<std::uint64_t>(word)) * 0x9E3779B97F4A7C15U;
  };
  for (const View& input : node.inputs) {
    mix(input.buffer);
    mix(input.offset);
    for (const std::int64_t extent : input.shape) mix(extent);
    for (const std::int64_t stride : input.strides) mix(stride);
  }
  for (const std::int64_t extent : node.output.shape) mix(extent);
  return state >> 32U;
}

class Simplifier {
 public:
  explicit Simplifier(Graph& graph) : graph_(graph), definitions_(std::bit_ceil(4 * graph.nodes.size() + 1), -1) {
    facts_.reserve(graph.buffers.size());
    for (const Usage& usage : find_usage(graph)) facts_.push_back({usage});
    for (BufferId buffer = 0; buffer < std::ssize(graph.buffers); ++buffer) share_if_scalar_constant(buffer);
  }

  void run() {
    nodes_.reserve(graph_.nodes.size());
    for (; now_ < std::ssize(graph_.nodes); ++now_) {
      Node& node = graph_.nodes[now_];
      for (View& input : node.inputs) read_from_source(node, input);
      if (!is_check(node)) {
        apply_identities(node);
        compute_repeats_once(node);
      }
      emit(std::move(node));
    }
    graph_.nodes = std::move(nodes_);
  }

 private:
  struct Facts {
    Usage usage;
    BufferId same_as = -1;
    int copied_by = -1;  // The emitted node that filled it from a source that no longer changes.
    bool lacks_minus_zero = false;
  };

  DType dtype(const View& view) const { return graph_.dtype(view); }
  bool is_constant(const View& view) const { return graph_.buffers[view.buffer].role == Role::Constant; }
  bool is_final(const View& view) const { return facts_[view.buffer].usage.last_write < now_; }

  BufferId add_buffer(DType type, std::int64_t size) {
    facts_.push_back({{.writes = 1, .readers = 1, .last_read = now_}});
    return add_temporary(graph_, type, size);
  }

  void share_if_scalar_constant(BufferId id) {
    const Buffer& buffer = graph_.buffers[id];
    if (buffer.role != Role::Constant || std::ssize(buffer.bytes) != item_size(buffer.dtype)) return;
    std::uint64_t bits = 0;
    if (buffer.bytes.size() > sizeof bits) return;
    std::memcpy(&bits, buffer.bytes.data(), buffer.bytes.size());
    facts_[id].same_as = scalars_.try_emplace({buffer.dtype, bits}, id).first->second;
  }

  View constant(DType type, const Shape& shape, double value) {
    const BufferId id = add_buffer(type, 1);
    Buffer& buffer = graph_.buffers[id];
    buffer.role = Role::Constant;
    buffer.bytes.resize(item_size(type));
    const cpu::Array source{reinterpret_cast<std::byte*>(&value), DType::Float64, 0, nullptr, nullptr};
    cpu::run(Kernel::Copy, {&source, 1}, {buffer.bytes.data(), type, 0, nullptr, nullptr});
    share_if_scalar_constant(id);
    return {facts_[id].same_as >= 0 ? facts_[id].same_as : id, 0, shape, Strides::filled(shape.size(), 0)};
  }

  std::optional<double> constant_value(const View& view) {
    if (!is_constant(view) || is_complex(dtype(view)) || !repeats_one_element(view)) return std::nullopt;
    double value = 0;
    cpu::Array source = constant_array(view);
    source.rank = 0;
    cpu::run(Kernel::Copy, {&source, 1}, {reinterpret_cast<std::byte*>(&value), DType::Float64, 0, nullptr, nullptr});
    return value;
  }

  bool is_minus_zero(const View& view) {
    const double value = constant_value(view).value_or(1);
    return value == 0 && std::signbit(value);
  }

  bool lacks_minus_zero(const View& view) {
    return facts_[view.buffer].lacks_minus_zero || (constant_value(view) && !is_minus_zero(view));
  }

  cpu::Array constant_array(const View& view) {
    return {graph_.buffers[view.buffer].bytes.data() + view.offset * item_size(dtype(view)), dtype(view),
            view.shape.size(), view.shape.data(), view.strides.data()};
  }

  void read_from_source(const Node& reader, View& input) {
    if (facts_[input.buffer].same_as >= 0) input.buffer = facts_[input.buffer].same_as;
    const Facts& facts = facts_[input.buffer];
    if (facts.copied_by < 0 || element_count(input.shape) == 0) return;
    const Node& copy = nodes_[facts.copied_by];
    const std::optional<View> source = translate(input, copy.output, copy.inputs[0]);
    if (!source || (source->strides != input.strides && rounding_depends_on_layout(graph_, reader))) return;
    if (reads_well(reader, input, *source) || (facts.usage.readers == 1 && !is_matmul(reader.kernel))) input = *source;
  }

  // A copy that gathers scattered elements is worth keeping for several readers of much of it, or for a matrix product.
  bool reads_well(const Node& reader, const View& input, const View& source) const {
    if (is_matmul(reader.kernel) || is_matrix_routine(reader.kernel)) {
      const auto is_adjacent = [&](std::int64_t stride) {
        return stride == 1 || (stride == -1 && !is_matmul(reader.kernel));
      };
      return std::any_of(source.strides.end() - 2, source.strides.end(), is_adjacent);
    }
    const auto follows = [&](const View& walked) {
      const Shape axes = axes_by_stride(walked);
      return axes.empty() || source.strides[axes[0]] == 0 || source.strides[axes[0]] == 1;
    };
    return follows(input) ||
           (!is_check(reader) && is_elementwise(reader.kernel) && source.strides == reader.output.strides) ||
           16 * element_count(input.shape) <= graph_.buffers[input.buffer].size;
  }

  void apply_identities(Node& node) {
    const auto become_copy_of = [&](std::size_t input) { node = {Kernel::Copy, {node.inputs[input]}, node.output}; };
    const DType type = dtype(node.output);
    if (node.kernel == Kernel::Add) {
      if (is_minus_zero(node.inputs[1])) return become_copy_of(0);
      if (is_minus_zero(node.inputs[0])) return become_copy_of(1);
      if (facts_[node.inputs[0].buffer].lacks_minus_zero && constant_value(node.inputs[1]) == 0)
        return become_copy_of(0);
    } else if (node.kernel == Kernel::Gate && is_float(type)) {
      if (is_minus_zero(node.inputs[0])) return become_copy_of(0);
      if (!lacks_minus_zero(node.inputs[0])) return;
      if (lacks_minus_zero(node.inputs[1])) return become_copy_of(1);
      node = {Kernel::Add, {node.inputs[1], constant(type, node.output.shape, 0)}, node.output};
    } else if (node.kernel == Kernel::Multiply) {
      if (constant_value(node.inputs[1]) == 1) return become_copy_of(0);
      if (constant_value(node.inputs[0]) == 1) return become_copy_of(1);
    } else if (node.kernel == Kernel::Power) {
      const std::optional<double> exponent = constant_value(node.inputs[1]);
      if (exponent == 1) return become_copy_of(0);
      if (exponent == 2) node = {Kernel::Multiply, {node.inputs[0], node.inputs[0]}, node.output, node.watched};
    } else if (node.kernel == Kernel::Divide) {
      const double divisor = constant_value(node.inputs[1]).value_or(0);
      int exponent = 0;
      if (std::abs(std::frexp(divisor, &exponent)) != 0.5 || std::abs(exponent) > 100) return;
      node.kernel = Kernel::Multiply;
      node.inputs[1] = constant(type, node.output.shape, 1 / divisor);
    } else if (node.kernel == Kernel::NotEqual && node.inputs[0] == node.inputs[1]) {
      if (!is_inexact(dtype(node.inputs[0])))
        node = {Kernel::Copy, {constant(type, node.output.shape, 0)}, node.output};
    } else if (node.kernel == Kernel::Sum && node.inputs[0].shape == node.output.shape) {
      node = {Kernel::Add, {node.inputs[0], constant(type, node.output.shape, 0)}, node.output};
    }
  }

  // Where every input is broadcast along an axis, leaves in `node` only the broadcast of a smaller value.
  void compute_repeats_once(Node& node) {
    if (!is_elementwise(node.kernel) || is_plain_copy(node)) return;
    Shape shape = node.output.shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const auto repeats = [axis](const View& input) { return input.strides[axis] == 0; };
      if (std::ranges::all_of(node.inputs, repeats)) shape[axis] = std::min<std::int64_t>(shape[axis], 1);
    }
    if (shape == node.output.shape) return;
    const View small = dense_view(add_buffer(dtype(node.output), element_count(shape)), shape);
    for (View& input : node.inputs) input.shape = shape;
    emit({node.kernel, std::move(node.inputs), small, node.watched});
    node = {Kernel::Copy, {{small.buffer, 0, node.output.shape, small.strides}}, node.output};
    read_from_source(node, node.inputs[0]);
  }

  bool is_plain_copy(const Node& node) const {
    return node.kernel == Kernel::Copy && dtype(node.inputs[0]) == dtype(node.output);
  }

  // Whether the node alone gives its buffer a value, and would give the same one at any later time.
  bool defines_value(const Node& node) const {
    if (is_check(node) || is_scatter(node) || facts_[node.output.buffer].usage.writes != 1) return false;
    return covers(node.output, graph_.buffers[node.output.buffer]) &&
           std::ranges::all_of(node.inputs, [&](const View& input) { return is_final(input); });
  }

  void emit(Node node) {
    if (defines_value(node)) {
      const bool temporary = graph_.buffers[node.output.buffer].role == Role::Temporary;
      if (temporary && fold(node)) return;
      int& earlier = find_definition(node);
      if (temporary && earlier >= 0 && reuse(nodes_[earlier].output.buffer, node.output.buffer)) {
        if (nodes_[earlier].watched < 0) nodes_[earlier].watched = node.watched;
        return;
      }
      earlier = static_cast<int>(nodes_.size());
      if (is_plain_copy(node)) facts_[node.output.buffer].copied_by = earlier;
      // Only -0 + -0 is -0, unless the processor rounds downwards or flushes to zero.
      facts_[node.output.buffer].lacks_minus_zero =
          node.kernel == Kernel::Add && is_float(dtype(node.output)) && has_usual_zeros_ &&
          std::ranges::any_of(node.inputs, [&](const View& input) { return lacks_minus_zero(input); });
    }
    nodes_.push_back(std::move(node));
    fold_parts(nodes_.back());
  }

  // A buffer that is put together from constants is one too.
  void fold_parts(const Node& node) {
    if (is_check(node) || !is_plain_copy(node) || !is_constant(node.inputs[0])) return;
    const BufferId target = node.output.buffer;
    const Usage usage = facts_[target].usage;
    const Buffer buffer = graph_.buffers[target];
    if (usage.writes < 2 || buffer.role != Role::Temporary || byte_size(buffer) > max_assembled_bytes) return;
    std::vector<std::size_t>& parts = constant_parts_[target];
    parts.push_back(nodes_.size() - 1);
    if (std::ssize(parts) < usage.writes) return;
    const BufferId whole = add_buffer(buffer.dtype, buffer.size);
    facts_[target].same_as = whole;
    graph_.buffers[whole].role = Role::Constant;
    graph_.buffers[whole].bytes.resize(byte_size(buffer));
    for (const std::size_t part : parts) {
      View place = nodes_[part].output;
      place.buffer = whole;
      const cpu::Array source = constant_array(nodes_[part].inputs[0]);
      cpu::run(Kernel::Copy, {&source, 1}, constant_array(place));
    }
  }

  bool fold(const Node& node) {
    Buffer& buffer = graph_.buffers[node.output.buffer];
    if (byte_size(buffer) > max_folded_bytes || is_plain_copy(node)) return false;
    const auto is_at_hand = [&](const View& input) {
      return is_constant(input) && element_count(input.shape) <= max_folded_input;
    };
    if (!std::ranges::all_of(node.inputs, is_at_hand)) return false;
    std::vector<cpu::Array> inputs;
    for (const View& input : node.inputs) inputs.push_back(constant_array(input));
    buffer.bytes.resize(byte_size(buffer));
    try {
      cpu::run(node.kernel, inputs, constant_array(node.output));
    } catch (const Error&) {
      buffer.bytes.clear();
      return false;  // It stays, to fail on each run.
    }
    buffer.role = Role::Constant;
    share_if_scalar_constant(node.output.buffer);
    return true;
  }

  // The entry of `definitions_` for nodes that compute what this one does, in the same layout.
  int& find_definition(const Node& node) {
    for (std::uint64_t slot = hash(node);; ++slot) {
      int& entry = definitions_[slot & (definitions_.size() - 1)];
      if (entry < 0) return entry;
      const Node& other = nodes_[entry];
      if (other.kernel == node.kernel && other.inputs == node.inputs && other.output.shape == node.output.shape &&
          other.output.strides == node.output.strides && dtype(other.output) == dtype(node.output)) {
        return entry;
      }
    }
  }

  bool reuse(BufferId earlier, BufferId later) {
    Usage& usage = facts_[earlier].usage;
    if (byte_size(graph_.buffers[earlier]) > max_kept_bytes && usage.last_read + nearby_nodes < now_) return false;
    usage.last_read = std::max(usage.last_read, facts_[later].usage.last_read);
    usage.readers += facts_[later].usage.readers;
    facts_[later].same_as = earlier;
    return true;
  }

  Graph& graph_;
  std::vector<Facts> facts_;  // By buffer.
  std::vector<Node> nodes_;
  std::vector<int> definitions_;  // An open hash table of positions in `nodes_`; never more than half full.
  std::map<std::pair<DType, std::uint64_t>, BufferId> scalars_;
  std::map<BufferId, std::vector<std::size_t>> constant_parts_;  // Positions in `nodes_`.
  const bool has_usual_zeros_ = FloatState().mode() == FloatMode{};
  int now_ = 0;  // The position in the old graph.
};

}  // namespace

void simplify(Graph& graph) { Simplifier(graph).run(); }

}  // namespace rp::graph
