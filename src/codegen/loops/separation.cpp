#include "codegen/loops/separation.h"

#include <algorithm>
#include <vector>

#include "codegen/loops/trip.h"
#include "core/one_of.h"

namespace rp::codegen {
namespace {

constexpr float guessed_inner_trips = 8;
constexpr int most_blocks_before_test = 4;

// The first Branch of a trip, or null.
const Instruction* first_test(const Routine& routine, int block, Value fuel) {
  for (int visits = 0; visits < most_blocks_before_test; ++visits) {
    const std::vector<Instruction>& code = routine.blocks[block].instructions;
    const auto found = std::ranges::find_if(
        code, [&](const Instruction& each) { return each.op == Op::Branch && !is_timekeeping(each, fuel); });
    if (found != code.end()) return &*found;
    if (code.back().op != Op::Jump) break;
    block = static_cast<int>(code.back().target);
  }
  return nullptr;
}

// The ways round that start the counter again. There are none unless another way moves it on.
std::vector<int> find_restarts(const Routine& routine, const Cycles& cycles, int head, Value counter) {
  std::vector<Value> moved_on;
  for (const int block : cycles.members[head]) {
    for (const Instruction& each : routine.blocks[block].instructions) {
      if (is_one_of(each.op, Op::Add, Op::Subtract) && each.inputs[0] == counter) moved_on.push_back(each.output);
    }
  }
  std::vector<int> restarts;
  bool counts = false;
  for (const int from : cycles.predecessors[head]) {
    const std::vector<Instruction>& code = routine.blocks[from].instructions;
    const auto move = std::ranges::find(code, counter, &Instruction::output);
    if (!cycles.contains(head, from) || move == code.end() || move->op != Op::Move) continue;
    std::ranges::count(moved_on, move->inputs[0]) > 0 ? void(counts = true) : restarts.push_back(from);
  }
  return counts ? restarts : std::vector<int>();
}

// Returns false if it is one loop.
bool separate(Builder& builder, Routine& routine, const Cycles& cycles, int head, Value fuel) {
  if (!cycles.is_head(head) || cycles.has_side_entry[head] || cycles.predecessors[head].size() < 3) return false;
  const Instruction* test = first_test(routine, head, fuel);
  if (test == nullptr || is_float(test->source)) return false;
  std::vector<int> restarts = find_restarts(routine, cycles, head, test->inputs[0]);
  if (restarts.empty()) restarts = find_restarts(routine, cycles, head, test->inputs[1]);
  if (restarts.empty()) return false;
  const Label outer = builder.label();
  builder.begin(outer, routine.blocks[head].frequency);
  builder.jump(static_cast<Label>(head));
  for (const int from : cycles.predecessors[head]) {
    Instruction& end = routine.blocks[from].instructions.back();
    if (std::ranges::count(restarts, from) > 0)
      end.target = end.target == static_cast<Label>(head) ? outer : end.target;
    if (cycles.contains(head, from)) continue;
    for (Instruction& each : routine.blocks[from].instructions) {
      if (each.target == static_cast<Label>(head)) each.target = outer;
    }
  }
  return true;
}

}  // namespace

void separate_loops(Builder& builder, Routine& routine, Value fuel) {
  const Cycles before(edges_but_timekeeping(routine, fuel));
  std::vector<int> inner;
  for (const int head : before.order) {
    if (separate(builder, routine, before, head, fuel)) inner.push_back(head);
  }
  if (inner.empty()) return;
  const Cycles after(edges_but_timekeeping(routine, fuel));
  for (const int head : inner) {
    for (const int block : after.members[head]) routine.blocks[block].frequency *= guessed_inner_trips;
  }
}

}  // namespace rp::codegen
