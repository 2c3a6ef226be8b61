#include "capture/link/linked_loop.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "bridge/gil.h"
#include "capture/costs.h"
#include "capture/frames/stand_ins.h"
#include "capture/helpers.h"
#include "capture/link/arrays.h"
#include "capture/link/numbers.h"
#include "capture/link/rebuild.h"
#include "capture/numpy/generators.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "flow/wrapped_replay.h"
#include "graph/passes/logged_numbers.h"
#include "graph/passes/numbers.h"
#include "tensor/storage.h"

namespace rp::capture {
namespace {

using flow::FlowValue;

constexpr std::chrono::microseconds time_slice{5000};

// Adds the value of an import, unless the object is not of the import's kind any more.
bool add_value(const Import& import, PyObject* object, std::vector<FlowValue>& values) {
  if (import.variable.kind == Term::Kind::Array) {
    std::optional<Tensor> tensor = array_in(object);
    if (!tensor || tensor->handle().weak != import.variable.weak) return false;
    values.emplace_back(std::move(*tensor));
  } else if (import.variable.kind == Term::Kind::Pointer) {
    if (object == nullptr) return false;
    values.emplace_back(bits_of(static_cast<void*>(object)));
  } else {
    const std::optional<flow::Bits> bits = unbox_untracked(object);
    if (!bits) return false;
    values.emplace_back(*bits);
  }
  return true;
}

std::int64_t tracked_elements(std::span<const FlowValue> entry) {
  std::int64_t elements = 0;
  for (const FlowValue& value : entry) {
    const auto* tensor = std::get_if<Tensor>(&value);
    if (tensor != nullptr && tensor->is_tracked()) elements += tensor->size();
  }
  return elements;
}

// Entering copies lists, and leaving under a tape copies the arrays that were written. So large ones need longer runs
// for the time to stay linear.
std::chrono::microseconds time_for(std::span<const FlowValue> entry, std::chrono::nanoseconds entry_cost) {
  constexpr std::int64_t runs_per_entry = 4;
  constexpr std::int64_t elements_per_microsecond = 50;
  constexpr std::chrono::microseconds longest{50'000};
  const auto wanted = std::chrono::microseconds(tracked_elements(entry) / elements_per_microsecond) +
                      std::chrono::duration_cast<std::chrono::microseconds>(runs_per_entry * entry_cost);
  return std::clamp(wanted, time_slice, longest);
}

// CPython runs signal handlers and offers the GIL when it enters a function.
void take_signals() {
  static PyObject* const do_nothing = helper("do_nothing");
  invoke(do_nothing);
}

// It comes once the interpreter has its state back.
void raise_later(Ref exception) {
  const auto raise = [](void* object) {
    restore_exception(Ref::steal(static_cast<PyObject*>(object)));
    return -1;
  };
  if (Py_AddPendingCall(raise, exception.get()) == 0) exception.release();
}

void append_to(PyObject* list, Ref item) {
  const Py_ssize_t size = Py_SIZE(list);
  if (size >= as<PyListObject>(list)->allocated) {
    check(PyList_Append(list, item));
    return;
  }
  Py_SET_SIZE(list, size + 1);
  PyList_SET_ITEM(list, size, item.release());
}

// The commonest types skip the tests for the others.
Ref box_word(std::uint64_t word, PyTypeObject* type) {
  static PyTypeObject* const float64 = numpy::scalar_type(DType::Float64);
  if (type == &PyLong_Type) return checked(PyLong_FromLongLong(static_cast<std::int64_t>(word)));
  if (type == &PyFloat_Type) return checked(PyFloat_FromDouble(std::bit_cast<double>(word)));
  if (type != float64) return box(bits_of(word), type);
  Ref number = checked(PyObject_New(PyObject, type));
  as<PyFloatObject>(number)->ob_fval = std::bit_cast<double>(word);
  return number;
}

// A run ends when its vector is full, so that has room for enough trips to pay for the copies of the tracked arrays.
// A tape that is hidden would not see the numbers go into it.
void gather_followed_numbers(Linked& linked, std::int64_t tracked_elements) {
  constexpr std::int64_t least_capacity = 1024;
  if (!autograd::upper_transforms().empty() || ops::this_thread.hidden_below != 0) return;
  std::vector<bool> chosen;
  for (Appending& log : linked.logs) {
    const Term& item = log.item.slots[0];
    log.is_gathered = item.kind == Term::Kind::Array && item.tracked && dtype_of_number(item.type) == DType::Float64;
    chosen.push_back(log.is_gathered);
  }
  const auto count = std::ranges::count(chosen, true);
  if (count == 0) return;
  linked.gathered_capacity = count + std::max(least_capacity, tracked_elements / 4);
  flow::gather_logged_numbers(linked.flow, chosen, linked.gathered_capacity);
  linked.levels.resize(linked.flow.arrays.size());
}

void add_gathered(std::int64_t capacity, std::vector<FlowValue>& entry) {
  if (capacity == 0) return;
  for (const Tensor& array : {ops::empty({capacity}, DType::Float64), ops::empty({}, DType::Int64)}) {
    std::memset(ops::address_of(array), 0, static_cast<std::size_t>(array.size() * item_size(array.dtype())));
    entry.emplace_back(array);
  }
}

void make_whole_arrays(const State& state, std::span<const FlowValue> values, ArrayObjects& arrays) {
  state.for_each_term([&](const Term& term) {
    if (term.kind == Term::Kind::Array && !term.is_view) arrays.object_for(std::get<Tensor>(values[term.index]), term);
  });
}

}  // namespace

std::unique_ptr<LinkedLoop> LinkedLoop::compile(const Frames& frames, Linked& linked) {
  if (!linked.is_of_use) return nullptr;
  std::vector<FlowValue> entry;
  for (std::size_t i = 0; i < linked.imports.size(); ++i) {
    if (!add_value(linked.imports[i], linked.imported[i], entry)) return nullptr;
  }
  linked.imported.clear();
  if (linked.pool.defined()) entry.emplace_back(std::exchange(linked.pool, {}));
  gather_followed_numbers(linked, tracked_elements(entry));
  add_gathered(linked.gathered_capacity, entry);
  for (const flow::ArrayId origin : flow::hold_numbers_in_scalars(linked.flow, linked.numbers))
    linked.levels.push_back(linked.levels[static_cast<std::size_t>(origin)]);
  auto [replay, refusal] = flow::compile_wrapped(std::exchange(linked.flow, {}), linked.levels, entry, take_signals);
  if (replay && RowTables(linked.entry, linked.imports, *replay).are_written()) {
    replay.reset();
    refusal = Refused::WritesListedArray;
  }
  if (!replay) {
    linked.refusals.push_back({std::move(refusal), locate(frames)});
    return nullptr;
  }
  Linked kept = std::move(linked);
  linked = {.refusals = std::move(kept.refusals)};
  return std::make_unique<LinkedLoop>(frames, std::move(kept), std::move(replay));
}

std::optional<LinkedLoop::Passage> LinkedLoop::run(std::span<PyObject* const> slots) const {
  const Region& region = linked_.entry;
  if (!region.suits_thread()) return std::nullopt;
  RegisterFile file(region, slots);
  const Registers& registers = file.registers;
  ObjectRun objects(linked_.invokes, linked_.additions_to_pool);
  // A finaliser must not see the objects whose changes are still to be made.
  std::optional<CollectorPause> pause(std::in_place);
  if (file.check_guards() < region.prelude.size()) return std::nullopt;
  const bool shares_gil = changes_only_its_own(registers);
  std::vector<FlowValue> entry;
  entry.reserve(linked_.imports.size() + 3);
  for (const Import& import : linked_.imports) {
    if (!add_value(import, registers[import.source.index], entry)) return std::nullopt;
  }
  if (rows_.meet_writes(registers, entry)) return std::nullopt;
  const std::optional<std::int64_t> gathering = prepare(objects, registers);
  if (!gathering) return std::nullopt;
  if (objects.pool) entry.emplace_back(objects.pool->tensor());
  add_gathered(linked_.gathered_capacity, entry);
  flow::FlowOutcome outcome;
  outcome.rows.reserve(last_row_count_);
  flow::FlagSearch search = watch_.search();
  if (!numpy::generators_are_idle()) return std::nullopt;
  if (search.heeded != 0 && linked_.invokes > 0) {
    objects.begin_journal();
    search.undo = ObjectRun::undo;
  }
  const auto time = time_for(entry, std::chrono::nanoseconds(entry_cost() + *gathering));
  const auto run_flow = [&] {
    const ops::Override lock_release(schedule::lock_release, shares_gil ? &bridge::without_gil : nullptr);
    return replay_->run(entry, time, outcome, &search);
  };
  if (shares_gil) pause.reset();
  if (!objects.serve(run_flow)) return std::nullopt;
  if (shares_gil) pause.emplace();
  Passage passage = outcome.exit != flow::BlockId::None ? leave(slots, registers, entry, outcome) : stay(slots);
  passage.tracked_elements = tracked_elements(entry);
  objects.finish();
  if (objects.intrusion) raise_later(std::move(objects.intrusion));
  passage.saving -= *gathering + (objects.journal() ? costs::journalled_item * objects.journal()->copied_items : 0);
  watch_.account(search, passage.saving);
  if (search.ends_before_flag) {
    passage.nears_flag = true;
    passage.is_out_of_time = false;
    passage.saving = std::max<std::int64_t>(passage.saving, 0);  // The watch keeps that account.
  }
  return passage;
}

// Then no other thread can tell when a change is made, or that one is taken back.
bool LinkedLoop::changes_only_its_own(const Registers& registers) const {
  const std::span held(registers.values, static_cast<std::size_t>(linked_.entry.register_count));
  const auto other_references = [&](PyObject* object) { return Py_REFCNT(object) - std::ranges::count(held, object); };
  for (const Register where : linked_.written_late) {
    // One cursor may hold another, as that of `zip` does.
    if (other_references(registers[where]) > (is_stand_in(registers[where]) ? 1 : 0)) return false;
  }
  for (std::size_t i = 0; const Import& import : linked_.imports) {
    PyObject* object = registers[import.source.index];
    if (import.variable.kind == Term::Kind::Pointer) return false;
    if (!replay_->writes(i++)) continue;
    if (object == nullptr || !numpy::is_array(object) || !numpy::owns_memory(object) || other_references(object) > 0)
      return false;
  }
  return linked_.invokes == 0;
}

std::optional<std::int64_t> LinkedLoop::prepare(ObjectRun& objects, const Registers& registers) const {
  if (linked_.invokes == 0 && linked_.read_early.empty()) return 0;
  for (const Register where : linked_.read_early) objects.reserve(registers[where], false);
  for (const Register where : linked_.written_late) objects.reserve(registers[where], true);
  InPlace reached;
  for (const Import& import : linked_.imports) {
    if (!import.is_in_place) continue;
    if (!objects.may_write(registers[import.source.index])) return std::nullopt;
    if (linked_.pool_capacity > 0) reached.add(registers[import.source.index]);
  }
  if (linked_.pool_capacity == 0) return 0;
  objects.pool = NumberPool::gather(reached.followed, linked_.pool_capacity);
  if (!objects.pool) return std::nullopt;
  return costs::walked_object * static_cast<std::int64_t>(reached.objects.size()) +
         costs::gathered_number * std::ssize(reached.followed);
}

LinkedLoop::Passage LinkedLoop::stay(std::span<PyObject* const> slots) const {
  Passage passage{frames_};
  for (PyObject* slot : slots) passage.slots.push_back({Ref::borrow(slot)});
  return passage;
}

LinkedLoop::Passage LinkedLoop::leave(std::span<PyObject* const> slots, const Registers& registers,
                                      std::span<const FlowValue> entry, const flow::FlowOutcome& outcome) const {
  const auto& [cause, frames, state, step, is_entry] = linked_.departures.at(outcome.exit);
  Passage passage{
      frames, {}, cause == Departure::Cause::Time, outcome.is_short_of_memory, 0, -costs::passage - entry_cost()};
  passage.step = step;
  ArrayObjects arrays;
  rows_.declare(registers, arrays);
  const bool gives_arrays = !outcome.logged.empty() || std::ranges::count(outcome.values, 1, &FlowValue::index) > 0;
  for (std::size_t i = 0; gives_arrays && i < linked_.imports.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&entry[i]);
    if (tensor == nullptr) continue;
    arrays.add(*tensor, registers[linked_.imports[i].source.index]);
  }
  make_whole_arrays(state, outcome.values, arrays);
  append_logged(registers, entry, outcome, arrays);
  Rebuilder rebuilder(state, outcome.values, registers, arrays);
  passage.slots.reserve(state.slots.size() + 8);
  for (const Term& slot : state.slots) passage.slots.push_back({rebuilder.object_for(slot)});
  rebuilder.apply_changes();
  keep_dead_locals(slots, state, passage);
  passage.trips = PyLong_AsLongLong(rebuilder.object_for(state.trips));
  passage.has_moved = !is_entry || passage.trips > 0;
  passage.saving += linked_.gain * passage.trips;
  return passage;
}

void LinkedLoop::append_logged(const Registers& registers, std::span<const FlowValue> entry,
                               const flow::FlowOutcome& outcome, ArrayObjects& arrays) const {
  last_row_count_ = outcome.rows.size();
  const auto values_of = [&](const auto& row) { return std::span(outcome.logged).subspan(row.first_or_bits); };
  for (const auto& row : outcome.logged.empty() ? std::span<const flow::FlowOutcome::Row>() : outcome.rows) {
    if (!row.is_word) make_whole_arrays(linked_.logs[row.log].item, values_of(row), arrays);
  }
  for (const auto& row : outcome.rows) {
    const Appending& log = linked_.logs[row.log];
    const Term& item = log.item.slots[0];
    if (log.is_gathered) {
      const Tensor& numbers = std::get<Tensor>(entry[entry.size() - 2]);
      const auto place = static_cast<std::int64_t>(row.first_or_bits);
      Ref number = box_word(reinterpret_cast<const std::uint64_t*>(ops::address_of(numbers))[place], item.type);
      numpy::attach_element(number, numbers, place);
      append_to(registers[log.list], std::move(number));
    } else if (row.is_word && item.kind == Term::Kind::Number) {
      append_to(registers[log.list], box_word(row.first_or_bits, item.type));
    } else {
      const FlowValue word = bits_of(row.first_or_bits);
      const std::span<const FlowValue> values = row.is_word ? std::span(&word, 1) : values_of(row);
      append_to(registers[log.list], Rebuilder(log.item, values, registers, arrays).object_for(item));
    }
  }
}

// Nothing reads them, but code that holds only an array's address may count on them to keep it alive.
void LinkedLoop::keep_dead_locals(std::span<PyObject* const> before, const State& state, Passage& passage) const {
  const Frames& after = passage.frames;
  for (std::size_t i = 0; i < std::min(frames_.size(), after.size()); ++i) {
    if (frames_[i].code != after[i].code || frames_[i].base != after[i].base) return;
    const int first = after[i].base + Frame::first_local;
    for (int slot = first; slot < first + after[i].code->local_count; ++slot) {
      if (state.slots[slot].kind == Term::Kind::Dead) passage.slots[slot] = {Ref::borrow(before[slot])};
    }
  }
}

}  // namespace rp::capture
