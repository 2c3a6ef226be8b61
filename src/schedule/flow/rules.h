// The derivative of a kernel, as a recording of the rule of the operation that runs it.
#pragma once

#include <cstddef>
#include <map>
#include <tuple>

#include "graph/graph.h"
#include "schedule/flow/body.h"

namespace rp::flow {

// The first buffers of its graph are the step's inputs, the gradient of its output, and its output. Each is dense.
struct Rule {
  graph::Graph graph;
  graph::View gradient;  // Of one input.
};

class Rules {
 public:
  // For an elementwise kernel, on single elements.
  const Rule& of_element(Kernel kernel, DType dtype, std::size_t input_count, std::size_t input);
  // For any other step, whose extents must be fixed.
  static Rule of_step(const Step& step, DType dtype, std::size_t input);

 private:
  std::map<std::tuple<Kernel, DType, std::size_t>, Rule> known_;
};

[[noreturn]] void refuse(Kernel kernel);

}  // namespace rp::flow
