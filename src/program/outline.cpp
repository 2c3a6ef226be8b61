#include "program/outline.h"

#include <algorithm>
#include <string_view>

namespace rp::program {
namespace {

constexpr std::string_view scalar_kind = "scalar code";

// The steps that nothing follows yet.
std::vector<int> last_steps(const std::vector<schedule::StepSummary>& steps) {
  std::vector<bool> followed(steps.size());
  for (const schedule::StepSummary& step : steps) {
    for (const int earlier : step.after) followed[earlier] = true;
  }
  std::vector<int> last;
  for (int step = 0; step < std::ssize(steps); ++step) {
    if (!followed[step]) last.push_back(step);
  }
  return last;
}

void add_graph(std::vector<schedule::StepSummary>& steps, const graph::Graph& graph) {
  const std::vector<int> before = last_steps(steps);
  const auto first = static_cast<int>(steps.size());
  for (schedule::StepSummary& step : schedule::Schedule(graph).summary()) {
    for (int& earlier : step.after) earlier += first;
    if (step.after.empty()) step.after = before;
    steps.push_back(std::move(step));
  }
}

void add_scalar_work(std::vector<schedule::StepSummary>& steps, std::string_view name) {
  if (steps.empty() || steps.back().kind != scalar_kind) {
    steps.push_back({std::string(scalar_kind), {}, {}, last_steps(steps)});
  }
  steps.back().kernels.emplace_back(name);
}

}  // namespace

std::vector<BlockOutline> outline_of(const Source& source) {
  std::vector<BlockOutline> outlines;
  for (const flow::Block& block : source.flow.blocks) {
    BlockOutline& outline = outlines.emplace_back();
    for (const auto& [operation, fails_to] : block.instructions) {
      if (const auto* run = std::get_if<flow::Run>(&operation)) add_graph(outline.steps, run->graph);
      if (const auto* compute = std::get_if<flow::Compute>(&operation))
        add_scalar_work(outline.steps, cpu::name(compute->kernel));
      if (std::holds_alternative<flow::Check>(operation)) add_scalar_work(outline.steps, "check");
      if (std::holds_alternative<flow::Select>(operation)) add_scalar_work(outline.steps, "index");
      const auto target = static_cast<int>(fails_to);
      if (target >= 0 && std::ranges::count(outline.branches, target) == 0) outline.branches.push_back(target);
    }
    if (const auto* jump = std::get_if<flow::Jump>(&block.end)) outline.next = static_cast<int>(jump->target);
  }
  for (const Failure& failure : source.failures)
    outlines[static_cast<std::size_t>(failure.exit)].failure = failure.message;
  return outlines;
}

}  // namespace rp::program
