#include "flow/lower/alike.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "cpu/simd/formula.h"
#include "graph/passes/passes.h"
#include "graph/views.h"

namespace rp::flow {
namespace {

constexpr std::size_t fewest_alike = 17;  // Fewer would be unrolled again.

// In about the time of an addition.
std::int64_t scalar_cost(Kernel kernel, DType dtype) {
  if (is_one_of(kernel, Kernel::Gate, Kernel::Divide, Kernel::Sqrt)) return 5;
  const cpu::Formula* formula = cpu::find_formula(kernel, dtype);
  return formula != nullptr ? std::max(formula->cost, 1) : is_comparison(kernel) || kernel == Kernel::Where ? 1 : 40;
}

class Aligner {
  using View = graph::View;
  using Node = graph::Node;
  using Id = std::int32_t;
  static constexpr Id none = -1;

 public:
  explicit Aligner(graph::Graph& graph)
      : graph_(graph), held_(graph.buffers.size(), none), is_written_(graph.buffers.size()) {}

  void run() {
    std::vector<Id> results;
    for (const Node& node : graph_.nodes) results.push_back(visit(node));
    sort_numbers();
    if (!pays(results)) return;
    for (Id id = static_cast<Id>(numbers_.size()); id-- > 0;) {
      numbers_[id].is_early |= is_aligned(id);
      for (const Id input : numbers_[id].inputs) numbers_[input].is_early |= numbers_[id].is_early;
    }
    for (const std::vector<Id>& sort : sorts_) write(sort);
    for (std::size_t i = 0; i < results.size(); ++i) {
      Node& node = graph_.nodes[i];
      const bool is_done = results[i] != none && numbers_[results[i]].is_early && node.kernel != Kernel::Copy;
      steps_.push_back(is_done ? copy_of(results[i], node.output) : std::move(node));
    }
    graph_.nodes = std::move(steps_);
    remove_dead_nodes(graph_);
  }

 private:
  // One that can be computed in front of the graph. With no inputs, it is an element that is there from the start.
  struct Number {
    DType dtype;
    View place;
    Kernel kernel = Kernel::Copy;
    std::vector<Id> inputs;
    std::int32_t watched = -1;
    std::size_t uses = 0;
    Id sort = none;
    bool is_early = false;
  };

  bool is_aligned(Id id) const { return numbers_[id].sort != none && sorts_[numbers_[id].sort].size() >= fewest_alike; }

  Id read(const View& view) {
    const graph::Buffer& buffer = graph_.buffers[view.buffer];
    if (is_written_[view.buffer] || (buffer.alias_sets & written_sets_) != 0) return held_[view.buffer];
    std::vector<std::int64_t> key{-1, view.buffer, view.offset};
    if (buffer.role == graph::Role::Constant && item_size(buffer.dtype) <= item_size(DType::Int64)) {
      const auto size = static_cast<std::size_t>(item_size(buffer.dtype));
      key = {-2, static_cast<std::int64_t>(buffer.dtype), 0};
      std::memcpy(&key[2], buffer.bytes.data() + view.offset * size, size);
    }
    const auto [found, is_new] = known_.try_emplace(std::move(key), numbers_.size());
    if (is_new) numbers_.push_back({buffer.dtype, {view.buffer, view.offset}});
    return found->second;
  }

  Id number_of(const Node& node) {
    const DType dtype = graph_.dtype(node.output);
    if (!is_elementwise(node.kernel) || node.call != nullptr || is_check(node) || can_fail(graph_, node) ||
        element_count(node.output.shape) != 1 || !(is_float(dtype) || dtype == DType::Bool))
      return none;
    Number number{dtype, {}, node.kernel, {}, node.watched};
    std::vector<std::int64_t> key{static_cast<std::int64_t>(node.kernel), static_cast<std::int64_t>(dtype)};
    for (const View& view : node.inputs) {
      const Id input = number.inputs.emplace_back(read(view));
      if (input == none) return none;
      if (node.kernel == Kernel::Copy && numbers_[input].dtype == dtype) return input;
      key.push_back(input);
    }
    const auto [found, is_new] = known_.try_emplace(std::move(key), numbers_.size());
    if (!is_new) return found->second;
    for (const Id input : number.inputs) ++numbers_[input].uses;
    numbers_.push_back(std::move(number));
    return found->second;
  }

  Id visit(const Node& node) {
    const Id id = number_of(node);
    if (is_check(node)) return none;
    // A call may write to its inputs too.
    for (const View& view : node.call != nullptr ? std::span(node.inputs) : std::span<const View>()) forget(view.buffer);
    forget(node.output.buffer);
    const graph::Buffer& buffer = graph_.buffers[node.output.buffer];
    if (buffer.role != graph::Role::Input && buffer.size == 1 && buffer.alias_sets == 0) held_[node.output.buffer] = id;
    return id;
  }

  void forget(graph::BufferId buffer) {
    is_written_[buffer] = true;
    written_sets_ |= graph_.buffers[buffer].alias_sets;
    held_[buffer] = none;
  }

  // Numbers are of one sort if the same steps lead to them, so that none of them depends on another. An input that very
  // many share must be the same one.
  void sort_numbers() {
    std::map<std::vector<std::int64_t>, Id> known;
    for (Id id = 0; id < std::ssize(numbers_); ++id) {
      Number& number = numbers_[id];
      if (number.inputs.empty()) continue;
      std::vector<std::int64_t> key{static_cast<std::int64_t>(number.kernel), static_cast<std::int64_t>(number.dtype)};
      for (const Id input : number.inputs) {
        const Number& given = numbers_[input];
        key.insert(key.end(), {given.sort, static_cast<std::int64_t>(given.dtype), given.uses >= fewest_alike ? input : none});
      }
      number.sort = known.try_emplace(std::move(key), sorts_.size()).first->second;
      sorts_.resize(known.size());
      sorts_[number.sort].push_back(id);
    }
  }

  // A vector has two lanes at least. Each number that goes into one or comes out costs a store and a load.
  bool pays(std::span<const Id> results) const {
    constexpr std::int64_t cost_of_move = 2;
    std::int64_t gain = 0;
    std::vector<bool> is_moved(numbers_.size());
    for (Id id = 0; id < std::ssize(numbers_); ++id) {
      if (is_aligned(id)) gain += scalar_cost(numbers_[id].kernel, numbers_[id].dtype);
      for (const Id input : numbers_[id].inputs) is_moved[input] = is_moved[input] || is_aligned(input) != is_aligned(id);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const graph::Buffer& buffer = graph_.buffers[graph_.nodes[i].output.buffer];
      if (results[i] != none && is_aligned(results[i]) && (buffer.role != graph::Role::Temporary || buffer.size > 1))
        is_moved[results[i]] = true;
    }
    return gain / 2 > cost_of_move * std::ranges::count(is_moved, true);
  }

  Node copy_of(Id id, const View& to) const {
    const View& from = numbers_[id].place;
    return {Kernel::Copy, {{from.buffer, from.offset, to.shape, to.strides}}, to};
  }

  // The view that holds one input of each of these.
  View operand(std::span<const Id> ids, std::size_t input) {
    const auto place_of = [&](std::size_t lane) -> const View& { return numbers_[numbers_[ids[lane]].inputs[input]].place; };
    const std::int64_t stride = ids.size() > 1 ? place_of(1).offset - place_of(0).offset : 0;
    bool is_even = stride == 0 || stride == 1;
    for (std::size_t lane = 0; lane < ids.size(); ++lane) {
      is_even = is_even && place_of(lane).buffer == place_of(0).buffer &&
                place_of(lane).offset == place_of(0).offset + stride * static_cast<std::int64_t>(lane);
    }
    if (is_even) return {place_of(0).buffer, place_of(0).offset, {std::ssize(ids)}, {stride}};
    const graph::BufferId gathered = add_temporary(graph_, graph_.dtype(place_of(0)), std::ssize(ids));
    for (std::int64_t lane = 0; const Id id : ids) steps_.push_back(copy_of(numbers_[id].inputs[input], {gathered, lane++}));
    return {gathered, 0, {std::ssize(ids)}, {1}};
  }

  void write_step(std::span<const Id> ids) {
    const Number& first = numbers_[ids[0]];
    Node step{first.kernel, {}, graph::dense_view(add_temporary(graph_, first.dtype, std::ssize(ids)), {std::ssize(ids)})};
    for (std::size_t input = 0; input < first.inputs.size(); ++input) step.inputs.push_back(operand(ids, input));
    for (std::int64_t lane = 0; const Id id : ids) {
      numbers_[id].place = {step.output.buffer, lane++};
      step.watched = std::max(step.watched, numbers_[id].watched);
    }
    steps_.push_back(std::move(step));
  }

  void write(std::span<const Id> sort) {
    if (sort.size() >= fewest_alike) return write_step(sort);
    for (const Id& id : sort) {
      if (numbers_[id].is_early) write_step({&id, 1});
    }
  }

  graph::Graph& graph_;
  std::vector<Number> numbers_;
  std::vector<std::vector<Id>> sorts_;  // Each comes after those of its inputs.
  std::map<std::vector<std::int64_t>, Id> known_;
  std::vector<Id> held_;  // These two are by buffer.
  std::vector<bool> is_written_;
  std::uint64_t written_sets_ = 0;
  std::vector<Node> steps_;
};

}  // namespace

void align_alike_scalars(graph::Graph& graph) {
  const auto is_scalar = [](const graph::Node& node) { return element_count(node.output.shape) == 1; };
  if (std::cmp_greater(std::ranges::count_if(graph.nodes, is_scalar), 2 * fewest_alike)) Aligner(graph).run();
}

}  // namespace rp::flow
