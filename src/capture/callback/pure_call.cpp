#include "capture/callback/pure_call.h"

#include <unordered_set>

#include "bridge/ndarray.h"
#include "capture/escapes/poison.h"
#include "capture/jit/record_region.h"
#include "capture/numpy/objects.h"
#include "tensor/level.h"

namespace rp::capture {
namespace {

// What these objects lead to, with each array's root in its place.
std::unordered_set<PyObject*> owners_within_reach(std::span<PyObject* const> objects) {
  const Ref list = checked(PyList_New(0));
  for (PyObject* object : objects) {
    if (object != nullptr) check(PyList_Append(list, object));
  }
  std::unordered_set<PyObject*> owners;
  for (const Ref& object : numpy::reachable_from(list))
    owners.insert(bridge::is_ndarray(object) ? numpy::root_of(object) : object.get());
  return owners;
}

class PureCall {
 public:
  PureCall(Cache& cache, Position& entry, std::span<PyObject* const> slots) : cache_(cache), arguments_(slots) {
    stack_.frames = entry.frames;
    for (PyObject* slot : slots) stack_.push(Ref::borrow(slot));
  }

  bool run() {
    while (!stack_.frames.empty()) {
      Position* position = cache_.position_of(stack_.frames);
      if (position == nullptr) return false;
      held_.clear();
      for (const Value& slot : stack_.slots) held_.push_back(slot.object);
      slots_.assign(held_.begin(), held_.end());
      if (!(replay(*position) || record(*position)) || !may_go_on_) return false;
      check(PyErr_CheckSignals());
    }
    return true;
  }

 private:
  bool replay(Position& position) {
    Ref result;
    std::vector<Value> slots;
    stack_.hide_handled();
    const Variant* variant = position.replay(slots_, result, slots);
    if (variant != nullptr) {
      const Region& region = *variant->region;
      stack_.frames = region.frames;
      stack_.slots.swap(slots);
      may_go_on_ = region.exit != Region::Exit::Raise && !(region.interruption && is_step(region.interruption->reason));
    }
    stack_.show_handled();
    return variant != nullptr;
  }

  bool record(Position& position) {
    if (cache_.profile.may_change) return false;  // Another thread is recording.
    // A suspect has a warning to give.
    if (std::exchange(position.suspect, nullptr) != nullptr || !cache_.should_record(position, slots_)) return false;
    in_frames_.clear();
    const ops::Override guarded(cache_.profile.may_change, [&](PyObject* object) { return is_of_this_call(object); });
    const numpy::Listener listener(false);
    Recorded recorded = record_region(stack_, cache_.profile,
                                      {.keeps = [&](const numpy::Heard& /*heard*/) { return !listener.notes(); }});
    if (recorded.region == nullptr) {
      const bool is_by_signal = recorded.refusal.why() == Refused::Interrupted;
      if (stack_.frames.empty() && stack_.raised && is_by_signal) stack_.take_outcome();
      position.refusals += recorded.learnt ? 0 : 1;
      return false;
    }
    may_go_on_ = recorded.interruption ? !is_step(recorded.interruption->reason) : !stack_.raised;
    position.variants.push_back({std::move(recorded.region), 1});
    ++cache_.region_count;
    return true;
  }

  // An earlier region has made it if the frames lead to it, and the call's arguments do not.
  bool is_of_this_call(PyObject* object) {
    const replay::Recording::Pause pause;
    if (bridge::is_ndarray(object) && numpy::exporter_of(object) != nullptr) return false;
    PyObject* owner = bridge::is_ndarray(object) ? numpy::root_of(object) : object;
    if (!in_frames_.contains(owner)) {
      in_frames_ = owners_within_reach(slots_);
      from_before_ = owners_within_reach(arguments_);
    }
    return in_frames_.contains(owner) && !from_before_.contains(owner);
  }

  Cache& cache_;
  const std::span<PyObject* const> arguments_;
  Stack stack_;
  std::vector<Ref> held_;
  std::vector<PyObject*> slots_;  // As the present region found them.
  std::unordered_set<PyObject*> in_frames_;
  std::unordered_set<PyObject*> from_before_;
  bool may_go_on_ = true;
};

}  // namespace

bool record_pure_call(Cache& cache, Position& entry, std::span<PyObject* const> slots) {
  return PureCall(cache, entry, slots).run();
}

}  // namespace rp::capture
