// Plays the steps against a best-fit allocator.
#include "schedule/memory_plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/workspace.h"
#include "graph/passes/passes.h"

namespace rp::schedule {
namespace {

using graph::Role;

std::int64_t round_up(std::int64_t bytes, std::int64_t unit) { return divide_up(bytes, unit) * unit; }

class ArenaLayout {
 public:
  explicit ArenaLayout(std::int64_t start) : top_(start), peak_(start) {}

  std::int64_t allocate(std::int64_t size) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) {
      peak_ = std::max(peak_, top_ + size);
      return std::exchange(top_, top_ + size);
    }
    const auto [gap, start] = *best;
    remove_gap(by_start_.find(start));
    if (gap > size) add_gap(start + size, gap - size);
    return start;
  }

  void release(std::int64_t start, std::int64_t size) {
    if (const auto after = by_start_.find(start + size); after != by_start_.end()) size += remove_gap(after);
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      if (--before; before->first + before->second == start) {
        start = before->first;
        size += remove_gap(before);
      }
    }
    if (start + size == top_) {
      top_ = start;
    } else {
      add_gap(start, size);
    }
  }

  std::int64_t peak() const { return peak_; }

 private:
  using Gaps = std::map<std::int64_t, std::int64_t>;

  void add_gap(std::int64_t start, std::int64_t size) {
    by_start_.emplace(start, size);
    by_size_.emplace(size, start);
  }
  std::int64_t remove_gap(Gaps::iterator gap) {
    const std::int64_t size = gap->second;
    by_size_.erase({size, gap->first});
    by_start_.erase(gap);
    return size;
  }

  Gaps by_start_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t top_;
  std::int64_t peak_;
};

std::vector<std::int64_t> find_last_uses(const graph::Graph& graph, StepList& list) {
  std::vector<std::int64_t> last_use(graph.buffers.size(), -1);
  for (std::int64_t step = 0; step < std::ssize(list.steps); ++step) {
    for_each_address(list.steps[step], [&](const cpu::Address& address) { last_use[address.base] = step; });
  }
  for (Undo& undo : list.undo_log) {
    for_each_address(undo.restore, [&](const cpu::Address& address) {
      last_use[address.base] = std::max(last_use[address.base], static_cast<std::int64_t>(list.last_failure));
    });
  }
  return last_use;
}

std::int64_t scratch_bytes(StepList& list) {
  std::int64_t most = 0;
  for (Step& step : list.steps) {
    if (const cpu::TileProgram* program = tile_program_of(step)) most = std::max(most, program->scratch_bytes());
  }
  return round_up(most, cache_line);
}

}  // namespace

MemoryPlan plan_memory(const graph::Graph& graph, StepList& list) {
  constexpr cpu::Address unplaced{arena_base, -1};
  std::vector<std::int64_t> last_use = find_last_uses(graph, list);
  std::vector<cpu::Address> homes(graph.buffers.size(), unplaced);
  MemoryPlan plan;
  std::int32_t bases = first_caller_base;
  for (std::size_t id = 0; id < homes.size(); ++id) {
    const graph::Buffer& buffer = graph.buffers[id];
    if (buffer.role == Role::Input || buffer.role == Role::Result) homes[id] = {bases++, 0};
    if (buffer.role != Role::Constant || last_use[id] < 0) continue;
    homes[id] = {constants_base, std::ssize(plan.constants)};
    plan.constants.insert(plan.constants.end(), buffer.bytes.begin(), buffer.bytes.end());
    plan.constants.resize(round_up(std::ssize(plan.constants), alignof(std::max_align_t)));
  }
  plan.scratch_offset = round_up(bases * std::int64_t{sizeof(std::byte*)}, cache_line);

  ArenaLayout arena(plan.scratch_offset + scratch_bytes(list));
  const auto size = [&](graph::BufferId id) {
    return round_up(std::max<std::int64_t>(byte_size(graph.buffers[id]), 1), cache_line);
  };
  const auto relocate = [&](cpu::Address& address) {
    address = {homes[address.base].base, homes[address.base].offset + address.offset};
  };
  for (std::int64_t step = 0; step < std::ssize(list.steps); ++step) {
    for_each_address(list.steps[step], [&](const cpu::Address& address) {
      if (homes[address.base].offset < 0) homes[address.base].offset = arena.allocate(size(address.base));
    });
    for_each_address(list.steps[step], [&](cpu::Address& address) {
      const graph::BufferId id = address.base;
      if (last_use[id] == step && homes[id].base == arena_base) {
        arena.release(homes[id].offset, size(id));
        last_use[id] = -1;
      }
      relocate(address);
    });
  }
  for (Undo& undo : list.undo_log) for_each_address(undo.restore, relocate);
  plan.arena_bytes = arena.peak();
  return plan;
}

}  // namespace rp::schedule
