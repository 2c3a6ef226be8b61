#include "graph/passes/stretch.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "graph/call.h"
#include "graph/passes/passes.h"
#include "graph/views.h"
#include "reprise/tensor.h"

namespace rp::graph {
namespace {

using flow::ScalarId;

// A temporary has room for its greatest extents, but only this much more than the arrays that it comes from.
constexpr std::int64_t most_spare_elements = std::int64_t{1} << 22;
constexpr int label_count = 2 * max_rank;

// Until `finish`, a view's symbols are positions in `candidates_`, and its shape and strides are the recorded ones.
class Stretcher {
 public:
  explicit Stretcher(Graph& graph) : graph_(graph), nodes_(graph.nodes), layouts_(graph.buffers.size()) {}

  void add(const VaryingArray& varying) {
    const flow::Array& array = *varying.array;
    View layout = normalised({varying.buffer, 0, varying.recorded, array.strides});
    const bool is_empty = element_count(layout.shape) == 0;
    for (int axis = 0; axis < array.shape.size(); ++axis) {
      if (array.extents[axis] == ScalarId::None) continue;
      const std::int64_t recorded = layout.shape[axis];
      const auto known = std::ranges::find_if(candidates_, [&](const Candidate& other) {
        return other.scalar == array.extents[axis] && other.recorded == recorded;
      });
      const auto symbol = static_cast<Symbol>(known - candidates_.begin());
      if (known == candidates_.end())
        candidates_.push_back({array.extents[axis], symbol, recorded, array.shape[axis], array.shape[axis]});
      // In overlapping windows, a view of one axis may look like a view of another.
      const bool is_rigid = is_empty || layout.strides[axis] == 0 ||
                            (std::ranges::count(layout.shape, recorded) > 1 && !is_injective(without_repeats(layout)));
      join(symbol, is_rigid ? 0 : symbol);
      layout.symbols.set(axis, symbol);
      leader(symbol).most = std::min(leader(symbol).most, array.shape[axis]);
    }
    largest_ = std::max(largest_, element_count(array.shape));
    layouts_[varying.buffer] = std::move(layout);
  }

  void infer(const Reliance& reliance) {
    has_sole_lengths_ = reliance.has_sole_lengths;
    for (Symbol symbol = 1; has_sole_lengths_ && symbol < std::ssize(candidates_); ++symbol)
      join(symbol, sole_symbol(candidates_[symbol].recorded).value_or(symbol));
    for (std::size_t position = 0; position < nodes_.size(); ++position) {
      join_stages(position);
      infer(nodes_[position]);
    }
    for (const BufferId buffer : reliance.rigid) pin(buffer);
    if (has_sole_lengths_) pin_lengths_in_fixed_axes();
    for (std::int64_t symbol = 1; reliance.copies_lengths && symbol < std::ssize(candidates_); ++symbol) {
      if (std::ranges::count(unbound_, candidates_[symbol].recorded) > 0) join(symbol, 0);
    }
  }

  Extents finish() {
    for (BufferId buffer = 0; buffer < std::ssize(layouts_); ++buffer) {
      if (varies(buffer) && is_stretched_temporary(buffer)) limit(*layouts_[buffer]);
    }
    for (std::int64_t symbol = 1; symbol < std::ssize(candidates_); ++symbol) require(symbol);
    for (BufferId buffer = 0; buffer < std::ssize(layouts_); ++buffer) {
      if (!layouts_[buffer] || layouts_[buffer]->is_fixed()) continue;
      const auto part = std::make_shared<View>(*layouts_[buffer]);
      graph_.buffers[buffer].part = part;
      resize(*part);
      if (!is_stretched_temporary(buffer)) continue;
      std::int64_t& size = graph_.buffers[buffer].size = 1;
      for (const std::int64_t axis : axes_by_stride(*layouts_[buffer])) {
        part->strides[static_cast<int>(axis)] = std::exchange(size, size * part->shape[static_cast<int>(axis)]);
      }
    }
    for (Node& step : nodes_) {
      for (View& input : step.inputs) relocate(input);
      if (!is_check(step)) relocate(step.output);
    }
    graph_.nodes = std::move(nodes_);
    return std::move(extents_);
  }

 private:
  // The first stands for the recorded extent, whatever that is.
  struct Candidate {
    ScalarId scalar = ScalarId::None;
    std::int64_t joined_to = 0;  // Itself or an earlier one.
    std::int64_t recorded = 0;
    std::int64_t declared_most = 0;
    std::int64_t most = 0;
    std::int64_t least = 0;
    Symbol name = fixed;  // As in a finished view.
  };

  Candidate& leader(std::int64_t symbol) {
    while (candidates_[symbol].joined_to != symbol) symbol = candidates_[symbol].joined_to;
    return candidates_[symbol];
  }

  void join(std::int64_t a, std::int64_t b) {
    const auto [kept, joining] = std::minmax({&leader(a), &leader(b)});
    joining->joined_to = kept->joined_to;
    kept->most = std::min(kept->most, joining->most);
    kept->least = std::max(kept->least, joining->least);
  }

  void pin(BufferId buffer) {
    const std::optional<View>& layout = layouts_[buffer];
    for (int axis = 0; layout && axis < layout->shape.size(); ++axis) join(layout->symbols[axis], 0);
  }

  std::optional<Symbol> sole_symbol(std::int64_t extent) const {
    const auto found = std::ranges::find(candidates_.begin() + 1, candidates_.end(), extent, &Candidate::recorded);
    if (!has_sole_lengths_ || found == candidates_.end()) return std::nullopt;
    return static_cast<Symbol>(found - candidates_.begin());
  }

  // A rule may have merged an axis that varies with another.
  void pin_lengths_in_fixed_axes() {
    for (Node& step : nodes_) {
      each_axis(step, [&](const View& view, int axis, int /*label*/) {
        for (Symbol symbol = 1; view.symbols[axis] == fixed && symbol < std::ssize(candidates_); ++symbol) {
          if (view.shape[axis] % std::max<std::int64_t>(candidates_[symbol].recorded, 1) == 0) join(symbol, 0);
        }
      });
    }
  }

  // Forgets the symbols of a buffer that have been pinned, and says whether it has any left.
  bool varies(BufferId buffer) {
    std::optional<View>& layout = layouts_[buffer];
    if (!layout || layout->is_fixed()) return false;
    for (int axis = 0; axis < layout->shape.size(); ++axis) {
      if (leader(layout->symbols[axis]).joined_to == 0) layout->symbols.set(axis, fixed);
    }
    return !layout->is_fixed();
  }

  // A large array is reduced by way of rows, whose length was chosen to divide its own. This takes it in one step.
  void join_stages(std::size_t position) {
    const Node& first = nodes_[position];
    const bool may_be_staged = is_sum(first.kernel) || is_one_of(first.kernel, Kernel::Max, Kernel::Min);
    if (!may_be_staged || position + 1 == nodes_.size() || !varies(first.inputs[0].buffer)) return;
    Node& second = nodes_[position + 1];
    const View& rows = first.inputs[0];
    const View whole = dense_view(rows.buffer, layouts_[rows.buffer]->shape);
    const auto reads_partial = [&](const Node& step) {
      return std::ranges::count(step.inputs, first.output.buffer, &View::buffer) > 0;
    };
    if (second.kernel != first.kernel || second.inputs[0] != first.output || element_count(second.output.shape) != 1 ||
        rows.shape == whole.shape || rows != dense_view(rows.buffer, rows.shape) ||
        element_count(rows.shape) != element_count(whole.shape) || whole.strides != layouts_[rows.buffer]->strides ||
        graph_.buffers[first.output.buffer].role != Role::Temporary ||
        std::ranges::count_if(nodes_, reads_partial) != 1) {
      return;
    }
    second.inputs[0] = whole;
    second.output.shape = Shape::filled(whole.shape.size(), 1);
    second.output.strides = Strides::filled(whole.shape.size(), 0);
    nodes_.erase(nodes_.begin() + static_cast<std::ptrdiff_t>(position));
  }

  // Each axis of the buffer that varies must be an axis of the view.
  bool find_axes(View& view) {
    if (!varies(view.buffer)) return true;
    const View& layout = *layouts_[view.buffer];
    for (int axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.symbols[axis] == fixed) continue;
      int matches = 0;
      for (int own = 0; own < view.shape.size(); ++own) {
        if (view.shape[own] != layout.shape[axis] || view.strides[own] != layout.strides[axis]) continue;
        matches += view.symbols[own] == fixed ? 1 : 2;
        view.symbols.set(own, layout.symbols[axis]);
      }
      if (matches != 1) return false;
    }
    return !is_stretched_temporary(view.buffer) || keeps_its_form(view, layout);
  }

  // False if walking the view runs off the end of an axis that varies, so that no strides would fit other extents.
  static bool keeps_its_form(const View& view, const View& layout) {
    View wider = layout;
    for (std::int64_t step = 1; const std::int64_t number : axes_by_stride(layout)) {
      const auto axis = static_cast<int>(number);
      wider.strides[axis] = step;
      step = step * layout.shape[axis] + (layout.symbols[axis] != fixed ? 1 : 0);
    }
    return translate(view, layout, wider).has_value();
  }

  template <class Visit>
  static void each_axis(Node& step, const Visit& visit) {
    for (std::size_t operand = 0; operand <= step.inputs.size(); ++operand) {
      View& view = operand < step.inputs.size() ? step.inputs[operand] : step.output;
      for (int axis = 0; axis < view.shape.size(); ++axis) {
        if (view.shape[axis] != 1) visit(view, axis, label_of(step, operand, axis));
      }
    }
  }

  void infer(Node& step) {
    for (const View& input : step.inputs) {
      if (!layouts_[input.buffer]) layouts_[input.buffer] = View();  // What has been read can no longer be moved.
    }
    const BufferId target = step.output.buffer;
    const bool is_fresh = !is_check(step) && !layouts_[target] && graph_.buffers[target].role == Role::Temporary &&
                          covers(step.output, graph_.buffers[target]) && step.output.offset == 0;
    for (View& input : step.inputs) {
      if (!find_axes(input)) pin(input.buffer);
    }
    if (!is_check(step) && !find_axes(step.output)) pin(target);
    if (step.call != nullptr && !is_elementwise(step)) return;  // Its own nodes have said all.

    std::array<std::optional<Symbol>, label_count> symbols;
    each_axis(step, [&](const View& view, int axis, int label) {
      if (label == no_label) join(view.symbols[axis], 0);
      if (label == no_label || view.strides[axis] == 0 || (is_fresh && &view == &step.output)) return;
      join(symbols[label].value_or(view.symbols[axis]), view.symbols[axis]);
      symbols[label] = view.symbols[axis];
    });
    const bool chooses = info(step.kernel).picks;
    each_axis(step, [&](View& view, int axis, int label) {
      if (label != no_label && !symbols[label]) symbols[label] = sole_symbol(view.shape[axis]);
      if (step.inputs.empty() || (label != no_label && !symbols[label])) unbound_.push_back(view.shape[axis]);
      if (label == no_label) return;
      view.symbols.set(axis, symbols[label].value_or(fixed));
      if (chooses && step.output.shape[axis] == 1) leader(view.symbols[axis]).least = 1;
    });
    if (!is_check(step) && !layouts_[target]) layouts_[target] = is_fresh ? step.output : View();
  }

  bool is_stretched_temporary(BufferId buffer) const {
    return graph_.buffers[buffer].role == Role::Temporary && layouts_[buffer] && !layouts_[buffer]->is_fixed();
  }

  void limit(const View& layout) {
    while (true) {
      double size = 1;
      Candidate* longest = nullptr;
      for (int axis = 0; axis < layout.shape.size(); ++axis) {
        Candidate& symbol = leader(layout.symbols[axis]);
        const bool varies = symbol.joined_to != 0;
        size *= static_cast<double>(varies ? symbol.most : layout.shape[axis]);
        if (varies && symbol.most > symbol.recorded && (longest == nullptr || symbol.most > longest->most)) {
          longest = &symbol;
        }
      }
      if (longest == nullptr || size <= static_cast<double>(largest_ + most_spare_elements)) return;
      longest->most = std::max(longest->most / 2, longest->recorded);
    }
  }

  void require(std::int64_t position) {
    Candidate& symbol = candidates_[position];
    const Candidate& first = leader(position);
    if (first.joined_to == 0) {
      extents_.requirements.push_back({symbol.scalar, ScalarId::None, symbol.recorded, symbol.recorded});
    } else if (&first != &symbol) {
      extents_.requirements.push_back({symbol.scalar, first.scalar});
    } else {
      extents_.scalars.push_back(symbol.scalar);
      symbol.name = ++graph_.symbol_count;
      if (symbol.least > 0 || symbol.most < symbol.declared_most) {
        extents_.requirements.push_back({symbol.scalar, ScalarId::None, symbol.least, symbol.most});
      }
    }
  }

  void resize(View& view) {
    for (int axis = 0; axis < view.shape.size(); ++axis) {
      const Candidate& symbol = leader(view.symbols[axis]);
      view.symbols.set(axis, symbol.name);
      if (symbol.name != fixed) view.shape[axis] = symbol.most;
    }
  }

  void relocate(View& view) {
    resize(view);
    if (!is_stretched_temporary(view.buffer)) return;
    const View& recorded = *layouts_[view.buffer];
    const auto moved = [&](std::int64_t offset) {
      std::int64_t result = 0;
      for (int axis = 0; axis < recorded.shape.size(); ++axis) {
        if (recorded.strides[axis] == 0) continue;
        result +=
            offset / recorded.strides[axis] % recorded.shape[axis] * graph_.buffers[view.buffer].part->strides[axis];
      }
      return result;
    };
    for (std::int64_t& stride : view.strides) stride = moved(view.offset + stride) - moved(view.offset);
    view.offset = moved(view.offset);
  }

  Graph& graph_;
  std::vector<Node> nodes_;
  std::vector<std::optional<View>> layouts_;  // By buffer, once it is known which of its axes vary.
  std::vector<Candidate> candidates_{1};
  std::vector<std::int64_t> unbound_;  // The extents of the axes that follow no operand's.
  std::int64_t largest_ = 0;
  bool has_sole_lengths_ = false;
  Extents extents_;
};

}  // namespace

int label_of(const Node& step, std::size_t operand, int axis) {
  const Kernel kernel = step.kernel;
  if (is_check(step)) return no_label;
  if (is_elementwise(step) || is_reduction(kernel)) return axis;
  if (is_one_of(family(kernel), Family::Scan, Family::Sort)) return axis;
  if (kernel == Kernel::Nonzero) return step.inputs[0].shape == step.output.shape ? axis : no_label;
  if (kernel == Kernel::Borrowed) return axis < step.inputs[0].shape.size() ? axis : no_label;
  if (is_matmul(kernel)) {
    const int rank = step.output.shape.size();
    return (operand == 0 && axis == rank - 1) || (operand == 1 && axis == rank - 2) ? rank : axis;
  }
  if (kernel != Kernel::Gather && !is_scatter(step)) return no_label;
  if (operand != (kernel == Kernel::Gather ? 0 : step.inputs.size())) return axis;
  const auto indexed = static_cast<int>(step.inputs.size()) - 1;
  return axis < indexed ? max_rank + axis : step.inputs[1].shape.size() + axis - indexed;
}

Extents stretch(Graph& graph, std::span<const VaryingArray> arrays, bool elastic, const Reliance& reliance) {
  if (elastic && !arrays.empty()) {
    Stretcher stretcher(graph);
    for (const VaryingArray& array : arrays) stretcher.add(array);
    stretcher.infer(reliance);
    return stretcher.finish();
  }
  Extents extents;
  for (const auto& [buffer, array, recorded] : arrays) {
    for (int axis = 0; axis < recorded.size(); ++axis) {
      if (!array->varies(axis)) continue;
      extents.requirements.push_back({array->extents[axis], ScalarId::None, recorded[axis], recorded[axis]});
    }
  }
  return extents;
}

}  // namespace rp::graph
