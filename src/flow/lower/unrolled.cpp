#include "flow/lower/unrolled.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "core/workspace.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/walk.h"

#include "cpu/reduction_order.h"
#include "cpu/strong_products.h"
#include "flow/lower/checked.h"
#include "graph/views.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

using Offsets = std::vector<std::int64_t>;

constexpr std::int64_t fewest_in_vectors = 8;   // Of the elements of an array with no batch.
constexpr std::int64_t max_vector_cost = 1000;  // A function that costs more calls the C library for each element.

// The elements that a graph may unroll in all, and in bundles.
constexpr std::int64_t max_unrolled_in_graph = 1536;
constexpr std::int64_t max_bundled_in_graph = 32768;
constexpr std::int64_t max_unrolled_examples = 64;  // A larger batch takes a loop.
// Multiplies the first for a graph with batches of tangents of small matrices, whose products are slow to call.
constexpr std::int64_t tangent_allowance = 4;

bool is_single(const View& view) { return element_count(without_repeats(view).shape) == 1; }
bool is_row_major(const View& view) { return ops::is_row_major({view.shape, view.strides}); }

std::vector<Element> elements_of(GraphMemory& memory, const View& view) {
  std::vector<Element> elements;
  for (const std::int64_t offset : offsets_of(view)) elements.push_back(memory.read(view.buffer, offset));
  return elements;
}

Item combine(Bundles& bundles, Kernel kernel, DType dtype, const Item& a, const Item& b) {
  return bundles.compute({kernel, 2, {dtype, dtype}, is_comparison(kernel) ? DType::Bool : dtype}, {a, b});
}

Item zero_of(Emitter& emitter, DType dtype) { return {constant_element(emitter, Bits{}.data(), dtype)}; }

// Leaves only the leaders whose vectors can do the work.
void restrict_leaders(const Bundles& bundles, const Operation& operation, Row& leaders) {
  const std::array takes{vector_formula(operation, DType::Float32) != nullptr,
                         vector_formula(operation, DType::Float64) != nullptr};
  for (Item& leader : leaders) {
    if (leader.is_bundled() && !takes[bundles.form(leader).dtype == DType::Float64 ? 1 : 0]) leader = {};
  }
}

// A function of one float, on whole vectors. The elements that are in no bundle are packed into some.
Row map_in_turns(GraphMemory& memory, const Operation& operation, const Row& input) {
  Bundles& bundles = memory.bundles;
  const DType dtype = operation.output;
  std::vector<Group> groups;
  std::vector<Group> packed;
  for (const Group& group : bundles.group(input)) {
    if (group.form.count > 0) {
      groups.push_back(group);
      continue;
    }
    if (packed.empty() || packed.back().form.count == memory.emitter.lanes(dtype)) packed.push_back({{dtype}});
    packed.back().lanes[packed.back().form.count++] = group.lanes[0];
  }
  groups.insert(groups.end(), packed.begin(), packed.end());
  Row vectors;
  for (const Group& group : groups) {
    const Item joined = bundles.join(group, dtype, [&](std::size_t position) { return input[position]; });
    const Value vector = bundles.vector(joined, dtype, dtype);
    vectors.push_back(bundles.add(is_constant(vector) ? memory.emitter.broadcast(dtype, vector) : vector, group.form));
  }
  bundles.compute_in_turns(operation, vectors);
  Row row(input.size());
  for (std::size_t i = 0; i < groups.size(); ++i) Bundles::split(groups[i], vectors[i], row);
  return row;
}

// A loop on vectors is slower on part of one than on a whole one.
bool leaves_part_of_a_vector(const Node& step, DType dtype, int lanes) {
  return is_float(dtype) && (info(step.kernel).library.wide != nullptr || step.kernel == Kernel::TanhSlope) &&
         nanoseconds_per_thousand(step.kernel, DType::Float32) <= max_vector_cost &&
         element_count(step.output.shape) % lanes != 0;
}

// One call for all the elements.
Row call_loop_on_row(GraphMemory& memory, const Node& step, const Operation& operation) {
  Emitter& emitter = memory.emitter;
  const std::int64_t count = element_count(step.output.shape);
  cpu::Repeats repeats = 0;
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (count > 1 && is_single(step.inputs[i])) repeats |= 1U << i;
  }
  if (cpu::find_loop(step.kernel, operation.last_input(), operation.output, repeats) == nullptr) repeats = 0;
  std::array<Address, 3> inputs;
  inputs.fill({emitter.constant(nullptr)});
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    const View view = (repeats >> i & 1U) != 0 ? without_repeats(step.inputs[i]) : step.inputs[i];
    if (is_row_major(view) && memory.is_stored(view.buffer)) {
      inputs[i] = memory.for_reading(view);
      continue;
    }
    const std::int64_t item = item_size(operation.inputs[i]);
    inputs[i] = emitter.scratch(count * item);
    for (std::int64_t position = 0; const Element& element : elements_of(memory, view)) {
      store_element(emitter, inputs[i] + item * position++, element, operation.inputs[i]);
    }
  }
  const Address output = emitter.scratch(count * item_size(operation.output));
  emitter.call(cpu::find_loop(step.kernel, operation.last_input(), operation.output, repeats),
               {emitter.pointer(output), emitter.pointer(inputs[0]), emitter.pointer(inputs[1]),
                emitter.pointer(inputs[2]), emitter.constant(count)});
  Row row;
  for (std::int64_t i = 0; i < count; ++i) {
    row.push_back({load_element(emitter, output + i * item_size(operation.output), operation.output)});
  }
  return row;
}

// Puts the results of a call back into bundles, for the steps that follow.
Row bundled_like(Bundles& bundles, const Row& leaders, DType dtype, Row row) {
  for (const Group& group : bundles.group(leaders)) {
    if (group.form.count > 1 && group.form.dtype == dtype)
      Bundles::split(group, bundles.join(group, dtype, [&](std::size_t position) { return row[position]; }), row);
  }
  return row;
}

// True for an elementwise step on floats whose operands lie as its result does.
bool is_aligned(const Graph& graph, const Node& step) {
  if (!is_elementwise(step.kernel) || is_check(step)) return false;
  const DType dtype = graph.dtype(step.output);
  const auto lies_alike = [&](const View& view) {
    return is_single(view) || (is_row_major(view) && graph.dtype(view) == dtype);
  };
  return is_float(dtype) && element_count(step.output.shape) >= fewest_in_vectors && is_row_major(step.output) &&
         std::ranges::all_of(step.inputs, lies_alike);
}

Row map(GraphMemory& memory, const Node& step, Label failure) {
  Bundles& bundles = memory.bundles;
  const Operation operation = operation_of(memory.graph, step);
  const DType dtype = operation.output;
  const auto has_vectors = [&](const View& view) { return is_single(view) || memory.has_vectors(view); };
  const bool takes_vectors = memory.prefers_vectors && is_aligned(memory.graph, step) &&
                             vector_formula(operation, dtype) != nullptr &&
                             std::ranges::all_of(step.inputs, has_vectors);
  const auto read = [&](const View& view) {
    return takes_vectors && !is_single(view) ? memory.read_vectors(view) : memory.read_all(view);
  };
  if (step.kernel == Kernel::Copy && operation.inputs[0] == dtype) return read(step.inputs[0]);
  const bool can_fail = graph::can_fail(memory.graph, step);
  const bool is_elementary = has_elementary_formula(operation);
  const bool is_native = memory.emitter.is_native;
  if (is_native &&
      (is_elementary ? element_count(step.output.shape) > 1
                     : is_float(dtype) && leaves_part_of_a_vector(step, dtype, memory.emitter.lanes(dtype))))
    return map_in_turns(memory, operation, read(step.inputs[0]));
  const bool calls = (!is_inline(operation) || (is_elementary && !is_native)) && !can_fail;
  std::array<Row, 3> inputs;
  Row leaders(static_cast<std::size_t>(element_count(step.output.shape)));
  for (std::size_t i = 0; i < operation.count; ++i) {
    inputs[i] = read(step.inputs[i]);
    for (std::size_t position = 0; Item & leader : leaders) leader = bundles.leader(leader, inputs[i][position++]);
  }
  if (calls) return bundled_like(bundles, leaders, dtype, call_loop_on_row(memory, step, operation));
  is_elementary ? leaders.assign(1, {}) : restrict_leaders(bundles, operation, leaders);
  Row row(leaders.size());
  for (const Group& group : bundles.group(leaders)) {
    Items items;
    for (std::size_t i = 0; i < operation.count; ++i) {
      items[i] = bundles.join(group, operation.inputs[i], [&](std::size_t position) { return inputs[i][position]; });
    }
    Bundles::split(group,
                   can_fail
                       ? Item{compute_whole_power(memory.emitter, dtype, {items[0].element, items[1].element}, failure)}
                       : bundles.compute(operation, items),
                   row);
  }
  return row;
}

// Terms in the same lane of two bundles are added with all the other lanes, whose sums a kernel's order takes next.
Item add_lanes(Bundles& bundles, DType dtype, const Item& a, const Item& b) {
  if (!a.is_bundled() || !b.is_bundled() || a.lane != b.lane || bundles.form(a) != bundles.form(b))
    return combine(bundles, Kernel::Add, dtype, {bundles.element(a, dtype)}, {bundles.element(b, dtype)});
  Item sums = combine(bundles, Kernel::Add, dtype, a, b);
  sums.lane = a.lane;
  return sums;
}

Row reduce(GraphMemory& memory, const Node& step) {
  Bundles& bundles = memory.bundles;
  const DType dtype = memory.graph.dtype(step.output);
  const auto layout = [&](const View& view) {
    return cpu::Array{nullptr, dtype, view.shape.size(), view.shape.data(), view.strides.data()};
  };
  const cpu::ReductionOrder order = cpu::reduction_order(step.kernel, layout(step.inputs[0]), layout(step.output));
  graph::View view = step.inputs[0];
  view.shape = step.output.shape;
  const Offsets firsts = offsets_of(view);
  const Kernel kernel = combiner(step.kernel);
  Row leaders(firsts.size());
  for (const std::optional<std::int64_t> term : order) {
    for (std::size_t position = 0; term && position < firsts.size(); ++position)
      leaders[position] = bundles.leader(leaders[position], memory.item(view.buffer, firsts[position] + *term));
  }
  restrict_leaders(bundles, {kernel, 2, {dtype, dtype}, dtype}, leaders);
  const bool adds_lanes = memory.prefers_vectors && firsts.size() == 1 && kernel == Kernel::Add && is_float(dtype);
  Row totals(firsts.size());
  for (const Group& group : bundles.group(leaders)) {
    Row stack;
    for (const std::optional<std::int64_t> term : order) {
      if (term) {
        const auto at = [&](std::size_t position) { return memory.item(view.buffer, firsts[position] + *term); };
        stack.push_back(adds_lanes ? at(0) : bundles.join(group, dtype, at));
        continue;
      }
      const Item last = stack.back();
      stack.pop_back();
      stack.back() = adds_lanes ? add_lanes(bundles, dtype, stack.back(), last)
                                : combine(bundles, kernel, dtype, stack.back(), last);
    }
    if (adds_lanes) stack[0] = {bundles.element(stack[0], dtype)};
    // A Sum is never -0.
    if (step.kernel == Kernel::Sum)
      stack[0] = combine(bundles, Kernel::Add, dtype, stack[0], zero_of(memory.emitter, dtype));
    Bundles::split(group, stack[0], totals);
  }
  return totals;
}

// One term of a product of matrices.
Item term_of(GraphMemory& memory, Kernel kernel, DType dtype, const Item& a, const Item& b) {
  Bundles& bundles = memory.bundles;
  const Item term = combine(bundles, Kernel::Multiply, dtype, a, b);
  if (kernel == Kernel::Matmul) return term;
  const Item gated = combine(bundles, Kernel::Gate, dtype, a, term);
  if (kernel != Kernel::BothStrongMatmul) return gated;
  const Item witness = combine(bundles, Kernel::Gate, dtype, b, {{memory.emitter.real(1, dtype)}});
  const Item is_strong = combine(bundles, Kernel::Equal, dtype, witness, zero_of(memory.emitter, dtype));
  return bundles.compute({Kernel::Where, 3, {DType::Bool, dtype, dtype}, dtype},
                         {is_strong, Item{{memory.emitter.real(-0.0, dtype)}}, gated});
}

Row multiply(GraphMemory& memory, const Node& step) {
  Bundles& bundles = memory.bundles;
  const DType dtype = memory.graph.dtype(step.output);
  const Shape& shape = step.output.shape;
  const auto rows = static_cast<std::size_t>(shape[shape.size() - 2]);
  const auto columns = static_cast<std::size_t>(shape.back());
  const auto depth = static_cast<std::size_t>(step.inputs[0].shape.back());
  const Row left = memory.read_all(step.inputs[0]);
  const Row right = memory.read_all(step.inputs[1]);
  std::size_t inner = 0;
  const auto a_of = [&](std::size_t position) { return left[position / columns * depth + inner]; };
  const auto b_of = [&](std::size_t position) {
    return right[(position / columns / rows * depth + inner) * columns + position % columns];
  };
  Row leaders(static_cast<std::size_t>(element_count(shape)));
  for (; inner < depth && is_float(dtype); ++inner) {
    for (std::size_t position = 0; position < leaders.size(); ++position)
      leaders[position] = bundles.leader(leaders[position], bundles.leader(a_of(position), b_of(position)));
  }
  Row products(leaders.size());
  for (const Group& group : bundles.group(leaders)) {
    Item total = zero_of(memory.emitter, dtype);
    for (inner = 0; inner < depth; ++inner) {
      const Item a = bundles.join(group, dtype, a_of);
      const Item term = term_of(memory, step.kernel, dtype, a, bundles.join(group, dtype, b_of));
      total = step.kernel != Kernel::Matmul && inner == 0 ? term : combine(bundles, Kernel::Add, dtype, total, term);
    }
    Bundles::split(group, total, products);
  }
  return products;
}

// At most. The kernel joins the matrices of a stack that have one right factor.
std::int64_t outputs_of_one_product(const Node& step) {
  const Shape& shape = step.output.shape;
  int axis = shape.size() - 3;
  while (axis >= 0 && shape[axis] == 1) --axis;
  const bool may_join = axis >= 0 && step.inputs[1].strides[axis] == 0;
  return may_join ? element_count(shape) : shape[shape.size() - 2] * shape.back();
}

// The address of each element that the step's indices choose from an array that starts at `start`.
std::vector<Address> choose_elements(GraphMemory& memory, const Node& step, const View& indexed, const Address& start,
                                     Label failure) {
  Emitter& emitter = memory.emitter;
  const std::int64_t item = item_size(memory.graph.dtype(indexed));
  std::vector<Address> starts(static_cast<std::size_t>(element_count(step.inputs[1].shape)), start);
  graph::View rest{indexed.buffer, 0, indexed.shape, indexed.strides};
  for (int axis = 0; axis + 1 < std::ssize(step.inputs); ++axis) {
    rest.shape[axis] = 1;
    for (std::size_t i = 0; const Element& index : elements_of(memory, step.inputs[axis + 1])) {
      const Value position = emitter.index(index.value, memory.extent(indexed, axis), failure);
      starts[i] = emitter.advance(starts[i], position, indexed.strides[axis] * item);
      ++i;
    }
  }
  std::vector<Address> addresses;
  for (const Address& each : starts) {
    for (const std::int64_t offset : offsets_of(rest)) addresses.push_back(each + offset * item);
  }
  return addresses;
}

Row gather(GraphMemory& memory, const Node& step, Label failure) {
  const View& source = step.inputs[0];
  Row row;
  for (const Address& address : choose_elements(memory, step, source, memory.for_reading(source), failure)) {
    row.push_back({load_element(memory.emitter, address, memory.graph.dtype(source))});
  }
  return row;
}

void scatter(GraphMemory& memory, const Node& step, Label failure) {
  Emitter& emitter = memory.emitter;
  const DType dtype = memory.graph.dtype(step.output);
  const std::vector<Element> values = elements_of(memory, step.inputs[0]);
  const std::vector<Address> places =
      choose_elements(memory, step, step.output, memory.for_reading(step.output), failure);
  memory.for_writing(step.output);
  for (std::size_t i = 0; i < places.size(); ++i) {
    Element value = values[i];
    if (step.kernel == Kernel::ScatterAdd) {
      value =
          compute(emitter, {Kernel::Add, 2, {dtype, dtype}, dtype}, {load_element(emitter, places[i], dtype), value});
    }
    store_element(emitter, places[i], value, dtype);
  }
}

void check(GraphMemory& memory, const Node& step, Label failure) {
  const std::vector<Element> seen = elements_of(memory, step.inputs[0]);
  const std::vector<Element> expected = elements_of(memory, step.inputs[1]);
  for (std::size_t i = 0; i < seen.size(); ++i) {
    const bool must_hold =
        memory.graph.dtype(step.inputs[0]) == DType::Bool && memory.emitter.known(expected[i].value) == 1;
    const Value differs = memory.graph.dtype(step.inputs[0]) != DType::Bool
                              ? memory.emitter.compare(Test::NotEqual, seen[i].value, expected[i].value)
                          : must_hold ? memory.emitter.negate(seen[i].value)
                                      : seen[i].value;
    memory.emitter.branch(differs, failure);
  }
}

}  // namespace

bool can_unroll(const Graph& graph, const Node& step, std::int64_t limit) {
  if (step.call != nullptr) return false;
  const auto is_small = [](const View& view, std::int64_t most) {
    const std::int64_t count = element_count(view.shape);
    return count > 0 && count <= most && view.is_fixed();
  };
  const Kernel kernel = step.kernel;
  if (is_check(step)) return is_small(step.inputs[0], limit) && !is_inexact(graph.dtype(step.inputs[0]));
  if (is_scatter(step)) return is_small(step.inputs[0], limit);
  if (!is_small(step.output, limit)) return false;
  if (is_elementwise(kernel) || kernel == Kernel::Gather) return true;
  const std::int64_t outputs = element_count(step.output.shape);
  if (is_reduction(kernel))
    return !gives_positions(kernel) && is_small(step.inputs[0], std::min(limit, cpu::max_ordered_terms * outputs));
  if (!is_matmul(kernel) || (kernel == Kernel::BothStrongMatmul && !is_float(graph.dtype(step.output))) ||
      !step.inputs[0].is_fixed())
    return false;
  const std::int64_t depth = step.inputs[0].shape.back();
  const Shape& shape = step.output.shape;
  const bool keeps_bits = cpu::adds_in_order(outputs_of_one_product(step), depth) ||
                          (kernel != Kernel::Matmul && is_float(graph.dtype(step.output)) &&
                           cpu::gates_in_order(shape[shape.size() - 2], shape.back(), depth));
  return depth > 0 && keeps_bits && depth * outputs <= cpu::max_shallow_depth * limit;
}

std::int64_t unrolling_limit(const Graph& graph, std::int64_t examples) {
  const auto total = [&](std::int64_t limit) {
    std::int64_t sum = 0;
    for (const Node& step : graph.nodes) sum += can_unroll(graph, step, limit) ? element_count(step.output.shape) : 0;
    return sum;
  };
  const auto is_batch_of_tangents = [](const Node& step) {
    return step.kernel == Kernel::StrongMatmul && step.output.shape.size() > 2;
  };
  const std::int64_t allowance = std::ranges::any_of(graph.nodes, is_batch_of_tangents) ? tangent_allowance : 1;
  const std::int64_t bundled = std::max(examples, allowance) * max_unrolled;
  if (examples > 1 && examples <= max_unrolled_examples && total(bundled) <= max_bundled_in_graph) return bundled;
  std::int64_t limit = allowance * max_unrolled;
  while (limit > 1 && total(limit) > allowance * max_unrolled_in_graph) limit /= 2;
  return limit;
}

bool suits_vectors(const Graph& graph, std::span<const Place> places, std::int64_t limit) {
  constexpr std::int64_t cost_of_regrouping = 4;
  for (BufferId buffer = 0; buffer < std::ssize(places); ++buffer) {
    const Buffer& described = graph.buffers[buffer];
    const bool is_held =
        places[buffer].address.base == Value::None && is_one_of(described.role, Role::Input, Role::Result);
    if (places[buffer].lanes.extent > 0 || (is_held && described.size >= fewest_in_vectors)) return false;
  }
  std::int64_t gain = 0;
  for (const Node& step : graph.nodes) {
    if (!can_unroll(graph, step, limit)) continue;
    const std::int64_t count = element_count(step.output.shape);
    gain += is_aligned(graph, step) ? count : count > 1 ? -cost_of_regrouping * count : 0;
  }
  return gain > 0;
}

void unroll(GraphMemory& memory, const Node& step, Label failure) {
  const Kernel kernel = step.kernel;
  if (is_check(step)) return check(memory, step, failure);
  if (is_scatter(step)) return scatter(memory, step, failure);
  if (is_elementwise(kernel)) return memory.write_all(step.output, map(memory, step, failure));
  if (kernel == Kernel::Gather) return memory.write_all(step.output, gather(memory, step, failure));
  memory.write_all(step.output, is_matmul(kernel) ? multiply(memory, step) : reduce(memory, step));
}

}  // namespace rp::flow
