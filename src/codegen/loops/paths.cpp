#include "codegen/loops/paths.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/one_of.h"

namespace rp::codegen {
namespace {

using Form = Lanes::Form;
using Kind = Terms::Term::Kind;

constexpr std::int64_t fuel_per_inner_trip = 16;
constexpr int most_idle_terms = 12;  // So little work is done for no lane at all, rather than risk a branch.

class PathWriter {
 public:
  PathWriter(Builder& builder, FixedValues& fixed, const TripGroup& group)
      : builder_(builder),
        group_(group),
        nest_(group.nest),
        terms_(nest_.terms),
        trip_(terms_.trip()),
        lanes_(group.lanes),
        values_(builder, terms_, lanes_, fixed, group.copies, group.failure),
        is_written_(terms_.size()),
        labels_(trip_.nodes.size()),
        loop_ends_(trip_.nodes.size()),
        masks_(trip_.nodes.size()) {}

  void write() {
    begin();
    write_node(Trip::head, {});
    write_serial();
    commit();
  }

 private:
  using Place = std::pair<Value, std::size_t>;  // A term, and one of its inputs.

  float frequency(int node) const { return 2 * trip_[node].frequency; }
  int lane_of_trip(int trip) const { return lanes_.is_reversed ? values_.count() - 1 - trip : trip; }
  bool is_serial(Value value) const { return lanes_[value].form == Form::Serial; }

  template <class Visit>
  void each_needed(int node, const Visit& visit) const {
    for (const Value value : terms_.in(node)) {
      if (terms_[value].is_needed) visit(value, terms_[value]);
    }
  }

  Copies new_vectors() {
    return values_.each([&](int /*copy*/) { return builder_.variable(lanes_.dtype, true); });
  }
  Copies new_vectors(const Copies& first) {
    const Copies variables = new_vectors();
    assign(variables, first);
    return variables;
  }
  Value new_scalar(Bank bank) { return builder_.variable(bank == Bank::Real ? lanes_.dtype : DType::Int64); }

  void assign(const Copies& variables, const Copies& values) {
    for (int copy = 0; copy < group_.copies; ++copy) builder_.assign(variables[copy], values[copy]);
  }
  void assign(const Copies& variables, Value value, const Mask& mask) {
    assign(variables, mask[0] == Value::None
                          ? values_.registers(value)
                          : values_.combine(FloatOp::Select, mask, values_.vectors(value), variables));
  }

  // Nothing comes to what is written next, until a label.
  void leave_for(Label label) {
    builder_.jump(label);
    builder_.begin(builder_.label(), seldom);
  }

  // True if it is kept from the head of a loop that all lanes leave together, whose own variables then still hold it.
  bool is_left_in_place(const Terms::Term& term) const {
    if (term.kind != Kind::Kept) return false;
    const Terms::Term& kept = terms_[term.instruction.inputs[0]];
    return kept.kind == Kind::Merged && trip_.is_head(kept.node) && !lanes_.diverges(kept.node) &&
           trip_.leads_to(trip_.outer(kept.node), term.node);
  }

  void begin() {
    const Value zero = builder_.constant(std::int64_t{0});
    values_[terms_.count()].first = builder_.whole(Op::Add, group_.count, lane_of_trip(0));
    for (std::size_t i = 0; const Nest::Carried& each : nest_.carried)
      values_[each.term].first = lanes_[each.term].is_tally ? zero : group_.carried[i], ++i;
    for (int node = Trip::head; node < trip_.size(); ++node) {
      labels_[node] = builder_.label();
      each_needed(node, [&](Value value, const Terms::Term& term) {
        if (is_serial(value)) return prepare_serial(value, term);
        if (term.kind != Kind::Merged && term.kind != Kind::Kept) return;
        LaneValues::Held& held = values_[value];
        const bool is_steady = lanes_[value].form == Form::Steady;
        if (is_left_in_place(term)) {
          const LaneValues::Held& merged = values_[term.instruction.inputs[0]];
          is_steady ? void(held.first = merged.first) : void(held.vectors = merged.vectors);
        } else {
          is_steady ? void(held.first = new_scalar(term.bank)) : void(held.vectors = new_vectors());
          if (term.kind == Kind::Merged) return;
          keepers_.emplace(term.instruction.inputs[0], value);
        }
        held.first != Value::None ? builder_.assign(held.first, zero) : assign(held.vectors, values_.filled(0));
      });
    }
  }

  // The variables that keep what a serial term takes from some paths only.
  void prepare_serial(Value value, const Terms::Term& term) {
    for (std::size_t i = 0; i < term.incoming.size(); ++i) {
      if (is_serial(term.incoming[i])) {
        saved_[{value, i}] = new_vectors(values_.filled(0));
      } else if (values_[value].vectors[0] == Value::None) {
        values_[value].vectors = new_vectors(values_.filled(0));
      }
    }
    for (std::size_t i = 0; i < term.instruction.inputs.size() && !trip_[term.node].always_runs; ++i) {
      const Value input = term.instruction.inputs[i];
      if (is_register(input) && !is_serial(input)) saved_[{value, i}] = new_vectors(values_.filled(-1));
    }
  }

  void write_term(Value value, const Mask& mask) {
    if (terms_.is_fixed(value) || is_written_[terms_.position(value)]) return;
    is_written_[terms_.position(value)] = true;
    const Terms::Term& term = terms_[value];
    if (term.kind == Kind::Step) {
      for (const Value input : term.instruction.inputs) write_term(input, mask);
    }
    if (is_serial(value)) {
      for (std::size_t i = 0; i < term.instruction.inputs.size() && term.kind == Kind::Step; ++i) {
        if (const auto saved = saved_.find({value, i}); saved != saved_.end())
          assign(saved->second, values_.quiet(values_.registers(term.instruction.inputs[i]), mask));
      }
      return;
    }
    if (value == nest_.conditions[term.node]) return;
    if (term.kind == Kind::Step) values_.compute(value, mask);
    if (term.kind == Kind::Carried && lanes_[value].form == Form::Vector) write_delayed(value);
    values_.spread(value);
    for (auto [keeper, end] = keepers_.equal_range(value); keeper != end; ++keeper) {
      const LaneValues::Held& kept = values_[keeper->second];
      kept.first != Value::None ? builder_.assign(kept.first, values_.lane(value, 0))
                                : assign(kept.vectors, value, mask);
    }
  }

  // Each lane gets the next value of the trip before.
  void write_delayed(Value value) {
    const Value next = std::ranges::find(nest_.carried, value, &Nest::Carried::term)->next;
    write_term(next, {});
    const Copies vectors = values_.registers(next);
    const Value carried = builder_.broadcast(lanes_.dtype, values_[value].first);
    values_[value].vectors = values_.each([&](int copy) {
      if (lanes_.is_reversed)
        return builder_.slide(lanes_.dtype, vectors[copy], copy + 1 < group_.copies ? vectors[copy + 1] : carried, 1);
      return builder_.slide(lanes_.dtype, copy > 0 ? vectors[copy - 1] : carried, vectors[copy], lanes_.per_vector - 1);
    });
  }

  // Gives the merged terms of the target their values on this edge, all at once.
  void merge(int from, int to, const Mask& mask) {
    const std::vector<int>& previous = trip_[to].previous;
    const auto edge = static_cast<std::size_t>(std::ranges::find(previous, from) - previous.begin());
    std::vector<std::pair<Value, Value>> moves;
    const auto move_later = [&](Value variable, Value value, Value spare) {
      builder_.assign(spare, value);
      moves.emplace_back(variable, spare);
    };
    each_needed(to, [&](Value value, const Terms::Term& term) {
      if (term.kind != Kind::Merged) return;
      const LaneValues::Held& held = values_[value];
      const Value given = term.incoming[edge];
      if (is_serial(given)) return assign(saved_.at({value, edge}), values_.as_vectors(mask));
      if (lanes_[value].form == Form::Steady)
        return move_later(held.first, values_.lane(given, 0), new_scalar(term.bank));
      if (!trip_.is_head(to)) return assign(held.vectors, given, mask);
      const auto [vectors, spares] = std::pair(values_.registers(given), new_vectors());
      for (int copy = 0; copy < group_.copies; ++copy) move_later(held.vectors[copy], vectors[copy], spares[copy]);
    });
    for (const auto& [variable, value] : moves) builder_.assign(variable, value);
  }

  // True if the lanes come to it from several places, or in several trips of a loop.
  bool gathers(int node) const {
    const std::vector<int>& previous = trip_[node].previous;
    return lanes_.is_masked(trip_[node].loop) && !trip_.is_head(node) &&
           (previous.size() > 1 || trip_.leaves(previous[0], node));
  }

  void take_edge(int from, int to, const Mask& mask) {
    if (to == Trip::head) return;
    const int loop = trip_[from].loop;
    merge(from, to, gathers(to) ? mask : Mask());
    if (trip_.is_head(to)) {
      if (lanes_.diverges(to) && to > from) masks_[to] = new_vectors();
      lanes_.diverges(to) ? assign(masks_[to], values_.as_vectors(mask))
                          : void(masks_[to] = to > from ? mask : masks_[to]);
      if (to < from) leave_for(labels_[to]);
    } else if (!lanes_.is_masked(trip_[to].loop)) {
      leave_for(labels_[to]);
    } else if (!gathers(to)) {
      masks_[to] = mask;
    } else {
      if (!lanes_.inherits(to)) assign(masks_[to], values_.combine(FloatOp::Or, masks_[to], values_.as_vectors(mask)));
      if (trip_.leaves(from, to) && !lanes_.diverges(loop)) leave_for(loop_ends_[loop]);
    }
  }

  void write_end(int node, const Mask& mask) {
    const std::vector<int>& next = trip_[node].next;
    if (next.size() == 1) return take_edge(node, next[0], mask);
    const Instruction& branch = terms_[nest_.conditions[node]].instruction;
    if (!lanes_.jumps(node)) {
      const auto [taken, other] = values_.split(branch, mask);
      take_edge(node, next[0], taken);
      return take_edge(node, next[1], other);
    }
    // The side that stays in the loop follows on.
    const bool turns = trip_.leaves(node, next[1]);
    const Label side = builder_.label();
    builder_.branch(builder_.compare(turns ? opposite(branch.test) : branch.test, branch.source,
                                     values_.lane(branch.inputs[0], 0), values_.lane(branch.inputs[1], 0)),
                    side);
    const Label present = builder_.present();
    builder_.begin(side, frequency(next[turns ? 1 : 0]) / 2, true);
    take_edge(node, next[turns ? 1 : 0], mask);
    builder_.resume(present);
    take_edge(node, next[turns ? 0 : 1], mask);
  }

  // True if a node and its descendants can run for no lane, and are quick.
  bool may_idle(int root) const {
    int count = 0;
    for (int node = root; node < trip_[root].end; ++node) {
      if (trip_.is_head(trip_[node].next[0])) return false;
      each_needed(node, [&](Value value, const Terms::Term& term) {
        const Form form = lanes_[value].form;
        const Instruction& work = term.instruction;
        const bool needs_a_lane = form == Form::Steady && (term.is_guard() || term.bank == Bank::Real ||
                                                           divides(work.op) || is_float(work.source));
        const bool is_slow =
            form == Form::Apart || work.op == Op::Load || is_one_of(work.float_op, FloatOp::Divide, FloatOp::Sqrt);
        count += needs_a_lane || is_slow ? most_idle_terms + 1 : 1;
      });
    }
    return count <= most_idle_terms;
  }

  void write_loop(int head) {
    loop_ends_[head] = builder_.label();
    const float outside = builder_.frequency();
    go_on(builder_, labels_[head], frequency(head));
    if (const Value fuel = group_.fuel; fuel != Value::None) {
      builder_.assign(fuel, builder_.whole(Op::Subtract, fuel, fuel_per_inner_trip));
      builder_.branch(builder_.compare(Test::Less, fuel, -most_overdrawn), group_.failure);
    }
    write_node(head, Mask(masks_[head]));
    go_on(builder_, loop_ends_[head], outside);
  }

  void write_child(int child, const Mask& parent_mask) {
    if (trip_.is_head(child)) return write_loop(child);
    if (!lanes_.is_masked(trip_[child].loop)) go_on(builder_, labels_[child], frequency(child));
    if (lanes_.inherits(child)) return write_node(child, parent_mask);
    const Mask mask = masks_[child];
    if (may_idle(child)) return write_node(child, mask);
    const float usual = builder_.frequency();
    const Label after = builder_.label();
    builder_.branch(builder_.compare(Test::Equal, values_.any(mask), 0), after);
    go_on(builder_, labels_[child], frequency(child));
    write_node(child, mask);
    go_on(builder_, after, usual);
  }

  void write_node(int node, const Mask& mask) {
    each_needed(node, [&](Value value, const Terms::Term& /*term*/) { write_term(value, mask); });
    values_.check_guards();
    for (int child = node + 1; child < trip_[node].end; child = trip_[child].end) {
      if (!gathers(child)) continue;
      if (!lanes_.inherits(child)) masks_[child] = new_vectors(values_.filled(0));
      each_needed(child, [&](Value value, const Terms::Term& term) {
        if (term.kind == Kind::Merged && !is_serial(value)) assign(values_[value].vectors, values_.filled(0));
      });
    }
    write_end(node, mask);
    for (int child = node + 1; child < trip_[node].end; child = trip_[child].end) write_child(child, mask);
  }

  Value serial_merge(Value value, const Terms::Term& term, int lane) {
    const Copies& others = values_[value].vectors;
    Value result = others[0] != Value::None ? values_.lane_of(others, term.bank, lane) : Value::None;
    for (std::size_t i = 0; i < term.incoming.size(); ++i) {
      if (!is_serial(term.incoming[i])) continue;
      const Value given = values_.lane(term.incoming[i], lane);
      const Value came = values_.lane_of(saved_.at({value, i}), Bank::Real, lane);
      result =
          result == Value::None ? given
          : term.bank == Bank::Real
              ? builder_.compute(FloatOp::Select, lanes_.dtype, came, given, result)
              : builder_.choose(builder_.compare(Test::NotEqual, lanes_.dtype, came, builder_.real(0, lanes_.dtype)),
                                given, result);
    }
    return result;
  }

  Value serial_step(Value value, const Terms::Term& term, int lane) {
    if (trip_[term.node].always_runs) return values_.on_lane(term.instruction, term.bank, lane);
    Instruction work = term.instruction;
    for (std::size_t i = 0; Value & input : work.inputs) {
      const auto saved = saved_.find({value, i++});
      input = saved != saved_.end() ? values_.lane_of(saved->second, term.bank, lane) : values_.lane(input, lane);
    }
    if (term.is_guard()) work.target = group_.failure;
    return builder_.copy(work, term.bank);
  }

  void write_serial() {
    const auto set = [&](Value term, int lane, Value value) {
      values_[term].lanes.resize(static_cast<std::size_t>(values_.count()));
      values_[term].lanes[lane] = value;
    };
    for (int trip = 0; trip < values_.count(); ++trip) {
      const int lane = lane_of_trip(trip);
      for (const Nest::Carried& each : nest_.carried) {
        if (is_serial(each.term))
          set(each.term, lane, trip == 0 ? values_[each.term].first : values_.lane(each.next, lane_of_trip(trip - 1)));
      }
      for (int node = Trip::head; node < trip_.size(); ++node) {
        each_needed(node, [&](Value value, const Terms::Term& term) {
          if (!is_serial(value) || term.kind == Kind::Carried) return;
          set(value, lane,
              term.kind == Kind::Merged ? serial_merge(value, term, lane) : serial_step(value, term, lane));
        });
      }
    }
  }

  // What a leader has in any trip but the last is stored by those that follow it.
  void store(const Instruction& cell, bool is_leader) {
    const int count = values_.count();
    const Value value = cell.inputs[2];
    if (lanes_.stores_vectors(cell) && !is_leader) {
      const Address first{values_.lane(cell.inputs[0], 0), values_.lane(cell.inputs[1], 0), cell.scale, cell.offset};
      const Copies vectors = values_.vectors(value);
      const std::int64_t bytes = lanes_.per_vector * item_size(cell.dtype);
      for (int copy = 0; copy < group_.copies; ++copy)
        builder_.store(first + copy * bytes, vectors[copy], lanes_.dtype, lanes_.per_vector);
      return;
    }
    for (int trip = is_leader || lanes_.address_stride(cell) == 0 ? count - 1 : 0; trip < count; ++trip)
      values_.on_lane(cell, Bank::Integer, lane_of_trip(trip));
  }

  void store_in_turns(const Instruction& cell, const Instruction& partner) {
    const Address first{values_.lane(cell.inputs[0], 0), values_.lane(cell.inputs[1], 0), cell.scale, cell.offset};
    const auto [a, b] = std::pair(values_.registers(cell.inputs[2]), values_.registers(partner.inputs[2]));
    const std::int64_t bytes = lanes_.per_vector * item_size(cell.dtype);
    for (int half = 0; half < 2 * group_.copies; ++half) {
      const Value vector = builder_.zip(lanes_.dtype, a[half / 2], b[half / 2], half % 2);
      builder_.store(first + half * bytes, vector, lanes_.dtype, lanes_.per_vector);
    }
  }

  Value next_of(const Nest::Carried& carried, Value variable) {
    const int count = values_.count();
    if (!lanes_[carried.term].is_tally) return values_.lane(carried.next, lane_of_trip(count - 1));
    if (lanes_[carried.next].is_same())
      return builder_.whole(Op::Add, variable, builder_.whole(Op::Multiply, values_.lane(carried.next, 0), count));
    for (int lane = 0; lane < count; ++lane)
      variable = builder_.whole(Op::Add, variable, values_.lane(carried.next, lane));
    return variable;
  }

  void commit() {
    for (const Nest::Cell& cell : nest_.cells) {
      if (const Nest::Cell* partner = lanes_.partner_of(cell, 1)) store_in_turns(cell.store, partner->store);
      if (!lanes_.is_paired(cell)) store(cell.store, cell.is_leader);
    }
    std::vector<Value> spares;
    for (const Nest::Carried& each : nest_.carried) {
      const Value next = next_of(each, group_.carried[spares.size()]);
      builder_.assign(spares.emplace_back(new_scalar(terms_[each.term].bank)), next);
    }
    for (std::size_t i = 0; i < spares.size(); ++i) builder_.assign(group_.carried[i], spares[i]);
  }

  Builder& builder_;
  const TripGroup& group_;
  const Nest& nest_;
  const Terms& terms_;
  const Trip& trip_;
  const Lanes& lanes_;
  LaneValues values_;
  std::vector<bool> is_written_;  // By term.
  // By node.
  std::vector<Label> labels_;
  std::vector<Label> loop_ends_;
  std::vector<Mask> masks_;
  std::multimap<Value, Value> keepers_;  // The Kept terms of each value.
  // For a serial Step, that input. For a serial merge, the lanes that came by that edge.
  std::map<Place, Copies> saved_;
};

}  // namespace

void write_trips(Builder& builder, FixedValues& fixed, const TripGroup& group) {
  PathWriter(builder, fixed, group).write();
}

}  // namespace rp::codegen
