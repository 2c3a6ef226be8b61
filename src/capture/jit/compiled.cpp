#include "capture/jit/compiled.h"

#include <structmember.h>

#include <array>
#include <memory>

#include "bridge/call.h"
#include "bridge/stack_room.h"
#include "capture/escapes/blocks.h"
#include "capture/escapes/readings.h"
#include "capture/frames/stand_ins.h"
#include "capture/jit/dry_run.h"
#include "capture/jit/report.h"
#include "capture/jit/session.h"
#include "capture/jit/stretcher.h"
#include "capture/record/recorder.h"
#include "core/fail.h"

namespace rp::capture {
namespace {

using bridge::guarded;

struct Compiled {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* target;
  bool returns_stand_ins;  // If not, a replay's result need not be searched for them.
  Stats stats;
  std::shared_ptr<Cache> cache;  // Null while capture is off. A call in progress shares it.
};

Compiled& self_of(PyObject* object) { return *as<Compiled>(object); }

// Returns null, with no exception, if CPython is to make the call.
Ref call_captured(Compiled& self, Cache& cache, Stopwatch& stopwatch, PyObject* target,
                  std::span<PyObject* const> arguments, PyObject* keywords) {
  Position* entry = cache.entry_for(static_cast<Py_ssize_t>(arguments.size()), keywords);
  if (entry == nullptr) return {};

  constexpr std::size_t first_argument = Frame::first_local + 2;
  SmallArray<PyObject*, 16> slots(first_argument + arguments.size());
  std::fill_n(slots.begin(), first_argument, nullptr);
  slots[Frame::first_local] = target;
  std::copy(arguments.begin(), arguments.end(), slots.begin() + first_argument);

  Ref result;
  std::vector<Value> state;
  const Variant* const favourite = entry->favourite;
  Variant* variant = entry->replay(slots, result, state);
  if (variant == nullptr) {
    cache.profile.lengths.begin_call(self.stats.calls);
    if (bool nears_flag = false; entry->stretcher && entry->suspect == nullptr) {
      if (auto passage = entry->stretcher->run(slots, nears_flag)) {
        stopwatch.charge(entry->loop_time);
        if (passage->frames.empty()) {
          ++self.stats.replays;
          return std::move(passage->slots[0].object);
        }
        return Session(cache, self.stats, stopwatch).continue_after(std::move(*passage));
      }
    }
    const bool may_record = cache.can_afford_recording(*entry) && cache.should_record(*entry, slots);
    if (may_record || cache.has_linked_loop)
      return Session(cache, self.stats, stopwatch).start_from(*entry, slots, may_record);
    cache.add_loss(entry->loss_of_search());
    return {};
  }
  if (variant != favourite && entry->late_misses > 0) cache.add_loss(entry->loss_of_search() / 2);
  const Region& region = *variant->region;
  const Work work = cache.profile.work;
  const bool is_slight = work == Work::Light || (work == Work::None && region.plain_cost < costs::trivial_call);
  if (region.exit == Region::Exit::Continue) {
    if (is_slight && !cache.has_linked_loop) cache.add_loss(costs::second_region);
    return Session(cache, self.stats, stopwatch).continue_after(*variant, std::move(state));
  }
  ++variant->runs;
  ++self.stats.replays;
  cache.add_loss(region.loss + (is_slight ? costs::call_entry : -costs::loss_of_any_replay));
  stopwatch.charge(variant->replay_time);
  if (region.exit == Region::Exit::Return) return result;
  restore_exception(std::move(result));
  throw PythonError{};
}

struct Invocation {
  PyObject* target;
  PyObject* const* arguments;
  std::size_t flagged_count;
  PyObject* keywords;

  std::span<PyObject* const> all_arguments() const {
    return {arguments, static_cast<std::size_t>(PyVectorcall_NARGS(flagged_count) +
                                                (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0))};
  }
  Ref without_regions() const {
    if (numpy::is_following()) return call_following(target, all_arguments(), keywords);
    return checked(vectorcall(target, arguments, flagged_count, keywords));
  }
};

Ref call_timed(Compiled& self, Cache& cache, Stopwatch& stopwatch, const Invocation& invocation) {
  Duration* account = &cache.observed_time;
  if (!cache.is_strict && !numpy::is_following() && cache.is_resting()) {
    const RestingCall resting(cache);
    Ref result = invocation.without_regions();
    stopwatch.charge(cache.resting_time);
    return result;
  }
  if (escapes::blocks_allow_regions() && replay::replay_allowed() && !escapes::is_passing_a_reading()) {
    const auto replays = self.stats.replays;
    if (Ref result =
            call_captured(self, cache, stopwatch, invocation.target, invocation.all_arguments(), invocation.keywords)) {
      if ((self.returns_stand_ins || self.stats.replays == replays) && !numpy::is_following())
        self.returns_stand_ins |= exchange_stand_ins(result);
      return result;
    }
    account = &cache.unrecorded_time;
  }
  Ref result = invocation.without_regions();
  stopwatch.charge(*account);
  return result;
}

PyObject* call(PyObject* object, PyObject* const* arguments, std::size_t flagged_count, PyObject* keywords) {
  return guarded([&] {
    Compiled& self = self_of(object);
    const Ref target = Ref::borrow(self.target);
    if (!target) {
      PyErr_SetString(PyExc_TypeError, "this jitted function was never initialised");
      throw PythonError{};
    }
    ++self.stats.calls;
    bridge::require_stack_room();
    const RecursionScope recursion;
    if (keywords != nullptr && PyTuple_GET_SIZE(keywords) == 0) keywords = nullptr;
    const Invocation invocation{target, arguments, flagged_count, keywords};
    if (!self.cache || (self.cache->resting_calls > 0 && self.cache->budget.is_resting() && !numpy::is_following()) ||
        RegionRecorder::is_active()) {
      return invocation.without_regions();
    }
    const std::shared_ptr<Cache> cache = self.cache;
    Stopwatch stopwatch = cache->sampler.start();
    Ref result = call_timed(self, *cache, stopwatch, invocation);
    cache->sampler.finish(stopwatch);
    return result;
  });
}

PyObject* create(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyObject* object = type->tp_alloc(type, 0);
  if (object == nullptr) return nullptr;
  std::construct_at(&self_of(object).cache);
  self_of(object).vectorcall = call;
  return object;
}

int traverse(PyObject* object, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(self_of(object).target);
  return 0;
}

int clear(PyObject* object) {
  Py_CLEAR(self_of(object).target);
  return 0;
}

void deallocate(PyObject* object) {
  PyObject_GC_UnTrack(object);
  clear(object);
  std::destroy_at(&self_of(object).cache);
  bridge::free_instance(object);
}

Ref reset(const bridge::Arguments& arguments) {
  Compiled& self = self_of(arguments[0]);
  self.cache = arguments.flag(3) ? std::make_shared<Cache>() : nullptr;
  if (self.cache) {
    self.cache->is_strict = arguments.flag(2);
    self.cache->profile.is_implicit = arguments.flag(4);
  }
  Py_XSETREF(self.target, Py_NewRef(arguments[1]));
  return none();
}

Ref share(const bridge::Arguments& arguments) {
  if (Py_TYPE(arguments[1])->tp_dealloc != deallocate)
    fail<TypeError>("only a plain Compiled can share its recordings");
  self_of(arguments[0]).cache = self_of(arguments[1]).cache;
  return none();
}

Ref counts(const bridge::Arguments& arguments) {
  const Stats& stats = self_of(arguments[0]).stats;
  return checked(PyTuple_Pack(4, integer(stats.calls).get(), integer(stats.recordings).get(),
                              integer(stats.replays).get(), integer(stats.breaks).get()));
}

Ref recorded(const bridge::Arguments& arguments) {
  const std::shared_ptr<Cache> cache = self_of(arguments[0]).cache;
  return cache ? describe(*cache) : none();
}

}  // namespace

void define_compiled_type(PyObject* module) {
  static std::array<PyMemberDef, 2> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Compiled, vectorcall), READONLY}}};
  static constexpr std::array<bridge::Definition, 4> methods{{
      {"_reset(self, target, strict, enabled, is_implicit)", "Start afresh, with no recordings.", reset,
       bridge::Nature::Foreign},
      {"_share(self, other)", "Use the other's recordings from now on.", share, bridge::Nature::Foreign},
      {"_counts(self)", "Calls, recordings, replays and breaks.", counts, bridge::Nature::Stateful},
      {"_recorded(self)", "The regions and events, or None if capture is off.", recorded, bridge::Nature::Foreign},
  }};
  using bridge::slot;
  PyTypeObject* type = bridge::define_type(
      module, "reprise.Compiled", sizeof(Compiled),
      {slot(Py_tp_new, create), slot(Py_tp_dealloc, deallocate), slot(Py_tp_traverse, traverse),
       slot(Py_tp_clear, clear), slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_members, members.data())},
      Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL);
  bridge::define_methods(type, methods);
}

}  // namespace rp::capture
