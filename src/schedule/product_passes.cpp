// The passes that rewrite matrix products.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "graph/views.h"
#include "schedule/passes.h"

namespace rp::schedule {
namespace {

using cpu::Kernel;
using graph::BufferId;
using graph::Graph;
using graph::Node;
using graph::Role;
using graph::View;

constexpr std::int64_t max_merged_extent = 512;  // Past this, a longer product is no faster and only takes memory.
constexpr std::int64_t max_thin_extent = 64;
constexpr int min_products = 3;

// The node that fills `view`'s temporary for one reader only, or -1.
int private_producer(const Graph& graph, const std::vector<Usage>& usage, const View& view, int reader) {
  const Usage& use = usage[view.buffer];
  const graph::Buffer& buffer = graph.buffers[view.buffer];
  if (buffer.role != Role::Temporary || use.writes != 1 || use.readers != 1 || use.last_write >= reader) return -1;
  return graph::covers(graph.nodes[use.last_write].output, buffer) && graph::covers(view, buffer) ? use.last_write : -1;
}

class ProductMerger {
 public:
  explicit ProductMerger(Graph& graph) : graph_(graph), usage_(find_usage(graph)), dropped_(graph.buffers.size()) {}

  bool run() {
    for (const std::vector<int>& terms : find_sums()) merge_terms(terms);
    for (const std::vector<int>& products : find_row_runs()) merge_rows(products);
    if (replacements_.empty()) return false;
    std::vector<Node> nodes;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      if (const auto replaced = replacements_.find(index); replaced != replacements_.end()) {
        std::ranges::move(replaced->second, std::back_inserter(nodes));
      } else if (omit_dropped_terms(graph_.nodes[index])) {
        nodes.push_back(std::move(graph_.nodes[index]));
      }
    }
    graph_.nodes = std::move(nodes);
    return true;
  }

 private:
  DType dtype(const View& view) const { return graph_.buffers[view.buffer].dtype; }
  bool is_final(const View& view, int node) const { return usage_[view.buffer].last_write < node; }
  bool is_plain_product(const Node& node) const {
    return node.kernel == Kernel::Matmul && node.output.shape.size() == 2 && is_float(dtype(node.output)) &&
           node.inputs[0].shape[1] > 0;
  }

  // Copying such a product's factors costs less than adding its result to a total.
  bool is_thin(const Node& node) const {
    if (!is_plain_product(node)) return false;
    const Shape& shape = node.output.shape;
    const std::int64_t depth = node.inputs[0].shape[1];
    return depth <= max_thin_extent && depth * (shape[0] + shape[1]) <= 2 * shape[0] * shape[1];
  }

  // Lists of thin products that are only added together, in the order of their last nodes.
  std::vector<std::vector<int>> find_sums() const {
    std::vector<int> root(graph_.nodes.size());
    std::iota(root.begin(), root.end(), 0);
    std::vector<std::vector<int>> sums;
    std::map<int, std::pair<std::size_t, std::int64_t>> open;  // By root: a place in `sums`, and its depth so far.
    for (int index = static_cast<int>(root.size()) - 1; index >= 0; --index) {
      const Node& node = graph_.nodes[index];
      if (node.kernel == Kernel::Add && node.inputs[0].buffer != node.inputs[1].buffer) {
        for (const View& term : node.inputs) {
          const int producer = private_producer(graph_, usage_, term, index);
          if (producer >= 0 && graph_.nodes[producer].output == term) root[producer] = root[index];
        }
      } else if (root[index] != index && is_thin(node)) {
        auto& [sum, depth] = open[root[index]];
        if (depth == 0) {
          sum = sums.size();
          sums.emplace_back();
        }
        sums[sum].push_back(index);
        depth += node.inputs[0].shape[1];
        if (depth >= max_merged_extent) depth = 0;
      }
    }
    std::erase_if(sums, [](const std::vector<int>& terms) { return terms.size() < min_products; });
    for (std::vector<int>& terms : sums) std::ranges::reverse(terms);
    std::ranges::reverse(sums);
    return sums;
  }

  // Joins one factor of each term along the inner axis, by copies that run where the terms did.
  View stack(const std::vector<int>& terms, int factor) {
    const int inner = 1 - factor;
    std::vector<View> parts;
    for (const int term : terms) parts.push_back(graph_.nodes[term].inputs[factor]);
    const bool lasting =
        std::ranges::equal(parts, terms, [&](const View& part, int term) { return is_final(part, term); });
    if (const auto known = stacks_.find({parts[0].buffer, parts[0].offset});
        lasting && known != stacks_.end() && known->second.parts == parts && known->second.inner == inner) {
      return known->second.whole;
    }
    Shape shape = parts[0].shape;
    shape[inner] = 0;
    for (const View& part : parts) shape[inner] += part.shape[inner];
    View whole = graph::dense_view(add_temporary(graph_, dtype(parts[0]), element_count(shape)), shape);
    if (parts[0].strides[0] == 1) whole.strides = {1, shape[1] == 1 ? 0 : shape[0]};
    std::int64_t offset = 0;
    for (std::size_t term = 0; term < terms.size(); ++term) {
      View target{whole.buffer, offset, parts[term].shape, whole.strides};
      graph::normalise(target);
      offset += parts[term].shape[inner] * whole.strides[inner];
      replacements_[terms[term]].push_back({Kernel::Copy, {parts[term]}, target});
    }
    if (lasting) stacks_[{parts[0].buffer, parts[0].offset}] = {parts, inner, whole};
    return whole;
  }

  // The last term becomes the sum of all, and the others drop out.
  void merge_terms(const std::vector<int>& terms) {
    const View left = stack(terms, 0);
    const View right = stack(terms, 1);
    for (const int term : terms) {
      dropped_[graph_.nodes[term].output.buffer] = term != terms.back();
      replacements_.try_emplace(term);
    }
    replacements_[terms.back()].push_back({Kernel::Matmul, {left, right}, graph_.nodes[terms.back()].output});
  }

  // Returns false if nothing is left of the node.
  bool omit_dropped_terms(Node& node) {
    if (node.kernel != Kernel::Add) return true;
    if (std::erase_if(node.inputs, [&](const View& term) { return dropped_[term.buffer]; }) > 0) {
      node.kernel = Kernel::Copy;
    }
    if (node.inputs.empty()) dropped_[node.output.buffer] = true;
    return !node.inputs.empty();
  }

  // The stride between rows if `next` starts where `rows` would go on after `count` views like it, or else zero.
  static std::int64_t continuing_stride(const View& rows, std::int64_t count, const View& next) {
    const std::int64_t distance = next.offset - rows.offset;
    const std::int64_t stride = distance / (count * rows.shape[0]);
    const bool continues = next.shape == rows.shape && next.strides == rows.strides &&
                           distance == stride * count * rows.shape[0] &&
                           (rows.shape[0] == 1 || stride == rows.strides[0]);
    return continues ? stride : 0;
  }

  // Lists of products of one matrix with successive rows of another.
  std::vector<std::vector<int>> find_row_runs() const {
    std::vector<std::vector<int>> runs;
    std::map<std::pair<BufferId, BufferId>, std::size_t> open;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      if (!is_plain_product(node) || node.output.shape[0] > max_thin_extent || replacements_.contains(index)) continue;
      if (!is_final(node.inputs[0], index) || !is_final(node.inputs[1], index)) continue;
      const auto [entry, is_new] = open.try_emplace({node.inputs[0].buffer, node.inputs[1].buffer}, runs.size());
      if (!is_new && extends(runs[entry->second], node)) {
        runs[entry->second].push_back(index);
      } else {
        entry->second = runs.size();
        runs.push_back({index});
      }
    }
    std::erase_if(runs, [](const std::vector<int>& products) { return products.size() < min_products; });
    return runs;
  }

  std::int64_t row_stride(const std::vector<int>& run) const {
    return continuing_stride(graph_.nodes[run[0]].inputs[0], 1, graph_.nodes[run[1]].inputs[0]);
  }

  bool extends(const std::vector<int>& run, const Node& node) const {
    const Node& first = graph_.nodes[run[0]];
    const std::int64_t stride = continuing_stride(first.inputs[0], std::ssize(run), node.inputs[0]);
    return stride != 0 && (run.size() == 1 || stride == row_stride(run)) && node.inputs[1] == first.inputs[1] &&
           std::ssize(run) * first.output.shape[0] < max_merged_extent;
  }

  void merge_rows(const std::vector<int>& run) {
    const Node& first = graph_.nodes[run[0]];
    View left = first.inputs[0];
    left.shape[0] *= std::ssize(run);
    left.strides[0] = row_stride(run);
    const Shape shape{left.shape[0], first.output.shape[1]};
    const BufferId all = add_temporary(graph_, dtype(left), element_count(shape));
    replacements_[run[0]].push_back({Kernel::Matmul, {left, first.inputs[1]}, graph::dense_view(all, shape)});
    View rows = graph::dense_view(all, first.output.shape);
    for (const int product : run) {
      replacements_[product].push_back({Kernel::Copy, {rows}, graph_.nodes[product].output});
      rows.offset += element_count(rows.shape);
    }
  }

  struct Stack {
    std::vector<View> parts;
    int inner;
    View whole;
  };

  Graph& graph_;
  std::vector<Usage> usage_;
  std::vector<bool> dropped_;  // By buffer: terms that another now includes.
  std::map<int, std::vector<Node>> replacements_;
  std::map<std::pair<BufferId, std::int64_t>, Stack> stacks_;  // By where the first part starts.
};

}  // namespace

bool merge_products(Graph& graph) {
  return std::ranges::count(graph.nodes, Kernel::Matmul, &Node::kernel) >= min_products && ProductMerger(graph).run();
}

void retarget_products(Graph& graph) {
  if (std::ranges::count(graph.nodes, Kernel::Matmul, &Node::kernel) == 0) return;
  const std::vector<Usage> usage = find_usage(graph);
  std::vector<bool> done(graph.nodes.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& copy = graph.nodes[index];
    if (copy.kernel != Kernel::Copy) continue;
    const graph::Buffer& target = graph.buffers[copy.output.buffer];
    const int producer = private_producer(graph, usage, copy.inputs[0], index);
    if (producer < 0 || graph.nodes[producer].kernel != Kernel::Matmul || target.role == Role::Input ||
        usage[copy.output.buffer].writes != 1 || target.dtype != graph.buffers[copy.inputs[0].buffer].dtype) {
      continue;
    }
    const std::optional<View> output = graph::translate(graph.nodes[producer].output, copy.inputs[0], copy.output);
    if (!output || (output->strides.back() != 1 && output->strides[output->shape.size() - 2] != 1)) continue;
    graph.nodes[producer].output = *output;
    done[index] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return done[&node - graph.nodes.data()]; });
}

void transpose_shared_factors(Graph& graph) {
  if (std::ranges::count(graph.nodes, Kernel::Matmul, &Node::kernel) < min_products) return;
  const std::vector<Usage> usage = find_usage(graph);
  std::map<std::pair<BufferId, std::int64_t>, std::vector<int>> users;  // By where the factor starts.
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (node.kernel != Kernel::Matmul || node.output.shape.size() != 2 || node.output.shape[0] == 1) continue;
    const View& factor = node.inputs[1];
    if (factor.strides[1] <= 1 || factor.shape[0] == 0 || usage[factor.buffer].last_write >= index) continue;
    std::vector<int>& products = users[{factor.buffer, factor.offset}];
    if (products.empty() || graph.nodes[products[0]].inputs[1] == factor) products.push_back(index);
  }
  Insertions copies;
  for (const auto& [start, products] : users) {
    if (products.size() < min_products) continue;
    View& factor = graph.nodes[products[0]].inputs[1];
    copies.emplace_back(products[0], copy_aside(graph, factor));
    for (const int product : products) graph.nodes[product].inputs[1] = factor;
  }
  std::ranges::sort(copies, {}, &Insertions::value_type::first);
  insert_nodes(graph, std::move(copies));
}

}  // namespace rp::schedule
