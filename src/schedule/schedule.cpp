#include "schedule/schedule.h"

#include <algorithm>

#include "core/workspace.h"
#include "graph/passes/passes.h"
#include "schedule/plan.h"
#include "schedule/watched_plan.h"

namespace rp::schedule {

Schedule::Schedule(graph::Graph graph, bool is_watched) {
  optimise(graph);
  if (is_watched) watched_ = std::make_unique<WatchedPlan>(graph);
  plan_ = std::make_unique<Plan>(std::move(graph), true);
}

Schedule::Schedule(Schedule&&) noexcept = default;
Schedule& Schedule::operator=(Schedule&&) noexcept = default;
Schedule::~Schedule() = default;

bool Schedule::run(std::span<std::byte* const> memory, FlagMonitor* monitor) const {
  return watched_ && monitor != nullptr ? watched_->run(*plan_, memory, *monitor) : plan_->run(memory);
}

bool Schedule::run(std::span<std::byte* const> memory, std::byte* workspace) const {
  const SingleThreaded single_threaded(workspace + plan_->memory.arena_bytes);
  return plan_->run_in(workspace, memory);
}

std::int64_t Schedule::workspace_bytes() const {
  const auto multiplies = [](const Step& step) {
    const auto* call = std::get_if<KernelStep>(&step);
    return std::holds_alternative<TwoWayStep>(step) ||
           (call != nullptr && (is_matmul(call->kernel) || is_matrix_routine(call->kernel)));
  };
  return arena_bytes() + (std::ranges::any_of(plan_->list.steps, multiplies) ? kernel_scratch_bytes : 0);
}

std::int64_t Schedule::arena_bytes() const { return plan_->memory.arena_bytes; }

std::vector<StepSummary> Schedule::summary() const {
  std::vector<StepSummary> steps;
  for (const StepOutline& step : plan_->outline) steps.push_back(summarise(step));
  return steps;
}

}  // namespace rp::schedule
