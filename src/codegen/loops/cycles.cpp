#include "codegen/loops/cycles.h"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace rp::codegen {
namespace {

std::vector<int> reverse_postorder(const Edges& successors) {
  std::vector<int> order;
  std::vector<bool> is_seen(successors.size());
  std::vector<std::pair<int, std::size_t>> path{{0, 0}};
  is_seen[0] = true;
  while (!path.empty()) {
    auto& [vertex, taken] = path.back();
    if (taken == successors[vertex].size()) {
      order.push_back(vertex);
      path.pop_back();
    } else if (const int next = successors[vertex][taken++]; !is_seen[next]) {
      is_seen[next] = true;
      path.emplace_back(next, 0);
    }
  }
  std::ranges::reverse(order);
  return order;
}

}  // namespace

Cycles::Cycles(const Edges& successors)
    : order(reverse_postorder(successors)),
      rank(successors.size(), none),
      innermost(successors.size(), none),
      predecessors(successors.size()),
      members(successors.size()),
      outer(successors.size(), none),
      has_side_entry(successors.size()) {
  for (int position = 0; const int vertex : order) {
    rank[vertex] = position++;
    for (const int next : successors[vertex]) predecessors[next].push_back(vertex);
  }
  for (const int head : order) {
    const auto closes = [&](int vertex) { return rank[vertex] >= rank[head]; };
    if (std::ranges::none_of(predecessors[head], closes)) continue;
    outer[head] = std::exchange(innermost[head], head);
    std::vector<int>& found = members[head] = {head};
    for (std::size_t done = 0; done < found.size(); ++done) {
      for (const int vertex : predecessors[found[done]]) {
        if (!closes(vertex)) {
          has_side_entry[head] = has_side_entry[head] || done > 0;
        } else if (std::exchange(innermost[vertex], head) != head) {
          found.push_back(vertex);
        }
      }
    }
  }
}

bool Cycles::contains(int head, int vertex) const {
  int loop = innermost[vertex];
  while (loop != none && loop != head) loop = outer[loop];
  return loop == head;
}

}  // namespace rp::codegen
