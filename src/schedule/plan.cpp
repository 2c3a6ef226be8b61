#include "schedule/plan.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/stages.h"
#include "schedule/dependencies.h"
#include "schedule/fusion.h"
#include "schedule/lock_release.h"
#include "schedule/lowering.h"

namespace rp::schedule {
namespace {

constexpr std::int64_t max_stack_arena = 16 * 1024;

// True if it takes more than about 100 microseconds.
bool takes_long(const graph::Graph& graph) {
  constexpr double products_per_element = 16;
  constexpr double long_elements = 500'000;
  double elements = 0;
  for (const graph::Node& node : graph.nodes) {
    const Shape& shape = node.inputs.empty() ? node.output.shape : node.inputs[0].shape;
    const double width =
        is_matmul(node.kernel) ? static_cast<double>(node.output.shape.back()) / products_per_element : 1;
    elements += static_cast<double>(element_count(shape)) * std::max(width, 1.0);
  }
  return elements > long_elements;
}

}  // namespace

Plan::Plan(graph::Graph graph, bool allows_native_code) : is_long(takes_long(graph)) {
  const Dependencies dependencies = find_dependencies(graph);
  const std::vector<Group> groups = fuse(graph, dependencies);
  outline = draw_outline(graph, dependencies, groups);
  if (stage_is_printed("fuse")) print_stage("fuse", to_text(outline));
  list = lower(graph, dependencies, groups, allows_native_code);
  memory = plan_memory(graph, list);
}

bool Plan::run_in(std::byte* arena, std::span<std::byte* const> buffers, std::uint8_t* flags) const {
  auto** bases = reinterpret_cast<std::byte**>(arena);
  bases[arena_base] = arena;
  bases[constants_base] = const_cast<std::byte*>(memory.constants.data());
  std::ranges::copy(buffers, bases + first_caller_base);
  std::byte* scratch = arena + memory.scratch_offset;
  for (const Step& step : list.steps) {
    if (flags == nullptr ? run_step(step, bases, scratch) : run_step(step, bases, scratch, flags)) [[likely]]
      continue;
    const auto failed = static_cast<std::size_t>(&step - list.steps.data());
    for (auto undo = list.undo_log.rbegin(); undo != list.undo_log.rend(); ++undo) {
      if (undo->saved_by < failed) run_step(undo->restore, bases, scratch);
    }
    return false;
  }
  return true;
}

bool Plan::run(std::span<std::byte* const> buffers, std::uint8_t* flags) const {
  std::optional<Away> away;
  if (is_long) away.emplace();
  if (memory.arena_bytes <= max_stack_arena) {
    alignas(cache_line) std::array<std::byte, max_stack_arena> arena;
    return run_in(arena.data(), buffers, flags);
  }
  std::unique_ptr<Workspace> arena;
  std::byte* start = nullptr;
  try {
    arena = spare_arenas.take();
    start = arena->reserve(memory.arena_bytes);
  } catch (const std::bad_alloc&) {
    return false;
  }
  const bool succeeded = run_in(start, buffers, flags);
  spare_arenas.keep(std::move(arena));
  return succeeded;
}

}  // namespace rp::schedule
