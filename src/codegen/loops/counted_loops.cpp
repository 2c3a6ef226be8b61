#include "codegen/loops/counted_loops.h"

#include <algorithm>
#include <bit>
#include <list>
#include <optional>
#include <utility>

#include "codegen/loops/cycles.h"
#include "codegen/loops/guesses.h"
#include "codegen/loops/overlaps.h"
#include "codegen/loops/paths.h"
#include "codegen/loops/separation.h"
#include "core/bit_set.h"

namespace rp::codegen {
namespace {

constexpr std::size_t most_instructions = 2000;
constexpr float least_passes = 4;           // Guessed, for a loop that the compiler itself has written.
constexpr float most_share_kept = 0.85F;    // Of its instructions, for a copy with no vectors to be made.
constexpr std::int64_t telling_trips = 64;  // A copy that fails after so many is tried again at once.
constexpr std::int64_t brief_trips = 6;
constexpr std::size_t longest_aligned = 48;
constexpr std::int64_t least_aligned_trips = 64;

struct Plan {
  int head;
  int start;  // Where a trip begins once it has looked at the clock.
  std::vector<int> blocks;
  bool polls;
  Trip trip;
  bool has_guesses = false;
  std::optional<Nest> nest;
  std::optional<Lanes> lanes;
  std::optional<Overlaps> overlaps;
};

// Of the registers that Moves assign.
class Liveness {
 public:
  explicit Liveness(const Routine& routine) : positions_(routine.banks.size(), -1) {
    for (const Block& block : routine.blocks) {
      for (const Instruction& each : block.instructions) {
        if (each.op != Op::Move || positions_[number_of(each.output)] >= 0) continue;
        positions_[number_of(each.output)] = static_cast<int>(variables_.size());
        variables_.push_back(each.output);
      }
    }
    BitSet live(variables_.size());
    on_entry_.assign(routine.blocks.size(), live);
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t block = routine.blocks.size(); block-- > 0;) {
        live.clear();
        const std::vector<Instruction>& code = routine.blocks[block].instructions;
        std::for_each(code.rbegin(), code.rend(), [&](const Instruction& each) { step_back(each, live); });
        grew |= on_entry_[block].merge(live);
      }
    }
  }

  std::vector<Value> at(int block) const {
    std::vector<Value> live;
    on_entry_[block].each([&](std::size_t position) { live.push_back(variables_[position]); });
    return live;
  }

 private:
  void step_back(const Instruction& instruction, BitSet& live) const {
    if (instruction.op == Op::Move) live.erase(positions_[number_of(instruction.output)]);
    if (instruction.target != Label::None) live.merge(on_entry_[static_cast<std::size_t>(instruction.target)]);
    for (const Value input : instruction.inputs) {
      if (is_register(input) && positions_[number_of(input)] >= 0) live.insert(positions_[number_of(input)]);
    }
  }

  std::vector<int> positions_;  // By register.
  std::vector<Value> variables_;
  std::vector<BitSet> on_entry_;
};

std::size_t kept_length(const Nest& nest) {
  std::size_t length = nest.cells.size() + 2;
  for (int node = Trip::head; node < nest.terms.trip().size(); ++node)
    length += std::ranges::count_if(nest.terms.in(node), [&](Value value) { return nest.terms[value].is_needed; });
  return length;
}

class Planner {
 public:
  Planner(Builder& builder, const Routine& routine, Value fuel, const MemoryMarks& marks)
      : cycles(edges_but_timekeeping(routine, fuel)),
        builder_(builder),
        routine_(routine),
        fuel_(fuel),
        marks_(marks) {}

  // Plans must not move.
  std::list<Plan> plan_all() {
    std::list<Plan> plans;
    for (const int head : cycles.order) {
      if (!cycles.is_head(head) || !is_worth_a_look(head)) continue;
      std::optional<Trip> trip = Trip::through(routine_, cycles.members[head], fuel_);
      if (!trip) continue;
      Plan& plan = plans.emplace_back(Plan{head, start_of(head), cycles.members[head], polls(head), *std::move(trip)});
      if (!choose_trip(plan)) plans.pop_back();
    }
    return plans;
  }

  const Cycles cycles;

 private:
  const std::vector<Instruction>& code(int block) const { return routine_.blocks[block].instructions; }

  std::size_t length_of(std::span<const int> blocks) const {
    std::size_t length = 0;
    for (const int block : blocks) length += code(block).size();
    return length;
  }

  bool polls(int block) const {
    const auto is_poll = [&](const Instruction& each) { return each.op == Op::Branch && is_timekeeping(each, fuel_); };
    const Instruction& first = code(block).front();
    const int head = first.op == Op::Jump ? static_cast<int>(first.target) : block;  // That of an inner loop.
    return std::ranges::any_of(code(head), is_poll);
  }

  bool is_worth_a_look(int head) const {
    const float outside = routine_.blocks[cycles.predecessors[head][0]].frequency;
    return (polls(head) || routine_.blocks[head].frequency >= least_passes * outside) &&
           length_of(cycles.members[head]) <= most_instructions;
  }

  int start_of(int head) const {
    const std::vector<Instruction>& poll = code(head);
    const auto next = static_cast<int>(poll.back().target);
    const bool only_polls =
        std::all_of(poll.begin(), poll.end() - 1, [&](const Instruction& each) { return is_timekeeping(each, fuel_); });
    return only_polls && cycles.predecessors[next].size() == 1 ? next : head;
  }

  // What each way into the loop has just assigned to the variable, if that is one constant.
  std::optional<std::int64_t> first_value(int head, Value variable) const {
    std::optional<std::int64_t> first;
    for (const int from : cycles.predecessors[head]) {
      if (cycles.contains(head, from)) continue;
      const auto move = std::ranges::find(code(from), variable, &Instruction::output);
      const auto given =
          move != code(from).end() && move->op == Op::Move ? builder_.known(move->inputs[0]) : std::nullopt;
      if (!given || given != first.value_or(*given)) return std::nullopt;
      first = given;
    }
    return first;
  }

  // True if it is known to end before the checks of a copy have paid.
  bool is_brief(const Plan& plan) const {
    const Sum& end = plan.nest->bounds[0];
    Sum left{{}, end.constant};
    for (const auto& [value, factor] : end.parts) {
      const std::optional<std::int64_t> first = value == plan.nest->terms.count() ? 0 : first_value(plan.head, value);
      if (!first) return false;
      left = left.plus(Sum{{}, *first}, factor);
    }
    return left.constant < (plan.trip.has_inner_loops ? 3 : brief_trips);
  }

  bool choose_trip(Plan& plan) {
    if (plan.trip.has_inner_loops && routine_.vector_bytes == 0) return false;
    if (!liveness_) liveness_.emplace(routine_);
    const std::vector<Value> live = liveness_->at(plan.head);
    if (plan.trip.has_inner_loops) return choose(plan, live) || choose(plan, live, guess_first_finds(plan.trip));
    const auto tests_integers = [](const Trip::Node& node) { return node.branch && !is_float(node.branch->source); };
    if (std::ranges::any_of(plan.trip.nodes, tests_integers)) {
      const std::optional<Nest> outline = Nest::outline(plan.trip, routine_, builder_, live, marks_);
      if (!outline) return false;
      if (choose(plan, live, guess_inside(*outline, live))) return true;
    }
    return choose(plan, live);
  }

  // Leaves the trip as it was, unless it returns true.
  bool choose(Plan& plan, std::span<const Value> live, std::span<const Trip::Guess> guesses) {
    std::optional<Trip> trip = guesses.empty() ? std::nullopt : Trip::through(routine_, plan.blocks, fuel_, guesses);
    if (!trip) return false;
    std::swap(plan.trip, *trip);
    plan.has_guesses = choose(plan, live);
    if (!plan.has_guesses) plan.trip = *std::move(trip);
    return plan.has_guesses;
  }

  bool choose(Plan& plan, std::span<const Value> live) {
    plan.lanes.reset();
    plan.overlaps.reset();
    plan.nest = Nest::of(plan.trip, routine_, builder_, live, marks_, true);
    if (plan.nest && is_brief(plan)) return false;
    if (plan.nest) plan.lanes = Lanes::of(*plan.nest, routine_.vector_bytes);
    if (plan.lanes) plan.overlaps = Overlaps::of(*plan.nest, plan.lanes->per_vector * plan.lanes->vectors);
    if (plan.lanes && !plan.overlaps && !plan.trip.has_inner_loops && std::exchange(plan.lanes->vectors, 1) > 1)
      plan.overlaps = Overlaps::of(*plan.nest, plan.lanes->per_vector);
    if (plan.overlaps) return true;
    if (plan.trip.has_inner_loops) return false;
    plan.lanes.reset();
    if (plan.nest) plan.overlaps = Overlaps::of(*plan.nest, 1);
    if (!plan.overlaps) {
      plan.nest = Nest::of(plan.trip, routine_, builder_, live, marks_, false);
      plan.overlaps.emplace();
    }
    return plan.nest &&
           static_cast<float>(kept_length(*plan.nest)) <= most_share_kept * static_cast<float>(length_of(plan.blocks));
  }

  Builder& builder_;
  const Routine& routine_;
  const Value fuel_;
  const MemoryMarks& marks_;
  std::optional<Liveness> liveness_;
};

// The original counts down `wait` in each trip, and turns to the copy when that has run out.
class CopyWriter {
 public:
  CopyWriter(Builder& builder, const Plan& plan, Value fuel)
      : builder_(builder),
        plan_(plan),
        nest_(*plan.nest),
        fixed_(builder, nest_.terms),
        single_(nest_),
        fuel_(plan.polls ? fuel : Value::None),
        frequency_(plan.trip[Trip::head].frequency),
        wait_(builder.variable(DType::Int64)),
        patience_(builder.variable(DType::Int64)),
        count_(builder.variable(DType::Int64)),
        entry_(builder.label()),
        declined_(builder.label()),
        failed_(builder.label()),
        paused_(builder.label()) {
    fixed_.failure = declined_;
  }

  void write() {
    builder_.begin(entry_, frequency_ / 8);
    const Value limit = write_checks();
    const Label home = builder_.label();
    go_on(builder_, home, frequency_ / 8);
    const std::vector<Value> carried = begin_trips();
    fixed_.make_vectors_in(home);
    const Label first = builder_.label();
    builder_.begin(first, frequency_ / 8);
    if (const std::optional<Lanes>& lanes = plan_.lanes) {
      if (const Nest::Cell* cell = cell_to_align(*lanes)) write_loop(single_, 1, carried, trips_to_align(*cell, limit));
      if (lanes->vectors > 1) write_loop(*lanes, lanes->vectors, carried, limit);
      write_loop(*lanes, 1, carried, limit);
    }
    if (!plan_.trip.has_inner_loops) write_loop(single_, 1, carried, limit);
    write_exits();
    builder_.resume(home);
    builder_.jump(first);
  }

  void attach(Routine& routine, const Cycles& cycles) const {
    const auto moving = [](Value to, Value from) {
      return Instruction{.op = Op::Move, .output = to, .inputs = {from}};
    };
    const std::array resets{moving(wait_, number(0)), moving(patience_, number(1))};
    for (int block = 0; block < std::ssize(cycles.rank); ++block) {
      if (cycles.contains(plan_.head, block)) continue;
      std::vector<Instruction>& code = routine.blocks[block].instructions;
      const auto edge = std::ranges::find_if(code, [&](const Instruction& each) {
        return each.target != Label::None && std::ranges::count(plan_.blocks, static_cast<int>(each.target)) > 0;
      });
      if (edge != code.end()) code.insert(edge, resets.begin(), resets.end());
    }
    const Value left = builder_.variable(DType::Int64);
    std::vector<Instruction>& start = routine.blocks[plan_.start].instructions;
    start.insert(start.begin(),
                 {{.op = Op::Subtract, .output = left, .inputs = {wait_, number(1)}},
                  moving(wait_, left),
                  {.op = Op::Branch, .test = Test::Less, .target = entry_, .inputs = {left, number(0)}}});
    for (const int block : plan_.blocks) {
      if (plan_.trip.has_inner_loops) break;
      routine.blocks[block].frequency /= 4;
      routine.blocks[block].has_copy = true;
    }
  }

 private:
  Value number(std::int64_t value) const { return builder_.constant(value); }
  void decline_if(Value condition) { builder_.branch(condition, declined_); }

  // How many times a step of that size fits in the room, which must not be negative.
  Value steps_in(Value room, std::int64_t step) {
    const auto size = static_cast<Word>(step);
    return std::has_single_bit(size) ? builder_.whole(Op::ShiftRight, room, std::countr_zero(size))
                                     : builder_.whole(Op::Divide, room, step);
  }

  // Gives the number of trips that the copy may run.
  Value write_checks() {
    const Terms& terms = nest_.terms;
    const std::int64_t least = plan_.trip.has_inner_loops ? plan_.lanes->per_vector : 2;
    const auto is_given = [&](const Sum::Part& part) { return part.value <= terms.count(); };
    if (std::ranges::all_of(nest_.bounds[0].parts, is_given))
      decline_if(builder_.compare(Test::Less, fixed_.scalar(nest_.bounds[0]), least - 1));
    // A run that is looking for a floating-point flag has fuel for only one trip.
    if (fuel_ != Value::None) decline_if(builder_.compare(Test::LessEqual, fuel_, 1));
    for (const Value value : terms.in(Trip::before)) {
      if (terms[value].is_guard()) fixed_.scalar(value);
    }
    Value sizes = number(0);
    for (const Value value : nest_.small)
      sizes = builder_.whole(Op::Or, sizes, builder_.whole(Op::Add, fixed_.scalar(value), Nest::small_limit));
    decline_if(builder_.compare(Test::NotLess, DType::UInt64, sizes, number(2 * Nest::small_limit)));
    Value signs = number(0);
    Value last = number(Nest::most_trips - 1);
    for (const Sum& bound : nest_.bounds) {
      const Value room = fixed_.scalar(bound);
      signs = builder_.whole(Op::Or, signs, room);
      if (const std::int64_t growth = bound.factor_of(terms.count()); growth < 0)
        last = builder_.least(last, steps_in(room, -growth));
    }
    const Value is_outside = builder_.compare(Test::Less, signs, 0);
    plan_.has_guesses ? wait_for_bounds_if(is_outside) : decline_if(is_outside);
    last = keep_apart(last);
    decline_if(builder_.compare(Test::Less, last, least - 1));
    return builder_.whole(Op::Add, last, 1);
  }

  // A guess may be wrong for many trips and then right, as that of `if j > i` is.
  void wait_for_bounds_if(Value condition) {
    const Label present = builder_.present();
    const Label waiting = builder_.label();
    builder_.branch(condition, waiting);
    builder_.begin(waiting, frequency_ / 64, true);
    Value wait = patience_;
    for (const Sum& bound : nest_.bounds) {
      if (const std::int64_t growth = bound.factor_of(nest_.terms.count()); growth > 0)
        wait = builder_.greatest(wait, builder_.whole(Op::ShiftRight, fixed_.scalar(bound.times(-1)),
                                                      std::bit_width(static_cast<Word>(growth - 1))));
    }
    builder_.assign(patience_, wait);
    builder_.jump(declined_);
    builder_.resume(present);
  }

  // Takes and gives the count of the last trip.
  Value keep_apart(Value last) {
    for (const auto& [distance, least, most] : plan_.overlaps->windows)
      decline_if(
          builder_.compare(Test::LessEqual, DType::UInt64, fixed_.scalar(distance.plus(-least)), number(most - least)));
    for (const auto& [cell, other] : plan_.overlaps->pairs) {
      // The other begins `distance` after the cell, and the gaps are between the two in the first trip.
      const Sum distance = other.start.minus(cell.start);
      const Value gap_above = fixed_.scalar(distance.plus(-cell.bytes));
      const Value gap_below = fixed_.scalar(distance.times(-1).plus(-other.bytes));
      const Value is_above = builder_.compare(Test::NotLess, gap_above, 0);
      const auto last_before_meeting = [&](Value gap, std::int64_t rising, std::int64_t falling) {
        const std::int64_t closing = std::max<std::int64_t>(rising, 0) - std::min<std::int64_t>(falling, 0);
        if (closing == 0) return last;
        return builder_.least(last,
                              builder_.whole(Op::ShiftRight, gap, std::bit_width(static_cast<Word>(closing - 1))));
      };
      decline_if(builder_.compare(Test::Less, builder_.whole(Op::And, gap_above, gap_below), 0));
      last = builder_.choose(is_above, last_before_meeting(gap_above, cell.growth, other.growth),
                             last_before_meeting(gap_below, other.growth, cell.growth));
    }
    return last;
  }

  // Gives the variables for what is carried.
  std::vector<Value> begin_trips() {
    for (const Value value : nest_.terms.in(Trip::before)) {
      if (nest_.terms[value].is_needed) fixed_.scalar(value);
    }
    builder_.assign(count_, number(0));
    std::vector<Value> variables;
    for (const Nest::Carried& each : nest_.carried) {
      const DType dtype = nest_.terms[each.term].bank == Bank::Real ? DType::Float64 : DType::Int64;
      variables.push_back(each.variable != Value::None ? each.variable : builder_.variable(dtype));
      builder_.assign(variables.back(), fixed_.scalar(each.first));
    }
    return variables;
  }

  // A short loop spends its time on memory, and a store that lies across two cache lines is slow.
  const Nest::Cell* cell_to_align(const Lanes& lanes) const {
    if (plan_.trip.has_inner_loops || lanes.is_reversed || kept_length(nest_) > longest_aligned) return nullptr;
    const auto found =
        std::ranges::find_if(nest_.cells, [&](const Nest::Cell& cell) { return lanes.stores_vectors(cell.store); });
    return found != nest_.cells.end() ? &*found : nullptr;
  }

  Value trips_to_align(const Nest::Cell& cell, Value limit) {
    const std::int64_t size = item_size(cell.store.dtype);
    const Value bytes =
        builder_.whole(Op::And, fixed_.scalar(cell.address.times(-1)), plan_.lanes->per_vector * size - 1);
    return builder_.choose(builder_.compare(Test::Less, limit, least_aligned_trips), number(0), steps_in(bytes, size));
  }

  void write_loop(const Lanes& lanes, int copies, std::span<const Value> carried, Value limit) {
    const int trips = copies * lanes.per_vector;
    const Value fuel = plan_.trip.has_inner_loops ? fuel_ : Value::None;
    const Label again = builder_.label();
    const Label done = builder_.label();
    const Value end = builder_.whole(Op::Subtract, limit, trips - 1);
    builder_.branch(builder_.compare(Test::NotLess, count_, end), done);
    go_on(builder_, again, 2 * frequency_);
    write_trips(builder_, fixed_, {nest_, lanes, copies, count_, carried, fuel, failed_});
    builder_.assign(count_, builder_.whole(Op::Add, count_, trips));
    if (fuel != Value::None) builder_.branch(builder_.compare(Test::Less, fuel, 0), paused_);
    builder_.branch(builder_.compare(Test::Less, count_, end), again);
    go_on(builder_, done, frequency_ / 8);
  }

  void catch_up() {
    for (const auto& [variable, step] : nest_.counters)
      builder_.assign(variable, builder_.whole(Op::Add, variable, builder_.whole(Op::Multiply, count_, step)));
    if (fuel_ == Value::None) return;
    const auto nanoseconds = static_cast<std::int64_t>(std::bit_ceil(nest_.terms.size() / 16 + 1));
    builder_.assign(fuel_, builder_.whole(Op::Subtract, fuel_, builder_.whole(Op::Multiply, count_, nanoseconds)));
  }

  void write_exits() {
    const auto go_back = [&](std::int64_t wait) {
      catch_up();
      builder_.assign(wait_, number(wait));
      builder_.assign(patience_, number(1));
      builder_.jump(static_cast<Label>(plan_.head));
    };
    go_back(1);
    builder_.begin(paused_, frequency_ / 64, true);
    go_back(0);
    builder_.begin(failed_, frequency_ * seldom, true);
    catch_up();
    builder_.assign(patience_,
                    builder_.choose(builder_.compare(Test::Less, count_, telling_trips), patience_, number(1)));
    builder_.jump(declined_);
    // Each try that comes to nothing makes the next wait longer.
    builder_.begin(declined_, frequency_ / 64, true);
    builder_.assign(wait_, patience_);
    builder_.assign(patience_, builder_.whole(Op::Multiply, patience_, 4));
    builder_.jump(static_cast<Label>(plan_.start));
  }

  Builder& builder_;
  const Plan& plan_;
  const Nest& nest_;
  FixedValues fixed_;
  const Lanes single_;
  const Value fuel_;  // None unless the loop looks at the clock.
  const float frequency_;
  const Value wait_;
  const Value patience_;
  const Value count_;
  const Label entry_;
  const Label declined_;
  const Label failed_;
  const Label paused_;
};

}  // namespace

void copy_counted_loops(Builder& builder, Value fuel, const MemoryMarks& marks) {
  Routine& routine = builder.tidy();
  separate_loops(builder, routine, fuel);
  Planner planner(builder, routine, fuel, marks);
  for (const Plan& plan : planner.plan_all()) {
    CopyWriter writer(builder, plan, fuel);
    writer.write();
    writer.attach(routine, planner.cycles);
  }
}

}  // namespace rp::codegen
