#include "program/outline.h"

#include <algorithm>
#include <string_view>

namespace rp::program {
namespace {

constexpr std::string_view scalar_kind = "scalar code";

// `last` holds the steps that nothing follows yet.
void add_graph(std::vector<schedule::StepSummary>& steps, std::vector<int>& last, const graph::Graph& graph) {
  std::vector<schedule::StepSummary> added = schedule::Schedule(graph).summary();
  if (added.empty()) return;
  const auto first = static_cast<int>(steps.size());
  std::vector<bool> followed(added.size());
  for (schedule::StepSummary& step : added) {
    for (int& earlier : step.after) followed[std::exchange(earlier, earlier + first)] = true;
    if (step.after.empty()) step.after = last;
    steps.push_back(std::move(step));
  }
  last.clear();
  for (int step = 0; step < std::ssize(followed); ++step) {
    if (!followed[step]) last.push_back(first + step);
  }
}

void add_scalar_work(std::vector<schedule::StepSummary>& steps, std::vector<int>& last, std::string_view name) {
  if (steps.empty() || steps.back().kind != scalar_kind) {
    steps.push_back({std::string(scalar_kind), {}, {}, std::exchange(last, {static_cast<int>(steps.size())})});
  }
  steps.back().kernels.emplace_back(name);
}

}  // namespace

std::vector<BlockOutline> outline_of(const Case& recording) {
  std::vector<BlockOutline> outlines;
  for (const flow::Block& block : recording.flow.blocks) {
    BlockOutline& outline = outlines.emplace_back();
    std::vector<int> last;
    for (const auto& [operation, fails_to] : block.instructions) {
      if (const auto* run = std::get_if<flow::Run>(&operation)) add_graph(outline.steps, last, run->graph);
      if (const auto* compute = std::get_if<flow::Compute>(&operation))
        add_scalar_work(outline.steps, last, rp::name(compute->kernel));
      if (std::holds_alternative<flow::Check>(operation)) add_scalar_work(outline.steps, last, "check");
      if (std::holds_alternative<flow::Select>(operation)) add_scalar_work(outline.steps, last, "index");
      const auto target = static_cast<int>(fails_to);
      if (target >= 0 && std::ranges::count(outline.branches, target) == 0) outline.branches.push_back(target);
    }
    if (const auto* jump = std::get_if<flow::Jump>(&block.end)) outline.next = static_cast<int>(jump->target);
  }
  for (const Failure& failure : recording.failures)
    outlines[static_cast<std::size_t>(failure.exit)].failure = failure.message;
  return outlines;
}

}  // namespace rp::program
