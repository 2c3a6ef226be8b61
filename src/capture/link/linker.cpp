// Each position gets a version of its code for each sort of state that reaches it. A pass assumes that nothing varies
// but what earlier passes saw vary, and the first pass that learns nothing new is right.
#include "capture/link/linker.h"

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>

#include "capture/costs.h"
#include "capture/link/arithmetic.h"
#include "capture/link/arrays.h"
#include "capture/link/heap.h"
#include "capture/link/numbers.h"
#include "capture/link/object_run.h"
#include "capture/link/shortcuts.h"
#include "capture/link/signature.h"
#include "capture/link/variants.h"
#include "capture/numpy/shadows.h"
#include "capture/numpy/watch.h"

namespace rp::capture {
namespace {

using flow::BlockId;

constexpr std::size_t max_versions_per_position = 12;
constexpr std::size_t max_versions = 256;
constexpr std::size_t max_blocks = 2048;
constexpr std::size_t max_work = 100'000;  // Actions and nodes translated in a pass.
constexpr int max_passes = 24;
constexpr int export_allowance = 6;  // Multiplies those four.
// Each fork gets its own copy of the regions that follow. Once a loop's flow is this large, that stops at so many
// copies, which keeps it linear in what was recorded. The paths that are left out go through the interpreter.
constexpr std::size_t nodes_of_large_flow = 1000;
constexpr std::size_t work_of_large_flow = 10'000;
constexpr std::size_t max_copies = 6;
constexpr std::size_t work_of_small_nest = 2000;

bool comes_before(const Frames& a, const Frames& b) {
  return std::ranges::lexicographical_compare(a, b, {}, &Frame::pc, &Frame::pc);
}

int allowance_for(LinkFor purpose) { return purpose == LinkFor::Export ? export_allowance : 1; }

// What one pass leaves to the next.
struct Lessons {
  std::vector<Object> changed;  // The outside objects that the loop writes to.
  std::set<std::tuple<std::uint64_t, std::uint64_t, std::size_t>> varying;  // By site, sort of state and leaf.
  std::size_t& work;  // Of all the passes, in this start and earlier ones.
};

std::vector<Register> origins_of(const std::vector<Object>& objects) {
  std::vector<Register> origins;
  for (const Object& object : objects) origins.push_back(object.origin);
  return origins;
}

class Pass {
 public:
  Pass(Hoister& hoister, Lessons& lessons, const RegionsAt& regions_at, LinkFor purpose, const Lengths* lengths,
       const Tensor& pool)
      : writer_(hoister),
        lessons_(lessons),
        regions_at_(regions_at),
        purpose_(purpose),
        allowance_(allowance_for(purpose)) {
    writer_.lengths = lengths;
    writer_.is_for_export = purpose == LinkFor::Export;
    if (!pool.defined()) return;
    linked_.pool = pool;
    linked_.pool_capacity = pool.size();
    const flow::ArrayId array = writer_.new_array({pool.dtype(), pool.shape(), pool.strides()}, present_wrapping(pool));
    writer_.pool = {.kind = Term::Kind::Array, .tracked = true, .index = static_cast<std::int32_t>(array)};
  }

  // Nothing if it learnt something, and so has to be made again.
  std::optional<Linked> run(const Frames& frames, std::size_t slot_count) {
    State state{.objects = lessons_.changed, .trips = writer_.hoister.constant(integer(0))};
    for (std::size_t i = 0; i < slot_count; ++i) state.slots.push_back(writer_.hoister.slot(i));
    if (purpose_ == LinkFor::Export && writer_.lengths != nullptr) unfix_varying_arrays(state);
    for (Object& outside : state.objects) Heap(writer_, state).read_at_entry(outside);
    drop_dead_locals(writer_.hoister, frames, state);
    const BlockId first = new_block();
    finish_block(first, frames, std::move(state));
    if (learnt_) return std::nullopt;
    return collect();
  }

 private:
  struct Version {
    const Frames* frames;
    Signature signature;
    State state;
    BlockId block;
    const Frames* earliest;  // Of the positions on the way here, in the order of the code.

    bool polls = false;
  };

  BlockId new_block() {
    writer_.flow.blocks.emplace_back();
    return static_cast<BlockId>(writer_.flow.blocks.size() - 1);
  }

  BlockId depart(BlockId block, Departure departure) {
    writer_.flow[block].end = flow::Exit{list_variables(writer_, departure.state)};
    linked_.departures[block] = std::move(departure);
    return block;
  }

  void refuse(Refusal reason, const Location& location) {
    if (reason) linked_.refusals.push_back({std::move(reason), location});
  }

  void learn_changes(const State& state) {
    for (const Object& object : state.objects) {
      if (object.origin == null_register) continue;
      auto known = std::ranges::find(lessons_.changed, object.origin, &Object::origin);
      if (known == lessons_.changed.end()) {
        lessons_.changed.push_back(object);
        learnt_ = true;
      } else {
        learnt_ = known->include_parts_of(object) || learnt_;
      }
    }
  }

  // Ends the block with the instructions in the draft, and goes on from this state.
  void finish_block(BlockId block, const Frames& frames, State state) {
    learn_changes(state);
    state.compact();
    const bool can_go_on = purpose_ != LinkFor::Export || writer_.lengths != nullptr || fix_extents(frames, state);
    writer_.flow[block].instructions = std::exchange(writer_.draft, {}).instructions;
    Signature signature = signature_of(writer_, state);
    const Frames* earliest =
        path_.empty() || comes_before(frames, *path_.back()->earliest) ? &frames : path_.back()->earliest;
    std::size_t siblings = 0;
    for (Version& version : versions_) {
      if (*version.frames != frames) continue;
      // A flow begins in the middle of a nest. If whole trips joined that first one, their loop would have two ways in.
      const bool is_first_trip =
          *version.earliest != *earliest && purpose_ == LinkFor::Loop && work_ < work_of_small_nest;
      if (can_go_on && version.signature.words == signature.words && !is_first_trip)
        return jump(block, std::move(state), version);
      ++siblings;
    }
    if (!can_go_on || siblings == allowance_ * max_versions_per_position ||
        versions_.size() == allowance_ * max_versions) {
      if (can_go_on && writer_.hoister.in_place != nullptr) explain_versions(frames, signature, state);
      refuse(can_go_on ? Refused::UnstableTypes : Refused::SliceOutlivesBranch, locate(frames));
      depart(block, {.frames = frames, .state = std::move(state)});
      return;
    }
    Version& version = versions_.emplace_back(Version{&frames, std::move(signature), state, new_block(), earliest});
    give_variables(version);
    jump(block, std::move(state), version);
    build(version);
  }

  // A position may have too many versions because a counter picks another object for each, or because a list grows.
  void explain_versions(const Frames& frames, const Signature& signature, const State& state) {
    for (const Version* version : path_) {
      if (*version->frames != frames || version->signature.sort != signature.sort) continue;
      std::vector<Term> earlier;
      version->state.for_each_term([&](const Term& term) { earlier.push_back(term); });
      std::size_t leaf = 0;
      state.for_each_term([&](const Term& term) {
        const bool is_number = term.is_fixed() && unbox(writer_.hoister.value(term));
        const bool differs = term != earlier[leaf] && !is_same_constant(writer_.hoister, term, earlier[leaf]);
        if (is_number && differs && lessons_.varying.insert(leaf_key(*version, leaf)).second) learnt_ = true;
        ++leaf;
      });
    }
    const auto is_made_list = [](const Object& object) {
      return object.kind == Object::Kind::List && object.origin == null_register;
    };
    if (!learnt_ && std::ranges::any_of(state.objects, is_made_list) &&
        !std::exchange(writer_.hoister.in_place->grows_lists, true)) {
      throw Relink{};
    }
    if (!learnt_) vary_counters(frames);
  }

  // Each version may also differ in sort, by what it has written to the object that it has picked.
  void vary_counters(const Frames& frames) {
    for (const Version* version : path_) {
      if (*version->frames != frames) continue;
      std::size_t leaf = 0;
      version->state.for_each_term([&](const Term& term) {
        const bool is_int = term.is_fixed() && !term.is_constant() && PyLong_CheckExact(writer_.hoister.value(term));
        if (is_int && lessons_.varying.insert(leaf_key(*version, leaf)).second) learnt_ = true;
        ++leaf;
      });
    }
  }

  // An export takes whatever is read from a fixed term to be constant, and these arrays' lengths are not.
  void unfix_varying_arrays(State& state) {
    for (Term& slot : state.slots) {
      PyObject* object = writer_.hoister.value(slot);
      if (is_array(object) && writer_.lengths->bound_for(numpy::to_tensor(object).shape()))
        slot = writer_.variable_of(slot);
    }
  }

  // Where a saved program's results have fixed shapes, a view that outlives its region must have the shape that it was
  // recorded with.
  bool fix_extents(const Frames& frames, State& state) {
    std::vector<Term> stretchy;
    state.for_each_term([&](const Term& term) {
      if (term.kind == Term::Kind::Array && !writer_.flow[term.array()].extents.empty()) stretchy.push_back(term);
    });
    if (stretchy.empty()) return true;
    if (!std::ranges::all_of(stretchy, [&](const Term& term) { return writer_.usual_shapes.contains(term.array()); })) {
      return false;
    }
    writer_.fails_to = depart(new_block(), {.frames = frames, .state = state});
    state.for_each_term([&](Term& term) {
      if (std::ranges::count(stretchy, term) > 0) term = with_shape(writer_, term, writer_.usual_shapes[term.array()]);
    });
    return true;
  }

  static std::tuple<std::uint64_t, std::uint64_t, std::size_t> leaf_key(const Version& version, std::size_t leaf) {
    return std::tuple(version.frames->back().site(), version.signature.sort, leaf);
  }

  // Two names for one array keep sharing a variable.
  void give_variables(Version& version) {
    std::vector<std::pair<Term, Term>> arrays;
    std::size_t leaf = 0;
    version.state.for_each_term([&](Term& term) {
      if (!lessons_.varying.contains(leaf_key(version, leaf++))) return;
      const Term old = writer_.variable_of(term);
      if (old.kind == Term::Kind::Number || old.kind == Term::Kind::Pointer) {
        term = old;
        term.index = static_cast<std::int32_t>(writer_.new_scalar(writer_.flow[old.scalar()].dtype));
      } else if (old.kind == Term::Kind::Array) {
        const auto earlier = std::ranges::find(arrays, old, &std::pair<Term, Term>::first);
        term = earlier != arrays.end() ? earlier->second : old;
        if (earlier != arrays.end()) return;
        term.index = static_cast<std::int32_t>(writer_.new_array_like(old.array()));
        arrays.emplace_back(old, term);
        note_if_number(term);
      }
    });
  }

  void note_if_number(const Term& array) {
    const std::vector<flow::Variable> parts = writer_.parts_of(array.variable());
    const auto has_axes = [&](flow::Variable part) {
      return !writer_.flow[std::get<flow::ArrayId>(part)].shape.empty();
    };
    if (!dtype_of_number(array.type) || std::ranges::any_of(parts, has_axes)) return;
    for (const flow::Variable part : parts) linked_.numbers.push_back(std::get<flow::ArrayId>(part));
  }

  void jump(BlockId block, State state, Version& version) {
    if (std::ranges::count(path_, &version) > 0) {
      version.polls = linked_.is_of_use = true;
      const flow::ScalarId trips = writer_.new_scalar(DType::Int64);
      const std::array inputs{index_in(writer_, state.trips), writer_.integer(1), flow::ScalarId::None};
      writer_.flow[block].instructions.push_back({flow::Compute{Kernel::Add, false, trips, inputs}});
      state.trips = Term::number(trips, &PyLong_Type);
    }
    std::vector<Term> targets;
    version.state.for_each_term([&](const Term& term) { targets.push_back(term); });
    flow::Jump end{version.block};
    std::size_t leaf = 0;
    state.for_each_term([&](const Term& term) {
      const Term& target = targets[leaf];
      const auto key = leaf_key(version, leaf++);
      if (term == target || is_same_constant(writer_.hoister, term, target)) return;
      if (lessons_.varying.insert(key).second) learnt_ = true;
      if (learnt_) return;
      const std::vector<flow::Variable> parts = writer_.parts_of(target.variable());
      if (std::ranges::count(end.assignments, parts[0], &flow::Jump::Assignment::target) > 0) return;
      for (std::size_t i = 0; const flow::Variable source : writer_.parts_of(writer_.variable_of(term).variable())) {
        end.assignments.push_back({parts[i++], source});
      }
    });
    writer_.flow[block].end = std::move(end);
  }

  void build(Version& version) {
    path_.push_back(&version);
    const Frames& frames = *version.frames;
    const BlockId bail = depart(new_block(), {.frames = frames, .state = version.state, .is_entry = path_.size() == 1});
    Writer::Knowledge outer = writer_.swap_knowledge({});
    const BlockId body = dispatch(version.state, regions_at_(frames), bail);
    writer_.swap_knowledge(std::move(outer));
    writer_.flow[version.block].end = flow::Jump{body};
    if (version.polls) {
      const BlockId pause = depart(new_block(), {Departure::Cause::Time, frames, version.state});
      writer_.flow[version.block].instructions.push_back({flow::Poll{}, pause});
    }
    path_.pop_back();
  }

  // Writes the first region that can apply. Where one of its branches may go the other way, the later ones get a turn.
  BlockId dispatch(const State& state, std::span<const Region* const> regions, BlockId bail) {
    for (std::size_t i = 0; i < regions.size() && writer_.flow.blocks.size() < allowance_ * max_blocks; ++i) {
      const Region& region = *regions[i];
      const bool is_large = linked_.nodes > nodes_of_large_flow || work_ > work_of_large_flow;
      if (allowance_ == 1 && is_large && copies_[&region] >= max_copies) continue;
      const std::size_t nodes = region.fragment ? region.fragment->graph.nodes.size() : 0;
      const std::size_t work = region.prelude.size() + region.epilogue.size() + nodes;
      work_ += work;
      lessons_.work += work;
      if (work_ > allowance_ * max_work) break;
      const Writer::Mark mark = writer_.mark();
      const std::size_t log_count = linked_.logs.size();
      State next = state;
      writer_.fails_to = bail;
      try {
        translate(region, writer_, next, linked_.logs);
      } catch (Unlinkable& unlinkable) {
        writer_.roll_back(mark);
        linked_.logs.resize(log_count);
        refuse(std::move(unlinkable), region.start);
        continue;
      }
      ++copies_[&region];
      linked_.nodes += nodes;
      linked_.entry.depth = std::max(linked_.entry.depth, region.depth);
      linked_.is_of_use = linked_.is_of_use || region.needs_flow() || purpose_ == LinkFor::Lengths;
      if (region.watch) linked_.possible_flags |= region.watch->possible_flags;
      most_plain_cost_ = std::max(most_plain_cost_, region.plain_cost);
      most_invoking_cost_ = std::max(most_invoking_cost_, cost_of_invokes());
      const std::vector<Writer::Fork> forks = writer_.draft.forks;
      const BlockId block = new_block();
      follow(block, region, std::move(next));
      for (auto fork = forks.rbegin(); fork != forks.rend(); ++fork) {
        writer_.keep_knowledge(fork->knowledge);
        if (fork->check.condition != flow::ScalarId::None)
          writer_.assume({fork->check.condition, !fork->check.expected});
        const BlockId other = dispatch(state, variants_beyond(region, *fork, regions.subspan(i + 1)), bail);
        writer_.flow[block].instructions[fork->instruction].fails_to = other;
      }
      return block;
    }
    return bail;
  }

  std::int64_t cost_of_invokes() const {
    std::int64_t cost = 0;
    for (const flow::Instruction& instruction : writer_.draft.instructions) {
      const auto* invoke = std::get_if<flow::Invoke>(&instruction.operation);
      cost += invoke == nullptr ? 0 : at_run_time::cost_of(*invoke);
    }
    return cost;
  }

  void follow(BlockId block, const Region& region, State state) {
    const bool steps = purpose_ == LinkFor::Lengths && region.interruption && is_step(region.interruption->reason);
    if (region.exit == Region::Exit::Continue && !steps) return finish_block(block, region.frames, std::move(state));
    learn_changes(state);
    state.compact();
    writer_.flow[block].instructions = std::exchange(writer_.draft, {}).instructions;
    if (steps) {
      depart(block, {Departure::Cause::Step, region.frames, std::move(state), &*region.interruption});
      return;
    }
    depart(block, {region.exit == Region::Exit::Return ? Departure::Cause::Return : Departure::Cause::Raise,
                   {},
                   std::move(state)});
  }

  // Each fails as its Poll does.
  void add_sweeps() {
    for (Version& version : versions_) {
      if (!version.polls) continue;
      std::vector<flow::Instruction>& code = writer_.flow[version.block].instructions;
      Pointers pointers(writer_, version.state);
      writer_.fails_to = code.back().fails_to;
      version.state.for_each_term([&](const Term& term) {
        if (may_be_swept(term)) pointers.perform(at_run_time::spare, {term.scalar()}, shortcuts::sweep);
      });
      pointers.perform(at_run_time::sweep, {}, shortcuts::sweep);
      std::ranges::move(std::exchange(writer_.draft, {}).instructions, std::back_inserter(code));
    }
  }

  Linked collect() {
    const std::int32_t depth = linked_.entry.depth;
    linked_.entry = writer_.hoister.finish(origins_of(lessons_.changed));
    linked_.entry.depth = depth;
    linked_.entry.follows = numpy::is_following();
    linked_.entry.readings = bridge::pending_readings;
    linked_.gain = most_plain_cost_ - most_invoking_cost_;
    if (most_invoking_cost_ > 0) add_sweeps();
    linked_.has_effects = !lessons_.changed.empty();
    for (const flow::Block& block : writer_.flow.blocks) {
      for (const flow::Instruction& instruction : block.instructions) {
        const auto* invoke = std::get_if<flow::Invoke>(&instruction.operation);
        if (invoke == nullptr) continue;
        ++linked_.invokes;
        linked_.additions_to_pool += invoke->function == reinterpret_cast<void (*)()>(at_run_time::add_to_pool) ? 1 : 0;
      }
    }
    if (writer_.hoister.in_place != nullptr && (linked_.invokes > 0 || writer_.hoister.in_place->objects.size() > 0))
      linked_.read_early = writer_.hoister.objects_read();
    linked_.written_late = origins_of(lessons_.changed);
    linked_.imports = std::move(writer_.imports);
    linked_.levels = writer_.keep_only_parts();
    linked_.flow = std::move(writer_.flow);
    linked_.flow.log_count = static_cast<std::int32_t>(linked_.logs.size());
    for (const Import& import : linked_.imports) {
      for (const flow::Variable part : writer_.parts_of(import.variable.variable())) linked_.flow.entry.push_back(part);
      linked_.imported.push_back(Ref::borrow(writer_.hoister.value(import.source)));
    }
    if (writer_.pool)
      std::ranges::copy(writer_.parts_of(writer_.pool->variable()), std::back_inserter(linked_.flow.entry));
    return std::move(linked_);
  }

  Writer writer_;
  Lessons& lessons_;
  const RegionsAt& regions_at_;
  const LinkFor purpose_;
  const std::size_t allowance_;
  Linked linked_;
  std::deque<Version> versions_;
  std::vector<const Version*> path_;  // Those being built. A jump to one closes a cycle.
  std::map<const Region*, std::size_t> copies_;
  std::size_t work_ = 0;
  std::int64_t most_plain_cost_ = 0;  // These two are of one region.
  std::int64_t most_invoking_cost_ = 0;
  bool learnt_ = false;
};

Linked link_in_passes(const Frames& frames, std::span<PyObject* const> slots, const RegionsAt& regions_at,
                      LinkFor purpose, const Lengths* lengths, InPlace* in_place, std::size_t& work) {
  Hoister hoister(slots, purpose == LinkFor::Export, in_place);
  std::optional<NumberPool> pool;
  if (in_place != nullptr && in_place->has_pool)
    pool = NumberPool::gather(in_place->followed, NumberPool::capacity_for(in_place->followed.size()));
  Lessons lessons{.work = work};
  Refused reason = Refused::TooIntricate;
  try {
    for (int pass = 0; pass < allowance_for(purpose) * max_passes; ++pass) {
      hoister.keep_only(origins_of(lessons.changed));
      Pass attempt(hoister, lessons, regions_at, purpose, lengths, pool ? pool->tensor() : Tensor());
      if (std::optional<Linked> linked = attempt.run(frames, slots.size())) return std::move(*linked);
    }
  } catch (const Unlinkable&) {
    reason = Refused::WritesAliasedObject;
  }
  return {.refusals = {{reason, locate(frames)}}};
}

}  // namespace

Linked link(const Frames& frames, std::span<PyObject* const> slots, const RegionsAt& regions_at, LinkFor purpose,
            const Lengths* lengths) {
  InPlace in_place;
  std::optional<Linked> linked;
  std::size_t work = 0;
  for (int attempt = 0; purpose == LinkFor::Loop && !linked && attempt < max_passes; ++attempt) {
    try {
      in_place.met_array = false;
      linked = link_in_passes(frames, slots, regions_at, purpose, lengths, &in_place, work);
    } catch (const Relink&) {
      continue;
    }
  }
  if (!linked || in_place.met_array) {
    // It may be only a rare path that needs a container in place, while the usual one keeps arrays in it.
    Linked plain = link_in_passes(frames, slots, regions_at, purpose, lengths, nullptr, work);
    if (!linked || !linked->is_of_use || plain.is_of_use) linked = std::move(plain);
  }
  linked->cost = costs::link + costs::translated_action * static_cast<std::int64_t>(work) +
                 costs::walked_object * static_cast<std::int64_t>(in_place.objects.size());
  return std::move(*linked);
}

}  // namespace rp::capture
