// A picture of how tensors were computed, as Graphviz DOT text.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "reprise/function.h"
#include "reprise/tensor.h"

namespace rp {

struct GraphOptions {
  using Style = std::vector<std::pair<std::string, std::string>>;  // DOT attributes, which override the defaults.

  Style tensor_style;
  Style function_style;
  std::string rankdir = "TB";
  bool hide_tensors = false;
  bool show_names = true;
};

class Graph {
 public:
  using Node = std::variant<Tensor, Application>;
  using Edge = std::pair<std::size_t, std::size_t>;  // Positions in `nodes`: source, then destination.

  // Everything reachable backwards from `outputs`, in depth-first post-order.
  explicit Graph(const Tensors& outputs, GraphOptions options = {});
  // Each edge must join a tensor and an application. Edges are sorted and repeats dropped.
  Graph(std::vector<Node> nodes, std::vector<Edge> edges, GraphOptions options = {});

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Edge>& edges() const { return edges_; }
  std::string to_dot() const;

 private:
  void check_and_sort();

  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  GraphOptions options_;
};

}  // namespace rp
