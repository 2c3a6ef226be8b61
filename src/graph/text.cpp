// The notation is explained in docs/schedules.md.
#include "graph/text.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "core/fail.h"
#include "cpu/run.h"
#include "graph/call.h"
#include "graph/views.h"

namespace rp::graph {
namespace {

template <class Items, class Show>
std::string listed(const Items& items, const Show& show) {
  std::string text;
  for (const auto& item : items) text += concat_text(text.empty() ? "" : ", ", show(item));
  return text;
}

// `show_extent` gives nothing for an axis that is fixed.
template <class Show>
std::string layout_text(DType dtype, const Shape& shape, const Strides& strides, const Show& show_extent) {
  std::string text = concat_text(dtype, "[");
  for (int axis = 0; axis < shape.size(); ++axis)
    text += concat_text(axis > 0 ? ", " : "", show_extent(axis), shape[axis]);
  const bool is_dense = strides.size() == shape.size() && normalised({0, 0, shape, strides}) == dense_view(0, shape);
  return text + (is_dense ? "]" : concat_text("] by ", strides));
}

std::string element_text(std::span<const std::byte> bytes, DType dtype) {
  std::array<double, 2> parts{};
  alignas(double) std::array<std::byte, sizeof parts> aligned{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), aligned.size()), aligned.begin());
  const cpu::Array source{aligned.data(), dtype, 0, nullptr, nullptr};
  cpu::run(Kernel::Copy, {&source, 1}, {reinterpret_cast<std::byte*>(&parts), DType::Complex128, 0, nullptr, nullptr});
  return is_complex(dtype) ? concat_text("complex(", parts[0], ", ", parts[1], ")") : concat_text(parts[0]);
}

std::string buffer_text(const Graph& graph, BufferId id) {
  if (id < 0 || id >= std::ssize(graph.buffers)) return concat_text("?", id);
  constexpr std::array prefixes{"in", "const", "t", "out"};
  return concat_text(prefixes[static_cast<std::size_t>(graph.buffers[id].role)], id);
}

std::string view_text(const Graph& graph, const View& view) {
  if (view.buffer < 0 || view.buffer >= std::ssize(graph.buffers)) return buffer_text(graph, view.buffer);
  const Buffer& buffer = graph.buffers[view.buffer];
  if (std::ssize(buffer.bytes) == item_size(buffer.dtype)) return element_text(buffer.bytes, buffer.dtype);
  const auto symbol = [&](int axis) {
    return view.symbols[axis] != fixed ? concat_text("n", view.symbols[axis], "<=") : "";
  };
  return concat_text(buffer_text(graph, view.buffer), view.offset != 0 ? concat_text("@", view.offset) : "", ":",
                     layout_text(buffer.dtype, view.shape, view.strides, symbol));
}

std::string graph_text(const Graph& graph, std::string_view indent) {
  const auto show = [&](const View& view) { return view_text(graph, view); };
  std::string text;
  for (const Node& node : graph.nodes) {
    std::string operation =
        concat_text(show(node.output), " = ", node.call != nullptr ? node.call->name : rp::name(node.kernel));
    if (node.output.buffer == -1) operation = "check";
    const std::string_view note = application_of(node) != nullptr ? "  # its rule applies"
                                  : node.detached                 ? "  # detached"
                                                                  : "";
    text += concat_text(indent, operation, "(", listed(node.inputs, show), ")", note, "\n");
  }
  for (const Expectation& expectation : graph.expectations) {
    text += concat_text(indent, "expect ", show(expectation.view), " after ", expectation.after, " nodes\n");
  }
  return text;
}

class FlowPrinter {
 public:
  explicit FlowPrinter(const flow::Flow& flow) : flow_(flow) {}

  std::string text() const {
    std::string text = concat_text("entry ", listed(flow_.entry, [&](flow::Variable x) { return declared(x); }), "\n");
    const auto show_any = [this](const auto& operation) { return this->show(operation); };
    for (std::size_t number = 0; const flow::Block& block : flow_.blocks) {
      text += concat_text("block ", number++, "\n");
      for (const auto& [operation, fails_to] : block.instructions) {
        text += concat_text("  ", std::visit(show_any, operation));
        text += fails_to != flow::BlockId::None ? concat_text(" else block ", static_cast<int>(fails_to), "\n") : "\n";
        if (const auto* run = std::get_if<flow::Run>(&operation)) text += graph_text(run->graph, "    ");
      }
      text += concat_text("  ", std::visit(show_any, block.end), "\n");
    }
    return text;
  }

 private:
  std::string named(flow::Variable variable) const {
    if (const auto* array = std::get_if<flow::ArrayId>(&variable)) return concat_text("a", static_cast<int>(*array));
    const flow::ScalarId id = std::get<flow::ScalarId>(variable);
    if (id == flow::ScalarId::None) return "";
    const bool is_constant = static_cast<std::size_t>(id) < flow_.scalars.size() && flow_[id].is_constant;
    return is_constant ? element_text(flow_[id].value, flow_[id].dtype) : concat_text("s", static_cast<int>(id));
  }
  template <class Variables>
  std::string all_named(const Variables& variables) const {
    return listed(variables, [&](flow::Variable x) { return named(x); });
  }

  std::string declared(flow::Variable variable) const {
    if (const auto* id = std::get_if<flow::ScalarId>(&variable)) {
      return named(*id) +
             (static_cast<std::size_t>(*id) < flow_.scalars.size() ? concat_text(":", flow_[*id].dtype) : "");
    }
    const flow::ArrayId id = std::get<flow::ArrayId>(variable);
    if (static_cast<std::size_t>(id) >= flow_.arrays.size()) return named(id);
    const flow::Array& x = flow_[id];
    const auto extent = [&](int axis) {
      return axis < std::ssize(x.extents) && x.varies(axis) ? named(x.extents[axis]) + "<=" : "";
    };
    return concat_text(named(id), ":", layout_text(x.dtype, x.shape, x.strides, extent));
  }

  std::string show(const flow::Compute& x) const {
    const std::span inputs(x.inputs.begin(), std::ranges::find(x.inputs, flow::ScalarId::None));
    return concat_text(declared(x.output), " = ", x.checked ? "checked " : "", rp::name(x.kernel), "(",
                       all_named(inputs), ")");
  }
  std::string show(const flow::Check& x) const {
    return concat_text("check ", x.expected ? "" : "not ", named(x.condition));
  }
  std::string show(const flow::Select& x) const {
    using Subscript = flow::Select::Subscript;
    const auto subscript = [&](const Subscript& each) {
      if (each.kind != Subscript::Kind::Slice) return each.kind == Subscript::Kind::Index ? named(each.start) : "None";
      return concat_text(named(each.start), ":", named(each.stop), each.step != 1 ? concat_text(":", each.step) : "");
    };
    return concat_text(declared(x.output), " = ", named(x.source), "[", listed(x.subscripts, subscript), "]");
  }
  std::string show(const flow::Review& x) const {
    return concat_text(declared(x.output), " = view ", named(x.source), "@", x.offset);
  }
  std::string show(const flow::Load& x) const { return concat_text(declared(x.output), " = load ", named(x.source)); }
  std::string show(const flow::Run& x) const {
    return "run " + listed(x.bindings, [&](const flow::Run::Binding& binding) {
             return concat_text(buffer_text(x.graph, binding.buffer), "=", named(binding.variable));
           });
  }
  std::string show(const flow::Log& x) const { return concat_text("log ", x.log, ": ", all_named(x.row)); }
  std::string show(const flow::Peek& x) const {
    return concat_text(declared(x.output), " = peek ", named(x.address), "@", x.offset);
  }
  std::string show(const flow::Invoke& x) const {
    const std::span inputs(x.inputs.begin(), std::ranges::find(x.inputs, flow::ScalarId::None));
    return concat_text(declared(x.output), " = call(", all_named(inputs), ")");
  }
  static std::string show(const flow::Poll& /*x*/) { return "poll"; }
  std::string show(const flow::Jump& x) const {
    const auto assignment = [&](const flow::Jump::Assignment& each) {
      return concat_text(named(each.target), "=", named(each.source));
    };
    return concat_text("jump to block ", static_cast<int>(x.target), x.assignments.empty() ? "" : " with ",
                       listed(x.assignments, assignment));
  }
  std::string show(const flow::Exit& x) const { return "exit " + all_named(x.variables); }

  const flow::Flow& flow_;
};

}  // namespace

std::string to_text(const Graph& graph) { return graph_text(graph, ""); }

}  // namespace rp::graph

std::string rp::flow::to_text(const Flow& flow) { return graph::FlowPrinter(flow).text(); }
