// Finds sweeps and edges in one pass, in time linear in the number of nodes.
#include "schedule/dependencies.h"

#include <algorithm>
#include <unordered_map>

#include "cpu/long_sums.h"
#include "graph/passes/passes.h"
#include "graph/views.h"

namespace rp::schedule {
namespace {

using graph::Graph;
using graph::Node;
using graph::View;

// A single row longer than this is better cut into tiles than kept whole.
constexpr std::int64_t max_lone_row_length = 1024;
// With more accesses than this to tell apart, a write simply waits for them all.
constexpr std::size_t max_tracked_accesses = 48;

struct PathHash {
  std::size_t operator()(const Path& path) const {
    std::size_t state = 0;
    for (int axis = 0; axis < path.extents.size(); ++axis) {
      state = (state * 1000003 + path.extents[axis]) * 1000003 + path.strides[axis];
    }
    return state;
  }
};

class SweepFinder {
 public:
  SweepFinder(const Graph& graph, std::vector<Path>& paths) : graph_(graph), paths_(paths) {}

  Sweep find(const Node& node) {
    if (can_fail(graph_, node) || !graph::is_injective(node.output)) return {};
    if (is_reduction(node.kernel)) return find_reduction(node);
    if (!is_elementwise(node.kernel)) return {};
    const Shape axes = graph::axes_by_stride(node.output);
    Sweep sweep{SweepKind::Map, element_count(node.output.shape), 0, follow(node.output, axes)};
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const View& view = node.inputs[input];
      sweep.inputs[input] = view.strides == node.output.strides ? sweep.output : follow(view, axes);
    }
    return sweep;
  }

 private:
  PathId follow(const View& view, const Shape& axes) {
    Path path;
    for (const std::int64_t axis : axes) {
      if (view.shape[axis] == 1) continue;
      if (!path.extents.empty() && view.strides[axis] == path.strides.back() * path.extents.back()) {
        path.extents[path.extents.size() - 1] *= view.shape[axis];
      } else {
        path.extents.push_back(view.shape[axis]);
        path.strides.push_back(view.strides[axis]);
      }
    }
    const auto [entry, added] = ids_.try_emplace(path, static_cast<PathId>(paths_.size()));
    if (added) paths_.push_back(path);
    return entry->second;
  }

  Sweep find_reduction(const Node& node) {
    const View& input = node.inputs[0];
    const std::int64_t count = element_count(input.shape);
    const std::int64_t outputs = element_count(node.output.shape);
    if (count <= outputs) return {};
    const Shape axes = graph::axes_by_stride(input);
    const auto is_reduced = [&](std::int64_t axis) { return node.output.shape[axis] == 1; };
    const auto is_kept = [&](std::int64_t axis) { return !is_reduced(axis); };
    Sweep sweep{SweepKind::Rows, count, count / outputs, follow(node.output, axes), {follow(input, axes), -1, -1}};
    const auto in_one_piece = [&] { return paths_[sweep.inputs[0]].extents[0] % sweep.columns == 0; };
    // Floats must meet in the eager kernel's order, which tiles keep only along rows of adjacent elements.
    const bool ordered = is_inexact(graph_.buffers[input.buffer].dtype);
    if (ordered && paths_[sweep.inputs[0]].strides[0] != 1) return {};
    if (std::ranges::is_partitioned(axes, is_reduced) && in_one_piece() &&
        sweep.columns <= (outputs == 1 ? max_lone_row_length : max_row_length)) {
      return sweep;
    }
    if (axes.size() == 1 && cpu::adds_by_leaves(node.kernel, graph_.dtype(input), count, input.strides[axes[0]])) {
      return {SweepKind::Leaves, count, 0, sweep.output, sweep.inputs};
    }
    if (ordered || node.kernel == Kernel::ArgMax || node.kernel == Kernel::ArgMin) return {};
    if (outputs == 1) return {SweepKind::Total, count, 0, sweep.output, sweep.inputs};
    sweep.kind = SweepKind::Columns;
    sweep.columns = outputs;
    const bool dense_output = paths_[sweep.output].strides == Strides{1};
    return std::ranges::is_partitioned(axes, is_kept) && in_one_piece() && dense_output ? sweep : Sweep{};
  }

  const Graph& graph_;
  std::vector<Path>& paths_;
  std::unordered_map<Path, PathId, PathHash> ids_;
};

class EdgeFinder {
 public:
  EdgeFinder(const Graph& graph, Dependencies& found)
      : graph_(graph), found_(found), usage_(find_usage(graph)), history_of_(graph.buffers.size(), -1) {}

  void add(int index) {
    const Node& node = graph_.nodes[index];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Sweep& sweep = found_.sweeps[index];
      read({index, sweep.kind == SweepKind::None ? -1 : sweep.inputs[input], &node.inputs[input]});
    }
    if (!is_check(node)) write(output_of(index));
    found_.first_edge.push_back(static_cast<int>(found_.edges.size()));
  }

 private:
  struct Access {
    int node;
    PathId path;  // -1 if the elements are not used tile by tile.
    const View* view;
  };
  // The accesses that a new one could clash with. All earlier ones come strictly before `fence`.
  struct History {
    std::vector<Access> writes;
    std::vector<Access> reads;
    int fence = -1;
  };

  Access output_of(int node) const {
    const Sweep& sweep = found_.sweeps[node];
    const bool tiled = sweep.kind == SweepKind::Map || sweep.kind == SweepKind::Rows;
    return {node, tiled ? sweep.output : -1, &graph_.nodes[node].output};
  }

  // Null for a buffer whose only write, if any, comes before all its reads; most are like that.
  History* history(graph::BufferId id) {
    const graph::Buffer& buffer = graph_.buffers[id];
    if (usage_[id].last_write < 0) return nullptr;
    if (buffer.alias_sets != 0) return &aliased_;
    if (buffer.role != graph::Role::Input && usage_[id].writes == 1) return nullptr;
    if (history_of_[id] < 0) {
      history_of_[id] = static_cast<int>(histories_.size());
      histories_.emplace_back();
    }
    return &histories_[history_of_[id]];
  }

  static bool may_overlap(const Access& a, const Access& b) {
    return a.view->buffer != b.view->buffer || graph::may_overlap(*a.view, *b.view);
  }

  static bool start_together(const Access& a, const Access& b) {
    return a.path >= 0 && b.path >= 0 && a.view->buffer == b.view->buffer && a.view->offset == b.view->offset;
  }
  static bool in_step(const Access& a, const Access& b) { return start_together(a, b) && a.path == b.path; }

  Bond bond_of_read(const Access& write, const Access& read) const {
    if (in_step(write, read)) return {};
    if (!start_together(write, read)) return {false};
    Path path = found_.paths[read.path];
    if (path.extents.empty() || path.strides[0] != 0) return {false};
    const std::int64_t length = path.extents[0];
    path.extents.erase(0);
    path.strides.erase(0);
    const std::int64_t limit = path.extents.empty() ? max_lone_row_length : max_row_length;
    return {length <= limit && path == found_.paths[write.path], length};
  }

  void add_edge(int earlier, const Access& later, Bond bond) {
    if (earlier >= 0 && earlier != later.node) found_.edges.push_back({earlier, bond});
  }

  void read(const Access& access) {
    History* past = history(access.view->buffer);
    if (past == nullptr) {
      const int writer = usage_[access.view->buffer].last_write;
      if (writer >= 0 && writer < access.node) add_edge(writer, access, bond_of_read(output_of(writer), access));
      return;
    }
    add_edge(past->fence, access, {});
    for (const Access& write : past->writes) {
      if (may_overlap(write, access)) add_edge(write.node, access, bond_of_read(write, access));
    }
    past->reads.push_back(access);
  }

  void write(const Access& access) {
    History* past = history(access.view->buffer);
    if (past == nullptr) return;
    const bool fence = past->writes.size() + past->reads.size() > max_tracked_accesses;
    add_edge(past->fence, access, {!fence});
    for (std::vector<Access>* accesses : {&past->writes, &past->reads}) {
      // Whatever clashes with a forgotten access will clash with this write too.
      std::erase_if(*accesses, [&](const Access& earlier) {
        if (earlier.node == access.node || (!fence && !may_overlap(earlier, access))) return false;
        add_edge(earlier.node, access, {!fence && in_step(earlier, access)});
        return fence || in_step(earlier, access) || *earlier.view == *access.view;
      });
    }
    if (fence) past->fence = access.node;
    past->writes.push_back(access);
  }

  const Graph& graph_;
  Dependencies& found_;
  std::vector<graph::Usage> usage_;
  std::vector<int> history_of_;  // By buffer.
  std::vector<History> histories_;
  History aliased_;
};

}  // namespace

Dependencies find_dependencies(const Graph& graph) {
  Dependencies found;
  found.sweeps.reserve(graph.nodes.size());
  found.edges.reserve(2 * graph.nodes.size());
  found.first_edge.push_back(0);
  SweepFinder sweeps(graph, found.paths);
  EdgeFinder edges(graph, found);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    found.sweeps.push_back(sweeps.find(graph.nodes[node]));
    edges.add(node);
  }
  return found;
}

}  // namespace rp::schedule
