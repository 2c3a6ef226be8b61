// What a script's Python does with the lengths that it reads is all in its prelude. So that is run for every count,
// with the lengths that the operations would give, and none of their work.
#include "capture/export/scaling.h"

#include <algorithm>
#include <array>
#include <string>

#include "capture/export/explorer.h"
#include "capture/intrusion.h"
#include "capture/jit/record_region.h"
#include "capture/values.h"
#include "core/thread_pool.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

using Step = Script::Step;

// Null unless one region holds the whole call.
std::unique_ptr<Region> record_whole(Cache& cache, std::vector<Ref> slots, bool as_script) {
  Stack stack;
  stack.frames = cache.entry_for(std::ssize(slots) - Frame::first_local - 2, nullptr)->frames;
  for (Ref& slot : slots) stack.push(std::move(slot));
  if (as_script) cache.profile.lengths.set_tensors_at(stack.frame().site(), Lengths::Tensors::Scripted);
  Recorded outcome = record_region(stack, cache.profile, {});
  abandon_call(stack);
  check(PyErr_CheckSignals());
  return outcome.region != nullptr && outcome.region->exit == Region::Exit::Return ? std::move(outcome.region)
                                                                                   : nullptr;
}

// Every int that these take is an extent of their result.
bool takes_only_extents(PyObject* operation) {
  const std::string name = text_of(checked(PyObject_GetAttrString(operation, "__name__")));
  return name == "reshape" || name == "broadcast_to" || name == "zeros" || name == "ones";
}

// By register, whether it may depend on the arguments or on a length.
std::vector<bool> find_dependents(const Region& region, std::size_t slot_count) {
  std::vector<bool> depends(region.register_count);
  std::fill(depends.begin() + Frame::first_local + 2, depends.begin() + static_cast<std::ptrdiff_t>(slot_count), true);
  for (const Step& step : region.script->script().steps) {
    if (step.kind == Step::Kind::Extent) depends[step.action.out] = true;
  }
  const auto does = [&](Register where) { return where >= 0 && depends[where]; };
  for (const Action& action : region.prelude) {
    if (action.out == null_register) continue;
    const bool reads = std::ranges::any_of(std::array{action.a, action.b, action.c}, does) ||
                       std::ranges::any_of(std::span(region.operands).subspan(action.first, action.count), does);
    std::fill_n(depends.begin() + action.out, action.kind == Action::Kind::Unpack ? action.number : 1, reads);
  }
  return depends;
}

class Scaling {
 public:
  Scaling(const Region& region, std::size_t slot_count, std::int64_t rows)
      : region_(region), steps_(region.script->script().steps), rows_(rows) {
    const std::vector<bool> depends = find_dependents(region, slot_count);
    bool takes_extents = false;
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      const Register where = step->action.a;
      if (step->kind == Step::Kind::Operation) takes_extents = takes_only_extents(region.constants[~where]);
      const bool is_derived =
          step->kind == Step::Kind::Input && std::cmp_greater_equal(where, slot_count) && depends[where];
      if (is_derived || step->kind == Step::Kind::Number)
        operands_.push_back({where, takes_extents && step->kind == Step::Kind::Number});
    }
  }

  // The first count must be the recorded one.
  bool holds_for(const std::vector<Ref>& entry, std::int64_t count) {
    const std::vector<PyObject*> slots(entry.begin(), entry.end());
    const RegisterFile file(region_, slots);
    if (file.check_guards() < region_.early_count()) return false;
    for (const Step& step : steps_) {
      if (step.kind != Step::Kind::Extent) continue;
      if (!holds_rows_once(step.action.word)) return false;
      file.registers.values[step.action.out] = integer(step.action.word / rows_ * count).release();
    }
    const std::span late = std::span(region_.prelude).subspan(region_.early_count());
    if (perform(late, file.registers) < late.size()) {
      dismiss_error();
      return false;
    }
    return std::ranges::all_of(operands_,
                               [&](Operand& x) { return is_as_recorded(x, file.registers[x.where], count); });
  }

 private:
  // What the prelude hands to an operation.
  struct Operand {
    Register where;
    bool is_extent;
    Ref recorded;
  };

  bool holds_rows_once(std::int64_t extent) const { return extent % rows_ == 0 && extent / rows_ % rows_ != 0; }

  bool is_as_recorded(Operand& operand, PyObject* value, std::int64_t count) const {
    if (!operand.recorded) operand.recorded = Ref::borrow(value);
    if (!is_atom(value)) return false;
    const bool is_extent = operand.is_extent && PyLong_CheckExact(operand.recorded);
    const std::int64_t extent = is_extent ? PyLong_AsLongLong(operand.recorded) : 0;
    return same_atom(value, holds_rows_once(extent) ? integer(extent / rows_ * count) : operand.recorded);
  }

  const Region& region_;
  const std::vector<Step>& steps_;
  const std::int64_t rows_;
  std::vector<Operand> operands_;
};

}  // namespace

bool scales_with_rows(PyObject* function, PyObject* arguments_for, std::int64_t rows, std::int64_t most) {
  const ops::Override as_programs_do(works_alone, true);
  const auto slots_for = [&](std::int64_t count) {
    return entry_slots(function, invoke(arguments_for, integer(count)));
  };
  Cache cache;
  // The first recording shows which lengths change.
  if (record_whole(cache, slots_for(1), false) == nullptr) return false;
  const std::vector<Ref> slots = slots_for(rows);
  const std::unique_ptr<Region> region = record_whole(cache, slots, true);
  if (region == nullptr || region->script == nullptr) return false;
  Scaling scaling(*region, slots.size(), rows);
  bool holds = scaling.holds_for(slots, rows);
  for (std::int64_t count = 1; holds && count <= most; ++count) holds = scaling.holds_for(slots_for(count), count);
  return holds;
}

}  // namespace rp::capture
