#include "capture/link/graph_run.h"

#include <algorithm>
#include <map>

#include "bridge/port.h"
#include "capture/link/arrays.h"
#include "capture/link/numbers.h"
#include "capture/link/varying.h"
#include "capture/numpy/objects.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using flow::ArrayId;
using flow::ScalarId;
using replay::Fragment;

class Binder {
 public:
  Binder(Writer& writer, const Region& region) : writer_(writer), region_(region), fragment_(*region.fragment) {}

  std::vector<Term> write(std::vector<Term> arguments, const std::vector<Term>& scalars) {
    require(fragment_.suits_mode());
    run_ = {.graph = fragment_.graph,
            .elastic = true,
            .applications = fragment_.applications,
            .has_sole_lengths = region_.lengths.stretches_transforms};
    std::vector<std::optional<Term>> inputs(fragment_.inputs.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      std::optional<Term>& input = inputs[fragment_.arguments[i]];
      require(!input || *input == arguments[i]);
      input = arguments[i];
    }
    std::vector<Term> variables;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) inputs[i] = writer_.hoister.constant(bridge::wrap(fragment_.inputs[i].captured));
      variables.push_back(variable_for(fragment_.inputs[i], *inputs[i]));
    }
    plan_ = plan_stretch(writer_, region_, variables);
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(fragment_.inputs[i], *inputs[i], variables[i]);
    for (std::size_t i = 0; i < scalars.size(); ++i) {
      const Term number = writer_.variable_of(scalars[i]);
      require(number.kind == Term::Kind::Number);
      run_.bindings.push_back({fragment_.scalars[i], number.scalar()});
    }
    for (std::size_t i = 0; i < fragment_.outputs.size(); ++i) bind_result(i);
    const auto stretches = [](const flow::Run::Binding& binding) { return !binding.recorded.empty(); };
    if (!run_.graph.nodes.empty() || !run_.graph.expectations.empty() || !results_.empty()) {
      if (!run_.graph.expectations.empty() || std::ranges::any_of(run_.bindings, stretches)) writer_.fork_at_next();
      writer_.add(std::move(run_));
    }
    std::vector<Term> outputs;
    for (std::size_t i = 0; i < fragment_.outputs.size(); ++i) outputs.push_back(output(i));
    return outputs;
  }

 private:
  struct Bound {
    Term given;
    Term variable;
    const Fragment::Input* input;
  };

  void bind(std::span<const graph::BufferId> buffers, flow::Variable variable,
            const std::optional<Shape>& recorded = {}) {
    for (std::size_t i = 0; const flow::Variable part : writer_.parts_of(variable)) {
      flow::Run::Binding& binding = run_.bindings.emplace_back(flow::Run::Binding{buffers[i++], part});
      if (!recorded) continue;
      const Shape& shape = writer_.flow[std::get<ArrayId>(part)].shape;
      binding.recorded = ops::joined(ops::slice_of(shape, 0, shape.size() - recorded->size()), *recorded);
    }
  }

  Term variable_for(const Fragment::Input& input, const Term& given) {
    const Term term = writer_.variable_of(given);
    require(term.is_variable() && term.kind != Term::Kind::Pointer);
    if (term.tracked && !fragment_.differentiable) throw Unlinkable{Refused::OwnRule};
    if (term.kind == Term::Kind::Number) {
      require(writer_.flow[term.scalar()].dtype == input.traits.dtype && input.view.shape.empty() &&
              input.wrapping.is_plain() && !input.traits.writable && is_python_number(term.type) == input.traits.weak);
    } else {
      require(has_type(term, input));
    }
    return term;
  }

  void bind_input(const Fragment::Input& input, const Term& given, Term term) {
    std::optional<Shape> recorded;
    if (term.kind == Term::Kind::Array && !writer_.flow[term.array()].extents.empty()) {
      const Shape& shape = writer_.usual_shapes[term.array()] = input.view.shape;
      const std::vector<ScalarId> extents = writer_.flow[term.array()].extents;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (plan_.pins(extents[axis])) {
          // A flow that is linked for the lengths of this entry has no use for a region that needs others.
          require(!given.is_fixed() || numpy::to_tensor(writer_.hoister.value(given)).shape()[axis] == shape[axis]);
          writer_.fork(writer_.compute(Kernel::Equal, extents[axis], writer_.integer(shape[axis])), true);
        } else if (extents[axis] != ScalarId::None) {
          recorded = shape;
        }
      }
      if (!recorded) term = with_shape(writer_, term, shape);
    }
    bind(input.buffers, term.variable(), recorded);
    inputs_[input.view.buffer] = {given, term, &input};
  }

  // Code that was recorded for a tracked array is right for any other too.
  bool has_type(const Term& term, const Fragment::Input& input) const {
    const flow::Array& array = writer_.flow[term.array()];
    const Fragment::Traits& traits = input.traits;
    if (array.dtype != traits.dtype || term.writable != traits.writable || term.weak != traits.weak) return false;
    const autograd::Wrapping& wrapping = writer_.wrapping_of(term.array());
    if (!wrapping.has_parts_of(input.wrapping) || (wrapping.is_taped && !input.wrapping.is_taped)) return false;
    if ((term.tracked && !traits.tracked) || array.shape.size() != input.view.shape.size()) return false;
    for (int axis = 0; axis < array.shape.size(); ++axis) {
      const std::int64_t extent = input.view.shape[axis];
      const bool varies = !array.extents.empty() && array.extents[axis] != ScalarId::None;
      if (varies ? extent > array.shape[axis] : extent != array.shape[axis]) return false;
      if (extent > 1 && array.strides[axis] != input.view.strides[axis]) return false;
    }
    return true;
  }

  bool is_number(std::size_t i) const {
    return is_scalar_form(region_.output_forms[i]) && !fragment_.outputs[i].traits.tracked;
  }

  void bind_result(std::size_t i) {
    if (plan_.is_dropped[i]) return;
    const Fragment::Output& output = fragment_.outputs[i];
    const graph::View& view = output.view;
    if (const auto input = inputs_.find(view.buffer); input != inputs_.end()) {
      return require_same_parts(output, input->second.input->wrapping, input->second.input->buffers);
    }
    if (results_.contains(view.buffer)) {
      const auto first = std::ranges::find(fragment_.outputs, view.buffer, [](const auto& x) { return x.view.buffer; });
      return require_same_parts(output, first->wrapping, first->buffers);
    }
    for (const graph::BufferId part : output.buffers) {
      if (std::exchange(run_.graph.buffers[part].role, graph::Role::Result) != graph::Role::Temporary)
        throw Unlinkable{Refused::NumberAsTensor};
    }
    const DType dtype = output.traits.dtype;
    const std::int64_t size =
        run_.graph.buffers[view.buffer].size / element_count(output.wrapping.parts[0].batch_shape);
    const auto shares_buffer = [&](const Fragment::Output& other) { return other.view.buffer == view.buffer; };
    flow::Variable& variable = results_[view.buffer];
    if (const auto varying = plan_.varying_results.find(view.buffer); varying != plan_.varying_results.end()) {
      const auto [axis, most] = varying->second;
      variable =
          writer_.new_array(writer_.with_varying_axis({dtype, view.shape, view.strides}, axis, most), output.wrapping);
      return bind(output.buffers, variable, view.shape);
    }
    if (is_number(i) && size == 1 && std::ranges::count_if(fragment_.outputs, shares_buffer) == 1) {
      variable = writer_.new_scalar(dtype);
    } else if (view.offset == 0 && element_count(view.shape) == size && is_dense(view)) {
      variable = writer_.new_array({dtype, view.shape, view.strides}, output.wrapping);
    } else {
      variable = writer_.new_array({dtype, {size}, {1}}, output.wrapping);
    }
    bind(output.buffers, variable);
  }

  // A view that was taken under `no_grad` may have fewer.
  static void require_same_parts(const Fragment::Output& view, const autograd::Wrapping& wrapping,
                                 const std::vector<graph::BufferId>& buffers) {
    if (view.buffers != buffers || !view.wrapping.has_parts_of(wrapping)) throw Unlinkable{Refused::HiddenGradient};
  }

  static bool is_dense(const graph::View& view) {
    std::int64_t span = 1;
    for (int axis = 0; axis < view.shape.size(); ++axis) span += (view.shape[axis] - 1) * view.strides[axis];
    return span == element_count(view.shape) &&
           std::ranges::all_of(view.strides, [](std::int64_t stride) { return stride >= 0; });
  }

  PyTypeObject* type_of_output(std::size_t i) const {
    const DType dtype = fragment_.outputs[i].traits.dtype;
    const Form form = region_.output_forms[i];
    if (is_scalar_form(form)) return form == Form::Scalar ? numpy::scalar_type(dtype) : python_number_type(dtype);
    return form == Form::Tensor ? bridge::tensor_type : types().ndarray;
  }

  Term output(std::size_t i) {
    if (plan_.is_dropped[i]) return {.kind = Term::Kind::Dead};
    const auto& [view, traits, is_input, wrapping, buffers] = fragment_.outputs[i];
    PyTypeObject* type = type_of_output(i);
    const auto input = inputs_.find(view.buffer);
    const bool is_result = input == inputs_.end();
    if (is_input && input->second.variable.type == type && type == bridge::tensor_type) return input->second.given;
    flow::Variable source = is_result ? results_.at(view.buffer) : input->second.variable.variable();
    if (const auto* scalar = std::get_if<ScalarId>(&source)) {
      return is_number(i) ? Term::number(*scalar, type) : throw Unlinkable{Refused::NumberAsArray};
    }
    ArrayId array = std::get<ArrayId>(source);
    const flow::Array& whole = writer_.flow[array];
    const bool is_whole = plan_.varying_results.contains(view.buffer) ||
                          (view.offset == 0 && view.shape == whole.shape && view.strides == whole.strides);
    if (!is_whole) array = review(writer_, array, view);
    const auto earlier = std::span(fragment_.outputs).first(i);
    const bool is_view = !is_result || region_.output_bases[i] != null_register ||
                         std::ranges::count(earlier, view, &Fragment::Output::view) > 0;
    Term term{Term::Kind::Array,
              traits.writable,
              traits.weak,
              traits.tracked,
              is_view,
              static_cast<std::int32_t>(array),
              type};
    if (is_scalar_form(region_.output_forms[i])) term.is_view = term.writable = false;
    if (is_scalar_form(region_.output_forms[i])) term.weak = region_.output_forms[i] == Form::Number;
    if (!is_number(i)) return term;
    term = load(writer_, term);
    term.type = type;
    return term;
  }

  Writer& writer_;
  const Region& region_;
  const Fragment& fragment_;
  flow::Run run_;
  StretchPlan plan_;
  std::map<graph::BufferId, Bound> inputs_;
  std::map<graph::BufferId, flow::Variable> results_;
};

}  // namespace

std::vector<Term> run_graph(Writer& writer, const Region& region, std::vector<Term> inputs,
                            const std::vector<Term>& scalars) {
  if (!region.fragment) throw Unlinkable{region.in_loop ? Refused::UnheldCode : Refused::None};
  return Binder(writer, region).write(std::move(inputs), scalars);
}

}  // namespace rp::capture
