#include "capture/record/closing.h"

#include <algorithm>
#include <optional>

#include "capture/contents.h"
#include "capture/frames/rule_table.h"
#include "capture/helpers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/rows.h"
#include "capture/numpy/table.h"
#include "capture/record/recorder.h"
#include "capture/values.h"
#include "flow/tape_account.h"

namespace rp::capture {
namespace {

// The first trip also makes the guards that the others share, so the second is the one to judge by.
constexpr int judged_trip = 2;
constexpr std::int64_t fewest_trips_left = 8;
constexpr std::int64_t fewest_trips_with_function = 32;
constexpr std::int64_t trips_of_unknown_loop = 32;  // After so many, it is expected to go on for as long again.
constexpr int trips_of_unknown_walk = 4;            // One that computes no arrays is judged sooner.
constexpr std::int64_t most_unrolled_inner_trips = 16;
constexpr std::int64_t most_trips_of_fixed_bound = 8;

// A loop is unrolled if it adds no more nodes than this. Under a tape, unrolling also fuses the backward pass.
constexpr double unrolled_nodes = 2000;
constexpr double unrolled_nodes_under_tape = 12'000;

struct Forecast {
  std::optional<std::int64_t> trips_left;
  bool has_changing_bound = false;
  std::vector<Ref> changing_numbers;  // Those bounds, if they are nothing else.
};

// Each trip over a few objects, or over the layers of a model, does something else.
bool has_alike_trips(PyObject* container, bool has_changing_length) {
  constexpr Py_ssize_t many_records = 32;
  constexpr Py_ssize_t many_arrays = 128;
  constexpr Py_ssize_t too_many_to_unroll = 10'000;
  const Py_ssize_t size = size_of(container);
  if ((PyList_Check(container) || PyTuple_Check(container)) && size > 0 &&
      is_one_of(Py_TYPE(items_of(container)[0]), &PyLong_Type, &PyFloat_Type)) {
    return true;
  }
  if (size >= many_arrays && numpy::has_alike_rows(container)) return true;
  return size >= too_many_to_unroll || ((has_changing_length || size >= many_records) && is_record(container));
}

// A few numbers of rows are each worth unrolling, until lengths are taken to vary.
bool has_changing_rows(RegionRecorder& recorder, PyObject* array, std::size_t iterator_slot) {
  Ledger& ledger = recorder.ledger;
  const Py_ssize_t rows = PyObject_Size(array);
  if (ledger.lengths().are_declared()) return recorder.tensors.varies(array);
  return ledger.sight(mix(~ledger.site(), ~iterator_slot), integer(rows)) &&
         (recorder.tensors.writes_script() ||
          (ledger.lengths().vary_between_calls && rows > Lengths::longest_unrolled));
}

// Nothing for a loop that is to be unrolled whatever its size.
std::optional<Forecast> forecast(Stack& stack, std::size_t iterator_slot) {
  static PyObject* const forecast_cursor = helper("forecast");
  if (iterator_slot == 0) return Forecast{};
  const replay::Recording::Pause pause;
  const Ref found = invoke(forecast_cursor, stack.slots[iterator_slot].object);
  if (found.get() == Py_None) return std::nullopt;
  Forecast result;
  bool has_others = false;
  if (PyObject* left = items_of(found)[0]; left != Py_None) result.trips_left = PyNumber_AsSsize_t(left, nullptr);
  for (PyObject* bound : items_of(found).subspan(1)) {
    RegionRecorder& recorder = *recorder_of(stack);
    if (numpy::is_array(bound) || bridge::is_tensor(bound)) {
      result.has_changing_bound |= has_changing_rows(recorder, bound, iterator_slot);
      has_others = true;
      continue;
    }
    const bool changes = bound == Py_Ellipsis || recorder.ledger.is_changing(bound) ||
                         (recorder.in_loop && recorder.places.has_changing_length(bound));
    if (is_container(bound) && !has_alike_trips(bound, changes)) return std::nullopt;
    result.has_changing_bound = result.has_changing_bound || changes;
    if (changes && PyLong_CheckExact(bound)) result.changing_numbers.push_back(Ref::borrow(bound));
    has_others = has_others || (changes && !PyLong_CheckExact(bound));
  }
  if (has_others) result.changing_numbers.clear();
  return result;
}

bool is_assigned_in_loops(const Frame& frame, int local) {
  return std::ranges::any_of(frame.code->loops, [&](const auto& loop) {
    const auto [head, last] = loop;
    const auto assigns = [&](const Instruction& each) { return each.op == Op::StoreLocal && each.a == local; };
    const auto code = frame.code->instructions.begin();
    return frame.pc >= head && frame.pc <= last && std::any_of(code + head, code + last + 1, assigns);
  });
}

// True if the slot is a local that keeps its value while the closed loops run.
bool is_set_before_loops(const Frames& frames, const Profile& profile, Register slot) {
  for (const Frame& frame : frames) {
    const int local = slot - frame.base - Frame::first_local;
    if (local >= 0 && local < frame.code->local_count) return !is_assigned_in_loops(frame, local);
    const auto is_closed = [&](const Code::Loop& loop) {
      return frame.pc >= loop.head && frame.pc <= loop.last && profile.is_closed(frame.site_at(loop.head));
    };
    if (std::ranges::any_of(frame.code->loops, is_closed)) break;
  }
  return false;
}

// A closed loop takes all its locals to change, but the `dim` of `range(dim)` seldom does. Returns true if the bounds
// follow from such locals and have been the same in every recording. They are then guarded.
bool fix_bounds(Stack& stack, const Profile& profile, std::span<const Ref> bounds) {
  Ledger& ledger = recorder_of(stack)->ledger;
  const auto is_steady = [&](Register slot) { return is_set_before_loops(stack.frames, profile, slot); };
  for (std::uint64_t i = 0; const Ref& bound : bounds) {
    const Register where = ledger.find(bound)->where;
    if (where == null_register || !std::ranges::all_of(ledger.slots_behind(where), is_steady) ||
        ledger.sight(mix(~ledger.site(), i++), ledger.original_of(bound)))
      return false;
  }
  for (const Ref& bound : bounds) ledger.pin(bound);
  return !bounds.empty();
}

// In nodes, or in what takes as long to record.
double size_between(const Bulk& before, const Bulk& after, bool under_tape) {
  const double actions_per_node = after.nodes > before.nodes || under_tape ? 2 : 0.5;
  const double instructions_per_node = after.nodes > before.nodes ? 100 : 25;  // Only arrays earn a larger budget.
  constexpr double nanoseconds_per_node = 1000;
  const auto grown = [&](std::int64_t Bulk::*part) { return static_cast<double>(after.*part - before.*part); };
  return grown(&Bulk::nodes) + grown(&Bulk::actions) / actions_per_node +
         grown(&Bulk::instructions) / instructions_per_node +
         (under_tape ? 0 : grown(&Bulk::nanoseconds) / nanoseconds_per_node);
}

// Only a linked loop can keep checkpoints in the place of its values.
bool outgrows_tape(const Bulk& before, const Bulk& after, std::int64_t trips) {
  constexpr std::int64_t fewest_trips = 32;
  constexpr double saved_bytes_per_nanosecond = 8;
  constexpr double budgets_unrolled = 4;
  const double work = static_cast<double>(after.nanoseconds - before.nanoseconds) * static_cast<double>(trips);
  return trips >= fewest_trips &&
         saved_bytes_per_nanosecond * work > budgets_unrolled * static_cast<double>(flow::record_budget());
}

bool is_whole_number(PyObject* object) {
  return PyLong_CheckExact(object) || PyObject_TypeCheck(object, types().numpy_integer);
}

bool holds_only_whole_numbers(PyObject* object) {
  return PyTuple_CheckExact(object) ? std::ranges::all_of(items_of(object), is_whole_number) : is_whole_number(object);
}

// The instructions of a Python function speak for themselves.
bool only_computes_numbers(PyObject* callable) {
  static PyObject* const meanings = helper("MEANINGS");
  static PyObject* const length = helper("len");
  static PyObject* const size = helper("abs");
  if (callable == nullptr) return false;
  if (PyMethod_Check(callable)) return only_computes_numbers(PyMethod_GET_FUNCTION(callable));
  if (find_rule(callable) == nullptr && numpy::find_entry(callable) == nullptr) return PyFunction_Check(callable);
  return is_one_of(callable, length, size) || numpy::is_ufunc(callable) ||
         ((PyCFunction_Check(callable) || PyType_CheckExact(callable)) && PyDict_Contains(meanings, callable) == 1);
}

}  // namespace

void LoopWatch::note(Stack& stack) {
  static PyObject* const get_item = helper("getitem");
  static PyObject* const set_item = helper("setitem");
  if (stack.frame().code->is_own()) return;
  const Instruction& instruction = stack.frame().instruction();
  const auto at = [&](int depth) { return stack.top(depth).object.get(); };
  if (instruction.op == Op::Call || instruction.op == Op::CallSpread) {
    const bool is_plain = instruction.op == Op::Call &&
                          (only_computes_numbers(at(instruction.a + 2)) ||
                           (at(instruction.a + 2) == nullptr && only_computes_numbers(at(instruction.a + 1))));
    counts_.others += is_plain ? 0 : 1;
  } else if (instruction.op == Op::JumpIfIs || instruction.op == Op::JumpIfIsNot) {
    counts_.branches += PyBool_Check(instruction.object) ? 1 : 0;
  } else if (instruction.op == Op::Apply && is_one_of(instruction.object, get_item, set_item)) {
    PyObject* indexed = at(instruction.a);
    if (numpy::is_array(indexed) && holds_only_whole_numbers(at(instruction.a - 1))) {
      ++counts_.elements;
    } else if (!PyTuple_CheckExact(indexed) || !holds_only_whole_numbers(indexed)) {  // A shape is.
      ++counts_.others;
    }
  }
}

// How often the present loop is yet to be unrolled into this region, as far as is known.
double LoopWatch::trips_of_loops_around(Stack& stack) const {
  double trips = 1;
  for (const std::uint64_t head : loops_around(stack.frames)) {
    const auto outer = entered_.find(head);
    if (outer == entered_.end() || head == stack.frame().site()) continue;
    const std::optional<Forecast> ahead = forecast(stack, outer->second.iterator_slot);
    trips *= 1 + static_cast<double>(ahead.value_or(Forecast()).trips_left.value_or(0));
  }
  return trips;
}

std::vector<std::uint64_t> loops_around(const Frames& frames) {
  std::vector<std::uint64_t> heads;
  for (const Frame& frame : frames) {
    for (const auto [head, last] : frame.code->loops) {
      if (frame.pc >= head && frame.pc <= last) heads.push_back(frame.site_at(head));
    }
  }
  return heads;
}

bool LoopWatch::closes(Stack& stack, bool comes_round, const Bulk& bulk) {
  if (profile_.steering != nullptr && replay::is_transform_open()) return recorder_of(stack)->is_full();
  const std::uint64_t site = stack.frame().site();
  // A transform's own loops are short, and to end a region in one would cost a recording of all that it holds.
  const bool may_be_spared = recorder_of(stack)->ledger.in_transform && stack.frame().code->is_own();
  if (comes_round && (may_be_spared ? recorder_of(stack)->is_overfull() : recorder_of(stack)->is_full()))
    profile_.loops[site] = Loop::Closed;
  if (const auto known = profile_.loops.find(site); known != profile_.loops.end())
    return known->second != Loop::Unrolled;
  const auto close = [&](Loop why) { return profile_.loops.emplace(site, why).second; };
  const Instruction& head = stack.frame().instruction();
  const bool is_while = head.op != Op::Next;
  const Progress start{0, bulk, counts_, is_while ? 0 : stack.slots.size() - head.a};
  if (!comes_round) {
    entered_[site] = start;
    return false;
  }
  // It may be a Function that ends a region in each trip, which it need not do in a closed loop.
  const bool is_cut = !entered_.contains(site) && !profile_.linked_functions.empty();
  Progress& progress = entered_.try_emplace(site, start).first->second;
  const Bulk before = std::exchange(progress.at_last_trip, bulk);
  const Counts counted = std::exchange(progress.counts, counts_);
  const int trips = ++progress.trips;
  const bool is_walk = trips == trips_of_unknown_walk && bulk.nodes == before.nodes;
  if (trips > judged_trip && trips % trips_of_unknown_loop != 0 && !is_walk) return false;
  if (stack.frame().code->is_own()) return false;
  const std::optional<Forecast> ahead = forecast(stack, start.iterator_slot);
  if (!ahead) return false;
  if (ahead->has_changing_bound) {
    const bool is_brief =
        trips == 1 && ahead->trips_left.value_or(most_trips_of_fixed_bound) < most_trips_of_fixed_bound &&
        counts_.elements > counted.elements && counts_.others == counted.others && counts_.branches == counted.branches;
    const bool is_inner = is_in_closed_loop(stack.frames, profile_) && !profile_.links_whole_call();
    if (!is_brief || !is_inner || !fix_bounds(stack, profile_, ahead->changing_numbers)) return close(Loop::Closed);
  }
  if (is_cut && ahead->trips_left.value_or(0) >= fewest_trips_with_function) return close(Loop::Long);
  if (trips < judged_trip) return false;
  if (is_while && bulk.branches > before.branches) return close(Loop::Closed);
  const std::int64_t guess = is_walk ? trips_of_unknown_loop : trips >= trips_of_unknown_loop ? trips : 0;
  const std::int64_t left = ahead->trips_left.value_or(guess);
  const bool under_tape = recorder_of(stack)->ledger.in_transform;
  const double size = size_between(before, bulk, under_tape) * static_cast<double>(left);
  // In a linked loop, a counted loop over elements is quicker than its unrolled trips, and far quicker to compile.
  if (counts_.elements > counted.elements && counts_.others == counted.others && !is_while &&
      trips + ahead->trips_left.value_or(0) > most_unrolled_inner_trips && left >= fewest_trips_left) {
    const bool is_linked = !under_tape && is_in_closed_loop(stack.frames, profile_);
    if (is_linked || size * trips_of_loops_around(stack) > (under_tape ? unrolled_nodes_under_tape : unrolled_nodes))
      return close(Loop::Long);
  }
  const bool is_long =
      under_tape ? size > unrolled_nodes_under_tape || outgrows_tape(before, bulk, left) : size > unrolled_nodes;
  if (left < fewest_trips_left || !is_long) return false;
  return close(size < RegionRecorder::max_size ? Loop::Long : Loop::Closed);
}

bool is_in_closed_loop(const Frames& frames, const Profile& profile) {
  return !profile.loops.empty() &&
         std::ranges::any_of(loops_around(frames), [&](std::uint64_t head) { return profile.is_closed(head); });
}

}  // namespace rp::capture
