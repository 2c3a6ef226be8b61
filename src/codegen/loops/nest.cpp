// A trip is read three times: to find its counters, then to find its cells, and then with both.
#include "codegen/loops/nest.h"

#include <algorithm>
#include <utility>

#include "codegen/loops/inside.h"

namespace rp::codegen {
namespace {

using Term = Terms::Term;

constexpr std::size_t most_changing_parts = 3;  // A longer sum would repeat work that its parts could share.
constexpr std::int64_t most_factors = 4096;     // Together, in a sum that is not to wrap.
constexpr std::int64_t most_growth = std::int64_t{1} << 40;

bool is_within(std::int64_t number, std::int64_t limit) { return number > -limit && number < limit; }

// What earlier readings have found.
struct Findings {
  struct Use {
    std::size_t cell;
    bool is_behind;  // It loads what the trip before has stored.
  };

  // An Index whose position moves steadily, but for its constant.
  using Sweep = std::pair<std::vector<Sum::Part>, Value>;

  std::optional<std::vector<Nest::Counter>> counters;
  std::vector<Sweep> sweeps;
  std::uint64_t written = Nest::any_memory;
  std::size_t cell_count = 0;
  std::unordered_map<std::size_t, std::size_t> leaders;  // By cell.
  std::unordered_map<const Instruction*, Use> uses;
};

class Reading {
 public:
  Reading(const Trip& trip, const Routine& routine, Builder& builder, std::span<const Value> live,
          const MemoryMarks& marks, Findings& findings)
      : trip_(trip),
        routine_(routine),
        builder_(builder),
        marks_(marks),
        findings_(findings),
        nest_{Terms(trip, routine, builder), std::vector<Value>(trip.nodes.size())},
        terms_(nest_.terms),
        states_(trip.nodes.size()),
        cell_starts_(findings.cell_count) {
    list_variables();
    begin_trip(live);
    for (node_ = Trip::head; node_ < trip.size() && is_sound_; ++node_) read_node();
    if (is_sound_) end_trip();
  }

  bool has_put_off_remainder() const { return has_put_off_remainder_; }

  std::optional<Nest> take() && {
    const bool is_counted = has_end_ || !findings_.counters;
    return is_sound_ && is_counted ? std::optional(std::move(nest_)) : std::nullopt;
  }

 private:
  // What a register of the routine holds.
  struct Held {
    Value value = Value::None;
    std::uint64_t marks = Nest::any_memory;
    bool may_stray = false;  // It changes with the trip, other than through an Index.
  };
  struct State {
    std::vector<Value> variables;  // The cells come last.
    bool has_stored = false;
    bool is_optional = false;  // A branch on fixed integers, such as lengths, leads here.
  };
  struct CellStart {
    Value load = Value::None;
    Value behind = Value::None;
  };

  State& state() { return states_[node_]; }
  std::size_t variable_of(std::size_t cell) const { return variables_.size() + cell; }

  void list_variables() {
    for (const Trip::Node& node : trip_.nodes) {
      for (const Instruction& each : node.code) {
        if (each.op == Op::Move && numbers_.try_emplace(each.output, variables_.size()).second)
          variables_.push_back(each.output);
      }
    }
  }

  Value carry(Value variable, Value first) {
    const Value term = terms_.add({.kind = Term::Kind::Carried, .bank = terms_.bank_of(first), .node = Trip::head});
    nest_.carried.push_back({term, variable, first});
    return term;
  }

  void begin_trip(std::span<const Value> live) {
    std::vector<Value>& values = states_[Trip::before].variables;
    values.resize(variable_of(findings_.cell_count));
    nest_.counters = findings_.counters.value_or(std::vector<Nest::Counter>());
    for (const Value variable : live) {
      if (!numbers_.contains(variable)) continue;
      const auto counter = std::ranges::find(nest_.counters, variable, &Nest::Counter::variable);
      values[numbers_[variable]] =
          counter == nest_.counters.end()
              ? carry(variable, variable)
              : terms_.value_of(terms_.sum_of(variable).plus(terms_.sum_of(terms_.count()), counter->step));
    }
    nest_.cells.resize(findings_.cell_count);
    for (const auto& [source, use] : findings_.uses) nest_.cells[use.cell].store.dtype = source->dtype;
    // Each is filled in at the cell's first use.
    for (std::size_t cell = 0; cell < findings_.cell_count; ++cell) {
      const Bank bank = is_float(nest_.cells[cell].store.dtype) ? Bank::Real : Bank::Integer;
      values[variable_of(cell)] = terms_.add({.bank = bank, .node = Trip::head});
    }
  }

  // The variables that a loop inside may change.
  std::vector<bool> assigned_in(int head) const {
    std::vector<bool> assigned(variable_of(findings_.cell_count));
    for (int node = head; node < trip_[head].end; ++node) {
      for (const Instruction& each : trip_[node].code) {
        if (each.op == Op::Move) assigned[numbers_.at(each.output)] = true;
        if (each.op == Op::Store && findings_.cell_count > 0)
          assigned[variable_of(findings_.uses.at(&each).cell)] = true;
      }
    }
    return assigned;
  }

  Value merged(std::size_t variable, std::vector<Value> incoming) {
    const Bank bank = variable < variables_.size() ? routine_.bank(variables_[variable])
                                                   : terms_.bank_of(states_[Trip::before].variables[variable]);
    return terms_.add({.kind = Term::Kind::Merged, .bank = bank, .node = node_, .incoming = std::move(incoming)});
  }

  Value leaving(int node, std::size_t variable) { return terms_.seen_from(states_[node].variables[variable], node); }

  void enter_loop() {
    const std::vector<bool> assigned = assigned_in(node_);
    for (std::size_t variable = 0; variable < assigned.size(); ++variable) {
      Value& value = state().variables[variable];
      if (!assigned[variable] || value == Value::None) continue;
      value = merged(variable, {leaving(trip_[node_].parent, variable)});
      open_merges_.push_back({value, variable});
    }
  }

  void close_loop() {
    for (; !open_merges_.empty() && terms_.node_of(open_merges_.back().first) == trip_[node_].loop;
         open_merges_.pop_back()) {
      const Value next = leaving(node_, open_merges_.back().second);
      terms_[open_merges_.back().first].incoming.push_back(next);
    }
  }

  void join_paths() {
    const std::vector<int>& previous = trip_[node_].previous;
    for (const int from : previous) {
      state().has_stored = state().has_stored || states_[from].has_stored;
      state().is_optional = state().is_optional || states_[from].is_optional || forks_on_fixed_integers(from);
    }
    for (std::size_t variable = 0; variable < state().variables.size() && previous.size() > 1; ++variable) {
      Value& value = state().variables[variable];
      const auto at = [&](int from) { return states_[from].variables[variable]; };
      const auto count = [&](Value wanted) { return std::ranges::count(previous, wanted, at); };
      if (count(Value::None) > 0) value = Value::None;
      if (value == Value::None || count(value) == std::ssize(previous)) continue;
      std::vector<Value> incoming;
      incoming.reserve(previous.size());
      for (const int from : previous) incoming.push_back(leaving(from, variable));
      value = merged(variable, std::move(incoming));
    }
  }

  bool forks_on_fixed_integers(int node) const {
    if (!trip_[node].branch) return false;
    const Instruction& branch = terms_[nest_.conditions[node]].instruction;
    return !is_float(branch.source) && terms_.is_fixed(branch.inputs[0]) && terms_.is_fixed(branch.inputs[1]);
  }

  void read_node() {
    const Trip::Node& node = trip_[node_];
    state() = states_[node.previous[0]];
    if (!trip_.is_head(node_)) join_paths();
    if (trip_.is_head(node_) && node_ != Trip::head) enter_loop();
    for (const Instruction& instruction : node.code) read(instruction);
    if (node.branch) {
      Instruction branch = *node.branch;
      branch.target = Label::None;
      for (Value& input : branch.inputs) input = held_by(input).value;
      nest_.conditions[node_] = terms_.add({.node = node_, .instruction = branch});
    }
    if (node_ + 1 == trip_[node.loop].end) close_loop();
  }

  Held held_by(Value source) {
    Held held{source};
    if (!is_register(source)) return held;
    if (const auto number = numbers_.find(source); number != numbers_.end()) {
      held = {.value = state().variables[number->second], .may_stray = true};
      is_sound_ = is_sound_ && held.value != Value::None;
    } else if (const auto found = held_.find(source); found != held_.end()) {
      held = found->second;
    }
    if (const auto found = marks_.find(source); found != marks_.end()) held.marks = found->second;
    held.value = terms_.seen_from(held.value, node_);
    return held;
  }

  void read(const Instruction& source) {
    Instruction work = source;
    Held result;
    std::uint64_t marks = Nest::any_memory;
    for (Value& input : work.inputs) {
      const Held held = held_by(input);
      if (&input == work.inputs.data()) marks = held.marks;
      if (source.op != Op::Store || &input != &work.inputs[2]) result.may_stray = result.may_stray || held.may_stray;
      input = held.value;
    }
    if (!is_sound_) return;
    if (source.op == Op::Move) {
      state().variables[numbers_[source.output]] = work.inputs[0];
    } else if (source.op == Op::Load || source.op == Op::Store) {
      const bool is_safe = trip_.is_on_every_path(node_) || (!result.may_stray && !state().is_optional);
      const Nest::Access access{&source, address_of(work), marks, Value::None, state().has_stored};
      result.value = findings_.uses.contains(&source) ? use_cell(access, work, is_safe)
                     : source.op == Op::Load          ? load(access, work, is_safe)
                                                      : store(access, work);
      result.may_stray = !terms_.is_fixed(result.value);
      state().has_stored = state().has_stored || source.op == Op::Store;
    } else {
      result.value = compute(work, source.output != Value::None ? routine_.bank(source.output) : Bank::Integer);
      if (source.op == Op::Float) floats_.push_back(result.value);
      if (source.op == Op::Locate || (source.op == Op::Add && is_constant(source.inputs[1]))) result.marks = marks;
      result.may_stray = result.may_stray && source.op != Op::Index;
    }
    if (source.output != Value::None) held_[source.output] = result;
  }

  Sum address_of(const Instruction& work) const {
    return terms_.sum_of(work.inputs[0]).plus(terms_.sum_of(work.inputs[1]), work.scale).plus(work.offset);
  }

  std::optional<Sum> sum_for(const Instruction& work) const {
    const auto operand = [&](std::size_t i) { return terms_.sum_of(work.inputs[i]); };
    const auto changing = [&](const Sum& sum) {
      const auto changes = [&](const Sum::Part& part) { return !terms_.is_fixed(part.value); };
      return static_cast<std::size_t>(std::ranges::count_if(sum.parts, changes));
    };
    const std::optional<std::int64_t> number = builder_.known(work.inputs[1]);
    if (work.op == Op::Locate) return address_of(work);
    if (work.op == Op::Add || work.op == Op::Subtract) {
      Sum sum = operand(0).plus(operand(1), work.op == Op::Add ? 1 : -1);
      return changing(sum) <= most_changing_parts ? std::optional(std::move(sum)) : std::nullopt;
    }
    if (!number || (work.op != Op::Multiply && work.op != Op::ShiftLeft) || changing(operand(0)) > 1)
      return std::nullopt;
    return operand(0).times(work.op == Op::Multiply ? *number : static_cast<std::int64_t>(Word{1} << (*number & 63)));
  }

  Value compute(const Instruction& work, Bank bank) {
    const bool is_guard = work.target != Label::None;
    if (const std::optional<Sum> sum = sum_for(work)) {
      const auto [a, b] = std::pair(terms_.sum_of(work.inputs[0]), terms_.sum_of(work.inputs[1]));
      if (!is_guard || !findings_.counters || (moves(*sum) && cannot_wrap({a, b, *sum}))) return terms_.value_of(*sum);
    }
    if (work.op == Op::Index) {
      if (const std::optional<Sum> position = bound_index(work)) return terms_.value_of(*position);
    }
    if (work.op == Op::Branch && bound_branch(work)) return Value::None;
    const bool raises_flags =
        bank == Bank::Real ? work.op != Op::Convert || is_float(work.source) : is_float(work.source);
    if (!is_guard && !raises_flags && !divides(work.op)) return terms_.compute(work, bank);
    const int node = furthest_out(work, is_guard, raises_flags ? Trip::head : trip_.size());
    if (is_guard && node != Trip::before && state().has_stored && !nest_.stores.empty()) nest_.fails_late = true;
    return terms_.share({.bank = bank, .node = node, .instruction = work});
  }

  // Where work can be done, out of the loops that its inputs do not change in. Unless it may be `tried` on any path, it
  // only leaves a loop in which it always runs, and whose head is no later than `latest_head`.
  int furthest_out(const Instruction& work, bool tried, int latest_head) const {
    int known_at = Trip::before;
    for (const Value input : work.inputs) known_at = std::max(known_at, terms_.node_of(input));
    if (tried && known_at == Trip::before) return Trip::before;
    int node = node_;
    while (trip_[node].loop > known_at && trip_[node].loop <= latest_head && trip_[node].always_runs)
      node = trip_[trip_[node].loop].parent;
    return node;
  }

  bool moves(const Sum& sum) const { return findings_.counters && terms_.growth(sum).value_or(0) != 0; }

  // If it is true, that is made a condition of the loop.
  bool cannot_wrap(std::initializer_list<Sum> sums) {
    for (const Sum& sum : sums) {
      std::int64_t total = 0;
      for (const auto& [value, factor] : sum.parts) {
        if (!is_within(factor, value == terms_.count() ? most_growth : most_factors)) return false;
        total += value == terms_.count() ? 0 : std::abs(factor);
      }
      if (!terms_.growth(sum) || total > most_factors || !is_within(sum.constant, Nest::small_limit)) return false;
    }
    for (const Sum& sum : sums) {
      for (const Sum::Part& part : sum.parts) {
        if (part.value != terms_.count() && std::ranges::count(nest_.small, part.value) == 0)
          nest_.small.push_back(part.value);
      }
    }
    return true;
  }

  std::vector<Sum>::iterator require_bound(const Sum& bound) {
    const auto same = std::ranges::find(nest_.bounds, bound.parts, &Sum::parts);
    if (same == nest_.bounds.end()) return nest_.bounds.insert(same, bound);
    same->constant = std::min(same->constant, bound.constant);
    return same;
  }

  bool is_swept(const Sum& position, Value extent) const {
    return std::ranges::count(findings_.sweeps, Findings::Sweep(position.parts, extent)) > 0;
  }

  // Gives the position, if bounds have taken the place of the guard.
  std::optional<Sum> bound_index(const Instruction& work) {
    if (!findings_.counters) return std::nullopt;
    const Sum extent = terms_.sum_of(work.inputs[1]);
    const std::optional<Inside> inside = Inside::of(terms_, terms_.sum_of(work.inputs[0]));
    const Sum position = inside ? inside->position : terms_.sum_of(work.inputs[0]);
    if (!moves(position) || (inside && !stays_inside(*inside, work.inputs[1])) || !cannot_wrap({position, extent}))
      return std::nullopt;
    if (!inside && !is_swept(position, work.inputs[1])) findings_.sweeps.emplace_back(position.parts, work.inputs[1]);
    for (const Sum& bound : inside ? inside->bounds : std::vector<Sum>()) require_bound(bound);
    require_bound(position);
    require_bound(extent.minus(position).plus(-1));
    return position;
  }

  // A counter that goes round and round a buffer is no index by itself, as that of a periodic grid is.
  bool stays_inside(const Inside& inside, Value extent) {
    if (!std::ranges::all_of(inside.dividends, [&](const Sum& each) { return is_swept(each, extent); }))
      return has_put_off_remainder_ = true, false;
    return std::ranges::all_of(inside.operands, [&](const Sum& each) { return cannot_wrap({each}); });
  }

  // The difference is zero in one trip at most. If that has passed, there is no limit.
  void bound_meeting(const Sum& difference) {
    const Sum count = terms_.sum_of(terms_.count());
    const std::int64_t growth = difference.factor_of(terms_.count());
    const Value gap = terms_.value_of(difference.plus(count, -growth).times(growth < 0 ? 1 : -1));
    const Value room = terms_.compute(
        {.op = Op::Choose,
         .test = Test::Less,
         .inputs = {gap, builder_.constant(std::int64_t{0}), builder_.constant(Nest::small_limit - 1), gap}});
    require_bound(terms_.sum_of(room).plus(count, -std::abs(growth)).plus(-1));
  }

  bool bound_branch(const Instruction& work) {
    if (is_float(work.source) || work.test == Test::NotEqual) return false;
    const auto [a, b] = std::pair(terms_.sum_of(work.inputs[0]), terms_.sum_of(work.inputs[1]));
    const Sum excess = a.minus(b);
    if (!moves(excess) || !cannot_wrap({a, b})) return false;
    if (work.test == Test::Equal && has_end_) return bound_meeting(excess), true;
    const bool stays_above =
        work.test == Test::Equal ? excess.factor_of(terms_.count()) < 0 : work.test == traits(work.test).relation;
    const bool may_tie = work.test == Test::Less || work.test == Test::NotLessEqual;
    const auto bound = require_bound(excess.times(stays_above ? 1 : -1).plus(may_tie ? 0 : -1));
    if (bound->factor_of(terms_.count()) < 0 && trip_.is_on_every_path(node_) && !std::exchange(has_end_, true))
      std::iter_swap(bound, nest_.bounds.begin());
    if (work.source == DType::UInt64) {
      require_bound(a);
      require_bound(b);
    }
    return true;
  }

  Term load_term(const Sum& address, DType dtype, int node) {
    Term term{.bank = is_float(dtype) ? Bank::Real : Bank::Integer,
              .node = node,
              .instruction = {.op = Op::Load, .dtype = dtype, .output = Value::Frame}};
    terms_.locate(term.instruction, address);
    return term;
  }

  Value load(Nest::Access access, const Instruction& work, bool is_safe) {
    Term term = load_term(access.address, work.dtype, node_);
    term.is_safe = is_safe;
    const bool lasts = findings_.cell_count > 0 || (access.marks & findings_.written) == 0;
    if (lasts) term.node = furthest_out(term.instruction, is_safe, trip_.size());
    access.term = lasts ? terms_.share(std::move(term)) : terms_.add(std::move(term));
    access.follows_store = access.follows_store || trip_.has_inner_loops;
    return nest_.loads.emplace_back(std::move(access)).term;
  }

  Value store(Nest::Access access, Instruction work) {
    terms_.locate(work, access.address);
    access.term = terms_.add({.node = node_, .instruction = work});
    nest_.stores.push_back(std::move(access));
    return Value::None;
  }

  Value use_cell(const Nest::Access& access, const Instruction& work, bool is_safe) {
    const auto [number, is_behind] = findings_.uses.at(access.source);
    const std::optional<std::int64_t> growth = terms_.growth(access.address);
    const Sum address = access.address.plus(is_behind ? growth.value_or(0) : 0);
    Nest::Cell& cell = nest_.cells[number];
    CellStart& start = cell_starts_[number];
    const auto first_at = [&](const Sum& place) {
      return terms_.add(
          load_term(place.plus(terms_.sum_of(terms_.count()), -growth.value_or(0)), work.dtype, Trip::before));
    };
    if (!growth || (start.load != Value::None && cell.address != address)) return is_sound_ = false, Value::None;
    if (start.load == Value::None) {
      cell = {address, {.op = Op::Store, .dtype = work.dtype}, access.marks};
      terms_.locate(cell.store, address);
      const Value held = states_[Trip::before].variables[variable_of(number)];
      if (const auto found = findings_.leaders.find(number); found != findings_.leaders.end())
        cell.leader = found->second;
      const bool is_carried = *growth == 0 || cell.leader;
      start.load = is_carried ? first_at(address) : held;
      if (is_carried) nest_.carried.push_back({held, Value::None, start.load});
      Term filled = load_term(address, work.dtype, Trip::head);
      terms_[held] = !is_carried ? std::move(filled) : Term{Term::Kind::Carried, filled.bank, Trip::head};
    }
    if (is_behind) {
      if (start.behind == Value::None) start.behind = carry(Value::None, first_at(access.address));
      is_sound_ = is_sound_ && is_safe;
      cell.is_read_behind = true;
      return start.behind;
    }
    terms_[start.load].is_safe = terms_[start.load].is_safe || is_safe;
    Value& held = state().variables[variable_of(number)];
    if (work.op == Op::Load) return terms_.seen_from(held, node_);
    const bool narrows = is_integer(work.dtype) && item_size(work.dtype) < 8;
    held =
        narrows ? terms_.compute({.op = Op::Convert, .dtype = work.dtype, .inputs = {work.inputs[2]}}) : work.inputs[2];
    return Value::None;
  }

  void end_trip() {
    const auto carries = [&](Value term, Value next) {
      const auto found = std::ranges::find(nest_.carried, term, &Nest::Carried::term);
      if (found != nest_.carried.end()) found->next = next;
    };
    for (Nest::Carried& each : nest_.carried) {
      if (each.variable != Value::None) terms_.need(each.next = leaving(trip_.last(), numbers_[each.variable]));
    }
    for (std::size_t number = 0; Nest::Cell & cell : nest_.cells) {
      cell.store.inputs[2] = leaving(trip_.last(), variable_of(number));
      for (const Value input : cell.store.inputs) terms_.need(input);
      carries(states_[Trip::before].variables[variable_of(number)], cell.store.inputs[2]);
      carries(cell_starts_[number++].behind, cell.store.inputs[2]);
    }
    for (const auto& [follower, leader] : findings_.leaders) {
      nest_.cells[leader].is_leader = true;
      carries(states_[Trip::before].variables[variable_of(follower)], nest_.cells[leader].store.inputs[2]);
    }
    for (int node = 0; node < trip_.size(); ++node) {
      terms_.need(nest_.conditions[node]);
      for (const Value value : terms_.in(node)) {
        if (terms_[value].is_guard() || terms_[value].instruction.op == Op::Store) terms_.need(value);
      }
    }
    for (const Value value : nest_.small) terms_.need(value);
    // What only an exit reads, or a later store or trip overwrites, still raises its flags.
    for (const Value value : floats_) {
      if (terms_.is_term(value)) terms_[value].instruction.is_kept = true;
      terms_.need(value);
    }
    std::erase_if(nest_.carried, [&](const Nest::Carried& each) {
      return each.variable == Value::None && !terms_[each.term].is_needed;
    });
    for (const Nest::Carried& each : nest_.carried) terms_.need(each.first);
    for (const CellStart& start : cell_starts_)
      is_sound_ = is_sound_ && (terms_[start.load].is_safe || !terms_[start.load].is_needed);
  }

  const Trip& trip_;
  const Routine& routine_;
  Builder& builder_;
  const MemoryMarks& marks_;
  Findings& findings_;
  Nest nest_;
  Terms& terms_;
  std::vector<Value> variables_;  // The registers that Moves assign.
  std::unordered_map<Value, std::size_t> numbers_;
  std::unordered_map<Value, Held> held_;  // The other registers of the trip.
  std::vector<State> states_;             // By node: at its end.
  std::vector<CellStart> cell_starts_;
  std::vector<Value> floats_;
  std::vector<std::pair<Value, std::size_t>> open_merges_;  // Those of the loops not yet closed, with their variables.
  int node_ = Trip::before;
  bool has_end_ = false;
  bool has_put_off_remainder_ = false;
  bool is_sound_ = true;
};

std::vector<Nest::Counter> find_counters(const Nest& nest) {
  std::vector<Nest::Counter> counters;
  for (const auto& [term, variable, first, next] : nest.carried) {
    if (nest.terms[term].bank != Bank::Integer) continue;
    const Sum step = nest.terms.sum_of(next).minus(nest.terms.sum_of(term));
    if (step.parts.empty()) counters.push_back({variable, step.constant});
  }
  return counters;
}

// Returns false unless each store is to a cell.
bool find_cells(const Nest& nest, Findings& findings) {
  std::vector<const Nest::Access*> cells;
  const auto cell_at = [&](const Sum& address, const Nest::Access& access) {
    const auto is_there = [&](const Nest::Access* cell) {
      return cell->address == address && cell->source->dtype == access.source->dtype;
    };
    return static_cast<std::size_t>(std::ranges::find_if(cells, is_there) - cells.begin());
  };
  for (const Nest::Access& store : nest.stores) {
    if (!nest.terms.growth(store.address)) return false;
    const std::size_t cell = cell_at(store.address, store);
    if (cell == cells.size()) cells.push_back(&store);
    findings.uses[store.source] = {cell, false};
  }
  for (const Nest::Access& load : nest.loads) {
    for (const std::int64_t ahead : {std::int64_t{0}, nest.terms.growth(load.address).value_or(0)}) {
      const std::size_t cell = cell_at(load.address.plus(ahead), load);
      if (cell < cells.size()) findings.uses.try_emplace(load.source, Findings::Use{cell, ahead != 0});
    }
  }
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    const Sum& address = cells[cell]->address;
    const std::size_t leader = cell_at(address.plus(nest.terms.growth(address).value_or(0)), *cells[cell]);
    if (leader != cell && leader < cells.size()) findings.leaders[cell] = leader;
  }
  findings.cell_count = cells.size();
  return true;
}

}  // namespace

std::optional<Nest> Nest::outline(const Trip& trip, const Routine& routine, Builder& builder,
                                  std::span<const Value> live, const MemoryMarks& marks) {
  Findings findings;
  const std::optional<Nest> first = Reading(trip, routine, builder, live, marks, findings).take();
  if (!first) return std::nullopt;
  findings.counters = find_counters(*first);
  return Reading(trip, routine, builder, live, marks, findings).take();
}

std::optional<Nest> Nest::of(const Trip& trip, const Routine& routine, Builder& builder, std::span<const Value> live,
                             const MemoryMarks& marks, bool wants_cells) {
  Findings findings;
  const auto read = [&] {
    const bool knows_sweeps = !findings.sweeps.empty();
    Reading reading(trip, routine, builder, live, marks, findings);
    if (knows_sweeps || !reading.has_put_off_remainder()) return std::move(reading).take();
    return Reading(trip, routine, builder, live, marks, findings).take();
  };
  std::optional<Nest> nest = read();
  if (!nest) return nest;
  findings.counters = find_counters(*nest);
  findings.written = 0;
  for (const Access& store : nest->stores) findings.written |= store.marks;
  if (nest->stores.empty()) return read();
  if (wants_cells) findings.written = 0;  // Whether the cells overlap anything is checked later.
  nest = read();
  if (!wants_cells || !nest) return nest && !nest->fails_late ? std::move(nest) : std::nullopt;
  return find_cells(*nest, findings) ? read() : std::nullopt;
}

}  // namespace rp::codegen
