#include "flow/adjoint/adjoint.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "flow/adjoint/activity.h"
#include "flow/adjoint/recipes.h"
#include "flow/adjoint/shortcuts.h"
#include "graph/views.h"
#include "ops/strong_zeros.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

namespace rp::flow {
namespace {

using Kind = Adjoint::Link::Kind;

constexpr BufferId none = -1;
// A smaller value does not pay for keeping a large array.
constexpr std::int64_t min_kept_elements = 16;
constexpr std::int64_t max_windows = 256;  // Each is a step.

View in_buffer(View view, BufferId buffer) {
  view.buffer = buffer;
  return view;
}

View transposed(View view) {
  const int rank = view.shape.size();
  for (Shape* list : {&view.shape, &view.strides}) std::swap((*list)[rank - 2], (*list)[rank - 1]);
  const graph::Symbol last = view.symbols[rank - 1];
  view.symbols.set(rank - 1, view.symbols[rank - 2]);
  view.symbols.set(rank - 2, last);
  return view;
}

// Null unless the node stands for an output of a Function.
const Rule* function_rule_of(const Node& node) {
  return application_of(node) != nullptr ? application_of(node)->rule.get() : nullptr;
}

class Differentiator {
 public:
  Differentiator(Graph& forward, const BufferSets& sets, Rules& rules)
      : forward_(forward),
        back_(adjoint_.graph),
        sets_(sets),
        rules_(rules),
        recipes_(forward, sets.unchanging),
        mirrors_(forward.buffers.size(), none),
        counterparts_(mirrors_),
        first_writes_(forward.buffers.size(), forward.nodes.size()) {
    back_.symbol_count = forward.symbol_count;
    sets.active.each([&](std::size_t buffer) { mirrors_[buffer] = link(Kind::Mirror, static_cast<BufferId>(buffer)); });
    find_active_inputs(sets.active);
  }

  Adjoint run() {
    for (now_ = forward_.nodes.size(); now_-- > 0;) {
      const Node& step = forward_.nodes[now_];
      if (!is_check(step) && !step.detached && mirrors_[step.output.buffer] != none) reverse(step);
    }
    for (BufferId buffer = 0; buffer < std::ssize(mirrors_); ++buffer) {
      if (mirrors_[buffer] != none && forward_.buffers[buffer].role == Role::Result)
        clear(mirror(used_part(forward_, buffer)));
    }
    take_shortcuts(back_);
    save_what_is_read();
    return std::move(adjoint_);
  }

 private:
  struct Saving {
    View source;
    std::size_t when;  // The number of steps that have run.
    View saved;
  };

  void find_active_inputs(const BitSet& active) {
    BitSet holders(forward_.buffers.size());
    active.each([&](std::size_t buffer) {
      if (forward_.buffers[buffer].role == Role::Input) holders.insert(buffer);
    });
    for (const Node& step : forward_.nodes) {
      std::uint64_t& inputs = active_inputs_.emplace_back();
      if (is_check(step) || step.detached) continue;
      first_writes_[step.output.buffer] = std::min(first_writes_[step.output.buffer], active_inputs_.size() - 1);
      if (!is_inexact(forward_.dtype(step.output))) continue;
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        if (holders.contains(step.inputs[i].buffer)) inputs |= std::uint64_t{1} << i;
      }
      if (inputs != 0) holders.insert(step.output.buffer);
    }
  }

  bool is_active(std::size_t input) const { return (active_inputs_[now_] >> input & 1) != 0; }

  // Buffers.

  BufferId add_like(BufferId buffer, Role role) {
    back_.buffers.emplace_back(forward_.buffers[buffer]).role = role;
    return static_cast<BufferId>(back_.buffers.size() - 1);
  }

  BufferId link(Kind kind, BufferId buffer) {
    const BufferId id = add_like(buffer, Role::Input);
    if (kind == Kind::Kept) back_.buffers[id].alias_sets = 0;
    adjoint_.links.push_back({kind, buffer, id});
    return id;
  }

  View mirror(const View& view) const { return in_buffer(view, mirrors_[view.buffer]); }

  // A temporary's adjoint starts as strong zeros.
  View make_mirror(const View& view) {
    if (mirrors_[view.buffer] == none) {
      mirrors_[view.buffer] = add_like(view.buffer, Role::Temporary);
      clear(mirror(used_part(forward_, view.buffer)));
    }
    return mirror(view);
  }

  // The values of the forward pass.

  bool is_written_between(BufferId buffer, std::size_t first, std::size_t last) const {
    for (std::size_t position = first; position < last; ++position) {
      const Node& step = forward_.nodes[position];
      if (!is_check(step) && may_share_memory(forward_, step.output.buffer, buffer)) return true;
    }
    return false;
  }

  // What `view` held once `when` steps had run.
  View value(const View& view, std::size_t when) {
    const View source = without_repeats(view);
    const bool is_constant = forward_.buffers[view.buffer].role == Role::Constant;
    const std::int64_t count = element_count(source.shape);
    if (is_constant ||
        (count > 1 && (count < min_kept_elements ? sets_.cheap_to_keep : sets_.unchanging).contains(view.buffer))) {
      BufferId& buffer = counterparts_[view.buffer];
      if (buffer == none) buffer = is_constant ? add_like(view.buffer, Role::Constant) : link(Kind::Kept, view.buffer);
      return in_buffer(view, buffer);
    }
    if (const auto maker = recipes_.maker_of(source); maker && *maker < when) return spread(recomputed(*maker), view);
    for (const Saving& saving : savings_) {
      const auto [first, last] = std::minmax(saving.when, when);
      if (saving.source == source && !is_written_between(view.buffer, first, last)) return spread(saving.saved, view);
    }
    savings_.push_back({source, when, add_buffer(back_, Role::Input, forward_.dtype(view), source)});
    return spread(savings_.back().saved, view);
  }
  View recomputed(std::size_t maker) {
    if (const auto found = recomputed_.find(maker); found != recomputed_.end()) return found->second;
    const Node& step = forward_.nodes[maker];
    std::vector<View> inputs;
    for (const View& input : step.inputs) inputs.push_back(value(input, maker));
    return recomputed_[maker] = compute(step.kernel, std::move(inputs), forward_.dtype(step.output), step.output);
  }
  View input_value(const Node& step, std::size_t input) { return value(step.inputs[input], now_); }
  View output_value(const Node& step) { return value(step.output, now_ + 1); }

  void save_what_is_read() {
    BitSet used(back_.buffers.size());
    for (const Node& step : back_.nodes) {
      used.insert(step.output.buffer);
      for (const View& input : step.inputs) used.insert(input.buffer);
    }
    std::erase_if(adjoint_.links, [&](const Adjoint::Link& link) { return !used.contains(link.backward); });
    for (BufferId buffer = 0; buffer < std::ssize(back_.buffers); ++buffer) {
      if (!used.contains(buffer)) back_.buffers[buffer] = {};
    }
    std::ranges::stable_sort(savings_, {}, &Saving::when);
    std::vector<Node> steps;
    auto saving = savings_.begin();
    for (std::size_t when = 0; when <= forward_.nodes.size(); ++when) {
      for (; saving != savings_.end() && saving->when == when; ++saving) {
        if (!used.contains(saving->saved.buffer)) continue;
        const View target = add_buffer(forward_, Role::Result, forward_.dtype(saving->source), saving->source);
        steps.push_back({Kernel::Copy, {saving->source}, target});
        adjoint_.links.push_back({Kind::Saved, target.buffer, saving->saved.buffer});
      }
      if (when < forward_.nodes.size() && application_of(forward_.nodes[when]) == nullptr) {
        steps.push_back(std::move(forward_.nodes[when]));
      }
    }
    forward_.nodes = std::move(steps);
    remove_dead_nodes(forward_);
  }

  // Steps of the backward pass.

  // Every gradient here is strong: see `ops/strong_zeros.h`.
  View strong_zero(const View& like, DType dtype) {
    return spread(add_constant(back_, dtype, ops::address_of(ops::strong_zero(dtype))), like);
  }
  void clear(const View& target) {
    back_.nodes.push_back({Kernel::Copy, {strong_zero(target, back_.dtype(target))}, target});
  }

  View compute(Kernel kernel, std::vector<View> inputs, DType dtype, const View& like) {
    View output = add_buffer(back_, Role::Temporary, dtype, like);
    back_.nodes.push_back({kernel, std::move(inputs), output});
    return output;
  }

  // An element that only repeats is computed once.
  View map(Kernel kernel, std::vector<View> inputs, DType dtype) {
    const View whole = inputs[0];
    for (int axis = 0; axis < whole.shape.size(); ++axis) {
      if (std::ranges::any_of(inputs, [&](const View& input) { return input.strides[axis] != 0; })) continue;
      for (View& input : inputs) {
        input.shape[axis] = 1;
        input.symbols.set(axis, graph::fixed);
      }
    }
    const View like = inputs[0];
    return spread(compute(kernel, std::move(inputs), dtype, like), whole);
  }
  View map(Kernel kernel, std::vector<View> inputs) {
    const DType dtype = output_type(kernel, back_.dtype(inputs.back()));
    return map(kernel, std::move(inputs), dtype);
  }

  View times(const View& g, const View& factor) { return map(Kernel::Gate, {g, map(Kernel::Multiply, {g, factor})}); }

  // In single precision, where a small negative number must not vanish into a strong zero.
  View narrowed(const View& g) {
    const DType dtype = is_complex(back_.dtype(g)) ? DType::Complex64 : DType::Float32;
    const View rounded = map(Kernel::Copy, {g}, dtype);
    const View weakened = map(Kernel::Subtract, {rounded, strong_zero(g, dtype)});
    return map(Kernel::Where, {map(Kernel::Equal, {g, strong_zero(g, back_.dtype(g))}), rounded, weakened});
  }

  void accumulate(const View& input, View gradient) {
    const View target = without_repeats(input);
    const DType dtype = forward_.dtype(input);
    if (target != input) gradient = compute(Kernel::StrongSum, {gradient}, back_.dtype(gradient), target);
    if (!graph::is_injective(target)) return accumulate_windows(target, gradient);
    if (item_size(real_type(dtype)) < item_size(real_type(back_.dtype(gradient)))) gradient = narrowed(gradient);
    if (is_complex(dtype) && !is_complex(back_.dtype(gradient))) {
      const View part = map(Kernel::Copy, {gradient}, real_type(dtype));
      gradient = map(Kernel::Gate, {map(Kernel::Complex, {part, part}), map(Kernel::Copy, {part}, dtype)});
    }
    if (mirrors_[input.buffer] == none && graph::covers(target, forward_.buffers[input.buffer])) {
      mirrors_[input.buffer] = add_like(input.buffer, Role::Temporary);
      back_.nodes.push_back({Kernel::Copy, {gradient}, mirror(target)});
      return;
    }
    if (back_.dtype(gradient) != dtype) gradient = map(Kernel::Copy, {gradient}, dtype);
    const View total = make_mirror(target);
    back_.nodes.push_back({Kernel::Add, {total, gradient}, total});
  }

  // Elements that share memory are added to in turn.
  void accumulate_windows(View target, View gradient) {
    const int axis = ops::shortest_axis(target.shape);
    const std::int64_t count = std::exchange(target.shape[axis], 1);
    if (target.symbols[axis] != graph::fixed || count > max_windows) refuse("many windows that overlap");
    const std::int64_t stride = std::exchange(target.strides[axis], 0);
    const std::int64_t gradient_stride = std::exchange(gradient.strides[axis], 0);
    gradient.shape[axis] = 1;
    for (std::int64_t i = 0; i < count; ++i, target.offset += stride, gradient.offset += gradient_stride) {
      accumulate(target, gradient);
    }
  }

  void reverse(const Node& step) {
    if (is_scatter(step)) return reverse_scatter(step);
    if (const Rule* rule = function_rule_of(step)) return reverse_function(step, *rule);
    View g = mirror(step.output);
    const bool adds_in_place = step.kernel == Kernel::Add && step.inputs[0] == step.output;
    const bool overwrites =
        forward_.buffers[step.output.buffer].role == Role::Input || first_writes_[step.output.buffer] < now_;
    if (overwrites && !adds_in_place) {
      back_.nodes.push_back(copy_aside(back_, g));
      clear(mirror(step.output));
    }
    for (std::size_t i = adds_in_place ? 1 : 0; i < step.inputs.size(); ++i) {
      if (!is_active(i) || element_count(step.inputs[i].shape) == 0) continue;
      step.kernel == Kernel::Gather ? reverse_gather(step, g) : accumulate(step.inputs[i], gradient(step, i, g));
    }
  }

  View gradient(const Node& step, std::size_t input, const View& g) {
    if (step.call != nullptr) return through_rule(step, input, g);
    if (step.kernel == Kernel::Copy || step.kernel == Kernel::Add) return g;
    if (is_sum(step.kernel)) return spread(g, step.inputs[0]);
    if (step.kernel == Kernel::Max || step.kernel == Kernel::Min) return through_extreme(step, g);
    if (!is_matmul(step.kernel)) refuse(rp::name(step.kernel));
    return through_product(step, input, g);
  }

  View through_product(const Node& step, std::size_t input, const View& g) {
    const View other = transposed(input_value(step, 1 - input));
    const View& like = step.inputs[input];
    const bool is_other_strong =
        step.kernel == Kernel::BothStrongMatmul || (step.kernel == Kernel::StrongMatmul && input == 1);
    if (!is_other_strong && (input == 0 ? g : other).shape.back() == 1) {
      return times(spread(g, like), spread(other, like));
    }
    const Kernel kernel = is_other_strong ? Kernel::BothStrongMatmul : Kernel::StrongMatmul;
    View product = add_buffer(back_, Role::Temporary, back_.dtype(g), like);
    back_.nodes.push_back(input == 0 ? Node{kernel, {g, other}, product}
                                     : Node{kernel, {transposed(g), transposed(other)}, transposed(product)});
    return product;
  }

  View through_rule(const Node& step, std::size_t input, const View& g) {
    const std::size_t count = step.inputs.size();
    const auto argument = [&](std::size_t i) {
      return i < count ? input_value(step, i) : i == count ? g : output_value(step);
    };
    if (is_elementwise(step)) {
      if (const auto& rule = rules_.of_element(forward_, step, input)) return through_map(step, *rule, g);
    } else if (const auto rule = Rules::of_whole(forward_, step, input)) {
      return through_whole(*rule, argument, static_cast<BufferId>(count))[0];
    }
    const View& like = step.inputs[input];
    Node call{.output = add_buffer(back_, Role::Temporary, forward_.dtype(like), like),
              .call = call_of_rule(*application_of(step), input)};
    for (std::size_t i = 0; i < count + 2; ++i) call.inputs.push_back(argument(i));
    return back_.nodes.emplace_back(std::move(call)).output;
  }

  // Its rule need not be linear, so it runs once, with the gradients of all the outputs, at the last that has one.
  void reverse_function(const Node& step, const Rule& rule) {
    if (std::exchange(last_function_rule_, &rule) == &rule) return;
    if (!std::ranges::all_of(step.inputs, &View::is_fixed)) refuse("a Function of arrays whose length varies");
    const std::size_t input_count = rule.gradients.size();
    const std::size_t saved_count = step.inputs.size() - input_count;
    const std::vector<View> gradients = through_whole(rule, [&](std::size_t i) {
      if (i < saved_count) return input_value(step, input_count + i);
      for (std::size_t position = now_ + 1; position-- > 0;) {
        const Node& node = forward_.nodes[position];
        const bool is_output = function_rule_of(node) == &rule && application_of(node)->output == i - saved_count;
        if (is_output && mirrors_[node.output.buffer] != none) return mirror(node.output);
      }
      const Buffer& unused = rule.graph.buffers[i];
      return strong_zero(graph::dense_view(none, {unused.size}), unused.dtype);
    });
    for (std::size_t i = 0; i < input_count; ++i) {
      const bool has_gradient = gradients[i].buffer != none && element_count(gradients[i].shape) > 0;
      if (is_active(i) && has_gradient) accumulate(step.inputs[i], gradients[i]);
    }
  }

  View through_map(const Node& step, const Rule& rule, const View& g) {
    const std::size_t count = step.inputs.size();
    std::vector<std::optional<View>> views(rule.graph.buffers.size());
    views[count] = g;
    const auto view_of = [&](const graph::View& recorded) {
      const auto id = static_cast<std::size_t>(recorded.buffer);
      const graph::Buffer& buffer = rule.graph.buffers[id];
      if (views[id]) return *views[id];
      if (id > count + 1) return spread(add_constant(back_, buffer.dtype, buffer.bytes.data()), g);
      return views[id].emplace(id < count ? input_value(step, id) : output_value(step));
    };
    for (const graph::Node& node : rule.graph.nodes) {
      std::vector<View> inputs;
      for (const graph::View& recorded : node.inputs) inputs.push_back(view_of(recorded));
      const DType dtype = rule.graph.buffers[node.output.buffer].dtype;
      const bool only_copies = node.kernel == Kernel::Copy && back_.dtype(inputs[0]) == dtype;
      views[node.output.buffer] = only_copies ? inputs[0] : map(node.kernel, inputs, dtype);
    }
    return view_of(rule.gradients[0]);
  }

  // Elements that tie share equally.
  View through_extreme(const Node& step, const View& g) {
    const View& like = step.inputs[0];
    const DType dtype = back_.dtype(g);
    const View chosen =
        map(Kernel::Copy, {map(Kernel::Equal, {input_value(step, 0), spread(output_value(step), like)})}, dtype);
    const View share = map(Kernel::Divide, {chosen, spread(compute(Kernel::Sum, {chosen}, dtype, g), like)});
    const View nothing = strong_zero(like, dtype);
    return map(Kernel::Where, {map(Kernel::Equal, {share, nothing}), nothing, times(spread(g, like), share)});
  }

  // Adds the nodes of a rule, and gives its gradients. It writes to none of its first `only_read` arguments.
  template <class Argument>
  std::vector<View> through_whole(const Rule& rule, const Argument& argument, BufferId only_read = 0) {
    std::vector<BufferId> names(rule.graph.buffers.size(), none);
    const auto rename = [&](View& view) {
      const Buffer& buffer = rule.graph.buffers[view.buffer];
      BufferId& name = names[view.buffer];
      if (name == none && buffer.role == Role::Input) {
        const View held = argument(static_cast<std::size_t>(view.buffer));
        const bool serves = view.buffer < only_read && held == graph::dense_view(held.buffer, held.shape);
        name = serves ? held.buffer : compute(Kernel::Copy, {held}, back_.dtype(held), held).buffer;
      } else if (name == none) {
        name = static_cast<BufferId>(back_.buffers.size());
        back_.buffers.push_back(buffer);
      }
      view = in_buffer(graph::normalised(view), name);
    };
    for (Node node : rule.graph.nodes) {
      std::ranges::for_each(node.inputs, rename);
      rename(node.output);
      back_.nodes.push_back({node.kernel, std::move(node.inputs), std::move(node.output)});
    }
    std::vector<View> gradients = rule.gradients;
    for (View& gradient : gradients) {
      if (gradient.buffer != none) rename(gradient);
    }
    return gradients;
  }

  std::vector<View> with_indices(const Node& step, View first) {
    std::vector<View> inputs{std::move(first)};
    for (std::size_t i = 1; i < step.inputs.size(); ++i) inputs.push_back(input_value(step, i));
    return inputs;
  }

  void reverse_gather(const Node& step, const View& g) {
    if (!graph::is_injective(step.inputs[0])) refuse("indexing of an array whose elements repeat");
    const View total = make_mirror(step.inputs[0]);
    back_.nodes.push_back({Kernel::ScatterAdd, with_indices(step, g), total});
  }

  void reverse_scatter(const Node& step) {
    const View total = mirror(step.output);
    const View& values = step.inputs[0];
    const DType dtype = back_.dtype(total);
    std::optional<View> g;
    if (is_active(0) && element_count(values.shape) > 0)
      g = compute(Kernel::Gather, with_indices(step, total), dtype, values);
    if (step.kernel == Kernel::Scatter) {
      back_.nodes.push_back({Kernel::Scatter, with_indices(step, strong_zero(values, dtype)), total});
      if (g && element_count(step.inputs[1].shape) > 1)
        g = map(Kernel::Where, {survivors(step), *g, strong_zero(values, dtype)});
    }
    if (g) accumulate(values, *g);
  }

  // True for each value of a Scatter that no later one overwrites.
  View survivors(const Node& step) {
    const View& indices = step.inputs[1];
    if (!indices.is_fixed() && indices.shape.size() > 1) refuse("an assignment by indices whose shape varies");
    const View order = add_buffer(back_, Role::Temporary, DType::Int64, indices);
    const View flat = indices.is_fixed() ? graph::dense_view(order.buffer, {element_count(indices.shape)}) : order;
    back_.nodes.push_back({Kernel::Iota, {}, flat});
    const auto rank = static_cast<int>(step.inputs.size()) - 1;
    View indexed{none, 0, ops::slice_of(step.output.shape, 0, rank)};
    for (int axis = 0; axis < rank; ++axis) indexed.symbols.set(axis, step.output.symbols[axis]);
    const View last = compute(Kernel::Scatter, with_indices(step, order), DType::Int64, indexed);
    View survives = map(Kernel::Equal, {order, compute(Kernel::Gather, with_indices(step, last), DType::Int64, order)});
    while (survives.strides.size() < step.inputs[0].shape.size()) survives.strides.push_back(0);
    return spread(survives, step.inputs[0]);
  }

  Graph& forward_;
  Adjoint adjoint_;
  Graph& back_;
  const BufferSets& sets_;
  Rules& rules_;
  const Recipes recipes_;
  // By buffer of the forward graph.
  std::vector<BufferId> mirrors_;       // None until a gradient has arrived.
  std::vector<BufferId> counterparts_;  // Of a Constant, or of an Input that is kept.
  std::vector<std::size_t> first_writes_;
  std::vector<std::uint64_t> active_inputs_;  // By step, a bit for each.
  std::vector<Saving> savings_;
  std::map<std::size_t, View> recomputed_;  // By the position of the maker.
  const Rule* last_function_rule_ = nullptr;
  std::size_t now_ = 0;
};

}  // namespace

Adjoint differentiate(Graph& forward, const BufferSets& sets, Rules& rules) {
  return Differentiator(forward, sets, rules).run();
}

}  // namespace rp::flow
